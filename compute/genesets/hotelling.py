"""Hotelling's T² on each set's first principal components; Wilks' lambda with more than two classes.

The components do not depend on the labels, so to the permutation engine a set is one wide gene.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.fanout import Partial
from cohortrank.compute.permutation.engine import Observed
from cohortrank.compute.permutation.linear import LinearStatistic
from cohortrank.compute.pvalues import f_tail

COMPONENTS = 3


def set_components(values: Floats, members: sparse.csr_array, model: LinearStatistic) -> Floats:
    """Each set's orthonormal component scores side by side; zeros for components that it lacks."""
    tile = model.prepare(values)
    centred = np.nan_to_num(tile.unit * np.sqrt(tile.total)[:, None])
    wanted = min(COMPONENTS, model.residual_df)
    components = np.zeros((members.shape[0], COMPONENTS, values.shape[1]))
    for scores, genes in zip(components, np.split(members.indices, members.indptr[1:-1]), strict=True):
        rows = centred[genes]
        few_genes = len(rows) < rows.shape[1]
        energy, vectors = np.linalg.eigh(rows @ rows.T if few_genes else rows.T @ rows)
        leading = np.flatnonzero(energy > 1e-10 * energy[-1])[::-1][:wanted]
        found = vectors[:, leading].T
        scores[: len(leading)] = found @ rows / np.sqrt(energy[leading])[:, None] if few_genes else found
    return components.reshape(len(components), -1)


def _compute_residual_determinant(cross: Floats) -> Floats:
    """det(I − CᵀC), as the product of its pivots. `cross` is columns × sets × components × permutations."""
    residual = {
        (a, c): (a == c) - np.sum(cross[:, :, a] * cross[:, :, c], axis=0)
        for a in range(COMPONENTS)
        for c in range(a + 1)
    }
    determinant: Floats = np.ones_like(residual[0, 0])
    for a in range(COMPONENTS):
        pivot = np.maximum(residual[a, a], 1e-9)
        determinant *= pivot
        for c in range(a + 1, COMPONENTS):
            for d in range(a + 1, c + 1):
                residual[c, d] -= residual[c, a] * residual[d, a] / pivot
    return determinant


@dataclass(frozen=True, eq=False)
class Hotelling:
    """The score is (1/Λ − 1) times the residual df, which is T² when one contrast is tested."""

    model: LinearStatistic

    def prepare(self, values: Floats) -> Floats:
        return values.reshape(len(values), COMPONENTS, -1).astype(np.float32)

    def arrange(self, donors: Ints) -> Floats:
        return self.model.arrange(donors)

    def score(self, tile: Floats, arranged: Floats) -> Floats:
        flat = tile.reshape(-1, tile.shape[2])
        cross = np.matmul(flat, arranged).reshape(len(arranged), len(tile), COMPONENTS, -1)
        wilks = _compute_residual_determinant(cross)
        if len(arranged) > self.model.tested_df:
            # What the permuted covariates explain is no evidence for the tested columns.
            wilks /= _compute_residual_determinant(cross[: -self.model.tested_df])
        scores: Floats = self.model.residual_df * (1 / wilks - 1)
        return scores

    def measure(self, values: Floats) -> Partial:
        tile = values.reshape(len(values), COMPONENTS, -1)
        design = self.model.arrange(np.arange(tile.shape[2])[None], np.float64)
        return {"score": self.score(tile, design)[:, 0], "components": tile.any(axis=2).sum(axis=1)}

    def observe(self, measures: Partial) -> Observed:
        df = np.full(len(measures["score"]), float(self.model.residual_df))
        floor = df * (1 / (df / (measures["score"] + df) + 2e-6) - 1)
        return Observed(measures["score"], floor, self.model.tested_df, df)

    def parametric_p(self, measures: Partial) -> Floats:
        """By Rao's F, which is exact for up to three classes."""
        tested, df, p = self.model.tested_df, self.model.residual_df, np.empty(len(measures["score"]))
        for components in np.unique(measures["components"]).tolist():
            these, numerator_df = measures["components"] == components, components * tested
            spread = components**2 + tested**2 - 5
            root = np.sqrt((numerator_df**2 - 4) / spread) if spread > 0 else 1
            denominator_df = root * (df - (components - tested + 1) / 2) - numerator_df / 2 + 1
            f = ((1 + measures["score"][these] / df) ** (1 / root) - 1) * denominator_df / numerator_df
            p[these] = f_tail(f, numerator_df, denominator_df)
        return p
