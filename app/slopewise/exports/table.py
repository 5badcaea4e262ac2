"""A model as a table that a reviewer can sign: a rating table or, with points, a scorecard.

A row's raw score is the base plus the weight of each line that it matches. A line that has a
`times` counts that many times.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import log
from typing import NamedTuple

import polars as pl

from slopewise.engine.data.target import label_text
from slopewise.engine.inspection.weights import Listing, relativity
from slopewise.engine.model import Model
from slopewise.engine.prediction.explain import claim_name
from slopewise.engine.terms.expressions import MISSING_LABEL, Bins
from slopewise.engine.terms.groups import Group
from slopewise.errors import InvalidInputError
from slopewise.exports.python import formula
from slopewise.tables.download import safe_csv

_PER_UNIT, _OTHER = "per unit", "(other)"


@dataclass(frozen=True)
class Points:
    """points = base_points + pdo · log₂(odds / base_odds), for odds against the positive class."""

    pdo: float = 20
    base_points: float = 600
    base_odds: float = 50

    def of(self, weight: float, *, is_base: bool) -> float:
        offset = self.base_points - self.pdo * log(self.base_odds, 2) if is_base else 0.0
        return offset - self.pdo * weight / log(2)


class _Line(NamedTuple):
    effect: str
    level: str | None
    rows: int
    weights: Sequence[float]
    times: str | None = None


def to_table(model: Model, points: Points | None = None) -> str:
    """As CSV. With three classes or more, each line is there once for each."""
    if model.task == "clustering":
        raise _unsupported("A clustering has no weights to list. Read its `centroids`.")
    if any(group.vocabulary for group in model.groups):
        raise _unsupported("A word's weight depends on its text's length. Export it as Python.")
    if points and model.response.link != "logit":
        raise _unsupported("Only two classes have points. Leave out `pdo` and the `base_` options.")
    lines, outputs = list(_lines(model)), len(model.base)
    repeated = [line for line in lines for _ in range(outputs)]
    weights = [float(weight) for line in lines for weight in line.weights]
    columns: dict[str, Sequence[object]] = {
        "effect": [line.effect for line in repeated],
        "level": [line.level for line in repeated],
        "rows": [line.rows for line in repeated],
        "weight": weights,
    }
    if model.response.link == "log":
        columns["relativity"] = list(map(relativity, weights))
    if points:
        columns["points"] = [points.of(w, is_base=not row) for row, w in enumerate(weights)]
    if outputs > 1:
        columns["class"] = list(map(label_text, model.classes or ())) * len(lines)
    if any(line.times for line in lines):
        columns["times"] = [line.times for line in repeated]
    return f"{','.join(columns)}\n{safe_csv(pl.DataFrame(columns)).decode()}"


def _unsupported(detail: str) -> InvalidInputError:
    return InvalidInputError("unsupported_export", detail)


def _lines(model: Model) -> Iterator[_Line]:
    """The exposure has no line: the table gives the rate."""
    base, rows, taken = Listing(model).intercept.weight, model.fit.rows, {"(base)"}
    yield _Line("(base)", None, rows, [*base.values()] if isinstance(base, dict) else [base])
    for group in model.fitted_groups:
        if group.keys:
            yield from _cells(group, claim_name(_name(group), taken), rows)
        elif group.value is not None:
            # The base already holds this term's centre.
            times = formula(group.value)
            yield _Line(group.value_name, _PER_UNIT, rows, group.weights[0], times)


def _name(group: Group) -> str:
    slope = [] if group.value is None else [group.value_name]
    return " × ".join([*slope, *(key.name for key in group.keys)])


def _cells(group: Group, name: str, all_rows: int) -> Iterator[_Line]:
    times, slope = None, []
    if group.value is not None:
        times, slope = formula(group.value), [_PER_UNIT]
        times += f" - {group.center!r}" if group.center else ""
    counts = group.rows or [round(share * all_rows) for share in group.shares]
    for cell, weights, rows in zip(group.cells, group.weights, counts, strict=True):
        labels = [key.label(code) for key, code in zip(group.keys, cell, strict=True)]
        yield _Line(name, " × ".join([*slope, *labels]), rows, weights, times)
    [first, *others] = group.keys
    # Every number is in some bin, so a full set of bins leaves at most a missing value.
    if others or not isinstance(first, Bins) or len(group.cells) < first.size:
        has_bins = isinstance(first, Bins) and group.cells == tuple(zip(range(first.size - 1)))
        level = " × ".join([*slope, MISSING_LABEL if has_bins else _OTHER])
        yield _Line(name, level, 0, group.fallback, times)
