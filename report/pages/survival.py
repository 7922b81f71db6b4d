"""The report of `survival`."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd
import xarray as xr

from cohortrank.report.figures import Figure
from cohortrank.report.genewise import gene_table, usual_figures

TABLES = gene_table(
    {
        "statistic": "Wald's z; positive where higher expression goes with earlier events.",
        "hazard_ratio": "The factor by which the hazard grows per unit of expression: a doubling, in log2.",
        "log_hazard_ratio": "Its natural logarithm, the Cox coefficient.",
        "standard_error": "Of that coefficient.",
        "p": "The likelihood-ratio p-value, corrected for the number of events.",
        "p_wald": "The p-value of Wald's z, as R's coxph reports it.",
        "p_score": "The p-value of the score test, which the permutations use.",
        "diverged": "Whether the fit ran off to infinity, and so has no hazard ratio.",
    }
)


def figures(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> list[Figure]:
    volcano, *others = usual_figures(result, tables["genes"], "log_hazard_ratio", "ln hazard ratio")
    caption = "Permutations go by the score test, so a selected gene may lie low."
    return [replace(volcano, caption=f"{caption} {volcano.caption}"), *others]
