"""How the classes differ within studies, gene by gene, from whichever studies measure the gene."""

from typing import NamedTuple

import numpy as np

from cohortrank.compute.arrays import Array, Bools, Floats, Ints
from cohortrank.compute.integration.moments import moments, ratio
from cohortrank.compute.missing import median
from cohortrank.compute.pvalues import benjamini_hochberg, f_tail

FEWEST_GENES, MOST_GENES = 25, 400
DISCOVERY_RATE = 0.25


class Effects(NamedTuple):
    """The fit of value / scale[study] = centre[study, gene] + effect[class, gene] + noise."""

    scale: Floats
    centre: Floats
    """Midway between the classes, whatever their sizes; NaN where the study lacks the gene."""
    effect: Floats
    variance: Floats
    """Within classes and studies; NaN if unknown."""
    strength: Floats
    """The sum of squares between classes over the gene's `padded` variance."""
    discovered: Bools


def padded(variance: Floats) -> Floats:
    """Each variance plus the median one: a gene that barely varies seldom works on another platform."""
    known = variance[variance > 0]
    typical = np.median(known) if len(known) else 1.0
    return np.asarray(np.where(np.isnan(variance), typical, variance) + typical)


def strongest(strength: Floats, discovered: Bools, count: int | None = None) -> Ints:
    """The genes to classify by: the strongest, and by default as many as were discovered, within limits."""
    count = count or min(max(int(discovered.sum()), FEWEST_GENES), MOST_GENES)
    bar = np.partition(strength, -count)[-count] if count < len(strength) else 0
    return np.flatnonzero((strength >= bar) & (strength > 0))


def typical_deviation(squares: Floats, df: Floats) -> Floats:
    """A standard deviation whose median over genes does not depend on the degrees of freedom."""
    df = np.where((df > 0) & (squares > 0), df, np.nan)
    return np.asarray(np.sqrt(squares / df / (1 - 2 / (9 * df)) ** 3))


def _study_scales(deviation: Floats) -> Floats:
    """Median polish, so that studies are compared on the genes that they share."""
    logs, by_study = np.log(deviation), np.zeros(len(deviation))
    for _ in range(3 if len(deviation) > 1 else 0):
        by_gene = moments(logs - by_study[:, None]).mean[0]
        by_study = np.nan_to_num(median(logs - by_gene, axis=1))
    return np.asarray(np.exp(by_study - by_study.mean()))


def class_effects(values: Floats, study: Ints, labels: Array) -> Effects:
    """Classes are in sorted order of `labels`."""
    names, label = np.unique(labels, return_inverse=True)
    studies, classes = int(study.max()) + 1, len(names)
    cells = moments(values, study * classes + label, studies * classes)
    count, mean, squares = (part.reshape(studies, classes, -1) for part in cells)
    df = np.maximum(count - 1, 0).sum(axis=1)
    scale = _study_scales(typical_deviation(squares.sum(axis=1), df))
    variance = ratio(scale**-2 @ squares.sum(axis=1), df.sum(axis=0))

    mean = np.where(count > 0, mean, 0) / scale[:, None, None]
    share = count / np.maximum(count.sum(axis=1, keepdims=True), 1)
    overall = (share * mean).sum(axis=1)
    excess = (count * (mean - overall[:, None])).sum(axis=0)
    effect = _solved(count, share, excess)
    centre = np.where(count.any(axis=1), overall - (share * effect).sum(axis=1), np.nan)

    between = np.maximum((effect * excess).sum(axis=0), 0)
    tested = max(classes - 1, 1)
    q = benjamini_hochberg(f_tail(ratio(between / tested, variance), tested, df.sum(axis=0)))
    return Effects(scale, centre, effect, variance, between / padded(variance), q <= DISCOVERY_RATE)


def _solved(count: Floats, share: Floats, excess: Floats) -> Floats:
    """Class effects that sum to zero, from the normal equations with the studies' means taken out."""
    classes = len(excess)
    if classes == 2:
        half = np.nan_to_num(ratio(excess[0], 2 * (count[:, 0] * share[:, 1]).sum(axis=0)))
        return np.array([half, -half])
    normal = -np.einsum("sag,sbg->gab", count, share)
    normal[:, range(classes), range(classes)] += count.sum(axis=0).T + 1e-6
    return np.asarray(np.linalg.solve(normal, excess.T[:, :, None])[:, :, 0].T)
