import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cohortrank.compute.sorting import average_ranks, descending

SCORES = st.lists(st.floats(width=32), min_size=1, max_size=30).map(lambda own: np.array(own, np.float32))


@given(SCORES)
def test_descending_is_an_order_with_missing_scores_last(scores):
    order = descending(scores)
    assert sorted(order) == [*range(len(scores))]
    np.testing.assert_array_equal(*(np.fmax(own, -np.inf) for own in (scores[order], -np.sort(-scores))))


@given(SCORES)
def test_average_ranks_are_scipys(scores):
    np.testing.assert_array_equal(average_ranks(scores), stats.rankdata(scores, nan_policy="omit"))
