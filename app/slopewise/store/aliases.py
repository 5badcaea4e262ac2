"""Aliases: movable labels, such as `production`, on one version of a named model."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from slopewise.errors import NotFoundError
from slopewise.store.columns import Now, upsert
from slopewise.store.handle import Store
from slopewise.store.models import not_found
from slopewise.store.records import Page, columns_of, newest_first, whole_number
from slopewise.store.schema import aliases, models


@dataclass(frozen=True)
class Alias:
    name: str
    alias: str
    model_id: str
    updated_at: datetime
    version: int


_COLUMNS = columns_of(Alias, aliases)


def put(store: Store, name: str, alias: str, version: int) -> Alias:
    is_target = (models.c.name == name) & (models.c.version == whole_number(str(version)))
    with store.database.write() as db:
        model_id = db.scalar(sa.select(models.c.id).where(is_target).with_for_update(read=True))
        if model_id is None:
            raise not_found(db, f"{name}@{version}")
        move = upsert(db, aliases).on_conflict_do_update(
            index_elements=["name", "alias"], set_={"model_id": model_id, "updated_at": Now()}
        )
        values = {"name": name, "alias": alias, "model_id": model_id}
        row = db.execute(move.returning(*_COLUMNS), values).one()
        return Alias(**row._asdict(), version=version)


def page(
    store: Store, limit: int, cursor: str | None = None, name: str | None = None
) -> Page[Alias]:
    query = sa.select(*_COLUMNS, models.c.version).join_from(aliases, models)
    if name is not None:
        query = query.where(aliases.c.name == name)
    with store.database.read() as db:
        rows = newest_first(db, query, aliases, limit, cursor)
    return Page([Alias(**row) for row in rows.items], rows.next_cursor)


def delete(store: Store, name: str, alias: str) -> None:
    with store.database.write() as db:
        statement = aliases.delete().where(aliases.c.name == name, aliases.c.alias == alias)
        if not db.execute(statement).rowcount:
            raise NotFoundError(
                "alias_not_found",
                f"The model {name!r} has no alias {alias!r}. GET /v1/aliases lists them.",
            )
