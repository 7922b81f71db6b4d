"""Telling an expression file's format from its content. A new reader needs a row in one of the two tables."""

import re
from collections.abc import Callable
from pathlib import Path

from cohortrank.storage import limits
from cohortrank.storage.errors import InputError
from cohortrank.storage.files import signature
from cohortrank.storage.lines import Lines
from cohortrank.storage.readers import broad, objects, soft
from cohortrank.storage.readers.raw import Raw, Request
from cohortrank.storage.readers.sample_files import add_missing_header
from cohortrank.storage.readers.tables import read_table
from cohortrank.storage.readers.workbooks import is_workbook, open_table

# By the file's first bytes.
_BINARY: dict[bytes, Callable[[Path, Request], Raw]] = {
    objects.PARQUET: objects.read_parquet,
    objects.HDF5: objects.read_h5ad,
}
# By the first line of the file or sheet. Anything else is a plain table.
_TEXT: dict[re.Pattern[str], Callable[[Lines, Request], Raw]] = {
    soft.SERIES_MATRIX: soft.read_series_matrix,
    soft.SOFT: soft.read_soft,
    re.compile(r'"?#1\.[23]\b'): broad.read_gct,
    re.compile(r"description\taccession\t[^\t]+\t(\t|\s*$)", re.IGNORECASE): broad.read_res,
    re.compile(r"([^\t]*\t){1,30}gweight\t", re.IGNORECASE): broad.read_pcl,
}


def reads_cheaply(path: Path) -> bool:
    """Whether the samples can be learned from the top of the file."""
    if signature(path).startswith(tuple(_BINARY)) or is_workbook(path):
        return False
    with open_table(path, "expression") as lines:
        return not soft.SOFT.match(lines.first())


def read_expression(path: Path, request: Request) -> Raw:
    magic = signature(path)
    limits.check_bytes(path, path.stat().st_size, limits.FILE_BYTES)
    for start, read in _BINARY.items():
        if magic.startswith(start):
            return read(path, request)
    with open_table(path, "expression", request.sheet) as lines:
        line = lines.first()
        if line.startswith("%%MatrixMarket") or broad.is_cls(lines):
            raise InputError(
                f"{path} is not an expression table. "
                "Give a CLS file as `samples`; save Matrix Market as h5ad."
            )
        for pattern, read_text in _TEXT.items():
            if pattern.match(line):
                return read_text(lines, request)
        add_missing_header(lines)
        return read_table(lines, request)
