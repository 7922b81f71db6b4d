"""Writing to object storage by way of a local folder."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from cohortrank.storage import sealed
from cohortrank.storage.outputs import check_store_output
from cohortrank.storage.places import ObjectPath, files_under
from cohortrank.storage.sealed import UNFINISHED

PARALLEL_REQUESTS = 8


def upload_store(local: Path, store: ObjectPath, kind: str) -> None:
    """Replace the store. Its manifest goes first and returns last, so that a part never passes as whole."""
    check_store_output(store, kind)
    present = sealed.list_store_files(store, kind)
    names = [name for name in files_under(local) if name != sealed.MANIFEST]
    (store / UNFINISHED).put(b"")
    (store / sealed.MANIFEST).unlink()
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as requests:
        list(requests.map(lambda name: (store / name).put(local / name), names))
        list(requests.map(lambda name: (store / name).unlink(), set(present) - {*names, UNFINISHED}))
    (store / sealed.MANIFEST).put(local / sealed.MANIFEST)
    (store / UNFINISHED).unlink()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="cohortrank-") as folder:
        yield Path(folder)
