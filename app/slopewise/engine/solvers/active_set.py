"""The exact minimum of a quadratic plus L1, by guessing the weights' signs and correcting them."""

import numpy as np

from slopewise.engine.solvers.curvature import FullCurvature
from slopewise.engine.table import Floats, Mask


def minimise_with_l1(
    curvature: FullCurvature, gradient: Floats, start: Floats, l1: Floats
) -> Floats:
    """Minimise gᵀ(w − start) + ½ (w − start)ᵀ H (w − start) + Σ l1·|w|.

    With the signs known, the problem is a linear system. Each round lets in the zeros that most
    want to move, solves, and goes as far as the signs hold. The cost falls every round.
    """
    hessian, weights, kinked = curvature.matrix, start.copy(), l1 > 0
    settled, threshold = False, l1 * (1 + 1e-10)
    for _ in range(10 * len(weights) + 10):
        excess = np.abs(gradient) - threshold
        entering = ((excess > 0) & (weights == 0) & kinked).nonzero()[0]
        if settled and not len(entering):
            break
        if len(entering) > (most := max(10, int(np.count_nonzero(weights)))):
            urges = excess[entering] / np.sqrt(hessian.diagonal()[entering].clip(min=1e-300))
            entering = entering[np.argsort(-urges)[:most]]
        signs = np.sign(weights)
        signs[entering] = -np.sign(gradient[entering])
        step = _step(curvature, gradient + l1 * signs, weights, signs, kinked)
        moved = _advance(hessian, gradient, weights, step, l1)
        if settled and np.array_equal(np.sign(moved), np.sign(weights)):
            break
        settled = bool((moved == weights + step).all())
        gradient, weights = gradient + hessian @ (moved - weights), moved
    return weights


def _step(
    curvature: FullCurvature, slope: Floats, weights: Floats, signs: Floats, kinked: Mask
) -> Floats:
    """Newton's step on the active weights, less any newcomer that would set off the wrong way."""
    active = (signs != 0) | ~kinked
    while True:
        step = np.zeros(len(weights))
        step[active] = -curvature.among(active).solve(slope[active])
        contrary = kinked & (weights == 0) & (step * signs < 0)
        if not contrary.any():
            return step
        active &= ~contrary


def _advance(
    hessian: Floats, gradient: Floats, weights: Floats, step: Floats, l1: Floats
) -> Floats:
    """The step up to the first weight that reaches zero, or beyond it if that costs less."""
    crossing = (l1 > 0) & (weights * (weights + step) < 0)
    if not crossing.any():
        return weights + step
    reach = np.where(crossing, -weights / np.where(crossing, step, 1), np.inf)
    fractions = (reach.min(), np.median(reach[crossing]), 1)
    candidates = [np.where(reach <= f, 0, weights + f * step) for f in fractions]

    def cost(candidate: Floats) -> float:
        change = candidate - weights
        return float(change @ (gradient + 0.5 * hessian @ change) + l1 @ np.abs(candidate))

    return min(candidates, key=cost)
