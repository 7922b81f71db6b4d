"""Text is decoded strictly: no byte is replaced."""

import pytest

import cohortrank

ROWS = "".join(f"probe{index}\t{index % 97}.5\t2.5\n" for index in range(250_000))
TABLE = f"id\tA\tB\n{ROWS}TNFá\t1.5\t2\nTNFß\t2.5\t3\n"


def test_a_first_accent_after_4_mib_is_read_in_utf_8(tmp_path):
    (tmp_path / "table.tsv").write_text(TABLE, encoding="utf-8")
    cohort = cohortrank.open_cohort(tmp_path / "table.tsv", scale="log2")
    assert cohort["feature"].values[-2:].tolist() == ["TNFá", "TNFß"]


@pytest.mark.parametrize("role", ["expression", "features"])
def test_a_first_accent_after_4_mib_is_refused_in_windows_1252(tmp_path, role):
    (tmp_path / "expression.tsv").write_text("id\tA\tB\nprobe1\t1.5\t2\nprobe2\t2.5\t3\n")
    (tmp_path / f"{role}.tsv").write_text(TABLE, encoding="cp1252")
    with pytest.raises(
        cohortrank.InputError, match=rf"{role}.tsv starts as utf-8 text, but .*TNF\\xe1.*UTF-8"
    ):
        cohortrank.open_cohort(tmp_path, scale="log2")
