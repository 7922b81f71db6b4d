"""Putting the random variance model on a statistic."""

from dataclasses import replace

from cohortrank.compute.fanout import Partial
from cohortrank.compute.permutation.linear import LinearStatistic
from cohortrank.compute.variance_model import fit_random_variance


def moderated[AnyStatistic](
    statistic: AnyStatistic, measures: Partial
) -> tuple[AnyStatistic, str, list[str]]:
    """The statistic with the fitted prior, a sentence for the methods, and any for the summary."""
    if not isinstance(statistic, LinearStatistic):
        return statistic, "", []
    prior = fit_random_variance(measures["variance"], measures["df"])
    if prior is None:
        note = "The random variance model does not fit these genes, so each gene's own variance was used."
        return statistic, note, [note]
    method = (
        "Variances were moderated by the random variance model of Wright and Simon "
        f"(a = {prior.df / 2:.4g}, b = {2 / (prior.df * prior.variance):.4g})."
    )
    return replace(statistic, prior=prior), method, []
