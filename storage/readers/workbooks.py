"""Spreadsheets, presented as tab-separated lines so that one set of rules reads them and text files."""

import csv
import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from cohortrank.storage import limits
from cohortrank.storage.errors import InputError, listing, suggestion
from cohortrank.storage.files import ZIP, open_lines, reading, signature
from cohortrank.storage.lines import Lines


def is_workbook(path: Path) -> bool:
    magic = signature(path)
    if not magic.startswith(ZIP):
        return magic.startswith(b"\xd0\xcf\x11\xe0")
    with reading(path), zipfile.ZipFile(path) as archive:
        return any(name.startswith("xl/") or name == "content.xml" for name in archive.namelist())


def _check_size(path: Path) -> None:
    """A sheet is loaded whole, as a full rectangle, so its size is checked before it is opened."""
    limits.check_bytes(path, path.stat().st_size, limits.WORKBOOK_BYTES)
    if not zipfile.is_zipfile(path):
        return
    with reading(path), zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        limits.check_bytes(path, unpacked, limits.WORKBOOK_BYTES)
        limits.check_expansion(path, path.stat().st_size, unpacked)
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                with archive.open(name) as sheet:
                    corner = re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', sheet.read(4096))
                if corner:
                    columns = sum((letter - 64) * 26**place for place, letter in enumerate(corner[1][::-1]))
                    limits.check_table(path, int(corner[2]), columns)


def _choose(path: Path, book: Any, wanted: str | None, role: str) -> Any:
    names = {name.strip().casefold(): name for name in book.sheet_names}
    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    if (wanted or role).strip().casefold() in names:
        return load(names[(wanted or role).strip().casefold()])
    if wanted:
        raise InputError(f"{path} has no sheet {wanted!r}. {suggestion(wanted, book.sheet_names)}")
    sheets = sorted(map(load, book.sheet_names), key=lambda sheet: -sheet.height * sheet.width)
    rivals = [
        sheet.name for sheet in sheets if 3 * sheet.height * sheet.width > sheets[0].height * sheets[0].width
    ]
    if len(rivals) > 1:
        choose = "Choose one with `sheet`, or name" if role == "expression" else "Name"
        raise InputError(
            f"{path} has tables on the sheets {listing(rivals)}. {choose} the right one {role!r}."
        )
    return sheets[0]


def _spell(cell: object) -> str:
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) < 1e15:
            return str(int(cell))
        text = repr(cell)
        # A true number must not look like 1.234, which could be a thousand and more.
        return text + "0" if text[-4:-3] == "." else text
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ")
    return str(cell).lower() if isinstance(cell, bool) else " ".join(str(cell).splitlines())


def _tabbed(sheet: Any) -> Iterator[str]:
    if not sheet.height:
        return
    for row in sheet.iter_rows():
        line = io.StringIO()
        csv.writer(line, delimiter="\t", lineterminator="\n").writerow(map(_spell, row))
        yield line.getvalue()


@contextmanager
def open_table(
    path: Path, role: str, sheet: str | None = None, most: int = limits.FILE_BYTES
) -> Iterator[Lines]:
    """The lines of a text file, or of a sheet: `sheet`, the one named `role`, or the only large one."""
    if not is_workbook(path):
        if sheet:
            raise InputError(f"{path} is not a workbook, so it has no sheet {sheet!r}. Leave `sheet` out.")
        with open_lines(path, most) as lines:
            yield lines
        return
    from python_calamine import CalamineError, CalamineWorkbook

    _check_size(path)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            chosen = _choose(path, book, sheet, role)
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook ({error}). Save it again, as xlsx.") from error
    yield Lines(f"{path} (sheet {chosen.name!r})", _tabbed(chosen))
