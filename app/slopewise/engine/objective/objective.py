"""J(θ) = L(θ) + R(θ): a mean loss plus a penalty. It is all that a solver is given."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.objective.design import Block, Design
from slopewise.engine.objective.hessian import DenseHessian
from slopewise.engine.objective.loss import MeanLoss, fused_loss_and_gradient
from slopewise.engine.objective.penalty import Regulariser, levelled
from slopewise.engine.objective.preconditioners import Curvature, DenseCurvature
from slopewise.engine.objective.scaling import Scaler
from slopewise.engine.objective.schur import SchurCurvature
from slopewise.engine.terms.layout import Layout

# Up to this many coefficients, a full matrix of second derivatives is cheap to form and factor.
NARROW = 1_500
# It is the quickest preconditioner too, if there are so few cells that it is mostly numbers. For
# coupled classes it costs the square of their number, and serves up to so many weights instead.
_FEW_CELLS, _MOST_COUPLED = 100, 700
# After this many steps, the sample's Hessian has proved a poor guide, and every row is measured.
_SAMPLED_STEPS = 24


@dataclass(frozen=True)
class Point:
    coef: Floats
    """Outputs × terms."""
    cost: float
    gradient: Floats
    """Of the smooth part of J."""
    subgradient: Floats
    """The shortest one of the whole of J. It is zero at the optimum."""
    optimality: float
    """The size of `subgradient`, free of the units of the features and the target."""
    loss: tuple[float, Floats]
    """L and ∇L, which do not depend on the penalty."""


@dataclass(frozen=True)
class Objective:
    loss: MeanLoss
    penalty: Regulariser

    @property
    def design(self) -> Design:
        return self.loss.design

    @property
    def layout(self) -> Layout:
        return self.design.layout

    @property
    def free(self) -> Mask:
        return self.layout.free

    @property
    def outputs(self) -> int:
        return self.loss.family.outputs

    @property
    def is_quadratic(self) -> bool:
        """Whether the Hessian is the same everywhere."""
        return self.loss.family.is_quadratic

    @property
    def is_narrow(self) -> bool:
        return self.outputs * self.layout.width <= NARROW

    @property
    def has_direct_solve(self) -> bool:
        return self.loss.gram_at_hand is not None

    @property
    def curvature_scale(self) -> float:
        """Of one row's loss, by its score."""
        return self.loss.family.curvature_scale(self.design.target_mean)

    @property
    def score_scale(self) -> float:
        """How far a score may have to move from zero."""
        design = self.design
        return self.loss.family.score_scale(design.target_mean**2 + design.target_variance)

    def within(self, folds: Mask) -> "Objective":
        return replace(self, loss=self.loss.within(folds))

    def sampled(self) -> "Objective":
        return replace(self, loss=self.loss.sampled)

    def zeros(self) -> Floats:
        return np.zeros((self.outputs, self.layout.width))

    def start(self) -> Floats:
        """Returns the weights at which a search for the optimum should begin."""
        family = self.loss.family
        return self.design.constant_fit(family) if family.starts_at_constant else self.zeros()

    def at(self, coef: Floats, known: tuple[float, Floats] | None = None) -> Point:
        """Evaluates J. That takes no pass over the rows if L and ∇L are `known`."""
        loss, gradient = known = known or self.loss.value_and_gradient(coef)
        with np.errstate(over="ignore", invalid="ignore"):
            cost = loss + float(self.penalty.values(coef).sum())
            gradient = (gradient + self.penalty.gradient(coef)) * self.free
            subgradient = self.penalty.subgradient(coef, gradient)
            # For least squares this ratio is the residuals' correlation with the features.
            size = np.linalg.norm(self._standard.gradient(subgradient) * self.free)
            mean, variance = self.design.target_mean, self.design.target_variance
            optimality = size / self.loss.family.slope_scale(cost, mean, variance)
        return Point(coef, cost, gradient, subgradient, float(optimality), known)

    def batch_gradient(self, batch: Block, coef: Floats) -> Floats:
        """Returns an unbiased estimate of the smooth part's gradient, from some of the rows."""
        loss = self.loss.by_rows
        _, total = fused_loss_and_gradient(loss.family, loss.weighting, coef, batch)
        expected_weight = loss.total * batch.matrix.rows / self.design.rows
        return total / expected_weight + self.penalty.gradient(coef)

    def prox(self, theta: Floats, rate: float, scaler: Scaler) -> Floats:
        """Returns the proximal step of the penalty, on scaled features."""
        return self.penalty.prox(theta, rate, scaler.scale)

    def hessian(self, coef: Floats) -> DenseHessian:
        """Returns the whole Hessian of the smooth part of J, over every row."""
        return DenseCurvature.of(self.loss, coef, sampled=False, rough=False).factored(self.penalty)

    def curvature(self, coef: Floats, steps: int = 0) -> Curvature:
        """Measures what is worth its cost, to a descent that has already taken so many steps."""
        penalty, layout = self.penalty, self.layout
        is_quick = layout.width - len(layout.numeric) <= _FEW_CELLS
        is_quick = coef.size <= _MOST_COUPLED if self.loss.family.couples_outputs else is_quick
        # An active set needs the whole Hessian, and so do weights that no penalty holds.
        is_needed = penalty.is_zero or not penalty.is_smooth
        suits = self.is_narrow and (is_quick or is_needed) and not layout.is_factored
        if suits or self.has_direct_solve:
            sampled = steps < _SAMPLED_STEPS
            rough = sampled and not penalty.is_zero
            return DenseCurvature.of(self.loss, coef, sampled=sampled, rough=rough)
        return SchurCurvature.of(self.loss, penalty, coef, steps)

    def solve_directly(self, point: Point) -> Point:
        """Solves the normal equations, θ = (XᵀWX + ∇²R)⁻¹XᵀWy, or uses an active set under L1."""
        if (coef := self.loss.solve_by_qr(self.penalty)) is not None:
            return self.at(coef)
        hessian = self.hessian(point.coef)
        # Iterative refinement: later rounds remove what rounding and the factor's jitter left.
        for _ in range(3):
            point = self.at(self.penalty.newton_target(hessian, point.gradient, point.coef))
        return point

    def levelled(self, coef: Floats) -> Floats:
        return levelled(coef, self.penalty.floating_groups(self.layout))

    def balanced(self, coef: Floats) -> Floats:
        """Sets what all outputs share to zero, where neither loss nor penalty settles it."""
        if not self.loss.family.couples_outputs:
            return coef
        unsettled = ~self.penalty.nonsmooth & (self.penalty.diagonal == 0)
        balanced: Floats = coef - coef.mean(axis=0) * unsettled
        return balanced

    @cached_property
    def _standard(self) -> Scaler:
        """Coordinates in which each coefficient alone has about unit curvature."""
        moments = self.design.moments
        shift = moments.mean * self.layout.intercept
        shift[0] = 0
        spread = moments.square - shift**2 + self.penalty.diagonal / self.curvature_scale
        return Scaler(shift, np.sqrt(np.where(spread > 0, spread, 1)))
