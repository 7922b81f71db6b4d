"""An integration followed by a classifier, learned from one set of training samples."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.integration.anchor import AnchoredCentring
from cohortrank.compute.integration.base import Integration
from cohortrank.compute.integration.effects import class_effects
from cohortrank.compute.integration.methods import METHODS
from cohortrank.compute.integration.moments import moments
from cohortrank.compute.integration.standard import FunctionalProfiles
from cohortrank.compute.prediction import training
from cohortrank.compute.prediction.folds import Folds
from cohortrank.compute.prediction.margins import fit_machines
from cohortrank.compute.prediction.models import Linear, Model, centred
from cohortrank.compute.prediction.portable import to_data
from cohortrank.compute.prediction.recipes import Settings, recipe_named
from cohortrank.compute.prediction.selection import GeneRule
from cohortrank.compute.transfer.discriminant import DISCRIMINANT, discriminant
from cohortrank.compute.transfer.studies import Samples, Studies

SELECTED_GENES = 100
LEAVE_PLATFORM_LEVELS = ("none", "mrs", "qd")
"""After these, a gene still lies at another level in each study. An SVM on all genes copes with that best."""


def resolved(integration: str, classifier: str) -> tuple[str, str]:
    """What `auto` stands for."""
    integration = "anchor" if integration == "auto" else integration
    if classifier == "auto":
        classifier = "svm" if integration in LEAVE_PLATFORM_LEVELS else DISCRIMINANT
    return integration, classifier


@dataclass(frozen=True, eq=False)
class Recipes:
    """Each integration with each classifier."""

    integrations: tuple[str, ...]
    classifiers: tuple[str, ...] = ()
    top: int | None = None
    svm: Settings = Settings()  # noqa: RUF009 (it is frozen)
    members: Any = None
    """Genes × gene sets, for functional profiles."""

    def names(self) -> list[tuple[str, str]]:
        return [(integration, own) for integration in self.integrations for own in self.classifiers]

    def integration(self, name: str, genes: Ints) -> Integration:
        method = METHODS[resolved(name, "")[0]]
        return FunctionalProfiles(self.members[genes]) if method is FunctionalProfiles else method()

    def settings(self, classifier: str) -> Settings:
        everything = classifier == "svm" and not self.top
        rule = (
            GeneRule("all", variance="pooled")
            if everything
            else GeneRule("top", size=self.top or SELECTED_GENES)
        )
        return Settings((rule,), self.svm.costs, self.svm.kernel)


def learn(
    recipes: Recipes, name: str, values: Floats, samples: Samples, train: Ints, genes: Ints, seed: int
) -> tuple[Integration, list[Model]]:
    """Fit one integration, and each classifier after it. `values` holds just the samples and genes given."""
    labels, study = samples.label[train], samples.study[train]
    integration = recipes.integration(name, genes).fit(values, labels, study)
    classifiers = [resolved(name, own)[1] for own in recipes.classifiers]
    integrated = cache(lambda: integration.transform(values, study))

    @cache
    def whole() -> training.Split:
        patients = np.unique(samples.patient[train], return_inverse=True)[1]
        examples = training.Samples(_completed(integrated(), labels, samples.classes), patients)
        return training.Split(examples, labels, samples.classes, Folds.whole(np.ones(len(train))), seed)

    def fit(classifier: str) -> Model:
        if classifier == DISCRIMINANT:
            anchored = isinstance(integration, AnchoredCentring)
            effects = (
                integration.centred_effects() if anchored else class_effects(integrated(), 0 * study, labels)
            )
            return discriminant(effects, labels, samples.classes, recipes.top)
        settings = recipes.settings(classifier)
        plain = settings.genes[0].method == "all" and settings.kernel == "linear" and len(settings.costs) == 1
        if plain:
            return _machine_on_all_genes(integrated(), labels, samples.classes, settings.costs[0])
        return recipe_named(classifier, settings).fit(whole())

    return integration, [fit(classifier) for classifier in classifiers]


def portable(
    studies: Studies, samples: Samples, recipes: Recipes, name: str, seed: int
) -> list[dict[str, Any]]:
    """An integration and then each classifier, learned from everything and turned into plain data."""
    everyone, genes = (np.arange(size) for size in studies.values.shape)
    integration, models = learn(recipes, name, studies.values, samples, everyone, genes, seed)
    if isinstance(integration, FunctionalProfiles):
        integration.members = None  # fitting kept the sets that it uses
    return [to_data(part) for part in (integration, *models)]


def _midway(values: Floats, labels: Ints, classes: int) -> Floats:
    """Each gene's mean of class means, which stands in for a missing value because it favours no class."""
    return np.asarray(moments(moments(values, labels, classes).mean).mean[0], values.dtype)


def _completed(values: Floats, labels: Ints, classes: int) -> Floats:
    """The classifiers would ignore a gene that most samples lack, as one from a single small study is."""
    missing = np.isnan(values)
    rare = 2 * missing.sum(axis=0) > len(values)
    return np.where(missing & rare, _midway(values, labels, classes), values) if rare.any() else values


def _machine_on_all_genes(values: Floats, labels: Ints, classes: int, cost: float) -> Model:
    """The linear SVM without the gene statistics that selection needs, which take most of its time."""
    centre = _midway(values, labels, classes)
    about = centred(values, centre)
    coefficients, intercepts = fit_machines(about @ about.T, labels, classes, cost)
    genes = np.flatnonzero(~np.isnan(centre))
    weights = (coefficients.astype(values.dtype) @ about)[:, None, genes].astype(float)
    rule = Linear(centre[None, genes].astype(float), weights, intercepts[:, None], pairwise=True)
    return Model(genes, np.ones((1, len(genes)), bool), rule, np.zeros((1, 2), bool))
