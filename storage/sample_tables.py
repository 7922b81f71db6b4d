"""Joining sample tables to the samples of an expression table, and reporting how they were joined."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from cohortrank.storage.annotations import as_labels, clean_text, label_key, plain_name, typed
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.matching import normalise_id, raise_no_overlap
from cohortrank.storage.sample_matching import (
    TCGA_PATIENT_LENGTH,
    Method,
    RowMatch,
    is_generic_name,
    is_patient_name,
    match_rows,
)

PATIENT_COLUMN, SAMPLE_TYPE_COLUMN = "patient", "sample_type_code"
_LOOSE_MATCH_NAMES = {
    Method.ID: "by a similar spelling",
    Method.LINK: "by a similar spelling",
    Method.BARCODE: "by the leading fields of the TCGA barcode",
    Method.PREFIX: "by their prefix",
    Method.SUFFIX: "by their suffix",
}


@dataclass
class JoinedSamples:
    columns: dict[str, pd.Series] = field(default_factory=dict)
    """The tables' columns, indexed by sample id."""
    conflicts: dict[str, str] = field(default_factory=dict)
    """Each column that was left out because it has two values for one sample, with the error for its use."""
    notes: list[str] = field(default_factory=list)


def join_sample_tables(tables: Sequence[tuple[str, pd.DataFrame]], samples: pd.DataFrame) -> JoinedSamples:
    """Join (origin, table) pairs in any order. `samples` has the ids and the source's own columns."""
    joined, pending, ids = JoinedSamples(), list(tables), samples.index.tolist()
    while pending:
        known = pd.DataFrame(
            {str(name): column for name, column in samples.items()} | joined.columns, samples.index
        )
        matches = [match_rows(table, ids, origin, known) for origin, table in pending]
        # The most direct match goes first, since another table may need its columns as a link.
        ranks = [(not match.covers(len(ids)), match.method, -match.match_count) for match in matches]
        index = ranks.index(min(ranks))
        match, (origin, _) = matches[index], pending.pop(index)
        _check_match(match, ids, origin)
        title = "the sample table" if len(tables) == 1 else f"the sample table {origin.rpartition('/')[2]}"
        joined.notes += _describe_match(match, ids, title)
        _add_columns(joined, match, samples.index, origin, title)
        if match.method is not Method.ID:
            _add_key_columns(joined, match, known, title)
    return joined


def _check_match(match: RowMatch, ids: Sequence[str], origin: str) -> None:
    if not match.covers(len(ids)):
        remedy = "Give it a column with the same ids, or add a sample table that links its ids to these."
        raise_no_overlap(match.table.index, match.keys, ids, origin, "sample", remedy)
    for name, keys in match.ambiguous.items():
        rivals = [other for other, other_keys in match.ambiguous.items() if other_keys == keys]
        cause = (
            f"{name!r} has no row with exactly that id, and could belong to any of {listing(keys)}"
            if len(keys) > 1
            else f"the row {keys[0]!r} has no exact match, and could belong to any of {listing(rivals)}"
        )
        raise InputError(f"{origin}: {cause}. Write the id exactly, or keep only the row that applies.")


def _describe_match(match: RowMatch, ids: Sequence[str], title: str) -> list[str]:
    notes = []
    if match.is_transposed:
        notes.append(f"Read {title} transposed, since its header holds the sample ids.")
    if match.link_column:
        notes.append(f"Linked {title} through the sample column {match.link_column!r}.")
    if match.loose:
        examples = [f"{name!r} to {key!r}" for name, key in match.loose.items()]
        example_count = 3 if len(examples) > 20 else 20
        remainder = f" and {len(examples) - example_count:,} more" if len(examples) > example_count else ""
        notes.append(
            f"Ids matched to {title} {_LOOSE_MATCH_NAMES[match.method]} ({len(examples):,}): "
            f"{', '.join(examples[:example_count])}{remainder}."
        )
    if unmatched := [name for name in ids if name not in match.keys]:
        notes.append(
            f"Samples that have no row in {title}, and so none of its columns: {listing(unmatched)}."
        )
    used_keys = {"", *match.keys.values()}
    if unused := [key for key in match.table.index.unique() if key not in used_keys]:
        notes.append(f"Rows of {title} that have no expression values: {listing(unused)}.")
    return notes


def _merge_values(column: pd.Series) -> tuple[pd.Series, list[str]]:
    """One value for each key of the index, and the keys whose values disagree. Missing agrees with any."""
    if column.index.is_unique:
        return column, []
    values = typed(column.reset_index(drop=True))
    if values.dtype.kind not in "if":
        text = clean_text(column.reset_index(drop=True))
        values = as_labels(values.mask(text.str.lower() == "null", text))  # null may be a class
    counts = values.groupby(column.index.to_numpy(), sort=False).nunique()
    ordered = column.iloc[values.isna().to_numpy().argsort(kind="stable")]
    return ordered[~ordered.index.duplicated()], counts.index[counts > 1].tolist()


def _add_columns(joined: JoinedSamples, match: RowMatch, ids: pd.Index, origin: str, title: str) -> None:
    rows = match.table[match.table.index.isin(list(match.keys.values()))]
    keys, dropped = [match.keys.get(name) for name in ids], []
    earlier_names = {label_key(name): name for name in [*joined.columns, *joined.conflicts]}
    for header, column in rows.items():
        name = earlier_names.get(label_key(str(header)), str(header))
        values, disagreeing = _merge_values(column)
        values = values.reindex(keys).set_axis(ids)
        if disagreeing:
            dropped.append(name)
            joined.conflicts[name] = (
                f"{origin} has rows that disagree in column {name!r} for the samples "
                f"{listing(disagreeing)}. Correct them, or keep one row for each sample."
            )
        elif name in joined.columns:
            values, disagreeing = _merge_values(pd.concat([joined.columns[name], values]))
            if disagreeing:
                joined.notes.append(f"Left out column {name!r}, in which the sample tables disagree.")
                joined.conflicts[name] = (
                    f"{origin} and another sample table disagree in column {name!r} for the samples "
                    f"{listing(disagreeing)}. Correct them, or rename the column in one of the files."
                )
        if name in joined.conflicts:
            joined.columns.pop(name, None)
        else:
            joined.columns[name] = values.reindex(ids)
    if rows.index.has_duplicates:
        detail = f" Left out the columns in which they disagree: {listing(dropped, 30)}." if dropped else ""
        joined.notes.append(
            f"Merged the rows of {title} that have the same id: {len(rows):,} into "
            f"{rows.index.nunique():,}.{detail}"
        )


def _add_key_columns(joined: JoinedSamples, match: RowMatch, known: pd.DataFrame, title: str) -> None:
    """Keep a key that is not the sample id, so that samples with one row are not taken as independent."""
    keys = pd.Series(match.keys, dtype="str").reindex(known.index)
    existing = {plain_name(str(name)) for name in [*known.columns, *joined.columns, *joined.conflicts]}
    is_generic = is_generic_name(match.key_name)
    if match.method is not Method.LINK and not is_generic and plain_name(match.key_name) not in existing:
        joined.columns[match.key_name] = keys
        existing.add(plain_name(match.key_name))
    is_shared = keys.notna() & keys.duplicated(keep=False)
    if not is_shared.any():
        return
    note = f"Samples that share a row of {title} with another: {listing(known.index[is_shared], 4)}."
    is_barcode = match.method is Method.BARCODE
    # A key such as `treated` for treated_1 and treated_2 names a group, not a patient.
    is_patient = (
        is_barcode
        or is_patient_name(f"{match.key_name} {match.link_column or ''}")
        or (match.method is Method.PREFIX and is_generic and keys.dropna().str.contains(r"\d").all())
    )
    if is_patient and (PATIENT_COLUMN not in existing or plain_name(match.key_name) == PATIENT_COLUMN):
        if PATIENT_COLUMN not in existing:
            joined.columns[PATIENT_COLUMN] = keys.str[:TCGA_PATIENT_LENGTH] if is_barcode else keys
        note += f" The column {PATIENT_COLUMN!r} identifies their patient."
    sample_types = known.index.to_series().map(normalise_id).str.extract(r"^tcga\.\w\w\.\w{4}\.(\d\d)")[0]
    if sample_types.nunique() > 1 and plain_name(SAMPLE_TYPE_COLUMN) not in existing:
        joined.columns[SAMPLE_TYPE_COLUMN] = sample_types
        note += (
            f" The barcodes have the sample types {listing(sorted(sample_types.dropna().unique()))}; "
            f"--where {SAMPLE_TYPE_COLUMN}=01 keeps only primary solid tumours."
        )
    joined.notes.append(note)
