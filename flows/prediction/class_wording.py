"""The summary and the methods paragraph of `classify`."""

import numpy as np
import xarray as xr

from cohortrank.compute.arrays import Floats
from cohortrank.compute.prediction.recipes import WITH_OWN_GENES
from cohortrank.flows.prediction.design import Plan
from cohortrank.flows.wording import counted, in_words

OWN_GENES = set(WITH_OWN_GENES)


def _scheme(plan: Plan) -> str:
    scheme = plan.trial.scheme
    if scheme.kind == "bootstrap":
        return f"the 0.632+ bootstrap of {counted(scheme.count, 'resample')}"
    if scheme.kind == "loo":
        unit = "pair" if plan.options.pair else "one" if plan.trial.groups is None else "one-patient"
        return f"leave-{unit}-out cross-validation"
    return f"{f'{scheme.repeats} rounds of ' * (scheme.repeats > 1)}{scheme.count}-fold cross-validation"


def _span(values: Floats, style: str) -> str:
    return " to ".join(dict.fromkeys(format(value, style) for value in (values.min(), values.max())))


def _overall(merit: xr.Dataset) -> str:
    p = merit["p"].values
    return _span(merit["accuracy"].values, ".1%") + ("" if np.isnan(p).any() else f" (p = {_span(p, '.2g')})")


def _each(merit: xr.Dataset) -> str:
    accuracy, names = merit["accuracy"].values, merit["classifier"].values
    return ", ".join(
        f"{names[at]} {accuracy[at]:.1%}" for at in np.argsort(-accuracy.round(12), kind="stable")
    )


def summary(plan: Plan, result: xr.Dataset) -> list[str]:
    sizes, folds = np.bincount(plan.training.labels), len(plan.trial.folds)
    classes = in_words(f"{name} ({size})" for name, size in zip(plan.classes, sizes, strict=True))
    classes = classes if len(sizes) <= 4 else f"{len(sizes)} classes"
    cv, count = result.sel(design="cv"), len(plan.trial.classifiers)
    among = f", over {count} classifiers" * (count > 1)
    lines = [
        f"Estimated accuracy on {classes}{among}: {_overall(cv)}.",
        f"By {_scheme(plan)}: {_each(cv)}. The largest class is {sizes.max() / sizes.sum():.1%} of the "
        "samples.",
    ]
    if plan.test:
        known, unknown = (plan.test.labels >= 0).sum(), (plan.test.labels < 0).sum()
        if known:
            lines.append(f"On {counted(known, 'test sample')}: {_each(result.sel(design='test'))}.")
        if unknown:
            lines.append(f"predictions.tsv also has {counted(unknown, 'test sample')} of unknown class.")
    if len(plan.trial.classifiers) > 1:
        lines.append(
            "The best of several is flattered by being picked; --classifier auto picks inside each fold."
        )
    if not plan.options.permutations:
        lines.append("For p-values, add --permutations 1000.")
    if empty := int(result["folds_without_genes"].max()):
        lines.append(f"In {empty:,} of {folds:,} folds no gene passed, and the best one was used.")
    if ordinary := int(result["folds_with_ordinary_tests"].max()):
        lines.append(
            f"In {ordinary:,} of {folds:,} folds the random variance model fitted badly, "
            "and ordinary tests were used."
        )
    return [*lines, *plan.notes]


def _selection(plan: Plan) -> str:
    options, rules = plan.options, plan.trial.settings.genes
    sizes, levels = (
        " or ".join(dict.fromkeys(f"{getattr(rule, name):g}" for rule in rules)) for name in ("size", "alpha")
    )
    test = f"{'paired ' * bool(options.pair)}{'t' if len(plan.classes) == 2 else 'F'} test"
    test += {
        "random": " under the random variance model (Wright and Simon 2003)",
        "random-once": " under the random variance model (Wright and Simon 2003), fitted once",
        "pooled": "",
    }[options.variance]
    ratio = f" and a fold ratio of at least {options.fold_change:g}" * (options.fold_change > 1)
    return {
        "significance": f"those with p < {levels}{ratio} in a {test}",
        "top": f"the best {sizes} in a {test}",
        "misclassification": f"those that alone misclassify under {options.gene_error:.0%} of the samples",
        "pairs": f"{sizes}, taken as greedy pairs (Bø and Jonassen 2002)",
        "rfe": f"the {sizes} left by SVM recursive feature elimination, halving each round",
        "all": "all that vary",
    }[options.select]


def methods(plan: Plan) -> str:
    names = plan.trial.classifiers
    sentences = [
        f"The accuracy of {in_words(names)} was estimated by {_scheme(plan)}.",
        "Gene selection and fitting were repeated on each training set, and any tuning used an inner 10-fold "
        "cross-validation.",
    ]
    if set(names) - OWN_GENES:
        exception = (
            f" (but {in_words(sorted(OWN_GENES & set(names)))} chose their own)"
            if OWN_GENES & set(names)
            else ""
        )
        sentences.append(f"The genes used{exception} were {_selection(plan)}.")
    if plan.options.permutations:
        sentences.append(
            f"P-values compare each error with those of up to {plan.options.permutations:,} relabellings, "
            "for each of which the whole procedure was repeated."
        )
    sentences.append(
        "Intervals are 95% Clopper-Pearson intervals on the number of patients. Cross-validated ones were "
        "widened for the dependence between folds and for their smaller training sets."
    )
    return " ".join(sentences)
