"""The lines of a file or a sheet, as every text reader takes them."""

import io
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from cohortrank.storage.errors import InputError


def as_lines(text: str) -> list[str]:
    """Unlike `splitlines`, which also splits at carriage returns and form feeds."""
    return list(io.StringIO(text, newline="\n"))


def _count_lines(text: str) -> int:
    """Several times quicker than `str.count`."""
    ends = np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n"))
    return int(ends) + (text[-1:] not in ("", "\n"))


class Lines(Iterator[str]):
    """The lines of a source, counted, with a look ahead."""

    def __init__(self, origin: str, lines: Iterable[str]) -> None:
        self.origin = origin
        self.number = 0
        """Of the line last taken."""
        self._rest = iter(lines)
        self._ahead: deque[str] = deque()

    def __next__(self) -> str:
        line = self._ahead.popleft() if self._ahead else next(self._rest)
        self.number += 1
        return line

    def give_back(self, lines: list[str]) -> None:
        self._ahead.extendleft(reversed(lines))
        self.number -= len(lines)

    def take(self, count: int, characters: int, stop: str | None = None) -> list[str]:
        """The next lines, until there are `count` or `characters` of them, or one starts with `stop`."""
        taken = []
        for line in self:
            if stop and line.startswith(stop):
                self.give_back([line])
                break
            taken.append(line)
            characters -= len(line)
            if characters <= 0 or len(taken) >= count:
                break
        return taken

    def take_text(self, characters: int, stop: str | None = None) -> tuple[str, int]:
        """As `take`, but as one text with its count of lines, and without visiting each line."""
        start, waiting = self.number, len(self._ahead)
        if not isinstance(self._rest, io.TextIOBase):
            return "".join(self.take(sys.maxsize, characters, stop)), self.number - start
        text = "".join(self.take(waiting, characters, stop)) if waiting else ""
        if self._ahead:
            return text, self.number - start
        more = self._rest.read(characters)
        more += self._rest.readline()
        end = more.find(stop) if stop else -1
        while stop and end > 0 and more[end - 1] != "\n":
            end = more.find(stop, end + 1)
        if end >= 0:
            self._ahead.extend(as_lines(more[end:]))
            more = more[:end]
        self.number += _count_lines(more)
        return text + more, self.number - start

    def peek(self, count: int, characters: int = 2**23) -> list[str]:
        taken = self.take(count, characters)
        self.give_back(taken)
        return taken

    def skip_blank(self) -> str:
        """Pass over blank lines, and show the next one without taking it."""
        for line in self:
            if line.strip():
                self.give_back([line])
                return line
        return ""

    def first(self) -> str:
        """As `skip_blank`, for the top of a file that must hold data."""
        line = self.skip_blank()
        if not line:
            raise InputError(f"{self.origin} is empty. Export or download it again.")
        if re.match(r"\s*<(!doctype html|html)", line, re.IGNORECASE):
            raise InputError(f"{self.origin} is a web page, not data. Download the file in a browser.")
        return line

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.origin}, line {self.number}: {problem}")
