"""J: a mean loss plus a penalty. This is all that a solver sees."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.engine.cost.losses import Squared
from slopewise.engine.cost.penalties import Penalty, shrink
from slopewise.engine.cost.row_loss import RowLoss
from slopewise.engine.cost.squares import SquaresLoss
from slopewise.engine.features.recipe import Recipe
from slopewise.engine.features.scaling import Basis
from slopewise.engine.table import Floats, Mask

MeanLoss = RowLoss | SquaresLoss

# Up to this many weights, a full matrix of second derivatives is cheap to form and factor.
NARROW = 1_500


@dataclass(frozen=True)
class Point:
    weights: Floats
    """Outputs × terms."""
    cost: float
    gradient: Floats
    """Of the smooth part of J."""
    steepest: Floats
    """The gradient with L1's pull taken into account. It is zero at the optimum."""
    optimality: float
    """The size of `steepest`, free of the units of the features and the target."""


@dataclass(frozen=True)
class Objective:
    data: MeanLoss
    penalty: Penalty

    @property
    def recipe(self) -> Recipe:
        return self.data.design.recipe

    @property
    def free(self) -> Mask:
        return self.recipe.free

    @property
    def is_quadratic(self) -> bool:
        return isinstance(self.data.loss, Squared)

    @property
    def is_narrow(self) -> bool:
        return self.data.loss.outputs * self.recipe.width <= NARROW

    @cached_property
    def floating_groups(self) -> list[slice]:
        """Groups whose common level the intercept could take over with no change in any score.

        Under a smooth penalty it does, so at the optimum each one's weights sum to zero.
        """
        if self.penalty.has_l1 or not self.recipe.intercept:
            return []
        keyed = self.recipe.keyed
        return [p.positions for p in keyed if p.terms.value is None and not p.terms.reference]

    def levelled(self, weights: Floats) -> Floats:
        """The same scores, with each floating group's level moved into the intercept."""
        weights = weights.copy()
        for cells in self.floating_groups:
            level = weights[:, cells].mean(axis=1, keepdims=True)
            weights[:, cells] -= level
            weights[:, :1] += level
        return weights

    def zeros(self) -> Floats:
        return np.zeros((self.data.loss.outputs, self.recipe.width))

    def at(self, weights: Floats) -> Point:
        loss, gradient = self.data.evaluate(weights)
        with np.errstate(over="ignore", invalid="ignore"):
            penalty, pull = self.penalty.evaluate(weights)
            cost, gradient = loss + penalty, (gradient + pull) * self.free
            steepest = gradient
            if self.penalty.has_l1:
                l1 = self.penalty.l1
                steepest = np.where(weights, gradient + l1 * np.sign(weights), shrink(gradient, l1))
            # For least squares this ratio is the residuals' correlation with the features.
            size = np.linalg.norm(self._standard.gradient(steepest) * self.free)
            optimality = size / np.sqrt(2 * max(cost, self._negligible_cost))
        return Point(weights, cost, gradient, steepest, float(optimality))

    @cached_property
    def _standard(self) -> Basis:
        """Coordinates in which each weight alone has about unit curvature."""
        moments = self.data.design.moments
        shift = moments.mean * self.recipe.intercept
        shift[0] = 0
        spread = moments.square - shift**2 + self.penalty.diagonal / self.data.loss.curvature_bound
        return Basis(shift, np.sqrt(np.where(spread > 0, spread, 1)))

    @cached_property
    def _negligible_cost(self) -> float:
        return 1e-6 * ((self.data.design.target_variance or 1) if self.is_quadratic else 1)
