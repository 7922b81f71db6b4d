"""Merging the probes of each gene."""

import numpy as np
from numpy.typing import NDArray

from cohortrank.compute.missing import mean, median

CONSTANT_TOLERANCE = 1e-6


def collapse(values: NDArray[np.float32], gene_of_row: NDArray[np.intp], policy: str) -> NDArray[np.float32]:
    """One row per gene number, by `mean` or `median` of the values present, or the `highest`-mean probe.

    Genes are numbered from 0 without gaps. Empty probes are ignored where their gene has another.
    """
    return merge_rows(values, gene_of_row, policy, ignore_empty=True)


def merge_rows(
    values: NDArray[np.float32], group_of_row: NDArray[np.intp], policy: str, *, ignore_empty: bool = False
) -> NDArray[np.float32]:
    """As `collapse`, for rows of any kind, such as the samples of a subject."""
    rows = np.argsort(group_of_row, kind="stable")
    sizes = np.bincount(group_of_row)
    starts = np.cumsum(sizes) - sizes
    merged: NDArray[np.float32] = values[rows[starts]]
    for size in np.unique(sizes[sizes > 1]):
        genes = np.flatnonzero(sizes == size)
        probes = values[rows[starts[genes, None] + np.arange(size)]]
        if ignore_empty:
            is_empty = find_constant_rows(probes)
            probes[is_empty & ~is_empty.all(axis=1, keepdims=True)] = np.nan
        merged[genes] = _merge(probes, policy)
    return merged


def find_constant_rows(values: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Along the last axis: all missing, all zero, or two or more values that are all equal."""
    high, low = np.fmax.reduce(values, axis=-1), np.fmin.reduce(values, axis=-1)
    # The tolerance covers rounding in the log-CPM of zero counts.
    is_constant = high - low <= CONSTANT_TOLERANCE * np.maximum(np.abs(high), 1)
    is_constant[is_constant] = np.count_nonzero(~np.isnan(values[is_constant]), axis=1) > 1
    return np.asarray(is_constant | ((high == 0) & (low == 0)) | np.isnan(high))


def _merge(probes: NDArray[np.float32], policy: str) -> NDArray[np.floating]:
    """Genes × probes × samples to genes × samples."""
    if policy == "mean":
        return mean(probes, axis=1)
    if policy == "highest":
        best = np.nan_to_num(mean(probes, axis=2), nan=-np.inf).argmax(axis=1)
        return np.asarray(probes[np.arange(len(probes)), best])
    return median(probes, axis=1)
