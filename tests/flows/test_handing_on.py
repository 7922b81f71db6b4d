"""One command's output as the next one's input, and the slips made on the way."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cohortrank
from cohortrank import InputError
from cohortrank.cli import main

GENES = [f"G{number}" for number in range(400)]
SURVIVAL = {"time": "months", "event": "died"}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """G0 to G39 follow one process, which shortens survival. G40 to G59 tell the kinds apart."""
    rng, place = np.random.default_rng(0), np.arange(90)
    values, activity = rng.normal(8, 1, (400, 90)), rng.normal(size=90)
    values[:40] += activity
    values[40:60] += 2 * (place % 2)
    samples = {
        "kind": np.where(place < 87, np.where(place % 2, "a", "b"), "other"),
        "set": np.where(place < 50, "train", "test"),
        "months": rng.exponential(30, 90) / np.exp(activity),
        "died": (place % 4 > 0).astype(int),
        "age": ["Unknown", "[Not Available]", *map(str, place[2:])],
        "donor": [f"d{number}" for number in place],
    }
    ids, path = [f"s{number}" for number in place], tmp_path_factory.mktemp("cohort") / "patients.zarr"
    cohortrank.import_cohort(
        (pd.DataFrame(values, GENES, ids), pd.DataFrame(samples, ids)), path, scale="log2"
    )
    return path


def test_a_rankings_candidates_go_on_as_a_list_or_as_its_table(store, tmp_path):
    result = cohortrank.rank(store, guide=[*GENES[:20], "Ki67"], shortlist=40, out=tmp_path)
    assert "not varying: Ki67" in " ".join(result.attrs["summary"])
    listed = cohortrank.intersect(tmp_path / "selected.txt", tmp_path / "ranking.tsv")
    assert sorted(listed) == sorted(GENES[20:40])
    assert cohortrank.intersect(tmp_path / "ranking.tsv", tmp_path / "ranking.tsv") == listed


def test_a_set_without_signal_selects_nothing(store, tmp_path):
    cohortrank.rank(store, guide=GENES[100:130], out=tmp_path)
    assert (tmp_path / "selected.txt").read_text() == "gene\n"
    with pytest.raises(InputError, match="no row is selected"):
        cohortrank.intersect(tmp_path / "ranking.tsv", tmp_path / "ranking.tsv")


def test_genes_can_be_given_in_place_but_not_all_of_them(store, tmp_path):
    (tmp_path / "sets.gmt").write_text("\t".join(["first", "", *GENES[:30]]))
    counted = cohortrank.enrich(store, gene_list=GENES[20:50], sets=tmp_path / "sets.gmt")
    assert cohortrank.tables(counted)["sets"]["observed"].tolist() == [10]
    assert cohortrank.cluster(store, gene_list=GENES[:5], perturbations=0).sizes["feature"] == 5
    with pytest.raises(InputError, match="nearly every gene"):
        cohortrank.enrich(store, gene_list=GENES, sets=tmp_path / "sets.gmt")


def test_a_risk_model_is_tested_on_new_patients_as_scipy_would(store, tmp_path, open_report):
    trained = cohortrank.risk(store, where={"set": "train"}, permutations=0, **SURVIVAL)
    result = cohortrank.predict(trained, store, where={"set": "test"}, out=tmp_path, **SURVIVAL)
    time, event, group = (result[name].values for name in ("time", "event", "group"))
    low, high = (
        stats.CensoredData.right_censored(time[group == own], event[group == own] == 0)
        for own in ("low", "high")
    )
    test = cohortrank.tables(cohortrank.open_result(tmp_path))["tests"].iloc[0]
    assert test["p"] == pytest.approx(stats.logrank(low, high).pvalue) and test["hazard_ratio"] > 2
    assert result.attrs["summary"][0].startswith("In 40 patients with 30 events")
    assert open_report(tmp_path / "report.html").get_by_text("Kaplan-Meier curves").first.is_visible()


def test_predict_scores_only_the_classes_that_the_model_has(store):
    trained = cohortrank.classify(store, by="kind", where="set=train", classifier="dlda", patient="donor")
    assert "No value of 'donor' repeats" in trained.attrs["summary"][-1]
    summary = " ".join(cohortrank.predict(trained, store, by="kind", where="set=test").attrs["summary"])
    assert "right for 37 of 37" in summary and "lacks: 3 samples" in summary and "flatter" in summary
    with pytest.raises(InputError, match="only a result of classify, risk or crossplatform"):
        cohortrank.predict(cohortrank.audit(store), store)


def test_another_analysis_may_not_delete_a_model(store, tmp_path):
    cohortrank.classify(store, by="kind", classifier="dlda", out=tmp_path)
    model = (tmp_path / "model.json").read_bytes()
    with pytest.raises(InputError, match="holds a result of classify"):
        cohortrank.risk(store, out=tmp_path, **SURVIVAL)
    assert (tmp_path / "model.json").read_bytes() == model


def test_unknown_among_numbers_is_a_missing_number(store):
    age = cohortrank.open_cohort(store)["age"].values
    assert np.isnan(age[:2]).all() and age[2:].tolist() == [*range(2, 90)]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("classify STORE", "classify needs --by"),
        ("classify --classes a b STORE --by kind", "Put it before --classes"),
        ("classify STORE --by tumour kind", "given 2: .*'kind'"),
        ("rank STORE --guide G1,G2,G3", "Put the genes in a file"),
        ("risk STORE --time months --event kind", "--event-value"),
    ],
)
def test_a_slip_is_named(store, words, message, capsys, tmp_path):
    with pytest.raises(SystemExit, match="2"):
        main([*words.replace("STORE", str(store)).split(), "--out", str(tmp_path)])
    assert re.search(message, capsys.readouterr().err)


def test_a_schedule_below_the_tables_is_sent_to_the_top(store, tmp_path):
    (tmp_path / "study.toml").write_text(f'[cohorts.a]\nsource = "{store}"\nschedule = "0 3 * * 1"')
    with pytest.raises(InputError, match="Move it above"):
        cohortrank.run(tmp_path / "study.toml")
