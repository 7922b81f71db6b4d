"""The options that analyses of several labelled studies share."""

from typing import ClassVar, Literal, Self

from pydantic import model_validator

from cohortrank.flows.options.base import (
    Column,
    Count,
    Folds,
    Repeats,
    Several,
    check_repeats,
)
from cohortrank.flows.options.subjects import SubjectOptions

IntegrationName = Literal["auto", "none", "mrs", "qd", "zscore", "combat", "fep"]


class AcrossStudiesOptions(SubjectOptions):
    by: Column
    """Sample column that holds the classes, under the same labels in every cohort."""
    classes: Several[str] = ()
    """The classes to tell apart, two or more. Default: all of them."""
    patient: Column | None = None
    """Sample column whose equal values, in any cohorts, never straddle a split. Default: within each cohort,
    the subjects that the sample table shows. Copies of a specimen are found in any case."""
    min_studies: Count = 2
    """Leave out genes that fewer cohorts measure."""
    cv: Folds = "10"
    """loo, or a number of folds."""
    repeats: Repeats | None = None
    """Rounds of K-fold cross-validation, each with new folds. Default: 10 in crossplatform and 3 in
    signature, and a third of that above 500 samples, where rounds differ little."""

    usual_repeats: ClassVar[int]

    @model_validator(mode="after")
    def _repeats_need_folds(self) -> Self:
        check_repeats(self.cv, self.repeats)
        return self
