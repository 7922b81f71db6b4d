"""Robust rank aggregation of the user's own gene lists."""

from collections import defaultdict
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr

from cohortrank.compute.meta.combining import robust_ranks
from cohortrank.compute.pvalues import benjamini_hochberg
from cohortrank.flows.meta.overlap import compare_signature
from cohortrank.flows.meta.planning import Plan
from cohortrank.flows.wording import count_or_none, counted, in_words, some
from cohortrank.storage.errors import InputError, listing
from cohortrank.storage.identifiers import Vocabulary
from cohortrank.storage.rankings import SAME_ORDER_FRACTION, Ranking, compute_order_agreement

MIN_SHARED_GENES, MIN_SHARED_SCORED_GENES = 20, 50
"""To compare two orders. Scores that confirm both orders make a short run of agreement plausible."""
LEADING_FRACTION, MIN_REVERSAL_Z = 0.05, 4


def _ranks(rankings: dict[str, Ranking]) -> pd.DataFrame:
    """Genes × rankings, each gene spelled as in the first ranking that has it."""
    seen: set[str] = set()
    columns = {}
    for name, ranking in rankings.items():
        spelling = Vocabulary(seen).spellings(ranking.ranks.index.to_numpy(object))
        ranks = ranking.ranks.rename(index=spelling)
        columns[name] = ranks[~ranks.index.duplicated()].rank(method="max")
        seen.update(ranks.index)
    return pd.DataFrame(columns).sort_index()


def _check_independent_orders(rankings: dict[str, Ranking], ranks: pd.DataFrame) -> None:
    """Refuse two files in the same order, which independent studies never give."""
    ordered_genes = {name: ranks[name].dropna().argsort(kind="stable") for name in rankings}
    for first, second in combinations(rankings, 2):
        positions = ranks[second][ranks[first].notna()].iloc[ordered_genes[first]].dropna()
        has_scores = bool(rankings[first].order or rankings[second].order)
        if len(positions) < (MIN_SHARED_SCORED_GENES if has_scores else MIN_SHARED_GENES):
            continue
        if compute_order_agreement(positions) >= SAME_ORDER_FRACTION:
            raise InputError(
                f"The rankings {first} and {second} have their {len(positions):,} shared genes in nearly the "
                "same order, so they follow an annotation or repeat one study. Give each study once, best "
                "gene first, or with a column of scores named by --sort-by."
            )


def _describe_reversals(ranks: pd.DataFrame) -> list[str]:
    """Name the rankings that put the leading genes of most other rankings near their end."""
    quantiles = ranks.rank(pct=True)
    reversal_counts = pd.Series(0, ranks.columns)
    for name in ranks.columns:
        leading = quantiles[quantiles[name] <= LEADING_FRACTION]
        # Uniform quantiles have mean 1/2 and variance 1/12.
        reversal_counts += (leading - 0.5).sum() > MIN_REVERSAL_Z * (leading.count() / 12) ** 0.5
    names = ranks.columns[2 * reversal_counts > ranks.shape[1] - 1].tolist()
    if not names:
        return []
    return [
        f"In {some(names)}, the leading genes of most other rankings lie near the end. Check that each file "
        "has its best gene first, and that the studies subtract the classes in the same order."
    ]


def _describe_orders(rankings: dict[str, Ranking]) -> str:
    names_by_order = defaultdict(list)
    for name, ranking in rankings.items():
        names_by_order[ranking.order or "row order"].append(name)
    if len(names_by_order) == 1:
        return f"Genes were ranked by {next(iter(names_by_order))}."
    clauses = [f"by {order} in {some(names)}" for order, names in names_by_order.items()]
    return f"Genes were ranked {'; '.join(clauses)}."


def aggregate(plan: Plan) -> xr.Dataset:
    options, ranks = plan.options, _ranks(plan.rankings)
    lists = ranks.count(axis=1)
    for name in plan.rankings:
        if not (ranks[name].notna() & (lists > 1)).any():
            raise InputError(
                f"The ranking {name} shares no gene with the others; it starts "
                f"{listing(plan.rankings[name].ranks.index[:3])}. Give all rankings in the same identifiers."
            )
    _check_independent_orders(plan.rankings, ranks)
    if options.universe and options.universe < len(ranks):
        raise InputError(
            f"--universe is {options.universe}, but the rankings name {len(ranks)} genes. Raise it."
        )
    shares = (ranks / options.universe).fillna(1) if options.universe else ranks / ranks.count()
    kept = (shares.count(axis=1) >= options.min_studies).to_numpy()
    if not kept.any():
        raise InputError(f"No gene is in {options.min_studies} of the rankings. Lower --min-studies.")
    score, p = robust_ranks(shares.to_numpy()[kept])
    unlisted = np.ones((options.universe or len(ranks)) - len(ranks))
    q = benjamini_hochberg(np.concatenate([p, unlisted]))[: len(p)]
    columns = {"lists": lists.to_numpy()[kept], "score": score, "p": p, "q": q, "selected": q <= options.fdr}
    result = xr.Dataset(
        {name: ("gene", values) for name, values in columns.items()}
        | {"rank": (("gene", "ranking"), ranks.to_numpy()[kept])},
        {"gene": ranks.index.to_numpy(object)[kept], "ranking": list(plan.rankings)},
    ).isel(gene=np.lexsort((score, p)))
    called = int(result["selected"].sum())
    verb = "ranks" if called <= 1 else "rank"
    absent = (
        f"Each list was taken as the top of {options.universe:,} genes, and a gene absent from it as last."
        if options.universe
        else "Each ranking was taken as complete, and a gene absent from it as not measured; "
        "if they are only top lists, give --universe."
    )
    result.attrs["summary"] = [
        f"{count_or_none(called).capitalize()} of {counted(len(p), 'gene')} {verb} higher "
        f"across the {len(plan.rankings)} rankings than chance explains, at q ≤ {options.fdr:g}.",
        f"The smallest p-values are those of {in_words(result['gene'].values[:5])}.",
        _describe_orders(plan.rankings),
        *_describe_reversals(ranks),
        absent,
        *compare_signature(plan, result),
    ]
    result.attrs["methods"] = (
        "Rankings were combined by robust rank aggregation (Kolde et al. 2012), with a Bonferroni bound on "
        f"each gene's p-value and Benjamini-Hochberg q-values. {absent}"
    )
    return result


def tables(result: xr.Dataset) -> dict[str, pd.DataFrame]:
    columns = [
        name for name in ("gene", "lists", "score", "p", "q", "selected", "in_signature") if name in result
    ]
    genes = pd.DataFrame({name: result[name].to_numpy() for name in columns})
    ranks = pd.DataFrame(result["rank"].to_numpy(), columns=result["ranking"].to_numpy())
    return {"genes": genes.join(ranks.add_prefix("rank_in_"))}
