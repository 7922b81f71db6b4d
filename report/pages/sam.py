"""The report of `sam`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.report.figures import Figure, Plot, guide, line, log_axis, point_groups, rule
from cohortrank.report.genewise import gene_table, labels, selection, top_genes
from cohortrank.report.glossary import Table
from cohortrank.report.palette import GUIDE, Style, style

TABLES = gene_table(
    {
        "statistic": "SAM's d: the effect over its standard error plus a constant.",
        "expected": "The mean d at this rank under permutation.",
        "q_sam": "The lowest false discovery rate, by SAM's estimate, at which the feature is called.",
    }
) | {
    "delta": Table(
        "The trade between genes called and false calls.",
        {
            "delta": "Δ, how far d must lie from its expected value.",
            "called": "The features called.",
            "false_*": "The estimated false calls: the median and 90th percentile over permutations.",
            "fdr_*": "The same as shares of those called.",
            "cut_*": "Features are called below the one value of d and above the other.",
        },
    )
}


def figures(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> list[Figure]:
    genes, deltas, delta = tables["genes"], tables["delta"].query("called > 0"), result.attrs["delta"]
    ends = np.array([genes["expected"].min(), genes["expected"].max()])
    guides = [guide(ends, ends, Style(GUIDE)), guide(ends, ends - delta), guide(ends, ends + delta)]
    dots = point_groups(genes["expected"], genes["statistic"], labels(genes), selection(genes["selected"]))
    rates = Plot(
        [
            line(deltas["called"], deltas["fdr_median"], "median", style(0)),
            line(deltas["called"], deltas["fdr_90th"], "90th percentile", style(1)),
        ],
        "Genes called",
        "False discovery rate",
        {"xaxis": log_axis(deltas["called"]), "shapes": [rule("y", result.attrs["options"]["fdr"])]},
    )
    scores = Plot([*dots, *guides], "Expected d", "Observed d")
    return [
        Figure("SAM plot", f"The dotted lines lie Δ = {delta:.3g} from the diagonal.", scores),
        Figure("False discoveries", "As Δ is lowered. The dotted line is the rate asked for.", rates),
        *top_genes(result, genes),
    ]
