"""Which feature column names the genes, and how it lines up with a gene list or with other cohorts."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohortrank.storage.annotations import as_text
from cohortrank.storage.composite_ids import split_composite_ids, strip_id_suffixes
from cohortrank.storage.errors import InputError, listing

Labels = NDArray[np.object_]

GENE_COLUMNS = ("symbol", "entrez_id", "ensembl_id")
GIVEN_ID = "given_id"
FEATURE_ID = "feature id"
GIVEN_SYMBOL = "given_symbol"
ALIASES = "gene_aliases"
"""The feature column in which `gene_info` records a gene's other unambiguous names, joined by "|"."""


def _labels(column: pd.Series) -> Labels:
    return strip_id_suffixes(as_text(column)).to_numpy(object, na_value="")


def given_ids(features: pd.DataFrame) -> pd.Series:
    """The ids as the source had them, before repeats were numbered."""
    return features[GIVEN_ID] if GIVEN_ID in features else features.index.to_series()


def default_genes(features: pd.DataFrame) -> Labels:
    if "symbol" in features and features["symbol"].notna().any():
        return _labels(features["symbol"])
    return given_ids(features).to_numpy(object, copy=True, na_value="")


def candidates(features: pd.DataFrame) -> dict[str, Labels]:
    """The columns that may name genes, likeliest first."""
    known = {
        name: features[name] for name in GENE_COLUMNS if name in features and features[name].notna().any()
    }
    others = {FEATURE_ID: given_ids(features)}
    for name in features.columns:
        if name not in (*GENE_COLUMNS, GIVEN_ID, ALIASES) and features[name].dtype.kind not in "if":
            others[name] = features[name]
    if "entrez_id" in known:
        # Probe and row numbers would pass for Entrez ids.
        others = {
            name: column
            for name, column in others.items()
            if not as_text(column).dropna().str.isdigit().all()
        }
    return {name: _labels(column) for name, column in (known | others).items()}


class Vocabulary:
    """Gene names to match against, ignoring letter case and Ensembl versions where that is unambiguous."""

    def __init__(self, names: Collection[str]) -> None:
        self.names = set(names) - {""}
        ordered = list(self.names)
        keys = [label.casefold() for label in _labels(pd.Series(ordered, dtype="str"))]
        uses = Counter(keys)
        self._by_key = {key: name for key, name in zip(keys, ordered, strict=True) if uses[key] == 1}

    def spellings(self, labels: Labels) -> dict[str, str]:
        """For each of the labels that is in the vocabulary, how it is spelled there."""
        distinct = set(labels)
        found = {label: label for label in distinct & self.names}
        for label in distinct - self.names:
            name = self._by_key.get(label.casefold())
            if name is not None and name not in distinct:
                found[label] = name
        return found

    def best_fit(self, columns: Mapping[str, Labels]) -> tuple[Labels, int]:
        """The column that holds most of the names, spelled as they are, and how many it holds."""
        best, spelling, most = next(iter(columns.values())), dict[str, str](), 0
        for labels in columns.values():
            found = self.spellings(labels)
            count = len(set(found.values()))
            # A later column must do clearly better, or a list's few outdated names would decide.
            if count > 1.05 * most:
                best, spelling, most = labels, found, count
        return np.array([spelling.get(label, label) for label in best], dtype=object), most


def examples(columns: Mapping[str, Labels]) -> str:
    shown = list(columns.items())[:4]
    return "; ".join(
        f"{name} such as {listing(pd.unique(labels[labels != ''])[:3])}" for name, labels in shown
    )


REMEDY = (
    "Check the species, or link the identifiers in a store: cohortrank import COHORT STORE, with --features "
    "for probe ids, or with --gene-info for other gene identifiers."
)


@dataclass(frozen=True, eq=False)
class GeneMatch:
    """How the names in a gene list correspond to a cohort's genes."""

    labels: Labels
    """Each feature's gene, in the list's identifier type and the cohort's spelling; "" if unmapped."""
    label_by_name: dict[str, str]
    """For the names that the cohort has."""

    def translate_names(self, names: Iterable[str]) -> list[str]:
        """The distinct genes, as in `labels`. A name that the cohort lacks is kept."""
        return list(dict.fromkeys(self.label_by_name.get(name, name) for name in names))

    def translate_sets(self, sets: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
        return {set_name: self.translate_names(members) for set_name, members in sets.items()}


def _index_unambiguous(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Labels by key. A key with several labels maps to ""."""
    index: dict[str, str] = {}
    for key, label in pairs:
        if key and label and index.setdefault(key, label) != label:
            index[key] = ""
    return index


def _look_up_names(queries: Sequence[tuple[str, str]], entries: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Join (name, key) `queries` to (key, label) `entries`. Letter case matters only between two entries."""
    exact = _index_unambiguous(entries)
    folded = _index_unambiguous((key.casefold(), label) for key, label in exact.items())
    matches: dict[str, str] = {}
    for name, key in queries:
        if label := exact.get(key) or folded.get(key.casefold()):
            matches.setdefault(name, label)
    return matches


def _list_queries(names: Sequence[str]) -> list[tuple[str, str]]:
    """Each name with the keys to look it up by: itself, then its parts if the names are composite ids."""
    column = pd.Series(names, dtype="str")
    parts = split_composite_ids(column)
    columns = [column] if parts is None else [column, *(parts[kind] for kind in parts)]
    if (is_kegg_id := column.str.fullmatch(r"[a-z]{3}:\S+")).any():  # such as hsa:7157
        columns.append(column.str[4:].where(is_kegg_id))
    return [query for keys in columns for query in zip(names, _labels(keys), strict=True)]


def _list_aliases(features: pd.DataFrame, labels: Labels) -> list[tuple[str, str]]:
    return [
        (alias, label)
        for column_name in (GIVEN_SYMBOL, ALIASES)
        if column_name in features
        for cell, label in zip(_labels(features[column_name]), labels, strict=True)
        for alias in cell.split("|")
    ]


def match_genes(features: pd.DataFrame, names: Collection[str], cohort_name: str) -> GeneMatch:
    """Choose the feature column that has most of `names`, then resolve the others through synonyms."""
    columns = candidates(features)
    sorted_names = sorted(set(names) - {""})
    queries = _list_queries(sorted_names)
    best, best_count = GeneMatch(next(iter(columns.values())), {}), 0
    for column_name, labels in columns.items():
        matches = _look_up_names(queries, list(zip(labels, labels, strict=True)))
        if column_name == "symbol" and len(matches) < len(sorted_names):
            matches = _look_up_names(queries, _list_aliases(features, labels)) | matches
        count = len(set(matches.values()))
        # A later column must do clearly better, or a list's few outdated names would decide.
        if count > 1.05 * best_count:
            best, best_count = GeneMatch(labels, matches), count
    if not best_count:
        raise InputError(
            f"{cohort_name}: none of the {len(sorted_names)} genes asked for, such as "
            f"{listing(sorted_names[:4])}, is in the cohort. It has {examples(columns)}. {REMEDY}"
        )
    # A stray number in a list of symbols is more often a row number or a date than an Entrez id.
    unmatched = [(name, key) for name, key in queries if name not in best.label_by_name and not key.isdigit()]
    if not unmatched:
        return best
    synonyms = _look_up_names(unmatched, _list_aliases(features, best.labels))
    for column_name in (FEATURE_ID, "ensembl_id", "symbol"):
        if column_name in columns:
            synonyms |= _look_up_names(unmatched, list(zip(columns[column_name], best.labels, strict=True)))
    return GeneMatch(best.labels, synonyms | best.label_by_name)


def genes_like(features: pd.DataFrame, like: Collection[str], owner: str) -> Labels:
    """Each feature's gene, under the name that `like` has for it, if any."""
    match = match_genes(features, like, owner)
    name_by_label: dict[str, str] = {}
    for name, label in sorted(match.label_by_name.items()):
        if name == label or label not in name_by_label:
            name_by_label[label] = name
    return np.array([name_by_label.get(label, label) for label in match.labels], dtype=object)


def _unify_spelling(labels_by_cohort: Sequence[Labels]) -> list[dict[str, str]]:
    """Per cohort, each label's commonest spelling, unless some cohort has two labels that differ by case."""
    distinct_labels = [set(labels) for labels in labels_by_cohort]
    ambiguous_keys = {
        key
        for labels in distinct_labels
        for key, count in Counter(map(str.casefold, labels)).items()
        if count > 1
    }
    counts = Counter(label for labels in distinct_labels for label in labels)
    spelling_by_key: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        if label.casefold() not in ambiguous_keys:
            spelling_by_key.setdefault(label.casefold(), label)
    return [
        {label: spelling_by_key.get(label.casefold(), label) for label in labels}
        for labels in distinct_labels
    ]


def unify_matches(matches: Sequence[GeneMatch]) -> list[GeneMatch]:
    """The matches of one list to several cohorts, relabelled so that a gene has one label in all of them."""
    if len(matches) == 1:
        return list(matches)
    renamings = _unify_spelling([match.labels for match in matches])
    label_by_name: dict[str, str] = {}
    for match, renaming in zip(matches, renamings, strict=True):
        for name, label in match.label_by_name.items():
            # A label that was reached through an alias is the current symbol, and so has priority.
            if label_by_name.get(name, name).casefold() == name.casefold():
                label_by_name[name] = renaming[label]
    for match, renaming in zip(matches, renamings, strict=True):
        for name, label in match.label_by_name.items():
            if label.casefold() == name.casefold():
                renaming[label] = label_by_name[name]
    return [
        GeneMatch(np.array([renaming[label] for label in match.labels], dtype=object), label_by_name)
        for match, renaming in zip(matches, renamings, strict=True)
    ]


def _aligned(columns: Sequence[Mapping[str, Labels]], anchor: int, name: str) -> list[Labels]:
    """Every cohort's labels in the identifier type of one cohort's column."""
    aligned = {anchor: columns[anchor][name]}
    seen = set(aligned[anchor])
    for index, own in enumerate(columns):
        if index != anchor:
            aligned[index], _ = Vocabulary(seen).best_fit(own)
            seen.update(aligned[index])
    return [aligned[index] for index in range(len(columns))]


def _overlaps(aligned: Sequence[Labels]) -> tuple[list[int], list[bool]]:
    """How many genes each cohort shares with any other, and whether that is more than stray matches."""
    sets = [set(labels) - {""} for labels in aligned]
    uses = Counter(gene for genes in sets for gene in genes)
    shared = [sum(uses[gene] > 1 for gene in genes) for genes in sets]
    possible = [
        min(len(genes), len(uses) - len(genes) + count) for genes, count in zip(sets, shared, strict=True)
    ]
    return shared, [count > 0.02 * most for count, most in zip(shared, possible, strict=True)]


def match_across(tables: Sequence[pd.DataFrame], owners: Sequence[str]) -> list[Labels]:
    """Per feature table, its labels in the identifier type that the tables share best."""
    if len(tables) < 2:
        return [default_genes(table) for table in tables]
    columns = [candidates(table) for table in tables]
    # Feature ids come last: unrelated platforms can number their probes alike.
    genes = [next(((i, name) for i, own in enumerate(columns) if name in own), None) for name in GENE_COLUMNS]
    rest = [(0, name) for name in columns[0] if name not in GENE_COLUMNS]
    failure: tuple[int, int] | None = None
    for anchors in (filter(None, genes), rest):
        best, most = None, 0
        for anchor, name in anchors:
            aligned = _aligned(columns, anchor, name)
            shared, enough = _overlaps(aligned)
            if not all(enough):
                odd = len(enough) - 1 - enough[::-1].index(False)
                failure = failure or (odd, shared[odd])
            elif sum(shared) > 1.05 * most:
                best, most = aligned, sum(shared)
        if best is not None:
            return best
    odd, count = failure or (1, 0)
    other = 0 if odd else 1
    raise InputError(
        f"{owners[odd]} shares {count} genes with the other cohorts. It has {examples(columns[odd])}. "
        f"{owners[other]} has {examples(columns[other])}. {REMEDY}"
    )
