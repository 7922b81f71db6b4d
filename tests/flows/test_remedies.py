"""An analysis that offers an import option must say how to apply it."""

import numpy as np
import pandas as pd
import pytest

import cohortrank
from cohortrank import InputError


def build_table():
    values = np.random.default_rng(0).normal(8, 1, (200, 6))
    return pd.DataFrame(values, [f"G{index}" for index in range(200)], [f"S{index}" for index in range(6)])


def test_refusal_gives_the_import_command_and_it_works(tmp_path):
    path = tmp_path / "values.xlsx"
    with pd.ExcelWriter(path) as workbook:
        build_table().to_excel(workbook, sheet_name="first")
        build_table().to_excel(workbook, sheet_name="second")
    with pytest.raises(InputError, match="cohortrank import COHORT STORE --sheet VALUE, then analyse STORE"):
        cohortrank.audit(path, quiet=True)
    with pytest.raises(InputError, match=r"^(?!.*analyse STORE).*`sheet`"):
        cohortrank.import_cohort(path, tmp_path / "store.zarr")
    cohortrank.import_cohort(path, tmp_path / "store.zarr", sheet="second")
    assert "6 samples" in cohortrank.audit(tmp_path / "store.zarr", quiet=True).attrs["summary"][0]


def test_note_gives_the_import_command():
    counts = np.exp2(build_table()).round()
    counts.iloc[:20] = np.random.default_rng(0).poisson(0.5, (20, 6))
    notes = cohortrank.audit(counts, scale="counts", quiet=True).attrs["notes"]
    (note,) = [note for note in notes if "`min_count`" in note]
    assert "cohortrank import COHORT STORE --min-count VALUE" in note
