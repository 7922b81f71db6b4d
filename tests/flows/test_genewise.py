"""The gene-by-gene analyses as users call them: bad designs, noise, lists and real cohorts."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

import cohortrank
from cohortrank import InputError


def noise(genes=400, samples=24, seed=0):
    rng = np.random.default_rng(seed)
    ids = [f"s{number}" for number in range(samples)]
    values = pd.DataFrame(rng.normal(8, 1, (genes, samples)), [f"G{number}" for number in range(genes)], ids)
    place = np.arange(samples)
    columns = {
        "class": np.where(place % 2, "b", "a"),
        "pair": place // 2,
        "dose": rng.normal(size=samples),
        "hours": place // 4,
        "time": rng.exponential(size=samples),
        "event": (place % 4 > 0).astype(int),
    }
    return values, pd.DataFrame(columns, ids)


def table(result):
    return next(iter(cohortrank.tables(result).values()))


SURVIVAL = {"time": "time", "event": "event"}
ANALYSES = [
    ("compare", {"by": "class"}),
    ("compare", {"by": "class", "pair": "pair"}),
    ("compare", {"by": "hours", "variance": "welch"}),
    ("correlate", {"trait": "dose", "method": "spearman"}),
    ("timecourse", {"time": "hours", "by": "class", "df": 2}),
    ("survival", SURVIVAL | {"covariate": "dose"}),
]


@pytest.mark.parametrize(("kind", "options"), ANALYSES)
def test_noise_gives_uniform_p_values_and_no_discoveries(kind, options):
    values, samples = noise(1000, 40)
    values = values.mask(np.random.default_rng(1).random(values.shape) < 0.03)
    result = getattr(cohortrank, kind)((values, samples), permutations=500, confidence=0.99, **options)
    assert stats.kstest(table(result)["p_permutation"].dropna(), "uniform").pvalue > 0.001
    assert not table(result)["selected"].any()
    assert result.attrs["summary"][0].startswith("None of")


@pytest.mark.parametrize(("kind", "options"), [*ANALYSES, ("sam", {"by": "class"}), ("sam", SURVIVAL)])
def test_untestable_genes_get_no_p_and_change_nothing_else(kind, options):
    values, samples = noise()
    odd = pd.DataFrame(
        [[7.3] * 24, [np.nan] * 24, [5.0] + [np.nan] * 23], ["flat", "empty", "lone"], values.columns
    )
    analysis = getattr(cohortrank, kind)
    plain = table(analysis((values, samples), permutations=200, **options))
    shuffled = pd.concat([values, odd]).sample(frac=1, random_state=0)
    padded = table(analysis((shuffled, samples), permutations=200, **options))
    assert set(padded["feature"][-3:]) == set(odd.index) and padded["p"][-3:].isna().all()
    assert not padded["selected"][-3:].any()
    assert_frame_equal(padded[:-3], plain, rtol=1e-4)


@pytest.mark.parametrize(
    ("kind", "columns", "options", "message"),
    [
        ("compare", {"class": ["a"] * 23 + ["b"]}, {"by": "class"}, "class 'b' has 1 sample"),
        ("compare", {"class": ["a"] * 24}, {"by": "class"}, "two different classes"),
        ("compare", {}, {"by": "clas"}, "Did you mean 'class'"),
        ("compare", {}, {"by": "class", "classes": ["a", "bb"]}, "Did you mean 'b'"),
        ("compare", {"site": ["x", "y"] * 12}, {"by": "class", "block": "site"}, "confounded with 'site'"),
        ("compare", {}, {"by": "class", "pair": "hours"}, "several samples of one class"),
        ("compare", {"pair": range(24)}, {"by": "class", "pair": "pair"}, "makes 0 pairs"),
        ("compare", {}, {"by": "hours", "pair": "pair"}, "pairs need two classes"),
        (
            "compare",
            {},
            {"by": "class", "pair": "pair", "variance": "welch"},
            "Welch's test is for unpaired",
        ),
        ("compare", {}, {}, "give --by"),
        ("correlate", {"dose": 1}, {"trait": "dose"}, "every sample has dose = 1"),
        ("correlate", {}, {"trait": "class"}, "must hold numbers"),
        ("timecourse", {}, {"time": "hours", "block": "pair"}, "confounded"),
        ("timecourse", {}, {"time": "dose", "df": 30}, "no degrees of freedom"),
        ("survival", {"event": 0}, SURVIVAL, "no events"),
        ("survival", {"event": [0, 1, 2] * 8}, SURVIVAL, "--event-value"),
        ("survival", {"time": -1.0}, SURVIVAL, "negative time"),
        ("survival", {}, SURVIVAL | {"covariate": "event"}, "no finite fit"),
        ("sam", {}, {"by": "class", "trait": "dose"}, "give one outcome"),
    ],
)
def test_a_bad_design_is_refused_with_its_cause(kind, columns, options, message):
    values, samples = noise(50)
    with pytest.raises(InputError, match=message):
        getattr(cohortrank, kind)((values, samples.assign(**columns)), permutations=10, **options)


def test_the_order_of_classes_sets_the_sign_and_the_summary_says_so():
    values, samples = noise()
    values.loc["G7", samples["class"] == "b"] += 5
    forward, backward = (
        cohortrank.compare((values, samples), by="class", classes=order) for order in ([], ["B", "A"])
    )
    assert table(forward)["log2_fold_change"][0] == pytest.approx(-5, abs=1)
    assert table(backward)["statistic"][0] == pytest.approx(-table(forward)["statistic"][0])
    assert "A positive statistic means higher in a." in forward.attrs["summary"]


def test_a_broken_pair_is_left_out_by_name():
    values, samples = noise()
    whole = cohortrank.compare((values.iloc[:, 2:], samples[2:]), by="class", pair="pair")
    broken = cohortrank.compare((values.iloc[:, 1:], samples[1:]), by="class", pair="pair")
    assert_frame_equal(table(broken), table(whole))
    assert "Excluded 1 incomplete pair in column 'pair': '0'." in broken.attrs["summary"]


def test_balanced_dye_swaps_are_negated_and_replicates_averaged():
    values, samples = noise()
    options = {"red_green": True, "swapped": "class=b", "pair": "pair", "variance": "pooled"}
    ours = table(cohortrank.compare((values, samples), **options)).set_index("feature").loc[values.index]
    oriented = (values.to_numpy()[:, ::2] - values.to_numpy()[:, 1::2]) / 2
    np.testing.assert_allclose(ours["statistic"], stats.ttest_1samp(oriented, 0, axis=1).statistic, atol=1e-4)


def test_automatic_genes_are_labelled_and_a_fold_change_trims_the_list():
    values, samples = noise()
    values.loc[["G1", "G2"], samples["class"] == "a"] += np.array([[3], [8]])
    by_count = table(cohortrank.compare((values, samples), by="class", select="count", confidence=0.99))
    assert by_count["selected"][:10].all() and by_count.index[by_count["automatic"]].tolist() == [*range(10)]
    trimmed = table(cohortrank.compare((values, samples), by="class", fold_change=32))
    assert trimmed["gene"][trimmed["selected"]].tolist() == ["G2"]


def test_lists_pass_from_one_analysis_to_the_next(tmp_path):
    values, samples = noise()
    values.iloc[:20, ::2] += 4
    cohortrank.compare((values, samples), by="class", select="maxt", confidence=0.99, out=tmp_path)
    selected, other, sets = tmp_path / "selected.txt", tmp_path / "other.txt", tmp_path / "sets.gmt"
    other.write_text("\n".join(f"g{number}" for number in range(10, 40)))
    assert set(cohortrank.intersect(selected, other)) == {f"G{number}" for number in range(10, 20)}
    tested = cohortrank.genesets((values, samples), by="class", sets=selected, permutations=500)
    assert table(tested)["p"][0] < 0.01 and table(tested)["statistic"][0] > 1
    counted = cohortrank.enrich((values, samples), gene_list=selected, sets=other)
    assert table(counted)["expected"][0] == 20 * 30 / 400
    with pytest.raises(InputError, match="contains the input"):
        cohortrank.genesets((values, samples), by="class", sets=selected, out=tmp_path)

    groups = {"hit": range(5, 25)} | {f"other{start}": range(start, start + 4) for start in range(25, 105, 4)}
    sets.write_text(
        "".join(f"{name}\t\t" + "\t".join(f"G{n}" for n in genes) + "\n" for name, genes in groups.items())
    )
    features = pd.DataFrame({"chromosome": ["X"] * 40 + ["1"] * 360}, values.index)
    found = cohortrank.tables(cohortrank.enrich((values, samples, features), gene_list=selected, sets=sets))
    # 15 of the list's genes are among the 100 annotated ones, and all of them are in a set of 20.
    assert found["sets"].loc[0, ["set", "observed", "expected", "selected"]].tolist() == ["hit", 15, 3, True]
    assert found["chromosomes"].loc[0, ["chromosome", "observed", "expected"]].tolist() == ["X", 20, 2]


def test_genes_that_follow_a_covariate_are_not_discovered():
    discoveries = 0
    for seed in range(12):
        values, samples = noise(100, 60, seed)
        values += np.random.default_rng(seed + 100).normal(0, 3, (100, 1)) * samples["dose"].to_numpy()
        result = cohortrank.survival((values, samples), covariate="dose", permutations=99, **SURVIVAL)
        discoveries += (table(result)["p_maxt"] <= 0.1).any()
    assert discoveries <= 3


def test_courses_can_differ_between_classes_of_subjects_measured_repeatedly():
    values, samples = noise()
    samples = samples.assign(subject=np.arange(24) // 4, visit=np.arange(24) % 4, arm=np.arange(24) // 12)
    values.loc["G3"] += 6 * samples["arm"] * samples["visit"]
    values.loc["G4"] += 20 * samples["subject"]
    genes = table(cohortrank.timecourse((values, samples), time="visit", by="arm", block="subject", df=2))
    assert genes["gene"][0] == "G3" and genes.set_index("gene").loc["G4", "p"] > 0.01


def test_numeric_classes_sort_and_match_as_numbers():
    values, samples = noise()
    cohort = values, samples.assign(dose=[10.0, 2.0] * 12)
    for chosen, names in (([], ["2", "10"]), (["10.0", 2], ["10", "2"])):
        result = cohortrank.compare(cohort, by="dose", classes=chosen, permutations=10)
        assert result["class"].values.tolist() == names


def test_sets_that_are_all_too_small_are_refused_with_the_sizes(tmp_path):
    (tmp_path / "few.txt").write_text("G1\nG2\nG3\nother\n")
    with pytest.raises(InputError, match=r"no set has 5 to 500 genes.*they have 3 to 3"):
        cohortrank.genesets(noise(), by="class", sets=tmp_path / "few.txt")


@pytest.mark.parametrize("variance", ["random", "pooled"])
@pytest.mark.parametrize("name", ["breast_west", "breast_vantveer"])
def test_esr1_leads_the_er_comparison(shared_data, name, variance):
    result = cohortrank.compare(shared_data / "cohorts" / name, by="er", variance=variance, permutations=200)
    assert "ESR1" in table(result)["gene"][:10].tolist()


def test_the_p53_pathway_leads_the_hallmarks_in_nci60(shared_data):
    sets = shared_data / "genesets" / "h.all.v7.0.symbols.gmt"
    result = cohortrank.genesets(
        shared_data / "cohorts" / "nci60_p53", by="p53", sets=sets, permutations=1000
    )
    assert table(result)["set"][0] == "HALLMARK_P53_PATHWAY" and table(result)["statistic"][0] < 0
