"""Set statistics that are computed from the genes' scores, as one reducer on the permutation engine."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.fanout import Block, Partial
from cohortrank.compute.jit import compiled
from cohortrank.compute.permutation.engine import TILE_GENES, Observed, spans, store_roots
from cohortrank.compute.permutation.evidence import Evidence
from cohortrank.compute.permutation.relabellings import Relabellings
from cohortrank.compute.sorting import descending

Method = Literal["maxmean", "gsea", "ls", "ks"]

FEWEST_SETS_AS_BACKGROUND = 20
RELABELLINGS_AT_ONCE = 64
"""Sorting needs several copies of their scores."""


def is_own_background(members: sparse.csr_array) -> bool:
    """A collection's genes are the fair background for its sets; but a few sets only meet themselves."""
    return len(members.indptr) - 1 >= FEWEST_SETS_AS_BACKGROUND


@compiled
def _part_sums(
    scores: Floats, starts: Ints, sets: Ints, set_count: int, uses: Floats
) -> tuple[Floats, Floats]:
    """Of the statistics' positive and negative parts: each set's sums, and the genes' two moments."""
    width = scores.shape[1]
    sums, moments = np.zeros((2, set_count, width), np.float32), np.zeros((2, 2, width))
    part, zero = np.empty(width, np.float32), np.float32(0)
    for gene in range(len(scores)):
        weight = uses[gene]
        for side in range(2 if weight else 0):
            sign = np.float32(1 - 2 * side)
            for b in range(width):
                square = sign * scores[gene, b] if sign * scores[gene, b] > zero else zero
                part[b] = np.sqrt(square)
            for b in range(width):
                moments[0, side, b] += weight * part[b]
                moments[1, side, b] += weight * part[b] * part[b]
            for member in range(starts[gene], starts[gene + 1]):
                total = sums[side, sets[member]]
                for b in range(width):
                    total[b] += part[b]
    return sums, moments


@compiled
def _running_sums(z: Floats, orders: Ints, starts: Ints, sets: Ints, totals: Floats, sizes: Floats) -> Floats:
    """GSEA's enrichment scores. One walk down each ranking moves every set on, so no set is sorted."""
    relabellings, genes = z.shape
    scores = np.empty((relabellings, len(sizes)), np.float32)
    # Per set: its sum if no gene had been a miss, the two rates, and the highest and lowest sum.
    state = np.empty((len(sizes), 8), np.float32)
    for b in range(relabellings):
        for s in range(len(sizes)):
            state[s, 0] = state[s, 3] = state[s, 4] = 0
            state[s, 1], state[s, 2] = 1 / totals[b, s], 1 / max(genes - sizes[s], 1)
        for place in range(genes):
            gene = orders[b, place]
            weight, passed = abs(z[b, gene]), np.float32(place)
            for member in range(starts[gene], starts[gene + 1]):
                s = sets[member]
                before, gain = state[s, 0] - passed * state[s, 2], weight * state[s, 1]
                state[s, 0] += gain + state[s, 2]
                state[s, 3] = max(state[s, 3], before + gain)
                state[s, 4] = min(state[s, 4], before)
        for s in range(len(sizes)):
            scores[b, s] = state[s, 3] if state[s, 3] > -state[s, 4] else state[s, 4]
    return scores


@compiled
def _largest_excess(p: Floats, orders: Ints, starts: Ints, sets: Ints, sizes: Floats) -> Floats:
    """max(i/k − p(i)) of each set, in one walk up the p-values."""
    scores = np.zeros((len(p), len(sizes)), np.float32)
    steps, reached = 1 / sizes, np.empty(len(sizes))
    for b in range(len(p)):
        reached[:] = 0
        for gene in orders[b]:
            for member in range(starts[gene], starts[gene + 1]):
                s = sets[member]
                reached[s] += steps[s]
                scores[b, s] = max(scores[b, s], np.float32(reached[s] - p[b, gene]))
    return scores


@dataclass(frozen=True, eq=False)
class SetScorer:
    """Each method takes genes × relabellings and returns sets × relabellings."""

    members: sparse.csr_array
    """Sets × genes: 1 for a member."""

    @cached_property
    def _background(self) -> Floats:
        """How often each gene counts in restandardising: once per membership, or once."""
        uses = np.diff(self._sets_of_genes[0]).astype(float)
        return uses if is_own_background(self.members) else np.ones_like(uses)

    @cached_property
    def sizes(self) -> Floats:
        return np.diff(self.members.indptr).astype(np.float32)

    @cached_property
    def _sets_of_genes(self) -> tuple[Ints, Ints]:
        by_gene = self.members.tocsc()
        return by_gene.indptr.astype(np.uint32), by_gene.indices.astype(np.uint32)

    def mean(self, values: Floats) -> Floats:
        means: Floats = self.members @ values / self.sizes[:, None]
        return means

    def maxmean(self, scores: Floats) -> Floats:
        """Efron and Tibshirani's, restandardised."""
        sums, (totals, squares) = _part_sums(scores, *self._sets_of_genes, len(self.sizes), self._background)
        count = self._background.sum()
        centre = totals[:, None] / count
        variance = (squares[:, None] - count * centre**2) / (count - 1)
        up, down = (sums / self.sizes[:, None] - centre) / np.sqrt(np.where(variance > 0, variance, np.inf))
        # An F statistic has no negative part.
        larger: Floats = np.where((down > up) & (squares[1] > 0), -down, up)
        return larger

    def gsea(self, scores: Floats) -> Floats:
        z = np.empty(scores.shape[::-1], np.float32)
        for rows in spans(len(scores), TILE_GENES):
            store_roots(scores[rows], z, rows.start)
        totals = _part_sums(scores, *self._sets_of_genes, len(self.sizes), self._background)[0].sum(axis=0)
        totals = np.ascontiguousarray(np.maximum(totals, 1e-30).T)
        return _running_sums(z, descending(z), *self._sets_of_genes, totals, self.sizes).T

    def ks(self, evidence: Floats) -> Floats:
        starts, sets = self._sets_of_genes
        used = np.flatnonzero(np.diff(starts))
        evidence = np.ascontiguousarray(evidence[used].T)
        starts = np.append(starts[used], starts[-1])
        return _largest_excess(np.exp(-evidence), descending(evidence), starts, sets, self.sizes).T


@dataclass(frozen=True, eq=False)
class SetTests:
    """Counts the relabellings under which each set scores as it was observed to, or beyond."""

    scorer: SetScorer
    methods: tuple[Method, ...]
    evidence: Evidence
    gene_scores: Floats

    @classmethod
    def against(cls, observed: Observed, members: sparse.csr_array, methods: tuple[Method, ...]) -> SetTests:
        scores = observed.score.astype(np.float32)[:, None]
        return cls(SetScorer(members), methods, Evidence.for_genes(observed), scores)

    @cached_property
    def observed(self) -> dict[Method, Floats]:
        return {method: scores[:, 0] for method, scores in self._set_scores(self.gene_scores).items()}

    def _set_scores(self, scores: Floats) -> dict[Method, Floats]:
        signed: dict[Method, Callable[[Floats], Floats]] = {
            "maxmean": self.scorer.maxmean,
            "gsea": self.scorer.gsea,
        }
        found = {method: score(scores) for method, score in signed.items() if method in self.methods}
        return found | (
            self._from_evidence(self.scorer, self.evidence.of(scores))
            if {"ls", "ks"} & {*self.methods}
            else {}
        )

    def _from_evidence(self, scorer: SetScorer, evidence: Floats) -> dict[Method, Floats]:
        found: dict[Method, Floats] = {"ls": scorer.mean(evidence)} if "ls" in self.methods else {}
        return found | ({"ks": scorer.ks(evidence)} if "ks" in self.methods else {})

    def start(self, relabellings: int) -> Floats:
        return np.empty((len(self.gene_scores), relabellings), np.float32)

    def consume(self, state: Floats, rows: slice, scores: Floats) -> None:
        state[rows] = scores

    def finish(self, state: Floats) -> Partial:
        parts = spans(state.shape[1], RELABELLINGS_AT_ONCE)
        nulls = [self._set_scores(np.ascontiguousarray(state[:, some])) for some in parts]
        return {method: self._tally(method, np.hstack([own[method] for own in nulls])) for method in nulls[0]}

    def _tally(self, method: Method, null: Floats) -> Floats:
        """Per set: null scores at least as large in size, as high, as low, of the same sign; their sum."""
        observed = self.observed[method][:, None]
        slack = 2e-5 * (1 + np.abs(observed))
        same_sign = (null >= 0) == (observed >= 0)
        tallies = np.abs(null) >= np.abs(observed) - slack, null >= observed - slack, null <= observed + slack
        return np.stack([part.sum(axis=1, dtype=float) for part in (*tallies, same_sign, null * same_sign)])

    def columns(self, counts: Partial, relabellings: Relabellings) -> dict[str, Floats]:
        columns = dict[str, Floats]()
        for method in self.methods:
            observed = self.observed[method]
            # A complete list of relabellings holds the observed one, however near ties were rounded.
            size, high, low, same_sign = np.maximum(counts[method][:4], relabellings.exhaustive)
            columns |= {method: observed, f"p_{method}": relabellings.p_values(size)}
            if method == "maxmean":
                columns |= {"p_maxmean_up": relabellings.p_values(high)}
                columns |= {"p_maxmean_down": relabellings.p_values(low)}
            if method == "gsea":
                beyond = np.minimum(np.where(observed >= 0, high, low), same_sign)
                null_sum = np.abs(counts[method][4])
                columns["p_gsea"] = relabellings.p_values(beyond, same_sign)
                columns["gsea_normalised"] = observed * same_sign / np.where(null_sum, null_sum, np.nan)
        return columns

    def against_random_sets(self, block: Block) -> Partial:
        """LS and KS with the genes' p-values dealt out again, which makes every set a random one."""
        evidence = self.evidence.of(self.gene_scores)[:, 0]
        used = np.unique(self.scorer.members.indices)
        dealt, rng = np.empty((len(used), len(block)), np.float32), block.stream()
        for column in dealt.T:
            column[:] = rng.choice(evidence, len(used), replace=False)
        nulls = self._from_evidence(SetScorer(self.scorer.members[:, used]), dealt)
        return {method: self._tally(method, null)[0] for method, null in nulls.items()}


def enrichment_curve(z: Floats, is_member: Floats) -> tuple[Ints, Floats]:
    """The running sum's corners, from the highest score to the lowest: places and heights."""
    order = np.argsort(-z, kind="stable")
    hits = is_member[order] > 0
    gains = np.abs(z[order]) * hits
    steps = np.where(hits, gains / max(gains.sum(), 1e-30), -1 / max(int(np.sum(~hits)), 1))
    places = np.unique(np.concatenate([[0, len(z)], np.flatnonzero(hits), np.flatnonzero(hits) + 1]))
    return places, np.concatenate([[0], steps.cumsum()])[places]
