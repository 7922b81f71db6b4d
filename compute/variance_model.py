"""The random variance model of Wright and Simon (2003), fitted by maximum likelihood.

The compiled functions take each gene's residual sum of squares and degrees of freedom as float32, the sum
zero for a gene to leave out, and `genes_by_df`, the number of other genes with each whole number of df.
They call the prior's degrees of freedom `prior_df` and its sum of squares, 2/b, `prior_squares`.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.jit import compiled, compiled_reordered

LARGEST_MISFIT = 0.05
FEWEST_GENES = 10
# Nearly equal variances send the shape to infinity. Past this cap the prior decides the variance anyway.
LARGEST_DF_RATIO = 20.0
SMALLEST_DF_CAP = 200.0
MISFIT_BINS, BINS_PER_NODE = 4096, 16
CHUNK_GENES = 960
"""A product of this many mantissas fits in float64."""


@dataclass(frozen=True)
class Prior:
    """Precisions are gamma with shape a and scale b: `df` is 2a and `variance` is 1/(ab)."""

    df: float
    variance: float


def fit_random_variance(variances: ArrayLike, df: ArrayLike) -> Prior | None:
    """None when there is no fit, or its Kolmogorov-Smirnov statistic exceeds 0.05: use ordinary tests then.

    `df` is one whole number, or one for each gene. Missing and zero variances are left out.
    """
    variances, df = np.broadcast_arrays(np.asarray(variances, float), np.asarray(df, float))
    usable = np.isfinite(variances) & (variances > 0) & (df >= 1)
    if usable.sum() < FEWEST_GENES:
        return None
    variances, df = variances[usable], np.rint(df[usable])
    unit = float(np.exp(np.log(variances).mean()))
    squares = np.clip(variances / unit * df, 1e-30, 1e30).astype(np.float32)
    genes = squares, df.astype(np.float32), np.bincount(df.astype(np.int64))
    prior_df, prior_squares = maximise_likelihood(*genes, 4.0, 4.0, 1e-4)
    if not prior_df or misfit(*genes, prior_df, prior_squares) > LARGEST_MISFIT:
        return None
    return Prior(prior_df, prior_squares / prior_df * unit)


@compiled
def maximise_likelihood(
    squares: Floats, df: Floats, genes_by_df: Ints, prior_df: float, prior_squares: float, last_step: float
) -> tuple[float, float]:
    """Newton's method on the logarithms, from the prior given. Returns zeros if it does not settle.

    It ends on a step below `last_step`, which leaves an error of about that step's square.
    """
    genes, total_df, largest_df = 0, 0, 0
    for own_df in range(1, len(genes_by_df)):
        if genes_by_df[own_df]:
            genes += genes_by_df[own_df]
            total_df += own_df * genes_by_df[own_df]
            largest_df = own_df
    cap = max(SMALLEST_DF_CAP, LARGEST_DF_RATIO * largest_df)
    for iteration in range(60 if genes >= FEWEST_GENES else 0):
        logs, shares, weighted, curvature = _likelihood_sums(squares, df, prior_df, prior_squares)
        half = prior_df / 2
        digamma, trigamma = _polygammas(half)
        digammas, trigammas = -genes * digamma, -genes * trigamma
        for own_df in range(1, largest_df + 1):
            if genes_by_df[own_df]:
                digamma, trigamma = _polygammas(half + own_df / 2)
                digammas += genes_by_df[own_df] * digamma
                trigammas += genes_by_df[own_df] * trigamma
        df_slope, squares_slope = half * (digammas - logs), (weighted - total_df) / 2
        cross, squares_bend = half * shares, -curvature / 2
        slope = df_slope - cross * squares_slope / squares_bend
        bend = df_slope + half * half * trigammas - cross * cross / squares_bend
        df_step = -slope / bend if bend < 0 else math.copysign(1.0, slope)
        df_step = min(max(df_step, -1.0), 1.0, math.log(cap / prior_df))
        squares_step = min(max(-(squares_slope + cross * df_step) / squares_bend, -2.0), 2.0)
        prior_df *= math.exp(df_step)
        prior_squares *= math.exp(squares_step)
        # Where the likelihood is nearly flat, rounding keeps the steps from ever getting small.
        if max(abs(df_step), abs(squares_step)) < (last_step if iteration < 20 else 0.02):
            return prior_df, prior_squares
    return 0.0, 0.0


@compiled_reordered
def _likelihood_sums(
    squares: Floats, df: Floats, prior_df: float, prior_squares: float
) -> tuple[float, float, float, float]:
    """Σln(1+r), Σv, Σmv and Σmv(1-v), for r = squares/prior_squares, v = r/(1+r), m = df + prior_df."""
    one, inverse, extra_df = np.float32(1), np.float32(1 / prior_squares), np.float32(prior_df)
    exponents = shares = weighted = curvature = 0.0
    # Adding exponents and multiplying mantissas needs one logarithm in all. The running products are
    # float32, because one float64 in the loop would halve its vector width.
    mantissas = np.ones(CHUNK_GENES, np.float32)
    for start in range(0, len(squares), CHUNK_GENES):
        chunk_squares, chunk_df = squares[start : start + CHUNK_GENES], df[start : start + CHUNK_GENES]
        exponent_sum = np.int32(0)
        share_sum = weighted_sum = curvature_sum = np.float32(0)
        for gene in range(len(chunk_squares)):
            ratio = chunk_squares[gene] * inverse
            bits = np.float32(mantissas[gene] * (one + ratio)).view(np.int32)
            exponent_sum = np.int32(exponent_sum + (bits >> 23))
            mantissas[gene] = np.int32((bits & 0x007FFFFF) | 0x3F800000).view(np.float32)
            share = ratio / (one + ratio)
            weight = (chunk_df[gene] + extra_df) * share
            share_sum += share
            weighted_sum += weight
            curvature_sum += weight * (one - share)
        exponents += int(exponent_sum) - 127 * len(chunk_squares)
        shares += float(share_sum)
        weighted += float(weighted_sum)
        curvature += float(curvature_sum)
    product = 1.0
    for index in range(CHUNK_GENES):
        product *= mantissas[index]
    return exponents * math.log(2) + math.log(product), shares, weighted, curvature


@compiled
def _polygammas(x: float) -> tuple[float, float]:
    """Digamma and trigamma, which compiled code cannot take from SciPy."""
    digamma = trigamma = 0.0
    while x < 8:
        digamma -= 1 / x
        trigamma += 1 / (x * x)
        x += 1
    y = 1 / (x * x)
    digamma += math.log(x) - 0.5 / x - y * (1 / 12 - y * (1 / 120 - y / 252))
    trigamma += (1 + 0.5 / x + y * (1 / 6 - y * (1 / 30 - y / 42))) / x
    return digamma, trigamma


@compiled
def misfit(squares: Floats, df: Floats, genes_by_df: Ints, prior_df: float, prior_squares: float) -> float:
    """The Kolmogorov-Smirnov statistic of the variances against the model, to about 0.001.

    A float's bits rise with its logarithm, so they bin the variances without a sort.
    """
    genes, total_df = 0, 0
    for own_df in range(1, len(genes_by_df)):
        genes += genes_by_df[own_df]
        total_df += own_df * genes_by_df[own_df]
    octaves = min(100.0, 24 * math.sqrt(2 * genes / total_df + 2 / prior_df))
    shift = math.ceil(math.log2(octaves * 2**23 / MISFIT_BINS))
    lowest = 0x3F800000 - (MISFIT_BINS // 2 << shift)
    counts = np.zeros(MISFIT_BINS, np.int32)
    inverse = np.float32(prior_df / prior_squares)
    for gene in range(len(squares)):
        if squares[gene] > 0:
            bits = np.float32(squares[gene] * inverse / df[gene]).view(np.int32)
            counts[min(max(int(bits - lowest) >> shift, 0), MISFIT_BINS - 1)] += 1
    nodes = np.empty(MISFIT_BINS // BINS_PER_NODE + 1)
    for node in range(len(nodes)):
        nodes[node] = math.log(np.int32(lowest + (node * BINS_PER_NODE << shift)).view(np.float32))
    masses = _expected_genes(nodes, genes_by_df, prior_df)
    excess = largest = 0.0
    for place in range(MISFIT_BINS):
        excess += counts[place] - masses[place // BINS_PER_NODE] / BINS_PER_NODE
        largest = max(largest, abs(excess))
    return largest / genes


@compiled
def _expected_genes(nodes: Floats, genes_by_df: Ints, prior_df: float) -> Floats:
    """How many genes the model puts between neighbouring logarithms of the variance ratio."""
    expected, density = np.zeros(len(nodes) - 1), np.empty(len(nodes) - 1)
    first = 1
    while first < len(genes_by_df):
        # Degrees of freedom within a fifth of each other give all but the same distribution.
        stop = min(int(first * 1.2) + 1, len(genes_by_df))
        genes, total_df = 0, 0
        for own_df in range(first, stop):
            genes += genes_by_df[own_df]
            total_df += own_df * genes_by_df[own_df]
        first = stop
        if genes:
            df, total = total_df / genes, 0.0
            for node in range(len(density)):
                middle = (nodes[node] + nodes[node + 1]) / 2
                tail = (df + prior_df) * math.log((prior_df + df * math.exp(middle)) / (prior_df + df))
                density[node] = math.exp((df * middle - tail) / 2) * (nodes[node + 1] - nodes[node])
                total += density[node]
            for node in range(len(density)):
                expected[node] += density[node] * genes / total
    return expected
