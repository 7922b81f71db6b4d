"""Options that the gene-by-gene analyses share."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cohortrank.flows.options.base import Column, Probability, Several
from cohortrank.flows.options.outcome import OutcomeOptions
from cohortrank.flows.options.subjects import SubjectOptions

Permutations = Annotated[int, Field(ge=1, le=100_000_000)]
Ties = Literal["efron", "breslow"]


class GeneTestOptions(SubjectOptions):
    permutations: Permutations = 10_000
    """Relabellings to draw. If no more than this many exist, all are used."""
    select: Literal["proportion", "count", "maxt", "q"] = "proportion"
    """What limits the list of selected genes: the proportion or the count of false discoveries, any false
    discovery (max-T), or Benjamini-Hochberg's q."""
    false_proportion: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The largest proportion of false discoveries allowed; also the limit on q."""
    false_count: Annotated[int, Field(ge=0)] = 10
    """The largest number of false discoveries allowed."""
    confidence: Probability = 0.8
    """The confidence with which a limit on false discoveries holds."""
    alpha: Probability = 0.001
    """The global test counts the genes with a p-value below this."""


class ClassOptions(SubjectOptions):
    by: Column | None = None
    """Sample column that holds the classes."""
    classes: Several[str] = ()
    """The classes to test, as A B: a positive statistic means higher in A. Default: all, in sorted order."""
    pair: Column | None = None
    """Sample column that names each pair. Samples of one subject are paired without it."""
    block: Column | None = None
    """Sample column to adjust for, as levels (a batch) or as a covariate (a quantity, such as age)."""

    @model_validator(mode="after")
    def _one_design(self) -> Self:
        if self.pair and self.block:
            raise ValueError("give --pair or --block, not both: pairs are blocks already.")
        return self


class AnyOutcomeOptions(ClassOptions, OutcomeOptions):
    trait: Column | None = None
    """Numeric sample column to test against, in place of classes."""

    @model_validator(mode="after")
    def _one_outcome(self) -> Self:
        if sum(map(bool, (self.by, self.trait, self.time))) != 1:
            raise ValueError(
                "give one outcome: --by for classes, --trait for a number, or --time with --event."
            )
        if (not self.by and (self.classes or self.pair)) or (self.time and self.block):
            raise ValueError("--classes and --pair go with --by, and --block with --by or --trait.")
        return self
