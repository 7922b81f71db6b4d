"""Support vector machines on a kernel matrix, one for each pair of classes."""

import numpy as np

from cohortrank.compute.arrays import Floats, Ints
from cohortrank.compute.errors import DesignError
from cohortrank.compute.jit import compiled
from cohortrank.compute.prediction.interior_point import solve_dual
from cohortrank.compute.prediction.models import NEVER, class_pairs

TOLERANCE = 1e-3
"""LIBSVM's."""
CELLS_BETWEEN_LOOKS, MOST_LOOKS = 200_000, 2000
MAX_ROUNDING_ERROR = 0.1
"""Of a margin, whose unit is the distance from the boundary to the support vectors."""
PLACE_BITS = (1 << 20) - 1


def fit_machines(
    kernel: Floats, labels: Ints, classes: int, costs: Floats | float = 1.0, tolerance: float = TOLERANCE
) -> tuple[Floats, Floats]:
    """Class pairs × samples coefficients, and intercepts. `costs` is one number or one for each sample.

    A margin, `kernel_row @ coefficients + intercept`, is positive for the second class of its pair.
    A class without samples loses.
    """
    pairs = class_pairs(classes)
    coefficients, intercepts = np.zeros((len(pairs), len(labels))), np.zeros(len(pairs))
    bounds = costs * np.ones(len(labels))
    for pair, (first, second) in enumerate(pairs):
        rows = np.flatnonzero((labels == first) | (labels == second))
        signs = np.where(labels[rows] == second, 1.0, -1.0)
        if abs(signs.sum()) < len(rows):
            own = kernel if len(rows) == len(labels) else kernel[np.ix_(rows, rows)]
            coefficients[pair, rows], intercepts[pair] = _solve(own, signs, bounds[rows], tolerance)
        elif len(rows):
            intercepts[pair] = -NEVER * signs[0]
    return coefficients, intercepts


@compiled
def _ranked(value: float, place: int) -> int:
    """An integer that sorts as `value` does and carries `place`, since integer maxima vectorise."""
    bits = np.float64(value).view(np.int64)
    return int(((bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)) & ~PLACE_BITS) | place)


def _solve(kernel: Floats, signs: Floats, bounds: Floats, tolerance: float) -> tuple[Floats, float]:
    """Steps on pairs soon find which coefficients lie at a bound, but can take ages to settle the others."""
    kernel, limits = np.ascontiguousarray(kernel), signs * bounds
    state = np.array([np.zeros(len(signs)), signs, np.minimum(limits, 0), np.maximum(limits, 0)])
    coefficients, residuals, lower, upper = state
    steps, work = max(len(signs), CELLS_BETWEEN_LOOKS // len(signs)), 0
    # By this look, the pairs have cost about as much as the interior-point method will.
    interior_look = min(20 + len(signs) ** 2 // steps, MOST_LOOKS // 2)
    for look in range(MOST_LOOKS):
        highest, lowest = _optimise(kernel, state, tolerance, steps)
        free = np.flatnonzero((lower < coefficients) & (coefficients < upper))
        if highest - lowest < tolerance:
            break
        work += steps * len(signs)
        if look == interior_look:
            coefficients[:] = solve_dual(kernel, signs, bounds)
            residuals[:] = signs - kernel @ coefficients
        # Newton's step is cubic, so it waits until the pairs have cost as much.
        elif 1 < len(free) ** 3 < 16 * work:
            _newton_step(kernel, state, free)
            work = 0
    squared_scale = float(kernel.trace()) / len(signs)
    rounding_error = np.finfo(kernel.dtype).eps * squared_scale * np.sqrt(coefficients @ coefficients)
    if not (highest - lowest < tolerance and rounding_error < MAX_ROUNDING_ERROR):
        raise DesignError(
            f"the SVM cannot converge with cost {bounds.max():g} on values of scale {squared_scale**0.5:.3g} "
            "(the samples' root mean square distance from their centre). Lower the cost, or check that the "
            "values are on a log scale."
        )
    return coefficients, residuals[free].sum() / len(free) if len(free) else (highest + lowest) / 2


def _newton_step(kernel: Floats, state: Floats, free: Ints) -> None:
    """Moves the free coefficients towards their joint optimum, as far as the bounds allow."""
    (coefficients, residuals, lower, upper), rows = state[:, free], kernel[free]
    curvature = rows.take(free, axis=1).astype(float)
    curvature += (1e-6 * np.trace(curvature) / len(free) + 1e-12) * np.eye(len(free))
    pull, balance = np.linalg.solve(curvature, np.column_stack([residuals, np.ones(len(free))])).T
    direction = pull - balance * pull.sum() / balance.sum()
    if direction @ residuals > 0:
        overshoot = direction / (np.where(direction > 0, upper, lower) - coefficients)
        state[0, free] = np.clip(coefficients + direction / max(overshoot.max(), 1), lower, upper)
        state[1] -= (state[0, free] - coefficients) @ rows


@compiled
def _optimise(kernel: Floats, state: Floats, tolerance: float, steps: int) -> tuple[float, float]:
    """Sequential minimal optimisation with the second-order choice of pairs (Fan, Chen and Lin 2005).

    `state` has the coefficients and residuals, which are updated, and the lower and upper bounds. Returns
    the highest residual that may rise and the lowest that may fall, which meet at the optimum.
    """
    coefficients, residuals, lower, upper = state[0], state[1], state[2], state[3]
    size, nothing = len(kernel), -(1 << 63) + 1
    diagonal = np.empty(size)
    for row in range(size):
        diagonal[row] = kernel[row, row]
    rising = falling = lowest = 0
    step = 0.0
    for taken in range(steps + 1):
        best = worst = nothing
        for row in range(size):
            residual = residuals[row] - step * (np.float64(kernel[rising, row]) - kernel[falling, row])
            residuals[row] = residual
            best = max(best, _ranked(residual, row) if coefficients[row] < upper[row] else nothing)
            worst = max(worst, _ranked(-residual, row) if coefficients[row] > lower[row] else nothing)
        rising, lowest = best & PLACE_BITS, worst & PLACE_BITS
        highest, own = residuals[rising], diagonal[rising]
        if highest - residuals[lowest] < tolerance or taken == steps:
            break
        best = nothing
        for row in range(size):
            gap = highest - residuals[row]
            gain = gap * gap / max(own + diagonal[row] - 2 * kernel[rising, row], 1e-12)
            best = max(best, _ranked(gain, row) if (coefficients[row] > lower[row]) & (gap > 0) else nothing)
        falling = best & PLACE_BITS
        curvature = max(own + diagonal[falling] - 2 * kernel[rising, falling], 1e-12)
        room_up, room_down = upper[rising] - coefficients[rising], coefficients[falling] - lower[falling]
        step = min((highest - residuals[falling]) / curvature, room_up, room_down)
        coefficients[rising] = upper[rising] if step == room_up else coefficients[rising] + step
        coefficients[falling] = lower[falling] if step == room_down else coefficients[falling] - step
    return residuals[rising], residuals[lowest]
