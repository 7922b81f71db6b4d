"""The lists of genes that analyses take, and leave for the next one."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from cohortrank.flows.cohort import Cohort
from cohortrank.flows.wording import some
from cohortrank.storage.errors import InputError
from cohortrank.storage.genelists import list_text
from cohortrank.storage.genesets import GeneSets, read_gene_sets
from cohortrank.storage.identifiers import GENE_COLUMNS, GeneMatch, match_genes


def sets_of(source: Path | Mapping[str, Sequence[str]]) -> GeneSets:
    if isinstance(source, Path):
        return read_gene_sets(source)
    return GeneSets({name: list(members) for name, members in source.items()})


def match_sets(cohort: Cohort, sets: Mapping[str, Sequence[str]]) -> GeneMatch:
    """Match a whole collection, so that choosing some of its sets cannot change the identifier type."""
    return match_genes(cohort.features, {gene for members in sets.values() for gene in members}, cohort.name)


def add_synonyms(names: Sequence[str], cohorts: Sequence[Cohort]) -> list[str]:
    """`names`, and the symbols and ids that any of the cohorts has for those genes."""
    synonyms = dict.fromkeys(names)
    for cohort in cohorts if names else ():
        with suppress(InputError):  # another cohort may have them
            match = match_genes(cohort.features, names, cohort.name)
            is_listed = pd.Index(match.labels).isin(list(match.label_by_name.values()))
            for _, column in cohort.features.filter(GENE_COLUMNS)[is_listed].items():
                synonyms |= dict.fromkeys(column.dropna())
    return list(synonyms)


def describe_synonyms(match: GeneMatch, sets: Mapping[str, Sequence[str]]) -> list[str]:
    """A sentence on the members that the cohort has under another name, if any."""
    synonyms = [
        f"{name} as {label}"
        for name in sorted({gene for members in sets.values() for gene in members})
        if (label := match.label_by_name.get(name)) and label.casefold() not in name.casefold()
    ]
    return [f"Matched under another name: {some(synonyms, 3)}."] if synonyms else []


def source_of(given: object) -> str:
    """How messages name it."""
    return str(given) if isinstance(given, Path) else "The gene list"


def selected_list(genes: Iterable[str]) -> dict[str, str]:
    """As a file that `rank`, `genesets`, `enrich` and `cluster` read: each named gene once, in order."""
    return {"selected.txt": list_text([gene for gene in dict.fromkeys(genes) if gene])}
