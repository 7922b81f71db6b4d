"""Is a set more coherent than random sets of the same size and similar variance?

The set and its random rivals all go through one quick form of the ranking: five folds in place of the
bootstrap, against a sample of the background. As all are treated alike, their order gives the p-value.
"""

import zlib

import numpy as np
from scipy.special import stdtr

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.coca.blend import fit_blend
from cohortrank.compute.coca.bootstrap import Bags
from cohortrank.compute.coca.objectives import replicate_scores
from cohortrank.compute.coca.ordering import beaten_shares, ranks
from cohortrank.compute.coca.settings import Settings
from cohortrank.compute.coca.space import Space
from cohortrank.compute.fanout import random_stream

FOLDS = 5
MOST_GUIDES = 150
BACKGROUND = 200
LANCZOS_STEPS = 8
MOST_STRATA = 10
STRATUM_PER_GUIDE = 5
"""A strong pathway fills a narrow stratum of variance, and would be compared with itself."""
SETS_AT_ONCE = 25
ENOUGH_BETTER = 15
"""Drawing stops once this many random sets have done as well (Besag and Clifford 1991)."""
FEWEST_FOR_A_TAIL = 99
TAIL_DF = 30


def stream_of_set(seed: int, purpose: int, guides: Ints) -> np.random.Generator:
    """Random numbers that depend on the set's members, and not on its place among other sets."""
    return random_stream(seed, purpose, zlib.crc32(guides.astype("<i8").tobytes()))


def coherence_test(
    space: Space, guides: Ints, settings: Settings, draws: int, seed: int
) -> tuple[float, float]:
    """The p-value, and the mean coherence of the random sets."""
    stream = stream_of_set(seed, 0, guides)
    stratum_count = int(np.clip(len(space) // (STRATUM_PER_GUIDE * max(len(guides), 10)), 1, MOST_STRATA))
    strata = (ranks(space.variances).astype(np.intp) - 1) * stratum_count // len(space)
    others = np.delete(np.arange(len(space)), guides)
    background = stream.choice(others, min(BACKGROUND, len(others) // 2), replace=False)
    tested = stream.permutation(guides)[:MOST_GUIDES]
    tested = tested[np.argsort(strata[tested], kind="stable")]
    sizes = np.bincount(strata[tested], minlength=stratum_count)
    strata[background] = -1
    pools = [np.flatnonzero(strata == stratum) for stratum in range(stratum_count)]
    rivals = np.hstack(
        [_draw(stream, pool, size, draws) for pool, size in zip(pools, sizes.tolist(), strict=True) if size]
    )

    observed = quick_coherence(space, tested[None], background, settings)[0]
    null = np.empty(0)
    for start in range(0, draws, SETS_AT_ONCE):
        null = np.append(
            null, quick_coherence(space, rivals[start : start + SETS_AT_ONCE], background, settings)
        )
        as_good = np.flatnonzero(null >= observed - 1e-9)
        if len(as_good) >= ENOUGH_BETTER:
            return ENOUGH_BETTER / (as_good[ENOUGH_BETTER - 1] + 1), float(null.mean())
    p = (len(as_good) + 1) / (draws + 1)
    if not len(as_good) and draws >= FEWEST_FOR_A_TAIL:
        # At 1 / (draws + 1), a lone real set in a collection could never survive the adjustment. Coherence
        # is a mean of bounded shares, and its null has a lighter upper tail than this t.
        p = min(p, float(stdtr(TAIL_DF, (null.mean() - observed) / max(null.std(ddof=1), 1e-3))))
    return p, float(null.mean())


def _draw(stream: np.random.Generator, pool: Ints, size: int, draws: int) -> Ints:
    """`draws` rows of `size` distinct genes."""
    per_shuffle = len(pool) // size
    shuffled = stream.permuted(np.tile(pool, (-(-draws // per_shuffle), 1)), axis=1)
    return shuffled[:, : per_shuffle * size].reshape(-1, size)[:draws]


def quick_coherence(space: Space, sets: Ints, background: Ints, settings: Settings) -> Floats:
    """For each row of `sets`."""
    places = np.arange(sets.shape[1])
    folds = min(FOLDS, len(places))
    bags = Bags(places, (places % folds != np.arange(folds)[:, None]).astype(np.float32))
    genes = space.rows.take(np.hstack([sets, np.tile(background, (len(sets), 1))]))
    parts = replicate_scores(settings.parts, genes, space.rows.take(sets), bags.counts, LANCZOS_STEPS)
    scores = [bags.average(bags.standardise(part)) for part in parts]
    mixed = fit_blend(scores, places).mix(scores) if len(scores) > 1 else scores[0]
    return np.asarray(beaten_shares(mixed, places).mean(-1))


def any_cohort_p(p_values: Floats) -> Floats:
    """Simes' test that a set is coherent in at least one cohort, the last axis. NaN marks an untested one."""
    tested = np.isfinite(p_values).sum(-1, keepdims=True)
    return np.asarray(
        np.fmin.reduce(np.sort(p_values) * tested / np.arange(1, p_values.shape[-1] + 1), axis=-1)
    )
