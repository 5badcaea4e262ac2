"""Counts the training rows behind each knot and each rule, which no one group's cells do."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from slopewise.engine.data.distribution import cell_sums
from slopewise.engine.data.rows import Batch, Rows
from slopewise.engine.data.table import Floats
from slopewise.engine.fitting.assembly import outcomes_of
from slopewise.engine.model import Model
from slopewise.engine.objective.design import Design
from slopewise.engine.printout.effects import Printout
from slopewise.engine.printout.lines import Part, RulePart
from slopewise.engine.terms.expressions import Expression, values_of


def with_line_outcomes(model: Model, design: Design, rows: Rows) -> Model:
    """It takes one pass, unless the design's sample already holds every row."""
    effects = [effect for effect in Printout(model).effects if effect.tallied]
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


def _sums(parts: Sequence[Part], offset: Expression | None, batch: Batch) -> Floats:
    """Returns 3 × lines: the rows, their weighted targets and their weighted exposures."""
    ones = np.ones(batch.rows)
    row_weights = ones if batch.row_weights is None else batch.row_weights
    exposures = ones if offset is None else np.exp(values_of(offset, batch.frame))
    values = np.array([ones, row_weights * batch.targets, row_weights * exposures])
    sums = []
    for part in parts:
        if isinstance(part, RulePart):
            sums.append(values @ (values_of(part.value, batch.frame) > 0)[:, None])
        else:
            lines, _ = part.locate(batch.frame)
            sums.append(cell_sums(lines.clip(max=part.size), values, part.size + 1)[:, :-1])
    return np.hstack(sums)
