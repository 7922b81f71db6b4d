"""Evidence that values are read counts: whole numbers, logarithms of whole numbers, and sequencing depth."""

from dataclasses import dataclass

import numpy as np

from cohortrank.compute.arrays import Bools, Floats, Ints
from cohortrank.compute.missing import mean, median

LOG_BASES = {"log2": 2.0, "ln": float(np.e), "log10": 10.0}
MIN_WHOLE_FRACTION = 0.25
"""Estimated counts are whole for genes without ambiguous reads; one decimal gives 0.1 by chance."""
_MIN_VALUE_COUNT = 30
_MAX_CHANCE = 0.8
_MAX_LATTICE_VALUES = 2**14


@dataclass(frozen=True)
class LogTransform:
    """The function log(x + offset), in the base that `scale` names."""

    scale: str
    offset: float
    is_whole: bool = False
    """Whether every x was a whole number, so that rounding restores it."""

    def __str__(self) -> str:
        return f"{self.scale}(x + {self.offset:g})" if self.offset else f"{self.scale}(x)"

    def apply(self, values: Floats) -> Floats:
        shifted = values.astype(np.float64) + self.offset
        return np.asarray(np.log(np.where(shifted > 0, shifted, np.nan)) / np.log(LOG_BASES[self.scale]))

    def invert(self, logs: Floats) -> Floats:
        values = LOG_BASES[self.scale] ** logs.astype(np.float64) - self.offset
        # A rounded log(offset) does not invert to exactly 0.
        values = np.where(values < 0.1 * self.offset * (self.offset != 1), 0, values)
        return np.round(values) if self.is_whole else values


def compute_whole_fraction(values: Floats) -> float:
    """The fraction of whole numbers among the small positive values; NaN if there are too few.

    Large values are whole when written with few significant digits, and the minimum may be a floor.
    """
    positive = values[values > 0]
    if len(positive) < _MIN_VALUE_COUNT:
        return np.nan
    small = positive[positive < 100]
    if len(small) < _MIN_VALUE_COUNT:
        small = positive[positive <= np.median(positive)]
    small = small[small > np.nanmin(values)]
    return float(np.mean(small == np.round(small))) if len(small) else np.nan


def is_floored(values: Floats) -> bool:
    """Whether low values were raised to a floor. Zeros of counts are no floor: many ones accompany them."""
    minimum = np.nanmin(values)
    is_minimal = values == minimum
    if minimum > 1:
        return bool(is_minimal.mean() > 0.02)
    minimal_count = is_minimal[~is_minimal.all(axis=1)].sum()  # without the features that are never detected
    next_count = np.sum((values > minimum) & (values < minimum + 1.5))
    return bool(minimal_count > max(0.05 * values.size, 50 * next_count))


def count_values_near_one(values: Floats) -> tuple[Ints, Ints]:
    """For each column, how many values lie within 0.3 of 1, and how many 0.3 to 0.7 from it.

    Single reads make a peak at 1 even in length-scaled counts. TPM and FPKM are smooth there.
    """
    distances = np.abs(values - 1)
    peak_counts = np.sum(distances < 0.3, axis=0)
    return peak_counts, np.sum(distances < 0.7, axis=0) - peak_counts


def has_single_read_peak(values: Floats) -> bool:
    peak_count, shoulder_count = (counts.sum() for counts in count_values_near_one(values))
    return bool(peak_count >= _MIN_VALUE_COUNT and peak_count > 2 * shoulder_count)


def count_decimals(logs: Floats) -> int:
    """The decimals to which finite `logs` were rounded; 5 for more than float32 can show."""
    small = logs[logs < 10] if (logs < 10).any() else logs
    return next((d for d in range(5) if np.abs(small - np.round(small, d)).max(initial=0) < 2e-6), 5)


def _match_lattice(logs: Floats, transform: LogTransform, decimals: int) -> tuple[Bools, Floats]:
    """Which logs are those of whole numbers within rounding error, and the probability of that by chance."""
    base, tolerance = LOG_BASES[transform.scale], 0.5 * 10.0**-decimals + 2e-6
    shifted = base ** np.minimum(logs, 20, dtype=np.float64)
    nearest = np.maximum(np.round(shifted - transform.offset), 0)
    return np.abs(transform.apply(nearest) - logs) <= tolerance, 2 * tolerance * np.log(base) * shifted


def _score_lattice(logs: Floats, frequencies: Floats, transform: LogTransform, decimals: int) -> float:
    """How far the logs coincide with logs of whole numbers: 0 as by chance, 1 always."""
    hits, chance = _match_lattice(logs, transform, decimals)
    informative = chance < _MAX_CHANCE
    hits, chance, frequencies = hits[informative], chance[informative], frequencies[informative]
    # No single value, such as an array's background level, may decide.
    weights = np.minimum(frequencies, 0.15 * frequencies.sum())
    if weights.sum() < _MIN_VALUE_COUNT:
        return 0.0
    excess = weights @ (hits - chance)
    is_significant = excess > 5 * np.sqrt(weights @ (chance * (1 - chance)))
    return float(excess / (weights @ (1 - chance))) if is_significant else 0.0


def score_lattice_by_sample(logs: Floats, transform: LogTransform, decimals: int) -> Floats:
    """For each column, 0 if it inverts to whole numbers as by chance and 1 if always; NaN if unknown."""
    hits, chance = _match_lattice(logs, transform, decimals)
    informative = (chance < _MAX_CHANCE) & (logs != np.round(logs))
    capacity = np.sum(1 - chance, axis=0, where=informative)
    return np.asarray(
        np.sum(hits - chance, axis=0, where=informative) / np.where(capacity > 20, capacity, np.nan)
    )


def find_count_transform(values: Floats) -> LogTransform | None:
    """The transform that makes these values out of mostly whole numbers, within their rounding error."""
    present = values[np.isfinite(values)]
    minimum = float(present.min(initial=np.inf))
    # Whole logs invert to whole numbers in any data.
    present = present[(present > minimum) & (present != np.round(present)) & (present < 20)]
    if len(present) < _MIN_VALUE_COUNT or minimum < -10:
        return None
    logs, frequencies = np.unique(present[:: 1 + len(present) // _MAX_LATTICE_VALUES], return_counts=True)
    logs = logs.astype(np.float64)
    decimals = count_decimals(logs)
    candidates = [
        LogTransform(scale, offset)
        for scale, base in LOG_BASES.items()
        for offset in ((1.0, 0.5) if minimum >= 0 else (float(f"{base**minimum:.2g}"), 0.5))
    ]
    scores = [_score_lattice(logs, frequencies.astype(np.float64), item, decimals) for item in candidates]
    best = candidates[int(np.argmax(scores))]
    # One decimal leaves so few distinct values that some coincide with any lattice.
    minimum_score = MIN_WHOLE_FRACTION if decimals > 1 else 0.8
    if max(scores) < minimum_score or best.apply(np.zeros(1))[0] > minimum + 10.0**-decimals:
        return None
    return LogTransform(best.scale, best.offset, is_whole=max(scores) > 0.99)


def estimate_log_size_factors(rows: Floats) -> Floats:
    """Each sample's median log2 ratio to the mean profile, over the more abundant half of the features.

    NaN for a failed library, in which most of those features lie at the sample's minimum.
    """
    logs = np.log2(np.where(rows > np.maximum(np.fmin.reduce(rows), 0), rows, np.nan))
    logs = logs[np.isnan(logs).mean(axis=1) < 0.25]
    if len(logs) < _MIN_VALUE_COUNT:
        return np.full(rows.shape[1], np.nan)
    profile = mean(logs, axis=1)
    ratios = (logs - profile[:, None])[profile >= np.median(profile)]
    return np.where(np.isnan(ratios).mean(axis=0) < 0.5, median(ratios, axis=0), np.nan)


def is_explained_by_totals(log_size_factors: Floats, totals: Floats) -> bool:
    """Whether the samples' levels follow their totals, as depth makes them and no normalised unit does."""
    usable = np.isfinite(log_size_factors) & (totals > 0)
    levels = log_size_factors[usable]
    return bool(usable.sum() > 1 and np.std(levels - np.log2(totals[usable])) < 0.6 * np.std(levels))


def _compute_moments(rows: Floats, log_size_factors: Floats) -> tuple[Floats, Floats]:
    """The depth-normalised means and variances of the detected features; empty if there is no variance."""
    usable = np.isfinite(log_size_factors)
    if usable.sum() < 2:
        return np.empty(0), np.empty(0)
    normalised = rows[:, usable] / np.exp2(log_size_factors[usable])
    means = mean(normalised, axis=1)
    variances = mean((normalised - means[:, None]) ** 2, axis=1) * usable.sum() / (usable.sum() - 1)
    return means[means > 0], variances[means > 0]


def has_counting_noise(rows: Floats, log_size_factors: Floats) -> bool:
    """Whether the rarest features vary as much as Poisson counts do. In TPM and FPKM they vary far less."""
    means, variances = _compute_moments(rows, log_size_factors)
    if not len(means):
        return False
    rare = means <= np.quantile(means, 0.25)
    return bool(np.minimum(variances[rare] / means[rare], 3).mean() > 0.5)


def has_poisson_trend(rows: Floats, log_size_factors: Floats) -> bool:
    """Whether the squared coefficient of variation rises with 1 / mean. Poisson noise gives a slope of 1."""
    means, variances = _compute_moments(rows, log_size_factors)
    if len(means) < 4 * _MIN_VALUE_COUNT:
        return False
    rare, abundant = means <= np.quantile(means, 0.25), means >= np.median(means)
    relative_variances = variances / means**2
    excess = np.median(relative_variances[rare]) - np.median(relative_variances[abundant])
    is_significant = excess > 0.15 * np.median(relative_variances[abundant])
    return bool(is_significant and excess * np.median(means[rare]) > 0.4)
