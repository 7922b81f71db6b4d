import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.svm import SVC

from cohortrank.compute.errors import DesignError
from cohortrank.compute.prediction.margins import fit_machines
from cohortrank.compute.prediction.models import from_contests


@pytest.mark.parametrize("genes", [2, 16, 48, 900])
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_many_samples_that_barely_separate_get_libsvms_margins(genes, precision):
    rng = np.random.default_rng(genes)
    labels = rng.integers(2, size=600)
    values = rng.normal(size=(600, genes)) + 3 * labels[:, None] / np.sqrt(genes)
    kernel = values @ values.T
    coefficients, intercepts = fit_machines(kernel.astype(precision), labels, 2, tolerance=1e-6)
    expected = SVC(kernel="precomputed", tol=1e-6).fit(kernel, labels).decision_function(kernel)
    assert kernel @ coefficients[0] + intercepts[0] == pytest.approx(expected, abs=5e-3)


def test_a_huge_cost_on_overlapping_classes_reaches_the_least_hinge_loss():
    labels = np.arange(60) % 2
    values, signs = np.random.default_rng(0).normal(size=(60, 5)) + labels[:, None] / 5**0.5, 2 * labels - 1
    values -= values.mean(axis=0)
    signed = signs[:, None] * np.column_stack([values, np.ones(60)])
    bounds = [(None, None)] * 6 + [(0, None)] * 60
    least = linprog([0] * 6 + [1] * 60, -np.hstack([signed, np.eye(60)]), -np.ones(60), bounds=bounds).fun
    kernel = values @ values.T
    coefficients, intercepts = fit_machines(kernel, labels, 2, 1e6)
    losses = np.maximum(1 - signs * (kernel @ coefficients[0] + intercepts[0]), 0)
    assert losses.sum() == pytest.approx(least, rel=0.01)


@pytest.mark.parametrize("present", [(0, 1), (0, 2), (1, 2), (1,)])
def test_a_class_without_samples_is_never_predicted(present):
    values, labels = np.random.default_rng(0).normal(size=(12, 30)), np.resize(present, 12)
    kernel = values @ values.T
    coefficients, intercepts = fit_machines(kernel, labels, 3)
    assert (from_contests(kernel @ coefficients.T + intercepts).argmax(axis=1) == labels).all()


def simulate_overlapping_classes(sample_count, gene_count):
    labels = np.arange(sample_count) % 2
    values = np.random.default_rng(1).normal(size=(sample_count, gene_count))
    values += labels[:, None] / gene_count**0.5
    return values - values.mean(axis=0), labels


@pytest.mark.parametrize("scale", [1e3, 1e4])
@pytest.mark.parametrize("shape", [(60, 5), (200, 10), (200, 50)])
def test_unlogged_values_reach_the_least_hinge_loss_at_the_default_cost(shape, scale):
    values, labels = simulate_overlapping_classes(*shape)
    signs, (sample_count, gene_count) = 2 * labels - 1, shape
    signed = signs[:, None] * np.column_stack([values, np.ones(sample_count)])
    expected = linprog(
        [0] * (gene_count + 1) + [1] * sample_count,
        -np.hstack([signed, np.eye(sample_count)]),
        -np.ones(sample_count),
        bounds=[(None, None)] * (gene_count + 1) + [(0, None)] * sample_count,
    ).fun
    kernel = scale**2 * values @ values.T
    coefficients, intercepts = fit_machines(kernel, labels, 2)
    losses = np.maximum(1 - signs * (kernel @ coefficients[0] + intercepts[0]), 0)
    assert losses.sum() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("precision", "scale"), [(np.float32, 1e3), (np.float64, 1e8)])
def test_a_problem_beyond_the_kernels_precision_is_refused_with_its_cost_and_scale(precision, scale):
    values, labels = simulate_overlapping_classes(60, 5)
    with pytest.raises(DesignError, match=r"cost 2 on values of scale \d\.\d+e\+0[38]"):
        fit_machines((scale**2 * values @ values.T).astype(precision), labels, 2, 2.0)
