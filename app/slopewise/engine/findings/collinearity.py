"""Terms that restate one another, so that the rows cannot say which deserves the weight."""

import numpy as np

from slopewise.documents import Finding
from slopewise.engine.cost.objective import NARROW, Objective
from slopewise.engine.cost.squares import SquaresLoss
from slopewise.engine.design import Block
from slopewise.engine.expressions import Product
from slopewise.engine.findings.wording import columns_at, listed
from slopewise.engine.table import Codes, Floats, Mask

# Eigenvalues of the terms' correlations. A penalty copes with all but an exact restatement; without
# one, a restatement rounded to a few decimals already makes the weights meaningless.
_EXACT, _NEARLY = 1e-11, 1e-6


def collinear(objective: Objective, aliased: Mask | None) -> list[Finding]:
    """`aliased` marks the weights that inference found undetermined, if it ran."""
    recipe, rows = objective.recipe, objective.data.design.rows
    unpenalised, weights = objective.penalty.is_zero, int(recipe.free.sum())
    if unpenalised and weights > rows:
        message = (
            f"There are more weights ({weights:,}) than rows ({rows:,}), so many sets of weights "
            'fit exactly and there is no unique answer. Set `penalty.strength` to "auto".'
        )
        columns = columns_at(recipe, [part.start for part in recipe.parts])
        return [Finding(code="collinear", message=message, columns=columns)]
    positions = set(_dependent(objective).tolist())
    if aliased is not None:
        positions |= set(np.flatnonzero(aliased & (objective.data.design.moments.shares > 0)))
    if not (columns := columns_at(recipe, sorted(positions))):
        return []
    message = (
        f"The terms of {listed(columns)} restate one another, so their separate weights mean "
        "little; predictions are unaffected. Exclude one of the columns"
        + (', or set `penalty.strength` to "auto".' if unpenalised else ".")
    )
    return [Finding(code="collinear", message=message, columns=columns)]


def _dependent(objective: Objective) -> Codes:
    """Products are passed over: powers of one number are meant to be much alike."""
    recipe, design = objective.recipe, objective.data.design
    with_keyed = objective.penalty.is_zero and recipe.width <= NARROW
    chosen = np.zeros_like(recipe.free)
    for part in recipe.parts if with_keyed else recipe.numeric:
        chosen[part.positions] = not isinstance(part.terms.value, Product)
    positions = np.flatnonzero(chosen & recipe.free)
    if not 1 < len(positions) <= NARROW or design.sample.rows < len(positions) + 3:
        return np.zeros(0, np.intp)
    products = _products(objective, positions, with_keyed)
    varying = products.diagonal() > 0
    norms = np.sqrt(products.diagonal()[varying])
    sizes, directions = np.linalg.eigh(products[np.ix_(varying, varying)] / np.outer(norms, norms))
    flat = directions[:, sizes < (_NEARLY if objective.penalty.is_zero else _EXACT)]
    dependent: Codes = positions[varying][np.linalg.norm(flat, axis=1) > 0.01]
    return dependent


def _products(objective: Objective, positions: Codes, with_keyed: bool) -> Floats:
    """Of those terms with each other: over every row if they are at hand, or if levels count."""
    data = objective.data
    if isinstance(data, SquaresLoss):
        gram = data.gram
    else:
        gram = data.design.reduce(_gram) if with_keyed else data.design.numeric_gram
    products: Floats = gram[np.ix_(positions, positions)]
    means = gram[0, positions] * objective.recipe.intercept
    centred: Floats = products - np.outer(means, means / gram[0, 0])
    # What is left of a term that does not vary in these rows is only rounding.
    varying: Floats = centred * (centred.diagonal() > 1e-9 * products.diagonal())
    return varying


def _gram(block: Block) -> Floats:
    return block.matrix.gram(block.weights)
