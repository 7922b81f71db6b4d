"""The two passes over the genes: one for the observed statistics, one for the relabellings.

A score is a statistic's signed square (t·|t|, F, or z·|z|), which spares a square root in the inner loops.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Protocol

import numpy as np

from cohortrank.compute.arrays import Array, Floats, Ints
from cohortrank.compute.errors import DesignError
from cohortrank.compute.fanout import Block, FanOut, Partial, Shared, add
from cohortrank.compute.jit import compiled
from cohortrank.compute.permutation.relabellings import Relabellings
from cohortrank.compute.pvalues import f_tail

# A tile's scores stay in the processor's cache while the reducers read them.
TILE_GENES = 384
BATCH = 512
STRIPE_GENES = 2048
"""Genes read at a time: one row of a store's chunks."""
MOST_BYTES_HELD = 400_000_000


class Genes(Protocol):
    """A picklable source of a genes × samples matrix, with NaN for missing values."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def values(self, rows: slice = ...) -> Floats: ...


class Spool(Protocol):
    """Room outside memory for a float32 matrix."""

    def write(self, rows: Ints, values: Floats) -> None: ...

    def read(self, rows: slice) -> Floats: ...


SpoolMaker = Callable[[int], Spool]
"""Makes a spool for rows of this many samples."""


def signed_root(scores: Floats) -> Floats:
    root: Floats = np.copysign(np.sqrt(np.abs(scores)), scores)
    return root


@compiled
def store_roots(scores: Floats, roots: Floats, first: int) -> None:
    """Write a tile's signed roots, 0 where missing, into relabellings × genes from the gene `first` on."""
    for b in range(scores.shape[1]):
        row = roots[b, first : first + len(scores)]
        for gene in range(len(scores)):
            score = scores[gene, b]
            row[gene] = np.copysign(np.sqrt(abs(score)), score) if score == score else 0


@dataclass(frozen=True, eq=False)
class Observed:
    """The scores under the true labels; NaN where a gene cannot be tested."""

    score: Floats
    floor: Floats
    """The size from which a score ties with the observed one, allowing for rounding."""
    tested_df: int
    residual_df: Floats

    @property
    def statistic(self) -> Floats:
        """t or z when one contrast is tested, else F."""
        return signed_root(self.score) if self.tested_df == 1 else self.score

    @cached_property
    def p(self) -> Floats:
        return f_tail(np.abs(self.score), self.tested_df, self.residual_df)

    def of(self, genes: Ints) -> Observed:
        return Observed(self.score[genes], self.floor[genes], self.tested_df, self.residual_df[genes])


class Statistic(Protocol):
    def measure(self, values: Floats) -> Partial:
        """Per-gene quantities under the true labels, in double precision."""

    def observe(self, measures: Partial) -> Observed: ...

    def prepare(self, values: Floats) -> Any:
        """What `score` needs of a tile of genes."""

    def arrange(self, donors: Ints) -> Any:
        """What `score` needs of a batch of relabellings."""

    def score(self, tile: Any, arranged: Any) -> Floats:
        """Float32 scores, genes × relabellings; NaN where a relabelling leaves a gene untestable."""


class Reducer(Protocol):
    """Turns one batch of relabellings into counts that add up over batches. Tiles come weakest first."""

    def start(self, relabellings: int) -> Any: ...

    def consume(self, state: Any, rows: slice, scores: Floats) -> None: ...

    def finish(self, state: Any) -> Partial: ...


def spans(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def _count(genes: Genes) -> int:
    return genes.shape[0]


def _measure(block: Block, genes: Genes, measure: Callable[[Floats], Partial]) -> Partial:
    stripe = genes.values(slice(block.start, block.stop))
    tiles = [measure(stripe[rows]) for rows in spans(len(stripe), TILE_GENES)]
    return {name: np.concatenate([tile[name] for tile in tiles]) for name in tiles[0]}


def measure_genes(
    fan_out: FanOut, genes: Genes | Shared[Any], measure: Callable[[Floats], Partial]
) -> Partial:
    """The first pass: `measure` of every gene, a stripe of genes at a time."""
    return fan_out.gather(
        _measure,
        fan_out.hold(genes),
        measure,
        replicates=fan_out.call(_count, genes) if isinstance(genes, Shared) else _count(genes),
        block_size=STRIPE_GENES,
        seed=0,
        label="Gene statistics",
    )


Tiles = Iterable[tuple[slice, Any]]


def _tiles_in_memory(genes: Genes, statistic: Statistic, order: Ints) -> Tiles:
    values = genes.values()
    return [(rows, statistic.prepare(values[order[rows]])) for rows in spans(len(order), TILE_GENES)]


def is_too_large_to_hold(genes: Genes) -> bool:
    return 4 * genes.shape[0] * genes.shape[1] > MOST_BYTES_HELD


def spooled(genes: Genes, order: Ints, make_spool: SpoolMaker) -> Spool:
    """The rows `order`, in that order."""
    count, samples = genes.shape
    place = np.full(count, -1)
    place[order] = np.arange(len(order))
    spool = make_spool(samples)
    for rows in spans(count, STRIPE_GENES):
        wanted = place[rows] >= 0
        spool.write(place[rows][wanted], genes.values(rows)[wanted])
    return spool


@dataclass(eq=False)
class _StreamedTiles:
    """Genes too many for memory. Each worker writes them once, in order, to a spool of its own."""

    genes: Genes
    statistic: Statistic
    order: Ints
    make_spool: SpoolMaker

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.genes, self.statistic, self.order, self.make_spool)

    @cached_property
    def _spool(self) -> Spool:
        return spooled(self.genes, self.order, self.make_spool)

    def __iter__(self) -> Iterator[tuple[slice, Any]]:
        for rows in spans(len(self.order), TILE_GENES):
            yield rows, self.statistic.prepare(self._spool.read(rows))


def _permute(block: Block, tiles: Tiles, job: tuple[Statistic, Relabellings, Sequence[Reducer]]) -> Partial:
    statistic, relabellings, reducers = job

    def tally(batch: Block) -> Partial:
        arranged = statistic.arrange(relabellings.draw(batch))
        states = [reducer.start(len(batch)) for reducer in reducers]
        for rows, tile in tiles:
            scores = statistic.score(tile, arranged)
            for reducer, state in zip(reducers, states, strict=True):
                reducer.consume(state, rows, scores)
        finished = [reducer.finish(state) for reducer, state in zip(reducers, states, strict=True)]
        return {name: counts for partial in finished for name, counts in partial.items()}

    return reduce(add, map(tally, block.batches(BATCH)))


class PermutationTest:
    """The second pass. Reducers see only the testable genes, in the order `order`."""

    def __init__(
        self,
        fan_out: FanOut,
        genes: Genes | Shared[Any],
        statistic: Statistic,
        observed: Observed,
        relabellings: Relabellings,
        seed: int,
        make_spool: SpoolMaker | None = None,
    ) -> None:
        testable = np.count_nonzero(~np.isnan(observed.score))
        if not testable:
            raise DesignError("no gene can be tested: each is constant or has too few values.")
        self.order = np.argsort(np.abs(observed.score), kind="stable")[:testable]
        self.observed = observed.of(self.order)
        self.relabellings = relabellings
        self._fan_out, self._statistic, self._seed, self._genes = (
            fan_out,
            statistic,
            seed,
            len(observed.score),
        )
        self._tiles: Shared[Any]
        if make_spool and not isinstance(genes, Shared) and is_too_large_to_hold(genes):
            self._tiles = fan_out.share(_StreamedTiles, genes, statistic, self.order, make_spool)
        else:
            self._tiles = fan_out.share(_tiles_in_memory, genes, statistic, self.order)

    def run(self, *reducers: Reducer) -> Partial:
        """The reducers' counts, summed over all relabellings."""
        job = self._fan_out.hold((self._statistic, self.relabellings, reducers))
        return self._fan_out.reduce(
            _permute,
            self._tiles,
            job,
            replicates=self.relabellings.count,
            block_size=BATCH,
            growing=True,
            seed=self._seed,
            label="Permutations",
        )

    def per_gene(self, ordered: Array) -> Floats:
        """Put values that are in `order` back in the genes' own order, with NaN for untestable genes."""
        values = np.full(self._genes, np.nan)
        values[self.order] = ordered
        return values
