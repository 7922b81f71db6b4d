"""Samples with their labels and folds, and the class means and variances that each fold sees."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cohortrank.compute.arrays import Bools, Floats, Ints
from cohortrank.compute.prediction.folds import Folds, Scheme

INNER_FOLDS = 10
# A sum of squares this small, relative to the one it was subtracted from, is rounding.
ROUNDING = 1e-13


class Samples:
    """Samples × genes values with NaN for missing, and the forms of them that folds share.

    With `paired`, each value is a sample's distance from the mean of its pair, and `groups` are the pairs.
    Many folds run quickest when each gene's values lie together in memory.
    """

    def __init__(self, values: Floats, groups: Ints | None = None, paired: bool = False) -> None:
        self.values = values
        self.groups = groups
        self.paired = paired

    def of_genes(self, genes: Ints) -> Samples:
        """`genes` must be sorted and distinct."""
        if len(genes) == self.values.shape[1]:
            return self
        return Samples(self.values[:, genes], self.groups, self.paired)

    @cached_property
    def present(self) -> Floats | None:
        """1 where there is a value; None when none is missing."""
        missing = np.isnan(self.values)
        return np.ascontiguousarray(~missing, np.float32) if missing.any() else None

    @cached_property
    def zeroed(self) -> Floats:
        """In double precision, with 0 for missing."""
        values = self.values.astype(np.float64)
        return values if self.present is None else np.where(self.present, values, 0)

    @cached_property
    def squared(self) -> Floats:
        return self.zeroed**2

    @cached_property
    def _means(self) -> Floats:
        if self.present is None:
            return np.asarray(self.values.mean(axis=0))
        return np.asarray(np.nansum(self.values, axis=0) / np.maximum(self.present.sum(axis=0), 1))

    def centred_genes(self, genes: Ints | slice) -> Floats:
        """In single precision about each gene's mean, with 0 for missing."""
        values = self.values[:, genes]
        # Starting on a cache line speeds the loops that read it.
        room = np.empty(values.size + 16, np.float32)
        centred = room[-room.ctypes.data % 64 // 4 :][: values.size].reshape(values.shape)
        np.subtract(values, self._means[genes], out=centred)
        return centred if self.present is None else np.nan_to_num(centred, copy=False)

    @cached_property
    def centred(self) -> Floats:
        return self.centred_genes(slice(None))

    @cached_property
    def peaks(self) -> Floats:
        """Each gene's farthest value from its mean."""
        return np.asarray(np.maximum(self.centred.max(axis=0), -self.centred.min(axis=0)))


@dataclass(frozen=True, eq=False)
class Split:
    """One labelling of the samples, cut into folds."""

    samples: Samples
    labels: Ints
    classes: int
    folds: Folds
    seed: int = 0
    """Of the inner folds."""
    memory: dict[Hashable, Any] = field(default_factory=dict, init=False)
    """Selections and inner splits, which several classifiers share."""

    def remembered[Value](self, key: Hashable, make: Callable[[], Value]) -> Value:
        if key not in self.memory:
            self.memory[key] = make()
        value: Value = self.memory[key]
        return value

    def part(self, start: int, stop: int) -> Split:
        if start == 0 and stop >= len(self.folds):
            return self
        return replace(self, folds=self.folds[start:stop])

    def inner_folds(self, pool: Floats) -> Folds:
        return Scheme("kfold", INNER_FOLDS, 1, self.seed).folds(self.labels, self.samples.groups, pool)

    def inner(self, fold: int) -> Split:
        """A cross-validation within one fold's training samples."""
        return self.remembered(fold, lambda: replace(self, folds=self.inner_folds(self.folds.weights[fold])))

    @cached_property
    def members(self) -> Bools:
        """Classes × samples."""
        return np.asarray(self.labels == np.arange(self.classes)[:, None])

    @cached_property
    def sizes(self) -> Floats:
        """Classes × folds."""
        return self.members @ self.folds.weights.T


class Moments:
    """Of some genes in each fold. Arrays are folds × genes or classes × folds × genes, or broadcast to that.

    A gene is testable in a fold when at least half its values are there, with some in every class.
    """

    def __init__(self, split: Split, genes: Ints) -> None:
        self.samples = samples = split.samples.of_genes(genes)
        weights, sizes = split.folds.weights, split.sizes[:, :, None]

        def by_class(values: Floats) -> Floats:
            stacked = (split.members[:, None, :] * weights).reshape(-1, weights.shape[1])
            return (stacked @ values).reshape(split.classes, len(weights), -1)

        sums = by_class(samples.zeroed)
        self.counts: Floats = sizes if samples.present is None else by_class(samples.present)
        seen = self.counts > 0
        classes_seen, self.total = seen.sum(axis=0), self.counts.sum(axis=0)
        means = sums / np.maximum(self.counts, 1)
        self.centre: Floats = means.sum(axis=0) / np.maximum(classes_seen, 1)
        """The mean of the class means, which stands in for a missing value because it favours no class."""
        self.offsets: Floats = (means - self.centre) * seen
        """Class means about the centre."""
        squares = weights @ samples.squared
        within = squares - np.einsum("kfg,kfg->fg", sums, means)
        self._rounding = ROUNDING * squares
        self.within: Floats = within * (within > self._rounding)
        self.df: Floats = (self.total - classes_seen) / (2 if samples.paired else 1)
        self.contrasts: Floats = np.maximum((sizes > 0).sum(axis=0) - 1.0, 1)
        self.testable: Bools = (
            (classes_seen > self.contrasts) & (self.df >= 1) & (2 * self.total >= sizes.sum(axis=0))
        )

    @cached_property
    def deviations(self) -> Floats:
        """Class means about the mean of all training samples."""
        return np.asarray(self.offsets - (self.counts * self.offsets).sum(axis=0) / np.maximum(self.total, 1))

    def variances(self, prior_df: Floats | float = 0.0, prior_squares: Floats | float = 0.0) -> Floats:
        """Pooled within classes, moderated by any prior, and never quite zero."""
        squares = np.maximum(self.within + prior_squares, self._rounding + 1e-30)
        return np.asarray(squares / np.maximum(self.df + prior_df, 1))

    def f_statistics(self, variances: Floats) -> Floats:
        """Zero for a gene that cannot be tested."""
        between = (self.counts * self.deviations**2).sum(axis=0)
        return np.asarray(between * (self.testable & (between > self._rounding)) / self.contrasts / variances)

    def t_statistics(self, first: int, second: int, variances: Floats) -> Floats:
        """Positive when the second class is the higher."""
        a, b = self.counts[first], self.counts[second]
        precision = a * b / np.maximum(a + b, 1) / variances
        return np.asarray((self.offsets[second] - self.offsets[first]) * np.sqrt(precision))
