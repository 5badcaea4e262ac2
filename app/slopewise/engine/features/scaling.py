"""The scaled features on which the objective is stated.

The design matrix holds numbers centred but not scaled. Scaling is a change of coordinates between
its weights w and the θ of the objective, so no row is ever rewritten for it.
"""

from dataclasses import dataclass

import numpy as np

from slopewise.engine.features.facts import Summary
from slopewise.engine.features.recipe import Recipe
from slopewise.engine.spec import Scaling
from slopewise.engine.table import Floats


@dataclass(frozen=True)
class Basis:
    """A scaled feature is (stored term − shift) / scale."""

    shift: Floats
    scale: Floats

    def weights(self, theta: Floats) -> Floats:
        weights = theta / self.scale
        weights[:, 0] -= weights @ self.shift
        return weights

    def theta(self, weights: Floats) -> Floats:
        theta = weights * self.scale
        theta[:, 0] += weights @ self.shift
        return theta

    def gradient(self, by_weights: Floats) -> Floats:
        """A gradient by the weights, restated by θ."""
        by_theta: Floats = (by_weights - by_weights[:, :1] * self.shift) / self.scale
        return by_theta


def scaled_basis(recipe: Recipe, mean: Floats, square: Floats, scaling: Scaling) -> Basis:
    """`mean` and `square` are the moments of the stored terms."""
    shift, scale = np.zeros(recipe.width), np.ones(recipe.width)
    for part in recipe.parts:
        if part.summary is None:
            continue
        # Over a slope's cells, the sums are those of the number itself.
        offset = mean[part.positions].sum()
        deviation = np.sqrt(max(square[part.positions].sum() - offset**2, 0))
        origin, unit = origin_and_unit(part.summary, deviation, scaling)
        constant = part.summary.is_constant and scaling != "maxabs"
        scale[part.positions] = 1 if constant or not unit else unit
        if recipe.intercept and not part.terms.keys:
            shift[part.start] = offset if origin is None else origin - part.terms.center
    return Basis(shift, scale)


def origin_and_unit(
    summary: Summary, deviation: float, scaling: Scaling
) -> tuple[float | None, float]:
    """The value that scales to 0 (None for the mean), and the distance that scales to 1."""
    match scaling:
        case "standard":
            return None, deviation
        case "minmax":
            return summary.min, summary.max - summary.min
        case "maxabs":
            return 0, max(-summary.min, summary.max)
        case "mean":
            return None, summary.max - summary.min
        case "none":
            return 0, 1
