"""The report of `crossplatform`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.report.figures import Figure, Plot, matrix
from cohortrank.report.glossary import Table
from cohortrank.report.integration import COHORTS, integration_figures
from cohortrank.report.palette import GUIDE, Style, style
from cohortrank.report.prediction import COLUMNS, accuracies

BASELINES = {"majority": Style(GUIDE, "circle-open"), "study": Style(GUIDE, "square-open")}
_COLUMNS = COLUMNS | {
    "design": "holdout trains on the other studies; pooled and single cross-validate all studies, or one.",
    "train": "The studies trained on.",
    "test": "The study tested on.",
    "integration": "How the studies were put on one scale.",
    "classifier": "majority and study are baselines: the commonest class overall, or in the sample's study.",
    "p": "Of the balanced accuracy, with labels shuffled within each study.",
    "balanced_accuracy_alone": "With each held-out sample scored by itself.",
    "genes": "The mean number of genes used.",
    "uses_test_samples": "Whether the recipe looked at the held-out study's unlabelled samples together.",
}
TABLES = {
    "accuracy": Table("How often each recipe is right on samples that it was not trained on.", _COLUMNS),
    "pairwise": Table("The same from each single study to each other.", _COLUMNS),
    "comparisons": Table(
        "Whether one recipe beats another on the same samples.",
        _COLUMNS
        | dict.fromkeys(["first", "second"], "The two recipes.")
        | {"only_*_right": "Samples that only this one gets right.", "p": "McNemar's exact test."},
    ),
    "predictions": Table("Each recipe's call on each sample, in the first round.", _COLUMNS),
    "cohorts": COHORTS,
}


def figures(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> list[Figure]:
    recipes = _recipes(pd.DataFrame({name: result[name].values for name in ("integration", "classifier")}))
    accuracy = tables["accuracy"].assign(recipe=_recipes)
    found = [_accuracy(accuracy, recipes, result.sizes["label"])] if len(accuracy) else []
    # Between two studies, the pairs are the holdout design over again.
    if "pairwise" in tables and (result.sizes["cohort"] > 2 or not found):
        within = accuracy[accuracy["design"] == "single"].assign(train=accuracy["test"])
        rows = pd.concat([tables["pairwise"].assign(recipe=_recipes), within])
        plots = {own: _pairs(rows[rows["recipe"] == own], result) for own in recipes if own not in BASELINES}
        caption = "Balanced accuracy. The diagonal is cross-validation within the study."
        found.append(Figure("From each study to each other", caption, plots))
    return found + integration_figures(result["quantiles"])


def _recipes(rows: pd.DataFrame) -> list[str]:
    parts = zip(rows["integration"], rows["classifier"], strict=True)
    return [own if own in BASELINES else f"{integration} + {own}" for integration, own in parts]


def _accuracy(accuracy: pd.DataFrame, recipes: list[str], classes: int) -> Figure:
    rows = accuracy.assign(row=accuracy["design"] + ": " + accuracy["test"])
    rows.loc[rows["recipe"].isin(BASELINES), rows.columns.str.endswith(("_low", "_high"))] = np.nan
    styles = {name: BASELINES.get(name, style(index)) for index, name in enumerate(recipes)}
    plots = {
        "Balanced accuracy": accuracies(rows, "balanced_accuracy", "row", "recipe", styles, 1 / classes),
        "Accuracy": accuracies(rows, "accuracy", "row", "recipe", styles, None),
    }
    caption = (
        "With 95% intervals. Holdout trains on the other studies, and is the real test; pooled and single "
        "are cross-validations. The hollow baselines know only the class sizes, overall or in each study."
    )
    return Figure("Accuracy by design", caption, plots)


def _pairs(rows: pd.DataFrame, result: xr.Dataset) -> Plot:
    names = result["cohort"].to_numpy()
    cells = rows.pivot(index="train", columns="test", values="balanced_accuracy")
    cells = cells.reindex(index=names, columns=names)
    return matrix(cells, "Tested on", "Trained on", ".2f", zmin=1 / result.sizes["label"], zmax=1)
