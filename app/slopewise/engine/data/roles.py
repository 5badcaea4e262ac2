"""What each column of a table is read for, and which say when, or of whom, a row is."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from slopewise.engine.data.table import Column, Frame, Mask, Table, columns_by_name, read_blocks
from slopewise.engine.data.target import Target

# With fewer values than this, any column can be unique by chance.
_VALUES_TO_JUDGE_KEYS = 20
# Different values per row. Tables repeat rows, and a text key would then let a model look its
# validation rows up.
_KEY_SHARE = 0.9
_NAMED_KEY_SHARE = 0.3
_KEY_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid|key|index|idx)|id[\W_].*|unnamed.*|no\.?|#|"
    r"row[\W_]?(names?|number|num|no|id)?|(customer|user|order|record|serial)[\W_]?(id|no|number))"
    r"|.*[a-z](Id|ID)"
)
_ENTITY_NAME = re.compile(
    r"(?i)(account|client|customer|household|member|participant|patient|person|subject|user)"
    r"[\W_]?(id|no|number)?"
)
# A column that is not named like a key passes for one with at most this many rows per value.
_ROWS_PER_ENTITY = 20
_FEWEST_DATED_ROWS, _FEWEST_MOMENTS = 50, 12
_BIRTH = re.compile(r"(?i)birth|born|(^|[\W_])dob($|[\W_])")
_NOT_THE_EVENT = re.compile(
    r"(?i)sign.?up|join|since|regist|hire|open|found|built|first|last|prev|next|expir|due|until|"
    r"(^|[\W_])end|clos|cancel|ship|deliver|updat|modif"
)
_THE_EVENT = re.compile(
    r"(?i)^(date|time|datetime|timestamp|day|month|period|ds)$|order|event|trans|sale|sold"
)


@dataclass(frozen=True)
class Roles:
    """What each column is read for."""

    features: tuple[Column, ...]
    """The columns that are terms of their own."""
    inputs: tuple[Column, ...]
    """Those, and the ones that only steps read."""
    target: Target | None
    weight: str | None = None
    order_by: str | None = None
    """Set where earlier rows are to predict later ones."""
    group_by: str | None = None
    exposure: str | None = None
    texts: frozenset[str] = frozenset()
    """The inputs that are read as free text."""

    @property
    def inputs_without_text(self) -> tuple[Column, ...]:
        return tuple(column for column in self.inputs if column.name not in self.texts)

    @property
    def helpers(self) -> tuple[str, ...]:
        """The columns that every pass reads, whatever terms it needs."""
        names = (self.target.column.name if self.target else None, self.weight, self.exposure)
        return tuple(dict.fromkeys(name for name in names if name is not None))

    @property
    def columns(self) -> tuple[str, ...]:
        """Every column that fitting or scoring a row reads."""
        return tuple(dict.fromkeys([*(column.name for column in self.inputs), *self.helpers]))

    def usable(self, frame: Frame) -> Mask:
        """Returns the rows that have a target value, some weight and some exposure."""
        keep = np.ones(frame.rows, np.bool_)
        if self.target is not None:
            keep = ~frame.is_missing(self.target.column.name)
        for name in filter(None, (self.weight, self.exposure)):
            keep = keep & (frame.values[name] > 0)
        return keep

    def profiled_as(self, table: Table) -> "Roles":
        """Returns the same roles, with the profiles that their columns have in another table."""
        columns = columns_by_name(table)
        return replace(
            self,
            features=tuple(columns[column.name] for column in self.features),
            inputs=tuple(columns[column.name] for column in self.inputs),
            target=self.target and replace(self.target, column=columns[self.target.column.name]),
        )


def is_identifier(column: Column, rows: int) -> bool:
    if column.distinct < _VALUES_TO_JUDGE_KEYS:
        return False
    share, is_named = column.distinct / (rows - column.missing), _KEY_NAME.fullmatch(column.name)
    if column.type == "category":
        return column.missing < rows / 2 and share >= (_NAMED_KEY_SHARE if is_named else _KEY_SHARE)
    return column.type == "number" and column.whole and bool(is_named) and share >= _KEY_SHARE


def repeating_key(columns: Iterable[Column], rows: int) -> str | None:
    """Returns the column that most plausibly says whose each row is, if its values repeat."""
    ranked = []
    for column in columns:
        present = rows - column.missing
        named = bool(_KEY_NAME.fullmatch(column.name) or _ENTITY_NAME.fullmatch(column.name))
        if column.type == "category":
            is_key = named or present <= _ROWS_PER_ENTITY * column.distinct
        else:
            is_key = named and column.type == "number" and column.whole
        if is_key and _VALUES_TO_JUDGE_KEYS <= column.distinct < present > rows / 2:
            # A row's own id, with a stray repeat, must not displace the customer's.
            repeats = column.distinct < _KEY_SHARE * present
            ranked.append((repeats, named, column.distinct, column.name))
    return max(ranked)[-1] if ranked else None


def event_time(columns: Iterable[Column], table: Table) -> str | None:
    """Returns the datetime that most plausibly says when each row happened, if there is one.

    The next rows will not be of people born later, so a date of birth is never taken.
    """

    def dated_rows(column: Column) -> int:
        if not column.codes:
            return table.rows - column.missing
        return sum(int(column.has_amount(x).sum()) for _, x in read_blocks(table, [column.name]))

    dated = [
        column
        for column in columns
        if column.type == "datetime"
        and column.distinct >= _FEWEST_MOMENTS
        and dated_rows(column) >= max(_FEWEST_DATED_ROWS, 0.8 * table.rows)
        and not _BIRTH.search(column.name)
    ]

    def plausibility(column: Column) -> tuple[bool, int, int, float]:
        hint = bool(_THE_EVENT.search(column.name)) - 2 * bool(_NOT_THE_EVENT.search(column.name))
        # Dates that describe an entity reach further back than those of its events.
        return hint >= 0, dated_rows(column), hint, (column.min or 0) - (column.max or 0)

    return max(dated, key=plausibility).name if dated else None
