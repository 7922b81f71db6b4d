"""The two methods of Warnat, Eils and Brors (2005), which keep only each sample's order of genes."""

import numpy as np

from cohortrank.compute.arrays import Array, Floats, Ints
from cohortrank.compute.integration.base import Integration
from cohortrank.compute.jit import compiled
from cohortrank.compute.missing import median

CELLS_IN_CACHE = 1 << 16
MISSING_KEY = np.uint64(0xFFFFFFFF)
HALF = np.uint64(32)


class MedianRankScores(Integration):
    """Give each sample's gene of rank j the j-th smallest gene median of the reference study.

    The reference is the largest study given to `fit`, and its samples stay as they are. Tied genes share the
    mean of the scores they span, and a sample with missing values interpolates the scores by quantile.
    """

    def _fit(self, values: Floats, study: Ints, labels: Array | None) -> None:
        self.reference_ = int(np.bincount(study).argmax())
        medians = median(np.ascontiguousarray(values[study == self.reference_].T), axis=1)
        self.scores_ = np.sort(medians[~np.isnan(medians)]).astype(np.float64)
        if not len(self.scores_):
            raise ValueError("The reference study has no values.")

    def _transform(self, values: Floats, study: int | None) -> Floats:
        return values if study == self.reference_ else rank_scores(values, self.scores_)


class QuantileDiscretization(Integration):
    """Cut each sample's genes into equally full bins, coded outwards from the middle two, which are 0."""

    def __init__(self, bins: int = 8) -> None:
        self.bins = bins

    def _fit(self, values: Floats, study: Ints, labels: Array | None) -> None:
        if self.bins < 4 or self.bins % 2:
            raise ValueError(f"`bins` must be even and at least 4, but is {self.bins}.")

    def _transform(self, values: Floats, study: int | None) -> Floats:
        codes = np.empty_like(values)
        for rows in _row_groups(values):
            _discretize(values[rows], np.sort(values[rows], axis=1), self.bins, codes[rows])
        return codes


def rank_scores(values: Floats, scores: Floats) -> Floats:
    """Replace each row's values, compared in single precision, by the sorted `scores` in the same order."""
    scored = np.empty_like(values)
    for rows in _row_groups(values):
        # Sorting value and position packed in one integer is several times quicker than argsort.
        keys = _packed((values[rows].astype(np.float32, copy=False) + np.float32(0)).view(np.uint32))
        keys.sort(axis=1)
        _spread(keys, scores, scored[rows])
    return scored


def _row_groups(values: Floats) -> list[slice]:
    step = max(1, CELLS_IN_CACHE // values.shape[1])
    return [slice(start, start + step) for start in range(0, len(values), step)]


@compiled
def _packed(bits: Array) -> Array:
    """Integers that sort as the floats do, missing ones last, each with its column in the low half."""
    keys = np.empty(bits.shape, np.uint64)
    for row in range(bits.shape[0]):
        for column in range(bits.shape[1]):
            word = np.int64(bits[row, column])
            key = np.uint64(word ^ 0xFFFFFFFF if word >> 31 else word | 0x80000000)
            key = MISSING_KEY if word & 0x7FFFFFFF > 0x7F800000 else key
            keys[row, column] = key << HALF | np.uint64(column)
    return keys


@compiled
def _spread(keys: Array, scores: Floats, out: Floats) -> None:
    for row in range(len(keys)):
        ordered, scored = keys[row], out[row]
        present = int(np.searchsorted(ordered, MISSING_KEY << HALF))
        own = scores if present == len(scores) else _resampled(scores, present)
        start = 0
        while start < present:
            stop, total = start + 1, own[start]
            while stop < present and ordered[stop] >> HALF == ordered[start] >> HALF:
                total += own[stop]
                stop += 1
            if stop == start + 1:
                scored[ordered[start] & MISSING_KEY] = total
            else:
                for place in range(start, stop):
                    scored[ordered[place] & MISSING_KEY] = total / (stop - start)
            start = stop
        for place in range(present, len(ordered)):
            scored[ordered[place] & MISSING_KEY] = np.nan


@compiled
def _resampled(scores: Floats, count: int) -> Floats:
    """The scores at `count` evenly spaced quantiles; for one, the median."""
    last = len(scores) - 1
    own = np.empty(count)
    for place in range(count):
        position = last * (place / (count - 1) if count > 1 else 0.5)
        below = int(position)
        own[place] = scores[below] + (position - below) * (scores[min(below + 1, last)] - scores[below])
    return own


@compiled
def _discretize(values: Floats, ordered: Floats, bins: int, out: Floats) -> None:
    for row in range(len(values)):
        own, codes = values[row], out[row]
        present = np.searchsorted(ordered[row], np.inf, side="right")
        known = ordered[row, :present]
        for column in range(len(own)):
            codes[column] = 1 - bins // 2 if own[column] == own[column] else np.nan
        for edge in range(1, bins if present else 0):
            if 2 * edge == bins:
                continue
            cut = known[edge * present // bins]
            twice_rank = np.searchsorted(known, cut) + 1 + np.searchsorted(known, cut, side="right")
            if twice_rank * bins > 2 * edge * present:
                for column in range(len(own)):
                    codes[column] += np.float32(own[column] >= cut)
            else:
                for column in range(len(own)):
                    codes[column] += np.float32(own[column] > cut)
