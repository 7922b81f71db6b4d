"""Giving a source its sample and feature annotations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from cohortrank.flows.options.importing import ImportOptions
from cohortrank.storage import gene_mapping, matching
from cohortrank.storage.annotations import (
    CONFLICTS,
    clean_text,
    find_column,
    typed,
    unique_names,
    without_missing_words,
)
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.gene_info import read_gene_info, with_gene_info
from cohortrank.storage.identifiers import given_ids
from cohortrank.storage.readers.annotation_tables import read_annotations
from cohortrank.storage.readers.raw import Raw
from cohortrank.storage.readers.tidying import number_repeats
from cohortrank.storage.sample_columns import convert_sample_columns
from cohortrank.storage.sample_matching import match_rows
from cohortrank.storage.sample_tables import join_sample_tables

Table = Path | pd.DataFrame | None
SampleTables = Table | Sequence[Path | pd.DataFrame]


@dataclass(frozen=True)
class _Read:
    origin: str
    table: pd.DataFrame
    by_position: bool = False


class Annotations:
    """The tables that go with one source, each read when first needed."""

    def __init__(self, raw: Raw, samples: SampleTables, features: Table, options: ImportOptions) -> None:
        self.raw, self.options = raw, options
        self._sample_sources = [samples] if isinstance(samples, Path | pd.DataFrame) else list(samples or ())
        self._feature_source = features

    def _read_table(self, source: Path | pd.DataFrame, role: str) -> _Read:
        if isinstance(source, Path):
            ids = self.raw.samples.index.tolist() + self.raw.features.index.tolist()
            return _Read(str(source), *read_annotations(source, role, ids))
        return _Read(f"{self.raw.origin}: the table of {role}", source)

    @cached_property
    def _sample_tables(self) -> list[_Read]:
        return [self._read_table(source, "samples") for source in self._sample_sources]

    @cached_property
    def _features(self) -> _Read | None:
        return None if self._feature_source is None else self._read_table(self._feature_source, "features")

    def sample_likeness(self, ids: Sequence[str]) -> float:
        """The fraction of `ids` that a sample table names or, negated, that the feature table does."""
        if not self._sample_tables and self._features:
            table = self._features.table
            match_count = len(matching.key_by(table, ids, self._features.origin).pairs)
            return -match_count / max(1, min(len(ids), len(table)))
        fractions = [0.0]
        for read in self._sample_tables:
            if read.by_position:
                fractions.append(float(len(read.table) == len(ids)))
            else:
                match = match_rows(read.table, ids, read.origin)
                key_count = match.table.index.nunique()
                fractions.append(min(1, match.match_count / max(1, min(len(ids), key_count))))
        return max(fractions)

    def samples(self) -> pd.DataFrame:
        raw, ids = self.raw, self.raw.samples.index
        table = raw.samples.set_axis(_name_columns(raw.samples), axis=1)
        for read in self._sample_tables:
            if read.by_position:
                if len(read.table) != len(ids):
                    raise InputError(
                        f"{read.origin} has {len(read.table)} labels, and {raw.origin} has {len(ids)} "
                        "samples. A CLS file needs one label for each, in the same order."
                    )
                table = _overlaid(table, read.table.set_axis(ids))
        joined = join_sample_tables(
            [(read.origin, read.table) for read in self._sample_tables if not read.by_position], table
        )
        new_names = [*joined.columns, *joined.conflicts]
        table = _overlaid(table, pd.DataFrame(joined.columns, ids, new_names)).drop(
            columns=[*joined.conflicts]
        )
        conflicts = raw.samples.attrs.get(CONFLICTS, {}) | joined.conflicts
        table.attrs = {CONFLICTS: conflicts} if conflicts else {}
        is_converted = ~table.columns.isin(new_names) & raw.is_prepared
        renamed = _renamed(table, self.options.rename, raw.origin)
        recodes = {
            find_column(renamed, name, raw.origin): labels for name, labels in self.options.recode.items()
        }
        table, notes = convert_sample_columns(
            renamed, recodes, raw.origin, set(renamed.columns[is_converted])
        )
        table.attrs = renamed.attrs
        raw.notes += [*joined.notes, *notes]
        if "organism" in table and table["organism"].nunique() > 1:
            raw.notes.append(
                f"The samples come from several species: {listing(table['organism'].dropna().unique())}."
            )
        return table.rename_axis("sample")

    def features(self) -> pd.DataFrame:
        raw, read, options = self.raw, self._features, self.options
        if read is not None:
            ids = given_ids(raw.features).fillna("").tolist()
            joined, notes = matching.join_features(read.table, ids, read.origin)
            raw.notes += notes
            # The table was given to say what the genes are, so the source's own gene columns yield to it.
            own = (
                gene_mapping.set_aside_gene_columns(raw.features)
                if gene_mapping.names_genes(joined)
                else raw.features
            )
            raw.features = _overlaid(own, joined.set_axis(raw.features.index))
        number_repeats(raw)
        table = _by_column(raw.features, _feature_column)
        if not raw.is_prepared or read is not None:
            table, notes = gene_mapping.add_gene_columns(
                table, str(table.index.name or ""), options.multi_gene
            )
            raw.notes += notes
        if options.gene_info is not None:
            table, notes = with_gene_info(table, read_gene_info(options.gene_info), str(options.gene_info))
            raw.notes += notes
        if "platform_id" in raw.samples and not raw.is_prepared and not gene_mapping.names_genes(table):
            platforms = listing(raw.samples["platform_id"].dropna().unique())
            raw.notes.append(
                f"No feature is mapped to a gene. Give an annotation of {platforms} as `features`."
            )
        return table.rename_axis("feature")


def _feature_column(column: pd.Series) -> pd.Series:
    """Identifiers stay text, however numeric they look."""
    return (
        without_missing_words(column) if gene_mapping.holds_identifiers(str(column.name)) else typed(column)
    )


def _name_columns(table: pd.DataFrame) -> list[str]:
    return unique_names(
        clean_text(pd.Series([str(name) for name in table.columns], dtype="str")).fillna("column")
    )


def _by_column(table: pd.DataFrame, convert: Callable[[pd.Series], pd.Series]) -> pd.DataFrame:
    names = _name_columns(table)
    columns = {name: convert(column).array for name, (_, column) in zip(names, table.items(), strict=True)}
    return pd.DataFrame(columns, table.index)


def _overlaid(own: pd.DataFrame, given: pd.DataFrame) -> pd.DataFrame:
    """Both tables' columns, row by row. The given table wins where the names are the same."""
    names = {str(name).casefold() for name in given.columns}
    kept = own.loc[:, [str(name).casefold() not in names for name in own.columns]]
    return pd.concat([kept.reset_index(drop=True), given.reset_index(drop=True)], axis=1).set_axis(own.index)


def _renamed(table: pd.DataFrame, names: Mapping[str, str], owner: str) -> pd.DataFrame:
    table = table.rename(columns={find_column(table, old, owner): new.strip() for old, new in names.items()})
    if "" in table.columns:
        raise InputError(f"{owner}: `rename` gives a sample column an empty name. Give it one.")
    if table.columns.has_duplicates:
        taken = listing(table.columns[table.columns.duplicated()])
        raise InputError(
            f"{owner}: `rename` gives two sample columns the name {taken}. Rename the other one too."
        )
    return table
