"""Gene Ontology sets, from an OBO file and annotations in GAF or gene2go layout."""

import graphlib
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path

from cohortrank.storage import limits
from cohortrank.storage.annotations import position_of
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.files import open_lines
from cohortrank.storage.lines import Lines
from cohortrank.storage.readers.cells import find_separator, head_records, is_filler, split

# Of the species, the gene, the term and the qualifier.
_HEADERS = (("taxid",), ("symbol", "geneid", "entrezid"), ("goid",), ("qualifier",))
_GAF_COLUMNS: list[int | None] = [12, 2, 4, 3]


@dataclass
class _Term:
    id: str = ""
    name: str = ""
    namespace: str = ""
    obsolete: bool = False
    other_ids: list[str] = field(default_factory=list)
    parents: list[str] = field(default_factory=list)


def _read_terms(path: Path) -> dict[str, _Term]:
    terms, term = [], _Term()
    with open_lines(path, limits.ANNOTATION_BYTES) as lines:
        for line in map(str.strip, lines):
            key, _, value = line.partition(": ")
            words = [*value.split(), "", ""]
            if line.startswith("["):
                term = _Term()
                terms += [term] if line == "[Term]" else []
            elif key in ("id", "name", "namespace"):
                setattr(term, key, " ".join(value.split()))
            elif key == "is_obsolete":
                term.obsolete = words[0] == "true"
            elif key == "alt_id":
                term.other_ids.append(words[0])
            # Only these two relations carry annotations upwards: a regulator of a process is not part of it.
            elif key == "is_a" or (key == "relationship" and words[0] == "part_of"):
                term.parents.append(words[key != "is_a"])
    if not terms:
        raise InputError(f"{path} has no [Term] entries. Give an OBO file, such as go-basic.obo, first.")
    return {term.id: term for term in terms if not term.obsolete}


def _table_layout(lines: Lines) -> tuple[str, list[int | None]] | None:
    """The separator and columns of a table like gene2go, having taken its header; None for any other file."""
    separator = find_separator(lines, spaces=False)
    for count, header in head_records(lines, separator)[:12]:
        if position_of(header, ["goid"]) is not None:
            lines.take(count, sys.maxsize)
            return separator, [position_of(header, names) for names in _HEADERS]
    return None


def _annotations(lines: Lines) -> Iterator[tuple[str, str, str]]:
    """Species, gene and term of every annotation that is not negated."""
    separator, columns = _table_layout(lines) or ("\t", _GAF_COLUMNS)
    rows = (split(line, separator) for line in lines if not line.startswith("!"))
    width = 1 + max(column or 0 for column in columns)
    for row in filterfalse(is_filler, rows):
        if len(row) < width or columns[1] is None:
            raise lines.error("this is neither a GAF row nor a gene2go row. Give one of those files second.")
        species, gene, term, qualifier = ("" if column is None else row[column].strip() for column in columns)
        if gene and not qualifier.upper().startswith("NOT"):
            yield species.partition("|")[0].removeprefix("taxon:"), gene, term


def read_ontology(
    obo_path: Path | str,
    annotation_path: Path | str,
    *,
    taxon: int | None = None,
    namespace: str | None = None,
) -> dict[str, list[str]]:
    """The genes of each term and of all terms below it, by "GO:0007049 cell cycle".

    Genes are symbols from a GAF file and Entrez ids from gene2go.
    """
    terms = _read_terms(Path(obo_path))
    current = {other: term.id for term in terms.values() for other in term.other_ids} | {
        key: key for key in terms
    }
    genes: dict[str, set[str]] = defaultdict(set)
    only = None if taxon is None else str(taxon)
    with open_lines(Path(annotation_path)) as lines:
        for species, gene, term in _annotations(lines):
            only = only or species
            if species and species != only and taxon is None:
                raise lines.error(
                    f"the species {listing([only, species])} are mixed. Choose one with `taxon`."
                )
            if species in ("", only) and term in current:
                genes[current[term]].add(gene)
    parents = {
        key: [current[parent] for parent in term.parents if parent in current] for key, term in terms.items()
    }
    try:
        downwards = list(graphlib.TopologicalSorter(parents).static_order())
    except graphlib.CycleError as error:
        raise InputError(
            f"{obo_path}: {listing(error.args[1])} are each other's ancestors. Use go-basic.obo."
        ) from None
    for key in reversed(downwards):
        for parent in parents[key]:
            genes[parent] |= genes[key]
    sets = {
        f"{key} {terms[key].name}".strip(): sorted(genes[key])
        for key in sorted(terms)
        if genes[key] and namespace in (None, terms[key].namespace)
    }
    if not sets:
        raise InputError(
            f"{annotation_path} annotates no term of {obo_path}. Check the files, `taxon` and `namespace`."
        )
    return sets
