"""The report of `correlate`."""

from collections.abc import Mapping

import pandas as pd
import xarray as xr

from cohortrank.report.figures import Figure
from cohortrank.report.genewise import gene_table, usual_figures

TABLES = gene_table({"statistic": "The correlation's t.", "r": "The correlation with the trait."})


def figures(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> list[Figure]:
    return usual_figures(result, tables["genes"], "r", f"Correlation with {result.attrs['options']['trait']}")
