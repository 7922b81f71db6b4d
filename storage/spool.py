"""A scratch matrix on a worker's own disk."""

import tempfile
import threading
import weakref
from typing import Any

import dask
import numpy as np
from numpy.typing import NDArray


class DiskSpool:
    """Float32 rows in a file that vanishes with the process.

    Rows are read and not mapped, because Dask counts mapped pages against a worker's memory limit.
    """

    def __init__(self, columns: int) -> None:
        self._columns = columns
        self._file = tempfile.TemporaryFile(dir=dask.config.get("temporary-directory", None))  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def write(self, rows: NDArray[Any], values: NDArray[Any]) -> None:
        with self._lock:
            for row, line in zip(rows.tolist(), np.ascontiguousarray(values, np.float32), strict=True):
                self._file.seek(row * line.nbytes)
                self._file.write(line.data)

    def read(self, rows: slice) -> NDArray[Any]:
        values = np.empty((rows.stop - rows.start, self._columns), np.float32)
        with self._lock:
            self._file.seek(rows.start * self._columns * values.itemsize)
            self._file.readinto(values.data)
        return values
