"""The calibration of `rank`'s `fdr`, as in docs/rank.md: `python -m benchmarks.coca_calibration`."""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd

import cohortrank
from benchmarks.coca_paper import simulate as simulate_paper
from benchmarks.coca_quality import REPORTED, gene_table, split

LEVELS = (0.05, 0.1, 0.2)
PATHWAY_COUNT = 10
GUIDE_COUNT = 30
RUN_COUNT = 10


@dataclass(frozen=True)
class Scenario:
    """Independent pathways, each with `GUIDE_COUNT` guides and `hidden_count` other members."""

    gene_count: int = 3000
    sample_count: int = 60
    hidden_count: int = 50
    loading: float = 0.7
    cohort_count: int = 1
    noise_cohort_count: int = 0
    has_shared_samples: bool = False
    has_mixed_signs: bool = False
    has_heavy_tails: bool = False
    confounder_count: int = 0
    samples_per_subject: int = 1
    objective: str = "auto"


SCENARIOS = {
    "60 samples": Scenario(),
    "12 samples": Scenario(sample_count=12, loading=2.5),
    "200 samples": Scenario(sample_count=200, loading=0.35),
    "Weak loadings": Scenario(loading=0.45),
    "5 hidden members": Scenario(hidden_count=5),
    "No hidden member": Scenario(hidden_count=0),
    "Loadings of either sign": Scenario(has_mixed_signs=True),
    "The same, `classic`": Scenario(has_mixed_signs=True, objective="classic"),
    "t₃ noise, unequal variances": Scenario(has_heavy_tails=True),
    "5 factors that affect all genes": Scenario(confounder_count=5),
    "20 subjects × 3 samples": Scenario(samples_per_subject=3, loading=1.0),
    "3 cohorts of 30, and 1 of noise": Scenario(sample_count=30, cohort_count=3, noise_cohort_count=1),
    "2 cohorts that share 40 samples": Scenario(has_shared_samples=True),
}


def simulate_cohort(scenario, members, loadings, rng):
    subject_count = scenario.sample_count // scenario.samples_per_subject

    def draw_profiles(row_count):
        profiles = rng.standard_normal((row_count, scenario.sample_count))
        if scenario.samples_per_subject == 1:
            return profiles
        subjects = rng.standard_normal((row_count, subject_count)).repeat(
            scenario.samples_per_subject, axis=1
        )
        return 0.7**0.5 * subjects + 0.3**0.5 * profiles

    values = draw_profiles(scenario.gene_count)
    if scenario.has_heavy_tails:
        values /= np.sqrt(rng.chisquare(3, values.shape))
    values[members] += loadings[..., None] * draw_profiles(PATHWAY_COUNT)[:, None]
    confounder_loadings = rng.normal(0.2, 0.5, (scenario.gene_count, scenario.confounder_count))
    values += confounder_loadings @ draw_profiles(scenario.confounder_count)
    if scenario.has_heavy_tails:
        values *= rng.lognormal(0, 0.6, (scenario.gene_count, 1))
    return pd.DataFrame(8 + values).rename(index="G{:04}".format, columns="S{}".format)


def simulate_scenario(scenario, seed):
    """The cohorts by name, and each pathway's members, guides first."""
    rng = np.random.default_rng(seed)
    members = rng.choice(scenario.gene_count, (PATHWAY_COUNT, GUIDE_COUNT + scenario.hidden_count), False)
    loadings = scenario.loading * rng.uniform(0.5, 1.5, members.shape)
    if scenario.has_mixed_signs:
        loadings *= rng.choice([-1, 1], members.shape)
    strengths = [1] * scenario.cohort_count + [0] * scenario.noise_cohort_count
    cohorts = {
        f"cohort {index}": simulate_cohort(scenario, members, strength * loadings, rng)
        for index, strength in enumerate(strengths)
    }
    if scenario.has_shared_samples:
        cohorts["subset"] = cohorts["cohort 0"].iloc[:, : 2 * scenario.sample_count // 3]
    return cohorts, cohorts["cohort 0"].index.to_numpy()[members]


def measure_discoveries(cohorts, members, guide_count=GUIDE_COUNT, **options):
    """A row for each pathway: the false discovery proportion at each level, and the power at the first.

    The coherence test is skipped, since it could only remove discoveries.
    """
    guides = {str(index): genes[:guide_count] for index, genes in enumerate(members)}
    result = cohortrank.rank(cohorts, guide=guides, random_sets=0, bootstraps=30, quiet=True, **options)
    rows = []
    for fdr, genes in zip(result["fdr"].to_numpy(), members, strict=True):
        is_hidden = pd.Index(result["gene"].to_numpy()).isin(genes[guide_count:])
        row = {level: np.sum((fdr <= level) & ~is_hidden) / max(1, np.sum(fdr <= level)) for level in LEVELS}
        rows.append(row | {"power": np.mean(fdr[is_hidden] <= LEVELS[0]) if is_hidden.any() else np.nan})
    return pd.DataFrame(rows)


def measure_scenario(scenario, run_count):
    runs = (simulate_scenario(scenario, seed) for seed in range(run_count))
    return pd.concat([measure_discoveries(*run, objective=scenario.objective) for run in runs])


def print_row(label, measures):
    cells = [f"{measures[level].mean():.3f} ± {measures[level].sem():.3f}" for level in LEVELS]
    print(f"| {label} | {' | '.join(cells)} | {measures['power'].mean():.2f} |", flush=True)


def print_simulations():
    for label, scenario in SCENARIOS.items():
        print_row(label, measure_scenario(scenario, RUN_COUNT))
    runs = (simulate_paper(0, seed) for seed in range(RUN_COUNT // 2))
    print_row("The paper's simulation, 0 dB", pd.concat([measure_discoveries(*run, 50) for run in runs]))


def print_random_guides():
    """The fraction of random guides that would select any gene if each were ranked alone."""
    rng = np.random.default_rng(0)
    for name in REPORTED:
        table = gene_table(name)
        sizes = np.geomspace(10, 200, 200).astype(int)
        guides = {str(index): rng.choice(table.index, size, False) for index, size in enumerate(sizes)}
        result = cohortrank.rank(table, guide=guides, bootstraps=30, quiet=True)
        fraction = float((result["fdr"] <= LEVELS[0]).any("gene").mean())
        print(f"{name}: {fraction:.3f} of {len(guides)} random guides select a gene", flush=True)


def print_membership():
    """With a third of each Hallmark set hidden: `member_fraction` at 100 new genes, and the true fraction."""
    for name in REPORTED:
        guides, hidden = split("Hallmark", set(gene_table(name).index))
        result = cohortrank.rank(gene_table(name), guide=guides, coverage=2 / 3, random_sets=0, quiet=True)
        leading = cohortrank.tables(result)["ranking"].query("not guide").groupby("set").head(100)
        estimated = leading.groupby("set")["member_fraction"].last().mean()
        actual = np.mean([gene in hidden[set_name] for set_name, gene in leading[["set", "gene"]].to_numpy()])
        print(f"{name}: estimated {estimated:.3f}, actual {actual:.3f}", flush=True)


if __name__ == "__main__":
    for table_name in sys.argv[1:] or ["simulations", "random_guides", "membership"]:
        globals()[f"print_{table_name}"]()
