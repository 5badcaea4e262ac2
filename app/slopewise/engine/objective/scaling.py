"""The scaled features on which J is stated.

The design matrix holds numbers centred but not scaled. Scaling is a change of coordinates between
its coefficients and the θ of the textbook, θ = scale · coef, so no row is ever rewritten for it.
"""

from dataclasses import dataclass

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.spec import Scaling
from slopewise.engine.terms.groups import Summary
from slopewise.engine.terms.layout import Layout


@dataclass(frozen=True)
class Scaler:
    """A scaled feature is (stored term − shift) / scale."""

    shift: Floats
    scale: Floats

    def coef(self, theta: Floats) -> Floats:
        coef = theta / self.scale
        coef[:, 0] -= coef @ self.shift
        return coef

    def theta(self, coef: Floats) -> Floats:
        theta = coef * self.scale
        theta[:, 0] += coef @ self.shift
        return theta

    def gradient(self, by_coef: Floats) -> Floats:
        """Restates a gradient by the coefficients as one by θ."""
        by_theta: Floats = (by_coef - by_coef[:, :1] * self.shift) / self.scale
        return by_theta


def fit_scaler(
    layout: Layout, mean: Floats, square: Floats, scaling: Scaling, shares: Floats | None = None
) -> Scaler:
    """Takes the moments of the stored terms. TF-IDF also needs their `shares` of the rows."""
    shift, scale = np.zeros(layout.width), np.ones(layout.width)
    if shares is not None:
        for group in layout.keyed:
            cells = group.positions
            scale[cells] = group.cell_scales(shares[cells], square[cells])
    for group in layout.groups:
        if group.summary is None or not group.is_scaled:
            continue
        # Over a slope's cells, the sums are those of the number itself.
        offset = mean[group.positions].sum()
        deviation = np.sqrt(max(square[group.positions].sum() - offset**2, 0))
        origin, unit = origin_and_unit(group.summary, deviation, scaling)
        constant = group.summary.is_constant and scaling != "maxabs"
        scale[group.positions] = 1 if constant or not unit else unit
        if layout.intercept and group.is_number:
            shift[group.start] = offset if origin is None else origin - group.center
    return Scaler(shift, scale)


def origin_and_unit(
    summary: Summary, deviation: float, scaling: Scaling
) -> tuple[float | None, float]:
    """Returns the value that scales to 0 (None for the mean), and the distance that scales to 1."""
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
