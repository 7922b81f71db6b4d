"""Which samples train and which are predicted. The samples of one group are never parted."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from cohortrank.compute.arrays import Bools, Floats, Ints
from cohortrank.compute.fanout import random_stream

# A path of two numbers stays clear of the streams that the fan-out gives its blocks.
FOLD_STREAM = (0, 1)


@dataclass(frozen=True, eq=False)
class Folds:
    pool: Floats
    """How often each sample counts in the set that the folds are cut from."""
    weights: Floats
    """Folds × samples: how often each sample counts in training."""
    tested: Bools
    """Folds × samples."""

    @classmethod
    def whole(cls, pool: Floats) -> Folds:
        """One fold that trains on the whole pool and predicts the other samples."""
        return cls(pool, pool[None], pool[None] == 0)

    @classmethod
    def numbered(cls, pool: Floats, numbers: Ints) -> Folds:
        """From repeats × samples fold numbers, with -1 outside the pool."""
        tested = np.concatenate([row == np.arange(row.max() + 1)[:, None] for row in numbers])
        return cls(pool, pool * ~tested, tested)

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, folds: slice) -> Folds:
        return Folds(self.pool, self.weights[folds], self.tested[folds])

    def __iter__(self) -> Iterator[tuple[Ints, Ints]]:
        """Training and test positions, so that scikit-learn takes this as `cv`."""
        for weights, tested in zip(self.weights, self.tested, strict=True):
            yield np.repeat(np.arange(len(weights)), weights.astype(int)), np.flatnonzero(tested)

    @cached_property
    def tests(self) -> tuple[Ints, Ints]:
        """The fold and the sample of each prediction."""
        folds, samples = np.nonzero(self.tested)
        return folds, samples

    @cached_property
    def removals(self) -> tuple[Ints, Ints, Floats]:
        """What turns the pool into each fold: how many samples, which, and how much of each goes."""
        removed = self.pool - self.weights
        folds, samples = np.nonzero(removed)
        return np.bincount(folds, minlength=len(self)), samples, removed[folds, samples].astype(np.float32)


def _units(strata: Ints, groups: Ints | None) -> tuple[Ints, Ints]:
    """Each sample's unit and each unit's stratum. Units that span strata make strata of their own."""
    if groups is None:
        return np.arange(len(strata)), strata
    _, first, units = np.unique(groups, return_index=True, return_inverse=True)
    lowest, highest = strata[first], strata[first]
    np.minimum.at(lowest, units, strata)
    np.maximum.at(highest, units, strata)
    return units, lowest * (strata.max() + 1) + highest


def fold_numbers(strata: Ints, count: int, rng: np.random.Generator, groups: Ints | None = None) -> Ints:
    """Each sample's fold: the groups of each stratum are shuffled and dealt out in turn."""
    units, unit_strata = _units(strata, groups)
    order = np.lexsort((rng.random(len(unit_strata)), unit_strata))
    numbers = np.empty(len(order), np.intp)
    numbers[order] = np.arange(len(order)) % count
    return numbers[units]


def _resampled(strata: Ints, count: int, rng: np.random.Generator, groups: Ints | None) -> Floats:
    units, unit_strata = _units(strata, groups)
    draws = np.zeros((count, len(unit_strata)))
    for stratum in np.unique(unit_strata):
        members = np.flatnonzero(unit_strata == stratum)
        draws[:, members] = rng.multinomial(len(members), np.full(len(members), 1 / len(members)), count)
    return draws[:, units]


@dataclass(frozen=True)
class Scheme:
    """A way of making folds, which is applied afresh to each relabelling."""

    kind: Literal["loo", "kfold", "bootstrap"] = "kfold"
    count: int = 10
    """Folds of one repeat, or bootstrap resamples."""
    repeats: int = 1
    seed: int = 0

    @classmethod
    def named(cls, cv: str, patients: int, repeats: int, seed: int = 0) -> Scheme:
        """From `loo` or a number of folds. As many folds as patients is leave-one-out, which is done once."""
        if cv == "loo" or int(cv) >= patients:
            return cls("loo", patients, 1, seed)
        return cls("kfold", int(cv), repeats, seed)

    @property
    def effective_fold_count(self) -> int:
        """A bootstrap resample omits about a third of the samples, as one of 3 folds does."""
        return 3 if self.kind == "bootstrap" else self.count

    def folds(self, strata: Ints, groups: Ints | None = None, pool: Floats | None = None) -> Folds:
        """Stratified folds of the pool. The bootstrap's last fold trains on and predicts all of it."""
        pool = np.ones(len(strata)) if pool is None else pool
        inside = pool > 0
        strata, groups = strata[inside], None if groups is None else groups[inside]
        rng = random_stream(self.seed, *FOLD_STREAM)
        if self.kind == "bootstrap":
            weights = np.tile(pool, (self.count + 1, 1))
            weights[:-1, inside] *= _resampled(strata, self.count, rng, groups)
            return Folds(pool, weights, np.vstack([(weights[:-1] == 0) & inside, inside]))
        numbers = np.full((1 if self.kind == "loo" else self.repeats, len(pool)), -1)
        for row in numbers:
            if self.kind == "loo":
                row[inside] = _units(strata, groups)[0]
            else:
                row[inside] = fold_numbers(strata, self.count, rng, groups)
        return Folds.numbered(pool, numbers)
