"""Finding the same specimen twice, within a cohort or across two."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.missing import mean, median

Values = NDArray[np.float32]

LEAST_GENES = 10
"""With fewer, even equal profiles could be chance."""
IDENTICAL, CERTAIN, POSSIBLE = 0.9999, 0.9, 0.7
GAP = 0.45
"""How far a match must stand above the next best, in Fisher's z."""
_GENES_TO_CENTRE, _SAMPLES_TO_CENTRE = 50, 10
MIN_PROFILE_SAMPLES, MIN_PROFILE_SAMPLES_WITHIN = 3, 5
"""With fewer samples in a cohort, no other pair shows how alike its distinct specimens are."""
_RAW_THRESHOLDS = ((0.98, 1.5), (0.995, 0.8))
"""Correlation and gap, either of which marks a copy in a small cohort. Within a cohort, only the first."""
_CONTRAST_CORRELATION, _CONTRAST_GAP = 0.85, 0.9
_CONTRAST_CANDIDATES = 3
_MOST_COPIES, _COPIES = 3, 0.95
_BLOCK = 1024
# A sketch has fewer genes, so its thresholds are well below those of the search itself.
_SKETCH_LEAST_GENES, _SKETCH_IDENTICAL, _SKETCH_POSSIBLE, _SKETCH_GAP = 150, 0.99, 0.5, 0.2
_SKETCH_SLACK = 0.6


@dataclass(frozen=True)
class Match:
    first: int
    second: int
    correlation: float
    is_identical: bool


def _unit_columns(values: Values) -> Values:
    centred = np.nan_to_num(values - mean(values, axis=0).astype(np.float32))
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=0), np.float32(1e-12)))


def individuality(values: Values) -> Values:
    """What sets each sample apart in its cohort, as unit columns free of the platform's probe effects."""
    levelled = values - median(values, axis=0)
    centred = levelled - mean(levelled, axis=1)[:, None]
    spread = np.sqrt(mean(centred**2, axis=1))
    return _unit_columns((centred / np.where(spread > 1e-6, spread, np.inf)[:, None]).astype(np.float32))


def _standing_out(first: Values, second: Values, within: bool) -> dict[tuple[int, int], float]:
    """For each column of `first`, the columns of `second` that resemble it far more than all the rest do."""
    found = {}
    for start in range(0, first.shape[1], _BLOCK):
        block = first[:, start : start + _BLOCK].T @ second
        if within:
            np.fill_diagonal(block[:, start:], -1)
        for row in np.flatnonzero(block.max(axis=1) >= POSSIBLE):
            nearest = np.argsort(-block[row], kind="stable")[: _MOST_COPIES + 1]
            correlations = block[row, nearest]
            gaps = -np.diff(np.arctanh(np.clip(correlations, 0, IDENTICAL)))
            # A few alike samples may be a rare subtype; only very alike ones are copies.
            cuts = np.flatnonzero(
                (gaps >= GAP) & ((correlations[:-1] >= _COPIES) | (np.arange(len(gaps)) == 0))
            )
            for column in nearest[: cuts[-1] + 1 if len(cuts) else 0]:
                found[start + int(row), int(column)] = min(1.0, float(block[row, column]))
    return found


def _identical(first: Values, second: Values) -> dict[tuple[int, int], float]:
    """Each column of `second` with the earliest of `first` that equals it up to scale and shift."""
    first, second = _unit_columns(first), _unit_columns(second)
    found = {}
    for start in range(0, second.shape[1], _BLOCK):
        block = second[:, start : start + _BLOCK].T @ first
        for row, column in enumerate((block >= IDENTICAL).argmax(axis=1)):
            if block[row, column] >= IDENTICAL:
                found[int(column), start + row] = min(1.0, float(block[row, column]))
    return found


def _compute_gap(correlation: ArrayLike, runner_up: ArrayLike) -> Floats:
    """In Fisher's z."""
    best, second = (np.arctanh(np.clip(value, 0, IDENTICAL)) for value in (correlation, runner_up))
    return np.asarray(best - second)


def _match_raw_profiles(first: Values, second: Values, slack: float) -> dict[tuple[int, int], float]:
    """Pairs that are far closer than either is to any other sample of the two cohorts."""
    first_count, unit = first.shape[1], _unit_columns(np.hstack([first, second]))
    across = unit[:, :first_count].T @ unit[:, first_count:]
    matches = {}
    for row, column in np.argwhere(across >= 1 - (1 - _RAW_THRESHOLDS[0][0]) / slack).tolist():
        pair = [row, first_count + column]
        runner_up = np.delete(unit[:, pair].T @ unit, pair, axis=1).max()
        correlation, gap = float(across[row, column]), _compute_gap(across[row, column], runner_up)
        if any(correlation >= 1 - (1 - low) / slack and gap >= slack * wide for low, wide in _RAW_THRESHOLDS):
            matches[row, column] = min(1.0, correlation)
    return matches


def _match_contrasts(small: Floats, other: Floats, slack: float) -> dict[tuple[int, int], float]:
    """Two shared samples differ in the same way in both cohorts, whatever was added to each gene.

    Replacing any of the four samples must spoil the match, which rules out a shared class difference.
    """
    small, other = (np.nan_to_num(values - mean(values, axis=1)[:, None]) for values in (small, other))
    spread = np.sqrt((small**2).mean(axis=1) + (other**2).mean(axis=1))[:, None]
    small, other = (values / np.where(spread > 1e-6, spread, np.inf) for values in (small, other))
    small, other = small - small.mean(axis=0), other - other.mean(axis=0)
    nearest = np.argsort(-small.T @ _unit_columns(other.astype(np.float32)), axis=1, kind="stable")[
        :, :_CONTRAST_CANDIDATES
    ]
    candidates = np.unique(nearest)
    other = other[:, candidates]

    def compute_lengths(values: Floats) -> Floats:
        gram = values.T @ values
        squares = np.diag(gram)[:, None] + np.diag(gram) - 2 * gram
        return np.sqrt(np.where(squares > 1e-6 * gram.max(), squares, np.inf))

    products = small.T @ other
    differences = products[:, None] - products
    # Indexed by two samples of `small` and then their two candidates in `other`.
    correlations = (differences[..., None] - differences[:, :, None]) / compute_lengths(other)
    correlations /= compute_lengths(small)[:, :, None, None]
    matches: dict[tuple[int, int], float] = {}
    for index in np.argwhere(correlations >= 1 - (1 - _CONTRAST_CORRELATION) / slack).tolist():
        correlation = float(correlations[*index])
        alternatives = [
            np.moveaxis(correlations, axis, -1)[tuple(np.delete(index, axis))] for axis in range(len(index))
        ]
        runner_up = max(np.delete(row, kept).max() for row, kept in zip(alternatives, index, strict=True))
        if _compute_gap(correlation, runner_up) >= slack * _CONTRAST_GAP:
            pair = index[0], int(candidates[index[2]])
            matches[pair] = min(1.0, max(correlation, matches.get(pair, 0)))
    return matches


def _match_small_cohorts(first: Values, second: Values, slack: float = 1) -> dict[tuple[int, int], float]:
    """For cohorts too small to standardise genes in. A `slack` below 1 lowers every threshold."""
    if first.shape[1] > second.shape[1]:
        return {(i, j): r for (j, i), r in _match_small_cohorts(second, first, slack).items()}
    return _match_contrasts(first, second, slack) | _match_raw_profiles(first, second, slack)


def _match_within_small_cohort(values: Values) -> dict[tuple[int, int], float]:
    """The few pairs that are far closer than all others. Many such pairs are a design with two replicates."""
    unit = _unit_columns(values)
    rows, columns = np.triu_indices(values.shape[1], 1)
    correlations = (unit.T @ unit)[rows, columns]
    closest = np.argsort(-correlations, kind="stable")[: values.shape[1] // 3 + 1]
    best, runner_up = correlations[closest[:-1]], correlations[closest[1:]]
    min_correlation, min_gap = _RAW_THRESHOLDS[0]
    cuts = np.flatnonzero((best >= min_correlation) & (_compute_gap(best, runner_up) >= min_gap))
    copies = closest[: cuts.max(initial=-1) + 1]
    return {(int(rows[pair]), int(columns[pair])): min(1.0, float(correlations[pair])) for pair in copies}


def can_match_profiles(gene_count: int, *sample_counts: int) -> bool:
    """Whether `find_matches` finds more than identical values, within one cohort or across two."""
    min_samples = MIN_PROFILE_SAMPLES if len(sample_counts) > 1 else MIN_PROFILE_SAMPLES_WITHIN
    return gene_count >= _GENES_TO_CENTRE and min(sample_counts) >= min_samples


class Sketch:
    """A cohort on a small panel of genes, which cheaply rules out most cohorts as sharing a sample."""

    def __init__(self, values: Values, rows: Ints, panel_size: int) -> None:
        """`rows` places the cohort's genes in the panel."""
        self._measured = np.zeros(panel_size, np.float32)
        self._measured[rows] = 1
        self._views = np.zeros((2, panel_size, values.shape[1]), np.float32)
        self._norms = np.linalg.norm(np.nan_to_num(values - mean(values, axis=0)), axis=0).astype(np.float32)
        if len(rows) >= _SKETCH_LEAST_GENES:
            self._views[:, rows] = _unit_columns(values), individuality(values)

    def _moments(self, shared: Values) -> tuple[Values, Values]:
        sums = shared @ self._views / np.sqrt(shared.sum())
        return sums, np.sqrt(np.maximum(shared @ self._views**2 - sums**2, np.float32(1e-12)))

    def may_match(self, other: Sketch) -> bool:
        """True also when they share too little of the panel to tell."""
        shared = self._measured * other._measured
        if shared.sum() < _SKETCH_LEAST_GENES:
            return True
        (sums, norms), (other_sums, other_norms) = self._moments(shared), other._moments(shared)
        products = self._views.mT @ other._views - sums[:, :, None] * other_sums[:, None]
        plain, individual = products / (norms[:, :, None] * other_norms[:, None])
        if plain.max() >= _SKETCH_IDENTICAL:
            return True
        if min(individual.shape) < _SAMPLES_TO_CENTRE:
            profiles = [sketch._views[0, shared > 0] * sketch._norms for sketch in (self, other)]
            is_searchable = can_match_profiles(len(profiles[0]), *individual.shape)
            return is_searchable and bool(_match_small_cohorts(profiles[0], profiles[1], _SKETCH_SLACK))
        alike = np.sort(individual[individual.max(axis=1) >= _SKETCH_POSSIBLE])
        best, beyond_copies = np.arctanh(np.clip(alike[:, [-1, -1 - _MOST_COPIES]], 0, IDENTICAL)).T
        return bool((best - beyond_copies >= _SKETCH_GAP).any())


def find_matches(first: Values, second: Values | None = None) -> list[Match]:
    """Pairs of samples that are one specimen. The matrices are genes × samples, with the same genes."""
    within, second = second is None, first if second is None else second
    if len(first) < LEAST_GENES:
        return []
    matches = {pair: Match(*pair, r, True) for pair, r in _identical(first, second).items()}
    if not within:
        matches |= {(i, j): Match(i, j, r, True) for (j, i), r in _identical(second, first).items()}
    sample_counts = [first.shape[1]] if within else [first.shape[1], second.shape[1]]
    if not can_match_profiles(len(first), *sample_counts):
        similar = {}
    elif min(sample_counts) < _SAMPLES_TO_CENTRE:
        similar = _match_within_small_cohort(first) if within else _match_small_cohorts(first, second)
    else:
        left = individuality(first)
        right = left if within else individuality(second)
        forwards = _standing_out(left, right, within)
        backwards = forwards if within else _standing_out(right, left, within)
        similar = {(i, j): correlation for (i, j), correlation in forwards.items() if (j, i) in backwards}
    for pair, correlation in similar.items():
        matches.setdefault(pair, Match(*pair, correlation, False))
    return [matches[i, j] for i, j in sorted(matches) if i < j or not within]


def score_subject_overlap(first: Values, second: Values, rows: Ints, columns: Ints) -> float:
    """How far the subjects `rows` of `first` resemble the subjects `columns` of `second`, as a z-score.

    Both are genes × subjects, without class means. All other pairs of subjects give the null distribution.
    """
    correlations = individuality(first).T @ individuality(second)
    is_other = np.ones(correlations.shape, bool)
    is_other[rows, columns] = False
    excess = correlations[rows, columns].mean() - correlations[is_other].mean()
    return float(excess * np.sqrt(len(rows)) / max(correlations[is_other].std(), 1e-6))
