"""Which columns of a table are samples, and directories with one file for each sample."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from cohortrank.flows.importing import import_cohort, load_cohort
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.flows.sources import find_source
from cohortrank.storage.errors import InputError
from cohortrank.storage.readers.columns import classify_columns
from cohortrank.storage.readers.raw import Request

RNG = np.random.default_rng(3)
IDS = [f"S{number}" for number in range(1, 7)]
GENES = pd.Index([f"ENSG{number:011}" for number in range(300)], name="gene_id")
COUNTS = pd.DataFrame(RNG.poisson(RNG.lognormal(5, 2, (300, 1)) * np.repeat([1, 2], 3)), GENES, IDS)
FPKM = (COUNTS / COUNTS.sum() * 1e6 / RNG.uniform(1, 5, (300, 1))).round(3)
SHEET = "sample,group\n" + "".join(f"{name},{'ab'[index // 3]}\n" for index, name in enumerate(IDS))
EXPECTED = load_cohort(COUNTS).values()


def assert_is_counts(cohort, sample_ids=IDS):
    assert list(cohort.samples.index) == sample_ids
    assert_array_equal(cohort.values(), EXPECTED)


EXTRA_COLUMNS = {
    "BioMart": {"percentage_gene_gc_content": RNG.uniform(30, 70, 300), "entrezgene_id": np.arange(300) + 1},
    "GC": {"GC": RNG.uniform(0.3, 0.7, 300), "Gene length (bp)": RNG.integers(500, 9000, 300)},
    "numbered chromosomes": {"gene_chr": RNG.integers(1, 23, 300), "gene_start": RNG.integers(1, 10**8, 300)},
    "late X": {"chromosome_name": ["1"] * 290 + ["X"] * 10},
    "chromosomes under any name": {"mapped to": ["1", "2", "3", "MT"] * 75},
    "DESeq2": {
        name: RNG.random(300) for name in ("baseMean", "log2FoldChange", "lfcSE", "stat", "A_vs_B.padj")
    },
    "limma": {name: RNG.random(300) for name in ("logFC", "AveExpr", "t", "P.Value", "adj.P.Val", "B")},
    "group summaries": {
        "ctl_mean": COUNTS.mean(axis=1),
        "ctl_sd": COUNTS.std(axis=1),
        "total_counts": COUNTS.sum(axis=1),
    },
    "unknown name": {"phyloP100": RNG.normal(size=300)},
}


@pytest.mark.parametrize("sheet", [None, SHEET], ids=["alone", "with a sample table"])
@pytest.mark.parametrize("kind", EXTRA_COLUMNS)
def test_annotations_and_statistics_are_not_samples(read, kind, sheet):
    table = COUNTS.assign(**EXTRA_COLUMNS[kind])
    assert_is_counts(read(table.to_csv(sep="\t"), samples=sheet))
    assert_is_counts(read(table.iloc[:, np.roll(np.arange(table.shape[1]), -6)].to_csv(), samples=sheet))


@pytest.mark.parametrize(
    "names",
    [
        ["GC1", "GC2", "GC_3", "FC1", "FC_2", "FC_3"],
        ["SD_1", "SD_2", "SD_3", "FDR_1", "FDR_2", "FDR_3"],
        ["P1_norm", "P1_adj", "P2_norm", "P2_adj", "WT_30_min", "WT_total_1"],
        ["liver", "brain", "heart", "lung", "kidney", "skin"],
        ["A", "B", "C", "F", "P", "T"],
    ],
)
def test_sample_names_that_resemble_such_columns_are_samples(read, names):
    assert_is_counts(read(COUNTS.set_axis(names, axis=1).to_csv()), names)


def test_a_sample_table_decides_against_the_names(read):
    names = ["GC", "Start", "End", "mean", "S5", "S6"]
    sheet = "sample,group\n" + "".join(f"{name},a\n" for name in names)
    assert_is_counts(read(COUNTS.set_axis(names, axis=1).to_csv(), samples=sheet), names)
    assert_is_counts(read(COUNTS.assign(pooled=COUNTS.sum(axis=1) / 6).to_csv(), samples=SHEET))


def test_an_unlisted_column_stays_only_if_it_resembles_the_samples(read):
    table = COUNTS.assign(PC1=RNG.normal(size=300), PC2=RNG.normal(size=300))
    assert_is_counts(read(table.to_csv(), samples=SHEET.replace("S6,b\n", "")))


def test_genes_named_like_annotations_stay_when_samples_are_in_rows(read):
    genes = ["GC", "MAX", "CPM", "TPM1", "TPM2", "T", *GENES[6:]]
    cohort = read(COUNTS.set_axis(genes).T.to_csv(), samples=SHEET, min_count=0)
    assert list(cohort.features.index) == genes


@pytest.mark.parametrize(
    ("count_name", "fpkm_name"),
    [
        ("{}_count", "{}_fpkm"),
        ("{}", "{}.FPKM"),
        ("Read_Count.{}", "TPM.{}"),
        ("{} (raw counts)", "{} (FPKM)"),
    ],
)
def test_counts_are_preferred_among_the_measures_of_a_sample(read, count_name, fpkm_name):
    table = FPKM.rename(columns=fpkm_name.format).join(COUNTS.rename(columns=count_name.format))
    assert_is_counts(read(table.to_csv()))
    assert_is_counts(load_cohort(table))
    assert read(table.to_csv(), samples=SHEET).labels("group").tolist() == list("aaabbb")


def test_another_measure_is_chosen_by_the_option_or_the_sample_table(read):
    text = COUNTS.add_suffix("_count").join(FPKM.add_suffix("_fpkm")).to_csv()
    for options in (
        {"measure": "fpkm"},
        {"samples": SHEET.replace(",a", "_fpkm,a").replace(",b", "_fpkm,b")},
    ):
        assert_allclose(read(text, **options).values(), np.log2(FPKM + 1), atol=1e-5)
    with pytest.raises(InputError, match=r"no columns of the measure 'TPM'.*'counts', 'FPKM'"):
        read(text, measure="TPM")


def test_samples_with_different_measures_are_refused(read):
    table = COUNTS.iloc[:, :4].add_suffix("_count").join(FPKM.iloc[:, 4:].add_suffix("_fpkm"))
    with pytest.raises(InputError, match=r"different measures.*'S5_fpkm', 'S6_fpkm'"):
        read(table.to_csv())


@pytest.mark.parametrize("name_format", ["{0}.{1}", "{1}-{0}"])
def test_genomestudio_gives_one_signal_for_each_sample(read, name_format):
    signals = (2 ** RNG.normal(9, 1, (300, 6))).round(2)
    columns = {"ProbeID": np.arange(300) + 10**6}
    for name, signal in zip(IDS, signals.T, strict=True):
        measures = {"MIN_Signal": signal / 2, "AVG_Signal": signal, "Detection Pval": RNG.random(300)}
        measures |= {"BEAD_STDERR": signal / 20, "Avg_NBEADS": RNG.integers(10, 40, 300)}
        columns |= {name_format.format(name, measure): values for measure, values in measures.items()}
    table = pd.DataFrame(columns, pd.Index([f"GEN{index}" for index in range(300)], name="TargetID"))
    cohort = read(table.to_csv(sep="\t"), samples=SHEET)
    assert cohort.labels("group").to_dict() == dict(zip(IDS, "aaabbb", strict=True))
    assert_allclose(cohort.values(), np.log2(signals), atol=1e-5)


WORDS = st.sampled_from(["S1", "S2", "count", "fpkm", "tpm", "sd", "mean", "gc", "signal", "p", "", "(", "é"])


@given(st.lists(st.lists(WORDS, max_size=3).map("_".join), max_size=8))
def test_every_column_gets_exactly_one_role(names):
    try:
        roles = classify_columns("table.tsv", names, [False] * len(names), Request())
    except InputError as error:
        assert "different measures" in str(error)
    else:
        assert sorted(roles.annotations + roles.values + roles.excluded) == list(range(len(names)))


def format_table(index_name, header=True, preamble="", **columns):
    return preamble + pd.DataFrame(columns, GENES).to_csv(sep="\t", index_label=index_name, header=header)


def format_sample(program, name):
    counts, tpm = COUNTS[name], FPKM[name]
    strands = {"unstranded": counts, "stranded_first": counts // 9, "stranded_second": counts - counts // 9}
    match program:
        case "salmon":
            return format_table("Name", Length=900, EffectiveLength=750.5, TPM=tpm, NumReads=counts * 1.0)
        case "kallisto":
            return format_table("target_id", length=900, eff_length=750.5, est_counts=counts, tpm=tpm)
        case "RSEM":
            lengths = {"transcript_id(s)": "t1,t2", "length": 900, "effective_length": 750.5}
            return format_table("gene_id", **lengths, expected_count=counts, TPM=tpm, FPKM=tpm)
        case "STAR":
            return format_table("", False, "N_unmapped\t9\t9\t9\nN_noFeature\t5\t90\t7\n", **strands)
        case "other":
            return format_table("gene", fpkm=tpm, count=counts)
        case "HTSeq":
            return format_table("", False, count=counts) + "__no_feature\t5000\n"
        case "featureCounts":
            columns = {
                "Chr": "1;1",
                "Start": 5,
                "End": 90,
                "Strand": "+",
                "Length": 86,
                f"/x/{name}.bam": counts,
            }
            return format_table("Geneid", True, "# Program:featureCounts v2\n", **columns)
    text = format_table("gene_id", gene_name="A", **strands, tpm_unstranded=tpm, fpkm_uq_unstranded=tpm)
    return "# gene-model: v36\n" + text.replace("\n", "\nN_unmapped\t\t9\t9\t9\t\t\n", 1)


LAYOUTS = [
    ("salmon", "{}/quant.sf"),
    ("salmon", "{}_quant/salmon/quant.sf"),
    ("kallisto", "{}/abundance.tsv"),
    ("RSEM", "{}.genes.results"),
    ("STAR", "{}_ReadsPerGene.out.tab"),
    ("STAR", "{}/ReadsPerGene.out.tab"),
    ("other", "{}.txt"),
    ("HTSeq", "{}.htseq.counts"),
    ("featureCounts", "{}.featureCounts.txt"),
    ("GDC", "download/{}.rna_seq.augmented_star_gene_counts.tsv"),
]


def write_samples(directory, program, layout):
    paths = [directory / layout.format(name) for name in IDS]
    for name, path in zip(IDS, paths, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(format_sample(program, name))
        (path.parent / "Log.final.out").write_text("Number of input reads |\t100\n")
    return paths


@pytest.mark.parametrize(("program", "layout"), LAYOUTS)
def test_one_file_for_each_sample_is_one_cohort(tmp_path, program, layout):
    paths = write_samples(tmp_path, program, layout)
    assert_is_counts(load_cohort(tmp_path))
    assert set(paths) <= set(find_source(tmp_path, None, None).parts)
    single = load_cohort(paths[0])
    assert (single.shape[1], single.attrs["source_scale"]) == (1, "counts")


def test_a_sample_table_may_name_the_files_and_a_changed_file_is_imported_again(tmp_path):
    paths = write_samples(tmp_path / "gdc", "GDC", "{0}-uuid/{0}.tsv")
    (tmp_path / "gdc" / "samples.csv").write_text(SHEET.replace(",a", "-uuid,a").replace(",b", "-uuid,b"))
    cohort = import_cohort(tmp_path / "gdc", tmp_path / "store")
    assert cohort.labels("group").tolist() == list("aaabbb")
    paths[0].write_text(format_sample("GDC", "S6"))
    values = import_cohort(tmp_path / "gdc", tmp_path / "store").values()
    assert_array_equal(values[:, 0], values[:, 5])


def test_the_strand_is_chosen_with_measure(tmp_path):
    write_samples(tmp_path, "STAR", "{}ReadsPerGene.out.tab")
    cohort = load_cohort(tmp_path, ImportOptions(measure="stranded_second"))
    assert_array_equal(cohort.values(), load_cohort(COUNTS - COUNTS // 9).values())


def test_files_are_joined_by_id_and_must_have_the_same_features(tmp_path):
    paths = write_samples(tmp_path, "salmon", "{}/quant.sf")
    header, *rows = paths[1].read_text().splitlines(keepends=True)
    paths[1].write_text("".join([header, *reversed(rows)]))
    (tmp_path / "S7").mkdir()
    cohort = load_cohort(tmp_path)
    assert_is_counts(cohort)
    assert "Subdirectories that hold no such file: 'S7'." in cohort.notes
    paths[1].write_text("".join([header, *rows[:-1]]))
    with pytest.raises(InputError, match=r"S2.quant.sf and .* differ in their features"):
        load_cohort(tmp_path)
    paths[1].write_text(format_sample("kallisto", "S2"))
    with pytest.raises(InputError, match="output of one program"):
        load_cohort(tmp_path)


def test_several_sample_tables_in_cohort_toml(save):
    save(SHEET, "cohort/groups.csv")
    save(SHEET.replace("group", "site"), "cohort/sites.csv")
    directory = save(COUNTS.to_csv(), "cohort/expression.csv").parent
    for value, columns in [('"groups.csv"', ["group"]), ('["groups.csv", "sites.csv"]', ["group", "site"])]:
        save(f"samples = {value}", "cohort/cohort.toml")
        assert list(load_cohort(directory).samples.columns) == columns
