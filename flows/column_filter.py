"""Excluding the columns of a plain table that its reader took for samples, but that are not."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cohortrank.compute.arrays import Bools, Floats
from cohortrank.compute.missing import median
from cohortrank.compute.sorting import average_ranks
from cohortrank.flows.scales import subsample_rows
from cohortrank.storage.annotations import as_text, plain_name
from cohortrank.storage.errors import listing
from cohortrank.storage.readers.annotation_tables import read_annotations
from cohortrank.storage.readers.raw import Raw, SampleFinder

_SHORT_NAME = re.compile(
    r"gc|pos|size|score|rank|index|stat|sd|se|sem|std|var|cv|iqr|mad|min|max|avg|fc|ratio|weight|"
    r"stderr|stddev|flags?|cov|coverage|counts?|reads|tpm|cpm|[fr]pkm"
)
_SINGLE_LETTERS = ("t", "b", "f", "p", "q", "z", "lr")
_MEAN_WORDS = frozenset({"mean", "means", "avg", "average", "median", "stdev", "stddev", "variance", "sum"})
_SPREAD_WORDS = frozenset({"sd", "se", "sem", "std", "var", "cv", "min", "max"})
_TRANSFORM_WORD = re.compile(r"(?<![^\W_])(raw|norm|scaled|log2?|log10|voom)(?![^\W_])", re.IGNORECASE)
_MIN_FEATURE_COUNT = 50


class SampleLookup:
    """Finds which column names the sample tables list in full, before the samples are known."""

    def __init__(self, sources: Sequence[Path | pd.DataFrame]) -> None:
        self._sources = sources
        self._id_sets: list[set[str]] | None = None

    def __call__(self, names: Sequence[str]) -> list[str]:
        if not self._sources:
            return []
        if self._id_sets is None:
            tables = [
                read_annotations(source, "samples", names)[0] if isinstance(source, Path) else source
                for source in self._sources
            ]
            self._id_sets = [ids for table in tables for ids in _collect_id_sets(table)]
        keys = [plain_name(name) for name in names]
        best = max(self._id_sets, key=lambda ids: len(ids.intersection(keys)), default=set[str]())
        listed = [name for name, key in zip(names, keys, strict=True) if key in best]
        # One match may be chance, such as the diagnosis GC.
        return listed if len(listed) > 1 else []


def _collect_id_sets(table: pd.DataFrame) -> list[set[str]]:
    """The cells of each column that may hold the sample ids, and the header, as plain names."""
    candidates = [column for _, column in table.items() if column.dtype.kind != "f"]
    candidates += [
        axis.to_flat_index().to_series() for axis in table.axes if not isinstance(axis, pd.RangeIndex)
    ]
    return [set(map(plain_name, as_text(cells.drop_duplicates()).dropna())) - {""} for cells in candidates]


def _find_by_name(names: Sequence[str], has_statistics: bool) -> Bools:
    """Annotations and summaries such as `GC`, `control_mean` and `FC_a_vs_b`."""
    words = [
        frozenset(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())) for name in names
    ]
    are_means = np.array([not _MEAN_WORDS.isdisjoint(name) for name in words])
    if 2 * are_means.sum() > len(names):  # the samples themselves are means, as of duplicate spots
        are_means[:] = False
    groups = {name - _MEAN_WORDS for name, is_mean in zip(words, are_means, strict=True) if is_mean}
    plain = [plain_name(name) for name in names]
    # limma's t and B, unless the samples are lettered too.
    has_statistics = has_statistics and all(len(name) > 1 or name in _SINGLE_LETTERS for name in plain)
    are_others = [
        bool(_SHORT_NAME.fullmatch(name))
        or (has_statistics and name in _SINGLE_LETTERS)
        or (name_words - _SPREAD_WORDS in groups and not _SPREAD_WORDS.isdisjoint(name_words))
        or ("vs" in name_words and not name_words.isdisjoint({"fc", "stat", "p", "t"}))
        for name, name_words in zip(plain, words, strict=True)
    ]
    return np.asarray(are_means | np.array(are_others))


def _extract_stem(name: str) -> str:
    """The first run of letters, which a sample's id has in common with its replicates'."""
    match = re.search(r"[^\W\d_]+", name.lower())
    return match[0] if match else ""


def _correlate_ranks(columns: Floats, profile: Floats) -> Floats:
    ranks = average_ranks(np.vstack([profile, columns.T]))
    ranks = np.nan_to_num(ranks - (np.sum(~np.isnan(ranks), axis=1, keepdims=True) + 1) / 2)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-12)
    return np.asarray(ranks[1:] @ ranks[0])


def _find_by_values(rows: Floats, candidates: Bools, references: Bools) -> Bools:
    """The candidates whose values have nothing in common with the reference samples'."""
    excluded = np.zeros(len(candidates), bool)
    reference = rows[:, np.flatnonzero(references)[:: 1 + references.sum() // 32]]
    if len(rows) < _MIN_FEATURE_COUNT or reference.shape[1] < 3 or np.isnan(reference).all():
        return excluded
    columns = rows[:, candidates]
    correlations = _correlate_ranks(columns, median(reference, axis=1))
    # Each half is compared with the other, so that no sample is part of its own profile.
    typical = np.median(_correlate_ranks(reference[:, ::2], median(reference[:, 1::2], axis=1)))
    low, high = np.nanpercentile(reference, [0.1, 99.9])
    centres = median(columns, axis=0)
    lacks_negatives = ~(columns < 0).any(axis=0) & (np.mean(reference < 0) > 0.3)
    is_foreign = (typical > 0.7) | (centres < low) | (centres > high) | lacks_negatives
    # A nearly empty column is reported as a failed library.
    is_filled = (np.nan_to_num(columns) != 0).mean(axis=0) > 0.3 * np.mean(np.nan_to_num(reference) != 0)
    excluded[candidates] = is_filled & is_foreign & (np.abs(correlations) < max(0.15, 0.4 * typical))
    return excluded


def _find_group_means(rows: Floats, candidates: Bools, references: Bools) -> Bools:
    """The candidates that are weighted sums of several reference samples, as a group's mean is."""
    excluded = np.zeros(len(candidates), bool)
    references = references & ~candidates
    rows = rows[np.isfinite(rows[:, references | candidates]).all(axis=1)].astype(np.float64)
    if references.sum() < 2 or len(rows) < max(_MIN_FEATURE_COUNT, 4 * int(references.sum())):
        return excluded
    # Rounding dominates the smallest values, and the largest would dominate the fit.
    magnitudes = np.abs(rows[:, references]).mean(axis=1)
    is_large = magnitudes > np.median(magnitudes)
    if is_large.sum() < 2 * references.sum():
        return excluded
    scaled = rows[is_large] / magnitudes[is_large, None]
    reference, columns = scaled[:, references], scaled[:, candidates]
    weights = np.linalg.lstsq(reference, columns)[0]
    residuals = np.linalg.norm(columns - reference @ weights, axis=0)
    distances = np.array([np.linalg.norm(reference - column[:, None], axis=0).min() for column in columns.T])
    # A copy of one sample stays, for `audit` to report.
    has_several_terms = (weights > 0.1 * weights.max(axis=0)).sum(axis=0) > 1
    excluded[candidates] = has_several_terms & (residuals < 0.05 * distances)
    return excluded


def _find_transformed_copies(raw: Raw) -> Bools:
    """Columns such as `S1_norm` that rank the features as `S1` or `S1_raw` does, unlike a normal tissue."""
    names = raw.samples.index.tolist()
    excluded = np.zeros(len(names), bool)
    words = [{word.lower() for word in _TRANSFORM_WORD.findall(name)} - {"raw"} for name in names]
    if not any(words) or len(raw.features) < _MIN_FEATURE_COUNT:
        return excluded
    keys = [plain_name(_TRANSFORM_WORD.sub("", name)) for name in names]
    originals = {key: index for index, key in enumerate(keys) if not words[index]}
    rows = subsample_rows(raw.values)
    for index, key in enumerate(keys):
        if words[index] and key in originals:
            excluded[index] = _correlate_ranks(rows[:, [index]], rows[:, originals[key]])[0] > 0.9995
    return excluded


def exclude_non_samples(raw: Raw, find_listed_samples: SampleFinder, scratch: Path | None) -> None:
    """A column that the sample table lists always stays. Another stays if it resembles the samples."""
    names = raw.samples.index.tolist()
    has_digit = np.array([bool(re.search(r"\d", name)) for name in names])
    stems = pd.Index([_extract_stem(name) for name in names])
    excluded = _find_by_name(names, raw.has_statistics) | _find_transformed_copies(raw)
    if has_digit.all() and stems.nunique() == 1 and not excluded.any():
        return
    listed = raw.samples.index.isin(list(find_listed_samples(names)))
    if listed.any():
        excluded = ~listed & (excluded | (~has_digit & has_digit[listed].all()))
        unusual, references = ~stems.isin(stems[listed]), listed
    else:
        unusual = ~stems.duplicated(keep=False) | (~has_digit & (has_digit.mean() > 0.5))
        references = ~excluded & (~unusual | unusual[~excluded].all())
    if (candidates := unusual & ~excluded).any():
        rows = subsample_rows(raw.values)
        excluded |= _find_by_values(rows, candidates, references)
        excluded |= _find_group_means(rows, candidates, references)
    excluded &= raw.samples.index != ""
    if excluded.any() and not excluded.all():
        raw.notes.append(
            f"Left out columns that are annotations, statistics or further measures, not samples: "
            f"{listing(raw.samples.index[excluded])}. A column that the sample table lists is always read."
        )
        raw.keep(None, ~excluded, scratch)
