"""A table that the search has judged, and which tables may follow it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from slopewise.engine.search.evidence import Prior
from slopewise.engine.search.grids import Grid
from slopewise.engine.search.shapes import Shape, Variable


@dataclass(frozen=True)
class Find:
    shape: Shape
    grid: Grid
    prior: Prior
    evidence: float


def binned_variables(finds: Iterable[Find]) -> set[Variable]:
    """Those with a curve of their own."""
    return {find.shape.variables[0] for find in finds if find.shape.order == 1}


def is_usable(shape: Shape, binned: Collection[Variable]) -> bool:
    """Only a number can be binned. A ratio is crossed once its bins have replaced its term."""
    if len(shape.variables) == 1:
        return shape.slope is None and shape.variables[0].is_divisible
    return all(variable in binned for variable in shape.variables if variable.ratio_of)
