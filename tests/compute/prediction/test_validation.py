"""Many folds at once against one at a time, and the folds and relabellings themselves."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import feature_selection, metrics, neighbors, svm
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline

from cohortrank import estimators as ours
from cohortrank.compute.fanout import Block, FanOut
from cohortrank.compute.prediction import metrics as merit
from cohortrank.compute.prediction.folds import Scheme
from cohortrank.compute.prediction.recipes import BASIC, Settings
from cohortrank.compute.prediction.selection import GeneRule
from cohortrank.compute.prediction.training import Samples
from cohortrank.compute.prediction.validation import Relabeller, Trial, cross_validate, permuted_errors

SELECTORS = [
    ours.SignificantGenes(0.01),
    ours.SignificantGenes(1e-9),
    ours.SignificantGenes(0.05, 1.5, "pooled"),
    ours.TopGenes(12),
    ours.LowErrorGenes(0.25),
    ours.GreedyPairs(4),
    ours.RecursiveElimination(),
]


def cohort(classes=2, missing=0.0, samples=26, genes=1200, seed=0):
    """Heavy-tailed, with one bad array and some genes that are constant but for one sample."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(samples) % classes)
    values = rng.standard_t(8, (samples, genes))
    values[:, :30] += 0.6 * rng.standard_normal((classes, 30))[labels]
    values[3] *= 2
    values = values / np.sqrt(rng.gamma(3, 1, genes)) + 8
    values[:, -20:] = 3.3 + np.eye(samples, 20)
    values[rng.random(values.shape) < missing] = np.nan
    return values.astype(np.float32), labels


def batched(values, labels, names, rules, scheme, groups=None, paired=False):
    trial = Trial(labels, labels.max() + 1, groups, scheme, names, Settings(rules))
    with FanOut() as fan_out:
        return trial, cross_validate(fan_out, fan_out.share(Samples, values, groups, paired), trial)


def one_by_one(classifier, values, labels, folds, **given):
    return np.concatenate(
        [
            classifier.fit(
                values[train], labels[train], **{name: own[train] for name, own in given.items()}
            ).predict(values[test])
            for train, test in folds
        ]
    )


@pytest.mark.parametrize("missing", [0, 0.08])
@pytest.mark.parametrize("scheme", [Scheme("loo"), Scheme("kfold", 5, 2)], ids=["loo", "kfold"])
@pytest.mark.parametrize("selector", SELECTORS, ids=repr)
def test_every_selector_gives_the_genes_and_predictions_of_a_plain_run(selector, scheme, missing):
    values, labels = cohort(missing=missing)
    names = BASIC if selector is SELECTORS[0] else ("ccp", "3nn")
    trial, found = batched(values, labels, names, (selector.rule(),), scheme)
    chosen = [selector.fit(values[train], labels[train]).get_support() for train, _ in trial.folds]
    assert found.selected[0] == pytest.approx(np.mean(chosen, axis=0))
    for name, scores in zip(names, found.scores.swapaxes(0, 1), strict=True):
        plain = ours.Classifier(name, selector)
        assert np.array_equal(scores.argmax(1), one_by_one(plain, values, labels, trial.folds))


@pytest.mark.parametrize("missing", [0, 0.08])
@pytest.mark.parametrize("name", [*BASIC, "pam", "tsp", "tree", "auto"])
def test_every_classifier_matches_a_plain_run_with_three_classes_and_patients(name, missing):
    values, labels = cohort(3, missing, samples=36, genes=400)
    groups = np.arange(36) % 27
    trial, found = batched(values, labels, (name,), (GeneRule(alpha=0.01),), Scheme("kfold", 4), groups)
    plain = ours.Classifier(name, ours.SignificantGenes(0.01))
    assert np.array_equal(
        found.scores[:, 0].argmax(1), one_by_one(plain, values, labels, trial.folds, groups=groups)
    )


@pytest.mark.parametrize("scheme", [Scheme("loo"), Scheme("kfold"), Scheme("bootstrap", 12)], ids=repr)
@pytest.mark.parametrize(
    ("name", "theirs", "classes"),
    [
        ("centroid", neighbors.NearestCentroid(), 3),
        ("1nn", neighbors.KNeighborsClassifier(1), 3),
        ("svm", svm.SVC(kernel="linear"), 2),
    ],
)
def test_predictions_equal_those_of_scikit_learns_own_parts(name, theirs, classes, scheme):
    values, labels = cohort(classes)
    values = values[:, :-20].astype(float)
    trial, found = batched(values, labels, (name,), (GeneRule(alpha=0.02, variance="pooled"),), scheme)
    plain = make_pipeline(feature_selection.SelectFpr(alpha=0.02), theirs)
    assert np.array_equal(found.scores[:, 0].argmax(1), one_by_one(plain, values, labels, trial.folds))


def test_a_grid_is_tuned_without_the_held_out_samples():
    values, labels = cohort()
    selectors = [ours.SignificantGenes(alpha) for alpha in (0.0005, 0.01, 0.1)]
    trial, found = batched(
        values, labels, ("dlda",), tuple(own.rule() for own in selectors), Scheme("kfold", 6)
    )
    predicted, winners = [], set()
    for train, test in trial.folds:
        inner, plain = Scheme().folds(labels[train]), [ours.DiagonalDiscriminant(own) for own in selectors]
        right = [
            (cross_val_predict(own, values[train], labels[train], cv=inner) == labels[train]).sum()
            for own in plain
        ]
        winners.add(np.argmax(right))
        predicted += list(
            plain[np.argmax(right)].fit(values[train], labels[train]).decision_function(values[test])
        )
    assert len(winners) > 1
    assert np.diff(found.scores[:, 0])[:, 0] == pytest.approx(predicted)


def test_pairs_are_selected_by_the_paired_t_test():
    values, _ = cohort(samples=24)
    differences = values[:12, :-20] - values[12:, :-20]
    halves, labels, pairs = (
        np.vstack([differences, -differences]) / 2,
        np.repeat([0, 1], 12),
        np.arange(24) % 12,
    )
    _, found = batched(
        halves, labels, ("ccp",), (GeneRule(alpha=0.02, variance="pooled"),), Scheme("loo"), pairs, True
    )
    passing = [stats.ttest_1samp(np.delete(differences, pair, 0), 0).pvalue < 0.02 for pair in range(12)]
    assert found.selected[0] == pytest.approx(np.mean(passing, axis=0))


@pytest.mark.parametrize("variance", ["random", "random-once"])
@pytest.mark.parametrize("scheme", [Scheme("loo"), Scheme("kfold", 5), Scheme("bootstrap", 10)], ids=repr)
def test_each_permutation_is_the_whole_procedure_on_its_labels(scheme, variance):
    values, labels = cohort()
    rules, names = (GeneRule(alpha=0.005, variance=variance),), ("ccp", "1nn")
    trial, relabeller = Trial(labels, 2, None, scheme, names, Settings(rules)), Relabeller.of(labels, None, 9)
    with FanOut() as fan_out:
        errors = permuted_errors(fan_out, fan_out.share(Samples, values), trial, relabeller)
    for permuted, expected in zip(relabeller.draw(Block(0, 9, 0)), errors, strict=True):
        alone, found = batched(values, permuted, names, rules, scheme)
        assert [alone.error(permuted, alone.folds, own) for own in found.scores.argmax(2).T] == list(expected)


def test_noise_is_predicted_at_chance():
    names, right = (*BASIC, "pam", "tsp", "tree"), []
    for seed in range(30):
        values, labels = np.random.default_rng(seed).standard_normal((30, 300)), np.arange(30) % 2
        trial, found = batched(values, labels, names, (GeneRule(alpha=0.02),), Scheme("kfold", 3))
        right.append((found.scores.argmax(2) == labels[trial.folds.tests[1], None]).mean(0))
    assert np.mean(right, axis=0) == pytest.approx(0.5, abs=0.06)


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 15)), min_size=4, max_size=40), st.integers(2, 10)
)
def test_no_scheme_parts_a_patient_and_no_relabelling_mixes_one(samples, count):
    labels, groups = np.array(samples).T
    for kind in ("loo", "kfold", "bootstrap"):
        folds = Scheme(kind, count).folds(labels, groups)
        for train, test in list(folds)[: -1 if kind == "bootstrap" else None]:
            assert not set(groups[train]) & set(groups[test])
            assert len({*train, *test}) == len(labels)
        assert kind == "bootstrap" or (folds.tested.sum(0) == 1).all()
    relabeller = Relabeller.of(labels, groups, 5)
    for permuted in relabeller.draw(Block(0, relabeller.shuffles.count, 0)):
        for group in set(groups):
            before, after = Counter(labels[groups == group]), Counter(permuted[groups == group])
            assert len(after) == 1 if len(before) == 1 else after == before


@given(st.lists(st.integers(0, 3), min_size=10, max_size=60), st.integers(2, 10))
def test_folds_are_balanced_in_size_and_class(labels, count):
    labels = np.array(labels)
    tested = Scheme("kfold", count).folds(labels).tested
    for members in (labels >= 0, *(labels == k for k in range(4))):
        assert np.ptp(tested[:, members].sum(1)) <= 1


def test_the_bootstrap_estimate_of_efron_and_tibshiranis_example():
    # A nearest-neighbour rule on noise: no apparent error, and one half when left out.
    labels = np.arange(10) % 2
    assert merit.bootstrap_error(labels, labels, np.full((10, 2), 0.5)) == pytest.approx((0.5, 1))
    left_out = 0.8 * np.eye(2)[labels] + 0.2 * np.eye(2)[1 - labels]
    assert merit.bootstrap_error(labels, labels, left_out)[0] == pytest.approx(
        0.2 * 0.632 / (1 - 0.368 * 0.4)
    )


def test_rates_areas_and_intervals():
    rng = np.random.default_rng(0)
    actual, predicted = rng.integers(0, 3, (2, 90))
    rates = merit.class_rates(metrics.confusion_matrix(actual, predicted), np.bincount(actual) / 90)
    assert rates["ppv"] == pytest.approx(metrics.precision_score(actual, predicted, average=None))
    assert rates["npv"][0] == pytest.approx(metrics.precision_score(actual != 0, predicted != 0))
    assert rates["specificity"][0] == pytest.approx(metrics.recall_score(actual != 0, predicted != 0))
    rare = merit.class_rates(np.array([[9, 1], [1, 9]]), np.array([0.01, 0.99]))
    assert rare["ppv"][0] == pytest.approx(0.009 / (0.009 + 0.099))
    assert merit.roc_area(predicted, actual == 1) == pytest.approx(
        metrics.roc_auc_score(actual == 1, predicted)
    )
    for hits in (0, 7, 20):
        assert merit.exact_interval(hits / 20, 20) == pytest.approx(stats.binomtest(hits, 20).proportion_ci())
