"""Specimens and subjects that several studies share, which a meta-analysis must not count twice."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from cohortrank.compute.arrays import Ints
from cohortrank.compute.cox import Survival
from cohortrank.compute.duplicates import can_match_profiles, score_subject_overlap
from cohortrank.compute.fanout import FanOut, Partial
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.duplicates import (
    DuplicateSearch,
    describe_search_limits,
    feature_variances,
    find_duplicates,
    read_gene_panel,
)
from cohortrank.flows.meta.planning import Plan, Study, build_study
from cohortrank.flows.wording import counted, some
from cohortrank.storage.errors import InputError

MIN_OVERLAP_Z = 4.5


def _as_index_rows(rows: Sequence[tuple[int, ...]], width: int) -> Ints:
    return np.array(rows, np.intp).reshape(-1, width)


def _find_shared_specimens(cohorts: Sequence[Cohort]) -> Partial:
    """`copies` has a row of study, sample and earlier study for each later copy."""
    search = find_duplicates(cohorts, within=False)
    return {
        "copies": _as_index_rows(
            [(pair.other_cohort, pair.other_sample, pair.cohort) for pair in search.pairs], 3
        ),
        "unchecked": _as_index_rows(search.unchecked, 2),
        "exact_only": _as_index_rows(search.exact_only, 2),
    }


def _compute_subject_residuals(studies: Sequence[Study]) -> Iterator[pd.DataFrame]:
    """For each study, subjects × panel genes without the class means, indexed by subject code."""
    cohorts = [study.cohort for study in studies]
    panel = read_gene_panel(cohorts, [feature_variances(cohort) for cohort in cohorts])
    for study, (values, panel_indices) in zip(studies, panel, strict=True):
        units = pd.DataFrame(values.T, columns=panel_indices)
        if not isinstance(study.outcome, Survival):
            units -= units.groupby(study.outcome).transform("mean")
        yield units.groupby(study.subjects.codes).mean()


def _find_shared_subjects(studies: Sequence[Study]) -> Partial:
    """`copies` as above, for subject ids that two studies share and whose expression confirms it.

    Unrelated studies often number their subjects alike, so equal ids alone prove nothing.
    """
    residuals = list(_compute_subject_residuals(studies))
    codes = [dict(zip(study.subjects.labels, study.subjects.codes, strict=True)) for study in studies]
    copies = []
    for first, second in combinations(range(len(studies)), 2):
        labels = sorted(codes[first].keys() & codes[second].keys() - {""})
        genes = residuals[first].columns.intersection(residuals[second].columns)
        if not labels or not can_match_profiles(len(genes), len(residuals[first]), len(residuals[second])):
            continue
        values = [residuals[study][genes].to_numpy(np.float32).T for study in (first, second)]
        indices = [np.array([codes[study][label] for label in labels]) for study in (first, second)]
        if score_subject_overlap(values[0], values[1], indices[0], indices[1]) >= MIN_OVERLAP_Z:
            samples = np.flatnonzero(np.isin(studies[second].source_subjects.labels, labels))
            copies += [(second, int(sample), first) for sample in samples]
    return {"copies": _as_index_rows(copies, 3)}


def _drop_subjects(plan: Plan, index: int, copies: Ints) -> Study:
    """The study `index` without the subjects of its rows in `copies`."""
    study, (_, samples, earlier) = plan.studies[index], copies[copies[:, 0] == index].T
    codes = study.source_subjects.codes
    is_shared = np.isin(codes, codes[samples])
    overlap = (
        f"{counted(int(is_shared.sum()), 'sample')} of specimens or subjects that are also in "
        f"{some((plan.studies[other].cohort.name for other in np.unique(earlier)), 3)}"
    )
    try:
        reduced = build_study(study.source.take(~is_shared), plan.classes, plan.options)
    except InputError:
        raise InputError(
            f"{study.cohort.name} has {overlap}, and too few remain without them. Leave that cohort out, or "
            "join the cohorts in one table that has each sample once. `audit` lists shared specimens."
        ) from None
    note = f"Left out of {study.cohort.name}: {overlap}."
    return replace(reduced, exclusion_notes=[note, *study.exclusion_notes])


def drop_shared_samples(plan: Plan, fan_out: FanOut) -> Plan:
    """The plan with each specimen and subject kept only in the first study that has it."""
    cohorts = [study.source for study in plan.studies]
    (specimens,) = fan_out.each(_find_shared_specimens, [(cohorts,)], "Shared samples")
    copies = specimens["copies"]
    labels = [label for study in plan.studies for label in set(study.subjects.labels) - {""}]
    if len(set(labels)) < len(labels):
        (subjects,) = fan_out.each(_find_shared_subjects, [(plan.studies,)], "Shared subjects")
        copies = np.vstack([copies, subjects["copies"]])
    studies = [
        _drop_subjects(plan, index, copies) if index in copies[:, 0] else study
        for index, study in enumerate(plan.studies)
    ]
    search = DuplicateSearch([], specimens["unchecked"].tolist(), specimens["exact_only"].tolist())
    return replace(plan, studies=studies, notes=[*plan.notes, *describe_search_limits(cohorts, search)])
