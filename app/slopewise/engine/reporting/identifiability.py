"""Weights that the rows do not determine: collinear terms, and perfectly separated classes."""

from functools import partial

import numpy as np

from slopewise.documents import Finding
from slopewise.engine.data.table import Codes, Floats, Mask
from slopewise.engine.families.classification import Classification
from slopewise.engine.families.metrics import Metrics
from slopewise.engine.objective.design import Block
from slopewise.engine.objective.hessian import among
from slopewise.engine.objective.loss import Spectrum
from slopewise.engine.objective.objective import NARROW, Objective
from slopewise.engine.terms.expressions import Indicator, Product, Ramp
from slopewise.wording import listed

# Eigenvalues of the terms' correlations. A penalty copes with all but an exact restatement; without
# one, a restatement rounded to a few decimals already makes the weights meaningless.
_EXACT, _NEARLY = 1e-11, 1e-6
# A direction is flat when it has kept under this share of its curvature at zero weights.
_FLAT = 1e-7


def collinear(objective: Objective, aliased: Mask | None) -> list[Finding]:
    """Reports terms that restate one another. `aliased` marks any that inference found so."""
    layout, rows = objective.layout, objective.design.rows
    unpenalised, count = objective.penalty.is_zero, int(layout.free.sum())
    if unpenalised and count > rows:
        message = (
            f"There are more weights ({count:,}) than rows ({rows:,}), so many sets of weights "
            'fit exactly and there is no unique answer. Set `penalty.strength` to "auto".'
        )
        columns = layout.columns_at([group.start for group in layout.groups])
        return [Finding(code="collinear", message=message, columns=columns)]
    positions = set(_dependent(objective).tolist())
    if aliased is not None:
        positions |= set(np.flatnonzero(aliased & (objective.design.moments.shares > 0)))
    if not (columns := layout.columns_at(sorted(positions))):
        return []
    message = (
        f"The terms of {listed(columns)} restate one another, so their separate weights mean "
        "little; predictions are unaffected. Exclude one of the columns"
        + (', or set `penalty.strength` to "auto".' if unpenalised else ".")
    )
    return [Finding(code="collinear", message=message, columns=columns)]


def _dependent(objective: Objective) -> Codes:
    """Returns the positions of collinear terms. Products and rules are meant to be much alike."""
    layout, design = objective.layout, objective.design
    with_keyed = objective.penalty.is_zero and layout.width <= NARROW
    chosen = np.zeros_like(layout.free)
    for group in layout.groups if with_keyed else layout.numeric:
        chosen[group.positions] = not isinstance(group.value, Product | Ramp | Indicator)
    positions = np.flatnonzero(chosen & layout.free)
    if not 1 < len(positions) <= NARROW or design.sample.rows < len(positions) + 3:
        return np.zeros(0, np.intp)
    products = _products(objective, positions, with_keyed)
    varying = products.diagonal() > 0
    spectrum = Spectrum.of(among(products, varying))
    flat = spectrum.sizes**2 < (_NEARLY if objective.penalty.is_zero else _EXACT)
    dependent: Codes = positions[varying][np.linalg.norm(spectrum.directions[flat], axis=0) > 0.01]
    return dependent


def _products(objective: Objective, positions: Codes, with_keyed: bool) -> Floats:
    """Returns those terms' centred XᵀX: over every row if they are at hand, or if levels count."""
    design, gram = objective.design, objective.loss.gram_at_hand
    if gram is None:
        gram = design.reduce(_gram) if with_keyed else design.numeric_gram
    products: Floats = gram[np.ix_(positions, positions)]
    means = gram[0, positions] * objective.layout.intercept
    centred: Floats = products - np.outer(means, means / gram[0, 0])
    # What is left of a term that does not vary in these rows is only rounding.
    varying: Floats = centred * (centred.diagonal() > 1e-9 * products.diagonal())
    return varying


def _gram(block: Block) -> Floats:
    return block.matrix.gram(block.row_weights)


def separation(objective: Objective, coef: Floats, train: Metrics) -> list[Finding]:
    if not isinstance(objective.loss.family, Classification) or not objective.penalty.is_zero:
        return []
    layout, cells = objective.layout, _cells_lacking_a_class(objective)
    if len(cells):
        cause = f"A class never occurs where {listed(map(layout.label, cells[:20]))}"
        columns = layout.columns_at(cells)
    elif (direction := _endless_direction(objective, coef, train)) is not None:
        sizes = np.abs(direction).max(axis=0) * objective.design.moments.variance**0.5
        columns = layout.columns_at(np.flatnonzero(sizes >= 0.2 * sizes.max()))
        cause = f"A class can be told apart without error by {listed(columns)}"
    else:
        return []
    message = (
        f"{cause}, so with no penalty the best weights are infinite. These stopped at a large "
        'value, and have no p-values. Set `penalty.strength` to "auto", or to a number above 0.'
    )
    return [Finding(code="separation", message=message, columns=columns)]


def cells_of_zeros(objective: Objective) -> list[Finding]:
    """Reports levels whose targets are all 0, which under a log link have a weight of −∞."""
    layout = objective.layout
    if objective.loss.family.link != "log" or not objective.penalty.is_zero:
        return []
    rows, totals, _ = objective.design.cell_outcomes
    empty = (np.flatnonzero((rows > 0) & (totals == 0)) + layout.first_keyed).tolist()
    if not (cells := [cell for cell in empty if layout.owner(cell).value is None]):
        return []
    message = (
        f"The target is always 0 where {listed(map(layout.label, cells[:20]))}, so with no penalty "
        'those rows are predicted to have no risk at all. Set `penalty.strength` to "auto", or '
        "merge each into another level."
    )
    return [Finding(code="separation", message=message, columns=layout.columns_at(cells))]


def _cells_lacking_a_class(objective: Objective) -> Codes:
    design, layout = objective.design, objective.layout
    if not layout.keyed:
        return np.zeros(0, np.intp)
    present = np.flatnonzero(design.counts.sum(axis=0))
    counts = design.reduce(partial(_class_counts, present))
    positions = np.flatnonzero(counts.any(axis=0) & ~counts.all(axis=0)) + layout.first_keyed
    return np.array([p for p in positions.tolist() if layout.owner(p).value is None], np.intp)


def _class_counts(classes: Codes, block: Block) -> Floats:
    return block.matrix.counts((block.targets == classes[:, None]).astype(np.float64))


def _endless_direction(objective: Objective, coef: Floats, train: Metrics) -> Floats | None:
    if train.accuracy == 1 and objective.layout.groups:
        return coef
    if not objective.is_narrow:
        return None
    free = np.tile(objective.free, len(coef))
    start, end = (objective.loss.hessian(w)[np.ix_(free, free)] for w in (0 * coef, coef))
    spectrum = Spectrum.of(start)
    # Coordinates in which the curvature at zero is 1, less the directions that never had any.
    whitening = spectrum.whitening(spectrum.sizes > 1e-4)
    kept, directions = np.linalg.eigh(whitening.T @ end @ whitening)
    if not (kept < _FLAT).any():
        return None
    direction = np.zeros(coef.size)
    direction[free] = np.linalg.norm(whitening @ directions[:, kept < _FLAT], axis=1)
    return direction.reshape(coef.shape)
