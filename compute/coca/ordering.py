"""Ranks along the last axis, and what is computed from them. Higher scores come first."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from cohortrank.compute.arrays import Array, Floats, Ints
from cohortrank.compute.sorting import descending


def rank_type(count: int) -> type[np.signedinteger]:
    return np.int16 if count <= np.iinfo(np.int16).max else np.int32


def _at_ranks(scores: Floats, by_rank: Array) -> Array:
    """Hand out `by_rank[0]` to the best score of each row, and so on down."""
    count = scores.shape[-1]
    rows = np.asarray(scores, np.float32).reshape(-1, count)
    handed = np.empty(rows.shape, by_rank.dtype)
    for row, out in zip(rows, handed, strict=True):
        out[descending(row)] = by_rank
    return handed.reshape(scores.shape)


def ranks(scores: Floats) -> Ints:
    """From 1, without ties: equal scores are told apart by their place."""
    count = scores.shape[-1]
    return _at_ranks(scores, np.arange(1, count + 1, dtype=rank_type(count)))


@lru_cache(maxsize=32)
def _normal_quantiles(count: int) -> Floats:
    return np.asarray(-ndtri((np.arange(count) + 0.5) / count), np.float32)


def normal_scores(scores: Floats) -> Floats:
    return _at_ranks(scores, _normal_quantiles(scores.shape[-1]))


def others_above(ranking: Ints, members: Ints) -> Ints:
    """For each member, how many genes that are not members rank above it."""
    places = ranking[..., members].astype(np.int64)
    return np.asarray(places - 1 - places.argsort().argsort())


def beaten_shares(scores: Floats, members: Ints) -> Floats:
    """For each member, the share of the other genes below it. The mean is the members' AUROC."""
    return np.asarray(1 - others_above(ranks(scores), members) / (scores.shape[-1] - len(members)))


def rank_intervals(replicates: Floats, shortlist: int) -> tuple[Ints, Ints, Floats]:
    """Each gene's 5th and 95th percentile rank over the rows, and how often it makes the shortlist."""
    by_replicate = ranks(replicates)
    listed = (by_replicate <= shortlist).sum(0, dtype=np.int16) / np.float32(len(replicates))
    by_gene = np.ascontiguousarray(by_replicate.T, np.int32)  # NumPy's SIMD sort of int16 needs AVX-512.
    by_gene.sort()
    tail = int(0.05 * (len(replicates) - 1))
    low, high = (by_gene[:, index].astype(by_replicate.dtype) for index in (tail, -1 - tail))
    return low, high, listed
