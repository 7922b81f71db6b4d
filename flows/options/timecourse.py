"""Options of `timecourse`."""

from typing import Literal

from cohortrank.flows.options.base import Column, Count, Several
from cohortrank.flows.options.genewise import GeneTestOptions


class TimecourseOptions(GeneTestOptions):
    """Find the genes that change over time, or whose course differs between classes."""

    kind = "timecourse"

    time: Column
    """Numeric sample column of time points."""
    by: Column | None = None
    """Sample column of classes that each have a course of their own."""
    classes: Several[str] = ()
    """The classes to use. Default: all."""
    test: Literal["between", "within"] = "between"
    """With classes: whether their courses differ, or whether any of them changes over time."""
    block: Column | None = None
    """Sample column to adjust for, as levels (a batch) or as a covariate (a quantity, such as age)."""
    df: Count = 4
    """Degrees of freedom of the natural spline; 1 is a straight line."""
    variance: Literal["random", "pooled"] = "random"
    """Each gene's variance: moderated by the random variance model, or its own."""
