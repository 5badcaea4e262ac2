"""Chooses how far to round off the pinball loss, which depends on the size of the residuals."""

from dataclasses import replace

import numpy as np

from slopewise.engine.families.regression import Quantile
from slopewise.engine.objective.design import Design
from slopewise.engine.objective.loss import RowLoss, RowWeighting
from slopewise.engine.objective.objective import Objective
from slopewise.engine.objective.penalty import PenaltyShape
from slopewise.engine.solvers.auto import preconditioned_descent, settle
from slopewise.engine.spec import Penalty

# Rounds go on until the duality gap is this share of the loss. Each divides the bandwidth by that.
_GAP, _NARROWING = 1.5e-3, 2.5
# A fit that can pass through most rows has no residuals to go by, and gets fewer rounds.
_ROUNDS, _ROUNDS_IF_WIDE = 20, 4
_TOLERANCE, _STEPS = 1e-3, 100


def with_tuned_bandwidth(
    family: Quantile, design: Design, shape: PenaltyShape, penalty: Penalty
) -> Quantile:
    """Fits the sample at ever smaller bandwidths, until rounding costs next to nothing.

    At a fit's optimum, mean(pinball(r) + r · ∂ℓ/∂z) is the duality gap of the exact problem: no
    weights can be better by more.
    """
    block, coef = design.sample_block, None
    row_weights = block.row_weights_or_ones
    is_wide = block.matrix.rows < 2 * design.layout.free.sum()
    faint = 1e-3 * family.curvature_scale(0) / design.rows
    regulariser = (
        shape.at(faint, 0)
        if penalty.strength == "auto"
        else shape.at(penalty.strength, penalty.l1_ratio)
    )
    for _ in range(_ROUNDS_IF_WIDE if is_wide else _ROUNDS):
        objective = Objective(RowLoss(design, family, RowWeighting()).sampled, regulariser)
        point = objective.at(objective.start() if coef is None else coef)
        coef = settle(preconditioned_descent(objective, point), point, _TOLERANCE, _STEPS).coef
        scores = block.matrix.scores(coef)
        residuals, (_, [slopes]) = block.targets - scores[0], family.loss(scores, block.targets)
        loss = np.average(family.pinball(residuals), weights=row_weights)
        gap = loss + np.average(residuals * slopes, weights=row_weights)
        # Wild outliers swell the loss, and must not excuse a poor fit to the other rows.
        typical = max(np.median(np.abs(residuals)), 1e-2 * loss)
        if gap <= _GAP * loss and family.bandwidth <= 0.2 * typical:
            break
        family = replace(family, bandwidth=family.bandwidth / _NARROWING)
    return family
