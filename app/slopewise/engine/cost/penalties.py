"""The penalty in J, restated on the design matrix's own weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_array, csr_array, diags_array

from slopewise.engine.expressions import Bins, Calendar
from slopewise.engine.features.recipe import Recipe
from slopewise.engine.groups import Terms
from slopewise.engine.table import Codes, Floats


@dataclass(frozen=True)
class Penalty:
    """Σ l1·|w| + ½ Σ l2·w² + ½ |differences·w|², summed over outputs."""

    l1: Floats
    l2: Floats
    differences: csr_array | None
    """One row per pair of neighbouring bins, scaled by the root of their smoothing."""

    @cached_property
    def has_l1(self) -> bool:
        return bool(self.l1.any())

    @property
    def is_zero(self) -> bool:
        return not (self.has_l1 or self.l2.any() or self.differences is not None)

    def evaluate(self, weights: Floats) -> tuple[float, Floats]:
        """The whole penalty, and the gradient of its smooth part."""
        if self.differences is None:
            return float(self.costs(weights).sum()), self.l2 * weights
        return float(self.costs(weights).sum()), (self.sparse_hessian @ weights.T).T

    def costs(self, weights: Floats) -> Floats:
        """The penalty on each row of weights."""
        costs: Floats = 0.5 * np.square(weights) @ self.l2
        if self.differences is not None:
            costs += 0.5 * np.square(self.differences @ weights.T).sum(axis=0)
        return costs + np.abs(weights) @ self.l1 if self.has_l1 else costs

    @cached_property
    def diagonal(self) -> Floats:
        return self.l2 if self.differences is None else self.sparse_hessian.diagonal()

    @cached_property
    def sparse_hessian(self) -> csr_array:
        ridge = csr_array(diags_array(self.l2))
        if self.differences is None:
            return ridge
        return csr_array(ridge + self.differences.T @ self.differences)

    def dense_hessian(self) -> Floats:
        return np.diag(self.l2) if self.differences is None else self.sparse_hessian.toarray()


@dataclass(frozen=True)
class PenaltyShape:
    """Everything about the penalty but its strength."""

    factors: Floats
    scale: Floats
    differences: csr_array | None

    @classmethod
    def of(cls, recipe: Recipe, scale: Floats) -> "PenaltyShape":
        factors = np.zeros(recipe.width)
        for part in recipe.parts:
            factors[part.positions] = part.penalty_factor
        return cls(factors * recipe.free, scale, _differences(recipe, scale))

    def at(self, strength: float, l1_ratio: float) -> Penalty:
        # θ = scale · w
        weighted = strength * self.factors * self.scale
        return Penalty(
            weighted * l1_ratio, weighted * self.scale * (1 - l1_ratio), self.differences
        )


def shrink(values: Floats, amounts: Floats) -> Floats:
    """The proximal step of L1: move toward zero by `amounts`, and stop there."""
    return values - np.clip(values, -amounts, amounts)


def _differences(recipe: Recipe, scale: Floats) -> csr_array | None:
    smoothed = [(part, cell_neighbours(part.terms)) for part in recipe.keyed if part.smoothing]
    if not any(len(pairs) for _, pairs in smoothed):
        return None
    positions = np.concatenate([pairs + part.start for part, pairs in smoothed])
    roots = np.concatenate([np.full(len(pairs), part.smoothing**0.5) for part, pairs in smoothed])
    values = roots[:, None] * scale[positions] * [1, -1]
    rows = np.arange(len(positions)).repeat(2)
    shape = len(positions), recipe.width
    return coo_array((values.ravel(), (rows, positions.ravel())), shape=shape).tocsr()


def cell_neighbours(terms: Terms) -> Codes:
    axes = [(key.size, isinstance(key, Bins | Calendar)) for key in terms.keys]
    cells = np.ravel_multi_index(tuple(np.array(terms.cells).T), [size for size, _ in axes])
    return neighbours(np.asarray(cells), axes)


def neighbours(cells: Codes, axes: Sequence[tuple[int, bool]]) -> Codes:
    """Pairs of cells that follow each other along one ordered axis. Missing has no neighbour.

    `cells` are combined codes in increasing order. An axis is a size, and whether it is ordered.
    """
    pairs, stride = [np.empty((0, 2), np.intp)], 1
    for size, ordered in reversed(axes):
        if ordered:
            codes = cells // stride % size
            lines = cells - codes * stride
            present = np.flatnonzero(codes < size - 1)
            order = present[np.argsort(lines[present], kind="stable")]
            pairs.append(np.column_stack([order[:-1], order[1:]])[np.diff(lines[order]) == 0])
        stride *= size
    return np.concatenate(pairs)
