"""Random-effects tests that learn from all genes how much effects vary between studies.

A few studies say almost nothing about one gene's heterogeneity. Ignoring that calls too many genes, and
allowing for it gene by gene calls none. Here its distribution is fitted over the genes, as limma does for
variances, and each test is averaged over the gene's posterior.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from cohortrank.compute.arrays import Floats
from cohortrank.compute.meta.pooling import profile

GRID_RATIO = 2.0
MOST_GRID_POINTS = 30
ROUNDS = 300
PSEUDO_GENES = 0.5
"""Added at each grid point, so that no heterogeneity is ruled out, and a small panel stays cautious."""


class Heterogeneity(NamedTuple):
    tau2: Floats
    share: Floats


class Posterior(NamedTuple):
    """Each gene's mean effect as a mixture of normals: genes × grid points."""

    weight: Floats
    mean: Floats
    error: Floats

    def below(self, value: Floats | float, side: int = 1) -> Floats:
        """Or above, on side -1."""
        distance = np.reshape(value, (-1, 1)) - self.mean
        return np.asarray(np.einsum("gj,gj->g", self.weight, special.ndtr(side * distance / self.error)))

    @property
    def p(self) -> Floats:
        return np.asarray(np.minimum(2 * np.minimum(self.below(0), self.below(0, -1)), 1))

    def interval(self) -> tuple[Floats, Floats]:
        """At 95% confidence."""
        return self._limit(1), self._limit(-1)

    def _limit(self, side: int) -> Floats:
        # Newton's method, on the probit scale where a normal's tail is a straight line.
        limit = (self.weight * self.mean).sum(axis=1)
        for _ in range(50):
            probit = special.ndtri(self.below(limit, side))
            distance = (limit[:, None] - self.mean) / self.error
            slope = (self.weight / self.error * np.exp((probit[:, None] ** 2 - distance**2) / 2)).sum(axis=1)
            step = side * (special.ndtri(0.025) - probit) / slope
            limit = limit + step
            if not (np.abs(step) > 1e-6 * self.error[:, 0]).any():
                break
        return np.asarray(limit)


def _likelihood(deviance: Floats) -> Floats:
    return np.asarray(np.exp((deviance.min(axis=1, keepdims=True) - deviance) / 2))


def fit_heterogeneity(effects: Floats, variances: Floats) -> Heterogeneity:
    """The maximum of the restricted likelihood over distributions on a grid, by expectation-maximisation."""
    typical = np.nanmedian(variances)
    smallest, largest = typical / 8, max(np.nanmax(effects**2), 16 * typical)
    points = min(int(np.log(largest / smallest) / np.log(GRID_RATIO)) + 2, MOST_GRID_POINTS)
    tau2 = np.append(0, np.geomspace(smallest, largest, points))
    likelihood = _likelihood(profile(effects, variances, tau2)[0])
    return Heterogeneity(tau2, fit_mixture_weights(likelihood, ROUNDS))


def fit_mixture_weights(likelihoods: Floats, iteration_count: int) -> Floats:
    """The components' weights by expectation-maximisation, from likelihoods of genes × components."""
    weights = np.full(likelihoods.shape[1], 1 / likelihoods.shape[1])
    for _ in range(iteration_count):
        gene_counts = weights * (1 / (likelihoods @ weights) @ likelihoods) + PSEUDO_GENES
        weights = gene_counts / gene_counts.sum()
    return weights


def posterior(effects: Floats, variances: Floats, prior: Heterogeneity) -> Posterior:
    deviance, mean, error = profile(effects, variances, prior.tau2)
    weight = _likelihood(deviance) * prior.share
    return Posterior(weight / weight.sum(axis=1, keepdims=True), mean, error)
