"""The report of `enrich`."""

from collections.abc import Mapping

import pandas as pd
import xarray as xr

from cohortrank.report.figures import Figure, Plot, columns, ranked_bars, rule
from cohortrank.report.glossary import Table
from cohortrank.report.palette import MARKED, MUTED, PLAIN

SETS_DRAWN = 20
_COLUMNS = {
    "chromosome": "The chromosome.",
    "size": "Its genes in the cohort.",
    "observed": "Those of them that are in the list.",
    "expected": "How many a random list of the same length would hold.",
    "ratio": "Observed over expected.",
    "p": "Hypergeometric. It treats genes as independent, so read it as a ranking.",
    "selected": "Whether observed and ratio reach --min-observed and --min-ratio, whatever p is.",
    "genes": "The list's genes in it.",
}
TABLES = {
    "sets": Table("The list's genes in each set, in order of p.", _COLUMNS),
    "chromosomes": Table("The list's genes on each chromosome.", _COLUMNS),
}


def figures(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> list[Figure]:
    drawers = {"sets": _leading_sets, "chromosomes": _chromosomes}
    return [draw(tables[name]) for name, draw in drawers.items() if name in tables]


def _leading_sets(sets: pd.DataFrame) -> Figure:
    top = sets.head(SETS_DRAWN)
    is_significant = top["q"] <= 0.05
    groups = [("q ≤ 0.05", MARKED, is_significant), ("others", MUTED, ~is_significant)]
    bars = ranked_bars(top["set"], top["ratio"], "Observed / expected genes", groups, shapes=[rule("x", 1)])
    return Figure("Leading sets", "In order of p. The dotted line is chance.", bars, wide=True)


def _chromosomes(table: pd.DataFrame) -> Figure:
    table = table.assign(number=pd.to_numeric(table["chromosome"], errors="coerce"))
    table = table.sort_values(["number", "chromosome"])
    counts = [
        columns(table["chromosome"], table[name], name, look)
        for name, look in (("observed", PLAIN), ("expected", MUTED))
    ]
    plot = Plot(counts, "Chromosome", "Genes of the list", {"xaxis": {"type": "category"}})
    return Figure("Chromosomes", "Expected counts follow the cohort's genes.", plot, wide=True)
