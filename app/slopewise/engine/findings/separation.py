"""Classes that some terms tell apart perfectly: unpenalised, those weights grow without end."""

from functools import partial

import numpy as np

from slopewise.documents import Finding
from slopewise.engine.cost.objective import Objective
from slopewise.engine.design import Block
from slopewise.engine.findings.wording import columns_at, listed
from slopewise.engine.model import Metrics
from slopewise.engine.table import Codes, Floats

# A direction is flat when it has kept under this share of its curvature at zero weights.
_FLAT = 1e-7


def separation(objective: Objective, weights: Floats, train: Metrics) -> list[Finding]:
    if objective.is_quadratic or not objective.penalty.is_zero:
        return []
    recipe, cells = objective.recipe, _cells_lacking_a_class(objective)
    if len(cells):
        cause = f"A class never occurs where {listed(map(recipe.label, cells[:20]))}"
        columns = columns_at(recipe, cells)
    elif (direction := _endless_direction(objective, weights, train)) is not None:
        sizes = np.abs(direction).max(axis=0) * objective.data.design.moments.variance**0.5
        columns = columns_at(recipe, np.flatnonzero(sizes >= 0.2 * sizes.max()))
        cause = f"A class can be told apart without error by {listed(columns)}"
    else:
        return []
    message = (
        f"{cause}, so with no penalty the best weights are infinite. These stopped at a large "
        'value, and have no p-values. Set `penalty.strength` to "auto", or to a number above 0.'
    )
    return [Finding(code="separation", message=message, columns=columns)]


def _cells_lacking_a_class(objective: Objective) -> Codes:
    design, recipe = objective.data.design, objective.recipe
    if not recipe.keyed:
        return np.zeros(0, np.intp)
    present = np.flatnonzero(design.counts.sum(axis=0))
    counts = design.reduce(partial(_class_counts, present))
    positions = np.flatnonzero(counts.any(axis=0) & ~counts.all(axis=0)) + 1 + len(recipe.numeric)
    return np.array([p for p in positions.tolist() if recipe.owner(p).terms.value is None], np.intp)


def _class_counts(classes: Codes, block: Block) -> Floats:
    return block.matrix.counts((block.targets == classes[:, None]).astype(np.float64))


def _endless_direction(objective: Objective, weights: Floats, train: Metrics) -> Floats | None:
    if train.accuracy == 1 and objective.recipe.parts:
        return weights
    if not objective.is_narrow:
        return None
    free = np.tile(objective.free, len(weights))
    start, end = (objective.data.hessian(w)[np.ix_(free, free)] for w in (0 * weights, weights))
    norms = np.sqrt(start.diagonal().clip(min=1e-300))
    sizes, axes = np.linalg.eigh(start / np.outer(norms, norms))
    # Coordinates in which the curvature at zero is 1, less the directions that never had any.
    whitening = axes[:, sizes > 1e-8] / np.sqrt(sizes[sizes > 1e-8]) / norms[:, None]
    kept, directions = np.linalg.eigh(whitening.T @ end @ whitening)
    if not (kept < _FLAT).any():
        return None
    direction = np.zeros(weights.size)
    direction[free] = np.linalg.norm(whitening @ directions[:, kept < _FLAT], axis=1)
    return direction.reshape(weights.shape)
