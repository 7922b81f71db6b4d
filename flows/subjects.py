"""The one rule that decides which samples come from one subject, or are sequencing runs of one specimen.

It reads only the sample table. `units.py` reduces a cohort accordingly.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohortrank.compute.arrays import Array, Ints
from cohortrank.storage.annotations import (
    IDENTIFIER_WORDS,
    SPECIMEN_WORDS,
    SUBJECT_WORDS,
    as_labels,
    as_text,
    find_column,
    split_words,
)

_QUALIFIER_WORDS = frozenset(
    {
        *(
            "characteristics",
            "ch",
            "1",
            "comment",
            "factor",
            "value",
            "attribute",
            "accession",
            "alias",
            "uuid",
        ),
        *("assigned", "unique", "anonymized", "anonymised", "submitted", "submitter", "original", "label"),
        *("bcr", "gap", "gdc", "icgc", "cases", "tcga", "study", "host", "human", "blood", "source", "of"),
    }
)
_CLASS_LABEL = re.compile(
    r"\b(yes|no|true|false|control|ctrl|healthy|normal|case|patient|donor|disease|tumou?r|"
    r"hc|pos(itive)?|neg(ative)?|(un)?treated|wt|ko|wild|knockout|mutant|balb|male|female|human|mouse)s?\b",
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(
    r"[\W_]*(|unknown|missing|none|null|n\W?a|not[\W_].*|pool(ed)?|(healthy|normal)?[\W_]*(control|ctrl|donor)?s?)"
    r"[\W_]*",
    re.IGNORECASE,
)
_SUBJECT_BARCODE = (
    r"(?i)^(TCGA[-._]\w{2}[-._]\w{4}|TARGET[-._]\d{2}[-._]\w{6}|GTEX[-._][0-9A-Z]{4,5})(?:[-._]|$)"
)
_LIBRARY_ACCESSION = r"[SED]RX\d+|GSM\d+"
_SPECIMEN_ACCESSION = r"SAM[NED][A-Z]?\d+|[SED]RS\d+"
_RUN_ACCESSION = r"[SED]RR\d+"
_RUN_COLUMN = re.compile(r"\b(run|lane|flow ?cell|fastq|tech(nical)? ?rep(licate)?)\b")
_TECHNICAL_COLUMN = re.compile(
    rf"{_RUN_COLUMN.pattern}|\b(bases|bytes|spots?|reads?|len|length|size|date|instrument|platform|layout|"
    r"batch|file|md|ftp|path|version|datastore)\b"
)
_CROSS_REFERENCE_COLUMN = re.compile(r"control|reference|match|pair|input|parent")
MAX_CLASS_COUNT = 5
"""A column with more distinct values than this holds identifiers, whatever words they contain."""


@dataclass(frozen=True, eq=False)
class Grouping:
    """A partition of the rows of a sample table."""

    labels: Array
    """Each sample's subject or specimen; "" if unknown, which makes the sample a group of its own."""
    column: str | None = None
    """The sample column that was read. None for barcodes in the sample ids, or if nothing was detected."""
    noun: str = "subject"

    @property
    def codes(self) -> Ints:
        """Each sample's group, numbered from 0 in order of appearance."""
        codes = pd.factorize(self.labels)[0]
        return pd.factorize(np.where(self.labels == "", -1 - np.arange(len(codes)), codes))[0]

    @property
    def group_count(self) -> int:
        return int(self.codes.max(initial=-1)) + 1

    @property
    def has_repeats(self) -> bool:
        return self.group_count < len(self.labels)

    @property
    def source(self) -> str:
        """Where the groups were read, for messages."""
        return f"column {self.column!r}" if self.column else "the barcodes in the sample ids"

    def take(self, sample_indices: Array) -> Grouping:
        return Grouping(self.labels[sample_indices], self.column, self.noun)


def group_by_column(samples: pd.DataFrame, column: str, noun: str = "subject") -> Grouping:
    """Samples with equal labels in `column` form a group."""
    return Grouping(as_labels(samples[column]).to_numpy(object, na_value=""), column, noun)


def find_runs(samples: pd.DataFrame) -> Grouping | None:
    """The samples that are sequencing runs of one specimen, whose counts can be summed; None if none are.

    Equal SRA experiment or GEO sample accessions prove it. Submitters also give one BioSample or sample name
    to distinct libraries, so those count only without such accessions, in a table that describes runs, and
    if no annotation other than a technical one varies within them.
    """
    libraries = list(_find_accession_columns(samples, _LIBRARY_ACCESSION))
    specimens = _find_specimen_columns(samples) if _describes_runs(samples) else []
    candidates = libraries or [group for group in specimens if not _has_varying_labels(samples, group)]
    finest = max(candidates, key=lambda grouping: grouping.group_count, default=None)
    return finest if finest and finest.has_repeats else None


def find_subjects(
    samples: pd.DataFrame,
    patient: str | None = None,
    *,
    independent: bool = False,
    outcomes: Collection[str | None] = (),
    cohort_name: str = "The cohort",
) -> Grouping:
    """Each sample's subject: from the column `patient`, or else from a subject column, barcodes or specimens.

    Runs of one specimen always share a subject. A column in `outcomes` is under test and is never detected
    as the subject. With `independent`, every sample is a subject.
    """
    singletons = Grouping(np.full(len(samples), "", object))
    if independent:
        return singletons
    subjects: Grouping | None
    if patient:
        subjects = group_by_column(samples, find_column(samples, patient, cohort_name))
    else:
        tested = [find_column(samples, name, cohort_name) for name in outcomes if name]
        table = samples.drop(columns=tested)
        candidates = [*_find_subject_columns(table), *_find_barcodes(table)] or _find_specimen_columns(table)
        # The coarsest grouping wins, because mice of one patient's xenograft are not independent either.
        subjects = min(
            (grouping for grouping in candidates if grouping.group_count > 1),
            key=lambda grouping: grouping.group_count,
            default=None,
        )
    runs = find_runs(samples)
    if runs is None:
        return subjects or singletons
    if subjects is None or not subjects.has_repeats:
        return runs
    # A run without a subject label takes that of another run of its specimen, or else the specimen's id.
    inherited = pd.Series(subjects.labels).groupby(runs.codes).transform("max").to_numpy(object)
    return Grouping(np.where(inherited == "", runs.labels, inherited), subjects.column, subjects.noun)


def _is_named_as(name: str, nouns: frozenset[str]) -> bool:
    """Whether `name` is one of `nouns` and says no more than that it identifies it, unlike `patient_age`."""
    words = set(split_words(re.sub(r"(?i)\bbio(?=sample)|(?<![a-z])ch1", "", name)))
    return bool(words & nouns) and words <= nouns | IDENTIFIER_WORDS | _QUALIFIER_WORDS


def _read_identifiers(samples: pd.DataFrame, column: str, noun: str) -> Grouping | None:
    """None if the column holds classes, such as yes and no, rather than identifiers."""
    labels = group_by_column(samples, column).labels
    distinct = set(labels) - {""}
    without_digits = [label for label in distinct if not re.search(r"\d", label)]
    if distinct <= {"0", "1"} or distinct <= {"Y", "N"}:
        return None
    is_mostly_words = 2 * len(without_digits) >= len(distinct) and len(distinct) <= MAX_CLASS_COUNT
    if is_mostly_words and any(_CLASS_LABEL.search(label.replace("_", " ")) for label in without_digits):
        return None
    placeholders = [label for label in without_digits if len(label) > 1 and _PLACEHOLDER.fullmatch(label)]
    return Grouping(np.where(np.isin(labels, [*placeholders, "-", "?", "."]), "", labels), column, noun)


def _find_subject_columns(samples: pd.DataFrame) -> Iterator[Grouping]:
    for column in samples.columns:
        subjects = _is_named_as(column, SUBJECT_WORDS) and _read_identifiers(samples, column, "subject")
        # A bare `case` with few values codes cases and controls.
        if subjects and (
            column.casefold() not in ("case", "cases") or len(set(subjects.labels)) > MAX_CLASS_COUNT
        ):
            yield subjects


def _find_barcodes(samples: pd.DataFrame) -> Iterator[Grouping]:
    for column, text in [(None, samples.index.to_series()), *_select_text_columns(samples)]:
        # The first rows decide, because clinical tables have hundreds of columns.
        if not any(re.match(_SUBJECT_BARCODE, str(cell)) for cell in text.iloc[:50]):
            continue
        barcodes = as_text(text).str.extract(_SUBJECT_BARCODE)[0]
        if 2 * barcodes.count() > len(barcodes):
            labels = barcodes.str.upper().str.replace("[._]", "-", regex=True)
            yield Grouping(labels.to_numpy(object, na_value=""), column)


def _select_text_columns(samples: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    """Without the columns that refer to other samples, such as `matched_control`."""
    for column in samples.columns:
        if samples[column].dtype.kind not in "iufb" and not _CROSS_REFERENCE_COLUMN.search(column.casefold()):
            yield column, samples[column]


def _holds_accessions(column: pd.Series, pattern: str) -> bool:
    text = as_text(column).dropna()
    return bool(len(text) and re.fullmatch(pattern, text.iloc[0]) and text.str.fullmatch(pattern).all())


def _find_accession_columns(samples: pd.DataFrame, pattern: str) -> Iterator[Grouping]:
    for column, text in _select_text_columns(samples):
        if _holds_accessions(text, pattern):
            yield group_by_column(samples, column, "specimen")


def _describes_runs(samples: pd.DataFrame) -> bool:
    """Whether the sample ids are run accessions, or a column names runs, lanes or technical replicates."""
    return _holds_accessions(samples.index.to_series(), _RUN_ACCESSION) or any(
        _RUN_COLUMN.search(" ".join(split_words(column))) for column in samples.columns
    )


def _find_specimen_columns(samples: pd.DataFrame) -> list[Grouping]:
    """Columns of BioSample accessions, or else columns whose names say that they identify specimens."""
    specimens = list(_find_accession_columns(samples, _SPECIMEN_ACCESSION))
    if specimens or _holds_accessions(samples.index.to_series(), _LIBRARY_ACCESSION):
        return [grouping for grouping in specimens if grouping.group_count > 1]
    has_runs = _describes_runs(samples)
    for column in samples.columns:
        # A bare `sample`, `specimen` or `library` often holds a type, such as FFPE or polyA.
        is_explicit = has_runs or bool(IDENTIFIER_WORDS & set(split_words(column)))
        if (is_explicit and _is_named_as(column, SPECIMEN_WORDS)) or column.casefold() == "biosample":
            grouping = _read_identifiers(samples, column, "specimen")
            specimens += [grouping] if grouping and grouping.group_count > 2 else []
    return specimens


def find_varying_columns(samples: pd.DataFrame, codes: Ints) -> list[str]:
    """The columns of shared labels that vary within a group, other than those that describe a run."""
    varies = (samples.groupby(codes).nunique() > 1).any()
    return [
        column
        for column in samples.columns
        if varies[column]
        and 2 * samples[column].nunique() <= samples[column].count()
        and not _TECHNICAL_COLUMN.search(" ".join(split_words(column)))
    ]


def _has_varying_labels(samples: pd.DataFrame, grouping: Grouping) -> bool:
    return bool(find_varying_columns(samples, grouping.codes))
