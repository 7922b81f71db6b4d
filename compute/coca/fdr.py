"""What a ranking shows at each rank: its false discovery rate, and how many guides it has recovered."""

import numpy as np

from cohortrank.compute.arrays import Bools, Floats


def estimate_list_fdr(p: Floats) -> Floats:
    """For p-values in rank order, the false discovery rate of the list that ends at each rank.

    It is the running mean of the local false discovery rates, by Grenander's estimator with a null fraction
    of 1, made monotone as q-values are. If `p` is ascending, it equals Benjamini and Hochberg's adjustment
    at the knots of that estimator.
    """
    from scipy.optimize import isotonic_regression

    order = np.argsort(p)
    local_fdr = np.empty(len(p))
    local_fdr[order] = isotonic_regression(len(p) * np.diff(p[order], prepend=0)).x.clip(0, 1)
    running_mean = np.cumsum(local_fdr) / np.arange(1, len(p) + 1)
    return np.minimum.accumulate(running_mean[::-1])[::-1]


def measure_recovery(is_guide: Bools, guide_count: int, gene_count: int) -> tuple[Floats, Floats]:
    """For the leading genes in rank order: the guides' recall, and its ratio to that of a random order."""
    recall = np.cumsum(is_guide) / guide_count
    return recall, recall * gene_count / np.arange(1, len(is_guide) + 1)


def estimate_member_fraction(is_guide: Bools, coverage: float) -> Floats:
    """For each new gene in rank order, the fraction of members among the new genes down to it.

    If the guides are a random fraction `coverage` of the members, each out-of-bag guide above a rank implies
    (1 - coverage) / coverage unlisted members above it.
    """
    guides_above = np.cumsum(is_guide)[~is_guide]
    member_counts = guides_above * (1 - coverage) / coverage
    return np.asarray(np.minimum(member_counts / np.arange(1, len(guides_above) + 1), 1))
