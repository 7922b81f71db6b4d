"""Whole commands, tables and report included, against the cost of importing xarray and Dask."""

import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import COHORTRANK, Row, benchmark, process_cost
from benchmarks.stores import make_sets, make_store


@benchmark
def whole_commands():
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")

        def seconds(*command):
            costs = []
            for _ in range(3):
                shutil.rmtree(out, ignore_errors=True)
                costs.append(process_cost(*command)[0])
            return min(costs)

        store, guide = (
            make_store(Path(folder, "c.zarr"), 12_000, 128),
            make_sets(Path(folder, "g.gmt"), 1, 12_000),
        )
        peer, imports = (
            "`import xarray, dask.array`",
            seconds(sys.executable, "-c", "import xarray, dask.array"),
        )
        yield Row("`--help`", peer, seconds(COHORTRANK, "--help"), imports, at_most=1)
        for work, options in (("compare", ["--by", "status"]), ("rank", ["--guide", guide])):
            ours = seconds(COHORTRANK, work, store, *options, "--out", out)
            yield Row(f"The `{work}` command, 12,000 × 128", peer, ours, imports, at_most=8)
