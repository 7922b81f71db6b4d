"""A result that is not current says so, and analyses read the current results of others."""

import json
import os
import signal

import pytest

import cohortrank
from cohortrank.flows.staleness import mark_stale
from tests.service import rig

pytestmark = [pytest.mark.xdist_group("prefect"), pytest.mark.usefixtures("prefect")]

THREADS = 'cluster = "threads"'
COMPARE = '[analyses.markers]\nkind = "compare"\nby = "er"\npermutations = 300\n'
META = '[analyses.pooled]\nkind = "meta"\nby = "er"\n'
TREE = '[analyses.tree]\nkind = "cluster"\ngene_list = "results/markers/selected.txt"\n'


def list_marked(out):
    return {path.parent.relative_to(out).as_posix() for path in out.rglob("INCOMPLETE.txt")}


def assert_marked_everywhere(directory, open_report):
    reason = (directory / "INCOMPLETE.txt").read_text().strip()
    assert open_report(directory / "report.html").locator("[role=alert]").all_inner_texts() == [reason]
    for path in (directory, directory / "result.zarr"):
        with pytest.warns(UserWarning, match="out of date|latest run failed"):
            assert cohortrank.open_result(path).attrs["summary"][0] == reason


def test_results_that_the_study_no_longer_writes_are_marked(tmp_path, open_report):
    out = tmp_path / "results"
    cohortrank.run(rig.write_study(tmp_path, COMPARE + META, "ab", THREADS))
    cohortrank.compare(tmp_path / "a", by="er", out=out / "standalone")
    # Release 0.1.0 left no manifest.
    (out / ".cohortrank-study.json").unlink()
    for _ in range(2):
        cohortrank.run(rig.write_study(tmp_path, COMPARE, "a", THREADS))
        assert list_marked(out) == {"pooled", "markers/a", "markers/b"}
    assert_marked_everywhere(out / "pooled", open_report)
    cohortrank.run(rig.write_study(tmp_path, COMPARE + META, "ab", THREADS))
    assert list_marked(out) == {"markers"}
    assert open_report(out / "pooled/report.html").locator("[role=alert]").count() == 0


def test_a_refused_run_that_replaced_a_store_leaves_results_marked(tmp_path, cli, open_report):
    study, out = (
        rig.write_study(tmp_path, COMPARE + 'classes = ["pos", "neg"]', "a", THREADS),
        tmp_path / "results",
    )
    cohortrank.run(study)
    samples = tmp_path / "a/samples.tsv"
    samples.write_text(samples.read_text().replace("pos", "positive"))
    assert cli("run", study).returncode == 2
    assert list_marked(out) == {"audit", "markers"}
    assert_marked_everywhere(out / "markers", open_report)
    record = json.loads((out / "run.json").read_text())
    assert not record["finished"] and not record["steps"]

    rig.write_cohort(tmp_path / "a", ord("a"))
    assert "no cohort and no top list changed" in cli("run", study).stdout
    assert not list_marked(out)


@pytest.mark.parametrize(
    "command", ["run study.toml", "compare a --by er --permutations {} --out results/markers"]
)
def test_a_killed_run_leaves_the_previous_result_marked(tmp_path, cli, open_report, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    rig.write_study(tmp_path, COMPARE, "a", THREADS, samples=40)
    assert cli(*command.format(300).split()).returncode == 0
    directory = tmp_path / "results/markers"
    blocks = set(directory.glob("checkpoints/*.npz"))
    rig.write_study(tmp_path, COMPARE.replace("300", "1000000"), "a", THREADS, genes=2000, samples=40)
    with rig.started(*rig.COHORTRANK, *command.format(1_000_000).split()) as run:
        rig.wait_for(lambda: set(directory.glob("checkpoints/*.npz")) - blocks or run.poll(), "a new block")
        os.killpg(run.pid, signal.SIGKILL)
        assert run.wait() == -signal.SIGKILL
    assert_marked_everywhere(directory, open_report)
    derived = cohortrank.cluster("a", gene_list=directory / "selected.txt")
    assert derived.attrs["summary"][0].startswith("This result is based on selected.txt of markers, which is")


def test_an_analysis_reads_the_list_of_the_same_run_whatever_their_order(tmp_path, cli):
    study, out = rig.write_study(tmp_path, TREE + COMPARE, "a", THREADS), tmp_path / "results"
    lists = []
    for prefix in ("G", "H"):
        expression, _ = rig.simulate(ord("a"))
        expression.index = expression.index.str.replace("G", prefix)
        expression.to_csv(tmp_path / "a/expression.tsv", sep="\t")
        clustered = set(cohortrank.run(study)["tree"]["gene"].values)
        lists.append(set((out / "markers/selected.txt").read_text().split()[1:]))
        assert clustered == lists[-1]
    assert not lists[0] & lists[1]

    (out / "markers/result.zarr/notes.txt").write_text("makes the analysis fail")
    ended = cli("run", study)
    assert ended.returncode == 1 and "It reads the result of markers, which failed." in ended.stderr
    assert list_marked(out) == {"markers", "tree"}


def test_a_model_is_trained_before_it_is_applied(tmp_path):
    body = (
        '[analyses.calls]\nkind = "predict"\nmodel = "results/trained"\ncohorts = "b"\n'
        '[analyses.trained]\nkind = "classify"\nby = "er"\nclassifier = "dlda"\ncohorts = "a"\n'
    )
    results = cohortrank.run(rig.write_study(tmp_path, body, "ab", THREADS))
    assert list(results["calls"].attrs["files"]) == [str(tmp_path / "results/trained/model.json")]


@pytest.mark.parametrize(
    ("body", "cohorts", "message"),
    [
        (TREE + TREE.replace("markers", "tree").replace("analyses.tree", "analyses.markers"), "a", "a cycle"),
        (TREE.replace("markers", "tree"), "a", "no other analysis"),
        (TREE + COMPARE, "ab", "'markers/a', 'markers/b'"),
    ],
    ids=["cycle", "its own result", "not a folder of this run"],
)
def test_an_input_that_no_earlier_analysis_can_write_is_refused(tmp_path, cli, body, cohorts, message):
    ended = cli("run", rig.write_study(tmp_path, body, cohorts, THREADS))
    assert ended.returncode == 2 and message in ended.stderr
    assert not (tmp_path / "results").exists()


def test_a_study_does_not_overwrite_its_source(tmp_path, cli):
    store = tmp_path / "cohorts/a.zarr"
    digest = cohortrank.import_cohort(rig.simulate(1), store).attrs["digest"]
    cohort = '[cohorts.a]\nsource = "cohorts/a.zarr"\nrecode = {er = {pos = "neg", neg = "pos"}}\n'
    (tmp_path / "study.toml").write_text(f'out = "."\n{THREADS}\n{cohort}{COMPARE}')
    ended = cli("run", tmp_path / "study.toml")
    assert ended.returncode == 2 and "contains the input" in ended.stderr
    assert cohortrank.open_cohort(store).attrs["digest"] == digest


def test_a_linked_folder_of_the_output_holds_no_input(tmp_path, cli):
    body = 'samples = "scratch/clusters.tsv"\n[analyses.tree]\nkind = "cluster"\nwhere = "cluster=1"\n'
    study = rig.write_study(tmp_path, body, "a", THREADS)
    cohortrank.cluster(tmp_path / "a", clusters=2, out=tmp_path / "scratch")
    (tmp_path / "results").mkdir()
    (tmp_path / "results/tree").symlink_to("../scratch")
    before = rig.tables(tmp_path / "scratch")
    ended = cli("run", study)
    assert ended.returncode == 2 and "contains the input" in ended.stderr
    assert rig.tables(tmp_path / "scratch") == before


def test_a_marked_sample_table_is_reported_by_whatever_reads_it(tmp_path, caplog):
    study = rig.write_study(tmp_path, 'samples = "earlier/clusters.tsv"\n', "a", THREADS)
    cohortrank.cluster(tmp_path / "a", clusters=2, out=tmp_path / "earlier")
    mark_stale(tmp_path / "earlier", "cluster", "This result is out of date.")
    expected = "This result is based on clusters.tsv of earlier, which is marked: This result is out of date."
    assert cohortrank.run(study)["audit"].attrs["summary"][0] == expected
    cohortrank.import_cohort(tmp_path / "a", tmp_path / "a.zarr", samples=tmp_path / "earlier/clusters.tsv")
    cohortrank.export(tmp_path / "a", tmp_path / "a.gct", samples=tmp_path / "earlier/clusters.tsv")
    assert caplog.messages.count(expected) == 2


def test_another_analysis_in_a_steps_folder_is_neither_replaced_nor_marked(tmp_path, cli):
    study = rig.write_study(tmp_path, COMPARE, "a", THREADS)
    cohortrank.cluster(tmp_path / "a", out=tmp_path / "results/markers")
    for _ in range(2):
        assert "holds a result of cluster" in cli("run", study).stderr
    assert not list_marked(tmp_path / "results")
