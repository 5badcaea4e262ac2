"""The preconditioner for wide models, which eliminates the largest category exactly.

No row has two levels of one category, so its block of the Hessian is a diagonal matrix A. With B
for the levels × the other terms and C for those others,

    H = [A  B]      Hx = g  ⇔  S x₂ = g₂ − BᵀA⁻¹g₁,  x₁ = A⁻¹(g₁ − B x₂),
        [Bᵀ C]

where S = C − BᵀA⁻¹B is the Schur complement. S is as narrow as a model without that category. Its
core, which is the numbers and the commonest cells, gets a Cholesky factor. Any remaining terms are
taken as uncorrelated once they are centred, apart from the penalty's smoothing. So P is exact when
the core holds all of S, and is Jacobi's preconditioner when there is no core and no category.

Each output is treated alone. Among many classes each probability is small, so the couplings
between outputs would add little.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array, diags_array
from scipy.sparse.linalg import splu

from slopewise.engine.data.table import Codes, Floats, Mask
from slopewise.engine.families.family import Family
from slopewise.engine.objective.design import Block, Design
from slopewise.engine.objective.hessian import Cholesky
from slopewise.engine.objective.loss import MeanLoss, RowLoss, RowWeighting, row_curvatures
from slopewise.engine.objective.matrix import Matrix
from slopewise.engine.objective.penalty import Regulariser, levelled
from slopewise.engine.terms.expressions import Bins
from slopewise.engine.terms.groups import TrainingGroup

# The effort grows with the steps that a descent has already needed, so that it is never far above
# what it might save. A core's width cubed may be this many times the entries of X, and that many
# times more for each step.
_CORE_WORK, _CORE_WORK_PER_STEP = 400, 200
# A core may be this many times as wide if it then leaves no term out, since P is then exact.
_STRETCH = 2
# Smoothed grids overlap, and leave valleys that descent needs very many steps to cross. Least
# squares factors only once, so it starts with the effort of this many.
_STEPS_FOR_GRIDS = 5_000
# The cores of all outputs hold at most this many numbers, and so does the dense part of B.
_MOST_NUMBERS = 40_000_000
# A core wider than this is factored in single precision, which halves the time and the memory.
_WIDEST_IN_DOUBLE = 1_500
# Products over every row are formed at once if they come to this many pairs of entries. A pair of
# numbers is cheaper than a pair of keyed terms, by the square of the second figure.
_CHEAP_PAIRS, _NUMBERS_PER_ENTRY = 20_000_000, 8
# Otherwise the core's correlations come from this many rows, with that many more for each term, and
# one more for so many rows of the table, whose passes they save.
_DRAWS, _DRAWS_PER_TERM, _ROWS_PER_DRAW = 2_000, 2, 25
# They are shrunk to this share, and by half again for a cell that only so few of those rows have.
_TRUST, _FEW_DRAWS = 0.999, 3
# The noise in many correlations can cost a few steps. So where a step is a pass over a large table,
# the first core has only the cells that this share of the rows are in.
_COMMON = 0.03
# A smaller category is not worth eliminating.
_FEWEST_LEVELS = 20
# A term's curvature is at least this share of its size, so that rounding cannot make it negative.
_FLOOR = 1e-10


@dataclass(frozen=True)
class _Products:
    """The parts of one output's Hessian that P uses, without the ridge."""

    sums: Floats
    """Its row for the constant."""
    squares: Floats
    """Its diagonal."""
    core: Floats
    """Its block among the core's terms."""
    means: Matrix | None = None
    """B, with each row divided by its first entry. A row is then the mean of a level's rows."""


@dataclass(frozen=True)
class SchurCurvature:
    design: Design
    couples_outputs: bool
    levels: Codes
    """The positions of the terms that are eliminated."""
    core: Codes
    """The positions of the core's terms, in order. The first is the constant."""
    outputs: tuple[_Products, ...]
    is_exact: bool
    """Whether the core's products are over every row."""

    @classmethod
    def diagonal(cls, loss: MeanLoss, penalty: Regulariser, coef: Floats) -> "SchurCurvature":
        """Measures only each term's own mean and scale."""
        return cls._from_sample(loss, penalty, coef, np.zeros(1, np.intp))

    @classmethod
    def of(cls, loss: MeanLoss, penalty: Regulariser, coef: Floats, steps: int) -> "SchurCurvature":
        """Measures as much as is worth its cost, to a descent that has taken so many steps."""
        design, layout = loss.design, loss.design.layout
        shares = _shares(design)
        if loss.family.is_quadratic and any(map(_is_smoothed_grid, layout.keyed)):
            steps += _STEPS_FOR_GRIDS
        work = design.rows * shares.sum() * (_CORE_WORK + _CORE_WORK_PER_STEP * steps)
        limit = int(np.sqrt(_MOST_NUMBERS / len(coef)))
        widest = min(int(np.cbrt(work)), limit)
        numbers = layout.first_keyed
        if not penalty.is_smooth:
            # Many weights are held at zero, and the inverse over all of them would mislead.
            shares[numbers:] = 0
            return cls._from_sample(loss, penalty, coef, _commonest(shares, widest))
        # Products over every row cost about as many passes as a row has entries.
        passes = shares[numbers:].sum() + numbers / _NUMBERS_PER_ENTRY
        is_cheap = len(coef) == 1 and design.rows * passes**2 <= _CHEAP_PAIRS
        if not is_cheap and steps < 2 * passes:
            is_costly = not steps and design.rows > design.sample.rows
            shares[shares < (_COMMON if is_costly else _FEW_DRAWS / _DRAWS)] = 0
            return cls._from_sample(loss, penalty, coef, _commonest(shares, widest))
        levels = _eliminable(design, penalty, len(coef))
        shares[levels] = 0
        if not layout.is_factored and np.count_nonzero(shares) <= _STRETCH * widest:
            widest = limit
        return cls._from_rows(loss.by_rows, penalty, coef, levels, _commonest(shares, widest))

    @classmethod
    def _from_sample(
        cls, loss: MeanLoss, penalty: Regulariser, coef: Floats, core: Codes
    ) -> "SchurCurvature":
        sums, squares = loss.hessian_edges(coef)
        sums = np.column_stack([sums[:, 0].clip(min=1e-14), sums[:, 1:]])
        cores = _sampled_cores(loss.by_rows, coef, core, sums[:, core], squares[:, core])
        outputs = _with_coupling(list(map(_Products, sums, squares, cores)), penalty, core)
        return cls(loss.design, loss.family.couples_outputs, core[:0], core, outputs, False)

    @classmethod
    def _from_rows(
        cls, loss: RowLoss, penalty: Regulariser, coef: Floats, levels: Codes, core: Codes
    ) -> "SchurCurvature":
        # The curvature of least squares is the same at any weights, so folds can share their sums.
        is_shared = loss.family.is_quadratic and len(core) <= _WIDEST_IN_DOUBLE
        weighting = replace(loss.weighting, folds=None) if is_shared else loss.weighting
        work = partial(_block_products, loss.family, weighting, coef, levels, core)
        key, products = (levels.tobytes(), core.tobytes()), []
        for parts in loss.reduce_once(key, work) if is_shared else loss.reduce(work):
            sums, squares, gram, numeric, keyed = (part / loss.total for part in parts)
            # A level with no rows gets a trace of one, so that it has a mean.
            sums[levels] += 1e-14 * sums[0] + 1e-100
            gram = gram if isinstance(gram, np.ndarray) else gram.toarray()
            means = None
            if len(levels):
                means = _level_means(numeric, keyed, penalty, levels, sums[levels])
            products.append(_Products(sums, squares, gram, means))
        outputs = _with_coupling(products, penalty, core)
        return cls(loss.design, loss.family.couples_outputs, levels, core, outputs, True)

    def factored(self, penalty: Regulariser) -> "SchurPreconditioner":
        return SchurPreconditioner(self, penalty)

    @cached_property
    def remaining(self) -> Mask:
        """Marks the free terms that are neither eliminated nor in the core."""
        remaining = self.design.layout.free.copy()
        remaining[self.levels] = remaining[self.core] = False
        return remaining

    @cached_property
    def core_means(self) -> tuple[Matrix | None, ...]:
        return tuple(each.means and each.means.select(self.core) for each in self.outputs)


class SchurPreconditioner:
    def __init__(self, curvature: SchurCurvature, penalty: Regulariser) -> None:
        self._factors = [
            _Factor(curvature, output, penalty) for output in range(len(curvature.outputs))
        ]
        self._sums_to_zero = penalty.is_smooth and curvature.couples_outputs
        self._floating = [
            cells
            for cells in penalty.floating_groups(curvature.design.layout)
            if not curvature.is_exact or curvature.remaining[cells].any()
        ]

    def solve(self, gradient: Floats) -> Floats:
        # Adding a constant to all of a group's cells, or to all classes, changes no prediction, and
        # at the optimum those weights sum to zero. Steps stay in that plane, off the slow valleys.
        gradient = gradient - (gradient.mean(axis=0) if self._sums_to_zero else 0)
        for cells in self._floating:
            excess = gradient[:, cells].sum(axis=1, keepdims=True) - gradient[:, :1]
            gradient[:, cells] -= excess / (cells.stop - cells.start)
        direction = np.array([f.solve(g) for f, g in zip(self._factors, gradient, strict=True)])
        direction = levelled(direction, self._floating)
        return direction - direction.mean(axis=0) if self._sums_to_zero else direction


class _Factor:
    """Solves Hx = g for one output, as the module's formula does."""

    def __init__(self, curvature: SchurCurvature, output: int, penalty: Regulariser) -> None:
        layout, products = curvature.design.layout, curvature.outputs[output]
        self._levels, self._core, self._means = curvature.levels, curvature.core, products.means
        self._remaining = curvature.remaining
        sums, core = products.sums, products.core
        diagonal = products.squares + penalty.l2
        floors = _FLOOR * (diagonal + sums[0] * curvature.design.moments.square)
        if self._means is not None and (core_means := curvature.core_means[output]):
            self._pivots = (diagonal + floors)[self._levels]
            self._totals = sums[self._levels]
            # BᵀA⁻¹B is the Gram matrix of the levels' means, under these weights.
            weights = self._totals**2 / self._pivots
            [lost_sums], [lost_squares] = self._means.sums_and_squares(weights[None])
            sums, diagonal = sums - lost_sums, diagonal - lost_squares
            core = core - core_means.gram(weights)
        self._centres = sums * self._remaining * (layout.intercept / (sums[0] + floors[0]))
        diagonal = np.maximum(diagonal - sums * self._centres, penalty.l2) + floors
        diagonal[diagonal == 0] = 1
        # A scale of zero leaves out the constant, in a model that has no intercept.
        self._scales = layout.free[self._core] / np.sqrt(diagonal[self._core])
        self._cholesky = _unit_factor(core, self._scales)
        self._inverses, self._smoothed = self._remaining / diagonal, None
        smoothed = (g.positions for g in layout.keyed if g.smoothing or g.directions)
        if penalty.coupling is not None and any(self._remaining[g].any() for g in smoothed):
            kept = diags_array(self._remaining * 1.0)
            between = kept @ (penalty.coupling - diags_array(penalty.coupling.diagonal())) @ kept
            self._smoothed = splu(csc_array(between + diags_array(diagonal)))

    def solve(self, gradient: Floats) -> Floats:
        if self._means is None:
            return self._solve_complement(gradient)
        alone = gradient[self._levels] / self._pivots
        direction = self._solve_complement(
            gradient - self._means.sums((alone * self._totals)[None])[0]
        )
        [explained] = self._means.scores(direction[None])
        direction[self._levels] = alone - explained * self._totals / self._pivots
        return direction

    def _solve_complement(self, gradient: Floats) -> Floats:
        centred = gradient - gradient[0] * self._centres
        direction: Floats = (
            centred * self._inverses
            if self._smoothed is None
            else self._smoothed.solve(centred) * self._remaining
        )
        scaled = gradient[self._core] * self._scales
        size = np.abs(scaled).max() or 1  # Single precision has a narrow range.
        solved = self._cholesky.solve((scaled / size).astype(self._cholesky.factor.dtype))
        direction[self._core] = solved * (self._scales * size)
        direction[0] -= direction @ self._centres
        return direction


def _unit_factor(matrix: Floats, scales: Floats) -> Cholesky:
    """Factors the matrix with both sides scaled, and with ones on its diagonal."""
    is_single = len(matrix) > _WIDEST_IN_DOUBLE
    scaled = np.empty(matrix.shape, np.float32 if is_single else np.float64)
    np.multiply(matrix, scales[:, None], out=scaled)
    scaled *= scales
    np.fill_diagonal(scaled, 1)
    return Cholesky(scaled, jitter=1e-5 if is_single else 1e-12)


def _is_smoothed_grid(group: TrainingGroup) -> bool:
    return bool(group.smoothing) and sum(isinstance(key, Bins) for key in group.keys) > 1


def _shares(design: Design) -> Floats:
    """Returns the share of rows that have each term, or zero if it may not be in a core.

    The cells of a smoothed group share one figure, so that a core has all of them or none.
    """
    shares = design.moments.shares.clip(min=1e-300)
    for group in design.layout.keyed:
        if group.is_factored:
            shares[group.positions] = 0
        elif group.smoothing:
            shares[group.positions] = shares[group.positions].mean()
    return np.where(design.layout.free, shares, 0)


def _commonest(shares: Floats, most: int) -> Codes:
    """Returns the positions of the constant, and of at most so many terms of the largest shares."""
    is_chosen = shares > (np.partition(shares, -most - 1)[-most - 1] if most < len(shares) else 0)
    is_chosen[0] = True
    return np.flatnonzero(is_chosen)


def _eliminable(design: Design, penalty: Regulariser, outputs: int) -> Codes:
    """Returns the largest category's free cells, less any that the penalty ties others to."""
    layout = design.layout
    plain = [g for g in layout.keyed if g.value is None and not (g.smoothing or g.directions)]
    group = max(plain, key=lambda group: len(group.cells), default=None)
    room = _MOST_NUMBERS / (max(outputs, design.folds) * layout.first_keyed)
    # B would be as large as the product of any two factors that X keeps apart.
    if layout.is_factored or group is None or not _FEWEST_LEVELS <= len(group.cells) <= room:
        return np.zeros(0, np.intp)
    chosen = np.zeros_like(layout.free)
    chosen[group.positions] = layout.free[group.positions]
    if penalty.coupling is not None:
        # Of two cells that are tied, the one with more ties stays behind.
        ties, pairs = np.diff(penalty.coupling.indptr), penalty.coupling.tocoo()
        chosen[pairs.row[(pairs.row != pairs.col) & (ties[pairs.row] >= ties[pairs.col])]] = False
    return np.flatnonzero(chosen)


def _block_products(
    family: Family,
    weighting: RowWeighting,
    coef: Floats,
    levels: Codes,
    core: Codes,
    block: Block,
) -> tuple[tuple[Any, ...], ...]:
    """Returns one block's part of `_Products`, by output, with B as its numeric and keyed sums."""
    curvatures = row_curvatures(family, weighting, coef, block)
    matrix = block.matrix
    in_core, by_level = matrix.select(core), matrix.select(np.append(0, levels)).keyed.T.tocsr()
    # Blocks are summed while others are in flight, so a wide core's products stay sparse.
    gram = in_core.gram if len(core) <= _WIDEST_IN_DOUBLE else in_core.sparse_gram
    products = []
    for weights, sums, squares in zip(
        curvatures, *matrix.sums_and_squares(curvatures), strict=True
    ):
        by_level.data = weights[by_level.indices]
        # With text nothing is eliminated, and each block's keyed columns are pieces of its own.
        keyed = by_level @ matrix.keyed if len(levels) else csr_array((0, 0))
        numeric = by_level @ matrix.numeric.T
        products.append((sums, squares, gram(weights), numeric, keyed))
    return tuple(products)


def _level_means(
    numeric: Floats, keyed: csr_array, penalty: Regulariser, levels: Codes, totals: Floats
) -> Matrix:
    """Returns B over its first column, from the levels' sums of the numeric and keyed terms."""
    first = 1 + numeric.shape[1]
    if penalty.coupling is not None:
        keyed = csr_array(keyed + penalty.coupling[levels][:, first:])
    owners = np.arange(len(levels)).repeat(np.diff(keyed.indptr))
    keyed.data *= (keyed.indices != levels[owners] - first) / totals[owners]
    keyed.eliminate_zeros()
    return Matrix(np.ascontiguousarray(numeric.T / totals), keyed)


def _with_coupling(
    outputs: Sequence[_Products], penalty: Regulariser, core: Codes
) -> tuple[_Products, ...]:
    """Adds DᵀD, which is the same at every strength."""
    if (coupling := penalty.coupling) is None:
        return tuple(outputs)
    ties, diagonal = coupling[core][:, core].tocoo(), coupling.diagonal()
    for products in outputs:
        products.core[ties.row, ties.col] += ties.data
    return tuple(replace(each, squares=each.squares + diagonal) for each in outputs)


def _sampled_cores(
    loss: RowLoss, coef: Floats, core: Codes, sums: Floats, squares: Floats
) -> list[Floats]:
    """Returns each output's core, from exact `sums` and `squares` and sampled correlations.

    Terms overlap differently among the rows where each class is in doubt. So the sample's rows are
    drawn in proportion to their curvature.
    """
    cores = [np.outer(own, own / own[0]) for own in sums]
    if len(core) <= 2:
        return cores
    block = loss.design.sample_block
    draws = _DRAWS + _DRAWS_PER_TERM * len(core) + loss.design.rows // _ROWS_PER_DRAW
    draws = min(draws, _DRAWS + 2 * block.matrix.rows)
    curvatures = row_curvatures(loss.family, loss.weighting, coef, block) + 1e-300
    matrix, marks = block.matrix.select(core), (np.arange(draws) + 0.5) / draws
    deviations = np.sqrt((squares - sums**2 / sums[:, :1]).clip(min=0))
    for products, curvature, deviation in zip(cores, curvatures, deviations, strict=True):
        running = curvature.cumsum()
        rows, counts = np.unique(running.searchsorted(marks * running[-1]), return_counts=True)
        drawn = matrix.take(rows)
        gram = drawn.gram(counts / draws)
        sizes = gram.diagonal().copy()
        gram -= np.outer(gram[0], gram[0])
        seen = np.append(
            np.full(drawn.first_keyed, len(rows)), drawn.counts(np.ones((1, len(rows))))
        )
        variances = gram.diagonal().clip(min=0) + 1e-6 * sizes + 1e-300
        scales = deviation * np.sqrt(_TRUST * seen / (seen + _FEW_DRAWS) / variances)
        products += gram * scales * scales[:, None]
    return cores
