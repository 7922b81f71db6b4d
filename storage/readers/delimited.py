"""The body of a delimited table: through Arrow where it is regular, and cell by cell where it is not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cohortrank.storage import limits, numbers
from cohortrank.storage.annotations import unique_names
from cohortrank.storage.lines import Lines, as_lines
from cohortrank.storage.matrix import Matrix, Values, stack
from cohortrank.storage.readers.cells import is_filler, next_record
from cohortrank.storage.readers.raw import Request

if TYPE_CHECKING:
    import pyarrow as pa

VERY_WIDE = 16_000
_NULLS = sorted({spell(word) for word in numbers.MISSING_VALUES for spell in (str, str.upper, str.title)})


@dataclass(frozen=True)
class Layout:
    """Which columns of a table's body are what."""

    separator: str
    names: Sequence[str]
    labels: Sequence[int]
    """Columns kept as text. The first holds the ids."""
    values: Sequence[int]
    notation: numbers.Notation = numbers.PLAIN
    stop: str | None = None
    """How the line after the body starts, if the file goes on."""


Part = tuple[Values, pd.DataFrame]


def _arrow_table(chunk: str, count: int, layout: Layout) -> pa.Table | None:
    """The text columns and then the values, through Arrow's parser; None if the chunk is irregular."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    data = chunk.encode()
    labels, values = [str(column) for column in layout.labels], [str(column) for column in layout.values]
    names = [str(column) for column in range(len(layout.names))]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(delimiter=layout.separator),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(labels, pa.string()) | dict.fromkeys(values, pa.float32()),
                include_columns=labels + values,
                null_values=_NULLS,
                check_utf8=False,
                decimal_point=layout.notation.decimal or ".",
            ),
        )
    except pa.ArrowInvalid:
        return None
    # Rows are fewer than lines if some are empty, but also if a stray quote has swallowed some.
    is_whole = table.num_rows == count or table.num_rows == sum(
        line not in ("", "\r") for line in chunk.split("\n")
    )
    # Arrow takes a quote after a blank for text, and an unclosed one at the end for closed.
    has_open_quote = chunk[chunk.rfind("\n", 0, -1) + 1 :].count('"') % 2
    is_plain = not has_open_quote and (" " not in chunk or f'{layout.separator} "' not in chunk)
    return table if is_whole and is_plain else None


def _text_columns(table: pa.Table, count: int) -> pd.DataFrame:
    text: pd.DataFrame = table.select(range(count)).to_pandas(use_threads=False)
    return text.set_axis(range(count), axis=1)


def _as_one_column(chunk: str, layout: Layout) -> Part | None:
    """Arrow keeps buffers for every column, so the values of a very wide table go to it one to a line."""
    start, width, separator = layout.values[0], len(layout.names), layout.separator
    rows = [line.split(separator, start) for line in chunk.splitlines() if line]
    if max(layout.labels) > start or any(
        len(row) <= start or row[-1].count(separator) != width - start - 1 for row in rows
    ):
        return None
    # A cell of its own ends each line, or Arrow would skip an empty value as an empty line.
    cells = "".join(row[-1].replace(separator, "\x1f\n") + "\x1f\n" for row in rows)
    values = _arrow_table(
        cells, len(rows) * (width - start), Layout("\x1f", ["", ""], (), [0], layout.notation)
    )
    labels = "".join(separator.join([*row[:-1], "\n"]) for row in rows)
    text = _arrow_table(labels, len(rows), Layout(separator, [""] * (start + 1), layout.labels, ()))
    if values is None or text is None:
        return None
    block = values.column(0).to_numpy().reshape(len(rows), -1)
    return block[:, np.subtract(layout.values, start)], _text_columns(text, len(layout.labels))


def _quickly(chunk: str, count: int, layout: Layout) -> Part | None:
    if len(layout.names) > VERY_WIDE and (part := _as_one_column(chunk, layout)) is not None:
        return part
    table = _arrow_table(chunk, count, layout)
    if table is None:
        return None
    batch = table.select(range(len(layout.labels), table.num_columns)).combine_chunks().to_batches()[0]
    return np.asarray(batch.to_tensor(null_to_nan=True)), _text_columns(table, len(layout.labels))


def _carefully(lines: Lines, count: int, layout: Layout) -> Part:
    """The next lines cell by cell, to accept what is merely untidy and to place what is wrong."""
    width, last = len(layout.names), lines.number + count
    needed = 1 + max(
        column for column in (*layout.labels, *layout.values) if layout.names[column] or not column
    )
    limits.check_table(lines.origin, count, width)
    labels, values = [], []
    while lines.number < last and (cells := next_record(lines, layout.separator, width)) is not None:
        if is_filler(cells):
            continue
        if len(cells) < needed or any(cell.strip() for cell in cells[width:]):
            raise lines.error(
                f"the row has {len(cells)} cells and the header has {width}. "
                "Correct the row; if it is the last, the file may be cut short."
            )
        cells += [""] * (width - len(cells))
        row = []
        for column in layout.values:
            try:
                row.append(layout.notation.parse(cells[column]))
            except ValueError as cause:
                cell = cells[column].strip()[:60]
                raise lines.error(f"{cell!r} in column {layout.names[column]!r} {cause}") from None
        with np.errstate(over="ignore"):
            values.append(np.array(row, np.float32))
        labels.append([cells[column] for column in layout.labels])
    block = np.array(values, np.float32).reshape(len(values), len(layout.values))
    return block, pd.DataFrame(labels, columns=range(len(layout.labels)), dtype="str")


def read_body(lines: Lines, layout: Layout, request: Request) -> tuple[Matrix, pd.DataFrame]:
    """The values, and the text columns indexed by the ids."""
    limits.check_shape(lines.origin, 1, len(layout.values))
    # Arrow pays for every column of every chunk, so a wide table needs long chunks.
    characters = min(max(limits.MIB, 48_000 * len(layout.names)), 48 * limits.MIB)
    characters = 8 * limits.MIB if len(layout.names) > VERY_WIDE else characters
    characters = 2**16 if request.head_only else characters
    texts = [pd.DataFrame(columns=range(len(layout.labels)), dtype="str")]

    def blocks() -> Iterator[Values]:
        rows = 0
        while True:
            chunk, count = lines.take_text(characters, layout.stop)
            if not count:
                return
            if chunk.isspace():
                continue
            part = _quickly(chunk, count, layout)
            if part is None:
                lines.give_back(as_lines(chunk))
                part = _carefully(lines, count, layout)
            rows += len(part[0])
            limits.check_shape(lines.origin, rows, len(layout.values))
            texts.append(part[1])
            yield part[0]
            if request.head_only:
                return

    values = stack(blocks(), len(layout.values), request.scratch)
    text = pd.concat(texts, ignore_index=True)
    names = unique_names(layout.names[column] or f"column {column + 1}" for column in layout.labels[1:])
    ids = pd.Index(text[0], name=layout.names[layout.labels[0]])
    return values, text.iloc[:, 1:].set_axis(names, axis=1).set_axis(ids)


def read_text_body(lines: Lines, separator: str, width: int) -> pd.DataFrame:
    """The rest of a table as text. Short rows are filled up, since editors trim trailing tabs."""
    layout = Layout(separator, [""] * width, range(width), ())
    parts, rows = [pd.DataFrame(columns=range(width), dtype="str")], 0
    while (taken := lines.take_text(8 * limits.MIB))[1]:
        rows += taken[1]
        limits.check_table(lines.origin, rows, width)
        if (table := _arrow_table(*taken, layout)) is not None:
            parts.append(_text_columns(table, width))
            continue
        last, body = lines.number, []
        lines.give_back(as_lines(taken[0]))
        while lines.number < last and (cells := next_record(lines, separator, width)) is not None:
            if any(cell.strip() for cell in cells[width:]) and not cells[0].startswith("#"):
                raise lines.error(
                    f"the row has {len(cells)} cells and the header has {width}. "
                    "Quote cells that hold the separator."
                )
            if not is_filler(cells):
                body.append((cells + [""] * width)[:width])
        parts.append(pd.DataFrame(body, columns=range(width), dtype="str"))
    return pd.concat(parts, ignore_index=True)
