"""Options of `classify`."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from cohortrank.compute.prediction.recipes import BasicName, ClassifierName
from cohortrank.flows.options.base import (
    Column,
    Conditions,
    Count,
    Positive,
    Probability,
    Repeats,
    Several,
    check_repeats,
    scheme_name,
)
from cohortrank.flows.options.subjects import SubjectOptions

SELECTION_OPTIONS = {
    "alpha": ("significance",),
    "fold_change": ("significance",),
    "genes": ("top", "pairs", "rfe"),
    "gene_error": ("misclassification",),
}


class ClassifyOptions(SubjectOptions):
    """Predict the classes of samples, and estimate honestly how often that is right."""

    kind = "classify"

    by: Column
    """Sample column that holds the classes."""
    classes: Several[str] = ()
    """The classes to tell apart. Default: all of them."""
    classifier: Several[ClassifierName] = ()
    """Repeat it to compare several. Default: the basic ones that suit the design."""
    cv: Annotated[str, AfterValidator(scheme_name)] | None = None
    """loo, a number of folds, or 632 for the 0.632+ bootstrap. Default: loo, or 10 above 500 patients."""
    repeats: Repeats | None = None
    """Rounds of K-fold cross-validation (default 1), or bootstrap resamples (default 100)."""
    test: Conditions = ()
    """Set aside the samples with COLUMN=VALUE, and predict them from the rest. They need no class."""
    permutations: Annotated[int, Field(ge=0, le=1_000_000)] = 0
    """Relabellings behind the p-value of each error. Each repeats the whole cross-validation."""
    pair: Column | None = None
    """Sample column of pairs with one sample of each class: predict which is which."""
    select: Literal["significance", "top", "misclassification", "pairs", "rfe", "all"] = "significance"
    """How each fold chooses its genes. pam and tsp choose their own."""
    alpha: Annotated[Several[Probability], Field(min_length=1)] = (0.001,)
    """For significance: the p-value a gene must fall below. Repeat it, and each fold tunes it."""
    fold_change: Annotated[float, Field(ge=1, le=1e6)] = 1.0
    """For significance: the least ratio between the geometric means of two classes."""
    genes: Several[Count] = ()
    """For top, pairs and rfe: genes to keep (default 50, 50 and 10). Repeat it, and each fold tunes it."""
    gene_error: Probability = 0.2
    """For misclassification: the error that a gene alone must stay below."""
    variance: Literal["random", "random-once", "pooled"] = "random"
    """The random variance model fitted in each fold, or once as in BRB-ArrayTools; or ordinary tests."""
    cost: Annotated[Several[Positive], Field(min_length=1)] = (1.0,)
    """For svm: the cost of a margin violation. Repeat it, and each fold tunes it."""
    kernel: Literal["linear", "radial"] = "linear"
    """For svm."""
    priors: Literal["equal", "proportional"] = "equal"
    """For bayes-ccp: the prior probabilities of the classes."""
    threshold: Annotated[float, Field(ge=0, le=1e6)] | None = None
    """For pam: the shrinkage. Default: each fold tunes it."""
    tsp_pairs: Annotated[int, Field(ge=1, le=500)] = 5
    """For tsp: the pairs of genes that vote."""
    node: BasicName = "ccp"
    """For tree: the classifier at each branching."""
    prevalence: Several[Probability] = ()
    """Each class's share of the population, in class order, for the predictive values; the last may be left
    out. Default: as in training."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, methods in SELECTION_OPTIONS.items():
            if getattr(self, name) != type(self).model_fields[name].default and self.select not in methods:
                raise ValueError(
                    f"--{name.replace('_', '-')} is for {' or '.join(methods)} only. Set --select."
                )
        if self.select == "pairs" and any(size % 2 for size in self.genes):
            raise ValueError("pairs come two genes at a time. Give --genes an even number.")
        check_repeats(self.cv, self.repeats)
        if self.pair and "bayes-ccp" in self.classifier:
            raise ValueError("bayes-ccp does not suit paired samples. Use ccp.")
        if self.pair and self.patient:
            raise ValueError("each pair is already kept in one fold. Give --pair or --patient, not both.")
        return self
