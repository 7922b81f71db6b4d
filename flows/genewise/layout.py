"""Choosing the units, strata and covariates of a linear model, so that no subject counts twice."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cohortrank.compute.arrays import Array, Bools, Floats, Ints
from cohortrank.compute.errors import DesignError
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.genewise.blocks import Block
from cohortrank.flows.subjects import Grouping
from cohortrank.flows.units import (
    SUBJECT_REMEDY,
    average_rows,
    average_samples,
    describe_averaging,
    get_first_indices,
    number_cells,
)
from cohortrank.flows.wording import counted, in_words

NOMINAL_CORRELATION = 0.25
"""Between samples of one subject. It only ranks the candidate layouts, which are valid at any value."""
MIN_POOLING_GAIN = 1.2
"""Unpaired subjects also inflate the residual variance, so they must add this much information."""


@dataclass(frozen=True, eq=False)
class Term:
    """What is tested, for each sample."""

    name: str
    kind: Literal["class", "trait", "time"]
    values: Array
    """One value or row for each sample. A subject's samples with equal values are averaged."""
    columns: Floats


@dataclass(frozen=True, eq=False)
class Layout:
    """Arrays have one row for each unit: a sample, or the mean of several from one subject."""

    cohort: Cohort
    sample_indices: Ints
    """Each unit's first sample in the original cohort."""
    columns: Floats
    strata: Ints
    """Each stratum has its own mean, and permutations stay within it."""
    covariates: Floats | None
    is_within_subject: Bools
    stratifiers: list[str]
    adjusted_for: list[str]
    noun: str
    """What a unit is called."""
    notes: list[str]

    @property
    def _scope(self) -> str:
        return f" within each {in_words(self.stratifiers)}" if self.stratifiers else ""

    @property
    def qualifier(self) -> str:
        """Completes a finding."""
        others = [name for name in self.adjusted_for if name not in self.stratifiers]
        return self._scope + (f", adjusted for {in_words(others)}" if others else "")

    def describe_permuted(self, outcome: str) -> str:
        """Completes "permutations of ..."."""
        permuted = (
            outcome if self.covariates is None else "the residuals from the covariates (Freedman and Lane)"
        )
        if self.is_within_subject.any() and not self.is_within_subject.all():
            return f"{permuted} within paired subjects, and among the unpaired"
        return permuted + self._scope

    def append_covariates(self, outcomes: Array) -> Array:
        """Covariates are permuted with the outcome, so they distinguish permutations too."""
        return outcomes if self.covariates is None else np.column_stack([outcomes, self.covariates])


@dataclass(frozen=True, eq=False)
class _Candidate:
    kept: Ints
    unit_codes: Ints
    """Of the kept samples."""
    columns: Floats
    strata: Ints
    covariates: Floats | None
    is_within_subject: Bools
    information: float
    """The geometric mean of the information on the tested contrasts; 0 if one cannot be estimated."""


def _build_candidate(
    term: Term, block: Block, subject_codes: Ints, unit_keys: Ints, is_kept: Bools, is_within_subject: Bools
) -> _Candidate:
    """All arrays are by sample. Each subject in `is_within_subject` is a stratum; the rest share blocks."""
    kept = np.flatnonzero(is_kept)
    unit_codes, levels = number_cells(unit_keys[kept]), block.levels[kept]
    first_indices, is_within = get_first_indices(unit_codes), is_within_subject[kept]
    groups = np.where(is_within, subject_codes[kept], -1 - unit_codes)
    covariates = None if block.covariate is None else average_rows(block.covariate[kept], unit_codes)
    if number_cells(groups, levels).max() > number_cells(groups).max():
        # A subject spans blocks, so blocks cannot be strata.
        indicators = (levels[:, None] == np.unique(levels)[1:]).astype(float)
        covariates, levels = average_rows(indicators, unit_codes), np.zeros_like(levels)
    stratum_keys = np.where(is_within, block.levels.max() + 1 + subject_codes[kept], levels)[first_indices]
    strata, is_within = np.unique(stratum_keys, return_inverse=True)[1], is_within[first_indices]
    columns = average_rows(term.columns[kept], unit_codes)

    residuals = columns - average_rows(columns, strata)[strata]
    if covariates is not None:
        centred = covariates - average_rows(covariates, strata)[strata]
        centred = centred[:, np.abs(centred).max(axis=0) > 1e-9 * np.abs(covariates).max(axis=0)]
        residuals -= centred @ np.linalg.lstsq(centred, residuals, rcond=1e-9)[0]
        covariates = covariates if centred.size else None
    weights = np.where(is_within, (1 - NOMINAL_CORRELATION) ** -0.5, 1)
    lengths = np.linalg.svd(residuals * weights[:, None], compute_uv=False)
    is_estimable = np.count_nonzero(lengths > 1e-9 * np.abs(columns).max()) == columns.shape[1]
    information = float(np.exp(2 * np.log(lengths).mean())) if is_estimable else 0.0
    return _Candidate(kept, unit_codes, columns, strata, covariates, is_within, information)


def _select_one_cell_each(term: Term, subjects: Grouping, cell_codes: Ints, is_repeated: Bools) -> Bools:
    """A mask of samples that keeps one cell of each subject: the one whose value is rarest so far."""
    value_codes = np.unique(term.values, axis=0, return_inverse=True)[1].ravel()
    first_indices = get_first_indices(cell_codes)
    counts = Counter(value_codes[first_indices[~is_repeated[first_indices]]].tolist())
    is_kept = ~is_repeated
    # Sorted, so that the choice does not depend on the order of the samples.
    for label in sorted(set(subjects.labels[is_repeated])):
        is_member = subjects.labels == label
        _, rarest = min((counts[code], code) for code in value_codes[is_member].tolist())
        counts[rarest] += 1
        is_kept |= is_member & (value_codes == rarest)
    return is_kept


def _choose_candidate(term: Term, block: Block, subjects: Grouping) -> _Candidate:
    """The most informative of the valid layouts. No expression value enters the choice."""
    subject_codes = subjects.codes
    cell_codes = number_cells(subject_codes, term.values)
    is_repeated = np.bincount(subject_codes[get_first_indices(cell_codes)])[subject_codes] > 1
    everyone = np.ones(len(cell_codes), bool)
    is_kept = (
        everyone if term.kind == "trait" else _select_one_cell_each(term, subjects, cell_codes, is_repeated)
    )
    between = _build_candidate(term, block, subject_codes, subject_codes, is_kept, ~everyone)
    if not is_repeated.any():
        return between
    within = _build_candidate(term, block, subject_codes, cell_codes, is_repeated, is_repeated)
    # Time courses do not pool unpaired subjects, whose classes would differ in level as well as in shape.
    if within.information and term.kind != "time":
        pooled = _build_candidate(term, block, subject_codes, cell_codes, everyone, is_repeated)
        within = pooled if pooled.information >= MIN_POOLING_GAIN * within.information else within
    return within if within.information >= between.information else between


def _describe_candidate(candidate: _Candidate, term: Term, subjects: Grouping) -> list[str]:
    excluded_count = len(subjects.labels) - len(candidate.kept)
    unit_subjects = subjects.codes[candidate.kept][get_first_indices(candidate.unit_codes)]
    within_count = len(set(unit_subjects[candidate.is_within_subject]))
    if not within_count:
        sentence = (
            f"By {subjects.source}, {term.name} varies within some {subjects.noun}s, but comparing between "
            f"them is more informative here. Each kept its rarest value of {term.name}, which left out "
            f"{counted(excluded_count, 'sample')}."
        )
        return [sentence] if excluded_count else []
    sentences = [
        f"By {subjects.source}, {term.name} varies within {counted(within_count, subjects.noun)}, so it was "
        "tested within them; --independent turns that off."
    ]
    if unpaired_count := np.count_nonzero(~candidate.is_within_subject):
        sentences.append(f"The other {unpaired_count:,} were compared with each other in the same model.")
    if excluded_count:
        sentences.append(
            f"Left out: {counted(excluded_count, 'sample')} of {subjects.noun}s in which it does not vary."
        )
    return sentences


def build_layout(cohort: Cohort, term: Term, block: Block, subjects: Grouping) -> Layout:
    candidate = _choose_candidate(term, block, subjects)
    if not candidate.information and block.name:
        raise DesignError(
            f"{term.name!r} is confounded with {block.name!r}: its effect cannot be told from the blocks', "
            "because it does not vary enough within them. Leave out --block, or choose samples that "
            "share blocks."
        )
    if not candidate.information:
        raise DesignError(
            f"by {subjects.source}, too few {subjects.noun}s differ in {term.name!r}. {SUBJECT_REMEDY}"
        )
    kept, is_within = candidate.kept, candidate.is_within_subject
    cohort = cohort.take(kept)
    notes = describe_averaging(
        cohort, subjects.take(kept), candidate.unit_codes, term.name if is_within.any() else ""
    )
    notes += _describe_candidate(candidate, term, subjects)
    subject_names = [subjects.column or subjects.noun] if is_within.any() else []
    block_names = [block.name] if block.name and [block.name] != subject_names else []
    is_stratifier = candidate.covariates is None and block.covariate is None
    if block_names and is_within.all() and candidate.covariates is None:
        notes.append(f"The block {block.name} is constant within each {subjects.noun}, so it needs no term.")
        block_names = []
    elif block_names:
        notes.append(block.note)
    return Layout(
        average_samples(cohort, candidate.unit_codes),
        kept[get_first_indices(candidate.unit_codes)],
        candidate.columns,
        candidate.strata,
        candidate.covariates,
        is_within,
        [*(subject_names if is_within.all() else []), *(block_names if is_stratifier else [])],
        [*subject_names, *block_names],
        subjects.noun if subjects.has_repeats and not is_within.any() else "sample",
        notes,
    )
