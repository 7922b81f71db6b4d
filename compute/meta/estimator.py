"""The pooled estimate of each gene under a chosen model, test and study weighting."""

from dataclasses import dataclass, replace

import numpy as np

from cohortrank.compute.arrays import Floats
from cohortrank.compute.integration.moments import ratio
from cohortrank.compute.meta.moderation import Heterogeneity, Posterior, fit_heterogeneity, posterior
from cohortrank.compute.meta.pooling import Model, Pooled, pool
from cohortrank.compute.meta.quality import StudyQuality


@dataclass(frozen=True, eq=False)
class Estimate:
    effect: Floats
    """The mean of the studies' effects under `weights`."""
    standard_error: Floats
    weights: Floats
    """Genes × studies. A row sums to 1, with NaN where a study lacks the gene."""
    unweighted: Pooled
    """The fit that ignores study quality, which describes the heterogeneity."""
    test: Pooled | Posterior
    """On the scale of the consensus effect."""
    mean_loading: Floats
    """Converts that scale to the scale of `effect`."""

    def compute_interval(self) -> tuple[Floats, Floats]:
        """At 95% confidence."""
        low, high = self.test.interval()
        return low * self.mean_loading, high * self.mean_loading


@dataclass(frozen=True, eq=False)
class Estimator:
    model: Model
    small_sample: bool = False
    quality: StudyQuality | None = None
    prior: Heterogeneity | None = None

    def _rescale_effects(self, effects: Floats, variances: Floats) -> tuple[Floats, Floats]:
        return (
            (effects, variances) if self.quality is None else self.quality.rescale_effects(effects, variances)
        )

    def fit_prior(self, effects: Floats, variances: Floats) -> Estimator:
        """This estimator with the moderated test, whose prior is fitted to all genes."""
        return replace(self, prior=fit_heterogeneity(*self._rescale_effects(effects, variances)))

    def fit_genes(self, effects: Floats, variances: Floats) -> Estimate:
        unweighted = pool(effects, variances, self.model, self.small_sample)
        rescaled = self._rescale_effects(effects, variances)
        fit = unweighted if self.quality is None else pool(*rescaled, self.model, self.small_sample)
        loading = 1.0 if self.quality is None else self.quality.loading
        weights: Floats = 1 / (rescaled[1] + np.nan_to_num(fit.tau2)[:, None]) / loading
        weights = np.where(np.isnan(effects), np.nan, np.nan_to_num(weights))
        weights = ratio(weights, np.nansum(weights, axis=1, keepdims=True))
        # Without this factor, a gene that only weak studies measure would exceed all its observed effects.
        mean_loading = np.nansum(weights * loading, axis=1)
        test = fit if self.prior is None else posterior(*rescaled, self.prior)
        return Estimate(
            fit.effect * mean_loading,
            fit.standard_error * mean_loading,
            weights,
            unweighted,
            test,
            mean_loading,
        )


def leave_one_out(effects: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Each gene without each study in turn. The rows run over studies within genes."""
    studies = effects.shape[1]
    without = np.where(np.eye(studies, dtype=bool), np.nan, effects[:, None, :]).reshape(-1, studies)
    return without, variances.repeat(studies, axis=0)
