"""Collects the nodes and constants of an ONNX graph.

A node costs a runtime about a microsecond however little it does, and a searched model has
thousands of conditions. So like things are worked out together, as the lines of a *stack*: a
tensor of things × rows.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

Tensor = str
"""The name of a value in the graph."""
Thing = TypeVar("Thing", bound=Hashable)

ML_DOMAIN = "ai.onnx.ml"


class Graph:
    def __init__(self, taken: Collection[str]) -> None:
        """`taken` are the names of the inputs and outputs, which users chose."""
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._taken = frozenset(taken)
        self._made: dict[Hashable, Tensor] = {}

    def node(self, op: str, *inputs: Tensor | ArrayLike, **attributes: Any) -> Tensor:
        """The result of one operator. An input that is no tensor's name becomes a constant."""
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        recipe = op, *names, repr(attributes)
        if recipe not in self._made:
            name = self._name(recipe, op)
            domain = ML_DOMAIN if op == "LabelEncoder" else None
            self.nodes.append(helper.make_node(op, names, [name], domain=domain, **attributes))
        return self._made[recipe]

    def constant(self, values: ArrayLike) -> Tensor:
        array = np.asarray(values)
        recipe = array.dtype.str, array.shape, array.tobytes()
        if recipe not in self._made:
            name = self._name(recipe, "constant")
            typed = array.astype(object) if array.dtype.kind == "U" else array
            self.constants.append(numpy_helper.from_array(typed, name))
        return self._made[recipe]

    def _name(self, recipe: Hashable, stem: str) -> Tensor:
        name = f"{stem}_{len(self._made)}"
        while name in self._taken:
            name += "_"
        self._made[recipe] = name
        return name

    def cast(self, tensor: Tensor, dtype: type[np.generic]) -> Tensor:
        return self.node("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def fill(self, tensor: Tensor, values: ArrayLike) -> Tensor:
        return self.node("Where", self.node("IsNaN", tensor), values, tensor)

    def join(self, stacks: Sequence[Tensor]) -> Tensor:
        return stacks[0] if len(stacks) == 1 else self.node("Concat", *stacks, axis=0)

    def stack_columns(self, columns: Sequence[Tensor]) -> Tensor:
        """From tensors of rows × 1. Laying them end to end is far quicker than side by side."""
        return self.node("Reshape", self.join(columns), [len(columns), -1])

    def pick(self, stack: Tensor, lines: Sequence[int], height: int) -> Tensor:
        """Some lines of a stack that has `height` of them."""
        return stack if list(lines) == list(range(height)) else self.node("Gather", stack, lines)

    def stack(
        self,
        things: Sequence[Thing],
        kind: Callable[[Thing], Hashable],
        build: Callable[[Any], Tensor],
    ) -> Tensor:
        """A line for each thing. `build` stacks a list of different things that are of one kind."""
        batches = by_kind(list(dict.fromkeys(things)), kind)
        built = (thing for batch in batches for thing in batch)
        lines = {thing: line for line, thing in enumerate(built)}
        stack = self.join([build(batch) for batch in batches])
        return self.pick(stack, [lines[thing] for thing in things], len(lines))

    def count_reached(self, stack: Tensor, edges: Sequence[Sequence[float]]) -> Tensor:
        """For each line: how many of its own sorted edges are at or below the value. NaN gives 0.

        ONNX has no search, so this is a binary one, with a step for each bit of the count.
        """
        steps = max(1, *map(len, edges)).bit_length()
        # Entry k of a line is its k-th edge. No value reaches the NaN after its last one.
        table = np.full((len(edges), 2**steps), np.nan)
        for line, own in zip(table, edges, strict=True):
            line[1 : len(own) + 1] = own
        starts = self.constant(by_line(range(0, table.size, 2**steps), np.int64))
        found = starts
        for step in reversed(range(steps)):
            further = self.node("Add", found, 2**step)
            edge = self.node("Gather", table.ravel(), further)
            found = self.node("Where", self.node("GreaterOrEqual", stack, edge), further, found)
        return self.node("Sub", found, starts)


def by_kind(things: Sequence[Thing], kind: Callable[[Thing], Hashable]) -> list[list[Thing]]:
    batches = defaultdict(list)
    for thing in things:
        batches[kind(thing)].append(thing)
    return list(batches.values())


def by_line(values: Any, dtype: type[np.generic] = np.float64) -> Any:
    """A constant with one value for each line of a stack."""
    return np.fromiter(values, dtype)[:, None]
