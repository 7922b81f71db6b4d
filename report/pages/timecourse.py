"""The report of `timecourse`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.report.figures import Figure, Plot, line, points
from cohortrank.report.genewise import gene_table, labels, p_histogram, top_genes
from cohortrank.report.palette import style

TABLES = gene_table(
    {
        "statistic": "F, for a change over time or for a difference between the classes' courses.",
        "r_squared": "The share of the variance left by the simpler model that the tested terms explain.",
    }
)


def figures(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> list[Figure]:
    genes, top = tables["genes"], result["top_expression"].to_numpy()
    names = labels(genes.head(len(top)))
    courses = {name: _course(result, values) for name, values in zip(names, top, strict=True)}
    course = Figure("Time course", "Points are samples; lines join the means at each time.", courses)
    return [course, p_histogram(genes["p"]), *top_genes(result, genes)]


def _course(result: xr.Dataset, values: np.ndarray) -> Plot:
    times, series, samples = (result[name].to_numpy() for name in ("outcome", "series", "sample"))
    names, traces = np.unique(series), []
    for index, name in enumerate(names):
        own = (series == name) & ~np.isnan(values)
        steps, step = np.unique(times[own], return_inverse=True)
        means = np.bincount(step, values[own]) / np.bincount(step)
        dots = points(times[own], values[own], samples[own], str(name) * (len(names) > 1), style(index), 7)
        traces += [line(steps, means, "", style(index)), dots]
    return Plot(traces, result["outcome"].attrs["name"], "Expression")
