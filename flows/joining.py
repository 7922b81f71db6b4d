"""Lining several cohorts up: the same classes, and one list of genes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from cohortrank.compute.arrays import Ints
from cohortrank.compute.probes import collapse
from cohortrank.compute.transfer.studies import Studies
from cohortrank.flows.classes import Classes, class_names, select_classes
from cohortrank.flows.cohort import Cohort, matched_genes
from cohortrank.flows.lists import match_sets
from cohortrank.storage.annotations import label_key
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.identifiers import Labels

RECODE = "Make the labels agree with `recode` in the study file or cohort.toml, or pick some with --classes."


def shared_classes(cohorts: Sequence[Cohort], by: str, chosen: Sequence[str] | None) -> list[Classes]:
    """Each cohort cut down to the same classes, in the same order. A cohort may lack some of them."""
    found = [class_names(cohort, by) for cohort in cohorts]
    fullest = max(range(len(cohorts)), key=lambda index: len(found[index]))
    everyone = {label_key(name): name for own in found for name in own}
    names = list(chosen or (found[fullest] if len(found[fullest]) > 1 else sorted(everyone.values())))
    wanted = _keys(names)
    holders = Counter(key for own in found for key in _keys(own))
    if len(cohorts) == 1 or len(wanted) < max(2, len(names)) or not wanted <= set(holders):
        select_classes(cohorts[fullest], by, names, fewest_samples=1)
    for cohort, own in zip(cohorts, found, strict=True):
        keys = _keys(own)
        if chosen:
            # A class that is absent beside a label that nobody else has is probably that label.
            fits = wanted <= keys or all(holders[key] > 1 for key in keys - wanted)
        else:
            fits = keys == wanted or len(keys) == 1
        if not fits or not keys & wanted:
            other = max(range(len(cohorts)), key=lambda index: len(_keys(found[index]) & wanted - keys))
            raise InputError(
                f"The labels in column {by!r} do not match: {cohort.name} has {listing(own) or 'none'}, "
                f"but {cohorts[other].name} has {listing(found[other])}. {RECODE}"
            )
    return [select_classes(cohort, by, names, fewest_samples=0) for cohort in cohorts]


def refuse_repeats(cohorts: Sequence[Cohort]) -> None:
    first: dict[str, str] = {}
    for cohort in cohorts:
        if first.setdefault(cohort.digest, cohort.name) != cohort.name:
            raise InputError(
                f"{first[cohort.digest]} and {cohort.name} hold the same data. Give each study once."
            )


def _keys(names: Sequence[str]) -> set[str]:
    return {label_key(name) for name in names}


@dataclass(frozen=True)
class GeneIndex:
    """The genes of several cohorts, in sorted order."""

    names: Labels
    of_feature: tuple[Ints, ...]
    """Per cohort, each feature's place in `names`, or -1."""
    mapped: tuple[int, ...]
    """How many genes each cohort has in all."""


def index_genes(cohorts: Sequence[Cohort], fewest_cohorts: int) -> GeneIndex:
    """The genes that at least so many of the cohorts have."""
    labels = matched_genes(cohorts)
    distinct = [set(own) - {""} for own in labels]
    holders = Counter(gene for own in distinct for gene in own)
    names = pd.Index(sorted(gene for gene, count in holders.items() if count >= fewest_cohorts), dtype=object)
    if names.empty:
        raise InputError(
            f"No gene is in {fewest_cohorts} of the cohorts {listing(cohort.name for cohort in cohorts)}. "
            "Lower --min-studies, or leave out the cohort that shares least."
        )
    places = tuple(names.get_indexer(pd.Index(own, dtype=object)) for own in labels)
    return GeneIndex(names.to_numpy(object), places, tuple(map(len, distinct)))


def set_members(
    sets: Mapping[str, Sequence[str]], cohorts: Sequence[Cohort], genes: GeneIndex
) -> sparse.csr_array:
    """Genes × sets. The sets may name genes in any way that some cohort does."""
    links, refusals = [], []
    for cohort, places in zip(cohorts, genes.of_feature, strict=True):
        try:
            match = match_sets(cohort, sets)
        except InputError as refusal:
            refusals.append(refusal)
            continue
        names = pd.DataFrame(match.label_by_name.items(), columns=["gene", "label"], dtype="str")
        features = pd.DataFrame({"label": match.labels, "place": places})[places >= 0]
        links.append(names.merge(features)[["gene", "place"]])
    if not links:
        raise refusals[0]
    listed = pd.DataFrame(
        [(gene, index) for index, own in enumerate(sets.values()) for gene in own], columns=["gene", "set"]
    )
    pairs = listed.merge(pd.concat(links).drop_duplicates())[["place", "set"]].drop_duplicates().to_numpy()
    return sparse.csr_array((np.ones(len(pairs), np.float32), tuple(pairs.T)), (len(genes.names), len(sets)))


def load_studies(cohorts: Sequence[Cohort], of_feature: Sequence[Ints], genes: int) -> Studies:
    values = np.full((sum(cohort.shape[1] for cohort in cohorts), genes), np.nan, np.float32)
    measured = np.zeros((len(cohorts), genes), bool)
    start = 0
    for index, (cohort, places) in enumerate(zip(cohorts, of_feature, strict=True)):
        own, numbers = np.unique(places[places >= 0], return_inverse=True)
        merged = collapse(cohort.rows(places >= 0), numbers, cohort.attrs["collapse"])
        values[start : start + cohort.shape[1], own] = merged.T
        measured[index, own] = ~np.isnan(merged).all(axis=1)
        start += cohort.shape[1]
    return Studies(values, measured)
