"""Distances between all rows of a matrix, each on the values that both rows have, as in Cluster 3.0.

A pair's sums are each row's own, less what falls in the other's gaps. So missing values cost in proportion
to their number, beside one matrix product.
"""

from typing import Literal, get_args

import numpy as np
from numpy.typing import DTypeLike

from cohortrank.compute.arrays import Bools, Floats, Ints
from cohortrank.compute.jit import compiled

Distance = Literal["correlation", "uncentred", "euclidean"]
CORRELATION, UNCENTRED, EUCLIDEAN = range(3)
TILE = 256

Totals = tuple[Floats, Floats, Floats]
"""Of each row: the count, the sum and the sum of squares."""


def distances(rows: Floats, distance: Distance, precision: DTypeLike = float) -> Floats:
    """Condensed as by `pdist`. Rows with too little in common count as uncorrelated."""
    by_column, kind = np.array(rows.T, precision, order="C"), get_args(Distance).index(distance)
    present = ~np.isnan(by_column)
    totals = counts, _, squares = _filled(by_column, kind == CORRELATION)
    holders, gaps = np.nonzero(~present.T)
    starts = np.searchsorted(holders, np.arange(len(rows) + 1))
    matrix = by_column, present, starts, np.ascontiguousarray(gaps)
    unrelated = np.sqrt(2 * squares.sum() / max(int(counts.sum()), 1) * len(by_column))
    condensed = np.empty(len(rows) * (len(rows) - 1) // 2)
    for first in range(0, len(rows), TILE):
        products = by_column[:, first : first + TILE].T @ by_column[:, first:]
        _from_products(products, first, matrix, totals, kind, unrelated, condensed)
    return condensed


@compiled
def _filled(by_column: Floats, centre: bool) -> Totals:
    """Puts zeros in the gaps, after centring each row if asked."""
    size = by_column.shape[1]
    counts, means, sums, squares = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size)
    for column in range(len(by_column)):
        for row in range(size):
            value = by_column[column, row]
            counts[row] += value == value
            means[row] += value if value == value else 0.0
    for row in range(size):
        means[row] = means[row] / counts[row] if centre and counts[row] else 0.0
    for column in range(len(by_column)):
        for row in range(size):
            value = by_column[column, row]
            filled = value - means[row] if value == value else 0.0
            by_column[column, row] = filled
            sums[row] += filled
            squares[row] += filled * filled
    return counts, sums, squares


@compiled
def _in_gaps(matrix: tuple[Floats, Bools, Ints, Ints], holders: int, others: int, lost: Floats) -> None:
    """Fills 3 × holders × others: the totals of a tile of rows within the gaps of each row of another."""
    by_column, present, starts, gaps = matrix
    for holder in range(min(TILE, by_column.shape[1] - holders)):
        counts, sums, squares = lost[0, holder], lost[1, holder], lost[2, holder]
        for other in range(TILE):
            counts[other] = sums[other] = squares[other] = 0
        for gap in gaps[starts[holders + holder] : starts[holders + holder + 1]]:
            values, there = by_column[gap, others : others + TILE], present[gap, others : others + TILE]
            for other in range(len(values)):
                counts[other] += np.float32(there[other])
                sums[other] += values[other]
                squares[other] += values[other] * values[other]


@compiled
def _from_products(
    products: Floats,
    first: int,
    matrix: tuple[Floats, Bools, Ints, Ints],
    totals: Totals,
    kind: int,
    unrelated: float,
    condensed: Floats,
) -> None:
    """`products` are of the rows from `first` on."""
    (columns, size), has_gaps = matrix[0].shape, len(matrix[3]) > 0
    rounding = 1000 * np.finfo(products.dtype).eps
    theirs, ours = np.zeros((3, TILE, TILE), products.dtype), np.zeros((3, TILE, TILE), products.dtype)
    own_sums, own_squares = np.zeros(TILE), np.zeros(TILE)
    for later in range(first, size, TILE):
        if has_gaps:
            _in_gaps(matrix, first, later, theirs)
            _in_gaps(matrix, later, first, ours)
        width = min(TILE, size - later)
        counts, sums, squares = totals[0][later:], totals[1][later:], totals[2][later:]
        for place in range(len(products)):
            row = first + place
            for other in range(width if has_gaps else 0):
                own_sums[other], own_squares[other] = ours[1, other, place], ours[2, other, place]
            total, length, crossed = totals[1][row], totals[2][row], products[place, later - first :]
            start = row * size - row * (row + 3) // 2 - 1 + later
            for other in range(np.uint64(max(row + 1 - later, 0)), np.uint64(width)):
                shared, product = counts[other] - theirs[0, place, other], np.float64(crossed[other])
                a, b = length - own_squares[other], squares[other] - theirs[2, place, other]
                if kind == EUCLIDEAN:
                    apart = np.sqrt(max(a + b - 2 * product, 0.0) * columns / shared)
                    apart = apart if shared > 0 else unrelated
                else:
                    if has_gaps and kind == CORRELATION:
                        x, y = total - own_sums[other], sums[other] - theirs[1, place, other]
                        share = 1 / shared
                        product, a, b = product - x * y * share, a - x * x * share, b - y * y * share
                    varies = (a > rounding * length + 1e-20) & (b > rounding * squares[other] + 1e-20)
                    usable = varies & (shared > min(2, columns - 1))
                    apart = max(1 - product / np.sqrt(a * b), 0.0) if usable else 1.0
                condensed[np.uint64(start + np.int64(other))] = apart
