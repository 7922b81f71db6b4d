"""Figures and tables as the JSON that a page's scripts draw."""

import base64
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortrank.report.figures import Figure, Plot
from cohortrank.report.palette import INK
from cohortrank.report.text import for_plotly

MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 100_000, 250, 2_000_000
"""A larger table is cut in the page; its file has everything."""
MOST_LEGEND_ENTRIES = 40
_AXIS = {"automargin": True, "gridcolor": "#eef1f4", "zerolinecolor": "#dde2e8"}
_LAYOUT = {
    "height": 400,
    "margin": {"t": 10, "r": 12, "b": 44, "l": 12},
    "font": {"family": "Arial, Helvetica, sans-serif", "size": 12, "color": INK},
    "legend": {"orientation": "h", "traceorder": "normal", "maxheight": 900}
    | {"xref": "container", "yref": "container", "x": 0, "y": 1, "yanchor": "top"},
    "hovermode": "closest",
    "hoverlabel": {"namelength": -1},
    "plot_bgcolor": "white",
}


def figure_data(figure: Figure) -> list[dict[str, Any]]:
    """Each of the figure's plots as Plotly's `data` and `layout`, with its name."""
    plots = {"": figure.plots} if isinstance(figure.plots, Plot) else figure.plots
    return [
        {"name": name, "data": _plain(plot.traces), "layout": _plain(_layout(plot))}
        for name, plot in plots.items()
    ]


def _layout(plot: Plot) -> dict[str, Any]:
    axes = {
        axis: {"title": {"text": title, "standoff": 8, "font": {"size": 13}}, **_AXIS}
        | plot.layout.get(axis, {})
        for axis, title in (("xaxis", plot.x_title), ("yaxis", plot.y_title))
    }
    entries = sum(trace.get("showlegend", False) for trace in plot.traces)
    return {**_LAYOUT, "showlegend": 0 < entries <= MOST_LEGEND_ENTRIES, **plot.layout, **axes}


def _plain(value: Any) -> Any:
    """JSON's own types, with labels escaped."""
    if isinstance(value, str):
        return for_plotly(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, Mapping):
        return {key: item if key == "hovertemplate" else _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    array = np.asarray(value)
    if array.dtype.kind == "f":
        return _rounded(array.astype(float))
    return array.tolist() if array.dtype.kind in "iub" else _plain(array.tolist())


def _rounded(array: NDArray[Any]) -> Any:
    """To six digits of the largest value, which is more than a figure can show."""
    finite = np.isfinite(array)
    largest = np.abs(array[finite]).max(initial=1e-12)
    cells = np.asarray(array.round(5 - math.floor(math.log10(largest)))).astype(object)
    cells[~finite] = None
    return cells.tolist()


def shown_part(table: pd.DataFrame) -> pd.DataFrame:
    width = min(table.shape[1], MOST_COLUMNS)
    return table.iloc[: min(MOST_ROWS, MOST_CELLS // width), :width]


def table_data(table: pd.DataFrame) -> list[dict[str, Any]]:
    return [_column_data(column) for _, column in table.items()]


def _column_data(column: pd.Series) -> dict[str, Any]:
    """Numbers travel as bytes: writing them out in digits would be most of a report's time."""
    if column.dtype.kind not in "iuf":
        return {"text": column.to_numpy(object, na_value="").tolist()}
    values = column.to_numpy(float, na_value=np.nan)
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    width = 4 if ((sizes > 1e-37) & (sizes < 1e6)).all() else 8
    return {"bytes": width, "numbers": base64.b64encode(values.astype(f"<f{width}").tobytes()).decode()}
