"""Figures as plain Plotly specifications; building them through Plotly's classes is far slower."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from cohortrank.report.palette import DOTTED, GREY, INK, MARKED, PLAIN, SKY, Style

Trace = dict[str, Any]
Layout = dict[str, Any]
Group = tuple[str, Style, ArrayLike]
"""A name for the legend, a style, and a mask of the members."""
MOST_POINTS = 1500
"""Of more points than this in a series, those that others would hide are left out."""
MOST_NAMES = 70
"""On an axis in a notebook. A page goes by the room that it has."""
SHARE_AXIS = {"range": [-0.02, 1.02]}
_HOVER = "%{x:.3~r}, %{y:.3~r}"


@dataclass(frozen=True)
class Plot:
    """Traces may hold NumPy arrays and pandas Series.

    Every string is shown as text, except under the key `hovertemplate`: keep users' text out of that.
    The page shortens names that do not fit.
    """

    traces: Sequence[Trace]
    x_title: str = ""
    y_title: str = ""
    layout: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    plots: Plot | Mapping[str, Plot]
    """One plot, or several that the reader picks from by name."""
    wide: bool = False


def _series(x: ArrayLike, y: ArrayLike, name: str, mode: str) -> Trace:
    return {"type": "scatter", "mode": mode, "x": x, "y": y, "name": name, "showlegend": bool(name)}


def markers(x: ArrayLike, y: ArrayLike, name: str, style: Style, size: ArrayLike = 8) -> Trace:
    """As for every series: no name, no legend entry."""
    marker = {"color": style.colour, "symbol": style.symbol, "size": size, "opacity": 1, "line": {"width": 0}}
    return _series(x, y, name, "markers") | {"marker": marker}


def points(x: ArrayLike, y: ArrayLike, labels: ArrayLike, name: str, style: Style, size: float = 5) -> Trace:
    """A scatter with a label on each point, which draws quickly for any number of genes."""
    x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    shown = _visible(x, y)
    return markers(x[shown], y[shown], name, style, size) | {
        "text": np.asarray(labels, dtype=object)[shown],
        "opacity": 0.85,
        "hovertemplate": f"%{{text}}<br>{_HOVER}<extra></extra>",
    }


def point_groups(
    x: ArrayLike,
    y: ArrayLike,
    labels: ArrayLike,
    groups: Iterable[Group],
    size: float = 5,
) -> list[Trace]:
    """A scatter for each group that has points."""
    x, y, labels = np.asarray(x), np.asarray(y), np.asarray(labels, dtype=object)
    masks = [(name, style, np.asarray(mask, dtype=bool)) for name, style, mask in groups]
    return [points(x[own], y[own], labels[own], name, style, size) for name, style, own in masks if own.any()]


def line(x: ArrayLike, y: ArrayLike, name: str, style: Style, **stroke: Any) -> Trace:
    """`stroke` is more of Plotly's line style, such as `width=1` or `shape="hv"`."""
    return _series(x, y, name, "lines") | {
        "line": {"color": style.colour, "dash": style.dash, "width": 2, **stroke},
        "hovertemplate": _HOVER + "<extra></extra>" * (not name),
    }


def guide(x: ArrayLike, y: ArrayLike, style: Style = DOTTED) -> Trace:
    """A thin line to judge the data by."""
    return line(x, y, "", style, width=1) | {"hoverinfo": "skip", "hovertemplate": None}


def ticks(x: ArrayLike, y: ArrayLike, style: Style) -> Trace:
    marker = {"symbol": "line-ns-open", "color": style.colour, "size": 8}
    return _series(x, y, "", "markers") | {"marker": marker, "hoverinfo": "x"}


def columns(x: ArrayLike, y: ArrayLike, name: str, style: Style) -> Trace:
    """Upright bars."""
    bars = {"type": "bar", "x": x, "y": y, "name": name, "showlegend": bool(name)}
    return bars | {"marker": {"color": style.colour}, "hovertemplate": "%{x}: %{y:.4~r}<extra></extra>"}


def interval(middle: ArrayLike, low: ArrayLike, high: ArrayLike, style: Style) -> dict[str, Any]:
    """For a trace's `error_x` or `error_y`."""
    reach = {"array": np.subtract(high, middle), "arrayminus": np.subtract(middle, low)}
    return reach | {"color": style.colour, "thickness": 1.2, "width": 0}


def rule(axis: str, value: float, style: Style = DOTTED) -> dict[str, Any]:
    """A line across the plot where `axis`, x or y, has this value; for a layout's `shapes`."""
    other = "y" if axis == "x" else "x"
    ends = {f"{axis}0": value, f"{axis}1": value, f"{other}0": 0, f"{other}1": 1, f"{other}ref": "paper"}
    return {"type": "line", "line": {"color": style.colour, "dash": style.dash, "width": 1.5}, **ends}


def log_axis(values: ArrayLike) -> Layout:
    """Ticks at 1, 2 and 5, or at powers of ten, as the values' span allows. A short span stays linear."""
    logs = np.log10(np.asarray(values, dtype=float))
    span = np.ptp(logs[np.isfinite(logs)]) if np.isfinite(logs).any() else 0
    steps = {"dtick": 1 if span > 2.5 else "D2", "minorloglabels": "complete", "exponentformat": "none"}
    return {"type": "log", **steps} if span >= 1 else {}


def named_axis(names: Iterable[object], downwards: bool = False) -> Layout:
    """Names at 0, 1, 2 … They may repeat, and the page hides them if they would overlap."""
    text = [str(name) for name in names]
    ends = [-0.5, len(text) - 0.5]
    return {
        "tickvals": range(len(text)),
        "ticktext": text,
        "showticklabels": len(text) <= MOST_NAMES,
        "tickfont": {"size": 11},
        "range": ends[::-1] if downwards else ends,
        "ticks": "",
        "ticklabelstandoff": 4,
        "showgrid": False,
        "zeroline": False,
    }


def rows(names: Iterable[object], pixels: float = 16) -> Layout:
    """The layout of a plot with a row for each name, the first on top, and tall enough for them."""
    axis = named_axis(names, downwards=True)
    count = len(axis["ticktext"])
    return {"yaxis": axis, "height": int(np.clip(90 + pixels * count, min(400, 130 + 45 * count), 1000))}


def row_markers(
    values: ArrayLike, places: ArrayLike, labels: ArrayLike, name: str, style: Style, size: ArrayLike = 8
) -> Trace:
    """Markers for a layout of `rows`."""
    hover = {"text": labels, "hovertemplate": "%{text}<br>%{x:.4~r}" + "<extra></extra>" * (not name)}
    return markers(values, places, name, style, size) | hover


def ranked_bars(
    names: ArrayLike,
    values: ArrayLike,
    title: str,
    groups: Iterable[Group] = (("", PLAIN, True),),
    **layout: Any,
) -> Plot:
    """Horizontal bars, the first on top."""
    names, values, traces = np.asarray(names, dtype=object), np.asarray(values), []
    for name, style, mask in groups:
        if len(own := np.flatnonzero(np.broadcast_to(mask, len(names)))):
            hover = {"hovertext": names[own], "hovertemplate": "%{hovertext}<br>%{x:.3~r}<extra></extra>"}
            traces.append(columns(values[own], own, name, style) | hover | {"orientation": "h", "width": 0.7})
    return Plot(traces, title, layout=rows(names) | {"barmode": "overlay"} | layout)


def outlier_groups(is_outlier: ArrayLike) -> list[Group]:
    return [("", PLAIN, np.logical_not(is_outlier)), ("outlier", MARKED, is_outlier)]


def matrix(cells: pd.DataFrame, x_title: str, y_title: str, digits: str, **scale: float) -> Plot:
    """A table of shaded numbers. `digits` is a d3 format; `scale` takes `zmin` and `zmax`."""
    trace = {
        "type": "heatmap",
        "z": cells.to_numpy(float),
        "colorscale": [(0, "#FFFFFF"), (1, SKY)],
        "showscale": False,
        "texttemplate": f"%{{z:{digits}}}",
        "textfont": {"color": INK},
        "hoverongaps": False,
        "hovertemplate": f"%{{y}} → %{{x}}: %{{z:{digits}}}<extra></extra>",
        **scale,
    }
    frame = {"showline": True, "mirror": True, "linecolor": GREY}
    axes = {"xaxis": named_axis(cells.columns) | frame, "yaxis": named_axis(cells.index, True) | frame}
    return Plot([trace], x_title, y_title, axes | {"height": min(700, 340 + 16 * len(cells))})


def _visible(x: NDArray[Any], y: NDArray[Any], cells: int = 130) -> NDArray[np.intp]:
    finite = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(finite) <= MOST_POINTS:
        return finite
    column, row = (
        ((axis - axis.min()) / (np.ptp(axis) or 1) * (cells - 1)).astype(int)
        for axis in (x[finite], y[finite])
    )
    return finite[np.sort(np.unique(column * cells + row, return_index=True)[1])]
