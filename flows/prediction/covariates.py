"""Clinical covariates, coded alike in every cohort that a risk model meets."""

from collections.abc import Mapping, Sequence

import numpy as np

from cohortrank.compute.arrays import Floats
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.outcomes import SurvivalOutcome
from cohortrank.storage.annotations import encode_labels, label_key
from cohortrank.storage.errors import RECODE, InputError, listing

Coding = Mapping[str, Sequence[str] | None]
"""Each column's levels, of which the first is the baseline; None for numbers."""


def coding_of(outcomes: Sequence[SurvivalOutcome], columns: Sequence[str]) -> dict[str, list[str] | None]:
    coding: dict[str, list[str] | None] = {}
    for column in columns:
        labels = {label_key(label): label for own in outcomes for label in own.cohort.labels(column)}
        numeric = any(column in own.covariate_names for own in outcomes)
        coding[column] = None if numeric else sorted(labels.values())
    return coding


def term_names(coding: Coding) -> list[str]:
    return [
        name
        for column, levels in coding.items()
        for name in ([f"{column}={level}" for level in levels[1:]] if levels else [column])
    ]


def coded(cohort: Cohort, coding: Coding) -> Floats:
    """Samples × terms, with NaN where a value is missing."""
    terms = [np.empty((cohort.shape[1], 0))]
    for column, levels in coding.items():
        if levels is None:
            terms.append(cohort.numbers(column).to_numpy(float)[:, None])
            continue
        labels = cohort.labels(column)
        indices = encode_labels(cohort.column(column), levels)
        codes = np.where(indices < 0, np.nan, indices)[:, None]
        if len(unknown := labels[labels.notna() & np.isnan(codes[:, 0])].unique()):
            raise InputError(
                f"{cohort.name}: column {column!r} holds {listing(unknown)}, but the model knows only "
                f"{listing(levels)}. {RECODE}"
            )
        terms.append(np.where(np.isnan(codes), np.nan, codes == np.arange(1, len(levels))))
    return np.hstack(terms)
