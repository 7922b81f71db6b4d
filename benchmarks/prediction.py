"""Cross-validation, PAM, SVM-RFE, risk groups and clustering beside their peers.

PAMR_RSCRIPT names an Rscript that has pamr, if the usual one does not.
`python -m benchmarks.prediction` times every classifier and `risk`.
"""

import os
import shutil
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.spatial.distance import squareform
from sklearn.feature_selection import SelectFpr
from sklearn.model_selection import LeaveOneOut, cross_val_predict, permutation_test_score
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import cohortrank
from benchmarks.harness import SAMPLES, Row, benchmark, cpu_seconds, expression, r_seconds
from cohortrank import estimators
from cohortrank.compute.clustering import Method
from cohortrank.compute.fanout import FanOut
from cohortrank.compute.pools import ThreadPool
from cohortrank.compute.prediction.elimination import halving_sizes
from cohortrank.compute.prediction.folds import Scheme
from cohortrank.compute.prediction.recipes import BASIC, Settings
from cohortrank.compute.prediction.selection import GeneRule
from cohortrank.compute.prediction.training import Samples
from cohortrank.compute.prediction.validation import Relabeller, Trial, cross_validate, permuted_errors

LABELS = np.arange(SAMPLES) % 2


def trial_of(classifier, kind, rule):
    return Trial(LABELS, 2, None, Scheme(kind), (classifier,), Settings((rule,)))


def validated(values, trial, permutations=0):
    """Each sample's predicted class."""
    with FanOut(ThreadPool(1)) as fan_out:
        samples = fan_out.share(lambda: Samples(values.T))
        scores = cross_validate(fan_out, samples, trial).scores
        if permutations:
            permuted_errors(fan_out, samples, trial, Relabeller.of(LABELS, None, permutations))
    return scores[np.argsort(trial.folds.tests[1]), 0].argmax(axis=1)


@benchmark
def permutation_tests():
    values = expression()
    by_sample = np.ascontiguousarray(values.T)
    for name, model, kind, runs, target in (
        ("centroid", NearestCentroid(), "kfold", 20, 100),
        ("svm", SVC(kernel="linear"), "kfold", 20, 20),
        ("centroid", NearestCentroid(), "loo", 2, 1000),
    ):
        peer, plain = (
            make_pipeline(SelectFpr(alpha=0.001), model),
            trial_of(name, kind, GeneRule(variance="pooled")),
        )
        assert np.array_equal(
            validated(values, plain), cross_val_predict(peer, by_sample, LABELS, cv=plain.folds)
        )
        folds = LeaveOneOut() if kind == "loo" else 10
        theirs, _ = cpu_seconds(
            partial(permutation_test_score, peer, by_sample, LABELS, cv=folds, n_permutations=runs - 1), 1
        )
        for variance, words in (("pooled", "t test"), ("random", "random variance refitted in each fold")):
            trial = trial_of(name, kind, GeneRule(variance=variance))
            ours, _ = cpu_seconds(partial(validated, values, trial, 1000), 2)
            work = (
                f"{'Leave-one-out' if kind == 'loo' else '10-fold CV'}, 1,000 permutations, {name}, {words}"
            )
            yield Row(
                work,
                f"scikit-learn permutation_test_score, scaled from {runs}",
                ours,
                theirs * 1001 / runs,
                target,
            )


@benchmark
def pam():
    values = expression()
    rscript = Path(os.environ.get("PAMR_RSCRIPT") or shutil.which("Rscript"))
    with mock.patch.dict(os.environ, PATH=f"{rscript.parent}{os.pathsep}{os.environ['PATH']}"):
        theirs, centroids = r_seconds(
            "suppressMessages(library(pamr)); data <- list(x = x, y = factor(y))",
            "fit <- pamr.train(data); cv <- pamr.cv(fit, data, nfold = 10)",
            'pamr.predict(fit, x, threshold = 2, type = "centroid")',
            x=values,
            y=LABELS,
        )
    by_sample = np.ascontiguousarray(values.T)
    assert np.allclose(estimators.ShrunkenCentroids(2).fit(by_sample, LABELS).centroids_.ravel(), centroids)
    ours, _ = cpu_seconds(lambda: estimators.ShrunkenCentroids().fit(by_sample, LABELS))
    yield Row("PAM, train and 10-fold", "pamr", ours, theirs, 10)


@benchmark
def feature_elimination():
    values, trial = expression(), trial_of("svm", "kfold", GeneRule("rfe", size=10))
    by_sample = np.ascontiguousarray(values.T, float)
    # LIBSVM keeps its kernel in single precision, which is too coarse for this unless genes are centred.
    by_sample -= by_sample.mean(axis=0)

    def with_libsvm():
        predicted = np.empty(SAMPLES, int)
        for training, test in trial.folds:
            own, alive = by_sample[training], np.arange(len(values))
            for size in halving_sizes(len(values), 10)[1:]:
                weights = SVC(kernel="linear", tol=1e-6).fit(own, LABELS[training]).coef_[0]
                kept = np.argsort(-(weights**2))[:size]
                own, alive = own[:, kept], alive[kept]
            predicted[test] = (
                SVC(kernel="linear").fit(own, LABELS[training]).predict(by_sample[test][:, alive])
            )
        return predicted

    (theirs, expected), (ours, found) = (
        cpu_seconds(with_libsvm, 2),
        cpu_seconds(lambda: validated(values, trial)),
    )
    # Rounding can still swap two genes at a cut, and that changes the fold's later rounds.
    assert np.mean(found == expected) > 0.9
    yield Row("SVM-RFE by halving, 10-fold", "scikit-learn SVC loop", ours, theirs, 5)


@benchmark
def gene_clustering():
    import fastcluster

    values = expression(5000)

    def with_fastcluster():
        return fastcluster.linkage(
            squareform(1 - np.corrcoef(values), checks=False), "average", preserve_input=False
        )

    (theirs, expected), (ours, found) = (
        cpu_seconds(with_fastcluster),
        cpu_seconds(lambda: Method().tree(values)),
    )
    assert np.allclose(found, expected)
    yield Row("Clustering 5,000 genes", "np.corrcoef and fastcluster", ours, theirs, at_most=1)


def time_everything():
    """Whole analyses through the Python functions, for the tables in the manual."""
    rng, values = (
        np.random.default_rng(0),
        pd.DataFrame(expression()).rename(index="g{}".format, columns="s{}".format),
    )
    times = rng.exponential(1 + LABELS)
    columns = {
        "group": LABELS,
        "time": times,
        "event": rng.random(SAMPLES) < 0.6,
        "age": rng.normal(60, 9, SAMPLES),
    }
    cohort = cohortrank.open_cohort((values, pd.DataFrame(columns, values.columns)), scale="log2")

    def seconds(analysis, permutations, **options):
        """With none, and with 1,000, scaled from `permutations`."""
        alone, _ = cpu_seconds(lambda: analysis(cohort, quiet=True, permutations=0, **options), 2)
        tested, _ = cpu_seconds(lambda: analysis(cohort, quiet=True, permutations=permutations, **options), 1)
        return f"{alone:.2f} | {alone + (tested - alone) * 1000 / permutations:.1f}"

    for name in (*BASIC, "tsp", "tree", "auto", "pam"):
        counts = (1000, 20) if name == "svm" else (1000, 1000) if name in BASIC else (20, 2)
        cells = [
            seconds(cohortrank.classify, count, by="group", classifier=name, cv=cv)
            for count, cv in zip(counts, (10, "loo"), strict=True)
        ]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    for count, covariates in ((1000, []), (100, ["age"])):
        cells = seconds(cohortrank.risk, count, time="time", event="event", covariate=covariates)
        print(f"| risk {' '.join(covariates)} | {cells} |", flush=True)


if __name__ == "__main__":
    time_everything()
