"""Marking a stored result that is out of date or incomplete, for programs and in its report."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cohortrank.report.page import replace_banner
from cohortrank.storage.errors import InputError
from cohortrank.storage.outputs import build_unlisted_error
from cohortrank.storage.places import Place, write_bytes
from cohortrank.storage.results import REPORT, read_result_kind

MARKER = "INCOMPLETE.txt"
# Every reason starts so, which distinguishes the marker from a user's file of that name.
_REASON_PREFIXES = ("This result is ", "The latest run failed here")


def read_marker(directory: Place) -> str | None:
    """Why the result in `directory` is not current and complete; None if it is."""
    with suppress(OSError, UnicodeDecodeError):
        if (reason := (directory / MARKER).read_bytes().decode()).startswith(_REASON_PREFIXES):
            return reason.strip()
    return None


def check_marker_output(directory: Place) -> None:
    if (directory / MARKER).is_file() and not read_marker(directory):
        raise build_unlisted_error(directory / MARKER)


def write_marker(directory: Place, reason: str) -> None:
    check_marker_output(directory)
    write_bytes(directory / MARKER, f"{reason}\n".encode())


def remove_marker(directory: Place) -> None:
    if read_marker(directory):
        (directory / MARKER).unlink(missing_ok=True)


def _set_report_banner(directory: Place, reason: str | None) -> None:
    report = directory / REPORT
    if report.is_file() and not (isinstance(report, Path) and report.is_symlink()):
        write_bytes(report, replace_banner(report.read_bytes(), reason))


def mark_stale(directory: Place, kind: str, reason: str) -> None:
    """Mark the result in `directory`, if it is of this `kind`. Writing a new result replaces the report."""
    if read_result_kind(directory) == kind:
        write_marker(directory, reason)
        _set_report_banner(directory, reason)


@contextmanager
def mark_while_running(directory: Place, kind: str) -> Iterator[None]:
    """The previous result stays marked if the block fails or its process dies, unless input is refused."""
    if read_marker(directory):
        yield
        return
    mark_stale(
        directory, kind, "This result is out of date: a later run has not finished. Run it again to resume."
    )
    try:
        yield
    except InputError:
        if read_marker(directory):
            _set_report_banner(directory, None)
            remove_marker(directory)
        raise


def describe_marked_inputs(inputs: Iterable[Place]) -> list[str]:
    """A warning for each input that belongs to a marked result."""
    return [
        f"This result is based on {path.name} of {path.parent.name}, which is marked: {reason}"
        for path in dict.fromkeys(path.resolve() for path in inputs)
        if (reason := read_marker(path.parent))
    ]


def log_marked_inputs(inputs: Iterable[Place]) -> None:
    """For the commands that have no summary."""
    for warning in describe_marked_inputs(inputs):
        logging.getLogger("cohortrank").warning(warning)
