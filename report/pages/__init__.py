"""One module per analysis, each with `figures` and `TABLES`, which explains its tables.

An analysis without a module gets these: a report of its summary, tables and methods.
"""

from collections.abc import Mapping

import pandas as pd
import xarray as xr

from cohortrank.report.figures import Figure
from cohortrank.report.glossary import Table

TABLES: dict[str, Table] = {}


def figures(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> list[Figure]:
    return []
