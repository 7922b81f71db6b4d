"""Recursive feature elimination with a linear SVM, by halving."""

from dataclasses import dataclass

import numpy as np

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.jit import compiled, compiled_reordered
from cohortrank.compute.prediction.margins import fit_machines
from cohortrank.compute.prediction.models import centred, from_contests
from cohortrank.compute.sorting import descending

TOLERANCE = 1e-6
"""Two genes that swap at one cut change every later round."""


def halving_sizes(genes: int, keep: int) -> list[int]:
    """All the genes, the powers of two below that, and last `keep`."""
    powers = [1 << power for power in reversed(range(genes.bit_length())) if keep < 1 << power < genes]
    return [genes, *powers, keep] if keep < genes else [genes]


@dataclass(frozen=True, eq=False)
class Round:
    """The machines fitted to the genes that are left."""

    genes: Ints
    weights: Floats
    """Those genes × class pairs."""
    intercepts: Floats


@dataclass(frozen=True, eq=False)
class Elimination:
    order: Ints
    """Genes from best to worst, so the first N are those of the round of size N."""
    means: Floats
    rounds: list[Round]

    def calls(self, values: Floats) -> Ints:
        """Rounds × samples classes, from samples × genes."""
        by_gene = centred(values, self.means).T.copy()
        margins = (by_gene[own.genes].T @ own.weights + own.intercepts for own in self.rounds)
        return np.array([from_contests(own).argmax(axis=1) for own in margins])


def eliminate(
    by_gene: Floats,
    labels: Ints,
    classes: int,
    sizes: list[int],
    costs: Floats | float = 1.0,
    rows: Ints | None = None,
) -> Elimination:
    """One round for each of `sizes`, which fall from the number of genes.

    `by_gene` is genes × samples, of which `rows` train. A missing value counts as its gene's mean.
    """
    rows = np.arange(len(labels)) if rows is None else rows
    values, means = _training_values(np.ascontiguousarray(by_gene, np.float32), rows)
    order, alive = np.arange(len(values)), np.arange(len(values))
    kernel, rounds = values.T @ values, []
    for size, following in zip(sizes, [*sizes[1:], 0], strict=True):
        coefficients, intercepts = fit_machines(kernel, labels[rows], classes, costs, TOLERANCE)
        weights = values @ coefficients.T.astype(np.float32)
        rounds.append(Round(alive, weights, intercepts))
        ranking = descending(np.einsum("gp,gp->g", weights, weights))
        order[:size] = alive[ranking]
        kept = np.sort(ranking[:following])
        # Subtracting is cheaper while most genes stay, and safe while what goes is the smaller part.
        dropped = values[ranking[following:]] if following > 0.6 * size else None
        alive, values = alive[kept], _compacted(values, kept)
        if dropped is not None and 2 * np.vdot(dropped, dropped) < np.trace(kernel):
            kernel -= dropped.T @ dropped
        else:
            kernel = values.T @ values
    return Elimination(order, means, rounds)


@compiled
def _compacted(values: Floats, kept: Ints) -> Floats:
    for place in range(len(kept)):
        source, target = values[kept[place]], values[place]
        for column in range(len(target)):
            target[column] = source[column]
    return values[: len(kept)]


@compiled_reordered
def _training_values(by_gene: Floats, rows: Ints) -> tuple[Floats, Floats]:
    """About each gene's mean, with 0 for missing; and the means."""
    values, zero = np.empty((len(by_gene), len(rows)), np.float32), np.float32(0)
    means = np.empty(len(by_gene), np.float32)
    for gene in range(len(by_gene)):
        for place in range(len(rows)):
            values[gene, place] = by_gene[gene, np.uint64(rows[place])]
        total = count = zero
        for place in range(len(rows)):
            value = values[gene, place]
            total += value if value == value else zero
            count += np.float32(1) if value == value else zero
        mean = means[gene] = total / count
        for place in range(len(rows)):
            value = values[gene, place]
            values[gene, place] = value - mean if value == value else zero
    return values, means
