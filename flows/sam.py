"""`sam`: significance analysis of microarrays."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.compute.arrays import Array
from cohortrank.compute.fanout import FanOut
from cohortrank.compute.permutation.sam import SamScale, delta_table
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.genewise import results
from cohortrank.flows.genewise.designs import Design, outcome_design
from cohortrank.flows.genewise.resolution import compute_min_p, describe_min_p
from cohortrank.flows.genewise.results import files, findings, gene_result
from cohortrank.flows.genewise.testing import first_pass, second_pass
from cohortrank.flows.options.sam import SamOptions

__all__ = ["analyse", "files", "plan", "tables"]

MAX_GLOBAL_P = 0.1
DELTA_COLUMNS = (
    "delta",
    "called",
    "false_median",
    "false_90th",
    "fdr_median",
    "fdr_90th",
    "cut_low",
    "cut_high",
)


def plan(cohorts: Sequence[Cohort], options: SamOptions) -> tuple[Design, SamOptions]:
    return outcome_design(cohorts[0], options, options.permutations), options


def analyse(planned: tuple[Design, SamOptions], fan_out: FanOut) -> xr.Dataset:
    design, options = planned
    measures = first_pass(fan_out, design, design.statistic)
    scale = SamScale.fit(design.statistic, measures, design.classes.sizes if design.classes else None)
    test = second_pass(fan_out, design, scale.statistic, scale.statistic.observe(measures), options.seed)
    table = delta_table(test, scale.unit)
    rates = {"median": table.fdr(table.median_false), "90th": table.fdr(table.percentile90_false)}
    rate, calls = rates[options.fdr_estimate], table.calls()
    # Δ and the tail are chosen from the data, so the 90th percentile alone selects too often in noise.
    is_gated = options.fdr_estimate == "90th" and table.p_global > MAX_GLOBAL_P + 1e-12
    rate = np.ones_like(rate) if is_gated else rate
    q_sam = test.per_gene(np.where(calls, rate[:, None], 1).min(axis=0))
    chosen = next(iter(np.flatnonzero(rate <= options.fdr)), len(rate) - 1)

    columns: dict[str, Array] = {
        "statistic": test.per_gene(table.d),
        "expected": test.per_gene(table.expected),
    }
    if design.classes and design.direction and design.cohort.is_log2:
        columns["log2_fold_change"] = measures["effect"]
    columns |= {"p": design.statistic.observe(measures).p, "q_sam": q_sam}
    columns["selected"] = test.per_gene(calls[chosen]) == 1
    result = gene_result(fan_out, design, columns)
    deltas = table.delta, table.called, table.median_false, table.percentile90_false
    by_delta = zip(DELTA_COLUMNS, (*deltas, *rates.values(), table.low, table.high), strict=True)
    result = result.assign({name: ("step", column) for name, column in by_delta})

    estimate = "median" if options.fdr_estimate == "median" else "90th-percentile"
    guarantee = f"at an estimated {estimate} false discovery rate of at most {100 * options.fdr:g}%"
    summary = findings(result, design, guarantee)
    if is_gated and (min_p := compute_min_p(design)) > MAX_GLOBAL_P + 1e-12:
        is_exhaustive = design.relabellings.exhaustive
        remedy = "Use the q column, which needs no permutations" if is_exhaustive else "Raise --permutations"
        summary[0] = (
            f"SAM cannot test which genes {design.finding}: {describe_min_p(design, min_p)}, and a selection "
            f"needs {MAX_GLOBAL_P:g}. {remedy}."
        )
    elif is_gated:
        summary.append(
            f"The largest |d| has p = {table.p_global:.2g}, and a selection needs {MAX_GLOBAL_P:g} or less."
        )
    elif table.called[chosen]:
        summary.append(
            f"At Δ = {table.delta[chosen]:.3g} the median rate is {rates['median'][chosen]:.1%} and the "
            f"90th percentile {rates['90th'][chosen]:.1%}. "
            f"An estimated {table.null_share:.0%} of genes are null."
        )
    methods = (
        f"SAM's d was computed with s0 = {scale.s0:.4g}. Its expected order statistics, and the false calls "
        f"beyond each pair of cut-offs, came from {design.permutations_in_words()}; false calls were scaled "
        f"by the estimated share of null genes, {table.null_share:.3g}. Genes were selected {guarantee}"
        f"{f', if the largest |d| had p ≤ {MAX_GLOBAL_P:g}' if options.fdr_estimate == '90th' else ''}. "
        "p and q belong to the ordinary test without s0; q_sam is the lowest rate at which a gene is called."
    )
    return result.assign_attrs(
        summary=summary,
        methods=methods,
        p_global=table.p_global,
        s0=scale.s0,
        null_share=table.null_share,
        delta=table.delta[chosen],
    )


def tables(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    delta = pd.DataFrame({name: result[name].to_numpy() for name in DELTA_COLUMNS})
    return results.tables(result) | {"delta": delta.replace([-np.inf, np.inf], np.nan)}
