"""Which of a cohort's genes each set holds."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from cohortrank.compute.arrays import Array


def membership(sets: Mapping[str, Sequence[str]], genes: Array) -> sparse.csr_array:
    """Sets × genes, 1 for a member. Members must be spelled as in `genes`; see `lists.match_sets`."""
    listed = pd.Index([gene for members in sets.values() for gene in members], dtype="str")
    columns = pd.Index(genes, dtype="str").get_indexer(listed)
    rows = np.repeat(np.arange(len(sets)), [len(members) for members in sets.values()])
    found = columns >= 0
    members = sparse.csr_array((found[found], (rows[found], columns[found])), (len(sets), len(genes)))
    return members.astype(np.float32)
