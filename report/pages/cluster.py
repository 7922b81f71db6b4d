"""The report of `cluster`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.report.figures import Figure, Plot, line
from cohortrank.report.glossary import Table
from cohortrank.report.heatmap import heat_map
from cohortrank.report.palette import PLAIN

_COLUMNS = {
    "cluster": "The cluster found.",
    "clusters": "The number of clusters that the tree is cut into.",
    "r_index": "The share of pairs in one cluster that noise leaves together; 1 is best.",
    "d_index": "Samples lost or gained by the clusters under noise; 0 is best.",
    "omissions": "Samples that the cluster loses under noise, on average.",
    "additions": "Samples that it gains.",
}
TABLES = {
    "clusters": Table(
        "The samples, in the order of their tree.", _COLUMNS | {"*": "As given with the cohort."}
    ),
    "reproducibility": Table("How well each cluster withstands added noise.", _COLUMNS),
    "cuts": Table("The same for other numbers of clusters.", _COLUMNS),
    "genes": Table("The features, in the order of their tree."),
}


def figures(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> list[Figure]:
    options, shown = result.attrs["options"], result.isel(feature=result["pictured"].values)
    names = np.where(shown["gene"].values == "", shown["feature"].values, shown["gene"].values)
    values = pd.DataFrame(shown["expression"].values, names, shown["sample"].values)
    if options["centre"] == "none":
        values = values.sub(values.mean(axis=1), axis=0)
    given = dict(zip(result["annotation"].values, result["label"].values, strict=True))
    picture = heat_map(
        values,
        {**given, "cluster found": result["membership"].values},
        "SD" if options["standardise"] else "",
        result["picture_tree"].values,
        result["sample_tree"].values,
        options["colours"],
    )
    caption = (
        f"The {len(values):,} most variable features, centred. The sample tree uses every feature analysed. "
        "Point at a cell for its gene and sample; drag to zoom."
    )
    found = [Figure("Heat map", caption, picture, wide=True)]
    if "cuts" in tables:
        found += [_index(tables["cuts"], "r_index", "R"), _index(tables["cuts"], "d_index", "D")]
    return found


def _index(cuts: pd.DataFrame, column: str, letter: str) -> Figure:
    trace = line(cuts["clusters"], cuts[column], "", PLAIN) | {"mode": "lines+markers"}
    layout = {"xaxis": {"tickvals": cuts["clusters"]}, "yaxis": {"rangemode": "tozero"}, "height": 300}
    return Figure(f"{letter} index", _COLUMNS[column], Plot([trace], "Clusters", letter, layout))
