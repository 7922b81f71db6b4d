"""The search for samples that occur twice, for the audit and for anything that validates across cohorts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from cohortrank.compute import duplicates
from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.audit import variances
from cohortrank.flows.cohort import Cohort, matched_genes
from cohortrank.storage.errors import InputError
from cohortrank.storage.identifiers import Labels
from cohortrank.storage.matrix import Values

MOST_GENES = 2000
SKETCH_ABOVE_COHORTS, SKETCH_GENES = 8, 500
_ACCESSION = re.compile(r"GSM\d+|[SED]RR\d+")


@dataclass(frozen=True)
class Duplicate:
    """Cohorts and samples are given by position. The first of the pair comes first in that order."""

    cohort: int
    sample: int
    other_cohort: int
    other_sample: int
    correlation: float
    evidence: str
    """`accession`, `identical` (values) or `profile` (far more alike than either is to any other sample)."""
    is_certain: bool
    """False for a weaker likeness within a cohort, as two specimens from one patient have."""


@dataclass(frozen=True)
class DuplicateSearch:
    pairs: list[Duplicate]
    unchecked: list[tuple[int, int]]
    """Cohorts that share too few genes for their values to be compared."""
    exact_only: list[tuple[int, int]]
    """Cohorts with too few samples or genes to match profiles; equal indices mean within one cohort."""


def feature_variances(cohort: Cohort) -> Floats:
    return np.concatenate([variances(block) for block in cohort.blocks()])


def most_variable(cohort: Cohort, spread: Floats, count: int) -> Values:
    chosen = np.zeros(len(spread), bool)
    chosen[np.argsort(-spread, kind="stable")[:count]] = True
    return cohort.rows(chosen & (spread > 0) if cohort.shape[1] > 1 and spread.any() else chosen)


def _ranks(spread: Floats, labels: Labels) -> pd.Series:
    return pd.Series(spread).groupby(labels).max().rank(pct=True)


def _on_genes(cohort: Cohort, labels: Labels, genes: pd.Index) -> tuple[Labels, Values]:
    return cohort.gene_values(np.where(pd.Series(labels).isin(genes), labels, ""))


def _shared_values(pair: Sequence[Cohort], spreads: Sequence[Floats]) -> list[Values] | None:
    """Both cohorts on the shared genes that vary most in both."""
    try:
        labels: list[Labels] = matched_genes(pair)
    except InputError:
        return None
    ranks = [_ranks(*own) for own in zip(spreads, labels, strict=True)]
    shared = (ranks[0] + ranks[1]).dropna().drop("", errors="ignore").nlargest(MOST_GENES).index
    if len(shared) < duplicates.LEAST_GENES:
        return None
    return [_on_genes(cohort, own, shared)[1] for cohort, own in zip(pair, labels, strict=True)]


def read_gene_panel(cohorts: Sequence[Cohort], spreads: Sequence[Floats]) -> Iterator[tuple[Values, Ints]]:
    """Every cohort on one small panel of variable, widely measured genes: its values and panel indices."""
    try:
        labels = matched_genes(cohorts)
    except InputError:
        labels = [cohort.genes() for cohort in cohorts]
    ranks = pd.concat([_ranks(*own) for own in zip(spreads, labels, strict=True)])
    panel = ranks.groupby(level=0).sum().drop("", errors="ignore").nlargest(SKETCH_GENES).index
    for cohort, own in zip(cohorts, labels, strict=True):
        genes, values = _on_genes(cohort, own, panel)
        yield values, panel.get_indexer(pd.Index(genes))


def _same_accessions(first: Cohort, second: Cohort) -> Iterator[tuple[int, int]]:
    theirs = {name: position for position, name in enumerate(second.samples.index)}
    for position, name in enumerate(first.samples.index):
        if name in theirs and _ACCESSION.fullmatch(name):
            yield position, theirs[name]


def describe_search_limits(cohorts: Sequence[Cohort], search: DuplicateSearch) -> list[str]:
    """The summary sentences on where `search` could have missed a copy."""

    def format_pairs(pairs: list[tuple[int, int]]) -> str:
        phrases = [
            f"within {cohorts[first].name}"
            if first == second
            else f"between {cohorts[first].name} and {cohorts[second].name}"
            for first, second in pairs
        ]
        overflow = [f"and {len(phrases) - 3:,} more"] if len(phrases) > 3 else []
        return ", ".join(phrases[:3] + overflow)

    lines = []
    if search.exact_only:
        lines.append(
            f"Only exact copies of a sample could be detected {format_pairs(search.exact_only)}: there are "
            "too few samples or genes to match profiles."
        )
    if search.unchecked:
        lines.append(f"Too few genes were available to compare samples {format_pairs(search.unchecked)}.")
    return lines


def find_duplicates(
    cohorts: Sequence[Cohort], *, within: bool = True, across: bool = True
) -> DuplicateSearch:
    """Pairs of samples that are the same specimen. Uses no labels and no random numbers."""
    spreads = [feature_variances(cohort) for cohort in cohorts]
    found: dict[tuple[int, int, int, int], Duplicate] = {}
    unchecked, exact_only = [], []

    def add(first: int, second: int, matches: list[duplicates.Match]) -> None:
        for match in matches:
            key = (first, match.first, second, match.second)
            is_certain = first != second or match.correlation >= duplicates.CERTAIN
            found[key] = Duplicate(
                *key, match.correlation, "identical" if match.is_identical else "profile", is_certain
            )

    for index, cohort in enumerate(cohorts if within else ()):
        variable_values = most_variable(cohort, spreads[index], MOST_GENES)
        add(index, index, duplicates.find_matches(variable_values))
        if cohort.shape[1] > 1 and len(variable_values) < duplicates.LEAST_GENES:
            unchecked.append((index, index))
        elif cohort.shape[1] > 1 and not duplicates.can_match_profiles(*variable_values.shape):
            exact_only.append((index, index))
    # Reading both cohorts for each of many thousand pairs would take longer than all the analyses.
    panel = read_gene_panel(cohorts, spreads) if across and len(cohorts) > SKETCH_ABOVE_COHORTS else ()
    sketches = [duplicates.Sketch(values, rows, SKETCH_GENES) for values, rows in panel]
    for first, second in combinations(range(len(cohorts)) if across else (), 2):
        pair = cohorts[first], cohorts[second]
        for sample, other in _same_accessions(*pair):
            found[first, sample, second, other] = Duplicate(
                first, sample, second, other, np.nan, "accession", True
            )
        gene_count = SKETCH_GENES
        if not sketches or sketches[first].may_match(sketches[second]):
            values = _shared_values(pair, (spreads[first], spreads[second]))
            if values is None:
                unchecked.append((first, second))
                continue
            gene_count = len(values[0])
            add(first, second, duplicates.find_matches(*values))
        if not duplicates.can_match_profiles(gene_count, pair[0].shape[1], pair[1].shape[1]):
            exact_only.append((first, second))
    return DuplicateSearch([found[key] for key in sorted(found)], unchecked, exact_only)
