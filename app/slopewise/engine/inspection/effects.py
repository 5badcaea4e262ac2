"""What each column and each cross adds to the raw score, over the values that training saw.

An effect is the model's own groups scored on a grid, less their training means, so every figure
is the contribution that `explain` gives a row with those values.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from slopewise.documents import Document
from slopewise.engine.data.table import MISSING_CODE, Floats, Frame
from slopewise.engine.data.target import label_text
from slopewise.engine.inspection.outcomes import Outcome, outcomes
from slopewise.engine.inspection.rule_effects import Piece, knots, pieces, variable
from slopewise.engine.inspection.words import telling_words
from slopewise.engine.model import Input, Model
from slopewise.engine.prediction.explain import effect_names
from slopewise.engine.terms.effects import factors_of
from slopewise.engine.terms.expressions import (
    CALENDAR_LABELS,
    MISSING_LABEL,
    Bins,
    Calendar,
    Clamp,
    Expression,
    Fill,
    Levels,
    Source,
    sources,
)
from slopewise.engine.terms.groups import Group

_CURVE_POINTS = 101
CROSS_POINTS, _MANY_WAY_POINTS = 25, 7
_FIRST_FEW = 10
MAX_CELLS = 25_000
"""The most figures in one effect, over all of its classes."""
_MOST_AXES = 32  # An array can have little more; only products of products get there.


class Axis(Document):
    name: str
    """A column, a calendar part such as `date.hour`, or a rule's `a/b` or `a-b`."""
    type: Literal["number", "datetime", "category", "bins"]
    """`bins` is a number of which only the bin matters: each point stands for its whole bin."""
    points: tuple[float | str | None, ...]
    """Levels, or numbers in increasing order. A last null stands for a missing value."""
    labels: tuple[str, ...]
    """Each point as text: a level, a number, a date or a bin's range."""
    shares: tuple[float, ...] | None = None
    """For a category: the share of training rows at each point."""
    omitted: int = 0
    """How many of the rarest levels were left out for size."""


class Effect(Document):
    name: str
    columns: tuple[str, ...]
    kind: Literal["curve", "table", "cross", "words"]
    """A curve has one numeric axis, a table one category, and a cross two or more axes.
    `words` is a table of the words that count most, each taken as a whole text."""
    importance: float
    """The mean size of what these columns add to the raw score, over the training rows."""
    axes: tuple[Axis, ...]
    values: list[Any] | dict[str, list[Any]]
    """Nested by axis: `values[i][j]` is at point i of the first axis and j of the second.
    With three or more classes, or with clusters, one such array under each label."""
    bins: tuple[Outcome, ...] = ()
    """The training rows and their outcome: by level, bin or cell, or by a number's deciles."""
    top: dict[str, list[str]] | None = None
    """For `words`: the points that count most for each class, or for `higher` and `lower`."""


class Effects(Document):
    items: tuple[Effect, ...]
    """The most important first."""
    total: int
    first_ten_share: float | None = None
    """Of the raw scores' variance over the training rows, in the ten most important effects."""


def effects(model: Model, *, limit: int = 200, offset: int = 0) -> Effects:
    """A page of effects. A calendar part, a ratio and a difference each have their own."""
    importance = {entry.columns: entry.value for entry in model.importance}
    inputs = {column.name: column for column in model.inputs}
    members: dict[tuple[tuple[str, ...], tuple[str, ...]], list[Group]] = defaultdict(list)
    drawn: dict[tuple[tuple[str, ...], tuple[str, ...]], list[Piece]] = defaultdict(list)
    for group in (group for group in model.fitted_groups if not factors_of(group)):
        plain = _with_calendar_as_levels(group)
        members[group.effect, plain.effect].append(plain)
        inputs |= {key.name: _part(key, inputs) for key in group.keys if isinstance(key, Calendar)}
    for columns, piece in pieces(model.decomposition):
        members.setdefault(pair := (columns, tuple(sorted(piece.variables))), [])
        drawn[pair].append(piece)

    names = effect_names(model)
    drawable = [pair for pair in members if len(pair[1]) <= _MOST_AXES]
    ranked = sorted(drawable, key=lambda pair: -importance.get(pair[0], 0))
    items = []
    for columns, variables in ranked[offset : offset + limit]:
        groups, parts = members[columns, variables], drawn[columns, variables]
        order = groups[0].columns if groups else parts[0].variables
        top = None
        if groups and (key := groups[0].vocabulary):
            top, shares = telling_words(model, groups)
            axes = [
                Axis(
                    name=key.name,
                    type="category",
                    points=(*shares,),
                    labels=(*shares,),
                    shares=(*shares.values(),),
                )
            ]
        else:
            axes = _axes(
                [variable(name, parts, inputs) for name in order], groups, parts, len(model.base)
            )
        kind = "cross" if axes[1:] else "table" if axes[0].type == "category" else "curve"
        items.append(
            Effect(
                name=names[columns] if columns == variables else " × ".join(order),
                columns=columns,
                kind="words" if top else kind,
                top=top,
                importance=importance.get(columns, 0),
                axes=axes,
                values=_values(model, groups, parts, axes),
                bins=outcomes(
                    model, groups, inputs.get(variables[0]) if len(variables) == 1 else None
                ),
            )
        )
    share = model.importance[:_FIRST_FEW][-1].carried if model.importance else None
    return Effects(items=tuple(items), total=len(ranked), first_ten_share=share)


def _with_calendar_as_levels(group: Group) -> Group:
    """The group reading each calendar part from a category, so that parts can vary alone."""
    if not any(isinstance(key, Calendar) for key in group.keys):
        return group
    keys = [
        Levels(name=key.name, levels=CALENDAR_LABELS[key.part])
        if isinstance(key, Calendar)
        else key
        for key in group.keys
    ]
    return Group.model_validate(
        {name: getattr(group, name) for name in Group.model_fields} | {"keys": keys}
    )


def _part(key: Calendar, inputs: Mapping[str, Input]) -> Input:
    levels, had_missing = CALENDAR_LABELS[key.part], inputs[key.column].had_missing
    return Input(name=key.name, type="category", levels=levels, had_missing=had_missing)


def _values(
    model: Model, groups: Sequence[Group], parts: Sequence[Piece], axes: Sequence[Axis]
) -> list[Any] | dict[str, list[Any]]:
    grid, shape = _grid(axes), [len(axis.points) for axis in axes]
    with np.errstate(over="ignore", invalid="ignore"):
        centred = sum(group.contribution(grid) - np.array(group.mean) for group in groups)
        centred += sum(part.centred(grid) for part in parts)
    tables = [finite_lists(output.reshape(shape)) for output in np.asarray(centred).T]
    labels = map(label_text, model.classes or range(len(tables)))
    return tables[0] if len(tables) == 1 else dict(zip(labels, tables, strict=True))


def finite_lists(values: Floats) -> list[Any]:
    """Nested lists, with None for a figure that overflowed."""
    cells = values.astype(object)
    cells[~np.isfinite(values)] = None
    return list(cells.tolist())


def _axes(
    columns: Sequence[Input], groups: Sequence[Group], parts: Sequence[Piece], outputs: int
) -> list[Axis]:
    """An axis per column, the longest shortened until the grid is small enough."""
    cells = max(MAX_CELLS // outputs, 200)
    smooth_points = _CURVE_POINTS if len(columns) == 1 else CROSS_POINTS
    if parts and len(columns) > 2:
        smooth_points = _MANY_WAY_POINTS
    axes = [
        _level_axis(column)
        if column.type in ("category", "boolean")
        else _number_axis(
            column, groups, knots(column.name, parts), smooth_points, len(columns) == 1
        )
        for column in columns
    ]
    by_length = sorted(range(len(axes)), key=lambda index: len(axes[index].points))
    for done, index in enumerate(by_length):
        fair_share = int(cells ** (1 / (len(axes) - done)))
        axes[index] = _shortened(axes[index], fair_share)
        cells //= len(axes[index].points)
    return axes


def _level_axis(column: Input) -> Axis:
    points = (*column.levels, None) if column.had_missing else column.levels
    return Axis(
        name=column.name,
        type="category",
        points=points,
        labels=tuple(MISSING_LABEL if point is None else point for point in points),
        shares=column.shares[: len(points)] or None,
    )


def _number_axis(
    column: Input,
    groups: Sequence[Group],
    bends: Sequence[float],
    smooth_points: int,
    is_alone: bool,
) -> Axis:
    low, high = column.min or 0.0, column.max or 0.0
    keys = [key for group in groups for key in group.keys if column.name in key.columns]
    bins = [key for key in keys if isinstance(key, Bins) and key.edges]
    edges = sorted({e for key in bins if _is_plain(key.of) for e in key.edges if low < e <= high})
    sloped = any(group.value and column.name in sources(group.value) for group in groups)
    dates = column.type == "datetime"

    kind: Literal["number", "datetime", "bins"] = "datetime" if dates else "number"
    if not (is_alone or sloped or bends) and all(_is_plain(key.of) for key in bins):
        kind, points = "bins", [low, *edges]
        ranges = Bins(name=column.name, of=Source(name=column.name), edges=edges, dates=dates)
        labels = [ranges.label(code) for code in range(len(points))]
    else:
        # A point on each side of every edge draws a step as a step.
        below = np.nextafter(edges, -np.inf) if is_alone else []
        spread = np.linspace(low, high, smooth_points)
        inner = np.clip(bends, low, high)
        if bends and not is_alone:
            # A grid has few points, so they go where the rules bend.
            marks = np.quantile(inner, np.linspace(0, 1, smooth_points - 2), method="nearest")
            spread, inner = spread[[0, -1]], marks
        points = np.unique([*spread, *inner, *edges, *below]).tolist()
        labels = [_date(point) if dates else f"{point:.6g}" for point in points]
    if column.had_missing:
        return Axis(
            name=column.name, type=kind, points=(*points, None), labels=(*labels, MISSING_LABEL)
        )
    return Axis(name=column.name, type=kind, points=points, labels=labels)


def _is_plain(expression: Expression) -> bool:
    """Whether edges on the expression are in its column's own units."""
    if isinstance(expression, Clamp | Fill):
        return _is_plain(expression.of)
    return isinstance(expression, Source)


def _date(seconds: float) -> str:
    return str(np.datetime64(int(seconds // 1), "s"))


def _shortened(axis: Axis, length: int) -> Axis:
    """The commonest levels of a category, or evenly spaced points of anything else."""
    if len(axis.points) <= length:
        return axis
    if axis.shares:
        kept = np.sort(np.argsort(np.negative(axis.shares), kind="stable")[:length])
    else:
        kept = np.linspace(0, len(axis.points) - 1, length).round().astype(int)
    return axis.model_copy(
        update={
            "points": tuple(axis.points[index] for index in kept),
            "labels": tuple(axis.labels[index] for index in kept),
            "shares": axis.shares and tuple(axis.shares[index] for index in kept),
            "omitted": len(axis.points) - length,
        }
    )


def _grid(axes: Sequence[Axis]) -> Frame:
    """A row for every combination of the axes' points, in C order."""
    positions = np.indices([len(axis.points) for axis in axes]).reshape(len(axes), -1)
    values, levels = {}, {}
    for axis, position in zip(axes, positions, strict=True):
        if axis.type == "category":
            levels[axis.name] = tuple(str(point) for point in axis.points if point is not None)
            values[axis.name] = np.where(position < len(levels[axis.name]), position, MISSING_CODE)
        else:
            values[axis.name] = np.array(axis.points, np.float64)[position]
    return Frame(positions.shape[1], values, levels)
