"""Ridge fits of texts at many strengths, which share their work.

With Z a vocabulary's terms over the root of their penalty factors, the optimum's weights are Zᵀu
for some u with one number per row, and its scores are ZZᵀu. Each gradient gives such a direction,
and a few dozen of them hold the optimum nearly whole. Among those, Newton's method touches no term,
and another strength needs only a few directions more.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array, csr_array

from slopewise.engine.data.table import Codes, Floats, Mask
from slopewise.engine.data.target import Targets
from slopewise.engine.families.classification import Binomial
from slopewise.engine.families.regression import Poisson
from slopewise.engine.fitting.problem import Problem
from slopewise.engine.objective.hessian import Cholesky
from slopewise.engine.objective.matrix import Matrix
from slopewise.engine.objective.penalty import Regulariser

# Every other term is a direction from the start, and a Newton step costs rows × directions².
_MOST_OTHER_TERMS, _MOST_DIRECTIONS = 60, 100
# Any executor can hold this many times the design's sample, so all of them take the same path.
_MOST_SAMPLES = 4
# A fit takes its last step once its cost is within this share of the least, by a loose bound.
_GAP = 0.02
# A step that saves this share of the cost is followed by another, before any new direction.
_LONG_STEP = 0.1
_STEPS, _HALVINGS = 300, 30


@dataclass(frozen=True)
class _TextMatrix:
    """Some columns of X, as `pieces @ spelling`."""

    pieces: csr_array
    spelling: csr_array

    @classmethod
    def of(cls, problem: Problem, matrix: Matrix, positions: slice) -> "_TextMatrix":
        """Returns Z for the text at those positions, with only the pieces that spell its terms."""
        assert matrix.spelling is not None
        terms = np.arange(matrix.width)[positions] - matrix.first_keyed
        spelling = csr_array(matrix.spelling[:, terms])
        spelling.data /= _roots(problem, positions)[spelling.indices]
        used = np.flatnonzero(np.diff(spelling.indptr))
        return cls(csr_array(matrix.keyed[:, used]), csr_array(spelling[used]))

    def scores(self, coef: Floats) -> Floats:
        return np.asarray(self.pieces @ (self.spelling @ coef))

    def sums(self, values: Floats) -> Floats:
        pieces, spelling = self._transposed
        return np.asarray(spelling @ (pieces @ values))

    @cached_property
    def _transposed(self) -> tuple[csc_array, csc_array]:
        return self.pieces.T, self.spelling.T


@dataclass(frozen=True)
class TextRows:
    """All of a problem's rows, in memory."""

    problem: Problem
    texts: tuple[_TextMatrix, ...]
    """Z, for each vocabulary."""
    others: Codes
    """The positions of the free terms that are of no text."""
    other_values: Floats
    """Those terms × rows."""
    targets: Targets
    row_weights: Floats
    offsets: Floats
    folds: Codes

    @classmethod
    def of(cls, problem: Problem) -> "TextRows | None":
        """Gathers them, if it is a ridge on one output with few other terms and few enough rows."""
        design, family, layout = problem.design, problem.family, problem.design.layout
        is_other = layout.free.copy()
        for group in layout.texts:
            is_other[group.positions] = False
        if not (
            layout.texts
            and (isinstance(family, Binomial | Poisson) or family.is_quadratic)
            and problem.loss.gram_at_hand is None
            and problem.spec.penalty.l1_ratio == 0
            and not problem.shape.signs.any()
            and all(g.penalty_factor and g.strength != 0 and g.cells for g in layout.texts)
            and is_other.sum() <= _MOST_OTHER_TERMS
            and design.rows <= _MOST_SAMPLES * design.sample.rows
        ):
            return None
        block, others = design.whole_block(), np.flatnonzero(is_other)
        matrix, row_weights = block.matrix, problem.loss.by_rows.weighting.of(block)
        values = matrix.select(np.union1d(0, others)).expand(slice(None))
        return cls(
            problem,
            tuple(_TextMatrix.of(problem, matrix, group.positions) for group in layout.texts),
            others,
            values[len(values) - len(others) :],
            block.targets,
            np.ones(matrix.rows) if row_weights is None else row_weights,
            np.zeros(matrix.rows) if matrix.offsets is None else matrix.offsets,
            block.folds,
        )

    def loss(self, scores: Floats, folds: Mask) -> float:
        """Returns the mean loss over those folds."""
        rows = np.flatnonzero(folds[self.folds])
        with np.errstate(over="ignore", invalid="ignore"):
            losses, _ = self.problem.family.loss(scores[None, rows], self.targets[rows])
        return float(np.average(losses, weights=self.row_weights[rows]))


class Subspace:
    """The directions found so far for some training folds, and the latest fit among them.

    The other terms come first. A vocabulary's directions are orthonormal as weights, so its penalty
    is ½λ|a|² for amounts a of them.
    """

    def __init__(self, data: TextRows, folds: Mask, start: Floats) -> None:
        """`start` is 1 × terms, and must not have seen any other fold. Its texts are ignored."""
        self._data, self._rows = data, np.flatnonzero(folds[data.folds])
        self._targets, row_weights = data.targets[self._rows], data.row_weights[self._rows]
        self._shares = row_weights / row_weights.sum()
        others = len(data.others)
        room = others + max(_MOST_DIRECTIONS, 10 * len(data.texts))
        self._duals, self._trained = np.empty((2, room, len(self._rows)))
        """By direction: its u, and its scores, on the training rows."""
        self._scores = np.empty((room, len(data.folds)))
        self._scores[:others] = data.other_values
        self._trained[:others] = data.other_values[:, self._rows]
        self._amounts: Floats = start[0, data.others]
        self._owners: Codes = np.full(others, -1)
        """By direction: its vocabulary."""

    def fit(
        self, penalty: Regulariser, on_step: Callable[[], None] = lambda: None
    ) -> "SubspaceFit":
        data, problem = self._data, self._data.problem
        firsts = [group.start for group in problem.design.layout.texts]
        strengths = penalty.l2[firsts] / _roots(problem, firsts) ** 2
        rest = np.diag(penalty.l2[data.others])
        if penalty.differences is not None:
            differences = penalty.differences[:, data.others]
            rest += (differences.T @ differences).toarray()
        is_near = False
        for _ in range(_STEPS):
            on_step()
            ridge = np.diag(strengths[self._owners])
            ridge[: len(rest), : len(rest)] = rest
            cost, saved, slopes = self._newton_step(ridge)
            if saved > _LONG_STEP * cost:
                continue
            if is_near:
                break
            is_near = self._widen(slopes, strengths, _GAP * cost) <= _GAP * cost
        scores = self._amounts @ self._scores[: len(self._amounts)] + data.offsets
        duals = [self._dual(owner) for owner in range(len(data.texts))]
        return SubspaceFit(data, self._amounts[: len(rest)], duals, scores)

    def _newton_step(self, ridge: Floats) -> tuple[float, float, Floats]:
        """Returns the new cost, how much lower it is, and each training row's weighted ∂ℓ/∂z."""
        family, amounts = self._data.problem.family, self._amounts
        basis = self._trained[: len(amounts)]

        def measured(amounts: Floats, scores: Floats) -> tuple[float, Floats]:
            # Under a log link too long a step overflows, and is then halved.
            with np.errstate(over="ignore", invalid="ignore"):
                losses, [slopes] = family.loss(scores[None], self._targets)
                return losses @ self._shares + amounts @ ridge @ amounts / 2, slopes * self._shares

        scores = amounts @ basis + self._data.offsets[self._rows]
        cost, slopes = measured(amounts, scores)
        if not len(amounts):
            return cost, 0, slopes
        [curvatures] = family.curvature(scores[None], self._targets)
        weighted = basis * np.sqrt(curvatures * self._shares)
        step = Cholesky(weighted @ weighted.T + ridge).solve(basis @ slopes + ridge @ amounts)
        change = step @ basis
        for rate in 0.5 ** np.arange(_HALVINGS):
            lower, new_slopes = measured(amounts - rate * step, scores - rate * change)
            if lower <= cost:
                self._amounts = amounts - rate * step
                return lower, cost - lower, new_slopes
        return cost, 0, slopes

    def _widen(self, slopes: Floats, strengths: Floats, allowed_gap: float) -> float:
        """Adds the part g of each gradient that no direction has. It can save at most Σ |g|²/2λ."""
        data, gap = self._data, 0.0
        if len(self._owners) + len(data.texts) > len(self._scores):
            self._narrow()
        for owner, (text, strength) in enumerate(zip(data.texts, strengths, strict=True)):
            scores, count = text.scores(text.sums(self._spread(slopes))), len(self._owners)
            known = self._trained[:count] @ slopes * (self._owners == owner)
            square = slopes @ scores[self._rows] - known @ known
            gap += square / (2 * strength)
            if square / (2 * strength) > allowed_gap / (100 * len(data.texts)):
                self._add(owner, slopes - self._mixed(known), scores - known @ self._scores[:count])
        return gap

    def _narrow(self) -> None:
        """Makes room: each vocabulary keeps only the direction of its present weights."""
        count, others = len(self._owners), len(self._data.others)
        owns = [self._amounts * (self._owners == owner) for owner in range(len(self._data.texts))]
        kept = [(self._mixed(own), own @ self._scores[:count]) for own in owns]
        self._amounts, self._owners = self._amounts[:others], self._owners[:others]
        for owner, (dual, scores) in enumerate(kept):
            self._add(owner, dual, scores, amount=1)

    def _add(self, owner: int, dual: Floats, scores: Floats, amount: float = 0) -> None:
        if (square := dual @ scores[self._rows]) > 0:
            place, length = len(self._owners), np.sqrt(square)
            self._duals[place], self._scores[place] = dual / length, scores / length
            self._trained[place] = self._scores[place, self._rows]
            self._owners = np.append(self._owners, owner)
            self._amounts = np.append(self._amounts, amount * length)

    def _mixed(self, amounts: Floats) -> Floats:
        """Returns the u of those amounts of the texts' directions."""
        own = slice(len(self._data.others), len(amounts))
        return amounts[own] @ self._duals[own]

    def _dual(self, owner: int) -> Floats:
        return self._spread(self._mixed(self._amounts * (self._owners == owner)))

    def _spread(self, values: Floats) -> Floats:
        """Spreads the training rows' values over all the rows, with zero for the others."""
        spread = np.zeros(len(self._data.folds))
        spread[self._rows] = values
        return spread


@dataclass(frozen=True)
class SubspaceFit:
    data: TextRows
    others: Floats
    duals: list[Floats]
    scores: Floats
    """Of every row."""

    @property
    def coef(self) -> Floats:
        """1 × terms."""
        data, layout = self.data, self.data.problem.design.layout
        coef = np.zeros((1, layout.width))
        coef[0, data.others] = self.others
        for group, text, dual in zip(layout.texts, data.texts, self.duals, strict=True):
            coef[0, group.positions] = text.sums(dual) / _roots(data.problem, group.positions)
        return coef


def _roots(problem: Problem, positions: slice | list[int]) -> Floats:
    """Returns the root of the penalty on each of those terms, at a strength of 1."""
    return np.sqrt(problem.shape.factors[positions]) * problem.shape.scale[positions]
