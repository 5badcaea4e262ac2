"""What is known about a stored table. Small enough to keep in a database row."""

from pydantic import Field

from slopewise.documents import Document, Finding
from slopewise.engine.data.table import Column
from slopewise.tables.options import ReadOptions
from slopewise.tables.schema import ReadAs, Schema

FORMAT_VERSION = 2


class Histogram(Document):
    """Counts between equally spaced edges. Estimated from a sample in a large table."""

    edges: tuple[float, ...]
    counts: tuple[int, ...]


class LevelCount(Document):
    value: str
    count: int


class Profile(Column):
    """A column's profile, with a sketch of its distribution. Datetimes are seconds since 1970."""

    histogram: Histogram | None = None
    top: tuple[LevelCount, ...] = ()
    """The commonest levels of a category or a boolean."""
    duration: bool = Field(False, exclude_if=lambda duration: not duration)
    """Whether its numbers are seconds that the file wrote as lengths of time, such as `1:02:03`."""


class Upload(Document):
    """A dataset as it was first stored. It may have been deleted since."""

    id: str
    name: str


class TableInfo(Document):
    format_version: int = FORMAT_VERSION
    rows: int
    group_rows: int
    """Rows that share one list of levels in the Parquet file."""
    columns: tuple[Profile, ...]
    findings: tuple[Finding, ...]
    options: ReadOptions = ReadOptions()
    """The options that were given, as opposed to detected."""
    made_from: tuple[Upload, ...] = Field((), exclude_if=lambda uploads: not uploads)
    """The uploads whose rows it holds, if it was read again or joined."""
    corrections: ReadOptions | None = Field(None, exclude_if=lambda options: options is None)
    """For such a table: the options that were given for it, and for those that it came from."""
    sources: tuple[str, ...] = Field((), exclude=True)
    """Datasets of the first format have it, and nothing reads it."""
    table_schema: Schema = Field(alias="schema")

    @property
    def schema(self) -> Schema:  # type: ignore[override]  # Pydantic's own is deprecated.
        return self.table_schema

    @property
    def read_as(self) -> ReadAs:
        return self.table_schema.read_as
