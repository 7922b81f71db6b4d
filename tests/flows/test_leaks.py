"""Noise must not look like signal through copied samples, study membership or unequal classes."""

import numpy as np
import pandas as pd
import pytest

import cohortrank


def noise(seed, labels, genes=500):
    rng, ids = np.random.default_rng(seed), [f"s{seed}_{number}" for number in range(len(labels))]
    values = rng.normal(8, 1, (genes, len(labels))) + rng.normal(size=(genes, 1))
    return pd.DataFrame(values, [f"G{gene}" for gene in range(genes)], ids), pd.DataFrame(
        {"y": list(labels)}, ids
    )


def with_copies(source, target, count):
    target[0].iloc[:, :count] = source[0].to_numpy()[:, :count] + np.random.default_rng(9).normal(
        0, 0.01, (500, count)
    )
    return target


def test_a_test_sample_is_not_predicted_from_its_copy():
    training = noise(0, "ab" * 25)
    test = with_copies(training, noise(1, "ab" * 10), 20)
    samples = pd.concat([training[1].assign(set="train"), test[1].assign(set="test")])
    cohort = pd.concat([training[0], test[0]], axis=1), samples
    result = cohortrank.classify(cohort, by="y", test="set=test", select="top", classifier="1nn")
    assert result["accuracy"].sel(design="test").item() <= 0.8
    assert any("fitted without it" in sentence for sentence in result.attrs["summary"])


def test_meta_counts_a_shared_specimen_once():
    first, second = noise(0, "ab" * 20), noise(1, "ab" * 20)
    second = with_copies(first, second, 30)
    rest = second[0].iloc[:, 30:], second[1][30:]
    shared, apart = (cohortrank.meta(first, other, by="y") for other in (second, rest))
    pd.testing.assert_frame_equal(cohortrank.tables(shared)["genes"], cohortrank.tables(apart)["genes"])
    assert any("30 samples of specimens or subjects" in line for line in shared.attrs["summary"])
    with pytest.raises(cohortrank.InputError, match="too few remain"):
        cohortrank.meta(first, with_copies(first, second, 39), by="y")


def test_a_signature_of_study_membership_is_called_no_signature():
    cohorts = noise(0, "a" * 6 + "b" * 34), noise(1, "a" * 34 + "b" * 6)
    result = cohortrank.signature(*cohorts, by="y", repeats=1, cv=3)
    assert result.attrs["summary"][0].startswith("No signature does clearly better")


def test_the_bootstraps_balanced_accuracy_is_at_chance_with_unequal_classes():
    options = {"by": "y", "cv": 632, "classifier": "ccp", "select": "top"}
    runs = [cohortrank.classify(noise(seed, "a" * 6 + "b" * 24, 200), **options) for seed in range(20)]
    assert np.mean([run["balanced_accuracy"].item() for run in runs]) == pytest.approx(0.5, abs=0.025)
