"""A meta-analysis in words."""

import numpy as np
import xarray as xr

from cohortrank.compute.arrays import Ints
from cohortrank.compute.meta.quality import StudyQuality
from cohortrank.compute.pvalues import benjamini_hochberg
from cohortrank.flows.genewise.results import describe_global_shift, measure_global_shift
from cohortrank.flows.meta.planning import Plan
from cohortrank.flows.wording import count_or_none, counted, in_words, some

METHODS = {
    "weighted": "quality-weighted random effects",
    "reml": "random effects",
    "dl": "random effects",
    "fixed": "fixed effects",
    "fisher": "Fisher's method",
    "stouffer": "Stouffer's method",
    "rhodes": "Rhodes' method",
    "rra": "robust rank aggregation",
}
TESTS = {
    "moderated": "a z test averaged over that variance's posterior, under a prior fitted to all genes",
    "hartung-knapp": "Hartung and Knapp's t test, its variance never below the usual one",
    "wald": "Wald's z test",
}
MAX_NOTES = 10
MAX_LISTED_WEIGHTS = 10
LISTED_GENE_COUNT = 5


def find_largest_effects(result: xr.Dataset, gene_count: int) -> Ints:
    """The indices of the selected genes with the largest absolute effects, largest first."""
    selected = np.flatnonzero(result["selected"])
    return selected[np.argsort(-np.abs(result["effect"].to_numpy()[selected]), kind="stable")[:gene_count]]


def build_summary(plan: Plan, result: xr.Dataset, quality: StudyQuality) -> list[str]:
    options = plan.options
    lines = [
        _describe_answer(plan, result, quality),
        f"The smallest p-values are those of {in_words(result['gene'].values[:LISTED_GENE_COUNT])}.",
        _describe_effects(plan, result),
    ]
    if options.method == "weighted":
        lines.append(_describe_weights(result))
    lines += _describe_disagreement(plan, result, quality)
    if options.method in ("reml", "dl"):
        fixed_count = int((benjamini_hochberg(result["p_fixed"]) <= options.fdr).sum())
        if fixed_count > 2 * int(result["selected"].sum()) + 10:
            lines.append(
                "Random effects ask whether a gene holds on average over studies like these, which disagree. "
                f"For these very studies, --method fixed calls {counted(fixed_count, 'gene')}."
            )
    if options.method in ("rhodes", "rra"):
        lines.append("These p-values compare each gene with the other genes, not with an effect of zero.")
    return [
        *lines,
        *_describe_shifts(result),
        *plan.notes,
        *_limit_notes([study.subject_notes for study in plan.studies], "Subjects also repeat in"),
        *_limit_notes([study.exclusion_notes for study in plan.studies], "Samples were also left out of"),
    ]


def _limit_notes(notes_by_study: list[list[str]], overflow_prefix: str) -> list[str]:
    noted = [notes for notes in notes_by_study if notes]
    lines = [note for notes in noted[:MAX_NOTES] for note in notes]
    if len(noted) > MAX_NOTES:
        lines.append(f"{overflow_prefix} {counted(len(noted) - MAX_NOTES, 'more cohort')}.")
    return lines


def _describe_answer(plan: Plan, result: xr.Dataset, quality: StudyQuality) -> str:
    options, selected_count = plan.options, int(result["selected"].sum())
    suffix = "s" if selected_count <= 1 else ""
    if plan.classes:
        finding = f"differ{suffix} between {in_words(plan.classes)}"
    else:
        finding = f"bear{suffix} on {' or '.join(options.time)}"
    caveat = ""
    if len(outliers := result["cohort"].values[quality.is_outlier]):
        caveat = (
            f", with no weight for the outlying {some(outliers)}"
            if options.method == "weighted"
            else f", but with outlying results from {some(outliers)}"
        )
    elif quality.is_contradictory:
        caveat = ", but the studies contradict each other"
    return (
        f"Across {len(plan.studies)} studies, {count_or_none(selected_count)} of "
        f"{counted(result.sizes['gene'], 'gene')} {finding} at q ≤ {options.fdr:g} by "
        f"{METHODS[options.method]}{caveat}."
    )


def _describe_effects(plan: Plan, result: xr.Dataset) -> str:
    sign = f"higher in {plan.classes[0]}" if plan.classes else "a higher hazard with higher expression"
    legend = f"{result.attrs['effect']}; positive means {sign}"
    genes, effects = result["gene"].values, result["effect"].values
    largest = [
        f"{genes[row]} ({effects[row]:+.2f})" for row in find_largest_effects(result, LISTED_GENE_COUNT)
    ]
    if not largest:
        return f"Effects are given as {legend}."
    if len(largest) == 1:
        return f"The pooled effect ({legend}) of the selected gene is {largest[0]}."
    return f"The largest pooled effects ({legend}) among the selected genes are {in_words(largest)}."


def _describe_shifts(result: xr.Dataset) -> list[str]:
    fractions = [measure_global_shift(effects) for effects in result["study_effect"].to_numpy().T]
    notes = [
        [f"{name}: {text}" for text in describe_global_shift(fraction)]
        for name, fraction in zip(result["cohort"].values, fractions, strict=True)
    ]
    return _limit_notes(notes, "Nearly all genes also shift in")


def _describe_weights(result: xr.Dataset) -> str:
    weights = result["weight"].to_series().sort_values(ascending=False, kind="stable")
    entries = [f"{name} {weight:.1%}" for name, weight in weights.items()]
    if len(entries) > MAX_LISTED_WEIGHTS:
        return f"The studies' mean weights range from {entries[0]} to {entries[-1]}; cohorts.tsv has all."
    return f"The studies' mean weights are {in_words(entries)}."


def _describe_disagreement(plan: Plan, result: xr.Dataset, quality: StudyQuality) -> list[str]:
    names = result["cohort"].values
    if quality.is_contradictory:
        return [
            f"Effects in {some(names[quality.direction > 0])} are opposite to those in "
            f"{some(names[quality.direction < 0])}, and neither side is a majority. Check their labels."
        ]
    outliers = np.flatnonzero(quality.is_outlier)
    if not len(outliers):
        if result["selected"].any() or (quality.direction > 0).sum() >= 2:
            return []
        return ["No two studies clearly replicate each other. `compare` or `survival` tests each one alone."]
    typical = np.nanmedian(quality.replication[~quality.is_outlier])
    lines = []
    for index in outliers[:MAX_NOTES]:
        replication = quality.replication[index]
        if quality.direction[index] < 0:
            behaviour = f"reverses the other studies' strongest effects (replication {replication:.0%})"
        else:
            fraction = f"{replication:.0%}" if replication >= 0.005 else "none"
            behaviour = f"replicates {fraction} of the other studies' strongest effects"
        lines.append(
            f"{names[index]} is an outlier: it {behaviour}, where the typical study replicates "
            f"{typical:.0%}. Check its labels."
        )
    if len(outliers) > MAX_NOTES:
        lines.append(f"cohorts.tsv marks {counted(len(outliers) - MAX_NOTES, 'more outlier')}.")
    if plan.options.method != "weighted":
        lines.append("Outliers stay in this analysis; the default method gives them no weight.")
    return lines


def describe_methods(plan: Plan) -> str:
    options = plan.options
    unit = "standard deviation" if options.hazard_per == "sd" else "doubling"
    effect = (
        "Hedges' g" if plan.classes else f"the log hazard ratio per {unit} of a Cox model with Efron's ties"
    )
    estimator = (
        "DerSimonian and Laird's method" if options.method == "dl" else "restricted maximum likelihood"
    )
    model = (
        "with inverse-variance weights and a z test"
        if options.method == "fixed"
        else f"with random effects, their variance estimated by {estimator}, and {TESTS[options.inference]}"
    )
    rhodes = (
        f" Rhodes' S sums −2 ln p over one-sided t tests with {options.permutations:,} relabellings in each "
        f"study, and was compared with {options.draws:,} draws of one random gene from each study that "
        "measures the gene."
    )
    weighting = (
        " Before pooling, each study's effects were regressed on the consensus of the other studies. That "
        "gave it a loading (0 for an outlier) and an extra variance, which enter its weight."
    )
    details = {"rhodes": rhodes, "weighted": weighting}.get(options.method, "")
    return (
        f"Probes were merged by gene, samples of one subject and outcome were averaged, and "
        f"{effect} was computed in each study. Genes measured in "
        f"{options.min_studies} or more studies were pooled {model}.{details} "
        "Fisher's method and robust rank "
        "aggregation were applied upwards and downwards, and the smaller p-value doubled; Stouffer's "
        "method weights studies by the root of their effective "
        f"size. The columns p and q (Benjamini-Hochberg) are those "
        f"of {METHODS[options.method]}."
    )
