"""Dye swaps are oriented once: by the import, or by the submitter."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cohortrank
from cohortrank.flows.importing import load_cohort
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.storage.errors import InputError

RNG = np.random.default_rng(2)
IS_TUMOUR, IS_SWAPPED = np.arange(16) < 8, np.arange(16) % 2 == 1
SIGNS = np.where(IS_SWAPPED, -1, 1)
EFFECTS = 1.5 * np.outer(np.arange(500) < 40, IS_TUMOUR)
ORIENTED = (RNG.normal(0, 0.8, (500, 1)) + EFFECTS + RNG.normal(0, 0.3, (500, 16))).round(4)


@pytest.fixture
def write_series(tmp_path):
    def write_series(values, processing="log2 ratio", **fields):
        ids = [f"GSM{100 + index}" for index in range(16)]
        fields = {
            "geo_accession": ids,
            "characteristics_ch1": np.where(IS_TUMOUR, "tissue: tumour", "tissue: normal"),
            "label_ch1": np.where(IS_SWAPPED, "Cy3", "Cy5"),
            "data_processing": [processing] * 16,
        } | fields
        header = "".join("\t".join([f"!Sample_{key}", *cells]) + "\n" for key, cells in fields.items())
        table = (
            pd.DataFrame(values, columns=ids)
            .rename(index="G{}".format)
            .to_csv(sep="\t", index_label="ID_REF")
        )
        path = tmp_path / "series_matrix.txt"
        path.write_text(f"{header}!series_matrix_table_begin\n{table}!series_matrix_table_end\n")
        return path

    return write_series


@pytest.mark.parametrize(
    ("signs", "processing"),
    [
        (SIGNS, "Lowess normalised log2(Cy5/Cy3)"),
        (SIGNS, "log2 ratio"),
        (-SIGNS, "log2 (Cy3/Cy5)"),
        (1, "log2(test/reference)"),
        (1, "log2 ratio"),
        (1, "log2(Cy5/Cy3)"),
    ],
)
def test_ratios_end_as_test_over_reference(write_series, signs, processing):
    cohort = load_cohort(write_series(ORIENTED * signs, processing))
    assert_allclose(cohort.values(), ORIENTED, atol=1e-6)
    assert any("Negated" in note and "GSM10" in note for note in cohort.notes) == (np.ndim(signs) == 1)


def test_the_planted_genes_are_found_with_their_fold_change(write_series):
    result = cohortrank.compare(
        write_series(ORIENTED * SIGNS), by="tissue", classes=["tumour", "normal"], quiet=True
    )
    planted = result.sel(feature=[f"G{index}" for index in range(40)])
    assert planted["selected"].all()
    assert planted["log2_fold_change"].mean() == pytest.approx(1.5, abs=0.06)


def test_a_reference_in_the_first_channel_is_the_denominator(write_series):
    path = write_series(
        ORIENTED * SIGNS,
        label_ch1=np.where(IS_SWAPPED, "Cy5", "Cy3"),
        source_name_ch1=["Universal reference RNA"] * 16,
        source_name_ch2=["biopsy"] * 16,
    )
    assert_allclose(load_cohort(path).values(), ORIENTED, atol=1e-6)


@pytest.mark.parametrize(
    ("column", "labels"),
    [("dye", ("Cy3", "Cy5")), ("dye_swap", ("yes", "no")), ("swapped", (1, 0)), ("Cy5", ("Ref", "patient"))],
)
def test_a_sample_table_can_show_the_swaps(column, labels):
    values = pd.DataFrame(ORIENTED * SIGNS).rename(index="G{}".format, columns="A{}".format)
    samples = pd.DataFrame({column: np.where(IS_SWAPPED, *labels)}, values.columns)
    assert_allclose(load_cohort((values, samples)).values(), ORIENTED, atol=1e-6)


def test_oriented_arrays_with_centred_genes_are_not_negated(write_series):
    values = ORIENTED + RNG.normal(0, 0.1, (500, 1)) * SIGNS
    values -= values.mean(axis=1, keepdims=True)
    cohort = load_cohort(write_series(values))
    assert_allclose(cohort.values(), values, atol=1e-6)
    assert any("taken as already oriented" in note for note in cohort.notes)


def test_the_option_overrides_the_detection_and_settles_a_contradiction(write_series):
    path = write_series(ORIENTED * SIGNS, "log2(test/reference)")
    with pytest.raises(InputError, match="Import it with `dye_swaps`"):
        load_cohort(path)
    assert_allclose(load_cohort(path, ImportOptions(dye_swaps="label=Cy3")).values(), ORIENTED, atol=1e-6)
    assert_allclose(load_cohort(path, ImportOptions(dye_swaps="none")).values(), ORIENTED * SIGNS, atol=1e-6)
    with pytest.raises(InputError, match="auto, none or COLUMN=VALUE"):
        cohortrank.open_cohort(path, dye_swaps="Cy3")


@pytest.mark.parametrize("swapped", [[], ["label=Cy3"]])
def test_a_red_green_comparison_does_not_negate_twice(write_series, swapped):
    result = cohortrank.compare(write_series(ORIENTED * SIGNS), red_green=True, swapped=swapped, quiet=True)
    changes = result["log2_fold_change"].sel(feature=[f"G{index}" for index in range(500)])
    assert_allclose(changes, ORIENTED.mean(axis=1), atol=1e-5)
