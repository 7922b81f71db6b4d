"""Options of `rank`."""

import warnings
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cohortrank.flows.options.base import (
    Column,
    Count,
    Genes,
    InputFile,
    Probability,
    Several,
    TwoClasses,
)
from cohortrank.flows.options.subjects import SubjectOptions

# The option hides only a deprecated method of pydantic's.
warnings.filterwarnings("ignore", 'Field name "validate" in "RankOptions"')


class RankOptions(SubjectOptions):
    """Rank every gene by how well it belongs with the known members of a pathway."""

    kind = "rank"
    cohorts_taken = "one or more"

    guide: Genes
    """The known members: a file of genes or sets. In Python and study files, also the genes themselves."""
    set: Several[str] = ()
    """Rank only this set of the guide file. Repeat it for several. Default: every set."""
    objective: Literal["auto", "classic", "subspace", "concordant", "neighbour"] = "auto"
    """What belonging means. auto blends the other four to suit each set; classic is the paper's method."""
    bootstraps: Annotated[int, Field(ge=10, le=2000)] = 100
    """Resamplings of the genes."""
    top: Count | Literal["all"] | None = None
    """Genes of each set to list in the tables, or all. Default: all for up to 5 sets, otherwise 200."""
    fdr: Probability = 0.05
    """New genes are selected at this false discovery rate, in sets that beat random sets."""
    shortlist: Count | None = None
    """Select only among this many best genes. Default: no limit, and top_frequency counts the best 100."""
    coverage: Probability | None = None
    """The fraction of the pathway's members that the guide holds, if known. Adds member_fraction."""
    min_guides: Annotated[int, Field(ge=3)] = 5
    """Guide genes that a cohort must measure for a set to be ranked in it."""
    ridge: Annotated[float, Field(ge=0, le=1e6)] = 1.0
    """Added to the background scatter, in units of its mean eigenvalue. 0 overfits unless guides are many."""
    norm: Annotated[int, Field(ge=1, le=2)] = 2
    """For classic: 2 sums squared participations; 1 sums absolute ones, which resists outlying guides."""
    random_sets: Annotated[int, Field(ge=0, le=100_000)] = 199
    """Random sets behind each coherence p-value; 0 skips the test."""
    against: Column | None = None
    """Sample column, a class or a time, to plot the pathway's activity against. Default: that of --by."""
    by: Column | None = None
    """Sample column of conditions: also rank within each, and test which genes' participation differs."""
    classes: TwoClasses = ()
    """The two conditions to compare. Default: all that have five samples or more."""
    permutations: Annotated[int, Field(ge=1, le=1_000_000)] = 2000
    """Relabellings of the conditions."""
    validate: bool = False  # type: ignore[assignment]
    """Hide a third of each guide set in turn, and compare how well this and simpler methods find it."""
    network: InputFile | None = None
    """For --validate: a table of linked genes, which adds GeneRank to the comparison."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.norm == 1 and self.objective != "classic":
            raise ValueError("--norm 1 belongs to the classic objective. Add --objective classic.")
        if self.classes and not self.by:
            raise ValueError("--classes needs the column that holds them. Add --by.")
        if (self.patient or self.independent) and not self.by:
            raise ValueError("--patient and --independent apply to the test between conditions. Add --by.")
        if self.network and not self.validate:
            raise ValueError("the network is used only to compare with GeneRank. Add --validate.")
        return self
