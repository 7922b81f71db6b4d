"""A result as Python users hold it: a Dataset with tables, figures and a view for notebooks."""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from cohortrank.flows.analysis import analysis_module
from cohortrank.flows.staleness import read_marker
from cohortrank.report.page import plotly_figures, render_overview
from cohortrank.storage.errors import InputError
from cohortrank.storage.places import place_of
from cohortrank.storage.results import STORE, read_result


def tables_of(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    if "analysis" not in getattr(result, "attrs", {}):
        raise InputError("This is not the result of an analysis. For a folder, call open_result first.")
    return analysis_module(result.attrs["analysis"]).tables(result)


def figures_of(result: xr.Dataset) -> dict[str, Any]:
    return plotly_figures(result, tables_of(result))


class Result(xr.Dataset):  # type: ignore[no-untyped-call]
    __slots__ = ("_is_whole",)

    @classmethod
    def of(cls, dataset: xr.Dataset) -> Result:
        result = cls(dataset.data_vars, dataset.coords, dataset.attrs)
        result._is_whole = True
        return result

    def _repr_html_(self) -> str:
        # What is selected or computed from a result keeps its class, but the summary no longer describes it.
        if not hasattr(self, "_is_whole"):
            return super()._repr_html_()
        dataset = f"<details><summary>Dataset</summary>{super()._repr_html_()}</details>"
        return render_overview(self, tables_of(self)) + dataset


def open_stored_result(out: str | Path) -> Result:
    """The result in a directory or its result.zarr. The reason for any marker opens the summary."""
    path = place_of(out)
    result = read_result(path)
    if reason := read_marker(path.parent if path.name == STORE else path):
        warnings.warn(f"{out}: {reason}", stacklevel=3)
        result.attrs["summary"] = list(dict.fromkeys([reason, *result.attrs["summary"]]))
    return Result.of(result)
