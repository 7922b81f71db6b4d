"""Combining the cohorts' effects, and the tables that hold them."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.compute.arrays import Floats
from cohortrank.compute.cox import Survival
from cohortrank.compute.errors import DesignError
from cohortrank.compute.fanout import FanOut, Partial, join
from cohortrank.compute.meta import combining, rhodes
from cohortrank.compute.meta.estimator import Estimator, leave_one_out
from cohortrank.compute.meta.pooling import pool
from cohortrank.compute.meta.quality import StudyQuality, fit_study_quality
from cohortrank.compute.missing import mean
from cohortrank.compute.permutation.engine import spans
from cohortrank.compute.pvalues import benjamini_hochberg
from cohortrank.flows.joining import index_genes
from cohortrank.flows.meta.overlap import compare_signature
from cohortrank.flows.meta.planning import Plan, Study
from cohortrank.flows.meta.studies import merged_genes, permutation_p, study_effects
from cohortrank.flows.meta.summary import build_summary, describe_methods, find_largest_effects
from cohortrank.flows.options.meta import MetaOptions
from cohortrank.flows.wording import some

CELLS_IN_BLOCK = 250_000
GENE_COLUMNS = (
    "gene", "studies", "studies_up", "effect", "standard_error", "effect_low", "effect_high", "p", "q",
    "selected", "tau2", "i2", "cochran_q", "p_heterogeneity", "effect_fixed", "p_fixed", "p_random",
    "p_fisher", "p_stouffer", "p_rra", "s_up", "p_up", "q_up", "s_down", "p_down", "q_down",
    "in_signature",
)  # fmt: skip
STUDY_COLUMNS = (
    "cohort", "samples", "subjects", "genes_measured", "weight", "loading", "extra_variance", "correlation",
    "replication", "outlier",
)  # fmt: skip


def _weight(study: Study) -> float:
    """Stouffer's: the root of the effective sample size."""
    if isinstance(study.outcome, Survival):
        return float(np.sqrt(study.outcome.event.sum()))
    return float((1 / np.bincount(study.outcome)).sum() ** -0.5)


def _combine(study_effects: Partial, weights: Floats, estimator: Estimator) -> Partial:
    estimate = estimator.fit_genes(study_effects["effect"], study_effects["variance"])
    unweighted = estimate.unweighted
    fixed = pool(study_effects["effect"], study_effects["variance"], "fixed")
    low, high = estimate.compute_interval()
    return {
        "studies": unweighted.studies.astype(int),
        "studies_up": (study_effects["effect"] > 0).sum(axis=1),
        "effect": estimate.effect,
        "standard_error": estimate.standard_error,
        "effect_low": low,
        "effect_high": high,
        "tau2": unweighted.tau2,
        "cochran_q": unweighted.cochran_q,
        "i2": unweighted.i2,
        "p_heterogeneity": unweighted.p_heterogeneity,
        "effect_fixed": fixed.effect,
        "p_fixed": fixed.p,
        "study_weight": estimate.weights,
        **({} if estimator.model == "fixed" else {"p_random": estimate.test.p}),
        "p_fisher": combining.fisher(study_effects["z"]),
        "p_stouffer": combining.stouffer(study_effects["z"], weights),
        "p_rra": combining.either_way(
            *(combining.robust_ranks(study_effects[side])[1] for side in ("up", "down"))
        ),
    }


def _per_gene(plan: Plan, study_effects: Partial, estimator: Estimator, fan_out: FanOut) -> Partial:
    study_effects = study_effects | {
        "up": combining.rank_shares(study_effects["z"]),
        "down": combining.rank_shares(-study_effects["z"]),
    }
    weights = np.array([_weight(study) for study in plan.studies])
    items = [
        (
            {name: np.ascontiguousarray(values[rows]) for name, values in study_effects.items()},
            weights,
            estimator,
        )
        for rows in spans(len(study_effects["z"]), max(1, CELLS_IN_BLOCK // len(weights)))
    ]
    return join(*fan_out.each(_combine, items, "Pooling"))


def _rhodes(p: Floats, options: MetaOptions, fan_out: FanOut) -> Partial:
    sums, tails = rhodes.summary_p(fan_out, p, options.draws, options.seed)
    columns = {"p": combining.either_way(*tails)}
    for side, total, tail in zip(("up", "down"), sums, tails, strict=True):
        columns |= {f"s_{side}": total, f"p_{side}": tail, f"q_{side}": benjamini_hochberg(tail)}
    return columns


def analyse(plan: Plan, fan_out: FanOut) -> xr.Dataset:
    options, cohorts = plan.options, [study.cohort for study in plan.studies]
    # Every gene of every cohort, so that a cohort's blocks stay the same when another is added.
    genes = index_genes(cohorts, 1)
    merged = [merged_genes(*pair) for pair in zip(cohorts, genes.of_feature, strict=True)]
    own = study_effects(plan, merged, len(genes.names), fan_out)
    quality = fit_study_quality(own["effect"], own["variance"])
    is_pooled = ~quality.is_outlier | (options.method != "weighted")
    kept = np.count_nonzero(~np.isnan(own["effect"][:, is_pooled]), axis=1) >= options.min_studies
    if not kept.any():
        outlier_names = [cohorts[index].name for index in np.flatnonzero(~is_pooled)]
        exclusion = f" other than the outlying {some(outlier_names)}" if outlier_names else ""
        raise DesignError(
            f"no gene can be tested in {options.min_studies} of the cohorts{exclusion}. Lower --min-studies."
        )
    own = {name: values[kept] for name, values in own.items()}
    estimator = _build_estimator(options, own, quality)
    columns = _per_gene(plan, own, estimator, fan_out)
    study_weights = columns.pop("study_weight")
    if options.method == "rhodes":
        p = permutation_p(plan, merged, len(kept), fan_out)[:, kept]
        columns |= _rhodes(np.where(np.isnan(own["effect"]), np.nan, p), options, fan_out)
    else:
        is_random = options.method in ("weighted", "reml", "dl")
        columns["p"] = columns["p_random" if is_random else f"p_{options.method}"]
    columns["q"] = benjamini_hochberg(columns["p"])
    columns["selected"] = columns["q"] <= options.fdr
    result = xr.Dataset(
        {name: ("gene", values) for name, values in columns.items()},
        {"gene": genes.names[kept], "cohort": [cohort.name for cohort in cohorts]},
    ).assign(
        study_effect=(("gene", "cohort"), own["effect"]),
        study_variance=(("gene", "cohort"), own["variance"]),
    )
    result.update(_build_study_columns(plan, quality, study_weights))
    result = result.isel(gene=np.lexsort((-np.abs(columns["effect"]), columns["p"])))
    result.update(_refit_leading_genes(result, estimator, options.forest))
    result.attrs["effect"] = "log hazard ratio" if options.time else "Hedges' g"
    result.attrs["summary"] = [*build_summary(plan, result, quality), *compare_signature(plan, result)]
    result.attrs["methods"] = describe_methods(plan)
    return result


def _build_estimator(options: MetaOptions, effects: Partial, quality: StudyQuality) -> Estimator:
    if options.method == "fixed":
        return Estimator("fixed")
    estimator = Estimator(
        "dl" if options.method == "dl" else "reml",
        options.inference == "hartung-knapp",
        quality if options.method == "weighted" else None,
    )
    if options.inference != "moderated":
        return estimator
    return estimator.fit_prior(effects["effect"], effects["variance"])


def _build_study_columns(
    plan: Plan, quality: StudyQuality, weights: Floats
) -> dict[str, xr.Variable[Any, Any]]:
    """`weights` is genes × studies, NaN where a study lacks the gene."""
    is_measured = ~np.isnan(weights)
    # Relative to an equal split of each gene, so that a study's weight does not reflect its gene coverage.
    relative = np.nan_to_num(mean(weights * (weights > 0).sum(axis=1, keepdims=True), axis=0))
    columns = {
        "samples": [study.source.shape[1] for study in plan.studies],
        "subjects": [study.subjects.group_count for study in plan.studies],
        "genes_measured": is_measured.sum(axis=0),
        "weight": relative / relative.sum(),
        "correlation": quality.correlation,
        "replication": quality.replication,
        "outlier": quality.is_outlier,
    }
    if plan.options.method == "weighted":
        columns |= {"loading": quality.loading, "extra_variance": quality.extra_variance}
    return {name: xr.Variable("cohort", values) for name, values in columns.items()}


def _refit_leading_genes(result: xr.Dataset, estimator: Estimator, gene_count: int) -> xr.Dataset:
    """Leave-one-out fits of the genes of smallest p, and of the selected genes of largest effect."""
    by_p = np.arange(min(gene_count, result.sizes["gene"]))
    leading = result.isel(gene=np.union1d(by_p, find_largest_effects(result, gene_count)))
    effects, variances = leading["study_effect"].to_numpy(), leading["study_variance"].to_numpy()
    refit = estimator.fit_genes(*leave_one_out(effects, variances))
    columns = {
        "forest_weight": estimator.fit_genes(effects, variances).weights,
        "effect_without": refit.effect,
        "p_without": refit.test.p,
        "tau2_without": refit.unweighted.tau2,
    }
    return xr.Dataset(
        {name: (("leading", "cohort"), values.reshape(effects.shape)) for name, values in columns.items()},
        {"leading": leading["gene"].to_numpy()},
    )


def _frame(result: xr.Dataset, columns: tuple[str, ...]) -> pd.DataFrame:
    return pd.DataFrame({name: result[name].to_numpy() for name in columns if name in result})


def tables(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    leading = result.sel(gene=result["leading"])
    # A result without `forest_weight` has plain random-effects weights.
    weights = leading.get("forest_weight", 1 / (leading["study_variance"] + leading["tau2"].fillna(0)))
    forest = xr.Dataset(
        {
            "effect": leading["study_effect"],
            "standard_error": leading["study_variance"] ** 0.5,
            "weight": weights / weights.sum("cohort"),
            **{name: leading[name] for name in ("effect_without", "p_without", "tau2_without")},
        }
    ).reset_coords(drop=True)
    rows = forest.to_dataframe(["leading", "cohort"]).dropna(subset="effect").reset_index()
    return {
        "genes": _frame(result, GENE_COLUMNS),
        "cohorts": _frame(result, STUDY_COLUMNS),
        "forest": rows.rename(columns={"leading": "gene"}),
    }
