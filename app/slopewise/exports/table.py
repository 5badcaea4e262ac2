"""A model as a table that a reviewer can sign: a rating table or, with points, a scorecard.

A row's raw score is the base, plus the line that it matches in each part of each effect. The
first line of each part has a `note`, which says how its lines apply.
"""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from slopewise.engine.data.target import label_text
from slopewise.engine.inspection.weights import limits, relativity
from slopewise.engine.model import Model
from slopewise.engine.printout import Line, Printout
from slopewise.engine.printout.phrases import WEIGHTS
from slopewise.engine.printout.points import Points, check_points
from slopewise.engine.terms.text_group import TextGroup
from slopewise.errors import InvalidInputError
from slopewise.tables.download import safe_csv

_ALWAYS = ("effect", "level", "rows", "weight")
_ANSWERS = {
    "identity": "The total is the prediction.",
    "log": "The prediction is e to the power of the total.",
    "logit": "The total is the log-odds of {positive}.",
}


class _Row(NamedTuple):
    effect: str
    part: int
    line: Line
    note: str | None


def to_table(model: Model, points: Points | None = None) -> str:
    """Writes CSV. With three classes or more, each line is there once for each class."""
    if model.task == "clustering":
        raise _unsupported("A clustering has no weights to list. Read its `centroids`.")
    if any(isinstance(group, TextGroup) for group in model.groups):
        raise _unsupported("A word's weight depends on its text's length. Export it as Python.")
    check_points(model, points)
    outputs = range(len(model.base))
    rows = [(row, output) for row in _rows(Printout(model)) for output in outputs]
    lines = [row.line for row, _ in rows]
    weights = [float(row.line.weights[output]) for row, output in rows]
    slopes = [row.line.slopes and row.line.slopes[output] for row, output in rows]
    outcomes = [line.outcome or (None, None, None) for line in lines]
    bounds = [limits(line, model) or (None, None) for line in lines]
    labels = list(map(label_text, model.classes or ())) if outputs[1:] else [None]
    columns: dict[str, list[object]] = {
        "effect": [row.effect for row, _ in rows],
        "level": [line.level or None for line in lines],
        "rows": [outcome[0] for outcome in outcomes],
        "weight": [*weights],
        "relativity": [*map(relativity, weights)] if model.response.link == "log" else [],
        "points": [points.of(line) for line in lines] if points else [],
        "class": [labels[output] for _, output in rows],
        "times": [line.times for line in lines],
        "slope": [*slopes],
        "points_slope": [x and points.per_unit(x) for x in slopes] if points else [],
        "observed": [outcome[1] for outcome in outcomes],
        "exposure": [outcome[2] for outcome in outcomes],
        "lower": [lower for lower, _ in bounds],
        "upper": [upper for _, upper in bounds],
        "kind": [line.kind for line in lines],
        "part": [row.part for row, _ in rows],
        "note": [None if output else row.note for row, output in rows],
    }
    shown = {
        name: cells
        for name, cells in columns.items()
        if name in _ALWAYS or any(cell is not None for cell in cells)
    }
    return f"{','.join(shown)}\n{safe_csv(pl.DataFrame(shown, strict=False)).decode()}"


def _unsupported(detail: str) -> InvalidInputError:
    return InvalidInputError("unsupported_export", detail)


def _rows(printout: Printout) -> Iterator[_Row]:
    yield _Row("(base)", 1, printout.base, _how_to_add(printout.model))
    for effect in printout.effects:
        number, previous = 0, None
        for part, line in effect.lines():
            note = None
            if part is not previous:
                number, previous, note = number + 1, part, " ".join(part.notes(WEIGHTS)) or None
            yield _Row(effect.name, number, line, note)


def _how_to_add(model: Model) -> str:
    answer = _ANSWERS.get(model.response.link, "The class with the highest total is predicted.")
    sentences: list[str | bool | None] = [
        "Start from the base, and add the line that a row matches in each part of each effect.",
        answer.format(positive=model.positive_class),
        model.exposure_column and f"That is a rate, so multiply it by {model.exposure_column}.",
        model.floor is not None and f"A total below {model.floor:.8g} is raised to that.",
    ]
    return " ".join(sentence for sentence in sentences if isinstance(sentence, str))
