import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from cohortrank.compute.fanout import FanOut
from cohortrank.compute.meta import combining, rhodes
from cohortrank.compute.meta.moderation import Heterogeneity, fit_heterogeneity, posterior
from cohortrank.compute.meta.pooling import pool
from cohortrank.compute.meta.quality import fit_study_quality
from cohortrank.compute.permutation.linear import LinearStatistic, class_indicators
from cohortrank.compute.permutation.relabellings import Shuffles
from cohortrank.compute.transfer import scores
from cohortrank.compute.transfer.signatures import stability


@given(st.integers(0, 10_000), st.integers(2, 12), st.sampled_from([0, 0.1, 1, 30]))
def test_reml_is_a_peak_of_the_restricted_likelihood(seed, studies, spread):
    rng = np.random.default_rng(seed)
    v = rng.lognormal(-2, 1.5, studies)
    y = rng.normal(0, np.sqrt(v + spread))

    def deviance(tau2):
        w = 1 / (v + tau2)
        return -np.log(w).sum() + np.log(w.sum()) + w @ (y - np.average(y, weights=w)) ** 2

    (tau2,) = pool(y[None], v[None], "reml").tau2
    assert deviance(tau2) <= min(map(deviance, [0, 0.99 * tau2, 1.01 * tau2 + 1e-6])) + 1e-9


@pytest.mark.parametrize("studies", [2, 3, 5])
@pytest.mark.parametrize("unevenness", [0, 1.5])
def test_the_default_keeps_its_level_with_few_studies_where_walds_test_does_not(studies, unevenness):
    rng = np.random.default_rng(studies)
    v = rng.uniform(0.04, 0.2, (20_000, studies))
    y = rng.normal(0, np.sqrt(v + 0.3 * rng.lognormal(0, unevenness, (20_000, 1))))
    p = posterior(y, v, fit_heterogeneity(y, v)).p
    assert 0.044 < (p <= 0.05).mean() < 0.056 and (p <= 0.001).mean() < 0.0018
    assert (pool(y, v, "reml", small_sample=True).p <= 0.05).mean() < 0.056
    assert (pool(y, v, "reml").p <= 0.05).mean() > 0.08


def test_the_moderated_test_equals_numerical_integration():
    y, v = np.array([0.9, 0.2, 1.6]), np.array([0.1, 0.05, 0.2])
    prior = Heterogeneity(np.array([0, 0.1, 2.0]), np.array([0.5, 0.4, 0.1]))

    def mass(upto):
        def density(mean):
            return stats.norm.pdf(y, mean, np.sqrt(v + prior.tau2[:, None])).prod(axis=1) @ prior.share

        return integrate.quad(density, -12, upto)[0]

    fit = posterior(y[None], v[None], prior)
    shares = [mass(upto) / mass(12) for upto in (0, *np.ravel(fit.interval()))]
    assert shares == pytest.approx([fit.p[0] / 2, 0.025, 0.975], rel=1e-5)


def test_fisher_and_stouffer_match_scipy():
    z = np.random.default_rng(0).normal(0.5, 1.5, (20, 4))
    z[:5, 0] = np.nan
    weights = np.array([1.0, 2, 3, 4])
    for row, fisher, stouffer in zip(z, combining.fisher(z), combining.stouffer(z, weights), strict=True):
        known = ~np.isnan(row)
        tails = [stats.norm.sf(side * row[known]) for side in (1, -1)]
        assert fisher == pytest.approx(min(1, 2 * min(stats.combine_pvalues(p).pvalue for p in tails)))
        weighted = [stats.combine_pvalues(p, "stouffer", weights[known]).pvalue for p in tails]
        assert stouffer == pytest.approx(2 * min(weighted))


def test_robust_ranks_are_binomial_tails_and_valid_on_noise():
    rho, p = combining.robust_ranks(np.array([[0.9, 0.02, np.nan, 0.05]]))
    assert rho[0] == pytest.approx(stats.binom.sf(1, 3, 0.05)) and p[0] == pytest.approx(3 * rho[0])
    noise = combining.rank_shares(np.random.default_rng(0).normal(size=(20_000, 5)))
    assert 0.02 < (combining.robust_ranks(noise)[1] <= 0.05).mean() <= 0.05


def test_tied_scores_all_take_the_worse_rank():
    shares = combining.rank_shares(np.array([[3.0], [np.nan], [5], [3], [1]]))
    np.testing.assert_array_equal(shares[:, 0], [0.75, np.nan, 0.25, 0.75, 1])


class Matrix:
    def __init__(self, values):
        self.shape, self._values = values.shape, values

    def values(self, rows=slice(None)):
        return self._values[rows]


def test_one_sided_permutation_p_values_match_scipy_on_a_complete_enumeration():
    values = np.random.default_rng(0).integers(0, 6, (12, 9)).astype(np.float32)
    codes = np.array([0] * 4 + [1] * 5)
    statistic = LinearStatistic(class_indicators(codes), np.zeros(9, np.intp))
    with FanOut() as fan_out:
        p = rhodes.one_sided_p(fan_out, Matrix(values), statistic, Shuffles(1000, codes), seed=0)
    groups = values[:, :4].astype(float), values[:, 4:].astype(float)
    for ours, side in zip(p, ("greater", "less"), strict=True):
        exact = stats.permutation_test(groups, lambda a, b, axis: a.sum(axis), alternative=side, axis=1)
        np.testing.assert_allclose(ours, exact.pvalue)


def test_rhodes_null_draws_from_the_studies_that_measure_the_gene():
    p = np.random.default_rng(0).random((2, 7, 3))
    p[:, :2, 0] = np.nan
    with FanOut() as fan_out:
        sums, summary = rhodes.summary_p(fan_out, p, 40_000, seed=0)
    for side, gene in itertools.product(range(2), range(7)):
        pools = [own[~np.isnan(own)] for own in p[side].T if not np.isnan(own[gene])]
        null = -2 * np.log(list(itertools.product(*pools))).sum(axis=1)
        assert summary[side, gene] == pytest.approx((null >= sums[side, gene] - 1e-9).mean(), abs=0.01)


@pytest.mark.parametrize(
    ("factors", "odd"),
    [([1, 1, -1], [2]), ([1, 0, 1, 1, 0, 1], [1, 4]), ([1, 0.6, 1.4], []), ([0, 0, 0, 0], []), ([1, -1], [])],
)
def test_outliers_are_the_studies_that_fail_to_replicate_the_rest(factors, odd):
    rng = np.random.default_rng(0)
    variances = np.broadcast_to(rng.uniform(0.05, 0.3, len(factors)), (3000, len(factors)))
    effects = rng.normal(np.outer(rng.normal(size=3000) * (np.arange(3000) < 400), factors), variances**0.5)
    assert np.flatnonzero(fit_study_quality(effects, variances).is_outlier).tolist() == odd


@given(st.integers(0, 30), st.integers(1, 30))
def test_mcnemar_is_the_exact_binomial_test(first, second):
    p = scores.mcnemar(np.array([first, 0]), np.array([second, 0]))
    assert p.tolist() == pytest.approx([stats.binomtest(first, first + second).pvalue, 1])


def test_intervals_cover_and_do_not_shrink_with_repeats():
    rng = np.random.default_rng(0)
    truth = np.array([0] * 10 + [1] * 40)
    predicted = np.where(
        rng.random((50, 2000)) < np.where(truth, 0.9, 0.7)[:, None], truth[:, None], 1 - truth[:, None]
    )
    once, twice = (
        scores.accuracies(predicted[None], truth),
        scores.accuracies(np.array([predicted] * 2), truth),
    )
    for name, true in {"accuracy": 0.86, "balanced_accuracy": 0.8}.items():
        assert 0.95 <= ((once[f"{name}_low"] <= true) & (true <= once[f"{name}_high"])).mean() < 0.999
        np.testing.assert_allclose(once[f"{name}_low"], twice[f"{name}_low"])


def test_stability_runs_from_chance_to_one():
    random_lists = np.random.default_rng(0).permuted(np.tile(np.arange(2000) < 200, (10, 1)), axis=1)
    assert stability(random_lists.mean(axis=0), 10) == pytest.approx(0, abs=0.02)
    assert stability(np.array([1.0, 1, 0, 0, 0]), 10) == 1
