"""Getting the cohorts onto the workers, and finding out which genes and guide sets they can rank."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.coca.bootstrap import REPLICATES_PER_BLOCK, draw_replicates
from cohortrank.compute.coca.ranking import Resampled, guides_within
from cohortrank.compute.coca.settings import Settings
from cohortrank.compute.coca.space import Space, Stripes, prepare, usable
from cohortrank.compute.errors import DesignError
from cohortrank.compute.fanout import FanOut, Partial, Shared
from cohortrank.compute.permutation.engine import is_too_large_to_hold
from cohortrank.flows.classes import Classes
from cohortrank.flows.cohort import Cohort, numbered_genes
from cohortrank.flows.rank.parking import ParkedRows
from cohortrank.flows.rank.planning import Plan, too_few_guides
from cohortrank.flows.rank.streaming import StreamedGenes
from cohortrank.storage.errors import InputError
from cohortrank.storage.identifiers import Labels

MOST_VALUES_HELD = 25_000_000


@dataclass(frozen=True)
class Loaded:
    genes: pd.Index
    """Those of any cohort, sorted, so that no result depends on the order of rows."""
    places: Sequence[Ints]
    values: Sequence[Shared[Floats]]
    spaces: Sequence[Shared[Space]]
    cohorts: Sequence[Shared[Resampled]]
    sets: dict[str, Ints]
    """The members, among `genes`, of the sets that can be ranked."""
    shared_sets: Shared[list[Ints]]


@dataclass(frozen=True, eq=False)
class _Genes:
    """A cohort's values by gene. They are read when needed, so that no cohort is held twice."""

    cohort: Cohort
    labels: Labels
    streamed: StreamedGenes | None

    @classmethod
    def of(cls, cohort: Cohort, labels: Labels) -> _Genes:
        return cls(cohort, labels, StreamedGenes(cohort, labels) if is_too_large_to_hold(cohort) else None)

    def stripes(self) -> Stripes:
        return self.streamed or [self.cohort.gene_values(self.labels)[1]]

    def usable_names(self) -> Labels:
        return numbered_genes(self.labels)[1][np.concatenate([usable(stripe) for stripe in self.stripes()])]

    def usable_values(self) -> Floats:
        """Whole, as only conditions and validation need them."""
        return np.concatenate([stripe[usable(stripe)] for stripe in self.stripes()])


def _whole_space(name: str, genes: _Genes, settings: Settings, park: bool) -> Space:
    """Its rows are numbered among the usable genes."""
    space = _space(name, genes.stripes(), settings)
    return replace(space, kept=np.arange(len(space)), rows=ParkedRows(space.rows) if park else space.rows)


def _subspace(name: str, values: Floats, samples: Ints | None, settings: Settings) -> Space:
    return _space(name, values if samples is None else values[:, samples], settings)


def _space(name: str, values: Floats | Stripes, settings: Settings) -> Space:
    try:
        return prepare(values, settings)
    except DesignError as error:
        raise InputError(f"{name}: {error}") from error


def _assemble(space: Space, replicates: Partial, places: Ints) -> Resampled:
    return Resampled(space, replicates, places[space.kept])


def resampled(
    plan: Plan, fan_out: FanOut, name: str, values: Shared[Floats], places: Ints, samples: Ints | None = None
) -> Shared[Resampled]:
    return _resampled(plan, fan_out, fan_out.share(_subspace, name, values, samples, plan.settings), places)


def _resampled(plan: Plan, fan_out: FanOut, space: Shared[Space], places: Ints) -> Shared[Resampled]:
    replicates = fan_out.share_blocks(
        draw_replicates,
        space,
        plan.settings,
        replicates=plan.options.bootstraps,
        block_size=REPLICATES_PER_BLOCK,
        seed=plan.options.seed,
    )
    return fan_out.share(_assemble, space, replicates, places)


def samples_of(classes: Classes, cohort: Cohort) -> Ints:
    """Where the samples of the classes lie in the whole cohort."""
    return cohort.samples.index.get_indexer(classes.cohort.samples.index)


def load(plan: Plan, fan_out: FanOut) -> Loaded:
    shared = [
        fan_out.share(_Genes.of, cohort, labels)
        for cohort, labels in zip(plan.cohorts, plan.labels, strict=True)
    ]
    names = {
        cohort.name: fan_out.call(_Genes.usable_names, own)
        for cohort, own in zip(plan.cohorts, shared, strict=True)
    }
    genes = pd.Index(sorted(set().union(*names.values())), dtype=object)
    places = [genes.get_indexer(pd.Index(own, dtype=object)) for own in names.values()]
    place_of = {gene: place for place, gene in enumerate(genes)}
    sets: dict[str, Ints] = {}
    for name, listed in plan.sets.items():
        members = np.array(sorted({place_of[gene] for gene in listed if gene in place_of}), np.intp)
        if any(guides_within(own, members, plan.options.min_guides) is not None for own in places):
            sets[name] = members
    if not sets:
        raise too_few_guides(plan.sets, {cohort: set(own) for cohort, own in names.items()}, plan.options)
    values = [fan_out.share(_Genes.usable_values, own) for own in shared]
    park = len(shared) > 1 and sum(math.prod(cohort.shape) for cohort in plan.cohorts) > MOST_VALUES_HELD
    spaces = [
        fan_out.share(_whole_space, *each, plan.settings, park) for each in zip(names, shared, strict=True)
    ]
    cohorts = [_resampled(plan, fan_out, *each) for each in zip(spaces, places, strict=True)]
    return Loaded(genes, places, values, spaces, cohorts, sets, fan_out.hold(list(sets.values())))
