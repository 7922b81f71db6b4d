"""Annotated heat maps and dendrograms. A tree is a SciPy linkage matrix."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from cohortrank.report.figures import MOST_NAMES, Layout, Plot, Trace, guide, markers, named_axis
from cohortrank.report.palette import GUIDE, INK, PALETTE, Style

COLOURS = {
    "blue-red": ("#2166AC", "#F7F7F7", "#B2182B"),
    "green-red": ("#00E000", "#000000", "#FF0000"),
    "blue-yellow": ("#2FA0FF", "#000000", "#FFF000"),
    "grey": ("#FFFFFF", "#909090", "#000000"),
}
SHADES = ("#EEF1F4", GUIDE, INK)
STRIP, TREE = 16, 90
"""Heights in pixels."""


def _leaf_order(tree: NDArray[Any] | None, leaves: int) -> NDArray[np.intp]:
    if tree is None:
        return np.arange(leaves)
    from scipy.cluster.hierarchy import leaves_list

    return np.asarray(leaves_list(tree), np.intp)


def _dendrogram(tree: NDArray[Any], sideways: bool = False) -> Trace:
    """Leaves lie at 0, 1, 2 … in the tree's order."""
    leaves = len(tree) + 1
    places = np.argsort(_leaf_order(tree, leaves)).astype(float).tolist()
    heights, along, up = [0.0] * leaves, [], []
    for (left, right), height in zip(tree[:, :2].astype(int), tree[:, 2], strict=True):
        along += [places[left], places[left], places[right], places[right], np.nan]
        up += [heights[left], height, height, heights[right], np.nan]
        places.append((places[left] + places[right]) / 2)
        heights.append(height)
    x, y = (up, along) if sideways else (along, up)
    return guide(np.array(x), np.array(y), Style("#4A5561"))


def heat_map(
    values: pd.DataFrame,
    annotations: Mapping[str, ArrayLike],
    unit: str,
    row_tree: NDArray[Any] | None = None,
    column_tree: NDArray[Any] | None = None,
    colours: str = "blue-red",
) -> Plot:
    """Values about zero, labelled by the frame's index and columns, with a strip for each column annotation.

    Give everything in its original order: the trees rearrange it. A few hundred rows draw quickly.
    """
    rows, columns = _leaf_order(row_tree, len(values)), _leaf_order(column_tree, values.shape[1])
    shown = values.to_numpy(float)[np.ix_(rows, columns)]
    limit = float(np.percentile(np.abs(np.nan_to_num(shown)), 98)) or 1.0
    cells = {
        "type": "heatmap",
        "z": shown.round(2),
        "zmin": -limit,
        "zmax": limit,
        "colorscale": _scale(COLOURS[colours]),
        "colorbar": _colour_bar(unit),
        "hoverongaps": False,
        "hovertemplate": "%{y}<br>%{x}: %{z}<extra></extra>",
    }
    body = max(160, 14 * len(rows)) if len(rows) <= MOST_NAMES else 720
    height = body + STRIP * len(annotations) + (0 if column_tree is None else TREE)
    traces: list[Trace] = [cells]
    layout: dict[str, Any] = {
        "height": height + 200,
        "xaxis": {**named_axis(values.columns[columns]), "domain": [0 if row_tree is None else 0.1, 1]},
        "yaxis": {
            **named_axis(values.index[rows], True),
            "domain": [0, (body - 3) / height],
            "side": "right",
        },
        "margin": {"t": 10, "r": 90, "b": 44, "l": 12},
        "updatemenus": [_colour_menu(colours)],
    }
    if np.isnan(shown).any():
        traces.append(_key("missing", GUIDE))
        whole = {"xref": "x domain", "yref": "y domain", "x0": 0, "x1": 1, "y0": 0, "y1": 1}
        layout["shapes"] = [
            whole | {"type": "rect", "layer": "below", "fillcolor": GUIDE, "line": {"width": 0}}
        ]
    if row_tree is not None:
        traces.append({**_dendrogram(row_tree, sideways=True), "xaxis": "x2"})
        layout["xaxis2"] = {"domain": [0, 0.098], "autorange": "reversed", "visible": False}
    if column_tree is not None:
        traces.append({**_dendrogram(column_tree), "yaxis": "y2"})
        layout["yaxis2"] = {"domain": [1 - TREE / height, 1], "visible": False}
    first_colour = 0
    for place, (name, labels) in enumerate(annotations.items()):
        strip, keys = _strip(name, pd.Series(np.asarray(labels)[columns]), first_colour)
        traces += [{**strip, "yaxis": f"y{place + 3}"}, *keys]
        first_colour += len(keys)
        bottom = body + STRIP * place
        domain = [bottom / height, (bottom + STRIP - 2) / height]
        layout[f"yaxis{place + 3}"] = named_axis([name]) | {
            "domain": domain,
            "side": "right",
            "automargin": True,
        }
    return Plot(traces, layout=layout)


def _scale(colours: tuple[str, str, str]) -> list[tuple[float, str]]:
    return list(zip((0.0, 0.5, 1.0), colours, strict=True))


def _colour_bar(unit: str) -> Layout:
    size = {"orientation": "h", "thickness": 8, "len": 190, "lenmode": "pixels", "outlinewidth": 0}
    place = {"x": 0, "xanchor": "left", "y": 0, "yref": "container", "yanchor": "bottom", "ypad": 4}
    return size | place | {"ticksuffix": f" {unit}", "showticksuffix": "last", "tickangle": 0, "nticks": 4}


def _colour_menu(chosen: str) -> Layout:
    buttons = [
        {"label": name, "method": "restyle", "args": [{"colorscale": [_scale(colours)]}, [0]]}
        for name, colours in COLOURS.items()
    ]
    corner = {"x": 1, "xanchor": "left", "y": 0, "yanchor": "top", "pad": {"l": 6, "t": 10}}
    look = {"direction": "up", "font": {"size": 10}, "bgcolor": "white"}
    return corner | look | {"buttons": buttons, "active": list(COLOURS).index(chosen)}


def _strip(name: str, labels: pd.Series, first_colour: int) -> tuple[Trace, list[Trace]]:
    """The strip and its legend entries. Many levels are shaded in their order, and the ends are named."""
    labels = labels.mask(labels == "")
    numbers = pd.to_numeric(labels, errors="coerce")
    codes, levels = pd.factorize(numbers if numbers.count() == labels.count() else labels, sort=True)
    names = [f"{level:g}" if isinstance(level, float) else str(level) for level in levels]
    if len(levels) > len(PALETTE):
        stops, keys = _scale(SHADES), [(f"from {names[0]}", SHADES[0]), (f"to {names[-1]}", SHADES[-1])]
    else:
        fills = [PALETTE[(first_colour + level) % len(PALETTE)] for level in range(len(levels))]
        stops = [((level + side) / len(levels), fill) for level, fill in enumerate(fills) for side in (0, 1)]
        keys = list(zip(names, fills, strict=True))
    strip = {
        "type": "heatmap",
        "z": [np.where(codes < 0, np.nan, codes)],
        "text": [np.array([*names, ""], dtype=object)[codes]],
        "zmin": -0.5,
        "zmax": len(levels) - 0.5,
        "colorscale": stops or _scale(SHADES),
        "showscale": False,
        "hovertemplate": "%{x}<br>%{y}: %{text}<extra></extra>",
    }
    return strip, [_key(f"{name}: {key}", fill) for key, fill in keys]


def _key(name: str, fill: str) -> Trace:
    """An entry in the legend, with nothing in the plot."""
    return markers([np.nan], [np.nan], name, Style(fill, "square"), 11)
