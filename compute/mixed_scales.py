"""Finding samples of one matrix that are on different scales."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np

from cohortrank.compute.arrays import Bools, Floats
from cohortrank.compute.count_detection import (
    LOG_BASES,
    LogTransform,
    count_decimals,
    count_values_near_one,
    find_count_transform,
    score_lattice_by_sample,
)
from cohortrank.compute.scale import LARGEST_LOG

_MIN_FEATURE_COUNT = 50


@dataclass(frozen=True)
class ScaleMismatch:
    """Two groups of samples, as masks, each with a description of its scale."""

    samples: Bools
    description: str
    other_samples: Bools
    other_description: str
    convert: Callable[[Floats], Floats] | None = None
    """Brings `samples` to the scale of `other_samples`; None when the conversion is uncertain."""

    def reverse(self, convert: Callable[[Floats], Floats] | None = None) -> ScaleMismatch:
        return ScaleMismatch(
            self.other_samples, self.other_description, self.samples, self.description, convert
        )


class _Distributions:
    """Summaries of each sample's values."""

    def __init__(self, rows: Floats) -> None:
        self.rows, self._sorted = rows, np.sort(rows, axis=0)
        self._present_counts = (~np.isnan(rows)).sum(axis=0)
        self._positive_counts = (rows > 0).sum(axis=0)
        negative_counts = (rows < 0).sum(axis=0)
        nonzero_counts = self._positive_counts + negative_counts
        # A failed library is nearly empty, and says nothing about its scale.
        self.usable = nonzero_counts >= max(_MIN_FEATURE_COUNT, 0.5 * np.median(nonzero_counts))
        self.negative_fraction = negative_counts / np.maximum(self._present_counts, 1)
        whole_counts = ((rows > 0) & (rows == np.round(rows))).sum(axis=0)
        self.whole_fraction = whole_counts / np.maximum(self._positive_counts, 1)

    def get_quantiles(self, *probabilities: float, positive_only: bool = False) -> Floats:
        """Probabilities × samples."""
        counts = self._positive_counts if positive_only else self._present_counts
        indices = self._present_counts - counts + np.rint(np.outer(probabilities, counts - 1)).astype(np.intp)
        return np.take_along_axis(self._sorted, np.clip(indices, 0, len(self.rows) - 1), axis=0)


def _fit_transform(distributions: _Distributions, logged: Bools, unlogged: Bools) -> LogTransform | None:
    """The one logarithm that gives the unlogged samples the quantiles of each logged sample."""
    quantiles, minima = distributions.get_quantiles(0.5, 0.75, 0.9, 0.98), distributions.get_quantiles(0)[0]
    offset = float((minima[unlogged] == 0).any() or (minima[logged] == 0).any())
    if offset and (minima[logged] < 0).any():
        return None
    expected = LogTransform("log2", offset).apply(np.median(quantiles[:, unlogged], axis=1))
    fits = []
    for scale, base in LOG_BASES.items():
        errors = quantiles[:, logged] * np.log2(base) - expected[:, None]
        if np.abs(errors).max() < 2 and np.ptp(errors, axis=0).max() < 1.2:
            fits.append(LogTransform(scale, offset))
    return fits[0] if len(fits) == 1 else None


def _find_logged_among_unlogged(distributions: _Distributions) -> ScaleMismatch | None:
    upper, high, maximum = distributions.get_quantiles(0.9, 0.99, 1, positive_only=True)
    # A shallow library has small values too, but keeps its long tail.
    logged = (maximum <= LARGEST_LOG) & (high < 2 * upper) & (distributions.whole_fraction < 0.6)
    logged &= distributions.usable
    if not logged.any():
        return None
    unlogged = distributions.usable & (high > max(LARGEST_LOG, 4 * high[logged].max()))
    if not unlogged.any():
        return None
    are_counts = np.median(distributions.whole_fraction[unlogged]) > 0.5
    count_transform = find_count_transform(distributions.rows[:, logged])
    transform = _fit_transform(distributions, logged, unlogged)
    if count_transform is not None:
        transform = count_transform if are_counts else transform
    if transform is None:
        return ScaleMismatch(logged, "logarithms", unlogged, "unlogged values")
    mismatch = ScaleMismatch(logged, str(transform), unlogged, "unlogged values", transform.invert)
    if are_counts or logged.sum() < unlogged.sum():
        return mismatch
    return mismatch.reverse(transform.apply)


def _find_centred_among_positive(distributions: _Distributions) -> ScaleMismatch | None:
    centred = distributions.usable & (distributions.negative_fraction > 0.3)
    positive = distributions.usable & (distributions.negative_fraction < 0.005)
    if centred.any() and positive.any() and np.array_equal(centred | positive, distributions.usable):
        return ScaleMismatch(centred, "values centred near 0", positive, "positive values")
    return None


def _find_mixed_logs(distributions: _Distributions) -> ScaleMismatch | None:
    """Logged counts show their base in each sample. Other logs are compared by their quantiles."""
    rows, usable = distributions.rows, distributions.usable
    minimum, maximum = distributions.get_quantiles(0, 1)[:, usable]
    if minimum.min() != 0 or maximum.max() > LARGEST_LOG:
        return _find_different_bases(distributions)
    decimals = count_decimals(rows[np.isfinite(rows)][:: 1 + rows.size // 2**14])
    transforms = [LogTransform(scale, 1, is_whole=True) for scale in LOG_BASES]
    scores = np.array([score_lattice_by_sample(rows, transform, decimals) for transform in transforms])
    best_scores = np.fmax.reduce(scores, axis=0)
    groups = [
        (transform, mask)
        for transform, mask in zip(transforms, usable & (scores > 0.9), strict=True)
        if mask.any()
    ]
    is_whole, is_other = usable & (best_scores > 0.9), usable & (best_scores < 0.15)
    # With few decimals, counts divided by a size factor near 1 are still whole.
    if decimals < 2 or is_whole.sum() < (2 if decimals == 2 else 1):
        return _find_different_bases(distributions)
    if is_other.any() and np.array_equal(is_whole | is_other, usable):
        return ScaleMismatch(is_whole, "logged counts", is_other, "logs of another unit, such as TPM")
    if len(groups) < 2 or np.any(groups[0][1] & groups[1][1]):
        return None
    (target, target_mask), (source, source_mask) = groups[:2]

    def convert(logs: Floats) -> Floats:
        return np.round(target.apply(source.invert(logs)), decimals)

    return ScaleMismatch(source_mask, str(source), target_mask, str(target), convert)


def _find_different_bases(distributions: _Distributions) -> ScaleMismatch | None:
    """Logs in two bases differ by one factor at every quantile, whereas depth or brightness shifts them."""
    quantiles = distributions.get_quantiles(0.25, 0.5, 0.75, 0.95, 0.99, positive_only=True)
    usable = distributions.usable
    are_logs = (quantiles[-1] <= LARGEST_LOG) & (distributions.whole_fraction < 0.6)
    if not are_logs[usable].all() or (distributions.negative_fraction[usable] > 0.3).any():
        return None
    levels = np.sort(quantiles[3, usable])
    if (gaps := levels[1:] / levels[:-1]).max() < 1.25:
        return None
    small = usable & (quantiles[3] <= levels[gaps.argmax()])
    large = usable & ~small
    small_profile, large_profile = (np.median(quantiles[:, mask], axis=1) for mask in (small, large))
    # Unlogged values in two units differ by one factor too, but have a long tail.
    if large_profile[-1] > 1.6 * large_profile[-2]:
        return None
    for (large_scale, large_base), (small_scale, small_base) in combinations(LOG_BASES.items(), 2):
        factor = np.log(small_base) / np.log(large_base)
        errors = small_profile * factor - large_profile
        fits = np.abs(errors).max() < 0.12 * large_profile[-1] and np.ptp(errors) < 0.12 * np.ptp(
            large_profile
        )
        if fits:
            return ScaleMismatch(
                small, f"{small_scale} values", large, f"{large_scale} values", partial(np.multiply, factor)
            )
    return None


def _find_counts_among_fractions(distributions: _Distributions) -> ScaleMismatch | None:
    minimum, maximum = distributions.get_quantiles(0, 1)
    whole = distributions.usable & (distributions.whole_fraction > 0.5)
    fractional = distributions.usable & (distributions.whole_fraction < 0.15)
    if not (whole.any() and fractional.any() and np.array_equal(whole | fractional, distributions.usable)):
        return None
    if 0 <= minimum[whole].min() <= 10 and maximum[whole].max() > LARGEST_LOG:
        return ScaleMismatch(whole, "whole counts", fractional, "fractional values, such as TPM or FPKM")
    return None


def _find_estimated_counts_among_abundances(distributions: _Distributions) -> ScaleMismatch | None:
    peak_counts, shoulder_counts = count_values_near_one(distributions.rows)
    peaked = distributions.usable & (peak_counts > 2 * shoulder_counts)
    smooth = distributions.usable & ~peaked
    shoulder_count = int(shoulder_counts[smooth].sum())
    if peak_counts[peaked].sum() < 30 or shoulder_count < max(30, int(peak_counts[smooth].sum())):
        return None
    # Normalised counts peak at 1 in some samples only, but their levels agree.
    levels = distributions.get_quantiles(0.9)[0]
    if levels[peaked].min() > max(LARGEST_LOG, 3 * levels[smooth].max()):
        return ScaleMismatch(peaked, "estimated counts", smooth, "another unit, such as TPM or FPKM")
    return None


def find_scale_mismatch(rows: Floats, is_array: bool) -> ScaleMismatch | None:
    """Compare the samples on `rows`, a subset of the features."""
    distributions = _Distributions(rows)
    if distributions.usable.sum() < 2:
        return None
    return (
        _find_logged_among_unlogged(distributions)
        or _find_centred_among_positive(distributions)
        or _find_mixed_logs(distributions)
        or (None if is_array else _find_counts_among_fractions(distributions))
        or (None if is_array else _find_estimated_counts_among_abundances(distributions))
    )


def find_unit_mismatch(totals: Floats) -> ScaleMismatch | None:
    """TPM or CPM beside another unit, from the samples' totals over all features."""
    deviations = np.abs(totals / 1e6 - 1)
    per_million, others = deviations < 1e-4, (deviations > 0.02) & (totals > 0)
    if per_million.any() and others.any() and np.array_equal(per_million | others, totals > 0):
        return ScaleMismatch(per_million, "TPM or CPM, which sum to a million", others, "another unit")
    return None
