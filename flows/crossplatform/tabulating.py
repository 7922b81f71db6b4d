"""The tables of `crossplatform`."""

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.compute.transfer.scores import mcnemar

SCORES = (
    "accuracy", "balanced_accuracy", "p", "accuracy_low", "accuracy_high", "balanced_accuracy_low",
    "balanced_accuracy_high", "balanced_accuracy_alone", "samples", "genes", "chosen",
)  # fmt: skip


def tables(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    columns = ["design", "train", "test", "integration", "classifier", *SCORES, "adapts"]
    rows = result[columns].to_dataframe(["evaluation", "method"]).reset_index()
    rows["uses_test_samples"] = rows["adapts"] & rows["design"].isin(["holdout", "pairwise"])
    rows = rows.sort_values(["evaluation", "balanced_accuracy"], ascending=[True, False], kind="stable")
    rows = rows[[*columns[:-1], "uses_test_samples"]].reset_index(drop=True)
    pairwise = rows["design"] == "pairwise"
    found = {
        "accuracy": rows[~pairwise].drop(columns="train"),
        "pairwise": rows[pairwise].drop(columns="design").reset_index(drop=True),
        "comparisons": _comparisons(result),
        "predictions": _predictions(result),
        "cohorts": _cohorts(result),
    }
    return {name: table for name, table in found.items() if len(table) or name == "accuracy"}


def _comparisons(result: xr.Dataset) -> pd.DataFrame:
    names = np.array(method_names(result))
    first, second = np.triu_indices(len(names), 1)
    learner = ~result["baseline"].to_numpy()[first]
    first, second, counts = first[learner], second[learner], result["only_right"].to_numpy()
    table = pd.DataFrame(
        {name: result[name].to_numpy().repeat(len(first)) for name in ("design", "train", "test")}
    )
    table["first"], table["second"] = np.tile(names[first], len(counts)), np.tile(names[second], len(counts))
    only = counts[:, first, second].ravel(), counts[:, second, first].ravel()
    return table.assign(only_first_right=only[0], only_second_right=only[1], p=mcnemar(*only))


def method_names(result: xr.Dataset) -> list[str]:
    parts = (result[name].to_numpy() for name in ("integration", "classifier", "baseline"))
    return [
        own if baseline else f"{integration} + {own}"
        for integration, own, baseline in zip(*parts, strict=True)
    ]


def _predictions(result: xr.Dataset) -> pd.DataFrame:
    """A row for each sample and recipe, as in `classify`."""
    designs = result["design"].to_numpy()[result["prediction_evaluation"].to_numpy()]
    rows, methods = np.nonzero((designs != "pairwise")[:, None] & ~result["baseline"].to_numpy())
    samples, labels = result["prediction_sample"].to_numpy()[rows], result["label"].to_numpy()
    table = pd.DataFrame(
        {
            "design": designs[rows],
            "cohort": result["cohort"].to_numpy()[result["sample_cohort"].to_numpy()[samples]],
            "sample": result["sample_id"].to_numpy()[samples],
            **{name: result[name].to_numpy()[methods] for name in ("integration", "classifier")},
            "actual": labels[result["sample_class"].to_numpy()[samples]],
            "predicted": labels[result["predicted"].to_numpy()[rows, methods]],
        }
    )
    return table.assign(correct=table["predicted"] == table["actual"])


def _cohorts(result: xr.Dataset) -> pd.DataFrame:
    table = pd.DataFrame(
        {name: result[name].to_numpy() for name in ("cohort", "genes_mapped", "genes_shared")}
    )
    for code, label in enumerate(result["label"].to_numpy()):
        members = result["sample_cohort"].to_numpy()[result["sample_class"].to_numpy() == code]
        table[f"samples_{label}"] = np.bincount(members, minlength=len(table))
    return table
