"""Telling whether two processes, or two runs, have the same code."""

import hashlib
import sys
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

# The build check imports this module on schedulers and workers that others started.
from cohortrank.flows import tls_workaround  # noqa: F401
from cohortrank.storage.errors import InputError

PYTHON_VERSION = "{}.{}".format(*sys.version_info)
"""Bytecode differs between minor versions."""


@cache
def build() -> str:
    """The package's version with a digest of its source, since edits do not change the version."""
    digest = hashlib.sha256()
    for part in ("compute", "flows", "storage"):
        for path in sorted(Path(import_module(f"cohortrank.{part}").__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{version('cohortrank')}+{digest.hexdigest()[:12]} on Python {PYTHON_VERSION}"


@cache
def code_version() -> str:
    """All the code that decides what a checkpoint holds."""
    return " ".join([build(), *map(version, ("numpy", "scipy", "numba", "scikit-learn", "pandas"))])


def mismatch(who: str, theirs: str, ours: str, software: str = "cohortrank") -> InputError:
    return InputError(
        f"{who} has {software} {theirs}, but the run was started with {ours}. "
        "Install the same version on the scheduler and every worker, and restart them."
    )


def require_build(ours: str) -> None:
    """Run on a worker ahead of every task, because workers can join at any time."""
    if build() != ours:
        raise mismatch("A worker", build(), ours)
