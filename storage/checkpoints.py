"""Finished blocks of a run, kept so that the same command resumes from them."""

import hashlib
import io
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cohortrank.storage.atomic import remove_abandoned_drafts
from cohortrank.storage.places import Place, files_under, write_bytes

FOLDER = "checkpoints"
BLOCK_FILE = re.compile(r"[0-9a-f]{32}\.npz")


def _checksum(content: bytes) -> bytes:
    """A zip file's own checksums leave out its directory, where damage can hide an array."""
    return zlib.crc32(content).to_bytes(4)


def read_block(path: Place) -> bytes | None:
    """The block's content; None if the file is absent, damaged or not written by cohortrank."""
    with suppress(FileNotFoundError):
        stored = path.read_bytes()
        if (content := stored[:-4]) and stored[-4:] == _checksum(content):
            return content
    return None


def delete_block(path: Place) -> bool:
    """Delete the file if its checksum shows that it is a block, and return whether it was deleted."""
    if not read_block(path):
        return False
    path.unlink(missing_ok=True)
    return True


class CheckpointFolder:
    """Blocks are named by their content key and the code that made them, so none is ever stale."""

    def __init__(self, out: Place, code_version: str) -> None:
        self._folder = out / FOLDER
        if isinstance(self._folder, Path):
            remove_abandoned_drafts(self._folder)
        self._code_version = code_version
        self._present = {name for name in files_under(self._folder) if BLOCK_FILE.fullmatch(name)}
        self._used: set[str] = set()
        self.reused = self.computed = 0

    def load(self, key: str) -> dict[str, NDArray[Any]] | None:
        """A block that is gone or damaged is computed again."""
        if (name := self._name(key)) in self._present and (content := read_block(self._folder / name)):
            self.reused += 1
            return dict(np.load(io.BytesIO(content)))
        return None

    def save(self, key: str, partial: dict[str, NDArray[Any]]) -> None:
        content = io.BytesIO()
        np.savez(content, allow_pickle=False, **partial)
        write_bytes(self._folder / self._name(key), content.getvalue() + _checksum(content.getvalue()))
        self.computed += 1

    def prune(self) -> None:
        """Delete the blocks that this run had no use for."""
        for name in self._present - self._used:
            delete_block(self._folder / name)

    def _name(self, key: str) -> str:
        name = hashlib.sha256(f"{self._code_version} {key}".encode()).hexdigest()[:32] + ".npz"
        self._used.add(name)
        return name
