"""Analyses on clusters that someone else started, and on ones that a cluster class starts."""

import os
import re
import shutil
import subprocess
import time
from importlib import import_module
from pathlib import Path

import pytest

import cohortrank
from cohortrank.compute.fanout import FanOut
from cohortrank.flows.dask_cluster import ALLOCATOR, connected
from cohortrank.flows.options.dask import DaskOptions
from tests.service import rig

pytestmark = pytest.mark.xdist_group("clusters")

COMPARE = {"by": "er", "permutations": 500}


def make_certificates(folder):
    script = Path(__file__).parents[2] / "deploy" / "certificates.sh"
    subprocess.run(["sh", script, folder], check=True, capture_output=True)
    return folder


def tls_settings(address, certificates):
    files = 'ca_file = "ca.pem"\ncertificate = "certificate.pem"\nkey = "key.pem"'
    (certificates / "cluster.toml").write_text(f'address = "{address}"\n{files}')
    return certificates / "cluster.toml"


def test_a_tls_cluster_without_our_disk_gives_the_same_tables(tmp_path, namespaces, cli, monkeypatch):
    monkeypatch.setattr("cohortrank.flows.dask_cluster.CONNECT_SECONDS", 3)
    private, ours = tmp_path / "private", make_certificates(tmp_path / "tls")
    store = private / "a.zarr"
    cohortrank.import_cohort(rig.write_cohort(private / "a", 1), store)
    (private / "guide.txt").write_text("\n".join(f"G{number}" for number in range(10)))
    with rig.DaskCluster(tmp_path, ours) as cluster:
        cluster.add_worker(within=rig.on_own_disk(private, 1))
        for name, where in {"here": "threads", "there": tls_settings(cluster.address, ours)}.items():
            cohortrank.compare(store, **COMPARE, cluster=where, out=private / name / "compare")
            cohortrank.rank(store, guide=private / "guide.txt", cluster=where, out=private / name / "rank")
        assert rig.tables(private / "there") == rig.tables(private / "here") != {}

        stranger = tls_settings(cluster.address, make_certificates(tmp_path / "other"))
        for where in (stranger, cluster.address):
            ended = cli("compare", store, "--by", "er", "--cluster", where, "--out", tmp_path / "refused")
            assert ended.returncode == 2 and "certificates" in ended.stderr
            assert ended.stderr.count("\n") == 1


def test_a_local_cluster_lets_no_stranger_in():
    from distributed import Client

    with connected(DaskOptions(manager="distributed.LocalCluster", options={"n_workers": 0})) as workers:
        address = workers.client.scheduler.address
        assert address.startswith(f"tls://{rig.LOOPBACK}:")
        with pytest.raises(OSError):
            Client(address.replace("tls", "tcp"), timeout=1, set_as_default=False)


def test_local_workers_get_our_allocator_settings_and_not_dasks(monkeypatch):
    for name in ALLOCATOR:
        monkeypatch.delenv(name, raising=False)
    with connected(DaskOptions(address="local", workers=1)) as workers:
        assert {name: workers.client.submit(os.getenv, name).result() for name in ALLOCATOR} == ALLOCATOR


def test_an_adaptive_cluster_grows_from_nothing_to_its_limit():
    def kernel(block):
        time.sleep(0.05)
        return {"process": os.getpid()}

    options = DaskOptions(manager="distributed.LocalCluster", min_workers=0, workers=2)
    with connected(options) as workers, FanOut(workers.pool()) as fan_out:
        assert not workers.client.nthreads()
        seen = set()
        for block in fan_out.blocks(kernel, replicates=3000, block_size=1, seed=0, label=""):
            if len(seen := seen | {block["process"]}) == 2:
                break
        assert len(seen) == len(workers.client.nthreads()) == 2


def test_the_slurm_settings_run_with_a_stand_in_queue(tmp_path, monkeypatch):
    scripts = {
        "sbatch": 'setsid bash -c "$(cat "$1")" >>jobs.log 2>&1 </dev/null &\necho "Submitted batch job $!"',
        "scancel": 'kill -- "-$1" || true',
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    settings = (Path(__file__).parents[2] / "deploy/slurm/cluster.toml").read_text()
    (tmp_path / "slurm.toml").write_text(
        f'{settings}scheduler_options = {{host = "{rig.LOOPBACK}"}}\n'
        f'worker_extra_args = ["--host", "{rig.LOOPBACK}"]\n'
    )
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    cohort = rig.write_cohort(tmp_path / "a", 1, samples=30)
    for cluster, out in (("slurm.toml", "queued"), ("threads", "local")):
        cohortrank.compare(cohort, by="er", permutations=20_000, cluster=cluster, workers=2, out=out)
    assert rig.tables(tmp_path / "queued") == rig.tables(tmp_path / "local") != {}
    assert re.search(rf"Registered to: +tls://{rig.LOOPBACK}:", (tmp_path / "jobs.log").read_text())


def test_a_cluster_class_that_refuses_its_options_is_named(tmp_path, cli):
    (tmp_path / "cluster.toml").write_text('manager = "distributed.SpecCluster"\noptions = {cores = 2}')
    cohort = rig.write_cohort(tmp_path / "a", 1)
    ended = cli(
        "compare", cohort, "--by", "er", "--cluster", tmp_path / "cluster.toml", "--out", tmp_path / "out"
    )
    assert ended.returncode == 2 and "SpecCluster did not start" in ended.stderr and "cores" in ended.stderr


def other_release(folder, changed):
    """An environment in which cohortrank lacks one of our modules."""
    for part in ("", "flows", "compute", "storage", "report"):
        source = import_module(f"cohortrank.{part}".rstrip(".")).__path__[0]
        shutil.copytree(source, folder / "cohortrank" / part, dirs_exist_ok=True)
    (folder / "cohortrank" / changed).unlink()
    return os.environ | {"PYTHONPATH": f"{folder}{os.pathsep}{os.environ['PYTHONPATH']}"}


@pytest.mark.parametrize("changed", ["flows/demo.py", "compute/pools.py"])
def test_a_worker_of_another_version_is_refused_whenever_it_joins(tmp_path, cli, changed):
    cohort = rig.write_cohort(tmp_path / "a", 1)
    with rig.DaskCluster(tmp_path) as cluster, connected(DaskOptions(address=cluster.address)) as workers:
        cluster.add_worker(env=other_release(tmp_path / "other", changed))
        with pytest.raises(cohortrank.InputError, match="Install the same version"):
            FanOut(workers.pool()).call(os.getpid)
        ended = cli("compare", cohort, "--by", "er", "--cluster", cluster.address, "--out", tmp_path / "out")
    assert ended.returncode == 2 and "The worker at tcp://" in ended.stderr
    assert ended.stderr.count("\n") == 1


@pytest.mark.parametrize("process", ["scheduler", "worker"])
def test_another_python_version_is_refused_before_any_code_is_sent(tmp_path, cli, monkeypatch, process):
    from distributed import Client

    (tmp_path / "other").mkdir()
    (tmp_path / "other/report_version.py").write_text(
        "from distributed import versions\n"
        "info = versions.get_system_info() | {'python': '3.12.1.final.0'}\n"
        "versions.get_system_info = lambda: info\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "other"), prepend=os.pathsep)
    monkeypatch.setenv(f"DASK_DISTRIBUTED__{process.upper()}__PRELOAD", "['report_version']")
    for method in ("run", "run_on_scheduler", "submit"):
        monkeypatch.setattr(Client, method, lambda *_, **__: pytest.fail("code was sent"))
    cohort = rig.write_cohort(tmp_path / "a", 1)
    with rig.DaskCluster(tmp_path) as cluster:
        cluster.add_worker()
        ended = cli("compare", cohort, "--by", "er", "--cluster", cluster.address, "--out", tmp_path / "out")
    assert ended.returncode == 2 and f"The {process}" in ended.stderr and "has Python 3.12," in ended.stderr


def test_a_run_outlives_a_worker_and_resumes_after_the_scheduler(tmp_path, cli):
    cohort, out = rig.write_cohort(tmp_path / "a", 1, genes=2000, samples=40), tmp_path / "out"
    compare = ["compare", cohort, "--by", "er", "--permutations", 100_000]

    def saved():
        assert run.poll() is None, run.stderr.read()
        return len(list(out.glob("checkpoints/*.npz")))

    with rig.DaskCluster(tmp_path) as cluster:
        worker = cluster.add_worker()
        with rig.started(*rig.COHORTRANK, *compare, "--out", out, "--cluster", cluster.address) as run:
            rig.wait_for(saved, "the first block")
            worker.kill()
            cluster.add_worker()
            before = saved()
            rig.wait_for(lambda: saved() > before + 1, "the new worker's blocks")
            cluster.processes[0].kill()
            ended = rig.finish(run)
    message = "The connection to the Dask scheduler was lost. Run the same command again to resume."
    assert (ended.returncode, ended.stderr) == (1, f"cohortrank: {message}\n")
    assert not rig.tables(out)
    cli(*compare, "--out", out), cli(*compare, "--out", tmp_path / "fresh")
    assert rig.tables(out) == rig.tables(tmp_path / "fresh") != {}


def test_a_cluster_without_workers_is_given_up(tmp_path):
    (tmp_path / "cluster.toml").write_text(
        'manager = "distributed.LocalCluster"\npatience = 0.1\noptions = {n_workers = 0}'
    )
    with pytest.raises(cohortrank.RunError, match="had no workers"):
        cohortrank.compare(rig.write_cohort(tmp_path / "a", 1), **COMPARE, cluster=tmp_path / "cluster.toml")


def test_a_full_disk_keeps_the_earlier_result_and_the_blocks(tmp_path, namespaces, cli):
    compare = ["compare", rig.write_cohort(tmp_path / "a", 1), "--by", "er", "--out"]
    cli(*compare, tmp_path / "earlier", "--seed", 1), cli(*compare, tmp_path / "fresh")
    with rig.small_disk(tmp_path / "disk", 40) as (within, disk):
        shutil.copytree(tmp_path / "earlier", disk / "out")
        ballast = rig.fill(disk, 500_000)
        ended = rig.command(*compare, tmp_path / "disk/out", within=within)
        assert ended.returncode == 1 and ended.stderr.count("\n") == 1
        assert "No space left" in ended.stderr and "to resume" in ended.stderr
        assert rig.tables(disk / "out") == rig.tables(tmp_path / "earlier")
        ballast.unlink()
        assert rig.command(*compare, tmp_path / "disk/out", within=within).returncode == 0
        assert rig.tables(disk / "out") == rig.tables(tmp_path / "fresh") != rig.tables(tmp_path / "earlier")
