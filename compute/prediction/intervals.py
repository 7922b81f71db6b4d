"""95% intervals for the accuracy of a model fitted to all samples, from its cross-validated accuracy.

The constants are calibrated by simulation: see benchmarks/prediction_intervals.py.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cohortrank.compute.arrays import Floats
from cohortrank.compute.prediction.metrics import exact_interval

MIN_DESIGN_EFFECT = 1.5
"""The variance of an accuracy near 1, relative to the binomial variance."""
MIN_CHANCE_DESIGN_EFFECT, DESIGN_EFFECT_SLOPE = 3.0, 0.55
"""At an accuracy of one half or less, that ratio is 1 + slope × √folds, and at least the minimum."""


def estimate_accuracy_interval(
    accuracy: ArrayLike, patient_count: ArrayLike, fold_count: int | None
) -> tuple[Floats, Floats]:
    """The interval of an accuracy, sensitivity or specificity. `fold_count` is None for a separate test set.

    Cross-validated predictions are correlated, because each patient trains the models of the others. That
    is strongest where the selected genes are noise and the folds are many, so `patient_count` is divided by a
    design effect that grows with the error and with `fold_count`. A fold also trains on only a fraction of
    the patients, so the upper limit's probit is divided by that fraction.
    """
    if fold_count is None:
        return exact_interval(accuracy, patient_count)
    at_chance = max(MIN_CHANCE_DESIGN_EFFECT, 1 + DESIGN_EFFECT_SLOPE * np.sqrt(fold_count))
    design_effect = np.interp(np.asarray(accuracy, float), [0.5, 1], [at_chance, MIN_DESIGN_EFFECT])
    low, high = exact_interval(accuracy, np.asarray(patient_count) / design_effect)
    return low, np.maximum(high, special.ndtr(special.ndtri(high) / (1 - 1 / fold_count)))
