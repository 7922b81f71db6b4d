"""Making each evaluation, and gathering the scores in one dataset."""

from typing import Any

import numpy as np
import xarray as xr

from cohortrank.compute.arrays import Floats
from cohortrank.compute.fanout import FanOut, Partial
from cohortrank.compute.integration.methods import METHODS
from cohortrank.compute.permutation.relabellings import Shuffles
from cohortrank.compute.transfer import designs, scores
from cohortrank.compute.transfer.discriminant import DISCRIMINANT, ENOUGH_GENES
from cohortrank.compute.transfer.learning import Recipes, portable, resolved
from cohortrank.compute.transfer.quantiles import PROBABILITIES, integrated_quantiles
from cohortrank.flows.across import Joined, join, scheme_of
from cohortrank.flows.crossplatform.planning import Evaluation, Plan, evaluations_of, recipes_of
from cohortrank.flows.crossplatform.summary import best_first, methods, summary
from cohortrank.flows.options.crossplatform import CrossplatformOptions
from cohortrank.flows.prediction.saving import holding
from cohortrank.storage.models import SavedModel

SHUFFLES_IN_BLOCK = 2000
TIE = 1e-9


def analyse(plan: Plan, fan_out: FanOut) -> xr.Dataset:
    options = plan.options
    joined = join(plan.classes, options, fan_out)
    recipes = recipes_of(plan, joined)
    evaluations, skipped = evaluations_of(plan, joined)
    outcomes = _predict(evaluations, joined, recipes, options, fan_out)
    rows = [
        _scores(own, outcome, joined, options)
        | {"p": _p_values(own, outcome, joined, recipes, options, fan_out)}
        for own, outcome in zip(evaluations, outcomes, strict=True)
    ]
    dims = ("evaluation", "method", "rival")
    result = xr.Dataset(
        {name: (dims[: 1 + np.ndim(own)], [row[name] for row in rows]) for name, own in rows[0].items()}
    )
    result.update(_methods(recipes))
    result.update(_predictions(evaluations, outcomes, joined))
    result.update(_cohorts(joined, recipes, fan_out))
    result.attrs["summary"] = [*summary(result, joined), *skipped, *joined.notes]
    schemes = [
        scheme_of(options, joined.samples, own.split.test) for own in evaluations if not own.is_transfer
    ]
    result.attrs["methods"] = methods(schemes, result)
    best = recipes.names()[best_first(result)[0]][0]
    return holding(result, _saved(best, joined, recipes, options, fan_out), options.classifier)


def _saved(
    integration: str, joined: Joined, recipes: Recipes, options: CrossplatformOptions, fan_out: FanOut
) -> SavedModel:
    """One integration with every classifier, learned from all the samples."""
    step, *predictors = fan_out.call(
        portable, joined.studies, joined.samples, recipes, integration, options.seed
    )
    return SavedModel(
        kind="classes",
        trained_on=joined.names,
        outcome=options.by,
        classes=list(joined.classes),
        scale="log2" if all(cohort.is_log2 for cohort in joined.cohorts) else "standardised",
        genes=joined.genes.names.tolist(),
        steps=[step],
        predictors=dict(zip(recipes.classifiers, predictors, strict=True)),
        enough_genes={
            name: ENOUGH_GENES
            for name in recipes.classifiers
            if resolved(integration, name)[1] == DISCRIMINANT
        },
    )


def _predict(
    evaluations: list[Evaluation],
    joined: Joined,
    recipes: Recipes,
    options: CrossplatformOptions,
    fan_out: FanOut,
) -> list[Partial]:
    """`predicted` has a leading axis of rounds."""
    data = joined.studies, joined.samples
    # With two studies, holding one out is training on the other.
    splits = {_key(own): own.split for own in evaluations if own.is_transfer}
    items = [(*data, split, recipes, options.seed, True) for split in splits.values()]
    transfers = dict(zip(splits, fan_out.each(designs.predict_split, items, "Held-out studies"), strict=True))

    def outcome(own: Evaluation) -> Partial:
        if own.is_transfer:
            return {name: values[None] for name, values in transfers[_key(own)].items()}
        scheme = scheme_of(options, joined.samples, own.split.test)
        return fan_out.gather(
            designs.cross_validate,
            *(*data, own.split.test, scheme.count, recipes),
            replicates=scheme.repeats,
            block_size=1,
            seed=options.seed,
            label=f"Cross-validation: {own.test}",
        )

    return [outcome(own) for own in evaluations]


def _key(evaluation: Evaluation) -> tuple[bytes, bytes]:
    return evaluation.split.train.tobytes(), evaluation.split.test.tobytes()


def _scores(
    own: Evaluation, outcome: Partial, joined: Joined, options: CrossplatformOptions
) -> dict[str, Any]:
    fold_count = None if own.is_transfer else scheme_of(options, joined.samples, own.split.test).count
    truth, rounds = joined.samples.label[own.split.test], outcome["predicted"]
    alone = outcome.get("alone", np.full_like(rounds, designs.UNSCORED))[0]
    return {
        "design": own.design,
        "train": own.train,
        "test": own.test,
        "samples": len(truth),
        "classes_tested": len(np.unique(truth)),
        **scores.accuracies(rounds, truth, joined.samples.patient[own.split.test], fold_count),
        "balanced_accuracy_alone": np.where(
            alone[0] == designs.UNSCORED, np.nan, scores.balanced_accuracy(alone, truth)
        ),
        "genes": outcome["genes"].mean(axis=0),
        "only_right": scores.only_right(rounds[0], truth),
    }


def _p_values(
    own: Evaluation,
    outcome: Partial,
    joined: Joined,
    recipes: Recipes,
    options: CrossplatformOptions,
    fan_out: FanOut,
) -> Floats:
    members, samples = own.split.test, joined.samples
    truth, predicted = samples.label[members], outcome["predicted"][0]
    wanted = options.permutations if own.is_transfer else options.cv_permutations
    shuffles = Shuffles(wanted, truth, samples.study[members])
    if shuffles.count < 1 or shuffles.distinct < 2:
        return np.full(predicted.shape[1], np.nan)
    refit = joined.studies, samples, members, scheme_of(options, samples, members).count, recipes
    null = fan_out.gather(
        designs.score_shuffled if own.is_transfer else designs.cross_validate_shuffled,
        *((predicted, truth) if own.is_transfer else refit),
        shuffles,
        replicates=shuffles.count,
        block_size=SHUFFLES_IN_BLOCK if own.is_transfer else 2,
        seed=options.seed,
        label="Permutations",
    )["balanced_accuracy"]
    return shuffles.p_values((null >= scores.balanced_accuracy(predicted, truth) - TIE).sum(axis=0))


def _methods(recipes: Recipes) -> xr.Dataset:
    chosen = [resolved(*name) for name in recipes.names()]
    blank = len(designs.BASELINES)
    names = recipes.names() + [("none", baseline) for baseline in designs.BASELINES]
    columns = {
        "integration": [integration for integration, _ in names],
        "classifier": [classifier for _, classifier in names],
        "chosen": [" + ".join(own) for own in chosen] + [""] * blank,
        "adapts": [METHODS[integration].adapts for integration, _ in chosen] + [False] * blank,
        "baseline": [False] * len(chosen) + [True] * blank,
    }
    return xr.Dataset({name: ("method", values) for name, values in columns.items()})


def _predictions(evaluations: list[Evaluation], outcomes: list[Partial], joined: Joined) -> xr.Dataset:
    """Each sample's class code in the first round of each evaluation."""
    tested = [own.split.test for own in evaluations]
    return xr.Dataset(
        {
            "predicted": (
                ("prediction", "method"),
                np.concatenate([own["predicted"][0] for own in outcomes]),
            ),
            "prediction_evaluation": (
                "prediction",
                np.repeat(np.arange(len(tested)), list(map(len, tested))),
            ),
            "prediction_sample": ("prediction", np.concatenate(tested)),
            **joined.sample_variables(),
        },
        {"label": list(joined.classes)},
    )


def _cohorts(joined: Joined, recipes: Recipes, fan_out: FanOut) -> xr.Dataset:
    shown = list(dict.fromkeys(["none", *recipes.integrations]))
    quantiles = fan_out.call(integrated_quantiles, joined.studies, joined.samples, recipes, shown)
    return xr.Dataset(
        {
            "quantiles": (("integrated_by", "cohort", "probability"), quantiles),
            "genes_mapped": ("cohort", list(joined.genes.mapped)),
            "genes_shared": ("cohort", joined.measured.sum(axis=1)),
        },
        {"integrated_by": shown, "cohort": joined.names, "probability": PROBABILITIES},
    )
