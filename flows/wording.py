"""Small pieces of the sentences that summaries are made of."""

from collections.abc import Iterable
from typing import SupportsIndex


def counted(number: SupportsIndex, noun: str, plural: str = "") -> str:
    """`1 gene`, `1,200 genes`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def count_or_none(number: int) -> str:
    return f"{number:,}" if number else "none"


def in_words(names: Iterable[object]) -> str:
    """`A, B and C`."""
    *others, last = [str(name) for name in names]
    return f"{', '.join(others)} and {last}" if others else last


def some(names: Iterable[object], most: int = 8) -> str:
    """`A, B and 12 more`."""
    every = list(names)
    return in_words(
        [*every[:most], f"{len(every) - most:,} more"] if len(every) > most else every or ["none"]
    )
