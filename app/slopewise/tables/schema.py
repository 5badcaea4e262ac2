"""How a table was read. A model keeps this, and reads everything it scores the same way."""

from collections.abc import Iterable
from typing import Any, Literal

from slopewise.documents import Document
from slopewise.engine.data.table import ColumnType
from slopewise.tables.options import DecimalMark, Delimiter, Encoding, Year

Format = Literal["csv", "xlsx", "parquet", "json", "jsonl"]


class ReadAs(Document):
    """Every decision made about the file. Those that do not apply to it are null."""

    format: Format
    compression: Literal["gzip", "zip"] | None = None
    encoding: Encoding | None = None
    delimiter: Delimiter | None = None
    sheet: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    latest_year: Year | None = None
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
    missing: tuple[str, ...] = ()
    """Markers of a missing value, besides the usual ones."""
    not_missing: tuple[str, ...] = ()
    """Usual markers that are levels here, such as `NA` among country codes."""
    not_totals: tuple[str, ...] = ()
    """Levels such as `Total`, which mark a scored file's last row as a total only if it adds up."""
    stray: bool = False
    """Whether training met text that is no value, so that prediction takes it as missing too."""


class Schema(Document):
    read_as: ReadAs
    columns: tuple[Rule, ...]

    def rules(self, names: Iterable[str]) -> dict[str, dict[str, Any]]:
        """The named columns' rules, as the plain data that `cells.cell_reader` takes."""
        by_name = {rule.name: rule for rule in self.columns}
        return {name: by_name[name].model_dump(mode="json") for name in names}
