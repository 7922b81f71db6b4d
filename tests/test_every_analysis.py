"""What every analysis owes its users: the same tables anywhere, a stored result, and a sound report."""

import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import cohortrank
from cohortrank.flows.dask_cluster import ON_LOOPBACK
from cohortrank.flows.options import analyses

pytestmark = pytest.mark.xdist_group("every analysis")

MARKUP = "<img src=x onerror=alert(1)></script><a href='http://127.0.0.1:9/'>"
ODD_GENE, ODD_CLASS = "=1+1<b>G", f"@tumour{MARKUP}"
GENES = [ODD_GENE, *(f"G{number}" for number in range(1, 600))]


def simulated(seed):
    rng = np.random.default_rng(seed)
    ids = [f"-{seed}{MARKUP}", *(f"s{seed}_{number}" for number in range(1, 36))]
    tumour = np.arange(36) % 2
    values = (
        rng.normal(0, 1, (600, 36)) / np.sqrt(rng.gamma(4, 1 / 4, (600, 1)))
        + np.linspace(6, 11, 600)[:, None]
    )
    values[:20] += 2.5 * tumour
    values[0] += 3 * tumour
    values[20:60] += rng.normal(size=36)
    values[rng.random(values.shape) < 0.02] = np.nan
    samples = {
        "status": np.where(tumour, ODD_CLASS, "normal"),
        "hours": np.arange(36) // 6,
        "time": rng.exponential(size=36) / (1 + 5 * tumour),
        "event": (np.arange(36) % 5 > 0).astype(int),
    }
    return pd.DataFrame(values, GENES, ids), pd.DataFrame(samples, ids)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs an analysis into a folder named for the place it ran, once."""
    root = tmp_path_factory.mktemp("analyses")
    one, two = (root / f"{name}.zarr" for name in ("one", "two"))
    for seed, store in enumerate((one, two)):
        cohortrank.import_cohort(simulated(seed), store, scale="log2")
    sets, listed = root / "sets.gmt", root / "list.txt"
    groups = {MARKUP: GENES[:20], "module": GENES[20:45], "noise": GENES[100:130]}
    sets.write_text("".join("\t".join([name, "", *genes]) + "\n" for name, genes in groups.items()))
    listed.write_text("\n".join(GENES[1:15]))
    classes, survival, few = {"by": "status"}, {"time": "time", "event": "event"}, {"permutations": 1100}
    calls = {
        "audit": ([one, two], classes),
        "classify": ([one], classes | {"cv": 3, "permutations": 40}),
        "cluster": ([one], classes | {"clusters": 2, "perturbations": 20}),
        "compare": ([one], classes | few),
        "correlate": ([one], {"trait": "time"} | few),
        "crossplatform": ([one, two], classes | {"repeats": 2, "integration": ["auto", "mrs", "qd"]}),
        "enrich": ([one], {"gene_list": listed, "sets": sets}),
        "genesets": ([one], classes | few | {"sets": sets}),
        "integrate": ([one, two], {}),
        "meta": ([one, two], classes),
        "predict": ([two], {"model": root / "threads" / "classify" / "model.json"}),
        "rank": ([one, two], {"guide": sets, "bootstraps": 30}),
        "risk": ([one], survival | {"permutations": 40}),
        "sam": ([one], classes | few),
        "signature": ([one, two], classes | {"repeats": 1, "cv": 3}),
        "survival": ([one], survival | few),
        "timecourse": ([one], {"time": "hours"} | classes | few),
    }

    def ran(kind, place="threads", **execution):
        out = root / place / kind
        if kind == "predict":
            ran("classify")
        if not out.exists():
            cohorts, options = calls[kind]
            getattr(cohortrank, kind)(cohorts, out=out, **options, **execution)
        return out

    return ran


@pytest.fixture(scope="module", params=[1, 2], ids=["one worker", "two workers"])
def client(request):
    with (
        LocalCluster(n_workers=request.param, **ON_LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("kind", analyses())
def test_tables_are_identical_on_threads_and_on_workers(run, client, kind):
    on_threads, on_workers = run(kind), run(kind, f"{len(client.nthreads())} workers", cluster=client)
    tables = sorted(path.name for path in on_threads.glob("*.tsv"))
    assert tables and tables == sorted(path.name for path in on_workers.glob("*.tsv"))
    for name in tables:
        assert (on_threads / name).read_bytes() == (on_workers / name).read_bytes(), name


def test_the_callers_client_is_used_without_being_named(client):
    tasks_run = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    with client.as_current():
        cohortrank.compare(simulated(0), by="status", permutations=10)
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > tasks_run


@pytest.mark.parametrize("kind", analyses())
def test_a_stored_result_gives_its_tables_figures_and_notebook_view(run, kind):
    result = cohortrank.open_result(run(kind))
    for name, table in cohortrank.tables(result).items():
        written = pd.read_csv(run(kind) / f"{name}.tsv", sep="\t", dtype=str)
        assert list(written) == list(table) and len(written) == len(table)
        assert not written.apply(lambda column: column.str.match(r"[=@]|-\d<")).any(axis=None)
    assert all(figure.data for figure in cohortrank.figures(result).values())
    assert "<table" in result._repr_html_() and "<img" not in result._repr_html_()
    assert "<strong>" not in result[[]]._repr_html_()


@pytest.mark.parametrize("kind", analyses())
def test_a_report_draws_offline_and_keeps_text_as_text(run, open_report, kind):
    page = open_report(run(kind) / "report.html")
    assert page.inner_text("h1") == cohortrank.open_result(run(kind)).attrs["summary"][0]
    assert page.locator("figure").count() == page.locator("figure .js-plotly-plot").count() > 0
    assert page.locator("main img, main a").locator("visible=true").count() == 0
    assert "seed" in page.inner_text("#methods")
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 390")


def test_a_table_is_searched_sorted_and_paged_and_a_figure_saves_as_svg(run, open_report):
    page = open_report(run("compare") / "report.html")

    def genes():
        return page.locator("tbody td:nth-child(2)").all_inner_texts()

    assert genes()[0] == ODD_GENE
    page.click("text=Next")
    assert page.inner_text("[role=status]") == "Rows 16–30 of 600"
    page.fill("input[type=search]", "g59")
    page.click("th >> text=feature")
    assert genes() == ["G59", *(f"G59{digit}" for digit in range(10))]
    with page.expect_download() as download:
        page.locator("figure .modebar-btn").first.click()
    assert download.value.suggested_filename == "Volcano.svg"
    assert ODD_GENE in ElementTree.parse(download.value.path()).getroot().itertext()


def test_a_figure_with_several_plots_follows_its_picker(run, open_report):
    page = open_report(run("timecourse") / "report.html")
    plotted = "() => JSON.stringify(document.querySelector('.plot').data[0].y)"
    first = json.loads(page.evaluate(plotted))
    page.locator("figure select").first.select_option(index=1)
    assert json.loads(page.evaluate(plotted)) != first
