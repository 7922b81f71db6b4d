"""`genesets`: which pathways, GO terms or lists go with an outcome."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from cohortrank.compute.arrays import Array, Bools, Floats
from cohortrank.compute.fanout import Block, FanOut, Partial, Shared
from cohortrank.compute.genesets.hotelling import Hotelling, set_components
from cohortrank.compute.genesets.scores import Method, SetTests, enrichment_curve, is_own_background
from cohortrank.compute.permutation.cox_score import CoxScore
from cohortrank.compute.permutation.engine import BATCH, Observed, PermutationTest, Statistic, measure_genes
from cohortrank.compute.permutation.linear import LinearStatistic
from cohortrank.compute.permutation.maxt import MaxT
from cohortrank.compute.permutation.responses import Matrix, Response
from cohortrank.compute.permutation.sam import SamScale
from cohortrank.compute.pvalues import benjamini_hochberg
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.genewise.designs import Design, outcome_design
from cohortrank.flows.genewise.membership import membership
from cohortrank.flows.genewise.moderation import moderated
from cohortrank.flows.genewise.resolution import compute_min_p, describe_min_p
from cohortrank.flows.genewise.results import describe_global_shift, measure_global_shift
from cohortrank.flows.lists import describe_synonyms, match_sets
from cohortrank.flows.options.genesets import GenesetsOptions
from cohortrank.flows.wording import counted, in_words
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.genesets import chosen_sets, read_gene_sets

CURVES = 20
SETS_PER_BLOCK = 200
DESCRIPTIONS = {
    "maxmean": "Efron and Tibshirani's restandardised maxmean of SAM's d",
    "gsea": "the GSEA running sum of the gene statistic",
    "ls": "LS, the mean of −ln p",
    "ks": "KS, the largest excess of small p-values",
    "hotelling": "Hotelling's T² on up to three principal components",
}


@dataclass(frozen=True, eq=False)
class Plan:
    design: Design
    options: GenesetsOptions
    labels: Array
    """The gene of each feature."""
    genes: Array
    set_names: Array
    members: sparse.csr_array
    notes: list[str]

    def within_limits(self, members: sparse.csr_array) -> Bools:
        sizes, options = np.diff(members.indptr), self.options
        fits: Bools = (sizes >= options.min_size) & ((sizes <= options.max_size) | (len(sizes) == 1))
        if not fits.any():
            raise InputError(
                f"{options.sets}: no set has {options.min_size} to {options.max_size} genes that vary in "
                f"{self.design.cohort.name}; they have {sizes.min()} to {sizes.max()}. The cohort's genes "
                f"look like {listing(self.genes, 4)}. Check the species, or change --min-size or --max-size."
            )
        return fits


def plan(cohorts: Sequence[Cohort], options: GenesetsOptions) -> Plan:
    design = outcome_design(cohorts[0], options, options.permutations)
    collection = read_gene_sets(options.sets)
    match = match_sets(design.cohort, collection)
    listed_sets = chosen_sets(collection, options.set, str(options.sets))
    sets, notes = (
        match.translate_sets(listed_sets),
        [*collection.notes, *describe_synonyms(match, listed_sets)],
    )
    genes, set_names = np.array(sorted(set(match.labels) - {""}), object), np.array(list(sets), object)
    planned = Plan(design, options, match.labels, genes, set_names, membership(sets, genes), notes)
    planned.within_limits(planned.members)
    return planned


def _gene_matrix(cohort: Cohort, labels: Array, response: Response) -> Matrix:
    return Matrix(response(cohort.gene_values(labels)[1]))


@dataclass(frozen=True, eq=False)
class _Tester:
    """Runs each family of set statistics on the one engine, and returns its columns."""

    fan_out: FanOut
    design: Design
    seed: int
    genes: Shared[Matrix]
    members: sparse.csr_array

    def _permute(self, genes: Shared[Matrix], statistic: Statistic, observed: Observed) -> PermutationTest:
        return PermutationTest(self.fan_out, genes, statistic, observed, self.design.relabellings, self.seed)

    def by_gene_scores(
        self, statistic: Statistic, observed: Observed, methods: tuple[Method, ...]
    ) -> dict[str, Floats]:
        test = self._permute(self.genes, statistic, observed)
        tests = SetTests.against(test.observed, self.members[:, test.order], methods)
        columns = tests.columns(test.run(tests), test.relabellings)
        if {"ls", "ks"} & set(methods):
            draws = test.relabellings.wanted
            counts = self.fan_out.reduce(
                _random_sets,
                self.fan_out.hold(tests),
                replicates=draws,
                block_size=BATCH,
                seed=self.seed,
                label="Random sets",
            )
            columns |= {f"p_{name}_gene_resampling": (1 + counts[name]) / (1 + draws) for name in counts}
        return columns

    def maxmean(self, measures: Partial) -> dict[str, Floats]:
        # As in GSA, genes outside the background play no part, not even in choosing s0.
        outside = (np.diff(self.members.tocsc().indptr) == 0) & is_own_background(self.members)
        classes = self.design.classes
        inside = {name: values[~outside] for name, values in measures.items()}
        statistic = SamScale.fit(self.design.statistic, inside, classes.sizes if classes else None).statistic
        observed = statistic.observe(measures)
        observed = replace(observed, score=np.where(outside, np.nan, observed.score))
        return self.by_gene_scores(statistic, observed, ("maxmean",))

    def hotelling(self) -> dict[str, Floats]:
        model = plain = self.design.statistic
        if isinstance(model, CoxScore):
            residuals = model.martingale_residuals
            model = LinearStatistic(residuals[:, None], np.zeros(len(residuals), np.intp))
        statistic, sets = Hotelling(model), len(self.members.indptr) - 1
        components = self.fan_out.gather(
            _components,
            self.genes,
            self.fan_out.hold(self.members),
            model,
            replicates=sets,
            block_size=SETS_PER_BLOCK,
            seed=0,
            label="Components",
        )["components"]
        measures = statistic.measure(components)
        test = self._permute(self.fan_out.share(Matrix, components), statistic, statistic.observe(measures))
        maxt = MaxT.against(test.observed)
        p = test.per_gene(maxt.p_values(test.run(maxt), test.relabellings)[0])
        parametric = {"p_hotelling_parametric": statistic.parametric_p(measures)} if model is plain else {}
        return {"hotelling": measures["score"], "p_hotelling": p, **parametric}


def _random_sets(block: Block, tests: SetTests) -> Partial:
    return tests.against_random_sets(block)


def _components(block: Block, genes: Matrix, members: sparse.csr_array, model: LinearStatistic) -> Partial:
    return {"components": set_components(genes.matrix, members[block.start : block.stop], model)}


def analyse(planned: Plan, fan_out: FanOut) -> xr.Dataset:
    design, options = planned.design, planned.options
    genes = fan_out.share(_gene_matrix, design.cohort, planned.labels, design.response)
    measures = measure_genes(fan_out, genes, design.statistic.measure)
    statistic, moderation, notes = design.statistic, "", list[str]()
    methods = tuple(dict.fromkeys(options.method))
    by_scores = tuple(method for method in methods if method in ("gsea", "ls", "ks"))
    if options.variance == "random" and by_scores:
        statistic, moderation, notes = moderated(statistic, measures)
    observed = statistic.observe(measures)

    testable = ~np.isnan(observed.score)
    members = sparse.csr_array(planned.members * testable.astype(np.float32))
    members.eliminate_zeros()
    fits = planned.within_limits(members)
    tester = _Tester(fan_out, design, options.seed, genes, members[fits])
    found = tester.maxmean(measures) if "maxmean" in methods else {}
    found |= tester.by_gene_scores(statistic, observed, by_scores) if by_scores else {}
    found |= tester.hotelling() if "hotelling" in methods else {}

    table = _table(planned.set_names[fits], tester.members, found, methods)
    table.insert(5, "selected", table["q"] <= options.fdr)
    curves = _curves(observed.statistic[testable], tester.members[table.index[:CURVES]][:, testable])
    result = xr.Dataset(
        {name: ("set", column.to_numpy()) for name, column in table.items() if name != "set"} | curves,
        {"set": table["set"].to_numpy(object)},
    )
    universe = counted(int(testable.sum()), "gene")
    summary = [*_answer(table, design, methods[0], options.fdr), f"The universe is the {universe} tested."]
    if not fits.all():
        summary.append(f"Skipped as too small or too large: {counted(int((~fits).sum()), 'set')}.")
    if observed.tested_df == 1:
        summary += describe_global_shift(measure_global_shift(observed.statistic))
    resampled = (
        " Columns ending in gene_resampling compare a set with random sets instead. They ignore the "
        "correlation of its genes, so no q-value or selection uses them."
    )
    methods_text = (
        "Probes were collapsed to genes. "
        f"Each set was scored by {'; '.join(DESCRIPTIONS[method] for method in methods)}. {moderation} "
        f"P-values come from {design.permutations_in_words()}, and q is Benjamini and Hochberg's."
        f"{resampled if {'ls', 'ks'} & set(methods) else ''}"
    )
    return result.assign_attrs(
        columns=list(table.columns),
        summary=[*summary, *design.sentences(), *notes, *planned.notes],
        methods=" ".join(methods_text.split()),
    )


def _table(
    names: Array, members: sparse.csr_array, found: dict[str, Floats], methods: Sequence[str]
) -> pd.DataFrame:
    """Best first; the index is each set's row in `members`."""
    first = methods[0]
    found = found | {f"q_{method}": benjamini_hochberg(found[f"p_{method}"]) for method in methods}
    table = pd.DataFrame({"set": names, "size": np.diff(members.indptr), "statistic": found[first]})
    table = table.assign(p=found[f"p_{first}"], q=found[f"q_{first}"])
    grouped = [name for method in methods for name in found if method in name.split("_")]
    table = table.assign(**{name: found[name] for name in grouped})
    strength = np.abs(found["gsea_normalised" if first == "gsea" else first])
    return table.iloc[np.lexsort((names.astype(str), -strength, table["p"]))]


def _curves(z: Floats, members: sparse.csr_array) -> dict[str, tuple[str, Array]]:
    """The leading sets' running sums, end to end; `curve` is each corner's row in the table."""
    places, heights = zip(*(enrichment_curve(z, row) for row in members.toarray()), strict=True)
    return {
        "curve": ("corner", np.repeat(np.arange(len(places)), [len(corners) for corners in places])),
        "curve_place": ("corner", np.concatenate(places)),
        "curve_height": ("corner", np.concatenate(heights)),
    }


def _answer(table: pd.DataFrame, design: Design, method: str, fdr: float) -> list[str]:
    found, sets = int(table["selected"].sum()), counted(len(table), "set")
    test = f"by {method} at a false discovery rate of {100 * fdr:g}%"
    if found:
        leaders = in_words(table["set"].head(min(found, 3)))
        return [f"{found:,} of {sets} {design.finding}, {test}, led by {leaders}."]
    closest = f"{table['set'].iloc[0]} (p = {table['p'].iloc[0]:.2g})"
    min_p = min(compute_min_p(design), table["p"].min())
    cause, is_exhaustive = describe_min_p(design, min_p), design.relabellings.exhaustive
    if min_p > fdr:
        remedy = "Add samples, or raise --fdr." if is_exhaustive else "Raise --permutations."
        return [f"Permutations cannot test which sets {design.finding}, {test}: {cause}.", remedy]
    answer = f"None of {sets} can be said to {design.finding}, {test}; the closest is {closest}."
    if (required_count := math.ceil(min_p * len(table) / fdr - 1e-9)) == 1:
        return [answer]
    remedy = "Add samples, or test fewer sets with --set." if is_exhaustive else "Raise --permutations."
    return [answer, f"No list of fewer than {required_count:,} sets could be selected: {cause}.", remedy]


def tables(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    return {"sets": pd.DataFrame({name: result[name].to_numpy() for name in result.attrs["columns"]})}
