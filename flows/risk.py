"""`risk`: cross-validated risk groups from supervised principal components, with their permutation tests."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.compute.arrays import Bools, Floats, Ints
from cohortrank.compute.cox import fit_model
from cohortrank.compute.fanout import FanOut, Shared
from cohortrank.compute.prediction import risk_validation
from cohortrank.compute.prediction.curves import concordance
from cohortrank.compute.prediction.portable import to_data
from cohortrank.compute.prediction.risk import Profiles, RiskModel, risk_groups
from cohortrank.flows.prediction.covariates import term_names
from cohortrank.flows.prediction.patients import certain_copies
from cohortrank.flows.prediction.risk_design import Plan, load_profiles, plan, without_copies
from cohortrank.flows.prediction.risk_groups import curve_table, hazard_ratio, verdict
from cohortrank.flows.prediction.saving import files, holding, reference_of, with_reference_genes
from cohortrank.flows.wording import counted, in_words
from cohortrank.storage.models import SavedModel

__all__ = ["analyse", "files", "plan", "tables"]

ALL_COHORTS = "all cohorts"
TIE = 1e-9


def _group_names(count: int) -> list[str]:
    middle = ["medium"] if count == 3 else [f"medium {place}" for place in range(1, count - 1)]
    return ["low", *middle, "high"]


def _rows(profiles: Profiles, genes: Ints) -> Floats:
    return profiles.values[genes]


def analyse(plan: Plan, fan_out: FanOut) -> xr.Dataset:
    plan = without_copies(plan, fan_out.call(certain_copies, *plan.cohorts))
    trial, folds = plan.trial, int(plan.trial.folds.max()) + 1
    profiles = fan_out.share(load_profiles, plan.cohorts, plan.patients, plan.labels, plan.genes)
    found = fan_out.reduce(
        risk_validation.observed_folds,
        profiles,
        trial,
        replicates=folds,
        block_size=10,
        seed=0,
        label="Folds",
    )
    model, terms = fan_out.call(risk_validation.fit_on_all, profiles, trial)
    percentiles, cohorts = found["percentiles"], [cohort.name for cohort in plan.cohorts]
    log_ranks = trial.log_ranks(percentiles)
    tested = np.vstack([log_ranks, log_ranks[-1:]]) if trial.covariates.size else log_ranks
    p = _p_values(plan, fan_out, profiles, tested)
    scopes = [trial.cohorts >= 0, *(trial.cohorts == number for number in range(len(cohorts)))]
    merits = np.array([[_merits(plan, own, scope) for scope in scopes] for own in percentiles])
    genes = np.union1d(np.flatnonzero(found["selected"]), model.genes)
    weights = pd.Series(model.loadings @ model.coefficients[: model.loadings.shape[1]], model.genes)
    features = plan.genes if plan.labels else plan.cohorts[0].features.index.to_numpy(object)
    components = [f"component {place + 1}" for place in range(model.loadings.shape[1])]
    by_scope = ("model", "scope")
    result = xr.Dataset(
        {
            "time": ("patient", trial.time),
            "event": ("patient", trial.event),
            "percentile": (("model", "patient"), 100 * percentiles),
            "risk_group": (("model", "patient"), risk_groups(percentiles, trial.groups)),
            "log_rank": (by_scope, log_ranks),
            "p": (by_scope, p[: len(log_ranks)]),
            "c_index": (by_scope, merits[..., 0]),
            "hazard_ratio": (by_scope, merits[..., 1]),
            "frequency": ("feature", found["selected"][genes] / folds),
            "weight": ("feature", weights.reindex(genes).to_numpy()),
            "coefficient": ("term", model.coefficients),
            "standard_error": ("term", fit_model(trial.survival, terms).standard_errors),
            "training_term": (("patient", "term"), terms),
        },
        {
            "sample": ("patient", plan.samples),
            "cohort": ("patient", np.array(cohorts, object)[trial.cohorts]),
            "model": np.array(trial.models, object),
            "scope": np.array([ALL_COHORTS, *cohorts], object),
            "group": np.array(_group_names(trial.groups), object),
            "feature": features[genes],
            "gene": ("feature", plan.genes[genes]),
            "term": np.array([*components, *term_names(plan.coding)], object),
        },
    )
    if trial.covariates.size:
        result["added_value_p"] = ("scope", p[-1])
    if len(cohorts) == 1:
        result = result.isel(scope=[1])
    columns = with_reference_genes(model.genes, len(plan.genes))
    saved = _saved(plan, model, columns, fan_out.call(_rows, profiles, columns).T)
    result.attrs.update(summary=_summary(plan, result, *found["fallbacks"]), methods=_methods(plan))
    return holding(result, saved)


def _p_values(plan: Plan, fan_out: FanOut, profiles: Shared[Profiles], observed: Floats) -> Floats:
    wanted = plan.options.permutations
    if not wanted:
        return np.full(observed.shape, np.nan)
    shuffles = plan.trial.shuffles(wanted)
    null = fan_out.gather(
        risk_validation.permuted_log_ranks,
        *(profiles, plan.trial, wanted),
        replicates=shuffles.count,
        block_size=25,
        seed=plan.options.seed,
        label="Permutations",
    )
    return shuffles.p_values((null["log_ranks"] >= observed - TIE).sum(axis=0))


def _merits(plan: Plan, percentiles: Floats, scope: Bools) -> tuple[float, float]:
    """The C-index, and the hazard of the highest group over the lowest."""
    trial, groups = plan.trial, risk_groups(percentiles, plan.trial.groups)
    c_index = concordance(trial.time[scope], trial.event[scope], percentiles[scope], trial.cohorts[scope])
    return c_index, hazard_ratio(trial.survival.time[scope], trial.event[scope], groups[scope], trial.groups)


def _saved(plan: Plan, model: RiskModel, columns: Ints, values: Floats) -> SavedModel:
    first, steps = plan.cohorts[0], []
    if plan.labels:
        from cohortrank.compute.integration.standard import StudyZScores

        # Any study that `predict` brings is new to this step, and so is standardised by itself.
        steps.append(to_data(StudyZScores().fit(values, studies=["training"] * len(values))))
    return SavedModel(
        kind="risk",
        trained_on=[cohort.name for cohort in plan.cohorts],
        outcome=plan.options.event,
        classes=_group_names(plan.trial.groups),
        scale="log2" if first.is_log2 else "standardised",
        genes=plan.genes[columns].tolist(),
        features=None if plan.labels else first.features.index[columns].tolist(),
        reference=None if plan.labels else reference_of(values),
        steps=steps,
        predictors={"risk": to_data(replace(model, genes=np.searchsorted(columns, model.genes)))},
        covariates=plan.coding,
    )


def _scheme(plan: Plan) -> str:
    folds = plan.trial.folds.max() + 1
    if plan.labels:
        return "holding out each cohort in turn"
    return f"{'leave-one-out' if folds == len(plan.samples) else f'{folds}-fold'} cross-validation"


def _summary(plan: Plan, result: xr.Dataset, none_passed: int, diverged: int) -> list[str]:
    trial, overall = plan.trial, result.isel(scope=0)

    def merits(own: xr.Dataset) -> str:
        return verdict(
            float(own["hazard_ratio"]), float(own["log_rank"]), float(own["p"]), float(own["c_index"])
        )

    lines = [
        f"Risk groups of {counted(len(trial.time), 'patient')} with {counted(trial.event.sum(), 'event')}, "
        f"by {_scheme(plan)}: {merits(overall.isel(model=-1))}."
    ]
    lines += [
        f"Held out, {own.item()}: {merits(result.sel(scope=own).isel(model=-1))}."
        for own in result["scope"][1:]
    ]
    if plan.coding:
        lines += [f"The {name} alone: {merits(overall.sel(model=name))}." for name in trial.models[:2]]
        gain, p = float(np.diff(overall["log_rank"].values[1:])[0]), float(overall["added_value_p"])
        test = f" (permutation p = {p:.2g})" if np.isfinite(p) else ""
        lines.insert(
            1, f"Adding the genes to {in_words(plan.coding)} changes the log-rank by {gain:+.1f}{test}."
        )
    p, permutations = float(overall["p"][-1]), plan.options.permutations
    if p <= 0.05 and float(overall["hazard_ratio"][-1]) < 1:
        lines.insert(0, "The prediction fails: the high-risk group has the lower hazard.")
    elif abs(p - 0.05) < 2 * np.sqrt(0.05 * 0.95 / max(permutations, 1)):
        lines.insert(1, f"That p is too near 0.05 for {permutations:,} permutations to settle; use more.")
    elif p > 0.05:
        lines.insert(0, "The risk groups differ no more than chance allows.")
    folds = f"of {trial.folds.max() + 1:,} folds"
    lines += [f"In {none_passed:,} {folds} no gene passed, and the best one was used."] * bool(none_passed)
    lines += [f"In {diverged:,} {folds} the Cox fit was not finite, and a one-step fit was used."] * bool(
        diverged
    )
    return [*lines, *plan.notes]


def _methods(plan: Plan) -> str:
    options = plan.options
    chosen = f"the best {options.genes:,} genes" if options.genes else f"genes with p < {options.alpha:g}"
    adjusted = f", with {in_words(plan.coding)}" if plan.coding else ""
    return (
        f"Risk was predicted by supervised principal components (Bair and Tibshirani 2004) and assessed by "
        f"{_scheme(plan)}. In each training set, {chosen} in a Cox score test (Efron's ties{adjusted}) gave "
        f"{counted(options.components, 'principal component')} for a Cox model{adjusted}. Held-out patients "
        f"were put in {options.groups} groups by their percentile among the training patients. Log-rank "
        f"statistics were compared with those of {counted(options.permutations, 'permutation')}, for each of "
        "which the whole procedure was repeated."
    )


def tables(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    names, models = result["group"].values, result["model"].values
    predictions = pd.DataFrame({name: result[name].values for name in ("cohort", "sample", "time", "event")})
    for model in models[::-1]:
        own, suffix = result.sel(model=model), "" if model == models[-1] else f"_{model}"
        predictions[f"percentile{suffix}"] = own["percentile"].values
        predictions[f"group{suffix}"] = names[own["risk_group"].values]
    merits = result[["log_rank", "p", "c_index", "hazard_ratio"]].isel(model=slice(None, None, -1))
    tests = merits.to_dataframe(["scope", "model"]).reset_index().rename(columns={"scope": "cohort"})
    if "added_value_p" in result:
        tests.loc[tests["model"] == models[-1], "added_value_p"] = result["added_value_p"].values
    genes = result[["gene", "frequency", "weight"]].to_dataframe().reset_index()
    cox = result[["coefficient", "standard_error"]].to_dataframe().reset_index()
    return {
        "predictions": predictions.astype({"event": int}).sort_values(
            "percentile", ascending=False, kind="stable", ignore_index=True
        ),
        "tests": tests,
        "curves": _curves(result),
        "genes": genes[["feature", "gene", "frequency", "weight"]].sort_values(
            "frequency", ascending=False, kind="stable", ignore_index=True
        ),
        "cox": cox.assign(hazard_ratio=np.exp(cox["coefficient"].clip(upper=700))),
    }


def _curves(result: xr.Dataset) -> pd.DataFrame:
    time, event, names, parts = result["time"].values, result["event"].values, result["group"].values, []
    for model, groups in zip(result["model"].values[::-1], result["risk_group"].values[::-1], strict=True):
        for cohort in pd.unique(result["cohort"].values):
            own = result["cohort"].values == cohort
            curves = curve_table(time[own], event[own], names[groups[own]], names.tolist())
            parts.append(pd.DataFrame({"model": model, "cohort": cohort, **curves.to_dict("series")}))
    return pd.concat(parts, ignore_index=True)
