"""Samples that are not independent: shared between studies, or from one subject."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cohortrank
from cohortrank import InputError
from cohortrank.compute.meta.effects import hedges_g
from cohortrank.flows import duplicates
from cohortrank.flows.importing import load_cohort


def build_cohort(values, prefix="s", **columns):
    table = pd.DataFrame(values).add_prefix("G", axis=0).add_prefix(prefix)
    return table, pd.DataFrame(columns, table.columns)


def simulate_shared_controls(study_count, shared_count, offset_sd=0.0, size=4):
    """Each study renames and renormalises the first `shared_count` controls."""
    rng = np.random.default_rng(0)
    levels = rng.normal(8, 1.5, (600, 1))
    controls, cohorts = rng.normal(levels, 0.5, (600, shared_count)), {}
    for study in range(study_count):
        values = rng.normal(levels, 0.5, (600, 2 * size))
        values[:, :shared_count] = rng.normal(controls, 0.04)
        values = 1.1 * values + rng.normal(0, offset_sd, (600, 1))
        cohorts[f"study{study}"] = build_cohort(values, f"s{study}_", kind=["b"] * size + ["a"] * size)
    return cohorts


def run_audit(*cohorts, **options):
    result = cohortrank.audit(*cohorts, quiet=True, **options)
    return cohortrank.tables(result)["findings"], result.attrs["summary"]


def get_genes(cohorts, **options):
    return cohortrank.tables(cohortrank.meta(cohorts, quiet=True, **options))["genes"]


@pytest.mark.parametrize(("shared_count", "offset_sd"), [(4, 0), (1, 0), (2, 1.0), (4, 1.0), (0, 0)])
def test_audit_finds_the_controls_that_small_studies_share(shared_count, offset_sd):
    findings, summary = run_audit(simulate_shared_controls(2, shared_count, offset_sd))
    pairs = findings.query("check == 'duplicate'")[["sample", "other_sample"]].to_numpy().tolist()
    assert pairs == [[f"s0_{index}", f"s1_{index}"] for index in range(shared_count)]
    assert ("No sample was found twice." in summary) == (shared_count == 0)


def test_meta_refuses_a_study_whose_controls_are_all_shared():
    with pytest.raises(InputError, match=r"study1 has 4 samples .* also in study0.*Leave that cohort out"):
        get_genes(simulate_shared_controls(4, 4), by="kind")


def test_meta_counts_partly_shared_controls_in_the_first_study_only():
    cohorts = simulate_shared_controls(2, 2)
    values, samples = cohorts["study1"]
    expected = get_genes(cohorts | {"study1": (values.iloc[:, 2:], samples[2:])}, by="kind")
    pd.testing.assert_frame_equal(get_genes(cohorts, by="kind"), expected)


def test_prefilter_of_many_small_cohorts_loses_no_copy():
    cohorts = [load_cohort(cohort) for cohort in simulate_shared_controls(9, 2, 0.5, size=3).values()]
    assert len(cohorts) > duplicates.SKETCH_ABOVE_COHORTS
    assert len(duplicates.find_duplicates(cohorts).pairs) == 2 * 9 * 8 // 2


def test_copy_within_a_small_cohort_is_found_but_tight_replicates_are_not():
    rng = np.random.default_rng(0)
    profiles = rng.normal(rng.normal(8, 1.5, (600, 1)), 0.5, (600, 5))
    for columns, expected in [
        ([0, 1, 2, 3, 4, 1], [(1, 5)]),
        ([0, 0, 1, 1, 2, 2], []),
        ([0, 0, 0, 1, 1, 1], []),
    ]:
        cohort = load_cohort(build_cohort(rng.normal(profiles[:, columns], 0.04))[0])
        assert [
            (pair.sample, pair.other_sample) for pair in duplicates.find_duplicates([cohort]).pairs
        ] == expected


@pytest.mark.parametrize("shape", [(600, 4), (30, 12), (5, 12)])
def test_audit_says_where_it_could_not_search(shape):
    _, summary = run_audit({"tiny": build_cohort(np.random.default_rng(0).normal(8, 1, shape))[0]})
    assert "No sample was found twice." not in summary and "within tiny" in summary[-1]


def test_audit_reports_repeated_subjects_and_runs():
    values = np.random.default_rng(0).normal(8, 1, (100, 12))
    subjects, specimens = np.repeat(list("ABC"), 4), [f"SAMN{index // 2:08}" for index in range(12)]
    runs = [f"SRR{index:07}" for index in range(12)]
    findings, summary = run_audit(build_cohort(values, donor=subjects, BioSample=specimens, Run=runs))
    assert findings.set_index("check")["value"][["runs", "subjects"]].tolist() == [6, 3]
    assert "No sample was found twice." not in summary and "3 subjects" in " ".join(summary)


@pytest.mark.parametrize(
    "options", [{"by": "kind"}, {"time": "months", "event": "dead"}], ids=["classes", "survival"]
)
def test_repeated_samples_give_the_result_of_their_means(options):
    rng, repeated, averaged = np.random.default_rng(0), {}, {}
    for name in ("first", "second"):
        values = rng.normal(rng.normal(8, 1, (200, 12, 1)), 0.5, (200, 12, 3))
        columns = {"kind": ["a", "b"] * 6, "months": rng.uniform(1, 50, 12), "dead": [1, 1, 0] * 4}
        averaged[name] = build_cohort(values.mean(axis=2), **columns)
        columns = {key: np.repeat(column, 3) for key, column in (columns | {"who": range(12)}).items()}
        repeated[name] = build_cohort(values.reshape(200, -1), **columns)
    pd.testing.assert_frame_equal(
        get_genes(repeated, patient="who", **options), get_genes(averaged, **options), rtol=1e-3, atol=1e-4
    )


def test_paired_z_is_the_paired_t_test_and_the_effect_is_unchanged():
    rng = np.random.default_rng(0)
    values = np.tile(rng.normal(size=(50, 6)), 2) + rng.normal(0, 0.5, (50, 12))
    values[0, 0] = values[0, 6] = np.nan
    codes = np.repeat([0, 1], 6)
    paired = hedges_g(values, codes, np.arange(12).reshape(2, 6))
    expected = stats.ttest_rel(values[:, :6], values[:, 6:], axis=1, nan_policy="omit", alternative="greater")
    np.testing.assert_allclose(stats.norm.sf(paired["z"]), expected.pvalue)
    np.testing.assert_array_equal(paired["effect"], hedges_g(values, codes)["effect"])


@pytest.mark.parametrize("method", ["weighted", "rhodes"])
@pytest.mark.parametrize("pair_count", [10, 6])
def test_paired_studies_keep_the_level_and_gain_power(pair_count, method):
    rng, cohorts = np.random.default_rng(0), {}
    subjects = np.r_[0:10, 10 - pair_count : 20 - pair_count]
    for name in ("first", "second", "third"):
        values = rng.normal(rng.normal(8, 1, (2000, 20))[:, subjects], 0.3)
        values[:100, :10] += 0.7
        cohorts[name] = build_cohort(values, kind=np.repeat(["a", "b"], 10), patient=subjects)
    options = {"by": "kind", "method": method, "permutations": 300, "draws": 2000}
    paired, unpaired = (
        get_genes(cohorts, independent=independent, **options).set_index("gene")["p"][
            cohorts["first"][0].index
        ]
        for independent in (False, True)
    )
    assert (paired[100:] <= 0.05).mean() < 0.06
    if method == "weighted":
        assert paired[:100].median() < unpaired[:100].median() / 5
    else:
        assert paired[:100].median() < 0.05


@pytest.mark.parametrize(("is_same_person", "expected_counts"), [(True, [20, 12]), (False, [20, 20])])
def test_equal_subject_ids_in_two_studies_count_once_if_expression_confirms(is_same_person, expected_counts):
    rng, cohorts = np.random.default_rng(0), {}
    people = rng.normal(8, 0.5, (500, 40))
    for name, start in [("first", 0), ("second", 12)]:
        person_start = start if is_same_person or not start else 20
        values = rng.normal(people[:, person_start : person_start + 20], 0.7)
        values[:100, ::2] += 2
        cohorts[name] = build_cohort(values, kind=["a", "b"] * 10, subject=np.arange(start, start + 20))
    assert cohortrank.meta(cohorts, by="kind", quiet=True)["samples"].values.tolist() == expected_counts
