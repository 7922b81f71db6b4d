"""Options of `compare`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cohortrank.flows.options.base import Column, Conditions
from cohortrank.flows.options.genewise import ClassOptions, GeneTestOptions


class CompareOptions(ClassOptions, GeneTestOptions):
    """Find the genes that differ between classes of samples."""

    kind = "compare"

    by: Column | None = None
    """Sample column that holds the classes. Required, unless --red-green is given."""
    variance: Literal["random", "pooled", "welch"] = "random"
    """Each gene's variance: moderated by the random variance model, its own, or its own in each class."""
    red_green: bool = False
    """Compare the two channels of two-colour arrays, in place of classes. --pair names replicate arrays."""
    swapped: Conditions = ()
    """With --red-green: COLUMN=VALUE of the arrays whose dyes were swapped."""
    fold_change: Annotated[float, Field(ge=1)] = 1
    """Select only genes that change at least this many times over."""

    @model_validator(mode="after")
    def _one_comparison(self) -> Self:
        if bool(self.by) == self.red_green:
            raise ValueError("give --by, the sample column that holds the classes, or else --red-green.")
        if (self.red_green and (self.classes or self.block)) or (self.swapped and not self.red_green):
            raise ValueError(
                "--swapped goes with --red-green, and --classes and --block go with --by. "
                "For --by, dye swaps are oriented on import: see cohortrank import --dye-swaps."
            )
        if self.variance == "welch" and (self.pair or self.block or self.red_green):
            raise ValueError(
                "Welch's test is for unpaired, unblocked classes. Use --variance random or pooled."
            )
        return self
