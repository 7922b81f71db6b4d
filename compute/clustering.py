"""Hierarchical clustering, and the reproducibility of clusters (McShane et al. 2002).

A tree is a SciPy linkage matrix.
"""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import DTypeLike
from scipy.cluster.hierarchy import leaves_list

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.distances import Distance, distances
from cohortrank.compute.fanout import Block, Partial
from cohortrank.compute.jit import compiled

Linkage = Literal["average", "complete", "single", "ward"]
AVERAGE, COMPLETE, SINGLE, WARD = range(4)


@dataclass(frozen=True)
class Method:
    distance: Distance = "correlation"
    linkage: Linkage = "average"

    def tree(self, rows: Floats, precision: DTypeLike = float) -> Floats:
        apart = distances(rows, self.distance, precision)
        squared = self.linkage == "ward" and self.distance == "euclidean"
        # Ward's method works on squared distances, and one minus a correlation already is half of one.
        if squared:
            apart *= apart
        merges = _merges(apart, len(rows), get_args(Linkage).index(self.linkage))
        tree = _numbered(merges[np.argsort(merges[:, 2], kind="stable")])
        tree[:, 2] **= 0.5 if squared else 1
        return tree


@compiled
def _merges(apart: Floats, leaves: int, linkage: int) -> Floats:
    """The nearest-neighbour chain, in place: SciPy's copies the distances and takes three times as long.

    Each row has a leaf of either cluster, the height and the new size.
    """
    merges, sizes = np.empty((leaves - 1, 4)), np.ones(leaves)
    alive, chain, starts = np.arange(leaves), np.zeros(leaves, np.intp), np.empty(leaves, np.intp)
    for leaf in range(leaves):
        starts[leaf] = leaf * leaves - leaf * (leaf + 3) // 2 - 1
    length = 0
    for merge in range(leaves - 1):
        count = leaves - merge
        if not length:
            chain[0], length = alive[0], 1
        while True:
            tip, nearest = chain[length - 1], chain[length - 2] if length > 1 else -1
            height = apart[starts[min(tip, nearest)] + max(tip, nearest)] if length > 1 else np.inf
            for place in range(count):
                other = alive[place]
                if other != tip:
                    distance = apart[np.uint64(starts[min(tip, other)] + max(tip, other))]
                    if distance < height:
                        nearest, height = other, distance
            if length > 1 and nearest == chain[length - 2]:
                break
            chain[length] = nearest
            length += 1
        length -= 2
        gone, kept = min(tip, nearest), max(tip, nearest)
        m, n, left = sizes[gone], sizes[kept], 0
        merges[merge, 0], merges[merge, 1], merges[merge, 2], merges[merge, 3] = gone, kept, height, m + n
        for place in range(count):
            other = alive[left] = alive[place]
            left += other != gone
            if other != gone and other != kept:
                at = np.uint64(starts[min(kept, other)] + max(kept, other))
                a, b, k = (
                    apart[np.uint64(starts[min(gone, other)] + max(gone, other))],
                    apart[at],
                    sizes[other],
                )
                if linkage == AVERAGE:
                    joint = (m * a + n * b) / (m + n)
                elif linkage == WARD:
                    joint = ((m + k) * a + (n + k) * b - k * height) / (m + n + k)
                else:
                    joint = max(a, b) if linkage == COMPLETE else min(a, b)
                # Rounding must not put a later merge below this one.
                apart[at] = max(joint, height)
        sizes[kept] = m + n
    return merges


@compiled
def _numbered(merges: Floats) -> Floats:
    """From merges in order of height, name each side by its latest node."""
    leaves = len(merges) + 1
    nodes = np.arange(leaves)
    for merge in range(leaves - 1):
        gone, kept = int(merges[merge, 0]), int(merges[merge, 1])
        merges[merge, 0], merges[merge, 1] = min(nodes[gone], nodes[kept]), max(nodes[gone], nodes[kept])
        nodes[kept] = leaves + merge
    return merges


def cut(tree: Floats, clusters: int) -> Ints:
    """Exactly that many clusters, numbered from 0 as they lie along the dendrogram."""
    leaves = len(tree) + 1
    top = np.arange(2 * leaves - 1)
    for merge in reversed(range(leaves - clusters)):
        top[tree[merge, :2].astype(int)] = top[leaves + merge]
    order = leaves_list(tree)
    numbers = np.empty(leaves, np.intp)
    numbers[order] = np.cumsum(np.diff(top[order], prepend=top[order[0]]) != 0)
    return numbers


def agreement(original: Ints, perturbed: Ints) -> Floats:
    """Per original cluster: the share of its pairs still together, its omissions, and its additions."""
    clusters = original.max() + 1
    overlaps = np.bincount(original * clusters + perturbed, minlength=clusters**2).reshape(clusters, clusters)
    sizes, new_sizes = overlaps.sum(axis=1), overlaps.sum(axis=0)
    match = (overlaps - new_sizes / (len(original) + 1)).argmax(axis=1)
    common = overlaps[np.arange(clusters), match]
    together = (overlaps * (overlaps - 1)).sum(axis=1) / np.maximum(sizes * (sizes - 1), 1)
    robustness = np.where(sizes > 1, together, new_sizes[match] == 1)
    return np.column_stack([robustness, sizes - common, new_sizes[match] - common])


def perturbed_agreement(
    block: Block, values: Floats, noise: float, method: Method, tree: Floats, counts: tuple[int, ...]
) -> Partial:
    """Sums of `agreement` over noisy copies of genes × samples, for each number of clusters."""
    rng, originals = block.stream(), {count: cut(tree, count) for count in counts}
    totals: Partial = {str(count): np.zeros((count, 3)) for count in counts}
    for _ in block:
        noisy = rng.standard_normal(values.shape, np.float32)
        noisy *= noise
        noisy += values
        new_tree = method.tree(noisy.T, np.float32)  # Rounding is nothing beside the noise.
        for count, original in originals.items():
            totals[str(count)] += agreement(original, cut(new_tree, count))
    return totals


def overall_indices(clusters: Ints, mean_agreement: Floats) -> tuple[float, float]:
    """R, pooled over all pairs that share a cluster, and D, summed over clusters."""
    sizes = np.bincount(clusters)
    pairs = sizes * (sizes - 1)
    robustness = np.average(mean_agreement[:, 0], weights=pairs if pairs.any() else None)
    return float(robustness), float(mean_agreement[:, 1:].sum())
