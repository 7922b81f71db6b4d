import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

import cohortrank
from cohortrank.compute.transfer import signatures


def find(cohorts, **options):
    return cohortrank.signature(cohorts, **{"by": "kind", "repeats": 1, "cv": 5, "quiet": True} | options)


def test_planted_genes_are_found_together_and_alone(simulate, tmp_path):
    result = find(simulate((15, 15), (20, 10), (0, 8)), genes=8, out=tmp_path)
    tables = cohortrank.tables(result)
    assert len(tables["genes"]) == 8 and all(int(gene[1:]) < 30 for gene in tables["genes"]["gene"])
    signatures = tables["signatures"]
    assert signatures["signature"].tolist() == ["all studies", "study0", "study1"]
    assert (signatures["nested_error"] < 0.1).all() and (signatures["stability"] > 0.5).all()
    assert (tables["overlap"]["p"] < 0.001).all()
    assert "Signature of study1, in study0" in (tmp_path / "report.html").read_text(encoding="utf-8")
    for name, table in cohortrank.tables(cohortrank.open_result(tmp_path)).items():
        pd.testing.assert_frame_equal(table, tables[name], check_dtype=False)


def test_the_ranking_is_plain_elimination_by_halving(simulate):
    cohorts = simulate((12, 12), genes=100, signal=0.5)
    expression, samples = cohorts["study0"]
    kept = expression
    for size in (64, 32, 16, 8):
        weights = SVC(kernel="linear", tol=1e-5).fit(kept.T, samples["kind"]).coef_[0]
        kept = kept.iloc[np.argsort(-(weights**2))[:size]]
    genes = cohortrank.tables(find(cohorts, integration="none", genes=8))["genes"]
    assert set(genes["gene"]) == set(kept.index)


def test_each_sizes_error_is_that_of_plain_elimination_in_each_fold(simulate):
    cohorts = simulate((7, 6), genes=20, signal=0.5)
    expression, samples = cohorts["study0"]
    wrong = dict.fromkeys((20, 16, 8, 4, 2), 0)
    for tested in expression:
        kept, classes = expression.drop(columns=tested), samples["kind"].drop(tested)
        for size in wrong:
            kept = kept.iloc[:size]
            machine = SVC(kernel="linear", tol=1e-6).fit(kept.T, classes)
            wrong[size] += (
                machine.predict(expression.loc[kept.index, [tested]].T)[0] != samples["kind"][tested]
            )
            kept = kept.iloc[np.argsort(-(machine.coef_[0] ** 2))]
    result = find(cohorts, integration="none", cv="LOO", repeats=None)
    assert "leave-one-out" in result.attrs["methods"]
    errors = cohortrank.tables(result)["errors"].set_index("size")["error"]
    assert (errors * 13).round().to_dict() == wrong and len(set(wrong.values())) > 1


def test_the_size_is_chosen_without_the_samples_that_test_it(simulate, monkeypatch):
    splits, wrong = [], signatures._wrong
    monkeypatch.setattr(signatures, "_wrong", lambda *given: splits.append(given[-1]) or wrong(*given))
    find(simulate((10, 10), genes=40), cv=2, workers=1)
    assert len(splits) == 12
    for outer, *inner in (splits[:6], splits[6:]):
        assert all({*own.train, *own.test} == set(outer.train) for own in inner)


def test_the_methods_say_what_ran_and_repeats_need_folds(simulate):
    cohorts = simulate((6, 6), genes=20)
    methods = find(cohorts, cv=50, repeats=4, genes=1000).attrs["methods"]
    assert "leave-one-out" in methods and "size was set to 20." in methods
    with pytest.raises(cohortrank.InputError, match="the same every time"):
        find(cohorts, cv="loo", repeats=4)


def test_on_noise_the_nested_error_is_chance_and_the_best_size_flatters(simulate):
    runs = [cohortrank.tables(find(simulate((15, 15), (15, 15), signal=0, seed=seed))) for seed in range(4)]
    nested = np.mean([run["signatures"]["nested_error"] for run in runs])
    least = np.mean([run["errors"].groupby("signature")["error"].min() for run in runs])
    assert nested == pytest.approx(0.5, abs=0.06) and least < nested - 0.05
