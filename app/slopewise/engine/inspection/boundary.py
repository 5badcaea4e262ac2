"""A model over the plane of two numeric inputs, with every other input at its typical value."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from contourpy import contour_generator

from slopewise.documents import Document, normal_text
from slopewise.engine.data.table import Codes, Floats, Frame
from slopewise.engine.inspection.effects import finite_lists
from slopewise.engine.model import Input, Model
from slopewise.engine.prediction.paths import as_frame
from slopewise.engine.spec import Label
from slopewise.errors import InvalidInputError, did_you_mean

GRID_POINTS = 101
# Each halving doubles a vertex's accuracy; forty leave it within 1e-14 of the plane's width.
HALVINGS = 40

Polyline = tuple[tuple[float, float], ...]


class Boundary(Document):
    x: tuple[float, ...]
    y: tuple[float, ...]
    values: tuple[tuple[int | float | None, ...], ...]
    """`values[j][i]` is at `(x[i], y[j])`."""
    lines: tuple[Polyline, ...]
    """Where the predicted class or cluster changes. A regression has none."""
    kind: Literal["value", "probability", "class", "cluster"]
    """What `values` holds: the prediction, the positive class's probability, an index into
    `classes`, or the cluster."""
    columns: tuple[str, str]
    classes: tuple[Label, ...] | None
    held: dict[str, float | str | None]
    """The value of each other input."""


def boundary(model: Model, x: str | None = None, y: str | None = None) -> Boundary:
    """Draws over the training ranges of `x` and `y`, by default the most important numbers."""
    across, up = _choose_axes(model, x, y)
    xs, ys = _span(across), _span(up)
    score = _plane(model, across.name, up.name)
    scores = score(np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2))

    answers = model.answers(scores).reshape(len(ys), len(xs))
    kind: Literal["value", "probability", "class", "cluster"]
    if model.task == "regression":
        kind, values, lines = "value", finite_lists(answers), []
    else:
        lines = _borders(answers, xs, ys, lambda points: model.answers(score(points)))
        kind, values = "class" if model.classes else "cluster", answers.tolist()
        if model.classes and len(model.classes) == 2:
            chance = model.probabilities(scores)[:, model.classes.index(model.positive_class)]
            kind, values = "probability", finite_lists(chance.reshape(answers.shape))
    return Boundary(
        x=xs.tolist(),
        y=ys.tolist(),
        values=values,
        lines=lines,
        kind=kind,
        columns=(across.name, up.name),
        classes=model.classes,
        held={c.name: c.typical for c in model.inputs if c not in (across, up)},
    )


def _choose_axes(model: Model, x: str | None, y: str | None) -> tuple[Input, Input]:
    numbers = {c.name: c for c in model.inputs if c.type == "number" and c.min is not None}
    if len(numbers) < 2:
        raise InvalidInputError(
            "no_boundary",
            f"A boundary needs two numeric inputs, and this model has {len(numbers)}. "
            "Its `effects` show what each input does.",
        )
    named = [name and normal_text(name) for name in (x, y)]
    for axis, name in zip("xy", named, strict=True):
        if name and name not in numbers:
            hint = did_you_mean(name, numbers) or f" Choose from: {', '.join(list(numbers)[:20])}."
            raise InvalidInputError(
                "invalid_axis", f"`{axis}` is {name!r}, not a numeric input of the model.{hint}"
            )
    if named[0] and named[0] == named[1]:
        raise InvalidInputError("invalid_axis", f"`x` and `y` are both {x!r}. Name two columns.")

    importance = {entry.columns: entry.value for entry in reversed(model.importance)}
    ranked = sorted(numbers, key=lambda name: -importance.get((name,), 0))
    spare = (name for name in ranked if name not in named)
    return numbers[named[0] or next(spare)], numbers[named[1] or next(spare)]


def _span(column: Input) -> Floats:
    low, high = column.min or 0.0, column.max or 0.0
    margin = 0 if low < high else max(abs(low), 1) / 2
    return np.linspace(low - margin, high + margin, GRID_POINTS)


def _plane(model: Model, x: str, y: str) -> Callable[[Floats], Floats]:
    """Returns a function from points to raw scores. Groups off both axes are scored only once."""
    typical = as_frame(model, [{column.name: column.typical for column in model.inputs}])
    base, moving = np.array([model.base]), []
    for group in model.groups:
        if x in group.columns or y in group.columns:
            moving.append(group)
        else:
            base += group.contribution(typical)

    def score(points: Floats) -> Floats:
        held = {name: np.broadcast_to(v, len(points)) for name, v in typical.values.items()}
        frame = Frame(len(points), held | {x: points[:, 0], y: points[:, 1]}, typical.levels)
        scores = base.repeat(len(points), axis=0)
        with np.errstate(over="ignore", invalid="ignore"):
            for group in moving:
                scores += group.contribution(frame)
        return scores

    return score


def _borders(
    regions: Codes, xs: Floats, ys: Floats, decide: Callable[[Floats], Codes]
) -> list[Polyline]:
    """Returns the borders between regions, each once.

    The grid says which of its edges a border crosses. Bisection on the model itself says where,
    so that a vertex is exact on a curve and on the step between two bins alike.
    """
    lines: list[Polyline] = []
    for region in np.unique(regions)[:-1]:
        # A contour of 0s and 1s at one half has its vertices at the midpoints of grid edges.
        outlines = contour_generator(z=regions == region, line_type="Separate").lines(0.5)
        for outline in map(np.asarray, outlines):
            ends = np.stack([np.floor(outline), np.ceil(outline)]).astype(int)
            sides = regions[ends[..., 1], ends[..., 0]]
            corners = np.stack([xs[ends[..., 0]], ys[ends[..., 1]]], axis=-1)
            inside, outside = np.where((sides[0] == region)[:, None], corners, corners[::-1])
            for _ in range(HALVINGS):
                middle = (inside + outside) / 2
                within = (decide(middle) == region)[:, None]
                inside, outside = (
                    np.where(within, middle, inside),
                    np.where(within, outside, middle),
                )
            lines += _stretches(inside, sides.max(axis=0) > region)
    return lines


def _stretches(vertices: Floats, wanted: Codes) -> list[Polyline]:
    """Returns the runs of segments that touch a wanted vertex. Others border an earlier region."""
    segments = np.r_[False, wanted[:-1] | wanted[1:], False]
    runs = np.flatnonzero(segments[1:] != segments[:-1]).reshape(-1, 2)
    return [tuple(map(tuple, vertices[start : stop + 1].tolist())) for start, stop in runs]
