"""One collection, written in each of the field's layouts, must read back the same."""

import json
import string
from itertools import zip_longest

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cohortrank.storage.errors import InputError
from cohortrank.storage.genelists import list_text
from cohortrank.storage.genesets import read_gene_sets


def draw_symbol(rng):
    letters = "".join(rng.choice(list(string.ascii_uppercase), rng.integers(3, 6)))
    return letters + str(rng.integers(1, 20)) * int(rng.random() < 0.7)


GENE_STYLES = {
    "human": draw_symbol,
    "mouse": lambda rng: draw_symbol(rng).capitalize(),
    "entrez": lambda rng: str(rng.integers(10, 10**6)),
    "ensembl": lambda rng: f"ENSG{rng.integers(10**6):011}",
    "serial": lambda rng: f"GEN{rng.integers(10**4):04}",
}
NAME_STYLES = ["HALLMARK_PROCESS_{}", "PW{:03}", "Signalling by factor {}", "GO:{:07}", "set{}"]


def build_collection(gene_style, name_style, sizes, seed=0):
    rng = np.random.default_rng(seed)
    genes = sorted({GENE_STYLES[gene_style](rng) for _ in range(300)})
    return {
        name_style.format(index + 1): rng.choice(genes, size, replace=False).tolist()
        for index, size in enumerate(sizes)
    }


def format_rows(rows, separator="\t"):
    return "".join(separator.join(row) + "\n" for row in rows)


def list_pairs(sets):
    return [(name, gene) for name, genes in sets.items() for gene in genes]


def list_set_rows(sets, *descriptions):
    return [[name, *(text.format(name) for text in descriptions), *genes] for name, genes in sets.items()]


def list_set_columns(sets, *descriptions, fill=""):
    return zip_longest(*list_set_rows(sets, *descriptions), fillvalue=fill)


def build_matrix(sets, corner, flags="01"):
    genes = sorted({gene for _, gene in list_pairs(sets)})
    return [
        [corner, *sets],
        *([gene, *(flags[gene in members] for members in sets.values())] for gene in genes),
    ]


def format_xml(sets):
    elements = (
        f'<GENESET STANDARD_NAME="{name}" MEMBERS="1,2" MEMBERS_SYMBOLIZED="{",".join(genes)}"/>\n'
        for name, genes in sets.items()
    )
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<MSIGDB NAME="x">\n{"".join(elements)}</MSIGDB>'


def format_reactome(sets):
    ids = {name: f"R-HSA-{100 + index}" for index, name in enumerate(sets)}
    return format_rows(
        [
            gene,
            ids[name],
            f"https://reactome.org/{ids[name]}",
            name,
            ("TAS", "IEA")[index % 2],
            "Homo sapiens",
        ]
        for index, (name, gene) in enumerate(sorted(list_pairs(sets), key=lambda pair: pair[1]))
    )


LAYOUTS = {
    "gmt": lambda sets: format_rows(list_set_rows(sets, "https://example.org/{}")),
    "gmt, blank descriptions": lambda sets: format_rows(list_set_rows(sets, "")),
    "gmt, one-word descriptions": lambda sets: format_rows(list_set_rows(sets, "curated")),
    "gmt, names as descriptions": lambda sets: format_rows(list_set_rows(sets, "{}")),
    "gmt, no descriptions": lambda sets: format_rows(list_set_rows(sets)),
    "gmt, commas": lambda sets: format_rows(list_set_rows(sets, "na"), ","),
    "gmt, padded": lambda sets: format_rows(zip(*list_set_columns(sets, "na"), strict=True), ","),
    "gmt, header": lambda sets: "name\tdescription\tgenes\n" + format_rows(list_set_rows(sets, "na")),
    "enrichr": lambda sets: format_rows(
        [name, "", *(f"{gene},1.0" for gene in genes), ""] for name, genes in sets.items()
    ),
    "gmx": lambda sets: format_rows(list_set_columns(sets, "na")),
    "gmx, blank descriptions": lambda sets: format_rows(list_set_columns(sets, "")),
    "columns": lambda sets: format_rows(list_set_columns(sets), ","),
    "columns, NA": lambda sets: format_rows(list_set_columns(sets, fill="NA")),
    "grp": lambda sets: "".join(f"{name}\n> about it\n" + "\n".join(sets[name]) + "\n" for name in sets),
    "labelled lines": lambda sets: "".join(f"{name}: {', '.join(sets[name])}\n" for name in sets),
    "msigdb json": lambda sets: json.dumps({name: {"pmid": "1", "geneSymbols": sets[name]} for name in sets}),
    "joined members, no header": lambda sets: format_rows((name, ",".join(sets[name])) for name in sets),
    "json of lists": lambda sets: f"// comment\n{json.dumps(sets, indent=2)}",
    "json of records": lambda sets: json.dumps([{"name": name, "genes": sets[name]} for name in sets]),
    "xml": format_xml,
    "set, gene": lambda sets: format_rows(list_pairs(sets)),
    "gene, set": lambda sets: format_rows(sorted(pair[::-1] for pair in list_pairs(sets))),
    "unknown header": lambda sets: format_rows([("ind", "values"), *list_pairs(sets)], ","),
    "unknown set header": lambda sets: format_rows([("programme", "symbol"), *list_pairs(sets)], ","),
    "decoupler": lambda sets: format_rows(
        [("source", "target", "weight"), *((*pair, "0.5") for pair in list_pairs(sets))]
    ),
    "msigdbr": lambda sets: format_rows(
        [
            ("gs_cat", "gs_name", "gene_symbol", "entrez_gene"),
            *(("H", *pair, "1") for pair in list_pairs(sets)),
        ]
    ),
    "joined members": lambda sets: format_rows(
        [("pathway", "genes"), *((name, ";".join(genes)) for name, genes in sets.items())]
    ),
    "matrix": lambda sets: format_rows(build_matrix(sets, "gene")),
    "matrix, totals": lambda sets: format_rows(
        [
            *build_matrix(sets, "gene", ("0.0", "1.0")),
            ["Total", *(str(len(genes)) for genes in sets.values())],
        ]
    ),
    "matrix, no corner": lambda sets: format_rows(build_matrix(sets, "", ("FALSE", "TRUE")), ","),
    "matrix, transposed": lambda sets: format_rows(zip(*build_matrix(sets, "name"), strict=True)),
}


def sort_members(sets):
    return {name: sorted(genes) for name, genes in sets.items()}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("sizes", [(12, 30, 8, 21, 17), (15, 15, 15, 15), (20, 11)], ids=str)
def test_layout_is_recognised_from_content(save, layout, sizes):
    for seed, gene_style in enumerate(GENE_STYLES):
        sets = build_collection(gene_style, NAME_STYLES[(seed + len(layout)) % 5], sizes, seed)
        actual = read_gene_sets(save(LAYOUTS[layout](sets), "sets.txt"))
        assert sort_members(actual) == sort_members(sets), gene_style


@pytest.mark.parametrize("file_name", ["sets.gmt", "sets.gmx", "sets.gmt.txt"])
@pytest.mark.parametrize("layout", ["gmt", "gmt, no descriptions", "gmx", "set, gene", "msigdb json"])
def test_content_overrides_the_suffix(save, layout, file_name):
    sets = build_collection("human", NAME_STYLES[0], (12, 30, 8, 21))
    assert read_gene_sets(save(LAYOUTS[layout](sets), file_name)) == sets


@pytest.mark.parametrize("gene_style", ["entrez", "ensembl"])
def test_reactome_mapping_file_gives_pathways_by_name(save, gene_style):
    sets = build_collection(gene_style, NAME_STYLES[2], (12, 30, 8, 21))
    assert sort_members(read_gene_sets(save(format_reactome(sets)))) == sort_members(sets)


@pytest.mark.parametrize(
    "header", ["HALLMARK_X\n> Genes that are up.\n", "HALLMARK_X\n# https://example.org\n", "HALLMARK_X\n"]
)
def test_grp_header_lines_are_not_genes(save, header):
    assert read_gene_sets(save(f"{header}TP53\nMYC\nESR1\n", "a.grp")) == {
        "HALLMARK_X": ["TP53", "MYC", "ESR1"]
    }


def test_repeated_names_are_numbered_and_reported(save):
    sets = read_gene_sets(save("a\tna\tX\na\tna\tY\nb\tna\tZ\nb\tna\tZ\n", "sets.gmt"))
    assert sets == {"a": ["X"], "a#2": ["Y"], "b": ["Z"]}
    assert "were numbered: 'a#2'." in sets.notes[0]
    assert read_gene_sets(save('{"a": ["X"], "a": ["Y"]}')) == {"a": ["X"], "a#2": ["Y"]}


def test_weights_are_stripped_but_yeast_fusions_stay_whole(save):
    sets = read_gene_sets(save("a\t\tCLN2,1.0\tARG5,6\tDUR1,2,0.5\n", "sets.gmt"))
    assert sets == {"a": ["CLN2", "ARG5,6", "DUR1,2"]}
    assert "'CLN2,1.0', were stripped" in sets.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "gene\tdirection\nTP53\tup\nMYC\tup\nESR1\tdown\nFOS\tdown\n",
        "gene\tlogFC\tclass\nTP53\t1.5\ta\nMYC\t1.2\ta\nESR1\t-1\tb\nFOS\t-2\tb\n",
        "TP53\ttumour protein\nMYC\tan oncogene\nESR1\toestrogen receptor\nFOS\tsubunit of AP-1\n",
        "gene\torf\tphase\nTP53\tY1\tG1\nMYC\tY2\tG1\nESR1\tY3\tM\nFOS\tY4\tM\n",
        "TP53\t900\nMYC\t850\nESR1\t40\nFOS\t12\n",
        "hit\tmy value\nTP53\t0.9\nMYC\t0.8\nESR1\t0.4\nFOS\t0.1\n",
        "TP53, MYC, ESR1,\nFOS\n",
        "TP53 MYC\nESR1 FOS\n",
        '["TP53", "MYC", "ESR1", "FOS"]',
    ],
    ids=range(9),
)
def test_annotated_or_wrapped_list_stays_one_set(save, text):
    assert read_gene_sets(save(text, "mine.txt")) == {"mine": ["TP53", "MYC", "ESR1", "FOS"]}


@pytest.mark.parametrize("genes", [["TP53|7157", "MYC|4609", "FOS|2353"], ["TP53 (7157)", "MYC (4609)"]])
def test_composite_ids_in_a_list_stay_whole(save, genes):
    assert read_gene_sets(save("\n".join(genes), "mine.txt")) == {"mine": genes}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("TP53\tMYC\tFOS\nESR1\tJUN\tEGFR\nCDK1\tATM\tBAX\nRB1\tKIT\tMET\n", r"\.gmt if each row is a set"),
        ("\tAA1\tBB1\nCC1\t1\t0\nDD1\t0\t1\n", "does not show which are the genes"),
        ("".join(f"G{index}\t{index % 3}\n" for index in range(30)), "scores or set numbers"),
        ('{"a": {"size": "3"}}', "neither a list of genes"),
        ('{"a": ["X"', "starts as JSON but is not valid"),
        ("<?xml version='1.0'?><pathway/>", "without MSigDB's GENESET"),
        ("<!DOCTYPE a [<!ENTITY b 'c'>]><a/>", "XML entities"),
    ],
    ids=range(7),
)
def test_ambiguous_file_is_refused_with_the_cause(save, text, cause):
    with pytest.raises(InputError, match=cause):
        read_gene_sets(save(text, "sets.txt"))


@pytest.mark.parametrize(
    "genes",
    [
        ["=SUM(A1)", "+X1", "@Y", "-Z", "TP53"],
        ["ARG5,6", "DUR1,2", "CLN2"],
        ["A;B", "C;D"],
        ["TP53|7157", "MYC|4609"],
        ['5" end', "HLA-A /// HLA-B", "two words", "name"],
        ["7157"],
    ],
    ids=range(6),
)
def test_written_list_reads_back_as_the_same_genes(save, genes):
    assert read_gene_sets(save(list_text(genes), "selected.txt")) == {"selected": genes}


CELLS = [
    "",
    "na",
    "gene",
    "set",
    "TP53",
    "MYC",
    "SET_NAME",
    "a b",
    "0",
    "1",
    "2.5",
    '"',
    ">",
    "#",
    "{",
    "x,1",
]


@given(
    st.lists(st.lists(st.sampled_from(CELLS), max_size=5), max_size=8),
    st.sampled_from("\t,; |"),
    st.sampled_from(["sets.txt", "sets.gmt", "sets.gmx"]),
)
def test_any_grid_gives_sets_or_an_input_error(save, rows, separator, file_name):
    try:
        sets = read_gene_sets(save(format_rows(rows, separator), file_name))
    except InputError:
        return
    assert sets and all(name and genes and all(genes) for name, genes in sets.items())


TABLES_OF_SETS = {
    "PROGENy": (
        ("source", "target", "weight", "p_value"),
        lambda name, genes: [(name, gene, "1.5", "0.01") for gene in genes],
    ),
    "PROGENy, reordered, with no-break spaces": (
        ("target", "p_value", "source"),
        lambda name, genes: [
            (gene, "0.01", name.replace(" ", "\xa0", index % 2)) for index, gene in enumerate(genes)
        ],
    ),
    "joined members first": (("symbols_up", "cellName"), lambda name, genes: [(",".join(genes), name)]),
    "CellMarker": (
        ("cell_type", "cell_name", "Symbol"),
        lambda name, genes: [("Normal cell", name, gene) for gene in genes],
    ),
    "clusterProfiler": (
        ("ID", "Description", "pvalue", "geneID"),
        lambda name, genes: [(f"GO:000{name[-1]}", name, "0.01", "/".join(genes))],
    ),
    "g:Profiler": (
        ("source", "term_name", "adjusted_p_value", "intersections"),
        lambda name, genes: [("KEGG", name, "0.01", ",".join(genes))],
    ),
    "merged cells": (
        ("Pathway", "Gene"),
        lambda name, genes: list(zip_longest([name], genes, fillvalue="")),
    ),
    "subtypes": (("gene", "subtype"), lambda name, genes: [(gene, name) for gene in genes]),
    "stacked results": (
        ("gene", "contrast", "logFC"),
        lambda name, genes: [(gene, name, "1.5") for gene in genes],
    ),
    "YAML": ((), lambda name, genes: [(f"{name}:",), *((f"  - {gene}",) for gene in genes)]),
}


@pytest.mark.parametrize("layout", TABLES_OF_SETS)
def test_exported_table_keeps_its_sets_apart(save, layout):
    sets = build_collection("human", "Signalling by factor {}", (40, 60, 50))
    header, build_rows = TABLES_OF_SETS[layout]
    rows = [header, *(row for name, genes in sets.items() for row in build_rows(name, genes))]
    assert read_gene_sets(save(format_rows(rows), "sets.txt")) == sets


def test_terms_joined_beside_each_gene_are_sets(save):
    text = "TP53\tGO:0000001, GO:0000002\nMYC\tGO:0000002\nEGFR\tGO:0000001, GO:0000003\n"
    expected = {"GO:0000001": ["TP53", "EGFR"], "GO:0000002": ["TP53", "MYC"], "GO:0000003": ["EGFR"]}
    assert read_gene_sets(save(text, "genes.map")) == expected


@pytest.mark.parametrize(
    "text",
    [
        ",0\n0,TP53\n1,MYC\n2,EGFR\n3,KRAS\n",
        '"","V1"\n"1","TP53"\n"2","MYC"\n"3","EGFR"\n"4","KRAS"\n',
        'genes <- c("TP53", "MYC",\n "EGFR", "KRAS")\n',
        "['TP53', 'MYC', 'EGFR', 'KRAS']\n",
        "- TP53\n- MYC\n- EGFR\n- KRAS\n",
        "gene,source\nTP53,literature\nMYC,KEGG\nEGFR,KEGG\nKRAS,literature\n",
        "TP53\tENSG00000141510\nMYC\tENSG00000136997\nEGFR\tENSG00000146648\nKRAS\tENSG00000133703\n",
    ],
)
def test_exported_list_is_one_set(save, text):
    assert read_gene_sets(save(text, "guide.txt")) == {"guide": ["TP53", "MYC", "EGFR", "KRAS"]}


def test_accessions_beside_symbols_are_one_list(save):
    text = "ENSG00000141510\tTP53\nENSG00000136997\tMYC\nENSG00000146648\tEGFR\n"
    expected = ["ENSG00000141510", "ENSG00000136997", "ENSG00000146648"]
    assert read_gene_sets(save(text, "guide.txt")) == {"guide": expected}


def test_annotation_with_one_frequent_phrase_does_not_split_a_list(save):
    phases = ["late_G1_SCB"] * 14 + ["S"] * 3 + ["G2/M"] * 3
    rows = [(f"CDC{index}", f"Y{index}", phase) for index, phase in enumerate(phases)]
    text = format_rows([("symbol", "orf", "phase"), *rows, ("", "Y98", "S"), ("", "Y99", "G2/M")])
    assert read_gene_sets(save(text, "guide.txt")) == {"guide": [row[0] for row in rows]}
