"""Each gene's permutation p-value, and Westfall and Young's step-down max-T."""

from dataclasses import dataclass

import numpy as np

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.fanout import Partial
from cohortrank.compute.jit import compiled
from cohortrank.compute.permutation.engine import Observed
from cohortrank.compute.permutation.relabellings import Relabellings


@compiled
def _count(scores: Floats, floors: Floats, running_maximum: Floats, counts: Ints) -> None:
    for gene in range(scores.shape[0]):
        floor = floors[gene]
        own = np.int32(0)
        family = np.int32(0)
        valid = np.int32(0)
        for column in range(scores.shape[1]):
            size = abs(scores[gene, column])
            largest = size if size > running_maximum[column] else running_maximum[column]
            # Without abs, LLVM emits a masked store, which is slow on AMD processors that lack AVX-512.
            running_maximum[column] = abs(largest)
            own = np.int32(own + (size >= floor))
            family = np.int32(family + (largest >= floor))
            valid = np.int32(valid + (size == size))
        counts[gene, 0], counts[gene, 1], counts[gene, 2] = own, family, valid


@dataclass(frozen=True, eq=False)
class MaxT:
    floors: Floats

    @classmethod
    def against(cls, observed: Observed) -> MaxT:
        return cls(observed.floor.astype(np.float32))

    def start(self, relabellings: int) -> tuple[Floats, Ints]:
        return np.zeros(relabellings, np.float32), np.empty((len(self.floors), 3), np.int32)

    def consume(self, state: tuple[Floats, Ints], rows: slice, scores: Floats) -> None:
        running_maximum, counts = state
        _count(scores, self.floors[rows], running_maximum, counts[rows])

    def finish(self, state: tuple[Floats, Ints]) -> Partial:
        return {"maxt": state[1]}

    @staticmethod
    def p_values(counts: Partial, relabellings: Relabellings) -> tuple[Floats, Floats]:
        """Unadjusted, over the relabellings that leave the gene testable; and adjusted."""
        own, family, valid = counts["maxt"].T
        unadjusted = relabellings.p_values(own, valid)
        stepwise = np.maximum(relabellings.p_values(family), unadjusted)
        return unadjusted, np.maximum.accumulate(stepwise[::-1])[::-1]
