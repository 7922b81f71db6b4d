"""A p-value for each gene's association with the guides.

The null hypothesis is that the gene is uncorrelated with the guides' mean profile and principal components,
after whitening. These directions depend on the guides alone, so each correlation gives a t statistic.
Dependent samples (batches, repeated subjects) widen its null distribution, which is corrected by a variance
inflation factor, as in genomic control.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.coca.eigen import TINY, dots, unit_length
from cohortrank.compute.coca.objectives import SUBSPACE_SIZE, components
from cohortrank.compute.coca.space import Space

MEAN_DIRECTION_WEIGHT = 0.5
BULK_FRACTION = 0.7
"""The central fraction of the genes whose spread measures the inflation."""
MAX_BULK_SAMPLE_SIZE = 5000
TABLE_RESOLUTION = 256
CLIPPED_FRACTION = 0.05
CORRELATION_MARGIN = 1.15
"""Clipping and the Cauchy combination attenuate the correlation between cohorts; set by simulation."""
MIN_P, MAX_P = 1e-300, 0.999


@dataclass(frozen=True)
class Background:
    """Moments of a cohort's whitened profiles, each scaled to unit length."""

    lengths: Floats
    mean: Floats
    variances: Floats
    noise_variances: Floats
    """The `variances` of genes that are independent noise."""
    degrees_of_freedom: float
    inflation: float
    """The variance of the correlation of two random genes, over its value for independent samples."""


def _get_profiles(space: Space) -> tuple[Floats, Floats]:
    """The whitened rows and their scales. `shapes` resist outliers, but not every objective computes them."""
    if len(space.shape_scales):
        return space.rows.shapes, space.shape_scales
    return space.rows.centred, space.scales


def measure_background(space: Space) -> Background:
    rows, scales = _get_profiles(space)
    lengths = np.sqrt(dots(rows, rows)) + TINY
    variances = np.einsum("gc,gc,g->c", rows, rows, lengths**-2) / len(rows)
    noise_variances = scales**2 / np.sum(scales**2)
    # Satterthwaite's effective dimension, less one for the tested direction.
    dimension = 1 / max(np.sum(variances**2), np.sum(noise_variances**2))
    mean = (1 / lengths) @ rows / len(rows)
    inflation = max(1.0, float(variances @ variances / (variances @ noise_variances)))
    return Background(lengths, mean, variances, noise_variances, max(float(dimension) - 1, 1.0), inflation)


def compute_association_p(space: Space, background: Background, guides: Ints) -> Floats:
    """One p-value for each gene of `space`. Those of `guides` are not valid."""
    rows, _ = _get_profiles(space)
    directions, weights = _find_directions(rows[guides] / background.lengths[guides, None], background)
    cosines = directions @ rows.T / background.lengths
    degrees_of_freedom = background.degrees_of_freedom
    t = cosines * np.sqrt(degrees_of_freedom / np.maximum(1 - cosines**2, 1e-7))

    centres, half_widths = _measure_bulk(t, guides)
    noise_fractions = directions**2 @ background.noise_variances
    noise_scales = np.sqrt(degrees_of_freedom * noise_fractions / np.maximum(1 - noise_fractions, 1e-7))
    bulk_scales = half_widths / stdtrit(degrees_of_freedom, 0.5 + BULK_FRACTION / 2)
    # Spread beyond the cohort's inflation is signal: a process such as proliferation reaches into the bulk.
    scales = bulk_scales.clip(noise_scales, noise_scales * np.sqrt(background.inflation))
    t = (t - centres[:, None]) / scales[:, None].astype(np.float32)
    p = _interpolate_t_tail(np.abs(t), degrees_of_freedom)
    # A member follows the guides' mean, but may load on a component with either sign.
    p[0] = np.where(t[0] > 0, p[0], 1 - p[0])
    p[1:] *= 2
    return _combine_dependent_p(p, weights)


def _find_directions(profiles: Floats, background: Background) -> tuple[Floats, Floats]:
    """The guides' mean direction, then their leading components; and the weight of each direction."""
    guide_count = len(profiles)
    fractions = np.full((1, guide_count), 1 / guide_count, np.float32)
    eigenvalues, eigenvectors = (array[0] for array in components(profiles, fractions, SUBSPACE_SIZE))
    # Components after the first must exceed the Marchenko-Pastur edge of randomly drawn genes.
    edge = (1 + np.sqrt((background.degrees_of_freedom + 1) / guide_count)) ** 2
    is_retained = eigenvalues > edge * (eigenvectors**2 @ background.variances)
    is_retained[0] = True
    mean_direction = unit_length(profiles.mean(0) - background.mean)
    component_weights = eigenvalues[is_retained] / eigenvalues[is_retained].sum()
    return (
        np.vstack([mean_direction, eigenvectors[is_retained]]),
        np.append(MEAN_DIRECTION_WEIGHT, (1 - MEAN_DIRECTION_WEIGHT) * component_weights),
    )


def _measure_bulk(statistics: Floats, guides: Ints) -> tuple[Floats, Floats]:
    """For each row, the median and the half width of the central `BULK_FRACTION` of the other genes."""
    stride = -(-statistics.shape[1] // MAX_BULK_SAMPLE_SIZE)
    ordered = np.sort(np.delete(statistics[:, ::stride], guides[guides % stride == 0] // stride, axis=1))
    levels = 0.5 + BULK_FRACTION * np.array([-0.5, 0, 0.5])
    low, median, high = ordered[:, np.rint(levels * (ordered.shape[1] - 1)).astype(int)].T
    return median, (high - low) / 2


@lru_cache(maxsize=64)
def _tabulate_t_tail(degrees_of_freedom: float) -> Floats:
    return np.asarray(
        np.log(stdtr(degrees_of_freedom, -np.sinh(np.arange(0, 16, 1 / TABLE_RESOLUTION))).clip(MIN_P))
    )


def _interpolate_t_tail(t: Floats, degrees_of_freedom: float) -> Floats:
    """P(T > t) for t ≥ 0, from a table over asinh(t), because `stdtr` would dominate a set's cost."""
    table = _tabulate_t_tail(degrees_of_freedom)
    fractions, positions = np.modf(np.minimum(np.arcsinh(t) * TABLE_RESOLUTION, len(table) - 2))
    indices = positions.astype(np.intp)
    return np.asarray(np.exp(table.take(indices) + fractions * np.diff(table).take(indices)))


def _combine_dependent_p(p: Floats, weights: Floats) -> Floats:
    """The Cauchy combination of the rows of `p` (Liu and Xie 2020, JASA 115:393)."""
    statistic = weights @ (1 / np.tan(np.pi * p.clip(MIN_P, MAX_P)))
    return np.asarray(np.arctan2(1, statistic) / np.pi)


class CombinedAssociation:
    """Stouffer's weighted combination of the cohorts' p-values, over the cohorts that measure each gene.

    Cohorts may share samples, so the variance includes the mean correlation between their z-scores.
    """

    def __init__(self, gene_count: int) -> None:
        self._z_sums = np.zeros(gene_count)
        self._weights = _PairwiseProducts(gene_count)
        self._bulk_scores = _PairwiseProducts(gene_count)

    def add_cohort(self, p: Floats, gene_indices: Ints, weight: float) -> None:
        z = -ndtri(p.clip(MIN_P, MAX_P))
        self._z_sums[gene_indices] += weight * z
        self._weights.add_terms(gene_indices, np.full(len(z), weight))
        # Clipping keeps the true members from passing for correlation between the cohorts.
        clipped = z.clip(*np.quantile(z, [CLIPPED_FRACTION, 1 - CLIPPED_FRACTION]))
        self._bulk_scores.add_terms(
            gene_indices, weight * (clipped - clipped.mean()) / (clipped.std() + TINY)
        )

    def compute_p(self, gene_indices: Ints) -> Floats:
        weight_products = self._weights.compute_products()
        correlation = self._bulk_scores.compute_products().sum() / max(float(weight_products.sum()), 1e-9)
        variances = self._weights.squares + np.clip(CORRELATION_MARGIN * correlation, 0, 1) * weight_products
        return np.asarray(ndtr(-self._z_sums[gene_indices] / np.sqrt(variances[gene_indices])))


class _PairwiseProducts:
    """For each gene, the sum of the products of its terms over all ordered pairs of different cohorts."""

    def __init__(self, gene_count: int) -> None:
        self._sums, self.squares = np.zeros(gene_count), np.zeros(gene_count)

    def add_terms(self, gene_indices: Ints, terms: Floats) -> None:
        self._sums[gene_indices] += terms
        self.squares[gene_indices] += terms**2

    def compute_products(self) -> Floats:
        return self._sums**2 - self.squares
