"""`run` and `serve` with nothing configured: their own Prefect server and Dask cluster."""

import gzip
import json
import os
import re
import signal
import sqlite3
import sys
import threading
from contextlib import closing, suppress
from http.server import ThreadingHTTPServer
from pathlib import Path

import httpx
import psutil
import pytest

from tests.service import rig
from tests.storage.test_geo import Handler

pytestmark = pytest.mark.xdist_group("embedded")

COMPARE = '[analyses.markers]\nkind = "compare"\nby = "er"\npermutations = 300\n'
ENDLESS = COMPARE.replace("300", "10000000")
SCRIPT = """\
import cohortrank
print("started", flush=True)
print(sorted(cohortrank.run("study.toml", workers=1)), __file__.endswith("script.py"))
"""


def is_computing(folder):
    return any(folder.glob("results/markers/checkpoints/*.npz"))


def test_a_script_without_a_guard_runs_once_and_stays_on_loopback(tmp_path):
    rig.write_study(tmp_path, COMPARE, "a", 'name = "unguarded"')
    (tmp_path / "script.py").write_text(SCRIPT)
    proxy = f"http://{rig.LOOPBACK}:{rig.free_ports(1)[0]}"
    environment = os.environ | {"SOCKET_LOG": str(tmp_path / "sockets"), "http_proxy": proxy, "no_proxy": ""}
    members, listening, peers, killed = set(), set(), set(), []
    with rig.started(sys.executable, "script.py", cwd=tmp_path, env=environment) as run:

        def watched():
            members.update(rig.family(run))
            for member in rig.alive(members):
                with suppress(psutil.Error):
                    for link in member.net_connections():
                        listening.update([link.laddr] * (link.status == psutil.CONN_LISTEN))
                        peers.update(link.raddr[:1])
                    # Its replacement must not run the script either.
                    is_worker = "spawn_main" in " ".join(member.cmdline())
                    if is_worker and not killed and (tmp_path / "results/cohorts").exists():
                        killed.append(member.kill())
            return run.poll() is not None

        rig.wait_for(watched, "the run")
        ended = rig.finish(run)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "started\n['audit', 'markers'] True\n", "")
    assert killed and len(listening) >= 5
    assert {address.ip for address in listening} == peers == {rig.LOOPBACK}
    asked = {line.split()[-1] for line in (tmp_path / "sockets").read_text().splitlines()}
    assert rig.LOOPBACK in asked and asked <= {rig.LOOPBACK, "::1", "localhost"}
    rig.wait_for(lambda: not rig.alive(members), "its processes to end")
    with closing(sqlite3.connect(Path(os.environ["PREFECT_HOME"], "prefect.db"))) as database:
        tasks = database.execute(
            "SELECT t.state_type FROM task_run t JOIN flow_run f ON f.id = flow_run_id "
            "WHERE f.name = 'unguarded'"
        )
        assert tasks.fetchall() == [("COMPLETED",)] * 3


def test_ctrl_c_ends_a_run_quietly(tmp_path):
    study = rig.write_study(tmp_path, ENDLESS, "a", genes=2000, samples=40)
    with rig.started(*rig.COHORTRANK, "run", study, "--workers", 1) as run:
        rig.wait_for(lambda: is_computing(tmp_path) or run.poll() is not None, "the first block")
        members = rig.family(run)
        os.killpg(run.pid, signal.SIGINT)
        ended = rig.finish(run)
    assert (ended.returncode, ended.stderr) == (130, "")
    assert "has not finished" in (tmp_path / "results/report.html").read_text()
    rig.wait_for(lambda: not rig.alive(members), "its processes to end")


def series(accession, seed):
    expression, samples = rig.simulate(seed)
    head = [
        ["!Series_geo_accession", accession],
        ["!Sample_geo_accession", *samples.index],
        ["!Sample_characteristics_ch1", *("er: " + samples["er"])],
        ["!series_matrix_table_begin"],
    ]
    table = expression.rename_axis("ID_REF").to_csv(sep="\t")
    text = "".join("\t".join(line) + "\n" for line in head) + table + "!series_matrix_table_end\n"
    path = f"/geo/series/GSEnnn/{accession}/matrix/{accession}_series_matrix.txt.gz"
    return {path: gzip.compress(text.encode(), mtime=0)}


@pytest.fixture
def geo(monkeypatch):
    with ThreadingHTTPServer((rig.LOOPBACK, 0), Handler) as server:
        server.files, server.faults, server.log = series("GSE1", 1) | series("GSE2", 2), {}, []
        server.logins = set()
        monkeypatch.setenv("COHORTRANK_GEO_URL", f"http://{rig.LOOPBACK}:{server.server_port}/geo")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def eager(monkeypatch):
    """The top of a study that is due every few seconds."""
    monkeypatch.setenv("PREFECT_RUNNER_POLL_FREQUENCY", "1")
    monkeypatch.setenv("PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS", "1")
    monkeypatch.setenv("PREFECT_SERVER_SERVICES_SCHEDULER_MAX_RUNS", "10")
    return 'name = "weekly"\nschedule = "* * * * * */5"\n'


def test_a_served_study_notices_a_revised_series_and_reuses_the_rest(tmp_path, geo, eager, open_report):
    study = tmp_path / "study.toml"
    study.write_text(f'{eager}cluster = "threads"\n[cohorts]\none = "GSE1"\ntwo = "GSE2"\n{COMPARE}')
    with rig.started(*rig.COHORTRANK, "serve", study) as serve:

        def kept(count):
            assert serve.poll() is None, serve.stderr.read()
            runs = sorted(tmp_path.glob("results/runs/[!.]*"))
            return len(runs) >= count and runs[:count]

        banner = serve.stdout.readline() + serve.stdout.readline()
        url, user, password = re.search(r"at (\S+); log in with (\w+):(\S+)", banner).groups()
        rig.wait_for(lambda: kept(1), "the first run")
        geo.files |= series("GSE2", 3)
        runs = rig.wait_for(lambda: kept(3), "two more runs")
        assert httpx.post(f"{url}/api/flow_runs/filter").status_code == 401
        assert "<html" in httpx.get(url, follow_redirects=True).text
        artifacts = httpx.post(f"{url}/api/artifacts/filter", auth=(user, password)).json()
        members = rig.family(serve)
        os.killpg(serve.pid, signal.SIGINT)
        ended = rig.finish(serve)
    assert (ended.returncode, ended.stderr) == (0, "")
    assert "two was revised" in ended.stdout
    rig.wait_for(lambda: not rig.alive(members), "its processes to end")

    first, second, third = (json.loads((run / "run.json").read_text()) for run in runs)
    assert [name for name, step in second["steps"].items() if step["blocks_computed"]] == ["markers/two"]
    assert not any(step["blocks_computed"] for step in third["steps"].values())
    assert third["changes"][0].endswith("no cohort and no top list changed.")
    page = open_report(runs[1] / "report.html")
    assert page.inner_text("h1").startswith(f"Since the run of {first['started']}, two was revised")
    before, after = (set(run["steps"]["markers/two"]["top"][""]) for run in (first, second))
    entered = re.search(r"In markers/two, (G\d+).* entered the top 20", page.inner_text("header"))
    assert entered[1] in after - before
    before, after = (rig.tables(run) for run in runs[:2])
    assert before["markers/one/genes.tsv"] == after["markers/one/genes.tsv"]
    assert before["markers/two/genes.tsv"] != after["markers/two/genes.tsv"]
    assert any(each["key"] == "study-weekly" and "two was revised" in each["data"] for each in artifacts)


def test_killing_serve_leaves_no_process_behind(tmp_path, eager):
    study = rig.write_study(tmp_path, ENDLESS, "a", eager + "workers = 1", genes=2000, samples=40)
    (tmp_path / "script.py").write_text('import cohortrank\ncohortrank.serve("study.toml")')
    with rig.started(sys.executable, "script.py", cwd=study.parent) as serve:
        rig.wait_for(lambda: is_computing(tmp_path) or serve.poll() is not None, "the first block")
        members = rig.family(serve)
        serve.kill()
        assert rig.finish(serve).stdout.count("Serving weekly") == 1
    assert len(members) >= 4
    rig.wait_for(lambda: not rig.alive(members), "its processes to end")
    assert not (tmp_path / "results/markers/genes.tsv").exists()
