"""Each study by itself, read in pieces. What is computed here depends on no other study."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.cox import Survival
from cohortrank.compute.fanout import FanOut, Partial, join
from cohortrank.compute.meta import rhodes
from cohortrank.compute.meta.effects import hedges_g, log_hazard_ratio
from cohortrank.compute.permutation.engine import TILE_GENES, spans
from cohortrank.compute.permutation.linear import LinearStatistic, class_indicators
from cohortrank.compute.permutation.relabellings import Shuffles
from cohortrank.compute.probes import collapse
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.meta.planning import Plan, Study
from cohortrank.storage.spool import DiskSpool

CELLS_IN_PIECE = 30_000_000


@dataclass(frozen=True, eq=False)
class MergedGenes:
    """A cohort as genes × samples. Genes are numbered as they first appear, so a range of them lies close."""

    cohort: Cohort
    gene_of_feature: Ints

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.gene_of_feature.max()) + 1, self.cohort.shape[1]

    def values(self, rows: slice = slice(None)) -> Floats:
        start, stop, _ = rows.indices(self.shape[0])
        wanted = (self.gene_of_feature >= start) & (self.gene_of_feature < stop)
        probes = self.cohort.rows(wanted)
        if len(probes) == stop - start:
            return probes
        return collapse(
            probes, self.gene_of_feature[wanted].astype(np.intp) - start, self.cohort.attrs["collapse"]
        )

    def pieces(self) -> list[slice]:
        """Ranges of genes whose probes fit in memory together."""
        probes = np.bincount(self.gene_of_feature[self.gene_of_feature >= 0]).cumsum()
        piece = (probes - 1) * self.shape[1] // CELLS_IN_PIECE
        edges = [0, *(np.flatnonzero(np.diff(piece)) + 1).tolist(), len(probes)]
        return list(map(slice, edges, edges[1:], strict=False))


def merged_genes(cohort: Cohort, place_of_feature: Ints) -> tuple[MergedGenes, Ints]:
    """The cohort by gene, and each of its genes' places in the common list."""
    mapped = place_of_feature >= 0
    numbers = np.full(len(mapped), -1, np.int32)
    numbers[mapped], places = pd.factorize(place_of_feature[mapped])
    return MergedGenes(cohort, numbers), places


def _effects(genes: MergedGenes, rows: slice, measure: Callable[[Floats], Partial]) -> Partial:
    values = genes.values(rows)
    return join(*(measure(values[tile]) for tile in spans(len(values), TILE_GENES)))


def _measure(study: Study, plan: Plan) -> Callable[[Floats], Partial]:
    outcome = study.outcome
    if isinstance(outcome, Survival):
        return partial(log_hazard_ratio, survival=outcome, per_deviation=plan.options.hazard_per == "sd")
    return partial(hedges_g, codes=outcome, pairs=study.pairs)


def study_effects(plan: Plan, merged: list[tuple[MergedGenes, Ints]], genes: int, fan_out: FanOut) -> Partial:
    """`effect`, `variance` and `z`, each genes × studies."""
    pieces = [(study, rows) for study, (own, _) in enumerate(merged) for rows in own.pieces()]
    items = [(merged[study][0], rows, _measure(plan.studies[study], plan)) for study, rows in pieces]
    table = {name: np.full((len(merged), genes), np.nan) for name in ("effect", "variance", "z")}
    for piece, (study, rows) in zip(fan_out.each(_effects, items, "Studies"), pieces, strict=True):
        for name, values in piece.items():
            table[name][study, merged[study][1][rows]] = np.where(np.isnan(piece["z"]), np.nan, values)
    return {name: values.T for name, values in table.items()}


def permutation_p(plan: Plan, merged: list[tuple[MergedGenes, Ints]], genes: int, fan_out: FanOut) -> Floats:
    """Upwards and downwards × genes × studies."""
    p = np.full((2, genes, len(merged)), np.nan)
    for index, (study, (own, places)) in enumerate(zip(plan.studies, merged, strict=True)):
        codes = np.asarray(study.outcome)
        # Labels are permuted within each pair, and among the unpaired subjects.
        strata = np.full(len(codes), -1, np.intp)
        if study.pairs is not None:
            strata[study.pairs] = np.arange(study.pairs.shape[1])
        strata -= strata.min()
        statistic = LinearStatistic(class_indicators(codes), strata)
        shuffles = Shuffles(plan.options.permutations, codes, strata if strata.any() else None)
        p[:, places, index] = rhodes.one_sided_p(
            fan_out, own, statistic, shuffles, plan.options.seed, DiskSpool
        )
    return p
