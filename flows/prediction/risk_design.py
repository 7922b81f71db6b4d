"""From the options of `risk` to its patients, folds and expression profiles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from cohortrank.compute.arrays import Ints
from cohortrank.compute.cox import Survival
from cohortrank.compute.errors import DesignError
from cohortrank.compute.prediction.folds import Scheme
from cohortrank.compute.prediction.risk import Profiles, RiskRule
from cohortrank.compute.prediction.risk_validation import RiskTrial
from cohortrank.compute.probes import merge_rows
from cohortrank.flows.cohort import Cohort, matched_genes
from cohortrank.flows.duplicates import Duplicate
from cohortrank.flows.options.risk import RiskOptions
from cohortrank.flows.outcomes import describe_outcomes, read_survival_outcome
from cohortrank.flows.prediction.covariates import coded, coding_of
from cohortrank.flows.units import (
    check_subject_outcomes,
    describe_averaging,
    find_cohort_subjects,
    get_first_indices,
)
from cohortrank.flows.wording import counted
from cohortrank.storage.errors import InputError
from cohortrank.storage.identifiers import Labels

FEWEST_EVENTS, FEWEST_PATIENTS = 4, 10


@dataclass(frozen=True, eq=False)
class Plan:
    options: RiskOptions
    cohorts: list[Cohort]
    patients: list[Ints]
    """For each sample of each cohort."""
    samples: Labels
    """Each patient's first."""
    labels: list[Labels] | None
    """With several cohorts, the gene of each feature."""
    genes: Labels
    """Of the rows analysed: features for one cohort, shared genes for several."""
    coding: dict[str, list[str] | None]
    trial: RiskTrial
    notes: list[str]


def plan(cohorts: Sequence[Cohort], options: RiskOptions) -> Plan:
    if options.cv and len(cohorts) > 1:
        raise InputError("With several cohorts each is held out in turn. Leave out --cv.")
    columns = list(dict.fromkeys(options.covariate))
    outcomes = [read_survival_outcome(cohort, options, columns) for cohort in cohorts]
    cohorts, coding = [own.cohort for own in outcomes], coding_of(outcomes, columns)
    notes = [*describe_outcomes(outcomes), *(note for outcome in outcomes for note in outcome.notes)]
    patients, tables, samples = [], [], []
    for number, (cohort, outcome) in enumerate(zip(cohorts, outcomes, strict=True)):
        table = np.column_stack(
            [
                np.full(cohort.shape[1], number),
                outcome.survival.time,
                outcome.survival.event,
                coded(cohort, coding),
            ]
        )
        numbers, first = _patients(cohort, outcome.survival, options, notes)
        patients.append(numbers)
        tables.append(table[first])
        samples.append(cohort.samples.index.to_numpy(object)[first])
    table = np.vstack(tables)
    strata, time, event = table[:, 0].astype(np.intp), table[:, 1].copy(), table[:, 2] > 0
    labels = matched_genes(cohorts) if len(cohorts) > 1 else None
    if labels is None:
        count = len(time) if options.cv == "loo" else int(options.cv or 10)
        folds = Scheme("kfold", count, 1, options.seed).folds(event.astype(np.intp)).tested.argmax(axis=0)
        genes = cohorts[0].genes()
    else:
        folds, genes = strata, np.array(sorted(reduce(set.intersection, map(set, labels)) - {""}), object)
        if not len(genes):
            raise InputError("No gene is in every cohort. Leave out the cohort that measures fewest.")
        notes.append(f"The cohorts share {counted(len(genes), 'gene')}, each standardised within its cohort.")
    rule = RiskRule(options.alpha, options.components, options.genes)
    trial = RiskTrial(time, event, table[:, 3:].copy(), strata, folds, rule, options.groups)
    return Plan(options, cohorts, patients, np.concatenate(samples), labels, genes, coding, trial, notes)


def without_copies(first: Plan, copies: Sequence[Duplicate]) -> Plan:
    """A patient must not be predicted from their own copy, so only the earlier of two is kept."""
    kept = [np.ones(cohort.shape[1], np.bool_) for cohort in first.cohorts]
    for copy in copies:
        own = first.patients[copy.cohort]
        if copy.cohort != copy.other_cohort or own[copy.sample] != own[copy.other_sample]:
            kept[copy.other_cohort][copy.other_sample] = False
    notes = [
        f"Left out of {cohort.name}: {counted((~own).sum(), 'sample')} with an earlier copy."
        for cohort, own in zip(first.cohorts, kept, strict=True)
        if not own.all()
    ]
    if not notes:
        return first
    try:
        again = plan(
            [cohort.take(own) for cohort, own in zip(first.cohorts, kept, strict=True)], first.options
        )
    except InputError as error:
        raise InputError(f"{' '.join(notes)} {error}") from None
    return replace(again, notes=[*first.notes, *notes])


def _patients(
    cohort: Cohort, survival: Survival, options: RiskOptions, notes: list[str]
) -> tuple[Ints, Ints]:
    """Each sample's patient, and each patient's first sample."""
    subjects = find_cohort_subjects(cohort, options, [options.event])
    check_subject_outcomes(cohort, subjects, survival)
    numbers = subjects.codes
    first = get_first_indices(numbers)
    events = int(survival.event[first].sum())
    if events < FEWEST_EVENTS or len(first) < FEWEST_PATIENTS:
        raise InputError(
            f"{cohort.name} has {counted(events, 'event')} in {counted(len(first), 'patient')}, and risk "
            f"groups need {FEWEST_EVENTS} in {FEWEST_PATIENTS}. Use more samples."
        )
    notes += describe_averaging(cohort, subjects, numbers)
    return numbers, first


def load_profiles(
    cohorts: Sequence[Cohort], patients: Sequence[Ints], labels: Sequence[Labels] | None, genes: Labels
) -> Profiles:
    """One column for each patient. A gene that is over half missing in a cohort counts as wholly missing."""
    parts = []
    for place, (cohort, numbers) in enumerate(zip(cohorts, patients, strict=True)):
        if labels is None:
            values = cohort.values()
        else:
            names, values = cohort.gene_values(labels[place])
            values = values[np.searchsorted(names, genes)]
        if numbers.max() + 1 < len(numbers):
            values = merge_rows(values.T, numbers.astype(np.intp), "mean").T
        values[2 * np.isnan(values).sum(axis=1) > values.shape[1]] = np.nan
        if labels is not None:
            from cohortrank.compute.integration.standard import StudyZScores

            values = StudyZScores().fit_transform(values.T).T
        parts.append(values)
    values = np.ascontiguousarray(np.hstack(parts))
    if not (np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)).any():
        raise DesignError("no gene varies between the patients. Check the expression values.")
    return Profiles(values)
