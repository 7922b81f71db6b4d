"""The report of `classify`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from cohortrank.report.figures import SHARE_AXIS, Figure, Plot, columns, guide, line, matrix, rule
from cohortrank.report.glossary import Table
from cohortrank.report.palette import MARKED, MUTED, style
from cohortrank.report.prediction import COLUMNS, accuracies, stability

_COLUMNS = COLUMNS | {
    "design": "cv is cross-validation or the bootstrap; test is the samples that were set aside.",
    "auc": "The area under the ROC curve, of one class against the rest; 0.5 is chance.",
}
TABLES = {
    "accuracy": Table(
        "How often each classifier is right on samples that it was not trained on.",
        _COLUMNS
        | {
            "p": "Of the accuracy, from permutations of the classes, if any were asked for.",
            "errors": "Samples predicted wrongly, averaged over any repeats.",
            "genes": "The number of genes in the final model.",
            "unclassified": "Samples whose posterior probability is under 0.8, for bayes-ccp.",
            "accuracy_if_classified": "The accuracy without those samples.",
        },
    ),
    "predictions": Table("Each classifier's call on each sample, made without that sample.", _COLUMNS),
    "classes": Table(
        "How well each class is told from the rest.",
        _COLUMNS
        | {
            "class": "The class.",
            "sensitivity": "The share of its samples that are called it.",
            "specificity": "The share of the other samples that are not.",
            "ppv": "The chance that a sample called this class belongs to it.",
            "npv": "The chance that a sample called otherwise does not.",
        },
    ),
    "confusion": Table("Samples by actual and predicted class, averaged over any repeats.", _COLUMNS),
    "misclassified": Table("The samples that every classifier gets wrong. Check their labels.", _COLUMNS),
    "genes": Table(
        "The genes that the classifiers use.",
        {
            "classifiers": "Those that chose their genes in this way.",
            "frequency": "The share of folds that chose the gene.",
            "in_model": "Whether the final model has it.",
            "mean_*": "Its mean expression in the class named.",
        },
    ),
}


def figures(result: xr.Dataset, tables: Mapping[str, pd.DataFrame]) -> list[Figure]:
    accuracy, classes = tables["accuracy"].dropna(subset="accuracy"), result["class"].values
    designs = _designs(result)
    confusions = {
        f"{classifier}, {designs[design]}": _confusion(result.sel(design=design, classifier=classifier))
        for design, classifier in zip(accuracy["design"], accuracy["classifier"], strict=True)
    }
    curves = {
        f"{name}, {designs[design]}": _roc(result, design, place)
        for design in accuracy["design"].unique()
        for place, name in enumerate(classes[:1] if len(classes) == 2 else classes)
    }
    permuted = accuracy["classifier"].unique() if result.sizes["permutation"] else []
    return [
        _accuracy(result, accuracy),
        Figure("Confusion matrix", "Samples, averaged over any repeats.", confusions),
        Figure("ROC curves", "One class against the rest, from the scores of held-out samples.", curves),
        stability({str(name): own for name, own in tables["genes"].groupby("classifiers", sort=False)}),
        Figure(
            "Permutation test",
            "Cross-validated accuracy after relabelling. The line marks that with the true labels.",
            {name: _null(result.sel(design="cv", classifier=name)) for name in permuted},
        ),
    ]


def _designs(result: xr.Dataset) -> dict[str, str]:
    return {
        "cv": "bootstrap" if result.attrs["options"]["cv"] == "632" else "cross-validation",
        "test": "test set",
    }


def _accuracy(result: xr.Dataset, table: pd.DataFrame) -> Figure:
    table = table.assign(design=table["design"].map(_designs(result)))
    styles = {design: style(place) for place, design in enumerate(table["design"].unique())}
    sizes = result["confusion"].values[0, 0].sum(axis=1)
    plot = accuracies(table, "accuracy", "classifier", "design", styles, float(sizes.max() / sizes.sum()))
    return Figure("Accuracy", "With 95% intervals. The dotted line is the largest class's share.", plot)


def _confusion(merit: xr.Dataset) -> Plot:
    classes = merit["class"].values
    return matrix(
        pd.DataFrame(merit["confusion"].values, classes, classes), "Predicted", "Actual", ".1~f", zmin=0
    )


def _roc_points(lead: NDArray[Any], positive: NDArray[np.bool_]) -> tuple[NDArray[Any], NDArray[Any]]:
    _, steps = np.unique(-lead, return_inverse=True)
    false, true = (
        np.cumsum([0, *np.bincount(steps, own)]) / max(own.sum(), 1) for own in (~positive, positive)
    )
    return false, true


def _roc(result: xr.Dataset, design: str, place: int) -> Plot:
    scores, actual = result["score"].values, result["actual"].values
    rows = (result["role"].values == design) & (actual != "") & ~np.isnan(scores[:, 0, 0])
    leads = scores[rows, :, place] - np.delete(scores[rows], place, axis=2).max(axis=2)
    positive, areas = actual[rows] == result["class"].values[place], result["auc"].sel(design=design).values
    traces = [guide([0, 1], [0, 1])]
    for number, name in enumerate(result["classifier"].values):
        label = f"{name}, AUC {areas[number, place]:.2f}"
        traces.append(line(*_roc_points(leads[:, number], positive), label, style(number)))
    return Plot(traces, "1 − specificity", "Sensitivity", {"xaxis": SHARE_AXIS, "yaxis": SHARE_AXIS})


def _null(merit: xr.Dataset) -> Plot:
    permuted = merit["permuted_accuracy"].values.round(9)
    values, counts = np.unique(
        permuted if len(np.unique(permuted)) <= 60 else permuted.round(2), return_counts=True
    )
    layout = {"xaxis": SHARE_AXIS, "shapes": [rule("x", float(merit["accuracy"]), MARKED)]}
    return Plot([columns(values, counts, "", MUTED)], "Accuracy", "Relabellings", layout)
