"""Scores as −ln p, by table, for reducers that compare genes with different degrees of freedom."""

from dataclasses import dataclass

import numpy as np

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.jit import compiled
from cohortrank.compute.permutation.engine import Observed
from cohortrank.compute.pvalues import f_tail

# A float32's leading bits number the table's nodes, 64 to an octave; the other bits interpolate.
_FINE_BITS = 17
_FIRST, _LAST = (int(bits) for bits in np.array([2.0**-24, 2.0**24], np.float32).view(np.int32))


@compiled
def _look_up(scores: Floats, tables: Floats, table_of_gene: Ints) -> Floats:
    bits = scores.view(np.int32)
    evidence = np.empty_like(scores)
    for gene in range(len(scores)):
        table = tables[table_of_gene[gene]]
        for b in range(scores.shape[1]):
            size = bits[gene, b] & 0x7FFFFFFF if scores[gene, b] == scores[gene, b] else 0
            offset = np.uint32(min(max(size, _FIRST), _LAST) - _FIRST)
            node, fine = offset >> np.uint32(_FINE_BITS), offset & np.uint32((1 << _FINE_BITS) - 1)
            evidence[gene, b] = table[node, 0] + np.float32(fine) * table[node, 1]
    return evidence


@dataclass(frozen=True, eq=False)
class Evidence:
    tables: Floats
    """Distinct degrees of freedom × nodes × (value, slope)."""
    table_of_gene: Ints

    @classmethod
    def for_genes(cls, observed: Observed) -> Evidence:
        df, table_of_gene = np.unique(observed.residual_df, return_inverse=True)
        nodes = np.arange(_FIRST, _LAST + 1, 1 << _FINE_BITS, dtype=np.int32).view(np.float32)
        values = -np.log(np.maximum(f_tail(nodes, observed.tested_df, df[:, None]), 1e-300))
        slopes = np.diff(values, append=values[:, -1:]) / (1 << _FINE_BITS)
        return cls(np.stack([values, slopes], axis=2).astype(np.float32), table_of_gene)

    def of(self, scores: Floats, rows: slice = slice(None)) -> Floats:
        """For genes × relabellings. A missing score is no evidence."""
        return _look_up(np.ascontiguousarray(scores, np.float32), self.tables, self.table_of_gene[rows])
