"""Checking what `meta` is asked, before any value is read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from cohortrank.compute.arrays import Ints
from cohortrank.compute.cox import Survival
from cohortrank.flows.classes import select_classes
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.joining import refuse_repeats, shared_classes
from cohortrank.flows.lists import add_synonyms
from cohortrank.flows.options.meta import MetaOptions
from cohortrank.flows.outcomes import SurvivalOutcome, describe_outcomes, read_survival_outcome
from cohortrank.flows.subjects import Grouping
from cohortrank.flows.units import (
    check_class_subjects,
    find_cohort_subjects,
    get_first_indices,
    reduce_classes,
    reduce_survival,
)
from cohortrank.flows.wording import counted
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.genesets import read_gene_sets
from cohortrank.storage.rankings import Ranking, read_ranking


@dataclass(frozen=True, eq=False)
class Study:
    """A cohort reduced to units: one column for each subject, or for each subject and class."""

    cohort: Cohort
    outcome: Ints | Survival
    """Class codes, or survival."""
    subjects: Grouping
    """Of the units."""
    source: Cohort
    """The analysed samples, before averaging."""
    source_subjects: Grouping
    exclusion_notes: list[str]
    subject_notes: list[str]

    @cached_property
    def pairs(self) -> Ints | None:
        """2 × pairs: the unit indices of each subject that has both classes, the first class in row 0."""
        if not self.subjects.has_repeats:
            return None
        indices = np.full((2, self.subjects.group_count), -1, np.intp)
        indices[np.asarray(self.outcome), self.subjects.codes] = np.arange(self.cohort.shape[1])
        return indices.compress((indices >= 0).all(axis=0), axis=1)


@dataclass(frozen=True, eq=False)
class Plan:
    options: MetaOptions
    studies: list[Study]
    classes: tuple[str, ...]
    rankings: dict[str, Ranking]
    signature: list[str]
    notes: Sequence[str] = ()
    """Summary sentences that concern no single study."""


def plan(cohorts: Sequence[Cohort], options: MetaOptions) -> Plan:
    signature = add_synonyms([gene for genes in _sets(options.signature).values() for gene in genes], cohorts)
    if options.ranking:
        if cohorts:
            raise InputError(
                "meta takes cohorts or --ranking files, not both. To add a cohort to the rankings, run "
                "compare on it and give its genes.tsv. In a study file, set `cohorts = []`."
            )
        return Plan(options, [], (), _read_rankings(options), signature)
    if len(cohorts) < max(2, options.min_studies):
        raise InputError(f"meta needs {max(2, options.min_studies)} or more cohorts, but has {len(cohorts)}.")
    refuse_repeats(cohorts)
    if options.time:
        outcomes = [read_survival_outcome(cohort, options) for cohort in cohorts]
        studies = [_build_survival_study(outcome, options) for outcome in outcomes]
        return Plan(options, studies, (), {}, signature, describe_outcomes(outcomes))
    assert options.by
    names = shared_classes(cohorts, options.by, options.classes)[0].names
    if len(names) > 2:
        raise InputError(f"Column {options.by!r} has the classes {listing(names)}. Pick two with --classes.")
    return Plan(options, [build_study(cohort, names, options) for cohort in cohorts], names, {}, signature)


def build_study(cohort: Cohort, class_names: Sequence[str], options: MetaOptions) -> Study:
    if not options.by:
        return _build_survival_study(read_survival_outcome(cohort, options), options)
    classes = select_classes(cohort, options.by, class_names, fewest_samples=0)
    for name, size in zip(classes.names, classes.sizes, strict=True):
        if size < 2:
            raise InputError(
                f"{cohort.name}, column {options.by!r}: class {name!r} has {counted(size, 'sample')} and "
                "needs 2, because meta compares the classes within each cohort. Leave this cohort out."
            )
    subjects = find_cohort_subjects(classes.cohort, options, [options.by])
    check_class_subjects(classes, subjects)
    units = reduce_classes(classes, subjects)
    notes = list(units.notes)
    if pair_count := len(units.classes.codes) - units.subjects.group_count:
        notes.append(
            f"In {cohort.name}, {pair_count:,} of {counted(subjects.group_count, subjects.noun)} by "
            f"{subjects.source} had both classes, and the variances allow for that pairing."
        )
    return Study(
        units.classes.cohort,
        units.classes.codes,
        units.subjects,
        classes.cohort,
        subjects,
        classes.notes(),
        notes,
    )


def _build_survival_study(outcome: SurvivalOutcome, options: MetaOptions) -> Study:
    subjects = find_cohort_subjects(outcome.cohort, options, [*options.time, options.event])
    units = reduce_survival(outcome, subjects)
    return Study(
        units.cohort,
        units.survival,
        subjects.take(get_first_indices(subjects.codes)),
        outcome.cohort,
        subjects,
        outcome.notes,
        units.notes[len(outcome.notes) :],
    )


def _sets(path: Path | None) -> dict[str, list[str]]:
    return read_gene_sets(path) if path else {}


def _read_rankings(options: MetaOptions) -> dict[str, Ranking]:
    """Named after their files, with as many parent directories as tell them apart."""
    paths = options.ranking
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"A ranking is given twice among {listing(paths)}. Give each once.")
    stems = [path.stem for path in paths]
    names = {path: path.stem for path in paths}
    if alike := [path for path in paths if stems.count(path.stem) > 1]:
        common = os.path.commonpath([path.resolve() for path in alike])
        names |= {path: os.path.relpath(path.resolve(), common) for path in alike}
    return {name: read_ranking(path, options.sort_by, options.sort_order) for path, name in names.items()}
