"""The report of `rank`."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from cohortrank.report.figures import (
    SHARE_AXIS,
    Figure,
    Group,
    Plot,
    guide,
    interval,
    line,
    log_axis,
    markers,
    named_axis,
    point_groups,
    points,
    ranked_bars,
    rule,
)
from cohortrank.report.glossary import Table
from cohortrank.report.palette import MARKED, MUTED, PLAIN, style

MOST_SETS = 60
GENES_DRAWN = 40
MOST_PANELS = 60
FEWEST_TIMES = 5
_COLUMNS = {
    "guide": "Whether the gene is one of the known members that guided the ranking.",
    "rank_in_*": "Its rank in the cohort or condition named.",
    "size": "The members listed.",
    "guides": "Those of them that were measured.",
    "genes": "The genes ranked.",
    "coherence": "The AUROC of the guides, each scored without itself; 0.5 is chance.",
    "random_coherence": "The same for random sets of like size and variance.",
    "p": "Of the coherence, against those random sets.",
    "selected_genes": "How many new genes are selected for it.",
    "studies": "How many cohorts ranked it.",
    "active_studies": "In how many the set has p ≤ 0.05.",
    "active": "Whether p ≤ 0.05.",
    "weight": "The cohort's share in the joint ranking.",
    "weight_*": "The named objective's part in the blend.",
    "skipped_replicates": "Bootstrap replicates that could not be used.",
}
TABLES = {
    "ranking": Table(
        "Genes in order of how well they belong with the guides.",
        _COLUMNS
        | dict.fromkeys(["rank_low", "rank_high"], "The range that holds 90% of the replicates' ranks.")
        | {
            "rank": "1 is best. A guide is ranked only by replicates that left it out.",
            "score": "What the genes are ranked by; higher is better.",
            "selected": "Whether it is a new gene within --fdr and any --shortlist, in a set with q ≤ 0.05.",
            "top_frequency": "The fraction of replicates that put it among the best 100, or --shortlist.",
            "fdr": "The expected fraction of the new genes down to here that are uncorrelated with the "
            "guides. It does not measure membership.",
            "recall": "The fraction of the out-of-bag guides that rank here or better.",
            "enrichment": "Recall, as a multiple of a random order's.",
            "member_fraction": "The estimated fraction of members among the new genes down to here.",
        },
    ),
    "sets": Table("Whether each set carries signal. Without it, a ranking means little.", _COLUMNS),
    "cohorts": Table("Each set in each cohort.", _COLUMNS),
    "conditions": Table(
        "Whether a gene's part in the pathway differs between conditions.",
        _COLUMNS
        | {
            "statistic": "How much its participation differs.",
            "p": "From the gene's own relabellings.",
            "q": "The false discovery rate, from the relabellings of all genes.",
            "participation_in_*": "Its correlation with the pathway's activity in the condition named.",
        },
    ),
    "validation": Table(
        "How well each method finds members that were hidden from it.",
        {
            "method": "The way of ranking.",
            "auroc": "The area under the ROC curve; 0.5 is chance.",
            "average_precision": "The mean precision at the hidden members.",
            "precision_over_chance": "That, as a multiple of a random order's.",
        },
    ),
    "activity": Table(
        "Each sample's activity along each set's component.",
        {"*": "A set's activity, in standard deviations, or an annotation given with the cohort."},
    ),
}


def figures(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> list[Figure]:
    sets = tables["sets"]
    drawn = {name: result.sel(set=name) for name in sets["set"].head(MOST_SETS)}
    limit = f" The list offers the first {MOST_SETS} sets." if len(sets) > MOST_SETS else ""

    def each_set(plot: Callable[[xr.Dataset], Plot]) -> dict[str, Plot]:
        return {name: plot(ranked) for name, ranked in drawn.items()}

    def each_cohort(plot: Callable[[xr.Dataset, str], Plot]) -> dict[str, Plot]:
        cohorts = result["cohort"].to_numpy()
        return {
            name if len(cohorts) == 1 else f"{cohort} · {name}": plot(ranked, cohort)
            for name, ranked in list(drawn.items())[: max(1, MOST_PANELS // len(cohorts))]
            for cohort in cohorts
        }

    made = [
        Figure(
            "Best genes",
            "Each gene's rank, with the range that holds 90% of the replicates. A guide gene is ranked only "
            f"by replicates that left it out.{limit}",
            each_set(_best_genes),
            wide=True,
        ),
        Figure(
            "Where the guides fall",
            "Unknown members should turn up about as early as these left-out guides. The dotted curve is "
            "chance.",
            each_set(_guides_found),
        ),
        Figure(
            "Activity of each sample",
            "Along the set's coordinative component, in standard deviations; most guides rise with it.",
            each_cohort(_activity),
        ),
    ]
    if len(sets) > 1:
        made.append(
            Figure("Coherence of the sets", "The AUROC of left-out guides; 0.5 is chance.", _sets(sets))
        )
    if result.sizes["cohort"] > 1:
        caption = "A cohort's weight in the ranking grows with its coherence. The dotted line is chance."
        made.append(Figure("Coherence in each cohort", caption, each_set(_cohorts)))
    if "condition" in result.dims:
        caption = (
            "Each gene's correlation with the pathway's activity in two conditions: with more than two, "
            "those in which the set is most and least coherent."
        )
        made.append(Figure("Participation by condition", caption, each_cohort(_conditions)))
    if "method" in result.dims:
        compared = (
            {"Mean of all sets": result[["roc", "precision"]].mean("set")} if len(sets) > 1 else {}
        ) | drawn
        roc = {name: _curves(own["roc"], "Share of hidden members found") for name, own in compared.items()}
        precision = {name: _curves(own["precision"], "Precision") for name, own in compared.items()}
        made.append(Figure("ROC on hidden members", "A third of the set was hidden at a time.", roc))
        made.append(Figure("Precision and recall", "Only the hidden members count as correct.", precision))
    return made


def _best_genes(ranked: xr.Dataset) -> Plot:
    ranking = ranked["rank"].to_numpy()
    best = np.flatnonzero((ranking > 0) & (ranking <= GENES_DRAWN))
    best, traces = best[np.argsort(ranking[best])], []
    genes, is_guide, low, high = (
        ranked[name].to_numpy() for name in ("gene", "guide", "rank_low", "rank_high")
    )
    for name, look, own in (
        ("new gene", PLAIN, best[~is_guide[best]]),
        ("guide", style(1), best[is_guide[best]]),
    ):
        ranges = {
            "error_y": interval(ranking[own], low[own], high[own], look),
            "customdata": np.column_stack([low[own], high[own]]),
            "hovertemplate": "%{x}: rank %{y} (%{customdata[0]} to %{customdata[1]})<extra></extra>",
        }
        traces.append(markers(genes[own], ranking[own], name, look) | ranges)
    axis = {"type": "category", "categoryarray": genes[best], "dtick": 1, "tickfont": {"size": 11}}
    return Plot(
        traces,
        "",
        "Rank",
        {"xaxis": axis, "yaxis": log_axis([1, high[best].max(initial=1)]) | {"autorange": "reversed"}},
    )


def _guides_found(ranked: xr.Dataset) -> Plot:
    ranking = ranked["rank"].to_numpy()
    of_guides = np.sort(ranking[ranked["guide"].to_numpy()])
    steps = np.unique(np.append(np.geomspace(1, ranking.max(), 120).round(), of_guides[:40]))
    found = np.searchsorted(of_guides, steps, side="right") / len(of_guides)
    traces = [line(steps, found, "", MARKED, shape="hv"), guide(steps, steps / ranking.max())]
    return Plot(traces, "Rank", "Share of guides found", {"xaxis": log_axis(steps), "yaxis": SHARE_AXIS})


def _activity(ranked: xr.Dataset, cohort: str) -> Plot:
    own = ranked["sample_cohort"].to_numpy() == cohort
    activity, names = ranked["activity"].to_numpy()[own], ranked["sample_id"].to_numpy()[own]
    if "context" not in ranked.coords:
        order = np.argsort(activity)
        trace = points(np.arange(1, len(order) + 1), activity[order], names[order], "", PLAIN)
        return Plot([trace], "Samples, from least to most active", "Activity")
    context, title = pd.Series(ranked["context"].to_numpy()[own]), ranked.attrs["context"]
    if context.dtype.kind == "f" and context.nunique() >= FEWEST_TIMES:
        means = pd.Series(activity).groupby(context.to_numpy()).mean()
        is_course = len(means) <= 50
        course = [line(means.index, means, "", MUTED)] if is_course else []
        return Plot([*course, points(context, activity, names, "", PLAIN, 7)], title, "Activity")
    labels = (
        context.map("{:g}".format, na_action="ignore").fillna("") if context.dtype.kind == "f" else context
    )
    levels = sorted(set(labels) - {""})
    boxes = [
        {"type": "box", "x0": place, "y": activity[members], "text": names[members]}
        | {"boxpoints": "all", "pointpos": 0, "hoveron": "points", "showlegend": False}
        | {"marker": {"color": style(place).colour, "size": 5}, "line": {"width": 1}}
        | {"hovertemplate": "%{text}<br>%{y:.3~r}<extra></extra>"}
        for place, members in enumerate((labels == level).to_numpy() for level in levels)
    ]
    return Plot(boxes, title, "Activity", {"xaxis": named_axis(levels)})


def _against_random(p: ArrayLike, letter: str) -> list[Group]:
    p = np.asarray(p)
    return [
        (f"no signal, {letter} > 0.05", MUTED, p > 0.05),
        (f"beats random sets, {letter} ≤ 0.05", MARKED, p <= 0.05),
        ("not tested", PLAIN, np.isnan(p)),
    ]


def _sets(sets: pd.DataFrame) -> Plot:
    traces = point_groups(sets["guides"], sets["coherence"], sets["set"], _against_random(sets["q"], "q"), 7)
    return Plot(
        traces, "Guide genes", "Coherence", {"xaxis": log_axis(sets["guides"]), "shapes": [rule("y", 0.5)]}
    )


def _cohorts(ranked: xr.Dataset) -> Plot:
    groups, layout = (
        _against_random(ranked["cohort_p"], "p"),
        {"xaxis": SHARE_AXIS, "shapes": [rule("x", 0.5)]},
    )
    return ranked_bars(ranked["cohort"], ranked["cohort_coherence"], "Coherence", groups, **layout)


def _conditions(ranked: xr.Dataset, cohort: str) -> Plot:
    own = ranked[["participation", "condition_coherence", "difference_q", "guide"]].sel(cohort=cohort)
    coherence = own["condition_coherence"].to_series().dropna().sort_values()
    if len(coherence) < 2:
        return Plot([], "This cohort has fewer than two conditions")
    least, most = coherence.index[[0, -1]]
    x, y = (own["participation"].sel(condition=name).to_numpy() for name in (least, most))
    differs, is_guide = own["difference_q"].to_numpy() <= 0.05, own["guide"].to_numpy()
    groups = [
        ("other genes", MUTED, ~differs & ~is_guide),
        ("guides", style(1), ~differs & is_guide),
        ("differs, q ≤ 0.05", PLAIN, differs),
    ]
    traces = [*point_groups(x, y, own["gene"], groups), guide([-1, 1], [-1, 1])]
    return Plot(traces, f"Participation in {least}", f"Participation in {most}")


def _curves(curves: xr.DataArray, y_title: str) -> Plot:
    axis = str(curves.dims[-1])
    each = zip(curves["method"].to_numpy(), curves.to_numpy(), strict=True)
    traces = [
        line(curves[axis], curve, name, style(index), width=1.5 if index else 3.5)
        for index, (name, curve) in enumerate(each)
    ]
    return Plot(traces, axis.replace("_", " ").capitalize(), y_title)
