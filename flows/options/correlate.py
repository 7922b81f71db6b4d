"""Options of `correlate`."""

from typing import Literal

from cohortrank.flows.options.base import Column
from cohortrank.flows.options.genewise import GeneTestOptions


class CorrelateOptions(GeneTestOptions):
    """Find the genes that rise or fall with a numeric trait."""

    kind = "correlate"

    trait: Column
    """Numeric sample column."""
    method: Literal["pearson", "spearman"] = "pearson"
    """Correlate the values, or their ranks."""
    block: Column | None = None
    """Sample column to adjust for, as levels (a batch) or as a covariate (a quantity, such as age)."""
