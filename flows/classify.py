"""`classify`: cross-validate classifiers side by side, try them on a test set, and save them."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.errors import DesignError
from cohortrank.compute.fanout import FanOut
from cohortrank.compute.integration.moments import moments
from cohortrank.compute.prediction import metrics, validation
from cohortrank.compute.prediction.models import Model
from cohortrank.compute.prediction.portable import to_data
from cohortrank.compute.prediction.training import Samples
from cohortrank.compute.prediction.validation import Relabeller, Trial
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.prediction.class_tables import tables
from cohortrank.flows.prediction.class_wording import methods, summary
from cohortrank.flows.prediction.design import Part, Plan, keeping_together, plan, without_training_samples
from cohortrank.flows.prediction.patients import certain_copies, copies_across, within_pairs
from cohortrank.flows.prediction.saving import files, holding, reference_of, with_reference_genes
from cohortrank.flows.wording import some
from cohortrank.storage.models import SavedModel

__all__ = ["analyse", "files", "plan", "tables"]

PER_PREDICTION = ("sample", "classifier", "class")


def _load(cohort: Cohort, groups: Ints | None, paired: bool) -> Samples:
    values = cohort.values().T
    return Samples(within_pairs(values, groups) if paired and groups is not None else values, groups, paired)


def _test_scores(samples: Samples, models: list[Model]) -> Floats:
    return np.stack([model.scores(samples.values) for model in models], axis=1)


def _class_means(samples: Samples, trial: Trial, genes: Ints) -> Floats:
    return moments(np.ascontiguousarray(samples.values[:, genes]), trial.labels, trial.classes).mean.T


def _reference(samples: Samples, genes: Ints) -> dict[Any, list[float]]:
    reference = reference_of(samples.values[:, genes])
    if not any(reference["spreads"]):
        raise DesignError("no gene varies between the training samples. Check the expression values.")
    return reference


def analyse(plan: Plan, fan_out: FanOut) -> xr.Dataset:
    plan = keeping_together(plan, fan_out.call(certain_copies, plan.training.cohort))
    trial, options, cohort = plan.trial, plan.options, plan.training.cohort
    samples = fan_out.share(_load, cohort, trial.groups, bool(options.pair))
    models = fan_out.call(validation.fit_on_all, samples, trial)
    final = np.zeros((len(models), cohort.shape[0]), np.bool_)
    for used, model in zip(final, models, strict=True):
        used[model.genes] = model.used[0]
    columns = with_reference_genes(np.concatenate([model.genes for model in models]), cohort.shape[0])
    reference = fan_out.call(_reference, samples, columns)
    found = validation.cross_validate(fan_out, samples, trial)

    _, rows = trial.folds.tests
    errors = np.array([trial.error(trial.labels, trial.folds, own) for own in found.scores.argmax(axis=2).T])
    p: Floats = np.full(len(models), np.nan)
    null: Floats = np.empty((0, len(models)))
    if options.permutations:
        relabeller = Relabeller.of(trial.labels, trial.groups, options.permutations)
        null = validation.permuted_errors(fan_out, samples, trial, relabeller)
        p = relabeller.p_values(errors, null)
    designs = {"cv": _judged(plan, plan.training, rows, found.scores, p, trial.scheme.kind == "bootstrap")}
    if plan.test:
        tested = fan_out.share(_load, plan.test.cohort, plan.test.patients, bool(options.pair))
        scores = fan_out.call(_test_scores, tested, models)
        copied, copies = fan_out.call(copies_across, plan.training.cohort, plan.test.cohort)
        if len(copied):
            blind = without_training_samples(plan, copies)
            unseen = fan_out.share(_load, blind.training.cohort, blind.trial.groups, bool(options.pair))
            blind_models = fan_out.call(validation.fit_on_all, unseen, blind.trial)
            scores[copied] = fan_out.call(_test_scores, tested, blind_models)[copied]
            copied_ids = some(plan.test.cohort.samples.index[copied])
            plan.notes.append(
                f"With a copy in training, so predicted by models fitted without it: {copied_ids}."
            )
        p = _test_p_values(plan, plan.test, scores.argmax(axis=2), fan_out)
        designs["test"] = _judged(plan, plan.test, np.arange(len(scores)), scores, p, False)

    genes = np.flatnonzero((final | (found.selected > 0)).any(axis=0))
    predictions, merits = zip(*designs.values(), strict=True)
    result = xr.merge([xr.concat(predictions, "sample"), xr.concat(merits, "design")]).assign(
        role=(
            "sample",
            np.repeat(list(designs), [own.sizes["sample"] for own in predictions]).astype(object),
        ),
        frequency=(("classifier", "feature"), found.selected[:, genes]),
        in_model=(("classifier", "feature"), final[:, genes]),
        class_mean=(("feature", "class"), fan_out.call(_class_means, samples, trial, genes)),
        chosen=("classifier", np.array([model.chosen for model in models], object)),
        folds_without_genes=("classifier", found.fallbacks[:, 0]),
        folds_with_ordinary_tests=("classifier", found.fallbacks[:, 1]),
        permuted_accuracy=(("permutation", "classifier"), 1 - null),
    )
    names = {"design": list(designs), "classifier": trial.classifiers, "class": plan.classes}
    result = result.assign_coords(
        {name: np.array(labels, object) for name, labels in names.items()}
    ).assign_coords(
        feature=cohort.features.index.to_numpy(object)[genes],
        gene=("feature", cohort.genes()[genes]),
    )
    result.attrs.update(
        summary=summary(plan, result), methods=methods(plan), fold_count=trial.scheme.effective_fold_count
    )
    return holding(result, _saved(plan, models, columns, reference), options.classifier)


def _test_p_values(plan: Plan, test: Part, predicted: Ints, fan_out: FanOut) -> Floats:
    """The models stay as they are, and the test samples' classes are shuffled."""
    known = test.labels >= 0
    if not (plan.options.permutations and known.any()):
        return np.full(predicted.shape[1], np.nan)
    relabeller = Relabeller.of(test.labels[known], test.patients[known], plan.options.permutations)
    null = fan_out.gather(
        validation.chance_errors,
        predicted[known],
        relabeller,
        replicates=relabeller.shuffles.count,
        block_size=1000,
        seed=plan.options.seed,
        label="Test permutations",
    )
    return relabeller.p_values((predicted != test.labels[:, None])[known].mean(axis=0), null["errors"])


def _judged(
    plan: Plan, part: Part, rows: Ints, scores: Floats, p: Floats, bootstrap: bool
) -> tuple[xr.Dataset, xr.Dataset]:
    """One design's predictions by sample, and its figures of merit."""
    pooled = [metrics.pooled(part.labels, rows, own, bootstrap) for own in scores.swapaxes(0, 1)]
    mean_scores, votes, counted_votes = (np.stack(own, axis=1) for own in zip(*pooled, strict=True))
    members = part.labels == np.arange(len(plan.classes))[:, None]
    confusion = np.einsum("ts,scp->ctp", members, counted_votes)
    rates = metrics.class_rates(confusion, plan.prevalence)
    scored = (part.labels >= 0) & votes.any(axis=(1, 2))
    leads = metrics.leads(mean_scores[scored]).swapaxes(0, 1)
    rates["auc"] = np.array(
        [
            [metrics.roc_area(lead, own[scored]) for lead, own in zip(each.T, members, strict=True)]
            for each in leads
        ]
    )
    predictions = xr.Dataset(
        {
            "score": (PER_PREDICTION, mean_scores),
            "votes": (PER_PREDICTION, votes),
            "actual": ("sample", np.array([*plan.classes, ""], object)[part.labels]),
        },
        {"sample": part.cohort.samples.index.to_numpy(object)},
    )
    with np.errstate(invalid="ignore"):
        accuracy = np.trace(confusion, axis1=1, axis2=2) / confusion.sum(axis=(1, 2))
        balanced = np.nansum(rates["sensitivity"], axis=1) / (confusion.sum(axis=2) > 0).sum(axis=1)
    if bootstrap:
        # Chance is another rate for balanced error, so the estimate needs a weight of its own.
        resubstituted = scores[-len(part.labels) :].argmax(axis=2).T
        pairs = zip(resubstituted, votes.swapaxes(0, 1), strict=True)
        balanced = 1 - np.array(
            [metrics.bootstrap_error(part.labels, *own, balanced=True)[0] for own in pairs]
        )
    merit = xr.Dataset(
        {
            "accuracy": ("classifier", accuracy),
            "balanced_accuracy": ("classifier", balanced),
            "p": ("classifier", p),
            "confusion": (("classifier", "class", "predicted"), confusion),
            "patients": len(set(part.patients[scored])),
            "class_patients": ("class", [len(set(part.patients[scored & own])) for own in members]),
            "other_patients": ("class", [len(set(part.patients[scored & ~own])) for own in members]),
            **{name: (("classifier", "class"), rate) for name, rate in rates.items()},
        }
    )
    return predictions, merit


def _saved(plan: Plan, models: list[Model], columns: Ints, reference: dict[Any, list[float]]) -> SavedModel:
    cohort = plan.training.cohort
    return SavedModel(
        kind="classes",
        trained_on=[cohort.name],
        outcome=plan.options.by,
        classes=list(plan.classes),
        scale="log2" if cohort.is_log2 else "standardised",
        genes=cohort.genes()[columns].tolist(),
        features=cohort.features.index[columns].tolist(),
        reference=reference,
        predictors={
            name: to_data(replace(model, genes=np.searchsorted(columns, model.genes)))
            for name, model in zip(plan.trial.classifiers, models, strict=True)
        },
        paired=bool(plan.options.pair),
    )
