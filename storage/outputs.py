"""The guard of every writer: an output holds no input, and only files in its manifest are replaced."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cohortrank.storage import sealed
from cohortrank.storage.atomic import DAY, remove_abandoned_drafts, replacing, write_text
from cohortrank.storage.errors import InputError
from cohortrank.storage.files import file_digest
from cohortrank.storage.places import ObjectPath, Place, files_under

# File managers write these into any directory that they display.
_FILE_MANAGER_CACHES = (".DS_Store", "Thumbs.db")


def contains_path(outer: Place, inner: Place) -> bool:
    """Whether `inner` is `outer` or lies below it, by any name that the file system accepts for either."""
    if isinstance(outer, ObjectPath) and isinstance(inner, ObjectPath):
        return f"{inner}/".startswith(f"{str(outer).rstrip('/')}/")
    if isinstance(outer, ObjectPath) or isinstance(inner, ObjectPath):
        return False
    outer = outer.resolve()
    # Through a symbolic link, a path is located both where it is spelled and where its target is.
    locations = {inner.resolve(), Path(os.path.abspath(inner))}  # noqa: PTH100
    ancestors = {ancestor for location in locations for ancestor in (location, *location.parents)}
    return outer in ancestors or any(_is_same_file(outer, ancestor) for ancestor in ancestors)


def _is_same_file(first: Path, second: Path) -> bool:
    with suppress(OSError):
        return first.samefile(second)
    return False


def check_inputs_outside(output: Place, inputs: Iterable[Place]) -> None:
    """Refuse an output that is an input, contains one, or lies inside an input store."""
    for path in inputs:
        if contains_path(output, path):
            relation = "is an input" if contains_path(path, output) else f"contains the input {path}"
            raise InputError(f"Output path {output} {relation}. Choose a separate output path.")
        if contains_path(path, output) and (path / sealed.MANIFEST).is_file():
            raise InputError(
                f"Output path {output} is inside the input store {path}. Choose a separate output path."
            )


def build_unlisted_error(path: Place) -> InputError:
    return InputError(
        f"{path} exists and is not in a previous cohortrank manifest, so it is left alone. "
        "Move it, or choose another output path."
    )


def check_absent(path: Place) -> None:
    if path.is_file() or path.exists():
        raise build_unlisted_error(path)


def check_store_output(store: Place, kind: str) -> None:
    """Refuse a destination that holds anything but the files of a previous store of this `kind`."""
    if store.is_file():
        raise build_unlisted_error(store)
    listed = set(sealed.list_store_files(store, kind))
    for name in files_under(store):
        if name not in listed and name.rpartition("/")[2] not in _FILE_MANAGER_CACHES:
            raise build_unlisted_error(store / name)


def check_local_output(destination: Path) -> None:
    """As a path, a URL would name a local directory such as `s3:`."""
    if re.match(r"[A-Za-z][A-Za-z0-9+]+:/", destination.as_posix()):
        raise InputError(f"Output path {destination} is a URL. This command writes to local paths only.")


def _get_manifest_path(destination: Path) -> Path:
    return destination.with_name(f".{destination.name}.cohortrank")


def _check_file_output(destination: Path) -> list[str]:
    """The digest of the file at `destination`, if there is one. Its manifest must list that digest."""
    if not destination.exists():
        return []
    with suppress(OSError, ValueError, KeyError, TypeError):
        digests = json.loads(_get_manifest_path(destination).read_bytes())["sha256"]
        if (digest := file_digest(destination)) in digests:
            return [digest]
    raise build_unlisted_error(destination)


@contextmanager
def guard_file_output(destination: Path, inputs: Iterable[Place]) -> Iterator[Path]:
    """A temporary path that becomes `destination` if the block succeeds. Refusals precede the block."""
    check_local_output(destination)
    check_inputs_outside(destination, inputs)
    destination = destination.resolve()
    _check_file_output(destination)
    remove_abandoned_drafts(destination.parent, older_than=DAY)
    with replacing(destination) as temporary_path:
        yield temporary_path
        # Both digests are listed, because the process can die between the two renames.
        digests = [*_check_file_output(destination), file_digest(temporary_path)]
        write_text(_get_manifest_path(destination), json.dumps({"sha256": digests}))
