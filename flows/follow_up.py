"""Survival times from one sample column, or from separate columns for events and censored samples."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from cohortrank.flows.cohort import Cohort
from cohortrank.flows.events import EventStatus
from cohortrank.storage.annotations import split_words
from cohortrank.storage.errors import InputError, listing

MIN_FILLED_FRACTION = 0.8
"""A partner column must supply this fraction of the times that it is to supply."""
MAX_STRAY_FRACTION = 0.1
"""A column of event times may be filled for this fraction of the censored samples."""
MIN_MISSING_EXCESS, MISSING_ALPHA = 0.25, 0.01
"""Missing times depend on the status if its missing rates differ by this much, at this level."""

_FOLLOW_UP_NAME = re.compile(r"follow|contact|alive|censor|\b(fu|fup|lfu|seen|visit)\b")
_DEATH_NAME = re.compile(r"death|\b(dead|died)\b")
_EVENT_NAME = re.compile(rf"{_DEATH_NAME.pattern}|recur|relaps|progress|metasta|event")
_NOT_DURATION_NAME = re.compile(r"\b(date|age|year of|status|count|number)\b")
_UNIT = re.compile(r"(day|week|month|year)s?\b|\b(wk|mo|yr)s?\b")
_UNIT_ABBREVIATIONS = {"wk": "week", "mo": "month", "yr": "year"}


def read_times(cohort: Cohort, columns: Sequence[str], status: EventStatus) -> tuple[pd.Series, list[str]]:
    """Each sample's time, NaN if unknown, and the columns used, with the column of event times first."""
    is_event = status.is_event.dropna().astype(bool)
    names = list(dict.fromkeys(str(cohort.column(column).name) for column in columns))
    if len(names) == 1:
        names += _find_partner(cohort, names[0], is_event, status.is_death)
    if len({_parse_unit(name) for name in names} - {None}) > 1:
        raise InputError(
            f"{cohort.name}: the --time columns {listing(names)} have different units. "
            "Give columns of one unit."
        )
    table = pd.DataFrame({name: _read_durations(cohort, name, is_event) for name in names})
    excess = table[is_event].notna().mean() - table[~is_event].notna().mean().fillna(0)
    event_column = max(names, key=lambda name: (excess[name], bool(_EVENT_NAME.search(_to_phrase(name)))))
    latest = table.max(axis=1)
    is_undecided = (excess == excess.max()).sum() > 1 and not _EVENT_NAME.search(_to_phrase(event_column))
    if is_undecided and (table.min(axis=1) < latest)[is_event].any():
        raise InputError(
            f"{cohort.name}: the --time columns {listing(names)} give different times for the same events, "
            "and neither is a column of event times. Give only one of them."
        )
    times = table[event_column].where(is_event).fillna(latest)
    if (affected_status := _find_affected_status(times, is_event)) is not None:
        missing = times.isna()
        events, censored = (f"{missing[mask].sum():,} of {mask.sum():,}" for mask in (is_event, ~is_event))
        raise InputError(
            f"{cohort.name}: {listing(names)} is missing for {events} events and {censored} censored "
            "samples, and leaving those out would bias every hazard ratio. Repeat --time with the column "
            f"that holds the times of the {'events' if affected_status else 'censored samples'}."
        )
    return times.reindex(status.is_event.index), sorted(names, key=lambda name: name != event_column)


def _read_durations(cohort: Cohort, name: str, is_event: pd.Series) -> pd.Series:
    """The column's times. A 0 or -1 that nearly all samples of one status have stands for no time."""
    times = cohort.numbers(name)[is_event.index]
    is_placeholder = (times <= 0) & bool((times > 0).any())
    by_status = is_placeholder.groupby(is_event)
    is_filler = (by_status.transform("mean") >= MIN_FILLED_FRACTION) & (by_status.transform("sum") > 1)
    return times.mask(is_placeholder & is_filler)


def _to_phrase(name: str) -> str:
    return " ".join(split_words(name))


def _parse_unit(name: str) -> str | None:
    match = _UNIT.search(_to_phrase(name))
    return match and (match[1] or _UNIT_ABBREVIATIONS[match[2]])


def _find_affected_status(times: pd.Series, is_event: pd.Series) -> bool | None:
    """The status (True for events) on which the missing times are concentrated, if there is one."""
    missing = times.isna()
    if not missing.any() or is_event.nunique() < 2:
        return None
    from scipy.stats import hypergeom

    for status in (True, False):
        mask = is_event == status
        rate, other_rate = missing[mask].mean(), missing[~mask].mean()
        p = hypergeom.sf(missing[mask].sum() - 1, len(mask), missing.sum(), mask.sum())
        is_significant = p < MISSING_ALPHA or (rate == 1 and mask.sum() > 1)
        if is_significant and rate - other_rate >= MIN_MISSING_EXCESS and rate >= 3 * other_rate:
            return status
    return None


def _find_partner(cohort: Cohort, name: str, is_event: pd.Series, is_death: bool) -> list[str]:
    """The column that complements `name`, as days_to_last_follow_up does days_to_death; empty if none.

    Of several candidates none is chosen, and `read_times` then refuses the missing times.
    """
    times, phrase = _read_durations(cohort, name, is_event), _to_phrase(name)
    if is_event.nunique() < 2:
        return []
    if _FOLLOW_UP_NAME.search(phrase):
        # The last contact precedes a death, so the time of death applies even where both are filled.
        is_required = is_death or _find_affected_status(times, is_event) is True
        pattern, required, unexpected = _DEATH_NAME if is_death else _EVENT_NAME, is_event, ~is_event
    elif _EVENT_NAME.search(phrase) and times[~is_event].isna().mean() > 0.5:
        is_required = True
        pattern, required, unexpected = _FOLLOW_UP_NAME, ~is_event & times.isna(), is_event & False
    else:
        return []
    candidates = []
    for other, column in cohort.samples.loc[is_event.index].items():
        other_phrase = _to_phrase(str(other))
        if not (
            other != name
            and column.dtype.kind in "if"
            and pattern.search(other_phrase)
            and not _NOT_DURATION_NAME.search(other_phrase)
            and _parse_unit(str(other)) == _parse_unit(name)
            and np.nanmax(column.to_numpy(float), initial=0) > 1  # not a flag
        ):
            continue
        is_filled = _read_durations(cohort, str(other), is_event).notna()
        # A column that is filled for exactly the events belongs to this status, whatever the endpoint.
        if ((is_filled == is_event).all() and pattern is not _FOLLOW_UP_NAME) or (
            is_required
            and (is_death or not _DEATH_NAME.search(other_phrase))
            and is_filled[required].mean() >= MIN_FILLED_FRACTION
            and is_filled[unexpected].sum() <= MAX_STRAY_FRACTION * unexpected.sum()
        ):
            candidates.append(str(other))
    return candidates if len(candidates) == 1 else []
