"""Tables for people to open: TSV and xlsx, in which no text runs as a formula."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import xlsxturbo

from cohortrank.storage.annotations import unique_names

EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_TEXT = 1_048_576, 16_384, 32_767
_FORMULA = r"^\s*[-+=@]"
_NUMBER_OR_SIGNS = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[-+]+"
_NUMBERS = ("floating", "mixed-integer-float")


def _defused(text: pd.Series) -> pd.Series:
    """On one line, and after an apostrophe wherever a spreadsheet would run it."""
    text = text.astype("str").fillna("").str.replace(r"[\t\r\n]+", " ", regex=True)
    return text.mask(text.str.contains(_FORMULA) & ~text.str.fullmatch(_NUMBER_OR_SIGNS), "'" + text)


def inert(text: pd.Series) -> pd.Series:
    """Text as it must be written for one cell of a tab-separated line."""
    text = _defused(text)
    return text.mask(text.str.contains('"', regex=False), '"' + text.str.replace('"', '""') + '"')


def _for_tsv(column: pd.Series) -> pd.Series:
    kind = pd.api.types.infer_dtype(column)
    if kind in _NUMBERS:
        return column.astype("Float64").astype("float64")
    if kind == "boolean":
        return column.astype("str").str.lower()
    return column if kind == "integer" else _defused(column)


def _for_xlsx(column: pd.Series) -> pd.Series:
    kind = pd.api.types.infer_dtype(column)
    if kind in _NUMBERS:  # Excel has no infinity, and a blank would pass for missing
        infinite = column.isin([np.inf, -np.inf])
        return column.astype(object).mask(infinite, column.astype("str")) if infinite.any() else column
    return column if kind in ("boolean", "integer") else column.astype("str").str.slice(0, EXCEL_TEXT)


def _sheets(name: str, table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """A table too large for one sheet goes on in further ones."""
    title = re.sub(r"\W", "_", name)[:26].lower() or "table"
    headers = unique_names((str(header)[: EXCEL_TEXT - 8] for header in table.columns), "#")
    table = _converted(table, _for_xlsx).set_axis(headers, axis=1)
    for top in range(0, max(1, len(table)), EXCEL_ROWS - 1):
        for left in range(0, max(1, table.shape[1]), EXCEL_COLUMNS):
            yield title, table.iloc[top : top + EXCEL_ROWS - 1, left : left + EXCEL_COLUMNS]


def _converted(table: pd.DataFrame, convert: Callable[[pd.Series], pd.Series]) -> pd.DataFrame:
    columns = {place: convert(column).array for place, (_, column) in enumerate(table.items())}
    return pd.DataFrame(columns).set_axis(table.columns, axis=1)


def write_tables(folder: Path, workbook: str, tables: Mapping[str, pd.DataFrame]) -> None:
    """Write NAME.tsv for each table, and one workbook of them all."""
    for name, table in tables.items():
        _converted(table, _for_tsv).to_csv(
            folder / f"{name}.tsv",
            sep="\t",
            header=_defused(pd.Series(table.columns)).tolist(),
            index=False,
            float_format="%.10g",
            lineterminator="\n",
        )
    sheets = [sheet for name, table in tables.items() for sheet in _sheets(name, table)]
    if not sheets:
        return
    titles, parts = zip(*sheets, strict=True)
    with (folder / workbook).open("wb") as file:
        xlsxturbo.dfs_to_xlsx(
            list(zip(parts, unique_names(titles), strict=True)),
            file,
            freeze_panes=True,
            header_format={"bold": True},
            column_widths={"_all": 16},
            constant_memory=True,
            compression_level=2,
        )
