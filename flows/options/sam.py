"""Options of `sam`."""

from typing import Annotated, Literal

from pydantic import Field

from cohortrank.flows.options.genewise import AnyOutcomeOptions, Permutations


class SamOptions(AnyOutcomeOptions):
    """Significance analysis of microarrays, for classes, pairs, a trait or survival."""

    kind = "sam"

    fdr: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """Genes are selected at the smallest delta whose false discovery rate is at most this."""
    fdr_estimate: Literal["median", "90th"] = "90th"
    """Which percentile of the permutations' false calls that rate is held to. The median is
    what samr reports; it bounds the rate in only half of data sets."""
    permutations: Permutations = 1000
    """Relabellings to draw. If no more than this many exist, all are used."""
