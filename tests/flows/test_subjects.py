"""The rule that detects subjects and sequencing runs, and the reduction to independent units."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cohortrank.flows.classes import select_classes
from cohortrank.flows.importing import import_cohort, load_cohort
from cohortrank.flows.subjects import find_runs, find_subjects
from cohortrank.flows.units import reduce_classes

INDEX = np.arange(12)
PAIRS = (INDEX // 2).tolist()


def build_table(ids=None, **columns):
    return pd.DataFrame(columns, ids or [f"s{index}" for index in INDEX])


def format_ids(prefix, numbers):
    return [f"{prefix}{1000 + number}" for number in numbers]


@pytest.mark.parametrize(
    "name",
    [
        *("patient", "Subject ID", "donor_id", "individual:ch1", "ParticipantID", "mouse", "animal.no"),
        *("case_submitter_id", "bcr_patient_barcode", "Characteristics[individual]", "USUBJID", "PATIENTID"),
        *("icgc_donor_id", "macaque", "child_id", "PID", "dog_id", "cases.submitter_id"),
        *("assigned unique patient id", "submitted_subject_id", "specimen_id", "BioSample"),
    ],
)
def test_subject_columns_are_detected_by_name(name):
    assert find_subjects(build_table(**{name: format_ids("P", PAIRS)})).codes.tolist() == PAIRS


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("patient_age", 40 + INDEX // 2),
        ("subject status", format_ids("stage", PAIRS)),
        ("mouse strain", ["C57BL/6", "129S1", "DBA/2"] * 4),
        ("patient", ["yes", "no"] * 6),
        ("case", INDEX % 2 + 1),
        ("mouse", ["WT", "KO", "het"] * 4),
        ("individual", ["healthy control", "SLE patient", "RA patient"] * 4),
        ("donor", ["D1"] * 12),
        ("experiment", ["alpha", "cdc15", "elu"] * 4),
        ("specimen", ["FFPE", "frozen", "fresh"] * 4),
        ("matched_control", format_ids("GSM", PAIRS)),
    ],
)
def test_other_columns_are_not_subjects(name, values):
    assert not find_subjects(build_table(**{name: values})).has_repeats


def test_placeholders_and_missing_values_are_separate_subjects():
    labels = ["P1", "P1", "P2", "P2", "P3", "P4", "P5", "control", "control", "unknown", "unknown", None]
    assert find_subjects(build_table(patient=labels)).codes.tolist() == [0, 0, 1, 1, *range(2, 10)]


@pytest.mark.parametrize("separator", ["-", "."])
def test_tcga_barcodes_name_the_patient(separator):
    ids = [f"TCGA-AB-{1000 + index // 2}-{index % 2}1A".replace("-", separator) for index in INDEX]
    assert find_subjects(build_table(ids)).codes.tolist() == PAIRS


def test_options_and_the_tested_column_override_detection():
    table = build_table(donor=format_ids("D", PAIRS), litter=INDEX // 3)
    assert find_subjects(table, "litter").group_count == 4
    assert not find_subjects(table, independent=True).has_repeats
    assert not find_subjects(table, outcomes=["Donor"]).has_repeats


def test_runs_are_grouped_by_experiment_and_subjects_by_biosample():
    table = build_table(Experiment=format_ids("SRX", PAIRS), BioSample=format_ids("SAMN", INDEX // 4))
    assert find_runs(table).codes.tolist() == PAIRS
    assert find_subjects(table).group_count == 3
    assert find_runs(table.assign(Experiment=format_ids("SRX", INDEX))) is None


def test_a_biosample_with_several_treatments_is_not_summed():
    table = build_table(BioSample=format_ids("SAMN", PAIRS), lane=INDEX % 2)
    assert find_runs(table).codes.tolist() == PAIRS
    assert find_runs(table.assign(treatment=["drug", "mock"] * 6)) is None


def test_a_repeated_sample_name_is_one_subject_but_is_summed_only_in_a_table_of_runs():
    table = build_table(sample_name=format_ids("S", PAIRS))
    assert find_runs(table) is None and find_subjects(table).codes.tolist() == PAIRS
    assert find_runs(table.assign(lane=INDEX % 2)).codes.tolist() == PAIRS


def test_runs_share_a_subject_where_the_subject_is_missing():
    table = build_table(Experiment=format_ids("SRX", PAIRS), patient=["P1"] * 4 + ["P2"] * 4 + [None] * 4)
    assert find_subjects(table).codes.tolist() == [0] * 4 + [1] * 4 + [2, 2, 3, 3]


@pytest.mark.parametrize("is_stored", [False, True])
def test_units_are_the_means_of_each_subject_and_class(is_stored, tmp_path):
    samples = build_table(patient=format_ids("P", INDEX // 4), tissue=["normal", "tumour"] * 6)
    values = pd.DataFrame(np.random.default_rng(0).normal(8, 1, (50, 12)), columns=samples.index)
    values = values.rename(index="G{}".format)
    values.iloc[0, 0] = np.nan
    source = values, samples
    cohort = import_cohort(source, tmp_path / "cohort.zarr") if is_stored else load_cohort(source)
    units = reduce_classes(select_classes(cohort, "tissue", None), find_subjects(cohort.samples))
    expected = pd.DataFrame(cohort.values().T).groupby([INDEX // 4, INDEX % 2]).mean().to_numpy().T
    reduced = pickle.loads(pickle.dumps(units.classes.cohort))
    assert_allclose(reduced.values(), expected, rtol=1e-6)
    assert_allclose(reduced.take([1, 2]).rows(np.arange(50) < 3), expected[:3, 1:3], rtol=1e-6)
    assert units.subjects.codes.tolist() == [0, 0, 1, 1, 2, 2]
    assert units.classes.codes.tolist() == [0, 1] * 3
