"""What a caller may say about reading a file, and how much a file may hold."""

import codecs
import io
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from slopewise.documents import Document, Name
from slopewise.engine.data.table import ColumnType
from slopewise.errors import InvalidInputError, TooLargeError
from slopewise.settings import Settings
from slopewise.tables.zones import known_zone

DecimalMark = Literal[".", ","]

_NOT_FOR_FILES = ("idna", "punycode", "undefined", "unicode-escape", "raw-unicode-escape")


def _known_encoding(name: str) -> str:
    with suppress(LookupError, ValueError):
        io.TextIOWrapper(io.BytesIO(), name)
        if codecs.lookup(name).name not in _NOT_FOR_FILES:
            return name
    raise ValueError(f"{name!r} is not a text encoding. Try utf-8, cp1252 or gbk.")


def _one_character(delimiter: str) -> str:
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter, delimiter)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise ValueError("A delimiter is one ASCII character other than a quote or a line end.")
    return delimiter


def _as_texts(markers: Any) -> Any:
    listed = markers if isinstance(markers, list | tuple) else [markers]
    return [str(marker) if isinstance(marker, int | float) else marker for marker in listed]


Encoding = Annotated[str, AfterValidator(_known_encoding)]
Delimiter = Annotated[str, AfterValidator(_one_character)]
TimeZone = Annotated[str, AfterValidator(known_zone)]
Year = Annotated[int, Field(ge=1099, le=9999)]
RowCount = Annotated[int, Field(ge=0, le=1_000_000)]


class ReadOptions(Document):
    """Each option overrides what would be detected."""

    encoding: Encoding | None = None
    """The text encoding, such as `cp1251` or `shift_jis`."""
    delimiter: Delimiter | None = None
    """The character between fields. A space stands for any run of spaces and tabs."""
    quoting: bool | None = None
    """Whether double quotes enclose values. If false they are text, and every line is a row."""
    header: bool | None = None
    """Whether the first row of the table names the columns."""
    skip_rows: RowCount | None = None
    """Lines above the table, counting empty ones."""
    skip_footer: RowCount | None = Field(None, le=100)
    """Rows of totals or notes below the table, not counting empty ones. 0 keeps every row."""
    sheet: str | RowCount | None = None
    """A workbook's sheet, by name or by position from 0."""
    decimal: DecimalMark | None = None
    """The decimal mark."""
    day_first: bool | None = None
    """Whether 01/02/2024 is the first of February."""
    latest_year: Year | None = None
    """The last year that two digits can stand for: at 2039, `39` is 2039 and `40` is 1940."""
    time_zone: TimeZone | None = None
    """Whose clock the datetimes follow, such as `Europe/Paris` or `+01:00`."""
    missing: Annotated[tuple[Name, ...], BeforeValidator(_as_texts)] = ()
    """More values that mean missing, such as `-999`."""
    types: dict[Name, ColumnType] = Field(default_factory=dict, examples=[{}])
    """Types by column name, such as `{"rank": "category"}`."""


def _default(setting: str) -> Any:
    return Settings.model_fields[setting].default


@dataclass(frozen=True)
class ReadLimits:
    """The settings that bear on reading, under their own names."""

    encodings: str = _default("encodings")
    max_json_bytes: int = _default("max_json_bytes")
    max_unpacked_bytes: int = _default("max_unpacked_bytes")
    max_columns: int = _default("max_columns")
    max_cell_length: int = _default("max_cell_length")
    max_json_depth: int = _default("max_json_depth")

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(**{field.name: getattr(settings, field.name) for field in fields(cls)})

    def check(self, setting: str, amount: int, subject: str) -> None:
        """Refuse an `amount` over the limit. `subject` opens the message."""
        limit = getattr(self, setting)
        if amount > limit:
            error = TooLargeError if setting.endswith("_bytes") else InvalidInputError
            raise error(
                "limit_exceeded",
                f"{subject}: the limit is {limit:,}. "
                f"Reduce it, or raise SLOPEWISE_{setting.upper()}.",
            )
