"""PAM: nearest shrunken centroids (Tibshirani et al. 2002)."""

from dataclasses import dataclass

import numpy as np

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.jit import compiled
from cohortrank.compute.prediction.models import NEVER, Linear, Model, fold_by_fold
from cohortrank.compute.prediction.training import Moments, Split

THRESHOLDS = 30


class Standardised:
    """Each fold's class means as distances from the overall mean, in standard errors."""

    def __init__(self, split: Split) -> None:
        moments = Moments(split, np.arange(split.samples.values.shape[1]))
        spreads = np.sqrt(moments.variances())
        testable = np.broadcast_to(moments.testable, spreads.shape)
        for own, usable, varying in zip(spreads, testable, moments.within > 0, strict=True):
            # When most genes are constant their median would steady nothing.
            typical = own[usable if 2 * varying.sum() > usable.sum() else usable & varying]
            own += np.median(typical) if len(typical) else 1
        self.scales = spreads
        self.means = moments.centre + moments.offsets[0] - moments.deviations[0]
        self.errors = np.sqrt(np.abs(1 / np.maximum(moments.counts, 1) - 1 / np.maximum(moments.total, 1)))
        usable = testable & (moments.counts > 0)
        self.distances = moments.deviations * usable / (np.maximum(self.errors, 1e-12) * spreads)
        shares = np.maximum(split.sizes, 1) / np.maximum(split.sizes.sum(axis=0), 1)
        self.log_priors = np.log(shares) + NEVER * (split.sizes == 0)

    def shrunken(self, threshold: float) -> Floats:
        """The first fold's classes × genes centroids about its mean, in units of its scales."""
        distances = self.distances[:, 0]
        return np.asarray(
            np.sign(distances) * np.maximum(np.abs(distances) - threshold, 0) * self.errors[:, 0]
        )


def inner_errors(split: Split, step: float) -> Floats:
    """Cross-validated errors at thresholds 0, `step`, 2 × `step` and so on."""
    fits, wrong = Standardised(split), np.zeros(THRESHOLDS)
    errors = np.broadcast_to(fits.errors, fits.distances.shape)
    for fold, tested in enumerate(split.folds.tested):
        rows = np.flatnonzero(tested)
        values = _standardised(split.samples.values, rows, fits.means[fold], fits.scales[fold])
        scores = _path(values, fits.distances[:, fold].copy(), errors[:, fold].copy(), step)
        predicted = (scores + fits.log_priors[:, fold, None]).argmax(axis=1)
        wrong += (predicted != split.labels[rows]) @ split.folds.pool[rows]
    return wrong


@compiled
def _standardised(values: Floats, rows: Ints, means: Floats, scales: Floats) -> Floats:
    """Genes × rows, with zero for missing."""
    by_gene = np.empty((len(means), len(rows)))
    for gene in range(len(means)):
        inverse = 1 / scales[gene]
        for place in range(len(rows)):
            value = (values[rows[place], gene] - means[gene]) * inverse
            by_gene[gene, place] = value if value == value else 0.0
    return by_gene


@compiled
def _path(values: Floats, distances: Floats, errors: Floats, step: float) -> Floats:
    """Thresholds × classes × samples scores.

    While a gene survives, its part of a score is a quadratic in the threshold. Summing the coefficients of
    the genes that drop out at each threshold gives the whole path in one pass.
    """
    classes, samples = len(distances), values.shape[1]
    scores = np.empty((THRESHOLDS, classes, samples))
    for k in range(classes):
        levels, slopes = np.zeros((THRESHOLDS + 1, samples)), np.zeros((THRESHOLDS + 1, samples))
        powers = np.zeros((THRESHOLDS + 1, 3))
        for gene in range(len(values)):
            size, error = abs(distances[k, gene]), errors[k, gene]
            last = int(min(size / step, THRESHOLDS - 1))
            signed = np.sign(distances[k, gene]) * error
            for sample in range(samples):
                levels[last, sample] += values[gene, sample] * signed * size
                slopes[last, sample] += values[gene, sample] * signed
            powers[last, 0] += (signed * size) ** 2
            powers[last, 1] += signed * signed * size
            powers[last, 2] += signed * signed
        for place in range(THRESHOLDS - 1, -1, -1):
            for power in range(3):
                powers[place, power] += powers[place + 1, power]
            cut = place * step
            length = powers[place, 0] - 2 * cut * powers[place, 1] + cut * cut * powers[place, 2]
            for sample in range(samples):
                levels[place, sample] += levels[place + 1, sample]
                slopes[place, sample] += slopes[place + 1, sample]
                scores[place, k, sample] = levels[place, sample] - cut * slopes[place, sample] - length / 2
    return scores


@dataclass(frozen=True)
class ShrunkenCentroids:
    """Without a threshold, each fold takes the largest of those with the fewest inner errors."""

    threshold: float | None = None

    def fit(self, split: Split) -> Model:
        return fold_by_fold([self._fit_fold(split, fold) for fold in range(len(split.folds))], split.classes)

    def threshold_for(self, split: Split, fold: int, fit: Standardised) -> float:
        if self.threshold is not None:
            return self.threshold
        step = float(np.abs(fit.distances).max() or 1) / (THRESHOLDS - 1)
        return step * (THRESHOLDS - 1 - int(inner_errors(split.inner(fold), step)[::-1].argmin()))

    def _fit_fold(self, split: Split, fold: int) -> Model:
        fit = Standardised(split.part(fold, fold + 1))
        threshold = self.threshold_for(split, fold, fit)
        centroids = fit.shrunken(threshold)
        surviving = np.abs(centroids).max(axis=0) > 1e-12
        genes = (
            np.flatnonzero(surviving)
            if surviving.any()
            else np.abs(fit.distances[:, 0]).max(0).argmax()[None]
        )
        centroids = centroids[:, None, genes] * surviving[genes]
        intercepts = fit.log_priors - (centroids**2).sum(axis=2) / 2
        rule = Linear(fit.means[:, genes], centroids / fit.scales[:, genes], intercepts, False)
        return Model(
            genes, surviving[None, genes], rule, np.zeros((1, 2), np.bool_), f"threshold {threshold:.4g}"
        )
