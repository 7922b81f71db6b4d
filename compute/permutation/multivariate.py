"""Korn's limits on the number and proportion of false discoveries, and the global test."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.fanout import Partial
from cohortrank.compute.jit import compiled
from cohortrank.compute.permutation.engine import Observed
from cohortrank.compute.permutation.evidence import Evidence
from cohortrank.compute.permutation.relabellings import Relabellings


@compiled
def _keep_sizes(scores: Floats, least: Floats, kept: Floats, counts: Ints) -> None:
    """Append to each relabelling's row of `kept` the sizes above its `least`."""
    for b in range(scores.shape[1]):
        count, bar = counts[b], least[b]
        row = kept[b]
        for gene in range(len(scores)):
            size = abs(scores[gene, b])
            # Writing always and advancing sometimes is quicker than a branch that cannot be predicted.
            row[np.uintp(count)] = size
            count += size > bar
        counts[b] = count


@compiled
def _count_reaching(largest: Floats, places: Ints, floors: Floats) -> Ints:
    counts = np.zeros(len(floors), np.int32)
    for rank in range(len(floors)):
        count, floor, place = np.int32(0), floors[rank], places[rank]
        for b in range(largest.shape[1]):
            count = np.int32(count + (largest[place, b] >= floor))
        counts[rank] = count
    return counts


class _Largest:
    """The `keep` largest sizes of each relabelling, in memory that does not grow with the genes."""

    def __init__(self, relabellings: int, keep: int) -> None:
        self.keep = keep
        self.kept = np.zeros((relabellings, 2 * keep + 1024), np.float32)
        self.counts = np.zeros(relabellings, np.intp)
        self.least = np.zeros(relabellings, np.float32)

    def add(self, scores: Floats) -> None:
        if self.counts.max() + len(scores) >= self.kept.shape[1]:
            self._discard_smallest()
        _keep_sizes(scores, self.least, self.kept, self.counts)

    def _discard_smallest(self) -> None:
        self.kept.partition(-self.keep, axis=1)
        self.least = self.kept[:, -self.keep].copy()
        self.kept[:, : self.keep] = self.kept[:, -self.keep :]
        self.kept[:, self.keep :] = 0
        self.counts[:] = self.keep

    def descending(self) -> Floats:
        """Place × relabelling."""
        self._discard_smallest()
        return np.ascontiguousarray(np.sort(self.kept[:, : self.keep], axis=1)[:, ::-1].T)


@dataclass(frozen=True, eq=False)
class FalseDiscoveryLimits:
    """For each rank, how often more null genes than allowed are as significant as the gene of that rank."""

    evidence: Evidence | None
    """None if all genes have the same degrees of freedom, when scores order as p-values do."""
    ranking: Ints
    """The genes, most significant first."""
    floors: Floats
    """By rank, as is `allowed`."""
    allowed: Ints
    """False discoveries allowed: by the limit on their number, and by that on their proportion."""

    @classmethod
    def against(cls, observed: Observed, number: int, proportion: float) -> FalseDiscoveryLimits:
        evidence = (
            Evidence.for_genes(observed) if np.any(observed.residual_df != observed.residual_df[0]) else None
        )
        ranking = np.lexsort((-np.abs(observed.score), observed.p))
        floors = evidence.of(observed.floor[:, None])[:, 0] if evidence else observed.floor.astype(np.float32)
        genes = len(ranking)
        by_proportion = np.floor(proportion * np.arange(1, genes + 1) + 1e-9).astype(np.intp)
        return cls(
            evidence, ranking, floors[ranking], np.stack([np.full(genes, min(number, genes)), by_proportion])
        )

    def start(self, relabellings: int) -> _Largest:
        return _Largest(relabellings, int(self.allowed.max()) + 1)

    def consume(self, state: _Largest, rows: slice, scores: Floats) -> None:
        state.add(self.evidence.of(scores, rows) if self.evidence else scores)

    def finish(self, state: _Largest) -> Partial:
        largest = state.descending()
        return {
            "limits": np.stack([_count_reaching(largest, places, self.floors) for places in self.allowed])
        }

    def p_values(self, counts: Partial, relabellings: Relabellings) -> Floats:
        """Per limit and gene: the chance that the list down to that gene breaks the limit."""
        by_rank = np.maximum.accumulate(relabellings.p_values(counts["limits"]), axis=1)
        return by_rank[:, np.argsort(self.ranking)]


@compiled
def _count_significant(scores: Floats, critical: Floats, counts: Ints) -> None:
    for gene in range(len(scores)):
        bar = critical[gene]
        for b in range(len(counts)):
            counts[b] += np.int32(abs(scores[gene, b]) >= bar)


@dataclass(frozen=True, eq=False)
class GlobalTest:
    """Whether more genes are significant at a threshold than relabellings give."""

    critical: Floats
    significant: int

    @classmethod
    def against(cls, observed: Observed, threshold: float) -> GlobalTest:
        df, of_gene = np.unique(observed.residual_df, return_inverse=True)
        critical = special.fdtri(observed.tested_df, np.minimum(df, 1e9), 1 - threshold)[of_gene]
        return cls(critical.astype(np.float32), int(np.sum(np.abs(observed.score) >= critical)))

    def start(self, relabellings: int) -> Ints:
        return np.zeros(relabellings, np.int32)

    def consume(self, state: Ints, rows: slice, scores: Floats) -> None:
        _count_significant(scores, self.critical[rows], state)

    def finish(self, state: Ints) -> Partial:
        return {"global": np.asarray(np.sum(state >= self.significant))}

    @staticmethod
    def p_value(counts: Partial, relabellings: Relabellings) -> float:
        return float(relabellings.p_values(counts["global"]))
