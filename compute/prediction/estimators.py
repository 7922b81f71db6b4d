"""The classifiers and selectors as scikit-learn estimators. X is samples × genes, with NaN for missing."""

from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cohortrank.compute.arrays import Array, Bools, Floats
from cohortrank.compute.prediction import classifiers, nested, shrinkage, top_pairs
from cohortrank.compute.prediction.classifiers import Priors
from cohortrank.compute.prediction.elimination import eliminate, halving_sizes
from cohortrank.compute.prediction.folds import Folds
from cohortrank.compute.prediction.margins import fit_machines
from cohortrank.compute.prediction.models import Recipe, from_contests, posteriors
from cohortrank.compute.prediction.recipes import (
    AUTO_CANDIDATES,
    WITH_POSTERIORS,
    ClassifierName,
    Settings,
    recipe_named,
)
from cohortrank.compute.prediction.selection import GeneRule, Variance
from cohortrank.compute.prediction.training import Samples, Split

ACCEPTED: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan", "order": "C"}


class _Supervised(BaseEstimator):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def _split(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Split:
        values, y = validate_data(self, X, y, **ACCEPTED)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"{type(self).__name__} needs two classes or more, but y holds one class.")
        samples = Samples(values, None if groups is None else np.unique(groups, return_inverse=True)[1])
        whole = Folds.whole(np.ones(len(labels)))
        return Split(samples, labels, len(self.classes_), whole, getattr(self, "random_state", 0) or 0)


class GeneSelector(SelectorMixin, _Supervised):  # type: ignore[misc]
    """Base of the selectors. When no gene passes, the best one is kept."""

    def rule(self) -> GeneRule:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        selection = self.rule().select(self._split(X, y))
        self.genes_ = selection.genes[selection.used[0]]
        self.none_passed_, self.ordinary_tests_ = selection.fallbacks[0].tolist()
        return self

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.genes_)


class SignificantGenes(GeneSelector):
    """Genes with a t or F test's p-value below `alpha`, and class means at least `fold_change` apart."""

    def __init__(self, alpha: float = 0.001, fold_change: float = 1.0, variance: Variance = "random") -> None:
        self.alpha = alpha
        self.fold_change = fold_change
        self.variance = variance

    def rule(self) -> GeneRule:
        return GeneRule("significance", self.alpha, self.fold_change, variance=self.variance)


class TopGenes(GeneSelector):
    """The `k` genes with the largest t or F statistics."""

    def __init__(self, k: int = 50, variance: Variance = "random") -> None:
        self.k = k
        self.variance = variance

    def rule(self) -> GeneRule:
        return GeneRule("top", size=self.k, variance=self.variance)


class _TwoClassSelector(GeneSelector):
    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags


class LowErrorGenes(_TwoClassSelector):
    """Genes that alone misclassify less than `largest_error` of the samples. Two classes only."""

    def __init__(self, largest_error: float = 0.2) -> None:
        self.largest_error = largest_error

    def rule(self) -> GeneRule:
        return GeneRule("misclassification", largest_error=self.largest_error)


class GreedyPairs(_TwoClassSelector):
    """The greedy pairs of Bø and Jonassen (2002). Two classes only."""

    def __init__(self, pairs: int = 25) -> None:
        self.pairs = pairs

    def rule(self) -> GeneRule:
        return GeneRule("pairs", size=2 * self.pairs)


class RecursiveElimination(GeneSelector):
    """SVM-RFE by halving, down to `k` genes. `order_` lists all genes from best to worst."""

    def __init__(self, k: int = 10) -> None:
        self.k = k

    def rule(self) -> GeneRule:
        return GeneRule("rfe", size=self.k)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        split = self._split(X, y)
        sizes = halving_sizes(self.n_features_in_, self.k)
        self.order_ = eliminate(split.samples.values.T, split.labels, split.classes, sizes).order
        self.genes_ = np.sort(self.order_[: self.k])
        return self


class GeneClassifier(ClassifierMixin, _Supervised):  # type: ignore[misc]
    """Base of the classifiers. After `fit`, `genes_` are the columns used and `model_` is what was learnt."""

    def recipe(self) -> Recipe:
        """The same classifier in the form that fits many folds at once."""
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Samples of one group share a fold in any inner cross-validation."""
        return self._fit(self._split(X, y, groups), self.recipe())

    def _fit(self, split: Split, recipe: Recipe) -> Self:
        self.model_ = recipe.fit(split)
        self.genes_ = self.model_.genes[self.model_.used[0]]
        return self

    def _values(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, reset=False, **ACCEPTED))

    def _scores(self, X: ArrayLike) -> Floats:
        values = self._values(X)
        return self.model_.scores(values)

    def decision_function(self, X: ArrayLike) -> Floats:
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: ArrayLike) -> Array:
        winners = self._scores(X).argmax(axis=1)
        return np.asarray(self.classes_[winners])


class _OnSelectedGenes(GeneClassifier):
    def __init__(self, selector: GeneSelector | None = None) -> None:
        self.selector = selector

    @property
    def _genes(self) -> GeneRule:
        return GeneRule("all", variance="pooled") if self.selector is None else self.selector.rule()


class CompoundCovariate(_OnSelectedGenes):
    """Genes weighted by t. Given as `selector`, and not in a pipeline, a selector lends its moderated t."""

    def recipe(self) -> Recipe:
        return classifiers.CompoundCovariate(self._genes)


class BayesianCompoundCovariate(_OnSelectedGenes):
    """The compound covariate taken as normal in each class, with one variance."""

    def __init__(self, selector: GeneSelector | None = None, priors: Priors = "equal") -> None:
        self.selector = selector
        self.priors = priors

    def recipe(self) -> Recipe:
        return classifiers.CompoundCovariate(self._genes, self.priors)

    def predict_proba(self, X: ArrayLike) -> Floats:
        return posteriors(self._scores(X))


class DiagonalDiscriminant(_OnSelectedGenes):
    """Diagonal linear discriminant analysis, without class priors."""

    def recipe(self) -> Recipe:
        return classifiers.Centroids(self._genes, diagonal=True)


class NearestCentroid(_OnSelectedGenes):
    """The nearest class mean, by Euclidean distance."""

    def recipe(self) -> Recipe:
        return classifiers.Centroids(self._genes)


class NearestNeighbours(_OnSelectedGenes):
    """A vote among the `k` nearest samples; the nearest breaks a tie."""

    def __init__(self, selector: GeneSelector | None = None, k: int = 1) -> None:
        self.selector = selector
        self.k = k

    def recipe(self) -> Recipe:
        return classifiers.Neighbours(self._genes, self.k)


class SupportVectorMachine(_OnSelectedGenes):
    """One machine for each pair of classes, on unscaled genes.

    The radial kernel's width is `gamma` over the summed variances of the genes. With `precomputed`, X holds
    kernel values against the training samples.
    """

    def __init__(
        self,
        selector: GeneSelector | None = None,
        cost: float = 1.0,
        kernel: Literal["linear", "radial", "precomputed"] = "linear",
        gamma: float = 1.0,
    ) -> None:
        self.selector = selector
        self.cost = cost
        self.kernel = kernel
        self.gamma = gamma

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def recipe(self) -> Recipe:
        if self.kernel not in ("linear", "radial"):
            raise ValueError(f"On genes the kernel must be 'linear' or 'radial', not {self.kernel!r}.")
        return classifiers.SupportVectors(self._genes, self.cost, self.kernel, self.gamma)

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        if self.kernel != "precomputed":
            return super().fit(X, y, groups)
        split = self._split(X, y)
        kernel = split.samples.values
        if kernel.shape[0] != kernel.shape[1] or np.isnan(kernel).any():
            raise ValueError("A precomputed kernel must be square and have no missing value.")
        self.dual_coef_, self.intercept_ = fit_machines(kernel, split.labels, split.classes, self.cost)
        return self

    def _scores(self, X: ArrayLike) -> Floats:
        if self.kernel != "precomputed":
            return super()._scores(X)
        return from_contests(self._values(X) @ self.dual_coef_.T + self.intercept_)


class ShrunkenCentroids(GeneClassifier):
    """PAM. Without a `threshold`, an inner cross-validation finds `threshold_`. `centroids_` are shrunken."""

    def __init__(self, threshold: float | None = None, random_state: int = 0) -> None:
        self.threshold = threshold
        self.random_state = random_state

    def recipe(self) -> shrinkage.ShrunkenCentroids:
        return shrinkage.ShrunkenCentroids(self.threshold)

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        split = self._split(X, y, groups)
        fit = shrinkage.Standardised(split)
        self.threshold_ = self.recipe().threshold_for(split, 0, fit)
        self.centroids_ = fit.means + fit.scales * fit.shrunken(self.threshold_)
        return self._fit(split, shrinkage.ShrunkenCentroids(self.threshold_))

    def predict_proba(self, X: ArrayLike) -> Floats:
        return posteriors(self._scores(X))


class TopScoringPairs(GeneClassifier):
    """A vote of gene pairs on which of the two is higher, so any rising transform of a sample is harmless."""

    def __init__(self, pairs: int = 5) -> None:
        self.pairs = pairs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags

    def recipe(self) -> Recipe:
        return top_pairs.TopScoringPairs(self.pairs)


class BinaryTree(GeneClassifier):
    """Divides the classes in two again and again, each time as `node` (a compound covariate) does best."""

    def __init__(
        self, node: _OnSelectedGenes | None = None, largest_error: float = 0.5, random_state: int = 0
    ) -> None:
        self.node = node
        self.largest_error = largest_error
        self.random_state = random_state

    def recipe(self) -> Recipe:
        node = CompoundCovariate() if self.node is None else self.node
        return nested.BinaryTree(node.recipe(), node._genes, self.largest_error)


class BestOf(GeneClassifier):
    """The candidate with the fewest errors in an inner cross-validation, and the earliest of equals."""

    def __init__(self, candidates: tuple[GeneClassifier, ...] = (), random_state: int = 0) -> None:
        self.candidates = candidates
        self.random_state = random_state

    def recipe(self) -> Recipe:
        candidates = self.candidates or [Classifier(name) for name in AUTO_CANDIDATES]
        return nested.Tuned(tuple((repr(candidate), candidate.recipe()) for candidate in candidates))


class Classifier(_OnSelectedGenes):
    """What `--classifier NAME` means, on `selector`'s genes or else on all. pam and tsp choose their own."""

    def __init__(
        self, name: str = "dlda", selector: GeneSelector | None = None, random_state: int = 0
    ) -> None:
        self.name = name
        self.selector = selector
        self.random_state = random_state

    def recipe(self) -> Recipe:
        if self.name not in (names := get_args(ClassifierName)):
            raise ValueError(f"There is no classifier {self.name!r}. Choose from {', '.join(names)}.")
        return recipe_named(self.name, Settings((self._genes,)))

    @available_if(lambda self: self.name in WITH_POSTERIORS)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Floats:
        return posteriors(self._scores(X))
