"""How well risk groups part the outcomes, for `risk` and `predict` alike."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cohortrank.compute.arrays import Array, Bools, Floats, Ints
from cohortrank.compute.cox import Survival, fit_model
from cohortrank.compute.prediction.curves import kaplan_meier


def hazard_ratio(time: Floats, event: Bools, groups: Ints, count: int) -> float:
    """Of the highest group over the lowest."""
    ends = (groups == 0) | (groups == count - 1)
    if not event[ends].any():
        return np.nan
    fit = fit_model(Survival(time[ends], event[ends]), 1.0 * (groups[ends, None] > 0))
    return float(np.exp(fit.coefficients[0]))


def verdict(ratio: float, log_rank: float, p: float, c_index: float, test: str = "permutation p") -> str:
    return "; ".join(
        [
            f"hazard ratio {ratio:.2f}, high to low" if np.isfinite(ratio) else "no finite hazard ratio",
            f"log-rank {log_rank:.1f}" + (f", {test} = {p:.2g}" if np.isfinite(p) else ""),
            f"C-index {c_index:.2f}",
        ]
    )


def curve_table(time: Floats, event: Bools, groups: Array, names: Sequence[str]) -> pd.DataFrame:
    """The Kaplan-Meier curve of each named group that has a patient."""
    parts = [
        pd.DataFrame({"group": name, **kaplan_meier(time[groups == name], event[groups == name])})
        for name in names
        if name in groups
    ]
    return pd.concat(parts, ignore_index=True).astype(dict.fromkeys(["at_risk", "events", "censored"], int))
