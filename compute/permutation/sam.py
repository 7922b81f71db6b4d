"""Significance analysis of microarrays (Tusher, Tibshirani and Chu 2001), as two reducers."""

from dataclasses import dataclass, replace

import numpy as np

from cohortrank.compute.arrays import Bools, Floats, Ints
from cohortrank.compute.fanout import Partial
from cohortrank.compute.permutation.cox_score import CoxScore
from cohortrank.compute.permutation.engine import Observed, PermutationTest, signed_root, store_roots
from cohortrank.compute.permutation.linear import LinearStatistic

DELTAS = 50
MOST_BINS, FEWEST_GENES_PER_BIN = 100, 5


def choose_s0(d: Floats, errors: Floats) -> float:
    """The percentile of the standard errors that makes the spread of d least dependent on them."""
    usable = np.isfinite(d) & (errors > 0)
    if not usable.any():
        return 0.0
    order = np.argsort(errors[usable])
    errors, differences = errors[usable][order], (d * errors)[usable][order]
    candidates = np.quantile(errors, np.linspace(0, 1, 21))
    edges = np.quantile(errors, np.linspace(0, 1, min(MOST_BINS, len(errors) // FEWEST_GENES_PER_BIN) + 1))
    trials = differences / (errors + np.concatenate([[0], candidates[1:]])[:, None])
    bins = [
        part for part in np.split(trials, np.searchsorted(errors, edges[1:-1], "right"), axis=1) if part.size
    ]
    spreads = np.array([np.median(np.abs(part - np.median(part, axis=1)[:, None]), axis=1) for part in bins])
    if len(bins) < 2 or not spreads.any():
        return float(candidates[1])
    # As in samr, a win for zero gives the smallest standard error.
    return float(candidates[np.argmin(spreads.std(axis=0) / spreads.mean(axis=0))])


@dataclass(frozen=True, eq=False)
class SamScale:
    """A statistic whose scores are, but for the factor `unit`, the signed squares of SAM's d."""

    statistic: LinearStatistic | CoxScore
    s0: float
    unit: float

    @classmethod
    def fit(cls, plain: LinearStatistic | CoxScore, measures: Partial, class_sizes: Ints | None) -> SamScale:
        score = plain.observe(measures).score
        if class_sizes is None or len(class_sizes) == 2:
            unit_error, errors, unit = plain.unit_error, measures["standard_error"], 1.0
        else:
            unit_error = float(np.sqrt(np.sum(1 / class_sizes)))
            errors = unit_error * np.sqrt(measures["variance"])
            unit = float(np.sqrt((len(class_sizes) - 1) * class_sizes.sum() / class_sizes.prod(dtype=float)))
            unit /= unit_error
        s0 = choose_s0(signed_root(score), errors)
        return cls(replace(plain, fudge=s0 / unit_error), s0, unit)


@dataclass(frozen=True, eq=False)
class _WholeRelabellings:
    """The start of a reducer that needs all of a relabelling's statistics at once, as a row."""

    genes: int

    def start(self, relabellings: int) -> Floats:
        return np.empty((relabellings, self.genes), np.float32)

    def consume(self, state: Floats, rows: slice, scores: Floats) -> None:
        store_roots(scores, state, rows.start)


@dataclass(frozen=True, eq=False)
class _ExpectedScores(_WholeRelabellings):
    ascending: Floats
    largest_floor: float
    """The size from which a score ties with the largest observed one."""

    def finish(self, state: Floats) -> Partial:
        state.sort(axis=1)
        sums = state.sum(axis=0, dtype=float)
        exceeding = np.count_nonzero(np.maximum(-state[:, 0], state[:, -1]) >= np.float32(self.largest_floor))
        pooled = state.reshape(-1)
        pooled.sort()
        below = np.searchsorted(pooled, self.ascending.astype(np.float32))
        return {"order_sums": sums, "below": below, "exceeding": np.asarray(exceeding)}


@dataclass(frozen=True, eq=False)
class _FalseCalls(_WholeRelabellings):
    low: Floats
    high: Floats
    bin_of_count: Ints

    def finish(self, state: Floats) -> Partial:
        state.sort(axis=1)
        calls = np.array([row.searchsorted(self.low, "right") - row.searchsorted(self.high) for row in state])
        bins = self.bin_of_count[np.minimum(calls + self.genes, self.genes)]
        histogram = np.zeros((len(self.low), self.bin_of_count[-1] + 1), np.int32)
        np.add.at(histogram, (np.arange(len(self.low)), bins), 1)
        return {"false_calls": histogram}


def _count_bins(genes: int, exact: int = 2000) -> Ints:
    """The largest count in each bin: one bin a count up to `exact`, then steps of 0.1%."""
    steps = np.geomspace(exact, max(genes, exact), int(1000 * np.log(max(genes / exact, 1))) + 1)
    return np.unique(np.minimum(np.concatenate([np.arange(exact), np.ceil(steps)]), genes).astype(int))


def _quantile(histograms: Ints, values: Ints, share: float) -> Floats:
    """Of each row's counted values, interpolating as R does."""
    reached = histograms.cumsum(axis=1)
    whole, fraction = divmod((reached[0, -1] - 1) * share, 1)
    lower, upper = (values[np.argmax(reached > place, axis=1)] for place in (whole, whole + (fraction > 0)))
    quantile: Floats = lower + fraction * (upper - lower)
    return quantile


@dataclass(frozen=True, eq=False)
class DeltaTable:
    """Per gene in the test's order: `d`, `expected`. The rest are per value of Δ."""

    d: Floats
    expected: Floats
    null_share: float
    delta: Floats
    low: Floats
    high: Floats
    called: Ints
    median_false: Floats
    percentile90_false: Floats
    p_global: float
    """The permutation p-value of the largest |d|."""

    def fdr(self, false_calls: Floats) -> Floats:
        return np.minimum(false_calls / np.where(self.called, self.called, np.nan), 1)

    def calls(self) -> Bools:
        """Δ × gene: whether the gene is called."""
        calls: Bools = (self.d <= self.low[:, None]) | (self.d >= self.high[:, None])
        return calls


def _cut_offs(observed: Observed, expected: Floats) -> tuple[Floats, Ints, Ints]:
    """Values of Δ, with the number of genes called below and above at each."""
    excess = np.sort(signed_root(observed.score)) - expected
    delta = np.linspace(0, np.sqrt(np.abs(excess).max()), DELTAS) ** 2
    delta[-1] = np.abs(excess).max()

    def called(outward_excess: Floats) -> Ints:
        return len(excess) - np.searchsorted(np.maximum.accumulate(outward_excess), delta, "right")

    return (
        delta,
        called(np.where(expected < 0, -excess, -1)[::-1]),
        called(np.where(expected > 0, excess, -1)),
    )


def delta_table(test: PermutationTest, unit: float) -> DeltaTable:
    observed, relabellings = test.observed, test.relabellings.count
    roots = signed_root(observed.score)
    genes, order = len(roots), np.argsort(roots)
    first_pass = test.run(_ExpectedScores(genes, roots[order], float(np.sqrt(observed.floor[-1]))))
    expected = first_pass["order_sums"] / relabellings
    null_quantile = first_pass["below"] / (relabellings * genes)
    central = np.abs(null_quantile - 0.5) < 0.25 if observed.tested_df == 1 else null_quantile < 0.5
    null_share = min(1.0, 2 * float(central.mean()))

    delta, below, above = _cut_offs(observed, expected)

    ascending = np.concatenate([[-np.inf], roots[order], [np.inf]])
    slack = np.pad((np.abs(roots) - np.sqrt(observed.floor))[order], 1)
    low, high = ascending[below], ascending[-1 - above]
    tied_low, tied_high = low + slack[below], high - slack[-1 - above]
    values = _count_bins(genes)
    bin_of_count = np.searchsorted(values, np.arange(genes + 1))
    reducer = _FalseCalls(genes, tied_low.astype(np.float32), tied_high.astype(np.float32), bin_of_count)
    histograms = test.run(reducer)["false_calls"]
    return DeltaTable(
        unit * roots,
        unit * expected[np.argsort(order)],
        null_share,
        unit * delta,
        unit * low,
        unit * high,
        below + above,
        null_share * _quantile(histograms, values, 0.5),
        null_share * _quantile(histograms, values, 0.9),
        float(test.relabellings.p_values(first_pass["exceeding"])),
    )
