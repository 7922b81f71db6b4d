"""`timecourse`: the genes that change over time, or whose course differs between classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from cohortrank.compute.arrays import Array, Floats, Ints
from cohortrank.compute.fanout import FanOut, Partial
from cohortrank.compute.permutation.courses import CourseStatistic, SubjectShuffles, build_interactions
from cohortrank.compute.permutation.linear import LinearStatistic, class_indicators
from cohortrank.compute.permutation.relabellings import Shuffles
from cohortrank.compute.splines import natural_spline
from cohortrank.flows.classes import select_classes
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.genewise.blocks import read_block
from cohortrank.flows.genewise.designs import Design
from cohortrank.flows.genewise.layout import Layout, Term, build_layout
from cohortrank.flows.genewise.moderation import moderated
from cohortrank.flows.genewise.results import files, tables
from cohortrank.flows.genewise.testing import GeneTests, first_pass, tested
from cohortrank.flows.options.timecourse import TimecourseOptions
from cohortrank.flows.outcomes import complete_samples, trait_values
from cohortrank.flows.units import check_class_subjects, find_cohort_subjects, get_first_indices, number_cells
from cohortrank.flows.wording import counted, in_words
from cohortrank.storage.errors import InputError

__all__ = ["analyse", "files", "plan", "tables"]

ENOUGH_RELABELLINGS = 1000


def _combined(*columns: Array) -> Ints:
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()


def plan(cohorts: Sequence[Cohort], options: TimecourseOptions) -> tuple[Design, TimecourseOptions]:
    if options.classes and not options.by:
        raise InputError("timecourse: --classes goes with --by. For one class, use --where COLUMN=VALUE.")
    cohort, notes = complete_samples(cohorts[0], [options.time, *filter(None, [options.block])])
    classes = select_classes(cohort, options.by, options.classes) if options.by else None
    if classes:
        cohort, notes = classes.cohort, notes + classes.notes()
    subjects = find_cohort_subjects(cohort, options, [options.time, options.by])
    if classes and options.test == "between":
        check_class_subjects(classes, subjects)
    codes = classes.codes if classes else np.zeros(cohort.shape[1], np.intp)
    times, block = trait_values(cohort, options.time), read_block(cohort, options.block)
    term = Term(options.time, "time", np.column_stack([times, codes]), times[:, None])
    layout = build_layout(cohort, term, block, subjects)
    times, codes = times[layout.sample_indices], codes[layout.sample_indices]
    classes = classes and replace(classes, cohort=layout.cohort, codes=codes)
    notes += layout.notes
    spline, outcomes = (
        natural_spline(times, options.df),
        layout.append_covariates(np.column_stack([times, codes])),
    )
    class_splines = np.hstack([spline * (codes == code)[:, None] for code in range(codes.max() + 1)])
    if classes and options.test == "between":
        finding = f"take different courses over {options.time} in {in_words(classes.names)}"
        nuisance = layout.append_covariates(spline)
        if _is_constant_within(codes, layout.strata) and layout.strata.max() > codes.max():
            levels = block.levels[layout.sample_indices]
            statistic, shuffles = _permute_subjects(layout, codes, levels, spline, options.permutations)
            permuted = f"the class of each whole {layout.stratifiers[0]}"
            notes.append(
                f"Each {layout.stratifiers[0]} has its own level, so only the shapes of the courses were "
                "compared; `compare` tests the levels."
            )
        else:
            strata, permuted = layout.strata, layout.describe_permuted("the residuals from a common curve")
            # Where the classes share time points, exchanging their labels there is exact; residuals are not.
            by_time = _combined(strata, times)
            tested_columns = np.hstack([class_indicators(codes), class_splines])
            statistic = LinearStatistic(tested_columns, strata, nuisance)
            if Shuffles(1, codes, by_time).distinct >= ENOUGH_RELABELLINGS:
                strata, permuted = by_time, layout.describe_permuted("the class labels at each time")
            shuffles = Shuffles(options.permutations, outcomes, strata)
    else:
        strata = _combined(layout.strata, codes)
        statistic = LinearStatistic(class_splines, strata, layout.covariates)
        shuffles = Shuffles(options.permutations, outcomes, strata)
        scope = (
            in_words(classes.names).replace(" and ", " or ") if classes else counted(len(times), layout.noun)
        )
        finding = f"change over {options.time} in {scope}"
        permuted = layout.describe_permuted(f"the times of each {options.by}" if classes else "the times")
    direction = f"rising with {options.time}" if statistic.tested_df == 1 and not classes else ""
    outcome = layout.cohort.numbers(options.time)
    return Design(
        layout.cohort, statistic, shuffles, outcome, finding, direction, permuted, notes, classes=classes
    ), options


def _is_constant_within(values: Ints, groups: Ints) -> bool:
    return bool(number_cells(groups, values).max() == number_cells(groups).max())


def _permute_subjects(
    layout: Layout, class_codes: Ints, block_levels: Ints, spline: Floats, permutations: int
) -> tuple[LinearStatistic, Shuffles]:
    """For classes that are constant within each stratum of `layout`, which is then a subject."""
    statistic = CourseStatistic(
        build_interactions(class_codes, spline),
        layout.strata,
        layout.append_covariates(spline),
        class_codes=class_codes,
        spline=spline,
    )
    first_indices = get_first_indices(layout.strata)
    is_blocked = _is_constant_within(block_levels, layout.strata) and not _is_constant_within(
        class_codes, block_levels
    )
    strata = block_levels[first_indices] if is_blocked else None
    return statistic, SubjectShuffles(
        permutations, class_codes[first_indices], strata, subject_codes=layout.strata
    )


@dataclass(frozen=True, eq=False)
class _SubjectTest:
    statistic: CourseStatistic

    def __call__(self, values: Floats) -> Partial:
        return {"p": self.statistic.compute_subject_p(values)}


def analyse(planned: tuple[Design, TimecourseOptions], fan_out: FanOut) -> xr.Dataset:
    design, options = planned
    statistic, moderation, notes = design.statistic, "", list[str]()
    subject_test = _SubjectTest(statistic) if isinstance(statistic, CourseStatistic) else None
    measures = first_pass(fan_out, design, statistic, subject_test)
    if options.variance == "random":
        statistic, moderation, notes = moderated(statistic, measures)
    observed = statistic.observe(measures)
    explained = np.sum(measures["coordinates"][:, -observed.tested_df :] ** 2, axis=1)
    columns = {"statistic": observed.statistic, "r_squared": explained, "p": measures.get("p", observed.p)}
    method = (
        f"Each feature was fitted with natural cubic splines of {options.time}, and tested by F on "
        f"{counted(observed.tested_df, 'degree')} of freedom. {moderation}"
    )
    if subject_test:
        method += " The parametric p takes its error from the variation between subjects' curves."
    ranked_by = "their statistic" if subject_test else ""
    tests = GeneTests(design, statistic, observed, columns, method, notes, ranked_by=ranked_by)
    result = tested(fan_out, tests, options)
    series = (
        design.cohort.labels(options.by).to_numpy(object) if options.by else [""] * design.cohort.shape[1]
    )
    return result.assign(series=("sample", np.asarray(series, object)))
