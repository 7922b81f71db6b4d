"""The genes of a cohort that is too large for a worker's memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.permutation.engine import STRIPE_GENES, Spool, spans, spooled
from cohortrank.compute.probes import collapse
from cohortrank.flows.cohort import Cohort, numbered_genes
from cohortrank.storage.identifiers import Labels
from cohortrank.storage.spool import DiskSpool


@dataclass(eq=False)
class StreamedGenes:
    """`Cohort.gene_values` in stripes. A worker first writes the probes to its disk in order of gene."""

    cohort: Cohort
    labels: Labels

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cohort, self.labels)

    @cached_property
    def _genes(self) -> tuple[Ints, Labels]:
        return numbered_genes(self.labels)

    @cached_property
    def _order(self) -> Ints:
        numbers = self._genes[0]
        return np.argsort(numbers, kind="stable")[np.count_nonzero(numbers < 0) :]

    @cached_property
    def _spool(self) -> Spool:
        return spooled(self.cohort, self._order, DiskSpool)

    def __iter__(self) -> Iterator[Floats]:
        numbers, policy = self._genes[0][self._order].astype(np.intp), self.cohort.attrs["collapse"]
        for genes in spans(len(self._genes[1]), STRIPE_GENES):
            rows = slice(*np.searchsorted(numbers, [genes.start, genes.stop]).tolist())
            probes = self._spool.read(rows).astype(np.float32, copy=False)
            yield collapse(probes, numbers[rows] - genes.start, policy)
