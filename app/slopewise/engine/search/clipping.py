"""Chooses the limits of each linear term, so that outliers neither bend it nor ride on it."""

from dataclasses import replace

import numpy as np

from slopewise.engine.search.fits import Fit
from slopewise.engine.search.inputs import Inputs, Range
from slopewise.engine.steps import Clip
from slopewise.engine.table import Floats

# Log-likelihood by which outliers must bear out a linear term, to be left in it.
_LINEAR_TAIL = 2.0
# Each costs a fit, so only this many numbers, with the furthest outliers, are tried clipped.
_SUSPECTS = 24


def clip_outliers(inputs: Inputs, fit: Fit) -> tuple[Fit, dict[str, Range]]:
    """A number is held within its inliers or, if its outliers follow the line, its whole range."""
    baseline = inputs.baseline
    own = {step.name or step.column for step in baseline.recipe.steps if isinstance(step, Clip)}
    ranges, inliers = {}, {}
    for name in inputs.numbers:
        if name in baseline.positions and name not in own:
            values = inputs.raw(name)
            distinct = np.unique(values[~np.isnan(values)])
            ranges[name], inliers[name] = _extent(distinct), _extent(_inliers(distinct))
    suspects = [name for name in ranges if inliers[name] != ranges[name]]
    suspects.sort(key=lambda name: inliers[name].span / ranges[name].span)
    for name in suspects[:_SUSPECTS]:
        trial = baseline.with_number(fit, name, inputs.term(name, inliers[name]))
        if (saving := fit.cost - trial.cost) > -_LINEAR_TAIL:
            fit, ranges[name] = trial, replace(inliers[name], saving=saving)
    return baseline.settled(fit) if suspects else fit, ranges


def _extent(ordered: Floats) -> Range:
    return Range(float(ordered[0]), float(ordered[-1]))


def _inliers(distinct: Floats) -> Floats:
    """No further from the middle 90% than it is wide.

    Repeats count once, or a column that is nearly all zeros would have no other inlier.
    """
    tail = len(distinct) // 20
    low, high = distinct[tail], distinct[-1 - tail]
    near = (distinct >= low - (high - low)) & (distinct <= high + (high - low))
    return np.compress(near, distinct)
