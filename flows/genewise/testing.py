"""Testing every gene, with the permutation tests that all such analyses share."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import xarray as xr

from cohortrank.compute.arrays import Array, Bools, Floats
from cohortrank.compute.fanout import FanOut, Partial
from cohortrank.compute.permutation.engine import Observed, PermutationTest, Statistic, measure_genes
from cohortrank.compute.permutation.maxt import MaxT
from cohortrank.compute.permutation.multivariate import FalseDiscoveryLimits, GlobalTest
from cohortrank.compute.permutation.responses import Response, Responses
from cohortrank.compute.pvalues import benjamini_hochberg
from cohortrank.flows.genewise.designs import Design
from cohortrank.flows.genewise.resolution import compute_min_p, describe_min_p
from cohortrank.flows.genewise.results import findings, gene_result
from cohortrank.flows.options.genewise import GeneTestOptions
from cohortrank.flows.wording import counted
from cohortrank.storage.spool import DiskSpool


class Measure(Protocol):
    def __call__(self, values: Floats) -> Partial: ...


@dataclass(frozen=True, eq=False)
class _Measures:
    response: Response
    statistic: Statistic
    extra: Measure | None

    def __call__(self, values: Floats) -> Partial:
        return self.statistic.measure(self.response(values)) | (self.extra(values) if self.extra else {})


def first_pass(
    fan_out: FanOut, design: Design, statistic: Statistic, extra: Measure | None = None
) -> Partial:
    """What the statistic needs of each gene, and whatever `extra` measures of its own values."""
    return measure_genes(fan_out, design.cohort, _Measures(design.response, statistic, extra))


def second_pass(
    fan_out: FanOut, design: Design, statistic: Statistic, observed: Observed, seed: int
) -> PermutationTest:
    genes = Responses(design.cohort, design.response)
    return PermutationTest(fan_out, genes, statistic, observed, design.relabellings, seed, DiskSpool)


@dataclass(frozen=True, eq=False)
class GeneTests:
    """What an analysis brings to the shared tests."""

    design: Design
    statistic: Statistic
    observed: Observed
    columns: dict[str, Array]
    """The table's first columns, with `statistic` and the parametric `p`."""
    method: str
    notes: list[str]
    eligible: Bools | None = None
    """Genes that may be selected, if not all."""
    ranked_by: str = ""
    """What the permutations rank genes by, if that is not `p`."""


def tested(fan_out: FanOut, tests: GeneTests, options: GeneTestOptions) -> xr.Dataset:
    design, relabellings = tests.design, tests.design.relabellings
    test = second_pass(fan_out, design, tests.statistic, tests.observed, options.seed)
    maxt = MaxT.against(test.observed)
    limits = FalseDiscoveryLimits.against(test.observed, options.false_count, options.false_proportion)
    overall = GlobalTest.against(test.observed, options.alpha)
    counts = test.run(maxt, limits, overall)
    names = "p_permutation", "p_maxt", "p_false_count", "p_false_proportion"
    p_values = *maxt.p_values(counts, relabellings), *limits.p_values(counts, relabellings)
    columns: dict[str, Array] = tests.columns | {
        name: test.per_gene(p) for name, p in zip(names, p_values, strict=True)
    }

    selected, guarantee = _selection(columns, options)
    if options.select == "count":
        # Korn's list always holds the first genes, since they cannot all be too many.
        columns["automatic"] = np.zeros_like(selected)
        columns["automatic"][test.order[limits.ranking[: options.false_count]]] = True
        selected = selected | columns["automatic"]
    columns["selected"] = selected if tests.eligible is None else selected & tests.eligible

    result = gene_result(fan_out, design, columns)
    p_global = overall.p_value(counts, relabellings)
    summary = findings(result, design, guarantee)
    if automatic := int(np.sum(columns["selected"] & columns.get("automatic", False))):
        summary.insert(1, f"The first {automatic} are listed automatically, as they would be in pure noise.")
    if (
        options.select != "q"
        and not selected.any()
        and (min_p := compute_min_p(design)) > 1 - options.confidence + 1e-12
    ):
        summary[:1] = _describe_unreachable_threshold(design, min_p, columns["p"], options)
    if tests.ranked_by and not result["selected"][: int(result["selected"].sum())].all():
        summary.insert(2, f"Genes are selected by {tests.ranked_by}, so some lie further down the table.")
    counts_clause = (
        f", from {overall.significant:,} significant at {options.alpha:g} where chance gives "
        f"{len(test.order) * options.alpha:.2g}"
    )
    # The test counts by the permuted statistic, whose p-value need not be the table's.
    matches_table = overall.significant == np.count_nonzero(columns["p"] <= options.alpha)
    summary.append(f"Global test: p = {p_global:.2g}{counts_clause if matches_table else ''}.")
    methods = (
        f"{tests.method} q is Benjamini and Hochberg's adjustment of the parametric p. From "
        f"{design.permutations_in_words()} came each gene's own permutation p-value, Westfall and Young's "
        "step-down max-T, Korn's limits on false discoveries, and the global test, which counts the genes "
        f"significant at {options.alpha:g}. Genes were selected {guarantee}."
    )
    return result.assign_attrs(
        summary=[*summary, *tests.notes],
        methods=" ".join(methods.split()),
        p_global=p_global,
        permutations=relabellings.count,
    )


def _describe_unreachable_threshold(
    design: Design, min_p: float, p: Floats, options: GeneTestOptions
) -> list[str]:
    answer = (
        f"Permutations cannot test which genes {design.finding}: {describe_min_p(design, min_p)}, and "
        f"{100 * options.confidence:g}% confidence needs {1 - options.confidence:.2g}."
    )
    if not design.relabellings.exhaustive:
        return [answer, "Raise --permutations."]
    q_count = np.count_nonzero(benjamini_hochberg(p) <= options.false_proportion)
    remedy = (
        f"Use --select q, which needs no permutations: {q_count:,} have q ≤ {options.false_proportion:g}."
    )
    return [answer, remedy]


def _selection(columns: dict[str, Array], options: GeneTestOptions) -> tuple[Bools, str]:
    if options.select == "q":
        rate = options.false_proportion
        return benjamini_hochberg(columns["p"]) <= rate, f"at a false discovery rate of {100 * rate:g}%"
    column, limit = {
        "proportion": (
            "p_false_proportion",
            f"at most {100 * options.false_proportion:g}% false discoveries",
        ),
        "count": (
            "p_false_count",
            f"at most {counted(options.false_count, 'false discovery', 'false discoveries')}",
        ),
        "maxt": ("p_maxt", "no false discovery"),
    }[options.select]
    selected = columns[column] <= 1 - options.confidence + 1e-12
    return selected, f"with {100 * options.confidence:g}% confidence of {limit}"
