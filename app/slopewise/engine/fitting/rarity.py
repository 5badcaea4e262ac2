"""Levels and gaps that only a few training rows have. Their weights are shrunk, and they warn."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, vstack

from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.families.classification import Classification
from slopewise.engine.families.family import Family
from slopewise.engine.model import Input
from slopewise.engine.objective.design import Design
from slopewise.engine.objective.matrix import fixed_width_rows
from slopewise.engine.terms.expressions import Bins, Clamp, Levels, Source
from slopewise.engine.terms.groups import TrainingGroup

# The shrinking fades to nothing at the first count. Below the second, a prediction warns.
_FEW_ROWS, _VERY_FEW_ROWS = 30, 15
# In a small table every level has few rows, and none is the exception.
_SHARE = 0.02
# Where most rows are in rare levels, the strength has been chosen to suit them.
_TAIL_SHARE = 0.25
# A rare level is shrunk toward the mean weight of this many of the commonest.
_ANCHORS = 8
# A level's outcomes weaken its prior if they are this many standard errors from the overall mean.
_SURPRISE = 3


def rare_differences(design: Design, family: Family, prior_rows: float) -> csr_array | None:
    """Returns rows of D for ½ k (1 − n/30) (c/m) (θ − θ̄)², for each cell with n < 30 of m rows.

    θ̄ is the mean over the group's commonest cells, k is `prior_rows` and c a row's curvature.
    """
    # A row says less about log-odds than about a number, and a swing in them costs as much.
    is_class = isinstance(family, Classification)
    curvature = 1 if is_class else family.curvature_scale(design.target_mean)
    parts = []
    for group in design.layout.keyed if prior_rows else ():
        rare, shares = _rare(design, group, _FEW_ROWS), design.moments.shares[group.positions]
        # A fixed weight is no coefficient, so it is neither shrunk nor shrunk toward.
        is_fitted = design.layout.fixed[group.positions] == 0
        rare, usual = rare & is_fitted, ~rare & is_fitted
        if group.penalty_factor and usual.any() and 0 < shares[rare].sum() <= _TAIL_SHARE:
            common = np.argsort(-shares * usual, kind="stable")[: min(_ANCHORS, usual.sum())]
            cells = np.column_stack([np.flatnonzero(rare), np.tile(common, (rare.sum(), 1))])
            sizes = prior_rows * curvature * (1 / design.rows - shares[rare] / _FEW_ROWS)
            sizes *= 1 if is_class else _credence(design, group)[rare]
            values = np.outer(np.sqrt(sizes), [1, *(-shares[common] / shares[common].sum())])
            parts.append(fixed_width_rows(cells + group.start, values, design.layout.width))
    return csr_array(vstack(parts)) if parts else None


def _credence(design: Design, group: TrainingGroup) -> Floats:
    """Returns how far each cell's prior is believed, which is less the more its outcomes defy it.

    A few electric cars are unlike all petrol ones, and a normal prior would halve their effect.
    """
    rows, total, at_risk = design.outcomes_by_cell(group)
    gaps = total / at_risk.clip(min=1e-300) * design.exposure_mean - design.target_mean
    # One row alone cannot tell an unusual level from an unusual outcome.
    squares = gaps**2 * (rows - 1).clip(min=0) / (design.target_variance or 1)
    credence: Floats = _SURPRISE**2 / np.maximum(squares, _SURPRISE**2)
    return credence


def with_rare_values(inputs: Sequence[Input], design: Design) -> tuple[Input, ...]:
    described = {column.name: column for column in inputs}
    for group in design.layout.keyed:
        if (rare := _rare(design, group, _VERY_FEW_ROWS)).any():
            [key], [name] = group.keys, group.columns
            codes = [group.cells[cell][0] for cell in np.flatnonzero(rare)]
            members = key.members if isinstance(key, Levels) else []
            levels = tuple(at for code in codes if code < key.size - 1 for at in members[code])
            changes = {"rare_levels": levels, "rarely_missing": key.size - 1 in codes}
            described[name] = described[name].model_copy(update=changes)
    return tuple(described.values())


def _rare(design: Design, group: TrainingGroup, rows: int) -> Mask:
    """Marks the cells with under that many rows, among a column's own levels or missing values."""
    shares = design.moments.shares[group.positions]
    if len(group.keys) != 1 or group.value is not None or len(group.columns) != 1:
        return np.zeros(len(shares), np.bool_)
    rare: Mask = (shares > 0) & (shares < min(_SHARE, (rows - 0.5) / design.rows))
    [key] = group.keys
    if not isinstance(key, Levels):
        is_own = isinstance(key, Bins) and isinstance(key.of, Source | Clamp)
        rare[:-1], rare[-1] = False, rare[-1] and is_own and group.cells[-1][0] == key.size - 1
    return rare
