"""What a reader is asked for, and what it gives back."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortrank.storage.matrix import Matrix, subset

Mask = NDArray[np.bool_]


SampleFinder = Callable[[Sequence[str]], Collection[str]]
"""Returns those of the names that a sample table lists."""


def find_no_samples(names: Sequence[str]) -> Collection[str]:
    return ()


@dataclass(frozen=True)
class Request:
    scratch: Path | None = None
    """A folder for matrices too large for memory."""
    decimal: str | None = None
    sheet: str | None = None
    platform: str | None = None
    head_only: bool = False
    """Only the sample table is wanted, so the first rows of values will do."""
    measure: str | None = None
    find_listed_samples: SampleFinder = find_no_samples


@dataclass
class Raw:
    """A source as it was read. Ids may repeat, and the values are the reader's own to change."""

    origin: str
    values: Matrix
    features: pd.DataFrame
    samples: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    stated_scale: str | None = None
    """What the source's own metadata says."""
    oriented: bool = True
    """False when the format does not say whether the rows are features or samples."""
    is_array: bool = False
    """True when the source says that it is from microarrays, whose whole numbers are not read counts."""
    is_prepared: bool = False
    """True for a cohort that was imported before, whose scale is known."""
    stated_ratio: str | None = None
    """How the metadata defines two-colour ratios: Cy5/Cy3, Cy3/Cy5 or test/reference."""
    has_statistics: bool = False
    """True when the reader left out columns of a plain table that are not samples."""

    def keep(self, features: Mask | None, samples: Mask | None, scratch: Path | None) -> None:
        rows = np.ones(len(self.features), bool) if features is None else features
        columns = np.ones(len(self.samples), bool) if samples is None else samples
        self.values = subset(self.values, rows, columns, scratch)
        self.features, self.samples = self.features[rows], self.samples[columns]


def only_ids(ids: list[str] | pd.Index) -> pd.DataFrame:
    return pd.DataFrame(index=pd.Index(ids, dtype="str"))
