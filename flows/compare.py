"""`compare`: the genes that differ between classes, or between the two channels of arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from cohortrank.compute.arrays import Array, Floats
from cohortrank.compute.fanout import FanOut, Partial
from cohortrank.compute.permutation.engine import Statistic
from cohortrank.compute.permutation.responses import Differences, group_means
from cohortrank.compute.permutation.welch import WelchStatistic
from cohortrank.compute.pvalues import f_tail
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.genewise.designs import Design, class_design, red_green_design
from cohortrank.flows.genewise.moderation import moderated
from cohortrank.flows.genewise.results import files, tables
from cohortrank.flows.genewise.testing import GeneTests, first_pass, tested
from cohortrank.flows.options.compare import CompareOptions
from cohortrank.flows.wording import in_words

__all__ = ["analyse", "files", "plan", "tables"]


def plan(cohorts: Sequence[Cohort], options: CompareOptions) -> tuple[Design, CompareOptions]:
    (cohort,) = cohorts
    cohort.check_fold_change(options.fold_change)
    if options.red_green:
        return red_green_design(cohort, options), options
    return class_design(cohort, options, options.permutations), options


@dataclass(frozen=True, eq=False)
class _ClassMeans:
    indicators: Floats

    def __call__(self, values: Floats) -> Partial:
        return {"means": group_means(values, self.indicators)}


def analyse(planned: tuple[Design, CompareOptions], fan_out: FanOut) -> xr.Dataset:
    design, options = planned
    classes = design.classes
    statistic: Statistic = design.statistic
    moderation, notes = "", list[str]()
    if classes and options.variance == "welch":
        if design.adjusted_for or isinstance(design.response, Differences):
            notes.append("Welch's test needs independent classes, so each gene's pooled variance was used.")
        else:
            statistic = WelchStatistic(classes.codes)
    means = _ClassMeans(np.eye(len(classes.names))[classes.codes]) if classes else None
    measures = first_pass(fan_out, design, statistic, means)
    if options.variance == "random":
        statistic, moderation, notes = moderated(statistic, measures)
    observed = statistic.observe(measures)

    change = measures["effect"] if observed.tested_df == 1 else _widest_gap(measures["means"])
    columns: dict[str, Array] = {
        "statistic": observed.statistic,
        "log2_fold_change": change if design.cohort.is_log2 else np.full(len(change), np.nan),
        "p": f_tail(
            np.abs(observed.score), observed.tested_df, measures.get("welch_df", observed.residual_df)
        ),
    }
    eligible = None
    if options.fold_change > 1:
        eligible = np.abs(change) >= np.log2(options.fold_change)
        design = replace(design, finding=f"{design.finding} and change at least {options.fold_change:g}-fold")
        notes.append("The limit on false discoveries applies to the list before the fold change trimmed it.")
    method = f"Each feature was tested with {_test_name(design, options, observed.tested_df)}. {moderation}"
    columns |= {"mean": measures["means"]} if classes else {}
    result = tested(
        fan_out, GeneTests(design, statistic, observed, columns, method, notes, eligible), options
    )
    return result.assign_coords({"class": np.array(classes.names, object)}) if classes else result


def _widest_gap(means: Floats) -> Floats:
    gap: Floats = np.fmax.reduce(means, axis=1) - np.fmin.reduce(means, axis=1)
    return gap


def _test_name(design: Design, options: CompareOptions, tested_df: int) -> str:
    test = "t-test" if tested_df == 1 else "F-test"
    if options.red_green:
        return "a one-sample t-test of its log-ratios, dye swaps negated"
    if isinstance(design.response, Differences):
        return "a paired t-test"
    if design.adjusted_for:
        return f"a linear model's {test} of the classes, adjusted for {in_words(design.adjusted_for)}"
    return f"Welch's {test}" if options.variance == "welch" else f"a pooled-variance {test}"
