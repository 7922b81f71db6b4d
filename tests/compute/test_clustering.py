from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import rand_score
from sklearn.metrics.pairwise import nan_euclidean_distances

from cohortrank.compute.clustering import Method, agreement, cut, overall_indices
from cohortrank.compute.distances import distances

ROWS = np.random.default_rng(0).standard_normal((300, 12)) + 1


@pytest.mark.parametrize("linkage", ["average", "complete", "single", "ward"])
@pytest.mark.parametrize(
    ("distance", "theirs"),
    [("correlation", "correlation"), ("uncentred", "cosine"), ("euclidean", "euclidean")],
)
def test_trees_and_cuts_are_scipys(distance, theirs, linkage):
    power = 2 if linkage == "ward" and distance != "euclidean" else 1
    expected = hierarchy.linkage(pdist(ROWS, theirs) ** (1 / power), linkage)
    tree = Method(distance, linkage).tree(ROWS)
    assert tree == pytest.approx(expected ** [1, 1, power, 1])
    assert rand_score(cut(tree, 5), hierarchy.fcluster(expected, 5, "maxclust")) == 1


def test_distances_use_the_values_that_both_rows_have():
    rows = np.where(np.random.default_rng(1).random(ROWS.shape) < 0.1, np.nan, ROWS)
    assert distances(rows, "correlation") == pytest.approx(
        squareform(1 - pd.DataFrame(rows.T).corr(), checks=False)
    )
    assert distances(rows, "euclidean") == pytest.approx(
        squareform(nan_euclidean_distances(rows), checks=False)
    )


@given(
    st.lists(st.lists(st.sampled_from([0, 1, 2, np.nan]), min_size=4, max_size=4), min_size=3, max_size=15),
    st.sampled_from(["correlation", "uncentred", "euclidean"]),
    st.sampled_from(["average", "complete", "single", "ward"]),
)
def test_ties_and_gaps_still_give_a_tree(rows, distance, linkage):
    tree = Method(distance, linkage).tree(np.array(rows, float))
    assert hierarchy.is_valid_linkage(tree) and hierarchy.is_monotonic(tree)
    assert set(cut(tree, 3)) == {0, 1, 2}


def test_indices_by_counting():
    original, perturbed = np.array([0, 0, 0, 0, 1, 1, 2]), np.array([0, 0, 0, 1, 1, 2, 1])
    found = agreement(original, perturbed)
    assert found.tolist() == [[0.5, 1, 0], [0, 1, 0], [0, 0, 2]]
    kept = [perturbed[a] == perturbed[b] for a, b in combinations(range(7), 2) if original[a] == original[b]]
    assert overall_indices(original, found) == pytest.approx((np.mean(kept), 4))


@pytest.mark.parametrize("distance", ["correlation", "uncentred", "euclidean"])
def test_single_precision_is_close_with_gaps_and_many_columns(distance):
    rng = np.random.default_rng(2)
    rows = np.where(rng.random((20, 5000)) < 0.3, np.nan, rng.normal(8, 1, (20, 5000)))
    assert distances(rows, distance, np.float32) == pytest.approx(distances(rows, distance), rel=1e-3)
