"""Study quality, estimated from all genes: effect = loading × consensus effect + error.

Each study is regressed on the consensus of the other studies, so its own errors never raise its loading.
The error variance is the sampling variance plus an extra variance for each study.
"""

from typing import NamedTuple

import numpy as np

from cohortrank.compute.arrays import Bools, Floats, Ints
from cohortrank.compute.meta.moderation import fit_mixture_weights

LEADING_GENE_COUNT = 200
MIN_SHARED_GENES = 20
SWEEP_COUNT = 3
OUTLIER_FRACTION = 0.25
"""An outlier replicates less than this fraction of the typical study's effect size."""
MIN_Z = 2.5
"""Standard errors by which a replication slope must differ from 0 or 1 to count as different."""
GENE_CORRELATION = 0.2
"""Assumed between the errors of leading genes, which are co-regulated and so not independent evidence."""
MAX_UPDATED_LOADING = 2.0
"""Bounds a loading during a sweep, where a consensus without signal gives arbitrarily large slopes."""
PRIOR_ITERATIONS = 20


class StudyQuality(NamedTuple):
    """One value for each study."""

    loading: Floats
    """Effect size relative to the typical study: 1 without evidence of a difference, 0 for an outlier."""
    extra_variance: Floats
    """Error variance beyond sampling and beyond the heterogeneity that all studies share."""
    replication: Floats
    """Slope of its effects on the consensus of the other non-outlier studies, over their leading genes."""
    correlation: Floats
    direction: Ints
    """1 if it significantly follows the majority, -1 if it significantly opposes it, otherwise 0."""

    @property
    def is_outlier(self) -> Bools:
        return np.asarray(self.loading == 0)

    @property
    def is_contradictory(self) -> bool:
        """Whether equally many studies point in opposite directions, so that none can be the outlier."""
        return bool(self.direction.any() and self.direction.sum() == 0)

    def rescale_effects(self, effects: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """Genes × studies as estimates of the consensus effect, with their variances; NaN for outliers."""
        loading = np.where(self.is_outlier, np.nan, self.loading)
        return effects / loading, (variances + self.extra_variance) / loading**2


class _Regression[Value](NamedTuple):
    slope: Value
    slope_error: Value
    replication: Value
    correlation: Value
    residual_variance: Value
    residual_variance_error: Value


_NO_REGRESSION = _Regression(np.nan, np.nan, np.nan, np.nan, 0.0, np.inf)


class _ConsensusModel:
    """Weighted sums over studies, from which one study at a time is removed and refitted."""

    def __init__(self, effects: Floats, variances: Floats) -> None:
        is_measured = ~np.isnan(effects.T)
        self._effects = np.ascontiguousarray(np.where(is_measured, effects.T, 0))
        self._variances = np.ascontiguousarray(np.where(is_measured, variances.T, np.inf))
        excess = np.where(is_measured, self._effects**2 - self._variances, 0).sum(axis=1)
        self.residual_variance = np.maximum(excess / np.maximum(is_measured.sum(axis=1), 1), 0)
        self.loading: Floats = np.ones(effects.shape[1])

    def _get_terms(self, study: int) -> Floats:
        """3 × genes: its terms of the consensus score, the precision and the score's residual variance."""
        loading, residual = self.loading[study], self.residual_variance[study]
        weight = loading / (self._variances[study] + residual)
        return np.array([weight * self._effects[study], weight * loading, weight**2 * residual])

    def sweep_studies(self, update_loadings: bool) -> _Regression[Floats]:
        """Refit the residual variance of every study in turn, and optionally its loading."""
        totals = np.zeros((3, self._effects.shape[1]))
        for study in range(len(self.loading)):
            totals += self._get_terms(study)
        prior = _fit_effect_prior(totals[0], totals[1])
        fits = []
        for study in range(len(self.loading)):
            others = totals - self._get_terms(study)
            fit = self._regress_study(study, others, prior, update_loadings)
            self.residual_variance[study] = fit.residual_variance
            totals = others + self._get_terms(study)
            fits.append(fit)
        return _Regression(*np.array(fits).T)

    def _regress_study(
        self, study: int, others: Floats, prior: tuple[Floats, Floats], update_loading: bool
    ) -> _Regression[float]:
        is_shared = np.isfinite(self._variances[study]) & (others[1] > 1e-6)
        if is_shared.sum() < MIN_SHARED_GENES:
            return _NO_REGRESSION
        # A gene that only studies of near-zero loading measure has no usable consensus.
        is_shared &= others[1] >= 0.1 * others[1, is_shared].mean()
        effect, variance = self._effects[study, is_shared], self._variances[study, is_shared]
        score, precision, score_excess = others.compress(is_shared, axis=1)
        consensus = score / precision
        if not (np.ptp(effect) and np.ptp(consensus)):
            return _NO_REGRESSION

        count = min(LEADING_GENE_COUNT, max(3, len(effect) // 20))
        leading = np.argpartition(-score * consensus, count - 1)[:count]
        # The posterior mean is free of the selection bias that would attenuate the slope.
        expected = _shrink_effects(consensus[leading], 1 / precision[leading], prior)
        coefficients = expected / (expected @ expected)
        slope = float(coefficients @ effect[leading])
        errors = np.abs(coefficients) * np.sqrt(variance[leading] + self.residual_variance[study])
        slope_variance = GENE_CORRELATION * errors.sum() ** 2 + (1 - GENE_CORRELATION) * errors @ errors

        if update_loading:
            self.loading[study] = np.clip(slope, -MAX_UPDATED_LOADING, MAX_UPDATED_LOADING)
        # The loading may be too high, and two studies cannot identify it. The lower of the two
        # coefficients treats all of the others' non-sampling variance as signal, which is conservative.
        loading = float(self.loading[study])
        covariance = (effect * consensus).mean()
        true_variance = (consensus**2 - 1 / precision + score_excess / precision**2).mean()
        coefficient = np.clip(covariance / max(true_variance, 1e-12), min(loading, 0), max(loading, 0))
        excess = effect * (effect - coefficient * consensus) - variance
        return _Regression(
            slope,
            np.sqrt(slope_variance),
            effect[leading] @ consensus[leading] / (consensus[leading] @ consensus[leading]),
            np.corrcoef(effect, consensus)[0, 1],
            max(excess.mean(), 0),
            excess.std() / np.sqrt(len(excess)),
        )


def _get_likelihoods(effects: Floats, variances: Floats, prior_variances: Floats) -> Floats:
    """Genes × mixture components, up to a factor for each gene."""
    total = variances[:, None] + prior_variances
    deviance = effects[:, None] ** 2 / total + np.log(total)
    return np.asarray(np.exp((deviance.min(axis=1, keepdims=True) - deviance) / 2))


def _fit_effect_prior(scores: Floats, precisions: Floats) -> tuple[Floats, Floats]:
    """The consensus effects as a mixture of zero-mean normals: the components' variances and weights."""
    usable = precisions >= max(0.1 * float(precisions.mean()), 1e-6)
    if not usable.any():
        return np.ones(1), np.ones(1)
    effects, variances = scores[usable] / precisions[usable], 1 / precisions[usable]
    grid = np.append(0, variances.mean() * 4.0 ** np.arange(-1, 6))
    return grid, fit_mixture_weights(_get_likelihoods(effects, variances, grid), PRIOR_ITERATIONS)


def _shrink_effects(effects: Floats, variances: Floats, prior: tuple[Floats, Floats]) -> Floats:
    grid, weights = prior
    posterior = _get_likelihoods(effects, variances, grid) * weights
    retained = (posterior * grid / (grid + variances[:, None])).sum(axis=1) / posterior.sum(axis=1)
    return np.asarray(effects * retained)


def _get_second_largest(values: Floats) -> float:
    return float(np.sort(np.nan_to_num(values))[-2])


def _choose_loadings(slopes: Floats, errors: Floats) -> tuple[Floats, Ints]:
    """The loadings and directions. All loadings are 1 unless a majority of two or more studies agrees."""
    direction = np.where(np.abs(slopes) > MIN_Z * errors, np.sign(slopes), 0).astype(np.intp)
    if direction.sum() < 0:
        slopes, direction = -slopes, -direction
    if (direction > 0).sum() < 2 or direction.sum() == 0:
        return np.ones(len(slopes)), direction
    # The cap keeps any single study from defining the consensus; two studies always load equally.
    capped = np.minimum(slopes, _get_second_largest(slopes))
    typical = np.median(capped[direction > 0])
    relative = capped / typical
    is_different = np.abs(capped - typical) > MIN_Z * errors
    return np.where(is_different, np.where(relative < OUTLIER_FRACTION, 0, relative), 1), direction


def fit_study_quality(effects: Floats, variances: Floats) -> StudyQuality:
    """From genes × studies. Studies of indistinguishable quality get loading 1 and no extra variance."""
    model = _ConsensusModel(effects, variances)
    for _ in range(SWEEP_COUNT):
        fit = model.sweep_studies(update_loadings=True)
        model.loading = np.clip(model.loading / (_get_second_largest(np.abs(model.loading)) or 1), -1, 1)
    fit = model.sweep_studies(update_loadings=False)
    model.loading, direction = _choose_loadings(fit.slope, fit.slope_error)
    fit = model.sweep_studies(update_loadings=False)
    loading, residual = model.loading, model.residual_variance
    is_fitted = (loading > 0) & np.isfinite(fit.slope)
    # What all studies share is left to the random-effects model, which estimates it for each gene.
    common = (residual[is_fitted] / loading[is_fitted] ** 2).min() if is_fitted.any() else 0
    extra = residual - common * loading**2
    is_significant = extra > 2 * MIN_Z * fit.residual_variance_error
    return StudyQuality(
        loading, np.where(is_significant, extra, 0), fit.replication, fit.correlation, direction
    )
