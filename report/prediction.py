"""Figures and column meanings that the analyses which train models share."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from cohortrank.report.figures import (
    SHARE_AXIS,
    Figure,
    Plot,
    interval,
    line,
    ranked_bars,
    row_markers,
    rows,
    rule,
    ticks,
)
from cohortrank.report.genewise import short_names
from cohortrank.report.palette import Style

MOST_GENES_SHOWN = 20
COLUMNS = {
    "accuracy": "The share of samples predicted rightly.",
    "balanced_accuracy": "The mean of that share over the classes, so that each class counts alike.",
    "chosen": "What tuning, or auto, settled on.",
    "actual": "The sample's known class.",
    "predicted": "The class predicted.",
    "correct": "Whether the prediction is right.",
    "share_correct": "The share of repeats in which it is right.",
    "margin": "How far the predicted class leads the runner-up, on the classifier's own scale.",
    "probability": "The posterior probability of the predicted class, for classifiers that give one.",
    "unclassified": "Whether that probability is under 0.8, for bayes-ccp.",
    "percentile": "The place of the patient's risk among the training patients; 100 is highest.",
    "group": "The risk group.",
    "time": "Time to the event or to the last follow-up.",
    "log_rank": "The log-rank statistic of the groups.",
    "c_index": "Harrell's share of pairs of patients put in the right order; 0.5 is chance.",
    "hazard_ratio": "Of the highest group to the lowest.",
    "at_risk": "Patients still followed just before this time.",
    "events": "Events at this time.",
    "censored": "Patients whose follow-up ends at it.",
    "survival": "The estimated share without an event.",
}


def stability(genes: pd.DataFrame | Mapping[str, pd.DataFrame]) -> Figure:
    """The share of folds that chose each leading gene, for one table or a choice of them."""

    def bars(table: pd.DataFrame) -> Plot:
        best = table.head(MOST_GENES_SHOWN)
        return ranked_bars(short_names(best), best["frequency"], "Share of folds", xaxis={"range": [0, 1.02]})

    tables = {"": genes} if isinstance(genes, pd.DataFrame) else genes
    caption = (
        "How often each leading gene was chosen. One that few folds choose owes its place to few samples."
    )
    return Figure("Stability of the genes", caption, {name: bars(own) for name, own in tables.items()})


def accuracies(
    table: pd.DataFrame,
    measure: str,
    row: str,
    series: str,
    styles: Mapping[str, Style],
    chance: float | None,
) -> Plot:
    """A measure with its 95% interval, in a row for each value of the column `row`."""
    places, names = pd.factorize(table[row])
    traces = []
    for index, (name, style) in enumerate(styles.items()):
        chosen = (table[series] == name).to_numpy()
        own, shift = table[chosen], (index + 1) / (len(styles) + 1) - 0.5
        whiskers = interval(own[measure], own[f"{measure}_low"], own[f"{measure}_high"], style)
        dots = row_markers(own[measure], places[chosen] + 0.85 * shift, own[row], name, style)
        traces.append(dots | {"error_x": whiskers})
    layout = rows(names, 12 + 7 * len(styles)) | {"xaxis": SHARE_AXIS}
    bands = [
        {"type": "rect", "xref": "paper", "x0": 0, "x1": 1, "y0": place - 0.5, "y1": place + 0.5}
        | {"layer": "below", "fillcolor": "rgba(28,37,48,0.04)", "line": {"width": 0}}
        for place in np.arange(0, len(names), 2)
    ]
    shapes = bands if chance is None else [*bands, rule("x", chance)]
    return Plot(traces, measure.replace("_", " ").capitalize(), layout=layout | {"shapes": shapes})


def survival_curves(table: pd.DataFrame, styles: Mapping[str, Style], time: str | Sequence[str]) -> Plot:
    """`time` names the column or columns of times."""
    axis_title = time if isinstance(time, str) else " or ".join(time)
    bands, curves = [], []
    for group, own in table.groupby("group", sort=False):
        name = f"{group} risk ({own['events'].sum()} events in {own['at_risk'].iloc[0]})"
        look, censored, times = styles[str(group)], own[own["censored"] > 0], np.r_[0, own["time"]]
        low, high = (
            line(times, np.r_[1, own[end]], "", look, shape="hv", width=0)
            for end in ("survival_low", "survival_high")
        )
        red, green, blue = bytes.fromhex(look.colour[1:])
        bands += [low, high | {"fill": "tonexty", "fillcolor": f"rgba({red},{green},{blue},0.1)"}]
        curves.append(line(times, np.r_[1, own["survival"]], name, look, shape="hv"))
        curves.append(ticks(censored["time"], censored["survival"], look))
    return Plot([*bands, *curves], axis_title, "Share without an event", {"yaxis": SHARE_AXIS})
