"""Cohorts in other programs' formats."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from xopen import xopen

from cohortrank.storage.annotations import as_text, unique_names
from cohortrank.storage.matrix import Values
from cohortrank.storage.readers.objects import import_anndata
from cohortrank.storage.spreadsheets import inert


def _cells(column: pd.Series) -> list[str]:
    return inert(as_text(column).fillna("na")).tolist()


def _value_lines(block: Values) -> list[str]:
    """The shortest text that reads back as the same float32, with empty cells for missing values."""
    import pyarrow as pa
    from pyarrow import compute

    cells = pa.array(block.ravel(), from_pandas=True).cast(pa.string()).fill_null("")
    rows = pa.ListArray.from_arrays(pa.array(np.arange(len(block) + 1, dtype="i4") * block.shape[1]), cells)
    return list(compute.binary_join(rows, "\t").to_pylist())


def write_gct(
    path: Path,
    blocks: Iterable[Values],
    samples: pd.DataFrame,
    features: pd.DataFrame,
    *,
    annotated: bool,
    packed: bool,
) -> None:
    """GCT 1.3 with every annotation; or, unless `annotated`, GCT 1.2 with the symbol as description."""
    if annotated:
        head = ["#1.3", f"{len(features)}\t{len(samples)}\t{features.shape[1]}\t{samples.shape[1]}"]
    else:
        head = ["#1.2", f"{len(features)}\t{len(samples)}"]
        features, samples = (
            features.reindex(columns=["symbol"]).set_axis(["Description"], axis=1),
            samples[[]],
        )
    head.append(
        "\t".join(_cells(pd.Series(["id" if annotated else "NAME", *features.columns, *samples.index])))
    )
    for name, column in zip(_cells(samples.columns.to_series()), samples.columns, strict=True):
        head.append("\t".join([name, *["na"] * features.shape[1], *_cells(samples[column])]))
    labels = zip(
        _cells(features.index.to_series()), *(_cells(column) for _, column in features.items()), strict=True
    )
    with xopen(path, "wt", 4, threads=0, newline="", format="gz" if packed else None) as file:
        file.write("\n".join(head) + "\n")
        for block in blocks:
            file.writelines("\t".join([*next(labels), line]) + "\n" for line in _value_lines(block))


def _for_anndata(table: pd.DataFrame) -> pd.DataFrame:
    """HDF5 takes a slash for a path, and missing text only as a category."""
    names = unique_names(["_index", *(name.replace("/", "_") for name in table.columns)])[1:]
    columns = {
        name: column.to_numpy() if column.dtype.kind in "if" else _categories(column)
        for name, (_, column) in zip(names, table.items(), strict=True)
    }
    return pd.DataFrame(columns, pd.Index(table.index.to_numpy(object), dtype=object))


def _categories(column: pd.Series) -> pd.Categorical:
    codes, labels = pd.factorize(column, sort=True)
    return pd.Categorical.from_codes(codes, pd.Index(labels.to_numpy(object), dtype=object))


def write_h5ad(
    path: Path, blocks: Iterable[Values], samples: pd.DataFrame, features: pd.DataFrame, scale: str
) -> None:
    anndata = import_anndata(path)
    values, start = np.empty((len(samples), len(features)), np.float32), 0
    for block in blocks:
        values[:, start : start + len(block)] = block.T
        start += len(block)
    data = anndata.AnnData(
        values, _for_anndata(samples), _for_anndata(features), {"cohortrank": {"scale": scale}}
    )
    data.write_h5ad(path)
