"""From the options of `classify` to the samples, folds and classifiers that it runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.prediction.folds import Scheme
from cohortrank.compute.prediction.recipes import Settings, basic_classifiers
from cohortrank.compute.prediction.selection import GeneRule
from cohortrank.compute.prediction.validation import Trial
from cohortrank.flows.classes import select_classes
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.duplicates import Duplicate
from cohortrank.flows.options.classify import ClassifyOptions
from cohortrank.flows.prediction.patients import whole_pairs, with_copies_joined
from cohortrank.flows.subjects import find_subjects
from cohortrank.flows.wording import counted
from cohortrank.storage.annotations import label_key
from cohortrank.storage.errors import InputError

MOST_PATIENTS_LEFT_OUT_SINGLY = 500
MOST_FOLD_CELLS = 200_000_000
MOST_CLASSES = 100
DEFAULT_SIZES = {"rfe": 10}


@dataclass(frozen=True, eq=False)
class Part:
    """The training samples, or the test samples."""

    cohort: Cohort
    labels: Ints
    """-1 for a test sample of no known class."""
    patients: Ints


@dataclass(frozen=True, eq=False)
class Plan:
    options: ClassifyOptions
    classes: tuple[str, ...]
    training: Part
    test: Part | None
    trial: Trial
    prevalence: Floats
    notes: list[str]


def plan(cohorts: Sequence[Cohort], options: ClassifyOptions) -> Plan:
    (cohort,) = cohorts
    subjects = find_subjects(
        cohort.samples,
        options.pair or options.patient,
        independent=options.independent and not options.pair,
        outcomes=[options.by],
        cohort_name=cohort.name,
    )
    subject_codes, source = pd.Series(subjects.codes, cohort.samples.index), subjects.source
    rest, aside, notes = _set_aside(cohort, options.test, subjects.codes)
    classes = select_classes(rest, options.by, options.classes)
    names, notes = classes.names, [*notes, *classes.notes()]
    if len(names) > (2 if options.pair else MOST_CLASSES):
        raise InputError(
            f"{cohort.name}: column {options.by!r} holds {len(names)} classes, too many"
            f"{' for pairs' * bool(options.pair)}. Name two with --classes."
        )
    training = _part(classes.cohort, classes.codes, subject_codes, options, notes)
    for code, name in enumerate(names):
        if len(set(training.patients[training.labels == code])) < 2 or len(set(training.patients)) < 3:
            raise InputError(
                f"{cohort.name}: by {source}, class {name!r} comes from too few patients to "
                "cross-validate. Name other classes with --classes, or another column with --patient."
            )
    test = _test_part(aside, names, subject_codes, options, notes) if aside else None
    patients = len(set(training.patients))
    groups = training.patients if patients < len(training.labels) else None
    if groups is not None and not options.pair:
        notes.append(
            f"Samples of one {subjects.noun} share a fold: {counted(patients, subjects.noun)}, by {source}."
        )
    if groups is None and options.patient:
        notes.append(
            f"No value of {subjects.column!r} repeats, so every sample counted as a patient of its own."
        )
    cohort.check_fold_change(options.fold_change)
    chosen = tuple(dict.fromkeys(options.classifier)) or basic_classifiers(len(names), bool(options.pair))
    trial = Trial(training.labels, len(names), groups, _scheme(options, training), chosen, _settings(options))
    return Plan(options, names, training, test, trial, _prevalence(options, names, training.labels), notes)


def keeping_together(plan: Plan, copies: Sequence[Duplicate]) -> Plan:
    """A training sample must not be predicted from its own copy, whatever the annotations say."""
    patients = with_copies_joined(plan.training.patients, copies)
    if plan.options.pair or patients.max() == plan.training.patients.max():
        return plan
    training, names = replace(plan.training, patients=patients), plan.training.cohort.samples.index
    if patients.max() < 2:
        raise InputError(f"{training.cohort.name}: the samples are copies of one or two. Use other samples.")
    example = f"{names[copies[0].sample]} and {names[copies[0].other_sample]}"
    note = f"Copies of one sample share a fold: {counted(len(copies), 'pair')}, such as {example}."
    trial = replace(plan.trial, groups=patients, scheme=_scheme(plan.options, training))
    return replace(plan, training=training, trial=trial, notes=[*plan.notes, note])


def without_training_samples(planned: Plan, copies: Ints) -> Plan:
    cohort = planned.training.cohort
    options = planned.options.model_copy(update={"test": (), "classes": planned.classes})
    try:
        return plan([cohort.take(np.delete(np.arange(cohort.shape[1]), copies))], options)
    except InputError:
        raise InputError(
            f"{cohort.name}: {counted(len(copies), 'training sample')} have copies in the test set, and too "
            "few are left without them. Choose a test set of other samples."
        ) from None


def _set_aside(
    cohort: Cohort, test: Sequence[str], patients: Ints
) -> tuple[Cohort, Cohort | None, list[str]]:
    if not test:
        return cohort, None, []
    aside = cohort.where(test)
    tested = cohort.samples.index.isin(aside.samples.index)
    related = np.isin(patients, patients[tested])
    if related.all():
        raise InputError(
            f"{cohort.name}: the test samples and their patients leave none to train on. Change --test."
        )
    shared = int(related.sum() - tested.sum())
    note = f"Left out of training: {counted(shared, 'sample')} whose subject is also in the test set."
    return cohort.take(~related), aside, [note] if shared else []


def _part(
    cohort: Cohort, labels: Ints, subject_codes: pd.Series, options: ClassifyOptions, notes: list[str]
) -> Part:
    if options.pair:
        kept, said = whole_pairs(cohort, options.pair, labels if (labels >= 0).all() else None)
        cohort, labels = cohort.take(kept), labels[kept]
        notes += said
    return Part(cohort, labels, pd.factorize(subject_codes[cohort.samples.index])[0])


def known_classes(cohort: Cohort, by: str, names: Sequence[str]) -> Ints:
    """Each sample's place in `names`; -1 if it has no class, and -2 if it has another."""
    code_of = {label_key(name): code for code, name in enumerate(names)}
    return np.array([-1 if pd.isna(own) else code_of.get(label_key(own), -2) for own in cohort.labels(by)])


def _test_part(
    cohort: Cohort, names: Sequence[str], subject_codes: pd.Series, options: ClassifyOptions, notes: list[str]
) -> Part:
    labels = known_classes(cohort, options.by, names)
    foreign = labels == -2
    if foreign.all():
        raise InputError(
            f"{cohort.name}: every test sample is of a class that was not trained on. Change --test."
        )
    if foreign.any():
        notes.append(f"Left out of the test set: {counted(foreign.sum(), 'sample')} of another class.")
    return _part(cohort.take(~foreign), labels[~foreign], subject_codes, options, notes)


def _scheme(options: ClassifyOptions, training: Part) -> Scheme:
    patients = len(set(training.patients))
    cv = options.cv or ("loo" if patients <= MOST_PATIENTS_LEFT_OUT_SINGLY else "10")
    if cv == "632":
        scheme = Scheme("bootstrap", options.repeats or 100, 1, options.seed)
    else:
        scheme = Scheme.named(cv, patients, options.repeats or 1, options.seed)
    if scheme.count * scheme.repeats * len(training.labels) > MOST_FOLD_CELLS:
        raise InputError(f"{training.cohort.name}: that is too many folds for so many samples. Try --cv 10.")
    return scheme


def _settings(options: ClassifyOptions) -> Settings:
    """The strictest rule comes first, and so wins a tie."""
    rules = tuple(
        GeneRule(options.select, alpha, options.fold_change, size, options.gene_error, options.variance)
        for alpha in sorted(set(options.alpha))
        for size in sorted(set(options.genes)) or [DEFAULT_SIZES.get(options.select, 50)]
    )
    costs = tuple(sorted(set(options.cost)))
    return Settings(
        rules, costs, options.kernel, options.priors, options.threshold, options.tsp_pairs, options.node
    )


def _prevalence(options: ClassifyOptions, names: Sequence[str], labels: Ints) -> Floats:
    shares = list(options.prevalence)
    if not shares:
        return np.bincount(labels) / len(labels)
    if len(shares) == len(names) - 1:
        shares.append(1 - sum(shares))
    if len(shares) != len(names) or shares[-1] <= 0 or abs(sum(shares) - 1) > 0.011:
        raise InputError(
            f"--prevalence must give shares that add up to 1 for {', '.join(names)}, in that order."
        )
    return np.array([share / sum(shares) for share in shares])
