import re

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.metrics import roc_auc_score

import cohortrank
from cohortrank.cli import main
from cohortrank.flows.options.rank import RankOptions
from cohortrank.flows.settings import settled
from cohortrank.storage.errors import InputError
from cohortrank.storage.genesets import read_gene_sets

GENES = [f"G{number:03}" for number in range(400)]
GUIDE, HIDDEN, REWIRED, UNRELATED = GENES[:20], GENES[20:50], GENES[50:58], GENES[200:220]
QUICK = {"bootstraps": 30, "random_sets": 99, "quiet": True}


def simulate(seed=0, strength=1.5):
    """50 genes follow a pathway. Eight more follow it in class A and oppose it in class B."""
    rng = np.random.default_rng(seed)
    samples = pd.DataFrame({"class": ["A", "B"] * 20, "hours": np.arange(40) // 4}).rename("S{}".format)
    activity = np.sin(samples["hours"].to_numpy()) + 0.5 * rng.normal(size=40)
    values = rng.normal(8, 1, (400, 40))
    values[:50] += strength * activity
    values[50:58] += strength * activity * np.where(samples["class"] == "A", 1, -1)
    return pd.DataFrame(values, GENES, samples.index), samples, activity


@pytest.fixture(scope="module")
def cohort():
    return simulate()[:2]


def rank(cohorts, guide=GUIDE, **options):
    return cohortrank.rank(cohorts, guide=guide, **QUICK | options)


def tables(cohorts, guide=GUIDE, **options):
    return cohortrank.tables(rank(cohorts, guide, **options))


def assert_same(first, second):
    assert list(first) == list(second)
    for name in first:
        pd.testing.assert_frame_equal(first[name], second[name], check_exact=True)


@pytest.mark.parametrize("objective", ["auto", "classic", "subspace", "concordant", "neighbour"])
def test_hidden_members_come_first(cohort, objective):
    result = rank(cohort, objective=objective)
    ranking = cohortrank.tables(result)["ranking"]
    assert list(ranking["rank"]) == list(range(1, 401))
    assert ranking["score"].is_monotonic_decreasing
    assert ranking["rank"].between(ranking["rank_low"], ranking["rank_high"]).all()
    assert set(ranking["gene"][ranking["guide"]]) == set(GUIDE)
    assert ranking["gene"].head(50).isin(GUIDE + HIDDEN).mean() > 0.9
    assert ranking["top_frequency"].sum() == pytest.approx(100, abs=0.01)
    assert ranking["fdr"].isna().equals(ranking["guide"])
    assert ranking["fdr"][ranking["gene"].isin(HIDDEN)].median() < 0.3 < ranking["fdr"].iloc[150:].min()
    assert result.attrs["summary"][0].startswith("The genes that best join guide")


def test_a_set_without_signal_is_the_first_thing_said(cohort):
    assert "carries no signal" in rank(cohort, UNRELATED).attrs["summary"][0]
    assert rank(cohort, {"a": UNRELATED, "b": GENES[300:320]}).attrs["summary"][0].startswith("No signal")
    assert re.search(
        "no signal.*'junk'", rank(cohort, {"junk": UNRELATED, "real": GUIDE}).attrs["summary"][2]
    )


def test_a_set_that_only_shares_a_dominant_process_is_said_to(cohort):
    values = cohort[0].copy()
    values.iloc[:200] += 4 * simulate()[2]
    result = rank(values, GENES[60:80])
    assert "no signal of its own" in result.attrs["summary"][0]
    assert result["fdr"].min() == 1


@pytest.mark.parametrize("objective", ["auto", "classic"])
def test_results_ignore_the_order_of_rows_and_the_other_sets(cohort, objective):
    alone = rank(cohort, {"real": GUIDE}, objective=objective, validate=True)
    shuffled = (cohort[0].sample(frac=1, random_state=0), cohort[1])
    sets = {f"other {number}": GENES[100 + number :: 20] for number in range(5)} | {"real": GUIDE[::-1]}
    among_others = rank(shuffled, sets, objective=objective, validate=True).sel(set=["real"])
    assert alone.drop_vars("q").equals(among_others.drop_vars("q"))
    assert not alone["score"].equals(rank(cohort, {"real": GUIDE}, objective=objective, seed=1)["score"])


def test_tables_are_the_same_on_threads_and_on_one_and_two_workers(cohort):
    cohorts = {"first": cohort, "second": simulate(1)[:2]}
    sets = {f"set {number}": GENES[number * 10 :][:20] for number in range(5)}
    runs = [
        {"objective": "classic", "random_sets": 9},
        {"by": "class", "permutations": 300, "validate": True},
    ]
    expected = [tables(cohorts, sets, cluster="threads", **options) for options in runs]
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, protocol="tcp", **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        for workers in (1, 2):
            cluster.scale(workers)
            client.wait_for_workers(workers)
            for options, on_threads in zip(runs, expected, strict=True):
                assert_same(tables(cohorts, sets, cluster=client, **options), on_threads)


def test_collections_are_cut_in_the_tables_only(cohort):
    sets = {f"set {number}": GENES[number::30] for number in range(6)} | {"tiny": GENES[:2]}
    result = rank(cohort, sets, random_sets=0)
    assert len(cohortrank.tables(result)["ranking"]) == 6 * 200
    assert result["score"].notnull().sum() == 6 * 400
    assert "top 200 of 400" in result.attrs["summary"][-1]
    assert "'tiny'" in result.attrs["summary"][-2]
    assert len(tables(cohort, sets, top="all", random_sets=0)["ranking"]) == 6 * 400
    assert len(tables(cohort, sets, top=7, set="SET 3")["ranking"]) == 7


def test_several_cohorts_keep_every_gene_and_name_the_active_ones(cohort):
    small = simulate(1)[0].drop(GENES[40:50]).rename(str.lower)
    cohorts = {
        "whole": cohort,
        "small": small,
        "noise": simulate(2, strength=0)[0],
        "few": simulate(3)[0][17:],
    }
    made = tables(cohorts)
    by_cohort = made["cohorts"].set_index("cohort")
    assert list(by_cohort["active"][["whole", "small", "noise"]]) == [True, True, False]
    assert by_cohort["weight"]["noise"] < 0.05
    assert by_cohort["weight"]["few"] == 0
    ranking = made["ranking"].set_index("gene")
    assert sorted(ranking.index) == GENES
    assert list(ranking.index[ranking["rank_in_small"].isna()].sort_values()) == GENES[40:50]
    measured_twice, once = (ranking["rank"][genes].median() for genes in (GENES[20:40], GENES[40:50]))
    assert measured_twice < once < ranking["rank"][GENES[58:]].quantile(0.1)
    alone = tables(cohort)["ranking"].set_index("gene")["rank"]
    assert (ranking["rank_in_whole"] == alone[ranking.index]).all()


def test_activity_follows_the_planted_pathway(cohort):
    activity = tables(cohort, against="hours")["activity"]
    assert list(activity["hours"]) == list(cohort[1]["hours"])
    assert np.corrcoef(activity["guide"], simulate()[2])[0, 1] > 0.95


def test_conditions_find_the_rewired_genes(cohort):
    found = tables(cohort, by="class", permutations=500)["conditions"]
    assert set(found["gene"][:8]) == set(REWIRED)
    assert 8 <= (found["q"] <= 0.05).sum() <= 10
    rewired = found.head(8)
    assert (rewired["participation_in_A"] > 0).all()
    assert (rewired["participation_in_B"] < 0).all()
    within = tables(cohort, where="class=B")["ranking"].set_index("gene")["rank"]
    assert list(found["rank_in_B"]) == list(within[found["gene"]])


def test_validation_hides_members_from_every_method(cohort, tmp_path):
    (tmp_path / "links.tsv").write_text(
        "".join(f"{GENES[number]}\t{GENES[number + 1]}\n" for number in range(99))
    )
    sets = {"real": GENES[:50], "junk": GENES[200:290]}
    options = {"by": "class", "permutations": 10, "validate": True, "network": tmp_path / "links.tsv"}
    auroc = tables(cohort, sets, **options)["validation"].set_index(["set", "method"])["auroc"]
    assert len(auroc["real"]) == 8
    assert auroc["real"][["cohortrank auto", "mean correlation", "logistic regression"]].min() > 0.95
    assert auroc["junk"].between(0.3, 0.6).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"guide": ["TP53", "ESR1"]}, "'ESR1'.*'G000'"),
        ({"guide": [*GUIDE[:3], "TP53"]}, "measures 3; 5 are needed.*'TP53'"),
        ({"guide": GENES[:300]}, "at most half"),
        ({"guide": []}, "holds no genes"),
        ({"guide": {"a": "G001"}}, "list of genes"),
        ({"guide": "absent.gmt"}, "no file absent.gmt"),
        ({"set": "guid"}, "Did you mean 'guide'"),
        ({"norm": 1}, "--objective classic"),
        ({"by": "hours"}, "--against"),
        ({"by": "class", "classes": ("A", "C")}, "no sample is of class 'C'"),
        ({"against": "hour"}, "Did you mean 'hours'"),
        ({"where": ["hours=1", "class=A"]}, "has 2 samples"),
        ({"top": 0}, "top cannot be 0"),
    ],
)
def test_bad_input_is_explained(cohort, options, message):
    with pytest.raises(InputError, match=message):
        rank(cohort, **options)


def test_the_command_writes_tables_a_report_and_the_result(cohort, tmp_path, capsys, open_report):
    for name, table in zip(("expression", "samples"), cohort, strict=True):
        table.rename_axis("id").to_csv(tmp_path / f"{name}.tsv", sep="\t")
    (tmp_path / "sets.gmt").write_text(
        "\t".join(["<b>real", "na", *GUIDE]) + "\n" + "\t".join(["junk", "na", *UNRELATED])
    )
    out = tmp_path / "out"
    flags = f"--by class --against hours --permutations 50 --validate --top 30 --bootstraps 20 --out {out}"
    main(["rank", str(tmp_path), "--guide", str(tmp_path / "sets.gmt"), *flags.split()])
    assert "Of 2 sets, 1 beat random sets" in capsys.readouterr().out
    ranking = pd.read_csv(out / "ranking.tsv", sep="\t")
    assert list(ranking.columns[:5]) == ["set", "gene", "rank", "score", "guide"]
    assert list(ranking["set"]) == ["<b>real"] * 30 + ["junk"] * 30
    assert list(cohortrank.tables(cohortrank.open_result(out))["ranking"]["gene"]) == list(ranking["gene"])
    page = open_report(out / "report.html")
    page.wait_for_selector("figure .xtick")
    assert page.locator("figure").count() == 7
    first = page.locator("figure").first
    assert first.locator("option").all_text_contents() == ["<b>real", "junk"]
    assert first.locator(".xtick").all_text_contents()[:30] == list(ranking["gene"][:30])


def test_spellmans_cell_cycle_genes_are_found_from_half_of_them(shared_data):
    known = read_gene_sets(shared_data / "genesets" / "yeast_cell_cycle_spellman.gmt")["KNOWN_104"]
    cohort = cohortrank.open_cohort(shared_data / "cohorts" / "yeast_spellman")
    halves = {str(seed): np.random.default_rng(seed).permutation(known)[:52] for seed in range(5)}
    for objective, least in (("classic", 0.85), ("auto", 0.95)):
        ranking = tables(cohort, halves, objective=objective, bootstraps=100, random_sets=0)["ranking"]
        new = ranking[~ranking["guide"]].groupby("set")
        assert np.mean([roc_auc_score(own["gene"].isin(known), own["score"]) for _, own in new]) >= least


def test_a_study_file_may_list_the_guide_genes_or_name_their_file(tmp_path):
    (tmp_path / "genes.txt").write_text("\n".join(GUIDE))
    assert settled(RankOptions, {"guide": GUIDE}, tmp_path, "study").guide == {"guide": tuple(GUIDE)}
    assert settled(RankOptions, {"guide": "genes.txt"}, tmp_path, "study").guide == tmp_path / "genes.txt"
