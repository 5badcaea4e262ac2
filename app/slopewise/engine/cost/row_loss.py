"""The mean loss over some rows and its derivatives, each by one pass over the blocks."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from slopewise.engine.blocks import LocalExecutor
from slopewise.engine.cost.losses import Loss, Softmax
from slopewise.engine.design import Block, Design
from slopewise.engine.rows import Passes
from slopewise.engine.table import Floats, Mask


@dataclass(frozen=True)
class Weighing:
    """How much each row counts in the loss: its own weight, times its class's and its fold's."""

    classes: Floats | None = None
    folds: Mask | None = None

    def of(self, block: Block) -> Floats | None:
        weights = block.weights
        for factors, index in ((self.classes, block.targets), (self.folds, block.folds)):
            if factors is not None:
                factor = factors.astype(np.float64).take(index)
                weights = factor if weights is None else weights * factor
        return weights

    def by_class(self, design: Design) -> Floats:
        """Each class's total weight."""
        totals: Floats = design.totals[slice(None) if self.folds is None else self.folds].sum(0)
        return totals if self.classes is None else totals * self.classes


@dataclass(frozen=True)
class RowLoss:
    design: Design
    loss: Loss
    weighing: Weighing

    @cached_property
    def total(self) -> float:
        return float(self.weighing.by_class(self.design).sum())

    def within(self, folds: Mask) -> "RowLoss":
        return replace(self, weighing=replace(self.weighing, folds=folds))

    def cost(self, weights: Floats) -> float:
        return self.design.reduce(partial(_cost, self.loss, self.weighing, weights)) / self.total

    def evaluate(self, weights: Floats) -> tuple[float, Floats]:
        """The mean loss and its gradient."""
        work = partial(cost_and_gradient, self.loss, self.weighing, weights)
        cost, gradient = self.design.reduce(work)
        return cost / self.total, gradient / self.total

    def hessian(self, weights: Floats, *, rough: bool = False) -> Floats:
        """Square, over the weights flattened output by output. A rough one is quicker."""
        if not isinstance(self.loss, Softmax):
            work = partial(_separate_hessians, self.loss, self.weighing, weights)
            return self.design.reduce(work) / self.total
        sizes = np.sqrt(np.where(self.design.moments.square > 0, self.design.moments.square, 1))
        precision = np.float32 if rough else np.float64
        work = partial(_couplings, self.weighing, weights, sizes, precision)
        return _softmax_hessian(self.design.reduce(work) / self.total, sizes)

    def curved_moments(self, weights: Floats) -> tuple[Floats, Floats]:
        """The Hessian's intercept row and its diagonal, for each output."""
        work = partial(_curved_moments, self.loss, self.weighing, weights)
        sums, squares = self.design.reduce(work)
        return sums / self.total, squares / self.total

    def gram_times(self, vector: Floats) -> Floats:
        """The terms' matrix of mean products, times one row of weights."""
        return self.design.reduce(partial(_gram_times, self.weighing, vector)) / self.total

    @cached_property
    def sampled(self) -> "RowLoss":
        """The same loss over the design's sample, which costs no pass."""
        design = self.design
        if design.sample.rows == design.rows:
            return self
        block = design.sample_block
        folds, classes = design.totals.shape
        totals = block.by_fold_and_class(folds, classes, block.row_weights)
        halves = np.array_split(np.arange(block.matrix.rows), 2)
        blocks = LocalExecutor().blocks([block.take(half) for half in halves])
        sampled = replace(
            self, design=replace(design, blocks=blocks, totals=totals, passes=Passes())
        )
        return sampled if sampled.total else self


def _cost(loss: Loss, weighing: Weighing, weights: Floats, block: Block) -> float:
    with np.errstate(over="ignore", invalid="ignore"):
        losses, _ = loss.evaluate(block.matrix.scores(weights), block.targets)
        counted = weighing.of(block)
        return float(losses.sum() if counted is None else losses @ counted)


def cost_and_gradient(
    loss: Loss, weighing: Weighing, weights: Floats, block: Block
) -> tuple[float, Floats]:
    """One block's sums. Each tile of numbers serves both products while it is still in cache."""
    matrix, counted = block.matrix, weighing.of(block)
    numeric = slice(1, matrix.first_keyed)
    cost, gradient = 0.0, np.zeros_like(weights)
    # A run that diverges overflows here; the caller sees that in the cost.
    with np.errstate(over="ignore", invalid="ignore"):
        values = matrix.keyed_scores(weights)
        for rows in matrix.tiles(len(matrix.numeric) + 4 * loss.outputs):
            tile = matrix.numeric[:, rows]
            scores = values[:, rows] + weights[:, numeric] @ tile
            losses, slopes = loss.evaluate(scores, block.targets[rows])
            if counted is not None:
                losses *= counted[rows]
                slopes *= counted[rows]
            cost += losses.sum()
            gradient[:, numeric] += slopes @ tile.T
            values[:, rows] = slopes
        gradient[:, 0] = values.sum(axis=1)
        gradient[:, matrix.first_keyed :] = matrix.keyed_sums(values)
    return float(cost), gradient


def _curvatures(loss: Loss, weighing: Weighing, scores: Floats, block: Block) -> Floats:
    counted, curvatures = weighing.of(block), loss.curvature(scores)
    return curvatures if counted is None else curvatures * counted


def _separate_hessians(loss: Loss, weighing: Weighing, weights: Floats, block: Block) -> Floats:
    curvatures = _curvatures(loss, weighing, block.matrix.scores(weights), block)
    separate: Floats = block_diag(*map(block.matrix.gram, curvatures))
    return separate


def _couplings(
    weighing: Weighing, weights: Floats, sizes: Floats, precision: type[np.floating], block: Block
) -> Floats:
    """Σ (p ⊗ x)(p ⊗ x)ᵀ, with each term of x divided by its size to keep it in range."""
    matrix, counted = block.matrix, weighing.of(block)
    # Smaller probabilities count for nothing, and their products would be slow subnormals.
    factors = softmax(matrix.scores(weights), axis=0).clip(min=np.finfo(precision).tiny ** 0.3)
    scale = 1 if counted is None else counted.max(initial=0) or 1
    factors = (factors if counted is None else factors * np.sqrt(counted / scale)).astype(precision)
    couplings = np.zeros((weights.size, weights.size))
    for rows in matrix.tiles(weights.size):
        terms = (matrix.expand(rows) / sizes[:, None]).astype(precision)
        tile = (factors[:, None, rows] * terms).reshape(weights.size, -1)
        couplings += tile @ tile.T
    return couplings * scale


def _softmax_hessian(couplings: Floats, sizes: Floats) -> Floats:
    """Probabilities sum to 1, so each class's block is the sum of its couplings to the others.

    Formed that way, no digits cancel when a probability is near 1.
    """
    classes = len(couplings) // len(sizes)
    hessian = -couplings.reshape((classes, len(sizes)) * 2) * sizes * sizes[:, None, None]
    for output in range(classes):
        hessian[output, :, output] = 0
        hessian[output, :, output] = -hessian[output].sum(axis=1)
    return hessian.reshape(couplings.shape)


def _curved_moments(
    loss: Loss, weighing: Weighing, weights: Floats, block: Block
) -> tuple[Floats, Floats]:
    curvatures = _curvatures(loss, weighing, block.matrix.scores(weights), block)
    return block.matrix.sums_and_squares(curvatures)


def _gram_times(weighing: Weighing, vector: Floats, block: Block) -> Floats:
    counted, scores = weighing.of(block), block.matrix.scores(vector)
    return block.matrix.sums(scores if counted is None else scores * counted)
