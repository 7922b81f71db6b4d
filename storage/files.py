"""Opening a user's file: unpacked, within the limits, and with failures put into words."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from cohortrank.storage import limits
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.lines import Lines

ZIP = b"PK\x03\x04"
_PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
_HEAD_BYTES = 4 * limits.MIB
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")


class CutShort(InputError):
    """A packed file that does not unpack to its end."""


def _cut_short(path: Path, error: Exception) -> CutShort:
    return CutShort(f"{path} is cut short or damaged ({error}). Download or copy it again.")


def name_parts(path: Path) -> tuple[str, str]:
    """The file's name without its suffixes, and its format's suffix in lower case."""
    unpacked = Path(path.stem) if path.suffix.lower() in _PACKED_SUFFIXES else path
    return unpacked.stem, unpacked.suffix.lower()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    if not path.is_file():
        cause = "is a folder, not a file" if path.is_dir() else "no such file"
        raise InputError(f"{path}: {cause}. Check the path.")
    try:
        yield
    except PermissionError as error:
        raise InputError(f"{path}: permission denied. Make the file readable.") from error
    except (EOFError, zlib.error, zipfile.BadZipFile) as error:
        raise _cut_short(path, error) from error


def file_digest(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        limits.check_bytes(path, path.stat().st_size, limits.FILE_BYTES)
        return hashlib.file_digest(file, "sha256").hexdigest()


def json_digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def signature(path: Path) -> bytes:
    with reading(path), path.open("rb") as file:
        return file.read(8)


class _Bounded(io.RawIOBase):
    """Unpacked bytes, refused as soon as they pass a limit."""

    def __init__(self, path: Path, packed: IO[bytes], unpacked: IO[bytes], most: int) -> None:
        self._path, self._packed, self._unpacked, self._most = path, packed, unpacked, most
        self._total = self._line = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._unpacked.read(len(buffer))
        except Exception as error:  # each decompressor has error types of its own
            raise _cut_short(self._path, error) from error
        self._total += len(data)
        self._line = 0 if b"\n" in data or b"\r" in data else self._line + len(data)
        limits.check_bytes(self._path, self._total, self._most)
        limits.check_expansion(self._path, self._packed.tell(), self._total)
        if self._line > limits.LINE_BYTES:
            raise limits.beyond(self._path, f"a line is longer than {limits.LINE_BYTES // limits.MIB} MiB")
        buffer[: len(data)] = data
        return len(data)


def _only_member(path: Path, archive: zipfile.ZipFile) -> IO[bytes]:
    names = [
        name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")
    ]
    if len(names) != 1:
        raise InputError(
            f"{path} is an archive of {len(names)} files ({listing(names, 4)}). Unpack it first."
        )
    try:
        return archive.open(names[0])
    except (RuntimeError, NotImplementedError, OSError, ValueError) as error:
        raise InputError(f"{path} cannot be unpacked ({error}). Unpack it yourself first.") from error


@contextmanager
def open_bytes(path: Path, most: int = limits.FILE_BYTES) -> Iterator[io.BufferedReader]:
    """The file's content, unpacked if it is gzip, bzip2, xz, zstd or a zip of one file."""
    with reading(path), ExitStack() as stack:
        limits.check_bytes(path, path.stat().st_size, most)
        descriptor = stack.enter_context(path.open("rb")).fileno()
        # Given no name, xopen goes by the content: browsers unpack a download and still call it .gz.
        packed = stack.enter_context(open(descriptor, "rb", closefd=False))
        if signature(path).startswith(ZIP):
            unpacked = _only_member(path, stack.enter_context(zipfile.ZipFile(packed)))
        else:
            unpacked = stack.enter_context(xopen(packed, "rb", threads=0))
        yield io.BufferedReader(_Bounded(path, packed, unpacked, most), _HEAD_BYTES)


def _check_ahead(path: Path, head: bytes, most: int) -> None:
    """Text this repetitive may pass a limit, which unpacking alone shows far sooner than parsing would."""
    sample = head[-(2**15) :]
    if len(sample) > 30 * len(zlib.compress(sample, 1)):
        with open_bytes(path, most) as stream:
            while stream.read(limits.MIB):
                pass


@contextmanager
def open_lines(path: Path, most: int = limits.FILE_BYTES) -> Iterator[Lines]:
    import chardet

    with open_bytes(path, most) as stream:
        head = stream.peek(_HEAD_BYTES)
        _check_ahead(path, head, most)
        text = head.rstrip(b"\x1a")  # DOS ended its files so
        encoding = chardet.detect(text, include_encodings=_ENCODINGS, max_bytes=_HEAD_BYTES)["encoding"]
        if encoding is None:
            raise InputError(
                f"{path} is not text, or is full of control characters. Save it as TSV, CSV or xlsx."
            )
        # GEO leaves carriage returns inside its metadata, where they do not end a line.
        is_geo = head.startswith((b"!", b"^")) and b"\n" in head
        encoding = "utf-8" if encoding == "ascii" else encoding  # the rest of the file may not be ASCII
        try:
            yield Lines(str(path), io.TextIOWrapper(stream, encoding, newline="\n" if is_geo else None))
        except UnicodeDecodeError as error:
            excerpt = error.object[max(0, error.start - 20) : error.end + 20]
            raise InputError(
                f"{path} starts as {encoding} text, but {excerpt!r} is not valid in that encoding. "
                "Convert the whole file to UTF-8, such as with: iconv -f WINDOWS-1252 -t UTF-8"
            ) from None
