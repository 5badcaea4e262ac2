"""The search's working model: a recipe's plain terms and those found so far, fitted together.

It minimises Σ ℓ(Xθ) + ½ Σ ridge · θ² + ½ θᵀSθ on its training rows, and scores its test rows too.
A row of θ has four blocks:

    | sparse plain terms | tables | dense plain terms | rules |

The engine's `Objective` has the same loss, but its terms are fixed. This one keeps its scores and
its Gram matrix as terms come and go, in single precision. Only ordinary training gives a model its
weights.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import block_diag, csc_array, csr_array, diags_array, hstack
from scipy.sparse.linalg import splu

from slopewise.engine.data.table import Codes, Floats, Mask
from slopewise.engine.objective.hessian import Cholesky
from slopewise.engine.search.active_rows import ActiveRows
from slopewise.engine.search.scaled_scores import Derivatives, Likelihood, Singles

# A ridge that holds a weight at zero.
PINNED = 1e12
# Added to the Gram matrix's diagonal, as a share of it, to cover the rounding of its sums.
JITTER = 1e-5
# An iteration that expects to gain less than this share of the noise of one row is not made.
_SETTLED = 0.05
# A line search halves its step at most this often.
_HALVINGS = 12
# A few rows can be quiet by chance, so a term's noise starts from this many typical ones.
_NOISE_PRIOR_ROWS = 10
_LEAST_NOISE_RATIO = 0.25


@dataclass(frozen=True)
class PlainTerms:
    """The terms of the plain model, which a fit starts with and keeps. The sparse come first."""

    sparse: csr_array
    """Rows × terms."""
    dense: Singles
    """Terms × rows, the constant first."""
    factors: Floats
    """By term: its ridge at a strength of 1."""
    signs: Floats
    """By term: the sign that its weight must have, or 0."""
    smoothing: csr_array | None
    """S, over the sparse terms."""

    def take(self, rows: Codes) -> "PlainTerms":
        return replace(self, sparse=csr_array(self.sparse[rows]), dense=self.dense.take(rows, 1))


def ridges_at(factors: Floats, strength: float) -> Floats:
    return np.where(factors < PINNED, factors * strength, PINNED)


class Products(NamedTuple):
    """The sums over the active rows by which new terms x are judged, for curvatures h."""

    across: Singles
    """Σ h x·d for the model's dense terms d: dense × new."""
    among: Singles
    """Σ h x·x: new × new."""
    residual: Singles
    """Σ r x: outputs × new."""
    total: np.float64
    """Σ h."""

    @property
    def centred_squares(self) -> Floats:
        """Σ h (x − x̄)² for each new term."""
        return np.asarray(self.among.diagonal() - self.across[0] ** 2 / self.total)

    def take(self, terms: list[int]) -> "Products":
        among = self.among[np.ix_(terms, terms)]
        return Products(self.across[:, terms], among, self.residual[:, terms], self.total)


class WorkingFit:
    """Its first `rows` rows train, and the rest test. It has `room` for that many rules."""

    scores: Singles
    residual: Singles
    cost: float
    """The training rows' loss, without the penalties."""
    active: ActiveRows
    _curvature: Singles | None

    def __init__(
        self, plain: PlainTerms, likelihood: Likelihood, rows: int, room: int, seed: Sequence[int]
    ) -> None:
        self.rows, self.random = rows, np.random.default_rng(seed)
        self.train, self.test = likelihood.take(slice(rows)), likelihood.take(slice(rows, None))
        self._sparse, self._smoothing = _Sparse(plain.sparse, rows), plain.smoothing
        self._store = np.empty((len(plain.dense) + room, plain.dense.shape[1]), np.float32)
        self._store[: len(plain.dense)] = plain.dense
        self._plain_sparse, self._plain_dense = plain.sparse.shape[1], len(plain.dense)
        self.ridges = plain.factors.copy()
        self.coef = np.zeros((likelihood.family.outputs, len(self.ridges)))
        self._gram: Floats | None = None
        self._move(np.zeros((len(self.coef), rows), np.float32))

    @property
    def first_dense(self) -> int:
        return int(self._sparse.train.shape[1])

    @property
    def plain(self) -> Codes:
        """The positions in θ of the terms that it started with."""
        plain: Codes = np.r_[: self._plain_sparse, self.first_dense : self.rules.start]
        return plain

    @property
    def tables(self) -> slice:
        return slice(self._plain_sparse, self.first_dense)

    @property
    def rules(self) -> slice:
        return slice(self.first_dense + self._plain_dense, None)

    @property
    def rule_squares(self) -> Floats:
        """Σ h x² for each rule."""
        return self.gram.diagonal()[self._plain_dense :]

    @property
    def centred_rule_squares(self) -> Floats:
        """Σ h (x − x̄)² for each rule."""
        sums = self.gram[0, self._plain_dense :]
        return np.asarray(self.rule_squares - sums**2 / self.gram[0, 0]).clip(min=0)

    @property
    def dense(self) -> Singles:
        """The values of the dense terms and the rules: terms × rows."""
        return self._store[: len(self.ridges) - self.first_dense]

    @property
    def gram(self) -> Floats:
        """XᵀHX of the dense terms, with one H for all outputs, as last measured."""
        return self.measure() if self._gram is None else self._gram

    @property
    def derivatives(self) -> Derivatives:
        if self._curvature is None:
            self._curvature = self.train.curvature(self.scores)
        return Derivatives(self.residual, self._curvature)

    def test_scores(self, coef: Floats) -> Singles:
        return self._product(coef, self.dense[:, self.rows :], self._sparse.test)

    def test_losses(self) -> Floats:
        return self.test.at(self.test_scores(self.coef))[0]

    def measure(self, terms: int = 0) -> Floats:
        """Chooses active rows, enough for its terms and that many more, and their Gram matrix.

        Under a quadratic loss, neither changes.
        """
        is_quadratic = self.train.family.is_quadratic
        if is_quadratic and self._gram is not None:
            self.active = replace(self.active, derivatives=self.derivatives)
            return self._gram
        if is_quadratic:
            self.active = ActiveRows.every(self.derivatives)
        else:
            self.active = ActiveRows.drawn(self.derivatives, len(self.dense) + terms, self.random)
        self._weighted = self.active.weighted(self.active.of(self.dense))
        gram: Floats = (self._weighted @ self._weighted.T).astype(np.float64)
        self._gram = gram
        return gram

    def products(self, values: Singles) -> Products:
        """`values` holds the new terms on the active rows: terms × rows."""
        weighted = self.active.weighted(values)
        if self.train.family.is_quadratic:
            # The weighted copy is not kept up to date, since `measure` has nothing to do again.
            across = self.dense[:, : self.rows] @ self.active.weighted(weighted).T
        else:
            across = self._weighted @ weighted.T
        residual = self.active.derivatives.residual @ values.T
        return Products(across, weighted @ weighted.T, residual, self.gram[0, 0])

    def noise_ratios(self, values: Singles, products: Products) -> Floats:
        """Returns Σ r²(x − x̄)² / (φ Σ h(x − x̄)²) for each new term x, for one output.

        The sums are over the active rows, with residuals r, curvatures h and dispersion φ.
        """
        [residual], [curvature] = self.active.derivatives
        means = products.across[0] / products.total
        # Only one factor carries the weight that a sampled row has.
        squares = residual * self.residual[0, self.active.rows]
        dispersion = squares.sum(dtype=np.float64) / (curvature.sum(dtype=np.float64) + 1e-30)
        own = np.square(values - means.astype("f4")[:, None]) @ squares / (dispersion + 1e-30)
        prior = _NOISE_PRIOR_ROWS * float(curvature.mean()) + 1e-30
        ratios: Floats = (own + prior) / (products.centred_squares.clip(min=0) + prior)
        return ratios.clip(min=_LEAST_NOISE_RATIO)

    def active_gradient(self) -> Floats:
        """Returns the negative gradient of the dense terms, on the active rows alone."""
        residual, dense = self.active.derivatives.residual, slice(self.first_dense, None)
        if self.train.family.is_quadratic or self.active.roots is None:
            sums = residual @ self.dense[:, : self.rows].T
        else:
            sums = (residual / self.active.roots) @ self._weighted.T
        negative_gradient: Floats = sums - self.coef[:, dense] * self.ridges[dense]
        return negative_gradient

    def factor(self) -> Cholesky:
        """Factors the dense terms' penalised Gram matrix."""
        ridges = self.ridges[self.first_dense :] + 1e-9 + JITTER * self.gram.diagonal()
        return Cholesky(self.gram + np.diag(ridges))

    def add_rules(self, ridges: Floats, products: Products | None = None) -> Singles:
        """Adds rules with no weight, and returns the array to be filled with their values.

        Their `products` save measuring the Gram matrix again.
        """
        first = len(self.dense)
        if products is None or self._gram is None:
            self._gram = None
        else:
            across, among = products.across, products.among
            self._gram = np.block([[self._gram, across], [across.T, among]])
        self.ridges = np.append(self.ridges, ridges)
        self.coef = np.hstack([self.coef, np.zeros((len(self.coef), len(ridges)))])
        return self.dense[first:]

    def add_table(self, terms: csr_array, weights: Floats, ridge: float) -> slice:
        """Adds a term for each cell, and returns their positions in θ."""
        first, count = self.first_dense, terms.shape[1]
        self._sparse = _Sparse(csr_array(hstack([self._sparse.whole, terms], "csr")), self.rows)
        if self._smoothing is not None:
            self._smoothing = csr_array(block_diag([self._smoothing, csr_array((count, count))]))
        self.ridges = np.insert(self.ridges, np.full(count, first), ridge)
        self.set_coef(np.insert(self.coef, np.full(count, first), weights, axis=1))
        return slice(first, first + count)

    def drop_rules(self, dropped: Mask) -> Codes:
        """Drops the marked rules, and returns where each kept one was.

        Rules from the end move into the gaps, so that few are copied.
        """
        first, kept = self._plain_dense, len(dropped) - int(dropped.sum())
        gone = first + np.flatnonzero(dropped)
        change = self.coef[:, self.first_dense + gone].astype("f4") @ self.dense[gone, : self.rows]
        order, gaps = np.arange(kept), np.flatnonzero(dropped[:kept])
        order[gaps] = kept + np.flatnonzero(~dropped[kept:])
        self._store[first + gaps] = self._store[first + order[gaps]]
        dense = np.r_[:first, first + order]
        terms = np.r_[: self.first_dense, self.first_dense + dense]
        self._gram = self.gram[dense][:, dense]
        self.ridges, self.coef = self.ridges[terms], self.coef[:, terms]
        self._move(self.scores - change)
        return order

    def set_coef(self, coef: Floats) -> None:
        self.coef = coef
        self._move(self._product(coef, self.dense[:, : self.rows], self._sparse.train))

    def solve(self, rounds: int, iterations: int, tolerance: float = 0) -> None:
        """Measures the curvature and refits, until a round moves the cost by under `tolerance`.

        A quadratic loss has the same curvature everywhere, so it needs only one round.
        """
        for _ in range(1 if self.train.family.is_quadratic else rounds):
            cost = self.cost
            self.measure()
            self.refit(iterations)
            if abs(cost - self.cost) < tolerance:
                break

    def refit(self, iterations: int) -> Callable[[Floats], Floats]:
        """Runs preconditioned conjugate gradients, by Polak and Ribière's rule.

        It returns the preconditioner, which applies a rough inverse of the Hessian.
        """
        solve, dense = self._preconditioner(), self.dense[:, : self.rows]
        settled = _SETTLED * self.derivatives.dispersion
        direction, last_gradient, last_gain = 0 * self.coef, 0 * self.coef, np.inf
        for _ in range(iterations):
            penalty = self._penalty_gradient(self.coef)
            sums = np.hstack([self._sparse.sums(self.residual), self.residual @ dense.T])
            steepest = solve(negative_gradient := sums - penalty)
            if not (gain := float(np.vdot(negative_gradient, steepest))) > settled:
                break
            momentum = max((gain - float(np.vdot(last_gradient, steepest))) / last_gain, 0)
            direction = steepest + momentum * direction
            last_gradient, last_gain = negative_gradient, gain
            change = self._product(direction, dense, self._sparse.train)
            slope = float(np.vdot(direction, penalty))
            bend = float(np.vdot(direction, self._penalty_gradient(direction)))
            curvature = self.train.curvature_along(self.scores, change) + bend + 1e-30
            rate = float(np.vdot(negative_gradient, direction)) / curvature
            if not self._step(direction, change, rate, slope, bend):
                break
        return solve

    def _step(
        self, direction: Floats, change: Singles, rate: float, slope: float, bend: float
    ) -> bool:
        """Halves the rate t until the cost falls. The penalty rises by t·slope + ½t²·bend."""
        for _ in range(_HALVINGS):
            scores = self.scores + np.float32(rate) * change
            losses, residual = self.train.at(scores)
            if (cost := float(losses.sum())) + rate * slope + rate**2 / 2 * bend <= self.cost:
                self.coef = self.coef + rate * direction
                self.scores, self.cost, self.residual = scores, cost, residual
                self._curvature = None
                return True
            rate /= 2
        return False

    def _move(self, scores: Singles) -> None:
        losses, self.residual = self.train.at(scores)
        self.scores, self.cost = scores, float(losses.sum())
        self._curvature = None

    def _product(self, coef: Floats, dense: Singles, sparse: csr_array) -> Singles:
        singles, first = coef.astype(np.float32), self.first_dense
        scores: Singles = singles[:, first:] @ dense
        return scores + (sparse @ singles[:, :first].T).T if first else scores

    def _penalty_gradient(self, coef: Floats) -> Floats:
        gradient = coef * self.ridges
        if self._smoothing is not None:
            gradient[:, : self.first_dense] += (self._smoothing @ coef[:, : self.first_dense].T).T
        return gradient

    def _preconditioner(self) -> Callable[[Floats], Floats]:
        factor, solve_sparse, first = self.factor(), self._sparse_solver(), self.first_dense
        return lambda g: np.hstack([solve_sparse(g[:, :first]), factor.solve(g[:, first:].T).T])

    def _sparse_solver(self) -> Callable[[Floats], Floats]:
        """Inverts the sparse terms' diagonal of the Hessian, with any smoothing added in full."""
        if not self.first_dense:
            return lambda gradient: gradient
        squares = self._sparse.squares(self.derivatives.curvature)
        diagonal = squares + self.ridges[: self.first_dense] + 1e-9
        if self._smoothing is None:
            return lambda gradient: gradient / diagonal
        factor = splu(csc_array(self._smoothing + diags_array(diagonal.mean(axis=0))))
        return lambda gradient: factor.solve(gradient.T).T


@dataclass(frozen=True)
class _Sparse:
    whole: csr_array
    rows: int

    @cached_property
    def train(self) -> csr_array:
        return csr_array(self.whole[: self.rows])

    @cached_property
    def test(self) -> csr_array:
        return csr_array(self.whole[self.rows :])

    def sums(self, values: Singles) -> Singles:
        sums: Singles = (self.train.T @ values.T).T if self.whole.shape[1] else values[:, :0]
        return sums

    def squares(self, values: Singles) -> Singles:
        sums: Singles = (self.train.power(2).T @ values.T).T
        return sums
