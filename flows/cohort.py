"""The handle through which every analysis sees a cohort."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from cohortrank.compute.probes import collapse
from cohortrank.storage import identifiers
from cohortrank.storage.annotations import as_labels, as_numbers, encode_labels, find_column
from cohortrank.storage.cohorts import CHUNKS, CohortData, as_dataset, reopen_store
from cohortrank.storage.errors import RECODE, InputError, listing, suggestion
from cohortrank.storage.identifiers import Labels
from cohortrank.storage.matrix import Values
from cohortrank.storage.places import Place

__all__ = ["Cohort", "find_column", "matched_genes"]


@dataclass(frozen=True, eq=False)
class Cohort:
    """Expression values with their annotations. One that is backed by a store pickles as its location."""

    name: str
    digest: str
    """Of the values and annotations."""
    store: Place | None = None
    _data: CohortData | None = field(default=None, repr=False)
    _store_digest: str = field(default="", repr=False)
    _positions: NDArray[np.intp] | None = field(default=None, repr=False)
    """The samples of the store that this cohort keeps, if not all."""
    passing_notes: tuple[str, ...] = ()
    """Notes that concern this run only, and so are not stored."""
    _unfiltered_samples: pd.DataFrame | None = field(default=None, repr=False)
    """Set when `take` has cut down the sample table of `_data`."""

    @classmethod
    def of(cls, name: str, data: CohortData, store: Place | None = None) -> Cohort:
        digest = data.attrs["digest"]
        return cls(name, digest, store and store.resolve(), data, digest)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_data": None} if self.store else vars(self)

    def __dask_tokenize__(self) -> str:
        return self.digest

    @property
    def _held(self) -> CohortData:
        if self._data is not None:
            return self._data
        assert self.store is not None
        return reopen_store(self.store, self._store_digest)

    @property
    def shape(self) -> tuple[int, int]:
        """Features, samples."""
        features, samples = self._held.values.shape
        return features, samples if self._positions is None else len(self._positions)

    @property
    def attrs(self) -> dict[str, Any]:
        """Where the values came from and what was done to them."""
        return {**self._held.attrs, "name": self.name, "digest": self.digest}

    @property
    def notes(self) -> tuple[str, ...]:
        """What a summary must tell the user about how the source was read."""
        return (*self._held.attrs["notes"], *self.passing_notes)

    @property
    def is_log2(self) -> bool:
        """False for standardised values, whose differences are not fold changes."""
        return bool(self._held.attrs["scale"] == "log2")

    def check_fold_change(self, wanted: float) -> None:
        if wanted > 1 and not self.is_log2:
            raise InputError(
                f"{self.name} is standardised, so it has no fold changes. Leave out --fold-change."
            )

    @property
    def samples(self) -> pd.DataFrame:
        table = self._held.samples
        return table.copy(deep=False) if self._positions is None else table.iloc[self._positions]

    @property
    def unfiltered_samples(self) -> pd.DataFrame:
        """The sample table before `take` and `where`."""
        return self._held.samples if self._unfiltered_samples is None else self._unfiltered_samples

    @property
    def features(self) -> pd.DataFrame:
        return self._held.features.copy(deep=False)

    @property
    def dataset(self) -> xr.Dataset:
        """The cohort as xarray; lazy when it is backed by a store."""
        if self.store is None:
            return as_dataset(self.values(), self.samples, self.features, self.attrs)
        import dask.array

        lazy = dask.array.from_array(
            self._held.values,
            chunks=CHUNKS,
            name=f"expression-{self._store_digest}",
            meta=np.empty((0, 0), "f4"),
        )
        expression = lazy if self._positions is None else lazy[:, self._positions]
        return as_dataset(expression, self.samples, self.features, self.attrs)

    def in_memory(self) -> Cohort:
        """The same cohort, carrying its values."""
        data = replace(self._held, values=self.values(), samples=self.samples)
        return replace(self, store=None, _data=data, _positions=None)

    def column(self, name: str) -> pd.Series:
        samples = self.samples
        return samples[find_column(samples, name, self.name)]

    def labels(self, name: str) -> pd.Series:
        """A sample column as text. Spellings with the same `label_key` are one label."""
        return as_labels(self.column(name))

    def numbers(self, name: str) -> pd.Series:
        """A sample column as floats. A unit that every value has, as in "24 h", is dropped."""
        column = self.column(name)
        numbers = as_numbers(column)
        wrong = column[column.notna() & ~np.isfinite(numbers)]
        if len(wrong):
            raise InputError(
                f"{self.name}: column {column.name!r} must hold numbers, but sample {wrong.index[0]!r} has "
                f"{str(wrong.iloc[0])!r}. Correct it, or leave it empty. {RECODE}"
            )
        return numbers

    def take(self, sample_positions: ArrayLike) -> Cohort:
        """These samples, in this order. A boolean mask works too."""
        everyone = np.arange(self.shape[1])
        chosen = np.asarray(sample_positions)
        positions = everyone[chosen] if chosen.size else everyone[:0]
        if np.array_equal(positions, everyone):
            return self
        digest = hashlib.sha256(self.digest.encode() + positions.astype("<i8").tobytes()).hexdigest()
        if self.store is not None:
            within = positions if self._positions is None else self._positions[positions]
            return replace(self, digest=digest, _positions=within)
        data = self._held
        values = np.asarray(data.values).take(positions, axis=1)
        data = replace(data, values=values, samples=data.samples.iloc[positions])
        return replace(self, digest=digest, _data=data, _unfiltered_samples=self.unfiltered_samples)

    def where(self, conditions: Sequence[str]) -> Cohort:
        """The samples that meet COLUMN=VALUE conditions: any of those on one column, on every column."""
        allowed: dict[str, NDArray[np.bool_]] = {}
        for condition in conditions:
            name, equals, value = (part.strip() for part in condition.partition("="))
            if not (name and equals):
                raise InputError(
                    f"The condition {condition!r} must have the form COLUMN=VALUE, as in set=train."
                )
            column = self.column(name)
            key = str(column.name)
            allowed[key] = self._equal(column, value) | allowed.get(key, False)
        if not allowed:
            return self
        kept = np.logical_and.reduce(list(allowed.values()))
        if not kept.any():
            raise InputError(f"{self.name}: no sample meets all of {listing(conditions)}. Drop a condition.")
        return self.take(kept)

    def _equal(self, column: pd.Series, value: str) -> NDArray[np.bool_]:
        matches = encode_labels(column, [value]) >= 0
        if not matches.any():
            raise InputError(
                f"{self.name}: no sample has {column.name} = {value!r}. "
                + suggestion(value, sorted(as_labels(column).dropna().unique()))
            )
        return matches

    def values(self, rows: slice = slice(None)) -> Values:
        """A fresh features × samples array, with NaN for missing values."""
        held: Any = self._held.values
        if self.store is None:
            return np.array(held[rows], np.float32, order="C")
        return np.ascontiguousarray(
            held[rows] if self._positions is None else held.oindex[rows, self._positions]
        )

    def blocks(self) -> Iterator[Values]:
        """All the values, as many rows at a time as a store keeps together."""
        return (self.values(slice(start, start + CHUNKS[0])) for start in range(0, self.shape[0], CHUNKS[0]))

    def rows(self, wanted: NDArray[np.bool_]) -> Values:
        """The values of the features in a mask, without ever holding the others all at once."""
        if self.store is None:
            return np.ascontiguousarray(self._held.values[wanted])
        # Whole chunks at a time, or each would be read more than once.
        blocks = (slice(start, start + CHUNKS[0]) for start in range(0, len(wanted), CHUNKS[0]))
        parts = [self.values(block)[wanted[block]] for block in blocks if wanted[block].any()]
        return np.concatenate(parts) if parts else np.empty((0, self.shape[1]), np.float32)

    def genes(self, like: Collection[str] | None = None) -> Labels:
        """The gene of each feature, "" when unmapped; named and spelled as in `like`, if that is given."""
        if like is None:
            return identifiers.default_genes(self._held.features)
        return identifiers.genes_like(self._held.features, like, self.name)

    def gene_values(self, genes: Labels) -> tuple[Labels, Values]:
        """The sorted distinct names among the features' labels `genes`, and one row of values for each."""
        numbers, names = numbered_genes(genes)
        mapped = numbers >= 0
        return names, collapse(self.rows(mapped), numbers[mapped], self._held.attrs["collapse"])


def numbered_genes(genes: Labels) -> tuple[NDArray[np.intp], Labels]:
    """Each feature's place among the sorted distinct names, or -1 if it is unmapped; and those names."""
    labels = pd.Series(genes, dtype="str")
    numbers, names = pd.factorize(labels.mask(labels == ""), sort=True)
    return numbers, names.to_numpy(object)


def matched_genes(cohorts: Sequence[Cohort]) -> list[Labels]:
    """Per cohort, the labels of its features in the identifier type that the cohorts share best."""
    return identifiers.match_across(
        [cohort.features for cohort in cohorts], [cohort.name for cohort in cohorts]
    )
