"""The report of `compare`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.report.figures import Figure, Plot, guide, point_groups
from cohortrank.report.genewise import gene_table, labels, selection, usual_figures

MOST_CLASSES_DRAWN = 10
TABLES = gene_table(
    {"statistic": "t, or F for more than two classes.", "mean_*": "The mean expression in the class named."}
)


def figures(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> list[Figure]:
    genes, classes = tables["genes"], result["class"].to_numpy().tolist() if "class" in result else []
    if genes["log2_fold_change"].isna().all():
        return usual_figures(result, genes, "statistic", "Statistic")
    if not classes:
        return usual_figures(result, genes, "log2_fold_change", "log2 fold change")
    contrast = f"{classes[0]} over {classes[1]}" if len(classes) == 2 else "highest class over lowest"
    volcano, *others = usual_figures(result, genes, "log2_fold_change", f"log2 fold change, {contrast}")
    fold = result.attrs["options"]["fold_change"]
    return [volcano, _class_means(genes, classes, fold if fold > 1 else 2), *others]


def _class_means(genes: pd.DataFrame, classes: list[str], fold: float) -> Figure:
    *others, last = classes
    x, names, plots = genes[f"mean_{last}"], labels(genes), {}
    ends = np.array([x.min(), x.max()])
    guides = [guide(ends, ends + side * np.log2(fold)) for side in (-1, 1)]
    for name in others[:MOST_CLASSES_DRAWN]:
        dots = point_groups(x, genes[f"mean_{name}"], names, selection(genes["selected"]))
        plots[name if len(others) > 1 else ""] = Plot([*dots, *guides], f"Mean in {last}", f"Mean in {name}")
    return Figure("Class means", f"The dotted lines mark a {fold:g}-fold change.", plots)
