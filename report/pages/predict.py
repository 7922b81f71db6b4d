"""The report of `predict`."""

from collections.abc import Mapping

import pandas as pd
import xarray as xr

from cohortrank.report.figures import Figure, Plot, point_groups
from cohortrank.report.glossary import Table
from cohortrank.report.palette import Style, rising_styles, style
from cohortrank.report.prediction import COLUMNS, survival_curves

TABLES = {
    "predictions": Table(
        "The saved model's call on each sample.",
        COLUMNS
        | {
            "genes_measured": "The share of the model's genes that the sample has.",
            "distance": "Its median distance from the training means, in standard deviations; 0.7 is usual.",
        },
    ),
    "tests": Table(
        "Whether the predicted risk groups differ in outcome.",
        COLUMNS
        | {
            "patients": "With a risk and an outcome.",
            "events": "Among them.",
            "p": "Of the log-rank, by χ².",
        },
    ),
    "curves": Table("The Kaplan-Meier curves.", COLUMNS),
}


def figures(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> list[Figure]:
    table, names = tables["predictions"], result["class"].values
    if "percentile" in table:
        risks = _in_order(table, "group", "percentile", rising_styles(names))
        found = [Figure("Risk", "Each sample's place among the patients that trained the model.", risks)]
        if "curves" in tables:
            curves = survival_curves(tables["curves"], rising_styles(names), result.attrs["options"]["time"])
            found.insert(
                0, Figure("Kaplan-Meier curves", "With 95% intervals. Ticks mark censoring.", curves)
            )
        return found
    styles = {name: style(place) for place, name in enumerate(names)}
    plots = {
        str(name): _in_order(own, "predicted", "margin", styles)
        for name, own in table.groupby("classifier", sort=False)
    }
    caption = "How far the predicted class leads the runner-up. Near zero is a close call."
    return [Figure("Predictions", caption, plots)]


def _in_order(rows: pd.DataFrame, call: str, height: str, styles: Mapping[str, Style]) -> Plot:
    rows = rows.sort_values(height, ignore_index=True)
    groups = [(name, look, rows[call] == name) for name, look in styles.items()]
    traces = point_groups(rows.index + 1, rows[height], rows["sample"], groups, 8)
    return Plot(
        traces, f"Samples, in order of {height}", height.capitalize(), {"yaxis": {"rangemode": "tozero"}}
    )
