"""`cluster`: trees of samples and genes, and how well the sample clusters withstand noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.compute import clustering
from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.errors import DesignError
from cohortrank.compute.fanout import FanOut, Partial
from cohortrank.compute.missing import median
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.lists import describe_synonyms, match_sets, sets_of, source_of
from cohortrank.flows.options.cluster import ClusterOptions
from cohortrank.flows.wording import counted, in_words
from cohortrank.storage.errors import InputError
from cohortrank.storage.genesets import chosen_sets
from cohortrank.storage.treeview import treeview_files

HEAT_MAP_ROWS, HEAT_MAP_CELLS = 500, 150_000
MOST_SAMPLES = 30_000
CUTS_ALWAYS_SCORED = range(2, 9)


@dataclass(frozen=True, eq=False)
class Plan:
    cohort: Cohort
    options: ClusterOptions
    features: Ints
    clusters: int
    notes: list[str]


def plan(cohorts: Sequence[Cohort], options: ClusterOptions) -> Plan:
    (cohort,) = cohorts
    samples = cohort.shape[1]
    levels = [cohort.labels(column).nunique() for column in options.by]
    clusters = options.clusters or (levels[0] if levels and 2 <= levels[0] <= samples / 3 else 2)
    if not max(3, clusters) <= samples <= MOST_SAMPLES:
        raise InputError(
            f"{cohort.name}: {clusters} clusters need from {max(3, clusters)} to {MOST_SAMPLES:,} samples, "
            f"but there are {samples:,}. Change --clusters or --where."
        )
    if not options.gene_list:
        if options.set:
            raise InputError("--set names a set of a gene file. Add --gene-list.")
        return Plan(cohort, options, np.arange(cohort.shape[0]), clusters, [])
    collection = sets_of(options.gene_list)
    sets = chosen_sets(collection, options.set, source_of(options.gene_list))
    match = match_sets(cohort, sets)
    listed_genes = set(match.translate_names(gene for members in sets.values() for gene in members))
    measured_count = len(listed_genes.intersection(match.labels))
    note = f"{cohort.name} measures {measured_count:,} of the {counted(len(listed_genes), 'gene')} listed."
    notes = [note, *collection.notes, *describe_synonyms(match, sets)]
    return Plan(cohort, options, np.flatnonzero(pd.Index(match.labels).isin(listed_genes)), clusters, notes)


def _prepared(cohort: Cohort, features: Ints, options: ClusterOptions) -> Partial:
    """The usable features, and each one's rank by variance before any scaling."""
    values = cohort.values()[features]
    half_there = 2 * np.isnan(values).sum(axis=1) <= values.shape[1]
    features, values = features[half_there], values[half_there]
    means = np.nanmean(values, axis=1, keepdims=True, dtype=float)
    variances = np.nanvar(values, axis=1, ddof=1, dtype=float)
    unusable = len(half_there) - np.count_nonzero(variances > 1e-12)
    order = np.argsort(-variances, kind="stable")[: options.genes]
    kept = np.sort(order[variances[order] > 1e-12])
    if len(kept) < 3:
        raise DesignError("fewer than three features vary and have half their values. Give more genes.")
    values, variances = values[kept], variances[kept]
    if options.centre != "none":
        values -= means[kept] if options.centre == "mean" else median(values, axis=1)[:, None]
    if options.standardise:
        values /= np.sqrt(variances)[:, None]
    return {
        "features": features[kept],
        "values": values,
        "places": np.argsort(np.argsort(-variances, kind="stable")),
        "noise": np.array(1 if options.standardise else np.sqrt(np.median(variances))),
        "unusable": np.array(unusable),
    }


def _values(prepared: Partial) -> Floats:
    return prepared["values"]


def _most_variable(prepared: Partial, count: int) -> Partial:
    kept = prepared["places"] < count
    return {**prepared, **{name: prepared[name][kept] for name in ("features", "values", "places")}}


def _tree(prepared: Partial, genes: int | None, method: clustering.Method) -> Partial:
    """Of that many genes, or else of the samples."""
    rows = prepared["values"].T if genes is None else _most_variable(prepared, genes)["values"]
    return {"tree": method.tree(rows), "width": np.array(rows.shape[1])}


def analyse(plan: Plan, fan_out: FanOut) -> xr.Dataset:
    cohort, options = plan.cohort, plan.options
    method, samples = clustering.Method(options.distance, options.linkage), cohort.shape[1]
    prepared = fan_out.share(_prepared, cohort, plan.features, options)
    pictured = min(HEAT_MAP_ROWS, max(50, HEAT_MAP_CELLS // samples), options.tree_genes)
    jobs = [(prepared, genes, method) for genes in (None, options.tree_genes, pictured)]
    of_samples, of_genes, of_picture = fan_out.each(_tree, jobs, "Trees")
    kept, tree = fan_out.call(_most_variable, prepared, options.tree_genes), of_samples["tree"]
    clusters = clustering.cut(tree, plan.clusters)
    labels = [cohort.labels(column).fillna("").to_numpy(object) for column in options.by]
    result = xr.Dataset(
        {
            "expression": (("feature", "sample"), kept["values"]),
            "pictured": ("feature", kept["places"] < pictured),
            "membership": ("sample", clusters + 1),
            "sample_tree": (("sample_merge", "linkage"), tree),
            "gene_tree": (("gene_merge", "linkage"), of_genes["tree"]),
            "picture_tree": (("picture_merge", "linkage"), of_picture["tree"]),
            "label": (("annotation", "sample"), np.array(labels, object).reshape(-1, samples)),
        },
        {
            "feature": cohort.features.index.to_numpy(object)[kept["features"]],
            "gene": ("feature", cohort.genes()[kept["features"]]),
            "sample": cohort.samples.index.to_numpy(object),
            "annotation": np.array([cohort.column(column).name for column in options.by], object),
        },
    )
    if options.perturbations:
        counts = tuple(sorted({plan.clusters, *(count for count in CUTS_ALWAYS_SCORED if count < samples)}))
        totals = fan_out.reduce(
            clustering.perturbed_agreement,
            *(fan_out.share(_values, prepared), float(kept["noise"]), method, tree, counts),
            replicates=options.perturbations,
            block_size=10,
            seed=options.seed,
            label="Perturbations",
        )
        means = {count: totals[str(count)] / options.perturbations for count in counts}
        overall = np.array([clustering.overall_indices(clustering.cut(tree, k), means[k]) for k in counts])
        result = result.assign(r_index=("clusters", overall[:, 0]), d_index=("clusters", overall[:, 1]))
        for name, column in zip(
            ("robustness", "omissions", "additions"), means[plan.clusters].T, strict=True
        ):
            result[name] = ("cluster", column)
        result = result.assign_coords(clusters=list(counts), cluster=np.arange(plan.clusters) + 1)
    summary = _summary(plan, result, int(of_samples["width"]), int(kept["unusable"]))
    return result.assign_attrs(summary=summary, methods=_methods(options, float(kept["noise"])))


def _summary(plan: Plan, result: xr.Dataset, used: int, unusable: int) -> list[str]:
    sizes = np.bincount(result["membership"].values)[1:]
    lines = [
        f"On {counted(used, 'feature')}, the {counted(sizes.sum(), 'sample')} fall into {len(sizes)} "
        f"clusters of {in_words(sizes) if len(sizes) <= 12 else f'{sizes.min()} to {sizes.max()}'}."
    ]
    if "r_index" in result:
        at_cut = result.sel(clusters=plan.clusters)
        lines.append(
            f"Under added noise, {float(at_cut['r_index']):.0%} of the pairs that share a cluster stay "
            f"together (R), and clusters lose or gain {float(at_cut['d_index']):.1f} samples in all (D)."
        )
    if unusable:
        lines.append(f"Left out: {counted(unusable, 'feature')}, constant or over half missing.")
    if used > result.sizes["feature"]:
        lines.append(
            f"The gene tree and the TreeView files hold the {result.sizes['feature']:,} most variable "
            "features; --tree-genes raises that."
        )
    return [*lines, *plan.notes]


def _methods(options: ClusterOptions, noise: float) -> str:
    centring = "not centred" if options.centre == "none" else f"centred on their {options.centre}s"
    text = (
        f"Genes were {centring}{' and scaled to unit variance' * options.standardise}. Samples and genes "
        f"were clustered with {options.linkage} linkage on {options.distance} distance, over the values each "
        "pair has."
    )
    return text + bool(options.perturbations) * (
        f" R and D (McShane et al. 2002) come from {options.perturbations:,} reclusterings after adding "
        f"normal noise of standard deviation {noise:.3g}, the root of the median gene variance."
    )


def tables(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    from scipy.cluster.hierarchy import leaves_list

    columns: dict[str, Any] = {"sample": result["sample"].values, "cluster": result["membership"].values}
    for name, labels in zip(result["annotation"].values, result["label"].values, strict=True):
        columns[f"{name} (given)" if name in ("sample", "cluster") else name] = labels
    found = {"clusters": pd.DataFrame(columns).iloc[leaves_list(result["sample_tree"].values)]}
    if "r_index" in result:
        each = result[["robustness", "omissions", "additions"]].to_dataframe().reset_index()
        each.insert(1, "samples", np.bincount(result["membership"].values)[1:])
        found["reproducibility"] = each.rename(columns={"robustness": "r_index"})
        found["cuts"] = result[["r_index", "d_index"]].to_dataframe().reset_index()
    genes = pd.DataFrame({"feature": result["feature"].values, "gene": result["gene"].values})
    found["genes"] = genes.iloc[leaves_list(result["gene_tree"].values)]
    return {name: table.reset_index(drop=True) for name, table in found.items()}


def files(result: xr.Dataset) -> dict[str, str]:
    return treeview_files(
        "treeview",
        pd.DataFrame(result["expression"].values, result["feature"].values, result["sample"].values),
        result["gene"].values,
        result["gene_tree"].values,
        result["sample_tree"].values,
        result.attrs["options"]["distance"] == "euclidean",
    )
