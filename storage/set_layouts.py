"""Recognising the layout of a gene list or collection from its content."""

import re

from cohortrank.storage import limits
from cohortrank.storage.annotations import position_of
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.gene_mapping import YEAST_FUSION
from cohortrank.storage.lines import Lines
from cohortrank.storage.readers.cells import find_separator, records, split
from cohortrank.storage.set_documents import parse_json_sets, parse_xml_sets
from cohortrank.storage.set_grids import Axis, Rows, find_set_axis, parse_set_rows, transpose_rows
from cohortrank.storage.set_names import (
    SET_ACCESSION,
    NamedSets,
    find_gene_column,
    is_set_header,
    is_set_name,
    strip_weight,
)
from cohortrank.storage.set_tables import (
    is_rank_column,
    parse_annotated_list,
    parse_headed_table,
    parse_long_table,
    parse_membership_matrix,
)

MAX_TITLE_ROWS = 10
MIN_LONG_TABLE_ROWS = 10
MAX_SAMPLE_ROWS = 200
MAX_TABLE_WIDTHS = 4
"""A table's lines differ in width through a title, row names or quoted separators; a GMT's differ more."""
_ONTOLOGY = re.compile(r"format-version:|!gaf-version|#?tax_id\tGeneID\tGO_ID")
_JSON = re.compile(r'\s*(\{\s*("|$)|\[\s*(["{\d]|$))')
_XML = re.compile(r"\s*<(\?xml|!DOCTYPE|!--|MSIGDB|GENESET)")
_GRP_DESCRIPTION = re.compile(r">|#\s*https?://")
_LABELLED_LIST = re.compile(r"([^\t]+)(?:[:=] +|\t)([^\t]+)")
_BULLET = re.compile(r"^ *[-*•] +")
_VECTOR_LITERAL = re.compile(r"\s*([\w.]+\s*(<-|=)\s*)?(c\(|\[)\s*['\"]")
_JOINED_GENES = re.compile(r"[\w.-]+( ?[,;/] ?[\w.-]+){2,}[,;]?")
_JOINED_TERMS = re.compile(rf"({SET_ACCESSION})( ?[,;|] ?({SET_ACCESSION}))*")
_LIST_TOKEN = re.compile(rf"{YEAST_FUSION}\b|[^\s,;]+ \((?:\d+|ENS\S+)\)|[^\s,;]+")


def _parse_grp(text_lines: list[str]) -> NamedSets | None:
    """Blocks of one gene on each line, each under `NAME` and `> description`, or under `>NAME`."""
    if not any(map(_GRP_DESCRIPTION.match, text_lines[:2])):
        return None
    has_name_lines = not _GRP_DESCRIPTION.match(text_lines[0])
    if not has_name_lines and text_lines[0].startswith("#"):
        return None
    sets: NamedSets = []
    for index, line in enumerate(text_lines):
        if has_name_lines and any(map(_GRP_DESCRIPTION.match, text_lines[index + 1 : index + 2])):
            if not _GRP_DESCRIPTION.match(line):
                sets.append((line, []))
        elif line.startswith(">") and not has_name_lines:
            sets.append((line[1:].strip(), []))
        elif not line.startswith(("#", ">")):
            sets[-1][1].extend(_LIST_TOKEN.findall(line))
    # A table under a title and a comment is no GRP.
    is_table = any("\t" in line for line in text_lines if not line.startswith(("#", ">")))
    return None if is_table or find_gene_column([sets[0][0]]) is not None else sets


def _parse_outline(text_lines: list[str]) -> NamedSets | None:
    """Genes under lines of the form `NAME:`, as in YAML."""
    if sum(line.endswith(":") for line in text_lines) < 2 or not text_lines[0].endswith(":"):
        return None
    sets: NamedSets = []
    for line in text_lines:
        if line.endswith(":"):
            sets.append((line[:-1], []))
        else:
            sets[-1][1].extend(_LIST_TOKEN.findall(line))
    return sets


def _normalise_joined_cells(rows: Rows) -> Rows:
    """Rewrite a table that joins a gene's terms, or a set's genes under an unknown header, in one cell."""
    if len(rows) < 3 or len({len(row) for row in rows}) > 1:
        return rows
    if len(rows[0]) == 2 and all(_JOINED_TERMS.fullmatch(terms) for _, terms in rows):
        return [
            ["set", "gene"],
            *([term, gene] for gene, terms in rows for term in _LIST_TOKEN.findall(terms.replace("|", ","))),
        ]
    for index, (name, *cells) in enumerate(transpose_rows(rows[:MAX_SAMPLE_ROWS])):
        is_joined = 2 * sum(bool(_JOINED_GENES.fullmatch(cell)) for cell in cells) > len(cells)
        if is_joined and not _JOINED_GENES.fullmatch(name) and any(map(is_set_header, rows[0])):
            return [[*rows[0][:index], "gene", *rows[0][index + 1 :]], *rows[1:]]
    return rows


def _choose_separator(lines: Lines, suffix_axis: Axis | None) -> str:
    head = [line.strip("\r\n") for line in lines.peek(50) if not line.startswith(("#", "```"))]
    # Blanks part the words of a title as often as genes, so they split cells only between quotes.
    separator = find_separator(lines, spaces=any('" "' in line for line in head[:5]))
    if suffix_axis == "rows":
        return next((mark for mark in "\t;," if any(mark in line for line in head)), " ")
    if head[:1] == ["gene"] and not any(re.match(r"\d+[,;]|.*[,;]$", line) for line in head):
        return "\t"  # one column, as `list_text` writes it; ARG5,6 is one gene
    # Bars separate cells under a header, and otherwise the parts of a composite id.
    has_header = any("|" in line and find_gene_column(line.split("|")) is not None for line in head[:5])
    return "\t" if separator == "|" and not has_header else separator


def _read_rows(lines: Lines, suffix_axis: Axis | None) -> list[list[str]]:
    separator = _choose_separator(lines, suffix_axis)
    if suffix_axis == "rows" or len({line.count(separator) for line in lines.peek(50)}) > MAX_TABLE_WIDTHS:
        # Line by line: GMT has no quoting, and a stray quote must not swallow sets.
        rows = [[cell.strip() for cell in split(line, separator)] for line in lines]
    else:
        rows = list(records(lines, separator))
    return [
        row
        for row in rows
        if any(row) and (not row[0].startswith(("#", "```")) or find_gene_column(row) is not None)
    ]


def _find_header(rows: Rows) -> int | None:
    """The index of the row that names a gene column, if the rows after it fit under it."""
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if find_gene_column(row) is not None and len(row) >= len(rows[-1]) - 1:
            # In a GMT, a word such as `target` or `ORF` may be a description or a member.
            is_long_row = len(row) > 3 and len({len(other) for other in rows[index : index + 20]}) > 2
            return None if is_long_row and index else index
        if index and len(rows[index - 1]) == len(row) == 1 and " " not in rows[index - 1][0] + row[0]:
            break  # the list has begun
    return None


def _parse_list(rows: Rows, list_name: str) -> NamedSets:
    cells = [re.sub(r"\s+#.*", "", cell) for row in rows for cell in row if cell]
    is_phrase = [" " in cell and not _LIST_TOKEN.fullmatch(cell) for cell in cells]
    if len(rows) > 2 and 2 * sum(is_phrase) < len(cells):
        cells = cells[is_phrase.index(False) :]
        # A GRP may start with the set's name and no description.
        if is_set_name(cells[0]) and not any(map(is_set_name, cells[1:])):
            list_name, *cells = cells
        tokens = [
            [cell] if " " in cell and not re.search("[,;]", cell) else _LIST_TOKEN.findall(cell)
            for cell in cells
        ]
        return [(list_name, [token for cell_tokens in tokens for token in cell_tokens])]
    return [(list_name, [token for cell in cells for token in _LIST_TOKEN.findall(cell)])]


def _drop_titles(rows: Rows) -> Rows:
    """Without leading rows of one cell, or the row numbers that R and pandas write."""
    start = next(index for index, row in enumerate(rows) if any(row[1:]))
    rows = rows[start:] if start <= MAX_TITLE_ROWS else rows
    has_no_corner = not rows[0][0] or len(rows[0]) == len(rows[-1]) - 1
    if len(rows) > 3 and has_no_corner and is_rank_column([row[0] for row in rows[1:]]):
        return [rows[0] if rows[0][0] else rows[0][1:], *(row[1:] for row in rows[1:])]
    return rows


def _parse_grid(origin: str, rows: Rows, axis: Axis) -> tuple[NamedSets, list[str]]:
    if axis == "columns":
        rows = [column for column in transpose_rows(rows) if column[0]]
    sets, has_descriptions = parse_set_rows(rows)
    note = f"{origin} has no descriptions, so the first cell after each set's name was read as a gene."
    return sets, [note] if axis == "rows" and sets and not has_descriptions else []


def _split_free_text(rows: Rows, text_lines: list[str]) -> Rows:
    """Cells for lines such as `NAME: A, B` or `NAME A B`, which the delimiter alone does not split."""
    if len(rows) < 2:
        return rows
    labelled = [match for line in text_lines if (match := _LABELLED_LIST.fullmatch(line))]
    member_lists = [re.split(r"\s*[,;]\s*", match[2]) for match in labelled]
    joined_count = sum(len(members) > 2 and " " not in members[0] + members[1] for members in member_lists)
    if len(labelled) == len(text_lines) and 2 * joined_count > len(labelled):
        return [[match[1].strip(), "", *_LIST_TOKEN.findall(match[2])] for match in labelled]
    if sum(len(row) == 1 and " " in row[0] for row in rows) < 0.8 * len(rows):
        return rows
    words = [_LIST_TOKEN.findall(line) for line in text_lines]
    is_prose = 3 * sum(word.isalpha() and word.islower() for row in words for word in row[2:]) > sum(
        len(row[2:]) for row in words
    )
    return rows if is_prose else words


def _is_wrapped_list(rows: Rows, text_lines: list[str]) -> bool:
    """Whether the cells are genes typed in running text, as opposed to the columns of a table."""
    cells = [strip_weight(cell) for row in rows for cell in row if cell]
    is_typed = not any("\t" in line for line in text_lines) and all(
        re.search(r"[,;] |[,;]$|^[^,;]*$", line) for line in text_lines
    )
    is_mostly_one_column = 2 * sum(any(row[1:]) for row in rows) < len(rows)
    return len(rows) == 1 or is_mostly_one_column or (is_typed and len(set(cells)) > 0.9 * len(cells))


def parse_sets(
    lines: Lines, list_name: str, suffix_axis: Axis | None, whole: bool
) -> tuple[NamedSets, list[str]]:
    """The sets, and notes on how they were read. `suffix_axis` decides only where the content cannot."""
    origin, first_line = lines.origin, lines.first()
    if _ONTOLOGY.match(first_line):
        raise InputError(
            f"{origin} is one half of the Gene Ontology. Make sets from both halves first: "
            "cohortrank ontology go-basic.obo ANNOTATIONS go.gmt"
        )
    raw_lines = [_BULLET.sub("", line) for line in lines]
    content = "".join(line for line in raw_lines if not line.startswith(("#", "//", "```")))
    if _JSON.match(content):
        return parse_json_sets(origin, content, list_name), []
    if _XML.match(content):
        return parse_xml_sets(origin, content), []
    if _VECTOR_LITERAL.match(content):
        return [(list_name, re.findall(r"""['"]([^'"]+)['"]""", content))], []
    text_lines = [text for line in raw_lines if (text := line.strip())]
    if sets := _parse_grp(text_lines):
        return sets, []
    rows: Rows = _read_rows(Lines(origin, raw_lines), suffix_axis)
    text_lines = [line for line in text_lines if not line.startswith(("#", "```"))]
    if not rows:
        return [], []
    if sets := _parse_outline(text_lines):
        return sets, []
    if rows[0][0] == "STANDARD_NAME" and len(rows[0]) == 2:  # MSigDB's download of one set
        fields = {row[0]: row[1] for row in rows if len(row) > 1}
        return [(rows[0][1], fields.get("GENE_SYMBOLS", fields.get("MAPPED_SYMBOLS", "")).split(","))], []
    if rows[0] in (["x"], ["", "x"], ["", "0"]):  # as R and pandas head a vector
        rows[0][-1] = "gene"
    if _find_header(rows) is None:
        rows = _normalise_joined_cells(rows)
    if (header_index := _find_header(rows)) is not None:
        header, body = rows[header_index], rows[header_index + 1 :]
        is_neutral_corner = position_of(header[:1], ["id", "name"]) is not None
        if is_neutral_corner and (sets := parse_membership_matrix(origin, rows[header_index:])):
            return sets, []
        if not _is_gmt_header(header, body):
            return parse_headed_table(origin, header, body, list_name, whole)
        rows, suffix_axis = body, "rows"
    elif _is_gmt_header(rows[0], rows[1:]):
        rows, suffix_axis = rows[1:], "rows"
    cell_rows = _split_free_text(rows, text_lines)
    if not any(any(row[1:]) for row in cell_rows):
        return _parse_list(rows, list_name), []
    table = _drop_titles(cell_rows)
    limits.check_table(origin, len(table), max(map(len, table)))
    if max(map(len, table)) == 1:  # one column beside the row numbers, under any header
        return _parse_list(table[1:], list_name), []
    if sets := parse_membership_matrix(origin, table):
        return sets, []
    # Sets of equal size make a rectangle, but their names do not repeat as a long table's do.
    is_named_once = len(table) < MIN_LONG_TABLE_ROWS or len({row[0] for row in table}) > 0.6 * len(table)
    is_grid = is_named_once and len(table[0]) > 2 and (suffix_axis or _has_set_name_column(table))
    if not (whole or is_grid) and (sets := parse_long_table(origin, table)):
        return sets, []
    if not suffix_axis and (genes := parse_annotated_list(origin, table, whole)):
        return [(list_name, genes)], []
    may_be_list = _is_wrapped_list(cell_rows, text_lines)
    axis = find_set_axis(table, suffix_axis, may_be_list)
    if axis == "columns" or (axis and (is_named_once or suffix_axis)):
        return _parse_grid(origin, table, axis)
    if may_be_list:
        return _parse_list(rows, list_name), []
    raise InputError(
        f"{origin} has several columns, starting {listing(table[0], 4)}, and none is headed `gene`. Name "
        "that column, or end the file's name in .gmt if each row is a set, or in .gmx if each column is."
    )


def _is_gmt_header(row: list[str], body: Rows) -> bool:
    """A row such as `name, description, genes` above sets that are longer than it."""
    names = [cell for cell in row if cell]
    return (
        len(names) in (2, 3)
        and find_gene_column(names[-1:]) is not None
        and (is_set_header(names[0]) or position_of(names[:1], ["name", "id"]) is not None)
        and any(any(other[len(names) + 1 :]) for other in body)
    )


def _has_set_name_column(rows: Rows) -> bool:
    return 2 * sum(is_set_name(row[0]) for row in rows) > len(rows)
