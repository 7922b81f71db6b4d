"""Means and medians over the values that are present."""

import numpy as np

from cohortrank.compute.arrays import Floats


def mean(values: Floats, axis: int) -> Floats:
    """The mean of the values present; NaN, without a warning, where there are none."""
    present = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(present, values, 0).sum(axis, dtype=np.float64) / present.sum(axis))


def median(values: Floats, axis: int) -> Floats:
    """The median of the values present; NaN where there are none. Quicker than `np.nanmedian`."""
    ordered = np.sort(values, axis=axis)
    count = (~np.isnan(values)).sum(axis, keepdims=True)
    low = np.take_along_axis(ordered, np.maximum(count - 1, 0) // 2, axis)
    high = np.take_along_axis(ordered, count // 2, axis)
    return np.asarray(((low + high) / 2).squeeze(axis))
