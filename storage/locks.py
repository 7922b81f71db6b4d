"""One run at a time on an output folder."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from cohortrank.storage.atomic import unwritable
from cohortrank.storage.errors import InputError, RunError
from cohortrank.storage.places import ObjectPath, Place

LOCK = ".cohortrank.lock"
RENEWAL_SECONDS = 2.0
LEASE_SECONDS = 15.0


def _in_use(folder: Place) -> InputError:
    return InputError(f"Another run is writing to {folder}. Wait for it to end, or choose another folder.")


@contextmanager
def exclusive(folder: Place) -> Iterator[Callable[[], None]]:
    """Hold the folder, or refuse. Call what is yielded before publishing: it fails if the hold was lost."""
    with _lease(folder) if isinstance(folder, ObjectPath) else _file_lock(folder) as confirm:
        yield confirm


@contextmanager
def _file_lock(folder: Path) -> Iterator[Callable[[], None]]:
    """The system frees this lock when its process dies."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise _in_use(folder) from None
    except OSError as error:
        raise unwritable(folder, error) from None
    with held:
        yield lambda: None


def _claim(lock: ObjectPath, holder: bytes, version: str | None) -> str:
    """Write the lock, provided that it is still at `version`, or absent for None."""
    mode: Any = {"e_tag": version} if version else "create"
    try:
        return str(lock.put(holder + uuid.uuid4().hex.encode(), mode)["e_tag"])
    except FileExistsError:
        # A write of ours may have arrived although its answer did not.
        current = lock.version()
        if current and lock.read_bytes().startswith(holder):
            return current
        raise


@contextmanager
def _lease(folder: ObjectPath) -> Iterator[Callable[[], None]]:
    """A live holder keeps rewriting the lock; one that stands still is a dead run's. No clocks need agree."""
    lock, holder = folder / LOCK, uuid.uuid4().hex.encode()
    version, deadline = lock.version(), time.monotonic() + LEASE_SECONDS
    while version and time.monotonic() < deadline:
        time.sleep(RENEWAL_SECONDS / 4)
        version, earlier = lock.version(), version
        if version not in (None, earlier):
            raise _in_use(folder)
    try:
        version = _claim(lock, holder, version)
    except FileExistsError:
        raise _in_use(folder) from None
    except FileNotFoundError:
        raise InputError(f"{folder}: there is no such bucket. Create it, or check its name.") from None
    renewing, released = threading.Lock(), threading.Event()

    def renew() -> None:
        nonlocal version
        with renewing:
            try:
                version = _claim(lock, holder, version)
            except FileExistsError, FileNotFoundError:
                raise RunError(f"Another run took over {folder} while this one could not reach it.") from None

    def keep_renewing() -> None:
        while not released.wait(RENEWAL_SECONDS):
            with suppress(RunError, InputError):
                renew()

    keeper = threading.Thread(target=keep_renewing, daemon=True)
    keeper.start()
    try:
        yield renew
    finally:
        released.set()
        keeper.join()
        with suppress(RunError, InputError):
            renew()
            lock.unlink()
