import pickle

import numpy as np
import pandas as pd
import psutil
import pytest

import cohortrank
from cohortrank.compute.coca.space import Rows
from cohortrank.compute.permutation import engine
from cohortrank.flows.rank import loading
from cohortrank.flows.rank.parking import ParkedRows


@pytest.mark.parametrize("samples", [30, 520])
def test_a_streamed_cohort_ranks_as_it_does_in_memory(monkeypatch, samples):
    rng = np.random.default_rng(0)
    genes = rng.permutation(np.concatenate([np.arange(2500), rng.integers(2500, size=400)]))
    values = rng.normal(8, 1, (len(genes), samples)) + (genes < 60)[:, None] * rng.normal(size=samples)
    values[rng.random(values.shape) < 0.02] = np.nan
    values[genes == 100] = 7
    probes, ids = [f"p{row}" for row in range(len(genes))], [f"s{column}" for column in range(samples)]
    symbols = pd.DataFrame({"symbol": [f"G{gene}" if gene % 97 else "" for gene in genes]}, probes)
    cohort = pd.DataFrame(values, probes, ids), pd.DataFrame(index=ids), symbols

    def scores():
        result = cohortrank.rank(
            cohort, guide=[f"G{gene}" for gene in range(30)], bootstraps=20, random_sets=0
        )
        return cohortrank.tables(result)["ranking"].set_index("gene")["score"].sort_index()

    held = scores()
    monkeypatch.setattr(engine, "MOST_BYTES_HELD", 0)
    pd.testing.assert_series_equal(scores(), held, atol=0.02)
    assert "G100" not in held.index and held.nlargest(40).index.str[1:].astype(int).max() < 60


@pytest.mark.parametrize("objective", ["auto", "classic"])
def test_cohorts_parked_on_disk_rank_exactly_as_they_do_in_memory(monkeypatch, objective):
    def cohort(seed):
        rng = np.random.default_rng(seed)
        values = rng.normal(8, 1, (300, 12 + seed)) + (np.arange(300) < 40)[:, None] * rng.normal(
            size=12 + seed
        )
        return pd.DataFrame(values).rename(index="G{}".format, columns=f"s{seed}_{{}}".format)

    def ranking():
        options = {"objective": objective, "bootstraps": 20, "random_sets": 20, "validate": True}
        return cohortrank.rank([cohort(0), cohort(1)], guide=[f"G{gene}" for gene in range(20)], **options)

    held, parked = ranking(), []
    monkeypatch.setattr(loading, "MOST_VALUES_HELD", 0)
    monkeypatch.setattr(
        loading, "ParkedRows", lambda rows: parked.append(rows) or travelled(ParkedRows(rows))
    )
    assert ranking().equals(held) and len(parked) == 2


def travelled(value):
    return pickle.loads(pickle.dumps(value))


def test_any_number_of_parked_cohorts_share_one_open_file():
    rows = Rows(*np.random.default_rng(0).normal(size=(3, 900, 20)).astype(np.float32))
    before = psutil.Process().num_fds()
    parked = [ParkedRows(rows) for _ in range(50)]
    assert psutil.Process().num_fds() < before + 10
    assert all(np.array_equal(own.shapes, rows.shapes) for own in parked)
