"""θ ← θ − α·rule(∇J on a mini-batch): `sgd` and `adam`. One iteration is one epoch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.objective.design import Block
from slopewise.engine.objective.objective import Objective, Point
from slopewise.engine.objective.scaling import Scaler
from slopewise.engine.solvers.gd import stable_rate
from slopewise.engine.solvers.updates import SolverOptions, Update, Updates

# Turns a batch's gradient into the direction to step against.
UpdateRule = Callable[[Floats], Floats]

_BATCHES_PER_EPOCH = 32
_LARGEST_BATCH = 1_024
# An automatic rate grows gently while epochs help. Noise makes them fail near the optimum, and
# each failure is undone and shrinks the rate: that is its decay.
_GROWTH, _DECAY = 1.1, 0.6


def sgd(objective: Objective, point: Point, options: SolverOptions) -> Updates:
    batches, rate = _mini_batches(objective, options), options.rate
    return batches.epochs(
        point, lambda gradient: gradient, rate or batches.sgd_rate(), rate is None
    )


def adam(objective: Objective, point: Point, options: SolverOptions) -> Updates:
    batches, rate = _mini_batches(objective, options), options.rate
    return batches.epochs(point, _Adam(), rate or batches.adam_rate(), rate is None)


def sgd_rate(objective: Objective, options: SolverOptions) -> float:
    return _mini_batches(objective, options).sgd_rate() / 4


def adam_rate(objective: Objective, options: SolverOptions) -> float:
    return _mini_batches(objective, options).adam_rate() / 4


@dataclass
class _Adam:
    """m̂/√v̂, the debiased running means of the gradient and its square (Kingma and Ba)."""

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
class _MiniBatches:
    objective: Objective
    scaler: Scaler
    size: int
    seed: int

    def sgd_rate(self) -> float:
        """Returns a stable rate for a typical batch, whose curvature is above the whole table's."""
        per_row = self.objective.curvature_scale * self._squares().sum()
        return float(1 / (1 / stable_rate(self.objective, self.scaler) + per_row / self.size))

    def adam_rate(self) -> float:
        """Adam moves each weight by about its rate, so that must suit the units of the scores."""
        return float(
            0.03 * self.objective.score_scale / np.sqrt(self._squares().max(initial=1e-300))
        )

    def _squares(self) -> Floats:
        """Returns the mean square of each scaled feature."""
        moments, scaler = self.objective.design.moments, self.scaler
        squares = (moments.variance + (moments.mean - scaler.shift) ** 2) / scaler.scale**2
        return squares[self.objective.free]

    def epochs(self, point: Point, rule: UpdateRule, rate: float, adaptive: bool) -> Updates:
        """Yields an update per epoch. An adaptive run gives its steadier mean position."""
        objective, scaler = self.objective, self.scaler
        random = np.random.default_rng(self.seed)
        blocks, theta = objective.design.reduce(lambda block: [block]), scaler.theta(point.coef)
        while True:
            total, steps = np.zeros_like(theta), 0
            with np.errstate(over="ignore", invalid="ignore"):
                for batch in self._shuffled(blocks, random):
                    gradient = objective.batch_gradient(batch, scaler.coef(theta))
                    theta = theta - rate * rule(scaler.gradient(gradient) * objective.free)
                    total, steps = total + theta, steps + 1
                reached = objective.at(
                    self._steadied(total / steps) if adaptive else scaler.coef(theta)
                )
            failed = adaptive and not reached.cost <= point.cost
            point = point if failed else reached
            yield Update(point, rate)
            if failed:
                theta = scaler.theta(point.coef)
                rate *= _DECAY if reached.cost < 2 * point.cost else _DECAY**3
            elif adaptive:
                theta, rate = scaler.theta(self._steadied(theta)), rate * _GROWTH

    def _steadied(self, theta: Floats) -> Floats:
        """Levels the groups, which only the faint penalty would do, and noise drowns that."""
        return self.objective.levelled(self.scaler.coef(theta))

    def _shuffled(self, blocks: list[Block], random: np.random.Generator) -> Iterator[Block]:
        batches = [
            (block, rows)
            for block in blocks
            if (count := block.matrix.rows)
            for rows in np.array_split(random.permutation(count), ceil(count / self.size))
        ]
        for index in random.permutation(len(batches)):
            block, rows = batches[index]
            yield block.take(rows)


def _mini_batches(objective: Objective, options: SolverOptions) -> _MiniBatches:
    size = min(max(ceil(objective.design.rows / _BATCHES_PER_EPOCH), 8), _LARGEST_BATCH)
    return _MiniBatches(
        objective, options.scaler, options.settings.batch_size or size, options.seed
    )
