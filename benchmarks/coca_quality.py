"""How well `rank` finds hidden members, and whether its p-values hold.

`python -m benchmarks.coca_quality [NAME...]` prints the tables of docs/rank.md.
"""

import sys
from functools import cache

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score

import cohortrank
from benchmarks.coca import SIX_COHORTS
from benchmarks.coca_paper import known_cell_cycle_genes
from benchmarks.harness import DATA
from cohortrank.flows.importing import load_cohort
from cohortrank.storage.genesets import read_gene_sets

REPORTED = ["leukemia_chiaretti", "breast_vantveer", "liver_roessler"]
TUNED_ON = [
    "breast_west",
    "leukemia_armstrong",
    "leukemia_bullinger",
    "lung_beer",
    "nci60_p53",
    "prostate_tomlins",
    "prostate_welsh",
]
COLLECTIONS = {"Hallmark": "h.all.v7.0.symbols.gmt", "Reactome": "ReactomePathways.gmt"}
OBJECTIVES = ["classic", "subspace", "concordant", "neighbour", "auto"]


@cache
def gene_table(name):
    cohort = load_cohort(DATA / "cohorts" / name)
    labels = cohort.features.index.to_numpy() if name.startswith("yeast") else cohort.genes()
    genes, values = cohort.gene_values(labels)
    table = pd.DataFrame(values, genes, cohort.samples.index)
    return table[(table.isna().mean(axis=1) <= 0.5) & (table.max(axis=1) > table.min(axis=1))]


def rank(cohorts, guide, random_sets=0, **options):
    return cohortrank.rank(cohorts, guide=guide, random_sets=random_sets, quiet=True, **options)


def split(collection, genes, most=50):
    """Guides and hidden thirds of up to `most` sets with 30 to 300 measured members."""
    rng = np.random.default_rng(0)
    sets = read_gene_sets(DATA / "genesets" / COLLECTIONS[collection])
    measured = {name: sorted(genes.intersection(members)) for name, members in sets.items()}
    names = rng.permutation([name for name, members in measured.items() if 30 <= len(members) <= 300])[:most]
    shuffled = {str(name): rng.permutation(measured[name]) for name in names}
    return (
        {name: members[len(members) // 3 :] for name, members in shuffled.items()},
        {name: members[: len(members) // 3] for name, members in shuffled.items()},
    )


def measure(scores, guide, hidden):
    """AUROC, average precision, and the logarithm of its ratio to chance."""
    scores = scores.drop(guide, errors="ignore").dropna()
    truth = scores.index.isin(hidden)
    precision = average_precision_score(truth, scores)
    return {"auroc": roc_auc_score(truth, scores), "ap": precision, "lift": np.log(precision / truth.mean())}


def measure_all(result, guides, hidden):
    scores = result["score"].to_pandas()
    return pd.DataFrame([measure(scores.loc[name], guides[name], hidden[name]) for name in guides])


def rivals(table):
    centred = table.sub(table.mean(axis=1), axis=0).fillna(0)
    unit = centred.div(np.linalg.norm(centred, axis=1), axis=0)

    def logistic(guide):
        model = LogisticRegression().fit(unit.to_numpy(), unit.index.isin(guide))
        return pd.Series(model.decision_function(unit.to_numpy()), unit.index)

    return {
        "variance": lambda guide: centred.var(axis=1),
        "correlation": lambda guide: unit @ unit.loc[guide].mean(),
        "logistic": logistic,
    }


def cell(measures):
    return f"{measures['auroc'].mean():.3f} / {np.exp(measures['lift'].mean()):.1f}"


def collections(names=REPORTED):
    parts = {}
    for name in names:
        table = gene_table(name)
        for collection in COLLECTIONS:
            guides, hidden = split(collection, set(table.index))
            for method, score in rivals(table).items():
                rows = [measure(score(guides[each]), guides[each], hidden[each]) for each in guides]
                parts[f"{name}, {collection}", method] = pd.DataFrame(rows)
            for objective in OBJECTIVES:
                result = rank(table, guides, objective=objective)
                parts[f"{name}, {collection}", objective] = measure_all(result, guides, hidden)
    measures = pd.concat(parts, names=["data", "method", "set"])
    cells = measures.groupby(["data", "method"], sort=False).apply(cell).unstack(sort=False)
    cells.loc["all"] = measures.groupby("method").apply(cell)
    print(cells.to_string())
    means = measures.groupby("method").mean()
    for rival in ("correlation", "logistic"):
        geometric = np.exp(means.lift["auto"] - means.lift[rival])
        arithmetic = means.ap["auto"] / means.ap[rival]
        print(f"auto over {rival}: {geometric:.2f} (geometric mean), {arithmetic:.2f} (arithmetic)")


def tuning():
    collections(TUNED_ON)


def cell_cycle():
    table = gene_table("yeast_spellman")
    known = known_cell_cycle_genes()
    halves = [np.random.default_rng(seed).permutation(known) for seed in range(20)]
    guides = {f"half {number}": genes[:52] for number, genes in enumerate(halves)}
    hidden = {f"half {number}": genes[52:] for number, genes in enumerate(halves)}
    slim = read_gene_sets(DATA / "genesets" / "yeast_go_slim.gmt")
    guides["GO"] = next(
        genes for name, genes in slim.items() if "mitotic cell cycle" in name.lower().replace("_", " ")
    )
    hidden["GO"] = known
    for objective in OBJECTIVES:
        *own, broad = measure_all(rank(table, guides, objective=objective), guides, hidden)["auroc"]
        print(f"{objective}: halves {np.mean(own):.3f} ({min(own):.3f} to {max(own):.3f}), GO {broad:.3f}")


def many_cohorts():
    real = {name: gene_table(name) for name in SIX_COHORTS}
    rng = np.random.default_rng(0)
    noise = {
        f"noise {name}": pd.DataFrame(rng.normal(8, 1, table.shape), table.index, table.columns)
        for name, table in real.items()
    }
    guides, hidden = split("Hallmark", set().union(*(table.index for table in real.values())))
    for label, cohorts in (("six cohorts", real), ("and six of noise", real | noise)):
        print(label, cell(measure_all(rank(cohorts, guides), guides, hidden)))


def random_sets():
    rng = np.random.default_rng(0)
    for name in ("leukemia_chiaretti", "liver_roessler"):
        table = gene_table(name)
        variable = table.var(axis=1).nlargest(len(table) // 5).index
        for objective, pool in (("auto", table.index), ("classic", table.index), ("auto", variable)):
            sizes = np.geomspace(5, 300, 400).astype(int)
            guides = {
                f"set {number}": rng.choice(pool, size, replace=False) for number, size in enumerate(sizes)
            }
            result = rank(table, guides, random_sets=199, objective=objective)
            shares = ", ".join(f"p ≤ {bar}: {(result['p'] <= bar).mean():.3f}" for bar in (0.01, 0.05, 0.2))
            print(
                f"{name}, {objective}, of {len(pool)}: coherence {result['coherence'].mean():.3f}, {shares}"
            )


if __name__ == "__main__":
    for name in sys.argv[1:] or [
        "collections",
        "cell_cycle",
        "many_cohorts",
        "random_sets",
    ]:
        print(f"\n{name}", flush=True)
        globals()[name]()
