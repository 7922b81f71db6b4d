"""RNA-seq counts to log-CPM, with TMM factors (Robinson and Oshlack 2010, Genome Biol 11:R25).

The conventions are edgeR's, so that the values can be compared with its output.
"""

import numpy as np
from numpy.typing import NDArray

from cohortrank.compute.arrays import Floats
from cohortrank.compute.sorting import average_ranks

PRIOR_COUNT = 2.0
_LEAST_TOTAL = 1.5  # times the least count, over all samples
_RATIO_TRIM, _ABUNDANCE_TRIM = 0.3, 0.05


def default_min_samples(samples: int) -> int:
    """The smallest group worth keeping a gene for. Class labels would leak into later tests."""
    return max(1, min(3, samples // 2), samples // 10)


def expressed(counts: Floats, libraries: Floats, min_count: float, min_samples: int) -> NDArray[np.bool_]:
    """Which genes reach, in enough samples, the share that `min_count` reads are of the median library."""
    enough = counts / libraries >= min_count / np.median(libraries) * (1 - 1e-12)
    total = np.nansum(counts, axis=1)
    return np.asarray((enough.sum(axis=1) >= min_samples) & (total >= _LEAST_TOTAL * min_count))


def reference_sample(upper_quartiles: Floats, root_sums: Floats) -> int:
    """The sample with the most typical upper quartile; or the deepest, when most quartiles are zero."""
    if np.median(upper_quartiles) == 0:
        return int(np.argmax(root_sums))
    return int(np.argmin(np.abs(upper_quartiles - upper_quartiles.mean())))


def _central(values: Floats, trim: float) -> NDArray[np.bool_]:
    cut = np.floor(len(values) * trim)
    ranks = average_ranks(values)
    return np.asarray((ranks >= cut + 1) & (ranks <= len(values) - cut))


def tmm_log_factor(counts: Floats, reference: Floats) -> float:
    """log2 of one sample's factor: the precision-weighted, doubly trimmed mean of its log-ratios."""
    both = (counts > 0) & (reference > 0)
    total, reference_total = np.nansum(counts), np.nansum(reference)
    share, reference_share = counts[both] / total, reference[both] / reference_total
    ratio = np.log2(share / reference_share)
    variance = (1 - share) / counts[both] + (1 - reference_share) / reference[both]
    kept = _central(ratio, _RATIO_TRIM) & _central(np.log2(share) + np.log2(reference_share), _ABUNDANCE_TRIM)
    kept &= variance > 0
    return float(np.average(ratio[kept], weights=1 / variance[kept])) if kept.any() else 0.0


def log_cpm(counts: Floats, libraries: Floats) -> Floats:
    """log2 counts per million, after adding a prior count in proportion to each (effective) library."""
    prior = PRIOR_COUNT * libraries / libraries.mean()
    return np.asarray(np.log2((counts + prior) / (libraries + 2 * prior) * 1e6))
