"""Forward selection: takes candidates one by one, each for what it adds to all before it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from slopewise.engine.data.table import Codes, Floats
from slopewise.engine.search.rules import Rule, columns_of
from slopewise.engine.search.scaled_scores import Singles
from slopewise.engine.search.working_fit import JITTER, Products


class Selection(NamedTuple):
    chosen: list[int]
    gains: Floats
    """What each saved when it was taken."""
    norms: Floats
    """The norm |w| of its weights then."""


class EffectCosts(NamedTuple):
    """Each new set of columns is one more effect to read, so its first rule must gain more."""

    sets: Codes
    """Numbers each candidate's set of columns."""
    costs: Floats
    """What each candidate must gain, until another with its columns has been taken."""

    @classmethod
    def of(cls, candidates: Sequence[Rule], cost: float) -> "EffectCosts":
        sets = [frozenset(columns_of(rule)) for rule in candidates]
        numbers = {columns: number for number, columns in enumerate(sets)}
        return cls(np.array([numbers[columns] for columns in sets]), np.full(len(sets), cost))


def partial_out(factor: Floats, products: Products) -> tuple[Singles, Singles]:
    """Returns Z = L⁻¹·across, and among − ZᵀZ, for the Cholesky factor L of the model's terms.

    The latter is the Schur complement: the new terms' Gram matrix, less what the model spans.
    """
    spanned = solve_triangular(factor.astype("f4"), products.across, lower=True, check_finite=False)
    gram = products.among - spanned.T @ spanned
    np.einsum("ii->i", gram)[:] += JITTER * products.among.diagonal()
    return spanned, gram


def select_forward(
    gram: Singles,
    negative_gradient: Floats,
    ridges: Floats,
    signs: Floats,
    *,
    l1: Floats | float = 0,
    most: int,
    effects: EffectCosts | None = None,
    least_gain: float = 0,
) -> Selection:
    """Runs a Cholesky factorisation of `gram` that pivots on the gain ½(|g| − l1)² / h.

    g is the negative gradient (outputs × candidates), and h the diagonal plus the ridge. Both are
    updated for each term that is taken. A candidate is passed over while g is against its sign.
    """
    g, h = negative_gradient.astype(np.float64), gram.diagonal().clip(min=0) + ridges
    factor = np.zeros((most, len(h)), np.float32)
    chosen, gains, norms = [], [], []
    sets, costs = effects or np.zeros((2, len(h)))
    costs, floor = costs.copy(), ridges + 1e-9
    for step in range(min(most, len(h))):
        lengths = np.sqrt(np.einsum("ij,ij->j", g, g))
        shrunk = lengths - l1
        saved = shrunk * np.abs(shrunk) / (2 * h) * (g[0] * signs >= 0)
        best = int((saved - costs).argmax())
        if not saved[best] - costs[best] > least_gain:
            break
        chosen.append(best)
        gains.append(saved[best])
        norms.append(shrunk[best] / h[best])
        root = h[best] ** 0.5
        factor[step] = row = (gram[best] - factor[:step, best] @ factor[:step]) / root
        g -= g[:, best, None] / root * (shrunk[best] / lengths[best]) * row
        h = np.maximum(h - row * row, floor)
        if costs[best]:
            costs[(sets == sets[best]) & np.isfinite(costs)] = 0
        costs[best] = np.inf
    return Selection(chosen, np.array(gains), np.array(norms))
