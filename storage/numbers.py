"""Numbers as people write them: with either decimal mark, thousands marks, or a word for missing."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cohortrank.storage.errors import InputError

# "None" and "unknown" are not here: they are real labels, of a treatment for instance.
MISSING_WORDS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "<na>", "---", "--", "\\n"})
MISSING_VALUES = MISSING_WORDS | {"-", ".", "?", "none", "n.a.", "#div/0!", "#num!", "#value!", "#null!"}

_EXPONENT = r"([eE][-+]?\d+)?"
_PLAIN = re.compile(rf"[-+]?(\d+(\.\d*)?|\.\d+){_EXPONENT}", re.ASCII)
_SPELLED = {
    ".": re.compile(
        rf"[-+]?((\d+|[1-9]\d?\d?([, ']\d\d\d)+)(\.\d*)?|\.\d+){_EXPONENT}|[-+]?inf(inity)?", re.ASCII
    ),
    ",": re.compile(
        rf"[-+]?((\d+|[1-9]\d?\d?([. ']\d\d\d)+)(,\d*)?|,\d+){_EXPONENT}|[-+]?inf(inity)?", re.ASCII
    ),
}
_LEDGER_NEGATIVE = re.compile(r"\(([\d.,][^()]*)\)|([\d.,].*)-")


def _tidy(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-").replace("’", "'")
    return cell.strip().lower()


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING_VALUES


def is_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    if _PLAIN.fullmatch(cell):
        return True
    cell = _tidy(cell)
    return any(pattern.fullmatch(cell) for pattern in _SPELLED.values())


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of the cells that can be read only one way call for; None if there are none."""
    votes = {".": 0, ",": 0}
    for cell in map(_tidy, cells):
        fits = [mark for mark, pattern in _SPELLED.items() if pattern.fullmatch(cell)]
        if len(fits) == 1:
            votes[fits[0]] += 1
            if votes[fits[0]] > 100:
                break
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def _signed(cell: str) -> str:
    """A negative written (0.5) or 0.5-, as -0.5."""
    negative = _LEDGER_NEGATIVE.fullmatch(cell)
    return f"-{negative[1] or negative[2]}" if negative else cell


def share_of_numbers(cells: Iterable[str]) -> float | None:
    """Among the cells that are not missing, in any notation; None if all are missing."""
    found = [is_number(cell) or is_number(_signed(cell)) for cell in cells if not is_missing(cell)]
    return sum(found) / len(found) if found else None


@dataclass(frozen=True)
class Notation:
    """How one table writes its numbers."""

    decimal: str | None = None
    """With no mark known, a point is taken for it and a comma is refused."""
    ledger: bool = False
    """Whether negatives are written (0.5) or 0.5-."""

    def parse(self, cell: str) -> float:
        """The value, or NaN for missing. A ValueError says the cause and the remedy, to follow the cell."""
        if self.decimal != "," and _PLAIN.fullmatch(cell):
            return float(cell)
        cell = _signed(_tidy(cell)) if self.ledger else _tidy(cell)
        if cell in MISSING_VALUES:
            return float("nan")
        if _SPELLED[self.decimal or "."].fullmatch(cell) and (self.decimal or "," not in cell):
            return float(re.sub("[. ']" if self.decimal == "," else "[, ']", "", cell).replace(",", "."))
        if is_number(cell) and self.decimal:
            raise ValueError(
                f"does not use {self.decimal!r} as its decimal mark, as the others do. Correct it."
            )
        if is_number(cell):
            raise ValueError(_EITHER_MARK)
        if is_number(_signed(cell)):
            raise ValueError("may or may not be negative. Write it with a minus in front, or with no sign.")
        raise ValueError("is not a number. Correct it, or leave the cell empty.")


PLAIN = Notation(".")
_EITHER_MARK = "may have a decimal or a thousands mark. Set `decimal` to point or comma."


def _groups_thousands(rows: Sequence[Sequence[str]], mark: str) -> bool:
    """Whether 4,660 stands beside and above numbers like 815.

    Written with three decimals, 815 would be 815,000; with as few as needed, 4,660 would be 4,66.
    """
    marked = [(r, c) for r, row in enumerate(rows) for c, cell in enumerate(row) if mark in cell]
    across, down = {r for r, _ in marked}, {c for _, c in marked}
    whole = {cell for r in across for c, cell in enumerate(rows[r]) if c in down and cell.isdecimal()}
    # Several, since a floor and a ceiling may be whole numbers among decimals.
    is_mixed = sum(len(cell) == 3 for cell in whole) > 2 and max(map(len, whole)) == 3
    return is_mixed and any(rows[r][c].endswith("0") for r, c in marked)


def find_notation(
    origin: str, rows: Sequence[Sequence[str]], separator: str, decimal: str | None
) -> Notation:
    """The notation of a table, from the first rows of its values. `decimal` is the mark, if it was stated."""
    cells = [cell for row in rows for cell in row]
    negatives = sum(cell.startswith("(") or (cell.endswith("-") and not is_missing(cell)) for cell in cells)
    # Beside ordinary negatives, or now and then, brackets more likely flag a doubtful value.
    ledger = 20 * negatives > len(cells) and not any(
        _tidy(cell)[:1] == "-" and is_number(cell) for cell in cells
    )
    if mark := decimal or decimal_mark(map(_signed, cells)):
        return Notation(mark, ledger)
    dotted = [cell for cell in cells if "." in cell and is_number(cell)]
    if _groups_thousands(rows, "." if dotted else ","):
        return Notation("," if dotted else ".", ledger)
    hundreds = sum(len(cell) == 3 and cell.isdecimal() for cell in cells)
    if dotted and 10 * hundreds > len(dotted):
        raise InputError(f"{origin}: {dotted[0]!r} {_EITHER_MARK}")
    return Notation("," if separator == ";" and not dotted and not hundreds else None, ledger)
