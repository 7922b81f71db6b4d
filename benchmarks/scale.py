"""How time and memory grow: python -m benchmarks.scale NAME, for a function named below."""

import os
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import cohortrank
from benchmarks.harness import command_cost, heading, memory_of_children, show
from benchmarks.stores import make_sets, make_store
from cohortrank.flows.dask_cluster import ALLOCATOR, ON_LOOPBACK


def permutations(folder):
    store = make_store(folder / "c.zarr", 20_000, 200)
    heading("Permutations", "`compare`, CPU s", "Peak MB")
    for count in (1000, 10_000, 1_000_000):
        cpu, _, peak = command_cost(
            "compare", [store], {"by": "status", "permutations": count}, folder / "out"
        )
        show(f"{count:,}", f"{cpu:.1f}", f"{peak:,.0f}")


def studies(folder):
    stores = [make_store(folder / f"{seed}.zarr", 20_000, 100, seed=seed) for seed in range(200)]
    options = {"rank": {"guide": make_sets(folder / "g.gmt", 1, 20_000)}, "meta": {"by": "status"}}
    heading("Command", "Studies", "CPU s", "CPU s a study", "Peak MB")
    for kind in options:
        for count in (20, 200):
            cpu, _, peak = command_cost(kind, stores[:count], options[kind], folder / kind)
            show(f"`{kind}`", count, f"{cpu:.0f}", f"{cpu / count:.2f}", f"{peak:,.0f}")


@contextmanager
def local_client(workers, **options):
    from distributed import Client, LocalCluster

    os.environ.update(ALLOCATOR)
    with LocalCluster(n_workers=workers, **ON_LOOPBACK, **options) as cluster, Client(cluster) as client:
        yield client


def huge(folder, *kinds):
    store = make_store(folder / "huge.zarr", 60_000, 10_000, missing=0.01)
    guide = make_sets(folder / "g.gmt", 1, 60_000)
    options = {"compare": {"by": "status", "permutations": 1000}, "rank": {"guide": guide}}
    heading("Command", "Wall s", "Largest worker, MB", "Workers restarted")
    for kind in kinds or options:
        with local_client(2, memory_limit="2GB") as client, memory_of_children() as peaks:
            start, workers = time.perf_counter(), set(client.nthreads())
            getattr(cohortrank, kind)(store, out=folder / kind, **options[kind])
            wall = time.perf_counter() - start
            show(
                f"`{kind}`",
                f"{wall:.0f}",
                f"{peaks['largest']:,.0f}",
                len(set(client.nthreads()) - workers),
            )


def workers(folder):
    """The same job on one worker and on two, and what the scheduler spends on each task."""
    from distributed import get_task_stream

    store = make_store(folder / "c.zarr", 20_000, 200)
    heading(
        "Workers",
        "Wall s",
        "Outside kernels",
        "Tasks",
        "Client and scheduler CPU a task, ms",
        "Result a task, kB",
    )
    for count in (1, 2):
        with local_client(count) as client:
            cohortrank.compare(store, by="status", permutations=4000)
            with get_task_stream(client) as stream:
                start, cpu = time.perf_counter(), time.process_time()
                cohortrank.compare(store, by="status", permutations=1_000_000, seed=1)
                wall, cpu = time.perf_counter() - start, time.process_time() - cpu
        spans = [span for task in stream.data for span in task["startstops"] if span["action"] == "compute"]
        outside = 1 - sum(span["stop"] - span["start"] for span in spans) / (count * wall)
        moved = sum(task["nbytes"] for task in stream.data if "permute" in task["key"]) / len(stream.data)
        show(
            count,
            f"{wall:.1f}",
            f"{outside:.1%}",
            len(spans),
            f"{1000 * cpu / len(spans):.0f}",
            f"{moved / 1000:.0f}",
        )


if __name__ == "__main__":
    measurements = {run.__name__: run for run in (permutations, studies, huge, workers)}
    with tempfile.TemporaryDirectory() as scratch:
        measurements[sys.argv[1]](Path(scratch), *sys.argv[2:])
