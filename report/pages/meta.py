"""The report of `meta`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from cohortrank.report.figures import (
    Figure,
    Plot,
    interval,
    log_axis,
    outlier_groups,
    ranked_bars,
    row_markers,
    rows,
    rule,
)
from cohortrank.report.genewise import discoveries, volcano
from cohortrank.report.glossary import Table
from cohortrank.report.palette import BLUE, INK, PLAIN, Style, style

GENES_DRAWN = 25
POOLED = Style(INK, "diamond")
TABLES = {
    "genes": Table(
        "Each gene's evidence over the studies, in order of p.",
        {
            "studies": "How many studies measure the gene.",
            "studies_up": "In how many its effect is positive.",
            "effect": "The pooled effect: Hedges' g for classes, or the ln hazard ratio.",
            "standard_error": "Of the pooled effect.",
            "p": "By the method chosen.",
            "selected": "Whether q is within the false discovery rate asked for.",
            "tau2": "The variance of the effect between all studies, before weighting by quality.",
            "i2": "The share of the effects' variation that is due to differences between studies.",
            "cochran_q": "Cochran's Q, which tests whether the studies disagree.",
            "p_heterogeneity": "The p-value of Q.",
            "effect_fixed": "The pooled effect if all studies share one.",
            "p_fixed": "Is the mean effect in these very studies other than zero?",
            "p_random": "Is the mean effect over studies like these?",
            "p_fisher": "Does any study show an effect?",
            "p_stouffer": "Is the weighted sum of the studies' z other than zero?",
            "p_rra": "Does the gene rank higher than chance in some of the studies?",
            "[spq]_up": "Rhodes's S, with its p and q, for a rise.",
            "[spq]_down": "The same for a fall.",
            "in_signature": "Whether the gene is in the signature given.",
            "lists": "How many rankings hold the gene.",
            "score": "The score of robust rank aggregation; smaller is better.",
            "rank_in_*": "Its place in the ranking named.",
        },
    ),
    "cohorts": Table(
        "Each study's weight, and how well it agrees with the others.",
        {
            "subjects": "How many subjects its samples come from.",
            "weight": "Its mean weight in the genes that it measures, scaled to sum to 1 over the studies.",
            "loading": "Its effect size relative to the typical study's; 1 unless it clearly differs.",
            "extra_variance": "Variance of its effects beyond sampling error and what all studies share.",
            "genes_measured": "The pooled genes that it measures.",
            "correlation": "Of its effects with the consensus of the other studies, outliers excluded.",
            "replication": "The slope of its effects on that consensus, over its strongest genes.",
            "outlier": "Whether its effects are reversed, or under a quarter of the typical study's.",
        },
    ),
    "forest": Table(
        "Each study's part in the leading genes.",
        {
            "effect": "The study's own effect.",
            "standard_error": "Of that effect.",
            "weight": "The study's share in the pooled effect.",
            "*_without": "The pooled effect, its p and the variance between studies, without this study.",
        },
    ),
}


def figures(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> list[Figure]:
    if "ranking" in result.dims:
        return [_ranks(result)]
    genes, studies, effect = tables["genes"], tables["cohorts"], result.attrs["effect"]
    forest = tables["forest"].assign(
        outlier=lambda own: own["cohort"].isin(studies["cohort"][studies["outlier"]])
    )
    pooled = genes[genes["gene"].isin(forest["gene"])].set_index("gene").to_dict("index")
    each = [(str(gene), own.to_records(), pooled[gene]) for gene, own in forest.groupby("gene", sort=False)]
    groups = discoveries(genes["q"], result.attrs["options"]["fdr"])
    if "in_signature" in genes:
        groups.append(("in the signature", Style(BLUE, "diamond"), genes["in_signature"]))
    return [
        Figure(
            "Forest plot",
            "Each study's effect and the pooled one, with 95% intervals. Larger squares weigh more.",
            {gene: _forest(own, whole, effect) for gene, own, whole in each},
        ),
        volcano(genes, "effect", f"Pooled {effect}", groups),
        *_build_weight_figures(studies),
        Figure(
            "Agreement",
            "The size of the other studies' strongest effects in each study; 1 is as large as in the others.",
            ranked_bars(
                studies["cohort"], studies["replication"], "Replication", outlier_groups(studies["outlier"])
            ),
        ),
        Figure(
            "Without each study",
            "The pooled effect when the named study is left out. The solid line is the effect with all.",
            {gene: _without(own, whole["effect"], effect) for gene, own, whole in each},
        ),
    ]


def _build_weight_figures(studies: pd.DataFrame) -> list[Figure]:
    if "weight" not in studies:
        return []
    bars = ranked_bars(
        studies["cohort"], studies["weight"], "Mean weight", outlier_groups(studies["outlier"])
    )
    return [Figure("Study weights", "In the genes that each study measures; they sum to 1.", bars)]


def _forest(studies: NDArray[Any], pooled: Mapping[Any, float], effect: str) -> Plot:
    reach, sizes = (
        1.96 * studies["standard_error"],
        4 + 10 * np.sqrt(studies["weight"] / studies["weight"].max()),
    )
    traces = []
    for name, look, mask in outlier_groups(studies["outlier"]):
        if len(own := np.flatnonzero(mask)):
            x, square = studies["effect"][own], Style(look.colour, "square")
            squares = row_markers(x, own, studies["cohort"][own], name, square, sizes[own])
            traces.append(squares | {"error_x": interval(x, x - reach[own], x + reach[own], look)})
    middle, low, high = ([pooled[column]] for column in ("effect", "effect_low", "effect_high"))
    diamond = row_markers(middle, [len(studies)], ["Pooled"], "", POOLED, 14)
    traces.append(diamond | {"error_x": interval(middle, low, high, POOLED)})
    return Plot(traces, effect, layout=rows([*studies["cohort"], "Pooled"]) | {"shapes": [rule("x", 0)]})


def _without(studies: NDArray[Any], pooled: float, effect: str) -> Plot:
    dots = row_markers(studies["effect_without"], np.arange(len(studies)), studies["cohort"], "", PLAIN)
    shapes = [rule("x", 0), rule("x", pooled, POOLED)]
    return Plot([dots], f"Pooled {effect}", layout=rows(studies["cohort"]) | {"shapes": shapes})


def _ranks(result: xr.Dataset) -> Figure:
    leading = result["rank"].isel(gene=slice(GENES_DRAWN)).to_pandas()
    traces = [
        row_markers(ranks, np.arange(len(leading)), leading.index, str(name), style(index))
        for index, (name, ranks) in enumerate(leading.items())
    ]
    layout = rows(leading.index) | {"xaxis": log_axis(leading)}
    layout["yaxis"]["showgrid"] = True
    return Figure(
        "Leading genes", "Their place in each ranking.", Plot(traces, "Rank", "", layout), wide=True
    )
