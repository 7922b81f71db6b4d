"""Classifiers that cross-validate within each fold's training samples: tuning, and the binary tree."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from cohortrank.compute.arrays import Bools, Floats, Ints
from cohortrank.compute.prediction.folds import Folds
from cohortrank.compute.prediction.models import NEVER, Model, Recipe, fold_by_fold, joined, switched
from cohortrank.compute.prediction.selection import GeneRule
from cohortrank.compute.prediction.training import Moments, Split

MOST_CLASSES_TRIED_IN_FULL = 6


def error_rate(recipe: Recipe, split: Split) -> float:
    _, rows = split.folds.tests
    wrong = recipe.fit(split).held_out(split).argmax(axis=1) != split.labels[rows]
    return float(np.average(wrong, weights=split.folds.pool[rows]))


@dataclass(frozen=True)
class Tuned:
    """Each fold uses the candidate with the fewest inner errors, and the earliest of equals."""

    candidates: tuple[tuple[str, Recipe], ...]
    """Each with the words that describe it."""

    def fit(self, split: Split) -> Model:
        folds = range(len(split.folds))
        errors = [[error_rate(recipe, split.inner(fold)) for _, recipe in self.candidates] for fold in folds]
        winners, part_of_fold = np.unique(np.argmin(errors, axis=1), return_inverse=True)
        models: list[Model] = [self.candidates[winner][1].fit(split) for winner in winners]
        if len(folds) > 1:
            return switched(models, part_of_fold, np.array(folds), split.classes)
        words = [self.candidates[winners[0]][0], models[0].chosen]
        return replace(models[0], chosen=", ".join(filter(None, words)))


@dataclass(frozen=True, eq=False)
class Branches:
    nodes: tuple[Model, ...]
    sides: Ints
    """Nodes × classes: -1 and 1 for the node's two groups, 0 for a class it does not see."""
    ceilings: Floats
    """Of classes left merged, only the largest can be predicted."""

    def scores(self, values: Floats, folds: Ints) -> Floats:
        """A class's least margin on the way to it, which is positive only for the leaf reached."""
        scores = np.full((len(values), len(self.ceilings)), -NEVER if self.nodes else 0.0)
        for node, sides in zip(self.nodes, self.sides, strict=True):
            margins = np.diff(node.scores(values), axis=1)
            scores = np.where(sides, np.minimum(scores, margins * sides), scores)
        return np.asarray(np.minimum(scores, self.ceilings))


@dataclass(frozen=True)
class BinaryTree:
    """Each node divides its classes in the way that `node` predicts best."""

    node: Recipe
    genes: GeneRule
    largest_error: float = 0.5

    def fit(self, split: Split) -> Model:
        return fold_by_fold([self._grow(split, pool) for pool in split.folds.weights], split.classes)

    def _grow(self, split: Split, pool: Floats) -> Model:
        sizes = split.members @ pool
        nodes: list[Model] = []
        sides, ceilings = [], np.where(sizes > 0, -NEVER, NEVER)
        waiting = [sizes > 0]
        while waiting:
            classes = waiting.pop()
            if classes.sum() < 2:
                continue
            own_pool = pool * classes[split.labels]
            second, error = self._best_division(split, classes, own_pool)
            if error > self.largest_error and nodes:
                ceilings[classes & (np.arange(len(sizes)) != (sizes * classes).argmax())] = NEVER
                continue
            nodes.append(self.node.fit(_divided(split, second, Folds.whole(own_pool))))
            sides.append(np.where(second, 1, -1) * classes)
            waiting += [second, classes & ~second]
        genes, parts = joined(nodes) if nodes else (np.zeros(1, np.intp), ())
        fallbacks = np.any([np.zeros((1, 2), np.bool_), *(node.fallbacks for node in nodes)], axis=0)
        rule = Branches(parts, np.array(sides, np.intp).reshape(-1, len(sizes)), ceilings)
        return Model(genes, np.ones((1, len(genes)), np.bool_), rule, np.asarray(fallbacks))

    def _best_division(self, split: Split, classes: Bools, pool: Floats) -> tuple[Bools, float]:
        inner = replace(split, folds=split.inner_folds(pool))
        divisions = [np.isin(np.arange(len(classes)), group) for group in self._groups(inner, classes)]
        trials = self.genes.prepared([_divided(split, second, inner.folds) for second in divisions])
        errors = [error_rate(self.node, trial) for trial in trials]
        return divisions[int(np.argmin(errors))], min(errors)

    def _groups(self, split: Split, classes: Bools) -> Iterator[list[int]]:
        """Every division of a few classes. Of many, each class alone and each cluster of their centroids."""
        present = np.flatnonzero(classes).tolist()
        if len(present) <= MOST_CLASSES_TRIED_IN_FULL:
            for size in range(1, len(present)):
                yield from map(list, combinations(present[1:], size))
            return
        from scipy.cluster.hierarchy import linkage

        whole = replace(split, folds=Folds.whole(split.folds.pool))
        moments = Moments(whole, self.genes.select(whole).genes)
        groups = [[member] for member in present]
        for left, right, *_ in linkage((moments.offsets / np.sqrt(moments.variances()))[present, 0], "ward"):
            groups.append(groups[int(left)] + groups[int(right)])
        yield from groups[:-2]


def _divided(split: Split, second: Bools, folds: Folds) -> Split:
    return replace(split, labels=second[split.labels].astype(np.intp), classes=2, folds=folds)
