"""`predict --time --event`: a saved risk model against the outcomes of new patients."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import chdtrc

from cohortrank.compute.errors import DesignError
from cohortrank.compute.prediction.curves import concordance, log_ranks
from cohortrank.flows.outcomes import SurvivalOutcome
from cohortrank.flows.prediction.risk_groups import curve_table, hazard_ratio, verdict
from cohortrank.flows.wording import counted


def with_outcomes(result: xr.Dataset, known: SurvivalOutcome) -> xr.Dataset:
    columns = {"time": known.survival.time, "event": known.survival.event}
    table = pd.DataFrame(columns, known.cohort.samples.index, dtype=float).reindex(result["sample"].values)
    return result.assign({name: ("sample", table[name].to_numpy()) for name in columns})


def outcome_tables(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    """The model never saw these outcomes, so the log-rank statistic is χ² and needs no permutations."""
    scored = result.isel(sample=(result["time"].notnull() & (result["group"] != "")).values)
    time, event, names = scored["time"].values, scored["event"].values > 0, result["class"].values.tolist()
    if not event.any():
        raise DesignError("no sample with a predicted risk has an event. Leave out --time and --event.")
    groups, alike = (
        pd.Index(names).get_indexer(pd.Index(scored["group"].values)),
        np.zeros(len(time), np.intp),
    )
    log_rank, df = log_ranks(time, event, groups[None], len(names), alike)[0, 0], len(set(groups)) - 1
    test = {
        "patients": len(time),
        "events": event.sum(),
        "log_rank": log_rank,
        "p": chdtrc(df, log_rank) if df else np.nan,
        "c_index": concordance(time, event, scored["percentile"].values, alike),
        "hazard_ratio": hazard_ratio(time, event, groups, len(names)),
    }
    return {"tests": pd.DataFrame([test]), "curves": curve_table(time, event, scored["group"].values, names)}


def outcome_sentence(tests: pd.DataFrame) -> str:
    own = tests.iloc[0]
    merits = verdict(own["hazard_ratio"], own["log_rank"], own["p"], own["c_index"], "p")
    patients, events = counted(int(own["patients"]), "patient"), counted(int(own["events"]), "event")
    return f"In {patients} with {events}: {merits}."
