"""Intervals of cross-validated accuracy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cohortrank
from benchmarks.prediction_intervals import measure_coverage
from cohortrank.compute.prediction.intervals import estimate_accuracy_interval
from cohortrank.compute.transfer.scores import accuracies


@pytest.mark.parametrize("signal", [0, 7])
def test_intervals_cover_the_accuracy_on_new_samples(signal):
    # Binomial intervals cover 0.6 to 0.9 here. The limit is 0.95 less two standard errors of 100 runs.
    means = measure_coverage((20, 20), signal, ("loo", "5"), 100).groupby("cv").mean()
    assert (means[["coverage", "sensitivity_coverage"]] > 0.906).all(axis=None)
    assert (means["width"] < 0.65).all()


def test_a_good_classifier_keeps_an_informative_interval():
    assert estimate_accuracy_interval(1.0, 38, 38)[0] > 0.85
    assert estimate_accuracy_interval(0.9, 100, 100)[0] > 0.75


def test_classify_widens_only_the_cross_validated_intervals():
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    values = pd.DataFrame(rng.normal(8, 1, (200, 60)), columns=[f"S{index}" for index in range(60)])
    values.iloc[:5] += 1.2 * labels
    samples = pd.DataFrame({"group": labels, "set": ["train"] * 40 + ["test"] * 20}, values.columns)
    result = cohortrank.classify(
        (values, samples), by="group", test="set=test", classifier="dlda", quiet=True
    )
    table = cohortrank.tables(result)["accuracy"].set_index("design")
    limits = table[["accuracy_low", "accuracy_high"]]
    exact = stats.binomtest(20 - round(table.loc["test", "errors"]), 20).proportion_ci()
    assert limits.loc["test"].tolist() == pytest.approx(list(exact))
    expected = estimate_accuracy_interval(table.loc["cv", "accuracy"], 40, 40)
    assert limits.loc["cv"].tolist() == pytest.approx(np.array(expected))


def test_repeated_samples_of_a_patient_do_not_narrow_an_interval():
    truth, patients = np.arange(20) % 2, np.arange(20)
    predicted = np.where(patients < 16, truth, 1 - truth)[None, :, None]
    once = accuracies(predicted, truth, patients, 10)
    twice = accuracies(np.tile(predicted, (1, 2, 1)), np.tile(truth, 2), np.tile(patients, 2), 10)
    for name, value in once.items():
        assert twice[name] == pytest.approx(value)
    assert once["balanced_accuracy_low"] < accuracies(predicted, truth)["balanced_accuracy_low"]
