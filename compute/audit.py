"""The measures behind the audit. Matrices are genes × samples and may have missing values."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cohortrank.compute.arrays import Floats
from cohortrank.compute.missing import mean, median

PERCENTILES = (5, 25, 50, 75, 95)
_MAD_TO_SD = 1.4826


def percentiles(values: Floats) -> Floats:
    """Samples × `PERCENTILES`, each the nearest value present."""
    ordered = np.sort(values, axis=0)
    last = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)
    places = np.rint(np.outer(PERCENTILES, last) / 100).astype(np.intp)
    return np.take_along_axis(ordered, places, axis=0).T


def variances(values: Floats) -> Floats:
    """Of each gene; 0 for one that lacks over half its values, which says little about any sample."""
    spread = mean((values - mean(values, axis=1)[:, None]) ** 2, axis=1)
    return np.where(2 * np.isnan(values).sum(axis=1) > values.shape[1], 0.0, spread)


def is_centred(values: Floats, tolerance: float = 0.2) -> bool:
    """Whether most genes have a mean or median within `tolerance` standard errors of zero."""
    spread = np.sqrt(variances(values))
    values, spread = values[spread > 0], spread[spread > 0]
    # Sparse abundances have medians of zero too, but centring leaves values on both sides of it.
    if not len(values) or (values < 0).any(axis=1).mean() < 0.75:
        return False
    offset = min(np.median(np.abs(centre(values, axis=1)) / spread) for centre in (mean, median))
    return bool(offset < tolerance / np.sqrt(values.shape[1]))


def mean_correlation(values: Floats) -> float:
    """Between samples, over all pairs."""
    centred = np.nan_to_num(values - mean(values, axis=0))
    lengths = np.linalg.norm(centred, axis=0)
    unit = centred[:, lengths > 0] / lengths[lengths > 0]
    count = unit.shape[1]
    return float(((unit.sum(axis=1) ** 2).sum() - count) / (count * (count - 1))) if count > 1 else np.nan


def outlyingness(values: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Each sample's distance from the median profile over the typical one, and which are outliers.

    An outlier is four robust standard deviations out on the log scale, and 1.5 times as far as is typical.
    """
    distance = mean(np.abs(values - median(values, axis=1)[:, None]), axis=0)
    typical = median(distance, axis=0)
    if values.shape[1] < 5 or not typical > 0:
        return np.full(len(distance), np.nan), np.zeros(len(distance), bool)
    logs = np.log(np.maximum(distance / typical, 1e-12))
    return distance / typical, logs > max(np.log(1.5), 4 * _MAD_TO_SD * median(np.abs(logs), axis=0))


def principal_components(values: Floats) -> tuple[Floats, Floats]:
    """The samples' scores on the first two components, and the share of variance on each."""
    from scipy.linalg import eigh

    centred = np.nan_to_num(values - mean(values, axis=1)[:, None])
    scores, shares = np.zeros((values.shape[1], 2)), np.zeros(2)
    total, size = (centred**2).sum(), min(centred.shape)
    if total > 0:
        is_tall = len(centred) > size
        gram = centred.T @ centred if is_tall else centred @ centred.T
        energies, vectors = eigh(gram, subset_by_index=(max(0, size - 2), size - 1))
        energies, vectors = np.maximum(energies[::-1], 0), vectors[:, ::-1]
        found = vectors * np.sqrt(energies) if is_tall else centred.T @ vectors
        # An eigenvector's sign is arbitrary.
        found *= np.sign(found[np.abs(found).argmax(axis=0), np.arange(len(energies))])
        scores[:, : len(energies)], shares[: len(energies)] = found, energies / total
    return scores, shares


@dataclass(frozen=True)
class Association:
    strength: float
    """Cramér's V."""
    p: float
    is_complete: bool
    """Every group holds one class only, so the two effects cannot be told apart."""


def association(table: NDArray[np.integer]) -> Association:
    """Between groups (rows) and classes (columns). There must be two of each, none empty."""
    from scipy.special import chdtrc

    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    statistic = ((table - expected) ** 2 / expected).sum()
    rows, columns = table.shape
    return Association(
        float(np.sqrt(statistic / table.sum() / (min(rows, columns) - 1))),
        float(chdtrc((rows - 1) * (columns - 1), statistic)),
        bool(((table > 0).sum(axis=1) == 1).all()),
    )
