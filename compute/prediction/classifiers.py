"""The basic classifiers, with the conventions of BRB-ArrayTools."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from cohortrank.compute.arrays import Bools, Floats, Ints
from cohortrank.compute.prediction.margins import fit_machines
from cohortrank.compute.prediction.models import (
    NEVER,
    Linear,
    Model,
    centred,
    class_pairs,
    from_contests,
    walkovers,
)
from cohortrank.compute.prediction.selection import GeneRule, Selection
from cohortrank.compute.prediction.training import Split

LARGEST_WEIGHT = 10.0
Priors = Literal["equal", "proportional"]


@dataclass(frozen=True)
class CompoundCovariate:
    """Genes weighted by their t statistics. With `priors`, the Bayesian form, whose margins are log odds."""

    genes: GeneRule
    priors: Priors | None = None

    def fit(self, split: Split) -> Model:
        selection = self.genes.select(split)
        moments, weights, intercepts = selection.moments, [], []
        for pair in class_pairs(split.classes):
            t = moments.t_statistics(*pair, selection.variances).clip(-LARGEST_WEIGHT, LARGEST_WEIGHT)
            t *= selection.used
            means = np.einsum("kfg,fg->kf", moments.offsets[list(pair)], t)
            intercept = -means.mean(axis=0)
            if self.priors:
                slope = (means[1] - means[0]) / _compound_variance(split, selection, pair, t, means)
                t, intercept = t * slope[:, None], intercept * slope
            if self.priors == "proportional":
                intercept += np.diff(np.log(np.maximum(split.sizes[list(pair)], 1)), axis=0)[0]
            weights.append(t)
            intercepts.append(intercept)
        return selection.model(Linear(moments.centre, np.array(weights), intercepts + walkovers(split), True))


def _compound_variance(
    split: Split, selection: Selection, pair: tuple[int, int], weights: Floats, means: Floats
) -> Floats:
    samples, shifts = selection.moments.samples, weights * selection.moments.centre
    compounds = weights @ samples.zeroed.T
    compounds -= shifts.sum(axis=1, keepdims=True) if samples.present is None else shifts @ samples.present.T
    compounds -= means.T @ split.members[list(pair)]
    squares = (compounds**2 * split.folds.weights) @ split.members[list(pair)].sum(axis=0)
    return np.asarray(np.maximum(squares, 1e-12) / np.maximum(split.sizes[list(pair)].sum(axis=0) - 2, 1))


@dataclass(frozen=True)
class Centroids:
    """The nearest class mean. With `diagonal`, genes are scaled by their unmoderated variance: DLDA."""

    genes: GeneRule
    diagonal: bool = False

    def fit(self, split: Split) -> Model:
        selection = self.genes.select(split)
        moments = selection.moments
        weights = moments.offsets * (
            selection.used / moments.variances() if self.diagonal else selection.used
        )
        intercepts = NEVER * (split.sizes == 0) - np.einsum("kfg,kfg->kf", weights, moments.offsets) / 2
        return selection.model(Linear(moments.centre, weights, intercepts, False))


@dataclass(frozen=True, eq=False)
class Examples:
    """Training samples, kept to measure distances to."""

    values: Floats
    centre: Floats
    used: Bools

    def squared_distances(self, values: Floats, folds: Ints) -> Floats:
        """Over each fold's genes, with a missing value on either side at that fold's centre."""
        origin = self.centre[0]
        centre, used = self.centre[folds] - origin, self.used[folds]
        own = (centred(values, self.centre[folds]) + centre) * used
        examples, missing = centred(self.values, origin), np.isnan(self.values)
        left = [used, -2 * own, np.einsum("sg,sg->s", own, own)[:, None]]
        right = [examples**2, examples, np.ones((len(examples), 1))]
        if missing.any():
            left.append(centre * (used * centre - 2 * own))
            right.append(missing)
        return np.hstack(left) @ np.hstack(right).T


def _examples(split: Split, selection: Selection) -> tuple[Bools, Examples]:
    rows = np.asarray(split.folds.weights.any(axis=0))
    values = selection.moments.samples.values[rows].astype(np.float64)
    return rows, Examples(values, selection.moments.centre, selection.used)


@dataclass(frozen=True, eq=False)
class Vote:
    examples: Examples
    members: Bools
    """Classes × examples."""
    training: Bools
    """Folds × examples."""
    neighbours: int

    def scores(self, values: Floats, folds: Ints) -> Floats:
        """Votes, less a fraction that grows with the distance to the class's nearest sample."""
        distances = self.examples.squared_distances(values, folds)
        # Among samples equally far, the earlier is the nearer.
        nudge = 1e-11 * (np.abs(distances).max(initial=0) or 1)
        distances += nudge * np.arange(1, distances.shape[1] + 1)
        np.putmask(distances, ~self.training[folds], -NEVER)
        nearest = np.array([distances[:, own].min(axis=1, initial=-NEVER) for own in self.members]).T
        scores = -nearest / (2 * (nearest + nearest.min(axis=1, keepdims=True)))
        rows = np.arange(len(values))
        for _ in range(self.neighbours):
            neighbour = distances.argmin(axis=1)
            scores += self.members.T[neighbour] * (distances[rows, neighbour] < -NEVER)[:, None]
            distances[rows, neighbour] = -NEVER
        return np.asarray(scores)


@dataclass(frozen=True)
class Neighbours:
    genes: GeneRule
    neighbours: int = 1

    def fit(self, split: Split) -> Model:
        selection = self.genes.select(split)
        rows, examples = _examples(split, selection)
        training = split.folds.weights[:, rows] > 0
        return selection.model(Vote(examples, split.members[:, rows], training, self.neighbours))


@dataclass(frozen=True, eq=False)
class Radial:
    examples: Examples
    gammas: Floats
    coefficients: Floats
    """Class pairs × folds × examples."""
    intercepts: Floats

    def scores(self, values: Floats, folds: Ints) -> Floats:
        kernel = np.exp(-self.gammas[folds, None] * self.examples.squared_distances(values, folds))
        margins = np.einsum("se,pse->ps", kernel, self.coefficients[:, folds]) + self.intercepts[:, folds]
        return from_contests(margins.T)


@dataclass(frozen=True)
class SupportVectors:
    """On unscaled genes. The radial kernel's gamma is `gamma` over the sum of the genes' variances."""

    genes: GeneRule
    cost: float = 1.0
    kernel: Literal["linear", "radial"] = "linear"
    gamma: float = 1.0

    def fit(self, split: Split) -> Model:
        selection = self.genes.select(split)
        kept, examples = _examples(split, selection)
        labels, folds, pairs = split.labels[kept], len(split.folds), len(class_pairs(split.classes))
        duals, slopes = np.zeros((pairs, folds, len(labels))), np.zeros((pairs, *selection.used.shape))
        intercepts, gammas = np.zeros((pairs, folds)), np.zeros(folds)
        for fold, (weights, used) in enumerate(
            zip(split.folds.weights[:, kept], selection.used, strict=True)
        ):
            rows = np.flatnonzero(weights)
            values = centred(examples.values[rows].compress(used, axis=1), examples.centre[fold, used])
            kernel = values @ values.T
            if self.kernel == "radial":
                gammas[fold] = self.gamma / (values.var(axis=0).sum() or 1)
                lengths = kernel.diagonal()
                kernel = np.exp(gammas[fold] * (2 * kernel - lengths - lengths[:, None]))
            dual, intercept = fit_machines(kernel, labels[rows], split.classes, self.cost * weights[rows])
            duals[:, fold, rows], slopes[:, fold, used] = dual, dual @ values
            intercepts[:, fold] = intercept
        if self.kernel == "radial":
            return selection.model(Radial(examples, gammas, duals, intercepts))
        return selection.model(Linear(examples.centre, slopes, intercepts, True))
