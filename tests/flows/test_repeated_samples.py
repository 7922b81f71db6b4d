"""Analyses of cohorts in which subjects have several samples, and of blocks that are quantities."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cohortrank
from cohortrank import InputError
from cohortrank.flows.genewise.blocks import is_continuous

REPEATS = np.repeat(np.arange(12), [1, 2, 3, 4] * 3)
CLOSE = {"rtol": 5e-4, "atol": 5e-5}


def simulate_cohort(subjects, gene_count=200, seed=0, **columns):
    """Null genes whose subject effect is twice the noise."""
    rng, ids = np.random.default_rng(seed), [f"s{index}" for index in range(len(subjects))]
    values = rng.normal(8, 0.5, (gene_count, len(ids))) + rng.normal(size=(gene_count, len(ids)))[:, subjects]
    samples = pd.DataFrame({"subject": [f"P{subject:02}" for subject in subjects], **columns}, ids)
    return pd.DataFrame(values, [f"G{index}" for index in range(gene_count)], ids), samples


def run_analysis(kind, cohort, **options):
    """The result, and its main table in the order of the input."""
    result = getattr(cohortrank, kind)(cohort, scale="log2", **{"permutations": 200} | options)
    table = next(iter(cohortrank.tables(result).values()))
    return result, table.set_index("feature").loc[cohort[0].index] if "feature" in table else table


def compute_ols_t(values, *columns):
    """Each gene's t for the first column, over the samples that it has."""
    statistics = []
    for gene in values.to_numpy():
        is_present = ~np.isnan(gene)
        design = np.column_stack([*columns, np.ones(len(gene))])[is_present].astype(float)
        coefficients, _, rank, _ = np.linalg.lstsq(design, gene[is_present])
        variance = np.sum((gene[is_present] - design @ coefficients) ** 2) / (len(design) - rank)
        statistics.append(coefficients[0] / np.sqrt(variance * np.linalg.pinv(design.T @ design)[0, 0]))
    return statistics


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("compare", {"by": "group"}),
        ("sam", {"by": "group"}),
        ("correlate", {"trait": "dose"}),
        ("timecourse", {"time": "dose", "df": 2}),
        ("survival", {"time": "months", "event": "event", "covariate": "dose"}),
        ("genesets", {"by": "group", "method": "ls"}),
    ],
)
def test_repeated_samples_give_the_result_of_their_means(kind, options, tmp_path):
    columns = {"group": REPEATS % 2, "dose": np.cos(REPEATS), "months": REPEATS + 1, "event": 1}
    values, samples = simulate_cohort(REPEATS, **columns)
    if kind == "genesets":
        (tmp_path / "set.txt").write_text("\n".join(values.index[:20]))
        options = options | {"sets": tmp_path / "set.txt"}
    first_samples = samples.drop_duplicates("subject")
    means = values.T.groupby(REPEATS).mean().T.set_axis(first_samples.index, axis=1)
    result, table = run_analysis(kind, (values, samples), **options)
    assert_allclose(table["p"], run_analysis(kind, (means, first_samples), **options)[1]["p"], rtol=2e-3)
    assert "30 samples come from 12 subjects, by column 'subject'" in " ".join(result.attrs["summary"])


def test_patient_names_the_column_and_independent_disables_averaging():
    values, samples = simulate_cohort(REPEATS, group=REPEATS % 2)
    options, is_first = {"by": "group", "variance": "pooled"}, REPEATS % 2 == 0
    _, by_sample = run_analysis("compare", (values, samples), independent=True, **options)
    assert_allclose(by_sample["statistic"], compute_ols_t(values, is_first), **CLOSE)
    renamed = values, samples.rename(columns={"subject": "pig"})
    _, by_subject = run_analysis("compare", renamed, patient="pig", **options)
    means = values.T.groupby(REPEATS).mean().T
    assert_allclose(by_subject["statistic"], compute_ols_t(means, np.arange(12) % 2 == 0), **CLOSE)


def test_sequencing_runs_of_logged_values_are_not_replicates():
    specimens = np.arange(24) // 4
    values, samples = simulate_cohort(specimens, treatment=specimens % 2)
    samples = samples.drop(columns="subject").assign(BioSample=[f"SAMN0{index}" for index in specimens])
    result, table = run_analysis("compare", (values, samples), by="treatment", select="q")
    assert "0 (3) and 1 (3)" in result.attrs["summary"][0] and not table["selected"].any()


@pytest.mark.parametrize("options", [{}, {"pair": "subject"}, {"block": "subject"}])
def test_classes_within_subjects_are_paired_after_averaging(options):
    index = np.arange(32)
    values, samples = simulate_cohort(index // 4, tissue=index % 2)
    _, table = run_analysis("compare", (values, samples), by="tissue", variance="pooled", **options)
    means = values.to_numpy().reshape(-1, 8, 2, 2).mean(axis=2)
    assert_allclose(table["statistic"], stats.ttest_rel(means[..., 0], means[..., 1], axis=1)[0], **CLOSE)


def test_pairs_and_unpaired_subjects_share_one_valid_model():
    index = np.arange(28)
    subjects = np.where(index < 12, index // 2, index)
    values, samples = simulate_cohort(subjects, 2000, tissue=index % 2)
    _, table = run_analysis("compare", (values, samples), by="tissue", variance="pooled")
    expected = compute_ols_t(values[:50], index % 2 == 0, subjects[:, None] == np.arange(6))
    assert_allclose(table["statistic"][:50], expected, **CLOSE)
    assert stats.kstest(table["p_permutation"], "uniform").pvalue > 0.001
    assert np.mean(table["p"] <= 0.05) <= 0.06


def test_few_normals_are_compared_with_the_tumours_of_other_patients():
    subjects = np.append(np.arange(30), np.arange(4))
    values, samples = simulate_cohort(subjects, tissue=["tumour"] * 30 + ["normal"] * 4)
    result, table = run_analysis("compare", (values, samples), by="tissue", variance="pooled")
    expected = stats.ttest_ind(values.iloc[:, 30:], values.iloc[:, 4:30], axis=1)[0]
    assert_allclose(table["statistic"], expected, **CLOSE)
    assert "normal (4) and tumour (26)" in result.attrs["summary"][0]


def test_a_trait_is_tested_within_subjects_only_if_it_mostly_varies_there():
    subjects, visit = np.divmod(np.arange(36), 3)
    values, samples = simulate_cohort(subjects, visit=visit, age=30 + 3 * subjects + visit / 10)
    expected = compute_ols_t(values, visit, np.eye(12)[subjects])
    assert_allclose(
        run_analysis("correlate", (values, samples), trait="visit")[1]["statistic"], expected, **CLOSE
    )
    expected = compute_ols_t(values.T.groupby(subjects).mean().T, np.arange(12))
    assert_allclose(
        run_analysis("correlate", (values, samples), trait="age")[1]["statistic"], expected, **CLOSE
    )


def test_a_batch_that_varies_within_subjects_is_fitted_beside_them():
    subjects, tissue = np.divmod(np.arange(24), 2)
    batch = np.random.default_rng(1).integers(3, size=24)
    values, samples = simulate_cohort(subjects, tissue=tissue, batch=batch)
    values = values.mask(np.random.default_rng(2).random(values.shape) < 0.02)
    _, table = run_analysis("compare", (values, samples), by="tissue", block="batch", variance="pooled")
    expected = compute_ols_t(values, tissue == 0, np.eye(12)[subjects], np.eye(3)[batch])
    assert_allclose(table["statistic"], expected, **CLOSE)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("compare", {"by": "group"}, "come from 1 subject.*--independent"),
        ("survival", {"time": "months", "event": "event"}, "another outcome.*--independent"),
        ("compare", {"by": "group", "patient": "subject", "independent": True}, "not both"),
    ],
)
def test_designs_without_independent_subjects_are_refused(kind, options, message):
    cohort = simulate_cohort(REPEATS, group=(REPEATS == 3) * 1, months=np.arange(1, 31), event=1)
    with pytest.raises(InputError, match=message):
        run_analysis(kind, cohort, **options)


def test_time_courses_permute_whole_subjects_with_unequal_visits():
    subjects, hours = (np.delete(column, [3, 9]) for column in np.divmod(np.arange(24), 4))
    values, samples = simulate_cohort(subjects, 5, hours=hours, arm=subjects // 3)
    options = {"time": "hours", "by": "arm", "df": 1, "variance": "pooled"}
    _, table = run_analysis("timecourse", (values, samples), **options)
    arms = [arm for arm in np.ndindex((2,) * 6) if sum(arm) == 3]
    sizes = np.abs(
        [compute_ols_t(values, np.array(arm)[subjects] * hours, hours, np.eye(6)[subjects]) for arm in arms]
    )
    assert_allclose(np.abs(table["statistic"]), sizes[0], **CLOSE)
    assert_allclose(table["p_permutation"], np.mean(sizes >= sizes[0] - 1e-9, axis=0))


def test_the_p_of_a_straight_time_course_is_the_t_test_of_the_subjects_slopes():
    subjects, hours = np.divmod(np.arange(40), 4)
    values, samples = simulate_cohort(subjects, hours=hours, arm=subjects // 5)
    _, table = run_analysis("timecourse", (values, samples), time="hours", by="arm", df=1)
    slopes = values.to_numpy().reshape(-1, 10, 4) @ (np.arange(4) - 1.5)
    assert_allclose(table["p"], stats.ttest_ind(slopes[:, :5], slopes[:, 5:], axis=1)[1], **CLOSE)


def test_a_continuous_block_is_a_covariate_with_valid_permutations():
    rng, group = np.random.default_rng(3), np.arange(40) % 2
    age = rng.integers(30, 70, 40) + 15 * group
    values, samples = simulate_cohort(np.arange(40), 1000, group=group, age=age)
    values += rng.normal(0, 0.1, (1000, 1)) * (age - 55)
    result, table = run_analysis("compare", (values, samples), by="group", block="age", variance="pooled")
    assert_allclose(table["statistic"][:50], compute_ols_t(values[:50], group == 0, age), **CLOSE)
    assert stats.kstest(table["p_permutation"], "uniform").pvalue > 0.001
    assert "fitted as a linear covariate" in " ".join(result.attrs["summary"])


@pytest.mark.parametrize(
    ("name", "numbers", "expected"),
    [
        ("age", np.repeat(np.arange(40, 60), 3), True),
        ("x", [7.1, 8.4, 6.9, 9.0, 8.8], True),
        ("x", [31, 45, 45, 52, 58, 60, 60, 71], True),
        ("x", np.arange(25) // 2, False),
        ("x", np.repeat([20190104, 20190211, 20190305, 20190420, 20190502, 20190618], 4), False),
        ("batch", [3, 3, 7, 7, 12, 15, 15, 21, 30, 30], False),
        ("age", [3, 12, 24] * 4, False),
    ],
)
def test_quantities_are_distinguished_from_codes(name, numbers, expected):
    assert is_continuous(name, np.asarray(numbers, float)) is expected


def test_hotelling_permutations_agree_with_its_f_test_beside_a_covariate(tmp_path):
    values, samples = simulate_cohort(np.arange(20), group=np.arange(20) % 2, age=np.arange(20) ** 1.2 + 30)
    sets = ["\t".join([f"set{start}", "", *values.index[start : start + 10]]) for start in range(0, 200, 10)]
    (tmp_path / "sets.gmt").write_text("\n".join(sets))
    options = {"by": "group", "block": "age", "sets": tmp_path / "sets.gmt", "method": "hotelling"}
    _, table = run_analysis("genesets", (values, samples), permutations=4000, **options)
    assert_allclose(table["p_hotelling"], table["p_hotelling_parametric"], atol=0.05)


def test_classify_keeps_a_detected_subject_in_one_fold_unless_independent():
    values, samples = simulate_cohort(REPEATS, group=REPEATS % 2)
    cohort = values, samples.rename(columns={"subject": "Mouse ID"})
    options = {"by": "group", "classifier": "1nn", "select": "all", "permutations": 0}
    grouped, independent = (
        cohortrank.tables(cohortrank.classify(cohort, independent=flag, **options))["predictions"][
            "correct"
        ].mean()
        for flag in (False, True)
    )
    assert grouped < 0.75 < independent
