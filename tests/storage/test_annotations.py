"""Sample tables, feature tables and gene identifiers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cohortrank.flows.cohort import matched_genes
from cohortrank.storage.errors import InputError

TABLE = "probe\t1-a\tB\tC\np1\t1.5\t2\t3\np2\t4\t5\t6\np3\t7\t8\t9\np4\t0\t1\t\n"
SAMPLES = "id,er,age\nC,neg,61.5\n1-a,pos,40\nB,pos,\n"
GENE_INFO = (
    "#tax_id\tGeneID\tSymbol\tSynonyms\tdbXrefs\tchromosome\tmap_location\n"
    "9606\t7157\tTP53\tP53|SHARED\tMIM:191170|HGNC:HGNC:11998|Ensembl:ENSG00000141510\t17\t17p13.1\n"
    "9606\t23157\tSEPTIN6\tSEPT6|SHARED|MYC\tEnsembl:ENSG00000125354|AllianceGenome:HGNC:1\tX\tXq24\n"
    "9606\t4609\tMYC\t-\t-\t8\t8q24.21\n"
)


def named(*ids, corner="gene"):
    return f"{corner}\tA\n" + "".join(f"{name}\t1.5\n" for name in ids)


@pytest.mark.parametrize(
    "text",
    [
        SAMPLES,
        "Clinical data\n\n" + SAMPLES + "Total,,101.5\n",
        SAMPLES.replace(",", ";").replace(".", ","),
        SAMPLES.replace("id,er,age", "Details,,Values\nID, ER ,Age\n,,years"),
        SAMPLES.replace("id,", ""),
        SAMPLES.replace("1-a", "X1.A").replace("B,pos,", "b, POS ,n/a") + "C,neg,61.5\n",
        "age,er,id\n61.5,neg,C\n40.0,pos,1-a\nNA,pos,B\n",
        SAMPLES.replace("C,", "other,neg,3\nC,").encode("utf-16"),
    ],
    ids=range(8),
)
def test_samples_are_matched_by_id_however_the_table_was_saved(read, text):
    cohort = read(TABLE, samples=text)
    assert cohort.labels("er").str.lower().tolist() == ["pos", "pos", "neg"]
    assert cohort.labels("er").nunique() == 2
    assert_array_equal(cohort.column("age"), [40, np.nan, 61.5])


def test_a_sample_that_only_one_table_has_is_named(read):
    cohort = read(TABLE, samples=SAMPLES.replace("B,", "typo,"))
    assert cohort.labels("er").isna().tolist() == [False, True, False]
    assert "'B'" in cohort.notes[0]
    assert "'typo'" in cohort.notes[1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,er\nx,pos\ny,neg\nz,neg\n", "names 0 of the 3 samples.*'1-a'.*'x'"),
        (SAMPLES + "B,neg,1\n", "rows that disagree in column 'er' for the samples 'B'"),
        (SAMPLES.replace("61.5", "61,5"), "line 2: the row has 4 cells"),
        (SAMPLES.partition("\n")[2], "has no header"),
        ("id,er\n", "no rows"),
    ],
)
def test_a_bad_sample_table_is_refused(read, text, cause):
    with pytest.raises(InputError, match=f"samples.txt.*{cause}"):
        read(TABLE, samples=text).column("er")


def test_labels_that_only_look_like_numbers_or_gaps_are_kept(read):
    cohort = read(TABLE, samples="id,patient,drug,her2\n1-a,007,None,+\nB,7,none,-\nC,08,5,-\n")
    assert cohort.labels("patient").tolist() == ["007", "7", "08"]
    assert cohort.labels("drug").notna().all()
    assert cohort.labels("her2").tolist() == ["+", "-", "-"]


def test_a_column_named_like_a_gene_is_still_a_header(read):
    cohort = read("gene\tA\tB\nSET\t1.5\t2\nKRAS\t3\t4\n", samples="id,set,kras\nA,train,wt\nB,test,mut\n")
    assert cohort.labels("set").tolist() == ["train", "test"]


def test_a_unit_is_dropped_only_when_every_value_has_it(read):
    cohort = read(TABLE, samples="id,time,mixed\n1-a,24 h,1 h\nB,0.5h,30 min\nC,,2 h\n")
    assert_array_equal(cohort.numbers("time"), [24, 0.5, np.nan])
    with pytest.raises(InputError, match="must hold numbers"):
        cohort.numbers("mixed")


def test_rename_then_recode(read):
    cohort = read(
        TABLE, samples=SAMPLES, rename={"ER": "status"}, recode={"status": {"POS": "1", "neg": "0"}}
    )
    assert cohort.column("status").tolist() == [1, 1, 0]
    with pytest.raises(InputError, match=r"no label 'poss'.*Did you mean 'pos'"):
        read(TABLE, samples=SAMPLES, recode={"er": {"poss": "1"}})
    with pytest.raises(InputError, match="two sample columns the name 'age'"):
        read(TABLE, samples=SAMPLES, rename={"er": "age"})


@pytest.mark.parametrize(
    "text",
    [
        "ID\tGene Symbol\nP1\tDDR1 /// MIR4640\np2\t---\np3\tTP53 /// TP53\np4\tARG5,6\n",
        "Probe Set ID\tGene Symbol\np1\tDDR1\np1\tMIR4640\np3\tTP53\np3\tTP53\np4\tARG5,6\n",
        "ID\tgene_assignment\np1\tNM_1 // DDR1 // x // 6p // 780 /// NR_2 // MIR4640 // y // 6p // 1\n"
        "p2\t---\np3\tNM_3 // TP53 // z // 17p // 7157\np4\tNM_4 // ARG5,6 // z // 5 // 2\n",
    ],
    ids=["GEO", "chip", "Affymetrix"],
)
def test_probes_of_several_genes_follow_the_policy(read, text):
    cohort = read(TABLE, features=text)
    assert list(cohort.genes()) == ["", "", "TP53", "ARG5,6"]
    assert any("map to several genes: 1;" in note for note in cohort.notes)
    assert read(TABLE, features=text, multi_gene="first").genes()[0] == "DDR1"


@pytest.mark.parametrize(
    ("policy", "expected"),
    [("mean", [5.5 / 3, 8 / 3, 4.5]), ("median", [1.5, 2, 4.5]), ("highest", [4, 5, 6])],
)
def test_probes_of_one_gene_are_merged_by_the_policy(read, policy, expected):
    cohort = read(TABLE, features="id,symbol\np1,X\np2,X\np3,\np4,X\n", collapse=policy)
    names, values = cohort.gene_values(cohort.genes())
    assert list(names) == ["X"]
    assert values[0] == pytest.approx(expected)


def test_genes_take_the_type_and_spelling_of_the_list(read):
    cohort = read(named(1, 2, 3, corner="probe"), features="id,symbol,Entrez\n1,Tp53,7157\n2,Myc,3\n3,,\n")
    assert list(cohort.genes(["TP53", "ESR1"])) == ["TP53", "Myc", ""]
    assert list(cohort.genes(["1", "2", "3"])) == ["7157", "3", ""]
    with pytest.raises(InputError, match=r"such as 'YAL001C'.*symbol such as 'Tp53'"):
        cohort.genes(["YAL001C"])


def test_gene_info_links_aliases_entrez_and_ensembl(read):
    symbols = read(named("p53", "SEPT6", "MYC", "SHARED"), gene_info=GENE_INFO)
    assert list(symbols.genes()) == ["TP53", "SEPTIN6", "MYC", "SHARED"]
    assert symbols.features["chromosome"].tolist()[:3] == ["17", "X", "8"]
    entrez = read(named(23157, 7157, corner="GeneID"), gene_info=GENE_INFO)
    ensembl = read(named("ENSG00000141510.18", "ENSG00000125354.2"), gene_info=GENE_INFO)
    assert [list(genes) for genes in matched_genes([entrez, ensembl])] == [
        ["SEPTIN6", "TP53"],
        ["TP53", "SEPTIN6"],
    ]
    with pytest.raises(InputError, match="knows 0 of the features"):
        read(TABLE, gene_info=GENE_INFO)


def test_cohorts_are_matched_by_genes_and_not_by_probe_numbers(read):
    first = read(named(1, 2, 3, corner="id"), features="id,symbol,entrez_id\n1,A,10\n2,B,20\n3,C,30\n")
    second = read(named(1, 2, 3, corner="id"), features="id,entrez_id\n1,30\n2,10\n3,\n")
    assert [list(genes) for genes in matched_genes([first, second])] == [["10", "20", "30"], ["30", "10", ""]]
    assert list(matched_genes([first, read(named("c", "a"))])[1]) == ["C", "A"]
    with pytest.raises(InputError, match=r"shares 0 genes.*'YAL001C'.*'A'"):
        matched_genes([first, read(named("YAL001C"))])
