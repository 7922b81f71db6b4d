"""The score test of a gene in a Cox model. It needs no fit per gene, so relabellings are cheap.

A missing value counts as the gene's mean, given the covariates. Time, event and covariates move together
under a relabelling.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.cox import Survival, fit_model
from cohortrank.compute.errors import DesignError
from cohortrank.compute.fanout import Partial
from cohortrank.compute.jit import compiled, compiled_reordered
from cohortrank.compute.permutation.engine import Observed
from cohortrank.compute.permutation.linear import ROUNDING, LinearStatistic, Tile


class NullModel(NamedTuple):
    """What the outcomes alone contribute, for each place in `Survival.order`."""

    risks: Floats
    expected: Floats
    """Events expected of the sample."""
    contrasts: Floats
    """First the martingale residuals; then rows whose squared products with a gene are information lost
    to the covariates."""
    prefix_weights: Floats
    """The squared risk-set means add up to weighted squares of a gene's risk-weighted sums: over each prefix
    of the order, by these weights, and over each run of tied events, by `tie_weights`."""
    tie_weights: Floats


@compiled_reordered
def _subtract_prefix_squares(
    information: Floats, by_sample: Floats, lineups: Ints, risks: Floats, weights: Floats
) -> None:
    """`information` is relabellings × genes; `lineups` lists the samples as each relabelling orders them."""
    samples, genes = by_sample.shape
    sums = np.empty(genes, by_sample.dtype)
    for b in range(len(lineups)):
        sums[:] = 0
        left = information[b]
        # Four samples at a time, because loading and storing the running sums is most of the work.
        for at in range(0, samples - 3, 4):
            x0, x1 = by_sample[lineups[b, at]], by_sample[lineups[b, at + 1]]
            x2, x3 = by_sample[lineups[b, at + 2]], by_sample[lineups[b, at + 3]]
            r0, r1, r2, r3 = risks[at], risks[at + 1], risks[at + 2], risks[at + 3]
            w0, w1, w2, w3 = weights[at], weights[at + 1], weights[at + 2], weights[at + 3]
            for g in range(genes):
                s0 = sums[g] + r0 * x0[g]
                s1 = s0 + r1 * x1[g]
                s2 = s1 + r2 * x2[g]
                s3 = sums[g] = s2 + r3 * x3[g]
                left[g] -= w0 * s0 * s0 + w1 * s1 * s1 + w2 * s2 * s2 + w3 * s3 * s3
        for at in range(samples - samples % 4, samples):
            x0, r0, w0 = by_sample[lineups[b, at]], risks[at], weights[at]
            for g in range(genes):
                sums[g] += r0 * x0[g]
                left[g] -= w0 * sums[g] * sums[g]


@compiled
def _subtract_tie_squares(
    information: Floats, by_sample: Floats, lineups: Ints, risks: Floats, steps: Ints, weights: Floats
) -> None:
    sums = np.zeros(by_sample.shape[1], by_sample.dtype)
    for b in range(len(lineups)):
        for step in range(len(steps)):
            weight = weights[step]
            if weight:
                for at in range(steps[step, 0], steps[step, 1]):
                    sample, risk = lineups[b, at], risks[at]
                    for g in range(len(sums)):
                        sums[g] += risk * by_sample[sample, g]
                for g in range(len(sums)):
                    information[b, g] -= weight * sums[g] * sums[g]
                    sums[g] = 0


@dataclass(frozen=True, eq=False)
class CoxScore:
    survival: Survival
    covariates: Floats | None = None
    fudge: float = 0.0
    """SAM's s0, added to the root of the information."""

    unit_error = 1.0

    @cached_property
    def _null(self) -> NullModel:
        order, steps = self.survival.order, self.survival.steps
        covariates, risks = np.empty((len(order), 0)), np.ones(len(order))
        if self.covariates is not None:
            coefficients = fit_model(self.survival, self.covariates).coefficients
            if np.isnan(coefficients).any():
                raise DesignError(
                    "the Cox model of the covariates alone has no finite fit: one is constant, repeats "
                    "another, or has a level without events. Leave it out or merge its levels."
                )
            covariates = (self.covariates - self.covariates.mean(axis=0))[order]
            risks = np.exp(covariates @ coefficients)
        expected, cross_means = np.zeros(len(order)), np.zeros_like(covariates)
        prefix_weights, tie_weights = np.zeros(len(order)), np.zeros(len(steps))
        for step, (start, stop) in enumerate(steps):
            for share in np.arange(stop - start) / (stop - start) * (self.survival.ties == "efron"):
                weights = np.concatenate([risks[:start], (1 - share) * risks[start:stop]])
                total = weights.sum()
                expected[:stop] += weights / total
                cross_means[:stop] += np.outer(weights, weights @ covariates[:stop]) / total**2
                # With S the risk set's sum and D the tied events': (S − fD)² = (1−f)S² + f(S−D)² − f(1−f)D².
                prefix_weights[stop - 1] += (1 - share) / total**2
                prefix_weights[start - 1] += share / total**2 if start else 0
                tie_weights[step] -= share * (1 - share) / total**2
        cross = expected[:, None] * covariates - cross_means
        lost = np.linalg.solve(np.linalg.cholesky(covariates.T @ cross), cross.T)
        contrasts = np.vstack([self.survival.event[order] - expected, lost])
        return NullModel(risks, expected, contrasts, prefix_weights, tie_weights)

    @cached_property
    def _places(self) -> Ints:
        return np.argsort(self.survival.order)

    @property
    def martingale_residuals(self) -> Floats:
        residuals: Floats = self._null.contrasts[0, self._places]
        return residuals

    @cached_property
    def _centring(self) -> LinearStatistic:
        """Used only to prepare genes, so its tested column is arbitrary."""
        samples = np.arange(len(self._places))
        return LinearStatistic(np.sin(samples)[:, None], 0 * samples, self.covariates)

    def prepare(self, values: Floats, precision: type[np.floating] = np.float32) -> Tile:
        # Genes lose what the covariates explain of them. Relabelled, that part would tie them all together.
        return self._centring.prepare(values, precision)

    def arrange(self, donors: Ints, precision: type[np.floating] = np.float32) -> tuple[Ints, Floats, Floats]:
        places, null = self._places[donors], self._null
        return (
            np.argsort(places, axis=1),
            null.expected.astype(precision)[places],
            null.contrasts.astype(precision).take(places, axis=1),
        )

    def _parts(self, tile: Tile, arranged: tuple[Ints, Floats, Floats]) -> tuple[Floats, Floats]:
        """The score and the root of its information for genes of unit length: relabellings × genes."""
        lineups, expected, contrasts = arranged
        by_sample, null = np.ascontiguousarray(tile.unit.T), self._null
        products = contrasts @ by_sample
        information = expected @ by_sample**2
        for lost in products[1:]:
            information -= lost**2
        risks, prefix_weights, tie_weights = (
            part.astype(by_sample.dtype) for part in (null.risks, null.prefix_weights, null.tie_weights)
        )
        _subtract_prefix_squares(information, by_sample, lineups, risks, prefix_weights)
        _subtract_tie_squares(information, by_sample, lineups, risks, self.survival.steps, tie_weights)
        information[information < 1e-6] = np.nan
        return products[0], np.sqrt(information)

    def score(self, tile: Tile, arranged: tuple[Ints, Floats, Floats]) -> Floats:
        numerator, error = self._parts(tile, arranged)
        if self.fudge:
            error += (self.fudge / np.sqrt(tile.total)).astype(error.dtype)
        numerator /= error
        numerator *= np.abs(numerator)
        return np.ascontiguousarray(numerator.T)

    def measure(self, values: Floats) -> Partial:
        tile = self.prepare(values, np.float64)
        numerator, error = self._parts(tile, self.arrange(np.arange(values.shape[1])[None], np.float64))
        length = np.sqrt(tile.total)
        return {
            "effect": numerator[0] * length,
            "standard_error": error[0] * length,
            "slack": ROUNDING * (2 * tile.peak / length + 16) / error[0] ** 2,
        }

    def observe(self, measures: Partial) -> Observed:
        z = measures["effect"] / (measures["standard_error"] + self.fudge)
        floor = np.maximum(np.abs(z) - measures["slack"] * (1 + np.abs(z)), 0) ** 2
        return Observed(z * np.abs(z), floor, 1, np.full(len(z), np.inf))
