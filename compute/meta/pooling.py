"""Fixed- and random-effects estimates, with metafor's definitions."""

from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from cohortrank.compute.arrays import Floats
from cohortrank.compute.jit import compiled

Model = Literal["fixed", "dl", "reml"]
_MODELS = ("fixed", "dl", "reml")


class Pooled(NamedTuple):
    studies: Floats
    effect: Floats
    standard_error: Floats
    df: Floats
    """Of the effect's t test; infinite for a z test."""
    tau2: Floats
    cochran_q: Floats
    i2: Floats

    @property
    def p(self) -> Floats:
        size = -np.abs(self.effect / self.standard_error)
        return np.asarray(
            2 * (special.ndtr(size) if np.isinf(self.df).all() else special.stdtr(self.df, size))
        )

    @property
    def p_heterogeneity(self) -> Floats:
        return np.asarray(
            special.chdtrc(np.where(self.studies > 1, self.studies - 1, np.nan), self.cochran_q)
        )

    def interval(self) -> tuple[Floats, Floats]:
        """At 95% confidence."""
        df, place = np.unique(self.df, return_inverse=True)
        reach = special.stdtrit(np.minimum(df, 1e15), 0.975)[place] * self.standard_error
        return self.effect - reach, self.effect + reach


def pool(effects: Floats, variances: Floats, model: Model, small_sample: bool = False) -> Pooled:
    """`small_sample` asks for Hartung and Knapp's t test, with a variance never below the usual one."""
    studies, effect, variance, scatter, tau2, q, i2 = _pool(effects, variances, _MODELS.index(model))
    if not small_sample:
        return Pooled(studies, effect, np.sqrt(variance), np.full(len(effect), np.inf), tau2, q, i2)
    df = np.where(studies > 1, studies - 1, np.nan)
    return Pooled(studies, effect, np.sqrt(variance * np.fmax(scatter / df, 1)), df, tau2, q, i2)


@compiled
def profile(effects: Floats, variances: Floats, tau2: Floats) -> Floats:
    """The restricted deviance, the mean effect and its standard error, each genes × values of `tau2`."""
    out = np.full((3, len(effects), len(tau2)), np.nan)
    y, v = np.empty(effects.shape[1]), np.empty(effects.shape[1])
    for gene in range(len(effects)):
        count = _measured(effects[gene], variances[gene], y, v)
        for point in range(len(tau2) if count else 0):
            total, _, mean, _ = _weighted(y, v, count, tau2[point])
            out[0, gene, point] = _restricted_deviance(y, v, count, tau2[point])
            out[1, gene, point], out[2, gene, point] = mean, total**-0.5
    return out


@compiled
def _measured(effects: Floats, variances: Floats, y: Floats, v: Floats) -> int:
    """Copy the studies that have the gene to the front of `y` and `v`, and count them."""
    count = 0
    for study in range(len(effects)):
        y[count], v[count] = effects[study], variances[study]
        count += np.isfinite(y[count]) and v[count] > 0
    return count


@compiled
def _weighted(y: Floats, v: Floats, count: int, tau2: float) -> tuple[float, float, float, float]:
    """The sum of weights, of their squares, the weighted mean, and the weighted sum of squares about it."""
    total = squared = mean = scatter = 0.0
    for study in range(count):
        weight = 1 / (v[study] + tau2)
        total += weight
        squared += weight * weight
        mean += weight * y[study]
    mean /= total
    for study in range(count):
        scatter += (y[study] - mean) ** 2 / (v[study] + tau2)
    return total, squared, mean, scatter


@compiled
def _restricted_deviance(y: Floats, v: Floats, count: int, tau2: float) -> float:
    total, _, _, deviance = _weighted(y, v, count, tau2)
    for study in range(count):
        deviance += np.log(v[study] + tau2)
    return float(deviance + np.log(total))


@compiled
def _reml_step(y: Floats, v: Floats, count: int, tau2: float) -> float:
    """Newton's step up the restricted likelihood, or Fisher's where that is not concave enough."""
    total, squared, mean, _ = _weighted(y, v, count, tau2)
    cubed = first = second = third = 0.0
    for study in range(count):
        weight = 1 / (v[study] + tau2)
        pull = weight * (y[study] - mean)
        cubed += weight**3
        first += weight * pull
        second += pull * pull
        third += weight * pull * pull
    expected = squared - 2 * cubed / total + (squared / total) ** 2
    observed = 2 * (third - first * first / total) - expected
    return (second - total + squared / total) / (observed if observed > 0.3 * expected else expected)


@compiled
def _reml(y: Floats, v: Floats, count: int) -> float:
    tau2 = max(0.0, float(y[:count].var() * count / (count - 1) - v[:count].mean()))
    tolerance = 1e-9 * v[:count].min()
    low, high = -1.0, np.inf
    for _ in range(1000):
        step = _reml_step(y, v, count, tau2)
        low, high = (tau2, high) if step > 0 else (low, tau2)
        following = max(0.0, tau2 + step)
        if abs(following - tau2) <= tolerance + 1e-12 * tau2:
            break
        tau2 = following if low < following < high else (max(low, 0.0) + high) / 2
    # The likelihood can have a second, higher peak at zero.
    if following > 0 and _restricted_deviance(y, v, count, 0.0) < _restricted_deviance(
        y, v, count, following
    ):
        return 0.0
    return float(following)


@compiled
def _pool(effects: Floats, variances: Floats, model: int) -> Floats:
    out = np.full((7, len(effects)), np.nan)
    y, v = np.empty(effects.shape[1]), np.empty(effects.shape[1])
    for gene in range(len(effects)):
        out[0, gene] = count = _measured(effects[gene], variances[gene], y, v)
        if not count:
            continue
        total, squared, mean, scatter = _weighted(y, v, count, 0.0)
        if count > 1:
            q, information = scatter, total - squared / total
            tau2 = _reml(y, v, count) if model == 2 else max(0.0, (q - count + 1) / information)
            out[4, gene] = tau2 if model else 0.0
            out[5, gene], out[6, gene] = q, tau2 / (tau2 + (count - 1) / information)
            if model and tau2:
                total, squared, mean, scatter = _weighted(y, v, count, tau2)
        out[1, gene], out[2, gene], out[3, gene] = mean, 1 / total, scatter
    return out
