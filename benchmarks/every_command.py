"""Every analysis through Python, the CLI and a flow, on two real inputs and five simulated ones.

python -m benchmarks.every_command [WAY, INPUT or COMMAND ...]
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cohortrank
from benchmarks.harness import COHORTRANK, DATA, command_cost, heading, memory_of_children, process_cost, show
from benchmarks.stores import make_sets, make_store

REAL = {
    "Small": (("breast_vdx", "breast_nki"), "dmfs_days"),
    "Large": (("breast_vantveer", "breast_west"), "dmfs_years"),
}
SIMULATED = {  # genes, samples, sets, studies
    "Usual": (10_000, 100, 10, 2),
    "Genes": (100_000, 100, 10, 2),
    "Samples": (10_000, 1000, 10, 2),
    "Sets": (10_000, 100, 100, 2),
    "Studies": (10_000, 100, 10, 20),
}
TIMED_CALL = """
import importlib, json, sys, time
import cohortrank, cohortrank.flows.command
kind, stores, options = json.loads(sys.argv[1])
importlib.import_module(f"cohortrank.flows.{kind}")
start = time.process_time()
getattr(cohortrank, kind)(*[options.pop("model")] if kind == "predict" else [], stores, **options)
print(time.process_time() - start)
"""
SEVERAL_COHORTS = ("audit", "rank", "crossplatform", "signature", "integrate", "meta")


def calls(folder, sets, genes, by="status", time="time", event="event", trait="hours"):
    """Every analysis with its defaults."""
    classes, survival = {"by": by}, {"time": time, "event": event}
    return {
        **dict.fromkeys(
            ["audit", "compare", "sam", "classify", "crossplatform", "signature", "meta"], classes
        ),
        "predict": {"model": str(folder / "model" / "model.json")},
        "correlate": {"trait": trait},
        "timecourse": {"time": trait},
        "survival": survival,
        "risk": survival,
        "genesets": classes | {"sets": str(sets)},
        "enrich": {"gene_list": str(genes), "sets": str(sets)},
        "rank": {"guide": str(sets)},
        "cluster": {},
        "integrate": {},
    }


def prepared(folder, name):
    """The input's stores, and the calls that it makes larger."""
    genes = folder / "list.txt"
    if name in REAL:
        cohorts, time = REAL[name]
        stores, sets = [folder / f"{cohort}.zarr" for cohort in cohorts], folder / "sets.gmt"
        for cohort, store in zip(cohorts, stores, strict=True):
            cohortrank.import_cohort(DATA / "cohorts" / cohort, store)
        hallmarks = (DATA / "genesets" / "h.all.v7.0.symbols.gmt").read_text().splitlines(True)
        sets.write_text("".join(hallmarks[:10]))
        genes.write_text("\n".join(hallmarks[0].split("\t")[2:]))
        every = calls(folder, sets, genes, "er", time, "dmfs_event", "age")
    else:
        features, samples, sets, studies = SIMULATED[name]
        stores = [
            make_store(folder / f"{seed}.zarr", features, samples, 0.02, seed) for seed in range(studies)
        ]
        genes.write_text("".join(f"G{gene}\n" for gene in range(100)))
        every = calls(folder, make_sets(folder / "sets.gmt", sets, features), genes)
    command_cost("classify", stores[:1], every["classify"], folder / "model")
    if name == "Sets":
        return stores, {kind: own for kind, own in every.items() if {"sets", "guide"} & set(own)}
    return stores, {kind: own for kind, own in every.items() if name != "Studies" or kind in SEVERAL_COHORTS}


def through_python(kind, stores, options, out):
    call = json.dumps([kind, list(map(str, stores)), options])
    return float(subprocess.check_output([sys.executable, "-c", TIMED_CALL, call]))


def through_the_cli(kind, stores, options, out):
    return command_cost(kind, stores, options, out)[0]


def through_a_flow(kind, stores, options, out):
    shutil.rmtree(out, ignore_errors=True)
    lines = [f'[cohorts.c{place}]\nsource = "{store}"' for place, store in enumerate(stores)]
    lines += [f'[analyses.{kind}]\nkind = "{kind}"']
    lines += [f"{key} = {json.dumps(value)}" for key, value in options.items()]
    out.with_name("study.toml").write_text("\n".join(lines))
    return process_cost(COHORTRANK, "run", out.with_name("study.toml"), "--out", out)[0]


WAYS = {"Python": through_python, "CLI": through_the_cli, "Flow": through_a_flow}


def main(*chosen):
    def wanted(names):
        return [name for name in names if name in chosen] or list(names)

    inputs, kinds = wanted([*REAL, *SIMULATED]), wanted(calls(Path(), "", ""))
    cells = {}
    for name in inputs:
        with tempfile.TemporaryDirectory() as folder:
            stores, every = prepared(Path(folder), name)
            for kind, way in [(kind, way) for kind in kinds if kind in every for way in wanted(WAYS)]:
                with memory_of_children() as peaks:
                    own = stores if kind in SEVERAL_COHORTS else stores[:1]
                    seconds = WAYS[way](kind, own, every[kind], Path(folder, "out"))
                cells[way, kind, name] = f"{seconds:.1f} / {peaks['together']:,.0f}"
                print(way, kind, name, cells[way, kind, name], file=sys.stderr, flush=True)
    for way in wanted(WAYS):
        heading(way, *inputs)
        for kind in kinds:
            show(f"`{kind}`", *(cells.get((way, kind, name), "") for name in inputs))
        print()


if __name__ == "__main__":
    main(*sys.argv[1:])
