import gzip

import pytest

import cohortrank
from cohortrank.storage.errors import InputError
from cohortrank.storage.gene_info import read_gene_info
from cohortrank.storage.genesets import read_gene_sets
from cohortrank.storage.ontology import read_ontology

OBO = """format-version: 1.2

[Term]
id: GO:1
name: root
namespace: biological_process

[Term]
id: GO:2
name: child
namespace: biological_process
alt_id: GO:9
is_a: GO:1 ! root

[Term]
id: GO:3
name: part
namespace: biological_process
relationship: part_of GO:2 ! child

[Term]
id: GO:4
name: regulator
namespace: molecular_function
relationship: regulates GO:1 ! root

[Term]
id: GO:5
name: gone
is_obsolete: true

[Typedef]
id: part_of
name: part of
"""
GENE2GO = (
    "#tax_id\tGeneID\tGO_ID\tEvidence\tQualifier\n9606\t7157\tGO:3\tIEA\t-\n10090\t22059\tGO:3\tIEA\t-\n"
)


def gaf(*rows):
    lines = ("\t".join(["DB", "P1", *row, *[""] * 7, "taxon:9606", "", ""]) for row in rows)
    return "!gaf-version: 2.2\n" + "\n".join(lines)


@pytest.mark.parametrize(
    "text",
    [
        "TP53\nMYC\nESR1\n",
        "\ufeff# my genes\r\n TP53 \r\n\r\nMYC\r\nTP53\r\nESR1  # the receptor",
        "Genes of interest\n\nTP53\nMYC\nESR1\n",
        "Gene Symbol\nTP53\nMYC\nESR1\n",
        "TP53, MYC, ESR1\n",
        "TP53 MYC ESR1",
        "gene,score\nTP53,1\nMYC,2\nESR1,3\nTotal,6\n",
        "TP53\tMYC\tESR1",
        '"TP53",\n"MYC",\n"ESR1"\n',
        "TP53\t1.5\nMYC\t-2\nESR1\t0\n",
        "Top genes\nfeature\tgene\tp\np1\tTP53\t0.1\np2\t\t0.2\np3\tMYC\t0.3\np4\tESR1\t0.4\n",
        '"x"\n"1" "TP53"\n"2" "MYC"\n"3" "ESR1"\n',
        '"","x"\n"1","TP53"\n"2","MYC"\n"3","ESR1"\n',
        gzip.compress("TP53\nMYC\nESR1\n".encode("utf-16")),
    ],
    ids=range(14),
)
def test_a_list_however_it_was_typed(save, text):
    assert read_gene_sets(save(text, "mine.txt")) == {"mine": ["TP53", "MYC", "ESR1"]}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.GMT", "a\t\tX\tY\t\t\n\nb\tsome words\tZ\n"),
        ("s.txt", "a\thttp://a\tX\tY\nb\tna\tZ\n"),
        ("s.gmx", "a\tb\nna\tna\nX\tZ\nY\n"),
        ("s.csv", "set,gene\na,X\nb,Z\na,Y\n"),
    ],
)
def test_several_sets(save, name, text):
    assert read_gene_sets(save(text, name)) == {"a": ["X", "Y"], "b": ["Z"]}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("s.txt", "\n", "is empty"),
        ("s.txt", "gene\n", "holds no genes"),
        ("s.txt", "left\tright\nX\tY\nZ\tW\n", "none is headed `gene`"),
        ("s.txt", "score\n0.25\n0.5\n", "measurements, not genes"),
        ("go.obo", OBO, "cohortrank ontology"),
    ],
    ids=range(5),
)
def test_bad_sets_are_refused(save, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read_gene_sets(save(text, name))


def test_dates_in_a_list_are_reported(save, caplog):
    read_gene_sets(save("TP53\n1-Mar\n"))
    assert "'1-Mar'" in caplog.text


def test_annotations_rise_through_is_a_and_part_of_only(save):
    rows = [
        ("A", "", "GO:3"),
        ("B", "", "GO:9"),
        ("C", "", "GO:4"),
        ("D", "NOT|enables", "GO:2"),
        ("E", "", "GO:5"),
    ]
    assert read_ontology(save(OBO, "go.obo"), save(gaf(*rows))) == {
        "GO:1 root": ["A", "B"],
        "GO:2 child": ["A", "B"],
        "GO:3 part": ["A"],
        "GO:4 regulator": ["C"],
    }


def test_ontology_writes_sets_that_any_analysis_reads(save, tmp_path):
    files = save(OBO, "go.obo"), save(GENE2GO), tmp_path / "go.gmt"
    with pytest.raises(InputError, match="Choose one with `taxon`"):
        cohortrank.ontology(*files)
    cohortrank.ontology(
        *files, taxon=9606, min_size=1, gene_info=save("GeneID\tSymbol\n7157\tTP53\n", "info.tsv")
    )
    assert read_gene_sets(files[2]) == {"GO:1 root": ["TP53"], "GO:2 child": ["TP53"], "GO:3 part": ["TP53"]}


def test_published_sets(shared_data):
    hallmark = read_gene_sets(shared_data / "genesets" / "h.all.v7.0.symbols.gmt")
    assert (len(hallmark), len(hallmark["HALLMARK_HYPOXIA"])) == (50, 200)
    assert read_gene_sets(shared_data / "formats" / "randomSets.gmx")["random2"][:2] == ["GRB14", "KAZALD1"]


def test_a_line_break_in_a_quoted_description_makes_no_gene(save):
    path = save('gene,title\nTP53,"tumour\nprotein"\nMYC,oncogene\n', "mine.csv")
    assert read_gene_sets(path) == {"mine": ["TP53", "MYC"]}


def test_go_annotations_saved_from_a_spreadsheet(save):
    table = 'My annotations;\n"symbol";"GO ID"\n"X";"GO:2"\n;\n"Y";"GO:2"\n'
    assert read_ontology(save(OBO, "go.obo"), save(table))["GO:2 child"] == ["X", "Y"]


def test_a_gene_table_with_ids_as_floats_and_a_total(save):
    info = read_gene_info(save("GeneID,Symbol\n7157.0,TP53\nTotal,\n"))
    assert info[["entrez_id", "symbol"]].to_numpy().tolist() == [["7157", "TP53"]]


def test_a_short_list_that_ends_as_dos_files_did_is_read(tmp_path):
    genes = [f"G{number}" for number in range(20)]
    (tmp_path / "list.txt").write_bytes("\r\n".join([*genes, "\x1a"]).encode())
    assert list(*read_gene_sets(tmp_path / "list.txt").values()) == genes
