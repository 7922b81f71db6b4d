"""Plain expression tables, however they were saved."""

import bz2
import datetime
import gzip
import io
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from cohortrank.storage import limits
from cohortrank.storage.errors import InputError
from cohortrank.storage.readers import delimited

CLEAN = "gene\tA\tB\tC\nTP53\t1.5\t-2.25\t3\nMYC\t4\t\t6.5\nGène\t7\t8\t0.125\n"
VALUES = np.array([[1.5, -2.25, 3], [4, np.nan, 6.5], [7, 8, 0.125]], "f4")
ROWS = [line.split("\t") for line in CLEAN.splitlines()]


def joined(rows, separator="\t"):
    return "".join(separator.join(row) + "\n" for row in rows)


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


CELLS = [ROWS[0], *([row[0], *(float(cell) if cell else None for cell in row[1:])] for row in ROWS[1:])]
SAME = {
    "clean": CLEAN,
    "commas": joined(ROWS, ","),
    "padded commas": joined(ROWS, ", "),
    "decimal commas": joined(ROWS, ";").replace(".", ","),
    "spaces": joined([[cell or "NA" for cell in row] for row in ROWS], "  "),
    "stated separator": "sep=|\n" + joined(ROWS, "|"),
    "quoted": joined([[f'"{cell}"' for cell in row] for row in ROWS], ","),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.encode("utf-16"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "decomposed accent": CLEAN.replace("è", "e\u0300"),
    "title": "Liver study\t\t\t\n\n# exported 2020\n" + CLEAN,
    "group names": "\tTumour\t\tNormal\n" + CLEAN,
    "units": CLEAN.replace("C\n", "C\n\tAU\tAU\tAU\n"),
    "blank rows": CLEAN.replace("MYC", "\n  \nMYC") + "\t\t\t\n",
    "total": CLEAN + "Total\t12.5\t5.75\t9.625\n",
    "trailing separator": CLEAN.replace("\n", "\t\n"),
    "no corner, as R writes": CLEAN.removeprefix("gene\t"),
    "row counter, as pandas writes": joined([[str(n - 1) if n else "", *row] for n, row in enumerate(ROWS)]),
    "ids last": joined([[*row[1:], row[0]] for row in ROWS]),
    "remarks": joined([[*row, "fine" if n else "Remarks"] for n, row in enumerate(ROWS)]),
    "detection p-values": joined([[*row, "0.01" if n else "Detection Pval"] for n, row in enumerate(ROWS)]),
    "true minus sign": CLEAN.replace("-", "−"),
    "null": CLEAN.replace("\t\t", "\tNull\t"),
    "spreadsheet error": CLEAN.replace("\t\t", "\t#DIV/0!\t"),
    "log of zero": CLEAN.replace("\t\t", "\t-Inf\t"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(table=CLEAN),
    "xlsx": workbook(notes=[["Read me"]], data=[["Title"], [], *CELLS]),
    "parquet": pd.DataFrame(CELLS[1:], columns=CELLS[0]).to_parquet(),
    "parquet with an index": pd.DataFrame(CELLS[1:], columns=CELLS[0]).set_index("gene").to_parquet(),
}


@pytest.mark.parametrize("very_wide", [2, delimited.VERY_WIDE])
@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_clean_result(read, monkeypatch, form, very_wide):
    monkeypatch.setattr(delimited, "VERY_WIDE", very_wide)
    cohort = read(SAME[form])
    assert list(cohort.features.index) == ["TP53", "MYC", "Gène"]
    assert list(cohort.samples.index) == ["A", "B", "C"]
    assert_array_equal(cohort.values(), VALUES)


REFUSED = {
    "is empty": "",
    "no rows of values": "gene\tA\tB\n",
    "line 3: 'approx 4' in column 'A' is not a number": CLEAN.replace("\t4", "\tapprox 4"),
    "line 4: the row has 2 cells": CLEAN[:-10],
    "line 3: the row has 5 cells": CLEAN.replace("6.5", "6.5\t1"),
    "more than one sample named 'A'": CLEAN.replace("B", "A"),
    "has values but no id": CLEAN.replace("B", ""),
    "has no header": CLEAN.partition("\n")[2],
    "no column of feature ids": joined([row[1:] for row in ROWS]),
    "the header has 3 cells and the rows have 4": CLEAN.replace("\tC\n", "\n"),
    "'1,234' .* may have a decimal or a thousands mark": "gene\tA\tB\nx\t1,234\t5\ny\t7\t8\n",
    "'1.234' may have a decimal or a thousands mark": "gene;A;B\nx;1.234;500\ny;700;8\n",
    "does not use '.' as its decimal mark": CLEAN.replace("6.5", "6,5"),
    "line 3: '.4.' in column 'A' may or may not be negative": CLEAN.replace("\t4", "\t(4)"),
    "cut short or damaged": gzip.compress(CLEAN.encode())[:-9],
    "is a web page": "<!DOCTYPE html><html>Sign in</html>",
    "archive of 2 files": zipped(a=CLEAN, b=CLEAN),
    "tables on the sheets": workbook(first=CELLS, second=CELLS),
    "is not text": bytes(range(256)) * 20,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_or_ambiguous_table_is_refused_with_its_cause(read, cause):
    with pytest.raises(InputError, match=f"table.tsv.*{cause}"):
        read(REFUSED[cause])


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        ("1,234\t5.5", "auto", 1234),
        ("1,234\t5,5", "auto", 1.234),
        ("1.234,5\t5", "auto", 1234.5),
        ("1\u00a0234,5\t5", "auto", 1234.5),
        ("1,234\t5", "point", 1234),
        ("1,234\t5", "comma", 1.234),
    ],
)
def test_the_decimal_mark_comes_from_the_other_cells_or_the_option(read, cells, decimal, expected):
    cohort = read(f"gene\tA\tB\nx\t{cells}\ny\t7\t8\n", scale="log2", decimal=decimal)
    assert cohort.values()[0, 0] == np.float32(expected)


COUNTS = np.array([[4660, 815, 1204], [730, 1_003, 998], [0, 12, 7], [25_118, 14_002, 9_870]])


def grouped(values, mark, separator="\t"):
    rows = [[f"g{n}", *(f"{value:,}".replace(",", mark) for value in row)] for n, row in enumerate(values)]
    return joined([ROWS[0], *rows], separator)


@pytest.mark.parametrize(("mark", "separator"), [(",", "\t"), (".", "\t"), (".", ";"), (",", ";")])
def test_counts_with_thousands_marks_are_read_when_no_decimals_could_look_so(read, mark, separator):
    assert_array_equal(read(grouped(COUNTS, mark, separator), scale="log2").values(), COUNTS)


def test_three_decimals_beside_a_whole_row_or_a_floor_stay_decimals(read):
    rows = [f"g{n}\t7.120\t8.450\t{'100' if n < 3 else '9.001'}\n" for n in range(40)]
    cohort = read("gene\tA\tB\tC\ntime\t365\t730\t120\n" + "".join(rows), scale="log2")
    assert_array_equal(cohort.values()[3], np.float32([7.12, 8.45, 9.001]))


def test_a_point_among_sparse_counts_is_not_guessed(read):
    with pytest.raises(InputError, match=r"'4.664' may have a decimal or a thousands mark"):
        read(grouped([[4664, 815, 3], *[[0, 1, 0]] * 50], "."))


@pytest.mark.parametrize("negative", ["({})", "{}-"])
@pytest.mark.parametrize("decimal", ".,")
def test_negatives_as_ledgers_write_them(read, negative, decimal):
    text = f"gene\tA\tB\nx\t{negative}\t1.5\ny\t{negative}\t-\n".format(0.048, 2).replace(".", decimal)
    assert_array_equal(read(text).values(), np.float32([[-0.048, 1.5], [-2, np.nan]]))


def test_a_windows_accent_far_down_a_file_is_read(read):
    rows = "".join(f"p{n}\t{n % 97}.5\n" for n in range(40_000))
    assert read(f"id\tA\n{rows}Gène\t1.5\n".encode("cp1252")).features.index[-1] == "Gène"


@pytest.mark.parametrize("form", ["clean", "gzip", "xz"])
def test_packing_is_told_from_the_content_whatever_the_name(read, form):
    assert_array_equal(read(SAME[form], "table.tsv.gz").values(), VALUES)


def test_a_sheet_can_be_chosen(read):
    content = workbook(first=CELLS, second=[CELLS[0], ["ESR1", 1.234, 500, 600]])
    assert_array_equal(read(content, sheet="Second", scale="log2").values(), np.float32([[1.234, 500, 600]]))


def test_a_sample_that_starts_with_blanks_is_not_lost(read):
    rows = [f"p{n}\t{n % 9}.5\t{'' if n < 1500 else 3.5}\n" for n in range(1600)]
    assert np.isfinite(read("id\tA\tB\n" + "".join(rows)).values()[:, 1]).sum() == 100


def test_ids_stay_as_written(read):
    ids = ["NA", "007", "9223372036854775807", "null", "1e5"]
    assert list(read("id\tA\n" + "".join(f"{name}\t1.5\n" for name in ids)).features.index) == ids


def test_no_break_spaces_are_blanks_and_a_column_is_found_in_another_spelling(read):
    cohort = read("id\ta\xa0\xa0b\nx\t1.5\ny\t2\n", samples="id,Région\na  b,north\n")
    assert cohort.labels("re\u0301gion").to_dict() == {"a  b": "north"}


def test_numbers_can_be_sample_ids(read):
    assert list(read("Gene\t0\t30\t60\nx\t1.5\t2\t3\ny\t4\t5\t6\n").samples.index) == ["0", "30", "60"]


def test_quotes_in_descriptions_swallow_no_rows(read):
    cohort = read('id\ttitle\tA\na\t"5 end\t1.5\nb\t"two\nlines"\t2\nc\t"open\t3\nd\tclosed"\t4\n')
    assert cohort.values().ravel().tolist() == [1.5, 2, 3, 4]


def test_repeated_ids_are_numbered_and_still_name_one_gene(read):
    cohort = read("gene\tA\tB\nTP53\t1\t2.5\nMYC\t0\t0\nTP53\t3\t4.5\n")
    assert list(cohort.features.index) == ["TP53", "MYC", "TP53#2"]
    names, values = cohort.gene_values(cohort.genes())
    assert (list(names), values[1].tolist()) == (["MYC", "TP53"], [2, 3.5])


def test_featurecounts_positions_are_not_samples(read):
    cohort = read(
        '# Program:featureCounts v2.0.1; Command:"featureCounts" "-a" "genes.gtf"\n'
        "Geneid\tChr\tStart\tEnd\tStrand\tLength\t/data/a.sorted.bam\t/data/b.sorted.bam\n"
        "ENSG00000000003.15\t1\t100\t900\t+\t801\t500\t0\n"
        "ENSG00000000005.6\t2;2\t5;50\t20;90\t-;-\t57\t300\t700\n"
        "__no_feature\t\t\t\t\t\t9000\t9000\n",
        samples="sample,group\nb,treated\na,control\n",
        min_count=0,
    )
    assert cohort.shape == (2, 2)
    assert cohort.attrs["source_scale"] == "counts"
    assert cohort.labels("group").tolist() == ["control", "treated"]
    assert cohort.features["ensembl_id"].tolist() == ["ENSG00000000003", "ENSG00000000005"]


def test_a_row_of_labels_under_the_header_annotates_the_samples(read):
    cohort = read(CLEAN.replace("C\n", "C\nclass\tALL\tALL\tAML\n"))
    assert cohort.labels("class").tolist() == ["ALL", "ALL", "AML"]
    assert_array_equal(cohort.values(), VALUES)


@pytest.mark.parametrize(
    ("corner", "samples", "options"),
    [
        ("x", ["GSM1", "GSM2"], {}),
        ("Sample ID", ["p", "q"], {}),
        ("x", ["p", "q"], {"samples": "id,age\nq,2\np,1\n"}),
        ("x", ["p", "q"], {"rows": "samples"}),
    ],
)
def test_samples_in_rows(read, corner, samples, options):
    cohort = read(f"{corner},group,u,v,w\n{samples[0]},a,1.5,2,3\n{samples[1]},b,4,5,6\n", **options)
    assert cohort.values().tolist() == [[1.5, 4], [2, 5], [3, 6]]
    assert cohort.labels("group").to_dict() == dict(zip(samples, "ab", strict=True))


def test_an_outcome_in_numbers_does_not_become_a_gene(read):
    cohort = read("id,u,v,Class,os_years\nGSM1,1.5,2,0,0.1\nGSM2,3,4,1,\nTotal,4.5,6,1,0.1\n")
    assert list(cohort.features.index) == ["u", "v"]
    assert cohort.labels("class").tolist() == ["0", "1"]
    assert_array_equal(cohort.numbers("os_years"), [0.1, np.nan])


def test_a_wide_table_that_does_not_show_its_orientation_is_refused(read):
    table = pd.DataFrame(np.full((3, 600), 1.5), ["x", "y", "z"], [f"c{n}" for n in range(600)])
    with pytest.raises(InputError, match="Set `rows`"):
        read(table.to_csv())


def test_dates_made_by_excel_are_reported_and_not_guessed(read):
    cohort = read(workbook(data=[*CELLS, [datetime.date(2020, 3, 1), 1, 2, 3], ["2-Sep", 1, 2, 3]]))
    assert list(cohort.genes()[-2:]) == ["2020-03-01", "2-Sep"]
    assert any("look like dates or numbers made by Excel (2)" in note for note in cohort.notes)


def test_a_file_that_unpacks_too_far_is_refused(read):
    with pytest.raises(InputError, match="unpacks to over 300 times"):
        read(gzip.compress(b"id\tA\n" + (b"x" * 5000 + b"\t1.5\n") * 8000))


@pytest.mark.parametrize(
    ("limit", "value", "content", "cause"),
    [
        ("LINE_BYTES", 1000, "x" * 2000, "a line is longer"),
        ("SIDE", 2, CLEAN, "along a side"),
        ("CELLS", 8, CLEAN, "in all"),
        ("FILE_BYTES", 10, CLEAN, "holds more than"),
        ("WORKBOOK_BYTES", 10, SAME["xlsx"], "holds more than"),
        ("TABLE_CELLS", 10, SAME["xlsx"], "spans"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isupper() else "",
)
def test_each_limit_is_enforced(read, monkeypatch, limit, value, content, cause):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"beyond a limit.*{cause}"):
        read(content)


@given(
    st.lists(st.lists(st.floats(-30, 30, width=32) | st.just(np.nan), min_size=3, max_size=3), max_size=5),
    st.sampled_from("\t,;"),
)
def test_what_pandas_writes_reads_back(read, rows, separator):
    values = np.array([*rows, [0.5, 1.5, 2.5]], "f4")
    table = pd.DataFrame(values, [f'a,"b" {n}' for n in range(len(values))], ["x", "y;", "z"])
    cohort = read(table.to_csv(sep=separator, decimal="," if separator == ";" else "."), scale="log2")
    assert list(cohort.features.index) == list(table.index)
    assert_array_equal(cohort.values(), values)
