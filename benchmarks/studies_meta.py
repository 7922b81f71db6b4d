"""The false discovery rate and power of `meta`, in simulations and on real cohorts.

`python -m benchmarks.studies_meta [simulated] [shuffled] [real]` prints the tables of docs/meta.md.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd

import cohortrank
from benchmarks.harness import DATA
from cohortrank.compute.meta.effects import hedges_g
from cohortrank.compute.meta.estimator import Estimator
from cohortrank.compute.meta.quality import fit_study_quality
from cohortrank.compute.pvalues import benjamini_hochberg
from cohortrank.flows.classes import select_classes
from cohortrank.flows.importing import load_cohort

SCENARIOS = ("equal", "heterogeneous", "noisy", "empty", "reversed")
MODULE_COUNT, MODULE_CORRELATION = 20, 0.15
HETEROGENEITY_SD, NOISE_SD = 0.4, 1.5
REAL_OUTCOMES = {"tb": ("status", ("active", "control")), "prostate": ("tissue", ("tumour", "normal"))}
TUBERCULOSIS = [
    "tb_rnaseq_london",
    "tb_rnaseq_hiv",
    "tb_array_bloom",
    "tb_array_germany",
    "tb_array_indonesia",
]
PROSTATE = [f"prostate_{name}" for name in ("welsh", "yu", "lapointe", "varambally", "tomlins", "nanni")]


def simulate_studies(rng, study_count, scenario, gene_count=2000):
    """Cohorts by name, and each gene's true mean effect. `scenario` may spoil the first study.

    A tenth of the genes have an effect of 1 to 2. Except in `equal`, all effects vary between studies.
    """
    genes = [f"G{index}" for index in range(gene_count)]
    signs = rng.choice([-1, 1], gene_count)
    true_effects = signs * rng.uniform(1, 2, gene_count) * (np.arange(gene_count) < gene_count // 10)
    # The true genes fall in two modules, with errors that correlate in the direction of their effects.
    modules = rng.integers(0, np.where(true_effects == 0, MODULE_COUNT, 2))
    cohorts = {}
    for study in range(study_count):
        effects = rng.normal(true_effects, 0 if scenario == "equal" else HETEROGENEITY_SD)
        if study == 0 and scenario == "noisy":
            effects = rng.normal(effects, NOISE_SD)
        elif study == 0:
            effects *= {"empty": 0, "reversed": -1}.get(scenario, 1)
        labels = np.repeat(["a", "b"], rng.integers(8, 40, 2))
        shared_errors = signs[:, None] * rng.normal(size=(MODULE_COUNT, len(labels)))[modules]
        values = rng.normal(8, np.sqrt(1 - MODULE_CORRELATION), shared_errors.shape)
        values += np.sqrt(MODULE_CORRELATION) * shared_errors + np.outer(effects, labels == "a")
        table = pd.DataFrame(values, genes).add_prefix("s")
        cohorts[f"study{study}"] = table, pd.DataFrame({"kind": labels}, table.columns)
    return cohorts, true_effects


def compute_study_effects(cohorts):
    """Hedges' g and its variance, each genes × studies."""
    fits = [
        hedges_g(values.to_numpy(), (samples["kind"] == "b").to_numpy(np.intp))
        for values, samples in cohorts.values()
    ]
    return [np.column_stack([fit[name] for fit in fits]) for name in ("effect", "variance")]


def pool_studies(effects, variances, quality):
    """The effects and q-values of `meta`, without its imports and tables. No `quality` is --method reml."""
    estimate = Estimator("reml", quality=quality).fit_prior(effects, variances).fit_genes(effects, variances)
    return estimate.effect, benjamini_hochberg(estimate.test.p)


def score_calls(effects, q, true_effects):
    """The false discovery proportion and the power at q ≤ 0.05. A call with the wrong sign is false."""
    is_called = q <= 0.05
    true_count = (is_called & (effects * true_effects > 0)).sum()
    return (is_called.sum() - true_count) / max(is_called.sum(), 1), true_count / (true_effects != 0).sum()


def measure_simulated(replicate_count=50, study_counts=(2, 3, 5, 10), gene_count=2000):
    """In percent."""
    rows = []
    for scenario, study_count, replicate in product(SCENARIOS, study_counts, range(replicate_count)):
        rng = np.random.default_rng([study_count, SCENARIOS.index(scenario), replicate])
        cohorts, true_effects = simulate_studies(rng, study_count, scenario, gene_count)
        effects, variances = compute_study_effects(cohorts)
        quality = fit_study_quality(effects, variances)
        fdp, power = score_calls(*pool_studies(effects, variances, quality), true_effects)
        rows.append(
            {
                "scenario": scenario,
                "studies": study_count,
                "fdr": fdp,
                "power": power,
                "reml_power": score_calls(*pool_studies(effects, variances, None), true_effects)[1],
                "first_is_outlier": quality.is_outlier[0],
                "other_is_outlier": quality.is_outlier[1:].any(),
            }
        )
    groups = pd.DataFrame(rows).groupby(["scenario", "studies"], sort=False)
    return (100 * groups.mean().assign(fdr_error=groups["fdr"].sem())).round(1)


def load_real_cohort(name):
    by, classes = REAL_OUTCOMES[name.partition("_")[0]]
    root = DATA.with_name("more-data") if name in TUBERCULOSIS else DATA
    return select_classes(load_cohort(root / "cohorts" / name), by, classes).cohort


def run_real_meta(cohorts, **options):
    by, classes = REAL_OUTCOMES[cohorts[0].name.partition("_")[0]]
    return cohortrank.meta(cohorts, by=by, classes=classes, quiet=True, workers=1, **options)


def shuffle_labels(cohort, rng):
    data, by = cohort.dataset, REAL_OUTCOMES[cohort.name.partition("_")[0]][0]
    return load_cohort(
        data.assign_coords({by: ("sample", rng.permutation(data[by].values))}), name=cohort.name
    )


def measure_shuffled(replicate_count=20):
    """Labels are shuffled within each study, which keeps the correlation between genes."""
    rng, rows = np.random.default_rng(0), []
    for names in (TUBERCULOSIS[:2], TUBERCULOSIS, PROSTATE):
        cohorts = [load_real_cohort(name) for name in names]
        for _ in range(replicate_count):
            result = run_real_meta([shuffle_labels(cohort, rng) for cohort in cohorts], keep_copies=True)
            rows.append(
                {
                    "studies": len(names),
                    "p ≤ 0.05": float((result["p"] <= 0.05).mean()),
                    "any_selected": bool(result["selected"].any()),
                    "any_outlier": bool(result["outlier"].any()),
                }
            )
    return (100 * pd.DataFrame(rows).groupby("studies").mean()).round(1)


def measure_real():
    cohorts = {name: load_real_cohort(name) for name in TUBERCULOSIS + PROSTATE}
    groups = {"tuberculosis": TUBERCULOSIS, "prostate": PROSTATE[:-1], "prostate with Nanni": PROSTATE}
    return pd.DataFrame(
        {
            method: {
                group: int(run_real_meta([cohorts[name] for name in names], method=method)["selected"].sum())
                for group, names in groups.items()
            }
            for method in ("weighted", "reml")
        }
    )


if __name__ == "__main__":
    measures = {"simulated": measure_simulated, "shuffled": measure_shuffled, "real": measure_real}
    for measure_name in sys.argv[1:] or measures:
        print(measure_name, measures[measure_name]().to_string(), sep="\n", end="\n\n", flush=True)
