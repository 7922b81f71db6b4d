"""Signatures by SVM recursive feature elimination, with errors from samples that chose nothing."""

from dataclasses import dataclass

import numpy as np

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.fanout import Block, Partial, random_stream
from cohortrank.compute.integration.base import Integration
from cohortrank.compute.integration.moments import moments
from cohortrank.compute.prediction.elimination import Elimination, eliminate, halving_sizes
from cohortrank.compute.prediction.folds import FOLD_STREAM, Scheme
from cohortrank.compute.transfer.learning import Recipes
from cohortrank.compute.transfer.studies import Samples, Split, Studies

INNER_FOLDS = 5
SMALLEST = 2


@dataclass(frozen=True, eq=False)
class Search:
    """One signature to find, among some samples and the genes that they measure."""

    members: Ints
    genes: Ints
    integration: str
    scheme: Scheme
    size: int | None
    """None leaves it to cross-validation."""

    @property
    def sizes(self) -> list[int]:
        """From small to large."""
        asked = [min(self.size, len(self.genes))] if self.size else []
        return sorted({*halving_sizes(len(self.genes), SMALLEST), *asked})

    def choose(self, errors: Floats, samples: int) -> int:
        """The place in `sizes` of the size asked for, or of the smallest within a standard error of the best.

        Error curves are flat and noisy, so their very minimum often lies at thousands of genes.
        """
        if self.size:
            return self.sizes.index(min(self.size, len(self.genes)))
        best = errors.min()
        return int(np.argmax(errors <= best + np.sqrt(best * (1 - best) / samples)))


def _eliminated(
    studies: Studies, samples: Samples, search: Search, train: Ints, sizes: list[int]
) -> tuple[Elimination, Integration, Floats]:
    """What is learned from the training samples, and their integrated values."""
    labels, integration = samples.label[train], Recipes(()).integration(search.integration, search.genes)
    values = integration.fit_transform(studies.take(train, search.genes), labels, samples.study[train])
    return eliminate(values.T, labels, samples.classes, sizes[::-1]), integration, values


def _wrong(studies: Studies, samples: Samples, search: Search, split: Split) -> tuple[Ints, Ints]:
    """The order of the genes, and how many test samples each size gets wrong."""
    found, integration, _ = _eliminated(studies, samples, search, split.train, search.sizes)
    test = integration.transform(studies.take(split.test, search.genes), samples.study[split.test])
    return found.order, (found.calls(test)[::-1] != samples.label[split.test]).sum(axis=1)


def outer_splits(samples: Samples, search: Search, seed: int) -> list[Split]:
    """Those of every round."""
    rounds = (random_stream(seed, *FOLD_STREAM, repeat) for repeat in range(search.scheme.repeats))
    return [split for rng in rounds for split in samples.folds(search.members, search.scheme.count, rng)]


def cross_validate(block: Block, studies: Studies, samples: Samples, search: Search) -> Partial:
    """Each replicate is one of the `outer_splits`.

    `wrong` counts errors by size, and `nested` at the size that each fold's own inner folds chose. `kept` is
    sizes × genes: in how many folds the gene survived to that size.
    """
    sizes, rng, nested = np.array(search.sizes), block.stream(), 0
    wrong, kept = np.zeros(len(sizes), int), np.zeros((len(sizes), len(search.genes)), np.int32)
    for split in outer_splits(samples, search, block.seed)[block.start : block.stop]:
        order, own = _wrong(studies, samples, search, split)
        inner = () if search.size else samples.folds(split.train, INNER_FOLDS, rng)
        errors = sum((_wrong(studies, samples, search, part)[1] for part in inner), np.zeros(len(sizes)))
        wrong += own
        kept[:, order] += np.arange(len(order)) < sizes[:, None]
        nested += own[search.choose(errors / len(split.train), len(split.train))]
    return {"wrong": wrong, "kept": kept, "nested": np.array(nested)}


def final_ranking(studies: Studies, samples: Samples, search: Search, size: int) -> Partial:
    """From all the search's samples: the `order` of its genes, and their integrated `means` by class."""
    sizes = [own for own in search.sizes if own >= size]
    found, _, values = _eliminated(studies, samples, search, search.members, sizes)
    return {
        "order": found.order,
        "means": moments(values, samples.label[search.members], samples.classes).mean,
    }


def stability(frequency: Floats, folds: int) -> float:
    """Nogueira, Sechidis and Brown (2018): 1 if all folds keep the same genes, 0 if they agree by chance."""
    chance = frequency.mean() * (1 - frequency.mean())
    return (
        float(1 - folds / (folds - 1) * (frequency * (1 - frequency)).mean() / chance) if chance else np.nan
    )
