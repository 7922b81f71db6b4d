"""Composite ids, aliases and empty duplicate rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cohortrank
from cohortrank.compute.probes import collapse
from cohortrank.flows.importing import load_cohort
from cohortrank.flows.rank.streaming import StreamedGenes
from cohortrank.storage.composite_ids import split_composite_ids
from cohortrank.storage.identifiers import match_genes, unify_matches

GENES = pd.DataFrame(
    {
        "symbol": ["TP53", "HLA-A", "Y_RNA", "C1orf43", "RP11-34P13.7", *(f"ABC{n}" for n in range(25))],
        "entrez_id": [str(7157 + 13 * index) for index in range(30)],
        "ensembl_id": [f"ENSG{141510 + index:011}" for index in range(30)],
    }
)
GENE_INFO = (
    "entrez_id\tsymbol\tensembl_id\taliases\tchromosome\n"
    "7453\tWARS1\tENSG00000140105\tWARS|IFI53|SHARED\t14\n"
    "4513\tCOX2\tENSG00000198712\tMTCO2\tMT\n"
    "5743\tPTGS2\tENSG00000073756\tCOX2|SHARED\t1\n"
    "107075310\tMTCO2P12\tENSG00000229344\tMT-CO2\t1\n"
    "4609\tMYC\tENSG00000136997\tMAX\t8\n"
    "4149\tMAX\tENSG00000125952\t\t14\n"
)


def format_table(ids, corner="id"):
    return f"{corner}\ta\tb\n" + "".join(f"{name}\t{index}.5\t2.5\n" for index, name in enumerate(ids))


@pytest.mark.parametrize(
    "template",
    [
        "{ensembl_id}|{symbol}",
        "{ensembl_id}.12_{symbol}",
        "{ensembl_id}.12_PAR_Y|{symbol}",
        "{ensembl_id}.5_2:{symbol}",
        "{ensembl_id}_{symbol}_protein_coding",
        "{symbol}_{ensembl_id}",
        "{symbol} ({ensembl_id})",
        "{ensembl_id} ({symbol})",
        "{symbol}|{entrez_id}",
        "{entrez_id}|{symbol}",
        "{symbol} ({entrez_id})",
        "{symbol}..{entrez_id}.",
        "{symbol}_{entrez_id}",
        "{symbol}|{entrez_id}|{ensembl_id}",
        "ENST00000269305.9|{ensembl_id}.18|OTTHUMG00000162125.10|-|{symbol}-201|{symbol}|2579|protein_coding|",
        "{ensembl_id}.14_PAR_Y",
        "{ensembl_id}_at",
        "201746_at|{symbol}",
    ],
)
def test_composite_ids_are_split_in_cohorts_and_in_lists(read, template):
    ids = [template.format(**row) for row in GENES.to_dict("records")]
    kinds = [kind for kind in GENES if kind in template]
    features = read(format_table(ids), scale="log2").features
    assert features[[kind for kind in GENES if kind in features]].to_dict("list") == GENES[kinds].to_dict(
        "list"
    )
    assert match_genes(GENES[kinds[:1]], ids, "cohort").translate_names(ids) == list(GENES[kinds[0]])


@pytest.mark.parametrize(
    "template", ["ILMN_{}", "{}_s_at", "A_23_P{}", "IMAGE:{}", "AB{}.1", "chr1:{}", "gene {}", "G{}", "{}"]
)
def test_probe_ids_are_not_split(template):
    assert split_composite_ids(pd.Series([template.format(1000 + index) for index in range(50)])) is None


@given(st.lists(st.lists(st.sampled_from([*"|_.() :?", "TP53", "71", "ENSG00000141510"])).map("".join)))
def test_parts_of_any_id_occur_in_it(ids):
    parts = split_composite_ids(pd.Series(ids, dtype="str"))
    for kind in [] if parts is None else parts:
        assert all(part in ids[index] for index, part in parts[kind].dropna().items())


def test_lists_are_mapped_through_the_aliases_in_a_store(save, tmp_path):
    table = save(format_table(["WARS1", "MYC", "PTGS2"]))
    cohortrank.import_cohort(table, tmp_path / "store", gene_info=save(GENE_INFO, "info.tsv"))
    (tmp_path / "info.tsv").unlink()
    names = ["WARS", "wars1", "IFI53", "SHARED", "MAX", "COX2", "ENSG00000073756"]
    match = match_genes(load_cohort(tmp_path / "store").features, names, "store")
    # SHARED is ambiguous, and MAX and COX2 are the symbols of genes that the cohort lacks.
    assert match.translate_names(names) == ["WARS1", "SHARED", "MAX", "COX2", "PTGS2"]


@pytest.mark.parametrize("name", ["MT-CO2", "COX2", "ENSG00000198712"])
def test_mitochondrial_gene_gets_its_hgnc_symbol(read, name):
    cohort = read(format_table([name, "MYC", "MAX"]), gene_info=GENE_INFO)
    assert (cohort.genes()[0], cohort.features["entrez_id"].iloc[0]) == ("MT-CO2", "4513")
    assert list(cohort.genes(["COX2", "MYC"])) == ["COX2", "MYC", "MAX"]


def test_authority_symbol_has_priority_over_ncbis(read):
    info = "GeneID\tSymbol\tSymbol_from_nomenclature_authority\n1\tOLD\tmt-New\n2\tMyc\t-\n17711\tCYTB\t-\n"
    cohort = read(format_table([1, 2, 17711], "GeneID"), gene_info=info)
    assert list(cohort.genes()) == ["mt-New", "Myc", "mt-Cytb"]


def test_cohorts_with_old_and_new_symbols_share_one_label(read):
    cohorts = [read(format_table(["WARS", "Myc"])), read(format_table(["WARS1", "MYC"]), gene_info=GENE_INFO)]
    matches = unify_matches([match_genes(cohort.features, ["WARS", "myc"], "") for cohort in cohorts])
    assert [list(match.labels) for match in matches] == [["WARS1", "MYC"]] * 2


@pytest.mark.parametrize("policy", ["mean", "median", "highest"])
@pytest.mark.parametrize("empty_value", [0, np.log2(10), np.nan])
def test_empty_duplicate_row_does_not_dilute_its_gene(read, policy, empty_value):
    values = np.random.default_rng(0).normal(-2, 1, (3, 6)).astype(np.float32)
    table = pd.DataFrame(np.vstack([values, np.full((4, 6), empty_value)]), [*"ABC", *"ACCD"]).add_prefix("s")
    cohort = read(table.to_csv(sep="\t"), scale="log2", collapse=policy)
    expected = np.vstack([values, np.full(6, empty_value)])
    np.testing.assert_allclose(cohort.gene_values(cohort.genes())[1], expected, rtol=1e-6)
    np.testing.assert_allclose(np.vstack(list(StreamedGenes(cohort, cohort.genes()))), expected, rtol=1e-6)


@pytest.mark.parametrize("normalise", ["median", "none"])
def test_empty_duplicate_row_is_ignored_after_normalisation(read, normalise):
    rng = np.random.default_rng(0)
    ids = [f"ENSG{index:011}.3" for index in range(200)]
    table = pd.DataFrame(rng.normal(8, 1, (200, 6)) + np.arange(6) / 3, ids).add_prefix("s")
    table.loc[f"{ids[0]}_PAR_Y"] = 0.0
    cohort = read(table.to_csv(sep="\t"), scale="log2", normalise=normalise)
    names, values = cohort.gene_values(cohort.genes(ids))
    assert list(names) == ids
    np.testing.assert_array_equal(values[0], cohort.values()[0])


def test_single_sample_ignores_only_zero_rows():
    values = np.array([[4], [0], [2], [6]], np.float32)
    assert collapse(values, np.array([0, 0, 1, 1]), "mean").tolist() == [[4], [4]]


def test_kegg_ids_match_entrez_ids():
    features = pd.DataFrame({"symbol": ["TP53", "MYC"], "entrez_id": ["7157", "4609"]}, ["p1", "p2"])
    match = match_genes(features, ["hsa:7157", "hsa:1956"], "cohort")
    assert match.label_by_name == {"hsa:7157": "7157"}
