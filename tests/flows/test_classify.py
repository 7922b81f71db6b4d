"""`classify` and `predict`, as users call them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cohortrank
from cohortrank import InputError, estimators
from cohortrank.cli import main
from cohortrank.compute.prediction import shrinkage
from cohortrank.compute.prediction.folds import Folds
from cohortrank.compute.prediction.training import Samples, Split
from cohortrank.storage.models import read_model

REFERENCE = Path(__file__).parents[1] / "reference" / "prediction"
EVERY = ["ccp", "bayes-ccp", "dlda", "1nn", "3nn", "centroid", "svm", "pam", "tree", "tsp", "auto"]


def study(samples=36, genes=300, effect=1.5, classes="AB", missing=0.02, seed=0):
    rng = np.random.default_rng(seed)
    codes = np.arange(samples) % len(classes)
    values = rng.normal(8, 1, (genes, samples)) + rng.normal(0, 2, (genes, 1))
    values[:30] += effect * rng.standard_normal((30, len(classes)))[:, codes]
    values[rng.random(values.shape) < missing] = np.nan
    names = [f"s{place}" for place in range(samples)]
    table = {
        "kind": np.array(list(classes))[codes],
        "set": np.where(np.arange(samples) < 24, "train", "test"),
    }
    features = pd.DataFrame(
        {"symbol": [f"G{place}" for place in range(genes)]}, [f"p{place}" for place in range(genes)]
    )
    return pd.DataFrame(values, features.index, names), pd.DataFrame(table, names), features


def classify(cohort, **options):
    return cohortrank.tables(cohortrank.classify(cohort, **{"by": "kind", "quiet": True, **options}))


def predict(model, cohort, **options):
    result = cohortrank.predict(model, cohort, scale="log2", quiet=True, **options)
    return cohortrank.tables(result)["predictions"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    tables = classify(
        study(), classifier=EVERY, test="set=test", cv=4, permutations=4, kernel="radial", out=out
    )
    return out, tables["predictions"].query("design == 'test'").reset_index(drop=True)


def test_pam_matches_pamr_and_misses_at_most_one_of_khans_test_samples(shared_data):
    lines = (line.split("\t") for line in (REFERENCE / "pam.tsv").read_text().splitlines())
    pamr = {name: np.array(numbers.split(), float) for name, numbers in lines}
    cohort = cohortrank.open_cohort(shared_data / "cohorts" / "srbct_khan")
    values, labels, train = (
        cohort["expression"].values.T,
        cohort["diagnosis"].values,
        cohort["set"].values == "train",
    )
    pam = estimators.ShrunkenCentroids(4).fit(values[train], labels[train])
    assert len(pam.genes_) == pamr["survivors"]
    assert pam.centroids_ @ np.sin(np.arange(2308) + 1) == pytest.approx(pamr["centroid_sums"], abs=1e-4)
    assert pam.predict_proba(values[~train]).ravel() == pytest.approx(pamr["posteriors"], abs=1e-5)

    pool, codes = np.ones(63), np.unique(labels[train], return_inverse=True)[1]
    resubstituted = Split(Samples(values[train]), codes, 4, Folds(pool, pool[None], pool[None] > 0))
    errors = shrinkage.inner_errors(resubstituted, pamr["largest_threshold"][0] / 29)
    assert errors.tolist() == pamr["training_errors"].tolist()
    accuracy = classify(cohort, by="diagnosis", classifier="pam", test="set=test", cv=5)["accuracy"]
    assert accuracy.set_index("design").loc["test", "errors"] <= 1


def test_the_command_misses_at_most_two_of_golubs_test_samples(shared_data, tmp_path, capsys):
    golub = str(shared_data / "cohorts" / "leukemia_golub")
    main(["classify", golub, "--by", "diagnosis", "--test", "set=test", "--out", str(tmp_path / "a")])
    accuracy = pd.read_csv(tmp_path / "a" / "accuracy.tsv", sep="\t").query("design == 'test'")
    assert len(accuracy) == 7 and (accuracy["samples"] == 34).all() and accuracy["errors"].iloc[0] <= 2
    main(
        [
            "predict",
            str(tmp_path / "a"),
            golub,
            "--where",
            "set=test",
            "--by",
            "diagnosis",
            "--out",
            str(tmp_path / "b"),
        ]
    )
    assert f"right for {34 - accuracy['errors'].iloc[0]:.0f} of 34" in capsys.readouterr().out


@pytest.mark.parametrize(
    "design", [{"cv": "loo"}, {"cv": 5, "repeats": 3}, {"cv": 632, "repeats": 20}], ids=str
)
def test_the_tables_agree_with_each_other(design):
    result = cohortrank.classify(
        study(effect=0.4, classes="ABC"), by="kind", permutations=30, quiet=True, **design
    )
    tables = cohortrank.tables(result)
    accuracy = tables["accuracy"].set_index("classifier")
    assert list(result["classifier"]) == ["dlda", "1nn", "3nn", "centroid"]
    right = tables["confusion"].query("actual == predicted").groupby("classifier")["samples"].sum() / 36
    assert right[accuracy.index].tolist() == pytest.approx(accuracy["accuracy"].tolist())
    as_good = (result["permuted_accuracy"] >= result["accuracy"].sel(design="cv") - 1e-9).sum("permutation")
    assert result["p"].values[0] == pytest.approx((as_good.values + 1) / 31)
    wrong = tables["predictions"].groupby("sample")["correct"].sum() == 0
    assert set(tables["misclassified"]["sample"]) == set(wrong.index[wrong]) != set()


@pytest.mark.parametrize("hint", ["Patient ID", "copies"])
def test_repeated_specimens_cannot_vouch_for_each_other(hint):
    values, samples, _ = study(60, 1000, effect=0, missing=0)
    twins = values + np.random.default_rng(1).normal(0, 0.01 if hint == "copies" else 0.6, values.shape)
    if hint != "copies":
        samples[hint] = samples.index
    both = (
        pd.concat([values, twins.add_suffix("b")], axis=1),
        pd.concat([samples, samples.add_suffix("b", axis=0)]),
    )
    assert classify(both, classifier="1nn", select="all")["accuracy"]["accuracy"][0] < 0.7


def test_a_test_samples_patient_is_kept_out_of_training():
    values, samples, _ = study()
    samples["patient"] = np.arange(36) % 32
    predictions = classify((values, samples), classifier="ccp", test="set=test")["predictions"]
    assert set(predictions.query("design == 'cv'")["sample"]) == {f"s{place}" for place in range(4, 24)}


def test_test_samples_need_no_class_and_never_shape_the_model(trained):
    values, samples, features = study()
    samples.loc[samples["set"] == "test", "kind"] = None
    values.iloc[:, 25:] += 5
    found = classify((values, samples, features), classifier=EVERY, test="set=test", cv=2, kernel="radial")
    first = found["predictions"].query("sample == 's24'")
    assert first["margin"].tolist() == pytest.approx(trained[1].query("sample == 's24'")["margin"].tolist())
    assert first["correct"].isna().all()


def test_pairs_are_told_apart_where_patients_differ_far_more(tmp_path):
    values, samples, _ = study(12, effect=2, missing=0.01)
    samples["case"] = np.arange(12) // 2
    values += np.random.default_rng(2).normal(0, 8, (300, 6))[:, samples["case"]]
    tables = classify((values, samples), scale="log2", pair="case", permutations=1000, out=tmp_path)
    assert "bayes-ccp" not in set(tables["accuracy"]["classifier"])
    # All 64 flips are listed, and flipping every pair is as good as flipping none.
    assert tables["accuracy"].set_index("classifier").loc["ccp", ["accuracy", "p"]].tolist() == [1, 2 / 64]
    assert predict(tmp_path, (values, samples), pair="case", by="kind")["correct"].all()
    with pytest.raises(InputError, match="trained on pairs"):
        predict(tmp_path, (values, samples))


def test_workers_give_the_same_result_as_threads():
    options = {"classifier": ["svm", "tsp"], "cv": 3, "permutations": 6, "seed": 5}
    here, there = (classify(study(effect=0.4), cluster=where, **options) for where in ("threads", "local"))
    for name, table in here.items():
        pd.testing.assert_frame_equal(table, there[name])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": "1"}, "number of folds"),
        ({"genes": 5}, "Set --select"),
        ({"repeats": 3}, "same every time"),
        ({"select": "pairs"}, "needs two classes"),
        ({"pair": "set"}, "too many for pairs"),
        ({"test": ["set=test", "set=train"]}, "none to train on"),
        ({"patient": "kind"}, "too few patients"),
        ({"prevalence": [0.8, 0.8]}, "add up to 1"),
    ],
)
def test_options_that_cannot_work_are_explained(options, message):
    with pytest.raises(InputError, match=message):
        classify(study(classes="ABC"), **options)


@pytest.mark.parametrize("select", ["significance", "top", "misclassification", "pairs", "rfe", "all"])
@pytest.mark.parametrize("cv", ["loo", 632])
def test_the_smallest_and_gappiest_cohort_is_classified(select, cv):
    values, samples, _ = study(4, 30, missing=0.2)
    values.iloc[:5], values.iloc[5] = 7.0, np.nan
    given = {"repeats": 4} if cv == 632 else {}
    tables = classify((values, samples), scale="log2", classifier=EVERY[:-1], select=select, cv=cv, **given)
    assert tables["accuracy"]["accuracy"].between(0, 1).all()


def test_a_saved_model_repeats_the_test_predictions_for_one_sample_or_many(trained):
    (out, expected), (values, samples, _) = trained, study()
    found = predict(out / "model.json", (values.iloc[::-1, 24:], samples.iloc[24:]))
    assert found["predicted"].tolist() == expected["predicted"].tolist()
    assert found["margin"].tolist() == pytest.approx(expected["margin"].tolist())
    assert predict(out, values[["s24"]])["margin"].tolist() == pytest.approx(expected["margin"][:11].tolist())


def test_a_large_model_is_packed_without_loss(tmp_path):
    values, _, _ = cohort = study(genes=900)
    expected = classify(cohort, classifier="3nn", select="all", test="set=test", cv=2, out=tmp_path)[
        "predictions"
    ]
    assert '"base64"' in (tmp_path / "model.json").read_text()
    assert predict(tmp_path, values.iloc[:, 24:])["margin"].tolist() == pytest.approx(
        expected["margin"][24:].tolist()
    )


def test_features_that_are_merely_numbered_alike_are_matched_by_gene(trained):
    (out, expected), (values, samples, features) = trained, study()
    ids = features.index[::-1]
    found = predict(out, (values.set_axis(ids).iloc[:, 24:], samples.iloc[24:], features.set_axis(ids)))
    assert found["margin"].tolist() == pytest.approx(expected["margin"].tolist())


def test_samples_that_a_model_cannot_judge_are_refused(trained):
    values, out = study()[0], trained[0]
    with pytest.raises(InputError, match=r"measures \d+ of the \d+ genes"):
        predict(out, values.iloc[25:])
    with pytest.raises(InputError, match="not on the scale"):
        predict(out, values - 8)
    assert (
        len(predict(out, values - 8, classifier="tsp")) == len(predict(out, values - 8, any_scale=True)) / 11
    )
    values.iloc[:28, 0] = np.nan
    assert predict(out, values, classifier="ccp")["predicted"].tolist()[:3] == ["", "B", "A"]


def test_a_model_of_the_first_format_still_opens():
    found = predict(REFERENCE / "model-1.json", study(seed=3, genes=40, effect=0.5)[0].iloc[:, 24:26])
    expected = pd.read_csv(REFERENCE / "model-1.tsv", sep="\t")
    assert found["margin"].tolist() == pytest.approx(expected["margin"].tolist())


@given(st.data())
def test_a_damaged_model_is_refused_or_unchanged(trained, tmp_path, data):
    text = (trained[0] / "model.json").read_bytes()
    start = data.draw(st.integers(0, len(text)))
    damaged = (
        text[:start]
        + data.draw(st.binary(max_size=4))
        + text[start + data.draw(st.sampled_from([0, 1, 9, 10**9])) :]
    )
    (tmp_path / "model.json").write_bytes(damaged)
    try:
        assert read_model(tmp_path / "model.json") == read_model(trained[0] / "model.json")
    except InputError as error:
        assert "model.json" in str(error)


def test_a_later_format_asks_for_an_upgrade(trained, tmp_path):
    document = json.loads((trained[0] / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps({**document, "format_version": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        read_model(tmp_path / "model.json")


def test_the_reports_draw_every_figure(trained, open_report, tmp_path):
    predict(trained[0], study()[0], out=tmp_path)
    for folder, figures in ((trained[0], 5), (tmp_path, 1)):
        assert open_report(folder / "report.html").locator("figure .js-plotly-plot").count() == figures


def test_predicts_summary_opens_with_what_the_classifiers_agree_on(trained):
    (out, expected), (values, samples, _) = trained, study()
    new = values.iloc[:, 24:], samples.iloc[24:]
    agreed = int((expected.groupby("sample")["predicted"].nunique() == 1).sum())
    assert (
        cohortrank.predict(out, new)
        .attrs["summary"][0]
        .startswith(f"All 11 classifiers agree on {agreed} of 12")
    )
    assert (
        cohortrank.predict(out, new, classifier="dlda")
        .attrs["summary"][0]
        .startswith("Predicted for 12 samples")
    )
