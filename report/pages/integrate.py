"""The report of `integrate`."""

from collections.abc import Mapping

import pandas as pd
import xarray as xr

from cohortrank.report.figures import Figure
from cohortrank.report.glossary import Table
from cohortrank.report.integration import COHORTS, integration_figures

TABLES = {
    "genes": Table(
        "The rows of the joined cohort.",
        {
            "studies": "How many cohorts measure the gene.",
            "passed_through": "Whether ComBat could not adjust it, and left it as it was.",
        },
    ),
    "cohorts": COHORTS,
}


def figures(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> list[Figure]:
    return integration_figures(result["integration_quantiles"].rename(joined="cohort"))
