"""The SVM's dual problem by a primal-dual interior-point method, whose iteration count ignores the cost."""

import numpy as np

from cohortrank.compute.arrays import Floats

MAX_ITERATIONS = 200
FINAL_GAP = 1e-14
"""Mean product of slack and multiplier at which to stop, for bounds of width 1."""
CENTRING, BOUNDARY_FRACTION = 0.1, 0.99


def solve_dual(kernel: Floats, signs: Floats, bounds: Floats) -> Floats:
    """The c that minimises c·Kc / 2 - signs·c, subject to sum(c) = 0 and 0 ≤ signs·c ≤ bounds."""
    size, limits = len(signs), signs * bounds
    # In x = c / limits, every variable lies between 0 and 1.
    normal, gains = limits / bounds.max(), bounds / bounds.max()
    hessian = kernel * np.outer(limits, normal)
    system = np.block([[hessian, normal[:, None]], [normal, 0]])
    slacks, intercept = np.full((2, size), 0.5), 0.0
    multipliers = np.full((2, size), 1 + np.abs(hessian @ slacks[0] - gains).max())
    for _ in range(MAX_ITERATIONS):
        if (gap := (slacks * multipliers).mean()) < FINAL_GAP:
            break
        barrier, curvature = CENTRING * gap / slacks, multipliers / slacks
        descent = gains - hessian @ slacks[0] - intercept * normal + barrier[0] - barrier[1]
        system[range(size), range(size)] = hessian.diagonal() + curvature.sum(axis=0)
        try:
            step = np.linalg.solve(system, np.append(descent, -normal @ slacks[0]))
        except np.linalg.LinAlgError:  # at the limit of precision; the caller checks convergence
            break
        slack_steps = np.array([step[:-1], -step[:-1]])
        multiplier_steps = barrier - multipliers - curvature * slack_steps
        overshoot = -min((slack_steps / slacks).min(), (multiplier_steps / multipliers).min())
        length = 1 / max(1, overshoot / BOUNDARY_FRACTION)
        slacks += length * slack_steps
        multipliers += length * multiplier_steps
        intercept += length * step[-1]
    at_lower, at_upper = slacks * max(1, hessian.diagonal().max()) < multipliers
    return np.asarray(limits * np.where(at_lower, 0, np.where(at_upper, 1, slacks[0].clip(0, 1))))
