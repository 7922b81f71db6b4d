"""Reading `--block`: as levels, or as a continuous covariate."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.flows.cohort import Cohort
from cohortrank.storage.annotations import SUBJECT_WORDS, as_numbers, split_words

MAX_DISCRETE_VALUE_COUNT = 5
"""So few values cost little as levels, which assume no linear effect."""
MIN_SINGLETON_FRACTION = 0.2
_QUANTITY_WORDS = frozenset(
    {
        *("age", "bmi", "weight", "height", "size", "rin", "pmi", "ph", "purity", "depth", "reads"),
        *("percent", "pct", "fraction", "proportion", "score", "concentration", "duration"),
    }
)
_CODE_WORDS = SUBJECT_WORDS | {
    *("batch", "block", "plate", "chip", "slide", "array", "sentrix", "run", "lane", "flowcell", "date"),
    *("pair", "litter", "family", "cage", "site", "centre", "center", "study", "replicate", "id", "code"),
}


@dataclass(frozen=True, eq=False)
class Block:
    """What `--block` adjusts for, for each sample."""

    name: str | None
    levels: Ints
    """All 0 without a block, and for a covariate."""
    covariate: Floats | None = None
    """Samples × 1."""
    note: str = ""


def read_block(cohort: Cohort, name: str | None) -> Block:
    """Every sample must have a value in the column `name`."""
    single_level = np.zeros(cohort.shape[1], np.intp)
    if not name:
        return Block(None, single_level)
    levels, numbers = pd.factorize(cohort.labels(name), sort=True)[0], as_numbers(cohort.column(name))
    if numbers.notna().all() and is_continuous(name, numbers.to_numpy()):
        note = f"The block {name} is a continuous quantity, so it was fitted as a linear covariate."
        return Block(name, single_level, numbers.to_numpy(float)[:, None], note)
    return Block(name, levels, note=f"The block {name} was fitted as {levels.max() + 1:,} levels.")


def is_continuous(name: str, numbers: Floats) -> bool:
    """Whether a numeric column measures a quantity, as opposed to coding batches or pairs."""
    values, counts = np.unique(numbers, return_counts=True)
    is_integer = bool((values == values.round()).all())
    if len(values) <= MAX_DISCRETE_VALUE_COUNT and (is_integer or counts.min() > 1):
        return False
    words = set(split_words(name))
    if words & (_QUANTITY_WORDS | _CODE_WORDS):
        return bool(words & _QUANTITY_WORDS) and not words & {"group", "id", "code"}
    is_enumeration = is_integer and values[0] in (0, 1) and np.ptp(values) == len(values) - 1
    if is_enumeration and counts.max() > 1:
        return False
    return not is_integer or bool(np.mean(counts == 1) >= MIN_SINGLETON_FRACTION)
