"""Kaplan-Meier curves, the log-rank statistic and Harrell's C."""

import numpy as np

from cohortrank.compute.arrays import Bools, Floats, Ints


def _counts(time: Floats, event: Bools, members: Floats) -> tuple[Floats, Floats, Floats]:
    """The distinct times, and the members at risk and failing at each. `members` is … × samples."""
    order = np.argsort(time, kind="stable")
    times, starts = np.unique(time[order], return_index=True)
    leaving, failing = (
        np.add.reduceat(own[..., order], starts, axis=-1) for own in (members, members * event)
    )
    return times, np.cumsum(leaving[..., ::-1], axis=-1)[..., ::-1], failing


def kaplan_meier(time: Floats, event: Bools) -> dict[str, Floats]:
    """At each distinct time, with Greenwood's 95% interval on the log scale."""
    times, at_risk, events = _counts(time, event, np.ones(len(time)))
    survival = np.cumprod(1 - events / at_risk)
    reach = np.exp(1.959964 * np.sqrt(np.cumsum(events / at_risk / np.maximum(at_risk - events, 1))))
    return {
        "time": times,
        "at_risk": at_risk,
        "events": events,
        "censored": at_risk - np.append(at_risk[1:], 0) - events,
        "survival": survival,
        "survival_low": np.where(survival > 0, survival / reach, np.nan),
        "survival_high": np.where(survival > 0, np.minimum(survival * reach, 1), np.nan),
    }


def log_ranks(time: Floats, event: Bools, groups: Ints, count: int, strata: Ints) -> Floats:
    """For each row of `groups`: the chi-square over all strata, and then within each."""
    excesses, variances = [], []
    for stratum in range(strata.max() + 1):
        own = strata == stratum
        members = (groups[:, None, own] == np.arange(count)[:, None]).astype(float)
        _, at_risk, events = _counts(time[own], event[own], members)
        everyone, failures = at_risk[0].sum(axis=0), events[0].sum(axis=0)
        shares = at_risk / everyone
        weighted = shares * failures * (everyone - failures) / np.maximum(everyone - 1, 1)
        excesses.append((events - shares * failures).sum(axis=2))
        variances.append(weighted.sum(axis=2)[..., None] * np.eye(count) - weighted @ shares.swapaxes(1, 2))
    excess, variance = (np.array([np.sum(own, axis=0), *own]) for own in (excesses, variances))
    inverse = np.linalg.pinv(variance, rtol=1e-9, hermitian=True)
    return np.asarray(np.einsum("sba,sbac,sbc->bs", excess, inverse, excess))


def concordance(time: Floats, event: Bools, risks: Floats, strata: Ints) -> float:
    """Among pairs of one stratum whose order of failure is known, the share that `risks` gets right."""
    agreeing = pairs = 0.0
    for first in np.flatnonzero(event):
        later = (strata == strata[first]) & ((time > time[first]) | ((time == time[first]) & ~event))
        agreeing += (np.sign(risks[first] - risks[later]) + 1).sum() / 2
        pairs += later.sum()
    return agreeing / pairs if pairs else np.nan


def cumulative_hazards(time: Floats, event: Bools) -> Floats:
    """Each sample's Nelson-Aalen hazard at its own time: a clock on which all cohorts fail at one rate."""
    times, at_risk, events = _counts(time, event, np.ones(len(time)))
    return np.asarray(np.cumsum(events / at_risk)[np.searchsorted(times, time)])
