"""The field's own formats, on small files with known traps and on the published ones."""

import contextlib
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from cohortrank.flows.importing import load_cohort
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.storage.errors import InputError
from cohortrank.storage.gene_info import read_gene_info
from cohortrank.storage.genesets import read_gene_sets
from cohortrank.storage.ontology import read_ontology
from cohortrank.storage.readers.formats import read_expression
from cohortrank.storage.readers.raw import Request
from cohortrank.storage.readers.soft import stated_base

MATRIX = """!Series_title\t"A title\rwith a return"
!Series_geo_accession\t"GSE1"

!Sample_title\t"one"\t"a 5" end"\t"three\r"
!Sample_geo_accession\t"GSM1"\t"GSM2"\t"GSM3"
!Sample_characteristics_ch1\t"Age: 50"\t"grade: 2"\t"age: 61.5"
!Sample_characteristics_ch1\t"grade: 1"\t""\t"time: 10:30"
!Sample_characteristics_ch1\t"drug: a"\t"free text"\t"grade: 3"
!Sample_characteristics_ch1\t"drug: b"\t""\t""
!Sample_characteristics_ch2\t"age: 1"\t"age: 2"\t"age: 3"
!Sample_data_processing\t"log10 ratio"\t"log10 ratio"\t"log10 ratio"
!Sample_platform_id\t"GPL1"\t"GPL1"\t"GPL1"
!series_matrix_table_begin
"ID_REF"\t"GSM1"\t"GSM2"\t"GSM3"
"NA"\t0.5\tnull\t-1
"p2"\t1\t2\t
!series_matrix_table_end
"""
FAMILY = """^PLATFORM = GPL1
!platform_table_begin
ID\tGene Symbol
a\tTP53
b\tMYC
!platform_table_end
^SAMPLE = GSM1
!Sample_platform_id = GPL1
!Sample_characteristics_ch1 = tissue: liver
!sample_table_begin
ID_REF\tVALUE
a\t1.5
b\t2
!sample_table_end
^SAMPLE = GSM2
!Sample_platform_id = GPL1
!sample_table_begin
ID_REF\tCALL\tVALUE
c\tP\t5
b\tP\t4
!sample_table_end
^SAMPLE = GSM3
!Sample_platform_id = GPL2
!sample_table_begin
ID_REF\tVALUE
z\t9
!sample_table_end
"""
GCT = "#1.2\n2\t3\nNAME\tDescription\tA\tB\tC\nx\tna\t1.5\t2\t3\ny\t\t4\t\t6\n"
GCT3 = "#1.3\n2\t2\t1\t1\nid\tsymbol\tA\tB\ndose\tna\t10\t-666\nx\tTP53\t1.5\t2\ny\t-666\t3\t4\n"
RES = "Description\tAccession\tA\t\tB\t\n\tscale\t\tscale\n2\nd\tx\t1.5\tP\t2\tA\ne\ty\t3\tP\t4\tM\n"
CDT = (
    "GID\tID\tNAME\tGWEIGHT\tA\tB\nAID\t\t\t\tX\tY\nEWEIGHT\t\t\t\t1\t1\n"
    "G1\tx\tn\t1\t1.5\t\nG2\ty\tn\t1\t3\t4\n"
)


def test_characteristics_go_by_their_keys(read):
    samples = read(MATRIX).samples
    assert samples["grade"].tolist() == [1, 2, 3]
    assert_array_equal(samples["age"], [50, np.nan, 61.5])
    assert samples["age_ch2"].tolist() == [1, 2, 3]
    assert samples["title"].tolist() == ["one", 'a 5" end', "three"]
    assert samples.loc["GSM1", "drug"] == "a; b"
    assert samples.loc["GSM2", "characteristics"] == "free text"
    assert samples.loc["GSM3", "time"] == "10:30"


def test_blanks_after_the_quotes_lose_no_sample(read):
    assert read(MATRIX.replace("\n", " \n")).digest == read(MATRIX).digest


def test_the_files_metadata_gives_the_base_unless_a_scale_is_stated(read):
    given = np.array([[0.5, np.nan, -1], [1, 2, np.nan]])
    assert_allclose(read(MATRIX).values(), given * np.log2(10), rtol=1e-6)
    assert_array_equal(read(MATRIX, scale="log2").values(), given)
    assert list(read(MATRIX).features.index) == ["NA", "p2"]


@pytest.mark.parametrize(
    ("text", "base"),
    [
        ("Log(base 10) ratio", "log10"),
        ("RMA", "log2"),
        ("normalised, in our format", None),
        ("natural log of signal", "ln"),
        ("log2 signal; genes ranked by -log10 p", "log2"),
        ("log10 ratios were turned into log2", None),
    ],
)
def test_stated_base(text, base):
    assert stated_base([text]) == base


def test_a_family_is_joined_by_id_and_its_platform_must_be_chosen(read):
    with pytest.raises(InputError, match=r"'GPL1', 'GPL2'. Choose one"):
        read(FAMILY)
    cohort = read(FAMILY, platform="gpl1")
    assert_array_equal(cohort.values(), [[1.5, np.nan], [2, 4], [np.nan, 5]])
    assert list(cohort.genes()) == ["TP53", "MYC", ""]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (MATRIX.removesuffix("!series_matrix_table_end\n"), "cut short"),
        (MATRIX[:200], "cut short"),
        (gzip.compress(MATRIX.encode())[:-4], "cut short"),
        (FAMILY[:230], "cut short"),
        (GCT.replace("2\t3\nNAME", "5\t3\nNAME"), "says that it has 5 rows, but it has 2"),
        (GCT.replace("2\t3\nNAME", "2\t4\nNAME"), "says that it has 4 samples"),
        (GCT.replace("2\t3\nNAME", "900000000\t3\nNAME"), "beyond a limit"),
        (RES.replace("\n2\n", "\n3\n"), "says that it has 3 rows"),
    ],
    ids=range(8),
)
def test_a_file_that_is_not_whole_is_refused(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_broad_and_stanford_formats(read):
    assert_array_equal(read(GCT).values(), [[1.5, 2, 3], [4, np.nan, 6]])
    assert_array_equal(read(RES).values(), [[1.5, 2], [3, 4]])
    assert_array_equal(read(CDT).values(), [[1.5, np.nan], [3, 4]])
    assert [list(read(text).features.index) for text in (RES, CDT)] == [["x", "y"]] * 2
    assert list(read(GCT3).genes()) == ["TP53", ""]
    assert_array_equal(read(GCT3).numbers("dose"), [10, np.nan])


def test_a_gct_whose_points_may_group_thousands_is_not_guessed(read):
    with pytest.raises(InputError, match=r"'4.664' may have a decimal or a thousands mark"):
        read("#1.2\n2\t2\nNAME\tDescription\tA\tB\nx\tna\t4.664\t815\ny\tna\t300\t12\n")


def test_whole_numbers_from_an_array_are_not_counts(read):
    res = "Description\tAccession\tA\t\tB\t\n\n2\nd\tx\t1\tA\t300\tP\ne\ty\t5000\tP\t400\tP\n"
    assert read(res).attrs["source_scale"] == "linear"


@pytest.mark.parametrize("labels", ["0 1 1", "wt mut mut", "a b b"])
def test_cls_labels(read, labels):
    assert read(GCT, samples=f"3 2 1\r\n#wt mut\r\n{labels}\r\n").labels("class").tolist() == [
        "wt",
        "mut",
        "mut",
    ]


def test_cls_that_is_numeric_ambiguous_or_for_other_samples(read):
    assert read(GCT, samples="#numeric\n#dose\n1 2.5 4\n").numbers("dose").tolist() == [1, 2.5, 4]
    with pytest.raises(InputError, match="programs differ"):
        read(GCT, samples="3 2 1\n# wt mut\n1 0 0\n")
    with pytest.raises(InputError, match="has 2 labels"):
        read(GCT, samples="2 2 1\n# wt mut\n0 1\n")


SEEDS = {
    "matrix": MATRIX,
    "family": FAMILY.partition("^SAMPLE = GSM3")[0],
    "dataset": "^DATASET = GDS1\n#GSM1 = Value for GSM1: t; src: s\n!dataset_table_begin\n"
    "ID_REF\tIDENTIFIER\tGSM1\na\tTP53\t1.5\n!dataset_table_end\n",
    "gct": GCT3,
    "res": RES,
    "cdt": CDT,
    "table": "Title\ngene,note,A,B\nx,n,1.5,2\ny,n,3,4\n",
    "samples": "id,age,group\nA,1,x\nB,2,y\nC,3,y\n",
    "cls": "3 2 1\n# wt mut\n0 1 1\n",
    "features": "id\tsymbol\tentrez\nx\tA /// B\t1\ny\tC\t2\n",
    "gmt": "a\tna\tX\tY\nb\tna\tZ\n",
    "gmx": "a\tb\nna\tna\nX\tZ\nY\t\n",
    "list": "gene,score\nX,1\nY,2\n",
    "info": "GeneID\tSymbol\tSynonyms\n1\tX\tA|B\n",
    "obo": "[Term]\nid: GO:1\nname: a\n\n[Term]\nid: GO:2\nis_a: GO:1\n",
}
PIECES = st.sampled_from(
    ["", "\n", "\t", ",", '"', "#", "!", "^", " ", "0", "-1", "NA", "\r", "\0", "é", "²", "1e99"]
)
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 3, 12, 999]), PIECES), min_size=1, max_size=4
)


@pytest.mark.parametrize("kind", SEEDS)
@given(edits=EDITS)
def test_a_mangled_file_is_read_or_refused_and_never_crashes(read, save, kind, edits):
    text = SEEDS[kind]
    for where, length, piece in edits:
        start = int(where * len(text))
        text = text[:start] + piece + text[start + length :]
    with contextlib.suppress(InputError):
        if kind in ("gmt", "gmx", "list"):
            assert all(read_gene_sets(save(text, f"sets.{kind}")).values())
        elif kind == "obo":
            assert all(read_ontology(save(text), save("symbol\tgo_id\nX\tGO:2\n", "go.tsv")).values())
        elif kind == "info":
            assert read_gene_info(save(text))["symbol"].notna().any()
        else:
            role = {"samples": "samples", "cls": "samples", "features": "features"}.get(kind)
            cohort = read(GCT, **{role: text}) if role else read(text)
            assert cohort.values().shape == (len(cohort.features), len(cohort.samples))


# Shape, scale, and the lines and columns of the file that hold its values.
PUBLISHED = {
    "GSE14520-GPL571_series_matrix.txt.gz": ((22268, 43), "log2", slice(-22269, -1), slice(1, None)),
    "GSE42872_series_matrix.txt.gz": ((33297, 6), "log2", slice(-33298, -1), slice(1, None)),
    "GDS507.soft.gz": ((22645, 17), "linear", slice(-22646, -1), slice(2, None)),
    "GSM11805.txt.gz": ((22283, 1), "linear", slice(-22284, -1), slice(1, 2)),
    "Leukemia_hgu95av2.trim.gct": ((9020, 48), "linear", slice(3, None), slice(2, None)),
    "test_l1000.gct": ((978, 377), "log2", slice(38, None), slice(12, None)),
    "test_p100.gct": ((96, 96), "log2", slice(22, None), slice(12, None)),
    "all_aml_test.res": ((7129, 35), "linear", slice(3, None), slice(2, -1, 2)),
    "Dunham2002.pcl": ((6694, 16), "log2", slice(2, None), slice(3, None)),
    "spellman.cdt.gz": ((97, 60), "log2", slice(2, None), slice(4, None)),
    "spellman-combined.txt": ((6178, 77), "log2", slice(1, None), slice(1, None)),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_files_give_the_numbers_in_them(shared_data, name):
    shape, scale, lines, columns = PUBLISHED[name]
    path = shared_data / "formats" / name
    text = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()).decode(
        "latin-1"
    )
    rows = [line.rstrip("\r").split("\t")[columns] for line in text.rstrip("\r\n").split("\n")[lines]]
    expected = np.array(
        [[float("nan" if cell in ("", "null", "NA") else cell) for cell in row] for row in rows]
    )
    expected = expected[:, ~np.isnan(expected).all(axis=0)]
    cohort = load_cohort(path)
    assert (cohort.shape, cohort.attrs["source_scale"]) == (shape, scale)
    assert_allclose(
        cohort.values(), np.log2(np.maximum(expected, 10)) if scale == "linear" else expected, rtol=1e-6
    )


def test_published_soft_family_and_h5ad(shared_data):
    family = load_cohort(shared_data / "formats" / "soft_ex_family.txt")
    assert family.shape == (20, 3)
    assert_allclose(family.values()[0], [-1.6274758, -1.1697263, -0.7837546])
    h5py = pytest.importorskip("h5py")
    path = shared_data / "formats" / "10x_pbmc68k_reduced.h5ad"
    with h5py.File(path) as file:
        assert_array_equal(load_cohort(path).values(), file["X"][:].T)


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("GSE99709_series_matrix.txt.gz", "empty.*GSE99709_Stat3RNA-Seq-counts.csv.gz"),
        ("GSE52778_series_matrix.txt", "empty.*cohortrank import GSE52778"),
        ("GPL20814_family.soft", "no samples.*`features`"),
        ("GPL97.annot.gz", "no samples.*`features`"),
    ],
)
def test_published_files_without_values_say_where_to_look(shared_data, name, remedy):
    with pytest.raises(InputError, match=remedy):
        read_expression(shared_data / "formats" / name, Request())


def test_published_annotations(shared_data):
    formats = shared_data / "formats"
    kidney = load_cohort(formats / "GDS507.soft.gz", ImportOptions(features=formats / "GPL97.annot.gz"))
    assert kidney.features.loc["200000_s_at", ["symbol", "entrez_id"]].tolist() == ["PRPF8", "10594"]
    assert kidney.labels("disease_state").value_counts().to_dict() == {"RCC": 9, "normal": 8}
    options = ImportOptions(samples=formats / "Leukemia.cls")
    classes = load_cohort(formats / "Leukemia_hgu95av2.trim.gct", options).labels("class")
    assert list(classes) == list(pd.Series(classes.index).str[:3])
