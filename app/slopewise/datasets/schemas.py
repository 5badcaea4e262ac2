"""Datasets as they are requested and shown."""

from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import Field, ModelWrapValidatorHandler, model_validator

from slopewise.api.names import Line
from slopewise.api.paging import Page
from slopewise.documents import Document, Finding, Name
from slopewise.engine.data.table import ColumnType
from slopewise.store import datasets
from slopewise.tables.info import Profile, Upload
from slopewise.tables.options import ReadOptions
from slopewise.tables.schema import ReadAs


class OptionChanges(ReadOptions):
    """Each option overrides what would be detected. A null one is detected again."""

    types: dict[Name, ColumnType | None] = Field(default_factory=dict, examples=[{}])  # type: ignore[assignment]
    """Types by column name, such as `{"rank": "category"}`. A null one is detected again."""

    @model_validator(mode="wrap")
    @classmethod
    def _nulls_count_as_set(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        changes = handler(data)
        if isinstance(data, dict):
            changes.model_fields_set.update(data)
        return changes


class Reading(Document):
    """What may be said about an upload, in whichever form it comes."""

    name: Line | None = None
    """A label for lists, and the start of its models' names. By default, the file's name."""
    options: OptionChanges | None = None
    """Overrides for what would be detected."""
    like: Name | None = Field(None, exclude_if=lambda like: like is None)
    """A model. The table is read as its training file was, and keeps only that file's columns."""
    force: bool = Field(False, exclude_if=lambda force: not force)
    """With `like` or in a join: go on though a column looks renamed or has changed its scale."""


class DatasetRequest(Reading):
    """Rows as JSON, a stored dataset to read again, or stored datasets to join."""

    rows: Annotated[list[dict[str, Any]], Field(fail_fast=True)] | None = None
    """One object a row, keyed by column. A missing value is null or absent."""
    source: str | Annotated[list[str], Field(min_length=1, max_length=1_000)] | None = Field(
        None, alias="from"
    )
    """A dataset's id, to read its original bytes again with other `options`.

    Or a list of ids, to store their rows in that order as one dataset. Columns match by name.
    """

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.rows is None) == (self.source is None):
            raise ValueError(
                "Send either `rows`, a list with an object for each row, or `from`, a dataset's id."
            )
        return self


class DatasetSummary(Document):
    id: str = Field(examples=["ds_8f3a1c5e7b9d2f4a6c0e"])
    """Send it as `dataset_id` to POST /v1/jobs."""
    name: str = Field(examples=["houses.csv"])
    rows: int = Field(examples=[500])
    column_count: int = Field(examples=[6])
    created_at: datetime
    findings: tuple[Finding, ...]
    """What you should know about how it was read. A clean file has none; lists show up to ten."""
    read_as: ReadAs
    corrections: dict[str, Any] = Field(default_factory=dict, examples=[{"missing": ["-999"]}])
    """The reading options that were given, for it or for the datasets that it was made from."""
    made_from: tuple[Upload, ...] = ()
    """If it was read again or joined: the uploads whose rows it holds, in order."""

    @classmethod
    def listed(cls, dataset: datasets.Listed) -> Self:
        return cls(
            id=dataset.id, name=dataset.name, created_at=dataset.created_at, **dataset.summary
        )


class Dataset(DatasetSummary):
    columns: tuple[Profile, ...]

    @classmethod
    def without_columns(cls, dataset: datasets.Dataset) -> Self:
        whole = datasets.summary(dataset.info) | {"findings": dataset.info["findings"]}
        return cls(
            id=dataset.id, name=dataset.name, created_at=dataset.created_at, columns=(), **whole
        )


class Rows(Page[dict[str, Any]]):
    """One object a row, keyed by column."""
