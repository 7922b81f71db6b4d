"""Prepared cohorts that wait on a worker's disk, so that hundreds of studies need the memory of a few."""

import math
import threading
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from cohortrank.compute.arrays import Floats
from cohortrank.compute.coca.space import Rows
from cohortrank.storage.spool import DiskSpool

PAGE = 16_384
Ticket = tuple[slice, tuple[int, ...]]
"""A matrix's pages and its shape."""


class _Lot:
    """One file for all cohorts, since a process may keep only a few hundred open. It goes with the last."""

    def __init__(self) -> None:
        self._spool, self._pages = DiskSpool(PAGE), 0

    def park(self, matrix: Floats) -> Ticket:
        pages = np.resize(matrix, (-(-matrix.size // PAGE), PAGE))
        first, self._pages = self._pages, self._pages + len(pages)
        self._spool.write(np.arange(first, self._pages), pages)
        return slice(first, self._pages), matrix.shape

    def fetch(self, pages: slice, shape: tuple[int, ...]) -> Floats:
        if not math.prod(shape):
            return np.empty(shape, np.float32)
        return self._spool.read(pages).reshape(-1)[: math.prod(shape)].reshape(shape)


_lots: WeakValueDictionary[str, _Lot] = WeakValueDictionary()
_parking = threading.Lock()


class ParkedRows(Rows):
    """Reads a matrix whenever it is asked for. Sent to another worker, it parks there."""

    _lot: _Lot
    _tickets: dict[str, Ticket]

    def __init__(self, rows: Rows) -> None:
        with _parking:
            lot = _lots["open"] = _lots.get("open") or _Lot()
            tickets = {"centred": lot.park(rows.centred), "shapes": lot.park(rows.shapes)}
        vars(self).update(crowding=rows.crowding, _lot=lot, _tickets=tickets)

    def __getattr__(self, name: str) -> Floats:
        if name not in self._tickets:
            raise AttributeError(name)
        return self._lot.fetch(*self._tickets[name])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (Rows(self.centred, self.shapes, self.crowding),)
