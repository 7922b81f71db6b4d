"""Which spellings are one label, which words are missing values, and how both are reported."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cohortrank
from cohortrank.flows.classes import select_classes
from cohortrank.flows.importing import load_cohort
from cohortrank.flows.joining import shared_classes
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.storage.annotations import label_key
from cohortrank.storage.errors import InputError


def build_tables(**columns):
    samples = pd.DataFrame(columns).rename(lambda index: f"S{index}")
    values = np.random.default_rng(0).normal(8, 0.3, (60, len(samples)))
    values[:20, :4] -= 3
    return pd.DataFrame(values, [f"G{index}" for index in range(60)], samples.index), samples


def build_cohort(recode=None, **columns):
    return load_cohort(build_tables(**columns), ImportOptions(scale="log2", recode=recode or {}))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Tumour", "tumour "),
        ("3C", "3c"),
        ("II", "ii"),
        ("M", "m"),
        ("a  b.", "A B"),
        ("WT/WT", "wt/wt"),
        ("1", "1.0"),
    ],
)
def test_spellings_of_one_label(first, second):
    assert label_key(first) == label_key(second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("AA", "Aa"),
        ("AA", "aa"),
        ("AaBb", "AABB"),
        ("Wx/wx", "wx/wx"),
        ("Rr_day1", "rr_day1"),
        ("1.1", "1.10"),
    ],
)
def test_different_labels(first, second):
    assert label_key(first) != label_key(second)


@pytest.mark.parametrize("labels", [("null", "het", "wt"), ("Aa", "AA", "control"), ("aa", "Aa", "AA")])
def test_three_genotypes_give_the_f_test_of_three_classes(labels):
    expression, samples = build_tables(group=np.repeat(labels, 4))
    result = cohortrank.compare(
        (expression, samples), by="group", variance="pooled", permutations=10, quiet=True
    )
    genes = cohortrank.tables(result)["genes"].set_index("feature").loc[expression.index]
    expected = stats.f_oneway(*np.split(expression.to_numpy(), 3, axis=1), axis=1).statistic
    assert genes["statistic"].to_numpy() == pytest.approx(expected, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize(
    ("labels", "is_class"),
    [
        (["null", "null", "wt", "wt"], True),
        (["NULL", "WT", "HET", "WT"], True),
        (["null", "null", "present", "present"], True),
        (["Null", "Null", "low", "high"], True),
        (["none", "none", "drug", "drug"], True),
        (["NA", "NA", "EU", "AS"], True),
        (["Na", "Na", "K", "K"], True),
        (["NULL", "NULL", "low", "high"], False),
        (["null", "null", "yes", "no"], False),
        (["null", "low", "low", "high"], False),
        (["null", "null", "1", "2"], False),
        (["NA", "NA", "CR", "PD"], False),
        (["[Not Available]", "I", "II", "II"], False),
    ],
)
def test_a_missing_value_word_is_a_class_or_is_reported(labels, is_class):
    cohort = build_cohort(group=labels)
    assert cohort.labels("group").notna().iloc[0] == is_class
    assert (f"Read as missing: {labels[0]!r} in 'group'" in " ".join(cohort.notes)) != is_class


def test_null_is_missing_in_a_table_that_writes_it_among_numbers():
    cohort = build_cohort(
        site=["null", "null", "a", "b"], p53=["null", "null", "wt", "wt"], age=["null", 1, 2, 3]
    )
    assert cohort.samples.notna().sum().to_dict() == {"site": 2, "p53": 4, "age": 3}


def test_merged_labels_are_reported_and_can_be_recoded_apart():
    labels = ["A", "A", "a", "NA"]
    merged = build_cohort(group=labels)
    assert "column 'group': 'A' = 'a'" in " ".join(merged.notes)
    with pytest.raises(InputError, match=r"two different classes.*'A' = 'a'.*'NA' in 'group'"):
        select_classes(merged, "group", None)
    recoded = build_cohort({"group": {"a": "recessive", "A": "dominant", "NA": "untyped"}}, group=labels)
    assert recoded.labels("group").tolist() == ["dominant", "dominant", "recessive", "untyped"]
    assert not any("group" in note for note in recoded.notes)


def test_recode_covers_the_other_spellings_of_a_label_but_not_other_genotypes():
    cohort = build_cohort(
        {"group": {"AA": "x", "tumour": "y", "?": "NA"}}, group=["AA", "Aa", "Tumour", "tumour", "?"]
    )
    assert cohort.labels("group").fillna("").tolist() == ["x", "Aa", "y", "y", ""]


def test_classes_and_conditions_follow_the_same_rule():
    cohort = build_cohort(allele=np.repeat(["aa", "Aa", "AA"], 2), dose=[0.5, 0.5, 1, 1, 2, 2])
    classes = select_classes(cohort, "allele", ["AA", "aa"])
    assert classes.cohort.samples.index.tolist() == ["S0", "S1", "S4", "S5"]
    assert classes.codes.tolist() == [1, 1, 0, 0]
    assert cohort.where(["allele=Aa"]).samples.index.tolist() == ["S2", "S3"]
    assert select_classes(cohort, "dose", ["1.0", "0.50"]).codes.tolist() == [1, 1, 0, 0]
    assert cohort.where(["dose=0.50"]).shape[1] == 2


def test_a_class_spelled_differently_in_another_cohort_keeps_its_samples():
    first = build_cohort(group=["no tumour", "no tumour", "tumour", "tumour"])
    second = build_cohort(group=["Tumour.", "No  tumour", "No  tumour", "No  tumour"])
    assert [classes.sizes.tolist() for classes in shared_classes([first, second], "group", None)] == [
        [2, 2],
        [3, 1],
    ]
