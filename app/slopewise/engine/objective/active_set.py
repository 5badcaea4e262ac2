"""argmin gᵀ(θ − θ₀) + ½(θ − θ₀)ᵀH(θ − θ₀) + Σ l1·|θ|, by an active-set (feature-sign) method.

Vectors are over the free coefficients, flattened, and H is square over the same. A coefficient
whose `allowed` sign is 1 or −1 stays on that side of zero.
"""

import numpy as np

from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.objective.hessian import DenseHessian


def minimise_with_l1(
    dense: DenseHessian, gradient: Floats, start: Floats, l1: Floats, allowed: Floats
) -> Floats:
    """Returns the θ of that minimum.

    With the signs known, the problem is a linear system. Each round lets in the zeros that most
    violate optimality, solves, and goes as far as the signs hold. The cost falls every round.
    """
    hessian, coef, nonsmooth = dense.matrix, start.copy(), (l1 > 0) | (allowed != 0)
    settled, threshold = False, l1 * (1 + 1e-10)
    for _ in range(10 * len(coef) + 10):
        excess = np.abs(gradient) - threshold
        entering = ((excess > 0) & (coef == 0) & nonsmooth & (gradient * allowed <= 0)).nonzero()[0]
        if settled and not len(entering):
            break
        if len(entering) > (most := max(10, int(np.count_nonzero(coef)))):
            violations = excess[entering] / np.sqrt(hessian.diagonal()[entering].clip(min=1e-300))
            entering = entering[np.argsort(-violations)[:most]]
        signs = np.sign(coef)
        signs[entering] = -np.sign(gradient[entering])
        step = _step(dense, gradient + l1 * signs, coef, signs, nonsmooth)
        moved = _advance(hessian, gradient, coef, step, l1, nonsmooth)
        if settled and np.array_equal(np.sign(moved), np.sign(coef)):
            break
        settled = bool((moved == coef + step).all())
        gradient, coef = gradient + hessian @ (moved - coef), moved
    return coef


def _step(
    dense: DenseHessian, slope: Floats, coef: Floats, signs: Floats, nonsmooth: Mask
) -> Floats:
    """Takes Newton's step on the active weights, less any newcomer that would go the wrong way."""
    active = (signs != 0) | ~nonsmooth
    while True:
        step = np.zeros(len(coef))
        step[active] = -dense.factor_among(active).solve(slope[active])
        contrary = nonsmooth & (coef == 0) & (step * signs < 0)
        if not contrary.any():
            return step
        active &= ~contrary


def _advance(
    hessian: Floats, gradient: Floats, coef: Floats, step: Floats, l1: Floats, nonsmooth: Mask
) -> Floats:
    """Returns the step up to the first weight that reaches zero, or further if that costs less."""
    crossing = nonsmooth & (coef * (coef + step) < 0)
    if not crossing.any():
        return coef + step
    reach = np.where(crossing, -coef / np.where(crossing, step, 1), np.inf)
    fractions = (reach.min(), np.median(reach[crossing]), 1)
    candidates = [np.where(reach <= f, 0, coef + f * step) for f in fractions]

    def cost(candidate: Floats) -> float:
        change = candidate - coef
        return float(change @ (gradient + 0.5 * hessian @ change) + l1 @ np.abs(candidate))

    return min(candidates, key=cost)
