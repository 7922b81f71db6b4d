"""The smallest permutation p-value that a design allows."""

import numpy as np

from cohortrank.compute.fanout import Block
from cohortrank.compute.permutation.linear import LinearStatistic
from cohortrank.flows.genewise.designs import Design
from cohortrank.flows.wording import counted

MAX_ENUMERATED_COUNT = 5000


def compute_min_p(design: Design) -> float:
    """Permutations that only rename classes or negate all pairs tie with the observed one in every gene."""
    relabellings, statistic = design.relabellings, design.statistic
    if not relabellings.exhaustive:
        return float(relabellings.p_values(0))
    if not isinstance(statistic, LinearStatistic) or relabellings.count > MAX_ENUMERATED_COUNT:
        return float(relabellings.p_values(1))
    observed = statistic.arrange(np.arange(len(statistic.tested))[None], np.float64)[
        -statistic.tested_df :, :, 0
    ]
    permuted = statistic.arrange(relabellings.draw(Block(0, relabellings.count, 0)), np.float64)
    overlaps = np.sum((observed @ permuted[-statistic.tested_df :]) ** 2, axis=(0, 1))
    return float(relabellings.p_values(np.count_nonzero(overlaps > statistic.tested_df - 1e-9)))


def describe_min_p(design: Design, min_p: float) -> str:
    """A clause that gives the cause of `min_p`."""
    permutations = counted(design.relabellings.count, "permutation")
    if design.relabellings.exhaustive:
        return f"this design has only {permutations}, so no permutation p-value can be below {min_p:.2g}"
    return f"with only {permutations}, no permutation p-value can be below {min_p:.2g}"
