"""A cross-platform evaluation in words."""

import numpy as np
import xarray as xr

from cohortrank.compute.prediction.folds import Scheme
from cohortrank.compute.transfer.discriminant import DISCRIMINANT
from cohortrank.flows.across import INTEGRATIONS, Joined, schemes_in_words
from cohortrank.flows.crossplatform.tabulating import method_names
from cohortrank.flows.wording import counted, in_words

DESIGNS = {
    "holdout": "on a study left out of training",
    "pairwise": "trained on one study and tested on another",
    "pooled": "in pooled cross-validation",
    "single": "in cross-validation within each study",
}
"""From the sternest test to the kindest."""
MOST_NAMED = 5


def _of_design(result: xr.Dataset, design: str) -> xr.Dataset:
    return result.isel(evaluation=result["design"].to_numpy() == design)


def _designs(result: xr.Dataset) -> list[str]:
    return [design for design in DESIGNS if design in result["design"].to_numpy()]


def best_first(result: xr.Dataset) -> list[int]:
    """The methods that are not baselines, by their mean balanced accuracy in the sternest design."""
    means = _of_design(result, _designs(result)[0])["balanced_accuracy"].mean("evaluation").to_numpy()
    return [int(method) for method in np.argsort(-means, kind="stable") if not result["baseline"][method]]


def summary(result: xr.Dataset, joined: Joined) -> list[str]:
    (design, *kinder), (best, *rest), names = _designs(result), best_first(result), method_names(result)
    rows = _of_design(result, design)
    means, own = rows["balanced_accuracy"].mean("evaluation").to_numpy(), rows.isel(method=best)
    recipe = "the default recipe" if names[best] == "auto + auto" else names[best]
    lines = [
        f"{DESIGNS[design].capitalize()}, {recipe} tells {in_words(joined.classes)} apart with a balanced "
        f"accuracy of {means[best]:.2f}, where chance is {1 / len(joined.classes):.2f}."
    ]
    each, tests = own["balanced_accuracy"].to_numpy(), own["test"].to_numpy()
    if len(each) > MOST_NAMED or design == "pairwise":
        lines.append(
            f"That is a mean: it ranges from {each.min():.2f}, on {tests[each.argmin()]}, to "
            f"{each.max():.2f}."
        )
    elif len(each) > 1:
        parts = [f"{value:.2f} on {test}" for value, test in zip(each, tests, strict=True)]
        lines.append(f"That is the mean of {in_words(parts)}.")
    if rest:
        others = in_words(f"{means[method]:.2f} with {names[method]}" for method in rest[:MOST_NAMED])
        lines.append(
            f"It is the best of {len(rest) + 1} recipes, which flatters it a little. Next come {others}."
        )
    if design in ("holdout", "pairwise"):
        lines.append(_use_of_test_samples(own))
    if "pooled" in kinder:
        pooled = _of_design(result, "pooled")["accuracy"].to_numpy()[0]
        lines.append(
            f"Pooled cross-validation, which flatters every method, gives an accuracy of {pooled[best]:.2f}; "
            f"knowing only a sample's study gives {pooled[names.index('study')]:.2f}."
        )
    if lone := sorted(set(rows["test"].values[rows["classes_tested"].values == 1])):
        lines.append(
            f"In {in_words(lone)} there is one class only, so balanced accuracy there is plain accuracy."
        )
    everywhere = int(joined.measured.all(axis=0).sum())
    usable = int((joined.measured.sum(axis=0) > 1).sum())
    more = f"; {usable - everywhere:,} more are used where they are measured" * (usable > everywhere)
    return [*lines, f"Every cohort measures {counted(everywhere, 'gene')}{more}."]


def _use_of_test_samples(own: xr.Dataset) -> str:
    recipe = f"The recipe, {own['chosen'].item()},"
    if not own["adapts"]:
        return f"{recipe} scores each held-out sample without the others."
    alone = own["balanced_accuracy_alone"].to_numpy().mean()
    apart = (
        "It cannot score one sample alone"
        if np.isnan(alone)
        else f"One sample at a time, it reaches {alone:.2f}"
    )
    return f"{recipe} uses the held-out study's unlabelled samples together. {apart}."


def methods(schemes: list[Scheme], result: xr.Dataset) -> str:
    chosen = [name.split(" + ") for name in result["chosen"].values if name]
    integrations = "; ".join(dict.fromkeys(INTEGRATIONS[integration] for integration, _ in chosen))
    discriminant = (
        f" {DISCRIMINANT} is diagonal linear discriminant analysis with the median variance added to each "
        "gene's." * any(classifier == DISCRIMINANT for _, classifier in chosen)
    )
    folds = f" Every method had the same {schemes_in_words(schemes)}." if schemes else ""
    return (
        "Probes were merged by gene, and each split used the genes that both of its sides measure. "
        f"Integration ({integrations}), gene selection and classifier were learned from the training "
        f"samples of each split.{discriminant}{folds} The baselines "
        "predict the commonest training class, overall (majority) or in the sample's own study (study). "
        "Intervals are exact binomial, joined over classes for balanced accuracy. Permutation p-values "
        "shuffle labels within study. Methods were compared by McNemar's exact test; it and the "
        "permutation test use the first round only."
    )
