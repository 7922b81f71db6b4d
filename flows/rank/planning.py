"""Checking `rank`'s options against the annotations, and lining the guide sets up with the cohorts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import pandas as pd

from cohortrank.compute.coca.conditions import FEWEST_PER_CONDITION
from cohortrank.compute.coca.settings import Settings
from cohortrank.compute.coca.space import FEWEST_SAMPLES
from cohortrank.flows.classes import Classes, select_classes
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.joining import refuse_repeats
from cohortrank.flows.lists import describe_synonyms, match_sets, sets_of, source_of
from cohortrank.flows.options.rank import RankOptions
from cohortrank.flows.subjects import Grouping
from cohortrank.flows.units import check_class_subjects, find_cohort_subjects
from cohortrank.flows.wording import counted
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.genesets import chosen_sets
from cohortrank.storage.identifiers import Labels, unify_matches
from cohortrank.storage.networks import read_links

Sets = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Plan:
    options: RankOptions
    cohorts: Sequence[Cohort]
    labels: Sequence[Labels]
    """For each cohort, the gene of each feature, in the guide's identifier type and the cohorts' spelling."""
    sets: Sets
    """The members are named as in `labels`."""
    notes: Sequence[str]
    """On how the guide was read and matched."""
    classes: Sequence[Classes]
    """For each cohort, if there are conditions."""
    subjects: Sequence[Grouping]
    """For each of `classes`, the subjects of its samples."""
    links: pd.DataFrame | None
    context: pd.Series | None
    """What the activity of each sample, of one cohort after another, is plotted against."""

    @property
    def settings(self) -> Settings:
        values = {field.name: getattr(self.options, field.name) for field in fields(Settings)}
        return Settings(**{name: value for name, value in values.items() if value is not None})


def plan(cohorts: Sequence[Cohort], options: RankOptions) -> Plan:
    refuse_repeats(cohorts)
    for cohort in cohorts:
        if cohort.shape[1] < FEWEST_SAMPLES:
            raise InputError(
                f"{cohort.name} has {counted(cohort.shape[1], 'sample')}, and ranking needs "
                f"{FEWEST_SAMPLES}. Give more samples, or leave the cohort out."
            )
    available = sets_of(options.guide)
    listed_sets = chosen_sets(available, options.set, source_of(options.guide))
    matches = unify_matches([match_sets(cohort, available) for cohort in cohorts])
    labels, sets = [match.labels for match in matches], matches[0].translate_sets(listed_sets)
    known = [set(own) - {""} for own in labels]
    if not any(
        len(genes.intersection(members)) >= options.min_guides for members in sets.values() for genes in known
    ):
        raise too_few_guides(
            sets, dict(zip((cohort.name for cohort in cohorts), known, strict=True)), options
        )
    column = options.against or options.by
    classes = [_conditions(cohort, options.by, options.classes) for cohort in cohorts] if options.by else []
    return Plan(
        options,
        cohorts,
        labels,
        sets,
        [*available.notes, *describe_synonyms(matches[0], listed_sets)],
        classes,
        [_find_condition_subjects(conditions, options) for conditions in classes],
        read_links(options.network, set().union(*known)) if options.network else None,
        _context(cohorts, column) if column else None,
    )


def too_few_guides(sets: Sets, genes: Mapping[str, set[str]], options: RankOptions) -> InputError:
    overlaps = {
        (name, cohort): len(genes[cohort].intersection(sets[name])) for name in sets for cohort in genes
    }
    (name, cohort), most = max(overlaps.items(), key=lambda entry: entry[1])
    place = f"{source_of(options.guide)}: {'the best-matched set' if len(overlaps) > 1 else 'set'} {name!r}"
    if most >= options.min_guides:
        return InputError(
            f"{place} holds {most:,} of the {len(genes[cohort]):,} genes of {cohort}, which leaves too few "
            "to rank against. Use a set of at most half of the genes."
        )
    missing = sorted(set(sets[name]) - genes[cohort])
    absent = (
        f" It lacks, or has constant or mostly missing values for, {listing(missing, 4)}; "
        f"it has such genes as {listing(sorted(genes[cohort])[:3])}."
    )
    return InputError(
        f"{place} has {counted(len(sets[name]), 'gene')}, of which {cohort} measures {most}; "
        f"{options.min_guides} are needed.{absent if missing else ''} "
        "Add known members, check the species and identifier type, or lower --min-guides."
    )


def _conditions(cohort: Cohort, by: str, chosen: Sequence[str]) -> Classes:
    if not chosen:
        sizes = cohort.labels(by).value_counts()
        large = sorted(sizes.index[sizes >= FEWEST_PER_CONDITION])
        if len(large) < 2:
            raise InputError(
                f"{cohort.name}, column {by!r}: --by needs two conditions of {FEWEST_PER_CONDITION} samples "
                f"or more, and there {'is one' if large else 'are none'}. To plot activity only, use "
                "--against."
            )
        chosen = large
    return select_classes(cohort, by, chosen, FEWEST_PER_CONDITION)


def _find_condition_subjects(classes: Classes, options: RankOptions) -> Grouping:
    subjects = find_cohort_subjects(classes.cohort, options, [options.by])
    check_class_subjects(classes, subjects, FEWEST_PER_CONDITION)
    return subjects


def _context(cohorts: Sequence[Cohort], column: str) -> pd.Series:
    numeric = all(cohort.column(column).dtype.kind in "if" for cohort in cohorts)
    parts = [cohort.numbers(column) if numeric else cohort.labels(column).fillna("") for cohort in cohorts]
    return pd.Series(pd.concat(parts), name=cohorts[0].column(column).name)
