"""Collections with one set in each row (GMT) or in each column (GMX), with or without descriptions."""

from collections.abc import Sequence
from itertools import chain, pairwise, zip_longest
from typing import Literal

from cohortrank.storage.set_names import MemberModel, NamedSets, is_blank, is_set_name

Rows = Sequence[list[str]]
Axis = Literal["rows", "columns"]
MIN_SCORE_MARGIN = 0.3
MIN_COLUMN_LENGTH = 4


def transpose_rows(rows: Rows) -> list[list[str]]:
    return [list(column) for column in zip_longest(*rows, fillvalue="")]


def _count_cells(row: list[str]) -> int:
    """The row's length without trailing blanks."""
    return next((index for index in range(len(row), 0, -1) if not is_blank(row[index - 1])), 0)


def _has_gap(row: list[str]) -> bool:
    return any(is_blank(cell) for cell in (row[0], *row[2 : _count_cells(row)]))


def _is_description(cell: str) -> bool:
    return is_blank(cell) or is_set_name(cell)


def _find_axis_by_shape(rows: Rows) -> Axis | None:
    """Columns of unequal length leave gaps inside rows; rows of unequal length need not get shorter."""
    # The second row and the second column are left out, since descriptions may be blank.
    lengths = [_count_cells(row) for row in (rows[0], *rows[2:])]
    if max(lengths) == lengths[0] and any(map(_has_gap, rows[2:])):
        has_gap_in_column = any(map(_has_gap, transpose_rows(rows)[2:]))
        return None if has_gap_in_column else "columns"
    return "rows" if any(later > max(earlier, 2) for earlier, later in pairwise(lengths)) else None


def _score_set_names(rows: Rows, model: MemberModel) -> float:
    """Evidence that each row is a set: up to 1 if it starts with a name, and 1 if a description follows."""
    names = [row[0] for row in rows if row[0]]
    # The first two cells start a row and a column alike, so they are judged only if there are no others.
    score = 1.0 if model.is_series(names) else model.compute_non_gene_fraction(names[2:] or names[-1:])
    has_descriptions = max(map(len, rows)) > 2 and all(
        _is_description(row[1]) or row[1] == row[0] for row in rows if len(row) > 1
    )
    return score + has_descriptions


def find_set_axis(rows: Rows, suffix_axis: Axis | None, may_be_list: bool) -> Axis | None:
    """The axis along which sets lie; `suffix_axis` if the content does not show it.

    With `may_be_list`, rows of unequal length are no evidence, since a wrapped list has them too.
    """
    shape_axis = _find_axis_by_shape(rows)
    if shape_axis == "columns" or (shape_axis and (suffix_axis or not may_be_list)):
        return shape_axis
    members = [cell for row in rows[2:] for cell in row[2:] if cell] or [
        cell for row in rows[1:] or rows for cell in row[1:] if not (_is_description(cell) or cell == row[0])
    ]
    model = MemberModel(members)
    row_score = _score_set_names(rows, model)
    if shape_axis:
        return "rows" if row_score > 0.5 else None
    column_score = _score_set_names(transpose_rows(rows), model) if len(rows) >= MIN_COLUMN_LENGTH else 0
    margin = abs(row_score - column_score)
    if margin < (1 if suffix_axis else MIN_SCORE_MARGIN) or max(row_score, column_score) <= 0.5:
        return suffix_axis
    return "rows" if row_score > column_score else "columns"


def _has_descriptions(rows: Rows, model: MemberModel) -> bool:
    cells = [row[1] for row in rows]
    if all(row[1] == row[0] for row in rows):
        return True
    if len(rows) > 1 and all(row[1] == str(sum(not is_blank(cell) for cell in row[2:])) for row in rows):
        return True  # the set's size
    if len(cells) > 2 and len(set(cells)) == 1 and cells[0] not in model:
        return True  # the name of the source
    return (len(cells) > 2 and model.is_series(cells)) or model.compute_non_gene_fraction(cells) >= 0.5


def parse_set_rows(rows: Rows) -> tuple[NamedSets, bool]:
    """The set in each row, and whether the second cells are descriptions."""
    rows = [row for row in rows if any(row[1:])]
    model = MemberModel(chain.from_iterable(row[2:] for row in rows))
    has_descriptions = _has_descriptions(rows, model)

    def starts_with_member(row: list[str]) -> bool:
        if has_descriptions:
            return row[1] in model and row[1] != row[0] and not row[1].isdecimal()
        return model.is_gene(row[1]) or not _is_description(row[1])

    return [(row[0], row[1:] if starts_with_member(row) else row[2:]) for row in rows], has_descriptions
