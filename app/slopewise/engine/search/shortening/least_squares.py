"""A weighted ridge regression that is updated, not solved again, as terms come and go.

It minimises ½ Σ w |t − Xθ|² + ½ Σ ridge |θ|², for a teacher's scores t, and keeps
P = (XᵀWX + ridge)⁻¹. So the exact worth of adding, changing or removing a term takes one pass over
the rows at most.
"""

import copy
from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csc_array

from slopewise.engine.data.table import Floats
from slopewise.engine.objective.hessian import Cholesky
from slopewise.engine.search.rules import Rule
from slopewise.engine.search.scaled_scores import Singles
from slopewise.engine.search.shortening.binned import Binned, Sums
from slopewise.engine.search.shortening.settings import SETTINGS
from slopewise.engine.search.shortening.teacher import Teacher

# Single-precision sums leave errors of about this share of a term's own square.
_JITTER = 2e-5
# Those errors add up as P is updated, so it is worked out afresh after this many new terms.
_UPDATES = 25


class LeastSquares:
    """Its terms stand in numbered slots. Slot 0 is the intercept. An empty slot has zeros in P."""

    weights: Singles
    """w, by row."""
    _inverse: Floats
    """P: slots × slots."""
    _sums: Floats
    """XᵀWz: slots × outputs."""
    _updates: int

    def __init__(self, teacher: Teacher) -> None:
        self.teacher, self.outputs = teacher, len(teacher.scores)
        self.terms: dict[int, Rule] = {}
        self.corners = frozenset[Rule]()
        """The terms that make up whole products. They are complete, and are hardly shrunk."""
        self._targets = np.ascontiguousarray(teacher.scores.T)
        intercept = np.full((teacher.rows, 1), teacher.data.recipe.spec.intercept, "f4")
        self._t_and_x = np.hstack([self._targets, intercept])
        """Rows × (outputs + slots). They lie side by side so that one product sums them both."""
        self.reweigh(teacher.row_weights(self._targets))

    def copy(self) -> "LeastSquares":
        own = copy.copy(self)
        own.terms, own._t_and_x = dict(self.terms), self._t_and_x.copy()
        own._sums = self._sums.copy()
        return own

    @property
    def rules(self) -> list[Rule]:
        return list(self.terms.values())

    def coef(self) -> Floats:
        """Returns θ = PXᵀWz: slots × outputs."""
        coef: Floats = self._inverse @ self._sums
        return coef

    def fitted(self) -> Singles:
        """Returns Xθ: rows × outputs."""
        fitted: Singles = self._t_and_x[:, self.outputs :] @ self.coef().astype(np.float32)
        return fitted

    def residual(self) -> Singles:
        """Returns t − Xθ: rows × outputs."""
        return self._targets - self.fitted()

    def error(self) -> float:
        """Returns the mean of w|t − Xθ|² over the rows."""
        squares = np.square(self.residual()).sum(axis=1, dtype=np.float64)
        return float(squares @ self.weights) / len(squares)

    def savings(self, sums: Floats | None = None) -> Floats:
        """Returns ½|θⱼ|² / Pⱼⱼ for each slot, by which the error would rise without its term.

        Given `sums` in place of XᵀWz, it does so for the fit to that other target.
        """
        squares: Floats = np.square(self.coef() if sums is None else self._inverse @ sums).sum(1)
        return np.asarray(squares / (2 * self._inverse.diagonal().clip(min=1e-300)))

    def saving(self, slots: Sequence[int]) -> float:
        """Returns ½ θₛᵀ(Pₛₛ)⁻¹θₛ, by which the error would rise without all of these terms."""
        coef = self._inverse[slots] @ self._sums
        return float(np.vdot(coef, Cholesky(self._inverse[np.ix_(slots, slots)]).solve(coef))) / 2

    def real_sums(self) -> Floats:
        """Returns Xᵀ(Wz + r), for the teacher's residuals r: the sums of the real outcomes."""
        sums: Floats = self._sums + (self.teacher.residual @ self._t_and_x[:, self.outputs :]).T
        return sums

    def criterion(self, price: float = 1) -> float:
        """Returns the real outcomes' loss, less a constant, plus price × noise for each weight.

        The default price gives Akaike's criterion, and half the log of the rows gives Schwarz's.
        """
        sums, weights = self.real_sums(), len(self.terms) * self.outputs
        return float(price * self.teacher.noise * weights - np.vdot(sums, self._inverse @ sums) / 2)

    def sums_by_cell(self, parent: Rule, variable: Binned) -> Sums:
        """Returns the sums that judge any term which is `parent` times a condition on `variable`.

        With p the parent's values, and A each cell's products with the terms, the cells' products
        beside the model are K = diag(Σwp²) − APAᵀ, and their residual sums are s = Σwpz − Aθ.
        """
        values, codes, weighted = self.teacher.values(parent), variable.codes, self.weights
        is_met = values != 0
        starts = np.zeros(len(values) + 1, np.int32)
        is_met.cumsum(out=starts[1:])
        if parent:
            rows = np.flatnonzero(is_met)
            values, codes = values.take(rows), codes.take(rows)
            weighted = values * self.weights.take(rows)
        cells_by_row = csc_array((weighted, codes, starts), (variable.size, len(is_met)))
        by_cell = (cells_by_row @ self._t_and_x).astype(np.float64)
        sums, across = by_cell[:, : self.outputs], by_cell[:, self.outputs :]
        squares = np.bincount(codes, weighted * values, variable.size) * (1 - _JITTER)
        spanned = across @ self._inverse
        return Sums(
            residual=sums - spanned @ self._sums,
            products=np.diag(squares) - spanned @ across.T,
            shares=squares / (squares.sum() + 1e-300),
            ridge=self.teacher.noise,
        )

    def add(self, rule: Rule, slot: int | None = None) -> int:
        """Adds a term x. P gains uuᵀ / d, where u is −1 at its slot and PXᵀWx elsewhere.

        d is xᵀWx + ridge, less what the other terms span of it.
        """
        if slot is None:
            slot = min(set(range(1, len(self._inverse) + 1)) - self.terms.keys())
        if slot == len(self._inverse):
            self._add_slots(4 + slot // 8)
        self._t_and_x[:, self.outputs + slot] = values = self.teacher.values(rule)
        products = ((values * self.weights) @ self._t_and_x).astype(np.float64)
        self._sums[slot], across = np.split(products, [self.outputs])
        direction = self._inverse @ across
        left = max(across[slot] - direction @ across, 0) + _JITTER * across[slot]
        left += self._ridge(rule)
        direction[slot] = -1
        self._inverse = self._inverse + np.outer(direction, direction / left)
        self.terms[slot], self._updates = rule, self._updates + 1
        if self._updates >= _UPDATES:
            self.reweigh(self.weights)
        return slot

    def remove(self, slot: int) -> Callable[[], None]:
        """Removes a term, and returns what undoes that. P loses ppᵀ / pⱼ, for its column p."""
        rule, inverse = self.terms.pop(slot), self._inverse
        self._inverse = inverse - np.outer(inverse[slot], inverse[slot] / inverse[slot, slot])
        self._inverse[slot] = self._inverse[:, slot] = 0

        def undo() -> None:
            self.terms[slot], self._inverse = rule, inverse

        return undo

    def reweigh(self, weights: Singles) -> None:
        """Takes new row weights, and works out P and XᵀWz from the rows."""
        rooted = self._t_and_x * np.sqrt(weights)[:, None]
        products = (rooted.T @ rooted).astype(np.float64)[self.outputs :]
        self._sums, gram = np.hsplit(products, [self.outputs])
        slots = [0, *self.terms]
        filled, identity = np.ix_(slots, slots), np.eye(len(slots))
        ridges = np.array([self._ridge(rule) for rule in [(), *self.rules]])
        self.weights, self._inverse, self._updates = weights, np.zeros_like(gram), 0
        self._inverse[filled] = Cholesky(gram[filled] + ridges * identity, _JITTER).solve(identity)

    def _add_slots(self, count: int) -> None:
        self._t_and_x = np.pad(self._t_and_x, ((0, 0), (0, count)))
        self._inverse = np.pad(self._inverse, (0, count))
        self._sums = np.pad(self._sums, ((0, count), (0, 0)))

    def _ridge(self, rule: Rule) -> float:
        """The intercept is left free, and a product's corners nearly so."""
        share = SETTINGS.weak_ridge if rule in self.corners else 1
        return self.teacher.noise * (share if rule else 1e-6)
