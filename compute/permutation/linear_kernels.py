"""The fused loops of the linear statistics. Inner loops run over relabellings, and vectorise."""

import numpy as np

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.jit import compiled

LEAST_INFORMATION = 2e-5
"""A design column of which less than this is observed counts as not observed at all."""


Centred = tuple[Floats, Floats, Floats, Ints, Ints, Floats]


def centre(values: Floats, strata: Ints, has_mean: bool) -> Centred:
    """Centre each gene within strata and list its missing samples, stratum by stratum.

    Also returns each gene's largest absolute value and the values that centring leaves free. The last gap
    of a stratum carries the weight 1 / (values present there); the other gaps carry 0.
    """
    # Sorting stays out of the compiled part, where it would add seconds to a first run.
    by_stratum, bounds = np.argsort(strata, kind="stable"), np.append(0, np.bincount(strata).cumsum())
    return _centre(values, strata, by_stratum, bounds, int(np.isnan(values).sum()), has_mean)


@compiled
def _centre(
    values: Floats, strata: Ints, by_stratum: Ints, bounds: Ints, missing: int, has_mean: bool
) -> Centred:
    genes, samples = values.shape
    centred = np.empty((genes, samples))
    peak, free = np.zeros(genes), np.zeros(genes)
    gap_starts = np.zeros(genes + 1, np.intp)
    gap_samples = np.empty(missing, np.intp)
    gap_weights = np.zeros(len(gap_samples))
    means = np.zeros(len(bounds) - 1)
    gaps = 0
    for gene in range(genes):
        largest = 0.0
        for stratum in range(len(means)):
            total, gaps_before = 0.0, gaps
            for place in range(bounds[stratum], bounds[stratum + 1]):
                value = values[gene, by_stratum[place]]
                if value == value:
                    total += value
                    largest = max(largest, abs(value))
                else:
                    gap_samples[gaps] = by_stratum[place]
                    gaps += 1
            present = bounds[stratum + 1] - bounds[stratum] - (gaps - gaps_before)
            free[gene] += present
            if has_mean and present:
                means[stratum] = total / present
                free[gene] -= 1
                if gaps > gaps_before:
                    gap_weights[gaps - 1] = 1 / present
        for sample in range(samples):
            value = values[gene, sample]
            centred[gene, sample] = value - means[strata[sample]] if value == value else 0.0
        peak[gene], gap_starts[gene + 1] = largest, gaps
    return centred, peak, free, gap_starts, gap_samples, gap_weights


@compiled
def allow_for_gaps(
    coordinates: Floats,
    information: Floats,
    design: Floats,
    gap_starts: Ints,
    gap_samples: Ints,
    gap_weights: Floats,
    covariate_count: int,
) -> None:
    """Turn products with the design into coordinates along what each gene observes of it, in place.

    The observed design's cross-products are the identity, less the missing rows' own and the shift that
    they leave in their stratum's mean. Its Cholesky factor makes the columns orthonormal again. Of the first
    `covariate_count` columns, one that a gene does not observe is dropped; any other makes it untestable.
    """
    columns, _, width = design.shape
    gram = np.empty((columns, columns, width), design.dtype)
    shift = np.empty((columns, width), design.dtype)
    least, lost = design.dtype.type(LEAST_INFORMATION), design.dtype.type(np.nan)
    dropped = design.dtype.type(np.inf)
    for gene in range(coordinates.shape[1]):
        if gap_starts[gene] == gap_starts[gene + 1]:
            continue
        for a in range(columns):
            shift[a, :] = 0
            for c in range(a + 1):
                gram[a, c, :] = a == c
        for gap in range(gap_starts[gene], gap_starts[gene + 1]):
            sample, weight = gap_samples[gap], gap_weights[gap]
            for a in range(columns):
                for b in range(width):
                    row = design[a, sample, b]
                    shift[a, b] += row
                    gram[a, a, b] -= row * row
                for c in range(a):
                    for b in range(width):
                        gram[a, c, b] -= design[a, sample, b] * design[c, sample, b]
            if weight:
                for a in range(columns):
                    for c in range(a + 1):
                        for b in range(width):
                            gram[a, c, b] -= weight * shift[a, b] * shift[c, b]
                shift[:, :] = 0
        for a in range(columns):
            unobserved = dropped if a < covariate_count else lost
            for b in range(width):
                pivot = gram[a, a, b] if gram[a, a, b] > least else unobserved
                information[gene, b] = pivot
                shift[a, b] = design.dtype.type(1) / np.sqrt(pivot)
            for b in range(width):
                coordinates[a, gene, b] *= shift[a, b]
            for c in range(a + 1, columns):
                for b in range(width):
                    gram[c, a, b] *= shift[a, b]
                    coordinates[c, gene, b] -= gram[c, a, b] * coordinates[a, gene, b]
                for d in range(a + 1, c + 1):
                    for b in range(width):
                        gram[c, d, b] -= gram[c, a, b] * gram[d, a, b]


@compiled
def scores(
    coordinates: Floats, information: Floats, tested: int, ceilings: Floats, df: Floats, fudges: Floats
) -> Floats:
    """Signed squared statistics, written over the last plane of `coordinates`.

    The last `tested` planes are the tested columns. `ceilings` is the sum of squares that there is to
    explain, the prior's included.
    """
    columns, genes, width = coordinates.shape
    number = coordinates.dtype.type
    smallest = number(1e-14)
    explained: Floats = coordinates[columns - 1]
    left = np.empty(width, coordinates.dtype)
    for gene in range(genes):
        ceiling, gain, fudge = ceilings[gene], df[gene] / number(tested), fudges[gene]
        if columns == 1 and not fudge:
            for b in range(width):
                along = explained[gene, b]
                rest = ceiling - along * along
                explained[gene, b] = gain * along * abs(along) / (smallest if rest < smallest else rest)
            continue
        for b in range(width):
            along = explained[gene, b]
            left[b] = ceiling - along * along
            explained[gene, b] = along * (abs(along) if tested == 1 else along)
        for a in range(columns - 1):
            counts = number(a >= columns - tested)
            for b in range(width):
                square = coordinates[a, gene, b] ** 2
                left[b] -= square
                explained[gene, b] += counts * square
        for b in range(width):
            left[b] = smallest if left[b] < smallest else left[b]
        if fudge:
            observed = information[gene if len(information) > 1 else 0]
            for b in range(width):
                left[b] = (np.sqrt(left[b]) + fudge * np.sqrt(df[gene] * observed[b])) ** 2
        for b in range(width):
            explained[gene, b] *= gain / left[b]
    return explained
