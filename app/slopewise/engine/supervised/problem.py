"""A supervised problem, ready to fit: encoded rows, a loss and the shape of the penalty."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.engine.cost.losses import Logistic, Loss, Softmax, Squared
from slopewise.engine.cost.objective import NARROW, MeanLoss, Objective
from slopewise.engine.cost.penalties import PenaltyShape
from slopewise.engine.cost.row_loss import RowLoss, Weighing
from slopewise.engine.cost.squares import SquaresLoss
from slopewise.engine.design import Design
from slopewise.engine.features.scaling import Basis, scaled_basis
from slopewise.engine.metrics import Scoring
from slopewise.engine.plan import STOCHASTIC_METHODS
from slopewise.engine.spec import Spec
from slopewise.engine.table import Floats
from slopewise.engine.target import Target
from slopewise.errors import InvalidInputError

# The most numbers that the folds' sums of products may take together.
_GRAM_SIZE = 25_000_000


@dataclass(frozen=True)
class Goal:
    """What the training rows' targets settle."""

    loss: Loss
    scoring: Scoring
    class_weights: Floats | None

    @classmethod
    def of(cls, spec: Spec, target: Target, totals: Floats, mean: float, rows: int) -> "Goal":
        """`totals` is each class's weight, and `mean` the mean of a numeric target."""
        if not target.classes:
            return cls(Squared(), Scoring((mean,), rows), None)
        if np.count_nonzero(totals) < 2:
            raise InvalidInputError(
                "unusable_target",
                f"The training rows have only one class of {target.column.name!r}. Check the "
                "weights, or hold fewer rows out.",
            )
        shares, weights = tuple(totals / totals.sum()), _class_weights(spec, target, totals)
        if len(totals) > 2:
            together = spec.multiclass == "softmax"
            loss = Softmax(len(totals)) if together else Logistic(tuple(range(len(totals))))
            return cls(loss, Scoring(shares, rows, multiclass=spec.multiclass), weights)
        rarer = int(totals[1] <= totals[0])
        positive = rarer if target.positive is None else target.positive
        return cls(Logistic((positive,)), Scoring(shares, rows, positive, spec.threshold), weights)


def _class_weights(spec: Spec, target: Target, totals: Floats) -> Floats | None:
    if spec.class_weight is None:
        return None
    if spec.class_weight == "balanced":
        balanced: Floats = totals.mean() / np.where(totals > 0, totals, totals.mean())
        return balanced
    weights = np.ones(len(totals))
    for label, weight in spec.class_weight.items():
        weights[target.index(label, "class_weight")] = weight
    return weights


@dataclass(frozen=True)
class Problem:
    spec: Spec
    target: Target
    design: Design

    @cached_property
    def goal(self) -> Goal:
        design = self.design
        totals = design.totals.sum(axis=0)
        return Goal.of(self.spec, self.target, totals, design.target_mean, design.rows)

    @cached_property
    def basis(self) -> Basis:
        recipe, moments = self.design.recipe, self.design.moments
        return scaled_basis(recipe, moments.mean, moments.square, self.spec.features.scaling)

    @cached_property
    def shape(self) -> PenaltyShape:
        return PenaltyShape.of(self.design.recipe, self.basis.scale)

    @cached_property
    def data(self) -> MeanLoss:
        return self.loss_on(self.design)

    def loss_on(self, design: Design) -> MeanLoss:
        width = design.recipe.width
        small = width <= NARROW and design.folds * width**2 <= _GRAM_SIZE
        if isinstance(self.goal.loss, Squared) and (small or self.spec.solver.method == "newton"):
            return SquaresLoss.of(design)
        return self.row_loss(design)

    def row_loss(self, design: Design) -> RowLoss:
        return RowLoss(design, self.goal.loss, Weighing(self.goal.class_weights))

    def objective(self, strength: float, l1_ratio: float) -> Objective:
        """J over all the training rows, in the form that the spec's solver needs."""
        stochastic = self.spec.solver.method in STOCHASTIC_METHODS
        data = self.row_loss(self.design) if stochastic else self.data
        return Objective(data, self.shape.at(strength, l1_ratio))
