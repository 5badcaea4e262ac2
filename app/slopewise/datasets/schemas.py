"""Datasets as they are requested and shown."""

from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from slopewise.api.names import Line
from slopewise.api.paging import Page
from slopewise.documents import Document, Finding
from slopewise.store import datasets
from slopewise.tables.info import Profile, TableInfo
from slopewise.tables.options import ReadOptions
from slopewise.tables.schema import ReadAs


class Reading(Document):
    """What may be said about an upload, in whichever form it comes."""

    name: Line | None = None
    """A label for lists, and the start of its models' names. By default, the file's name."""
    options: ReadOptions | None = None
    """Overrides for what would be detected."""


class DatasetRequest(Reading):
    """Rows as JSON, or a stored dataset to read again."""

    rows: Annotated[list[dict[str, Any]], Field(fail_fast=True)] | None = None
    """One object a row, keyed by column. A missing value is null or absent."""
    source: str | None = Field(None, alias="from")
    """The id of a dataset whose original bytes are to be read again, with other `options`."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.rows is None) == (self.source is None):
            raise ValueError(
                "Send either `rows`, a list with an object for each row, or `from`, a dataset's id."
            )
        return self


class Dataset(Document):
    id: str = Field(examples=["ds_8f3a1c5e7b9d2f4a6c0e"])
    """Send it as `dataset_id` to POST /v1/jobs."""
    name: str = Field(examples=["houses.csv"])
    rows: int = Field(examples=[500])
    created_at: datetime
    findings: tuple[Finding, ...]
    """What you should know about how it was read. A clean file has none."""
    read_as: ReadAs
    columns: tuple[Profile, ...]

    @classmethod
    def of(cls, dataset: datasets.Dataset) -> Self:
        info = TableInfo.model_validate(dataset.info)
        return cls(
            id=dataset.id,
            name=dataset.name,
            rows=info.rows,
            created_at=dataset.created_at,
            findings=info.findings,
            read_as=info.read_as,
            columns=info.columns,
        )


class Rows(Page[dict[str, Any]]):
    """One object a row, keyed by column."""
