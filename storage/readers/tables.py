"""Expression tables with no format of their own: finding the header, the ids and the sample columns."""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import pandas as pd

from cohortrank.storage.annotations import plain_name, unique_names
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.lines import Lines
from cohortrank.storage.numbers import find_notation, is_number, share_of_numbers
from cohortrank.storage.readers.cells import find_separator, head_records
from cohortrank.storage.readers.columns import classify_columns, is_annotation_name, join_measure_row
from cohortrank.storage.readers.delimited import Layout, read_body
from cohortrank.storage.readers.raw import Raw, Request

_ID_NAME = re.compile(
    r"\D*(id|ref|gene|probe|probeset|feature|transcript|cluster|spot|name|symbol|orf|sample)s?|"
)
_NAMED_CHROMOSOMES = frozenset({"X", "Y", "M", "MT"})

Row = list[str]


def is_id_name(name: str) -> bool:
    return _ID_NAME.fullmatch(plain_name(name)) is not None


def _column(rows: Sequence[Row], column: int) -> list[str]:
    return [row[column] for row in rows if column < len(row)]


def _fullest(rows: Sequence[Row]) -> int:
    """Which of the rows above the data is the header: titles, group names and units all say less."""
    return max(
        range(len(rows)),
        key=lambda index: (len(set(rows[index][1:]) - {""}), not rows[index][0].startswith("#")),
    )


def _find_header(origin: str, rows: list[Row], width: int) -> int:
    lower = [row for row in rows[len(rows) // 2 :] if len(row) == width][-20:]
    shares = {column: share_of_numbers(_column(lower, column)) for column in range(width)[:300]}
    numeric = [column for column, share in shares.items() if share and share > 0.5]
    numeric = numeric[1:] if len(numeric) > 1 and numeric[0] == 0 else numeric

    def is_numeric(row: Row) -> bool:
        return (
            len(row) >= width - 1 and (share_of_numbers([row[c] for c in numeric if c < len(row)]) or 0) > 0.5
        )

    first = next((index for index, row in enumerate(rows) if is_numeric(row)), None)
    if first is None:
        return _fullest(rows)
    header = _fullest(rows[:first]) if first else None
    if header is not None and len(rows[header]) >= width - 1:
        named = sum(bool(cell) for cell in rows[header][:300][len(rows[header]) == width :])
        if 2 * named > len(numeric) or join_measure_row(rows[header], rows[header + 1]):
            return header
    names = [cell for cell in rows[first][len(rows[first]) == width :] if cell]
    counting = all(name.isdecimal() for name in names) and all(
        int(a) + 1 == int(b) for a, b in pairwise(names)
    )
    if len(rows[first]) < width or is_id_name(rows[first][0]) or (counting and len(names) > 2):
        return first
    raise InputError(
        f"{origin} has no header: its first full row, {listing(rows[first], 4)}, holds numbers. "
        "Add a row of sample ids. If these are the ids, put gene_id in its first cell."
    )


def _fit_header(origin: str, header: Row, data: list[Row], width: int) -> Row:
    if len(header) == width - 1 and any(_column(data, width - 1)):
        if is_annotation_name(header[0]) and len(header) > 1:
            second = share_of_numbers(_column(data, 1))
            if second and not is_annotation_name(header[1]):
                raise InputError(
                    f"{origin}: the header has {width - 1} cells and the rows have {width}. Name them all."
                )
        return ["", *header]  # as R writes row names
    while len(header) > width and not header[-1]:
        header = header[:-1]
    return header + [""] * (width - len(header))


def choose_id(names: Row, text: list[int], data: list[Row]) -> int | None:
    """The column of ids: the first, unless it is a sample, a row counter or less fit than another."""

    def fitness(column: int) -> tuple[bool, bool, int]:
        cells = _column(data, column)
        distinct = len(set(cells) - {""})
        return (
            distinct == len(cells) and is_id_name(names[column]),
            not any(" " in cell for cell in cells),
            distinct,
        )

    used = [column for column in range(len(names))[:50] if any(_column(data, column))]
    best = max(text, key=fitness, default=None)
    best = best if best is not None and fitness(best)[2] else None
    if not used:
        return best
    first, cells = used[0], _column(data, used[0])
    if first in text:
        return (
            best
            if best is not None and fitness(best)[:2] > fitness(first)[:2] and fitness(best)[0]
            else first
        )
    if not all(re.fullmatch(r"\d*(\.0)?", cell) for cell in cells):
        return best
    if best is None:
        return first if first == 0 and (is_id_name(names[0]) or len(set(cells)) == len(cells)) else None
    counter = not names[first] and cells[0] in ("0", "1")
    return first if is_id_name(names[first]) and not counter else best


def _is_text(cells: list[str]) -> bool:
    if all(len(cell) < 3 for cell in cells) and not _NAMED_CHROMOSOMES.isdisjoint(cells):
        return True
    if all(map(is_number, cells[:3])):
        return False
    share = share_of_numbers(cells)
    return share is not None and share < 0.5


def read_table(lines: Lines, request: Request) -> Raw:
    """Features in rows or in columns, with any annotation columns, and annotation rows under the header."""
    origin, separator = lines.origin, find_separator(lines)
    records = head_records(lines, separator)
    rows = [cells for _, cells in records]
    if len(rows) < 2:
        raise InputError(f"{origin} has no rows of values. Check that it was exported whole.")
    widths = Counter(len(row) for row in rows[1:] if len(row) > 1)
    if not widths:
        raise InputError(
            f"{origin} has one column. Give ids and a column for each sample, split by tabs or commas."
        )
    width = max(widths, key=lambda width: (widths[width], width))
    top = _find_header(origin, rows, width)
    data = rows[top + 1 :]
    names = _fit_header(origin, rows[top], data, width)
    if data and (joined_names := join_measure_row(names, data[0])):
        names, data, top = joined_names, data[1:], top + 1
    lower = data[len(data) // 4 :]
    roles = classify_columns(
        origin, names, [_is_text(_column(lower, column)) for column in range(len(names))], request
    )
    ids = choose_id(names, roles.annotations, lower)
    roles.annotations = text = [column for column in roles.annotations if column != ids]
    roles.values = values = [column for column in roles.values if column != ids]
    if values and not values[0] and not names[0] and ids is not None:
        values.pop(0)  # row numbers
    if not values or not data:
        raise InputError(
            f"{origin} has no column of numbers under {listing(names, 5)}. Is it the expression table?"
        )
    if ids is None:
        raise InputError(
            f"{origin} has no column of feature ids among {listing(names, 5)}. Put the ids first."
        )

    described: list[tuple[str, Row]] = []
    for row in data:
        cells = [row[column] for column in values if column < len(row)]
        if len(row) < len(names) - 1 or len(cells) < max(2, len(values)) or share_of_numbers(cells) != 0:
            break
        described.append((row[ids] if ids < len(row) else "", cells))
    lines.take(records[top + len(described)][0], sys.maxsize)
    head = [[row[column] for column in values[:200] if column < len(row)] for row in data[len(described) :]]
    notation = find_notation(origin, head, separator, request.decimal)
    matrix, features = read_body(lines, Layout(separator, names, [ids, *text], values, notation), request)

    labelled = [(name, cells) for name, cells in described if name]
    columns = dict(
        zip(unique_names(name for name, _ in labelled), (cells for _, cells in labelled), strict=True)
    )
    samples = pd.DataFrame(columns, pd.Index(roles.get_sample_ids(), dtype="str"))
    notes = roles.build_notes()
    if columns:
        notes.append(f"Read as annotations, because they hold text: the rows {listing(columns)}.")
    return Raw(
        origin,
        matrix,
        features,
        samples,
        notes,
        roles.unit,
        oriented=False,
        has_statistics=bool(roles.excluded),
    )
