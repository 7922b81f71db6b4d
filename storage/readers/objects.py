"""pandas, xarray and AnnData objects, and the binary files that hold them: Parquet and h5ad."""

import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.storage import limits, numbers
from cohortrank.storage.annotations import as_text, from_coordinates, unique_names
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.matrix import Values, row_blocks, stack, transposed
from cohortrank.storage.readers.columns import classify_columns
from cohortrank.storage.readers.raw import Raw, Request, only_ids
from cohortrank.storage.readers.tables import choose_id

PARQUET, HDF5 = b"PAR1", b"\x89HDF"


def _text_index(index: pd.Index) -> pd.Index:
    return pd.Index(as_text(index.to_flat_index().to_series()).fillna(""), name=str(index.name or ""))


def _is_text(column: pd.Series) -> bool:
    share = numbers.share_of_numbers(as_text(column.head(200)).dropna())
    return bool(column.notna().any()) if share is None else share < 0.5


def _floats(origin: str, frame: pd.DataFrame, decimal: str | None) -> Values:
    for position in [position for position, dtype in enumerate(frame.dtypes) if dtype.kind not in "iuf"]:
        parsed = []
        for row, cell in as_text(frame.iloc[:, position]).fillna("").items():
            try:
                parsed.append(numbers.Notation(decimal).parse(cell))
            except ValueError as cause:
                place = f"row {row!r}, column {frame.columns[position]!r}"
                raise InputError(f"{origin}: {cell[:60]!r} in {place} {cause}") from None
        frame.isetitem(position, np.array(parsed))
    with np.errstate(over="ignore"):
        return np.array(frame.to_numpy(np.float32, na_value=np.nan), order="C")


def _from_frames(origin: str, first: pd.DataFrame, rest: Iterator[pd.DataFrame], request: Request) -> Raw:
    """One table that comes in parts. Its ids are the index or, when that only counts rows, a text column."""
    names = list(_text_index(first.columns))
    is_text = [dtype.kind not in "iuf" and _is_text(first.iloc[:, c]) for c, dtype in enumerate(first.dtypes)]
    roles = classify_columns(origin, names, is_text, request)
    text, values = roles.annotations, roles.values
    if not values or first.empty:
        raise InputError(f"{origin} has no numbers under {listing(names, 5)}. Is it the expression table?")
    ids = None
    if isinstance(first.index, pd.RangeIndex) and text:
        head = first.iloc[:200, text].astype(str).fillna("").to_numpy().tolist()
        chosen = choose_id([names[column] for column in text], list(range(len(text))), head)
        ids = None if chosen is None else text.pop(chosen)
    annotations = []

    def blocks(frame: pd.DataFrame | None) -> Iterator[Values]:
        while frame is not None:
            index = frame.index if ids is None else pd.Index(frame.iloc[:, ids], name=names[ids])
            annotations.append(frame.iloc[:, text].set_axis(_text_index(index)))
            yield _floats(origin, frame.iloc[:, values], request.decimal)
            frame = next(rest, None)

    matrix = stack(blocks(first), len(values), request.scratch)
    features = pd.concat(annotations).set_axis(unique_names(names[column] for column in text), axis=1)
    samples = only_ids(roles.get_sample_ids())
    return Raw(
        origin,
        matrix,
        features,
        samples,
        roles.build_notes(),
        roles.unit,
        oriented=False,
        has_statistics=bool(roles.excluded),
    )


def from_frame(frame: pd.DataFrame, origin: str, request: Request) -> Raw:
    return _from_frames(origin, frame, iter(()), request)


def parquet_parts(path: Path) -> Iterator[pd.DataFrame]:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            rows, columns = file.metadata.num_rows, file.metadata.num_columns
            limits.check_shape(path, rows, columns)
            limits.check_expansion(path, path.stat().st_size, rows * columns)
            start = 0
            for batch in file.iter_batches(max(64, 2**24 // max(1, columns)), use_threads=False):
                frame = batch.to_pandas(use_threads=False)
                if isinstance(frame.index, pd.RangeIndex):
                    frame.index = pd.RangeIndex(start, start + len(frame))
                start += len(frame)
                yield frame
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise InputError(f"{path} cannot be read as Parquet ({error}). Write or copy it again.") from error


def read_parquet(path: Path, request: Request) -> Raw:
    parts = parquet_parts(path)
    return _from_frames(str(path), next(parts, pd.DataFrame()), parts, request)


def from_xarray(source: xr.Dataset | xr.DataArray, origin: str, request: Request) -> Raw:
    dataset = source.to_dataset(name="expression") if isinstance(source, xr.DataArray) else source
    matrices = [name for name, variable in dataset.data_vars.items() if variable.ndim == 2]
    name = "expression" if "expression" in matrices else matrices[0] if len(matrices) == 1 else None
    if name is None or dataset[name].dtype.kind not in "iuf":
        raise InputError(f"{origin} has no single matrix of numbers. Give it expression(feature, sample).")
    rows, columns = map(str, dataset[name].dims)
    if re.fullmatch("samples?|obs", rows.lower()) or re.fullmatch("features?|genes?", columns.lower()):
        rows, columns = columns, rows
    array = dataset[name].transpose(rows, columns).variable
    limits.check_shape(origin, *array.shape)
    blocks = (array[block].to_numpy().astype(np.float32) for block in row_blocks(array))
    values = stack(blocks, array.shape[1], request.scratch)
    stated = source.attrs.get("scale")
    return Raw(
        origin,
        values,
        from_coordinates(dataset, rows),
        from_coordinates(dataset, columns),
        stated_scale=stated if stated in ("log2", "log10", "ln", "standardised") else None,
    )


def is_anndata(source: object) -> bool:
    anndata = sys.modules.get("anndata")  # whoever has such an object has imported it
    return anndata is not None and isinstance(source, anndata.AnnData)


def from_anndata(data: Any, origin: str, request: Request) -> Raw:
    limits.check_shape(origin, *data.shape)
    matrix = data.X
    if matrix is None or 0 in data.shape:
        raise InputError(f"{origin} has no values in X. Copy the layer to analyse into X.")
    parts = (matrix[block] for block in row_blocks(data))
    blocks = (np.asarray(part.toarray() if hasattr(part, "toarray") else part, np.float32) for part in parts)
    values = transposed(stack(blocks, data.shape[1], request.scratch), request.scratch)
    stated = data.uns.get("cohortrank", {}).get("scale")
    if stated is None and "log1p" in data.uns:
        stated = {None: "ln", 2: "log2", 10: "log10"}.get(data.uns["log1p"].get("base"))
    features, samples = (table.set_axis(_text_index(table.index)) for table in (data.var, data.obs))
    return Raw(origin, values, features, samples, stated_scale=stated)


def import_anndata(path: Path) -> Any:
    try:
        import anndata
    except ImportError:
        raise InputError(
            f"{path}: AnnData files need the anndata package. Run: pip install anndata"
        ) from None
    return anndata


def read_h5ad(path: Path, request: Request) -> Raw:
    anndata = import_anndata(path)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about old layouts and repeated names, both handled
        try:
            data = anndata.read_h5ad(path, backed="r")
        except Exception as error:  # h5py and anndata share no error type
            raise InputError(
                f"{path} cannot be read as AnnData ({error}). Write or copy it again."
            ) from error
        try:
            return from_anndata(data, str(path), request)
        except (KeyError, OSError) as error:
            raise InputError(
                f"{path} has no readable X ({error}). Copy the layer to analyse into X."
            ) from error
        finally:
            data.file.close()
