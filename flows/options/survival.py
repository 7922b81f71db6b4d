"""Options of `survival`."""

from cohortrank.flows.options.base import Column, Several
from cohortrank.flows.options.genewise import GeneTestOptions, Ties
from cohortrank.flows.options.outcome import RequiredOutcomeOptions


class SurvivalOptions(RequiredOutcomeOptions, GeneTestOptions):
    """Find the genes that go with survival, by a Cox model for each."""

    kind = "survival"

    covariate: Several[Column] = ()
    """Sample column to adjust for. Repeat it for more."""
    ties: Ties = "efron"
    """How events at the same time are handled."""
