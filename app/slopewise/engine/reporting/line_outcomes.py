"""What the printout says of training that no one group knows.

That is the rows behind each knot and each rule, the standard error at each knot, and where the
rows lie on a map of two numbers.
"""

from collections.abc import Sequence
from functools import partial
from math import hypot

import numpy as np

from slopewise.engine.data.distribution import cell_sums
from slopewise.engine.data.rows import Batch, Rows
from slopewise.engine.data.table import Floats, Frame
from slopewise.engine.model import Model, RowMap
from slopewise.engine.objective.design import Design, row_outcomes
from slopewise.engine.printout.curves import CurvePart
from slopewise.engine.printout.effects import PrintedEffect, Printout
from slopewise.engine.printout.lines import Part, RulePart
from slopewise.engine.printout.subjects import number_of
from slopewise.engine.reporting.assembly import groups_of, outcomes_of
from slopewise.engine.reporting.uncertainty import Covariance
from slopewise.engine.terms.exposure import exposures_of
from slopewise.engine.terms.expressions import Expression, values_of

# A map leaves out this share of the rows at each edge, or a few outliers would squash the rest.
_MAP_MARGIN = 0.002


def with_line_outcomes(model: Model, design: Design, rows: Rows) -> Model:
    """Adds the maps and each line's rows, in one pass unless the sample holds every row."""
    printed = Printout(model).effects
    maps = {e.name: where for e in printed if (where := _row_map(e, design.sample.frame))}
    model = model.model_copy(update={"row_maps": maps})
    effects = [effect for effect in printed if effect.tallied]
    if not effects:
        return model
    parts = [part for effect in effects for part in effect.tallied]
    count = partial(_sums, parts, design.layout.offset)
    if design.sample.rows == design.rows:
        sums = count(design.sample)
    else:
        sums = rows.reduce([name for effect in effects for name in effect.columns], count)
    found = iter(outcomes_of(model, sums, design))
    outcomes = {
        effect.name: tuple(next(found) for part in effect.tallied for _ in range(part.size))
        for effect in effects
    }
    return model.model_copy(update={"line_outcomes": outcomes})


def with_curve_errors(model: Model, covariance: Covariance | None) -> Model:
    """Adds the standard error at each knot.

    A knot's weight is aᵀθ for some a, and Cov(θ) = FFᵀ, so its standard error is |aᵀF|. That is the
    length of the line's weights in a model with an output for each column of F.
    """
    if covariance is None or covariance.aliased.any() or not _curves(model):
        return model
    columns = covariance.sigma * covariance.factor.T
    groups = groups_of(covariance.design, columns)
    spread = {"base": columns[:, 0].tolist(), "groups": groups, "exposure_column": None}
    errors = {
        name: tuple(hypot(*curve.line(at).weights) or None for at in range(curve.size))
        for name, curve in _curves(model.model_copy(update=spread)).items()
    }
    return model.model_copy(update={"line_errors": errors})


def _curves(model: Model) -> dict[str, CurvePart]:
    parts = ((effect.name, part) for effect in Printout(model).effects for part in effect.parts)
    return {name: part for name, part in parts if isinstance(part, CurvePart)}


def _row_map(effect: PrintedEffect, sample: Frame) -> RowMap | None:
    if len(effect.subjects) != 2:
        return None
    first, second = (number_of(subject, effect.groups) for subject in effect.subjects)
    if first is None or second is None:
        return None
    points = np.array([values_of(first, sample), values_of(second, sample)])
    points = points[:, np.isfinite(points).all(axis=0)]
    if not points.size:
        return None
    ranges = np.quantile(points, [_MAP_MARGIN, 1 - _MAP_MARGIN], axis=1).T
    if not (np.diff(ranges) > 1e-9 * np.abs(ranges).max(axis=1, keepdims=True)).all():
        return None
    counts, *_ = np.histogram2d(points[0], points[1], RowMap.CELLS, ranges)
    return RowMap.of(ranges.tolist(), counts > 0)


def _sums(parts: Sequence[Part], offset: Expression | None, batch: Batch) -> Floats:
    """Returns 3 × lines: the rows, their weighted targets and their weighted exposures."""
    values, sums = row_outcomes(batch, exposures_of(offset, batch.frame)), []
    for part in parts:
        if isinstance(part, RulePart):
            sums.append(values @ (values_of(part.value, batch.frame) > 0)[:, None])
        else:
            lines, _ = part.locate(batch.frame)
            sums.append(cell_sums(lines.clip(max=part.size), values, part.size + 1)[:, :-1])
    return np.hstack(sums)
