"""Whether time courses differ between classes of subjects. Permutations move the class of whole subjects."""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.fanout import Block
from cohortrank.compute.permutation.linear import LinearStatistic, class_indicators
from cohortrank.compute.permutation.relabellings import Shuffles


@dataclass(frozen=True, eq=False)
class SubjectShuffles(Shuffles):
    """`outcomes` and `strata` are by subject; each sample takes the outcome drawn for its subject."""

    subject_codes: Ints = field(kw_only=True)

    def draw(self, block: Block) -> Ints:
        first_indices = np.unique(self.subject_codes, return_index=True)[1]
        return first_indices[super().draw(block)][:, self.subject_codes]


def build_interactions(class_codes: Ints, spline: Floats) -> Floats:
    """The spline within each class but the last. Leading axes of `class_codes` are kept."""
    indicators = class_indicators(class_codes.ravel()).reshape(*class_codes.shape, -1)
    products: Floats = indicators[..., None] * spline[:, None, :]
    return products.reshape(*class_codes.shape, -1)


@dataclass(frozen=True, eq=False)
class CourseStatistic(LinearStatistic):
    """Tests `build_interactions(class_codes, spline)`; `strata` are the subjects.

    Samples keep their times, so the tested columns are rebuilt for each permutation. The test is then exact
    even if subjects have different time points, and whatever the correlation within a subject.
    """

    class_codes: Ints = field(kw_only=True)
    spline: Floats = field(kw_only=True)

    def arrange(self, donors: Ints, precision: type[np.floating] = np.float32) -> Floats:
        nuisance = self._bases[0]
        columns = build_interactions(self.class_codes[donors], self._centred(self.spline))
        columns -= nuisance @ (nuisance.T @ columns)
        basis, lengths, rotation = np.linalg.svd(columns, full_matrices=False)
        # A permutation can leave a class too few time points for some columns; those become zero.
        basis *= np.where(lengths > 1e-9, np.copysign(1, rotation[:, :, 0]), 0)[:, None, :]
        shared = np.broadcast_to(nuisance, (len(donors), *nuisance.shape))
        design = np.concatenate([shared, basis[:, :, : self.tested_df]], axis=2)
        return np.ascontiguousarray(design.T, precision)

    def compute_subject_p(self, values: Floats) -> Floats:
        """The p-value of an ANOVA-type statistic, whose error is the variation between subjects' curves.

        The ordinary F takes its error from single samples, which overstates significance when subjects of
        one class follow different curves. In a balanced design this is Greenhouse and Geisser's test of
        the spline coefficients.
        """
        assert self.strata is not None
        basis, residuals = self._bases[1], self.prepare(values, np.float64).unit
        effects = residuals @ basis
        residuals = np.where(np.isnan(values), 0, residuals - effects @ basis.T)
        order, starts = np.argsort(self.strata), np.append(0, np.bincount(self.strata).cumsum()[:-1])
        subject_classes = self.class_codes[order[starts]]
        class_sizes = np.bincount(subject_classes)
        class_df = np.maximum(class_sizes - 1, 1)
        # Genes × subjects × columns, scaled for the class curve that was fitted to the same subjects.
        scores = np.add.reduceat(residuals[:, order, None] * basis[order], starts, axis=1)
        scores *= np.sqrt(class_sizes / class_df)[subject_classes, None]
        covariance = scores.mT @ scores
        variance = np.trace(covariance, axis1=1, axis2=2)
        variance[variance < 1e-13] = np.nan
        numerator_df = variance**2 / np.sum(covariance**2, axis=(1, 2))
        leverages = np.bincount(self.class_codes, np.sum(basis**2, axis=1))
        subject_df = leverages.sum() ** 2 / np.sum(leverages**2 / class_df)
        p: Floats = special.fdtrc(
            numerator_df, numerator_df * subject_df, np.sum(effects**2, axis=1) / variance
        )
        return p
