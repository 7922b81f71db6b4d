"""What every benchmark shares: timing, simulated data, R, and the rows of the table."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

GENES, SAMPLES = 20_000, 200
DATA = Path(os.environ.get("COHORTRANK_DATA", Path(__file__).parents[2] / "shared" / "data"))
COHORTRANK = Path(sys.executable).with_name("cohortrank")
BENCHMARKS: list[Callable] = []


@dataclass(frozen=True)
class Row:
    """Times are CPU seconds. A target is either a speed-up over the peer or a cap on time relative to it."""

    work: str
    peer: str
    ours: float
    theirs: float
    speedup: float | None = None
    at_most: float | None = None

    def cells(self):
        if self.at_most:
            ratio = self.ours / self.theirs
            verdict = [f"{ratio:.2f}× its time", f"at most {self.at_most:g}×", ratio <= self.at_most]
        else:
            ratio = self.theirs / self.ours
            target = f"{self.speedup:,g}×" if self.speedup else ""
            verdict = [f"{ratio:,.{int(ratio < 100)}f}× faster", target, ratio >= (self.speedup or 0)]
        times = [
            f"{seconds:.3g}" if seconds < 100 else f"{seconds:,.0f}" for seconds in (self.ours, self.theirs)
        ]
        return [self.work, self.peer, *times, *verdict[:2], "" if verdict[2] else "**missed**"]


def benchmark(function):
    """Register a generator of rows. It must check that both sides agree before it times them."""
    BENCHMARKS.append(function)
    return function


def cpu_seconds(work, repeats=3):
    """The least CPU time of several runs, which leaves compilation out, and the last run's answer."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        answer = work()
        times.append(time.process_time() - start)
    return min(times), answer


def process_cost(*command):
    """CPU seconds, wall seconds and peak megabytes of a command and the children it waited for."""
    start = time.perf_counter()
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024


def command_cost(kind, cohorts, options, out):
    shutil.rmtree(out, ignore_errors=True)
    options = dict(options)
    leading = [options.pop("model")] if kind == "predict" else []
    flags = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    return process_cost(COHORTRANK, kind, *leading, *cohorts, *flags, "--out", out)


def show(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*cells):
    show(*cells)
    show(*["---"] * len(cells))


@contextmanager
def memory_of_children():
    """Yields the most resident megabytes so far of the `largest` descendant, and of all `together`."""
    peaks, done = {"largest": 0, "together": 0}, threading.Event()

    def watch():
        while not done.wait(0.05):
            with suppress(psutil.Error):
                sizes = [child.memory_info().rss / 2**20 for child in psutil.Process().children(True)]
                peaks["largest"] = max([peaks["largest"], *sizes])
                peaks["together"] = max(peaks["together"], sum(sizes))

    threading.Thread(target=watch, daemon=True).start()
    yield peaks
    done.set()


def r_seconds(setup, timed, answer="0", **arrays):
    """Run R on `arrays`. Returns the CPU time of `timed`, and the numbers that `answer` evaluates to."""
    with tempfile.TemporaryDirectory() as folder:
        lines = []
        for name, array in arrays.items():
            np.asarray(array, dtype=float).T.tofile(Path(folder, name))
            lines.append(f'{name} <- readBin("{name}", "double", {np.size(array)})')
            if np.ndim(array) == 2:
                lines.append(f"dim({name}) <- c({len(array)}, {np.shape(array)[1]})")
        lines += [setup, f"spent <- system.time({{ {timed} }})"]
        lines.append(f'writeBin(as.double(c(spent[1] + spent[2], {answer})), "answer")')
        Path(folder, "run.R").write_text("\n".join(lines))
        run = subprocess.run(["Rscript", "run.R"], cwd=folder, capture_output=True, text=True)
        if run.returncode:
            raise RuntimeError(run.stderr)
        numbers = np.fromfile(Path(folder, "answer"))
    return numbers[0], numbers[1:]


def expression(genes=GENES, samples=SAMPLES, missing=0.0, seed=0):
    """Correlated log2 values in which 2% of the genes are higher in the odd-numbered samples."""
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((genes, samples), dtype=np.float32)
    values += (
        0.2 * rng.standard_normal((genes, 10), np.float32) @ rng.standard_normal((10, samples), np.float32)
    )
    values[: genes // 50, 1::2] += 0.7
    values *= rng.gamma(3, 1 / 3, (genes, 1)) ** -0.5 / 2
    values += rng.normal(8, 1.5, (genes, 1))
    if missing:
        values[rng.random(values.shape) < missing] = np.nan
    return values
