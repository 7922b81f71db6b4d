from typing import get_args

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score
from sklearn.svm import SVC

import cohortrank
from cohortrank import InputError
from cohortrank.compute.integration.ranks import MedianRankScores
from cohortrank.compute.prediction.recipes import ClassifierName
from cohortrank.estimators import ComBat

EVERY_INTEGRATION = ["auto", "none", "mrs", "qd", "zscore", "combat"]


def evaluate(cohorts, **options):
    options = {"by": "kind", "repeats": 1, "cv": 4, "quiet": True} | options
    return cohortrank.tables(cohortrank.crossplatform(cohorts, **options))


def learners(table):
    return table[~table["classifier"].isin(["majority", "study"])]


def test_every_design_is_reported_and_read_back(simulate, tmp_path):
    tables = evaluate(simulate((20, 5), (6, 18), (10, 10)), out=tmp_path)
    accuracy = tables["accuracy"]
    assert not accuracy.duplicated(["design", "test", "integration", "classifier"]).any()
    auto = accuracy[accuracy["classifier"] == "auto"]
    assert auto["design"].tolist() == ["holdout"] * 3 + ["pooled"] + ["single"] * 3
    assert (auto["balanced_accuracy"] > 0.9).all() and (auto["chosen"] == "anchor + padded-dlda").all()
    assert auto["uses_test_samples"].tolist() == [True] * 3 + [False] * 4
    assert (auto["p"][:3] < 0.001).all() and len(learners(tables["pairwise"])) == 6
    pooled = accuracy[accuracy["design"] == "pooled"].set_index("classifier")["accuracy"]
    assert pooled["study"] > pooled["majority"] + 0.1
    for name, table in cohortrank.tables(cohortrank.open_result(tmp_path)).items():
        pd.testing.assert_frame_equal(table, tables[name], check_dtype=False)


def test_holdout_equals_a_plain_run_with_the_reference_from_training_alone(simulate):
    cohorts = simulate((10, 10), (8, 7), (25, 25), signal=0.25)
    tables = evaluate(cohorts, integration="mrs", classifier="svm", design="holdout")
    values = [expression.to_numpy(np.float32).T for expression, _ in cohorts.values()]
    labels = [samples["kind"].to_numpy(str) for _, samples in cohorts.values()]
    mrs = MedianRankScores()
    train = mrs.fit_transform(np.vstack(values[:2]), studies=[0] * 20 + [1] * 15)
    expected = SVC(kernel="linear").fit(train, np.concatenate(labels[:2])).predict(mrs.transform(values[2]))
    assert tables["predictions"].query("cohort == 'study2'")["predicted"].tolist() == expected.tolist()
    row = learners(tables["accuracy"]).query("test == 'study2'").iloc[0]
    assert row["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(labels[2], expected))
    assert 0.5 < row["accuracy"] < 1 and not row["uses_test_samples"]


def test_held_out_labels_change_no_prediction(simulate):
    cohorts = simulate((12, 12), (10, 14), signal=0.3)
    options = {"integration": EVERY_INTEGRATION, "design": "holdout", "permutations": 0}
    before = evaluate(cohorts, **options)["predictions"]
    cohorts["study1"][1]["kind"] = np.random.default_rng(0).permutation(["a"] * 20 + ["b"] * 4)
    after = evaluate(cohorts, **options)["predictions"]
    pd.testing.assert_frame_equal(
        *(own[own["cohort"] == "study1"].drop(columns=["actual", "correct"]) for own in (before, after))
    )


def test_noise_is_at_chance_although_class_shares_differ_between_studies(simulate):
    runs = [
        evaluate(
            simulate((32, 8), (8, 32), signal=0, seed=seed), integration=EVERY_INTEGRATION, design="holdout"
        )
        for seed in range(6)
    ]
    rows = learners(pd.concat(run["accuracy"] for run in runs))
    np.testing.assert_allclose(rows.groupby("integration")["balanced_accuracy"].mean(), 0.5, atol=0.07)
    assert (rows["p"] <= 0.05).mean() <= 0.08


def test_the_pooled_permutation_test_is_not_fooled_by_study_membership(simulate):
    options = {"integration": "none", "design": "pooled", "cv_permutations": 19}
    noise = learners(evaluate(simulate((27, 3), (3, 27), signal=0), **options)["accuracy"]).iloc[0]
    signal = learners(evaluate(simulate((27, 3), (3, 27)), **options)["accuracy"]).iloc[0]
    assert noise["balanced_accuracy"] > 0.8 and noise["p"] > 0.2
    assert signal["p"] == pytest.approx(0.05)


def test_every_classifier_handles_three_classes(simulate):
    cohorts = simulate((8, 8, 8), (10, 6, 5), signal=1.5)
    tables = evaluate(cohorts, classifier=get_args(ClassifierName), design="holdout", genes=30)
    means = learners(tables["accuracy"]).groupby("classifier")["balanced_accuracy"].mean()
    assert len(means) == 11 and (means > 0.85).all()


def test_a_study_of_one_class_is_tested_but_never_the_only_teacher(simulate):
    result = cohortrank.crossplatform(simulate((15, 15), (0, 20)), by="kind", repeats=1, quiet=True)
    held = learners(cohortrank.tables(result)["accuracy"]).query("design == 'holdout'")
    assert held["test"].tolist() == ["study1"] and held["accuracy"].item() == 1 and held["p"].isna().all()
    assert any("Skipped" in line and "holdout study0" in line for line in result.attrs["summary"])


@pytest.mark.parametrize("classifier", ["auto", "svm", "dlda"])
def test_genes_that_only_some_studies_have_are_used(simulate, classifier):
    cohorts = simulate((12, 12), (12, 12), (30, 30))
    cohorts["study2"] = cohorts["study2"][0].iloc[30:], cohorts["study2"][1]
    options = {"design": "holdout", "classifier": classifier}
    some, common = (learners(evaluate(cohorts, min_studies=least, **options)["accuracy"]) for least in (2, 3))
    assert some["balanced_accuracy"][:2].mean() > 0.9 > 0.7 > common["balanced_accuracy"][:2].mean()


@pytest.mark.parametrize("design", ["holdout", "pooled"])
def test_copies_of_a_sample_never_straddle_a_split(simulate, design):
    cohorts = simulate((20, 20), (20, 20), signal=0)
    (first, _), (second, _) = cohorts.values()
    second.iloc[:, 5:35] = first.iloc[:, 5:35].to_numpy()
    rows = learners(
        evaluate(cohorts, integration="none", classifier="1nn", design=design, genes=300)["accuracy"]
    )
    assert rows["accuracy"].mean() < 0.65


def test_a_patient_named_in_two_cohorts_is_not_trained_on(simulate):
    cohorts = simulate((10, 10), (10, 10))
    for _, samples in cohorts.values():
        samples["case"] = range(20)
    with pytest.raises(InputError, match="Nothing is left to evaluate"):
        evaluate(cohorts, patient="case", design="holdout")


@pytest.mark.parametrize("classes", [(), ("a", "b")])
def test_labels_that_do_not_match_are_listed_on_both_sides(simulate, classes):
    cohorts = simulate((5, 5), (5, 5))
    cohorts["study1"][1]["kind"] = ["A "] * 5 + ["beta"] * 5
    with pytest.raises(InputError, match=r"study1 has 'A', 'beta', but study0 has 'a', 'b'.*recode"):
        evaluate(cohorts, classes=classes)


def test_impossible_designs_are_refused(simulate):
    with pytest.raises(InputError, match="class cannot be told from platform"):
        evaluate(simulate((10, 0), (0, 10)))
    (one,) = simulate((5, 5)).values()
    with pytest.raises(InputError, match="the same data"):
        evaluate({"x": one, "y": one})


def test_the_saved_model_scores_one_sample_from_a_smaller_platform(simulate, tmp_path):
    *training, (expression, samples) = simulate((15, 15), (20, 10), (3, 3), signal=1.5).values()
    evaluate(training, design="holdout", out=tmp_path)
    for sample in samples.index:
        alone = expression[[sample]].iloc[:120], samples.loc[[sample]]
        predictions = cohortrank.tables(cohortrank.predict(tmp_path, alone, quiet=True))["predictions"]
        assert predictions["predicted"].item() == samples["kind"][sample]


@pytest.mark.parametrize("integration", ["auto", "mrs", "combat", "fep"])
def test_the_saved_model_predicts_as_the_holdout_design_does(simulate, tmp_path, integration):
    cohorts = simulate((12, 12), (14, 10), (15, 15), signal=0.4)
    sets = tmp_path / "sets.gmt"
    sets.write_text(
        "".join(f"S{s}\tna\t" + "\t".join(f"G{6 * s + g}" for g in range(6)) + "\n" for s in range(40))
    )
    options = {
        "integration": integration,
        "design": "holdout",
        **({"sets": sets} if integration == "fep" else {}),
    }
    held = evaluate(cohorts, **options)["predictions"].query("cohort == 'study2'")["predicted"]
    new = cohorts.pop("study2")
    evaluate(cohorts, out=tmp_path / "model", **options)
    predicted = cohortrank.tables(cohortrank.predict(tmp_path / "model", new, quiet=True))["predictions"]
    assert predicted["predicted"].tolist() == held.tolist()


def test_integrated_cohorts_become_a_store(simulate, tmp_path):
    cohorts = simulate((6, 6), (10, 10))
    for index, (expression, samples) in enumerate(cohorts.values()):
        expression.columns = samples.index = [f"s{sample}" for sample in range(len(samples))]
        samples["study"], samples["grade"] = "own", ("high", 2)[index]
    cohortrank.integrate(cohorts, reference="study0", out=tmp_path, quiet=True)
    stored = cohortrank.open_cohort(tmp_path / "integrated.zarr").sel(
        feature=cohorts["study0"][0].index.to_numpy()
    )
    values = np.hstack([expression for expression, _ in cohorts.values()]).T
    expected = ComBat("study0").fit_transform(values, studies=stored["study"].values)
    np.testing.assert_allclose(stored["expression"].T, expected, atol=1e-4)
    assert stored["sample"].values[[0, 12]].tolist() == ["study0:s0", "study1:s0"]
    assert stored["kind"].values.tolist() == list("a" * 6 + "b" * 6 + "a" * 10 + "b" * 10)
    assert stored["grade"].values[[0, 12]].tolist() == ["high", "2"]


def test_breast_cohorts_pool_well_but_transfer_only_with_integration(shared_data):
    cohorts = [shared_data / "cohorts" / f"breast_{name}" for name in ("west", "vantveer")]
    options = {"by": "er", "integration": ["auto", "mrs", "qd", "none"], "design": ["holdout", "pooled"]}
    rows = learners(evaluate(cohorts, cv=10, repeats=10, **options)["accuracy"])
    means = rows.groupby(["design", "integration"])[["accuracy", "balanced_accuracy"]].mean()
    assert (means.loc["pooled", "accuracy"] >= 0.9).all()
    held = means.loc["holdout", "balanced_accuracy"]
    assert held["none"] == pytest.approx(0.5, abs=0.05) and held["auto"] > 0.85 > held["mrs"] > 0.6


def test_leave_one_out_owes_nothing_to_the_seed(simulate):
    cohorts, options = simulate((6, 6), (5, 7), signal=0.25), {"design": "pooled", "repeats": None}

    def calls(cv, seed):
        return evaluate(cohorts, cv=cv, seed=seed, **options)["predictions"]

    assert calls("loo", 0).equals(calls("loo", 1)) and not calls(3, 0).equals(calls(3, 1))


def test_many_samples_get_fewer_rounds_unless_told(simulate):
    cohorts = simulate((130, 130), (130, 130), genes=40)
    for repeats, words in (
        (None, "3 rounds of 2-fold or 10 rounds of 2-fold"),
        (4, "same 4 rounds of 2-fold"),
    ):
        assert words in cohortrank.crossplatform(cohorts, by="kind", cv=2, repeats=repeats).attrs["methods"]
