"""Choosing genes inside each fold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import special

from cohortrank.compute.arrays import Bools, Floats, Ints
from cohortrank.compute.errors import DesignError
from cohortrank.compute.prediction.elimination import eliminate, halving_sizes
from cohortrank.compute.prediction.folds import Folds
from cohortrank.compute.prediction.models import Model, Rule
from cohortrank.compute.prediction.screening import Screen, screen
from cohortrank.compute.prediction.training import Moments, Split

Method = Literal["significance", "top", "misclassification", "pairs", "rfe", "all"]
Variance = Literal["random", "random-once", "pooled"]


@dataclass(frozen=True, eq=False)
class Selection:
    genes: Ints
    used: Bools
    """Folds × genes."""
    moments: Moments
    variances: Floats
    """Moderated, where the fold has a prior."""
    fallbacks: Bools

    def model(self, rule: Rule) -> Model:
        return Model(self.genes, self.used, rule, self.fallbacks)


@dataclass(frozen=True)
class GeneRule:
    """A fold in which no gene passes uses its best one."""

    method: Method = "significance"
    alpha: float = 0.001
    fold_change: float = 1.0
    """For `significance`: the least ratio between the geometric means of two classes."""
    size: int = 50
    """Genes to keep, for `top`, `pairs` and `rfe`."""
    largest_error: float = 0.2
    variance: Variance = "random"
    """`random-once` fits the prior to the whole pool, as BRB-ArrayTools does."""

    @property
    def screens(self) -> bool:
        """Whether the quick look at all genes leaves only a few."""
        return self.method in ("significance", "top")

    def select(self, split: Split) -> Selection:
        return split.remembered(self, lambda: self._finish(split, self._screen([split])[0]))

    def prepared(self, splits: Sequence[Split]) -> Iterator[Split]:
        """Select for splits of one pool, which is quicker together, and yield each as it is ready."""
        for split, found in zip(splits, self._screen(splits), strict=True):
            split.memory[self] = self._finish(split, found)
            yield split

    def _screen(self, splits: Sequence[Split]) -> list[Screen]:
        genes, contrasts = splits[0].samples.values.shape[1], splits[0].classes - 1
        priors = None if self.variance == "random" else np.zeros((len(splits), 2))
        if self.variance == "random-once":
            wholes = [replace(split, folds=Folds.whole(split.folds.pool)) for split in splits]
            priors = np.concatenate([found.priors for found in screen(wholes, np.inf, 0)])
        if not self.screens:
            return screen(splits, np.inf, 0, priors)
        level, fewest = (self.alpha, 1) if self.method == "significance" else (self.size / genes, self.size)
        # Chi-square is F with endless degrees of freedom, and in the upper tail no F has a lower cut-off.
        cut = float(special.chdtri(contrasts, level)) / contrasts if level < 0.2 else 0.0
        if self.method == "top":
            cut = 4 * cut + 1
        return screen(splits, cut, min(fewest, genes), priors)

    def _finish(self, split: Split, found: Screen) -> Selection:
        genes = found.candidates if self.screens else np.arange(split.samples.values.shape[1])
        genes = genes if len(genes) else np.zeros(1, np.intp)
        prior_df, prior_squares = found.priors.T[:, :, None]
        moments = Moments(split, genes)
        variances = moments.variances(prior_df, prior_squares)
        statistics = moments.f_statistics(variances)
        used = self._passing(split, moments, statistics, prior_df)
        empty = ~used.any(axis=1)
        if empty.any():
            used[empty] = _best(statistics[empty], 1)
        fallbacks = np.column_stack([empty, (prior_df[:, 0] == 0) & (self.variance != "pooled")])
        wanted = used.any(axis=0)
        if wanted.mean() < (1 if len(used) == 1 else 0.3):
            genes, used, variances = genes[wanted], used[:, wanted], variances[:, wanted]
            moments = Moments(split, genes)
        return Selection(genes, used, moments, variances, fallbacks)

    def _passing(self, split: Split, moments: Moments, statistics: Floats, prior_df: Floats) -> Bools:
        if self.method in ("misclassification", "pairs") and split.classes > 2:
            raise DesignError(f"selection by {self.method} needs two classes. Choose two, or another method.")
        if self.method == "significance":
            passing = _significant(statistics, moments, prior_df, self.alpha)
            if self.fold_change > 1:
                passing &= np.ptp(moments.offsets, axis=0) >= np.log2(self.fold_change) - 1e-9
            return passing
        if self.method == "top":
            return _best(statistics, self.size) & (statistics > 0)
        if self.method == "all":
            return np.asarray(moments.testable & ((statistics > 0) | (moments.within > 0)))
        used = np.zeros(statistics.shape, np.bool_)
        by_gene = np.ascontiguousarray(split.samples.values.T, np.float32) if self.method == "rfe" else None
        for fold, weights in enumerate(split.folds.weights):
            rows = np.flatnonzero(weights)
            if by_gene is not None:
                sizes = halving_sizes(len(by_gene), self.size)
                found = eliminate(by_gene, split.labels, split.classes, sizes, weights[rows], rows)
                used[fold, found.rounds[-1].genes] = True
            elif self.method == "pairs":
                used[fold, _greedy_pairs(split, moments, fold, statistics[fold], self.size // 2)] = True
            else:
                errors = _midpoint_errors(split, moments, fold)
                used[fold] = (errors < self.largest_error - 1e-9) & (statistics[fold] > 0)
        return used


def _comparable(statistics: Floats) -> Floats:
    """Among statistics that differ only by rounding, the earlier gene leads."""
    return statistics * (1 - 1e-10 * np.arange(statistics.shape[-1]))


def _best(statistics: Floats, count: int) -> Bools:
    count = min(count, statistics.shape[1])
    best = np.zeros(statistics.shape, np.bool_)
    places = np.argpartition(-_comparable(statistics), count - 1, axis=1)[:, :count]
    np.put_along_axis(best, places, True, axis=1)
    return best


def _significant(statistics: Floats, moments: Moments, prior_df: Floats, alpha: float) -> Bools:
    """P-values are slow, so only statistics between the lowest and the highest cut-off get one."""
    df = np.maximum(moments.df, 1) + prior_df
    cuts = special.fdtri(
        [[moments.contrasts.min()], [moments.contrasts.max()]], [df.min(), df.max()], 1 - max(alpha, 1e-12)
    )
    highest = cuts.max() * 1.001 if 1e-12 <= alpha < 0.2 else np.inf
    passing = statistics > (cuts.min() * 0.999 if alpha < 0.2 else 0)
    folds, genes = np.nonzero(passing & (statistics <= highest))
    own_df = df[folds, genes if df.shape[1] > 1 else 0]
    passing[folds, genes] = (
        special.fdtrc(moments.contrasts[folds, 0], own_df, statistics[folds, genes]) < alpha
    )
    return passing


def _midpoint_errors(split: Split, moments: Moments, fold: int) -> Floats:
    """Each gene's training error when it is cut midway between the class means."""
    values, centre = split.samples.values, moments.centre[fold]
    weights = (split.folds.weights[fold] * split.members).astype(np.float32)
    above = weights @ (values > (centre + 1e-6 * np.abs(centre)).astype(values.dtype)).astype(np.float32)
    below = moments.counts[:, fold] - above
    second_is_higher = moments.offsets[1, fold] > moments.offsets[0, fold]
    wrong = np.where(second_is_higher, above[0] + below[1], below[0] + above[1])
    return np.asarray(wrong / np.maximum(moments.total[fold], 1))


def _greedy_pairs(split: Split, moments: Moments, fold: int, statistics: Floats, pairs: int) -> Ints:
    """Bø and Jonassen: the best unused gene takes the partner with which it separates the classes best."""
    samples, usable = split.samples, statistics > 0
    means = moments.centre[fold] + moments.offsets[:, fold]
    leaders = np.argsort(-_comparable(statistics))[: min(2 * pairs, usable.sum())]
    residuals = np.nan_to_num(samples.values[:, leaders] - means[:, leaders][split.labels]).T
    residuals *= split.folds.weights[fold]
    products = residuals @ samples.zeroed
    if samples.present is not None:
        for members, own_means in zip(split.members, means, strict=True):
            products -= own_means * ((residuals * members) @ samples.present)
    df = np.maximum(moments.df[fold], 1)
    difference = means[1] - means[0]
    axis = difference * df / np.maximum(moments.within[fold], 1e-30)
    separation = axis * difference
    chosen: list[int] = []
    for place, leader in enumerate(leaders):
        if usable[leader] and len(chosen) < 2 * pairs:
            usable[leader] = False
            together = separation[leader] + separation
            spread = together + 2 * axis[leader] * axis * products[place] / df
            partner = int(_comparable(usable * together**2 / np.maximum(spread, 1e-30)).argmax())
            chosen += [leader, partner] if usable[partner] else [leader]
            usable[partner] = False
    return np.array(chosen, np.intp)
