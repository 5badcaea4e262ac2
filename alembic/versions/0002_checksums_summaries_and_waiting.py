"""Checksums of dataset files, summaries for lists, jobs that wait, and deleted jobs' durations."""

import json
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("checksums", sa.JSON(none_as_null=True)))
    op.add_column("jobs", sa.Column("waiting_for", sa.JSON(none_as_null=True)))
    op.add_column("jobs", sa.Column("waiting_since", sa.Double))
    op.add_column("jobs", sa.Column("retry_at", sa.Double))
    op.create_table(
        "deleted_jobs",
        sa.Column("status", sa.Text, primary_key=True),
        sa.Column("at_most_seconds", sa.Double, primary_key=True),
        sa.Column("jobs", sa.BigInteger, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
    )
    summarise("datasets", sa.column("info", sa.JSON), dataset_summary)
    summarise("models", sa.column("document", sa.Text), model_summary)


def summarise(name: str, source: sa.ColumnClause[Any], summary: Callable[[Any], Any]) -> None:
    """A row at a time, since each may be large."""
    op.add_column(name, sa.Column("summary", sa.JSON))
    table = sa.table(name, sa.column("id"), sa.column("summary", sa.JSON), source)
    db = op.get_bind()
    for row_id in db.scalars(sa.select(table.c.id)).all():
        stored = db.scalar(sa.select(source).where(table.c.id == row_id))
        db.execute(table.update().where(table.c.id == row_id).values(summary=summary(stored)))


def dataset_summary(info: dict[str, Any]) -> dict[str, Any]:
    return {
        "rows": info["rows"],
        "column_count": len(info["columns"]),
        "read_as": info["schema"]["read_as"],
        "findings": info["findings"][:10],
    }


def model_summary(document: str) -> dict[str, Any]:
    model = json.loads(document)["model"]
    for metrics in filter(None, model["metrics"].values()):
        metrics.pop("confusion", None)
    return {name: model.get(name) for name in ("task", "target", "metrics")}
