"""The folder that an analysis leaves: result.zarr, its tables and its report."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.storage import cohorts, sealed, uploads
from cohortrank.storage.atomic import publish, remove_abandoned_drafts, scratch_beside, write_text
from cohortrank.storage.errors import InputError
from cohortrank.storage.outputs import check_absent, check_store_output
from cohortrank.storage.places import Place, place_of
from cohortrank.storage.spreadsheets import write_tables

KIND = "result"
STORE = "result.zarr"
WORKBOOK = "tables.xlsx"
REPORT = "report.html"


def _json(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    def plain(value: object) -> object:
        return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)

    return dict(json.loads(json.dumps(dict(attrs), default=plain)))


def _storable(variable: xr.Variable[Any, Any]) -> xr.Variable[Any, Any]:
    data = variable.data
    if variable.dtype.kind in "OUT":
        # Fixed-width text has no Zarr 3 data type, and xarray takes an empty object array for floats.
        text = variable.to_numpy().astype(object)
        data = np.where(pd.isna(text), "", text).astype(np.dtypes.StringDType())
    elif variable.chunks is not None:
        data = data.rechunk(tuple(max(1, *sizes) for sizes in variable.chunks))
    return xr.Variable(variable.dims, data, _json(variable.attrs))


def _write_store(directory: Path, result: xr.Dataset, files: list[str], stores: list[str]) -> None:
    storable = xr.Dataset(
        {name: _storable(result.variables[name]) for name in result.data_vars},
        {name: _storable(result.variables[name]) for name in result.coords},
        {**_json(result.attrs), "format_version": sealed.FORMAT_VERSION},
    )
    sealed.expect_consolidated_metadata()
    storable.to_zarr(directory, mode="w-", zarr_format=3, consolidated=True)
    sealed.seal(directory, KIND, {"files": files, "stores": stores, "analysis": result.attrs.get("analysis")})


def _read_details(out: Place) -> Mapping[str, Any]:
    """What the manifest of the result in `out` records; nothing if there is no such result."""
    try:
        details = sealed.read_manifest(out / STORE, KIND, whole=False).details
    except InputError:
        return {}
    # Manifests of release 0.1.0 do not list the one cohort store that a result could have.
    return {"stores": ["integrated.zarr"] if details.get("analysis") == "integrate" else [], **details}


def read_result_kind(out: Place) -> str | None:
    """The analysis whose result `out` holds."""
    return _read_details(out).get("analysis")


def list_result_entries(out: Place, key: str = "files") -> list[str]:
    """The `files` or the cohort `stores` that the manifest in `out` lists beside result.zarr."""
    return [name for name in _read_details(out).get(key, []) if Path(name).name == name != ".."]


def _list_stores(cohort_stores: Iterable[str]) -> dict[str, str]:
    return {STORE: KIND} | dict.fromkeys(cohort_stores, cohorts.KIND)


def list_result_files(out: Place) -> list[str]:
    """Every file of the result in `out`, by its path from there, the manifest first."""
    in_stores = [
        f"{store}/{name}"
        for store, kind in _list_stores(list_result_entries(out, "stores")).items()
        for name in sealed.list_store_files(out / store, kind)
    ]
    return [*in_stores, *(name for name in list_result_entries(out) if (out / name).is_file())]


def check_result_output(out: Place, analysis: str | None, names: Iterable[str] = (WORKBOOK, REPORT)) -> None:
    """Refuse to replace another analysis's result, or any of `names` that its manifest does not list."""
    if (previous := read_result_kind(out)) not in (None, analysis):
        raise InputError(
            f"{out} holds a result of {previous}, which {analysis} would delete. Write to another folder, or "
            "remove that one."
        )
    stores = _list_stores(list_result_entries(out, "stores"))
    for store, kind in stores.items():
        check_store_output(out / store, kind)
    for name in sorted(set(names) - {*stores, *list_result_entries(out)}):
        check_absent(out / name)


def write_result(
    out: Place,
    result: xr.Dataset,
    tables: Mapping[str, pd.DataFrame],
    texts: Mapping[str, str],
    write_stores: Callable[[xr.Dataset, Path], None] | None = None,
) -> None:
    """Replace the result in `out`, whose lock the caller holds: result.zarr, TSVs, tables.xlsx and `texts`.

    `write_stores` adds cohort stores to a directory. Everything is written to a temporary directory first,
    so a failure leaves the previous result as it was.
    """
    files = [*(f"{name}.tsv" for name in tables), *([WORKBOOK] if tables else []), *texts]
    if isinstance(out, Path):
        remove_abandoned_drafts(out)
    with scratch_beside(out / STORE) if isinstance(out, Path) else uploads.scratch_folder() as staging:
        if write_stores:
            write_stores(result, staging)
        stores = sorted(path.name for path in staging.iterdir())
        check_result_output(out, result.attrs.get("analysis"), [*files, *stores])
        write_tables(staging, WORKBOOK, tables)
        for name, text in texts.items():
            write_text(staging / name, text)
        _write_store(staging / STORE, result, files, stores)
        # In this order, whatever files an interruption leaves are listed by the result.zarr beside them.
        for name in list_result_entries(out):
            (out / name).unlink(missing_ok=True)
        kinds = _list_stores(stores)
        for name in (*kinds, *files):
            destination = out / name
            if isinstance(destination, Path):
                publish(staging / name, destination)
            elif name in kinds:
                uploads.upload_store(staging / name, destination, kinds[name])
            else:
                destination.put(staging / name)


def read_result(path: Place | str) -> xr.Dataset:
    """The result in an output folder, or in its result.zarr, checked against its checksums."""
    path = place_of(path)
    store = path / STORE if (path / STORE).exists() else path
    result = sealed.open_sealed(store, sealed.read_manifest(store, KIND)).load()
    text = {
        name: variable.astype(object)
        for name, variable in result.variables.items()
        if variable.dtype.kind == "T"
    }
    return result.assign(text).drop_encoding()
