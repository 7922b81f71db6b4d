"""Gene networks, as tables with one link in each row."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from cohortrank.storage import limits
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.files import name_parts
from cohortrank.storage.readers.cells import find_separator, records
from cohortrank.storage.readers.workbooks import open_table


def read_links(path: Path, genes: Collection[str]) -> pd.DataFrame:
    """The links between two of `genes`, spelled as they are there, from the two columns that name most."""
    with open_table(path, "network", most=limits.ANNOTATION_BYTES) as lines:
        rows = list(records(lines, find_separator(lines)))
    if name_parts(path)[1] == ".sif":
        rows = [[row[0], target] for row in rows for target in row[2:]]
    spelling = {gene.casefold(): gene for gene in genes} | {gene: gene for gene in genes}
    columns: dict[int, dict[int, str]] = {}
    for number, row in enumerate(rows):
        for place, cell in enumerate(row):
            if gene := spelling.get(cell) or spelling.get(cell.casefold()):
                columns.setdefault(place, {})[number] = gene
    # The most different genes, not the most cells: a column of whole-number scores passes for Entrez ids.
    ends = sorted(columns, key=lambda place: -len(set(columns[place].values())))[:2]
    links = pd.DataFrame({place: pd.Series(columns[place]) for place in sorted(ends)}).dropna()
    if len(ends) < 2 or links.empty:
        raise InputError(
            f"{path}: no row links two genes of the cohort. It starts "
            f"{listing(rows[0], 4) if rows else 'empty'}, and the cohort has {listing(sorted(genes)[:3])}. "
            "Give two columns of genes, named as in the guide."
        )
    return links
