"""The tables of a `rank` result. Sets are listed most coherent first."""

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.compute.arrays import Array, Bools, Ints
from cohortrank.compute.coca.fdr import measure_recovery
from cohortrank.flows.lists import selected_list
from cohortrank.storage.annotations import unique_names

SIGNIFICANT = 0.05


def set_order(result: xr.Dataset) -> Ints:
    """Sets that beat random ones first, then by coherence."""
    return np.lexsort((-result["coherence"].to_numpy(), result["q"].to_numpy() > SIGNIFICANT))


def tables(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    order = set_order(result)
    made = {"ranking": _ranking(result, order), "sets": _sets(result, order)}
    if result.sizes["cohort"] > 1:
        made["cohorts"] = _cohorts(result, order)
    if "condition" in result.dims:
        made["conditions"] = _conditions(result, order)
    if "method" in result.dims:
        measures = result[["auroc", "average_precision", "precision_over_chance"]].isel(set=order)
        made["validation"] = measures.to_dataframe(["set", "method"]).reset_index()
    made["activity"] = _activity(result, order)
    return made


def best_genes(ranking: Ints, most: int) -> Ints:
    listed = np.flatnonzero((ranking > 0) & (ranking <= most))
    return listed[np.argsort(ranking[listed])]


def get_selected(result: xr.Dataset) -> Bools:
    """Sets × genes."""
    if "selected" in result:
        return result["selected"].to_numpy()
    # Results that were written without the variable selected the whole shortlist.
    is_listed = (result["rank"] > 0) & (result["rank"] <= result.attrs["shortlist"]) & ~result["guide"]
    return np.asarray(is_listed & ~(result["p"] > SIGNIFICANT))


def files(result: xr.Dataset) -> dict[str, str]:
    """For several sets, ranking.tsv serves as the list."""
    if result.sizes["set"] > 1:
        return {}
    best = best_genes(result["rank"].to_numpy()[0], result.sizes["gene"])
    return selected_list(result["gene"].to_numpy()[best[get_selected(result)[0, best]]])


def _rank_column(ranking: Array) -> pd.arrays.IntegerArray:
    return pd.arrays.IntegerArray(ranking.astype(np.int64), ranking == 0)


def _ranking(result: xr.Dataset, order: Ints) -> pd.DataFrame:
    ranking, is_guide, is_selected = (
        result["rank"].to_numpy(),
        result["guide"].to_numpy(),
        get_selected(result),
    )
    listed = [best_genes(ranking[row], result.attrs["top"]) for row in order]
    rows, genes = np.repeat(order, [len(own) for own in listed]), np.concatenate(listed)
    table = pd.DataFrame({"set": result["set"].to_numpy()[rows], "gene": result["gene"].to_numpy()[genes]})
    for name in ("rank", "score", "guide", "rank_low", "rank_high", "top_frequency", "fdr"):
        column = result[name].to_numpy()[rows, genes]
        table[name] = column.astype(np.int64) if column.dtype.kind == "i" else column
    table.insert(5, "selected", is_selected[rows, genes])
    table["recall"], table["enrichment"] = np.hstack(
        [
            measure_recovery(is_guide[row, indices], is_guide[row].sum(), int(ranking[row].max()))
            for row, indices in zip(order, listed, strict=True)
        ]
    )
    if "member_fraction" in result:
        table["member_fraction"] = result["member_fraction"].to_numpy()[rows, genes]
    if "cohort_rank" in result:
        own = result["cohort_rank"].to_numpy()[rows, :, genes]
        table["studies"] = (own > 0).sum(1)
        for name, column in zip(result["cohort"].to_numpy(), own.T, strict=True):
            table[f"rank_in_{name}"] = _rank_column(column)
    return table


def _objective_weights(weights: xr.DataArray) -> dict[str, Array]:
    if weights.sizes["objective"] == 1:
        return {}
    return {
        f"weight_{name}": weights.sel(objective=name).to_numpy().ravel()
        for name in weights["objective"].to_numpy()
    }


def _sets(result: xr.Dataset, order: Ints) -> pd.DataFrame:
    columns = {
        "set": result["set"],
        "size": result["size"],
        "guides": result["guide"].sum("gene"),
        "genes": np.count_nonzero(result["rank"].to_numpy(), axis=1),
        **{name: result[name] for name in ("coherence", "p", "q")},
        "selected_genes": get_selected(result).sum(axis=1),
    }
    if result.sizes["cohort"] == 1:
        columns["random_coherence"] = result["cohort_expected"][:, 0]
        columns["skipped_replicates"] = result["cohort_skipped"][:, 0]
        columns |= _objective_weights(result["objective_weight"])
    else:
        columns["studies"] = result["cohort_coherence"].count("cohort")
        if result["p"].notnull().any():
            columns["active_studies"] = (result["cohort_p"] <= SIGNIFICANT).sum("cohort")
    return pd.DataFrame({name: np.asarray(column)[order] for name, column in columns.items()})


def _cohorts(result: xr.Dataset, order: Ints) -> pd.DataFrame:
    names = {"cohort_expected": "random_coherence", "cohort_skipped": "skipped_replicates"}
    variables = [
        "cohort_guides",
        "cohort_coherence",
        "cohort_expected",
        "cohort_p",
        "cohort_weight",
        "cohort_skipped",
    ]
    table = result[variables].isel(set=order).to_dataframe(["set", "cohort"]).reset_index()
    table = table.rename(columns=lambda name: names.get(name, name.removeprefix("cohort_")))
    table.insert(6, "active", (table["p"] <= SIGNIFICANT).astype("boolean").mask(table["p"].isna()))
    table = table.assign(**_objective_weights(result["objective_weight"].isel(set=order)))
    within_set = np.lexsort((-table["weight"], table.index // result.sizes["cohort"]))
    return table.iloc[within_set].reset_index(drop=True)


def _conditions(result: xr.Dataset, order: Ints) -> pd.DataFrame:
    p, statistic = result["difference_p"].to_numpy(), result["difference"].to_numpy()
    listed = [
        (row, cohort, gene)
        for row in order
        for cohort, own in enumerate(p[row])
        for gene in np.argsort(-statistic[row, cohort], kind="stable")[
            : min(result.attrs["top"], np.isfinite(own).sum())
        ]
    ]
    rows, cohorts, genes = np.array(listed, np.intp).reshape(-1, 3).T
    table = pd.DataFrame(
        {
            "set": result["set"].to_numpy()[rows],
            "cohort": result["cohort"].to_numpy()[cohorts],
            "gene": result["gene"].to_numpy()[genes],
            "guide": result["guide"].to_numpy()[rows, genes],
            "statistic": statistic[rows, cohorts, genes],
            "p": p[rows, cohorts, genes],
            "q": result["difference_q"].to_numpy()[rows, cohorts, genes],
        }
    )
    for column, name in enumerate(result["condition"].to_numpy()):
        table[f"rank_in_{name}"] = _rank_column(
            result["condition_rank"].to_numpy()[rows, cohorts, column, genes]
        )
        table[f"participation_in_{name}"] = result["participation"].to_numpy()[rows, cohorts, column, genes]
    return table


def _activity(result: xr.Dataset, order: Ints) -> pd.DataFrame:
    """A row for each sample and a column for each set, ready to join to a sample table."""
    samples = pd.DataFrame(
        {"cohort": result["sample_cohort"].to_numpy(), "sample": result["sample_id"].to_numpy()}
    )
    parts = [samples]
    if "context" in result.coords:
        parts.append(pd.DataFrame({result.attrs["context"]: result["context"].to_numpy()}))
    parts.append(
        pd.DataFrame(result["activity"].to_numpy()[order].T, columns=result["set"].to_numpy()[order])
    )
    table = pd.concat(parts, axis=1)
    return table.set_axis(unique_names(table.columns), axis=1)
