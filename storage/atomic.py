"""Files and folders that appear whole or not at all."""

import errno
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cohortrank.storage.errors import InputError, RunError

DRAFTS = ".cohortrank-draft-"
DAY = 24 * 3600


def unwritable(path: Path, error: OSError) -> InputError | RunError:
    cause = f"{path}: cannot be written ({error.strerror or error})."
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return RunError(f"{cause} Make room, and run the same command again to resume.")
    return InputError(f"{cause} Choose another place.")


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A hidden folder on the same disk as `path`, removed afterwards."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            prefix=DRAFTS, dir=path.parent, ignore_cleanup_errors=True
        ) as folder:
            yield Path(folder)
    except OSError as error:
        raise unwritable(path, error) from error


def remove_abandoned_drafts(folder: Path, older_than: float | None = None) -> None:
    """Clear away what a killed process left. Where others may be writing, give an age in seconds."""
    for draft in folder.glob(f"{DRAFTS}*"):
        with suppress(OSError):
            if older_than is None or time.time() - draft.stat().st_mtime > older_than:
                shutil.rmtree(draft)


def publish(draft: Path, path: Path) -> None:
    """Move `draft` out of its scratch folder to `path`. A folder replaces a folder, which is then lost."""
    if not (draft.is_dir() and path.is_dir()):
        draft.replace(path)
        return
    old = path.rename(draft.with_name(f"{draft.name}.old"))
    try:
        draft.rename(path)
    except BaseException:
        if not path.exists():
            old.rename(path)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which becomes `path` only if the block ends well."""
    path = path.resolve()
    with scratch_beside(path) as scratch:
        yield scratch / "draft"
        publish(scratch / "draft", path)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text so that a reader sees the old file or the whole new one."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
