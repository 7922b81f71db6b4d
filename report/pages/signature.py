"""The report of `signature`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.report.figures import Figure, Plot, line, log_axis, markers
from cohortrank.report.glossary import Table
from cohortrank.report.heatmap import heat_map
from cohortrank.report.palette import Style, style
from cohortrank.report.prediction import stability

_COLUMNS = {
    "rank": "The gene's place in the joint signature; 1 is eliminated last.",
    "frequency": "The share of folds that chose it too.",
    "highest_in": "The class in which it is highest.",
    "studies": "How many studies measure it.",
    "rank_in_*": "Its place in the named study alone.",
    "signature": "The studies that chose the genes.",
    "genes": "The genes to choose from.",
    "size": "The genes kept.",
    "error": "The cross-validated error at that size.",
    "nested_error": "The error to expect, with the size chosen again inside each fold.",
    "majority_error": "The error of naming each study's commonest class.",
    "stability": "Nogueira's index: 0 is chance, and 1 the same genes in every fold.",
    **dict.fromkeys(["first", "second"], "The two signatures."),
    "shared": "The genes in both.",
    "expected": "How many chance would put in both.",
    "p": "The hypergeometric test of that overlap.",
    "shared_in_top_100": "The genes among the first 100 of both rankings.",
}
TABLES = {
    "genes": Table("The signature of all studies together.", _COLUMNS),
    "signatures": Table("How good each signature is.", _COLUMNS),
    "errors": Table("The error at each size.", _COLUMNS),
    "ranking": Table("Every gene, in the order of the joint signature.", _COLUMNS),
    "overlap": Table("What each two signatures share.", _COLUMNS),
}


def figures(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> list[Figure]:
    order = np.argsort(np.asarray(result.get("map_signature", [])), kind="stable").tolist()
    caption = (
        "A signature's leading genes in one study, standardised there and clustered without labels. "
        "A signature that transfers parts the classes of a study that did not choose it."
    )
    return [
        _curves(tables["errors"], tables["signatures"]),
        stability(tables["genes"]),
        Figure("Heat maps", caption, dict(_heat_map(result.isel(map=one)) for one in order), wide=True),
    ]


def _curves(errors: pd.DataFrame, signatures: pd.DataFrame) -> Figure:
    traces = []
    for index, name in enumerate(signatures["signature"]):
        curve, chosen = errors[errors["signature"] == name], signatures.iloc[[index]]
        diamond = markers(
            chosen["size"], chosen["nested_error"], name, Style(style(index).colour, "diamond"), 11
        )
        traces += [line(curve["size"], curve["error"], name, style(index)), diamond | {"showlegend": False}]
    caption = (
        "Genes are eliminated again in each fold. A diamond marks the chosen size, and the error to expect "
        "once that choice is allowed for."
    )
    layout = {"xaxis": log_axis(errors["size"]), "yaxis": {"rangemode": "tozero"}}
    return Figure("Error by size", caption, Plot(traces, "Genes kept", "Cross-validated error", layout))


def _heat_map(one: xr.Dataset) -> tuple[str, Plot]:
    genes, samples = (places[places >= 0] for places in (one["map_genes"].values, one["map_samples"].values))
    values = one["map_values"].values[: len(genes), : len(samples)]
    plot = heat_map(
        pd.DataFrame(values, one["gene"].values[genes], one["sample_id"].values[samples]),
        {"class": one["label"].values[one["sample_class"].values[samples]]},
        "SD",
        one["map_gene_tree"].values[: len(genes) - 1],
        one["map_sample_tree"].values[: len(samples) - 1],
    )
    source, shown = (
        one["signature"].values[int(one["map_signature"])],
        one["cohort"].values[int(one["map_cohort"])],
    )
    return f"Signature of {source}, in {shown}", plot
