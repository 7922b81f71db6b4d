"""A prepared cohort, held in memory or in a Zarr store."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import zarr
from zarr.codecs import ZstdCodec

from cohortrank.storage import sealed, uploads
from cohortrank.storage.annotations import from_coordinates, to_coordinates
from cohortrank.storage.atomic import DAY, remove_abandoned_drafts, replacing
from cohortrank.storage.errors import InputError
from cohortrank.storage.matrix import Matrix, regrouped, row_blocks
from cohortrank.storage.outputs import check_store_output
from cohortrank.storage.places import Place

KIND = "cohort"
CHUNKS = (2048, 256)


@dataclass(frozen=True, eq=False)
class CohortData:
    """Values (features × samples, float32), their annotations, and JSON attributes."""

    values: Matrix
    samples: pd.DataFrame
    features: pd.DataFrame
    attrs: Mapping[str, Any]


def content_digest(data: CohortData) -> str:
    """A digest of all that an analysis can see. It is the same in memory and in a store."""
    digest = hashlib.sha256(json.dumps([data.attrs["scale"], data.attrs["collapse"]]).encode())
    for table in (data.samples, data.features):
        columns = [[name, table[name].tolist()] for name in table.columns]
        digest.update(json.dumps([table.index.tolist(), columns]).encode())
    for rows in row_blocks(data.values):
        # Zero has two bit patterns, and NaN has many.
        block = np.add(data.values[rows], 0, order="C")
        block[np.isnan(block)] = np.nan
        digest.update(block.data)
    return digest.hexdigest()


def as_dataset(
    expression: Any, samples: pd.DataFrame, features: pd.DataFrame, attrs: Mapping[str, Any]
) -> xr.Dataset:
    variables = {"expression": (("feature", "sample"), expression)}
    return xr.Dataset(variables, to_coordinates(samples, features), dict(attrs))


def is_store(path: Place) -> bool:
    return (path / sealed.MANIFEST).is_file() or (path / "zarr.json").is_file()


@contextmanager
def store_on_disk(store: Place) -> Iterator[Path]:
    """Where to write `store`: itself, or a scratch folder that is uploaded afterwards."""
    if isinstance(store, Path):
        remove_abandoned_drafts(store.resolve().parent, older_than=DAY)
        yield store
        return
    with uploads.scratch_folder() as scratch:
        yield scratch / store.name
        uploads.upload_store(scratch / store.name, store, KIND)


def write_store(store: Path, data: CohortData, recipe: str | None) -> None:
    """Write the store whole. `recipe` identifies the input, so that it need not be read again."""
    check_store_output(store, KIND)
    chunks = tuple(min(chunk, size) for chunk, size in zip(CHUNKS, data.values.shape, strict=True))
    coordinates = to_coordinates(data.samples, data.features)
    annotations = " ".join(name for name in coordinates if name not in ("feature", "sample"))
    sealed.expect_consolidated_metadata()
    with replacing(store) as draft:
        attrs = {**data.attrs, "format_version": sealed.FORMAT_VERSION}
        skeleton = xr.Dataset(coords=coordinates, attrs=attrs)
        whole = {name: {"chunks": variable.shape} for name, variable in coordinates.items()}
        skeleton.to_zarr(draft, mode="w-", zarr_format=3, consolidated=False, encoding=whole)
        expression = zarr.create_array(
            draft,
            name="expression",
            shape=data.values.shape,
            chunks=chunks,
            dtype="float32",
            fill_value=np.nan,
            compressors=ZstdCodec(level=1),
            dimension_names=("feature", "sample"),
            attributes={"coordinates": annotations} if annotations else {},
            config={"write_empty_chunks": True},
        )
        blocks = regrouped((data.values[rows] for rows in row_blocks(data.values)), chunks[0])
        for number, block in enumerate(blocks):
            expression[number * chunks[0] : number * chunks[0] + len(block)] = block
        zarr.consolidate_metadata(draft)
        sealed.seal(draft, KIND, {"digest": data.attrs["digest"], "recipe": recipe})


def holds(store: Place, recipe: str) -> bool:
    """Whether the store is intact and was made from this very input."""
    try:
        manifest = sealed.read_manifest(store, KIND)
        if manifest.details["recipe"] != recipe:
            return False
        sealed.CheckedStore(store, manifest).verify()
    except InputError:
        return False
    return True


def open_store(store: Place) -> CohortData:
    """The store's annotations, and its values as an array that reads and checks chunks on demand."""
    manifest = sealed.read_manifest(store, KIND)
    dataset = sealed.open_sealed(store, manifest)
    values = zarr.open_array(sealed.CheckedStore(store, manifest), path="expression", mode="r", zarr_format=3)
    return CohortData(
        values, from_coordinates(dataset, "sample"), from_coordinates(dataset, "feature"), dataset.attrs
    )


@lru_cache(maxsize=16)
def reopen_store(store: Place, digest: str) -> CohortData:
    """The store as another process saw it, opened once for all the tasks of a worker."""
    data = open_store(store)
    if data.attrs["digest"] != digest:
        raise InputError(f"{store} was replaced while it was in use. Run the command again.")
    return data
