"""Whether the gene-by-gene analyses keep their error rates: python -m benchmarks.calibration [DESIGN]...

Genes are correlated in blocks and by a shared factor, differ in variance, and lack 2% of their values.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

import cohortrank
from cohortrank.flows.cohort import Cohort
from cohortrank.storage.cohorts import CohortData

GENES, SAMPLES, BLOCK, AFFECTED = 400, 24, 20, 40
DATA_SETS, PERMUTATIONS = 500, 199
LIMITS = {"false_count": 3, "false_proportion": 0.1, "confidence": 0.9, "alpha": 0.01}
PLACE = np.arange(SAMPLES)
NAMES = np.array([f"G{number}" for number in range(GENES)])
DESIGNS = {
    "two classes": ("compare", {"by": "two"}),
    "Welch": ("compare", {"by": "two", "variance": "welch"}),
    "three classes in blocks": ("compare", {"by": "three", "block": "batch"}),
    "paired": ("compare", {"by": "two", "pair": "pair"}),
    "unbalanced dye swaps": ("compare", {"red_green": True, "swapped": "three=2"}),
    "Spearman": ("correlate", {"trait": "trait", "method": "spearman"}),
    "time course between classes": ("timecourse", {"time": "hours", "by": "two", "df": 2}),
    "time course in subjects": ("timecourse", {"time": "visit", "by": "arm", "df": 2}),
    "Cox with a covariate": ("survival", {"time": "time", "event": "event", "covariate": "trait"}),
    "continuous block": ("compare", {"by": "two", "block": "age"}),
    "repeated samples, classes": ("compare", {"by": "two"}),
    "repeated samples, trait": ("correlate", {"trait": "trait"}),
    "repeated samples, Cox": ("survival", {"time": "time", "event": "event"}),
    "6 pairs and 12 unpaired": ("compare", {"by": "two"}),
    "time course, a slope for each subject": ("timecourse", {"time": "visit", "by": "two", "df": 2}),
}
REPEATED = np.repeat(np.arange(12), [1, 2, 3, 1, 4, 2, 1, 3, 2, 1, 2, 2])
SUBJECTS = {
    "time course in subjects": PLACE // 4,
    "repeated samples, classes": REPEATED,
    "repeated samples, trait": REPEATED,
    "repeated samples, Cox": REPEATED,
    "6 pairs and 12 unpaired": np.where(PLACE < 12, PLACE // 2, PLACE),
    "time course, a slope for each subject": PLACE // 3,
}


def simulate(design, rng, affected):
    """Every gene follows the design's nuisance term; the first `affected` follow what is tested too."""
    trait, hidden_risk = rng.standard_normal((2, SAMPLES))
    columns = {
        "two": PLACE % 2,
        "three": PLACE % 3,
        "batch": PLACE // 7,
        "pair": PLACE // 2,
        "hours": PLACE // 4,
        "arm": PLACE // 12,
        "visit": PLACE % 4,
        "trait": trait,
        "time": rng.exponential(size=SAMPLES) / np.exp(0.5 * trait + 1.5 * hidden_risk),
        "event": (rng.random(SAMPLES) < 0.8).astype(int),
    }
    subjects = SUBJECTS.get(design)
    if subjects is not None:
        columns["subject"] = subjects
    if design.startswith("repeated"):
        columns |= {name: columns[name][subjects] for name in ("two", "trait", "time", "event")}
    if "slope" in design:
        columns |= {"two": subjects % 2, "visit": PLACE % 3}
    columns["age"] = 50 + 10 * (trait + PLACE % 2)
    dyes = np.where(PLACE % 3 == 2, -1, 1)
    signal, nuisance = {
        "three classes in blocks": (PLACE % 3, PLACE // 7),
        "paired": (2 * (PLACE % 2), np.repeat(rng.standard_normal(SAMPLES // 2), 2)),
        "unbalanced dye swaps": (dyes, np.ones(SAMPLES)),
        "Spearman": (trait, 0),
        "time course between classes": (2 * (PLACE % 2), PLACE // 4 / 2),
        "Cox with a covariate": (2 * hidden_risk, 2 * trait),
        "time course in subjects": (PLACE // 12 * (PLACE % 4), PLACE // 4 + PLACE % 4 / 2),
        "continuous block": (2 * (PLACE % 2), columns["age"] / 10),
        "repeated samples, trait": (2 * columns["trait"], 0),
        "repeated samples, Cox": (2 * hidden_risk[REPEATED], 0),
        "time course, a slope for each subject": (4 * columns["two"] * columns["visit"], columns["visit"]),
    }.get(design, (2 * columns["two"], 0))
    noise = 0.7 * rng.standard_normal((GENES, SAMPLES)) + 0.3 * rng.standard_normal(SAMPLES)
    noise += 0.65 * np.repeat(rng.standard_normal((GENES // BLOCK, SAMPLES)), BLOCK, axis=0)
    noise += rng.standard_normal((GENES, 1)) * nuisance
    if subjects is not None:
        noise += rng.standard_normal((GENES, SAMPLES))[:, subjects]
    if "slope" in design:
        noise += rng.standard_normal((GENES, SAMPLES))[:, subjects] * columns["visit"]
    noise[:affected] += rng.uniform(0.3, 1.2, (affected, 1)) * signal
    values = noise / np.sqrt(rng.gamma(3, 1 / 3, (GENES, 1)))
    values[rng.random(values.shape) < 0.02] = np.nan
    ids = [f"S{place}" for place in PLACE]
    # Built directly, because reading and checking the tables would take longer than the analyses.
    attrs = {"digest": str(rng.random()), "scale": "log2", "collapse": "mean", "notes": []}
    data = CohortData(values.astype("f4"), pd.DataFrame(columns, ids), pd.DataFrame(index=NAMES), attrs)
    return Cohort.of("simulated", data)


def false_share(null, listed):
    return np.sum(null & listed) / max(1, np.sum(listed))


def gene_errors(result, affected):
    null = ~np.isin(result["feature"], NAMES[:affected])
    column = {name: result[name].to_numpy() for name in result.attrs["columns"]}
    errors = {
        "p ≤ 0.05": np.mean(column["p"][null] <= 0.05),
        "permutation p ≤ 0.05": np.mean(column["p_permutation"][null] <= 0.05),
        "FDR at q ≤ 0.1": false_share(null, column["q"] <= 0.1),
        "any false, max-T at 0.1": np.any(column["p_maxt"][null] <= 0.1),
        "over 3 false, at 0.1": np.sum(column["p_false_count"][null] <= 0.1) > 3,
        "over 10% false, at 0.1": false_share(null, column["selected"]) > 0.1,
    }
    return errors if affected else errors | {"global p ≤ 0.05": result.attrs["p_global"] <= 0.05}


def set_errors(result, affected):
    null = ~np.isin(result["set"], [f"set{block}" for block in range(affected // BLOCK)])
    tests = [name for name in result.attrs["columns"] if name.startswith("p_") and "maxmean_" not in name]
    return {name: np.mean(result[name].to_numpy()[null] <= 0.05) for name in tests}


def sam_errors(result, affected):
    null = ~np.isin(result["feature"], NAMES[:affected])
    share = false_share(null, result["selected"].to_numpy())
    return {"mean false share": share, "over 10% false": share > 0.1}


def main(*design_filters):
    design_filters = design_filters or [""]
    tables = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        gmt = Path(folder, "blocks.gmt")
        blocks = enumerate(NAMES.reshape(-1, BLOCK))
        gmt.write_text("".join("\t".join([f"set{block}", "", *genes]) + "\n" for block, genes in blocks))
        runs = [
            ("genes", name, kind, options | LIMITS, gene_errors) for name, (kind, options) in DESIGNS.items()
        ]
        runs += [
            ("sam", f"SAM, {rate}", "sam", {"by": "two", "fdr_estimate": rate}, sam_errors)
            for rate in ("median", "90th")
        ]
        runs.append(("sets", "gene sets", "genesets", {"by": "two", "sets": gmt}, set_errors))
        for table, design, kind, options, errors in runs:
            for affected, label in ((0, "null"), (AFFECTED, "partly null")):
                for seed in range(DATA_SETS if any(text in design for text in design_filters) else 0):
                    cohort = simulate(design, np.random.default_rng([seed, affected]), affected)
                    result = getattr(cohortrank, kind)(
                        cohort, permutations=PERMUTATIONS, seed=seed, workers=1, **options
                    )
                    tables[table][f"{design}, {label}"].append(errors(result, affected))
    for rows in tables.values():
        rates = pd.DataFrame([pd.DataFrame(errors).mean() for errors in rows.values()], list(rows))
        print(f"| Design | {' | '.join(rates.columns)} |\n|{' --- |' * (rates.shape[1] + 1)}")
        for name, row in rates.iterrows():
            print(f"| {name} | {' | '.join('' if np.isnan(rate) else f'{rate:.3f}' for rate in row)} |")
        print()


if __name__ == "__main__":
    main(*sys.argv[1:])
