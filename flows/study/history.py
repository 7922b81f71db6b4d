"""Keeping each scheduled run, and deleting checkpoints and old runs."""

import re
import shutil
from contextlib import suppress
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from cohortrank.flows.staleness import MARKER, read_marker
from cohortrank.flows.study.file import INDEX, RECORD, RUNS
from cohortrank.flows.study.outcome import StudyOutcome
from cohortrank.storage import checkpoints, sealed
from cohortrank.storage.atomic import replacing
from cohortrank.storage.errors import InputError
from cohortrank.storage.locks import LOCK, exclusive
from cohortrank.storage.outputs import check_absent
from cohortrank.storage.places import ObjectPath, Place, files_under
from cohortrank.storage.results import list_result_files


def _format_run_name(outcome: StudyOutcome) -> str:
    return "-".join(re.sub(r"[^\d ]", "", outcome.started).split())


def _list_run_files(directory: Place, outcome: StudyOutcome) -> list[str]:
    """Each manifest precedes the files that it lists. The index is last: a run that has one is complete."""
    names = [
        f"{folder}/{name}"
        for folder, step in outcome.steps.items()
        if not step.error and ".." not in folder.split("/") and not folder.startswith("/")
        for name in [
            *list_result_files(directory / folder),
            *([MARKER] if read_marker(directory / folder) else []),
        ]
    ]
    return [RECORD, *names, INDEX]


def keep_run(out: Place, outcome: StudyOutcome) -> None:
    """Copy the run's results to runs/TIME."""
    kept, names = out / RUNS / _format_run_name(outcome), _list_run_files(out, outcome)
    check_absent(kept)
    if isinstance(out, ObjectPath) and isinstance(kept, ObjectPath):
        with out.client() as bucket:
            for name in names:
                bucket.copy((out / name).key, (kept / name).key)
    elif isinstance(out, Path) and isinstance(kept, Path):
        with replacing(kept) as draft:
            for name in names:
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(out / name, draft / name)


def _read_kept_runs(out: Place, paths: list[PurePosixPath]) -> dict[str, StudyOutcome]:
    """By name, oldest first. A directory counts only if it holds the record that it is named for."""
    runs = {}
    for path in paths:
        if path.full_match(f"{RUNS}/*/{RECORD}"):
            with suppress(ValidationError):
                outcome = StudyOutcome.model_validate_json((out / str(path)).read_bytes())
                if _format_run_name(outcome) == path.parent.name:
                    runs[path.parent.name] = outcome
    return runs


def _delete_run(directory: Place, outcome: StudyOutcome) -> None:
    names = _list_run_files(directory, outcome)
    for name in reversed(names):
        (directory / name).unlink(missing_ok=True)
    if isinstance(directory, Path):
        for parent in sorted({parent for name in names for parent in Path(name).parents}, reverse=True):
            with suppress(OSError):  # It holds files that the run did not write.
                (directory / parent).rmdir()


def prune(out: Place, keep_runs: int | None) -> tuple[int, int]:
    """Delete all checkpoints under `out`, and all but the latest kept runs. Returns how many of each."""
    if not out.exists():
        raise InputError(f"{out}: no such folder. Give the `out` of an analysis or a study.")
    paths = [PurePosixPath(name) for name in files_under(out)]
    if not any(path.name in (sealed.MANIFEST, LOCK) or _is_block_path(path) for path in paths):
        raise InputError(f"{out} holds no output of cohortrank. Give the `out` of an analysis or a study.")
    with exclusive(out):
        block_count = sum(checkpoints.delete_block(out / str(path)) for path in paths if _is_block_path(path))
        runs = _read_kept_runs(out, paths)
        expired = [] if keep_runs is None else list(runs)[: max(0, len(runs) - keep_runs)]
        for name in expired:
            _delete_run(out / RUNS / name, runs[name])
    return block_count, len(expired)


def _is_block_path(path: PurePosixPath) -> bool:
    return path.parent.name == checkpoints.FOLDER and bool(checkpoints.BLOCK_FILE.fullmatch(path.name))
