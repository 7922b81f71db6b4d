"""The Broad Institute's formats (GCT, RES, CLS) and Stanford's (PCL, CDT)."""

import re
from collections.abc import Sequence

import pandas as pd

from cohortrank.storage import limits
from cohortrank.storage.annotations import unique_names
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.lines import Lines
from cohortrank.storage.matrix import Matrix
from cohortrank.storage.numbers import find_notation
from cohortrank.storage.readers.cells import find_separator, head_records, next_record, split
from cohortrank.storage.readers.delimited import Layout, read_body
from cohortrank.storage.readers.raw import Raw, Request, only_ids

_GCT_MISSING = "-666"


def _cells(lines: Lines, separator: str) -> list[str]:
    lines.skip_blank()
    cells = next_record(lines, separator)
    if cells is None:
        raise lines.error("the file ends before its values. Download or copy it again.")
    return [cell.strip() for cell in cells]


def _counts(lines: Lines, least: int) -> list[int]:
    words = re.findall(r'[^\s,;"]+', next(lines, ""))
    if len(words) < least or not all(re.fullmatch("[0-9]{1,15}", word) for word in words):
        raise lines.error(
            f"expected the table's size, but found {listing(words, 4) or 'nothing'}. Correct it."
        )
    return [int(word) for word in words]


def _check_count(lines: Lines, what: str, stated: int, found: int) -> None:
    if stated != found:
        raise InputError(
            f"{lines.origin} says that it has {stated} {what}, but it has {found}. "
            "If it was edited, correct that number; if not, it is cut short."
        )


def _body(
    lines: Lines, request: Request, separator: str, names: list[str], labels: Sequence[int], values: range
) -> tuple[Matrix, pd.DataFrame]:
    head = [row[values.start :: values.step][:200] for _, row in head_records(lines, separator)]
    notation = find_notation(lines.origin, head, separator, request.decimal)
    return read_body(lines, Layout(separator, names, labels, values, notation), request)


def _last_named(names: list[str]) -> int:
    return max((column + 1 for column, name in enumerate(names) if name), default=0)


def read_gct(lines: Lines, request: Request) -> Raw:
    is_old = "1.2" in next(lines)
    rows, columns, *extra = _counts(lines, 2)
    limits.check_shape(lines.origin, rows, columns)
    row_fields, column_fields = (1, 0) if is_old else (*extra, 0, 0)[:2]
    separator = find_separator(lines)
    names = _cells(lines, separator)
    values = range(1 + row_fields, _last_named(names))
    _check_count(lines, "samples", columns, len(values))
    if not values:
        raise lines.error("the header names no samples. Check that the file was exported whole.")
    limits.check_table(lines.origin, column_fields, len(names))
    fields = [_cells(lines, separator) for _ in range(column_fields)]
    padded = [(field + [""] * len(names))[values.start : values.stop] for field in fields]
    described = dict(zip(unique_names(field[0] for field in fields), padded, strict=True))
    samples = pd.DataFrame(described, pd.Index([names[column] for column in values], dtype="str"))
    matrix, features = _body(lines, request, separator, names, range(values.start), values)
    if not request.head_only:
        _check_count(lines, "rows", rows, len(features))
    return Raw(
        lines.origin, matrix, features.mask(features == _GCT_MISSING), samples.mask(samples == _GCT_MISSING)
    )


def read_res(lines: Lines, request: Request) -> Raw:
    """Each sample has a column of values and one of calls, which is not used."""
    names = _cells(lines, "\t")
    next(lines, None)
    rows = _counts(lines, 1)[0]
    values = range(2, _last_named(names), 2)
    width = max(len(split(lines.skip_blank(), "\t")), values.stop)
    matrix, features = _body(lines, request, "\t", (names + [""] * width)[:width], [1, 0], values)
    if not request.head_only:
        _check_count(lines, "rows", rows, len(features))
    return Raw(lines.origin, matrix, features, only_ids([names[column] for column in values]), is_array=True)


def read_pcl(lines: Lines, request: Request) -> Raw:
    """PCL, or CDT, which adds the ids of tree nodes."""
    names = _cells(lines, "\t")
    upper = [name.upper() for name in names]
    start = 1 + max(column for column, name in enumerate(upper) if name in ("GWEIGHT", "GORDER"))
    values = range(start, _last_named(names))
    if not values:
        raise lines.error(
            "the header names no samples after GWEIGHT. Check that the file was exported whole."
        )
    while split(lines.skip_blank(), "\t")[0].strip().upper() in ("AID", "EWEIGHT", "EORDER"):
        next(lines)
    labels = [column for column in range(start) if upper[column] not in ("GID", "GWEIGHT", "GORDER")]
    if not labels:
        raise InputError(f"{lines.origin} has no column of feature ids before GWEIGHT. Add one.")
    matrix, features = _body(lines, request, "\t", names, labels, values)
    return Raw(lines.origin, matrix, features, only_ids([names[column] for column in values]), is_array=True)


def is_cls(lines: Lines) -> bool:
    return re.match(r"#numeric\s|\d+\s+\d+\s+1\s+#", "".join(lines.peek(3)).lstrip()) is not None


def read_cls(lines: Lines) -> pd.DataFrame:
    """One row for each sample, in the order of the expression file: the format has no ids."""
    first, *rest = [line.strip() for line in lines if line.strip()]
    if first.startswith("#"):
        traits = [block.partition("\n") for block in "\n".join(rest).split("#")[1:]]
        if len({len(cells.split()) for _, _, cells in traits}) != 1:
            raise InputError(f"{lines.origin}: every #name line needs one value for each sample. Correct it.")
        return pd.DataFrame({name.strip(): cells.split() for name, _, cells in traits})
    names, labels = "".join(rest[:1]).lstrip("#").split(), " ".join(rest[1:]).split()
    _check_count(lines, "samples", int(first.split()[0][:15]), len(labels))
    used = list(dict.fromkeys(labels))
    if {label.casefold() for label in used} <= {name.casefold() for name in names}:
        return pd.DataFrame({"class": labels})
    _check_count(lines, "classes", len(names), len(used))
    if all(label.isdecimal() for label in used) and used != sorted(used, key=float):
        # GSEA names the codes in order of appearance and GenePattern in numerical order.
        raise InputError(
            f"{lines.origin}: the first sample has code {used[0]}, and programs differ on which of "
            f"{listing(names)} that means. Write the class names on the third line instead of codes."
        )
    return pd.DataFrame({"class": pd.Series(labels).map(dict(zip(used, names, strict=True)))})
