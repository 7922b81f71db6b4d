"""Orders and ranks along the last axis."""

import numpy as np
import pandas as pd

from cohortrank.compute.arrays import Floats, Ints

# A float32 widened to float64 leaves 29 bits free, so one SIMD sort can carry each value's place.
_PLACE_BITS = (1 << 29) - 1
_BEYOND = 2.0**128
"""Stands for infinity, which those bits would turn into NaN."""


def average_ranks(values: Floats) -> Floats:
    """From 1, over the values present; ties share their mean rank."""
    return pd.DataFrame(np.atleast_2d(values)).rank(axis=1).to_numpy().reshape(values.shape)


def descending(scores: Floats) -> Ints:
    """The order of scores, compared in single precision, with NaN last.

    Several times quicker than `argsort`. Equal scores are told apart by their place.
    """
    keys = np.negative(np.asarray(scores, np.float32), dtype=np.float64, order="C")
    np.fmax(np.fmin(keys, _BEYOND, out=keys), -_BEYOND, out=keys)
    bits = keys.view(np.int64)
    bits |= np.arange(scores.shape[-1])
    keys.sort()
    bits &= _PLACE_BITS
    return bits
