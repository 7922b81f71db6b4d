"""A cohort's genes as whitened rows, on which every objective works."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from cohortrank.compute.arrays import Bools, Floats, Ints
from cohortrank.compute.coca.eigen import dots, unit_length
from cohortrank.compute.coca.settings import Settings
from cohortrank.compute.errors import DesignError

FEWEST_SAMPLES = 4
FEWEST_GENES = 20
MOST_COMPONENTS = 500
CLIPPED_AT = 2.5
REFERENCE_GENES = 10_000
TILE = 96
SPARE, ROUNDS = 10, 3

Stripes = Iterable[Floats]
"""Consecutive rows of a matrix, which can be gone through any number of times."""


@dataclass(frozen=True)
class Rows:
    """What the objectives know of some genes. Parts that no chosen objective needs have no columns."""

    centred: Floats
    """Whitened, so that no direction is favoured because every gene varies along it."""
    shapes: Floats
    """Standardised, whitened and of unit length."""
    crowding: Floats
    """The level and the spread of each gene's closeness to genes at large."""

    def take(self, genes: Ints) -> Rows:
        return Rows(self.centred[genes], self.shapes[genes], self.crowding[genes])


@dataclass(frozen=True)
class Space:
    kept: Ints
    """Which rows of the expression matrix these genes are."""
    rows: Rows
    variances: Floats
    axes: Floats
    """Samples × components, orthonormal."""
    scales: Floats
    """Whitening multiplies each component by this."""
    ridge: float
    shape_scales: Floats
    """The same as `scales`, for `rows.shapes`."""

    def __len__(self) -> int:
        return len(self.kept)

    def activity(self, direction: Floats) -> Floats:
        """The profile over samples, of unit variance, of a gene that lies along a whitened direction."""
        return np.asarray(
            unit_length(self.axes @ (direction / self.scales)) * np.float32(len(self.axes) ** 0.5)
        )


def usable(values: Floats) -> Bools:
    """The genes that vary and are at most half missing."""
    varies = np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
    return np.asarray(varies & (2 * np.isnan(values).sum(1) <= values.shape[1]))


def centre(values: Floats) -> Floats:
    """Centre each row, in place, and set what is missing to zero."""
    missing = np.isnan(values)
    values[missing] = 0
    present = np.maximum(values.shape[1] - missing.sum(1), 1)
    values -= (values.sum(1, dtype=np.float64) / present).astype(np.float32)[:, None]
    values[missing] = 0
    return values


def closeness(cosines: Floats) -> Floats:
    """((1 + cosine) / 2)⁸, in place."""
    cosines += 1
    cosines *= 0.5
    for _ in range(3):
        np.square(cosines, out=cosines)
    return cosines


@dataclass(frozen=True)
class _Streamed:
    stripes: Stripes
    step: Callable[[Floats], Floats]

    def __iter__(self) -> Iterator[Floats]:
        return map(self.step, self.stripes)


def _each(stripes: Stripes, step: Callable[[Floats], Floats]) -> Stripes:
    """Stripes that are held are worked out once; streamed ones again on every pass."""
    return [step(stripe) for stripe in stripes] if isinstance(stripes, list) else _Streamed(stripes, step)


def _joined(parts: Iterable[Floats]) -> Floats:
    first, *others = parts
    return np.concatenate([first, *others]) if others else first


def prepare(values: Floats | Stripes, settings: Settings) -> Space:
    """From genes × samples, with NaN for missing values; whole, or in stripes that need not fit in memory."""
    stripes = [values] if isinstance(values, np.ndarray) else values
    kept = np.flatnonzero(np.concatenate([usable(stripe) for stripe in stripes]))
    if len(kept) < FEWEST_GENES:
        raise DesignError(
            f"only {len(kept)} genes vary and are measured in half of the samples or more; ranking needs "
            f"{FEWEST_GENES}. Give the whole expression table."
        )
    centred = _each(stripes, lambda stripe: centre(stripe[usable(stripe)].astype(np.float32, copy=False)))
    variances = _joined(map(_variances, centred))
    axes, scales = _whitening(centred, len(kept), settings.ridge)
    shapes = crowding = np.empty((len(kept), 0), np.float32)
    shape_scales: Floats = np.empty(0, np.float32)
    if {"concordant", "neighbour"} & set(settings.parts):
        shapes, shape_scales = _shapes(centred, len(kept), settings.ridge)
    if "neighbour" in settings.parts:
        crowding = _crowding(shapes)
    whitened = _joined(stripe @ (axes * scales) for stripe in centred)
    return Space(
        kept, Rows(whitened, shapes, crowding), variances, axes, scales, settings.ridge, shape_scales
    )


def _variances(centred: Floats) -> Floats:
    return np.asarray(dots(centred, centred) / centred.shape[1])


def _leading_subspace(stripes: Stripes, samples: int) -> Floats:
    """Randomised subspace iteration: one pass over the stripes for each round."""
    basis: Floats = np.random.default_rng(0).standard_normal((samples, MOST_COMPONENTS + SPARE), np.float32)
    for _ in range(ROUNDS):
        basis = np.linalg.qr(reduce(np.add, (stripe.T @ (stripe @ basis) for stripe in stripes)))[0]
    return basis


def _whitening(stripes: Stripes, genes: int, ridge: float) -> tuple[Floats, Floats]:
    """The eigenvectors of the rows' scatter T, and (eigenvalue + ridge × mean eigenvalue)^-½ for each."""
    samples = next(iter(stripes)).shape[1]
    basis = _leading_subspace(stripes, samples) if samples > MOST_COMPONENTS + 1 else None
    scatter, mean = np.zeros(()), 0.0
    for stripe in stripes:
        rows = stripe if basis is None else stripe @ basis
        scatter = scatter + (rows.T @ rows).astype(np.float64) / genes
        mean += float(dots(stripe, stripe).sum(dtype=np.float64)) / (genes * samples)
    values, axes = np.linalg.eigh(scatter)
    if basis is not None:
        values, axes = values[-MOST_COMPONENTS:], basis @ axes[:, -MOST_COMPONENTS:]
    # Centring removes a dimension, and repeated samples remove more.
    real = values > 1e-6 * values.max()
    return axes[:, real].astype(np.float32), ((values[real] + ridge * mean) ** -0.5).astype(np.float32)


def _standardised(centred: Floats) -> Floats:
    standard: Floats = centred / np.sqrt(_variances(centred))[:, None]
    # One wild sample would otherwise decide who a gene's neighbours are.
    return unit_length(centre(standard.clip(-CLIPPED_AT, CLIPPED_AT, out=standard)))


def _shapes(centred: Stripes, genes: int, ridge: float) -> tuple[Floats, Floats]:
    standard = _each(centred, _standardised)
    common = reduce(np.add, (stripe.sum(0, dtype=np.float64) for stripe in standard)) / genes
    standard = _each(standard, lambda stripe: np.subtract(stripe, common.astype(np.float32), out=stripe))
    if not any(stripe.any() for stripe in standard):
        raise DesignError("every gene has the same profile over the samples. Check the expression table.")
    axes, scales = _whitening(standard, genes, ridge)
    return unit_length(_joined(stripe @ (axes * scales) for stripe in standard)), scales


def _crowding(shapes: Floats) -> Floats:
    """A gene in a crowded region is close to many guides of any set, and must not lead every ranking."""
    stride = -(-len(shapes) // REFERENCE_GENES)
    reference = np.ascontiguousarray(shapes[::stride].T)
    crowding = np.empty((len(shapes), 2), np.float32)
    for start in range(0, len(shapes), TILE):
        genes = np.arange(start, min(start + TILE, len(shapes)))
        near = closeness(shapes[genes] @ reference)
        is_reference = genes % stride == 0
        near[is_reference, genes[is_reference] // stride] = 0
        others = reference.shape[1] - is_reference
        level = near.sum(1) / others
        deviation = np.sqrt((dots(near, near) / others - level**2).clip(0))
        crowding[genes] = np.column_stack([level, np.sqrt(level * deviation) + 1e-6])
    return crowding
