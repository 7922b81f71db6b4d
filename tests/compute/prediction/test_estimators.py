"""The estimators against scikit-learn, SciPy and the definitions written out."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from sklearn import feature_selection, neighbors, svm
from sklearn.utils.estimator_checks import check_estimator

from cohortrank import estimators as ours
from cohortrank.compute.prediction.elimination import halving_sizes
from cohortrank.compute.variance_model import fit_random_variance

CLASSES = [
    kind
    for kind in map(vars(ours).get, ours.__all__)
    if "prediction" in kind.__module__ and isinstance(kind, type)
]


def cohort(classes=2, samples=48, genes=600, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(samples) % (classes + 1) % classes)
    values = rng.standard_normal((samples, genes))
    values[:, :40] += 0.7 * rng.standard_normal((classes, 40))[y]
    values = values / np.sqrt(rng.gamma(3, 1, genes)) + rng.normal(8, 1, genes)
    values[rng.random(values.shape) < missing] = np.nan
    return values[:-12], y[:-12], values[-12:]


def moderated(X, y):
    a, b = X[y == 0], X[y == 1]
    na, nb = (~np.isnan(a)).sum(0), (~np.isnan(b)).sum(0)
    df = na + nb - 2
    variances = (np.nanvar(a, 0) * na + np.nanvar(b, 0) * nb) / df
    prior = fit_random_variance(variances, df)
    shrunk = (df * variances + prior.df * prior.variance) / (df + prior.df)
    t = (np.nanmean(b, 0) - np.nanmean(a, 0)) / np.sqrt(shrunk * (1 / na + 1 / nb))
    return t, 2 * stats.t.sf(abs(t), df + prior.df), variances


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", CLASSES)
def test_scikit_learn_accepts_it(kind):
    check_estimator(kind())


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("alpha", [0.001, 0.05, 0.5])
def test_significant_genes_are_those_of_the_moderated_t_test(missing, alpha):
    X, y, _ = cohort(missing=missing)
    t, p, _ = moderated(X, y)
    assert np.array_equal(ours.SignificantGenes(alpha).fit(X, y).get_support(), p < alpha)
    assert set(ours.TopGenes(17).fit(X, y).genes_) == set(np.argsort(-abs(t))[:17])
    doubled = abs(np.nanmean(X[y == 0], 0) - np.nanmean(X[y == 1], 0)) >= 1
    assert np.array_equal(ours.SignificantGenes(alpha, 2).fit(X, y).get_support(), (p < alpha) & doubled)


def test_several_classes_use_the_f_test():
    X, y, _ = cohort(4)
    expected = feature_selection.SelectFpr(alpha=0.01).fit(X, y).get_support()
    assert np.array_equal(ours.SignificantGenes(0.01, variance="pooled").fit(X, y).get_support(), expected)


def test_the_best_gene_stands_in_when_none_passes():
    X, y, _ = cohort()
    selector = ours.SignificantGenes(1e-40).fit(X, y)
    assert selector.none_passed_
    assert selector.genes_ == [abs(moderated(X, y)[0]).argmax()]


def test_low_error_genes_by_brute_force():
    X, y, _ = cohort()
    means = np.array([X[y == k].mean(0) for k in (0, 1)])
    errors = (abs(X[:, None] - means).argmin(1) != y[:, None]).mean(0)
    assert np.array_equal(ours.LowErrorGenes(0.25).fit(X, y).get_support(), errors < 0.25)


def test_greedy_pairs_by_brute_force():
    X, y, _ = cohort()
    t, _, variances = moderated(X, y)
    weighted = X * (X[y == 1].mean(0) - X[y == 0].mean(0)) / variances
    left = list(np.argsort(-abs(t)))
    for _ in range(6):
        sums = weighted[:, [left.pop(0)]] + weighted[:, left]
        left.pop(stats.ttest_ind(sums[y == 1], sums[y == 0]).statistic.argmax())
    assert set(ours.GreedyPairs(6).fit(X, y).genes_) == set(range(600)) - set(left)


@pytest.mark.parametrize("classes", [2, 3])
def test_elimination_follows_libsvm(classes):
    X, y, _ = cohort(classes, genes=150)
    assert halving_sizes(150, 10) == [150, 128, 64, 32, 16, 10]
    alive = np.arange(150)
    for size in (128, 64, 32, 16, 10):
        weights = svm.SVC(kernel="linear", tol=1e-6).fit(X[:, alive] - 8, y).coef_
        alive = alive[np.argsort(-(weights**2).sum(0))[:size]]
    assert set(ours.RecursiveElimination().fit(X, y).genes_) == set(alive)


def test_compound_covariates_and_dlda_follow_their_definitions():
    X, y, new = cohort()
    X[:, 0] += 20 * y
    t, p, variances = moderated(X, y)
    selector, weights = ours.SignificantGenes(), t.clip(-10, 10) * (p < 0.001)
    compounds = [X[y == k] @ weights for k in (0, 1)]
    middle = (compounds[0].mean() + compounds[1].mean()) / 2
    found = ours.CompoundCovariate(selector).fit(X, y).decision_function(new)
    assert found == pytest.approx(new @ weights - middle, rel=1e-4)

    spread = np.sqrt(sum(c.var() * len(c) for c in compounds) / (len(y) - 2))
    logs = [stats.norm.logpdf(new @ weights, c.mean(), spread) + np.log(len(c)) for c in compounds]
    found = ours.BayesianCompoundCovariate(selector, "proportional").fit(X, y).decision_function(new)
    assert found == pytest.approx(logs[1] - logs[0], rel=1e-4)

    distances = [((new - X[y == k].mean(0)) ** 2 / variances) @ (p < 0.001) for k in (0, 1)]
    found = ours.DiagonalDiscriminant(selector).fit(X, y).decision_function(new)
    assert found == pytest.approx((distances[0] - distances[1]) / 2)


@pytest.mark.parametrize(
    ("mine", "theirs", "classes"),
    [
        (ours.NearestCentroid(), neighbors.NearestCentroid(), 4),
        (ours.NearestNeighbours(), neighbors.KNeighborsClassifier(1), 4),
        (ours.NearestNeighbours(k=3), neighbors.KNeighborsClassifier(3), 2),
        (ours.SupportVectorMachine(), svm.SVC(kernel="linear"), 3),
    ],
)
def test_predictions_equal_scikit_learns(mine, theirs, classes):
    X, y, new = cohort(classes, genes=60)
    assert np.array_equal(mine.fit(X, y).predict(new), theirs.fit(X, y).predict(new))


def test_the_nearest_neighbour_breaks_a_tied_vote():
    classifier = ours.NearestNeighbours(k=3).fit([[0], [3], [5], [50], [60], [70]], list("abcabc"))
    assert classifier.predict([[2.9], [4.5], [1]]).tolist() == list("bca")


@pytest.mark.parametrize("genes", [2, 8, 600])
def test_margins_equal_libsvms(genes):
    X, y, new = (part[..., -genes:] if part.ndim == 2 else part for part in cohort(samples=100))
    expected = svm.SVC(kernel="linear", C=2, tol=1e-6).fit(X, y).decision_function(new)
    assert ours.SupportVectorMachine(cost=2).fit(X, y).decision_function(new) == pytest.approx(
        expected, abs=0.01
    )
    on_kernel = ours.SupportVectorMachine(cost=2, kernel="precomputed").fit(X @ X.T, y)
    assert on_kernel.decision_function(new @ X.T) == pytest.approx(expected, abs=0.01)
    expected = svm.SVC(gamma=1 / X.var(0).sum()).fit(X, y).decision_function(new)
    radial = ours.SupportVectorMachine(kernel="radial").fit(X, y)
    assert radial.decision_function(new) == pytest.approx(expected, abs=0.01)


def test_the_top_pair_is_the_best_of_all_and_ignores_rising_transforms():
    X, y, new = cohort(genes=60)

    def score(pair):
        higher = X[:, pair[0]] > X[:, pair[1]]
        return abs(higher[y == 0].mean() - higher[y == 1].mean())

    best = max(map(score, combinations(range(60), 2)))
    assert score(ours.TopScoringPairs(1).fit(X, y).genes_) == pytest.approx(best)
    classifier = ours.TopScoringPairs().fit(X, y)
    assert len(classifier.genes_) == 10
    assert np.array_equal(classifier.predict(new), classifier.predict(np.exp(new) - 99))


@pytest.mark.parametrize("classes", [4, 9])
def test_the_tree_tells_many_classes_apart(classes):
    rng = np.random.default_rng(0)
    y = np.arange(classes * 12) % classes
    X = rng.standard_normal((len(y), 200)) + 1.5 * rng.standard_normal((classes, 200))[y]
    tree = ours.Classifier("tree", ours.SignificantGenes()).fit(X[: classes * 8], y[: classes * 8])
    assert len(tree.model_.rule.nodes) == classes - 1
    assert tree.score(X[classes * 8 :], y[classes * 8 :]) == 1


@pytest.mark.parametrize("name", ["ccp", "dlda", "centroid"])
def test_a_missing_value_favours_neither_class(name):
    X, y, new = cohort(genes=40)
    without = ours.Classifier(name).fit(X[:, 1:], y).decision_function(new[:, 1:])
    new[:, 0] = np.nan
    assert ours.Classifier(name).fit(X, y).decision_function(new) == pytest.approx(without)
