"""`survival`: a Cox model for each gene."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from cohortrank.compute.arrays import Floats
from cohortrank.compute.cox import compute_likelihood_ratios, fit_each_gene
from cohortrank.compute.fanout import FanOut, Partial
from cohortrank.compute.permutation.cox_score import CoxScore
from cohortrank.compute.pvalues import f_tail
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.genewise.designs import Design, survival_design
from cohortrank.flows.genewise.results import files, tables
from cohortrank.flows.genewise.testing import GeneTests, first_pass, tested
from cohortrank.flows.options.survival import SurvivalOptions
from cohortrank.flows.wording import counted

__all__ = ["analyse", "files", "plan", "tables"]


def plan(cohorts: Sequence[Cohort], options: SurvivalOptions) -> tuple[Design, SurvivalOptions]:
    return survival_design(
        cohorts[0], options, options.covariate, options.ties, options.permutations
    ), options


@dataclass(frozen=True, eq=False)
class _Fits:
    model: CoxScore

    def __call__(self, values: Floats) -> Partial:
        fit = fit_each_gene(self.model.survival, values, self.model.covariates)
        return {
            "beta": fit.coefficients[:, -1],
            "error": fit.standard_errors[:, -1],
            "diverged": fit.diverged,
            "likelihood_ratio": compute_likelihood_ratios(
                self.model.survival, values, self.model.covariates, fit
            ),
        }


def analyse(planned: tuple[Design, SurvivalOptions], fan_out: FanOut) -> xr.Dataset:
    design, options = planned
    assert isinstance(design.statistic, CoxScore)
    measures = first_pass(fan_out, design, design.statistic, _Fits(design.statistic))
    observed = design.statistic.observe(measures)
    z = measures["beta"] / measures["error"]
    with np.errstate(over="ignore"):
        hazard_ratio = np.exp(measures["beta"])
    columns = {
        "statistic": z,
        "hazard_ratio": hazard_ratio,
        "log_hazard_ratio": measures["beta"],
        "standard_error": measures["error"],
        "p": f_tail(measures["likelihood_ratio"], 1, np.inf),
        "p_wald": f_tail(z**2, 1, np.inf),
        "p_score": observed.p,
        "diverged": measures["diverged"],
    }
    method = (
        f"Each feature had a Cox model of its own, with {options.ties.title()}'s method for ties. "
        "p is from the likelihood ratio, with a Bartlett correction for few events, and z is Wald's. "
        f"The hazard ratio is per {'doubling' if design.cohort.is_log2 else 'unit'} of expression. "
        "Permutations use the score test, on observed and permuted outcomes alike."
    )
    diverged = int(measures["diverged"].sum())
    notes = [f"No hazard ratio is given for {counted(diverged, 'fit')} that diverged."] if diverged else []
    ranked_by = "the score test (p_score)"
    return tested(
        fan_out,
        GeneTests(design, design.statistic, observed, columns, method, notes, ranked_by=ranked_by),
        options,
    )
