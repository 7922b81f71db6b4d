"""Guide sets over one or more cohorts: the kernels that the fan-out runs on blocks of sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from cohortrank.compute.arrays import Array, Floats, Ints
from cohortrank.compute.coca.association import (
    Background,
    CombinedAssociation,
    compute_association_p,
    measure_background,
)
from cohortrank.compute.coca.bootstrap import mean_without_each
from cohortrank.compute.coca.classic import coordinative_component
from cohortrank.compute.coca.fdr import estimate_list_fdr, estimate_member_fraction
from cohortrank.compute.coca.null import coherence_test
from cohortrank.compute.coca.ordering import (
    beaten_shares,
    normal_scores,
    others_above,
    rank_intervals,
    rank_type,
    ranks,
)
from cohortrank.compute.coca.scoring import Scores, score_set
from cohortrank.compute.coca.settings import Settings
from cohortrank.compute.coca.space import Space
from cohortrank.compute.fanout import Block, Partial

SETS_PER_BLOCK = 4
LEAST_WEIGHT = 0.01


@dataclass(frozen=True)
class Resampled:
    """A cohort that is ready for any guide set."""

    space: Space
    replicates: Partial
    places: Ints
    """Of its genes among those of all cohorts; ascending."""

    @cached_property
    def background(self) -> Background:
        return measure_background(self.space)


def guides_within(places: Ints, members: Ints, fewest: int) -> Ints | None:
    """Where a cohort has the members; None if they are too few, or leave too little background."""
    found = np.searchsorted(places, members).clip(max=len(places) - 1)
    guides = found[places[found] == members]
    return guides if fewest <= len(guides) <= len(places) // 2 else None


def cohort_weights(shares: Floats) -> tuple[float, Floats]:
    """A cohort's weight, from its guides' beaten shares, and its weight without each of the guides.

    The best weight for a normal score is the guides' shift in it. Chance's share is taken off first.
    """
    coherences = np.append(shares.mean(), mean_without_each(shares)).clip(0.01, 0.99)
    weights = np.maximum(np.sqrt(2) * ndtri(coherences) - len(shares) ** -0.5, LEAST_WEIGHT)
    return float(weights[0]), weights[1:]


class Consensus:
    """The weighted mean of cohorts' normal scores. Where a gene is not measured, it counts as average."""

    def __init__(self, genes: int, replicates: int = 0) -> None:
        self._sums = np.zeros((1 + replicates, genes), np.float32)
        self._weights = np.zeros(genes, np.float32)
        self._measured = np.zeros(genes, bool)

    def add(self, scores: Floats, places: Ints, weights: Floats) -> None:
        """`scores` has the same rows every time; `weights` has one entry for each gene of any cohort."""
        own = weights[places]
        for total, row in zip(self._sums, normal_scores(scores), strict=True):
            total[places] += row * own
        self._weights += weights
        self._measured[places] = True

    def result(self) -> tuple[Ints, Floats]:
        """The genes that some cohort measured, and their rows of scores."""
        places = np.flatnonzero(self._measured)
        return places, self._sums.take(places, axis=1) / self._weights[places]


@dataclass(frozen=True)
class Ranked:
    places: Ints
    """The genes that have scores."""
    scores: Floats
    replicates: Floats
    association_p: Floats
    by_cohort: Partial


def rank_set(members: Ints, genes: int, settings: Settings, cohorts: Sequence[Resampled]) -> Ranked | None:
    """None if no cohort can rank the set."""
    details: Partial = {
        "cohort_rank": np.zeros((len(cohorts), genes), rank_type(genes)),
        "cohort_coherence": np.full(len(cohorts), np.nan),
        "cohort_weight": np.zeros(len(cohorts)),
        "cohort_skipped": np.zeros(len(cohorts), np.int32),
        "objective_weight": np.full((len(cohorts), len(settings.parts)), np.nan, np.float32),
    }
    consensus = Consensus(genes, len(cohorts[0].replicates["counts"])) if len(cohorts) > 1 else None
    association = CombinedAssociation(genes)
    scores: Scores | None = None
    for number, cohort in enumerate(cohorts):
        guides = guides_within(cohort.places, members, settings.min_guides)
        if guides is None:
            continue
        scores = score_set(cohort.space, cohort.replicates, guides, settings)
        association_p = compute_association_p(cohort.space, cohort.background, guides)
        shares = beaten_shares(scores.genes, guides)
        weight, without_each = cohort_weights(shares)
        details["cohort_rank"][number, cohort.places] = ranks(scores.genes)
        details["cohort_coherence"][number] = shares.mean()
        details["cohort_weight"][number] = weight
        details["cohort_skipped"][number] = scores.skipped
        details["objective_weight"][number] = scores.weights
        if consensus:
            weights = np.full(genes, weight, np.float32)
            weights[cohort.places[guides]] = without_each
            consensus.add(np.vstack([scores.genes, scores.replicates]), cohort.places, weights)
            association.add_cohort(association_p, cohort.places, weight)
    if scores is None:
        return None
    details["cohort_weight"] /= details["cohort_weight"].sum()
    if consensus:
        places, rows = consensus.result()
        return Ranked(places, rows[0], rows[1:], association.compute_p(places), details)
    del details["cohort_rank"]
    return Ranked(cohorts[0].places, scores.genes, scores.replicates, association_p, details)


def rank_sets(
    block: Block, sets: Sequence[Ints], genes: int, settings: Settings, *cohorts: Resampled
) -> Partial:
    """Arrays with a row for each set. A gene that a set's cohorts lack has rank 0 and no score."""
    rows = [_describe(sets[number], genes, settings, cohorts) for number in block]
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def _describe(members: Ints, genes: int, settings: Settings, cohorts: Sequence[Resampled]) -> Partial:
    ranked = rank_set(members, genes, settings, cohorts)
    assert ranked is not None, "sets that no cohort can rank are set aside beforehand"
    is_guide = np.isin(ranked.places, members)
    ranking = ranks(ranked.scores)
    low, high, listed = rank_intervals(ranked.replicates, settings.shortlist)
    above = others_above(ranking, np.flatnonzero(is_guide))
    order = np.empty(len(ranking), np.intp)
    order[ranking - 1] = np.arange(len(ranking))
    new = order[~is_guide[order]]
    estimates = {"fdr": estimate_list_fdr(ranked.association_p[new])}
    if settings.coverage:
        estimates["member_fraction"] = estimate_member_fraction(is_guide[order], settings.coverage)
    by_gene = {name: np.full(genes, np.nan, np.float32) for name in estimates}
    for name, values in estimates.items():
        by_gene[name][ranked.places[new]] = values

    def spread(values: Array, absent: float) -> Array:
        whole = np.full(genes, absent, rank_type(genes) if values.dtype.kind == "i" else values.dtype)
        whole[ranked.places] = values
        return whole

    return {
        "score": spread(ranked.scores, np.nan),
        "rank": spread(ranking, 0),
        "guide": spread(is_guide, False),
        "rank_low": spread(np.minimum(low, ranking), 0),
        "rank_high": spread(np.maximum(high, ranking), 0),
        "top_frequency": spread(listed, np.nan),
        **by_gene,
        "coherence": np.asarray(1 - above.mean() / len(new)),
        "activity": np.concatenate([_activity(cohort, members, settings) for cohort in cohorts]),
        **ranked.by_cohort,
    }


def _activity(cohort: Resampled, members: Ints, settings: Settings) -> Floats:
    guides = guides_within(cohort.places, members, settings.min_guides)
    if guides is None:
        return np.full(len(cohort.space.axes), np.nan, np.float32)
    return cohort.space.activity(coordinative_component(cohort.space.rows.centred[guides]))


def compare_with_random_sets(
    space: Space, sets: Sequence[Ints], settings: Settings, draws: int, seed: int
) -> Partial:
    """Each set's p-value in one cohort, and its random sets' mean coherence. Sets are rows of its values."""
    outcomes = np.full((len(sets), 2), np.nan)
    for row, members in zip(outcomes, sets, strict=True):
        guides = guides_within(space.kept, members, settings.min_guides)
        if guides is not None:
            row[:] = coherence_test(space, guides, settings, draws, seed)
    return {"cohort_p": outcomes[:, 0], "cohort_expected": outcomes[:, 1]}
