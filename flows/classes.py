"""Turning a sample column into the classes that an analysis tells apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohortrank.compute.arrays import Ints
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.wording import counted
from cohortrank.storage.annotations import encode_labels, label_key
from cohortrank.storage.errors import InputError, listing, suggestion


@dataclass(frozen=True)
class Classes:
    """A cohort cut down to the samples of the chosen classes."""

    cohort: Cohort
    names: tuple[str, ...]
    codes: Ints
    """Each remaining sample's place in `names`."""
    left_out: int

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.names))

    def notes(self) -> list[str]:
        """What a summary must say about the samples that are not analysed."""
        if not self.left_out:
            return []
        return [f"Left out of {self.cohort.name}: {counted(self.left_out, 'sample')} of another or no class."]


def class_names(cohort: Cohort, by: str) -> list[str]:
    return sorted(cohort.labels(by).dropna().unique(), key=float if _is_numeric(cohort, by) else str)


def _is_numeric(cohort: Cohort, by: str) -> bool:
    return cohort.column(by).dtype.kind in "iuf"


def select_classes(cohort: Cohort, by: str, chosen: Sequence[str] | None, fewest_samples: int = 2) -> Classes:
    """The `chosen` classes in that order, or all in sorted order."""
    present, column = class_names(cohort, by), cohort.column(by)
    context = f"{cohort.name}, column {by!r}"
    names = tuple(chosen or present)
    if _is_numeric(cohort, by):
        written = {float(name): name for name in present}
        names = tuple(written.get(float(pd.to_numeric(name, errors="coerce")), name) for name in names)
    # A label that the import blanked or merged may be the class that is lacking.
    import_notes = "".join(f" {note}" for note in cohort.notes if repr(column.name) in note)
    if len({label_key(name) for name in names}) < len(names):
        raise InputError(
            f"{context}: --classes names one class twice among {listing(names)}. Name different classes."
            f"{import_notes}"
        )
    if len(names) < 2:
        raise InputError(
            f"{context}: two different classes are needed, but got {listing(names) or 'none'}.{import_notes}"
        )
    codes = encode_labels(column, names)
    kept = np.flatnonzero(codes >= 0)
    classes = Classes(
        cohort if len(kept) == len(codes) else cohort.take(kept),
        names,
        codes[kept],
        len(codes) - len(kept),
    )
    for name, size in zip(names, classes.sizes, strict=True):
        if size < fewest_samples:
            if not size:
                raise InputError(
                    f"{context}: no sample is of class {name!r}. {suggestion(name, present)}{import_notes}"
                )
            raise InputError(
                f"{context}: class {name!r} has {counted(size, 'sample')} and needs {fewest_samples}. "
                "Name the classes to use with --classes."
            )
    return classes
