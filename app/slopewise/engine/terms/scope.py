"""The names that a step can use: columns, calendar parts and the results of earlier steps."""

from dataclasses import dataclass

from slopewise.engine.data.table import Column, columns_by_name
from slopewise.engine.terms.expressions import (
    CALENDAR_LABELS,
    SECONDS_PER_DAY,
    Calendar,
    CalendarPart,
    Expression,
    Fill,
    Function,
    Key,
    Source,
    amounts,
    children,
)
from slopewise.engine.terms.survey import Facts
from slopewise.errors import InvalidInputError, did_you_mean

_CYCLE_DAYS: dict[CalendarPart, int] = {"month": 365, "weekday": 7, "hour": 1}
_MONTH_DAYS = 27
_ROWS_FOR_HOURS = 48
# Steps that each reuse the last one's result twice would otherwise double it every time.
_MAX_NODES = 200
_MAX_DEPTH = 20


@dataclass(frozen=True)
class Number:
    raw: Expression
    """Missing where any column that it reads is. Bins are made from this."""
    filled: Expression
    """Never missing. Terms are made from this."""
    gaps: Expression | None = None
    """Missing where the number needs an indicator of its own, if training had such rows."""
    dates: bool = False
    codes: tuple[float, ...] = ()
    """Values that are no amounts, and count as missing in `raw`."""

    @property
    def term(self) -> Expression:
        return Function(op="days", of=self.filled) if self.dates else self.filled

    @property
    def raw_term(self) -> Expression:
        return Function(op="days", of=self.raw) if self.dates else self.raw


class Scope:
    def __init__(self, facts: Facts) -> None:
        self.where = "The columns"
        """What errors are blamed on."""
        self._facts = facts
        self._columns = columns_by_name(facts.table)
        self._numbers: dict[str, Number] = {}
        self._keys: dict[str, tuple[Key, ...]] = {}

    def number(self, name: str) -> Number:
        if name not in self._numbers:
            if self.keys(name) and (name not in self._columns or self._columns[name].is_discrete):
                raise self.error(f"needs a number, but {name!r} is a category.")
            source, whole = amounts(self._columns[name]), Source(name=name)
            summary, with_codes = self._facts.summaries([source, whole])
            self._numbers[name] = Number(
                raw=source,
                filled=Fill(of=source, value=summary.mean),
                gaps=whole if with_codes.has_missing else None,
                dates=self._columns[name].type == "datetime",
                codes=self._columns[name].codes,
            )
        return self._numbers[name]

    def keys(self, name: str) -> tuple[Key, ...]:
        """Returns what a cross of this name is keyed by: nothing, for an unbinned number."""
        if not self._is_taken(name):
            known = [*self._columns, *self._numbers, *self._keys]
            raise InvalidInputError(
                "unknown_column",
                f"{self.where} names {name!r}, which is neither a column nor the `as` of an "
                f"earlier step.{did_you_mean(name, known)}",
            )
        if name not in self._keys and name in self._columns and self._columns[name].is_discrete:
            self._keys[name] = (self._facts.levels_key(name),)
        return self._keys.get(name, ())

    def calendar(self, column: Column) -> list[Calendar]:
        """Returns a datetime's parts of which training saw two cycles. Steps can name any part."""
        if column.time_of_day and not self._is_taken(f"{column.name}.hour"):
            hour = Calendar(column=column.name, part="hour")
            self._keys[hour.name] = (hour,)
            return [hour] if self._facts.table.rows >= _ROWS_FOR_HOURS else []
        if column.type != "datetime":
            return []
        [seen] = self._facts.summaries([amounts(column)])
        # Each value stands for the interval up to the next: 14 daily rows are two weeks.
        days = (seen.max - seen.min) / SECONDS_PER_DAY * (1 + 1 / max(column.distinct - 1, 1))
        parts = [Calendar(column=column.name, part=part) for part in CALENDAR_LABELS]
        self._keys |= {key.name: (key,) for key in parts if not self._is_taken(key.name)}
        # A row that stands for a whole month has no weekday or hour.
        is_monthly = days / max(column.distinct, 1) > _MONTH_DAYS
        shown = [part for part in _CYCLE_DAYS if part == "month" or not is_monthly]
        return [key for key in parts if key.part in shown and days >= 1.999 * _CYCLE_DAYS[key.part]]

    def is_binned(self, name: str) -> bool:
        return name in self._keys

    def name_number(self, alias: str | None, number: Number, column: str = "") -> str:
        """Gives a result its `as` name or, without one, lets it stand for `column`."""
        self.check_size(number.filled)
        name = self._claim(alias, column)
        self._numbers[name] = number
        return name

    def name_keys(self, alias: str | None, keys: tuple[Key, ...], column: str = "") -> None:
        self._keys[self._claim(alias, column)] = keys

    def unused_name(self, label: str) -> str:
        return self.unused_name(f"({label})") if self._is_taken(label) else label

    def check_size(self, expression: Expression) -> None:
        layer, nodes = [expression], 0
        for _ in range(_MAX_DEPTH):
            nodes += len(layer)
            layer = [child for node in layer for child in children(node)]
            if nodes > _MAX_NODES:
                break
        if layer:
            raise self.error("builds on too many earlier steps. Compute it in the table instead.")

    def error(self, problem: str) -> InvalidInputError:
        return InvalidInputError("invalid_step", f"{self.where} {problem}")

    def _claim(self, alias: str | None, column: str) -> str:
        if alias is None or alias == column:
            return column
        if self._is_taken(alias):
            raise self.error(f"is named {alias!r}, which is already taken. Choose another `as`.")
        return alias

    def _is_taken(self, name: str) -> bool:
        return name in self._columns or name in self._numbers or name in self._keys
