"""What `rank` found, and how, in sentences."""

import numpy as np
import xarray as xr

from cohortrank.compute.coca.fdr import measure_recovery
from cohortrank.compute.coca.null import FOLDS
from cohortrank.flows.rank.planning import Plan
from cohortrank.flows.rank.tabulating import SIGNIFICANT, best_genes, set_order
from cohortrank.flows.wording import counted, in_words, some
from cohortrank.storage.errors import listing
from cohortrank.storage.identifiers import ALIASES

NAMED = 5
DOMINATED = 0.7

_OBJECTIVES = {
    "classic": "its absolute participation in the mean coordinative component, the direction over samples "
    "with the highest ratio of guide to background energy",
    "subspace": "the length of its projection on the five leading coordinative components of the guides",
    "concordant": "its signed projection on the mean of the standardised guides",
    "neighbour": "its closeness to the guides, less its closeness to genes at large",
    "auto": "a blend of four objectives (neighbour, concordant, subspace and classic), weighted for each set "
    "and cohort to separate the out-of-bag guides from the background",
}


def summary(plan: Plan, result: xr.Dataset) -> list[str]:
    sentences = _one_set(plan, result.isel(set=0)) if result.sizes["set"] == 1 else _many_sets(plan, result)
    if plan.classes:
        sentences += [
            _conditions(plan, result),
            *(note for classes in plan.classes for note in classes.notes()),
            *_describe_subjects(plan),
        ]
    if plan.options.validate:
        sentences.append(_validation(result))
    sentences += plan.notes
    if unranked := result.attrs["unranked_sets"]:
        sentences.append(
            f"Not ranked, for having fewer than {plan.options.min_guides} measured genes or over half of "
            f"all: {counted(len(unranked), 'set')} ({listing(unranked, 3)})."
        )
    if result.attrs["top"] < result.sizes["gene"]:
        sentences.append(
            f"The tables list the top {result.attrs['top']:,} of {result.sizes['gene']:,} genes for each "
            f"set{_describe_unlisted(result)}; --top all lists every gene, and result.zarr holds them all."
        )
    return sentences


def _describe_unlisted(result: xr.Dataset) -> str:
    count = int((result["selected"] & (result["rank"] > result.attrs["top"])).sum())
    return f", which leaves out {counted(count, 'selected gene')}" if count else ""


def _place(plan: Plan) -> str:
    return plan.cohorts[0].name if len(plan.cohorts) == 1 else f"the {len(plan.cohorts)} cohorts"


def _evidence(ranked: xr.Dataset) -> str:
    p = float(ranked["p"])
    test = "not tested against random sets" if np.isnan(p) else f"p = {p:.2g} against random sets"
    return f"coherence {float(ranked['coherence']):.2f}, {test}"


def _format_leading_genes(ranked: xr.Dataset, mask: xr.DataArray) -> str:
    order = best_genes(ranked["rank"].to_numpy(), ranked.sizes["gene"])
    return in_words(ranked["gene"].to_numpy()[order[mask.to_numpy()[order]][:NAMED]])


def _newcomers(ranked: xr.Dataset) -> str:
    return _format_leading_genes(ranked, ~ranked["guide"])


def _describe_selection(plan: Plan, ranked: xr.Dataset) -> list[str]:
    """For one set that beats random sets."""
    options, selected_count = plan.options, int(ranked["selected"].sum())
    significant_count = int((ranked["fdr"] <= options.fdr).sum())
    threshold = f"correlated with the guides at a false discovery rate of {100 * options.fdr:g}%"
    if not significant_count:
        return [
            f"No gene is selected: the samples show none to be {threshold} (--fdr); the lowest fdr is "
            f"{float(ranked['fdr'].min()):.2g}.",
            _describe_recovery(ranked, min(plan.settings.shortlist, int(ranked["rank"].max()))),
        ]
    selection = f"{counted(selected_count, 'new gene')}, {threshold}"
    if selected_count < significant_count:
        selection = (
            f"{selected_count:,} of the {counted(significant_count, 'new gene')} {threshold}, for being "
            f"among the best {options.shortlist:,} (--shortlist)"
        )
    if not selected_count:
        return [f"Selected: {selection}."]
    last = ranked.isel(gene=int(np.argmax(ranked["rank"].to_numpy() * ranked["selected"].to_numpy())))
    membership = "Correlation does not prove membership; --coverage estimates that."
    if options.coverage:
        membership = (
            f"If the guide holds {options.coverage:.0%} of the pathway, about "
            f"{float(last['member_fraction']):.0%} of the selected genes are members."
        )
    return [f"Selected: {selection}.", f"{_describe_recovery(ranked, int(last['rank']))} {membership}"]


def _describe_recovery(ranked: xr.Dataset, rank: int) -> str:
    ranking, is_guide = ranked["rank"].to_numpy(), ranked["guide"].to_numpy()
    recall, enrichment = measure_recovery(is_guide[best_genes(ranking, rank)], is_guide.sum(), ranking.max())
    return (
        f"Down to rank {rank:,} lie {recall[-1]:.0%} of the out-of-bag guides, {enrichment[-1]:.1f} times as "
        "many as by chance."
    )


def _unused_guides(plan: Plan, ranked: xr.Dataset) -> str:
    unused = sorted(set(plan.sets[ranked["set"].item()]) - set(ranked["gene"].values[ranked["guide"].values]))
    if not unused:
        return ""
    has_aliases = all(ALIASES in cohort.features for cohort in plan.cohorts)
    hint = (
        ""
        if has_aliases
        else " To match aliases, analyse a store: cohortrank import COHORT STORE --gene-info FILE"
    )
    return f" Not measured, or not varying: {some(unused, NAMED)}.{hint}"


def _one_set(plan: Plan, ranked: xr.Dataset) -> list[str]:
    name = ranked["set"].item()
    guides = (
        f"{int(ranked['guide'].sum()):,} of the set's {int(ranked['size']):,} genes guided the ranking of "
        f"{counted(int(ranked['rank'].max()), 'gene')}.{_unused_guides(plan, ranked)}"
    )
    if ranked["p"] > SIGNIFICANT and (ranked["cohort_expected"] > DOMINATED).any():
        return [
            f"{name} carries no signal of its own in {_place(plan)}: any equally variable genes are about as "
            f"coherent ({_evidence(ranked)}), so the ranking may only reflect variance or a dominant "
            "process. No gene is selected.",
            f"{guides} The best new ones are {_newcomers(ranked)}.",
        ]
    if ranked["p"] > SIGNIFICANT:
        return [
            f"{name} carries no signal in {_place(plan)} ({_evidence(ranked)}), so do not rely on this "
            "ranking. No gene is selected.",
            guides,
        ]
    sentences = [
        f"The genes that best join {name} in {_place(plan)} are {_newcomers(ranked)} ({_evidence(ranked)}).",
        *_describe_selection(plan, ranked),
        guides,
    ]
    if len(plan.cohorts) > 1 and plan.options.random_sets:
        active = ranked["cohort"].to_numpy()[ranked["cohort_p"].to_numpy() <= SIGNIFICANT]
        sentences.append(f"The set is active in {len(active)} of {_place(plan)}: {in_words(active)}.")
    return sentences


def _many_sets(plan: Plan, result: xr.Dataset) -> list[str]:
    sets = counted(result.sizes["set"], "set")
    best = result.isel(set=set_order(result)[0])
    is_silent = result["q"].to_numpy() > SIGNIFICANT
    silent = result["set"].to_numpy()[is_silent]
    if is_silent.all():
        return [
            f"No signal in {_place(plan)}: none of the {sets} beats random sets at q ≤ {SIGNIFICANT}, so do "
            "not rely on these rankings. No gene is selected.",
            f"The most coherent is {best['set'].item()} ({_evidence(best)}).",
        ]
    leader = (
        f"The most coherent{' of those' if len(silent) else ''} is {best['set'].item()} ({_evidence(best)}), "
        f"best joined by {_newcomers(best)}."
    )
    selection = (
        f"New genes are selected for {int(result['selected'].any('gene').sum()):,} of the {sets}, at a false "
        f"discovery rate of {100 * plan.options.fdr:g}% within each."
    )
    if not plan.options.random_sets:
        return [f"Ranked {result.sizes['gene']:,} genes for {sets} in {_place(plan)}.", leader, selection]
    if not len(silent):
        return [
            f"Each of the {sets} is more coherent in {_place(plan)} than random sets (q ≤ {SIGNIFICANT}).",
            leader,
            selection,
        ]
    return [
        f"Of {sets}, {result.sizes['set'] - len(silent):,} beat random sets in {_place(plan)} (q ≤ "
        f"{SIGNIFICANT}).",
        leader,
        f"There is no signal, and so no reliable ranking, for {listing(silent, 2)}.",
        selection,
    ]


def _conditions(plan: Plan, result: xr.Dataset) -> str:
    differing = (result["difference_q"] <= SIGNIFICANT).any(["set", "cohort"]).to_numpy()
    between = f"between {in_words(result['condition'].to_numpy())} ({plan.options.by}, q ≤ {SIGNIFICANT})"
    if result["difference_q"].isnull().all():
        return (
            f"Participation was not tested: too few guides vary within the conditions of {plan.options.by}."
        )
    if not differing.any():
        return f"No gene's participation differs {between}."
    strength = result["difference"].where(result["difference_q"] <= SIGNIFICANT, 0).max(["set", "cohort"])
    leading = result["gene"].to_numpy()[np.argsort(-strength.to_numpy())[: min(NAMED, differing.sum())]]
    genes = counted(differing.sum(), "gene")
    return f"The participation of {genes} differs {between}, led by {in_words(leading)}."


def _describe_subjects(plan: Plan) -> list[str]:
    return [
        f"In the test between conditions, the {len(classes.codes):,} samples of {classes.cohort.name} count "
        f"as {counted(subjects.group_count, subjects.noun)}, by {subjects.source}: each one's samples "
        "were averaged within a condition."
        for classes, subjects in zip(plan.classes, plan.subjects, strict=True)
        if subjects.has_repeats
    ]


def _validation(result: xr.Dataset) -> str:
    auroc = result["auroc"].mean("set").to_numpy()
    lift = np.exp(np.log(result["precision_over_chance"].to_numpy()).mean(0))
    rival = 1 + int(lift[1:].argmax())
    return (
        f"Hidden members were found at AUROC {auroc[0]:.2f}, with {lift[0]:.1f} times the average precision "
        f"of chance. The best other method by precision, {result['method'][rival].item()}, reached "
        f"{auroc[rival]:.2f} and {lift[rival]:.1f} times."
    )


def methods(plan: Plan) -> str:
    options = plan.options
    sentences = [
        "Genes were ranked by bootstrap coordinative component analysis, in cohortrank's own formulation of "
        "the method that Wang et al. describe (2010, BMC Bioinformatics 11:162).",
        "Features were collapsed to genes; genes that were constant or over half missing were dropped.",
        f"A gene's score is {_OBJECTIVES[options.objective]} (ridge {options.ridge:g}"
        f"{', 1-norm' if options.norm == 1 else ''}), over {options.bootstraps:,} resamplings of the genes.",
        "A guide gene is scored only by the replicates that did not draw it, and coherence is the AUROC of "
        "those scores. Rank intervals span 90% of the replicates.",
        "Each other gene was tested against the null hypothesis that it is uncorrelated with the guides' "
        "mean profile and principal components, after whitening, by t-tests with a variance inflation factor "
        "and a Cauchy combination. The FDR at a rank is the mean local false discovery rate down to it.",
    ]
    if options.coverage:
        sentences.append(
            f"The fraction of members assumes that the guides are a random {options.coverage:.0%} of them."
        )
    if plan.options.random_sets:
        sentences.append(
            f"P-values compare the set's {FOLDS}-fold coherence with that of up to "
            f"{plan.options.random_sets:,} random sets matched for size and variance, with a t tail beyond "
            "the best of them; q is Benjamini and Hochberg's adjustment over sets."
        )
    if len(plan.cohorts) > 1:
        sentences.append(
            "Cohorts' normal scores were averaged with weights that grow with the set's coherence, an "
            "unmeasured gene counting as average; the set's p-values were combined by Simes' method, and "
            "each gene's by Stouffer's."
        )
    if plan.classes:
        sentences.append(
            "A gene's participation in a condition is its correlation there with the pathway's activity. "
            f"Differences were tested by Cochran's Q, with up to {options.permutations:,} relabellings."
        )
    if options.validate:
        sentences.append(
            "For validation, each third of a set was hidden in turn and everything was fitted again."
        )
    return " ".join(sentences)
