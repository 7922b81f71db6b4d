"""Options of `crossplatform`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cohortrank.compute.prediction.recipes import ClassifierName
from cohortrank.flows.options.across import AcrossStudiesOptions, IntegrationName
from cohortrank.flows.options.base import Count, InputFile, Positive, Several


class CrossplatformOptions(AcrossStudiesOptions):
    """Train classifiers across studies, and measure how well they transfer to a study they never saw.

    The model is saved for `predict`. To save the joined cohorts as a store, use `integrate`.
    """

    kind = "crossplatform"
    cohorts_taken = "two or more"
    usual_repeats = 10

    integration: Annotated[Several[IntegrationName], Field(min_length=1)] = ("auto",)
    """How the platforms are put on one scale. Repeat it to compare several."""
    classifier: Annotated[Several[ClassifierName], Field(min_length=1)] = ("auto",)
    """Repeat it to compare several."""
    design: Several[Literal["holdout", "pooled", "single", "pairwise"]] = ()
    """Hold out each study, cross-validate all together or each alone, or train on one and test on another.
    Default: all four, but pairwise only for up to ten cohorts."""
    sets: InputFile | None = None
    """Gene sets, for the integration fep."""
    genes: Count | None = None
    """Genes to select in each fold. Default: all for svm, 25 to 400 for auto, 100 for the others."""
    kernel: Literal["linear", "radial"] = "linear"
    """Kernel of the SVM."""
    cost: Annotated[Several[Positive], Field(min_length=1)] = (1.0,)
    """Cost of the SVM. Repeat it to choose by an inner cross-validation."""
    permutations: Annotated[int, Field(ge=0, le=1_000_000)] = 2000
    """Relabellings of a held-out study, for its p-value."""
    cv_permutations: Annotated[int, Field(ge=0, le=1_000_000)] = 0
    """Relabellings for the p-values of pooled and single designs. Each repeats a cross-validation."""

    @model_validator(mode="after")
    def _sets_go_with_fep(self) -> Self:
        if ("fep" in self.integration) != bool(self.sets):
            raise ValueError("--integration fep and --sets go together. Give both, or neither.")
        return self
