"""Scoring many recipes' predictions at once. Predictions are samples × recipes."""

import numpy as np
from scipy import special

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.prediction.intervals import estimate_accuracy_interval


def recalls(predicted: Ints, truth: Ints) -> Floats:
    """Classes present × … × recipes. Either argument may have a leading axis of rounds or relabellings."""
    shares = [
        (truth == label).astype(float) @ (predicted == label) / (truth == label).sum(axis=-1, keepdims=True)
        for label in np.unique(truth)
    ]
    return np.array(shares)


def balanced_accuracy(predicted: Ints, truth: Ints) -> Floats:
    return np.asarray(recalls(predicted, truth).mean(axis=0))


def accuracies(
    rounds: Ints, truth: Ints, patients: Ints | None = None, fold_count: int | None = None
) -> dict[str, Floats]:
    """Means over rounds, with 95% intervals. A patient counts once, however many rounds and samples it has.

    `fold_count` is None if the predictions are of a held-out study.
    """
    patients = np.arange(len(truth)) if patients is None else patients
    accuracy = (rounds == truth[:, None]).mean(axis=(0, 1))
    low, high = estimate_accuracy_interval(accuracy, len(np.unique(patients)), fold_count)
    by_class = recalls(rounds, truth).mean(axis=1)
    balanced = by_class.mean(axis=0)
    # Zou and Donner's way of joining the classes' own intervals.
    class_counts = np.array([[len(np.unique(patients[truth == label]))] for label in np.unique(truth)])
    limits = estimate_accuracy_interval(by_class, class_counts, fold_count)
    below, above = (np.linalg.norm(limit - by_class, axis=0) / len(by_class) for limit in limits)
    return {
        "accuracy": accuracy,
        "accuracy_low": low,
        "accuracy_high": high,
        "balanced_accuracy": balanced,
        "balanced_accuracy_low": balanced - below,
        "balanced_accuracy_high": balanced + above,
    }


def only_right(predicted: Ints, truth: Ints) -> Ints:
    """Recipes × recipes: the samples that the first gets right and the second wrong."""
    right = (predicted == truth[:, None]).astype(float)
    return np.asarray(right.T @ (1 - right), int)


def mcnemar(only_first: Ints, only_second: Ints) -> Floats:
    """The exact two-sided p-value."""
    return np.asarray(
        np.minimum(2 * special.bdtr(np.minimum(only_first, only_second), only_first + only_second, 0.5), 1)
    )
