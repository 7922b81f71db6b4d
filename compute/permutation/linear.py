"""t, F and SAM's d for any linear model: classes, pairs, blocks, traits and splines.

Genes are centred and scaled to unit length and the design's columns are orthonormal, so one matrix product
gives every sum of squares. A missing value is a zero in that product, and a correction to the design's
cross-products whose cost grows with the number of missing values alone.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cohortrank.compute.arrays import Bools, Floats, Ints
from cohortrank.compute.errors import DesignError
from cohortrank.compute.fanout import Partial
from cohortrank.compute.permutation import linear_kernels as kernels
from cohortrank.compute.permutation.engine import Observed
from cohortrank.compute.variance_model import Prior

ROUNDING = float(np.finfo(np.float32).eps)


class Tile(NamedTuple):
    unit: Floats
    """Centred genes of unit length, zero where missing."""
    total: Floats
    """Their sums of squares before scaling."""
    df: Floats
    """Residual degrees of freedom."""
    peak: Floats
    """The largest absolute value, which sets how coarsely the gene was stored."""
    gap_starts: Ints
    gap_samples: Ints
    gap_weights: Floats


def _orthonormal(columns: Floats, before: Floats, scale: Floats) -> Floats:
    """A basis for what `columns` add to the orthonormal `before`, each pointing as its column does."""
    basis = before
    for column, size in zip(columns.T, scale, strict=True):
        rest = column - basis @ (basis.T @ column)
        rest -= basis @ (basis.T @ rest)
        if np.linalg.norm(rest) > 1e-9 * size:
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
    return basis[:, before.shape[1] :]


@dataclass(frozen=True, eq=False)
class LinearStatistic:
    tested: Floats
    """The columns under test, samples × columns."""
    strata: Ints | None
    """Groups, numbered from 0, that each have a mean of their own. None: the model has no mean."""
    covariates: Floats | None = None
    """Fitted and not tested. It is their residuals that are permuted (Freedman and Lane)."""
    prior: Prior | None = None
    """Moderates the variances."""
    fudge: float = 0.0
    """SAM's s0, on the scale of the residual standard deviation."""

    def _centred(self, columns: Floats) -> Floats:
        if self.strata is None:
            return columns
        sums = np.zeros((self.strata.max() + 1, columns.shape[1]))
        np.add.at(sums, self.strata, columns)
        centred: Floats = columns - (sums / np.bincount(self.strata)[:, None])[self.strata]
        return centred

    @cached_property
    def _bases(self) -> tuple[Floats, Floats]:
        nuisance: Floats = np.empty((len(self.tested), 0))
        if self.covariates is not None:
            sizes = np.linalg.norm(self.covariates, axis=0)
            nuisance = _orthonormal(self._centred(self.covariates), nuisance, sizes)
        tested = _orthonormal(self._centred(self.tested), nuisance, np.linalg.norm(self.tested, axis=0))
        if not tested.shape[1]:
            raise DesignError("what is tested does not vary once blocks and covariates are accounted for.")
        return nuisance, tested

    @property
    def tested_df(self) -> int:
        return int(self._bases[1].shape[1])

    @property
    def residual_df(self) -> int:
        """Of a gene with no missing value."""
        means = 0 if self.strata is None else int(self.strata.max()) + 1
        return len(self.tested) - means - sum(int(basis.shape[1]) for basis in self._bases)

    @cached_property
    def unit_error(self) -> float:
        """The standard error of the first testable coefficient, at a residual variance of 1."""
        lengths = self._bases[1][:, 0] @ self.tested
        return 1 / float(lengths[np.argmax(np.abs(lengths) > 1e-9 * np.abs(lengths).max())])

    def prepare(self, values: Floats, precision: type[np.floating] = np.float32) -> Tile:
        samples = values.shape[1]
        strata = np.zeros(samples, np.intp) if self.strata is None else self.strata.astype(np.intp)
        centred, peak, free, starts, gaps, weights = kernels.centre(values, strata, self.strata is not None)
        df = free - float(self.tested_df)
        if self._bases[0].shape[1]:
            centred, covariate_ranks = self._without_covariates(centred, ~np.isnan(values))
            df -= covariate_ranks
        total = np.einsum("ij,ij->i", centred, centred)
        # What is left of a constant gene is rounding error.
        total[(total <= samples * (0.1 * ROUNDING * peak) ** 2) | (df < 1)] = np.nan
        unit = np.multiply(centred, total[:, None] ** -0.5, out=np.empty(values.shape, precision))
        return Tile(unit, total, df, peak, starts, gaps, weights.astype(precision))

    def _without_covariates(self, centred: Floats, present: Bools) -> tuple[Floats, Ints]:
        """Each gene's residuals from the covariates, fitted to its samples, and their rank there."""
        basis = self._bases[0]
        residuals: Floats = centred - (centred @ basis) @ basis.T
        incomplete = np.flatnonzero(~present.all(axis=1))
        # A gene's missing samples shift the covariates' stratum means, so its covariates are centred again.
        observed = present[incomplete].T[:, :, None]
        terms = observed * basis[:, None, :]
        if self.strata is not None:
            order, starts = np.argsort(self.strata), np.append(0, np.bincount(self.strata).cumsum()[:-1])
            counts = np.add.reduceat(observed[order], starts, dtype=float)
            terms -= observed * (np.add.reduceat(terms[order], starts) / np.maximum(counts, 1))[self.strata]
        terms = terms.transpose(1, 0, 2)
        grams = terms.mT @ terms + 1e-12 * np.eye(basis.shape[1])
        coefficients = np.linalg.solve(grams, terms.mT @ centred[incomplete, :, None])
        residuals[incomplete] = centred[incomplete] - (terms @ coefficients)[:, :, 0]
        ranks = np.full(len(centred), basis.shape[1])
        ranks[incomplete] = np.linalg.matrix_rank(grams, kernels.LEAST_INFORMATION, hermitian=True)
        return residuals, ranks

    def arrange(self, donors: Ints, precision: type[np.floating] = np.float32) -> Floats:
        """The design under each relabelling: columns × samples × relabellings."""
        basis = np.vstack([basis.T for basis in self._bases]).astype(precision)
        return np.hstack([basis, -basis]).take(np.ascontiguousarray(donors.T), axis=1)

    def _project(self, tile: Tile, design: Floats) -> tuple[Floats, Floats]:
        """Each gene's coordinates along the design, and the share of the last column that it observes."""
        coordinates = np.matmul(tile.unit, design)
        complete = not len(tile.gap_samples)
        information = np.ones((1 if complete else len(tile.unit), design.shape[2]), design.dtype)
        if not complete:
            kernels.allow_for_gaps(
                coordinates,
                information,
                design,
                tile.gap_starts,
                tile.gap_samples,
                tile.gap_weights,
                len(design) - self.tested_df,
            )
        return coordinates, information

    def _scores(self, coordinates: Floats, information: Floats, total: Floats, df: Floats) -> Floats:
        prior_df, prior_variance = (self.prior.df, self.prior.variance) if self.prior else (0.0, 0.0)
        precision = coordinates.dtype
        return kernels.scores(
            coordinates,
            information if self.tested_df == 1 else np.ones_like(information[:1]),
            self.tested_df,
            (1 + prior_df * prior_variance / total).astype(precision),
            (df + prior_df).astype(precision),
            (self.fudge / np.sqrt(total)).astype(precision),
        )

    def score(self, tile: Tile, arranged: Floats) -> Floats:
        return self._scores(*self._project(tile, arranged), tile.total, tile.df)

    def measure(self, values: Floats) -> Partial:
        tile = self.prepare(values, np.float64)
        design = self.arrange(np.arange(values.shape[1])[None], np.float64)
        coordinates, information = self._project(tile, design)
        along = coordinates[:, :, 0].T
        information = np.broadcast_to(information[:, 0], len(values))
        unexplained = 1 - np.sum(along**2, axis=1)
        unexplained[unexplained < 1e-13] = 0
        df = np.where(np.isnan(unexplained), np.nan, tile.df)
        per_unit = self.unit_error / np.sqrt(information)
        variance = tile.total * unexplained / df
        # Labellings that tie in the source's decimals differ by float32's rounding of values and of sums.
        stored = 2 * tile.peak / np.sqrt(tile.total) + 4
        slack = ROUNDING * (stored + 2 * np.sqrt(np.diff(tile.gap_starts))) / information
        return {
            "coordinates": along,
            "information": information,
            "total": tile.total,
            "df": df,
            "variance": variance,
            "slack": slack,
            "effect": along[:, -1] * np.sqrt(tile.total) * per_unit,
            "standard_error": np.sqrt(variance) * per_unit,
        }

    def observe(self, measures: Partial) -> Observed:
        def scores(along: Floats) -> Floats:
            coordinates = np.array(along.T[:, :, None], order="C")
            information = np.array(measures["information"][:, None], order="C")
            found: Floats = self._scores(coordinates, information, measures["total"], measures["df"])[:, 0]
            return found

        along = measures["coordinates"]
        score = scores(along)
        if not (self.prior or self.fudge):
            score[measures["variance"] == 0] = np.nan
        floor = scores(np.maximum(np.abs(along) - measures["slack"][:, None], 0))
        return Observed(score, floor, self.tested_df, measures["df"] + (self.prior.df if self.prior else 0))


def class_indicators(codes: Ints) -> Floats:
    """A column for each class but the last, so that with two classes positive means higher in the first."""
    return np.asarray(codes[:, None] == np.arange(codes.max()), float)
