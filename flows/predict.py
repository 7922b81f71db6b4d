"""`predict`: apply a saved model to new samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.fanout import FanOut
from cohortrank.compute.missing import median
from cohortrank.compute.prediction.portable import Step, from_data
from cohortrank.compute.prediction.risk import risk_groups
from cohortrank.flows.cohort import Cohort
from cohortrank.flows.options.predict import HeldModel, PredictOptions
from cohortrank.flows.outcomes import SurvivalOutcome, describe_outcomes, read_survival_outcome
from cohortrank.flows.prediction.class_tables import prediction_table
from cohortrank.flows.prediction.covariates import coded
from cohortrank.flows.prediction.outcome_check import outcome_sentence, outcome_tables, with_outcomes
from cohortrank.flows.prediction.patients import whole_pairs, within_pairs
from cohortrank.flows.subjects import group_by_column
from cohortrank.flows.wording import counted, in_words
from cohortrank.storage.annotations import encode_labels
from cohortrank.storage.errors import RECODE, InputError, suggestion
from cohortrank.storage.identifiers import Labels
from cohortrank.storage.models import SavedModel, parse_model, read_model

# Samples like the training ones lie about 0.7 standard deviations from the training means.
FARTHEST = 2.0
FEWEST_STANDARDISED = 10


@dataclass(frozen=True, eq=False)
class Plan:
    cohort: Cohort
    options: PredictOptions
    model: SavedModel
    steps: tuple[Step, ...]
    predictors: dict[str, Any]
    labels: Labels | None
    """The gene of each feature, unless the model's own features are there."""
    covariates: Floats
    outcome: SurvivalOutcome | None
    notes: list[str]


def plan(cohorts: Sequence[Cohort], options: PredictOptions) -> Plan:
    (cohort,), given, notes = cohorts, options.model, list[str]()
    model = parse_model(given.text, str(given)) if isinstance(given, HeldModel) else read_model(given)
    for name in options.classifier:
        if name not in model.predictors:
            raise InputError(
                f"{options.model} has no classifier {name!r}. {suggestion(name, model.predictors)}"
            )
    try:
        steps = from_data(model.steps)
        predictors = {
            name: from_data(model.predictors[name]) for name in options.classifier or model.predictors
        }
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{options.model} has a part that is unknown here ({error}). Upgrade cohortrank."
        ) from None
    if model.paired != bool(options.pair):
        remedy = "pairs. Name their column with" if model.paired else "single samples. Leave out"
        raise InputError(f"{options.model} was trained on {remedy} --pair.")
    if options.by and model.kind == "risk":
        raise InputError(f"{options.model} predicts risk, not classes. Replace --by with --time and --event.")
    if options.time and model.kind != "risk":
        raise InputError(f"{options.model} predicts classes, not risk. Replace --time and --event with --by.")
    if options.pair:
        kept, notes = whole_pairs(cohort, options.pair)
        cohort = cohort.take(kept)
    fewest = max([1, *(getattr(step, "fewest_new_samples", 1) for step in steps)])
    if fewest > 1 and cohort.shape[1] < max(fewest, FEWEST_STANDARDISED):
        raise InputError(
            f"{options.model} standardises each new study by its own samples, so {cohort.name} needs "
            f"{max(fewest, FEWEST_STANDARDISED)} of them. Predict more samples together."
        )
    labels = (
        None if _same_features(cohort, model) else cohort.genes(set(model.genes) - {""} or model.features)
    )
    outcome = read_survival_outcome(cohort, options) if options.event else None
    if outcome:
        notes += describe_outcomes([outcome])
        if unscored_count := cohort.shape[1] - outcome.cohort.shape[1]:
            notes.append(
                f"Not in the test, for lack of a time or status: {counted(unscored_count, 'sample')}."
            )
    if (options.by or outcome) and cohort.name in model.trained_on:
        notes.append(
            f"The model was trained on {cohort.name}. Any training samples here flatter these figures."
        )
    covariates = coded(cohort, model.covariates)
    return Plan(cohort, options, model, steps, predictors, labels, covariates, outcome, notes)


def _same_features(cohort: Cohort, model: SavedModel) -> bool:
    """Unrelated platforms can number their features alike, so the genes must agree too."""
    rows = cohort.features.index.get_indexer(pd.Index(model.features or []))
    if not (rows >= 0).any():
        return False
    ids, theirs = (np.array(own, object)[rows >= 0] for own in (model.features, model.genes))
    ours = cohort.genes()[rows[rows >= 0]]
    named = (ours != "") & (theirs != "") & (ours != ids) & (theirs != ids)
    if named.any() and (ours == theirs)[named].mean() < 0.5:
        return False
    return bool((rows >= 0).sum() >= np.isin(model.genes, list(set(cohort.genes()) - {""})).sum())


def _columns(cohort: Cohort, labels: Labels | None, wanted: Sequence[str], pairs: Ints | None) -> Floats:
    """Samples × the model's columns."""
    names, values = (cohort.features.index, cohort.values()) if labels is None else cohort.gene_values(labels)
    rows = pd.Index(names).get_indexer(pd.Index(wanted))
    columns = np.full((cohort.shape[1], len(rows)), np.nan, np.float32)
    columns[:, rows >= 0] = values[rows[rows >= 0]].T
    return columns if pairs is None else within_pairs(columns, pairs)


def analyse(plan: Plan, fan_out: FanOut) -> xr.Dataset:
    cohort, model, options = plan.cohort, plan.model, plan.options
    wanted = model.features if plan.labels is None else model.genes
    pair_column = str(cohort.column(options.pair).name) if options.pair else None
    pairs = group_by_column(cohort.samples, pair_column).codes if pair_column else None
    values = fan_out.call(_columns, cohort, plan.labels, wanted, pairs)
    if np.isnan(values).all():
        raise InputError(f"{cohort.name} has no value for any gene of {options.model}. Check its ids.")
    distances = _distances(plan, values)
    for step in plan.steps:
        values = step.transform(values)
    measured = np.column_stack([_measured(plan, name, values) for name in plan.predictors])
    usable = measured >= [_least_share(plan, name) for name in plan.predictors]
    result = xr.Dataset(
        {"genes_measured": (("sample", "classifier"), measured), "distance": ("sample", distances)},
        {
            "sample": cohort.samples.index.to_numpy(object),
            "classifier": np.array(list(plan.predictors), object),
            "class": np.array(model.classes, object),
        },
    )
    result = (
        _risks(plan, result, values, usable)
        if model.kind == "risk"
        else _classes(plan, result, values, usable)
    )
    matching = "feature id" if plan.labels is None else "gene, with each gene's features merged"
    methods = (
        f"A model of {model.outcome} trained on {in_words(model.trained_on)} was applied as saved. Its "
        f"columns were matched by {matching}. A missing value was given a value that favours no outcome."
    )
    return result.assign_attrs(summary=_summary(plan, result), methods=methods)


def _least_share(plan: Plan, name: str) -> float:
    genes = len(plan.predictors[name].genes)
    return plan.options.min_genes or min(0.5, plan.model.enough_genes.get(name, genes) / max(genes, 1))


def _measured(plan: Plan, name: str, values: Floats) -> Floats:
    """Each sample's share of one predictor's genes."""
    present = ~np.isnan(values[:, plan.predictors[name].genes])
    found = int(present.any(axis=0).sum())
    if found / max(present.shape[1], 1) < (least := _least_share(plan, name)):
        raise InputError(
            f"{plan.cohort.name} measures {found:,} of the {counted(present.shape[1], 'gene')} that {name} "
            f"uses in {plan.options.model}, fewer than {least:.0%}. Give a table of its features' "
            "genes with --features, or train on the genes that both platforms have with `crossplatform`."
        )
    return np.asarray(present.mean(axis=1))


def _distances(plan: Plan, values: Floats) -> Floats:
    """Each sample's median distance from the training means, in standard deviations."""
    reference = plan.model.reference
    if reference is None:
        return np.full(len(values), np.nan)
    spreads = np.array(reference["spreads"])
    distances = median(np.abs(values - reference["means"]) / np.where(spreads > 0, spreads, np.nan), axis=1)
    typical = float(median(distances, axis=0))
    # Which of two genes is the higher does not depend on the scale.
    if typical > FARTHEST and not plan.options.any_scale and set(plan.predictors) != {"tsp"}:
        raise InputError(
            f"{plan.cohort.name} is not on the scale that {plan.options.model} was trained on: its values "
            f"lie {typical:.1f} standard deviations from the training means, where 0.7 is usual. Check "
            "--scale, train across platforms with `crossplatform`, or insist with --any-scale."
        )
    return distances


def _classes(plan: Plan, result: xr.Dataset, values: Floats, usable: Any) -> xr.Dataset:
    scores = np.stack([predictor.scores(values) for predictor in plan.predictors.values()], axis=1)
    votes = np.eye(scores.shape[2])[scores.argmax(axis=2)] * usable[:, :, None]
    actual = np.full(len(values), "", object)
    if plan.options.by:
        labels = plan.cohort.labels(plan.options.by).fillna("").to_numpy(object)
        codes = encode_labels(plan.cohort.column(plan.options.by), plan.model.classes)
        actual = np.where(codes < 0, labels, np.array(plan.model.classes, object)[codes])
        if not np.isin(actual, plan.model.classes).any():
            raise InputError(
                f"{plan.cohort.name}: column {plan.options.by!r} holds none of the model's classes, "
                f"{in_words(plan.model.classes)}. Choose another column. {RECODE}"
            )
    dimensions = ("sample", "classifier", "class")
    scores[~usable] = np.nan
    return result.assign(score=(dimensions, scores), votes=(dimensions, votes), actual=("sample", actual))


def _risks(plan: Plan, result: xr.Dataset, values: Floats, usable: Any) -> xr.Dataset:
    (model,) = plan.predictors.values()
    terms = model.terms(values[:, model.genes].astype(float), plan.covariates)
    known, percentiles = usable[:, 0] & ~np.isnan(terms).any(axis=1), model.percentiles(terms)
    groups = np.array(plan.model.classes, object)[risk_groups(percentiles, len(plan.model.classes))]
    result = result.assign(
        percentile=("sample", np.where(known, 100 * percentiles, np.nan)),
        group=("sample", np.where(known, groups, "")),
    )
    return with_outcomes(result, plan.outcome) if plan.outcome else result


def _tally(calls: pd.Series, table: pd.DataFrame) -> str:
    counts = calls[calls != ""].value_counts().sort_index()
    words = in_words([f"{count:,} {label}" for label, count in counts.items()] or ["none"])
    if "correct" in table and (judged := table["correct"][calls.index].dropna()).size:
        words += f"; right for {judged.sum():,} of {len(judged):,} ({judged.mean():.1%})"
    return words


def _summary(plan: Plan, result: xr.Dataset) -> list[str]:
    made = tables(result)
    table = made["predictions"]
    calls, samples = (
        table["group" if "group" in table else "predicted"],
        counted(len(result["sample"]), "sample"),
    )
    by_classifier = dict(iter(calls.groupby(table.get("classifier", [""] * len(table)), sort=False)))
    if len(by_classifier) == 1:
        lines = [f"Predicted for {samples}: {_tally(calls, table)}."]
    else:
        alike = calls.groupby(table["sample"]).transform("nunique").eq(1) & (calls != "")
        agreed = calls[alike & ~table["sample"].duplicated()]
        lines = [
            f"All {len(by_classifier)} classifiers agree on {len(agreed):,} of {samples}: "
            f"{_tally(agreed, table)}.",
            *(f"{name}: {_tally(own, table)}." for name, own in by_classifier.items()),
        ]
    if "tests" in made:
        lines.insert(0, outcome_sentence(made["tests"]))
    if "actual" in table and (
        foreign := table["sample"][~table["actual"].isin(["", *plan.model.classes])].nunique()
    ):
        lines.append(f"Not scored, being of a class that the model lacks: {counted(foreign, 'sample')}.")
    if unpredicted := table["sample"][calls == ""].nunique():
        lack = "too many genes" + " or a covariate" * bool(plan.model.covariates)
        lines.append(f"No prediction for {counted(unpredicted, 'sample')} lacking {lack}.")
    if far := int((result["distance"] > FARTHEST).sum()):
        lines.append(
            f"Far from all training samples, so doubtful: {counted(far, 'sample')} (see `distance`)."
        )
    if plan.labels is not None and plan.model.features:
        lines.append(
            "The model's features were matched by gene. Across platforms, `crossplatform` predicts better."
        )
    return [*lines, *plan.notes]


def tables(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    if "percentile" in result:
        table = result[["percentile", "group"]].to_dataframe().reset_index()
    else:
        table = prediction_table(result)
        if (table["actual"] == "").all():
            table = table.drop(columns=["actual", "correct"])
    table["genes_measured"] = result["genes_measured"].values.ravel()
    table["distance"] = np.repeat(result["distance"].values, result.sizes["classifier"])
    return {"predictions": table} | (outcome_tables(result) if "time" in result else {})
