"""`enrich`: observed against expected sets and chromosomes in a gene list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.compute.arrays import Array, Bools
from cohortrank.compute.fanout import FanOut
from cohortrank.compute.genesets.counts import hypergeometric_tail
from cohortrank.compute.genesets.scores import is_own_background
from cohortrank.compute.pvalues import benjamini_hochberg
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.genewise.membership import membership
from cohortrank.flows.lists import describe_synonyms, sets_of, source_of
from cohortrank.flows.options.enrich import EnrichOptions
from cohortrank.flows.wording import counted
from cohortrank.storage.annotations import as_text
from cohortrank.storage.errors import InputError
from cohortrank.storage.gene_info import read_gene_info, with_gene_info
from cohortrank.storage.genelists import only_list
from cohortrank.storage.genesets import read_gene_sets
from cohortrank.storage.identifiers import default_genes, match_genes

Sets = Mapping[str, Sequence[str]]
COLUMNS = "size", "observed", "expected", "ratio", "p", "q", "selected", "genes"
SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True, eq=False)
class Plan:
    cohort: Cohort
    options: EnrichOptions
    genes: list[str]
    listed: Bools
    """Whether each feature's gene is in the list."""
    collections: dict[str, tuple[Sets, Array]]
    """By table: the sets, and each feature's gene in their identifier type."""
    notes: list[str]


def plan(cohorts: Sequence[Cohort], options: EnrichOptions) -> Plan:
    (cohort,) = cohorts
    gene_lists, features = sets_of(options.gene_list), cohort.features
    if options.gene_info:
        features, _ = with_gene_info(features, read_gene_info(options.gene_info), str(options.gene_info))
    names = only_list(gene_lists, source_of(options.gene_list))
    list_match = match_genes(features, names, cohort.name)
    notes = [*gene_lists.notes, *describe_synonyms(list_match, gene_lists)]
    collections: dict[str, tuple[Sets, Array]] = {}
    if options.sets:
        sets = read_gene_sets(options.sets)
        match = match_genes(features, set().union(*sets.values()), cohort.name)
        collections["set"] = match.translate_sets(sets), match.labels
        notes += sets.notes
    if chromosomes := _group_by_chromosome(features):
        collections["chromosome"] = chromosomes, default_genes(features)
    if not collections:
        raise InputError("enrich: give --sets, --gene-info or both, so that there is something to count.")
    genes = list_match.translate_names(names)
    listed = pd.Index(list_match.labels).isin(genes)
    if listed[list_match.labels != ""].mean() > 0.95:
        raise InputError(
            f"{source_of(options.gene_list)} holds nearly every gene of {cohort.name}, so no set can stand "
            "out. Give only the selected genes, or test all genes with `genesets`."
        )
    return Plan(cohort, options, genes, listed, collections, notes)


def _group_by_chromosome(features: pd.DataFrame) -> dict[str, list[str]]:
    if "chromosome" not in features:
        return {}
    chromosomes = as_text(features["chromosome"]).to_numpy()
    located = pd.DataFrame({"gene": default_genes(features), "chromosome": chromosomes})
    located = located.dropna().astype("str").query("gene != ''")
    located = located.assign(chromosome=located["chromosome"].str.split("|")).explode("chromosome")
    return {str(name): list(group["gene"]) for name, group in located.groupby("chromosome")}


def _counts(
    sets: Sets, labels: Array, listed: Bools, options: EnrichOptions
) -> tuple[pd.DataFrame, int, int]:
    """The table, and how many genes of the list and of the cohort are in the universe."""
    genes = np.array(sorted(set(labels) - {""}), object)
    members = membership(sets, genes)
    annotated = (np.diff(members.tocsc().indptr) > 0) | (not is_own_background(members))
    in_list = annotated & pd.Index(genes).isin(labels[listed])
    hits, sizes = members[:, in_list], np.diff(members.indptr)
    observed, drawn, universe = np.diff(hits.indptr), int(in_list.sum()), int(annotated.sum())
    names = [" ".join(genes[in_list][row]) for row in np.split(hits.indices, hits.indptr[1:-1])]
    table = pd.DataFrame({"size": sizes, "observed": observed, "genes": names}, list(sets))[sizes > 0]
    table["expected"] = drawn * table["size"] / universe
    table["ratio"] = table["observed"] / table["expected"]
    table["p"] = hypergeometric_tail(table["observed"].to_numpy(), table["size"].to_numpy(), drawn, universe)
    table["q"] = benjamini_hochberg(table["p"])
    table["selected"] = (table["observed"] >= options.min_observed) & (table["ratio"] >= options.min_ratio)
    return table.sort_index().sort_values("p", kind="stable"), drawn, universe


def analyse(planned: Plan, fan_out: FanOut) -> xr.Dataset:
    options, result, answers, universes = planned.options, xr.Dataset(), [], []
    for name, (sets, labels) in planned.collections.items():
        table, drawn, universe = _counts(sets, labels, planned.listed, options)
        result = result.assign_coords({name: table.index.to_numpy(object)})
        result = result.assign({f"{name}_{column}": (name, table[column].to_numpy()) for column in COLUMNS})
        answers += [_format_answer(table, name), _describe_selection(table, name, options)]
        universes.append(
            f"For {name}s the universe is {counted(universe, 'gene')} of {planned.cohort.name}, "
            f"which hold {drawn:,} of the list's {len(planned.genes):,}."
        )
    methods = (
        "The universe is the cohort's genes that are in any set, or with few sets all its genes. A set's "
        "expected count is its share of the universe, times the list's genes in it. "
        "p is the hypergeometric tail and q is Benjamini and Hochberg's; both treat genes as "
        f"independent, which flatters co-expressed sets. Selected sets have at least {options.min_observed} "
        f"of the list's genes and {options.min_ratio:g} times the number expected."
    )
    result = result.assign_coords(gene=np.array(planned.genes, object))
    return result.assign_attrs(summary=[*answers, *universes, *planned.notes], methods=methods)


def _format_answer(table: pd.DataFrame, name: str) -> str:
    significant, total = table[table["q"] <= SIGNIFICANCE_LEVEL], counted(len(table), name)
    if significant.empty:
        return f"None of {total} stands out in the list at q ≤ {SIGNIFICANCE_LEVEL}."
    best = significant.iloc[0]
    return (
        f"The list is rich in {len(significant):,} of {total} at q ≤ {SIGNIFICANCE_LEVEL}, led by "
        f"{best.name}: {counted(best['observed'], 'gene')} against {best['expected']:.3g} expected."
    )


def _describe_selection(table: pd.DataFrame, name: str, options: EnrichOptions) -> str:
    return (
        f"The column `selected` marks, whatever q is, the {counted(table['selected'].sum(), name)} with at "
        f"least {options.min_observed} of the list's genes (--min-observed) and {options.min_ratio:g} times "
        "the number expected (--min-ratio)."
    )


def tables(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    return {
        f"{name}s": pd.DataFrame(
            {name: result[name].to_numpy()}
            | {column: result[f"{name}_{column}"].to_numpy() for column in COLUMNS}
        )
        for name in ("set", "chromosome")
        if name in result.coords
    }
