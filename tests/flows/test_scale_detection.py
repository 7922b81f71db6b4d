"""Sequencing data is normalised for depth however it arrives, and other units are left alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cohortrank
from cohortrank.flows.importing import import_cohort, load_cohort
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.storage import matrix
from cohortrank.storage.errors import InputError
from cohortrank.storage.readers.soft import stated_base

RNG = np.random.default_rng(1)
SAMPLE_IDS = [f"S{number}" for number in range(1, 13)]
SAMPLES = pd.DataFrame({"group": ["control"] * 6 + ["treated"] * 6}, SAMPLE_IDS)


def simulate_counts(rng, gene_count=1000):
    """No gene differs; the treated samples are sequenced twice as deep."""
    depths = np.repeat([1, 2], 6) * rng.uniform(0.9, 1.1, 12)
    means = rng.lognormal(5, 2.2, (gene_count, 1)) * depths
    return rng.poisson(means * rng.gamma(25, 1 / 25, means.shape)).astype(float)


COUNTS = simulate_counts(RNG)
AMBIGUITY = RNG.uniform(0.95, 1.05, COUNTS.shape)
ESTIMATED = np.round(COUNTS * np.where(RNG.random((1000, 1)) < 0.3, AMBIGUITY, 1), 3)
PREFILTERED = COUNTS[(COUNTS >= 10).all(axis=1)]
CPM = COUNTS / COUNTS.sum(axis=0) * 1e6
FPKM = CPM / RNG.lognormal(0.8, 0.6, (1000, 1))
TPM = FPKM / FPKM.sum(axis=0) * 1e6
ARRAYS = RNG.normal(9, 1.6, (1000, 1)) + RNG.normal(0, 0.3, (1000, 12))


def build_frame(values, id_format="GEN{}"):
    return pd.DataFrame(values, columns=SAMPLE_IDS).rename(index=id_format.format)


def load_values(values, **options):
    return load_cohort(build_frame(values), ImportOptions(**options))


def compare_groups(source, **options):
    return cohortrank.compare(source, by="group", permutations=200, quiet=True, **options)


def replace_columns(values, replacement, count=3):
    return np.hstack([replacement[:, :count], values[:, count:]])


COUNT_FORMS = {
    "estimated": ESTIMATED,
    "one fraction": COUNTS + 0.5 * (np.arange(COUNTS.size).reshape(COUNTS.shape) == 7),
    "length-scaled": COUNTS * AMBIGUITY,
    "prefiltered": PREFILTERED,
    "prefiltered and estimated": ESTIMATED[(COUNTS >= 10).all(axis=1)],
    "prefiltered and length-scaled": (COUNTS * AMBIGUITY)[(COUNTS >= 10).all(axis=1)],
    "log2": np.log2(COUNTS + 1).round(4),
    "log2, one decimal": np.log2(COUNTS + 1).round(1),
    "ln": np.log1p(COUNTS).round(2),
    "log10": np.log10(COUNTS + 1).round(2),
    "offset 0.5": np.log2(COUNTS + 0.5).round(3),
    "logged and estimated": np.log2(ESTIMATED + 1),
    "logged and length-scaled": np.log2(COUNTS * AMBIGUITY + 1),
    "logged and prefiltered": np.log2(PREFILTERED + 1).round(2),
}


@pytest.mark.parametrize("form", COUNT_FORMS)
def test_depth_is_no_difference_in_any_form_of_counts(form):
    cohort = load_cohort((build_frame(COUNT_FORMS[form]), SAMPLES))
    result = compare_groups(cohort)
    assert cohort.attrs["source_scale"] == "counts"
    assert result["selected"].sum() <= 1  # as in COUNTS itself, by chance
    assert abs(np.median(result["log2_fold_change"])) < 0.03


@pytest.mark.parametrize("seed", range(6))
def test_logged_counts_give_the_values_of_the_counts(seed):
    rng = np.random.default_rng(seed)
    counts, base = simulate_counts(rng, 400), [2, np.e, 10][seed % 3]
    logs = np.round(np.log1p(counts) / np.log(base), rng.integers(3, 7))
    assert_allclose(load_values(logs).values(), load_values(counts).values(), atol=0.02)


@pytest.mark.parametrize("decimals", [1, 2, 4])
@pytest.mark.parametrize("values", [TPM, FPKM, CPM], ids=["TPM", "FPKM", "CPM"])
def test_normalised_units_are_only_logged(values, decimals):
    values = values.round(decimals)
    logs = np.log2(values + 1)
    assert_allclose(load_values(values).values(), logs, atol=1e-5)
    assert_allclose(load_values(logs.round(decimals)).values(), logs.round(decimals), atol=1e-5)


def test_prefiltered_fractional_counts_are_found_when_one_gene_dominates_the_totals():
    values = COUNT_FORMS["prefiltered and length-scaled"].copy()
    values[0] = np.tile([6e6, 4e7], 6)
    assert load_values(values).attrs["source_scale"] == "counts"


def test_arrays_are_not_counts_even_when_whole_and_unequally_bright():
    assert load_values(np.round(2**ARRAYS)).attrs["source_scale"] == "linear"
    unequal = ARRAYS + np.repeat([0, 1], 6)
    assert load_values(2**unequal).attrs["source_scale"] == "linear"
    assert load_values(unequal.round(1)).attrs["source_scale"] == "log2"
    assert load_cohort(build_frame(np.round(2**unequal), "{}_at")).attrs["source_scale"] == "linear"


def test_scale_overrides_the_detection_of_counts():
    logs = np.log2(COUNTS + 1)
    stated = load_values(logs, scale="log2")
    assert_allclose(stated.values(), logs, atol=1e-5)
    assert "look like logged counts" in stated.notes[0]
    assert_allclose(load_values(ESTIMATED, scale="abundance").values(), np.log2(ESTIMATED + 1), atol=1e-5)
    assert_allclose(load_values(logs, scale="log2-counts").values(), load_values(COUNTS).values(), atol=1e-4)
    with pytest.raises(InputError, match=r"cannot be log2\(count \+ 1\)"):
        load_values(COUNTS, scale="log2-counts")


@pytest.mark.parametrize(
    ("values", "converted"),
    [
        (COUNTS, np.log2(COUNTS + 1)),
        (np.log2(COUNTS + 1), np.log1p(COUNTS)),
        (TPM, np.log2(TPM + 1)),
        (np.log2(TPM + 1), TPM),
        (ARRAYS, 2**ARRAYS),
        (2**ARRAYS, ARRAYS),
        (ARRAYS, ARRAYS * np.log10(2)),
        (ARRAYS, ARRAYS * np.log(2)),
    ],
)
def test_samples_on_another_scale_are_converted_and_named(values, converted):
    cohort = load_values(replace_columns(values, converted))
    assert_allclose(cohort.values(), load_values(values).values(), atol=1e-3)
    assert cohort.notes[0].startswith("The samples 'S1', 'S2', 'S3' held")


@pytest.mark.parametrize(
    ("values", "other"),
    [
        (COUNTS, TPM),
        (COUNTS, np.log2(CPM + 1)),
        (np.log2(COUNTS + 1), np.log2(TPM + 1)),
        (TPM, FPKM),
        (ARRAYS, ARRAYS - ARRAYS.mean(axis=0)),
    ],
)
def test_scales_that_cannot_be_converted_are_refused_with_names(values, other):
    with pytest.raises(InputError, match=r"different scales.*'S1', 'S2', 'S3':"):
        load_values(replace_columns(values, other))
    assert load_values(replace_columns(values, other), scale="log2").shape == (1000, 12)


@pytest.mark.parametrize("transform", [np.asarray, lambda counts: np.log2(counts + 1)], ids=["raw", "logged"])
@pytest.mark.parametrize("fraction", [2e-4, 0.01])
def test_a_failed_library_is_left_out_and_named_with_its_depth(fraction, transform):
    counts = COUNTS.copy()
    counts[:, 2] = np.random.default_rng(0).binomial(counts[:, 2].astype(int), fraction)
    cohort = load_values(transform(counts))
    assert_allclose(cohort.values(), load_cohort(build_frame(COUNTS).drop(columns="S3")).values(), atol=1e-5)
    assert any(f"'S3' ({counts[:, 2].sum():,.0f} reads" in note for note in cohort.notes)
    assert load_values(transform(counts), min_library_size=0).shape[1] == 12


def test_min_library_size_sets_the_threshold():
    threshold = int(COUNTS[:, 6:].sum(axis=0).min())
    assert list(load_values(COUNTS, min_library_size=threshold).samples.index) == SAMPLE_IDS[6:]
    with pytest.raises(InputError, match="Lower `min_library_size`"):
        load_values(COUNTS, min_library_size=10**9)


def test_a_failed_library_is_found_in_tpm():
    reads = np.random.default_rng(0).multinomial(200, TPM[:, 0] / 1e6)
    cohort = load_values(replace_columns(TPM, reads[:, None] * 5000.0, 1))
    assert list(cohort.samples.index) == SAMPLE_IDS[1:]


def build_run_table():
    numbers = np.tile(np.arange(12), 3)
    run_ids = [f"SRR{100 + index}" for index in range(36)]
    counts = np.random.default_rng(0).multinomial(COUNTS.astype(int), [0.6, 0.39, 0.01])
    values = pd.DataFrame(counts.transpose(0, 2, 1).reshape(1000, 36), build_frame(COUNTS).index, run_ids)
    columns = {"Experiment": [f"SRX{number}" for number in numbers], "Bases": values.sum().to_numpy()}
    return values, pd.DataFrame(columns | {"group": SAMPLES["group"].to_numpy()[numbers]}, run_ids)


def test_the_runs_of_a_sample_are_summed_even_if_one_is_shallow():
    cohort = load_cohort(build_run_table())
    assert_array_equal(cohort.values(), load_values(COUNTS).values())
    assert list(cohort.samples.index) == [f"SRX{number}" for number in range(12)]
    assert cohort.labels("group").tolist() == SAMPLES["group"].tolist()
    assert any("36 sequencing runs into 12 samples" in note and "'Bases'" in note for note in cohort.notes)
    assert load_cohort(build_run_table(), ImportOptions(runs="keep", min_library_size=0)).shape[1] == 36


def test_a_matrix_on_disk_is_treated_like_one_in_memory(tmp_path, monkeypatch):
    values, samples = build_run_table()
    values = values.astype(float)
    values.iloc[:, :3] = np.log2(values.iloc[:, :3] + 1)
    expected = load_cohort((values, samples)).values()
    monkeypatch.setattr(matrix, "IN_MEMORY_CELLS", 1000)
    monkeypatch.setattr(matrix, "BLOCK_CELLS", 8000)
    assert_array_equal(import_cohort((values, samples), tmp_path / "store").values(), expected)
    assert_array_equal(expected, load_values(COUNTS).values())


@pytest.mark.parametrize(
    ("analysis", "options"),
    [
        ("compare", {"by": "group"}),
        ("compare", {"by": "stage"}),
        ("sam", {"by": "group"}),
        ("correlate", {"trait": "dose"}),
        ("survival", {"time": "months", "event": "died"}),
        ("timecourse", {"time": "dose"}),
    ],
)
def test_a_shift_of_nearly_all_genes_is_remarked(analysis, options):
    doses = np.repeat(np.arange(6), 2)
    samples = SAMPLES.assign(stage=np.repeat(list("abc"), 4), dose=doses, months=np.arange(12, 0, -1), died=1)
    for slope in (0, 0.3):
        source = (build_frame(ARRAYS + slope * doses), samples)
        result = getattr(cohortrank, analysis)(source, permutations=100, quiet=True, **options)
        assert any("--normalise median" in sentence for sentence in result.attrs["summary"]) == bool(slope)


def test_audit_tells_sparse_abundances_from_centred_genes():
    sparse = TPM * (np.random.default_rng(0).random(TPM.shape) < np.linspace(0.05, 0.6, 1000)[:, None])
    for values, is_centred in [(sparse, False), (ARRAYS - np.median(ARRAYS, axis=1, keepdims=True), True)]:
        findings = cohortrank.tables(cohortrank.audit(build_frame(values), quiet=True))["findings"]
        assert ("already centred" in findings.to_csv()) == is_centred


@pytest.mark.parametrize(
    ("text", "expected"),
    [("log e ratio", "ln"), ("log_e(Cy5/Cy3)", "ln"), ("log expression", None), ("log2 ratio", "log2")],
)
def test_the_base_in_a_geo_value_type(text, expected):
    assert stated_base([text]) == expected
