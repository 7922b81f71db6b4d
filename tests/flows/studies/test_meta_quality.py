"""Weighting studies by their quality."""

import numpy as np
import pandas as pd
import pytest

import cohortrank
from benchmarks import studies_meta
from cohortrank import InputError
from cohortrank.compute.meta.quality import fit_study_quality


def run_meta(cohorts, **options):
    result = cohortrank.meta(cohorts, by="kind", quiet=True, **options)
    return cohortrank.tables(result), result.attrs["summary"]


def reverse_labels(cohort):
    values, samples = cohort
    return values, samples.replace({"a": "b", "b": "a"})


def test_false_discovery_rate_and_power_hold_in_every_scenario():
    rates = studies_meta.measure_simulated(4, (2, 3, 6), 1000)
    assert rates["fdr"].mean() < 5 and (rates["fdr"] < 5 + 3 * rates["fdr_error"].clip(lower=1)).all()
    assert (rates.query("studies > 2")["power"] > 50).all()
    assert not rates["other_is_outlier"].any()
    assert (rates.loc["reversed"].query("studies > 2")["first_is_outlier"] == 100).all()


def test_loadings_and_extra_variances_recover_the_simulated_values():
    rng = np.random.default_rng(0)
    true_effects = rng.normal(0, 1.5, (8000, 1)) * (np.arange(8000) < 800)[:, None]
    loadings, extra_variances = np.array([1, 1, 1, 0.5, 0, 1]), np.array([0, 0, 0, 0, 0, 1.0])
    variances = np.full((8000, 6), 0.08)
    effects = rng.normal(true_effects * loadings, np.sqrt(variances + extra_variances))
    effects[rng.random(effects.shape) < 0.2] = np.nan
    quality = fit_study_quality(effects, variances)
    np.testing.assert_allclose(quality.loading, loadings, atol=0.05)
    np.testing.assert_allclose(quality.extra_variance, extra_variances, atol=0.08)


def test_correlated_noise_gives_no_outlier():
    rng = np.random.default_rng(0)
    factors = rng.normal(0, 0.2, (1000, 5))
    for _ in range(20):
        effects = 0.3 * (factors @ rng.normal(size=(5, 4)) + rng.normal(0, 0.9, (1000, 4)))
        assert not fit_study_quality(effects, np.full(effects.shape, 0.09)).is_outlier.any()


@pytest.mark.parametrize("scenario", ["noisy", "empty"])
def test_pooled_effect_is_the_mean_under_the_reported_weights(scenario):
    cohorts, _ = studies_meta.simulate_studies(np.random.default_rng(0), 4, scenario, 1000)
    tables, summary = run_meta(cohorts)
    genes, weights = tables["genes"].set_index("gene"), tables["cohorts"].set_index("cohort")["weight"]
    means = tables["forest"].eval("effect * weight").groupby(tables["forest"]["gene"]).sum()
    np.testing.assert_allclose(means, genes["effect"][means.index])
    assert weights.sum() == pytest.approx(1) and weights["study0"] < 0.1
    assert f"study0 {weights['study0']:.1%}" in summary[3]
    assert ((genes["effect_low"] * genes["effect_high"] > 0) == (genes["p"] < 0.05)).all()
    # The benchmark must measure what the command computes.
    effects, variances = studies_meta.compute_study_effects(cohorts)
    _, q = studies_meta.pool_studies(effects, variances, fit_study_quality(effects, variances))
    np.testing.assert_allclose(genes["q"][cohorts["study0"][0].index], q, rtol=1e-3)


def test_studies_of_equal_quality_give_the_plain_random_effects_table(simulate):
    cohorts = simulate(*[(10, 10)] * 3, genes=600)
    pd.testing.assert_frame_equal(run_meta(cohorts)[0]["genes"], run_meta(cohorts, method="reml")[0]["genes"])


@pytest.mark.parametrize("sizes", [(10, 10), (80, 80)])
def test_reversed_study_is_the_one_outlier_and_is_left_out_of_the_figures(simulate, sizes):
    cohorts = simulate((10, 10), sizes, (10, 10), genes=600)
    tables, summary = run_meta(cohorts | {"study1": reverse_labels(cohorts["study1"])})
    studies = tables["cohorts"]
    assert studies["outlier"].tolist() == [False, True, False] and studies["weight"][1] == 0
    assert studies["replication"][1] < -0.7 and (studies["replication"][[0, 2]] > 0.7).all()
    (sentence,) = [line for line in summary if "Check its labels" in line]
    assert sentence.startswith("study1") and f"{studies['replication'][[0, 2]].median():.0%}" in sentence
    expected = run_meta({name: cohorts[name] for name in ("study0", "study2")})[0]["genes"]
    pd.testing.assert_frame_equal(tables["genes"][["gene", "effect", "q"]], expected[["gene", "effect", "q"]])


def test_two_opposite_studies_are_both_named_and_neither_is_an_outlier(simulate):
    cohorts = simulate((10, 10), (10, 10))
    tables, summary = run_meta(cohorts | {"study1": reverse_labels(cohorts["study1"])})
    assert not tables["cohorts"]["outlier"].any() and not tables["genes"]["selected"].any()
    assert "contradict" in summary[0] and "Check their labels" in summary[4]


def test_summary_names_the_largest_effects_among_selected_genes(simulate):
    cohorts = simulate(*[(10, 10)] * 4)
    for index, (values, samples) in enumerate(cohorts.values()):
        is_first_class = (samples["kind"] == "a").to_numpy()
        values.loc["G100"] += 60 * is_first_class * (index == 0)
        values.loc["G101"] += 6 * is_first_class if index < 2 else np.nan
    tables, summary = run_meta(cohorts)
    genes = tables["genes"].set_index("gene")
    assert genes["effect"].abs().idxmax() == "G100" and not genes["selected"]["G100"]
    largest = genes.query("selected")["effect"].abs().nlargest(5).index
    assert "G101" in largest
    assert [word for word in summary[2].split() if word in genes.index] == list(largest)
    assert not any("largest" in line for line in run_meta(simulate((5, 5), (5, 5), signal=0))[1])


def test_metafor_tests_do_not_combine_with_quality_weights(simulate):
    with pytest.raises(InputError, match="needs --method reml"):
        run_meta(simulate((4, 4), (4, 4)), method="weighted", inference="wald")


def test_global_shift_in_one_study_is_reported(simulate):
    cohorts = simulate((8, 8), (8, 8), genes=1000)
    values, samples = cohorts["study1"]
    _, summary = run_meta(cohorts | {"study1": (values + (samples["kind"] == "a"), samples)})
    assert [line.partition(":")[0] for line in summary if "Nearly all genes" in line] == ["study1"]
