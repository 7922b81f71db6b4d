"""Zarr folders sealed by a manifest of checksums. Zarr itself reads a lost chunk as missing values."""

import asyncio
import json
import re
import warnings
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import MemoryStore, WrapperStore

from cohortrank.storage.errors import InputError
from cohortrank.storage.files import json_digest
from cohortrank.storage.places import Place, files_under

MANIFEST = "cohortrank.json"
UNFINISHED = "cohortrank.unfinished"
"""Marks a store in a bucket as ours while it has no manifest, so that the next run may replace it."""
FORMAT_VERSION = 1
_ZARR_KEY = re.compile(r"([^/]+/)?zarr\.json|[^/]+/c(/[0-9]+)*")


@dataclass(frozen=True)
class Manifest:
    checksums: Mapping[str, int]
    details: Mapping[str, Any]


def damaged(folder: Place, cause: str) -> InputError:
    return InputError(f"{folder} is damaged: {cause}. Restore it from a copy, or make it again.")


def expect_consolidated_metadata() -> None:
    """It is not in the Zarr 3 specification yet, but xarray expects it. Lifting the filter would race."""
    warnings.filterwarnings("ignore", message="Consolidated metadata is currently not part")


def seal(folder: Path, kind: str, details: Mapping[str, Any]) -> None:
    """Write the manifest. Nothing in the folder may change afterwards."""
    body = {
        "format": kind,
        "format_version": FORMAT_VERSION,
        "details": details,
        "crc32": {name: zlib.crc32((folder / name).read_bytes()) for name in files_under(folder)},
    }
    (folder / MANIFEST).write_text(
        json.dumps({**body, "sha256": json_digest(body)}, indent=1), encoding="utf-8"
    )


def read_manifest(folder: Place, kind: str, *, whole: bool = True) -> Manifest:
    """The manifest of a sealed folder of this kind. If `whole`, all of its files must be present."""
    try:
        body = json.loads((folder / MANIFEST).read_bytes())
        intact = body.pop("sha256") == json_digest(body)
    except FileNotFoundError:
        if not folder.exists():
            raise InputError(f"{folder}: no such {kind}. Check the path.") from None
        raise damaged(folder, f"it has no {MANIFEST}, so it is incomplete or not from cohortrank") from None
    except OSError, ValueError, KeyError, AttributeError, TypeError, RecursionError:
        intact = False
    if not intact:
        raise damaged(folder, f"its {MANIFEST} is unreadable or was changed")
    if body["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {body['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade cohortrank."
        )
    if body["format"] != kind:
        raise InputError(f"{folder} holds a {body['format']}, not a {kind}. Check the path.")
    if whole and (missing := sorted(set(body["crc32"]) - set(files_under(folder)))):
        raise damaged(folder, f"{missing[0]} is missing")
    return Manifest(body["crc32"], body["details"])


def list_store_files(store: Place, kind: str) -> list[str]:
    """The files that cohortrank wrote for a store of this `kind`, the manifest first."""
    try:
        body = json.loads((store / MANIFEST).read_bytes())
        listed = set(body["crc32"]) if body["format"] == kind else None
    except OSError:
        listed = _list_zarr_keys(store) if (store / UNFINISHED).is_file() else None
    except ValueError, KeyError, TypeError, RecursionError:
        listed = _list_zarr_keys(store) if (store / "zarr.json").is_file() else None
    if listed is None:
        return []
    present = set(files_under(store))
    return [name for name in (MANIFEST, UNFINISHED, *sorted(listed)) if name in present]


def _list_zarr_keys(store: Place) -> set[str]:
    """Stands in for the manifest of a store that is damaged or partly uploaded."""
    return set(filter(_ZARR_KEY.fullmatch, files_under(store)))


class CheckedStore(WrapperStore[MemoryStore]):
    """A read-only Zarr store that serves what the manifest lists, and checks every object as it is read."""

    def __init__(self, folder: Place, manifest: Manifest) -> None:
        super().__init__(MemoryStore(read_only=True))
        self.folder, self.manifest = folder, manifest

    def _read(self, key: str) -> bytes:
        try:
            content = (self.folder / key).read_bytes()
        except FileNotFoundError:
            raise damaged(self.folder, f"{key} is missing") from None
        if zlib.crc32(content) != self.manifest.checksums[key]:
            raise damaged(self.folder, f"{key} does not match its checksum")
        return content

    def verify(self) -> None:
        for key in self.manifest.checksums:
            self._read(key)

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        if key not in self.manifest.checksums:
            return None
        whole = prototype.buffer.from_bytes(await asyncio.to_thread(self._read, key))
        return await MemoryStore({key: whole}).get(key, prototype, byte_range)


def open_sealed(folder: Place, manifest: Manifest) -> xr.Dataset:
    """The folder as a lazy dataset."""
    dataset: xr.Dataset = xr.open_zarr(
        CheckedStore(folder, manifest),
        chunks=None,
        consolidated=True,
        zarr_format=3,
        decode_times=False,
        decode_timedelta=False,
    )
    return dataset
