"""One study's effect for each gene, with its variance and its signed normal score."""

import numpy as np
from scipy import special

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.cox import Survival, fit_each_gene
from cohortrank.compute.fanout import Partial
from cohortrank.compute.integration.moments import moments, ratio

SMALLEST_TAIL = 1e-300
MIN_PAIRS = 3
"""With fewer, the covariance within subjects is taken as 0, which overstates the variance."""


def hedges_g(values: Floats, codes: Ints, pairs: Ints | None = None) -> Partial:
    """Class 0 against class 1, for genes × samples. Each class needs two values.

    `pairs` is 2 × pairs: the sample indices of the subjects that have both classes, class 0 first. It changes
    the variance and z but not the effect, which stays comparable with that of unpaired studies.
    """
    count, mean, squares = moments(values.T, codes, 2)
    count = np.where(count < 2, np.nan, count)
    samples, inverse = count.sum(axis=0), (1 / count).sum(axis=0)
    df = samples - 2
    d = ratio(mean[0] - mean[1], np.sqrt(squares.sum(axis=0) / df))
    g = d * np.exp(special.gammaln(df / 2) - special.gammaln((df - 1) / 2)) / np.sqrt(df / 2)
    if pairs is None:
        z = _convert_t_to_z(d / np.sqrt(inverse), df)
        return {"effect": g, "variance": inverse + g**2 / (2 * samples), "z": z}
    d_variance, paired_df = _estimate_paired_variance(values, pairs, count, squares.sum(axis=0) / df)
    z = _convert_t_to_z(ratio(d, np.sqrt(d_variance)), paired_df)
    variance = d_variance + g**2 / (2 * (samples - pairs.shape[1]))
    # With few pairs d_variance is imprecise; the bound keeps g / standard error within the t test's z.
    # The factor offsets the error of the pooling weights, which are estimated on the same degrees of freedom.
    return {"effect": g, "variance": np.fmax(variance, ratio(g**2, z**2)) * (1 + 1 / paired_df), "z": z}


def _convert_t_to_z(t: Floats, df: Floats) -> Floats:
    tail = special.stdtr(df, -np.abs(t))
    return np.asarray(np.copysign(special.ndtri(np.maximum(tail, SMALLEST_TAIL)), t))


def _estimate_paired_variance(
    values: Floats, pairs: Ints, class_sizes: Floats, pooled_variance: Floats
) -> tuple[Floats, Floats]:
    """The variance of the difference of class means over `pooled_variance`, and its Satterthwaite df.

    If every subject has both classes, these are the paired t test's.
    """
    contrasts = values[:, pairs[0]].T / class_sizes[0] - values[:, pairs[1]].T / class_sizes[1]
    contrast_moments = moments(contrasts)
    pair_count = np.where(contrast_moments.counts[0] < MIN_PAIRS, 0, contrast_moments.counts[0])
    paired = pair_count * np.nan_to_num(ratio(contrast_moments.variance[0], pooled_variance))
    unpaired = ((class_sizes - pair_count) / class_sizes**2).sum(axis=0)
    unpaired_df = class_sizes.sum(axis=0) - contrast_moments.counts[0] - 1
    total = paired + unpaired
    return total, ratio(total**2, paired**2 / (pair_count - 1) + ratio(unpaired**2, unpaired_df))


def log_hazard_ratio(values: Floats, survival: Survival, per_deviation: bool) -> Partial:
    """Per unit of the values, or per standard deviation of the gene in this study."""
    fit = fit_each_gene(survival, values)
    unit = np.sqrt(moments(values.T).variance[0]) if per_deviation else 1.0
    effect, error = fit.coefficients[:, 0], fit.standard_errors[:, 0]
    return {"effect": effect * unit, "variance": (error * unit) ** 2, "z": effect / error}
