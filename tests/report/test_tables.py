"""Tables and long scatters, as a page shows them."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

import cohortrank
from cohortrank.report.figures import points
from cohortrank.report.page import render_result
from cohortrank.report.palette import PLAIN

pytestmark = pytest.mark.xdist_group("reports")


@pytest.fixture
def show(folder_of, open_report, tmp_path):
    def shown(table):
        result = cohortrank.open_result(folder_of("integrate"))
        (tmp_path / "report.html").write_text(render_result(result, {"genes": table}), encoding="utf-8")
        return open_report(tmp_path / "report.html")

    return shown


def column(page, number):
    return page.locator(f"tbody td:nth-child({number})").all_text_contents()


def test_numbers_are_rounded_for_reading_and_none_is_lost(show):
    table = {
        "p": [1.234e-300, 0.00012345, 0.5, 0, np.nan],
        "effect": [-2.0001, 12.345, 1234.56, np.inf, 0.012345],
        "count": pd.array([1, 20, None, 16_777_217, 0], "Int64"),
        "called": pd.array([True, False, None, True, True], "boolean"),
    }
    page = show(pd.DataFrame(table))
    assert column(page, 1) == ["1.23e-300", "1.23e-4", "0.500", "0", ""]
    assert column(page, 2) == ["-2.00", "12.3", "1234.6", "∞", "0.0123"]
    assert column(page, 3) == ["1", "20", "", "16777217", "0"]
    assert column(page, 4) == ["true", "false", "", "true", "true"]
    page.click("th >> text=count")
    assert column(page, 3) == ["0", "1", "20", "16777217", ""]


def test_all_of_60000_genes_are_searched_after_a_sort(show):
    page = show(
        pd.DataFrame({"gene": [f"G{number}" for number in range(60_000)], "p": np.arange(60_000)[::-1]})
    )
    page.click("th >> text=p")
    page.fill("input", "g5999")
    assert column(page, 1) == [*(f"G5999{digit}" for digit in range(9, -1, -1)), "G5999"]


def test_a_table_that_is_cut_says_so(show):
    page = show(pd.DataFrame(np.zeros((9000, 300))))
    assert "8,000 of the file's 9,000 rows and 250 of the file's 300 columns" in page.inner_text(".table > p")


def test_a_long_scatter_drops_only_points_that_others_cover():
    x, y = np.random.default_rng(0).standard_t(3, (2, 60_000))
    drawn = points(x, y, np.arange(60_000), "", PLAIN)
    scale = np.array([np.ptp(x), np.ptp(y)])
    gaps, _ = KDTree(np.c_[drawn["x"], drawn["y"]] / scale).query(np.c_[x, y] / scale, p=np.inf)
    assert len(drawn["x"]) < 6000 and gaps.max() < 0.01
    assert (x[drawn["text"].astype(int)] == drawn["x"]).all()
