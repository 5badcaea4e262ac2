"""Ridge fits of texts at many strengths, which share their work.

With Z a vocabulary's terms over the root of their penalty factors, the optimum's weights are Zᵀu
for some u with one number per row, and its scores are ZZᵀu. Each gradient gives such a direction,
and a few dozen of them hold the optimum nearly whole. Among those, Newton's method touches no term,
and another strength needs only a few directions more.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.sparse import block_diag, csc_array, csr_array, eye_array, vstack

from slopewise.engine.data.table import Codes, Floats, Mask
from slopewise.engine.data.target import Targets
from slopewise.engine.families.classification import Binomial
from slopewise.engine.fitting.problem import Problem
from slopewise.engine.objective.design import Block
from slopewise.engine.objective.hessian import Cholesky
from slopewise.engine.objective.penalty import Regulariser

_MOST_OTHER_TERMS = 60
# Any executor can hold this many times the design's sample, so all of them take the same path.
_MOST_SAMPLES = 4
_MOST_DIRECTIONS = 100
# A fit takes its last step once its cost is within this share of the least, by a loose bound.
_GAP = 0.02
# A step that saves this share of the cost is followed by another, before any new direction.
_LONG_STEP = 0.1
_STEPS, _HALVINGS = 300, 30


@dataclass(frozen=True)
class _Factors:
    """Some columns of X, as `pieces @ spelling`."""

    pieces: csr_array
    spelling: csr_array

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
    texts: tuple[_Factors, ...]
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
        """None unless it is a ridge on one output, with few other terms and not too many rows."""
        design, family, layout = problem.design, problem.family, problem.design.layout
        is_other = layout.free.copy()
        for group in layout.texts:
            is_other[group.positions] = False
        if not (
            layout.texts
            and (isinstance(family, Binomial) or family.is_quadratic)
            and problem.loss.gram_at_hand is None
            and problem.spec.penalty.l1_ratio == 0
            and not problem.shape.signs.any()
            and all(g.penalty_factor and g.strength != 0 and g.cells for g in layout.texts)
            and is_other.sum() <= _MOST_OTHER_TERMS
            and design.rows <= _MOST_SAMPLES * design.sample.rows
        ):
            return None
        blocks, others = design.reduce(_listed), np.flatnonzero(is_other)
        first, positions = blocks[0].matrix.first_keyed, np.arange(layout.width)
        texts = [_factors(blocks, positions[group.positions] - first) for group in layout.texts]
        for group, text in zip(layout.texts, texts, strict=True):
            text.spelling.data /= _roots(problem, group.positions)[text.spelling.indices]
        keyed = _factors(blocks, others[others >= first] - first)
        numeric = np.hstack([np.vstack([np.ones(b.matrix.rows), b.matrix.numeric]) for b in blocks])
        values = [numeric[others[others < first]], (keyed.pieces @ keyed.spelling).toarray().T]
        by_row = zip(*map(partial(_by_row, problem), blocks), strict=True)
        return cls(problem, tuple(texts), others, np.vstack(values), *map(np.concatenate, by_row))

    def loss(self, scores: Floats, folds: Mask) -> float:
        """The mean over those folds."""
        rows = np.flatnonzero(folds[self.folds])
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
        """The new cost, how much lower it is, and each training row's weighted ∂ℓ/∂z."""
        family, amounts = self._data.problem.family, self._amounts
        basis = self._trained[: len(amounts)]

        def measured(amounts: Floats, scores: Floats) -> tuple[float, Floats]:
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
        """The u of those amounts of the texts' directions."""
        own = slice(len(self._data.others), len(amounts))
        return amounts[own] @ self._duals[own]

    def _dual(self, owner: int) -> Floats:
        return self._spread(self._mixed(self._amounts * (self._owners == owner)))

    def _spread(self, values: Floats) -> Floats:
        """Over all the rows, with zero for those that do not train."""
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
    """Of the penalty on each of those terms, at a strength of 1."""
    return np.sqrt(problem.shape.factors[positions]) * problem.shape.scale[positions]


def _listed(block: Block) -> list[Block]:
    return [block]


def _by_row(problem: Problem, block: Block) -> tuple[Targets, Floats, Floats, Codes]:
    row_weights, offsets = problem.loss.by_rows.weighting.of(block), block.matrix.offsets
    return (
        block.targets,
        np.ones(block.matrix.rows) if row_weights is None else row_weights,
        np.zeros(block.matrix.rows) if offsets is None else offsets,
        block.folds,
    )


def _factors(blocks: list[Block], terms: Codes) -> _Factors:
    """Of those keyed terms, with only the pieces that spell any."""
    pieces, spellings = [], []
    for matrix in (block.matrix for block in blocks):
        whole = eye_array(matrix.keyed.shape[1]) if matrix.spelling is None else matrix.spelling
        spelling = csr_array(csr_array(whole)[:, terms])
        used = np.flatnonzero(np.diff(spelling.indptr))
        pieces.append(matrix.keyed[:, used])
        spellings.append(spelling[used])
    return _Factors(csr_array(block_diag(pieces, format="csr")), csr_array(vstack(spellings)))
