"""How well classifiers transfer, and how `meta` scales.

`python -m benchmarks.studies_quality [NAME...]` prints the tables of docs/crossplatform.md and docs/meta.md.
"""

import sys
import tempfile
from functools import cache
from itertools import combinations
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd

import cohortrank
from benchmarks.harness import DATA, expression, process_cost
from cohortrank.flows.classes import select_classes
from cohortrank.flows.importing import load_cohort
from cohortrank.storage.cohorts import as_dataset

OUTCOMES = {
    "breast": ("er", ("negative", "positive")),
    "leukemia": ("diagnosis", ("ALL", "AML")),
    "prostate": ("tissue", ("normal", "tumour")),
}
MAIN = [
    ("breast_west", "breast_vantveer"),
    ("leukemia_golub", "leukemia_armstrong"),
    ("prostate_welsh", "prostate_lapointe"),
    ("prostate_yu", "prostate_lapointe"),
]
ALSO_TUNED_ON = [
    ("breast_west", "breast_vdx"),
    ("breast_vantveer", "breast_vdx"),
    ("prostate_welsh", "prostate_yu"),
]
BREAST = [f"breast_{name}" for name in ("west", "vantveer", "vdx", "nki", "expo")]
PROSTATE = [f"prostate_{name}" for name in ("welsh", "yu", "lapointe", "varambally", "tomlins")]
SHARE_PATIENTS = ("breast_vantveer", "breast_nki")
# Each of these pairs holds a cohort that played no part in choosing the recipe.
UNTOUCHED = [
    pair
    for cohorts in (BREAST, PROSTATE)
    for pair in combinations(cohorts, 2)
    if pair[1] in cohorts[3:] and pair != SHARE_PATIENTS
]
GROUPS = {"Main": MAIN, "Also tuned on": ALSO_TUNED_ON, "Untouched": UNTOUCHED}
INTEGRATIONS = ["auto", "mrs", "qd", "zscore", "combat", "none"]


def outcome(name):
    return OUTCOMES[name.partition("_")[0]]


@cache
def labelled(name):
    return select_classes(load_cohort(DATA / "cohorts" / name), *outcome(name))


def held_out(cohorts, integration=INTEGRATIONS, **options):
    by, classes = outcome(cohorts[0].name)
    options = {"by": by, "classes": classes, "design": "holdout", "quiet": True} | options
    accuracy = cohortrank.tables(cohortrank.crossplatform(cohorts, integration=integration, **options))[
        "accuracy"
    ]
    return accuracy[accuracy["classifier"] == "auto"]


def show(table):
    print(table.round(3).to_string(), end="\n\n", flush=True)


def transfer():
    rows = pd.concat(
        held_out([labelled(name).cohort for name in pair]).assign(pairs=group, pair=" ".join(pair))
        for group, pairs in GROUPS.items()
        for pair in pairs
    )
    for measure in ("balanced_accuracy", "balanced_accuracy_alone"):
        show(rows.pivot_table(measure, "pairs", "integration", sort=False))
    show(
        rows.pivot_table("balanced_accuracy", ["pairs", "pair", "test"], "integration", sort=False)[
            ["auto", "mrs"]
        ]
    )


def several_studies():
    for names in (BREAST, PROSTATE):
        cohorts = [labelled(name).cohort for name in names]
        rows = pd.concat(held_out(cohorts, min_studies=least).assign(min_studies=least) for least in (2, 5))
        show(rows.pivot_table("balanced_accuracy", "min_studies", "integration", sort=False))


def lopsided():
    """The held-out study is cut to one class, or keeps one sample of the other for every 19."""
    rng, rows = np.random.default_rng(0), []
    for group, pairs in GROUPS.items():
        for train, test in [direction for pair in pairs for direction in (pair, pair[::-1])]:
            for code in range(2):
                own, other = (np.flatnonzero(labelled(test).codes == side) for side in (code, 1 - code))
                few = rng.choice(other, max(1, round(len(own) / 19)), replace=False)
                for cut, kept in {"one class": own, "95:5": np.union1d(own, few)}.items():
                    cohorts = [labelled(train).cohort, labelled(test).cohort.take(kept)]
                    scores = held_out(cohorts, ["auto", "mrs", "zscore"], permutations=0)
                    rows.append(scores[scores["test"] == test].assign(pairs=group, cut=cut))
    show(pd.concat(rows).pivot_table("accuracy", ["pairs", "cut"], "integration", sort=False))


def _shuffled(name, rng):
    data, by = labelled(name).cohort.dataset, outcome(name)[0]
    return load_cohort(data.assign_coords({by: ("sample", rng.permutation(data[by].values))}), name=name)


def shuffled(rounds=50):
    """Labels are shuffled within each study, so the studies keep their different class shares."""
    rng, rows = np.random.default_rng(0), []
    for pair in MAIN * rounds:
        cohorts = [_shuffled(name, rng) for name in pair]
        rows.append(held_out(cohorts, ["auto", "mrs", "combat"]))
    by_method = (
        pd.concat(rows)
        .assign(p_at_most_5_percent=lambda own: own["p"] <= 0.05)
        .groupby("integration", sort=False)
    )
    show(by_method.agg({"balanced_accuracy": ["mean", "sem"], "p_at_most_5_percent": "mean"}))


def pooled():
    cohorts = [labelled(name).cohort for name in MAIN[0]]
    rows = [
        held_out(cohorts, ["auto", "mrs", "qd", "none"], design="pooled", seed=seed).assign(seed=seed)
        for seed in range(5)
    ]
    show(pd.concat(rows).pivot_table("accuracy", "seed", "integration"))


def meta_scaling():
    with tempfile.TemporaryDirectory() as folder:
        stores = [Path(folder, f"study{index}.zarr") for index in range(200)]
        for index, store in enumerate(stores):
            frame = pd.DataFrame(expression(samples=100, seed=index)).add_prefix("s").add_prefix("G", axis=0)
            cohortrank.import_cohort((frame, pd.DataFrame({"kind": ["a", "b"] * 50}, frame.columns)), store)
        rows = {
            count: process_cost(
                *(sys.executable, "-m", "cohortrank", "meta", *stores[:count]),
                *("--by", "kind", "--quiet", "--out", Path(folder, f"out{count}")),
            )
            for count in (20, 50, 200)
        }
    show(pd.DataFrame(rows, ["CPU s", "wall s", "peak MB"]).T)


def meta_large_cohort(features=60_000, samples=10_000):
    """A store of 2.4 GB, whose genes each have two probes far apart, beside a small cohort."""
    ids = pd.Index([f"P{feature}" for feature in range(features)], name="feature")
    genes = pd.DataFrame({"symbol": [f"G{feature % (features // 2)}" for feature in range(features)]}, ids)
    with tempfile.TemporaryDirectory() as folder:
        stores = [Path(folder, f"{count}.zarr") for count in (samples, 20)]
        for count, store in zip((samples, 20), stores, strict=True):
            kinds = (
                pd.DataFrame({"kind": ["a", "b"] * (count // 2)})
                .add_prefix("s", axis=0)
                .rename_axis("sample")
            )
            values = dask.array.random.default_rng(count).standard_normal(
                (features, count), dtype="f4", chunks=(2048, -1)
            )
            cohortrank.import_cohort(as_dataset(values + 8, kinds, genes, {}), store, scale="log2")
        options = "--by", "kind", "--quiet", "--workers", 1, "--out", Path(folder, "out")
        cost = process_cost(sys.executable, "-m", "cohortrank", "meta", *stores, *options)
    show(pd.Series(cost, ["CPU s", "wall s", "peak MB"]))


if __name__ == "__main__":
    measures = [transfer, several_studies, lopsided, shuffled, pooled]
    measures += [meta_scaling, meta_large_cohort]
    for measure in measures:
        if measure.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print(measure.__name__)
            measure()
