"""Reducing a cohort to independent units: one value for each subject and outcome."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cohortrank.compute.arrays import Array, Floats, Ints
from cohortrank.compute.cox import Survival
from cohortrank.compute.probes import merge_rows
from cohortrank.flows.classes import Classes
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.options.subjects import SubjectOptions
from cohortrank.flows.outcomes import SurvivalOutcome
from cohortrank.flows.subjects import Grouping, find_subjects, find_varying_columns
from cohortrank.flows.wording import counted, some
from cohortrank.storage.cohorts import CohortData
from cohortrank.storage.errors import InputError
from cohortrank.storage.matrix import Values

SUBJECT_REMEDY = (
    "Name another column with --patient, or give --independent if every sample is a separate subject."
)


def find_cohort_subjects(
    cohort: Cohort, options: SubjectOptions, outcomes: Collection[str | None]
) -> Grouping:
    """`outcomes` are the sample columns under test."""
    return find_subjects(
        cohort.samples,
        options.patient,
        independent=options.independent,
        outcomes=outcomes,
        cohort_name=cohort.name,
    )


def number_cells(*columns: Array) -> Ints:
    """Number the distinct rows of the columns from 0, in order of appearance."""
    return pd.factorize(np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel())[0]


def get_first_indices(codes: Ints) -> Ints:
    """The index of the first sample of each group."""
    return np.unique(codes, return_index=True)[1]


def average_rows(rows: Floats, codes: Ints) -> Floats:
    """The mean of the rows of each group."""
    return pd.DataFrame(rows).groupby(codes).mean().to_numpy(float)


@dataclass(frozen=True, eq=False)
class _UnitMeans:
    """A read-only features × units matrix, computed on access so that a large cohort still streams."""

    cohort: Cohort
    unit_codes: Ints

    @property
    def shape(self) -> tuple[int, int]:
        return self.cohort.shape[0], int(self.unit_codes.max()) + 1

    def __getitem__(self, rows: Any) -> Values:
        values = self.cohort.values(rows) if isinstance(rows, slice) else self.cohort.rows(rows)
        return np.ascontiguousarray(merge_rows(values.T, self.unit_codes.astype(np.intp), "mean").T)

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError("unit means are read-only")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Values:
        return self[:]


def average_samples(cohort: Cohort, unit_codes: Ints) -> Cohort:
    """A cohort with the mean of each unit's samples, under the id and annotations of its first sample.

    `unit_codes` must number the units from 0 in order of appearance. No expression value is read.
    """
    first_indices = get_first_indices(unit_codes)
    if len(first_indices) == len(unit_codes):
        return cohort
    digest = hashlib.sha256(
        f"{cohort.digest} means".encode() + unit_codes.astype("<i8").tobytes()
    ).hexdigest()
    attrs = cohort.attrs | {"digest": digest}
    data = CohortData(
        _UnitMeans(cohort, unit_codes), cohort.samples.iloc[first_indices], cohort.features, attrs
    )
    return replace(Cohort.of(cohort.name, data), passing_notes=cohort.passing_notes)


def describe_averaging(cohort: Cohort, subjects: Grouping, unit_codes: Ints, cell: str = "") -> list[str]:
    """The summary's sentence on `average_samples`. `cell` names what else a unit's samples share."""
    unit_count = int(unit_codes.max()) + 1
    if unit_count == len(unit_codes):
        return []
    sentence = (
        f"In {cohort.name}, samples of one {subjects.noun}{f' and {cell}' if cell else ''} were averaged: "
        f"{counted(len(unit_codes), 'sample')} come from {counted(subjects.group_count, subjects.noun)}, "
        f"by {subjects.source}."
    )
    if varying := find_varying_columns(cohort.samples, unit_codes):
        return [sentence, f"Averaged samples differ in {some(varying, 4)}; --where selects one value."]
    return [sentence]


@dataclass(frozen=True, eq=False)
class ClassUnits:
    """Classes with one column for each subject and class."""

    classes: Classes
    subjects: Grouping
    """Of the units. Units that share a code are paired: one subject in different classes."""
    notes: list[str]


def check_class_subjects(classes: Classes, subjects: Grouping, min_subject_count: int = 2) -> None:
    """Refuse a class whose samples come from fewer than `min_subject_count` subjects."""
    codes = subjects.codes
    for code, name in enumerate(classes.names):
        members = codes[classes.codes == code]
        if (subject_count := len(set(members))) < min(min_subject_count, len(members)):
            raise InputError(
                f"{classes.cohort.name}: by {subjects.source}, the {len(members):,} samples of class "
                f"{name!r} come from {counted(subject_count, subjects.noun)}, and {min_subject_count} are "
                f"needed. {SUBJECT_REMEDY}"
            )


def check_subject_outcomes(cohort: Cohort, subjects: Grouping, survival: Survival) -> None:
    """Refuse a subject whose samples disagree on the survival time or the event."""
    codes, outcomes = subjects.codes, np.column_stack([survival.time, survival.event])
    differs = (outcomes != outcomes[get_first_indices(codes)][codes]).any(axis=1)
    if differs.any():
        raise InputError(
            f"{cohort.name}: by {subjects.source}, sample {cohort.samples.index[differs.argmax()]!r} has "
            f"another outcome than an earlier sample of the same {subjects.noun}. Keep one sample of each "
            "with --where, or give --independent if every sample is a separate subject."
        )


def reduce_survival(outcome: SurvivalOutcome, subjects: Grouping) -> SurvivalOutcome:
    """Average each subject's samples and covariates. `subjects` is of `outcome.cohort`."""
    check_subject_outcomes(outcome.cohort, subjects, outcome.survival)
    unit_codes, survival = subjects.codes, outcome.survival
    first_indices = get_first_indices(unit_codes)
    return replace(
        outcome,
        cohort=average_samples(outcome.cohort, unit_codes),
        survival=replace(survival, time=survival.time[first_indices], event=survival.event[first_indices]),
        covariates=None if outcome.covariates is None else average_rows(outcome.covariates, unit_codes),
        notes=[*outcome.notes, *describe_averaging(outcome.cohort, subjects, unit_codes)],
    )


def reduce_classes(classes: Classes, subjects: Grouping) -> ClassUnits:
    """Average the samples that share a subject and a class. `subjects` is of `classes.cohort`."""
    unit_codes = number_cells(subjects.codes, classes.codes)
    first_indices = get_first_indices(unit_codes)
    unit_subjects = subjects.take(first_indices)
    cohort = average_samples(classes.cohort, unit_codes)
    notes = describe_averaging(
        classes.cohort, subjects, unit_codes, "class" if unit_subjects.has_repeats else ""
    )
    return ClassUnits(
        replace(classes, cohort=cohort, codes=classes.codes[first_indices]), unit_subjects, notes
    )
