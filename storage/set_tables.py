"""Gene lists and collections in tables with one gene in each row: long tables and membership matrices."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from cohortrank.storage.annotations import plain_name, position_of
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.gene_mapping import YEAST_FUSION
from cohortrank.storage.numbers import is_number
from cohortrank.storage.set_grids import Rows, transpose_rows
from cohortrank.storage.set_names import (
    SET_HEADERS,
    MemberModel,
    NamedSets,
    find_gene_column,
    is_blank,
    is_gene_accession,
    is_set_header,
    is_set_name,
    strip_weight,
)

Column = Sequence[str]
MAX_SAMPLE_SIZE = 1000
MAX_SCORE_COLUMNS = 3
REMEDY = "Head the genes `gene` and the set names, if any, `set`; or give a GMT file."

_FLAG_BY_WORD = dict.fromkeys(["true", "t", "yes", "x"], True) | dict.fromkeys(
    ["false", "f", "no", "", "na"], False
)
_GENE_ANNOTATION = re.compile(
    r".*(chr|strand|band|locat|direction|regulat|change|signif|status|descr|title|species|organism|"
    r"evidence|note|comment|alias|synonym|source|reference|biotype).*|.*sign|up(or)?down|de|deg|"
    r"(gene|locus|feature|transcript)?type(ofgene)?"
)
_MARGIN_LABELS = ("", "total")
"""Of a row of units or totals."""
_WEIGHT_HEADERS = ("weight", "score", "mor", "loading")
_REACTOME_SPECIES = re.compile(r"^R-[A-Z]{3}-")
_MEMBER_SEPARATOR = re.compile(r"\s*[,;]\s*|(?<!/)/(?!/)|(?<![/,;]) +(?![/(])")


def _sample_cells(column: Column) -> list[str]:
    return [cell for cell in column[:: max(1, len(column) // MAX_SAMPLE_SIZE)] if not is_blank(cell)]


def _is_numeric(column: Column) -> bool:
    return all(map(is_number, _sample_cells(column)))


def _is_fractional(column: Column) -> bool:
    return _is_numeric(column) and not all(
        cell.removesuffix(".0").isdecimal() for cell in _sample_cells(column)
    )


def _has_set_names(column: Column) -> bool:
    cells = _sample_cells(column)
    return 2 * sum(map(is_set_name, cells)) > len(cells)


def _is_grouping(column: Column) -> bool:
    """Whether the column has several values, each on two rows or more on average."""
    return 1 < len(set(column)) <= len(column) / 2 and 10 * sum(not cell for cell in column) < len(column)


@lru_cache(maxsize=64)
def _parse_flag(cell: str) -> bool | None:
    """None unless the cell is a Boolean, 0, 1, or the -1 of a signed member."""
    try:
        return {0.0: False, 1.0: True, -1.0: True}.get(float(cell))
    except ValueError:
        return _FLAG_BY_WORD.get(cell.lower())


def _is_binary(cells: Iterable[str]) -> bool:
    return all(_parse_flag(cell) is not None for cell in cells)


def _split_members(cell: str) -> list[str]:
    """The genes in one cell, such as `A;B`, `A/B` or `A B`."""
    if cell.isalnum() or re.fullmatch(YEAST_FUSION, cell):
        return [cell]
    members = _MEMBER_SEPARATOR.split(cell)
    is_weighted_gene = len(members) == 2 and strip_weight(cell) != cell and not members[0].isdecimal()
    return [cell] if is_weighted_gene else members


def _group_genes(genes: Column, set_names: Column, set_ids: Column | None = None) -> NamedSets:
    """Reactome's copies of a pathway in other species join it: their gene ids never match the cohort's."""
    groups: dict[tuple[str, str], list[str]] = {}
    spelling = {set_name: " ".join(set_name.split()) for set_name in set(set_names)}
    set_names = [spelling[set_name] for set_name in set_names]
    keys = [_REACTOME_SPECIES.sub("", set_id) for set_id in set_ids] if set_ids else set_names
    for cell, set_name, key in zip(genes, set_names, keys, strict=True):
        groups.setdefault((set_name, key), []).extend(_split_members(cell))
    return [(set_name, members) for (set_name, _), members in groups.items()]


def _group_by_best_column(origin: str, genes: Column, columns: Sequence[Column]) -> NamedSets:
    """`columns` are the candidates for the set. They must be an id, a name or coarser groupings of one."""
    finest = max(columns, key=lambda column: len(set(column)))
    set_count = len(set(finest))
    nested = [column for column in columns if len(set(zip(finest, column, strict=True))) == set_count]
    named = [column for column in nested if _has_set_names(column)]
    if len(nested) < len(columns) and not named:
        raise InputError(
            f"{origin} has several columns that could name sets, with values such as "
            f"{listing(column[0] for column in columns)}. {REMEDY}"
        )
    phrases = [column for column in named if any(" " in cell for cell in _sample_cells(column))]
    names = max(phrases or [finest], key=lambda column: len(set(column)))
    # A coarse column, such as the species, has a few values where the names have nearly one for each id.
    keys = {_REACTOME_SPECIES.sub("", cell) for cell in set(finest)}
    return _group_genes(genes, names if 2 * len(set(names)) > len(keys) else finest, finest)


def _select_rows(origin: str, header: list[str], rows: Rows) -> Rows:
    index = position_of(header, ["selected"])
    if index is None or not {row[index].lower() for row in rows} <= {"true", "false", ""}:
        return rows
    if selected_rows := [row for row in rows if row[index].lower() == "true"]:
        return selected_rows
    raise InputError(f"{origin}: no row is selected. To use them all, delete the column `selected`.")


def _collect_flagged(set_names: Sequence[str], genes: Column, flag_columns: Rows) -> NamedSets:
    return [
        (set_name, [gene for gene, flag in zip(genes, flags, strict=True) if _parse_flag(flag)])
        for set_name, flags in zip(set_names, flag_columns, strict=True)
    ]


def _align_rows(header: list[str], rows: Rows) -> list[list[str]]:
    """Rows of the header's width, without the row names that R writes with no cell above them."""
    offset = int(all(len(row) == len(header) + 1 and row[-1] for row in rows))
    return [(row[offset:] + [""] * len(header))[: len(header)] for row in rows]


def _find_set_column(header: list[str], columns: Rows, gene_index: int) -> int | None:
    """The column that the header or the form of the gene cells identifies as the set's name."""
    if (set_index := position_of(header, SET_HEADERS)) is not None:
        return set_index
    sample = _sample_cells(columns[gene_index])
    if gene_index and 2 * sum(len(_split_members(cell)) > 2 for cell in sample) > len(sample):
        # Each row is a set, so its name is unique; a phrase is preferred to an accession.
        return max(
            range(gene_index),
            key=lambda index: (
                not _is_numeric(columns[index]),
                len(set(columns[index])),
                any(" " in cell for cell in columns[index]),
            ),
        )
    # In a network the `source` of a `target` is its set; after any other gene column it is a citation.
    is_network = plain_name(header[gene_index]) == "target"
    set_index = position_of(header if is_network else header[:gene_index], ["source"])
    return set_index if set_index is not None and _is_grouping(columns[set_index]) else None


def _fill_merged_cells(set_names: Column) -> Column:
    """Repeat each name down the blanks below it, if the column has each name once, as merged cells do."""
    names = list(filter(None, set_names))
    is_merged = bool(set_names[0]) and len(set(names)) == len(names) <= len(set_names) / 2
    if not is_merged:
        return set_names
    filled_names: list[str] = []
    for name in set_names:
        filled_names.append(name or filled_names[-1])
    return filled_names


def parse_headed_table(
    origin: str, header: list[str], rows: Rows, list_name: str, whole: bool
) -> tuple[NamedSets, list[str]]:
    """The sets in a table whose header names the gene column, and notes.

    With `whole`, rows that are not `selected` count too, and only a column named `set` splits the table.
    """
    gene_index = find_gene_column(header)
    assert gene_index is not None
    rows = _align_rows(header, rows)
    columns = transpose_rows(rows if whole else _select_rows(origin, header, rows))
    if not columns:
        return [], []
    genes = columns[gene_index]
    is_result = whole or position_of(header, ["selected"]) is not None
    set_index = position_of(header, ["set"]) if is_result else _find_set_column(header, columns, gene_index)
    if set_index is not None:
        return _group_genes(genes, _fill_merged_cells(columns[set_index])), []
    if is_result:
        return [(list_name, genes)], []
    others = {name: column for name, column in zip(header, columns, strict=True) if column is not genes}
    gene_rows = [index for index, gene in enumerate(genes) if gene.lower() not in _MARGIN_LABELS]
    flags = {
        name: column
        for name, column in others.items()
        if any(column) and _is_binary(column[index] for index in gene_rows)
    }
    has_statistics = any(
        name not in flags and plain_name(name) not in _WEIGHT_HEADERS and _is_fractional(column)
        for name, column in others.items()
    )
    if len(flags) > 1 and not has_statistics:
        return _collect_flagged(list(flags), genes, list(flags.values())), []
    groupings = {
        name: column
        for name, column in others.items()
        if _is_grouping(column)
        and (not has_statistics or _is_stacked(genes, column))
        and not (_is_numeric(column) or name in flags or _GENE_ANNOTATION.fullmatch(plain_name(name)))
    }
    if not groupings:
        return [(list_name, genes)], []
    # In a wide table, a column that gives each gene one short value annotates a list, as a phase does.
    is_wide = sum(plain_name(name) not in _WEIGHT_HEADERS for name in others) > 1
    if is_wide and not any(
        _has_set_names(sorted(set(column))) or _has_overlap(genes, column) for column in groupings.values()
    ):
        note = (
            f"{origin} was read as one list. To split it by {listing(groupings, 3)}, head that column `set`."
        )
        return [(list_name, genes)], [note]
    sets = _group_by_best_column(origin, genes, list(groupings.values()))
    return sets, [f"{origin} was split into {len(sets):,} sets by {listing(groupings, 3)}."]


def _has_overlap(genes: Column, groups: Column) -> bool:
    """Whether more than a few genes are in several groups."""
    pairs = {(gene, group) for gene, group in zip(genes, groups, strict=True) if not is_blank(gene)}
    return len(pairs) > 1.02 * len({gene for gene, _ in pairs}) + 1


def _is_stacked(genes: Column, groups: Column) -> bool:
    """Whether the groups account for every repeated gene, as in result tables joined end to end."""
    return _has_overlap(genes, groups) and len(set(zip(genes, groups, strict=True))) == len(genes)


def parse_membership_matrix(origin: str, rows: Rows) -> NamedSets | None:
    """A matrix of 0 and 1 with genes on one axis and sets on the other; None for any other table."""
    header, body = rows[0], [row for row in rows[1:] if row[0].lower() not in _MARGIN_LABELS]
    if len(body) < 2 or not all(_is_binary(row[1:]) for row in body) or _is_binary(header[1:]):
        return None
    width = max(map(len, body))
    header = ["", *header] if len(header) == width - 1 else header
    if len(header) < 3 or len(header) < width:
        return None
    row_names, *columns = transpose_rows([row + [""] * (len(header) - len(row)) for row in body])
    column_names = header[1:]
    if is_set_header(header[0]) or _has_set_names(row_names) != _has_set_names(column_names):
        has_gene_rows = not (is_set_header(header[0]) or _has_set_names(row_names))
    elif max(len(row_names), len(column_names)) >= 2 * min(len(row_names), len(column_names)):
        has_gene_rows = len(row_names) > len(column_names)
    else:
        raise InputError(
            f"{origin} is a membership matrix of {len(row_names):,} rows and {len(column_names):,} columns, "
            "and does not show which are the genes. Head its first column `gene` or `set`."
        )
    if has_gene_rows:
        return _collect_flagged(column_names, row_names, columns)
    return _collect_flagged(row_names, column_names, transpose_rows(columns))


def _is_row_index(column: Column) -> bool:
    return is_rank_column(column) or is_rank_column(column[1:])


def _drop_unknown_header(columns: list[list[str]], gene_index: int, set_index: int) -> list[list[str]]:
    is_header = columns[set_index].count(columns[set_index][0]) == 1 and not MemberModel(
        columns[gene_index][1:]
    ).is_gene(columns[gene_index][0])
    return [column[1:] for column in columns] if is_header else columns


def parse_long_table(origin: str, rows: Rows) -> NamedSets | None:
    """Pairs of a set and a gene under no known header, in either order; None for any other table."""
    widths = Counter(map(len, rows[1:]))
    width, row_count = max(widths.items(), key=lambda entry: entry[1], default=(0, 0))
    # A few wide rows are sets, whatever their columns happen to repeat.
    if row_count <= 0.9 * (len(rows) - 1) or len(rows) <= width:
        return None
    columns = transpose_rows([row[:width] for row in (rows if len(rows[0]) == width else rows[1:])])
    bodies = [column[1:] for column in columns]
    usable = [index for index, body in enumerate(bodies) if _sample_cells(body) and not _is_fractional(body)]
    gene_indices = [index for index in usable if not _has_set_names(bodies[index])]
    if not gene_indices:
        return None
    counts = [len(set(column)) for column in columns]
    # Row numbers and ranks are distinct too, but are no gene ids.
    gene_index = max(gene_indices, key=lambda index: (not _is_row_index(columns[index]), counts[index]))
    set_indices = [
        index
        for index in usable
        if index != gene_index
        and 2 * len(_sample_cells(bodies[index])) > min(len(bodies[index]), MAX_SAMPLE_SIZE)
        and (_is_grouping(columns[index]) or _is_grouping(bodies[index]))
        and len(set(bodies[index])) > 1
        and not _is_numeric(bodies[index])
        and not bodies[index][0].startswith(("http://", "https://"))
    ]
    if not set_indices:
        return None
    named_indices = [index for index in set_indices if _has_set_names(bodies[index])]
    set_index = max(named_indices or set_indices, key=counts.__getitem__)
    if not named_indices and 2 * counts[set_index] > counts[gene_index]:
        raise InputError(
            f"{origin} pairs values such as {listing(rows[-1], 4)}, and does not show which are the genes. "
            f"{REMEDY}"
        )
    if len(set(zip(columns[gene_index], columns[set_index], strict=True))) < len(rows) / 4:
        return None
    columns = _drop_unknown_header(columns, gene_index, set_index)
    candidates = [columns[index] for index in named_indices or set_indices]
    return _group_by_best_column(origin, columns[gene_index], candidates)


def is_rank_column(column: Column) -> bool:
    """Whether the cells count up from 0 or 1."""
    ranks = [str(rank) for rank in range(len(column) + 1)]
    return list(column) in (ranks[:-1], ranks[1:])


def _are_entrez_sets(rows: Rows) -> bool:
    """Whether the integers after the first column are members of sets, in rows or in headed columns."""
    numbers_by_row = [[cell for cell in row[1:] if cell.isdecimal()] for row in rows]
    if max(map(len, numbers_by_row)) > MAX_SCORE_COLUMNS:
        return 2 * sum(len(set(numbers)) == len(numbers) for numbers in numbers_by_row) > len(rows)
    columns = [[cell for cell in column[1:] if not is_blank(cell)] for column in transpose_rows(rows)]
    return not any(map(is_number, rows[0])) and all(
        all(map(str.isdecimal, column)) and len(set(column)) == len(column) and not is_rank_column(column)
        for column in columns
    )


def _is_annotation(column: Column) -> bool:
    """Whether the column holds numbers, phrases or one constant."""
    cells = _sample_cells(column)
    is_constant = len(cells) > 2 and len(set(cells)) == 1
    return is_constant or 2 * sum(is_number(cell) or " " in cell for cell in cells) >= len(cells)


def parse_annotated_list(origin: str, rows: Rows, whole: bool) -> list[str] | None:
    """The first column, if the others hold only scores or descriptions; None for any other table."""
    genes, *columns = transpose_rows(rows)
    if len(rows) < 2 or _has_set_names(genes[1:]) or _are_entrez_sets(rows):
        return None
    has_accessions = [any(map(is_gene_accession, column[1:])) for column in (genes, *columns)]
    is_rectangular = len(rows) > 2 and len({len(row) for row in rows[1:]}) == 1
    if is_rectangular and has_accessions in ([False, True], [True] + [False] * len(columns)):
        # Each row gives several ids of one gene.
        has_header = not any(map(is_gene_accession, rows[0]))
        return genes[1:] if has_header else genes
    if not all(_is_annotation(column[1:] if any(column[1:]) else column) for column in columns):
        return None
    labels = columns[0][1:]
    is_coded = (
        len(columns) == 1 and all(map(str.isdecimal, labels)) and 1 < len(set(labels)) <= len(labels) / 5
    )
    if is_coded and not whole:
        raise InputError(
            f"{origin} pairs genes with a few integers ({listing(sorted(set(labels)), 4)}), which may be "
            f"scores or set numbers. {REMEDY}"
        )
    has_header = _is_numeric(labels) and not is_number(columns[0][0]) and not is_blank(columns[0][0])
    return genes[1:] if has_header else genes
