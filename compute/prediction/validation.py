"""Cross-validating classifiers side by side, for the true labels and for relabellings."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.fanout import Block, FanOut, Partial, Shared
from cohortrank.compute.permutation.relabellings import Shuffles
from cohortrank.compute.prediction.folds import Folds, Scheme
from cohortrank.compute.prediction.metrics import bootstrap_error, vote_shares
from cohortrank.compute.prediction.models import Model, Recipe
from cohortrank.compute.prediction.recipes import BASIC, Settings, recipe_named
from cohortrank.compute.prediction.training import Samples, Split

PREDICTIONS_AT_ONCE = 1000
FOLD_CELLS_AT_ONCE = 20_000_000


@dataclass(frozen=True, eq=False)
class Trial:
    labels: Ints
    classes: int
    groups: Ints | None
    scheme: Scheme
    classifiers: tuple[str, ...]
    settings: Settings

    def __dask_tokenize__(self) -> object:
        groups = None if self.groups is None else self.groups.tolist()
        return (
            self.labels.tolist(),
            groups,
            repr((self.classes, self.scheme, self.classifiers, self.settings)),
        )

    @property
    def recipes(self) -> list[Recipe]:
        return [recipe_named(name, self.settings, self.classifiers) for name in self.classifiers]

    @property
    def is_quick(self) -> bool:
        """Whether a fold's work and memory go with its few selected genes, and not with all genes."""
        rules = self.settings.genes
        return len(rules) == 1 and rules[0].screens and set(self.classifiers) <= set(BASIC)

    @property
    def folds_at_once(self) -> int:
        """Memory goes with the class means and with the predictions of these folds."""
        by_predictions = PREDICTIONS_AT_ONCE * len(self.folds) // len(self.folds.tests[0])
        return max(1, min((512 if self.is_quick else 32) // self.classes, by_predictions))

    @cached_property
    def folds(self) -> Folds:
        return self.scheme.folds(self.labels, self.groups)

    def split(self, samples: Samples, labels: Ints) -> Split:
        folds = self.folds if self.scheme.kind == "loo" else self.scheme.folds(labels, self.groups)
        return Split(samples, labels, self.classes, folds, self.scheme.seed)

    def error(self, labels: Ints, folds: Folds, predicted: Ints) -> float:
        """From the predictions for `folds.tests`."""
        _, rows = folds.tests
        if self.scheme.kind != "bootstrap":
            return np.count_nonzero(predicted != labels[rows]) / len(rows)
        size = len(labels)
        left_out = vote_shares(rows[:-size], predicted[:-size], size, self.classes)
        return bootstrap_error(labels, predicted[-size:], left_out)[0]


@dataclass(frozen=True, eq=False)
class Validation:
    scores: Floats
    """Predictions × classifiers × classes."""
    selected: Floats
    """Classifiers × genes: the share of folds that used the gene."""
    fallbacks: Ints
    """Classifiers × 2: folds in which no gene passed, and folds that used ordinary tests."""


def cross_validate(fan_out: FanOut, samples: Shared[Samples], trial: Trial) -> Validation:
    parts = list(
        fan_out.blocks(
            _held_out,
            samples,
            trial,
            replicates=len(trial.folds),
            block_size=trial.folds_at_once,
            seed=trial.scheme.seed,
            label="Folds",
        )
    )
    selected, fallbacks = (
        np.sum([part[name] for part in parts], axis=0) for name in ("selected", "fallbacks")
    )
    return Validation(
        np.concatenate([part["scores"] for part in parts]), selected / len(trial.folds), fallbacks
    )


def _held_out(block: Block, samples: Samples, trial: Trial) -> Partial:
    split = trial.split(samples, trial.labels).part(block.start, block.stop)
    models = [recipe.fit(split) for recipe in trial.recipes]
    selected = np.zeros((len(models), samples.values.shape[1]), np.int32)
    for counts, model in zip(selected, models, strict=True):
        counts[model.genes] = model.used.sum(axis=0)
    return {
        "scores": np.stack([model.held_out(split) for model in models], axis=1),
        "selected": selected,
        "fallbacks": np.array([model.fallbacks.sum(axis=0) for model in models]),
    }


def fit_on_all(samples: Samples, trial: Trial) -> list[Model]:
    split = replace(trial.split(samples, trial.labels), folds=Folds.whole(trial.folds.pool))
    return [recipe.fit(split) for recipe in trial.recipes]


@dataclass(frozen=True, eq=False)
class Relabeller:
    """A group of one class takes another such group's class; in a mixed group, labels move only within it."""

    shuffles: Shuffles
    slots: Ints
    """Each sample's place among the shuffled outcomes."""

    @classmethod
    def of(cls, labels: Ints, groups: Ints | None, requested_count: int) -> Relabeller:
        samples = np.arange(len(labels))
        if groups is None:
            return cls(Shuffles(requested_count, labels), samples)
        _, leaders, units = np.unique(groups, return_index=True, return_inverse=True)
        mixed = np.bincount(units, labels != labels[leaders][units])[units] > 0
        first, slots = np.unique(np.where(mixed, samples, leaders[units]), return_inverse=True)
        return cls(Shuffles(requested_count, labels[first], np.where(mixed, units, -1)[first]), slots)

    def __dask_tokenize__(self) -> object:
        strata = None if self.shuffles.strata is None else self.shuffles.strata.tolist()
        return self.shuffles.wanted, self.shuffles.outcomes.tolist(), strata, self.slots.tolist()

    def draw(self, block: Block) -> Ints:
        return np.asarray(self.shuffles.outcomes[self.shuffles.draw(block)[:, self.slots]])

    def p_values(self, errors: Floats, permuted: Floats) -> Floats:
        return self.shuffles.p_values((permuted <= errors + 1e-12).sum(axis=0))


def permuted_errors(
    fan_out: FanOut, samples: Shared[Samples], trial: Trial, relabeller: Relabeller
) -> Floats:
    """Relabellings × classifiers. Folds, selection, tuning and fitting are all done again for each."""
    return fan_out.gather(
        _errors,
        samples,
        trial,
        relabeller,
        replicates=relabeller.shuffles.count,
        block_size=max(1, min(50 if trial.is_quick else 2, FOLD_CELLS_AT_ONCE // trial.folds.weights.size)),
        seed=trial.scheme.seed,
        label="Permutations",
    )["errors"]


def _errors(block: Block, samples: Samples, trial: Trial, relabeller: Relabeller) -> Partial:
    splits = [trial.split(samples, labels) for labels in relabeller.draw(block)]
    starts, recipes = range(0, len(trial.folds), trial.folds_at_once), trial.recipes
    predicted: list[list[Ints]] = [[] for _ in splits]
    for start in starts:
        parts = [split.part(start, start + trial.folds_at_once) for split in splits]
        ready = trial.settings.genes[0].prepared(parts) if trial.is_quick else parts
        for found, part in zip(predicted, ready, strict=True):
            found.append(np.array([recipe.fit(part).held_out(part).argmax(axis=1) for recipe in recipes]))
            part.memory.clear()
    errors = [
        [trial.error(split.labels, split.folds, own) for own in np.hstack(found)]
        for split, found in zip(splits, predicted, strict=True)
    ]
    return {"errors": np.array(errors)}


def chance_errors(block: Block, predicted: Ints, relabeller: Relabeller) -> Partial:
    """The errors of fixed samples × classifiers predictions against shuffled labels."""
    return {"errors": (relabeller.draw(block)[:, :, None] != predicted).mean(axis=1)}
