"""Figures and column meanings that the analyses which join studies share."""

import numpy as np
import xarray as xr

from cohortrank.report.figures import Figure, Plot, guide, line
from cohortrank.report.glossary import Table
from cohortrank.report.palette import style

QQ_CAPTION = "Quantiles of each study's values against the first study's. Alike studies follow the diagonal."
COHORTS = Table(
    "What each cohort brings.",
    {
        "genes_mapped": "The genes that its features stand for.",
        "genes_shared": "Those of them that enough other cohorts measure too.",
        "samples_*": "Its samples of the class named.",
    },
)


def integration_figures(quantiles: xr.DataArray) -> list[Figure]:
    """QQ plots of integrations × cohorts × probabilities, the first being the values as they came."""
    before, *after = quantiles
    plots = {str(own["integrated_by"].item()): _qq(own) for own in after}
    return [
        Figure("Before integration", QQ_CAPTION, _qq(before)),
        Figure("After integration", QQ_CAPTION, plots),
    ]


def _qq(quantiles: xr.DataArray) -> Plot:
    first, *others = quantiles.to_numpy()
    names = [str(name) for name in quantiles["cohort"].values]
    ends = [np.nanmin(quantiles), np.nanmax(quantiles)]
    curves = [line(first, own, names[index + 1], style(index)) for index, own in enumerate(others)]
    return Plot([guide(ends, ends), *curves], f"Values in {names[0]}", "Values in the other studies")
