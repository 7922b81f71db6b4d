"""Deciding which labels of a status column are events and which are censored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from cohortrank.storage.annotations import as_labels, encode_labels, is_unknown, split_words
from cohortrank.storage.errors import InputError, listing, suggestion

_DEATH = (
    r"dead|deaths?|died|deceased|expired|dod|(dead|died) (of|from|with) (disease|cancer|tumou?r)|"
    r"(not|non) ?(alive|survivor)"
)
_RECURRENCE = (
    r"((distant|local|tumou?r|disease|biochemical) )?"
    r"(rec|recur(red|rences?|rent)?|relaps(e|ed)|progress(ed|ion)|metastas[ie]s|recurred progressed)"
)
_EVENT = rf"{_DEATH}|{_RECURRENCE}|events?|fail(ed|ure)|uncensored|not censored"
_NO_EVENT = (
    rf"alive|living|live|survived|survivor|cens|censor(ed)?|ned|remission|lost to follow ?up|"
    rf"alive (ned|without disease)|no evidence of disease|(no|not|non|never|without) ?({_EVENT})|"
    rf"(disease|tumou?r|{_EVENT}) ?free"
)
_FLAGS = {
    **dict.fromkeys(["1", "true", "t", "yes", "y"], True),
    **dict.fromkeys(["0", "false", "f", "no", "n"], False),
}
_CODED_LABEL = re.compile(r"([012])\s*[:=(\[-]\s*(\D.*)")
_LEGEND_PATTERNS = (
    re.compile(r"(?<![\w.])(?P<code>[012])\s*[=:-]\s*(?P<meaning>[a-z][a-z ]*)", re.IGNORECASE),
    re.compile(r"(?P<meaning>[a-z][a-z ]*)[=:]\s*(?P<code>[012])(?![\w.])", re.IGNORECASE),
)
_INVERTED_NAME = (
    r"alive|living|surviv(ed|es|or)|(?<!not )censored|censorship|cnsr|ned|remission|\w*free|"
    rf"no evidence of disease|(no|not|non|never|without) ?({_EVENT})"
)
# Published tables use each of these names in both directions.
_AMBIGUOUS_NAME = r"\b(cens|censor|censoring|censure|lost|\w+(cens|censor))\b"
_STATUS_NAME = r"stat|event|death|\bind|flag|\bcode|censor|alive"
_REMEDY = "Name the value that marks an event with --event-value."


@dataclass(frozen=True, eq=False)
class EventStatus:
    """A status column, decoded."""

    is_event: pd.Series
    """Nullable booleans by sample; missing where the status is unknown."""
    description: str
    """Which labels are events and which are censored, for a summary."""
    is_death: bool
    """Whether the labels or the column name identify the event as death."""


def decode_events(
    column: pd.Series, unfiltered_column: pd.Series, event_values: Sequence[str], cohort_name: str
) -> EventStatus:
    """Decode `column` by `event_values` if any, else by its labels and, for bare flags, by its name.

    A lone 1 is read among the labels of `unfiltered_column`, since it means censored beside a 2.
    """
    name, labels = str(column.name), as_labels(column)
    context = f"{cohort_name}: column {name!r}"
    distinct = [label for label in sorted(labels.dropna().unique()) if not is_unknown(label)]
    if not distinct:
        raise InputError(f"{context} has no known status for any sample. Choose another column for --event.")
    if event_values:
        event_labels = set(labels[encode_labels(column, event_values) >= 0])
        if not event_labels:
            hint = suggestion(event_values[0], distinct)
            raise InputError(f"{context} does not hold the --event-value {listing(event_values)}. {hint}")
        if len(event_labels) == len(distinct) > 1:
            raise InputError(
                f"{context}: --event-value names all of {listing(distinct)}, so no sample is censored. "
                "Leave out the value that marks a censored time."
            )
        coding = {label: label in event_labels for label in [*distinct, *event_labels]}
    else:
        is_one_of_two = distinct == ["1"] and (encode_labels(unfiltered_column, ["2"]) >= 0).any()
        has_zero = (encode_labels(unfiltered_column, ["0"]) >= 0).any()
        inferred = _infer_coding(["1", "2"] if is_one_of_two and not has_zero else distinct, name, context)
        coding = {label: inferred[label] for label in distinct}
    events = [label for label, is_event in coding.items() if is_event]
    censored = [label for label, is_event in coding.items() if not is_event]
    if not events:
        raise InputError(
            f"{context} holds no events, only {listing(censored)}, so no hazard can be estimated. "
            f"If that is wrong: {_REMEDY}"
        )
    description = f"An event is {name} = {listing(events)}; " + (
        f"censored is {listing(censored)}." if censored else "no sample is censored."
    )
    words = " ".join(split_words(" ".join([name, *events])))
    is_death = bool(re.search(rf"\b({_DEATH}|vital|os|alive)\b", words))
    return EventStatus(labels.map(coding).astype("boolean"), description, is_death)


def _classify_phrase(text: str) -> bool | None:
    """True for a phrase that names an event, False for one that names its absence, else None."""
    phrase = " ".join(split_words(text))
    if re.fullmatch(rf"({_EVENT})( (or )?({_EVENT}))?", phrase):
        return True
    return False if re.fullmatch(rf"({_NO_EVENT})( (and )?({_NO_EVENT}))?", phrase) else None


def _infer_coding(labels: Sequence[str], name: str, context: str) -> dict[str, bool]:
    """Whether each label is an event. Labels that state their meaning take precedence over `name`."""
    legend = next(
        filter(None, ({m["code"]: m["meaning"] for m in p.finditer(name)} for p in _LEGEND_PATTERNS)), {}
    )
    codes, phrases = {}, {}
    for label in labels:
        coded = _CODED_LABEL.fullmatch(label)
        codes[label] = coded[1] if coded else label.casefold()
        phrases[label] = coded[2] if coded else legend.get(label, label)
        if (flag := phrases[label].strip().casefold()) in _FLAGS:  # as in `death (1=yes, 2=no)`
            codes[label] = flag
    stated = {
        label: is_event for label in labels if (is_event := _classify_phrase(phrases[label])) is not None
    }
    event_phrases = [" ".join(split_words(phrases[label])) for label in stated if stated[label]]
    unclear = InputError(
        f"{context} holds {listing(labels)}, which does not show what the event is. {_REMEDY} "
        "Repeat it for several; all other values count as censored."
    )
    # Death and recurrence in one column are different endpoints.
    if all(any(re.fullmatch(kind, phrase) for phrase in event_phrases) for kind in (_DEATH, _RECURRENCE)):
        raise unclear
    if len(stated) == len(labels):
        return stated
    if len(labels) == 2 and len(stated) == 1 and stated.keys() <= legend.keys():
        ((known_label, is_event),) = stated.items()
        return {label: is_event == (label == known_label) for label in labels}
    is_inverted = _is_inverted_name(name)
    # Under a name such as `death`, 1 and 2 are as often yes and no.
    is_question = re.fullmatch(rf"{_DEATH}|{_RECURRENCE}", " ".join(split_words(name)))
    if set(codes.values()) == {"1", "2"} and is_inverted is False and not is_question:
        coding = {label: codes[label] == "2" for label in labels}  # as R's Surv
    elif not set(codes.values()) <= _FLAGS.keys():
        raise unclear
    elif is_inverted is None:
        raise InputError(
            f"{context} holds {listing(labels)}, and its name does not show which of them is the event: "
            f"tables use such a name in both directions. {_REMEDY}"
        )
    else:
        coding = {label: _FLAGS[codes[label]] != is_inverted for label in labels}
    if any(coding[label] != is_event for label, is_event in stated.items()):
        raise unclear
    return coding


def _is_inverted_name(name: str) -> bool | None:
    """Whether a true flag in a column of this name means censored; None if the name is ambiguous."""
    # "Relapse-free survival" names an endpoint, whereas "relapse-free" names a state.
    phrase = re.sub(r"(\w+ )?\w*free ?(surv\w*|interval)", "survival", " ".join(split_words(name)))
    phrase = re.sub(rf"\b({_DEATH})\b", "death", phrase)
    is_bare_endpoint = re.search(r"survival|\bsurv\b", phrase) and not re.search(_STATUS_NAME, phrase)
    if is_bare_endpoint or re.search(_AMBIGUOUS_NAME, phrase):
        return None
    remainder, inverted_count = re.subn(rf"\b(({_EVENT}) free|{_INVERTED_NAME})\b", "", phrase)
    if not inverted_count:
        return False
    is_mixed = re.search(rf"\b({_EVENT})\b", remainder) or re.search(r"free status\b", phrase)
    return None if is_mixed or inverted_count > 1 else True
