import dask.array
import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from cohortrank.storage import spreadsheets
from cohortrank.storage.errors import InputError
from cohortrank.storage.results import read_result, write_result

RESULT = xr.Dataset(
    {
        "score": (
            ("gene", "set"),
            dask.array.from_array(np.array([[0.0, np.nan, 1]] * 2), chunks=(1, (1, 2))),
        ),
        "guide": ("gene", [False, False]),
        "note": ("gene", ["é", ""]),
        "none": ("nothing", np.array([], object)),
        "count": ((), 0),
    },
    {"gene": ["SEPT2", "MARCH1"]},
    {"options": {"seed": 0, "where": []}, "summary": ["Done."]},
)
TABLE = pd.DataFrame(
    {
        "gene": ["SEPT2", "=HYPERLINK(1)", "-2+3", 'a\t"b" <&>', "-1.5", None],
        "t": [-1.23456789012, np.nan, np.inf, 1e-300, 0, 1],
        "rank": pd.array([1, -2, None, 4, 5, 6], "Int64"),
        "@guide": [True, False] * 3,
    }
)


def test_a_result_reads_back_here_and_with_plain_xarray(tmp_path):
    write_result(tmp_path, RESULT, {}, {})
    for found in (
        read_result(tmp_path),
        read_result(tmp_path / "result.zarr"),
        xr.open_zarr(tmp_path / "result.zarr"),
    ):
        assert found.attrs == {**RESULT.attrs, "format_version": 1}
        for name in RESULT.variables:
            np.testing.assert_array_equal(found[name].values.tolist(), RESULT[name].values.tolist())


def test_the_tsv_keeps_digits_and_defuses_formulas(tmp_path):
    write_result(tmp_path, RESULT, {"genes": TABLE}, {})
    assert (tmp_path / "genes.tsv").read_text().splitlines() == [
        "gene\tt\trank\t'@guide",
        "SEPT2\t-1.23456789\t1\ttrue",
        "'=HYPERLINK(1)\t\t-2\tfalse",
        "'-2+3\tinf\t\ttrue",
        '"a ""b"" <&>"\t1e-300\t4\tfalse',
        "-1.5\t0\t5\ttrue",
        "\t1\t6\tfalse",
    ]


def test_in_the_workbook_text_stays_text(tmp_path):
    write_result(tmp_path, RESULT, {"genes": TABLE, "empty": TABLE[:0]}, {})
    book = openpyxl.load_workbook(tmp_path / "tables.xlsx")
    assert book.sheetnames == ["genes", "empty"]
    assert [(cell.value, cell.data_type) for cell in book["genes"]["A"][1:6]] == [
        (gene, "s") for gene in TABLE.gene[:5]
    ]
    assert [cell.value for cell in book["genes"][3]][1:] == [None, -2, False]
    assert book["genes"]["B2"].value == -1.23456789012
    assert book["genes"]["B4"].value == "inf"


def test_text_that_looks_like_something_else_or_is_too_long_stays_text(tmp_path):
    texts = ["007", "2020-03-01", "true", "1e5", "http://example.org", "x" * 40_000]
    spreadsheets.write_tables(tmp_path, "t.xlsx", {"t": pd.DataFrame({"name": texts})})
    cells = openpyxl.load_workbook(tmp_path / "t.xlsx")["t"]["A"][1:]
    assert [cell.value for cell in cells] == [text[:32_767] for text in texts]


def test_a_table_too_long_for_a_sheet_goes_on_in_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheets, "EXCEL_ROWS", 5)
    write_result(tmp_path, RESULT, {"genes": TABLE}, {})
    sheets = pd.read_excel(tmp_path / "tables.xlsx", sheet_name=None, engine="openpyxl")
    assert {name: list(sheet["rank"].dropna()) for name, sheet in sheets.items()} == {
        "genes": [1, -2, 4],
        "genes_2": [5, 6],
    }


@given(st.lists(st.text(max_size=6), min_size=1, max_size=5))
def test_any_text_gives_one_row_and_no_formula(tmp_path, names):
    spreadsheets.write_tables(
        tmp_path, "t.xlsx", {"t": pd.DataFrame({"name": names, "n": range(len(names))})}
    )
    table = pd.read_csv(tmp_path / "t.tsv", sep="\t", dtype={"name": str}, keep_default_na=False)
    assert list(table["n"]) == list(range(len(names)))
    assert not table["name"].str.match(r"\s*[=@]").any()
    assert openpyxl.load_workbook(tmp_path / "t.xlsx")["t"].max_row == len(names) + 1


def test_a_new_result_removes_only_what_the_old_one_wrote(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "mine.tsv").write_text("keep")
    write_result(tmp_path, RESULT, {"genes": TABLE, "sets": TABLE}, {"old.txt": "x"})
    write_result(tmp_path, RESULT, {"genes": TABLE}, {"report.html": "y"})
    names = {"checkpoints", "mine.tsv", "genes.tsv", "tables.xlsx", "report.html", "result.zarr"}
    assert {path.name for path in tmp_path.iterdir()} == names


@pytest.mark.parametrize("name", ["sets.tsv", "result.zarr/notes.txt", "result.zarr/score/notes.txt"])
def test_a_file_that_the_manifest_does_not_list_is_not_replaced(tmp_path, name):
    write_result(tmp_path, RESULT, {"genes": TABLE}, {})
    (tmp_path / name).write_text("my guide genes")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match=f"{name} exists and is not in a previous cohortrank manifest"):
        write_result(tmp_path, RESULT, {"genes": TABLE[:1], "sets": TABLE}, {})
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_a_failed_write_leaves_the_old_result(tmp_path):
    write_result(tmp_path, RESULT, {"genes": TABLE}, {})
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    failing = RESULT.assign(
        score=RESULT.score.copy(data=RESULT.score.data.map_blocks(lambda _: 1 / 0, meta=np.empty((0, 0))))
    )
    with pytest.raises(ZeroDivisionError):
        write_result(tmp_path, failing, {"genes": TABLE[:1]}, {})
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_a_damaged_result_is_refused(tmp_path):
    write_result(tmp_path, RESULT, {}, {})
    (tmp_path / "result.zarr/score/c/0/0").write_bytes(b"other")
    with pytest.raises(InputError, match=r"result.zarr is damaged: score/c/0/0"):
        read_result(tmp_path)


def test_column_names_too_long_for_a_cell_stay_distinct_in_the_workbook(tmp_path):
    names = ["x" * 40_000 + suffix for suffix in "ab"]
    spreadsheets.write_tables(tmp_path, "t.xlsx", {"t": pd.DataFrame([[1, 2]], columns=names)})
    header, row = openpyxl.load_workbook(tmp_path / "t.xlsx")["t"].values
    assert len(set(header)) == 2 and all(name.startswith("x" * 32_000) for name in header) and row == (1, 2)
    assert (tmp_path / "t.tsv").read_text().split()[:2] == names
