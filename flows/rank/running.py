"""The stages of `rank`, gathered into one result."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from cohortrank.compute.coca.null import any_cohort_p
from cohortrank.compute.coca.ranking import SETS_PER_BLOCK, compare_with_random_sets, rank_sets
from cohortrank.compute.fanout import FanOut, Partial, join
from cohortrank.compute.pvalues import benjamini_hochberg
from cohortrank.flows.options.rank import RankOptions
from cohortrank.flows.rank.conditions import compare_conditions
from cohortrank.flows.rank.loading import Loaded, load
from cohortrank.flows.rank.planning import Plan
from cohortrank.flows.rank.summary import methods, summary
from cohortrank.flows.rank.tabulating import SIGNIFICANT
from cohortrank.flows.rank.validation import validate

MOST_SETS_LISTED_WHOLE = 5
TOP_OF_A_COLLECTION = 200

_DIMENSIONS = {
    **dict.fromkeys(["score", "rank", "guide", "rank_low", "rank_high", "top_frequency"], ("gene",)),
    **dict.fromkeys(["fdr", "member_fraction"], ("gene",)),
    **dict.fromkeys(["cohort_coherence", "cohort_weight", "cohort_skipped"], ("cohort",)),
    "coherence": (),
    "activity": ("sample",),
    "cohort_rank": ("cohort", "gene"),
    "objective_weight": ("cohort", "objective"),
}


def analyse(plan: Plan, fan_out: FanOut) -> xr.Dataset:
    loaded = load(plan, fan_out)
    result = _rankings(plan, loaded, fan_out)
    result.update(_coherence_tests(plan, loaded, fan_out))
    _withhold_discoveries(result)
    result["selected"] = _select_genes(result, plan.options)
    if plan.classes:
        result.update(compare_conditions(plan, loaded, fan_out))
    if plan.options.validate:
        result.update(validate(plan, loaded, fan_out))
    result.attrs["top"] = _top(plan, loaded)
    result.attrs["shortlist"] = plan.settings.shortlist
    result.attrs["unranked_sets"] = [name for name in plan.sets if name not in loaded.sets]
    result.attrs["context"] = "" if plan.context is None else str(plan.context.name)
    return result.assign_attrs(summary=summary(plan, result), methods=methods(plan))


def _withhold_discoveries(result: xr.Dataset) -> None:
    """Set `fdr` to 1 where random sets are as coherent: genes correlate with random guides too."""
    for rates, p in zip(result["fdr"].data, result["p"].data, strict=True):
        if p > SIGNIFICANT:
            rates[np.isfinite(rates)] = 1


def _select_genes(result: xr.Dataset, options: RankOptions) -> xr.DataArray:
    is_selected = (result["fdr"] <= options.fdr) & ~(result["q"] > SIGNIFICANT)
    return is_selected & (result["rank"] <= options.shortlist) if options.shortlist else is_selected


def _top(plan: Plan, loaded: Loaded) -> int:
    top = plan.options.top or ("all" if len(loaded.sets) <= MOST_SETS_LISTED_WHOLE else TOP_OF_A_COLLECTION)
    return len(loaded.genes) if top == "all" else min(top, len(loaded.genes))


def _rankings(plan: Plan, loaded: Loaded, fan_out: FanOut) -> xr.Dataset:
    blocks = fan_out.blocks(
        rank_sets,
        loaded.shared_sets,
        len(loaded.genes),
        plan.settings,
        *loaded.cohorts,
        replicates=len(loaded.sets),
        block_size=SETS_PER_BLOCK,
        seed=plan.options.seed,
        label="Ranking sets",
    )
    arrays = _filled(blocks, len(loaded.sets))
    names = [cohort.name for cohort in plan.cohorts]
    sizes = [cohort.shape[1] for cohort in plan.cohorts]
    guides = [[np.isin(members, own).sum() for own in loaded.places] for members in loaded.sets.values()]
    result = xr.Dataset(
        {
            **{name: (("set", *_DIMENSIONS[name]), values) for name, values in arrays.items()},
            "size": ("set", [len(plan.sets[name]) for name in loaded.sets]),
            "cohort_guides": (("set", "cohort"), guides),
            "cohort_genes": ("cohort", [len(own) for own in loaded.places]),
        },
        {
            "set": np.array(list(loaded.sets), object),
            "gene": loaded.genes.to_numpy(),
            "cohort": np.array(names, object),
            "objective": np.array(plan.settings.parts, object),
            "sample_id": (
                "sample",
                np.concatenate([each.samples.index.to_numpy(object) for each in plan.cohorts]),
            ),
            "sample_cohort": ("sample", np.repeat(np.array(names, object), sizes)),
        },
    )
    return (
        result if plan.context is None else result.assign_coords(context=("sample", plan.context.to_numpy()))
    )


def _filled(blocks: Iterable[Partial], rows: int) -> Partial:
    """Join the blocks without holding a whole collection's results twice."""
    arrays: Partial = {}
    start = 0
    for block in blocks:
        arrays = arrays or {
            name: np.empty((rows, *part.shape[1:]), part.dtype) for name, part in block.items()
        }
        for name, part in block.items():
            arrays[name][start : start + len(part)] = part
        start += len(block["rank"])
    return arrays


def _coherence_tests(plan: Plan, loaded: Loaded, fan_out: FanOut) -> xr.Dataset:
    untested = np.full((len(loaded.sets), len(plan.cohorts)), np.nan)
    tests: Partial = {"cohort_p": untested, "cohort_expected": untested}
    if plan.options.random_sets:
        # Each cohort by itself, in its own numbering of genes, so that its checkpoints depend on no other.
        sets, draws, items = list(loaded.sets.values()), plan.options.random_sets, []
        for space, places in zip(loaded.spaces, loaded.places, strict=True):
            rows = np.full(len(loaded.genes), -1)
            rows[places] = np.arange(len(places))
            for start in range(0, len(sets), SETS_PER_BLOCK):
                own = [rows[members][rows[members] >= 0] for members in sets[start : start + SETS_PER_BLOCK]]
                items.append((space, own, plan.settings, draws, plan.options.seed))
        joined = join(*fan_out.each(compare_with_random_sets, items, "Testing sets"))
        tests = {name: values.reshape(-1, len(sets)).T for name, values in joined.items()}
    p = any_cohort_p(tests["cohort_p"])
    by_cohort = {name: (("set", "cohort"), values) for name, values in tests.items()}
    return xr.Dataset({**by_cohort, "p": ("set", p), "q": ("set", benjamini_hochberg(p))})
