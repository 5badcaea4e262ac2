"""What steps need to know about the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from slopewise.engine.expressions import Expression, Levels, Source
from slopewise.engine.steps import Bin
from slopewise.engine.table import Column, Table


@dataclass(frozen=True)
class Summary:
    """A number over the training rows. With no value in any row, it is a constant zero."""

    mean: float = 0
    min: float = 0
    max: float = 0
    has_missing: bool = False
    is_empty: bool = False

    @classmethod
    def of(cls, column: Column) -> "Summary":
        if column.mean is None or column.min is None or column.max is None:
            return cls(has_missing=True, is_empty=True)
        return cls(column.mean, column.min, column.max, column.missing > 0)

    @property
    def is_constant(self) -> bool:
        # A computed constant, such as 0.3x / x, wobbles in its last bits.
        return self.max - self.min <= 1e-15 * max(abs(self.min), abs(self.max))


class Facts(Protocol):
    @property
    def table(self) -> Table: ...

    def summaries(self, expressions: Sequence[Expression]) -> list[Summary]: ...

    def levels_key(self, name: str) -> Levels:
        """With the levels that training rows have."""

    def quantile_edges(self, expression: Expression, step: Bin) -> tuple[float, ...]: ...


class ProfileFacts:
    """Stand-ins of the right size, for checking steps without reading a row."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._columns = {column.name: column for column in table.columns}

    def summaries(self, expressions: Sequence[Expression]) -> list[Summary]:
        return [
            Summary.of(self._columns[e.name]) if isinstance(e, Source) else Summary(max=1)
            for e in expressions
        ]

    def levels_key(self, name: str) -> Levels:
        return Levels.model_construct(name=name, levels=("",) * self._columns[name].distinct)

    def quantile_edges(self, expression: Expression, step: Bin) -> tuple[float, ...]:
        return tuple(range(step.bins - 1))
