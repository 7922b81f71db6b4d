"""The one fan-out behind bootstraps, permutations and cross-validation.

A kernel is a pure function of a block of replicates and some data. Block boundaries and random streams
depend on the problem alone and blocks are reduced in order, so no result depends on where it ran.
"""

import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol, Self

import numpy as np
from dask.tokenize import tokenize

from cohortrank.compute.arrays import Array
from cohortrank.compute.blas import one_blas_thread
from cohortrank.compute.pools import Pending, Pool, ThreadPool

Partial = dict[str, Array]
"""What a block returns: named numeric arrays, which can be checkpointed without pickling."""
Progress = Callable[[str, int, int], None]
"""Told the stage's label, the replicates done and their total."""

BLOCKS_IN_FLIGHT_PER_THREAD = 4
BLOCKS_BEFORE_DOUBLING = 32


def random_stream(seed: int, *path: int) -> np.random.Generator:
    """An independent generator for each path under one seed."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=path))


@dataclass(frozen=True)
class Block:
    """Replicates `start` up to `stop` of a run."""

    start: int
    stop: int
    seed: int

    def __len__(self) -> int:
        return self.stop - self.start

    def __iter__(self) -> Iterator[int]:
        return iter(range(self.start, self.stop))

    def stream(self) -> np.random.Generator:
        """Draw replicate by replicate from this, and a longer run extends a shorter one."""
        return random_stream(self.seed, self.start)

    def batches(self, size: int) -> Iterator[Block]:
        for start in range(self.start, self.stop, size):
            yield Block(start, min(start + size, self.stop), self.seed)


def _cut(replicates: int, size: int, seed: int, growing: bool) -> Iterator[Block]:
    """The boundaries do not depend on the number of replicates, so a longer run reuses a shorter one."""
    start = cut = 0
    while start < replicates:
        stop = start + (size << (cut // BLOCKS_BEFORE_DOUBLING if growing else 0))
        yield Block(start, min(stop, replicates), seed)
        start, cut = stop, cut + 1


class Checkpoints(Protocol):
    def load(self, key: str) -> Partial | None: ...

    def save(self, key: str, partial: Partial) -> None: ...


class Shared[Value]:
    """A value that is made once, where the workers are, when a task first needs it."""

    def __init__(self, function: Callable[..., Value], arguments: tuple[Any, ...], token: str) -> None:
        self.function = function
        self.arguments = arguments
        self.pending: Pending | None = None
        self._token = token

    def __dask_tokenize__(self) -> str:
        return self._token


@dataclass(frozen=True)
class _Task:
    """A call with gaps for shared values. Being opaque, its arguments are not searched by Dask."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    gaps: tuple[int, ...]

    def __call__(self, *shared: Any) -> Any:
        arguments = list(self.arguments)
        for gap, value in zip(self.gaps, shared, strict=True):
            arguments[gap] = value
        with one_blas_thread():
            return self.function(*arguments)


def _token(function: Callable[..., Any], arguments: tuple[Any, ...]) -> str:
    return str(tokenize(function, arguments))


def _itself[Value](value: Value) -> Value:
    return value


def add(total: Partial, partial: Partial) -> Partial:
    return {name: total[name] + partial[name] for name in total}


def join(*partials: Partial) -> Partial:
    return {name: np.concatenate([partial[name] for partial in partials]) for name in partials[0]}


class FanOut:
    """Runs kernels on a pool. A `Shared` among a function's arguments arrives as its value."""

    def __init__(
        self,
        pool: Pool | None = None,
        checkpoints: Checkpoints | None = None,
        progress: Progress | None = None,
    ) -> None:
        self._pool = pool or ThreadPool()
        self._closing = ExitStack()
        self._checkpoints = checkpoints
        self._progress = progress or (lambda label, done, total: None)

    def __enter__(self) -> Self:
        # Set from this thread, because one that has limited BLAS already is the only one allowed to.
        self._closing.enter_context(one_blas_thread())
        self._closing.callback(self._pool.close)
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def share[Value](self, function: Callable[..., Value], *arguments: Any) -> Shared[Value]:
        """Load or prepare data for many blocks. Plain arguments of a kernel travel with every block."""
        # Only checkpoints need the arguments hashed, which reads the whole matrix.
        token = _token(function, arguments) if self._checkpoints else uuid.uuid4().hex
        return Shared(function, arguments, token)

    def hold[Value](self, value: Value | Shared[Value]) -> Shared[Value]:
        """Send a value to the workers once, for many blocks."""
        return value if isinstance(value, Shared) else self.share(_itself, value)

    def call[Value](self, function: Callable[..., Value], *arguments: Any) -> Value:
        """Run one function beside the data and bring back what it returns."""
        value: Value = self._pool.result(self._submit(function, arguments))
        return value

    def blocks(
        self,
        kernel: Callable[..., Partial],
        *arguments: Any,
        replicates: int,
        block_size: int,
        seed: int,
        label: str,
        growing: bool = False,
    ) -> Iterator[Partial]:
        """Yield `kernel(block, *arguments)` for each block in order, holding only a few at a time.

        `growing` blocks double in size now and then, which keeps the tasks and checkpoints of a long run
        few. Their kernel must work through `block.batches`, so that its memory does not grow with them.
        """
        stage = _token(kernel, arguments) if self._checkpoints else ""
        jobs = (
            (f"{stage}-{seed}-{block.start}-{block.stop}", (block, *arguments), block.stop)
            for block in _cut(replicates, block_size, seed, growing)
        )
        return self._in_order(kernel, jobs, replicates, label)

    def each(
        self, kernel: Callable[..., Partial], items: Sequence[tuple[Any, ...]], label: str
    ) -> Iterator[Partial]:
        """Yield `kernel(*item)` for each item in order. No item's checkpoint depends on another."""
        jobs = (
            (_token(kernel, item) if self._checkpoints else "", item, done)
            for done, item in enumerate(items, 1)
        )
        return self._in_order(kernel, jobs, len(items), label)

    def _in_order(
        self,
        kernel: Callable[..., Partial],
        jobs: Iterable[tuple[str, tuple[Any, ...], int]],
        total: int,
        label: str,
    ) -> Iterator[Partial]:
        """A job is its checkpoint's key, the kernel's arguments, and how much of `total` it completes."""
        in_flight: deque[tuple[int, str, Pending | Partial]] = deque()

        def finish_oldest() -> Partial:
            done, key, outcome = in_flight.popleft()
            partial: Partial = outcome if isinstance(outcome, dict) else self._pool.result(outcome)
            if self._checkpoints and partial is not outcome:
                self._checkpoints.save(key, partial)
            self._progress(label, done, total)
            return partial

        self._progress(label, 0, total)
        for key, arguments, done in jobs:
            saved = self._checkpoints.load(key) if self._checkpoints else None
            in_flight.append((done, key, saved or self._submit(kernel, arguments)))
            while len(in_flight) >= BLOCKS_IN_FLIGHT_PER_THREAD * self._pool.width():
                yield finish_oldest()
        while in_flight:
            yield finish_oldest()

    def reduce(
        self,
        kernel: Callable[..., Partial],
        *arguments: Any,
        combine: Callable[[Partial, Partial], Partial] = add,
        replicates: int,
        block_size: int,
        seed: int,
        label: str,
        growing: bool = False,
    ) -> Partial:
        """Fold the blocks together from first to last; by default, sum them."""
        partials = self.blocks(
            kernel,
            *arguments,
            replicates=replicates,
            block_size=block_size,
            seed=seed,
            label=label,
            growing=growing,
        )
        return reduce(combine, partials)

    def gather(
        self,
        kernel: Callable[..., Partial],
        *arguments: Any,
        replicates: int,
        block_size: int,
        seed: int,
        label: str,
    ) -> Partial:
        """Join the blocks' arrays along their first axis."""
        partials = list(
            self.blocks(
                kernel, *arguments, replicates=replicates, block_size=block_size, seed=seed, label=label
            )
        )
        return join(*partials)

    def share_blocks(
        self, kernel: Callable[..., Partial], *arguments: Any, replicates: int, block_size: int, seed: int
    ) -> Shared[Partial]:
        """As `gather`, for what only other kernels need: it stays on the workers and is not checkpointed."""
        blocks = _cut(replicates, block_size, seed, growing=False)
        return self.share(join, *(self.share(kernel, block, *arguments) for block in blocks))

    def _submit(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Pending:
        shared = {gap: value for gap, value in enumerate(arguments) if isinstance(value, Shared)}
        plain = tuple(None if gap in shared else value for gap, value in enumerate(arguments))
        inputs = [self._start(value) for value in shared.values()]
        # A key of its own keeps a task clear of one that another run on the cluster is just releasing.
        key = f"{getattr(function, '__name__', 'task')}-{uuid.uuid4().hex}"
        return self._pool.submit(key, _Task(function, plain, tuple(shared)), inputs)

    def _start(self, shared: Shared[Any]) -> Pending:
        if shared.pending is None:
            shared.pending = self._submit(shared.function, shared.arguments)
        return shared.pending
