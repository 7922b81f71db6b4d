"""Sample tables with a row for each run or patient, transposed tables, and loosely matching ids."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cohortrank
from cohortrank.flows.annotating import Annotations
from cohortrank.flows.importing import import_cohort, load_cohort
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.storage.errors import InputError
from cohortrank.storage.readers.raw import Raw

ALIQUOTS = [f"TCGA-ZZ-Z00{number}-01A-11R-Z99Z-07" for number in range(4)]
RUN_TABLE = "Run,Bases,Sample Name,treatment,lane\n" + "".join(
    f"SRR{sample}{lane},{1000 + 7 * sample + lane},GSM{sample},{'mock' if sample < 2 else 'drug'},L{lane}\n"
    for sample in range(4)
    for lane in range(2)
)
PORTAL_HEADER = "#Patient Identifier\t{0}\n#Identifier\t{0}\n#STRING\tSTRING\n#1\t1\nPATIENT_ID\t{0}\n"


@pytest.fixture
def annotate(save):
    """The sample table and the notes for these sample ids and the contents of sample tables."""

    def annotate_samples(ids, *contents):
        paths = [save(content, f"table{index}.txt") for index, content in enumerate(contents)]
        features = pd.DataFrame(index=["1", "2"])  # Entrez ids, which cBioPortal's priority row also holds
        raw = Raw("cohort", np.zeros((2, len(ids))), features, pd.DataFrame(index=ids))
        return Annotations(raw, paths, None, ImportOptions()).samples(), " ".join(raw.notes)

    return annotate_samples


def format_table(header, *columns):
    return "\n".join([header, *(",".join(map(str, row)) for row in zip(*columns, strict=True))]) + "\n"


def test_rows_of_runs_keep_the_columns_that_agree(annotate):
    table, notes = annotate(["GSM3", "GSM0", "GSM1", "GSM2"], RUN_TABLE)
    assert table.to_dict("list") == {"treatment": ["drug", "mock", "mock", "drug"]}
    assert "8 into 4" in notes
    assert "'Run', 'Bases', 'lane'" in notes


def test_a_column_whose_rows_disagree_is_refused_when_used_even_from_a_store(save, tmp_path):
    expression = save("gene\tGSM0\tGSM1\tGSM2\tGSM3\nA\t1.5\t2\t3\t4\nB\t2.5\t3\t1\t2\n")
    samples = save(RUN_TABLE.replace("mock,L1", "drug,L1", 1), "runs.csv")
    import_cohort(expression, tmp_path / "cohort.zarr", ImportOptions(samples=samples))
    for source, options in ((expression, {"samples": samples}), (tmp_path / "cohort.zarr", {})):
        with pytest.raises(
            InputError, match="rows that disagree in column 'treatment' for the samples 'GSM0'"
        ):
            cohortrank.compare(source, by="Treatment", **options)


def test_null_disagrees_with_another_genotype_but_a_blank_does_not(annotate):
    table, _ = annotate(["A", "B"], "id,p53,sex\nA,null,\nA,wt,f\nB,wt,m\nB,WT,NA\n")
    assert table.to_dict("list") == {"sex": ["f", "m"]}


@pytest.mark.parametrize("is_reversed", [False, True])
def test_a_patient_table_is_linked_through_the_sample_table_in_either_order(annotate, is_reversed):
    patients = PORTAL_HEADER.format("OS_MONTHS") + "P1\t10\nP2\t[Not Available]\nP3\t30\n"
    samples = PORTAL_HEADER.format("SAMPLE_ID") + "P3\tx\nP1\ty\nP3\tz\nP2\tw\n"
    table, notes = annotate(list("wxyz"), *[patients, samples][:: -1 if is_reversed else 1])
    assert table["OS_MONTHS"].fillna(-1).tolist() == [-1, 30, 10, 30]
    assert table["patient"].tolist() == ["P2", "P3", "P1", "P3"]
    assert "through the sample column 'PATIENT_ID'" in notes


def test_a_link_applies_where_only_some_sample_ids_equal_their_patient_id(annotate):
    table, _ = annotate(
        ["P1", "P2", "x"], "PATIENT_ID,age\nP1,50\nP2,60\n", "PATIENT_ID,SAMPLE_ID\nP1,P1\nP2,P2\nP1,x\n"
    )
    assert table["age"].tolist() == [50, 60, 50]


@pytest.mark.parametrize("suffixes", [("-01", "-11"), ("_tumour", "_normal"), ("T", "N")])
def test_a_patient_table_alone_is_matched_by_prefix(annotate, suffixes):
    ids = [f"{patient}{suffix}" for patient in ("P1", "P10", "P100") for suffix in suffixes]
    table, notes = annotate(ids, "id,age\nP10,60\nP1,50\n")
    assert table["age"].fillna(-1).tolist() == [50, 50, 60, 60, -1, -1]
    assert table["patient"].tolist()[:4] == ["P1", "P1", "P10", "P10"]
    assert f"{ids[0]!r} to 'P1'" in notes


def test_a_prefix_that_names_a_group_is_not_a_patient(annotate):
    table, _ = annotate(["day1_a", "day1_b", "day2_a", "day2_b"], "timepoint,hours\nday1,24\nday2,48\n")
    assert table.to_dict("list") == {"hours": [24, 24, 48, 48], "timepoint": ["day1", "day1", "day2", "day2"]}


def test_a_sample_without_a_row_does_not_get_the_row_of_its_patients_other_sample(annotate):
    for ids, keys in (
        (["P1-T", "P2-T", "P1-N"], ["P1-T", "P2-T"]),
        ([*ALIQUOTS[:2], "TCGA-ZZ-Z000-11A-11R-Z99Z-07"], [aliquot[:15] for aliquot in ALIQUOTS[:2]]),
    ):
        patients = [key[:-3] if key.startswith("TCGA") else key[:2] for key in keys]
        table, _ = annotate(ids, format_table("patient,sample,tissue", patients, keys, ["tumour"] * 2))
        assert table["tissue"].isna().tolist() == [False, False, True]


@pytest.mark.parametrize("id_length", [12, 15, 16, 20, 28])
@pytest.mark.parametrize("key_length", [12, 15, 16, 28])
def test_tcga_barcodes_match_at_any_length(annotate, id_length, key_length):
    ids = [aliquot[:id_length].replace("-", ".") for aliquot in ALIQUOTS[::-1]]
    keys = [aliquot[:key_length] for aliquot in ALIQUOTS]
    table, notes = annotate(ids, format_table("barcode,subtype", keys, "ABCD"))
    assert table.to_dict("list") == {"subtype": list("DCBA")}
    assert f"{ids[0]!r} to {keys[-1]!r}" in notes


def test_a_tcga_patient_row_annotates_tumour_and_normal(annotate):
    ids = [*ALIQUOTS[:2], ALIQUOTS[0].replace("01A", "11A")]
    table, notes = annotate(ids, "barcode,subtype\nTCGA-ZZ-Z000,A\nTCGA-ZZ-Z001,B\n")
    assert table["patient"].tolist() == ["TCGA-ZZ-Z000", "TCGA-ZZ-Z001", "TCGA-ZZ-Z000"]
    assert table["sample_type_code"].tolist() == ["01", "01", "11"]
    assert "share a row" in notes


@pytest.mark.parametrize(
    ("ids", "keys"),
    [
        (["S_1", "S2"], ["S-1", "s.1", "S2"]),
        (["S_1", "S.1", "S2"], ["S-1", "S2"]),
        (["P1-2-T", "P3-T"], ["P1", "P1-2", "P3"]),
        (["TCGA-ZZ-Z000", "TCGA-ZZ-Z001"], ["TCGA-ZZ-Z000-01A", "TCGA-ZZ-Z000-11A", "TCGA-ZZ-Z001-01A"]),
    ],
)
def test_a_loose_match_that_is_not_one_to_one_is_refused(annotate, ids, keys):
    with pytest.raises(InputError, match="could belong to any of"):
        annotate(ids, format_table("id,group", keys, ["a"] * len(keys)))


def test_row_numbers_and_unrelated_numbers_link_nothing(annotate):
    with pytest.raises(InputError, match="names 0 of the 2 samples"):
        annotate(["1_a", "2_a"], ",id,group\n1,x,a\n2,y,b\n")
    with pytest.raises(InputError, match=r"table1.*names 0 of the 2 samples"):
        annotate(["A", "B"], "id,grade\nA,1\nB,2\n", "patient,age\n1,50\n2,60\n")


def test_tables_are_combined_and_a_column_in_which_they_disagree_is_left_out(annotate):
    table, notes = annotate(list("ABC"), "id,er,age\nA,pos,1\nB,neg,2\n", "id,ER,age\nB,neg,9\nC,pos,3\n")
    assert table.to_dict("list") == {"er": ["pos", "neg", "pos"]}
    assert "Left out column 'age'" in notes


@pytest.mark.parametrize("corner", [",", "sample,", ""])
def test_a_transposed_design_is_read(read, corner):
    expression = "gene\tS1\tS2\tS3\np53\t1.5\t2\t3\nKRAS\t4\t5\t6\n"
    cohort = read(expression, samples=f"{corner}S3,S1,S2\np53,ko,wt,wt\nage,3,1,2\n")
    assert cohort.samples.to_dict("list") == {"p53": ["wt", "wt", "ko"], "age": [1, 2, 3]}
    assert "transposed" in cohort.notes[0]


def test_a_transposed_frame_is_read():
    expression = pd.DataFrame([[1.5, 2, 3], [4, 5, 6]], ["A", "B"], ["S1", "S2", "S3"])
    design = pd.DataFrame([["x", "y", "y"], [3, 2, 1]], ["group", "age"], ["S3", "S2", "S1"])
    assert load_cohort((expression, design)).samples.to_dict("list") == {
        "group": list("yyx"),
        "age": [1, 2, 3],
    }


IDS = st.text("Pp10-_.T", min_size=1, max_size=4)


@given(
    st.lists(IDS, min_size=1, max_size=5, unique=True), st.lists(IDS, min_size=1, max_size=6), st.randoms()
)
def test_the_order_of_rows_never_decides_a_match(ids, keys, random):
    def join_rows(table):
        raw = Raw("cohort", np.zeros((0, len(ids))), pd.DataFrame(), pd.DataFrame(index=ids))
        try:
            return Annotations(raw, table.reset_index(drop=True), None, ImportOptions()).samples().to_csv()
        except InputError:
            return None

    table = pd.DataFrame({"patient_id": keys, "value": [f"v{index}" for index in range(len(keys))]})
    assert join_rows(table) == join_rows(table.iloc[random.sample(range(len(keys)), len(keys))])


def test_text_that_resembles_a_formula_survives_export_and_import(read, tmp_path):
    cohort = read(
        "probe\t+1a\tB\tC\n@x\t1.5\t2\t3\np2\t4\t5\t6\n",
        samples="id,-dox,p53\n+1a,-/- mouse,null\nB,+/+ mouse,null\nC,+/+ mouse,wt\n",
        features="id,symbol\n@x,=y\np2,TP53\n",
    )
    cohortrank.export(cohort, tmp_path / "exported.gct")
    imported = load_cohort(tmp_path / "exported.gct")
    assert imported.samples.loc["+1a"].to_dict() == {"-dox": "-/- mouse", "p53": "null"}
    assert imported.digest == cohort.digest
