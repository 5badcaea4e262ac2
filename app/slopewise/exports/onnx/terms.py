"""A model's groups as nodes. Expressions of one kind, and groups of one shape, share theirs."""

from collections.abc import Hashable, Sequence
from functools import partial, reduce
from math import prod
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from slopewise.engine.terms.expressions import (
    SECONDS_PER_DAY,
    Clamp,
    Difference,
    Expression,
    Fill,
    Function,
    Indicator,
    Key,
    Product,
    Ramp,
    Ratio,
    Source,
    children,
)
from slopewise.engine.terms.groups import Group
from slopewise.exports.onnx.axes import (
    Axis,
    CalendarAxis,
    IntervalAxis,
    LevelAxis,
    axes_of,
    calendar_positions,
)
from slopewise.exports.onnx.graph import Tensor, by_kind, by_line
from slopewise.exports.onnx.inputs import Inputs, without

_ARITHMETIC = {"product": "Mul", "difference": "Sub", "ratio": "Div"}


class Translator:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._graph, self._node = inputs, inputs.graph, inputs.graph.node

    def contributions(self, groups: Sequence[Group]) -> list[Tensor]:
        """Tensors of rows × outputs, whose sum is what the groups add to the raw scores."""
        read = [group for group in groups if group.keys or group.value]
        batches = by_kind(read, lambda group: (len(group.keys), group.value is None))
        return [self._tables(batch) if batch[0].keys else self._slopes(batch) for batch in batches]

    def _slopes(self, groups: Sequence[Group]) -> Tensor:
        weights = np.array([group.weights[0] for group in groups])
        by_output = self._node("MatMul", weights.T, self._multipliers(groups))
        return self._node("Transpose", by_output)

    def _tables(self, groups: Sequence[Group]) -> Tensor:
        weights = self._crossed(groups) if len(groups[0].keys) > 1 else self._listed(groups)
        if groups[0].value is not None:
            multipliers = self._node("Unsqueeze", self._multipliers(groups), [2])
            weights = self._node("Mul", weights, multipliers)
        return self._node("ReduceSum", weights, [0], keepdims=0)

    def _multipliers(self, groups: Sequence[Group]) -> Tensor:
        values = self._values([group.value for group in groups if group.value])
        return self._node("Sub", values, by_line(group.center for group in groups))

    def _listed(self, groups: Sequence[Group]) -> Tensor:
        """Groups × rows × outputs: the weights of groups that have one key."""
        tables = []
        for group in groups:
            table = np.tile(group.fallback, (group.keys[0].size + 1, 1))
            table[[code for (code,) in group.cells]] = group.table[:-1]
            tables.append(table)
        return self._look_up([group.keys[0] for group in groups], tables)

    def _crossed(self, groups: Sequence[Group]) -> Tensor:
        """The same for crosses, of which only the cells that training saw are stored.

        A cell's number is Σ code × stride. An unseen level makes it negative, as no cell's is.
        """
        keys = [key for group in groups for key in group.keys]
        tables, numbers = [], []
        for group in groups:
            sizes = [key.size for key in group.keys]
            strides = [prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
            for size, stride in zip(sizes, strides, strict=True):
                tables.append(np.r_[np.arange(size) * stride, -prod(sizes)])
            numbers.append(np.array(group.cells) @ strides)
        parts, depth = self._look_up(keys, tables), len(groups[0].keys)
        starts = np.cumsum([0, *(len(group.table) for group in groups)]).tolist()
        positions = []
        for at, (cells, start) in enumerate(zip(numbers, starts, strict=False)):
            own = (self._node("Gather", parts, [at * depth + axis]) for axis in range(depth))
            position = self._node(
                "LabelEncoder",
                reduce(partial(self._node, "Add"), own),
                keys_int64s=cells.tolist(),
                values_int64s=list(range(start, start + len(cells))),
                default_int64=start + len(cells),
            )
            positions.append(position)
        weights = np.concatenate([group.table for group in groups])
        return self._node("Gather", weights, self._graph.join(positions))

    def _look_up(self, keys: Sequence[Key], tables: Sequence[NDArray[Any]]) -> Tensor:
        """A stack of each key's table at its code. A table's last entry is for UNSEEN."""
        axes, codes = zip(*axes_of(keys), strict=True)
        positions = self._graph.stack(axes, _kind_of_axis, self._positions)
        starts = np.cumsum([0, *map(len, codes[:-1])])
        entries = np.concatenate([table[own] for table, own in zip(tables, codes, strict=True)])
        return self._node("Gather", entries, self._node("Add", positions, starts[:, None]))

    def _positions(self, axes: Sequence[Any]) -> Tensor:
        graph = self._graph
        if isinstance(axes[0], LevelAxis):
            columns = [self._inputs.level_positions(axis.column, axis.levels) for axis in axes]
            return graph.stack_columns(columns)
        if isinstance(axes[0], IntervalAxis):
            values = self._values([axis.of for axis in axes])
            reached = graph.count_reached(values, [axis.edges for axis in axes])
            missing = by_line((len(axis.edges) + 1 for axis in axes), np.int64)
            return self._node("Where", self._node("IsNaN", values), missing, reached)
        return calendar_positions(graph, self._inputs.numbers([a.column for a in axes]), axes)

    def _values(self, expressions: Sequence[Expression]) -> Tensor:
        """A stack of the expressions' values, with NaN for missing."""
        return self._graph.stack(expressions, _kind_of_expression, self._alike)

    def _alike(self, batch: Sequence[Any]) -> Tensor:
        """The stack of expressions that have one operation and as many operands."""
        first: Expression = batch[0]
        node, operands = self._node, self._operands(batch)
        match first:
            case Source():
                columns = self._inputs.numbers([source.name for source in batch])
                return without(self._graph, columns, [source.without for source in batch])
            case Fill():
                return self._graph.fill(operands[0], by_line(fill.value for fill in batch))
            case Clamp():
                return self._held(operands[0], batch, [(each.min, each.max) for each in batch])
            case Ramp():
                held = self._held(operands[0], batch, [ramp.limits for ramp in batch])
                risen = node("Sub", held, by_line(ramp.start for ramp in batch))
                return node("Div", risen, by_line(ramp.end - ramp.start for ramp in batch))
            case Function():
                return self._function(first, operands[0])
            case Product() | Difference():
                return reduce(partial(node, _ARITHMETIC[first.op]), operands)
            case Ratio():
                return node("Div", operands[0], without(self._graph, operands[1], [[0.0]]))
            case Indicator():
                met = [np.isin(np.arange(x.key.size + 1), x.codes) != x.negated for x in batch]
                return self._graph.cast(self._look_up([x.key for x in batch], met), np.float64)
            case _:
                assert_never(first)

    def _operands(self, batch: Sequence[Expression]) -> list[Tensor]:
        """A stack of first operands, one of second operands, and so on."""
        by_place = list(zip(*map(children, batch), strict=True))
        if len(by_place) < 2:
            return list(map(self._values, by_place))
        # Rules share most of their conditions, so each is worked out once, whatever its place.
        different = dict.fromkeys(operand for place in by_place for operand in place)
        ordered = [x for alike in by_kind(list(different), _kind_of_expression) for x in alike]
        stack, lines = self._values(ordered), {x: line for line, x in enumerate(ordered)}
        return [
            self._graph.pick(stack, [lines[x] for x in place], len(lines)) for place in by_place
        ]

    def _held(
        self, stack: Tensor, batch: Sequence[Clamp | Ramp], limits: Sequence[tuple[float, float]]
    ) -> Tensor:
        lows, highs = map(by_line, zip(*limits, strict=True))
        held = self._node("Min", self._node("Max", stack, lows), highs)
        if all(isinstance(expression.of, Fill) for expression in batch):
            return held
        # Runtimes differ on whether Min and Max keep a NaN.
        return self._node("Where", self._node("IsNaN", stack), np.nan, held)

    def _function(self, function: Function, x: Tensor) -> Tensor:
        node = self._node

        def log(of: Tensor) -> Tensor:
            return node("Where", node("Greater", of, 0.0), node("Log", of), np.nan)

        match function.op:
            case "log":
                return log(x)
            case "log1p":
                # ONNX has no log1p. The quotient restores the digits that 1 + x rounds away.
                total = node("Add", x, 1.0)
                restored = node("Mul", log(total), node("Div", x, node("Sub", total, 1.0)))
                return node("Where", node("Equal", total, 1.0), x, restored)
            case "sqrt":
                return node("Sqrt", x)
            case "days":
                return node("Div", x, float(SECONDS_PER_DAY))


def _kind_of_expression(expression: Expression) -> Hashable:
    return expression.op, len(children(expression))


def _kind_of_axis(axis: Axis) -> Hashable:
    return type(axis).__name__, isinstance(axis, CalendarAxis) and axis.is_weekly
