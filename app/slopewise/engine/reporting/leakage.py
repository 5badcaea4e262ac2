"""Columns that give the target away, and so will probably not be known at prediction time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slopewise.documents import Finding
from slopewise.engine.data.rows import Batch
from slopewise.engine.data.table import Codes, Column, Floats, Frame
from slopewise.engine.data.target import Target
from slopewise.engine.objective.hessian import Cholesky
from slopewise.wording import listed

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
    """Reports such columns. `other_columns` counts all that could have been inputs."""
    sample = sample.thinned(_ROWS)
    if sample.rows < _FEWEST_ROWS or np.ptp(sample.targets) == 0:
        return []
    names, findings = [column.name for column in inputs], []

    def report(columns: Sequence[str], one: str, several: str) -> None:
        cause, them = (one, "it") if len(columns) == 1 else (several, "all of them")
        message = (
            f"{listed(columns)} {cause}. If that is only known once {target.column.name!r} is, "
            f"the metrics are too good to be true: put {them} in `features.exclude`."
        )
        findings.append(Finding(code="possible_leakage", message=message, columns=tuple(columns)))

    if target.classes:
        if filled := [name for name in names if _is_filled_for_one_class(sample, name)]:
            report(filled, "is filled in for one class only", "are filled in for one class only")
        if moved := [x for x in names if x not in filled and _is_nonzero_for_one_class(sample, x)]:
            cause = "one value in every class but one, and seldom in that"
            report(moved, f"has {cause}", f"each have {cause}")
        restating = [x for x in names if x not in filled + moved and _restates_classes(sample, x)]
    else:
        restating = _restating_numbers(sample, inputs)
    # A formula that needs every column of the table is what the user came to find.
    if restating and other_columns > 1:
        report(restating, "restates the target", "each restate the target")
    elif not target.classes and 1 < len(parts := _formula(sample, inputs)) < other_columns:
        report(parts, "adds up to the target", "add up to the target")
    elif not target.classes and 1 < len(parts := _product(sample, inputs)) < other_columns:
        report(parts, "multiplies to the target", "multiply or divide to give the target")
    return findings


def _is_filled_for_one_class(sample: Batch, name: str) -> bool:
    classes = sample.targets[~sample.frame.is_missing(name)]
    if not 0 < len(classes) < sample.rows or classes.min() != classes.max():
        return False
    chance = np.mean(sample.targets == classes[0]) ** len(classes)
    return bool(chance < 1e-6)


def _is_nonzero_for_one_class(sample: Batch, name: str) -> bool:
    """Whether an amount stays at a default, such as 0, unless the outcome has happened."""
    values = sample.frame.values[name]
    if name in sample.frame.levels:
        return False
    for positive in np.unique(sample.targets)[:_FEWEST_STEPS]:
        inside = sample.targets == positive
        others = values[~inside]
        if len(others) >= _FEWEST_ROWS and (others == others[0]).all():
            moved = values[inside][values[inside] != others[0]]
            return len(moved) >= 0.8 * inside.sum() and len(np.unique(moved)) >= 10
    return False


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
    # A few rows are enough to clear nearly every column.
    few = classes[np.argsort(values[: _FEWEST_ROWS * 3])]
    in_runs = int(np.count_nonzero(np.diff(few))) < len(sizes)
    return in_runs and _number_restates_classes(values, classes)


def _number_restates_classes(values: Floats, classes: Codes) -> bool:
    """Whether a number is a code for the class, or is what the classes were cut from.

    The latter runs right up to each border. Classes that merely lie far apart are no leak.
    """
    order = np.argsort(values)
    values, classes = values[order], classes[order]
    borders = np.flatnonzero(np.diff(classes))
    gaps = np.diff(values)[borders]
    if len(borders) >= len(np.unique(classes)) or not gaps.all():
        return False
    spreads = np.array([np.ptp(run) for run in np.split(values, borders + 1)])
    is_code = spreads.min() == 0 or spreads.max() < gaps.min()
    return bool(is_code or gaps.max() * len(values) < 20 * values.std())


def _restating_numbers(sample: Batch, inputs: Sequence[Column]) -> list[str]:
    unexplained = {column.name: _unexplained_by(sample, column) for column in inputs}
    suspects = {
        name: left for name, (left, in_order) in unexplained.items() if left < _RESTATED or in_order
    }
    if not suspects:
        return []
    # Where the other columns explain most of what remains, this one is only the largest cause.
    _, together = _regress(sample, inputs)
    return [name for name, left in suspects.items() if left < 4 * together + _EXACT]


def _unexplained_by(sample: Batch, column: Column) -> tuple[float, bool]:
    """Returns the share of the target's variance left, and whether the column is monotone in it."""
    present = ~sample.frame.is_missing(column.name)
    values, targets = sample.frame.values[column.name][present], sample.targets[present]
    if len(values) < max(_FEWEST_ROWS, sample.rows / 2) or not (np.ptp(values) and np.ptp(targets)):
        return 1, False
    if column.is_discrete:
        _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
        residuals = targets - (np.bincount(levels, targets) / counts)[levels]
        return 1 if len(counts) > len(values) / 3 else float(residuals.var() / targets.var()), False
    explained = (float(np.dot(_standardised(values), _standardised(targets))) / len(values)) ** 2
    return 1 - explained, explained > 0.1 and _follows_in_order(values, targets)


def _formula(sample: Batch, inputs: Sequence[Column]) -> list[str]:
    """Returns the columns of an exact linear formula, or of a sum that only rounding mars."""
    weights, unexplained = _regress(sample, inputs)
    noise = max(1e-3, 10 * (unexplained / sample.rows) ** 0.5)
    needed = [name for name, weight in weights.items() if abs(weight) > noise]
    values, unit = sample.frame.values, sample.targets.std()
    is_sum = all(abs(abs(weights[name]) * unit / values[name].std() - 1) < 0.02 for name in needed)
    return needed if unexplained < (_RESTATED if is_sum else _EXACT) else []


def _product(sample: Batch, inputs: Sequence[Column]) -> list[str]:
    """Returns the columns of an exact product or ratio, which is a sum of logarithms."""
    sample = sample.take(sample.targets > 0)
    values = sample.frame.values
    positive = [c for c in inputs if c.type == "number" and (values[c.name] > 0).all()]
    if sample.rows < _FEWEST_ROWS or not np.ptp(sample.targets):
        return []
    logs = Frame(sample.rows, {column.name: np.log(values[column.name]) for column in positive})
    return _formula(replace(sample, frame=logs, targets=np.log(sample.targets)), positive)


def _regress(sample: Batch, inputs: Sequence[Column]) -> tuple[dict[str, float], float]:
    """Regresses the standardised target on the full numbers. Returns weights and variance left."""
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


def _follows_in_order(values: Floats, targets: Floats) -> bool:
    """Whether the values only rise, or only fall, with the target: its logarithm, or it rounded."""
    order = np.argsort(targets)
    steps, ties = np.diff(values[order]), np.diff(targets[order]) == 0
    one_way = (steps >= 0).all() or (steps <= 0).all()
    return bool(one_way and not steps[ties].any() and np.count_nonzero(steps) >= _FEWEST_STEPS)
