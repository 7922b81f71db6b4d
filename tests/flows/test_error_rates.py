"""Default error rates in small designs, and summaries of designs too small for their threshold."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import cohortrank
from cohortrank.compute.cox import Survival, compute_likelihood_ratios, fit_each_gene


def simulate_noise(gene_count, seed=0, **columns):
    samples = pd.DataFrame(columns).rename(index="s{}".format)
    values = np.random.default_rng(seed).normal(8, 1, (gene_count, len(samples)))
    return pd.DataFrame(values, columns=samples.index).rename(index="G{}".format), samples


def maximise_cox_likelihood(time, event, terms):
    def compute_loss(coefficients):
        risks = np.exp(terms @ coefficients)
        return -np.sum(np.log(risks / ((time >= time[:, None]) @ risks))[event])

    return -optimize.minimize(compute_loss, np.zeros(terms.shape[1])).fun if terms.size else -compute_loss([])


@pytest.mark.parametrize("covariate_count", [0, 2])
def test_likelihood_ratios_equal_direct_maximisation(covariate_count):
    rng = np.random.default_rng(0)
    time, event = rng.exponential(size=30), rng.random(30) < 0.7
    values, covariates = rng.normal(size=(3, 30)), rng.normal(size=(30, covariate_count))
    values[1, :4] = np.nan
    arguments = Survival(time, event), values, covariates if covariate_count else None
    ratios = compute_likelihood_ratios(*arguments, fit_each_gene(*arguments))
    for gene, ratio in zip(values, ratios, strict=True):
        mask = ~np.isnan(gene)
        full, reduced = (
            maximise_cox_likelihood(time[mask], event[mask], terms[mask])
            for terms in (np.column_stack([covariates, gene]), covariates)
        )
        factor = 1 + (2 + 1.5 * covariate_count) / event[mask].sum()
        assert_allclose(ratio * factor, 2 * (full - reduced), atol=1e-6)


def test_cox_p_keeps_its_level_with_few_events():
    rng = np.random.default_rng(1)
    covariates = {name: rng.normal(size=24) for name in "abc"}
    cohort = simulate_noise(8000, months=rng.exponential(size=24), event=np.arange(24) % 6 > 0, **covariates)
    result = cohortrank.survival(cohort, time="months", event="event", covariate=[*"abc"], permutations=1)
    assert np.mean(result["p"] <= 0.05) < 0.056 < np.mean(result["p_wald"] <= 0.05)


def test_a_diverged_cox_fit_has_a_p_value_but_no_hazard_ratio():
    values, samples = simulate_noise(50, months=np.arange(1, 21), event=1)
    values.loc["G7"] = 10 - samples["months"] / 5
    top = cohortrank.tables(cohortrank.survival((values, samples), time="months", event="event"))[
        "genes"
    ].iloc[0]
    assert top["gene"] == "G7" and top["diverged"] and top["p"] < 1e-10 and np.isnan(top["hazard_ratio"])


def test_sam_selects_nothing_unless_its_largest_statistic_is_significant():
    gated_count = 0
    for seed in range(12):
        result = cohortrank.sam(
            simulate_noise(100, seed, group=np.arange(16) % 2), by="group", permutations=99
        )
        if result.attrs["p_global"] > 0.1:
            assert not result["selected"].any()
            gated_count += bool((result["fdr_90th"] <= 0.1).any())
    assert gated_count > 0


@pytest.fixture
def three_pairs():
    values, samples = simulate_noise(300, patient=np.arange(6) // 2, tissue=np.arange(6) % 2)
    values.iloc[:20, ::2] += 12
    return values, samples


def test_three_pairs_are_reported_as_too_few_and_the_remedy_works(three_pairs):
    answer, remedy, *_ = cohortrank.compare(three_pairs, by="tissue", scale="log2").attrs["summary"]
    assert answer.startswith("Permutations cannot test") and "below 0.25" in answer
    selected_count = int(
        cohortrank.compare(three_pairs, by="tissue", scale="log2", select="q")["selected"].sum()
    )
    assert selected_count >= 20 and "--select q" in remedy and f": {selected_count} have" in remedy


def test_sam_and_genesets_report_three_pairs_as_too_few(three_pairs, tmp_path):
    (tmp_path / "set.txt").write_text("\n".join(three_pairs[0].index[:20]))
    options = {"by": "tissue", "scale": "log2"}
    for result in (
        cohortrank.sam(three_pairs, **options),
        cohortrank.genesets(three_pairs, sets=tmp_path / "set.txt", **options),
    ):
        assert "cannot test" in result.attrs["summary"][0]


def test_too_few_permutations_are_named_as_the_cause():
    summary = cohortrank.compare(
        simulate_noise(50, group=np.arange(20) % 2), by="group", permutations=3
    ).attrs["summary"]
    assert "with only 3 permutations" in summary[0] and summary[1] == "Raise --permutations."
