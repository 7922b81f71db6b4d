"""Tables that describe samples, features or genes, read as text."""

import sys
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from cohortrank.storage import limits
from cohortrank.storage.annotations import unique_names
from cohortrank.storage.errors import InputError
from cohortrank.storage.files import signature
from cohortrank.storage.lines import Lines
from cohortrank.storage.readers import broad, objects, soft
from cohortrank.storage.readers.cells import find_separator, head_records
from cohortrank.storage.readers.delimited import read_text_body
from cohortrank.storage.readers.workbooks import open_table


def _header_row(origin: str, rows: list[list[str]], ids: Collection[str]) -> int:
    """The first full row, above the first that holds one of the ids."""
    known = {name.strip().casefold() for name in ids} - {""}
    # cBioPortal's rows of priorities hold numbers, which may equal gene ids.
    comment_count = next((index for index, row in enumerate(rows) if not row[0].startswith("#")), 0)
    hits = [
        (index, column)
        for index, row in enumerate(rows)
        for column, cell in enumerate(row)
        if cell.casefold() in known and index >= comment_count
    ]
    id_columns = Counter(column for _, column in hits).most_common(1)
    first = next((index for index, column in hits if column == id_columns[0][0]), None)
    # One hit may be chance: a column called SET, where the other axis has the gene.
    is_transposed = len(known.intersection(map(str.casefold, rows[0]))) > max(1, len(rows[0]) / 2)
    if first == 0 and id_columns[0][1] > 1 and not is_transposed:
        raise InputError(f"{origin} has no header: its first row is data. Add a row of column names.")
    above = dict(enumerate(rows[: first or 12]))
    plain = {index: row for index, row in above.items() if not row[0].startswith("#")}
    if plain and len(above) - len(plain) > 1:  # several commented rows describe the columns, as at cBioPortal
        above = plain
    sizes = {index: len(set(row) - {""}) + (not row[0]) for index, row in above.items()}
    most = max(sizes.values())
    return next(
        index for index, size in sizes.items() if size >= most - (most > 4) or _lacks_corner(rows, index)
    )


def _lacks_corner(rows: list[list[str]], top: int) -> bool:
    """Whether this row is a header as R writes it, with no cell over the row names."""
    below = rows[top + 1 :]
    is_short = all(len(row) == len(rows[top]) + 1 for row in below) and any(row[-1] for row in below)
    return is_short and all(rows[top]) and (len(rows[top]) > 1 or " " not in rows[top][0])


def text_table(lines: Lines, ids: Collection[str] = ()) -> pd.DataFrame:
    """A table as text. Ids that its rows are expected to hold help to find the header."""
    separator = find_separator(lines)
    records = head_records(lines, separator)
    rows = [cells for _, cells in records]
    if not rows:
        raise InputError(f"{lines.origin} holds no table. Export it again.")
    top = _header_row(lines.origin, rows, ids)
    lines.take(records[top][0], sys.maxsize)
    names = [""] * _lacks_corner(rows, top) + rows[top]
    labels = unique_names(
        name.lstrip("#").strip() or f"column {column + 1}" for column, name in enumerate(names)
    )
    table = read_text_body(lines, separator, len(names)).set_axis(labels, axis=1)
    return table[
        [label for label, name in zip(labels, names, strict=True) if name or (table[label] != "").any()]
    ]


def read_annotations(path: Path, role: str, ids: Collection[str] = ()) -> tuple[pd.DataFrame, bool]:
    """A table of `samples` or `features`, and whether it goes by position because its format has no ids."""
    if signature(path).startswith(objects.PARQUET):
        return pd.concat([*objects.parquet_parts(path)] or [pd.DataFrame()]), False
    with open_table(path, role, most=limits.ANNOTATION_BYTES) as lines:
        line = lines.first()
        if role == "samples" and broad.is_cls(lines):
            return broad.read_cls(lines), True
        if role == "samples" and soft.SERIES_MATRIX.match(line):
            return soft.read_series_header(lines).samples, False
        if soft.SOFT.match(line):
            table = soft.read_soft_samples(lines) if role == "samples" else soft.read_platform(lines)
            if table is None or table.empty:
                raise InputError(f"{path} has no table of {role}. Give another file as `{role}`.")
            return table, False
        return text_table(lines, ids), False
