"""`rank --by`: a ranking within each condition, and a test of each gene's participation, cohort by cohort."""

import numpy as np
import xarray as xr

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.coca import conditions
from cohortrank.compute.coca.ordering import rank_type
from cohortrank.compute.coca.ranking import SETS_PER_BLOCK
from cohortrank.compute.fanout import FanOut
from cohortrank.compute.permutation.relabellings import Shuffles
from cohortrank.compute.probes import merge_rows
from cohortrank.compute.pvalues import benjamini_hochberg
from cohortrank.flows.rank.loading import Loaded, resampled, samples_of
from cohortrank.flows.rank.planning import Plan
from cohortrank.flows.units import get_first_indices, number_cells
from cohortrank.storage.annotations import label_key


def compare_conditions(plan: Plan, loaded: Loaded, fan_out: FanOut) -> xr.Dataset:
    # Cohorts may spell a condition in different letter case.
    spelling: dict[str, str] = {}
    for classes in plan.classes:
        for name in classes.names:
            spelling.setdefault(label_key(name), name)
    shape = (len(loaded.sets), len(plan.cohorts), len(spelling), len(loaded.genes))
    dimensions = ("set", "cohort", "condition", "gene")
    of_test = (("set", "cohort", "gene"), np.full((*shape[:2], shape[3]), np.nan))
    result = xr.Dataset(
        {
            "condition_rank": (dimensions, np.zeros(shape, rank_type(len(loaded.genes)))),
            "condition_coherence": (dimensions[:3], np.full(shape[:3], np.nan)),
            "participation": (dimensions, np.full(shape, np.nan, np.float32)),
            **{
                name: (of_test[0], of_test[1].copy())
                for name in ("difference", "difference_p", "difference_q")
            },
        },
        {"condition": np.array(list(spelling.values()), object)},
    )
    for number, classes in enumerate(plan.classes):
        columns = [list(spelling).index(label_key(name)) for name in classes.names]
        _rank_within(plan, loaded, fan_out, number, columns, result.isel(cohort=number))
        _test_participation(plan, loaded, fan_out, number, columns, result.isel(cohort=number))
    return result


def _rank_within(
    plan: Plan, loaded: Loaded, fan_out: FanOut, number: int, columns: list[int], into: xr.Dataset
) -> None:
    cohort, classes = plan.cohorts[number], plan.classes[number]
    samples = samples_of(classes, cohort)
    for code, (name, column) in enumerate(zip(classes.names, columns, strict=True)):
        own = samples[classes.codes == code]
        ranked = fan_out.gather(
            conditions.rank_in_condition,
            loaded.shared_sets,
            len(loaded.genes),
            plan.settings,
            resampled(
                plan, fan_out, f"{cohort.name}, {name}", loaded.values[number], loaded.places[number], own
            ),
            replicates=len(loaded.sets),
            block_size=SETS_PER_BLOCK,
            seed=plan.options.seed,
            label="Ranking within conditions",
        )
        into["condition_rank"].data[:, column] = ranked["rank"]
        into["condition_coherence"].data[:, column] = ranked["coherence"]


def _average_units(values: Floats, sample_indices: Ints, unit_codes: Ints) -> Floats:
    samples = values[:, sample_indices].T.astype(np.float32, copy=False)
    return np.ascontiguousarray(merge_rows(samples, unit_codes.astype(np.intp), "mean").T)


def _test_participation(
    plan: Plan, loaded: Loaded, fan_out: FanOut, number: int, columns: list[int], into: xr.Dataset
) -> None:
    classes = plan.classes[number]
    unit_codes = number_cells(plan.subjects[number].codes, classes.codes)
    first_indices = get_first_indices(unit_codes)
    codes, subject_codes = classes.codes[first_indices], plan.subjects[number].codes[first_indices]
    # A subject with several conditions is permuted within itself; the other subjects among each other.
    strata = np.where(np.bincount(subject_codes)[subject_codes] > 1, subject_codes, -1)
    shuffles = Shuffles(plan.options.permutations, codes, strata if strata.max() >= 0 else None)
    values, sample_indices = loaded.values[number], samples_of(classes, plan.cohorts[number])
    if len(codes) < len(unit_codes):
        values = fan_out.share(_average_units, values, sample_indices, unit_codes)
        sample_indices = np.arange(len(codes))
    data = fan_out.share(
        conditions.within_conditions, values, loaded.places[number], sample_indices, codes, plan.settings
    )
    for row, members in enumerate(loaded.sets.values()):
        observed = fan_out.call(conditions.observe, data, members, plan.settings)
        if observed is None:
            continue
        extreme = fan_out.reduce(
            conditions.count_as_extreme,
            data,
            shuffles,
            observed["activity"],
            observed["statistic"],
            replicates=shuffles.count,
            block_size=conditions.RELABELLINGS_PER_BLOCK,
            seed=plan.options.seed,
            label="Relabelling conditions",
        )
        places = observed["places"]
        # A gene's own p-value is too coarse for so many tests, so q draws on the relabellings of all genes.
        pooled = shuffles.p_values(extreme["pooled"], out_of=shuffles.count * len(places))
        into["participation"].data[row][np.ix_(np.array(columns), places)] = observed["participation"]
        into["difference"].data[row, places] = observed["statistic"]
        into["difference_p"].data[row, places] = shuffles.p_values(extreme["own"])
        into["difference_q"].data[row, places] = benjamini_hochberg(pooled)
