"""Several studies as one matrix."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cohortrank.compute.arrays import Bools, Floats, Ints
from cohortrank.compute.errors import DesignError
from cohortrank.compute.prediction.folds import fold_numbers


@dataclass(frozen=True)
class Samples:
    """Per sample: its study, its class, and its patient, whose samples never straddle a split."""

    study: Ints
    label: Ints
    patient: Ints
    classes: int

    def counts(self, members: Ints) -> Ints:
        """Studies × classes."""
        cells = self.study[members] * self.classes + self.label[members]
        return np.bincount(cells, minlength=(self.study.max() + 1) * self.classes).reshape(-1, self.classes)

    def can_teach(self, members: Ints) -> bool:
        """Whether some study holds two classes. If none does, class cannot be told from platform."""
        return bool(((self.counts(members) >= 2).sum(axis=1) >= 2).any())

    def folds(self, members: Ints, count: int, rng: np.random.Generator) -> Iterator[Split]:
        """Stratified by class and study."""
        strata = self.label[members] * (self.study.max() + 1) + self.study[members]
        numbers = fold_numbers(strata, count, rng, self.patient[members])
        if not numbers.any():
            raise DesignError("all samples are of one patient, so none can be held out.")
        return (Split(members[numbers != fold], members[numbers == fold]) for fold in np.unique(numbers))

    def across(self, train: Ints, test: Ints) -> Split:
        """Training loses the patients who are also tested."""
        return Split(train[~np.isin(self.patient[train], self.patient[test])], test)


@dataclass(frozen=True)
class Split:
    train: Ints
    test: Ints

    def shared_genes(self, samples: Samples, measured: Bools) -> Ints:
        """The genes that can be both learned from and applied. No label decides that."""
        train, test = (measured[np.unique(samples.study[side])] for side in (self.train, self.test))
        return np.flatnonzero(train.any(axis=0) & test.any(axis=0))


@dataclass(frozen=True)
class Studies:
    values: Floats
    """Samples × genes, NaN where missing or not measured."""
    measured: Bools
    """Studies × genes."""

    def take(self, samples: Ints, genes: Ints) -> Floats:
        rows = self.values[samples]
        return rows if len(genes) == rows.shape[1] else rows.take(genes, axis=1)
