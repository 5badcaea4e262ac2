"""The search's working model: fixed terms, and the rules found so far, fitted together.

It minimises Σ ℓ(Xθ) + ½ Σ ridge · θ² + ½ θᵀSθ on its training rows, and scores its test rows too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import block_diag, csc_array, csr_array, diags_array, hstack
from scipy.sparse.linalg import splu

from slopewise.engine.data.table import Codes, Floats, Mask
from slopewise.engine.objective.hessian import Cholesky
from slopewise.engine.search.standard_scores import Derivatives, Likelihood, Singles

# A ridge that holds a weight at zero.
PINNED = 1e12
# Added to the Gram matrix's diagonal, as a share of it, to cover the rounding of its sums.
JITTER = 1e-5
# An iteration that expects to gain less than this share of the noise of one row is not made.
_SETTLED = 0.05
_HALVINGS = 12
# A row with less than this share of the typical curvature is only sampled.
_FULL_CURVATURE = 0.7
_ROWS_PER_TERM, _LEAST_ACTIVE = 4, 1_000
# A few rows can be quiet by chance, so a term's noise starts from this many typical ones.
_NOISE_PRIOR_ROWS, _LEAST_NOISE = 10, 0.25


@dataclass(frozen=True)
class FixedTerms:
    """The user's own terms, and any crosses. The sparse ones come first in a row of θ."""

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

    def take(self, rows: Codes) -> "FixedTerms":
        return replace(self, sparse=csr_array(self.sparse[rows]), dense=self.dense.take(rows, 1))


def ridges_at(factors: Floats, strength: float) -> Floats:
    return np.where(factors < PINNED, factors * strength, PINNED)


@dataclass(frozen=True)
class Active:
    """The training rows that still have something to say, weighted to stand for the rest."""

    rows: Codes | slice
    derivatives: Derivatives
    roots: Singles | None
    """Of each row's weight in the Gram matrix. None where all are 1."""

    def of(self, values: Singles) -> Singles:
        """Terms × these rows. `take` keeps each term's values together, as indexing would not."""
        return values[:, self.rows] if isinstance(self.rows, slice) else values.take(self.rows, 1)

    def weighted(self, values: Singles) -> Singles:
        return values if self.roots is None else values * self.roots


class WorkingFit:
    """Its first `rows` rows train, and the rest test."""

    scores: Singles
    residual: Singles
    cost: float
    """Of the training rows, without the penalties."""
    active: Active
    _curvature: Singles | None

    def __init__(
        self, fixed: FixedTerms, likelihood: Likelihood, rows: int, room: int, seed: Sequence[int]
    ) -> None:
        self.rows, self.random = rows, np.random.default_rng(seed)
        self.train, self.test = likelihood.take(slice(rows)), likelihood.take(slice(rows, None))
        self._sparse, self._smoothing = _Sparse(fixed.sparse, rows), fixed.smoothing
        self._store = np.empty((len(fixed.dense) + room, fixed.dense.shape[1]), np.float32)
        self._store[: len(fixed.dense)] = fixed.dense
        self.ridges = fixed.factors.copy()
        self.coef = np.zeros((likelihood.family.outputs, len(self.ridges)))
        self._gram: Floats | None = None
        self._move(np.zeros((len(self.coef), rows), np.float32))

    @property
    def first_dense(self) -> int:
        return int(self._sparse.train.shape[1])

    @property
    def dense(self) -> Singles:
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
        self.active = _choose_active(
            self.derivatives, len(self.dense) + terms, is_quadratic, self.random
        )
        self._weighted = self.active.weighted(self.active.of(self.dense))
        gram: Floats = (self._weighted @ self._weighted.T).astype(np.float64)
        self._gram = gram
        return gram

    def products(self, values: Singles) -> tuple[Singles, Singles, Singles]:
        """Returns new terms' products with the dense terms, each other and the residuals.

        They are summed over the active rows, and are dense × new, new × new and outputs × new.
        """
        residual = self.active.derivatives.residual
        if self.train.family.is_quadratic:
            dense, weighted = self.dense[:, : self.rows], self.active.weighted(values)
            return (
                dense @ self.active.weighted(weighted).T,
                weighted @ weighted.T,
                residual @ values.T,
            )
        weighted = self.active.weighted(values)
        return self._weighted @ weighted.T, weighted @ weighted.T, residual @ values.T

    def noise_ratios(self, values: Singles, means: Floats, spreads: Floats) -> Floats:
        """Returns Σ r²(x − x̄)² / (φ Σ h(x − x̄)²) for each new term x, for one output.

        The sums are over the active rows, with residuals r, curvatures h and dispersion φ.
        """
        [residual], [curvature] = self.active.derivatives
        # Only one factor carries the weight that a sampled row has.
        squares = residual * self.residual[0, self.active.rows]
        dispersion = squares.sum(dtype=np.float64) / (curvature.sum(dtype=np.float64) + 1e-30)
        own = np.square(values - means.astype("f4")[:, None]) @ squares / (dispersion + 1e-30)
        prior = _NOISE_PRIOR_ROWS * float(curvature.mean()) + 1e-30
        ratios: Floats = (own + prior) / (spreads.clip(min=0) + prior)
        return ratios.clip(min=_LEAST_NOISE)

    def active_gradient(self) -> Floats:
        """The negative gradient of the dense terms, as the active rows alone would have it."""
        residual, own = self.active.derivatives.residual, slice(self.first_dense, None)
        if self.train.family.is_quadratic or self.active.roots is None:
            sums = residual @ self.dense[:, : self.rows].T
        else:
            sums = (residual / self.active.roots) @ self._weighted.T
        negative_gradient: Floats = sums - self.coef[:, own] * self.ridges[own]
        return negative_gradient

    def factor(self) -> Cholesky:
        """Factors the dense terms' penalised Gram matrix."""
        ridges = self.ridges[self.first_dense :] + 1e-9 + JITTER * self.gram.diagonal()
        return Cholesky(self.gram + np.diag(ridges))

    def add(self, ridges: Floats, gram: tuple[Singles, Singles] | None = None) -> Singles:
        """Adds dense terms, and returns the array that the caller must fill with their values.

        `gram` holds the first two results of `products` for them.
        """
        first = len(self.dense)
        if gram is None or self._gram is None:
            self._gram = None
        else:
            self._gram = np.block([[self._gram, gram[0]], [gram[0].T, gram[1]]])
        self.ridges = np.append(self.ridges, ridges)
        self.coef = np.hstack([self.coef, np.zeros((len(self.coef), len(ridges)))])
        return self.dense[first:]

    def add_sparse(self, terms: csr_array, ridge: float) -> slice:
        first, count = self.first_dense, terms.shape[1]
        self._sparse = _Sparse(csr_array(hstack([self._sparse.whole, terms], "csr")), self.rows)
        if self._smoothing is not None:
            self._smoothing = csr_array(block_diag([self._smoothing, csr_array((count, count))]))
        self.ridges = np.insert(self.ridges, np.full(count, first), ridge)
        self.coef = np.insert(self.coef, np.full(count, first), 0, axis=1)
        return slice(first, first + count)

    def drop(self, dropped: Mask) -> Codes:
        """Drops the marked ones of the last dense terms, and returns where each kept one was.

        Terms from the end move into the gaps, so that few are copied.
        """
        first, kept = len(self.dense) - len(dropped), len(dropped) - int(dropped.sum())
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

    def preconditioner(self) -> Callable[[Floats], Floats]:
        factor, first = self.factor(), self.first_dense
        solve_sparse = self._sparse_solver()
        return lambda gradient: np.hstack(
            [
                solve_sparse(gradient[:, :first]),
                factor.solve(gradient[:, first:].T).T,
            ]
        )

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
        """Nonlinear conjugate gradients (Polak and Ribière). Returns the preconditioner used."""
        solve, dense = self.preconditioner(), self.dense[:, : self.rows]
        settled = _SETTLED * self.derivatives.dispersion
        direction, last_pull, last_gain = 0 * self.coef, 0 * self.coef, np.inf
        for _ in range(iterations):
            penalty = self._penalty_gradient(self.coef)
            negative_gradient = (
                np.hstack([self._sparse.sums(self.residual), self.residual @ dense.T]) - penalty
            )
            steepest = solve(negative_gradient)
            if not (gain := float(np.vdot(negative_gradient, steepest))) > settled:
                break
            momentum = max((gain - float(np.vdot(last_pull, steepest))) / last_gain, 0)
            direction, last_pull, last_gain = (
                steepest + momentum * direction,
                negative_gradient,
                gain,
            )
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
                self.scores, self.cost, self.residual, self._curvature = (
                    scores,
                    cost,
                    residual,
                    None,
                )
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

    def _sparse_solver(self) -> Callable[[Floats], Floats]:
        """Each sparse term's own curvature, with the smoothing exact."""
        if not self.first_dense:
            return lambda gradient: gradient
        diagonal = (
            self._sparse.squares(self.derivatives.curvature)
            + self.ridges[: self.first_dense]
            + 1e-9
        )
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


def _choose_active(
    derivatives: Derivatives, terms: int, is_quadratic: bool, random: np.random.Generator
) -> Active:
    """Each row with probability p, by its curvature and residual, and then with the weight 1/p."""
    residual, curvature = derivatives
    # Two classes share one score, so with a score for each, the curvature is counted twice.
    shared = curvature.sum(axis=0) / min(len(curvature), 2) + np.float32(1e-12)
    if is_quadratic:
        roots = None if np.allclose(shared, 1) else np.sqrt(shared)
        return Active(slice(len(shared)), derivatives, roots)
    say = shared + np.square(residual).sum(axis=0) / (
        min(len(curvature), 2) * derivatives.dispersion
    )
    typical = _FULL_CURVATURE * float(shared @ shared / shared.sum())
    enough = max(_ROWS_PER_TERM * terms, _LEAST_ACTIVE)
    chances = np.minimum(say * max(1 / typical, enough / float(say.sum())), 1)
    rows = np.flatnonzero(random.random(len(chances), np.float32) < chances)
    weights = 1 / chances[rows]
    sampled = Derivatives(residual.take(rows, 1) * weights, curvature.take(rows, 1) * weights)
    return Active(rows, sampled, np.sqrt(shared[rows] * weights))
