import numpy as np
import pytest
from scipy import stats

from cohortrank.compute.coca import null
from cohortrank.compute.coca.null import any_cohort_p, coherence_test
from cohortrank.compute.coca.ordering import beaten_shares
from cohortrank.compute.coca.ranking import Consensus, rank_set
from cohortrank.compute.coca.settings import Settings
from cohortrank.compute.coca.space import prepare


def test_a_planted_set_beats_every_random_one(planted):
    space = prepare(planted(genes=2000), Settings())
    assert coherence_test(space, np.arange(25), Settings(), 49, seed=0)[0] == 1 / 50
    p, expected = coherence_test(space, np.arange(25), Settings(), 99, seed=0)
    assert 0 < p < 1e-3
    assert expected < 0.75


def test_the_fitted_tail_is_heavier_than_that_of_random_sets(planted):
    space, rng = prepare(planted(samples=12, members=0), Settings()), np.random.default_rng(0)
    sets = rng.random((3000, 500)).argsort()[:, :12]
    coherences = null.quick_coherence(space, sets, np.arange(500, 600), Settings())
    assert (stats.t.sf(stats.zscore(coherences), null.TAIL_DF) <= 0.005).mean() < 0.005


@pytest.mark.parametrize(("objective", "by_variance_alone"), [("auto", 0.51), ("classic", 0.7)])
def test_sets_chosen_for_their_variance_alone_get_uniform_p_values(objective, by_variance_alone):
    rng, settings = np.random.default_rng(0), Settings(objective)
    space = prepare((rng.normal(size=(1000, 20)) * rng.lognormal(0, 0.7, (1000, 1))).astype("f4"), settings)
    loud = np.argsort(space.variances)[-250:]
    tests = [
        coherence_test(space, np.sort(rng.choice(loud, 12, replace=False)), settings, 39, 0)
        for _ in range(150)
    ]
    p, expected = np.transpose(tests)
    assert expected.mean() > by_variance_alone
    assert (p <= 0.05).mean() < 0.1
    assert 0.15 < (p <= 0.25).mean() < 0.35


def test_simes_combines_the_cohorts_that_were_tested():
    p = np.array([[0.01, 0.5, 0.012], [0.04, np.nan, 0.9], [np.nan] * 3])
    np.testing.assert_allclose(any_cohort_p(p), [stats.false_discovery_control(p[0]).min(), 0.08, np.nan])


def test_consensus_shrinks_a_gene_that_few_cohorts_measure():
    consensus = Consensus(5)
    consensus.add(np.array([[4.0, 3, 2, 1]]), np.arange(4), np.full(5, 1.0))
    consensus.add(np.array([[1.0, 2, 3]]), np.array([1, 2, 3]), np.full(5, 3.0))
    places, scores = consensus.result()
    first, second = stats.norm.ppf([7 / 8, 5 / 8, 3 / 8, 1 / 8]), stats.norm.ppf([1 / 2, 1 / 6, 3 / 6, 5 / 6])
    assert list(places) == [0, 1, 2, 3]
    np.testing.assert_allclose(scores[0], (first + 3 * second) / 4, atol=1e-6)


def test_cohorts_of_noise_do_no_harm_and_show_no_coherence(planted, resample):
    settings, guides = Settings(), np.arange(40)
    real = resample(planted(strength=0.8), settings)
    rng = np.random.default_rng(1)
    noise = [resample(rng.normal(size=(600, 30)).astype(np.float32), settings) for _ in range(6)]
    alone, together = (rank_set(guides, 600, settings, cohorts) for cohorts in ([real], [real, *noise]))
    found = [beaten_shares(each.scores[40:], np.arange(40)).mean() for each in (alone, together)]
    assert found[1] > found[0] - 0.01 > 0.85
    assert together.by_cohort["cohort_weight"][0] > 0.8

    sets = [np.sort(rng.choice(600, 20, replace=False)) for _ in range(30)]
    coherences = [beaten_shares(rank_set(each, 600, settings, noise).scores, each).mean() for each in sets]
    assert np.mean(coherences) == pytest.approx(0.5, abs=0.04)
