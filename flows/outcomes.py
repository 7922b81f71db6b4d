"""Reading traits, survival and covariates from a cohort's sample columns."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohortrank.compute.arrays import Floats
from cohortrank.compute.cox import Survival, Ties
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.events import decode_events
from cohortrank.flows.follow_up import read_times
from cohortrank.flows.options.outcome import OutcomeOptions
from cohortrank.flows.wording import counted, in_words, some
from cohortrank.storage.errors import InputError


def complete_samples(cohort: Cohort, columns: Sequence[str]) -> tuple[Cohort, list[str]]:
    """The samples that have a value in every column, and what a summary must say of the others."""
    return _drop_incomplete(cohort, {name: cohort.column(name) for name in columns})


def _drop_incomplete(cohort: Cohort, columns: Mapping[str, pd.Series]) -> tuple[Cohort, list[str]]:
    is_complete = np.ones(cohort.shape[1], bool)
    for column in columns.values():
        is_complete &= column.notna().to_numpy()
    if not is_complete.any():
        raise InputError(
            f"{cohort.name}: no sample has a value for {in_words(columns)}. Choose other columns."
        )
    if is_complete.all():
        return cohort, []
    excluded = counted(int((~is_complete).sum()), "sample")
    names = " or ".join(name for name, column in columns.items() if column.isna().any())
    return cohort.take(is_complete), [f"Left out of {cohort.name}: {excluded} with no value for {names}."]


def trait_values(cohort: Cohort, column: str) -> Floats:
    values = cohort.numbers(column).to_numpy(float)
    if np.ptp(values) == 0:
        raise InputError(
            f"{cohort.name}: every sample has {column} = {values[0]:g}. Choose a column that varies."
        )
    return values


@dataclass(frozen=True, eq=False)
class SurvivalOutcome:
    """A cohort cut down to the samples whose outcome and covariates are known."""

    cohort: Cohort
    survival: Survival
    covariates: Floats | None
    """Samples × terms. A text column gives one term for each level after its first."""
    covariate_names: list[str]
    notes: list[str]
    """The samples that were left out."""
    time_name: str
    """The column of times, or the columns joined by "or"."""
    definition: str
    """Which value is the event, and which column gave which times. See `describe_outcomes`."""


def read_survival_outcome(
    cohort: Cohort, options: OutcomeOptions, covariates: Sequence[str] = (), ties: Ties = "efron"
) -> SurvivalOutcome:
    """The outcome that `options.time`, `options.event` and `options.event_value` name."""
    assert options.event
    column = cohort.column(options.event)
    status = decode_events(
        column, cohort.unfiltered_samples.get(column.name, column), options.event_value, cohort.name
    )
    times, time_columns = read_times(cohort, options.time, status)
    time_name, definition = " or ".join(time_columns), status.description
    if len(time_columns) > 1:
        definition += (
            f" An event's time is {time_columns[0]} where that is filled; any other time is the latest of "
            f"{in_words(time_columns)}."
        )
    columns = {time_name: times.mask(status.is_event.isna(), 0), options.event: status.is_event}
    cohort, notes = _drop_incomplete(cohort, columns | {name: cohort.column(name) for name in covariates})
    times, is_event = times[cohort.samples.index], status.is_event[cohort.samples.index].to_numpy(bool)
    if times.min() < 0:
        raise InputError(
            f"{cohort.name}: sample {times.idxmin()!r} has a negative {time_name}. Times start at 0: "
            "correct it in the sample table, or leave it empty."
        )
    if not is_event.any():
        raise InputError(
            f"{cohort.name}: the samples with a value for {in_words([time_name, *covariates])} have no "
            "events, so no hazard can be estimated. Choose other columns."
        )
    terms = pd.concat([_terms(cohort, name) for name in covariates], axis=1) if covariates else None
    return SurvivalOutcome(
        cohort,
        Survival(times.to_numpy(float), is_event, ties),
        None if terms is None else terms.to_numpy(float),
        [] if terms is None else list(terms.columns),
        notes,
        time_name,
        definition,
    )


def describe_outcomes(outcomes: Sequence[SurvivalOutcome]) -> list[str]:
    """The summary sentences that define the event: one for each distinct definition among the cohorts."""
    cohort_names = defaultdict(list)
    for outcome in outcomes:
        cohort_names[outcome.definition].append(outcome.cohort.name)
    if len(cohort_names) == 1:
        return list(cohort_names)
    return [f"{some(names)}: {definition}" for definition, names in cohort_names.items()]


def _terms(cohort: Cohort, name: str) -> pd.DataFrame:
    labels = cohort.labels(name)
    if labels.nunique() < 2:
        raise InputError(f"{cohort.name}: the covariate {name!r} is the same in every sample. Leave it out.")
    if cohort.column(name).dtype.kind in "iuf":
        return cohort.numbers(name).to_frame(name)
    if labels.nunique() > max(2, len(labels) // 5):
        # Most likely numbers with a stray word among them, which this names.
        return cohort.numbers(name).to_frame(name)
    return pd.get_dummies(labels, prefix=name, prefix_sep="=", drop_first=True)
