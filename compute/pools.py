"""The two places where tasks run: threads in this process, or the workers of a Dask cluster."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from dask.system import CPU_COUNT
from dask.threaded import ContextAwareThreadPoolExecutor

if TYPE_CHECKING:
    from distributed import Client


class Pending(Protocol):
    def result(self) -> Any: ...


class Pool(Protocol):
    def width(self) -> int:
        """How many tasks can run at once."""

    def submit(self, key: str, task: Callable[..., Any], inputs: Sequence[Pending]) -> Pending:
        """Start `task` on the results of `inputs`."""

    def result(self, pending: Pending) -> Any: ...

    def close(self) -> None: ...


class ThreadPool:
    def __init__(self, threads: int = CPU_COUNT) -> None:
        self._threads = threads
        self._executor: Executor = ContextAwareThreadPoolExecutor(threads, thread_name_prefix="cohortrank")

    def width(self) -> int:
        return self._threads

    def submit(self, key: str, task: Callable[..., Any], inputs: Sequence[Pending]) -> Future[Any]:
        # Tasks start in the order given and inputs are given first, so this wait cannot deadlock.
        return self._executor.submit(lambda: task(*(pending.result() for pending in inputs)))

    def result(self, pending: Pending) -> Any:
        return pending.result()

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)


class ClusterLost(RuntimeError):
    """The cluster could not finish a task, through no fault of the task's."""


def _checked(check: Callable[[], None], task: Callable[..., Any], *inputs: Any) -> Any:
    check()
    return task(*inputs)


class ClusterPool:
    """Data is made by tasks and never scattered, so the scheduler can remake what a dead worker held."""

    RETRIES = 2
    SECONDS_BETWEEN_COUNTS = 1.0

    def __init__(
        self,
        client: Client,
        check: Callable[[], None] | None = None,
        patience: float = 120,
        diagnose: Callable[[], None] = lambda: None,
    ) -> None:
        """`check` runs on the worker ahead of each task. `patience` is the seconds to last without workers.

        `diagnose` may raise a better explanation when a task could not even start.
        """
        self._client, self._check, self._patience, self._diagnose = client, check, patience, diagnose
        self._threads = 0
        self._next_count = 0.0

    def _count_threads(self) -> int:
        # Workers come and go, but asking the scheduler for every block would slow it.
        if time.monotonic() >= self._next_count:
            self._threads = sum(self._client.nthreads().values())
            self._next_count = time.monotonic() + self.SECONDS_BETWEEN_COUNTS
        return self._threads

    def width(self) -> int:
        with self._faults_as_lost():
            return max(1, self._count_threads())

    def submit(self, key: str, task: Callable[..., Any], inputs: Sequence[Pending]) -> Pending:
        task = partial(_checked, self._check, task) if self._check else task
        with self._faults_as_lost():
            pending: Pending = self._client.submit(task, *inputs, key=key, retries=self.RETRIES)
        return pending

    def result(self, pending: Any) -> Any:
        """Left to itself, a future waits for ever on a cluster without workers."""
        staffed = time.monotonic()
        with self._faults_as_lost():
            while not pending.done():
                try:
                    pending.exception(timeout=self.SECONDS_BETWEEN_COUNTS)
                except TimeoutError:
                    staffed = time.monotonic() if self._count_threads() else staffed
                    if time.monotonic() - staffed > self._patience:
                        raise ClusterLost(
                            f"The cluster had no workers for {self._patience:g} seconds."
                        ) from None
            return pending.result()

    @contextmanager
    def _faults_as_lost(self) -> Iterator[None]:
        from distributed import KilledWorker
        from distributed.comm.core import CommClosedError

        try:
            yield
        except KilledWorker:
            self._diagnose()
            raise ClusterLost(
                "Workers died again and again on one task; they may need more memory."
            ) from None
        except Exception as error:
            if isinstance(error, CancelledError | CommClosedError) or self._client.status != "running":
                raise ClusterLost("The connection to the Dask scheduler was lost.") from None
            if isinstance(error, ImportError | AttributeError | TypeError):
                self._diagnose()
            raise

    def close(self) -> None:
        """The client belongs to the caller."""
