"""Pairs, and copies of one sample, which must stay on one side of a split."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.duplicates import CERTAIN
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.duplicates import Duplicate, find_duplicates
from cohortrank.flows.subjects import group_by_column
from cohortrank.flows.wording import counted
from cohortrank.storage.errors import InputError


def certain_copies(*cohorts: Cohort) -> list[Duplicate]:
    return [pair for pair in find_duplicates(cohorts).pairs if pair.is_certain]


def copies_across(first: Cohort, second: Cohort) -> tuple[Ints, Ints]:
    """Of two parts of one cohort: the second's samples that have a copy in the first, and those copies."""
    found = find_duplicates([first, second], within=False).pairs
    pairs = np.array(
        [(pair.other_sample, pair.sample) for pair in found if not pair.correlation < CERTAIN], np.intp
    )
    return np.unique(pairs.reshape(-1, 2)[:, 0]), np.unique(pairs.reshape(-1, 2)[:, 1])


def with_copies_joined(patients: Ints, copies: Sequence[Duplicate]) -> Ints:
    for copy in copies:
        patients = np.where(patients == patients[copy.other_sample], patients[copy.sample], patients)
    return pd.factorize(patients)[0]


def whole_pairs(cohort: Cohort, column: str, classes: Ints | None = None) -> tuple[Ints, list[str]]:
    """The samples in pairs (of unlike classes, if given), and what a summary must say of the others."""
    pairs = group_by_column(cohort.samples, str(cohort.column(column).name)).codes
    whole = np.bincount(pairs) == 2
    if classes is not None:
        whole &= np.bincount(pairs, classes) == 1
    kept = np.flatnonzero(whole[pairs])
    partner = "exactly one partner" + (" of the other class" if classes is not None else "")
    if not len(kept):
        raise InputError(f"{cohort.name}: no sample has {partner} in column {column!r}. Check --pair.")
    note = f"Left out of {cohort.name}: {counted(len(pairs) - len(kept), 'sample')} without {partner}."
    return kept, [note] * (len(kept) < len(pairs))


def within_pairs(values: Floats, pairs: Ints) -> Floats:
    """Samples × genes about each pair's mean; missing for both if it is for either."""
    order = np.argsort(pairs, kind="stable")
    partners = np.empty_like(order)
    partners[order] = order.reshape(-1, 2)[:, ::-1].ravel()
    return np.asarray((values - values[partners]) / 2)
