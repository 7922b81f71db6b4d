"""Options of `risk`."""

from typing import Annotated

from pydantic import Field

from cohortrank.flows.options.base import Column, Count, Folds, Probability, Several
from cohortrank.flows.options.outcome import RequiredOutcomeOptions
from cohortrank.flows.options.subjects import SubjectOptions


class RiskOptions(RequiredOutcomeOptions, SubjectOptions):
    """Sort patients into risk groups by their expression, and test the groups honestly."""

    kind = "risk"
    cohorts_taken = "one or more"

    covariate: Several[Column] = ()
    """Clinical column to adjust for, and to measure the genes' added value against. Repeat it for several."""
    groups: Annotated[int, Field(ge=2, le=10)] = 2
    """Risk groups, of equal size in training."""
    alpha: Probability = 0.001
    """The p-value that a gene's Cox score test must fall below."""
    genes: Count | None = None
    """Keep this many genes instead, whatever their p-values."""
    components: Annotated[int, Field(ge=1, le=10)] = 2
    """Principal components of the selected genes that enter the Cox model."""
    cv: Folds | None = None
    """loo, or a number of folds. Default: 10. Several cohorts are instead held out in turn."""
    permutations: Annotated[int, Field(ge=0, le=1_000_000)] = 200
    """Permutations behind the log-rank p-values. Each repeats the whole cross-validation."""
