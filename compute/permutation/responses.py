"""What is tested in place of a gene's own values: differences within pairs, oriented ratios, or ranks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.permutation.engine import Genes
from cohortrank.compute.sorting import average_ranks

Response = Callable[[Floats], Floats]


def unchanged(values: Floats) -> Floats:
    return values


def ranks(values: Floats) -> Floats:
    return np.ascontiguousarray(average_ranks(values), np.float32)


@dataclass(frozen=True, eq=False)
class Differences:
    first: Ints
    second: Ints

    def __call__(self, values: Floats) -> Floats:
        return np.ascontiguousarray(values[:, self.first] - values[:, self.second])


def group_means(values: Floats, weights: Floats) -> Floats:
    """Over the values present. `weights` is samples × groups: 0 outside a group, 1 or −1 in it."""
    present = ~np.isnan(values)
    counts = present @ np.abs(weights)
    means: Floats = np.where(present, values, 0) @ weights / np.where(counts, counts, np.nan)
    return means


@dataclass(frozen=True, eq=False)
class OrientedMeans:
    """Each subject's mean log-ratio, with the dye swaps negated."""

    weights: Floats

    def __call__(self, values: Floats) -> Floats:
        return group_means(values, self.weights).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Responses:
    """A source of genes seen through a response."""

    source: Genes
    response: Response

    @property
    def shape(self) -> tuple[int, int]:
        genes, samples = self.source.shape
        return genes, self.response(np.zeros((1, samples), np.float32)).shape[1]

    def values(self, rows: slice = slice(None)) -> Floats:
        return self.response(self.source.values(rows))


@dataclass(frozen=True, eq=False)
class Matrix:
    """A source of genes that are already in memory."""

    matrix: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0], self.matrix.shape[1]

    def values(self, rows: slice = slice(None)) -> Floats:
        return self.matrix[rows]
