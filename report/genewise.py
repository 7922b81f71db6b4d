"""Figures and column meanings that the gene-by-gene analyses share."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from cohortrank.report.figures import MOST_POINTS, Figure, Group, Layout, Plot, columns, point_groups, rule
from cohortrank.report.glossary import Table
from cohortrank.report.heatmap import heat_map
from cohortrank.report.palette import GUIDE, MARKED, MUTED, PLAIN

LABELLED_GENES = 5
MOST_SAMPLES_DRAWN = 600
COLUMNS = {
    "log2_fold_change": "The first class minus the second; with more classes, the widest gap between means.",
    "p": "The parametric p-value, for this feature alone.",
    "p_permutation": "The feature's own p-value by permutation.",
    "p_maxt": "The chance of any false discovery in the list down to here (step-down max-T).",
    "p_false_count": "The chance that the list down to here has more false discoveries than false_count.",
    "p_false_proportion": "The chance that their share down to here is above false_proportion.",
    "selected": "Whether the feature is in the list that the summary counts.",
    "automatic": "Listed only because that many false discoveries are allowed.",
}


def gene_table(meanings: Mapping[str, str]) -> dict[str, Table]:
    return {"genes": Table("Every feature, strongest first.", {**COLUMNS, **meanings})}


def short_names(genes: pd.DataFrame) -> pd.Series:
    return genes["gene"].where(genes["gene"] != "", genes.get("feature", ""))


def labels(genes: pd.DataFrame) -> pd.Series:
    """The gene, with the feature's id where that adds something."""
    if "feature" not in genes:
        return genes["gene"]
    both = genes["gene"] + " (" + genes["feature"] + ")"
    return both.where((genes["gene"] != "") & (genes["gene"] != genes["feature"]), genes["feature"])


def selection(chosen: pd.Series) -> list[Group]:
    return [("not selected", MUTED, ~chosen), ("selected", MARKED, chosen)]


def discoveries(q: pd.Series, fdr: float) -> list[Group]:
    return [(f"q > {fdr:g}", MUTED, ~(q <= fdr)), (f"q ≤ {fdr:g}", MARKED, q <= fdr)]


def volcano(genes: pd.DataFrame, effect: str, effect_title: str, groups: Iterable[Group]) -> Figure:
    """`genes` is in order of p."""
    x, y = genes[effect].to_numpy(), -np.log10(np.maximum(genes["p"].to_numpy(), 1e-300))
    notes = _callouts(x, y, short_names(genes.head(LABELLED_GENES)))
    plot = Plot(point_groups(x, y, labels(genes), groups), effect_title, "−log10 p", {"annotations": notes})
    thinned = " Points that others would hide are left out." * (len(genes) > MOST_POINTS)
    return Figure("Volcano", f"Point at a gene for its name; drag to zoom.{thinned}", plot)


def _callouts(x: NDArray[np.float64], y: NDArray[np.float64], names: pd.Series) -> list[Layout]:
    """Each name has a line of its own above its point, on the side that faces zero."""
    drawn = np.isfinite(x + y)
    if not drawn.any():
        return []
    step = 0.06 * y[drawn].max()
    notes, height = [], -np.inf
    # Inner points take the lower lines, which keeps pointers clear of the names.
    for place in sorted(np.flatnonzero(drawn[: len(names)]), key=lambda place: abs(x[place])):
        height = max(y[place], height) + step
        side, anchor = (1, "left") if x[place] < 0 else (-1, "right")
        notes.append(
            {"x": x[place], "y": y[place], "text": names.iloc[place], "font": {"size": 11}}
            | {"ax": 20 * side, "xanchor": anchor, "ay": height, "ayref": "y", "borderpad": 0}
            | {"arrowhead": 0, "arrowwidth": 1, "arrowcolor": GUIDE}
        )
    return notes


def p_histogram(p: pd.Series, noun: str = "features") -> Figure:
    counts, edges = np.histogram(p.dropna(), bins=20, range=(0, 1))
    layout = {"bargap": 0.04, "shapes": [rule("y", counts.mean())]}
    plot = Plot([columns(edges[:-1] + 0.025, counts, "", PLAIN)], "p", noun.capitalize(), layout)
    return Figure("P-values", f"If no {noun} mattered, the bars would lie near the dotted line.", plot)


def top_genes(result: xr.Dataset, genes: pd.DataFrame) -> list[Figure]:
    if not result.sizes["top"]:
        return []
    strips = _strips(result)
    order = np.lexsort([pd.factorize(strip, sort=True)[0] for strip in reversed(strips.values())])
    order = order[:: -(-len(order) // MOST_SAMPLES_DRAWN)]
    values = pd.DataFrame(
        result["top_expression"].to_numpy(),
        labels(genes.head(result.sizes["top"])),
        result["sample"].to_numpy(),
    )
    # Between two channels the signal is the mean ratio, which centring would remove.
    if as_ratios := result.attrs["options"].get("red_green", False):
        values = values.iloc[:, order]
    else:
        values = values.sub(values.mean(axis=1), axis=0).div(values.std(axis=1), axis=0).iloc[:, order]
    strips = {name: strip[order] for name, strip in strips.items()}
    rows = _by_peak(values, next(iter(strips.values())))
    plot = heat_map(values.iloc[rows], strips, unit="" if as_ratios else "SD")
    caption = (
        f"The {len(values)} strongest features, {'as log ratios' if as_ratios else 'each standardised'}. "
        f"Samples are in order of {', then '.join(strips)}."
    )
    thinned = f" {len(order):,} evenly spaced samples are drawn." * (len(order) < result.sizes["sample"])
    return [Figure("Top genes", caption + thinned, plot, wide=True)]


def _strips(result: xr.Dataset) -> dict[str, NDArray[Any]]:
    """What orders the samples: the class of a time course, then the outcome."""
    strips = {result["outcome"].attrs["name"]: result["outcome"].to_numpy()}
    if "series" in result and (by := result.attrs["options"]["by"]):
        return {by: result["series"].to_numpy()} | strips
    return strips


def _by_peak(values: pd.DataFrame, strip: NDArray[Any]) -> NDArray[np.intp]:
    """Brings together the genes that peak in the same class, or in the same half of a number's range."""
    parts = np.arange(len(strip)) * 2 // len(strip) if strip.dtype.kind in "iuf" else strip
    return np.argsort(values.fillna(0).T.groupby(parts).mean().to_numpy().argmax(axis=0), kind="stable")


def usual_figures(result: xr.Dataset, genes: pd.DataFrame, effect: str, effect_title: str) -> list[Figure]:
    return [
        volcano(genes, effect, effect_title, selection(genes["selected"])),
        p_histogram(genes["p"]),
        *top_genes(result, genes),
    ]
