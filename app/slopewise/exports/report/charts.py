"""Chooses the chart that suits an effect. It is on the same scale as the effect's table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest
from math import ceil, floor
from xml.etree.ElementTree import Element

import numpy as np

from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.inspection.effects import Axis, as_input, centred, level_axis, number_axis
from slopewise.engine.inspection.weights import limits
from slopewise.engine.model import Input, RowMap
from slopewise.engine.printout import Line, PrintedEffect, phrases
from slopewise.engine.printout.notation import PLAIN, Notation, of_column, of_target
from slopewise.engine.printout.subjects import on_subjects
from slopewise.engine.terms.expressions import Calendar
from slopewise.engine.terms.groups import Group
from slopewise.exports.report import svg
from slopewise.exports.report.figures import Scale, output_labels
from slopewise.exports.report.markup import h

_CURVE_POINTS = 60
_MOST_BARS = 24
_MOST_LEVELS = 200
_MOST_MAP_CELLS = 2_500
_MOST_DOTS = 40
# These are shares of an axis and of the training rows.
_SLIVER, _MANY_ROWS = 0.01, 0.1


@dataclass(frozen=True)
class Drawing:
    effect: PrintedEffect
    scale: Scale
    lines: Sequence[Line]

    def chart(self) -> Element | None:
        """Returns the first kind of chart that suits the effect."""
        kinds = (
            self._curve,
            self._by_level,
            self._cell_map,
            self._row_map,
            self._calendar,
            self._bars,
        )
        return next((chart for draw in kinds if (chart := draw()) is not None), None)

    @cached_property
    def columns(self) -> list[Input]:
        return [as_input(s, self._groups, self.effect.inputs) for s in self.effect.subjects]

    @property
    def numbers(self) -> list[Input]:
        return [column for column in self.columns if column.type in ("number", "datetime")]

    @property
    def is_along_a_number(self) -> bool:
        return len(self.columns) == len(self.numbers) == 1

    def along(self, column: Input) -> Axis:
        """Returns points along a number, without a long, thin tail that would squash the rest."""
        low, high = column.min or 0.0, column.max or 0.0
        if len(column.edges) > 2:
            first, last = column.edges[0], column.edges[-1]
            knots = [line.at for line in self.lines if line.at is not None]
            low = max(low, min([first - 3 * (last - first), *knots]) - (last - first) / 2)
            high = min(high, max([last + 3 * (last - first), *knots]) + (last - first) / 2)
        present = column.model_copy(update={"min": low, "max": high, "had_missing": False})
        return number_axis(present, self._groups, _CURVE_POINTS, is_alone=True)

    def weights(self, *axes: Axis) -> Floats:
        """Returns outputs × the points of each axis."""
        return np.add(centred(self._groups, axes).T, self.effect.average).T

    @cached_property
    def _groups(self) -> list[Group]:
        return list(map(on_subjects, self.effect.groups))

    @cached_property
    def _output(self) -> int:
        """The raw score that the effect moves most, for a chart that has room for only one."""
        return int(
            np.ptp([*(np.array(x.weights) for x in self.lines), self._none], axis=0).argmax()
        )

    @property
    def _none(self) -> Floats:
        return np.zeros(len(self.effect.model.base))

    @property
    def _description(self) -> str:
        return f"The effect of {self.effect.name}"

    @property
    def _measure(self) -> str:
        return self.scale.name.capitalize()

    @property
    def _measure_by_output(self) -> str:
        return f"{self._measure}, against an average row" if self._none[1:].size else self._measure

    def _for_one_output(self, chart: Element) -> Element:
        if label := output_labels(self.effect.model)[self._output]:
            chart.append(h("small", f"For {label}, which it moves most"))
        return chart

    def _curve(self) -> Element | None:
        if not self.is_along_a_number:
            return None
        [column] = self.columns
        axis = self.along(column)
        x, weights = np.array(axis.points, np.float64), self.weights(axis)
        edges = [line.at for line in self.lines if line.kind == "level" and line.at is not None]
        # A band that starts at the largest value would have no width. A flag's two get bars.
        if edges == [x[-1]] or self._hides_a_band(x[0], x[-1]):
            return None
        if x[-1] in edges:
            x = np.append(x, x[-1] + (x[-1] - x[0]) / 20)
            weights = np.column_stack([weights, weights[:, -1]])
        series = self._by_output(x, weights)
        chart = self._lines(
            column, self._measure_by_output, series, self._observed(column, series[0].x)
        )
        if len(series) < len(self._none):
            chart.append(h("small", f"The {len(series)} of {len(self._none):,} that it moves most"))
        return chart

    def _hides_a_band(self, low: float, high: float) -> bool:
        """Whether a band of many rows would be a mere sliver of the axis, and so needs a bar."""
        bands = [line for line in self.lines[:1] if line.kind == "level" and line.at is None]
        bands += [line for line in self.lines if line.kind == "level" and line.at is not None]
        if self._none[1:].size or len(self.effect.parts) > 1 or not 1 < len(bands) <= _MOST_BARS:
            return False
        widths = np.diff([*(low if band.at is None else band.at for band in bands), high])
        rows = np.array([band.outcome.rows if band.outcome else 0 for band in bands])
        is_sliver = (widths > 0) & (widths < _SLIVER * (high - low))
        return bool((rows[is_sliver] > _MANY_ROWS * rows.sum()).any())

    def _by_output(self, x: Floats, weights: Floats) -> list[svg.Series]:
        """Several outputs' weights may lie far apart, so their lines are drawn about zero."""
        labels = output_labels(self.effect.model)
        weights = weights - self.effect.average[:, None] if labels[1:] else weights
        moved = np.sort(np.argsort(-np.ptp(weights, axis=1))[: svg.MOST_SERIES])
        return [self._series(labels[at], x, weights[at]) for at in moved]

    def _series(self, label: str, x: Floats, weights: Floats) -> svg.Series:
        notation = Notation("duration") if self.scale.adds_times else PLAIN
        return svg.Series(label, x, self.scale.shown(weights), notation)

    def _lines(
        self,
        column: Input,
        measure: str,
        series: Sequence[svg.Series],
        beneath: svg.Series | None = None,
    ) -> Element:
        across = svg.numbered_side(column.name, series[0].x, of_column(column))
        knots = [line.at for line in self.lines if line.kind == "knot" and line.at is not None]
        marks = knots if len(knots) <= _MOST_DOTS else []
        return svg.line_chart(self._description, across, measure, series, marks, beneath)

    def _observed(self, column: Input, x: Floats) -> svg.Series | None:
        """Returns the outcome in each decile, placed in the middle of it. Bands list their own."""
        if all(line.kind == "level" for line in self.lines):
            return None
        observed = np.array(column.observed[:-1], np.float64)
        if len(observed) != len(column.edges) + 1 or not np.isfinite(observed).any():
            return None
        bounds = np.clip([x[0], *column.edges, x[-1]], x[0], x[-1])
        known, is_share = np.isfinite(observed), self.effect.model.classes is not None
        label = f"{self.scale.observed_name}{', %' * is_share}, by tenths of the rows"
        middles = (bounds[1:] + bounds[:-1]) / 2
        heights = observed[known] * (100 if is_share else 1)
        return svg.Series(label, middles[known], heights, of_target(self.effect.model))

    def _by_level(self) -> Element | None:
        """Draws a line for each level. Levels that the effect treats alike share one."""
        if len(self.columns) != 2 or len(self.numbers) != 1:
            return None
        category, number = sorted(self.columns, key=self.numbers.__contains__)
        # A time of day lies in one hour only, so a line for each hour would draw what cannot be.
        is_own_hour = number.clock == "time_of_day" and len(self.effect.columns) == 1
        if is_own_hour or not 0 < len(category.levels) <= _MOST_LEVELS:
            return None
        axis, levels = self.along(number), level_axis(category)
        alike = defaultdict[bytes, list[str]](list)
        for label, curve in zip(
            levels.labels, self.weights(levels, axis)[self._output], strict=True
        ):
            alike[curve.tobytes()].append(label)
        if len(alike) > svg.MOST_SERIES:
            return None
        x, name = np.array(axis.points, np.float64), category.name
        series = [
            self._series(f"{name}: {', '.join(labels)}", x, np.frombuffer(curve))
            for curve, labels in alike.items()
        ]
        return self._for_one_output(self._lines(number, self._measure, series))

    def _cell_map(self) -> Element | None:
        """Draws an effect that is one table of two keys."""
        [group, *others] = self.effect.groups
        if others or group.value is not None or not len(group.keys) == len(self.columns) == 2:
            return None
        cells = np.array(group.cells)
        (across, i), (up, j) = (np.unique(codes, return_inverse=True) for codes in cells.T)
        if len(across) * len(up) > _MOST_MAP_CELLS:
            return None
        values = np.full((len(across), len(up)), np.nan)
        values[i, j] = np.where(group.shares, group.table[:-1, self._output], np.nan)
        sides = []
        for key, codes, room in zip(group.keys, (across, up), (5, 12), strict=True):
            labels = [phrases.cell_label(key, code, self.effect.inputs) for code in codes.tolist()]
            most = room if max(map(len, labels)) > 3 else 12
            sides.append(svg.labelled_side(key.name, labels, most, length=12))
        return self._map(sides, values)

    def _row_map(self) -> Element | None:
        """Draws two numbers on an even grid, in the cells where training had rows."""
        where = self.effect.model.row_maps.get(self.effect.name)
        if where is None or not len(self.numbers) == len(self.columns) == 2:
            return None
        axes, sides, filled = [], [], where.filled
        for at, (column, (low, high)) in enumerate(zip(self.numbers, where.ranges, strict=True)):
            middles = low + (high - low) * (np.arange(RowMap.CELLS) + 0.5) / RowMap.CELLS
            side = svg.numbered_side(column.name, np.array([low, high]), of_column(column))
            if cells := _whole_values(column, low, high, np.moveaxis(filled, at, 0)):
                middles, filled = np.array([*cells], np.float64), filled.take([*cells.values()], at)
                ticks = [tick for tick in side.ticks if tick[0] in cells]
                side = svg.Side(column.name, min(cells) - 0.5, max(cells) + 0.5, ticks)
            axes.append(Axis(name=column.name, type="number", points=middles.tolist(), labels=()))
            sides.append(side)
        return self._map(sides, np.where(filled, self.weights(*axes)[self._output], np.nan))

    def _map(self, sides: Sequence[svg.Side], weights: Floats) -> Element:
        # More points mean a lower weight, and the colours follow what is shown.
        way = -1 if self.scale.points else 1
        chart = svg.map_chart(
            self._description,
            sides[0],
            sides[1],
            way * weights,
            lambda x: self.scale.brief(way * x),
        )
        return self._for_one_output(chart)

    def _calendar(self) -> Element | None:
        """Draws the hours of a day, or the months, weeks or days of a year, in their order."""
        [column, *others] = self.columns
        keys = [key for group in self.effect.groups for key in group.keys]
        if others or not any(isinstance(key, Calendar) and key.part != "weekday" for key in keys):
            return None
        axis = level_axis(column.model_copy(update={"had_missing": False}))
        series = self._by_output(np.arange(len(axis.points), dtype=np.float64), self.weights(axis))
        across = svg.labelled_side(column.name, axis.labels, 12 if len(axis.labels) < 60 else 6, 8)
        marks = series[0].x.tolist() if len(axis.points) <= _MOST_DOTS else []
        return svg.line_chart(self._description, across, self._measure_by_output, series, marks)

    def _bars(self) -> Element | None:
        """Draws each line that stands on its own or, of many, those that matter most."""
        output, scale = self._output, self.scale
        lines = [line for line in self.lines if line.kind in ("level", "rule")]
        lines = [line for line in lines if not line.outcome or line.outcome.rows]
        # One bar compares nothing, and a rule that is cut short says something else.
        is_cut = any(x.kind == "rule" and " ".join(svg.bar_label(x.text)) != x.text for x in lines)
        if len(lines) < 2 or is_cut:
            return None
        sizes = [abs(line.weights[output]) * (line.outcome or [1])[0] ** 0.5 for line in lines]
        chosen = sorted(nlargest(_MOST_BARS, range(len(lines)), sizes.__getitem__))
        bars = [
            svg.Bar(
                line.text,
                scale.shown(line.weights)[output],
                scale.brief(line.weights[output]),
                scale.shown(limits(line, self.effect.model) or ()).tolist(),
            )
            for line in map(lines.__getitem__, chosen)
        ]
        chart = svg.bar_chart(self._description, bars, scale.neutral)
        if len(bars) < len(lines):
            chart.append(h("small", f"The {len(bars)} lines that matter most"))
        return self._for_one_output(chart)


def _whole_values(column: Input, low: float, high: float, filled: Mask) -> dict[int, int]:
    """Returns each value's cell, for whole numbers so few that a map's grid would be striped."""
    seen = (column.min, column.max, *column.edges)
    if high - low >= RowMap.CELLS or any(x is None or x % 1 for x in seen):
        return {}
    values = range(ceil(low), floor(high) + 1)
    cells = np.linspace(low, high, RowMap.CELLS + 1)[1:-1].searchsorted(values, "right").tolist()
    has_others = np.delete(filled, cells, axis=0).any()
    return {} if has_others else dict(zip(values, cells, strict=True))
