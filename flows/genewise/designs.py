"""From sample columns to a statistic and the relabellings that respect the design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cohortrank.compute.arrays import Ints
from cohortrank.compute.cox import Ties
from cohortrank.compute.errors import DesignError
from cohortrank.compute.permutation.cox_score import CoxScore
from cohortrank.compute.permutation.linear import LinearStatistic, class_indicators
from cohortrank.compute.permutation.relabellings import Relabellings, Shuffles, SignFlips
from cohortrank.compute.permutation.responses import Differences, OrientedMeans, Response, unchanged
from cohortrank.flows.classes import Classes, select_classes
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.dye_swaps import get_negated_arrays
from cohortrank.flows.genewise.blocks import read_block
from cohortrank.flows.genewise.layout import Term, build_layout
from cohortrank.flows.options.compare import CompareOptions
from cohortrank.flows.options.genewise import AnyOutcomeOptions, ClassOptions
from cohortrank.flows.options.subjects import SubjectOptions
from cohortrank.flows.options.survival import SurvivalOptions
from cohortrank.flows.outcomes import complete_samples, describe_outcomes, read_survival_outcome, trait_values
from cohortrank.flows.subjects import Grouping, group_by_column
from cohortrank.flows.units import (
    check_class_subjects,
    describe_averaging,
    find_cohort_subjects,
    get_first_indices,
    number_cells,
    reduce_classes,
    reduce_survival,
)
from cohortrank.flows.wording import counted, in_words
from cohortrank.storage.errors import listing


@dataclass(frozen=True, eq=False)
class Design:
    cohort: Cohort
    """Only the samples analysed, with the repeated samples of a subject averaged."""
    statistic: LinearStatistic | CoxScore
    relabellings: Relabellings
    outcome: pd.Series
    """What to show beside each sample."""
    finding: str
    """Completes "genes that ...", as in "differ between A and B"."""
    direction: str
    """Completes "a positive statistic means ...". Empty for an F statistic."""
    permuted: str
    """Completes "permutations of ..."."""
    notes: Sequence[str] = ()
    response: Response = unchanged
    classes: Classes | None = None
    adjusted_for: Sequence[str] = ()

    def __post_init__(self) -> None:
        if isinstance(self.statistic, LinearStatistic) and self.statistic.residual_df < 1:
            raise DesignError(
                f"{counted(self.cohort.shape[1], 'sample')} leave no degrees of freedom to estimate variance "
                "in this design. Use more samples or a simpler model."
            )

    def sentences(self) -> list[str]:
        """What every summary says of the design."""
        sentences = [f"A positive statistic means {self.direction}."] if self.direction else []
        if self.relabellings.exhaustive:
            sentences.append(f"There are only {self.relabellings.count:,} relabellings, so all were used.")
        return [*sentences, *self.notes]

    def permutations_in_words(self) -> str:
        count = f"{'all ' if self.relabellings.exhaustive else ''}{self.relabellings.count:,}"
        return f"{count} permutations of {self.permuted}"


def _read_pairs(cohort: Cohort, pair: str | None, subjects: Grouping) -> tuple[Grouping | None, list[str]]:
    """The groups that `--pair` names; None if a subject spans several, which are then dependent."""
    if not pair:
        return None, []
    pairs = group_by_column(cohort.samples, str(cohort.column(pair).name))
    if number_cells(subjects.codes, pairs.codes).max() < subjects.group_count:
        return pairs, []
    return None, [
        f"A {subjects.noun} has several values of {pair}, so {subjects.noun}s took the role of --pair."
    ]


def class_design(cohort: Cohort, options: ClassOptions, permutations: int) -> Design:
    assert options.by
    grouping = options.pair or options.block
    cohort, notes = complete_samples(cohort, [grouping]) if grouping else (cohort, [])
    classes = select_classes(cohort, options.by, options.classes)
    subjects = find_cohort_subjects(classes.cohort, options, [options.by])
    pairs, pair_notes = _read_pairs(classes.cohort, options.pair, subjects)
    notes += [*classes.notes(), *pair_notes]
    if pairs:
        classes, pair_codes, pair_notes = _select_pairs(classes, options.by, pairs, subjects)
        return _build_paired_design(classes, options.by, pair_codes, permutations, [*notes, *pair_notes])
    check_class_subjects(classes, subjects)
    term = Term(options.by, "class", classes.codes, class_indicators(classes.codes))
    layout = build_layout(classes.cohort, term, read_block(classes.cohort, options.block), subjects)
    classes = replace(classes, cohort=layout.cohort, codes=classes.codes[layout.sample_indices])
    notes += layout.notes
    if len(classes.names) == 2 and layout.is_within_subject.all() and layout.covariates is None:
        return _build_paired_design(classes, options.by, layout.strata, permutations, notes)
    sized = [f"{name} ({size:,})" for name, size in zip(classes.names, classes.sizes, strict=True)]
    return Design(
        classes.cohort,
        LinearStatistic(layout.columns, layout.strata, layout.covariates),
        Shuffles(permutations, layout.append_covariates(classes.codes), layout.strata),
        _class_labels(classes, options.by),
        f"differ in {options.by} between {in_words(sized)}{layout.qualifier}",
        f"higher in {classes.names[0]}" if len(sized) == 2 else "",
        layout.describe_permuted("the class labels"),
        notes,
        classes=classes,
        adjusted_for=layout.adjusted_for,
    )


def _class_labels(classes: Classes, by: str) -> pd.Series:
    return pd.Series(np.array(classes.names, object)[classes.codes], classes.cohort.samples.index, name=by)


def _select_pairs(
    classes: Classes, by: str, pairs: Grouping, subjects: Grouping
) -> tuple[Classes, Ints, list[str]]:
    """The complete pairs, each unit's pair, and the summary's sentences on the rest."""
    pair = pairs.column
    if len(classes.names) != 2:
        raise DesignError(
            f"pairs need two classes, but {by!r} has {listing(classes.names)}. "
            f"Choose two with --classes, or use --block {pair}."
        )
    first_indices = get_first_indices(number_cells(subjects.codes, classes.codes))
    members = pd.crosstab(pairs.labels[first_indices], classes.codes[first_indices])
    if (crowded := members.index[(members > 1).any(axis=1)]).size:
        raise DesignError(
            f"in column {pair!r}, {listing(crowded)} has several samples of one class, so it is not a pair. "
            f"Correct the column, or use --block {pair}."
        )
    is_complete = (members == 1).all(axis=1)
    if (pair_count := int(is_complete.sum())) < 2:
        raise DesignError(
            f"column {pair!r} makes {counted(pair_count, 'pair')} of {in_words(classes.names)}, and two are "
            "needed. The two samples of a pair must have the same value there."
        )
    kept = np.flatnonzero(np.isin(pairs.labels, members.index[is_complete]))
    classes = replace(classes, cohort=classes.cohort.take(kept), codes=classes.codes[kept])
    units = reduce_classes(classes, subjects.take(kept))
    incomplete = members.index[~is_complete]
    note = (
        f"Excluded {counted(len(incomplete), 'incomplete pair')} in column {pair!r}: {listing(incomplete)}."
    )
    pair_codes = pd.factorize(units.classes.cohort.labels(str(pair)), sort=True)[0]
    return units.classes, pair_codes, [note, *units.notes] if len(incomplete) else units.notes


def _build_paired_design(
    classes: Classes, by: str, pair_codes: Ints, permutations: int, notes: list[str]
) -> Design:
    pair_count, order = len(pair_codes) // 2, np.lexsort((pair_codes, classes.codes))
    return Design(
        classes.cohort,
        LinearStatistic(np.ones((pair_count, 1)), None),
        SignFlips(permutations, pair_count),
        _class_labels(classes, by),
        f"differ in {by} between {in_words(classes.names)} in {pair_count:,} pairs",
        f"higher in {classes.names[0]}",
        "the labels within pairs",
        notes,
        Differences(order[:pair_count], order[pair_count:]),
        classes,
    )


def red_green_design(cohort: Cohort, options: CompareOptions) -> Design:
    cohort, notes = complete_samples(cohort, [options.pair]) if options.pair else (cohort, [])
    arrays, permutations = cohort.samples.index, options.permutations
    is_negated = get_negated_arrays(cohort)
    is_swapped = arrays.isin(cohort.where(options.swapped).samples.index) if options.swapped else is_negated
    subjects = find_cohort_subjects(cohort, options, [])
    pairs, pair_notes = _read_pairs(cohort, options.pair, subjects)
    subjects = pairs or subjects
    subject, noun = subjects.codes, subjects.noun if subjects.has_repeats else "array"
    notes += [*pair_notes, *describe_averaging(cohort, subjects, subject)[:1]]
    weights = np.eye(subject.max() + 1)[subject] * np.where(is_swapped, -1, 1)[:, None]
    # The share of the dye bias that is left in each subject's mean.
    lean = weights.sum(axis=0) / np.abs(weights).sum(axis=0)
    unbalanced = not np.isclose(lean.sum(), 0)
    estimable = unbalanced and np.ptp(lean) > 0
    if unbalanced and not estimable:
        notes.append("Every subject has the same mix of dyes, so dye bias cannot be told from a difference.")
    return Design(
        cohort,
        LinearStatistic(np.ones((len(lean), 1)), None, lean[:, None] if estimable else None),
        SignFlips(permutations, len(lean)),
        pd.Series(np.where(is_swapped, "swapped", "straight"), arrays, name="dyes"),
        f"differ between the channels in {counted(len(lean), noun)}",
        "higher in the ratio's numerator on arrays that are not swapped",
        "the channels, after fitting the dye bias" if estimable else "the channels",
        notes,
        # --swapped refers to the source's values, so the import's negation is undone first.
        OrientedMeans(weights * np.where(is_negated, -1, 1)[:, None]),
    )


def trait_design(
    cohort: Cohort, options: SubjectOptions, trait: str, block: str | None, permutations: int
) -> Design:
    cohort, notes = complete_samples(cohort, [trait, block] if block else [trait])
    values, subjects = trait_values(cohort, trait), find_cohort_subjects(cohort, options, [trait])
    layout = build_layout(
        cohort, Term(trait, "trait", values, values[:, None]), read_block(cohort, block), subjects
    )
    values = layout.columns[:, 0]
    return Design(
        layout.cohort,
        LinearStatistic(layout.columns, layout.strata, layout.covariates),
        Shuffles(permutations, layout.append_covariates(values), layout.strata),
        pd.Series(values, layout.cohort.samples.index, name=cohort.column(trait).name),
        f"go with {trait} in {counted(len(values), layout.noun)}{layout.qualifier}",
        f"rising with {trait}",
        layout.describe_permuted(trait),
        [*notes, *layout.notes],
        adjusted_for=layout.adjusted_for,
    )


def survival_design(
    cohort: Cohort,
    options: AnyOutcomeOptions | SurvivalOptions,
    covariates: Sequence[str],
    ties: Ties,
    permutations: int,
) -> Design:
    outcome = read_survival_outcome(cohort, options, covariates, ties)
    subjects = find_cohort_subjects(outcome.cohort, options, [options.event])
    outcome = reduce_survival(outcome, subjects)
    cohort, survival, terms = outcome.cohort, outcome.survival, outcome.covariates
    size = counted(cohort.shape[1], subjects.noun if subjects.has_repeats else "sample")
    design = Design(
        cohort,
        CoxScore(survival, terms),
        Shuffles(
            permutations,
            np.column_stack([survival.time, survival.event, *([] if terms is None else [terms])]),
        ),
        pd.Series(survival.time, cohort.samples.index, name=outcome.time_name),
        f"go with {outcome.time_name} in {size} with {counted(int(survival.event.sum()), 'event')}",
        "a higher hazard with higher expression",
        "the outcomes",
        [*describe_outcomes([outcome]), *outcome.notes],
    )
    if not covariates:
        return design
    finding = f"{design.finding}, given {in_words(covariates)}"
    return replace(design, finding=finding, permuted="the outcomes together with their covariates")


def outcome_design(cohort: Cohort, options: AnyOutcomeOptions, permutations: int) -> Design:
    if options.time and options.event:
        # samr and GSA, whose numbers users will compare, treat ties as Breslow does.
        return survival_design(cohort, options, (), "breslow", permutations)
    if options.trait:
        return trait_design(cohort, options, options.trait, options.block, permutations)
    return class_design(cohort, options, permutations)
