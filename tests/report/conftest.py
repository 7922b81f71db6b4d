"""A result of every analysis, from cohorts in which every name is awkward."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import cohortrank

ODD = [
    "<b>bold</b><br><extra>x</extra>",
    "%{x} %{text} %{customdata[0]}",
    "'single' \"double\" &amp; $a$",
    "שלום עולם",
    "</script><img src=x onerror=alert(1)>",
    "long_" * 60,
]
GENES = [*(f"g{name}" for name in ODD), *(f"G{number}" for number in range(len(ODD), 150))]
CLASSES = [f"a{ODD[0]}{ODD[1]}", f"b{ODD[3]} {ODD[5]}"]


def cohort(seed):
    rng = np.random.default_rng(seed)
    ids = [*(f"{seed}{name}" for name in ODD), *(f"s{seed}_{number}" for number in range(len(ODD), 36))]
    second = np.arange(36) % 2
    values = rng.normal(8, 1, (len(GENES), 36)) + rng.normal(0, 1, (len(GENES), 1))
    values[:20] += 2 * second
    values[: len(ODD)] += 2 * second
    values[rng.random(values.shape) < 0.01] = np.nan
    samples = {
        "status": np.array(CLASSES)[second],
        "kind": [f"{number % 9}{ODD[number % 9 % len(ODD)]}" for number in range(36)],
        "hours": np.arange(36) // 6,
        "time": rng.exponential(size=36) / (1 + 5 * second),
        "event": (np.arange(36) % 5 > 0).astype(int),
    }
    return pd.DataFrame(values, GENES, ids), pd.DataFrame(samples, ids)


@pytest.fixture(scope="session")
def odd_names():
    return ODD


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    """Runs an analysis once, and gives its folder."""
    root = tmp_path_factory.mktemp("reports")
    stores = [root / f"{name}.zarr" for name in ("<i>%{y} 'one'", "שתיים " + "two_" * 30, "three")]
    for seed, store in enumerate(stores):
        cohortrank.import_cohort(cohort(seed), store, scale="log2")
    one, sets, listed = stores[:1], root / "sets.gmt", root / "list.txt"
    groups = {name: GENES[6 + 8 * place : 20 + 8 * place] for place, name in enumerate(ODD)}
    sets.write_text("".join("\t".join([name, "", *genes]) + "\n" for name, genes in groups.items()), "utf-8")
    listed.write_text("\n".join(GENES[6:20]))
    classes, survival, few = {"by": "status"}, {"time": "time", "event": "event"}, {"permutations": 50}
    calls = {
        "audit": (stores, {"by": "kind"}),
        "classify": (one, classes | {"cv": 3, "permutations": 5}),
        "cluster": (one, {"by": "kind", "perturbations": 5}),
        "compare": (one, classes | few),
        "correlate": (one, {"trait": "time"} | few),
        "crossplatform": (stores, classes | {"repeats": 1, "integration": ["auto", "mrs"]}),
        "enrich": (one, {"gene_list": listed, "sets": sets}),
        "genesets": (one, classes | few | {"sets": sets}),
        "integrate": (stores, {}),
        "meta": (stores, classes),
        "predict": (stores[1:2], classes | {"model": root / "classify" / "model.json"}),
        "rank": (stores[:2], classes | {"guide": sets, "bootstraps": 20, "validate": True}),
        "risk": (one, survival | {"permutations": 5, "covariate": ["hours"]}),
        "sam": (one, classes | few),
        "signature": (stores[:2], classes | {"repeats": 1, "cv": 3}),
        "survival": (one, survival | few),
        "timecourse": (one, {"time": "hours"} | classes | few),
    }

    @cache
    def folder(kind):
        if kind == "predict":
            folder("classify")
        cohorts, options = calls[kind]
        getattr(cohortrank, kind)(cohorts, out=root / kind, **options)
        return root / kind

    return folder
