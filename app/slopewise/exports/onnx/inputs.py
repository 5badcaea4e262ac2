"""The graph's inputs, read as the service would read the same numbers and strings."""

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from slopewise.engine.model import Model
from slopewise.exports.onnx.graph import Graph, Tensor, by_line
from slopewise.tables import cells
from slopewise.tables.schema import Schema
from slopewise.wording import giving_way

ROWS = "N"
PREDICTION, PROBABILITIES = "prediction", "probabilities"

Clock = tuple[Sequence[float], Sequence[float]]
"""The moments at which a place's offset changes, and its offsets before and after each."""


class Inputs:
    """Owns the graph, since no value in it may take the name of a column."""

    def __init__(self, model: Model, schema: Schema) -> None:
        columns = [column.name for column in model.inputs if column.used]
        outputs = PREDICTION, PROBABILITIES
        self.names = dict(zip(columns, giving_way(columns, outputs), strict=True))
        self.graph = Graph([*self.names.values(), *outputs])
        self._rules = schema.for_model(model).rules(columns)

    def declarations(self) -> Iterator[ValueInfoProto]:
        for column, name in self.names.items():
            kind = self._rules[column]["type"]
            element = TensorProto.DOUBLE if kind in ("number", "datetime") else TensorProto.STRING
            yield helper.make_tensor_value_info(name, element, [ROWS, 1], doc_string=kind)

    def numbers(self, columns: Sequence[str]) -> Tensor:
        """A stack of numbers or datetimes, with NaN for each value that marks a gap."""
        rules = [self._rules[column] for column in columns]
        stack = self.graph.stack_columns([self.names[column] for column in columns])
        stack = without(self.graph, stack, [sorted(cells.missing_numbers(r)) for r in rules])
        clocks = [rule["transitions"] or ((), (rule["utc_offset"] or 0,)) for rule in rules]
        return self._local(stack, clocks) if any(any(own) for _, own in clocks) else stack

    def _local(self, stack: Tensor, clocks: Sequence[Clock]) -> Tensor:
        """Each line's Unix times, moved to the clock of the place where its column was recorded."""
        graph = self.graph
        changes, offsets = zip(*clocks, strict=True)
        starts = np.cumsum([0, *map(len, offsets[:-1])])[:, None]
        current = graph.node("Add", graph.count_reached(stack, changes), starts)
        table = np.concatenate(offsets, dtype=np.float64)
        return graph.node("Add", stack, graph.node("Gather", table, current))

    def level_positions(self, column: str, levels: Sequence[str]) -> Tensor:
        """Rows × 1: a string's position in `levels`; then one for missing, and one for any other.

        A graph cannot trim or fold text. So the service's reader is asked beforehand what each
        likely spelling means, and the graph looks the answer up.
        """
        rule = self._rules[column]
        read = cells.cell_reader(rule)
        known: dict[cells.Value, int] = {level: at for at, level in enumerate([*levels, None])}
        truths = cells.TRUTHS if rule["type"] == "boolean" or rule.get("levels") else ()
        positions: dict[str, int] = {}
        for text in [*levels, *sorted(cells.BLANKS), *rule["missing"], *truths]:
            for spelling in _spellings(text):
                with suppress(cells.UnreadableError, KeyError):
                    positions[spelling] = known[read(spelling)]
        return self.graph.node(
            "LabelEncoder",
            self.names[column],
            keys_strings=list(positions),
            values_int64s=list(positions.values()),
            default_int64=len(known),
        )


def _spellings(text: str) -> Iterator[str]:
    """As it is, in other letter cases, with accents as separate marks, and 7 as 7.0."""
    others = text.lower(), text.upper(), text.title(), unicodedata.normalize("NFD", text)
    yield from dict.fromkeys([text, *others])
    if text.removeprefix("-").isdecimal():
        yield f"{text}.0"


def without(graph: Graph, stack: Tensor, codes: Sequence[Sequence[float]]) -> Tensor:
    """The stack with NaN wherever a line holds one of its own codes."""
    for depth in range(max(map(len, codes))):
        code = by_line(own[depth] if depth < len(own) else np.nan for own in codes)
        stack = graph.node("Where", graph.node("Equal", stack, code), np.nan, stack)
    return stack
