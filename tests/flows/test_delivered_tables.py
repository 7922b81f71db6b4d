"""Tables in the layouts of sequencing providers and R exports, against the clean table's result."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cohortrank.flows.importing import load_cohort
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.storage.errors import InputError

RNG = np.random.default_rng(7)
SAMPLES = ["WT_1", "WT_2", "WT_3", "KO_1", "KO_2", "KO_3"]
GENES = pd.Index([f"GN{index}X" for index in range(800)], name="gene")
MEANS = RNG.lognormal(3.5, 2.4, (800, 1)) * [1, 1.3, 0.8, 2, 2.4, 1.7] * RNG.gamma(20, 0.05, (800, 6))
COUNTS = pd.DataFrame(RNG.poisson(MEANS), GENES, SAMPLES)
LENGTHS = RNG.lognormal(7.7, 0.7, 800)
FPKM = (COUNTS.div(LENGTHS, axis=0) / COUNTS.sum() * 2e7).round(3)
ESTIMATED = (COUNTS * RNG.lognormal(0, 0.1, COUNTS.shape)).round(3)


@pytest.fixture
def load_table(tmp_path):
    def load(*parts, file_name="table.tsv", sheet_ids=None):
        pd.concat(parts, axis=1).to_csv(tmp_path / file_name, sep="\t")
        if sheet_ids is None:
            return load_cohort(tmp_path / file_name)
        sheet = pd.DataFrame({"id": sheet_ids, "expected": SAMPLES})[::-1]
        sheet.to_csv(tmp_path / "sheet.tsv", sep="\t", index=False)
        return load_cohort(tmp_path / file_name, ImportOptions(samples=tmp_path / "sheet.tsv"))

    return load


def average_groups(table):
    return table.T.groupby(lambda name: name[:2]).mean().T.round(2)


LAYOUTS = {
    "Novogene": [COUNTS.add_suffix("_count"), FPKM.add_suffix("_fpkm"), average_groups(FPKM)],
    "group means": [COUNTS, average_groups(COUNTS / COUNTS.sum() * 1e6)],
    "tximport": [FPKM.add_prefix("abundance."), COUNTS.add_prefix("counts.")],
    "CLC": [(COUNTS // 2).add_suffix(" - Unique gene reads"), COUNTS.add_suffix(" - Total counts")],
    "DESeq2": [COUNTS, (COUNTS / COUNTS.sum() * 1e6).add_prefix("norm.")],
    "raw and vst": [COUNTS.add_suffix("_raw"), np.log2(COUNTS + 8).add_suffix("_vst")],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_derived_columns_are_not_samples(load_table, layout):
    cohort = load_table(*LAYOUTS[layout])
    assert cohort.samples.index.tolist() == SAMPLES
    assert_allclose(cohort.values(), load_table(COUNTS).values())


@pytest.mark.parametrize(
    "names",
    [
        ["P1", "P1_norm", "P2", "P2_norm", "P3", "P3_norm"],
        ["RAW_1", "RAW_2", "RAW_3", "BM_1", "BM_2", "pool"],
    ],
)
def test_samples_named_like_measures_stay(load_table, names):
    assert load_table(COUNTS.set_axis(names, axis=1)).samples.index.tolist() == names


@pytest.mark.parametrize("is_merged", [False, True])
def test_a_second_header_row_names_the_measures(tmp_path, load_table, is_merged):
    header = "".join(f"\t{name}\t{'' if is_merged else name}" for name in SAMPLES)
    body = pd.concat([table[name] for name in SAMPLES for table in (FPKM, COUNTS)], axis=1)
    body.columns = ["RPKM", "raw_counts"] * 6
    (tmp_path / "firehose.txt").write_text(f"Hybridization REF{header}\n" + body.to_csv(sep="\t"))
    cohort = load_cohort(tmp_path / "firehose.txt")
    assert cohort.samples.index.tolist() == SAMPLES
    assert_allclose(cohort.values(), load_table(COUNTS).values())


def test_fractional_counts_are_normalised_when_one_gene_dominates_the_totals(load_table):
    table = ESTIMATED.copy()
    table.iloc[0] = [9e5, 1e5, 2e6, 3e4, 2e5, 4e4]
    cohort = load_table(table)
    assert cohort.attrs["source_scale"] == "counts"


def test_fractional_counts_beside_fpkm_are_refused(load_table):
    with pytest.raises(InputError, match="'KO_3': estimated counts"):
        load_table(FPKM.iloc[:, :3], ESTIMATED.iloc[:, 3:])


@pytest.mark.parametrize(("file_name", "total"), [("table.tsv", 1e6), ("gene_tpm.tsv", 4e5)])
def test_prefiltered_abundances_are_not_floored(load_table, file_name, total):
    table = FPKM[FPKM.min(axis=1) > 0]
    table = (table / table.sum() * total).round(3)
    assert_allclose(load_table(table, file_name=file_name).values(), np.log2(table + 1), atol=1e-5)


def test_a_failed_library_is_found_in_log_cpm(load_table):
    counts = COUNTS.assign(WT_2=np.random.default_rng(0).binomial(COUNTS["WT_2"], 0.0005))
    logs = np.log2((counts + 0.5) / counts.sum() * 1e6).drop(columns="WT_2")
    cohort = load_table(logs, np.log2((counts["WT_2"] + 0.5) / counts["WT_2"].sum() * 1e6))
    assert_allclose(cohort.values(), logs, atol=1e-5)


SIGNED_IDS = ["CD4+_1", "CD4+_2", "CD4+_3", "CD8(hi)_1", "CD8(hi)_2", "CD8(hi)_3"]


@pytest.mark.parametrize(
    ("columns", "sheet_ids"),
    [
        ([f"star/{name}/Aligned.sortedByCoord.out.bam" for name in SAMPLES], SAMPLES),
        ([f"X.data.aln.{name}.bam" for name in SAMPLES], SAMPLES),
        ([f"GSM10{index}_{name}" for index, name in enumerate(SAMPLES)], SAMPLES),
        (["CD4._1", "CD4._2", "CD4._3", "CD8.hi._1", "CD8.hi._2", "CD8.hi._3"], SIGNED_IDS),
    ],
)
def test_rewritten_ids_find_their_rows(load_table, columns, sheet_ids):
    cohort = load_table(COUNTS.set_axis(columns, axis=1), sheet_ids=sheet_ids)
    assert cohort.samples["expected"].tolist() == SAMPLES


def test_signs_that_r_made_alike_are_refused(load_table):
    columns = ["CD4._1", "CD4._2", "CD4._3", "CD4._1.1", "CD4._2.1", "CD4._3.1"]
    with pytest.raises(InputError, match=r"could belong to any of 'CD4\+_1', 'CD4-_1'"):
        load_table(
            COUNTS.set_axis(columns, axis=1), sheet_ids=[*SIGNED_IDS[:3], "CD4-_1", "CD4-_2", "CD4-_3"]
        )


def test_logs_of_whole_intensities_floored_at_one_are_not_counts(load_table):
    rng = np.random.default_rng(0)
    intensities = np.round(rng.lognormal(4, 2, (800, 1)) + rng.normal(0, 150, (800, 6)))
    logs = pd.DataFrame(np.log2(intensities.clip(1)), GENES, SAMPLES).round(3)
    assert_allclose(load_table(logs).values(), logs, atol=1e-5)
