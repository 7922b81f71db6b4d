"""Keeping empty duplicate rows recognisable after normalisation."""

import numpy as np

from cohortrank.compute.probes import find_constant_rows
from cohortrank.flows.wording import counted
from cohortrank.storage.identifiers import GENE_COLUMNS, default_genes
from cohortrank.storage.matrix import row_blocks
from cohortrank.storage.readers.raw import Raw

MIN_FEATURE_COUNT, MIN_SAMPLE_COUNT = 100, 4
"""In a smaller table, a measured row may be the lowest in every sample by chance."""


def flatten_empty_duplicates(raw: Raw) -> None:
    """Make constant, in place, the rows that repeat a gene and lie at the minimum of every sample.

    Normalisation moves each sample's floor, so a row of zeros comes to vary, and `collapse` would use it.
    """
    values = raw.values
    if values.shape[0] < MIN_FEATURE_COUNT or values.shape[1] < MIN_SAMPLE_COUNT:
        return
    # The first samples rule out nearly every table without a pass over all of its values.
    leading = values[:, :MIN_SAMPLE_COUNT]
    is_candidate = (leading == np.fmin.reduce(leading)).all(axis=1)
    if not is_candidate.any():
        return
    column = next((raw.features[name] for name in GENE_COLUMNS if name in raw.features), None)
    genes = default_genes(raw.features) if column is None else column.to_numpy(object, na_value="")
    measured_genes = set(genes[~is_candidate]) - {""}
    is_candidate[is_candidate] = [gene in measured_genes for gene in genes[is_candidate]]
    if not is_candidate.any():
        return
    floors = np.fmin.reduce([np.fmin.reduce(values[rows]) for rows in row_blocks(values)])
    if find_constant_rows(floors[None])[0]:
        return
    empty_count = 0
    for rows in row_blocks(values):
        block = values[rows]
        is_empty = is_candidate[rows] & (block == floors).all(axis=1)
        if is_empty.any():
            values[rows] = np.where(is_empty[:, None], floors.min(), block)
            empty_count += int(is_empty.sum())
    if empty_count:
        raw.notes.append(
            f"Treated as empty: {counted(empty_count, 'duplicate row')} at the minimum of every sample."
        )
