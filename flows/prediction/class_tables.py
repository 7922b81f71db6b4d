"""The tables of predicted classes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.compute.prediction.intervals import estimate_accuracy_interval
from cohortrank.compute.prediction.metrics import leads
from cohortrank.compute.prediction.models import posteriors
from cohortrank.compute.prediction.recipes import WITH_POSTERIORS

CONFIDENT = 0.8
"""The posterior below which the Bayesian compound covariate leaves a sample unclassified."""


def _long(result: xr.Dataset, names: Sequence[str], dimensions: Sequence[str]) -> pd.DataFrame:
    return result[list(names)].to_dataframe(list(dimensions)).reset_index()


def prediction_table(result: xr.Dataset) -> pd.DataFrame:
    """One row for each sample and classifier, from `score`, `votes` and `actual`."""
    table = _long(
        result.assign(row=result["score"].isel({"class": 0}, drop=True)),
        ["actual", "row"],
        ["sample", "classifier"],
    )
    classes, rows = result["class"].values, np.arange(len(table))
    scores, votes = (result[name].values.reshape(len(table), -1) for name in ("score", "votes"))
    made = votes.any(axis=1)
    winners = np.where(votes == votes.max(axis=1, keepdims=True), np.nan_to_num(scores), -np.inf).argmax(
        axis=1
    )
    table = table[["sample", "classifier", "actual"]].assign(predicted=np.where(made, classes[winners], ""))
    judged = made & table["actual"].isin(classes).to_numpy()
    table["correct"] = (table["predicted"] == table["actual"]).astype("boolean").where(judged)
    if ((votes > 0) & (votes < 1)).any():
        table["share_correct"] = pd.Series(
            (votes * (table["actual"].to_numpy()[:, None] == classes)).sum(1)
        ).where(judged)
    margins = leads(scores)[rows, winners]
    table["margin"] = np.where(np.abs(margins) < 1e20, margins, np.nan)
    if table["classifier"].isin(WITH_POSTERIORS).any():
        probability = pd.Series(posteriors(scores)[rows, winners])
        table["probability"] = probability.where(table["classifier"].isin(WITH_POSTERIORS))
    if (bayesian := table["classifier"] == "bayes-ccp").any():
        table["unclassified"] = bayesian & (table["probability"] < CONFIDENT)
    return table


def tables(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    predictions = prediction_table(result)
    predictions.insert(0, "design", np.repeat(result["role"].values, result.sizes["classifier"]))
    return {
        "accuracy": _accuracy(result, predictions),
        "predictions": predictions,
        "classes": _classes(result),
        "confusion": _confusion(result),
        "misclassified": always_wrong(predictions),
        "genes": _genes(result),
    }


def _add_interval(table: pd.DataFrame, rate: str, count_column: str, result: xr.Dataset) -> None:
    """Replace the column of patient counts by the limits of the column `rate`."""
    # A result of release 0.1.0 has no fold count, and keeps the intervals of its stored tables.
    fold_count = result.attrs.get("fold_count")
    counts = table.pop(count_column)
    limits = (estimate_accuracy_interval(table[rate], counts, folds) for folds in (fold_count, None))
    table[f"{rate}_low"], table[f"{rate}_high"] = np.where(table["design"] == "cv", *limits)


def _accuracy(result: xr.Dataset, predictions: pd.DataFrame) -> pd.DataFrame:
    keys = ["design", "classifier"]
    table = _long(result, ["accuracy", "balanced_accuracy", "p", "patients"], keys)
    _add_interval(table, "accuracy", "patients", result)
    confusion = result["confusion"].values.reshape(len(table), *result["confusion"].shape[2:])
    table["samples"] = confusion.sum(axis=(1, 2)).round().astype(int)
    table["errors"] = ((1 - table["accuracy"]) * table["samples"]).round(8)
    table["auc"] = pd.DataFrame(result["auc"].values.reshape(len(table), -1)).mean(axis=1)
    table["genes"] = np.tile(result["in_model"].values.sum(axis=1), result.sizes["design"])
    if "unclassified" in predictions:
        bayesian = predictions[predictions["classifier"] == "bayes-ccp"]
        called = bayesian.assign(right=bayesian["correct"].astype("Float64").mask(bayesian["unclassified"]))
        extra = called.groupby(keys).agg(
            unclassified=("unclassified", "sum"), accuracy_if_classified=("right", "mean")
        )
        table = table.join(extra.astype(float), on=keys)
    table["chosen"] = np.tile(result["chosen"].values, result.sizes["design"])
    return table.sort_values(
        ["design", "accuracy"], ascending=True, kind="stable", ignore_index=True,
        key=lambda column: -column.round(12) if column.name == "accuracy" else column,
    )  # fmt: skip


def _classes(result: xr.Dataset) -> pd.DataFrame:
    names = ["sensitivity", "specificity", "ppv", "npv", "auc", "class_patients", "other_patients"]
    table = _long(result, names, ["design", "classifier", "class"])
    for rate, trials in (("sensitivity", "class_patients"), ("specificity", "other_patients")):
        _add_interval(table, rate, trials, result)
    return table


def _confusion(result: xr.Dataset) -> pd.DataFrame:
    named = result.assign_coords(predicted=result["class"].values)
    table = _long(named, ["confusion"], ["design", "classifier", "class", "predicted"])
    return table.rename(columns={"class": "actual", "confusion": "samples"})


def always_wrong(predictions: pd.DataFrame) -> pd.DataFrame:
    wrong = ~predictions["correct"].fillna(True).astype(bool)
    hard = predictions[wrong.groupby(predictions["sample"]).transform("all")]
    calls = hard.groupby(["design", "sample", "actual"], sort=False)["predicted"]
    return calls.agg(lambda labels: ", ".join(labels.unique())).reset_index()


def _genes(result: xr.Dataset) -> pd.DataFrame:
    """Classifiers that chose alike share their rows."""
    selected, final = result["frequency"].values, result["in_model"].values
    alike: dict[bytes, list[int]] = {}
    for place in range(len(selected)):
        alike.setdefault(selected[place].tobytes() + final[place].tobytes(), []).append(place)
    means = {
        f"mean_{name}": own
        for name, own in zip(result["class"].values, result["class_mean"].values.T, strict=True)
    }
    parts = []
    for places in alike.values():
        table = pd.DataFrame(
            {
                "feature": result["feature"].values,
                "gene": result["gene"].values,
                "classifiers": ", ".join(result["classifier"].values[places]),
                "frequency": selected[places[0]],
                "in_model": final[places[0]],
                **means,
            }
        )
        order = np.lexsort((-np.ptp(result["class_mean"].values, axis=1), -table["frequency"]))
        parts.append(table.iloc[order].query("frequency > 0 or in_model"))
    return pd.concat(parts, ignore_index=True)
