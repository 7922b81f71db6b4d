"""Options of `signature`."""

from typing import Literal

from cohortrank.flows.options.across import AcrossStudiesOptions
from cohortrank.flows.options.base import Count


class SignatureOptions(AcrossStudiesOptions):
    """Find a small set of genes that tells the classes apart, in all studies together and in each alone."""

    kind = "signature"
    cohorts_taken = "one or more"
    usual_repeats = 3

    integration: Literal["auto", "none", "mrs", "qd", "zscore", "combat"] = "auto"
    """How the platforms are put on one scale."""
    genes: Count | None = None
    """Genes in each signature. Default: the smallest power of two that does about as well as the best."""
