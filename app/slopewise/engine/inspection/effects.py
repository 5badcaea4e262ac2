"""What each effect adds to the raw score, over the values that training saw.

An effect is the model's own groups scored on a grid, less their training means, so every figure
is the contribution that `explain` gives a row with those values.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

from slopewise.documents import Document
from slopewise.engine.data.table import MISSING_CODE, Floats, Frame
from slopewise.engine.inspection.outcomes import BinOutcome, outcomes
from slopewise.engine.inspection.weights import PerClass, limits, per_class
from slopewise.engine.inspection.words import telling_words
from slopewise.engine.model import Clock, Input, Model
from slopewise.engine.printout import Line, PrintedEffect, Printout
from slopewise.engine.printout.lines import LineKind
from slopewise.engine.printout.notation import notation_of, of_column
from slopewise.engine.printout.phrases import range_label
from slopewise.engine.printout.subjects import on_subjects
from slopewise.engine.terms.effects import Subject, as_subject
from slopewise.engine.terms.expressions import (
    MISSING_LABEL,
    Bins,
    Difference,
    Expression,
    Indicator,
    Key,
    Levels,
    Ramp,
    Source,
    children,
    conditions,
    is_plain_column,
    sources,
)
from slopewise.engine.terms.groups import Group

_MOST_LINES, _FEWEST_LINES = 1_000, 50
_CURVE_POINTS = 101
CROSS_POINTS, _MANY_WAY_POINTS = 25, 7
_FIRST_FEW = 10
MAX_CELLS = 25_000
"""The most figures in one effect, over all of its classes."""
_MOST_AXES = 32  # An array can have little more; only products of products get there.
# A ratio is drawn this share of its knots' span beyond them, to show how it carries on.
_MARGIN = 0.1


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


class EffectLine(Document):
    """A line of the model's table. An effect's `notes` say how its lines apply."""

    kind: LineKind
    level: str
    """As the table's `level`: a level, a range, a knot, `per unit` or a rule's sentence."""
    text: str
    """The same for a reader, with ranges in words."""
    weight: PerClass
    slope: PerClass | None
    """At a knot: the rise for each unit, or each day, past it."""
    rows: int | None
    """The training rows that match it. Older models did not count those of knots and rules."""
    observed: float | None
    """Their mean target, per unit of any exposure, or the positive class's share of them."""
    exposure: float | None
    lower: float | None
    """The lower 95% confidence limit of the weight, for an unpenalised fit."""
    upper: float | None
    term: str | None
    """Its name among the model's weights, if the line is one weight."""
    fixed: bool
    """Whether a person fixed its weight."""
    levels: tuple[str, ...]
    """The levels of a category that are on this line."""
    at: float | None
    """The knot, or the lower edge of a band."""


class Effect(Document):
    name: str
    """As in `importance`, the table and a prediction's `contributions`."""
    columns: tuple[str, ...]
    kind: Literal["curve", "table", "cross", "words"]
    """A curve has one numeric axis, a table one category, and a cross two or more axes.
    `words` is a table of the words that count most, each taken as a whole text."""
    importance: float
    """The mean size of what it adds to the raw score, over the training rows."""
    axes: tuple[Axis, ...]
    values: list[Any] | dict[str, list[Any]]
    """Nested by axis: `values[i][j]` is at point i of the first axis and j of the second.
    With three or more classes, or with clusters, one such array under each label."""
    lines: tuple[EffectLine, ...]
    """Of more than 1,000, or fewer with many classes, those with the most rows."""
    line_count: int
    notes: tuple[str, ...]
    """How the lines apply, and what a missing value counts as."""
    html: str | None = Field(None, exclude_if=lambda html: html is None)
    """If asked for: its chart beside its table, as the report shows them."""
    bins: tuple[BinOutcome, ...] = ()
    """The training rows and their outcome: by level, bin or cell, or by a number's deciles."""
    top: dict[str, list[str]] | None = None
    """For `words`: the points that count most for each class, or for `higher` and `lower`."""


class Effects(Document):
    items: tuple[Effect, ...]
    """The most important first."""
    total: int
    base: EffectLine
    """What every row starts from, before the lines add to it."""
    first_ten_share: float | None = None
    """Of the raw scores' variance over the training rows, in the ten most important effects."""
    css: str | None = Field(None, exclude_if=lambda css: css is None)
    """With `html`: the style sheet that it needs."""
    how_to_read: str | None = Field(None, exclude_if=lambda words: words is None)
    """With `html`: how the figures in it make a prediction."""


def effects(model: Model, *, limit: int = 200, offset: int = 0) -> Effects:
    """Returns a page of effects."""
    printout = Printout(model)
    ranked = list(zip(printout.effects, printout.importance, strict=True))
    page = ranked[offset : offset + limit]
    return Effects(
        items=[describe(effect, importance.value) for effect, importance in page],
        total=len(ranked),
        base=_line(printout.base, model),
        first_ten_share=printout.importance[:_FIRST_FEW][-1].carried if ranked else None,
    )


def describe(effect: PrintedEffect, importance: float) -> Effect:
    model, groups, top = effect.model, list(map(on_subjects, effect.groups)), None
    columns = [as_input(subject, groups, effect.inputs) for subject in effect.subjects]
    if effect.has_words:
        top, shares = telling_words(model, groups)
        words = {"points": (*shares,), "labels": (*shares,), "shares": (*shares.values(),)}
        axes = [Axis(name=effect.name, type="category", **words)]
    else:
        axes = axes_of(columns, groups, len(model.base)) if len(columns) <= _MOST_AXES else []
    kind = "cross" if columns[1:] else "table" if axes[0].type == "category" else "curve"
    lines = effect.lines(most_lines(model))
    return Effect(
        name=effect.name,
        columns=effect.columns,
        kind="words" if top else kind,
        top=top,
        importance=importance,
        axes=axes,
        values=per_class(model, list(map(finite_lists, centred(groups, axes)))) if axes else [],
        lines=[_line(line, model) for _, line in lines],
        line_count=effect.line_count,
        notes=effect.notes(),
        bins=outcomes(model, groups, columns),
    )


def most_lines(model: Model) -> int:
    """Returns how many lines of one effect to give. Each has a weight for every class."""
    return max(min(_MOST_LINES, MAX_CELLS // len(model.base)), _FEWEST_LINES)


def _line(line: Line, model: Model) -> EffectLine:
    rows, observed, exposure = line.outcome or (None, None, None)
    lower, upper = limits(line, model) or (None, None)
    return EffectLine(
        **{name: getattr(line, name) for name in ("kind", "level", "text", "term", "levels", "at")},
        weight=per_class(model, line.weights),
        slope=per_class(model, line.slopes) if line.slopes else None,
        fixed=line.is_fixed,
        rows=rows,
        observed=observed,
        exposure=exposure,
        lower=lower,
        upper=upper,
    )


def as_input(subject: Subject, groups: Sequence[Group], inputs: Mapping[str, Input]) -> Input:
    """Returns a column, or a stand-in for one for a calendar part, a ratio or a difference."""
    name, first = subject.name, inputs[subject.columns[0]]
    if subject.is_column:
        return first
    for key in _keys(name, groups):
        if isinstance(key, Levels):
            return Input(
                name=name, type="category", levels=key.levels, had_missing=first.had_missing
            )
    edges = [edge for key in _keys(name, groups) if isinstance(key, Bins) for edge in key.edges]
    marks = [*_bends(name, groups), *edges] or [0, 2 * (groups[0].center or 1)]
    low, high = min(marks), max(marks)
    margin = _MARGIN * (high - low or abs(low) or 1)
    least = 0 if low > 0 else -np.inf
    clock: Clock | None = "duration" if _is_time(subject, inputs) else None
    return Input(
        name=name, type="number", min=max(low - margin, least), max=high + margin, clock=clock
    )


def _is_time(subject: Subject, inputs: Mapping[str, Input]) -> bool:
    """Whether it is the time from one of its columns to the other."""
    left, right = (Source(name=subject.columns[at]) for at in (0, -1))
    difference = Difference(left=left, right=right)
    return as_subject(difference) == subject and notation_of(difference, inputs).is_clock


def _nodes(groups: Sequence[Group]) -> Iterator[Expression]:
    pending = [group.value for group in groups if group.value is not None]
    while pending:
        yield (node := pending.pop())
        pending += children(node)


def _keys(name: str, groups: Sequence[Group]) -> list[Key]:
    """Returns the keys that read this subject, those in conditions included."""
    tests = (node.key for node in _nodes(groups) if isinstance(node, Indicator))
    return [key for key in [*(k for g in groups for k in g.keys), *tests] if name in key.columns]


def _bends(name: str, groups: Sequence[Group]) -> list[float]:
    ramps = (node for node in _nodes(groups) if isinstance(node, Ramp) and is_plain_column(node.of))
    return sorted({end for ramp in ramps if sources(ramp) == (name,) for end in ramp.limits})


@np.errstate(over="ignore", invalid="ignore")
def centred(groups: Sequence[Group], axes: Sequence[Axis]) -> Floats:
    """Returns outputs × the points of each axis, for groups that read subjects as columns."""
    grid, shape = _grid(axes), [len(axis.points) for axis in axes]
    sums = np.asarray(sum(group.contribution(grid) - np.array(group.mean) for group in groups))
    return sums.T.reshape(-1, *shape)


def finite_lists(values: Floats) -> list[Any]:
    """Returns nested lists, with None for a figure that overflowed."""
    cells = values.astype(object)
    cells[~np.isfinite(values)] = None
    return list(cells.tolist())


def axes_of(columns: Sequence[Input], groups: Sequence[Group], outputs: int) -> list[Axis]:
    """Returns an axis per column, the longest shortened until the grid is small enough."""
    cells = max(MAX_CELLS // outputs, 200)
    smooth_points = _CURVE_POINTS if len(columns) == 1 else CROSS_POINTS
    if len(columns) > 2 and any(conditions(group.value) for group in groups):
        smooth_points = _MANY_WAY_POINTS
    axes = [
        level_axis(column)
        if column.is_discrete
        else number_axis(column, groups, smooth_points, len(columns) == 1)
        for column in columns
    ]
    by_length = sorted(range(len(axes)), key=lambda index: len(axes[index].points))
    for done, index in enumerate(by_length):
        fair_share = int(cells ** (1 / (len(axes) - done)))
        axes[index] = _shortened(axes[index], fair_share)
        cells //= len(axes[index].points)
    return axes


def level_axis(column: Input) -> Axis:
    points = (*column.levels, None) if column.had_missing else column.levels
    return Axis(
        name=column.name,
        type="category",
        points=points,
        labels=tuple(MISSING_LABEL if point is None else point for point in points),
        shares=column.shares[: len(points)] or None,
    )


def number_axis(
    column: Input,
    groups: Sequence[Group],
    smooth_points: int,
    is_alone: bool,
) -> Axis:
    low, high = column.min or 0.0, column.max or 0.0
    keys, bends = _keys(column.name, groups), _bends(column.name, groups)
    bins = [key for key in keys if isinstance(key, Bins) and key.edges]
    edges = sorted(
        {e for key in bins if is_plain_column(key.of) for e in key.edges if low < e <= high}
    )
    sloped = any(isinstance(node, Source) and node.name == column.name for node in _nodes(groups))
    dates, notation = column.type == "datetime", of_column(column)

    kind: Literal["number", "datetime", "bins"] = "datetime" if dates else "number"
    if not (is_alone or sloped or bends) and all(is_plain_column(key.of) for key in bins):
        kind, points = "bins", [low, *edges]
        ranges = Bins.on_column(column.name, edges, dates=dates)
        labels = [range_label(ranges, code, notation) for code in range(len(points))]
    else:
        # A point on each side of every edge draws a step as a step.
        below = np.nextafter(edges, -np.inf) if is_alone or len(edges) < smooth_points else []
        spread = np.linspace(low, high, smooth_points)
        inner = np.clip(bends, low, high)
        if len(bends) > smooth_points and not is_alone:
            # A grid has few points, so they go where the rules bend.
            marks = np.quantile(inner, np.linspace(0, 1, smooth_points - 2), method="nearest")
            spread, inner = spread[[0, -1]], marks
        points = np.unique([*spread, *inner, *edges, *below]).tolist()
        write = _date if dates else notation.rounded if column.clock else "{:.6g}".format
        labels = list(map(write, points))
    if column.had_missing:
        return Axis(
            name=column.name, type=kind, points=(*points, None), labels=(*labels, MISSING_LABEL)
        )
    return Axis(name=column.name, type=kind, points=points, labels=labels)


def _date(seconds: float) -> str:
    return str(np.datetime64(int(seconds // 1), "s"))


def _shortened(axis: Axis, length: int) -> Axis:
    """Keeps the commonest levels of a category, or evenly spaced points of anything else."""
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
    """Returns a row for every combination of the axes' points, in C order."""
    positions = np.indices([len(axis.points) for axis in axes]).reshape(len(axes), -1)
    values, levels = {}, {}
    for axis, position in zip(axes, positions, strict=True):
        if axis.type == "category":
            levels[axis.name] = tuple(str(point) for point in axis.points if point is not None)
            values[axis.name] = np.where(position < len(levels[axis.name]), position, MISSING_CODE)
        else:
            values[axis.name] = np.array(axis.points, np.float64)[position]
    return Frame(positions.shape[1], values, levels)
