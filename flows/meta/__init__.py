"""Meta-analysis: each study's effects by themselves, then combined gene by gene."""

import pandas as pd
import xarray as xr

from cohortrank.compute.fanout import FanOut
from cohortrank.flows.lists import selected_list
from cohortrank.flows.meta import pooled, rankings
from cohortrank.flows.meta.copies import drop_shared_samples
from cohortrank.flows.meta.planning import Plan, plan

__all__ = ["analyse", "files", "plan", "tables"]


def analyse(plan: Plan, fan_out: FanOut) -> xr.Dataset:
    if plan.rankings:
        return rankings.aggregate(plan)
    return pooled.analyse(plan if plan.options.keep_copies else drop_shared_samples(plan, fan_out), fan_out)


def files(result: xr.Dataset) -> dict[str, str]:
    return selected_list(result["gene"].values[result["selected"].values])


def tables(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    return rankings.tables(result) if "ranking" in result.dims else pooled.tables(result)
