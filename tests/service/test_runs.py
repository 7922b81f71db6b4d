"""Runs of a study on a real Prefect server: resuming, failing and sharing an output."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

import cohortrank
from cohortrank.flows.options import analyses
from cohortrank.flows.study.orchestrator import _flush
from cohortrank.storage.checkpoints import CheckpointFolder
from cohortrank.storage.locks import exclusive
from tests.service import rig

pytestmark = [pytest.mark.xdist_group("prefect"), pytest.mark.usefixtures("prefect")]

THREADS = 'cluster = "threads"'
COMPARE = '[analyses.markers]\nkind = "compare"\nby = "er"\npermutations = 300\n'
RANK = '[analyses.pathway]\nkind = "rank"\nguide = "guide.txt"\nbootstraps = 20\nrandom_sets = 19\n'
META = '[analyses.pooled]\nkind = "meta"\nby = "er"\n'


def record(study):
    return json.loads((study.parent / "results" / "run.json").read_text())


def blocks(study, how):
    return {name: step[f"blocks_{how}"] for name, step in record(study)["steps"].items()}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def assert_as_if_fresh(study):
    cohortrank.run(study, out=study.parent / "fresh")
    assert rig.tables(study.parent / "results") == rig.tables(study.parent / "fresh")
    shutil.rmtree(study.parent / "fresh")


def last_state(prefect):
    return prefect.read_flow_runs(sort="START_TIME_DESC", limit=1)[0].state


def test_an_unknown_class_stops_the_run_before_any_analysis(tmp_path, cli):
    ended = cli("run", rig.write_study(tmp_path, RANK + COMPARE + 'classes = ["poss", "neg"]', top=THREADS))
    assert ended.returncode == 2
    assert "[analyses.markers]" in ended.stderr and "Did you mean 'pos'?" in ended.stderr
    assert {path.name for path in (tmp_path / "results").glob("[!.]*")} == {"cohorts"}


def test_more_permutations_extend_the_earlier_ones(tmp_path):
    study = rig.write_study(tmp_path, COMPARE.replace("300", "20000"), "a", THREADS, samples=30)
    cohortrank.run(study)
    first = blocks(study, "computed")["markers"]
    edit(study, "20000", "40000")
    cohortrank.run(study)
    assert blocks(study, "reused")["markers"] >= first - 1 > 1
    assert_as_if_fresh(study)


def test_an_added_cohort_recomputes_only_what_depends_on_it(tmp_path):
    study = rig.write_study(tmp_path, COMPARE + RANK + META, "ab", THREADS)
    cohortrank.run(study)
    store = (tmp_path / "results/cohorts/a.zarr").stat().st_ino
    rig.write_study(tmp_path, COMPARE + RANK + META, "abc", THREADS)
    cohortrank.run(study)
    computed = blocks(study, "computed")
    assert (computed["markers/a"], computed["markers/b"]) == (0, 0) and computed["markers/c"]
    # One block of c's own, and one that mixes the cohorts; meta also looks for samples that they share.
    assert (computed["pathway"], computed["pooled"]) == (2, 3)
    assert blocks(study, "reused")["pathway"] == blocks(study, "reused")["pooled"] == 2
    assert (tmp_path / "results/cohorts/a.zarr").stat().st_ino == store
    assert "c was added" in record(study)["changes"][0]
    assert_as_if_fresh(study)


CHANGES = {
    "value": ("a/expression.tsv", "\nG25\t", "\nG25\t1"),
    "label": ("a/samples.tsv", "000\tpos", "000\tneg"),
    "guide": ("guide.txt", "G9", "G90"),
    "seed": ("study.toml", THREADS, THREADS + "\nseed = 1"),
    "option": ("study.toml", "permutations", 'variance = "welch"\npermutations'),
    "import option": ("study.toml", 'source = "a"', 'source = "a"\nnormalise = "quantile"'),
}


def test_no_change_leaves_a_stale_result(tmp_path):
    study = rig.write_study(tmp_path, COMPARE + RANK, "a", THREADS)
    cohortrank.run(study)
    for what, (name, old, new) in CHANGES.items():
        before, times = rig.tables(tmp_path / "results"), (tmp_path / name).stat()
        edit(tmp_path / name, old, new)
        os.utime(tmp_path / name, ns=(times.st_atime_ns, times.st_mtime_ns))
        cohortrank.run(study)
        assert rig.tables(tmp_path / "results") != before, what
    assert_as_if_fresh(study)


def test_a_checkpoint_of_other_code_or_a_damaged_one_is_not_used(tmp_path):
    block = {"counts": rig.np.arange(5), "total": rig.np.array(2.5)}
    CheckpointFolder(tmp_path, "1").save("key", block)
    assert CheckpointFolder(tmp_path, "2").load("key") is None
    (path,), folder = (tmp_path / "checkpoints").iterdir(), CheckpointFolder(tmp_path, "1")
    whole = path.read_bytes()
    for place in range(len(whole)):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            assert repr(folder.load("key")) in (repr(None), repr(block)), place


EVERY_KIND = {
    "audit": "",
    "rank": 'guide = "guide.txt"\nbootstraps = 20\nrandom_sets = 19',
    "compare": 'by = "er"\npermutations = 50',
    "sam": 'by = "er"\npermutations = 50',
    "correlate": 'trait = "months"\npermutations = 50',
    "timecourse": 'time = "months"\npermutations = 50',
    "survival": 'time = "months"\nevent = "died"\npermutations = 50',
    "genesets": 'by = "er"\nsets = "sets.gmt"\npermutations = 50',
    "enrich": 'gene_list = "guide.txt"\nsets = "sets.gmt"',
    "classify": 'by = "er"\nclassifier = "dlda"\npermutations = 5',
    "predict": 'model = "trained"',
    "risk": 'time = "months"\nevent = "died"\ngenes = 5\npermutations = 5',
    "cluster": "perturbations = 5",
    "crossplatform": 'by = "er"\nintegration = "mrs"\nclassifier = "dlda"\nrepeats = 1\npermutations = 20',
    "signature": 'by = "er"\nintegration = "mrs"\nrepeats = 1\ngenes = 5',
    "meta": 'by = "er"\nmethod = "rhodes"\npermutations = 50\ndraws = 500',
    "integrate": "",
}


def test_an_unchanged_rerun_in_a_new_process_computes_no_block_of_any_kind(tmp_path):
    assert set(EVERY_KIND) == set(analyses())
    body = "".join(
        f'[analyses.{kind}]\nkind = "{kind}"\n{options}\n'
        + 'cohorts = "a"\n' * (analyses()[kind].cohorts_taken == "one")
        for kind, options in EVERY_KIND.items()
    )
    study = rig.write_study(tmp_path, body, top=THREADS, samples=24)
    sets = (
        f"S{first}\t-\t" + "\t".join(f"G{first + step}" for step in range(10)) for first in range(0, 60, 10)
    )
    (tmp_path / "sets.gmt").write_text("\n".join(sets))
    cohortrank.classify(tmp_path / "b", by="er", classifier="dlda", out=tmp_path / "trained")
    assert set(cohortrank.run(study)) == set(EVERY_KIND)
    computed, tables = blocks(study, "computed"), rig.tables(tmp_path / "results")
    rerun = rig.command("run", study, "--cluster", "local", "--workers", 1)
    assert (rerun.returncode, rerun.stderr) == (0, "")
    assert not {kind: count for kind, count in blocks(study, "computed").items() if count}
    assert all(blocks(study, "reused")[kind] >= count for kind, count in computed.items())
    assert sum(map(bool, computed.values())) >= 12
    assert rig.tables(tmp_path / "results") == tables


def test_pruning_deletes_checkpoints_and_old_runs_and_nothing_else(tmp_path, cli):
    from cohortrank.flows.study.flow import study_flow

    joined = '[analyses.joined]\nkind = "integrate"\n'
    study, out = rig.write_study(tmp_path, COMPARE + joined, "ab", THREADS), tmp_path / "results"
    oldest = study_flow(str(study))
    saved = sum(blocks(study, "computed").values())
    for _ in range(2):
        time.sleep(1)  # Runs are named by the second in which they start.
        study_flow(str(study))
    first, second, latest = sorted(path.name for path in (out / "runs").iterdir())
    foreign = [
        "runs/20240101-120000/report.html",
        f"runs/{second}/markers/a/notes.txt",
        f"runs/{second}/joined/integrated.zarr/notes.txt",
        "markers/a/checkpoints/notes.txt",
        f"markers/a/checkpoints/{'0' * 32}.npz",
    ]
    for name in foreign:
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text("my notes")
    (out / "runs/20240101-120000/run.json").write_text(oldest.model_dump_json())
    before = set(rig.files_under(out))
    last_line = cli("prune", out, "--keep-runs", 1).stdout.splitlines()[-1]
    assert last_line == f"Deleted {saved} checkpoints and 2 kept runs."
    expired = {name for name in before if name.startswith((f"runs/{first}", f"runs/{second}"))}
    block_files = {name for name in before if name.endswith(".npz")}
    assert before - set(rig.files_under(out)) == (expired | block_files) - set(foreign)
    assert saved > 0 and not (out / "runs" / first).exists()
    cohortrank.open_cohort(out / "runs" / latest / "joined/integrated.zarr")


def test_a_failed_cohort_stops_no_other_and_no_result_hides_it(tmp_path, cli, prefect, open_report):
    study, out = rig.write_study(tmp_path, COMPARE + META, "abc", THREADS), tmp_path / "results"
    cohortrank.run(study)
    assert last_state(prefect).is_completed()
    whole, source = rig.tables(out), tmp_path / "c/expression.tsv"
    source.write_text("")

    ended = cli("run", study)
    assert ended.returncode == 1 and last_state(prefect).is_failed()
    assert ended.stderr.startswith("cohortrank: This run is incomplete: 2 parts failed.\nCohort c failed:")
    assert "Traceback" not in ended.stderr and not ended.stdout
    assert open_report(out / "report.html").inner_text("h1").startswith("This run is incomplete")
    assert (
        open_report(out / "pooled/report.html").inner_text("h1") == "This result is incomplete: it lacks c."
    )
    marked = {path.parent.relative_to(out).as_posix() for path in out.rglob("INCOMPLETE.txt")}
    assert marked == {"audit", "pooled", "markers/c"}
    assert rig.tables(out)["markers/a/genes.tsv"] == whole["markers/a/genes.tsv"]

    rig.write_cohort(tmp_path / "c", ord("c"))
    assert cli("run", study).returncode == 0
    assert rig.tables(out) == whole and not list(out.rglob("INCOMPLETE.txt"))
    assert not any(blocks(study, "computed").values())
    assert record(study)["changes"][0].endswith("no cohort and no top list changed.")


def test_a_scheduled_run_goes_on_without_a_cohort_that_lost_its_column(tmp_path):
    from cohortrank.flows.study.flow import study_flow

    study = rig.write_study(tmp_path, META, "abc", THREADS)
    edit(tmp_path / "c/samples.tsv", "\ter\t", "\tstatus\t")
    with pytest.raises(cohortrank.RunError, match=r"Analysis pooled lacks a cohort: c.*'er'"):
        study_flow(str(study))
    (kept,) = (tmp_path / "results/runs").iterdir()
    assert (kept / "pooled/INCOMPLETE.txt").exists()
    with pytest.warns(UserWarning, match="This result is incomplete"):
        assert set(cohortrank.open_result(kept / "pooled").attrs["cohorts"]) == {"a", "b"}


def test_a_second_run_on_one_output_is_refused(tmp_path):
    study = rig.write_study(tmp_path, COMPARE, "a", THREADS)
    with exclusive(tmp_path / "results"):
        ended = rig.command("run", study)
    assert ended.returncode == 2 and "Another run is writing" in ended.stderr
    assert not list((tmp_path / "results").glob("[!.]*"))


@pytest.mark.parametrize("name", ["report.html", "run.json"])
def test_someones_file_in_the_output_is_not_replaced(tmp_path, cli, name):
    (path := tmp_path / "results" / name).parent.mkdir()
    path.write_text("mine")
    ended = cli("run", rig.write_study(tmp_path, "", "a", THREADS))
    assert ended.returncode == 2 and name in ended.stderr
    assert path.read_text() == "mine"


def test_a_store_that_the_study_did_not_write_is_not_replaced(tmp_path, cli):
    store = tmp_path / "results/cohorts/a.zarr"
    digest = cohortrank.import_cohort(rig.simulate(1), store).attrs["digest"]
    ended = cli("run", rig.write_study(tmp_path, "", "a", THREADS))
    assert ended.returncode == 2 and "a.zarr exists and is not in a previous" in ended.stderr
    assert cohortrank.open_cohort(store).attrs["digest"] == digest


def test_a_server_that_refuses_the_login_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", "me:hunter2")
    ended = rig.command("run", rig.write_study(tmp_path, "", "a", THREADS))
    assert ended.returncode == 2 and "refuses this login" in ended.stderr and "hunter2" not in ended.stderr


def test_one_study_runs_the_three_analyses_on_the_breast_cohorts(tmp_path, shared_data):
    (tmp_path / "study.toml").write_text(f"""
        [cohorts.west]
        source = '{shared_data / "cohorts" / "breast_west"}'
        [cohorts.vantveer]
        source = '{shared_data / "cohorts" / "breast_vantveer"}'
        [analyses.estrogen]
        kind = "rank"
        guide = '{shared_data / "genesets" / "h.all.v7.0.symbols.gmt"}'
        set = ["HALLMARK_ESTROGEN_RESPONSE_EARLY"]
        [analyses.genes]
        kind = "compare"
        by = "er"
        [analyses.transfer]
        kind = "crossplatform"
        by = "er"
        integration = ["mrs", "qd", "none"]
        classifier = "svm"
    """)
    tables = {
        name: cohortrank.tables(result) for name, result in cohortrank.run(tmp_path / "study.toml").items()
    }
    for name in ("west", "vantveer"):
        assert "ESR1" in tables[f"genes/{name}"]["genes"]["gene"][:10].tolist()
    assert "ESR1" in tables["estrogen"]["ranking"]["gene"][:50].tolist()
    svm = tables["transfer"]["accuracy"].query("classifier == 'svm'")
    means = svm.groupby(["design", "integration"])[["accuracy", "balanced_accuracy"]].mean()
    assert means.loc["pooled", "accuracy"][["mrs", "qd"]].min() >= 0.9
    assert means.loc[("holdout", "none"), "balanced_accuracy"] == pytest.approx(0.5, abs=0.05)


def test_a_mirrors_password_reaches_no_output_and_no_record(tmp_path, cli, monkeypatch):
    monkeypatch.setattr("cohortrank.storage.downloads.FIRST_WAIT", 0)
    url = f"http://me:opensesame@{rig.LOOPBACK}:{rig.free_ports(1)[0]}/geo"
    ended = cli(
        "run", rig.write_study(tmp_path, f'[cohorts.b]\nsource = "GSE1"\ngeo_url = "{url}"', "a", THREADS)
    )
    assert ended.returncode == 1 and "could not be downloaded" in ended.stderr
    _flush()
    directories = [tmp_path / "results", *map(Path, map(os.getenv, ["PREFECT_HOME", "COHORTRANK_CACHE"]))]
    stored = [path.read_bytes() for root in directories for path in root.rglob("*") if path.is_file()]
    assert sum(b"GSE1_series_matrix" in content for content in stored) >= 3
    assert not any(b"opensesame" in content for content in [*stored, ended.stderr.encode()])


def test_arrays_and_counts_run_on_an_adaptive_tls_cluster(tmp_path, shared_data):
    (tmp_path / "study.toml").write_text(f"""
        cluster = {{manager = "distributed.LocalCluster", min_workers = 0, workers = 2}}
        cohorts.west = '{shared_data / "cohorts" / "breast_west"}'
        cohorts.vantveer = '{shared_data / "cohorts" / "breast_vantveer"}'
        cohorts.tcga = '{shared_data.with_name("more-data") / "cohorts" / "breast_tcga"}'
        analyses.genes = {{kind = "compare", by = "er"}}
        analyses.transfer = {{kind = "crossplatform", by = "er", design = "holdout"}}
        [analyses.estrogen]
        kind = "rank"
        guide = '{shared_data / "genesets" / "h.all.v7.0.symbols.gmt"}'
        set = ["HALLMARK_ESTROGEN_RESPONSE_EARLY"]
    """)
    results = cohortrank.run(tmp_path / "study.toml")
    for name in ("west", "vantveer", "tcga"):
        assert "ESR1" in cohortrank.tables(results[f"genes/{name}"])["genes"]["gene"][:10].tolist()
    assert "ESR1" in cohortrank.tables(results["estrogen"])["ranking"]["gene"][:50].tolist()
    accuracy = cohortrank.tables(results["transfer"])["accuracy"].query("classifier == 'auto'")
    assert len(accuracy) == 3 and accuracy["balanced_accuracy"].min() > 0.75
