"""Classifiers by the names that users give them.

Commands, study files and the estimator `Classifier` all offer what is named here. Help reads this module,
so the classifiers are imported only when one is made.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

if TYPE_CHECKING:
    from cohortrank.compute.prediction.classifiers import Priors
    from cohortrank.compute.prediction.models import Recipe
    from cohortrank.compute.prediction.selection import GeneRule

BasicName = Literal["ccp", "bayes-ccp", "dlda", "1nn", "3nn", "centroid", "svm"]
"""Those that work on the selected genes."""
ClassifierName = Literal[BasicName, "pam", "tree", "tsp", "auto"]
BASIC: tuple[str, ...] = get_args(BasicName)
WITH_POSTERIORS = ("bayes-ccp", "pam")
WITH_OWN_GENES = ("pam", "tsp")
AUTO_CANDIDATES = ("dlda", "ccp", "centroid", "svm")
NEIGHBOURS = ("3nn", "1nn")
"""Their models contain the training samples, so `auto` can choose them only if they are named too."""


@dataclass(frozen=True)
class Settings:
    """Where there are several gene rules or costs, each fold picks among them by nested cross-validation."""

    genes: tuple[GeneRule, ...] = ()
    costs: tuple[float, ...] = (1.0,)
    kernel: Literal["linear", "radial"] = "linear"
    priors: Priors = "equal"
    threshold: float | None = None
    pairs: int = 5
    node: str = "ccp"


def basic_classifiers(classes: int, paired: bool = False) -> tuple[str, ...]:
    """Those that BRB-ArrayTools offers for such a design."""
    if classes > 2:
        return ("dlda", "1nn", "3nn", "centroid")
    return tuple(name for name in BASIC if not (paired and name == "bayes-ccp"))


def recipe_named(name: str, settings: Settings, named_classifiers: Sequence[str] = ()) -> Recipe:
    from cohortrank.compute.prediction.nested import BinaryTree, Tuned
    from cohortrank.compute.prediction.shrinkage import ShrunkenCentroids
    from cohortrank.compute.prediction.top_pairs import TopScoringPairs

    if name == "pam":
        return ShrunkenCentroids(settings.threshold)
    if name == "tsp":
        return TopScoringPairs(settings.pairs)
    if name == "tree":
        return BinaryTree(recipe_named(settings.node, settings), settings.genes[0])
    if name == "auto":
        names = (*AUTO_CANDIDATES, *(other for other in NEIGHBOURS if other in named_classifiers))
        return Tuned(tuple((candidate, recipe_named(candidate, settings)) for candidate in names))
    costs = settings.costs if name == "svm" else (1.0,)
    candidates = tuple(
        (_words(genes, settings.genes, cost, costs), _basic(name, genes, cost, settings))
        for genes in settings.genes
        for cost in costs
    )
    return Tuned(candidates) if len(candidates) > 1 else candidates[0][1]


def _basic(name: str, genes: GeneRule, cost: float, settings: Settings) -> Recipe:
    from cohortrank.compute.prediction import classifiers

    recipes: dict[str, Recipe] = {
        "ccp": classifiers.CompoundCovariate(genes),
        "bayes-ccp": classifiers.CompoundCovariate(genes, settings.priors),
        "dlda": classifiers.Centroids(genes, diagonal=True),
        "1nn": classifiers.Neighbours(genes, 1),
        "3nn": classifiers.Neighbours(genes, 3),
        "centroid": classifiers.Centroids(genes),
        "svm": classifiers.SupportVectors(genes, cost, settings.kernel),
    }
    return recipes[name]


def _words(genes: GeneRule, rules: Sequence[GeneRule], cost: float, costs: Sequence[float]) -> str:
    rule = f"alpha {genes.alpha:g}" if genes.method == "significance" else f"{genes.size} genes"
    return ", ".join([rule] * (len(rules) > 1) + [f"cost {cost:g}"] * (len(costs) > 1))
