"""Mini-batch descent: `sgd` and `adam`. One iteration is one epoch over the shuffled rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np

from slopewise.engine.cost.objective import Objective, Point
from slopewise.engine.cost.row_loss import RowLoss, cost_and_gradient
from slopewise.engine.design import Block
from slopewise.engine.features.scaling import Basis
from slopewise.engine.solvers.gd import stable_rate
from slopewise.engine.solvers.updates import Update, Updates
from slopewise.engine.table import Floats

# Turns a batch's gradient into the direction to step against.
Rule = Callable[[Floats], Floats]

_BATCHES_PER_EPOCH = 32
_LARGEST_BATCH = 1_024
# An automatic rate grows gently while epochs help. Noise makes them fail near the optimum, and
# each failure is undone and shrinks the rate: that is its decay.
_GROWTH, _DECAY = 1.1, 0.6


@dataclass
class Adam:
    """Kingma and Ba's rule, with their constants."""

    mean: Floats | float = 0
    square: Floats | float = 0
    steps: int = 0

    def __call__(self, gradient: Floats) -> Floats:
        self.steps += 1
        self.mean = 0.9 * self.mean + 0.1 * gradient
        self.square = 0.999 * self.square + 0.001 * gradient**2
        size = np.sqrt(self.square / (1 - 0.999**self.steps))
        direction: Floats = self.mean / (1 - 0.9**self.steps) / np.where(size > 0, size, 1)
        return direction


@dataclass(frozen=True)
class MiniBatches:
    objective: Objective
    basis: Basis
    size: int
    seed: int
    checkpoint: Callable[[], None]

    def sgd(self, point: Point, rate: float | None) -> Updates:
        return self._epochs(point, lambda gradient: gradient, rate or self.sgd_rate(), rate is None)

    def adam(self, point: Point, rate: float | None) -> Updates:
        return self._epochs(point, Adam(), rate or self.adam_rate(), rate is None)

    def sgd_rate(self) -> float:
        """Stable for a typical batch, whose curvature is above the whole table's."""
        per_row = self.objective.data.loss.curvature_bound * self._squares().sum()
        return float(1 / (1 / stable_rate(self.objective, self.basis) + per_row / self.size))

    def adam_rate(self) -> float:
        """Adam moves each weight by about its rate, so that must suit the units of the scores."""
        design = self.objective.data.design
        span = np.hypot(design.target_mean, design.target_variance**0.5)
        unit = span if self.objective.is_quadratic else 1
        return float(0.03 * unit / np.sqrt(self._squares().max(initial=1e-300)))

    def _squares(self) -> Floats:
        """The mean square of each scaled feature."""
        moments, basis = self.objective.data.design.moments, self.basis
        squares = (moments.variance + (moments.mean - basis.shift) ** 2) / basis.scale**2
        return squares[self.objective.free]

    def _epochs(self, point: Point, rule: Rule, rate: float, adaptive: bool) -> Updates:
        """An adaptive run reports each epoch's mean position, which has far less noise in it."""
        objective, basis = self.objective, self.basis
        data, random = objective.data, np.random.default_rng(self.seed)
        assert isinstance(data, RowLoss)
        blocks, theta = data.design.reduce(lambda block: [block]), basis.theta(point.weights)
        while True:
            total, steps = np.zeros_like(theta), 0
            with np.errstate(over="ignore", invalid="ignore"):
                for batch in self._shuffled(blocks, random):
                    theta = theta - rate * rule(self._gradient(data, batch, theta))
                    total, steps = total + theta, steps + 1
                reached = objective.at(
                    self._steadied(total / steps) if adaptive else basis.weights(theta)
                )
            failed = adaptive and not reached.cost <= point.cost
            point = point if failed else reached
            yield Update(point, rate)
            if failed:
                theta = basis.theta(point.weights)
                rate *= _DECAY if reached.cost < 2 * point.cost else _DECAY**3
            elif adaptive:
                theta, rate = basis.theta(self._steadied(theta)), rate * _GROWTH

    def _steadied(self, theta: Floats) -> Floats:
        """Only the faint pull of the penalty would level the groups, and noise drowns that."""
        return self.objective.levelled(self.basis.weights(theta))

    def _shuffled(self, blocks: list[Block], random: np.random.Generator) -> Iterator[Block]:
        batches = [
            (block, rows)
            for block in blocks
            if (count := block.matrix.rows)
            for rows in np.array_split(random.permutation(count), ceil(count / self.size))
        ]
        for index in random.permutation(len(batches)):
            self.checkpoint()
            block, rows = batches[index]
            yield block.take(rows)

    def _gradient(self, data: RowLoss, batch: Block, theta: Floats) -> Floats:
        weights = self.basis.weights(theta)
        _, total = cost_and_gradient(data.loss, data.weighing, weights, batch)
        expected_weight = data.total * batch.matrix.rows / data.design.rows
        gradient = total / expected_weight + self.objective.penalty.evaluate(weights)[1]
        return self.basis.gradient(gradient) * self.objective.free


def default_batch_size(rows: int) -> int:
    return min(max(ceil(rows / _BATCHES_PER_EPOCH), 8), _LARGEST_BATCH)
