"""Columns that give the target away, and so will probably not be known at prediction time."""

from collections.abc import Sequence

import numpy as np

from slopewise.documents import Finding
from slopewise.engine.findings.wording import listed
from slopewise.engine.rows import Batch
from slopewise.engine.solvers.curvature import Cholesky
from slopewise.engine.table import Column, Floats
from slopewise.engine.target import Target

_ROWS = 3_000
_FEWEST_ROWS = 20
# Shares of the target's variance left unexplained: by a column that restates it, and by a formula.
_RESTATED, _EXACT = 1e-4, 1e-7
_FORMULA_COLUMNS = 400
# Fewer levels than this can be in the target's order just by having a strong effect on it.
_FEWEST_STEPS = 15


def possible_leakage(
    target: Target, inputs: Sequence[Column], sample: Batch, other_columns: int
) -> list[Finding]:
    """`other_columns` counts the table's columns that could have been inputs."""
    sample = sample.thinned(_ROWS)
    if sample.rows < _FEWEST_ROWS or np.ptp(sample.targets) == 0:
        return []
    names, findings = [column.name for column in inputs], []

    def report(columns: Sequence[str], cause: str) -> None:
        message = (
            f"{listed(columns)} {cause}. If that is only known once {target.column.name!r} is, "
            "the metrics are too good to be true: put it in `features.exclude`."
        )
        findings.append(Finding(code="possible_leakage", message=message, columns=tuple(columns)))

    if target.classes:
        if filled := [name for name in names if _is_filled_for_one_class(sample, name)]:
            report(filled, "is filled in for one class only")
        restating = [x for x in names if x not in filled and _restates_classes(sample, x)]
    else:
        restating = _restating_numbers(sample, inputs)
    # A formula that needs every column of the table is what the user came to find.
    if restating and other_columns > 1:
        report(restating, "restates the target")
    elif not target.classes and 1 < len(parts := _formula(sample, inputs)) < other_columns:
        report(parts, "add up to the target")
    return findings


def _is_filled_for_one_class(sample: Batch, name: str) -> bool:
    classes = sample.targets[~sample.frame.is_missing(name)]
    if not 0 < len(classes) < sample.rows or classes.min() != classes.max():
        return False
    chance = np.mean(sample.targets == classes[0]) ** len(classes)
    return bool(chance < 1e-6)


def _restates_classes(sample: Batch, name: str) -> bool:
    """Whether a few of the column's values, or ranges of them, name the class all but always."""
    present = ~sample.frame.is_missing(name)
    values, classes = sample.frame.values[name][present], sample.targets[present]
    sizes = np.bincount(classes)
    minority = len(classes) - sizes.max(initial=0)
    if minority < 10 or len(classes) < sample.rows / 2:
        return False
    if name in sample.frame.levels:
        pairs, counts = np.unique(
            values.astype(np.int64) * len(sizes) + classes, return_counts=True
        )
        starts = np.flatnonzero(np.diff(pairs // len(sizes), prepend=-1))
        errors = len(classes) - np.maximum.reduceat(counts, starts).sum()
        return bool(len(starts) <= minority / 3 and errors <= 0.02 * minority)
    # Shuffled first, so that equal values do not keep the order of a table sorted by class.
    order = np.argsort(sample.chances[present])
    in_order = classes[order[np.argsort(values[order], kind="stable")]]
    changes = np.count_nonzero(np.diff(in_order))
    return bool(changes <= np.count_nonzero(sizes) - 1 + 0.02 * minority)


def _restating_numbers(sample: Batch, inputs: Sequence[Column]) -> list[str]:
    left = {column.name: _unexplained(sample, column) for column in inputs}
    if min(left.values(), default=1) >= _RESTATED:
        return []
    # Where the other columns explain most of what remains, this one is only the largest cause.
    _, together = _regress(sample, inputs)
    return [name for name, share in left.items() if share < min(_RESTATED, 2 * together + _EXACT)]


def _unexplained(sample: Batch, column: Column) -> float:
    present = ~sample.frame.is_missing(column.name)
    values, targets = sample.frame.values[column.name][present], sample.targets[present]
    if (
        len(values) < max(_FEWEST_ROWS, sample.rows / 2)
        or not np.ptp(values)
        or not np.ptp(targets)
    ):
        return 1
    if column.is_discrete:
        _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
        residuals = targets - (np.bincount(levels, targets) / counts)[levels]
        return 1 if len(counts) > len(values) / 3 else float(residuals.var() / targets.var())
    likeness = _correlation(values, targets) ** 2
    return 0 if likeness > 0.1 and _follows_in_order(values, targets) else 1 - likeness


def _formula(sample: Batch, inputs: Sequence[Column]) -> list[str]:
    weights, unexplained = _regress(sample, inputs)
    needed = [name for name, weight in weights.items() if abs(weight) > 1e-3]
    return needed if unexplained < _EXACT else []


def _regress(sample: Batch, inputs: Sequence[Column]) -> tuple[dict[str, float], float]:
    """The standardised target on the full numeric columns: weights, and the variance left."""
    frame = sample.frame
    names = [c.name for c in inputs if c.type == "number" and np.ptp(frame.values[c.name]) > 0]
    if not 0 < len(names) <= min(_FORMULA_COLUMNS, sample.rows / 3):
        return {}, 1
    features = np.array([_standardised(frame.values[name]) for name in names])
    targets = _standardised(sample.targets)
    weights = Cholesky(features @ features.T).solve(features @ targets)
    return dict(zip(names, weights.tolist(), strict=True)), float(
        np.var(targets - weights @ features)
    )


def _standardised(values: Floats) -> Floats:
    centred = values - values.mean()
    standardised: Floats = centred / (np.sqrt(centred @ centred / len(values)) or 1)
    return standardised


def _correlation(left: Floats, right: Floats) -> float:
    return float(np.dot(_standardised(left), _standardised(right))) / len(left)


def _follows_in_order(values: Floats, targets: Floats) -> bool:
    """Whether the values only rise, or only fall, with the target: its logarithm, or it rounded."""
    order = np.argsort(targets)
    steps, ties = np.diff(values[order]), np.diff(targets[order]) == 0
    one_way = (steps >= 0).all() or (steps <= 0).all()
    return bool(one_way and not steps[ties].any() and np.count_nonzero(steps) >= _FEWEST_STEPS)
