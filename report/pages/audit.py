"""The report of `audit`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.report.figures import Figure, Plot, named_axis, outlier_groups, point_groups, points
from cohortrank.report.glossary import Table
from cohortrank.report.palette import INK, MUTED, PLAIN, style

MOST_BOXES = 200
MOST_CLASSES = 24
TABLES = {
    "findings": Table(
        "What the checks found, the gravest first.",
        {
            "severity": "A problem spoils an analysis; a warning may; info only describes.",
            "check": "The check that raised it.",
            "finding": "What was found, and what to do.",
            "other_*": "The other half of a pair of samples.",
            "value": "The number that the check went by, as the finding quotes it.",
        },
    ),
    "profiles": Table(
        "Each sample's distribution of values.",
        {
            "class": "The sample's class.",
            "outlier": "Whether it lies unusually far from the cohort's median profile.",
            "distance": "That distance, as a multiple of the typical sample's.",
            "missing": "The share of its values that are missing.",
            "p[0-9]*": "Percentiles of its values.",
            "pc?": "Its place on the first two principal components.",
        },
    ),
}


def figures(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> list[Figure]:
    cohorts = {str(name): rows for name, rows in tables["profiles"].groupby("cohort", sort=False)}
    explained = dict(zip(cohorts, result["explained"].to_numpy(), strict=True))
    thinned = f" Of over {MOST_BOXES} samples, the outliers and an even spread of the others are drawn."
    return [
        Figure(
            "Distribution of each sample",
            "Quartiles, with whiskers at 5% and 95%."
            + thinned * (max(map(len, cohorts.values())) > MOST_BOXES),
            {name: _boxes(rows) for name, rows in cohorts.items()},
            wide=True,
        ),
        Figure(
            "Principal components",
            "Groups that do not follow the classes may be batches.",
            {name: _components(rows, explained[name]) for name, rows in cohorts.items()},
        ),
        Figure(
            "Distance from the median profile",
            "As a multiple of the typical sample's distance.",
            {name: _distances(rows) for name, rows in cohorts.items()},
        ),
    ]


def _boxes(rows: pd.DataFrame) -> Plot:
    rows = rows[rows["outlier"] | (np.arange(len(rows)) % -(-len(rows) // MOST_BOXES) == 0)]
    parts = {"lowerfence": "p5", "q1": "p25", "median": "p50", "q3": "p75", "upperfence": "p95"}
    traces = [
        {"type": "box", "name": name, "showlegend": bool(name), "x": own, "width": 0.6}
        | {"line": {"color": look.colour, "width": 1}, "hoverinfo": "skip"}
        | {part: rows[column].iloc[own] for part, column in parts.items()}
        for name, look, mask in outlier_groups(rows["outlier"])
        if len(own := np.flatnonzero(mask))
    ]
    # A box's own hover would call the whiskers the minimum and maximum.
    medians = points(np.arange(len(rows)), rows["p50"], rows["sample"], "", PLAIN)
    traces.append(medians | {"opacity": 0, "hovertemplate": "%{text}<br>median %{y:.3~r}<extra></extra>"})
    return Plot(traces, "Samples", "Expression", {"xaxis": named_axis(rows["sample"]), "hovermode": "x"})


def _components(rows: pd.DataFrame, explained: np.ndarray) -> Plot:
    classes = sorted(set(rows["class"]) - {""})
    if 0 < len(classes) <= MOST_CLASSES:
        groups = [(name, style(index), rows["class"] == name) for index, name in enumerate(classes)]
        groups.insert(0, ("unknown", MUTED, rows["class"] == ""))
    else:
        groups = [("", PLAIN, rows["class"].notna())]
    traces = point_groups(rows["pc1"], rows["pc2"], rows["sample"], groups, 8)
    if len(far := rows[rows["outlier"]]):
        ring = {"symbol": "circle-open", "color": INK, "size": 15}
        traces.append(points(far["pc1"], far["pc2"], far["sample"], "outlier", PLAIN) | {"marker": ring})
    x_title, y_title = (f"PC{axis + 1} ({explained[axis]:.0%} of variance)" for axis in (0, 1))
    return Plot(traces, x_title, y_title)


def _distances(rows: pd.DataFrame) -> Plot:
    places = np.arange(len(rows)) + 1
    traces = point_groups(places, rows["distance"], rows["sample"], outlier_groups(rows["outlier"]), 7)
    return Plot(traces, "Sample, in the cohort's order", "Distance")
