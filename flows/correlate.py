"""`correlate`: the genes that go with a numeric trait."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from cohortrank.compute.arrays import Floats
from cohortrank.compute.fanout import FanOut, Partial
from cohortrank.compute.permutation.linear import LinearStatistic
from cohortrank.compute.permutation.responses import ranks
from cohortrank.compute.pvalues import f_tail
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.genewise.designs import Design, trait_design
from cohortrank.flows.genewise.results import files, tables
from cohortrank.flows.genewise.testing import GeneTests, first_pass, tested
from cohortrank.flows.options.correlate import CorrelateOptions
from cohortrank.flows.wording import in_words

__all__ = ["analyse", "files", "plan", "tables"]


def plan(cohorts: Sequence[Cohort], options: CorrelateOptions) -> tuple[Design, CorrelateOptions]:
    design = trait_design(cohorts[0], options, options.trait, options.block, options.permutations)
    model = design.statistic
    if options.method == "spearman" and isinstance(model, LinearStatistic):
        covariates = None if model.covariates is None else _rank_columns(model.covariates)
        statistic = replace(model, tested=_rank_columns(model.tested), covariates=covariates)
        design = replace(design, statistic=statistic, response=ranks)
    return design, options


def _rank_columns(columns: Floats) -> Floats:
    return ranks(np.ascontiguousarray(columns.T)).T.astype(float)


@dataclass(frozen=True, eq=False)
class _RankCorrelation:
    """Spearman's r proper, for which the trait is ranked again among the samples that a gene has."""

    model: LinearStatistic

    def __call__(self, values: Floats) -> Partial:
        gene, trait = (
            self.model.prepare(ranks(rows), np.float64).unit
            for rows in (values, np.where(np.isnan(values), np.nan, self.model.tested[:, 0]))
        )
        return {"r": np.einsum("ij,ij->i", gene, trait)}


def analyse(planned: tuple[Design, CorrelateOptions], fan_out: FanOut) -> xr.Dataset:
    design, options = planned
    assert isinstance(design.statistic, LinearStatistic)
    by_rank = _RankCorrelation(design.statistic)
    measures = first_pass(
        fan_out, design, design.statistic, by_rank if options.method == "spearman" else None
    )
    observed = design.statistic.observe(measures)
    r = np.clip(measures.get("r", measures["coordinates"][:, -1]), -1, 1)
    with np.errstate(divide="ignore"):
        t = r * np.sqrt(measures["df"] / (1 - r**2))
    columns = {"statistic": t, "r": r, "p": f_tail(t**2, 1, measures["df"])}
    partial = f", partial for {in_words(design.adjusted_for)}," if design.adjusted_for else ""
    method = (
        f"Each feature's {options.method.title()} correlation with {options.trait}{partial} was tested by t."
    )
    return tested(fan_out, GeneTests(design, design.statistic, observed, columns, method, []), options)
