"""Options of `meta`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from cohortrank.flows.options.base import (
    Column,
    Count,
    InputFile,
    Probability,
    Several,
    TwoClasses,
)
from cohortrank.flows.options.outcome import OutcomeOptions
from cohortrank.flows.options.subjects import SubjectOptions


class MetaOptions(OutcomeOptions, SubjectOptions):
    """Combine each gene's evidence over studies, or aggregate rankings that you bring."""

    kind = "meta"
    cohorts_taken = "any number"

    by: Column | None = None
    """Sample column that holds the classes, under the same labels in every cohort. Pools Hedges' g."""
    classes: TwoClasses = ()
    """Test A against B: a positive effect means higher in A. Default: the classes in sorted order."""
    hazard_per: Literal["sd", "doubling"] = "sd"
    """The unit of a hazard ratio. Standard deviations within study carry over between platforms."""
    method: Literal["weighted", "reml", "dl", "fixed", "fisher", "stouffer", "rhodes", "rra"] = "weighted"
    """Where p, q and the row order come from: random effects with studies weighted by quality, plain random
    effects (reml, dl), fixed effects, combined p-values (fisher, stouffer, rhodes) or rank aggregation."""
    inference: Literal["moderated", "hartung-knapp", "wald"] = "moderated"
    """The test of a random-effects estimate. The moderated one learns from all genes how much studies differ.
    With few studies, Hartung and Knapp's calls almost nothing and Wald's calls too much. Without
    --method, these two use reml."""
    min_studies: Count = 2
    """Leave out genes that fewer studies measure."""
    fdr: Probability = 0.05
    """Genes are selected at this false discovery rate."""
    permutations: Annotated[int, Field(ge=1, le=10_000_000)] = 10_000
    """For rhodes: relabellings within each study."""
    draws: Annotated[int, Field(ge=1, le=100_000_000)] = 100_000
    """For rhodes: random combinations of one gene from each study."""
    keep_copies: bool = False
    """Skip the search for specimens and subjects that cohorts share, and so count them in each."""
    forest: Annotated[int, Field(ge=1, le=200)] = 25
    """Leading genes to show study by study, and to refit without each study."""
    signature: InputFile | None = None
    """A gene list, such as the selected.txt of `signature`, to compare with the genes that have p ≤ 0.01."""
    ranking: Several[InputFile] = ()
    """A list of genes, best first, to aggregate in place of cohorts. Give two or more."""
    sort_by: Several[str] = ()
    """Sort each --ranking table by this column. Repeat it if the tables name that column differently."""
    sort_order: Literal["auto", "ascending", "descending", "absolute"] = "auto"
    """Which end of --sort-by is best. auto: ascending for p-values, q-values and ranks, otherwise descending.
    absolute: the largest absolute value."""
    universe: Annotated[int, Field(ge=1, le=10_000_000)] | None = None
    """The rankings are only the tops of lists of this many genes. Default: each ranking is complete."""

    @model_validator(mode="before")
    @classmethod
    def _infer_method(cls, raw_options: Any) -> Any:
        """The Wald and Hartung-Knapp tests are metafor's, so they select its model."""
        if isinstance(raw_options, dict) and raw_options.get("inference", "moderated") != "moderated":
            return {"method": "reml"} | raw_options
        return raw_options

    @model_validator(mode="after")
    def _one_question(self) -> Self:
        survival = bool(self.time or self.event)
        if bool(self.by) + survival + bool(self.ranking) != 1:
            raise ValueError("give --by, or --time with --event, or --ranking files; and only one of these.")
        if len(self.ranking) == 1:
            raise ValueError("one ranking has nothing to be combined with. Repeat --ranking.")
        if self.ranking and self.method not in ("rra", "reml", "weighted"):
            raise ValueError("rankings hold no effects or p-values, so their only method is rra.")
        if self.sort_by and not self.ranking:
            raise ValueError("--sort-by sorts --ranking tables. Give those, or leave it out.")
        if self.sort_order != "auto" and not self.sort_by:
            raise ValueError("--sort-order needs --sort-by.")
        if self.method == "weighted" and self.inference != "moderated":
            raise ValueError(f"--inference {self.inference} needs --method reml or dl.")
        if survival and self.method == "rhodes":
            raise ValueError("rhodes compares two classes. Give --by, or choose another method.")
        return self
