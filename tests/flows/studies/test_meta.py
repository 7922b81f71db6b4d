from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cohortrank
from cohortrank import InputError
from cohortrank.flows.meta import studies

REFERENCE = Path(__file__).parents[2] / "reference" / "studies"


def combine(*cohorts, **options):
    return cohortrank.tables(cohortrank.meta(*cohorts, quiet=True, **options))


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("reml", {"by": "class", "inference": "hartung-knapp"}),
        ("wald", {"by": "class", "inference": "wald"}),
        ("dl", {"by": "class", "method": "dl", "inference": "hartung-knapp"}),
        ("fixed", {"by": "class", "method": "fixed"}),
        ("hazard", {"time": "time", "event": "event", "inference": "hartung-knapp"}),
    ],
)
def test_estimates_match_metafor(case, options):
    table = pd.read_csv(REFERENCE / "samples.tsv", sep="\t").rename(index=str)
    cohorts = {
        name: (own.filter(like="G").T.dropna(how="all"), own.iloc[:, :4])
        for name, own in table.groupby("study")
    }
    tables = combine(cohorts, **options)
    ours = tables["genes"].set_index("gene").sort_index()
    ours["effect_without_last"] = tables["forest"].groupby("gene")["effect_without"].last()
    theirs = pd.read_csv(REFERENCE / "metafor.tsv", sep="\t", index_col=["case", "gene"]).loc[case]
    pd.testing.assert_frame_equal(ours[theirs.columns], theirs, rtol=1e-5, atol=1e-6, check_index_type=False)
    assert tables["genes"]["p"].is_monotonic_increasing
    np.testing.assert_allclose(ours["q"], stats.false_discovery_control(ours["p"]))


@pytest.mark.parametrize("method", ["reml", "fixed", "fisher", "stouffer", "rhodes", "rra"])
def test_each_method_finds_planted_genes_and_nothing_in_noise(simulate, method):
    options = {"by": "kind", "method": method, "permutations": 500, "draws": 20_000}
    planted = combine(simulate(*[(10, 10)] * 5), **options)["genes"]
    assert all(int(gene[1:]) < 30 for gene in planted["gene"][:12]) and (planted["p"][:12] < 0.01).all()
    noise = combine(simulate((5, 9), (10, 10), (20, 6), signal=0, genes=2000), **options)["genes"]
    assert (noise["p"] <= 0.05).mean() < 0.065 and noise["q"].min() > 0.05


def test_the_default_keeps_the_plain_estimates_and_finds_genes_in_two_studies(simulate):
    cohorts = simulate((20, 20), (20, 20), genes=1000)
    default, wald = (
        combine(cohorts, by="kind", **own)["genes"].set_index("gene").sort_index()
        for own in ({}, {"inference": "wald"})
    )
    estimates = ["effect", "standard_error", "tau2", "i2"]
    pd.testing.assert_frame_equal(default[estimates], wald[estimates])
    planted = [int(gene[1:]) < 30 for gene in default.query("q <= 0.05").index]
    assert sum(planted) >= 15 and np.mean(planted) > 0.85
    assert ((default["effect_low"] * default["effect_high"] > 0) == (default["p"] < 0.05)).all()


def test_swapping_the_classes_flips_the_effects(simulate):
    cohorts = simulate((6, 6), (6, 8))
    forwards, backwards = (
        combine(cohorts, by="kind", classes=tuple(order))["genes"] for order in ("ab", "ba")
    )
    np.testing.assert_allclose(forwards["effect"], -backwards["effect"])
    expression, samples = cohorts["study0"]
    strongest = forwards.loc[forwards["effect"].idxmax(), "gene"]
    assert expression.loc[strongest].groupby(samples["kind"]).mean().idxmax() == "a"


def test_scattered_probes_read_in_pieces_give_the_same_table(simulate, monkeypatch):
    symbols = np.random.default_rng(0).choice([f"S{gene}" for gene in range(100)] + [None] * 20, 300)
    cohorts = {
        name: (expression, samples, pd.DataFrame({"symbol": symbols}, expression.index))
        for name, (expression, samples) in simulate((5, 5), (6, 6)).items()
    }
    merged = {name: (own[0].groupby(symbols).mean(), own[1]) for name, own in cohorts.items()}
    expected = combine(merged, by="kind")["genes"]
    monkeypatch.setattr(studies, "CELLS_IN_PIECE", 400)
    pd.testing.assert_frame_equal(combine(cohorts, by="kind")["genes"], expected, rtol=1e-3, atol=1e-4)


def test_adding_a_cohort_reads_only_that_cohort(simulate, tmp_path, monkeypatch):
    cohorts = simulate((5, 5), (6, 6), (7, 7))
    cohorts["study0"] = cohorts["study0"][0].rename(index={"G1": "A_NEW_GENE"}), cohorts["study0"][1]
    combine({name: cohorts[name] for name in ("study1", "study2")}, by="kind", out=tmp_path)
    read, values = [], studies.MergedGenes.values
    monkeypatch.setattr(
        studies.MergedGenes, "values", lambda own, rows: read.append(own.cohort.name) or values(own, rows)
    )
    resumed = combine(cohorts, by="kind", out=tmp_path)
    assert read == ["study0"]
    for name, table in cohortrank.tables(cohortrank.open_result(tmp_path)).items():
        pd.testing.assert_frame_equal(table, resumed[name], check_dtype=False)
    pd.testing.assert_frame_equal(resumed["genes"], combine(cohorts, by="kind")["genes"])


def test_the_overlap_with_a_signature_is_fishers_exact_test(simulate, tmp_path):
    (tmp_path / "list.txt").write_text("\n".join(f"g{gene}" for gene in range(20, 40)))
    result = cohortrank.meta(simulate(*[(8, 8)] * 4), by="kind", signature=tmp_path / "list.txt", quiet=True)
    counts = pd.crosstab(result["in_signature"].values, result["p"].values <= 0.01)
    assert result["in_signature"].sum() == 20
    assert result.attrs["signature_overlap"]["p"] == pytest.approx(
        stats.fisher_exact(counts, "greater").pvalue
    )


def write_rankings(folder, lists):
    paths = [folder / f"list{index}.txt" for index in range(len(lists))]
    for path, genes in zip(paths, lists, strict=True):
        path.write_text("\n".join(genes))
    return paths


def test_users_rankings_are_aggregated_whole_or_as_top_lists(tmp_path):
    rng = np.random.default_rng(0)
    lists = [["ESR1", *(f"G{gene}" for gene in rng.permutation(199))] for _ in range(3)]
    lists[2] = [gene.lower() for gene in lists[2][:100]]
    genes = combine(ranking=write_rankings(tmp_path, lists), out=tmp_path / "out")["genes"]
    assert genes.loc[0, ["gene", "lists", "rank_in_list2"]].tolist() == ["ESR1", 3, 1]
    assert genes["p"][0] == pytest.approx(3 * 0.01**3) and (genes["q"] <= 0.05).sum() == 1
    tops = combine(ranking=write_rankings(tmp_path, [own[:10] for own in lists]), universe=1000)["genes"]
    assert tops["p"][0] == pytest.approx(3 * 0.001**3) and tops["q"][0] == pytest.approx(1000 * tops["p"][0])


def test_a_list_that_is_not_in_ranked_order_is_refused(tmp_path):
    genes = [f"G{gene}" for gene in np.random.default_rng(0).permutation(20)]
    scored = [f"{gene}\t{9.5 - place}" for place, gene in enumerate(genes)]
    assert combine(ranking=write_rankings(tmp_path, [genes, scored]))["genes"]["gene"].tolist() == genes
    for rows, message in [(sorted(genes), "alphabetical order"), (sorted(scored), "order of its scores")]:
        with pytest.raises(InputError, match=f"list1.txt is .*{message}"):
            combine(ranking=write_rankings(tmp_path, [genes, rows]))


def test_bad_requests_name_their_cause(simulate, tmp_path):
    cohorts = simulate((4, 4), (4, 4))
    unrelated = write_rankings(tmp_path, [["A1", "B1", "C1"], ["X1", "Y1", "Z1"]])
    for given, options, message in [
        (cohorts, {}, "give --by, or --time with --event"),
        (cohorts, {"by": "kind", "min_studies": 3}, "needs 3 or more cohorts"),
        (cohorts, {"ranking": unrelated}, "not both"),
        ([], {"ranking": unrelated}, "shares no gene"),
        (cohorts, {"by": "kind", "signature": unrelated[0]}, "none of its genes"),
        (simulate((4, 4, 4), (4, 4, 4)), {"by": "kind"}, "Pick two with --classes"),
        (simulate((4, 4), (4, 1)), {"by": "kind"}, "study1.*needs 2"),
    ]:
        with pytest.raises(InputError, match=message):
            combine(given, **options)


def test_prostate_markers_lead_and_the_discordant_study_is_named(shared_data):
    cohorts = sorted((shared_data / "cohorts").glob("prostate_*"))
    tables = combine(cohorts, by="tissue", classes=("tumour", "normal"))
    assert {"HPN", "AMACR"} <= set(tables["genes"].query("studies >= 3").nlargest(20, "effect")["gene"])
    assert tables["cohorts"].query("outlier")["cohort"].tolist() == ["prostate_nanni"]


def test_the_lists_of_signature_and_meta_feed_other_commands(simulate, tmp_path):
    cohorts = simulate((15, 15), (15, 15))
    cohortrank.signature(cohorts, by="kind", genes=4, repeats=1, cv=3, out=tmp_path / "signature")
    signature = tmp_path / "signature" / "selected.txt"
    genes = combine(cohorts, by="kind", signature=signature, out=tmp_path / "meta")["genes"]
    called = genes.query("q <= 0.05")["gene"].tolist()
    assert genes.query("selected")["gene"].tolist() == called and 10 < len(called) < 40
    assert set(cohortrank.intersect(tmp_path / "meta" / "selected.txt", signature)) == set(
        genes.query("in_signature")["gene"]
    )


@pytest.mark.parametrize("classes", ["a", ["a", "b", "c"]])
def test_it_takes_two_classes(simulate, classes):
    with pytest.raises(InputError, match="give two classes"):
        combine(simulate((4, 4, 4), (4, 4, 4)), by="kind", classes=classes)
