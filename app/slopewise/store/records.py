"""Rows as frozen records, singly and a page at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from slopewise.errors import InvalidInputError

R = TypeVar("R")


@dataclass(frozen=True)
class Page(Generic[R]):
    items: list[R]
    next_cursor: str | None


def columns_of(record: Any, table: sa.Table) -> list[sa.Column[Any]]:
    """The table's columns that the record has fields for."""
    return [table.c[field.name] for field in fields(record) if field.name in table.c]


def whole_number(text: str) -> int | None:
    """The number that `text` spells, if a database integer can hold it."""
    return int(text) if text.isascii() and text.isdigit() and len(text) <= 18 else None


def newest_first(
    db: sa.Connection, query: sa.Select[Any], table: sa.Table, limit: int, cursor: str | None
) -> Page[Mapping[str, Any]]:
    """The cursor is the last row's position, so rows added or deleted meanwhile shift nothing."""
    if cursor:
        if (position := whole_number(cursor)) is None:
            raise InvalidInputError(
                "invalid_cursor",
                f"The cursor {cursor!r} is not valid. Pass the next_cursor of the page before.",
            )
        query = query.where(table.c.position < position)
    query = query.add_columns(table.c.position).order_by(table.c.position.desc()).limit(limit + 1)
    rows = [dict(row) for row in db.execute(query).mappings()]
    positions = [row.pop("position") for row in rows]
    return Page(list(rows[:limit]), str(positions[limit - 1]) if len(rows) > limit else None)
