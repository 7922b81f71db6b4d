"""Sources of every kind, stores, and the cohort handle."""

import json
import os
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.base import tokenize
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from cohortrank.flows import importing
from cohortrank.flows.export import export_cohort
from cohortrank.flows.importing import import_cohort, load_cohort, peek_samples
from cohortrank.flows.options.importing import ImportOptions
from cohortrank.storage import atomic, matrix, sealed
from cohortrank.storage.errors import InputError, RunError

IDS = [f"s{n}" for n in range(6)]
VALUES = np.random.default_rng(0).normal(8, 2, (2100, 6)).astype("f4")
VALUES[3, 2] = np.nan
EXPRESSION = pd.DataFrame(VALUES, [f"p{n}" for n in range(2100)], IDS)
SAMPLES = pd.DataFrame(
    {"er": ["pos", "Pos", "neg", "pos", None, "neg"], "grade": [1, 2, 2, 3, 1, np.nan]}, IDS
)
FEATURES = pd.DataFrame({"symbol": [f"G{n // 2}" if n else None for n in range(2100)]}, EXPRESSION.index)
TABLES = (EXPRESSION, SAMPLES, FEATURES)


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "liver.v2"
    folder.mkdir()
    EXPRESSION.to_csv(folder / "expression.tsv.gz", sep="\t")
    SAMPLES[::-1].to_csv(folder / "Samples.CSV")
    FEATURES.to_parquet(folder / "features.parquet")
    return folder


@pytest.fixture
def store(tmp_path):
    return import_cohort(TABLES, tmp_path / "liver.zarr").store


def test_every_kind_of_source_gives_the_same_cohort(folder, store):
    cohort = load_cohort(TABLES)
    assert_array_equal(cohort.values(), VALUES)
    for source in (
        folder,
        str(store),
        cohort,
        cohort.dataset,
        cohort.dataset.expression.T,
        xr.open_zarr(store),
    ):
        assert load_cohort(source).digest == cohort.digest
    assert load_cohort(folder).name == "liver.v2"
    assert_array_equal(load_cohort(EXPRESSION.reset_index()).values(), VALUES)


def test_an_object_is_copied_and_digested_afresh():
    dataset = load_cohort(TABLES).dataset
    before = load_cohort(dataset)
    dataset.expression[0, 0] = 1
    assert load_cohort(dataset).digest != before.digest
    assert_array_equal(before.values(), VALUES)
    load_cohort(dataset, ImportOptions(scale="log10"))
    assert dataset.expression[0, 0] == 1


def test_a_dataset_that_was_unlogged_is_not_believed_to_be_log2():
    dataset = load_cohort(TABLES).dataset
    dataset["expression"] = 2**dataset.expression
    assert load_cohort(dataset).attrs["source_scale"] == "linear"


def test_cohort_toml_applies_and_explicit_options_override_it(folder):
    (folder / "cohort.toml").write_text('scale = "ln"\n[rename]\ner = "status"\n')
    assert_allclose(load_cohort(folder).values(), VALUES / np.log(2), rtol=1e-6)
    for scale in ("log2", "auto"):
        cohort = load_cohort(folder, ImportOptions(scale=scale))
        assert_array_equal(cohort.values(), VALUES)
        assert "status" in cohort.samples
    (folder / "cohort.toml").write_text('scael = "ln"')
    with pytest.raises(InputError, match=r"cohort.toml.*Did you mean 'scale'"):
        load_cohort(folder)


def test_peeking_gives_the_samples_that_loading_gives(folder, store):
    options = ImportOptions(rename={"er": "status"}, recode={"grade": {"3": "2"}})
    for source in (folder, store):
        pd.testing.assert_frame_equal(peek_samples(source, options), load_cohort(source, options).samples)


def test_options_for_a_store_are_applied_or_refused(store):
    cohort = load_cohort(store, ImportOptions(max_missing=0, recode={"er": {"pos": "yes"}}))
    assert cohort.shape == (2099, 6)
    assert set(cohort.labels("er").dropna()) == {"yes", "neg"}
    for options in ({"scale": "log10"}, {"sheet": "a"}, {"min_count": 1}):
        with pytest.raises(InputError, match="cannot apply"):
            load_cohort(store, ImportOptions(**options))


def test_a_store_is_reused_until_its_input_changes_or_it_is_damaged(folder, tmp_path, monkeypatch):
    reads, read = [], importing._read
    monkeypatch.setattr(importing, "_read", lambda *arguments: reads.append(1) or read(*arguments))
    store = tmp_path / "store"

    def reads_after(options=None):
        import_cohort(folder, store, options)
        return len(reads)

    assert (reads_after(), reads_after()) == (1, 1)
    SAMPLES.assign(er="x").to_csv(folder / "Samples.CSV")
    assert reads_after() == 2
    (store / "expression/c/0/0").write_bytes(b"damaged")
    assert reads_after() == 3
    assert reads_after(ImportOptions(scale="ln")) == 4


def test_only_a_store_is_ever_replaced(folder, store, tmp_path):
    xr.Dataset({"a": ("x", [1])}).to_zarr(tmp_path / "theirs.zarr", consolidated=False)
    (store / "notes.txt").write_text("mine")
    for occupied in (folder, folder / "Samples.CSV", tmp_path / "theirs.zarr", store):
        with pytest.raises(InputError, match=r"left alone|would delete"):
            import_cohort(EXPRESSION, occupied)
    assert (store / "notes.txt").exists()


def test_a_failed_import_leaves_the_old_store_and_no_litter(store, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(sealed, "seal", full_disk)
    with pytest.raises(RunError, match="No space left"):
        import_cohort(EXPRESSION[:5], store)
    assert list(tmp_path.iterdir()) == [store]
    assert_array_equal(load_cohort(store).values(), VALUES)


def test_a_draft_that_a_killed_import_left_is_cleared_once_it_is_old(tmp_path):
    old, recent = (tmp_path / f"{atomic.DRAFTS}{digit}" for digit in "01")
    old.mkdir()
    recent.mkdir()
    os.utime(old, (0, 0))
    import_cohort(EXPRESSION[:5], tmp_path / "store")
    assert (old.exists(), recent.exists()) == (False, True)


@pytest.mark.parametrize("part", ["expression/c/1/0", "er/c/0", "zarr.json", "cohortrank.json"])
@pytest.mark.parametrize("lost", [True, False])
def test_a_damaged_store_is_refused_by_name(store, part, lost):
    content = (store / part).read_bytes()
    (store / part).unlink()
    if not lost:
        (store / part).write_bytes(content[:-3] + b"000")
    with pytest.raises(InputError, match=f"liver.zarr is damaged.*{part}"):
        load_cohort(store).values()


def test_a_store_from_a_later_release_asks_for_an_upgrade(store, monkeypatch):
    assert json.loads((store / "cohortrank.json").read_text())["format_version"] == 1
    monkeypatch.setattr(sealed, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="Upgrade"):
        load_cohort(store)


@settings(max_examples=15)
@given(
    st.dictionaries(
        st.sampled_from(
            ["a/b", "a_b", "sample", "expression", "symbol", "zarr.json", "..", "É", "__x", "Symbol "]
        ),
        st.lists(st.sampled_from([None, "é", "x y"]), min_size=6, max_size=6)
        | st.lists(st.floats(-9, 9) | st.just(np.nan), min_size=6, max_size=6),
        max_size=4,
    )
)
def test_annotations_of_any_name_survive_the_store(tmp_path, columns):
    source = (EXPRESSION[:3], pd.DataFrame(columns, IDS), FEATURES[:3])
    stored, held = import_cohort(source, tmp_path / "store"), load_cohort(source)
    pd.testing.assert_frame_equal(stored.samples, held.samples)
    pd.testing.assert_frame_equal(stored.features, held.features)


@pytest.mark.parametrize("turned", [False, True])
def test_a_table_too_large_for_memory_gives_the_same_store(tmp_path, monkeypatch, turned):
    path = tmp_path / "table.csv"
    table = (2 ** EXPRESSION[:300]).assign(spacer=np.nan)
    (table.T if turned else table).to_csv(path)
    options = ImportOptions(normalise="quantile", min_fold_change=4)
    expected = load_cohort(path, options)
    monkeypatch.setattr(matrix, "IN_MEMORY_CELLS", 100)
    monkeypatch.setattr(matrix, "BLOCK_CELLS", 700)
    assert import_cohort(path, tmp_path / "store", options).digest == expected.digest
    assert {entry.name for entry in tmp_path.iterdir()} == {"table.csv", "store"}


def test_a_stored_cohort_travels_by_its_location_and_reads_only_what_it_needs(store):
    cohort = load_cohort(store).take([4, 1, 0]).take([2, 0])
    travelled = pickle.loads(pickle.dumps(cohort))
    assert len(pickle.dumps(cohort)) < 1500
    assert tokenize(travelled) == tokenize(cohort) != tokenize(load_cohort(store))
    assert_array_equal(travelled.dataset.expression, VALUES[:, [0, 4]])
    (store / "expression/c/1/0").write_bytes(b"damaged")
    assert_array_equal(travelled.values(slice(5, 9)), VALUES[5:9, [0, 4]])


def test_a_store_replaced_under_a_running_job_is_noticed(tmp_path):
    sent = pickle.dumps(import_cohort(EXPRESSION[:7], tmp_path / "store"))
    import_cohort(EXPRESSION[:7] + 1, tmp_path / "store")
    with pytest.raises(InputError, match="was replaced"):
        pickle.loads(sent).values()


def test_columns_labels_and_conditions():
    cohort = load_cohort(TABLES, name="liver")
    assert cohort.labels("ER").fillna("?").tolist() == ["pos", "pos", "neg", "pos", "?", "neg"]
    assert cohort.labels("grade").tolist()[:2] == ["1", "2"]
    chosen = cohort.where(["er=POS", "grade=1.0", "Grade = 3"])
    assert list(chosen.samples.index) == ["s0", "s3"]
    assert_array_equal(chosen.values(), VALUES[:, [0, 3]])
    assert chosen.values().flags.c_contiguous
    with pytest.raises(InputError, match=r"liver has no sample column 'grad'. Did you mean 'grade'"):
        cohort.column("grad")
    with pytest.raises(InputError, match="Did you mean 'neg'"):
        cohort.where(["er=negative"])
    with pytest.raises(InputError, match="sample 's0' has 'pos'"):
        cohort.numbers("er")


def test_gene_values_agree_with_pandas(store):
    cohort = load_cohort(store)
    expected = EXPRESSION.groupby(FEATURES["symbol"]).mean()
    names, values = cohort.gene_values(cohort.genes())
    assert list(names) == list(expected.index)
    assert_allclose(values, expected, rtol=1e-6)


@pytest.mark.parametrize("suffix", ["gct", "gct.gz", "h5ad"])
def test_an_export_reads_back_as_the_same_cohort(tmp_path, suffix):
    if suffix == "h5ad":
        pytest.importorskip("anndata")
    export_cohort(TABLES, tmp_path / f"out.{suffix}")
    assert load_cohort(tmp_path / f"out.{suffix}").digest == load_cohort(TABLES).digest


def test_gct_for_gsea_has_no_formula_and_no_input_is_overwritten(tmp_path):
    path = tmp_path / "out.v12.gct"
    export_cohort(pd.DataFrame({"=A": [-1.5, np.nan]}, ["@x", "y"]), path)
    assert path.read_text() == "#1.2\n2\t1\nNAME\tDescription\t'=A\n'@x\tna\t-1.5\ny\tna\t\n"
    with pytest.raises(InputError, match="is an input"):
        export_cohort(path, path)


def test_an_export_does_not_replace_a_table_of_the_folder_that_it_reads(tmp_path):
    export_cohort(TABLES, path := tmp_path / "expression.gct")
    with pytest.raises(InputError, match="is an input"):
        export_cohort(tmp_path, path)


def test_the_decimal_mark_applies_to_text_in_a_data_frame():
    frame = pd.DataFrame({"A": ["1,234", "2"]}, ["x", "y"])
    with pytest.raises(InputError, match=r"'1,234' in row 'x', column 'A' may have a decimal or a thousands"):
        load_cohort(frame)
    assert_allclose(load_cohort(frame, ImportOptions(decimal="comma", scale="log2")).values(), [[1.234], [2]])


def test_sparse_anndata_with_its_own_log_base():
    anndata, sparse = pytest.importorskip("anndata"), pytest.importorskip("scipy.sparse")
    data = anndata.AnnData(sparse.csr_matrix([[0, 1.5, 2], [3, 0, 0.5]]), uns={"log1p": {"base": None}})
    assert_allclose(load_cohort(data).values(), np.array([[0, 3], [1.5, 0], [2, 0.5]]) / np.log(2), rtol=1e-6)
