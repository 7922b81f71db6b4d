"""Gene signatures by SVM-RFE, from the integrated studies and from each alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.compute.fanout import FanOut, Partial
from cohortrank.compute.meta.combining import overlap
from cohortrank.compute.prediction.intervals import estimate_accuracy_interval
from cohortrank.compute.transfer import signatures
from cohortrank.compute.transfer.heat_maps import heat_maps
from cohortrank.compute.transfer.learning import resolved
from cohortrank.compute.transfer.signatures import Search
from cohortrank.flows.across import INTEGRATIONS, Joined, join, plan_classes, scheme_of, schemes_in_words
from cohortrank.flows.classes import Classes
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.lists import selected_list
from cohortrank.flows.options.signature import SignatureOptions
from cohortrank.flows.wording import counted, in_words

TOGETHER = "all studies"
LONG_LIST = 100
"""Short signatures seldom overlap, so their rankings are also compared this far down."""
MOST_NAMED = 7
FOLDS_IN_BLOCK = 5
MAP_DIMS = {
    "signature": (),
    "cohort": (),
    "genes": ("map_row",),
    "samples": ("map_column",),
    "values": ("map_row", "map_column"),
    "gene_tree": ("map_row", "merge"),
    "sample_tree": ("map_column", "merge"),
}
SIGNATURE_COLUMNS = ("signature", "samples", "genes", "size", "error", "nested_error", "nested_error_low",
                     "nested_error_high", "majority_error", "stability")  # fmt: skip


@dataclass(frozen=True)
class Plan:
    options: SignatureOptions
    classes: list[Classes]


def plan(cohorts: Sequence[Cohort], options: SignatureOptions) -> Plan:
    return Plan(options, plan_classes(cohorts, options))


def _searches(joined: Joined, options: SignatureOptions) -> dict[str, Search]:
    parts = [(name, joined.members(study), joined.measured[study]) for study, name in enumerate(joined.names)]
    if len(parts) > 1:
        parts.insert(0, (TOGETHER, np.arange(len(joined.samples.study)), joined.measured.any(axis=0)))
    return {
        name: Search(
            members,
            np.flatnonzero(genes),
            options.integration,
            scheme_of(options, joined.samples, members),
            options.genes,
        )
        for name, members, genes in parts
        if joined.samples.can_teach(members) and genes.any()
    }


def _signature(search: Search, size: int, tested: Partial, joined: Joined, folds: int) -> xr.Dataset:
    samples, errors = len(search.members), tested["wrong"] / (search.scheme.repeats * len(search.members))
    chosen, nested = search.sizes.index(size), float(tested["nested"]) / (search.scheme.repeats * samples)
    frequency = tested["kept"][chosen] / folds
    patient_count = len(np.unique(joined.samples.patient[search.members]))
    low, high = estimate_accuracy_interval(1 - nested, patient_count, search.scheme.effective_fold_count)
    per_gene = {
        "rank": np.argsort(tested["order"]) + 1.0,
        "frequency": frequency,
        "highest": tested["means"].argmax(axis=0),
    }
    return xr.Dataset(
        {
            **{name: ("gene", values) for name, values in per_gene.items()},
            "curve": ("kept", errors),
            "samples": samples,
            "genes": len(search.genes),
            "size": size,
            "error": errors[chosen],
            "nested_error": nested,
            "nested_error_low": 1 - high,
            "nested_error_high": 1 - low,
            "majority_error": 1 - joined.samples.counts(search.members).max(axis=1).sum() / samples,
            "stability": signatures.stability(frequency, folds),
        },
        {"gene": joined.genes.names[search.genes], "kept": search.sizes},
    )


def analyse(plan: Plan, fan_out: FanOut) -> xr.Dataset:
    options = plan.options
    joined = join(plan.classes, options, fan_out)
    searches, data = _searches(joined, options), (joined.studies, joined.samples)
    found, lists = [], []
    for name, search in searches.items():
        folds = len(signatures.outer_splits(joined.samples, search, options.seed))
        tested = fan_out.reduce(
            signatures.cross_validate,
            *data,
            search,
            replicates=folds,
            block_size=FOLDS_IN_BLOCK,
            seed=options.seed,
            label=f"Cross-validation: {name}",
        )
        errors = tested["wrong"] / (search.scheme.repeats * len(search.members))
        size = search.sizes[search.choose(errors, len(search.members))]
        final = fan_out.call(signatures.final_ranking, *data, search, size)
        own = _signature(search, size, tested | final, joined, folds)
        found.append(own.reindex(gene=joined.genes.names))
        lists.append(search.genes[final["order"][:size]])
    result = xr.concat(found, pd.Index(list(searches), name="signature", dtype=object), "all", join="outer")
    result = result.assign({"studies": ("gene", joined.measured.sum(axis=0)), **joined.sample_variables()})
    result = result.assign_coords(cohort=joined.names, label=list(joined.classes))
    maps = fan_out.call(heat_maps, *data, lists)
    result.update({f"map_{name}": (("map", *MAP_DIMS[name]), values) for name, values in maps.items()})
    result.update(_overlaps(result))
    skipped = [name for name in joined.names if name not in searches]
    notes = [f"Too few classes for a signature of their own: {in_words(skipped)}."] if skipped else []
    result.attrs["summary"] = [*_summary(result), *notes, *joined.notes]
    result.attrs["methods"] = _methods(options, list(searches.values()))
    return result


def _overlaps(result: xr.Dataset) -> xr.Dataset:
    ranks, sizes = result["rank"].to_numpy(), result["size"].to_numpy()
    measures = np.full((4, len(ranks), len(ranks)), np.nan)
    for first, second in combinations(range(len(ranks)), 2):
        both = ~np.isnan(ranks[first] + ranks[second])
        left, right = ranks[first, both], ranks[second, both]
        leading = np.intersect1d(np.argsort(left)[:LONG_LIST], np.argsort(right)[:LONG_LIST])
        shared = overlap(left <= sizes[first], right <= sizes[second])
        measures[:, first, second] = (*shared, len(leading))
    names = ("shared", "expected", "overlap_p", "shared_in_top_100")
    return xr.Dataset(
        {name: (("signature", "other"), own) for name, own in zip(names, measures, strict=True)}
    )


def _summary(result: xr.Dataset) -> list[str]:
    main = result.isel(signature=0)
    leading = result["gene"].to_numpy()[np.argsort(main["rank"].to_numpy())[: min(5, int(main["size"]))]]
    lines = [
        f"A signature of {counted(int(main['size']), 'gene')}, led by {in_words(leading)}, tells "
        f"{in_words(result['label'].values)} apart with a nested cross-validated error of "
        f"{float(main['nested_error']):.0%}; naming each study's commonest class gives "
        f"{float(main['majority_error']):.0%}."
    ]
    if main["nested_error_high"] >= main["majority_error"]:
        lines.insert(0, "No signature does clearly better than naming each study's commonest class.")
    if not np.isnan(main["stability"]):
        lines.append(
            f"Its stability over the folds is {float(main['stability']):.2f}, where 1 is the same genes "
            "every time and 0 is chance."
        )
    alone = result.isel(signature=slice(1, MOST_NAMED))
    if alone.sizes["signature"]:
        columns = alone["signature"].values, alone["size"].values, main["shared"].values[1:MOST_NAMED]
        parts = [
            f"{shared:.0f} of the {size:,} from {name}" for name, size, shared in zip(*columns, strict=True)
        ]
        lines.append(f"Of the genes that studies choose alone, it holds {in_words(parts)}.")
    return lines


def _methods(options: SignatureOptions, searches: list[Search]) -> str:
    size = (
        f"The size was set to {min(options.genes, len(searches[0].genes))}."
        if options.genes
        else "The size is the smallest whose cross-validated error is within a standard error of the least. "
        f"The nested error makes that choice again within each fold, by {signatures.INNER_FOLDS} inner folds."
    )
    return (
        f"Studies were joined by {INTEGRATIONS[resolved(options.integration, '')[0]]}. Genes were ranked by "
        "recursive elimination with a linear SVM of cost 1, halving from the largest power of two. "
        "Integration and elimination were repeated in each fold of "
        f"{schemes_in_words(search.scheme for search in searches)}. {size} Stability is the "
        "index of Nogueira et al. (2018). Overlaps are tested hypergeometrically among the genes that both "
        "lists could hold."
    )


def files(result: xr.Dataset) -> dict[str, str]:
    return selected_list(tables(result)["genes"]["gene"])


def tables(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    main, names = result.isel(signature=0), result["signature"].to_numpy()
    ranks = pd.DataFrame(result["rank"].to_numpy().T, columns=names).astype("Int64")
    ranking = pd.DataFrame(
        {
            "gene": result["gene"].to_numpy(),
            "rank": ranks.iloc[:, 0].array,
            "frequency": main["frequency"].to_numpy(),
            "highest_in": result["label"].to_numpy()[main["highest"].fillna(0).to_numpy().astype(int)],
            "studies": result["studies"].to_numpy(),
            **{f"rank_in_{name}": ranks[name].array for name in names[1:]},
        }
    ).dropna(subset="rank").sort_values("rank", ignore_index=True)  # fmt: skip
    found = {
        "genes": ranking.head(int(main["size"])),
        "signatures": pd.DataFrame({name: result[name].to_numpy() for name in SIGNATURE_COLUMNS}),
        "errors": result["curve"]
        .to_series()
        .dropna()
        .rename_axis(["signature", "size"])
        .reset_index(name="error"),
        "ranking": ranking,
    }
    if len(names) > 1:
        first, second = np.triu_indices(len(names), 1)
        columns = {
            name: result[name].to_numpy()[first, second]
            for name in ("shared", "expected", "overlap_p", "shared_in_top_100")
        }
        table = pd.DataFrame({"first": names[first], "second": names[second], **columns})
        found["overlap"] = table.rename(columns={"overlap_p": "p"}).astype(
            {"shared": int, "shared_in_top_100": int}
        )
    return found
