"""Putting a source into shape: features in rows, distinct ids, and nothing that is not a measurement."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cohortrank.storage.annotations import clean_text, plain_name, unique_names
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.identifiers import GIVEN_ID
from cohortrank.storage.matrix import row_blocks, transposed
from cohortrank.storage.readers.raw import Raw

_FEATURE_LIKE = (
    r"(ens[a-z]*[gt]\d{11}|ilmn_\d|a_\d+_p\d|[nx][mr]_\d|fbgn\d|wbgene\d|at\dg\d{5}|y[a-p][lr]\d{3}[wc]|hsa-|"
    r"(gene|probe|feature)[-_ .]?\d).*|.*_at|g\d+"
)
_SAMPLE_LIKE = (
    r"(gsm\d|tcga[-.]|gtex[-.]|[sed]rr\d|(sample|patient|subject|array)[-_ .]?\d).*|s\d+|.*\.(bam|cel)"
)
_COMMON_GENES = "actb|gapdh|tp53|myc|egfr|esr1|b2m|cd44|vim|ccnd1|stat1|fos|jun|cdk1|mki67|erbb2"
_SAMPLE_HEADER = r"(sample|patient|subject|array|cellline)s?(id|name)?"
# What HTSeq and STAR put beside their counts.
_TALLY = (
    r"_*(no_feature|ambiguous|too_low_aqual|not_aligned|alignment_not_unique)|n_(unmapped|multimapping|"
    r"nofeature|ambiguous)"
)
_TOTAL = r"(grand )?totals?:?|sum"
# Left among the features, an outcome would predict itself.
_CLINICAL = (
    r"(age|sex|gender|grade|stage|class|label|target|group|batch|treatment|dose|diagnosis|outcome|response|"
    r"status|event|time|survival)([ _.][a-z _.()]+)?|(os|dfs|rfs|pfs|dmfs)[ _.](time|event|status|days|"
    r"months|years)"
)


def _cleaned(index: pd.Index) -> pd.Index:
    cleaned: pd.Index = pd.Index(clean_text(index.to_series()).fillna(""), name=index.name)
    return cleaned


def _gene_likeness(ids: pd.Index) -> int:
    """1 if the ids look like features, -1 if like samples, 0 if like neither."""
    lower = ids.str.lower()
    if (
        lower.str.fullmatch(_FEATURE_LIKE).mean() > 0.5
        or lower[lower.str.fullmatch(_COMMON_GENES)].nunique() >= 3
    ):
        return 1
    return -int(lower.str.fullmatch(_SAMPLE_LIKE).mean() > 0.5)


def rows_are_samples(raw: Raw, annotated: Callable[[Sequence[str]], float], must_know: bool) -> bool:
    """`annotated` is positive for ids that the sample table names, and negative for the feature table's."""
    rows, columns = _cleaned(raw.features.index), _cleaned(raw.samples.index)
    evidence = annotated(columns.tolist())
    if evidence > 0.9:
        return False
    if abs(difference := annotated(rows.tolist()) - evidence) > 0.3:
        return difference > 0
    if likeness := _gene_likeness(columns) - _gene_likeness(rows):
        return likeness > 0
    corner = plain_name(str(rows.name or ""))
    if len(columns) > len(rows) and re.fullmatch(_SAMPLE_HEADER, corner):
        return True
    if (
        must_know
        and len(columns) >= max(500, 2 * len(rows))
        and not re.search("gene|probe|feature|symbol", corner)
    ):
        raise InputError(
            f"{raw.origin} has {len(rows):,} rows ({listing(rows[:2])}) and {len(columns):,} columns "
            f"({listing(columns[:2])}), and does not show which are the samples. "
            "Set `rows` to samples or features."
        )
    return False


def turn(raw: Raw, scratch: Path | None) -> None:
    raw.values, raw.features, raw.samples = transposed(raw.values, scratch), raw.samples, raw.features
    raw.notes.append("Read with the samples in rows and the features in columns; `rows` overrides it.")


def _move_clinical(raw: Raw) -> np.ndarray:
    """Copy to the sample table the rows that describe the samples in numbers. Returns which they are."""
    ids = raw.features.index
    clinical = np.array(ids.str.lower().str.fullmatch(_CLINICAL)) & (not raw.oriented)
    if clinical.any():
        names = unique_names([*map(str, raw.samples.columns), *ids[clinical]])[raw.samples.shape[1] :]
        for name, row in zip(names, np.flatnonzero(clinical).tolist(), strict=True):
            raw.samples[name] = raw.values[row].astype(str)  # by way of text, 0.1 stays 0.1
        raw.notes.append(f"Read as sample annotations, not features: {listing(names)}.")
    return clinical


def _scan(raw: Raw) -> tuple[np.ndarray, np.ndarray]:
    """Make infinite values missing. Returns which features and which samples have any value."""
    features, samples, infinite = np.zeros(len(raw.features), bool), np.zeros(len(raw.samples), bool), 0
    for rows in row_blocks(raw.values):
        block = raw.values[rows]
        finite = np.isfinite(block)
        if finite.size and finite.all():
            features[rows] = samples[:] = True
            continue
        if count := int(np.isinf(block).sum()):
            raw.values[rows] = np.where(finite, block, np.nan)
            infinite += count
        features[rows] = finite.any(axis=1)
        samples |= finite.any(axis=0)
    if infinite:
        raw.notes.append(f"Infinite values that became missing: {infinite:,}.")
    return features, samples


def tidy(raw: Raw, scratch: Path | None, whole: bool = True) -> None:
    """With `whole` false the values are only the first rows, so a sample that has none yet is kept."""
    ids, names = _cleaned(raw.features.index), _cleaned(raw.samples.index)
    raw.features, raw.samples = raw.features.set_axis(ids), raw.samples.set_axis(names)
    measured, filled = _scan(raw)
    filled |= (names != "") & (not whole)
    tallies = np.array(ids.str.lower().str.fullmatch(_TALLY))
    tallies[-1:] |= ids[-1:].str.lower().str.fullmatch(_TOTAL)
    kept = ~tallies & ~_move_clinical(raw) & (measured | (ids != ""))
    if whole and not (measured & kept).any():
        raise InputError(f"{raw.origin} holds no values. Check that it was exported whole.")
    if tallies.any():
        raw.notes.append(f"Left out rows that are totals, not features: {listing(ids[tallies])}.")
    if len(empty := names[~filled & (names != "")]):
        raw.notes.append(f"Left out columns that hold no values: {listing(empty)}.")
    if (nameless := filled & (names == "")).any():
        raise InputError(
            f"{raw.origin}: sample number {nameless.argmax() + 1} has values but no id. Name it."
        )
    raw.keep(kept, filled & ~np.array(names.str.lower().str.fullmatch(_TOTAL)), scratch)
    if raw.samples.index.has_duplicates:
        repeated = raw.samples.index[raw.samples.index.duplicated()].unique()
        raise InputError(
            f"{raw.origin} has more than one sample named {listing(repeated)}. Give each its own id."
        )


def number_repeats(raw: Raw) -> None:
    """Make the feature ids distinct. The ids as given stay in a column, and still name the genes."""
    ids = raw.features.index
    if ids.is_unique and "" not in ids:
        return
    blank, repeats = int((ids == "").sum()), ids[ids.duplicated() & (ids != "")]
    raw.features = raw.features.assign(**{GIVEN_ID: ids.where(ids != "")})
    raw.features.index = pd.Index(unique_names((name or "unnamed" for name in ids), "#"), name=ids.name)
    if blank:
        raw.notes.append(f"Features that have values but no id, and are called 'unnamed': {blank:,}.")
    if len(repeats):
        raw.notes.append(
            f"Rows that repeat a feature id, and were numbered ({len(repeats):,}): "
            f"{listing(repeats.unique(), 3)}."
        )
