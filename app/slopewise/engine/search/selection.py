"""Forward selection: takes candidates one by one, each for what it adds to all before it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from slopewise.engine.data.table import Codes, Floats
from slopewise.engine.search.rules import Rule, columns_of
from slopewise.engine.search.standard_scores import Singles
from slopewise.engine.search.working_fit import JITTER


class Selection(NamedTuple):
    chosen: list[int]
    gains: Floats
    """What each saved when it was taken."""
    sizes: Floats
    """The length of its weights then."""


class EffectCosts(NamedTuple):
    """Each new set of columns is one more effect to read, so its first rule must gain more."""

    sets: Codes
    """By candidate: a number for its set of columns."""
    costs: Floats
    """By candidate."""

    @classmethod
    def of(cls, candidates: Sequence[Rule], cost: float) -> "EffectCosts":
        sets = [frozenset(columns_of(rule)) for rule in candidates]
        numbers = {columns: number for number, columns in enumerate(sets)}
        return cls(np.array([numbers[columns] for columns in sets]), np.full(len(sets), cost))


def beside(factor: Floats, across: Singles, among: Singles) -> tuple[Singles, Singles]:
    """Z = L⁻¹·across, and among − ZᵀZ: the candidates' products, less what the model spans."""
    spanned: Singles = solve_triangular(factor.astype("f4"), across, lower=True, check_finite=False)
    left = among - spanned.T @ spanned
    np.einsum("ii->i", left)[:] += JITTER * among.diagonal()
    return spanned, left


def select(
    products: Singles,
    negative_gradient: Floats,
    ridges: Floats,
    signs: Floats,
    *,
    l1: Floats | float = 0,
    most: int,
    effects: EffectCosts | None = None,
    least_gain: float = 0,
) -> Selection:
    """A Cholesky factorisation that pivots on the gain ½(|g| − l1)² / (h + ridge).

    g is the negative gradient: outputs × candidates.
    A candidate is passed over while g is against its sign.
    """
    negative_gradient, hessian_diagonal = (
        negative_gradient.astype(np.float64),
        products.diagonal().clip(min=0) + ridges,
    )
    factor = np.zeros((most, len(hessian_diagonal)), np.float32)
    chosen, gains, sizes = [], [], []
    sets, costs = effects or np.zeros((2, len(hessian_diagonal)))
    costs, floor = costs.copy(), ridges + 1e-9
    for step in range(min(most, len(hessian_diagonal))):
        lengths = np.sqrt(np.einsum("ij,ij->j", negative_gradient, negative_gradient))
        pulls = lengths - l1
        saved = pulls * np.abs(pulls) / (2 * hessian_diagonal) * (negative_gradient[0] * signs >= 0)
        best = int((saved - costs).argmax())
        if not saved[best] - costs[best] > least_gain:
            break
        chosen.append(best)
        gains.append(saved[best])
        sizes.append(pulls[best] / hessian_diagonal[best])
        root = hessian_diagonal[best] ** 0.5
        factor[step] = row = (products[best] - factor[:step, best] @ factor[:step]) / root
        negative_gradient -= (
            negative_gradient[:, best, None] / root * (pulls[best] / lengths[best])
        ) * row
        hessian_diagonal = np.maximum(hessian_diagonal - row * row, floor)
        if costs[best]:
            costs[(sets == sets[best]) & np.isfinite(costs)] = 0
        costs[best] = np.inf
    return Selection(chosen, np.array(gains), np.array(sizes))
