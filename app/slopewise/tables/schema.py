"""How a table was read. A model keeps this, and reads everything it scores the same way."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from pydantic import Field

from slopewise.documents import Document
from slopewise.engine.data.table import ColumnType
from slopewise.engine.data.target import label_text
from slopewise.engine.model import Model
from slopewise.tables.options import DecimalMark, Delimiter, Encoding, TimeZone, Year
from slopewise.tables.zones import transitions

Format = Literal["csv", "xlsx", "xls", "xlsb", "ods", "parquet", "json", "jsonl"]


class ReadAs(Document):
    """Every decision made about the file. Those that do not apply to it are null."""

    format: Format
    compression: Literal["gzip", "zip"] | None = None
    encoding: Encoding | None = None
    delimiter: Delimiter | None = None
    quoting: bool | None = None
    sheet: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    latest_year: Year | None = None
    time_zone: TimeZone | None = None
    missing: tuple[str, ...] = ()
    types: dict[str, ColumnType] = {}  # noqa: RUF012
    """The types that were set by an option."""


class Rule(Document):
    """How the cells of one column are typed."""

    name: str
    type: ColumnType
    decimal: DecimalMark | None = None
    """The decimal mark, if the column holds numbers, even as levels or as dates."""
    unit: str = ""
    """A word that follows the numbers, such as `kg`."""
    abbreviated: bool = False
    """Whether `k`, `M` and `B` after a number stand for thousands, millions and billions."""
    percent: Literal["written", "stored"] | None = None
    """Whether training read 12% from text, as 12, or from a workbook's percent cell, as 0.12."""
    day_first: bool | None = None
    """Null if training's dates did not say; a date that reads two ways is then refused."""
    latest_year: Year | None = None
    """The last year that two digits can stand for, if training had such years or was told."""
    periods: bool = False
    """Whether dates may be written as `01/2020`, `Jan-20`, `2019Q1` or `201901`."""
    local: bool = False
    """Whether a datetime is a local clock. If not, one with an offset is moved to UTC."""
    time_zone: TimeZone | None = None
    """Whose clock that is. A time with an offset is moved to it; with none, it stays as written."""
    offsets: tuple[int, ...] = ()
    """In seconds, those that training's times gave. With no `time_zone`, any other one warns."""
    utc_offset: int | None = Field(None, ge=-400_000, le=400_000)
    """In seconds, the greatest that training's local times gave. With no `time_zone`, Unix times
    are moved by it."""
    clock: Literal["time_of_day", "hours", "minutes", "units"] | None = None
    """Set where numbers are seconds, written `1:02:03`. With `minutes`, `2:03` is 123, and with
    `units`, so is `2m 3s`."""
    widened: bool = True
    """Whether a 32-bit float is read with every binary digit: 0.3 as 0.30000001192092896."""
    respelled: bool = False
    """Whether another spelling of exactly one level is that level, as `PARIS` is `Paris`."""
    single: bool = False
    """Whether training had 32-bit floats, so that a row's 0.30000001192092896 means their 0.3."""
    missing: tuple[str, ...] = ()
    """Markers of a missing value, besides the usual ones."""
    not_missing: tuple[str, ...] = ()
    """Usual markers that are levels here, such as `NA` among country codes."""
    not_totals: tuple[str, ...] = ()
    """Levels such as `Total`, which mark a scored file's last row as a total only if it adds up."""
    stray: bool = False
    """Whether training met text that is no value, so that prediction takes it as missing too."""

    def plain(self) -> dict[str, Any]:
        """The plain data that `cells.cell_reader` takes."""
        return dict(self) | {"transitions": self.time_zone and tuple(transitions(self.time_zone))}


class KnownRule(Rule):
    """A rule beside the levels that training saw, which other spellings then match. Not stored."""

    levels: tuple[str, ...] = ()


class Schema(Document):
    read_as: ReadAs
    columns: tuple[Rule, ...]

    def knowing(self, levels: Mapping[str, Sequence[str]]) -> "Schema":
        columns = tuple(
            KnownRule.model_construct(**dict(rule)).model_copy(
                update={"levels": tuple(levels[rule.name])}
            )
            # Where training took `yes` for stray text, it stays that.
            if rule.name in levels and rule.respelled and not rule.stray
            else rule
            for rule in self.columns
        )
        return self.model_copy(update={"columns": columns})

    def for_model(self, model: Model) -> "Schema":
        """Knowing the model's levels and classes. A number from 0 to 1 can be sent as a boolean."""
        levels = {
            column.name: column.levels or ("0", "1")
            for column in model.inputs
            if column.levels or (column.min, column.max) == (0, 1)
        }
        if model.target is not None and model.classes:
            levels[model.target] = tuple(map(label_text, model.classes))
        return self.knowing(levels)

    def rules(self, names: Iterable[str]) -> dict[str, dict[str, Any]]:
        """The named columns' rules, as the plain data that `cells.cell_reader` takes."""
        by_name = {rule.name: rule for rule in self.columns}
        return {name: by_name[name].plain() for name in names}
