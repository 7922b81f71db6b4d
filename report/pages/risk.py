"""The report of `risk`."""

from collections.abc import Mapping

import pandas as pd
import xarray as xr

from cohortrank.report.figures import Figure
from cohortrank.report.glossary import Table
from cohortrank.report.palette import rising_styles
from cohortrank.report.prediction import COLUMNS, stability, survival_curves

_COLUMNS = COLUMNS | {"model": "Whether the model has the genes, the covariates, or both combined."}
TABLES = {
    "predictions": Table(
        "Each patient's risk, from a model that never saw them.",
        _COLUMNS
        | {
            "event": "1 for an event, 0 if censored.",
            "percentile_*": "The percentile by the genes or the covariates alone.",
            "group_*": "The group by the genes or the covariates alone.",
        },
    ),
    "tests": Table(
        "Whether the risk groups differ in outcome.",
        _COLUMNS
        | {
            "p": "From repeating the whole procedure on permutations.",
            "added_value_p": "The permutation test of whether the genes add to the covariates.",
        },
    ),
    "curves": Table("The Kaplan-Meier curves.", _COLUMNS),
    "genes": Table(
        "The genes that the models use.",
        {
            "frequency": "The share of folds that chose the gene.",
            "weight": "Its weight in the final model; positive raises the risk.",
        },
    ),
    "cox": Table(
        "The final Cox model. Its components were chosen on these outcomes, so their effects are overstated.",
        {
            "term": "A principal component of the genes, or a covariate.",
            "coefficient": "The ln hazard ratio per unit.",
            "standard_error": "Of the coefficient.",
            "hazard_ratio": "Per unit.",
        },
    ),
}


def figures(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> list[Figure]:
    styles, time = rising_styles(result["group"].values), result.attrs["options"]["time"]
    curves = {
        f"{cohort}, {model}": survival_curves(own, styles, time)
        for (model, cohort), own in tables["curves"].groupby(["model", "cohort"], sort=False)
    }
    caption = (
        "Each patient's group comes from a model that never saw them. Bands are 95% intervals, and ticks "
        "mark censoring."
    )
    return [Figure("Kaplan-Meier curves", caption, curves), stability(tables["genes"])]
