"""Making the samples of one cohort comparable, and BRB-ArrayTools' spot and gene filters."""

import numpy as np

from cohortrank.compute.arrays import Bools, Floats
from cohortrank.compute.missing import median
from cohortrank.compute.sorting import average_ranks

LOWESS_SPAN = 0.3
_ROBUST_ROUNDS = 3


def median_array(medians: Floats) -> int:
    """The sample whose median is the median of the medians; the lower of the two when they are even."""
    return int(np.argsort(medians, kind="stable")[(np.count_nonzero(~np.isnan(medians)) - 1) // 2])


def quantiles(sample: Floats) -> Floats:
    """The sample's sorted values, stretched over the places of its missing ones."""
    present = np.sort(sample[~np.isnan(sample)])
    return np.interp(np.linspace(0, len(present) - 1, len(sample)), np.arange(len(present)), present)


def to_quantiles(sample: Floats, target: Floats) -> Floats:
    """The sample with each value replaced by the target's at the same rank."""
    places = (average_ranks(sample) - 1) * (len(target) - 1) / max(1, np.sum(~np.isnan(sample)) - 1)
    return np.interp(places, np.arange(len(target)), target)


def _anchors(x: Floats) -> list[int]:
    """Where lowess is fitted: sorted points about a hundredth of the range apart. Lines join them."""
    step, anchors = 0.01 * (x[-1] - x[0]), [0]
    while (past_ties := int(np.searchsorted(x, x[anchors[-1]], "right"))) < len(x):
        anchors.append(max(past_ties, int(np.searchsorted(x, x[anchors[-1]] + step, "right")) - 1))
    return anchors


def _local_line(x: Floats, y: Floats, weights: Floats, fallback: float, flat: float) -> float:
    """A weighted line's value at x = 0; the weighted mean when x spreads less than `flat`."""
    total = weights.sum()
    if total <= 0:
        return fallback
    centre, level = weights @ x / total, weights @ y / total
    leverage = weights * (x - centre)
    spread = leverage @ (x - centre)
    return float(level - centre * (leverage @ y) / spread if spread > total * flat**2 else level)


def lowess(x: Floats, y: Floats, span: float = LOWESS_SPAN) -> Floats:
    """Cleveland's robust local regression (1979, JASA 74:829) at each x; NaN where x or y is missing."""
    result = np.full(len(x), np.nan)
    order = np.flatnonzero(~np.isnan(x + y))
    order = order[np.argsort(x[order], kind="stable")]
    x, y = x[order].astype(np.float64), y[order].astype(np.float64)
    if len(x) < 2:
        result[order] = y
        return result
    count, anchors = max(2, int(span * len(x) + 1e-7)), _anchors(x)
    windows = []
    for anchor in anchors:
        distance = np.abs(x - x[anchor])
        reach = np.partition(distance, count - 1)[count - 1]
        near = np.flatnonzero(distance <= 0.999 * reach)
        window = slice(near[0], near[-1] + 1)
        windows.append((anchor, window, (1 - (distance[window] / (reach or 1)) ** 3) ** 3))
    trust, flat = np.ones(len(x)), 0.001 * (x[-1] - x[0])
    for _ in range(1 + _ROBUST_ROUNDS):
        levels = [
            _local_line(x[window] - x[anchor], y[window], weights * trust[window], y[anchor], flat)
            for anchor, window, weights in windows
        ]
        fitted = np.interp(x, x[anchors], levels)
        residuals = np.abs(y - fitted)
        limit = 6 * np.median(residuals)
        if limit <= 1e-7 * residuals.mean():
            break
        trust = (1 - np.minimum(residuals / limit, 1) ** 2) ** 2
    result[order] = fitted
    return result


def lowess_drift(sample: Floats, reference: Floats) -> Floats:
    """How far a sample lies above the reference sample at each of its intensities."""
    level = np.where(np.isnan(reference), sample, (sample + reference) / 2)
    drift = lowess(level, sample - reference)
    fitted = np.flatnonzero(~np.isnan(drift))
    fitted = fitted[np.argsort(level[fitted])]
    # A gap in the reference must not become a gap in every sample.
    return np.interp(level, level[fitted], drift[fitted]) if len(fitted) else np.zeros(len(sample))


def two_colour(red: Floats, green: Floats, floor: float) -> tuple[Floats, Floats]:
    """log2 ratios and mean log2 intensities. One dim channel is raised; with two, the spot is missing."""
    usable = ~((red < floor) & (green < floor))
    red, green = (np.maximum(channel, floor) for channel in (red, green))
    usable &= (red > 0) & (green > 0)
    red, green = (np.log2(np.where(usable, channel, np.nan)) for channel in (red, green))
    return red - green, (red + green) / 2


def varies(values: Floats, fold_change: float, share: float) -> Bools:
    """Which rows differ this much from their median in a share of all samples, counting missing ones."""
    changed = np.abs(values - median(values, axis=1)[:, None]) >= np.log2(fold_change) - 1e-6
    return np.asarray(changed.sum(axis=1) >= share * values.shape[1] - 1e-9)
