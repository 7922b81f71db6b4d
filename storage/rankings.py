"""Reading a ranking of genes, and checking its row order against its scores."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from cohortrank.storage import limits
from cohortrank.storage.annotations import (
    clean_text,
    plain_name,
    split_words,
    typed,
    unique_names,
)
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.genesets import read_gene_sets
from cohortrank.storage.numbers import is_number
from cohortrank.storage.readers.cells import find_separator, records
from cohortrank.storage.readers.workbooks import open_table

SortOrder = Literal["auto", "ascending", "descending", "absolute"]

SAME_ORDER_FRACTION = 0.9
"""Of consecutive genes that follow another order. Even strongly correlated rankings reach about 0.5."""
MIN_ALPHABETICAL_GENES = 11
_P_VALUE = re.compile(r"(adj|raw)?[pq](val(ue)?s?)?(adj(ust(ed)?)?)?|.*[pq]val.*|fdr|padj|lfdr|lfsr|fwer")
_NON_SCORE_WORDS = frozenset(
    {
        *("id", "entrez", "entrezid", "entrezgene", "geneid", "index", "row", "chr", "chrom"),
        *("chromosome", "start", "end", "stop", "position", "pos", "strand", "length", "width", "gc"),
    }
)
_ABUNDANCE_NAMES = frozenset({"basemean", "aveexpr", "logcpm"})


@dataclass(frozen=True, eq=False)
class Ranking:
    ranks: pd.Series
    """Indexed by gene, best first, from 1. Genes with equal scores all take the worst of their ranks."""
    order: str = ""
    """The column and direction behind `ranks`, as in "ascending 'pvalue'"; empty without scores."""


def compute_order_agreement(positions: pd.Series) -> float:
    """The fraction of consecutive entries of `positions` that increase."""
    return float(np.mean(np.diff(positions.to_numpy()) > 0))


def _read_numeric_columns(path: Path, genes: Sequence[str]) -> pd.DataFrame:
    """The numeric columns beside `genes`, indexed by gene in file order. A gene may have several rows."""
    with open_table(path, "genes", most=limits.ANNOTATION_BYTES) as lines:
        rows = list(records(lines, find_separator(lines)))
    limits.check_table(str(path), len(rows), max(map(len, rows), default=0))
    cells = pd.DataFrame(dict(enumerate(zip_longest(*rows, fillvalue=""))), dtype="str")
    names = cells.apply(lambda column: clean_text(column).str.replace(r"^(\d+)\.0$", r"\1", regex=True))
    gene_counts = names.where(names.isin(genes)).nunique()
    if cells.shape[1] < 2 or 2 * gene_counts.max() <= len(genes):
        return pd.DataFrame()
    gene_index = int(gene_counts.argmax())
    is_gene = names[gene_index].isin(genes)
    first_index = int(is_gene.to_numpy().argmax())
    width = len(rows[first_index])
    # Titles may precede the header, and R writes no header cell above the row names.
    text_rows = (row for row in reversed(rows[:first_index]) if not any(map(is_number, row)))
    header = next((row for row in text_rows if len(row) >= max(2, width - 1)), None)
    header = [""] * (width - len(header)) + header if header else None
    labels = unique_names(
        (header[index] or "unnamed") if header and index < len(header) else f"column {index + 1}"
        for index in range(cells.shape[1])
    )
    body = cells[is_gene].set_axis(labels, axis=1).drop(columns=labels[gene_index])
    numbers = body.apply(_parse_scores).set_axis(names[gene_index][is_gene])
    # The row numbers that R and pandas write are in order whatever the rows hold.
    row_labels = ["unnamed", *(["column 1"] if gene_index else [])]
    return numbers.dropna(axis=1, how="all").drop(columns=row_labels, errors="ignore")


def _parse_scores(cells: pd.Series) -> pd.Series:
    """All NaN for a column of text. A bound such as <0.001 counts as its number."""
    values = typed(cells.str.removeprefix("<"))
    if values.dtype.kind not in "if":
        # 2,500 may be a decimal or a thousands mark, and sorts alike either way.
        values = values.str.replace(r",(?=\d{3}$)", "", regex=True)
    numbers = pd.to_numeric(values, errors="coerce")
    return numbers.astype(float).where(np.full(len(cells), 2 * numbers.count() > values.count()))


def _is_score(name: str, values: pd.Series) -> bool:
    is_annotation = bool(_NON_SCORE_WORDS & set(split_words(name))) and "score" not in plain_name(name)
    return values.nunique() > 1 and not (is_annotation or plain_name(name) in _ABUNDANCE_NAMES)


def _is_smaller_better(name: str, values: pd.Series) -> bool:
    words = split_words(name)
    is_p_value = bool(_P_VALUE.fullmatch(plain_name(name)) or {"p", "q", "fdr", "padj"} & set(words))
    if is_p_value and "log" not in plain_name(name):
        return bool(values.dropna().between(0, 1).all())
    # GSEA users call their metric `rank`. A rank is a whole number, a mean of ranks, or a fraction.
    is_metric = values.min() < 0 or (values.min() < 1 < values.max() and (values % 1 > 0).any())
    return "rank" in words and not is_metric and not {"score", "metric"} & set(words)


def _get_sort_key(values: pd.Series, order: SortOrder) -> pd.Series:
    """Smaller is better."""
    return {"ascending": values, "descending": -values, "absolute": -values.abs()}[order]


def _build_ranking(name: str, values: pd.Series, order: SortOrder) -> Ranking:
    """A gene counts at its best row, and one without a score as not measured."""
    keys = _get_sort_key(values, order).dropna().sort_values(kind="stable")
    direction = "descending absolute" if order == "absolute" else order
    return Ranking(keys[~keys.index.duplicated()].rank(method="max"), f"{direction} {name!r}")


def _sort_table(path: Path, table: pd.DataFrame, sort_by: Sequence[str], order: SortOrder) -> Ranking:
    name_by_key = {plain_name(name): name for name in table.columns}
    name = next((name_by_key[key] for key in map(plain_name, sort_by) if key in name_by_key), None)
    if name is None:
        raise InputError(
            f"{path} has no numeric column {listing(sort_by)}, only {listing(table.columns)}. "
            "Repeat --sort-by with the name that this table uses."
        )
    if table[name].nunique() < 2:
        raise InputError(f"{path}: column {name!r} is constant, so it ranks nothing. Change --sort-by.")
    if order == "auto":
        order = "ascending" if _is_smaller_better(name, table[name]) else "descending"
    return _build_ranking(name, table[name], order)


def _detect_row_order(path: Path, scores: pd.DataFrame) -> Ranking:
    """The ranking by the column that the rows follow; of several, the one with the fewest ties."""
    # The few values of a nearly empty column can be in order by chance.
    min_count = scores.count().max() / 4
    for name in scores.nunique().sort_values(ascending=False, kind="stable").index:
        values = scores[name]
        orders: tuple[SortOrder, ...] = ("descending", "absolute", "ascending")
        for order in ("ascending",) if _is_smaller_better(name, values) else orders:
            if _get_sort_key(values, order).dropna().is_monotonic_increasing and values.count() >= min_count:
                return _build_ranking(name, values, order)
    example = next(
        (name for name in scores if _is_smaller_better(str(name), scores[name])), scores.columns[0]
    )
    raise InputError(
        f"{path} is not in the order of its scores ({listing(scores.columns)}), best first. Name the column "
        f"to rank by, as in --sort-by {example!r}, or delete the scores if the row order is the ranking."
    )


def read_ranking(path: Path, sort_by: Sequence[str] = (), order: SortOrder = "auto") -> Ranking:
    """By the first column of `sort_by` that the file has, or else by row order if that is a ranking."""
    genes, *others = read_gene_sets(path, whole=True).values()
    if others:
        raise InputError(f"{path} holds {len(others) + 1} lists. Keep one ranking in each file.")
    table = _read_numeric_columns(path, genes)
    if sort_by and not table.empty:
        return _sort_table(path, table, sort_by, order)
    scores = table[[name for name in table.columns if _is_score(name, table[name])]]
    if not scores.empty:
        return _detect_row_order(path, scores)
    remedy = "Sort it so that the best gene comes first, or add a column of scores and give --sort-by."
    if len(genes) >= MIN_ALPHABETICAL_GENES:
        names = pd.Series(genes)
        orders = {"alphabetical order": [names.rank(), names.str.casefold().rank()]}
        orders |= {
            f"the order of {name!r}": [table[name], -table[name]]
            for name in table.columns
            if not table[name].diff().iloc[1:].eq(1).all()
        }
        for description, candidates in orders.items():
            if max(map(compute_order_agreement, candidates)) >= SAME_ORDER_FRACTION:
                raise InputError(f"{path} is in {description}, which is no ranking. {remedy}")
    return Ranking(pd.Series(np.arange(1.0, len(genes) + 1), genes))
