"""Splitting delimited text into rows of cells."""

import csv
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from cohortrank.storage import limits
from cohortrank.storage.lines import Lines

HEAD_LINES = 200
_LINES_IN_A_CELL = 30


def _unquoted(text: str, separator: str) -> list[str] | None:
    try:
        return next(csv.reader([text], delimiter=separator, strict=True, skipinitialspace=True))
    except csv.Error:
        return None


def split(line: str, separator: str) -> list[str]:
    """One line's cells. Quotes that do not pair up are text, as in a description of a 5" end."""
    line = line.rstrip("\r\n ")
    if separator == " ":
        line = line.strip()
    cells = _unquoted(line, separator) if '"' in line or separator == " " else None
    return line.split(separator) if cells is None else cells


def next_record(lines: Lines, separator: str, width: int = sys.maxsize) -> list[str] | None:
    """The next row's cells, through any line breaks inside quotes; None at the end."""
    line = next(lines, None)
    if line is None:
        return None
    cells = split(line, separator)
    if '"' not in line:
        return cells
    plain = line.rstrip("\r\n").split(separator)
    if len(plain) == width and len(cells) < width and separator == "\t":
        return plain
    if line.count('"') % 2 and any(cell.lstrip().startswith('"') for cell in plain):
        following = lines.peek(_LINES_IN_A_CELL)
        for count, more in enumerate(following, 1):
            if len(plain) >= width and more.count(separator) >= width - 1:
                break  # both lines are whole rows, so the quote is a stray one
            if '"' in more and (
                joined := _unquoted(line + "".join(following[:count]).rstrip("\r\n"), separator)
            ):
                lines.take(count, sys.maxsize)
                return joined
    return cells


def is_filler(cells: Sequence[str]) -> bool:
    """A blank row, a comment or a code fence."""
    if not cells or cells[0].startswith(("#", "```")):
        return not any(cell.strip() for cell in cells[1:])
    return not any(cell.strip() for cell in cells)


def records(lines: Lines, separator: str, width: int = sys.maxsize) -> Iterator[list[str]]:
    """The remaining rows that hold anything, with their cells trimmed."""
    while (cells := next_record(lines, separator, width)) is not None:
        if not is_filler(cells):
            yield [cell.strip() for cell in cells]


def find_separator(lines: Lines, spaces: bool = True) -> str:
    """The separator that splits the first lines most evenly."""
    if stated := re.match(r'"?sep=([^\w"])"?\s*$', lines.skip_blank()):
        next(lines)
        return stated[1]
    head = [line for line in lines.peek(HEAD_LINES, 2**21) if line.strip()]
    head = [line for line in head if not line.startswith(("#", "```"))] or head
    if 2 * sum("\t" in line for line in head) >= len(head):
        return "\t"

    def evenness(separator: str) -> int:
        widths = Counter(len(split(line, separator)) for line in head)
        return max(
            (count + widths[width - 1] * (width > 2) for width, count in widths.items() if width > 1),
            default=0,
        )

    best = max(";,|", key=evenness)
    if 2 * evenness(best) > len(head):
        return best
    return " " if spaces and 2 * evenness(" ") > len(head) else best if evenness(best) else "\t"


def head_records(lines: Lines, separator: str) -> list[tuple[int, list[str]]]:
    """The first rows that hold anything, each with the count of lines up to its end. None is taken."""
    ahead = lines.peek(HEAD_LINES)
    if len(ahead) < 12:
        ahead = lines.peek(12, sys.maxsize)
    widths = Counter(line.count(separator) + 1 for line in ahead if separator in line)
    limits.check_shape(lines.origin, 1, max(widths, default=1) - 1)
    width = widths.most_common(1)[0][0] if widths else sys.maxsize
    head = Lines(lines.origin, ahead)
    return [(head.number, cells) for cells in records(head, separator, width)]
