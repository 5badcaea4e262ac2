"""L(θ) = Σᵢ wᵢ ℓ(xᵢθ, yᵢ) / Σᵢ wᵢ, the mean loss, with its gradient and Hessian.

    ∇L = Xᵀ(w · ∂ℓ/∂z) / Σw        ∇²L = Xᵀ diag(w · ∂²ℓ/∂z²) X / Σw

For least squares with equal weights, ∇L is Xᵀ(Xθ − y)/m. `coef` is outputs × terms.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from slopewise.engine.data.blocks import Blocks, U, add
from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.data.target import Targets
from slopewise.engine.families.family import Family
from slopewise.engine.objective.design import Block, Design
from slopewise.engine.objective.penalty import Regulariser

# Standardised terms with a singular value below this are dependent, up to rounding.
DEPENDENT = 1e-12
_SURFACE_ROWS = 2_000
# Up to this many entries of X, a loss over some folds copies their rows, for shorter passes.
_MOST_COPIED = 6_000_000


def plain_loss_and_gradient(
    family: Family, x: Floats, y: Targets, row_weights: Floats, coef: Floats
) -> tuple[float, Floats]:
    """Returns L and ∇L as a textbook does, for x of rows × terms. Each quicker form equals it."""
    losses, slopes = family.loss(coef @ x.T, y)
    total = row_weights.sum()
    return float(losses @ row_weights / total), (slopes * row_weights) @ x / total


class Spectrum(NamedTuple):
    """∇²L = N Vᵀ diag(sizes²) V N, for N = diag(norms) and V = directions."""

    norms: Floats
    sizes: Floats
    directions: Floats
    floor: float
    """Below this share of the largest, a size is only rounding."""

    @classmethod
    def of(cls, hessian: Floats) -> "Spectrum":
        norms = np.sqrt(hessian.diagonal().clip(min=1e-300))
        squares, columns = np.linalg.eigh(hessian / np.outer(norms, norms))
        return cls(norms, np.sqrt(squares.clip(min=0)), columns.T, DEPENDENT**0.5)

    def whitening(self, kept: Mask) -> Floats:
        """Returns W, of terms × kept directions, such that Wᵀ∇²L W = I and WWᵀ inverts ∇²L."""
        whitening: Floats = self.directions[kept].T / self.sizes[kept] / self.norms[:, None]
        return whitening


class MeanLoss(ABC):
    """L over some folds of a design."""

    design: Design
    family: Family

    @property
    def gram_at_hand(self) -> Floats | None:
        """XᵀWX/Σw, where it costs no pass. Then nothing else does, a direct solve included."""
        return None

    @abstractmethod
    def within(self, folds: Mask) -> "MeanLoss": ...

    @abstractmethod
    def value(self, coef: Floats) -> float: ...

    @abstractmethod
    def value_and_gradient(self, coef: Floats) -> tuple[float, Floats]: ...

    def gradient(self, coef: Floats) -> Floats:
        return self.value_and_gradient(coef)[1]

    @abstractmethod
    def values(self, candidates: Floats) -> Floats:
        """Returns L of one output for each row of `candidates`, near enough to draw."""

    @abstractmethod
    def hessian(self, coef: Floats, *, rough: bool = False) -> Floats:
        """Returns ∇²L, over `coef` flattened output by output. A rough one is quicker."""

    @abstractmethod
    def hessian_edges(self, coef: Floats) -> tuple[Floats, Floats]:
        """Returns the Hessian's intercept row and its diagonal, each outputs × terms."""

    @abstractmethod
    def gram_times(self, vector: Floats) -> Floats:
        """Returns XᵀWXv/Σw, for v of 1 × terms."""

    def spectrum(self, coef: Floats, free: Mask) -> Spectrum:
        """Decomposes the expected Hessian, for one output."""
        loss = self.by_rows
        total = loss.reduce(partial(_information, self.family, loss.weighting, coef))
        return Spectrum.of(total[np.ix_(free, free)] / loss.total)

    @property
    def sampled(self) -> "MeanLoss":
        """An approximation of this loss that costs no pass."""
        return self

    @property
    @abstractmethod
    def by_rows(self) -> "RowLoss":
        """The same loss, summed from the rows themselves."""

    def conditioned(self, penalty: Regulariser) -> "MeanLoss":
        """Returns the same loss, in a form that keeps enough digits under this penalty."""
        return self

    def solve_by_qr(self, penalty: Regulariser) -> Floats | None:
        """Returns the minimum of L + R, if `conditioned` had to factor the rows."""
        return None


@dataclass(frozen=True)
class RowWeighting:
    """How much each row counts in the loss: its own weight, times its class's and its fold's."""

    classes: Floats | None = None
    folds: Mask | None = None

    def of(self, block: Block) -> Floats | None:
        row_weights = block.row_weights
        for factors, index in ((self.classes, block.targets), (self.folds, block.folds)):
            if factors is not None:
                factor = factors.astype(np.float64).take(index)
                row_weights = factor if row_weights is None else row_weights * factor
        return row_weights

    def times(self, block: Block, values: Floats) -> Floats:
        """Returns the values, whose last axis is the block's rows, each times its row's weight."""
        row_weights = self.of(block)
        return values if row_weights is None else values * row_weights

    def by_class(self, design: Design) -> Floats:
        """Returns each class's total weight."""
        totals: Floats = design.totals[slice(None) if self.folds is None else self.folds].sum(0)
        return totals if self.classes is None else totals * self.classes


@dataclass(frozen=True)
class RowLoss(MeanLoss):
    """Each call is one pass over the blocks."""

    design: Design
    family: Family
    weighting: RowWeighting
    _by_fold: dict[Hashable, Any] = field(default_factory=dict, compare=False)
    """It is shared with the same loss over other folds."""

    @cached_property
    def total(self) -> float:
        """Σw."""
        return float(self.weighting.by_class(self.design).sum())

    @property
    def by_rows(self) -> "RowLoss":
        return self

    def within(self, folds: Mask) -> "RowLoss":
        return replace(self, weighting=replace(self.weighting, folds=folds))

    def reduce(self, function: Callable[[Block], U]) -> U:
        """Makes one pass, which may leave out rows that have no weight."""
        self.design.passes.count += 1
        return self._blocks.reduce(function)

    def reduce_once(self, key: Hashable, function: Callable[[Block], U]) -> U:
        """Adds up a function of the rows that is the same whenever it has that key.

        Its sums are kept by fold, so the same loss over any other folds needs no pass for them.
        The function must weight rows without regard to their fold.
        """
        folds = self.weighting.folds
        if key not in self._by_fold:
            if folds is None:
                return self.reduce(function)
            self._by_fold.clear()
            self._by_fold[key] = self.design.reduce(partial(_each_fold, function), _merge_folds)
        parts = self._by_fold[key].items()
        total: U = reduce(add, (sums for fold, sums in parts if folds is None or folds[fold]))
        return total

    @cached_property
    def _blocks(self) -> Blocks[Block]:
        design, folds = self.design, self.weighting.folds
        if folds is None or folds.all() or design.rows * design.row_entries > _MOST_COPIED:
            return design.blocks
        return design.blocks.map(partial(Block.within, folds=folds)).keep()

    def value(self, coef: Floats) -> float:
        return self.reduce(partial(_loss, self.family, self.weighting, coef)) / self.total

    def value_and_gradient(self, coef: Floats) -> tuple[float, Floats]:
        work = partial(fused_loss_and_gradient, self.family, self.weighting, coef)
        loss, gradient = self.reduce(work)
        return loss / self.total, gradient / self.total

    def values(self, candidates: Floats) -> Floats:
        block = self.design.sample_block
        block = block.take(np.flatnonzero(self.design.sample.thinning(_SURFACE_ROWS)))
        row_weights, scores = self.weighting.of(block), block.matrix.scores(candidates)
        losses = (self.family.loss(row[None], block.targets)[0] for row in scores)
        return np.array([np.average(by_row, weights=row_weights) for by_row in losses])

    def hessian(self, coef: Floats, *, rough: bool = False) -> Floats:
        if not self.family.couples_outputs:
            work = partial(_separate_hessians, self.family, self.weighting, coef)
            return self.reduce(work) / self.total
        sizes = np.sqrt(np.where(self.design.moments.square > 0, self.design.moments.square, 1))
        precision = np.float32 if rough else np.float64
        work = partial(_couplings, self.family, self.weighting, coef, sizes, precision)
        return _coupled_hessian(self.reduce(work) / self.total, sizes)

    def hessian_edges(self, coef: Floats) -> tuple[Floats, Floats]:
        work = partial(_hessian_edges, self.family, self.weighting, coef)
        sums, squares = self.reduce(work)
        return sums / self.total, squares / self.total

    def gram_times(self, vector: Floats) -> Floats:
        return self.reduce(partial(_gram_times, self.weighting, vector)) / self.total

    @cached_property
    def sampled(self) -> "RowLoss":
        """The same loss over the design's sample, which costs no pass."""
        if self.design.sample.rows == self.design.rows:
            return self
        sampled = RowLoss(self.design.of_sample(self.weighting.folds), self.family, self.weighting)
        return sampled if sampled.total else self


def _each_fold(function: Callable[[Block], U], block: Block) -> dict[int, U]:
    return {fold: function(rows) for fold, rows in block.by_fold()}


def _merge_folds(left: dict[int, U], right: dict[int, U]) -> dict[int, U]:
    return left | right | {fold: add(left[fold], right[fold]) for fold in left if fold in right}


def _loss(family: Family, weighting: RowWeighting, coef: Floats, block: Block) -> float:
    with np.errstate(over="ignore", invalid="ignore"):
        losses, _ = family.loss(block.matrix.scores(coef), block.targets)
        row_weights = weighting.of(block)
        return float(losses.sum() if row_weights is None else losses @ row_weights)


def fused_loss_and_gradient(
    family: Family, weighting: RowWeighting, coef: Floats, block: Block
) -> tuple[float, Floats]:
    """Returns a block's Σwℓ and Xᵀ(w · ∂ℓ/∂z). A tile of X serves both while it is in cache."""
    matrix, row_weights = block.matrix, weighting.of(block)
    numeric = slice(1, matrix.first_keyed)
    cost, gradient = 0.0, np.zeros_like(coef)
    # A run that diverges overflows here; the caller sees that in the cost.
    with np.errstate(over="ignore", invalid="ignore"):
        values = matrix.keyed_scores(coef)
        for rows in matrix.tiles(len(matrix.numeric) + 4 * family.outputs):
            tile = matrix.numeric[:, rows]
            scores = values[:, rows] + coef[:, numeric] @ tile
            losses, slopes = family.loss(scores, block.targets[rows])
            if row_weights is not None:
                losses *= row_weights[rows]
                slopes *= row_weights[rows]
            cost += losses.sum()
            gradient[:, numeric] += slopes @ tile.T
            values[:, rows] = slopes
        gradient[:, 0] = values.sum(axis=1)
        gradient[:, matrix.first_keyed :] = matrix.keyed_sums(values)
    return float(cost), gradient


def row_curvatures(family: Family, weighting: RowWeighting, coef: Floats, block: Block) -> Floats:
    """Returns w · ∂²ℓ/∂z², by output and row."""
    return weighting.times(block, family.curvature(block.matrix.scores(coef), block.targets))


def _separate_hessians(
    family: Family, weighting: RowWeighting, coef: Floats, block: Block
) -> Floats:
    curvatures = row_curvatures(family, weighting, coef, block)
    separate: Floats = block_diag(*map(block.matrix.gram, curvatures))
    return separate


def _information(family: Family, weighting: RowWeighting, coef: Floats, block: Block) -> Floats:
    [expected] = family.information(block.matrix.scores(coef), block.targets)
    return block.matrix.gram(weighting.times(block, expected))


def _couplings(
    family: Family,
    weighting: RowWeighting,
    coef: Floats,
    sizes: Floats,
    precision: type[np.floating],
    block: Block,
) -> Floats:
    """Returns Σ (p ⊗ x)(p ⊗ x)ᵀ, with each term of x divided by its size to keep it in range."""
    matrix, row_weights = block.matrix, weighting.of(block)
    # Smaller probabilities count for nothing, and their products would be slow subnormals.
    factors = family.mean(matrix.scores(coef)).clip(min=np.finfo(precision).tiny ** 0.3)
    scale = 1 if row_weights is None else row_weights.max(initial=0) or 1
    factors = (factors if row_weights is None else factors * np.sqrt(row_weights / scale)).astype(
        precision
    )
    couplings = np.zeros((coef.size, coef.size))
    for rows in matrix.tiles(coef.size):
        terms = (matrix.expand(rows) / sizes[:, None]).astype(precision)
        tile = (factors[:, None, rows] * terms).reshape(coef.size, -1)
        couplings += tile @ tile.T
    return couplings * scale


def _coupled_hessian(couplings: Floats, sizes: Floats) -> Floats:
    """Probabilities sum to 1, so each class's block is the sum of its couplings to the others.

    Formed that way, no digits cancel when a probability is near 1.
    """
    classes = len(couplings) // len(sizes)
    hessian = -couplings.reshape((classes, len(sizes)) * 2) * sizes * sizes[:, None, None]
    for output in range(classes):
        hessian[output, :, output] = 0
        hessian[output, :, output] = -hessian[output].sum(axis=1)
    return hessian.reshape(couplings.shape)


def _hessian_edges(
    family: Family, weighting: RowWeighting, coef: Floats, block: Block
) -> tuple[Floats, Floats]:
    curvatures = row_curvatures(family, weighting, coef, block)
    return block.matrix.sums_and_squares(curvatures)


def _gram_times(weighting: RowWeighting, vector: Floats, block: Block) -> Floats:
    scores = replace(block.matrix, offsets=None).scores(vector)
    return block.matrix.sums(weighting.times(block, scores))
