"""Aliases: movable labels, such as `production`, on one version of a named model."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from slopewise.errors import ConflictError, NotFoundError
from slopewise.store.columns import Now, upsert
from slopewise.store.handle import Store
from slopewise.store.models import lock_name, not_found
from slopewise.store.records import Page, columns_of, newest_first, whole_number
from slopewise.store.schema import alias_moves, aliases, models

UNSET = 0
"""The version of an alias that does not exist."""


@dataclass(frozen=True)
class Alias:
    name: str
    alias: str
    model_id: str
    updated_at: datetime
    version: int


@dataclass(frozen=True)
class Move:
    moved_at: datetime
    from_version: int | None
    version: int | None
    model_id: str | None
    forced: bool
    reason: str | None


_COLUMNS = columns_of(Alias, aliases)


def version_of(store: Store, name: str, alias: str) -> int:
    with store.database.read() as db:
        return _version_of(db, name, alias)


def previous_version(store: Store, name: str, alias: str) -> int | None:
    """The version that the alias's last move took it from."""
    moves = sa.select(alias_moves.c.from_version).filter_by(name=name, alias=alias)
    with store.database.read() as db:
        version: int | None = db.scalar(moves.order_by(alias_moves.c.position.desc()).limit(1))
        return version


def put(
    store: Store,
    name: str,
    alias: str,
    version: int,
    *,
    expected: int | None = None,
    forced: bool = False,
    reason: str | None = None,
) -> Alias:
    """With `expected`, it moves only from that version. A candidate stops being one."""
    is_target = (models.c.name == name) & (models.c.version == whole_number(str(version)))
    with store.database.write() as db:
        lock_name(db, name)
        if (model_id := db.scalar(sa.select(models.c.id).where(is_target))) is None:
            raise not_found(db, f"{name}@{version}")
        # A move that was made already is not stale, so a request may be sent twice.
        if (current := _version_of(db, name, alias)) != version:
            refuse_stale(name, alias, current, expected)
            entry = {"version": version, "model_id": model_id, "forced": forced, "reason": reason}
            _record(db, name, alias, current, **entry)
        db.execute(models.update().filter_by(id=model_id, candidate=True).values(candidate=False))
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


def history(
    store: Store, name: str, alias: str, limit: int, cursor: str | None = None
) -> Page[Move]:
    """It outlives the alias and the versions that it names."""
    query = sa.select(*columns_of(Move, alias_moves)).filter_by(name=name, alias=alias)
    with store.database.read() as db:
        rows = newest_first(db, query, alias_moves, limit, cursor)
    if not (rows.items or cursor):
        raise _not_found(name, alias)
    return Page([Move(**row) for row in rows.items], rows.next_cursor)


def delete(store: Store, name: str, alias: str, expected: int | None = None) -> None:
    with store.database.write() as db:
        lock_name(db, name)
        if (current := _version_of(db, name, alias)) == UNSET:
            raise _not_found(name, alias)
        refuse_stale(name, alias, current, expected)
        db.execute(aliases.delete().filter_by(name=name, alias=alias))
        _record(db, name, alias, current)


def refuse_stale(name: str, alias: str, current: int, expected: int | None) -> None:
    if expected not in (None, current):
        now = "has been removed" if current == UNSET else f"now points to version {current}"
        raise ConflictError(
            "alias_moved",
            f"{name}@{alias} {now}, which this request did not expect. "
            "Look at its history, and then ask again if you still mean it.",
        )


def _version_of(db: sa.Connection, name: str, alias: str) -> int:
    query = sa.select(models.c.version).join_from(aliases, models)
    return db.scalar(query.where(aliases.c.name == name, aliases.c.alias == alias)) or UNSET


def _record(db: sa.Connection, name: str, alias: str, before: int, **entry: object) -> None:
    origin = {"name": name, "alias": alias, "from_version": before or None}
    db.execute(alias_moves.insert(), origin | entry)


def _not_found(name: str, alias: str) -> NotFoundError:
    return NotFoundError(
        "alias_not_found", f"The model {name!r} has no alias {alias!r}. GET /v1/aliases lists them."
    )
