"""The report of `genesets`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.report.figures import Figure, Plot, line, ranked_bars, ticks
from cohortrank.report.genewise import discoveries, p_histogram
from cohortrank.report.glossary import Table
from cohortrank.report.palette import DOTTED, PLAIN

SETS_DRAWN = 20
TABLES = {
    "sets": Table(
        "Every set tested, in order of p.",
        {
            "size": "Its genes that were measured and vary.",
            "statistic": "That of the first method.",
            "p": "The first method's p-value, from permutations of the samples.",
            "selected": "Whether q is within the false discovery rate asked for.",
            "maxmean": "How far the genes move one way, beyond other genes (Efron and Tibshirani).",
            "gsea": "The peak of the running sum down the ranked genes (Subramanian et al.).",
            "gsea_normalised": "That peak over the mean of permuted peaks of the same sign.",
            "ls": "The genes' mean of −ln p: change in either direction.",
            "ks": "The excess of small p-values among the genes.",
            "hotelling": "How well the set's first principal components separate the samples.",
            "p_maxmean_*": "One-sided p-values of maxmean.",
            "p_*_gene_resampling": "Against random sets, ignoring co-expression. Not used for selection.",
            "p_hotelling_parametric": "From the F distribution, without permutation.",
            "p_*": "The named method's p-value, from permutations of the samples.",
            "q_*": "That p-value adjusted for the false discovery rate.",
        },
    )
}


def figures(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> list[Figure]:
    sets, options = tables["sets"], result.attrs["options"]
    top, title = sets.head(SETS_DRAWN), f"Statistic ({options['method'][0]})"
    groups = discoveries(top["q"], options["fdr"])
    curve, place, height = (result[name].to_numpy() for name in ("curve", "curve_place", "curve_height"))
    curves = {name: _curve(place[curve == row], height[curve == row]) for row, name in enumerate(top["set"])}
    return [
        Figure(
            "Leading sets",
            "In order of p.",
            ranked_bars(top["set"], top["statistic"], title, groups),
            wide=True,
        ),
        Figure("Enrichment curve", "The sum rises at the set's genes, which the ticks mark.", curves),
        p_histogram(sets["p"], "sets"),
    ]


def _curve(place: np.ndarray, height: np.ndarray) -> Plot:
    members = place[1:][np.diff(height) > 0]
    traces = [ticks(members, np.zeros(len(members)), DOTTED), line(place, height, "", PLAIN)]
    return Plot(traces, "Genes, highest statistic first", "Running sum")
