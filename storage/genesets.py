"""Gene sets and rankings, from a file in any of the layouts of `set_layouts`."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from cohortrank.storage import limits
from cohortrank.storage.annotations import clean_text, unique_names
from cohortrank.storage.atomic import write_text
from cohortrank.storage.errors import InputError, listing, suggestion
from cohortrank.storage.files import name_parts
from cohortrank.storage.gene_mapping import excel_damage
from cohortrank.storage.numbers import MISSING_WORDS
from cohortrank.storage.readers.workbooks import open_table
from cohortrank.storage.set_grids import Axis
from cohortrank.storage.set_layouts import parse_sets
from cohortrank.storage.set_names import NamedSets, strip_weight

_AXIS_BY_SUFFIX: dict[str, Axis] = {".gmt": "rows", ".gmx": "columns"}


class GeneSets(dict[str, list[str]]):
    """Members by set name."""

    notes: Sequence[str] = ()
    """What a summary must say about how the file was read."""


def _clean_cells(cells: set[str]) -> dict[str, str]:
    texts = list(cells)
    cleaned = (
        clean_text(pd.Series(texts, dtype="str")).fillna("").str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    )
    return dict(zip(texts, cleaned.tolist(), strict=True))


def _clean_sets(path: Path, raw_sets: NamedSets, default_name: str) -> tuple[GeneSets, list[str]]:
    """Strip weights and missing values from the members, and number the sets that repeat a name."""
    cells = set().union(*(members for _, members in raw_sets))
    unweighted = {cell: strip_weight(cell) for cell in cells}
    weighted = [cell for cell, text in unweighted.items() if cell != text]
    if 4 * len(weighted) < len(cells):
        unweighted, weighted = {cell: cell for cell in cells}, []
    text_by_cell = _clean_cells({*unweighted.values(), *(set_name for set_name, _ in raw_sets)})
    gene_by_cell = {
        cell: gene
        for cell, text in unweighted.items()
        if (gene := text_by_cell[text]).lower() not in (*MISSING_WORDS, "total")
    }
    distinct_sets: dict[tuple[str, frozenset[str]], list[str]] = {}
    for set_name, members in raw_sets:
        if genes := list(dict.fromkeys(filter(None, map(gene_by_cell.get, members)))):
            distinct_sets.setdefault((text_by_cell[set_name] or default_name, frozenset(genes)), genes)
    names = [set_name for set_name, _ in distinct_sets]
    numbered_names = unique_names(names, "#")
    notes = []
    if renamed := [
        numbered for name, numbered in zip(names, numbered_names, strict=True) if numbered != name
    ]:
        notes.append(f"Sets of {path} that repeat a name were numbered: {listing(renamed)}.")
    if weighted:
        notes.append(f"The member weights in {path}, as in {min(weighted)!r}, were stripped and not used.")
    return GeneSets(zip(numbered_names, distinct_sets.values(), strict=True)), notes


def read_gene_sets(path: Path | str, *, whole: bool = False) -> GeneSets:
    """The sets of a collection, or one list named after its file.

    Of a result table, only the `selected` rows count, unless `whole` is true.
    """
    path = Path(path)
    name, _ = name_parts(path)
    suffix_axis = next(filter(None, (_AXIS_BY_SUFFIX.get(suffix.lower()) for suffix in path.suffixes)), None)
    with open_table(path, "genes", most=limits.ANNOTATION_BYTES) as lines:
        raw_sets, layout_notes = parse_sets(lines, name, suffix_axis, whole)
    sets, notes = _clean_sets(path, raw_sets, name)
    if not sets:
        layout = "a set's name and its genes, split by tabs" if suffix_axis == "rows" else "one gene"
        raise InputError(f"{path} holds no genes. Each line needs {layout}.")
    distinct = pd.Series(sorted({gene for genes in sets.values() for gene in genes}))
    if distinct.str.fullmatch(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?", case=False).mean() > 0.5:
        raise InputError(
            f"{path} holds measurements, not genes: {listing(distinct, 3)}. Head the gene column `gene`."
        )
    if damage := excel_damage(distinct):
        logging.getLogger("cohortrank").warning("%s: %s", path, damage)
    sets.notes = [*layout_notes, *notes]
    return sets


def chosen_sets(sets: Mapping[str, Sequence[str]], names: Sequence[str], source: str) -> dict[str, list[str]]:
    """The sets of these names, in any letter case; or all, if none is named."""
    spelling = {name.casefold(): name for name in sets} | {name: name for name in sets}
    chosen = {}
    for name in names or sets:
        found = spelling.get(name) or spelling.get(name.strip().casefold())
        if found is None:
            raise InputError(f"{source} has no set {name!r}. {suggestion(name, sets)}")
        chosen[found] = list(sets[found])
    return chosen


def write_gmt(path: Path, sets: Mapping[str, Sequence[str]]) -> None:
    write_text(path, "".join("\t".join([name, "na", *genes]) + "\n" for name, genes in sets.items()))
