"""Cox's proportional hazards model, fitted for many genes at once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from cohortrank.compute.arrays import Bools, Floats, Ints
from cohortrank.compute.errors import DesignError
from cohortrank.compute.jit import compiled

Ties = Literal["efron", "breslow"]

MOST_ITERATIONS = 30
SETTLED_STEP = 1e-5
"""In standard deviations of the term. Newton's next step would be about its square."""


@dataclass(frozen=True, eq=False)
class Survival:
    time: Floats
    event: Bools
    ties: Ties = "efron"

    @cached_property
    def order(self) -> Ints:
        """Latest first, and censored first within a time, so that every risk set is a prefix."""
        return np.lexsort((self.event, -self.time))

    @cached_property
    def steps(self) -> Ints:
        """For each time with events: where they start and stop in `order`."""
        places = np.flatnonzero(self.event[self.order])
        _, first, counts = np.unique(-self.time[self.order][places], return_index=True, return_counts=True)
        return np.column_stack([places[first], places[first] + counts])


@dataclass(frozen=True, eq=False)
class CoxFit:
    """NaN where a term does not vary. A diverged fit has only its log-likelihoods."""

    coefficients: Floats
    standard_errors: Floats
    log_likelihood: Floats
    diverged: Bools
    null_log_likelihood: Floats
    """With all coefficients at 0."""


@compiled
def _derivatives(
    terms: Floats, risks: Floats, present: Floats, steps: Ints, efron: bool
) -> tuple[Floats, Floats, Floats]:
    """Gradient, information and each event's denominator. Every array's last axis runs over the models."""
    _, width, models = terms.shape
    events = 0
    for step in range(len(steps)):
        events += steps[step, 1] - steps[step, 0]
    gradient, information = np.zeros((width, models)), np.zeros((width, width, models))
    denominators = np.empty((events, models))
    # Weighted moments of the risk set in row 0, and of the tied events in row 1.
    total, first, second = (
        np.zeros((2, models)),
        np.zeros((2, width, models)),
        np.zeros((2, width, width, models)),
    )
    deaths, seen, share, inverse = np.zeros((4, models))
    mean = np.empty((width, models))
    joined = event = 0
    for start, stop in steps:
        tied = efron and stop - start > 1
        for sample in range(joined, stop):
            for row in range(2 if tied and sample >= start else 1):
                for m in range(models):
                    total[row, m] += risks[sample, m]
                for a in range(width):
                    for m in range(models):
                        first[row, a, m] += risks[sample, m] * terms[sample, a, m]
                    for c in range(a + 1):
                        for m in range(models):
                            second[row, a, c, m] += (
                                risks[sample, m] * terms[sample, a, m] * terms[sample, c, m]
                            )
        joined = stop
        if tied:
            for sample in range(start, stop):
                for m in range(models):
                    deaths[m] += present[sample, m]
        for sample in range(start, stop):
            if tied:
                for m in range(models):
                    share[m] = seen[m] / max(deaths[m], 1.0)
                    seen[m] += present[sample, m]
            for m in range(models):
                denominator = total[0, m] - share[m] * total[1, m] if present[sample, m] else 1.0
                denominators[event, m] = denominator
                inverse[m] = present[sample, m] / denominator
            event += 1
            for a in range(width):
                for m in range(models):
                    mean[a, m] = (first[0, a, m] - share[m] * first[1, a, m]) * inverse[m]
                for m in range(models):
                    gradient[a, m] += present[sample, m] * terms[sample, a, m] - mean[a, m]
                for c in range(a + 1):
                    for m in range(models):
                        square = (second[0, a, c, m] - share[m] * second[1, a, c, m]) * inverse[m]
                        information[a, c, m] += square - mean[a, m] * mean[c, m]
        if tied:
            total[1], first[1], second[1], deaths[:], seen[:], share[:] = 0, 0, 0, 0, 0, 0
    for a in range(width):
        for c in range(a):
            for m in range(models):
                information[c, a, m] = information[a, c, m]
    return gradient, information, denominators


def _inverse(information: Floats) -> Floats:
    """Of models × terms × terms, by sweeping; NaN where a term adds next to nothing to the earlier ones."""
    swept = information.copy()
    for term in range(swept.shape[1]):
        pivot = np.where(swept[:, term, term] > 1e-9, swept[:, term, term], np.nan)
        column = swept[:, :, term] / pivot[:, None]
        swept -= column[:, :, None] * swept[:, None, term, :]
        swept[:, :, term] = swept[:, term, :] = column
        swept[:, term, term] = -1 / pivot
    return -swept


def _maximise(survival: Survival, terms: Floats, present: Floats) -> CoxFit:
    """Newton's method with step halving. `terms` is samples in `survival.order` × terms × models."""
    _, width, models = terms.shape
    fit = CoxFit(
        np.full((models, width), np.nan),
        np.full((models, width), np.nan),
        np.full(models, np.nan),
        np.zeros(models, bool),
        np.empty(models),
    )
    event_sums = terms[survival.event[survival.order]].sum(axis=0).T
    active = np.arange(models)
    trial, accepted = np.zeros((2, models, width))
    best = np.full(models, -np.inf)
    for iteration in range(MOST_ITERATIONS):
        risks = np.exp(np.einsum("sam,ma->sm", terms, trial)) * present if iteration else present
        gradient, information, denominators = _derivatives(
            terms, risks, present, survival.steps, survival.ties == "efron"
        )
        likelihood = np.sum(event_sums * trial, axis=1) - np.log(denominators).sum(axis=0)
        if not iteration:
            fit.null_log_likelihood[:] = likelihood
        covariance = _inverse(information.transpose(2, 0, 1))
        step = np.einsum("mac,cm->ma", covariance, gradient)
        better = np.isfinite(likelihood) & (likelihood >= best - 1e-9)
        size = np.abs(step).max(axis=1)
        settled, stuck = better & (size < SETTLED_STEP), better & np.isnan(size)
        done = active[settled]
        fit.coefficients[done] = (trial + step)[settled]
        fit.standard_errors[done] = np.sqrt(np.diagonal(covariance[settled], axis1=1, axis2=2))
        fit.log_likelihood[active[better]] = likelihood[better]
        # Information that is there at zero and vanishes later means a coefficient on its way to infinity.
        fit.diverged[active[stuck]] = iteration > 0
        accepted[better], best[better] = trial[better], likelihood[better]
        trial = np.where(better[:, None], trial + step, (trial + accepted) / 2)
        going = ~(settled | stuck)
        if not going.all():
            active, trial, accepted, best, event_sums = (
                per_model[going] for per_model in (active, trial, accepted, best, event_sums)
            )
            terms, present = terms.compress(going, axis=2), present.compress(going, axis=1)
        if not len(active):
            break
    fit.diverged[active] = True
    fit.log_likelihood[np.isnan(fit.coefficients[:, 0]) & ~fit.diverged] = np.nan
    return fit


def fit_models(survival: Survival, terms: Floats) -> CoxFit:
    """Each model uses the samples that have all its terms. `terms` is samples × terms × models."""
    if not survival.event.any():
        raise DesignError("there are no events, so no hazard can be estimated. Events are coded 1.")
    terms = np.ascontiguousarray(terms[survival.order], float)
    missing = np.asarray(np.isnan(terms).any(axis=1, keepdims=True))
    counts = len(terms) - missing.sum(axis=0)
    with np.errstate(all="ignore"):
        np.copyto(terms, 0, where=missing)
        means = terms.sum(axis=0) / counts
        terms -= means
        np.copyto(terms, 0, where=missing)
        spread = np.sqrt(np.einsum("sam,sam->am", terms, terms) / counts)
        terms *= np.where(spread > 1e-9 * np.abs(means), 1 / spread, 0)
        fit = _maximise(survival, terms, 1.0 - missing[:, 0])
        return replace(
            fit, coefficients=fit.coefficients / spread.T, standard_errors=fit.standard_errors / spread.T
        )


def fit_each_gene(survival: Survival, values: Floats, covariates: Floats | None = None) -> CoxFit:
    """One model per row of `values`: the covariates, then the gene. Quickest on a few hundred rows."""
    terms = values.T[:, None, :]
    if covariates is not None:
        shared = np.broadcast_to(covariates[:, :, None], (*covariates.shape, len(values)))
        terms = np.concatenate([shared, terms], axis=1)
    return fit_models(survival, terms)


def fit_model(survival: Survival, terms: Floats) -> CoxFit:
    """One model of all the columns of `terms`, which is samples × terms."""
    fit = fit_models(survival, terms[:, :, None])
    return CoxFit(*(array[0] for array in vars(fit).values()))


def compute_likelihood_ratios(
    survival: Survival, values: Floats, covariates: Floats | None, fit: CoxFit
) -> Floats:
    """Each gene's likelihood-ratio χ² on one degree of freedom; `fit` is from `fit_each_gene`.

    With few events the plain ratio is too large, as is Wald's z². It is divided by a Bartlett factor,
    1 + (2 + 1.5 × covariates) / events, which simulations of 6 to 36 events and 0 to 4 covariates support.
    """
    is_missing, reduced = np.isnan(values), fit.null_log_likelihood
    if covariates is not None:
        reduced = np.full(len(values), fit_model(survival, covariates).log_likelihood)
        if (incomplete := np.flatnonzero(is_missing.any(axis=1))).size:
            terms = np.where(is_missing[incomplete].T[:, None, :], np.nan, covariates[:, :, None])
            reduced[incomplete] = fit_models(survival, terms).log_likelihood
    event_counts = np.maximum(np.count_nonzero(~is_missing & survival.event, axis=1), 1)
    bartlett_factors = 1 + (2 + 1.5 * (0 if covariates is None else covariates.shape[1])) / event_counts
    ratios: Floats = np.maximum(2 * (fit.log_likelihood - reduced), 0) / bartlett_factors
    return ratios
