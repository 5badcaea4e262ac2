"""Stored models, and the references that name them: an id, `name`, `name@3` or `name@alias`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from slopewise.errors import ConflictError, NotFoundError, did_you_mean
from slopewise.store.columns import upsert
from slopewise.store.handle import Store
from slopewise.store.ids import new_id
from slopewise.store.records import Page, columns_of, newest_first, whole_number
from slopewise.store.schema import alias_moves, aliases, model_names, models
from slopewise.store.schema import training_rows as filters

_BY_ID_OR_NAME = """SELECT coalesce(
    (SELECT id FROM models WHERE id = :name),
    (SELECT id FROM models WHERE name = :name AND candidate = FALSE
        ORDER BY version DESC LIMIT 1))"""
_BY_VERSION = "SELECT id FROM models WHERE name = :name AND version = :version"
_BY_ALIAS = "SELECT model_id FROM aliases WHERE name = :name AND alias = :alias"


@dataclass(frozen=True)
class ModelRecord:
    """A model without its document. Only `aliases` and `candidate` ever change."""

    id: str
    name: str
    version: int
    job_id: str | None
    dataset_id: str | None
    created_at: datetime
    summary: dict[str, Any]
    """What lists show of the document."""
    aliases: tuple[str, ...]
    candidate: bool
    """Whether the bare name skips it, as it does until an alias is moved to it."""


_SELECT = sa.select(*columns_of(ModelRecord, models))


def add(
    store: Store, name: str, document: str, summary: dict[str, Any] | None = None, **origin: Any
) -> ModelRecord:
    """Store a SavedModel's JSON as the next version of `name`."""
    with store.database.write() as db:
        return _get(db, insert(db, name, document, summary, **origin))


def insert(
    db: sa.Connection,
    name: str,
    document: str,
    summary: dict[str, Any] | None,
    training_rows: bytes | None = None,
    **origin: Any,
) -> str:
    """`origin` is what is known of its `job_id`, `dataset_id` and `spec`, and `candidate`."""
    count_up = upsert(db, model_names).on_conflict_do_update(
        index_elements=["name"], set_={"last_version": model_names.c.last_version + 1}
    )
    version = db.scalar(
        count_up.returning(model_names.c.last_version), {"name": name, "last_version": 1}
    )
    model_id = new_id("mdl")
    values = {"id": model_id, "name": name, "version": version, "document": document}
    db.execute(models.insert(), values | origin | {"summary": summary})
    if training_rows is not None:
        db.execute(filters.insert(), {"model_id": model_id, "filter": training_rows})
    return model_id


def resolve(store: Store, ref: str) -> str:
    """The id that a reference means at this instant. One indexed lookup, made for every request."""
    name, at, selector = ref.partition("@")
    if not at:
        model_id = store.database.lookup(_BY_ID_OR_NAME, name=name)
    elif (version := whole_number(selector)) is not None:
        model_id = store.database.lookup(_BY_VERSION, name=name, version=version)
    else:
        model_id = store.database.lookup(_BY_ALIAS, name=name, alias=selector)
    if model_id is None:
        with store.database.read() as db:
            raise not_found(db, ref)
    return str(model_id)


def count_changes(store: Store) -> int:
    """A number that rises whenever a reference may have come to mean something else.

    It adds the versions ever made, the versions deleted and the moves of aliases.
    """
    return int(
        store.database.lookup(
            """SELECT 2 * (SELECT coalesce(sum(last_version), 0) FROM model_names)
                - (SELECT count(*) FROM models) + (SELECT count(*) FROM alias_moves)"""
        )
    )


def get(store: Store, model_id: str) -> ModelRecord:
    with store.database.read() as db:
        return _get(db, model_id)


def document(store: Store, model_id: str) -> str:
    """The model's SavedModel as JSON. It never changes, so it may be cached by id."""
    with store.database.read() as db:
        text: str | None = db.scalar(sa.select(models.c.document).where(models.c.id == model_id))
        if text is None:
            raise not_found(db, model_id)
        return text


def spec(store: Store, model_id: str) -> dict[str, Any] | None:
    """The engine's Spec that trained it, as JSON, if that is known."""
    with store.database.read() as db:
        found: dict[str, Any] | None = db.scalar(sa.select(models.c.spec).filter_by(id=model_id))
        return found


def training_rows(store: Store, model_id: str) -> bytes | None:
    """The filter that recognises the rows that trained it, if it has one."""
    with store.database.read() as db:
        found: bytes | None = db.scalar(sa.select(filters.c.filter).filter_by(model_id=model_id))
        return found


def add_training_rows(store: Store, model_id: str, found: bytes) -> None:
    """Gives a filter to a model that has none, unless the model has just been deleted."""
    with store.database.write() as db:
        if db.scalar(sa.select(models.c.id).filter_by(id=model_id).with_for_update(read=True)):
            row = {"model_id": model_id, "filter": found}
            db.execute(upsert(db, filters).on_conflict_do_nothing(), row)


def page(
    store: Store, limit: int, cursor: str | None = None, name: str | None = None
) -> Page[ModelRecord]:
    query = _SELECT if name is None else _SELECT.where(models.c.name == name)
    with store.database.read() as db:
        rows = newest_first(db, query, models, limit, cursor)
        return Page(_with_aliases(db, rows.items), rows.next_cursor)


def delete(store: Store, model_id: str, *, force: bool = False) -> None:
    """With `force`, its aliases go with it. Its version number is never used again."""
    with store.deleting() as db:
        lock_name(db, _get(db, model_id).name)
        model = _get(db, model_id)
        if model.aliases and not force:
            refs = " and ".join(f"{model.name}@{alias}" for alias in model.aliases[:5])
            raise ConflictError(
                "model_in_use",
                f"Version {model.version} is in use as {refs}. Move or remove the alias first, "
                "or delete both with `force`.",
            )
        removal = {
            "from_version": model.version,
            "forced": True,
            "reason": "Deleted with its model",
        }
        for alias in model.aliases:
            db.execute(alias_moves.insert(), {"name": model.name, "alias": alias, **removal})
        db.execute(models.delete().where(models.c.id == model_id))


def lock_name(db: sa.Connection, name: str) -> None:
    """Changes to one name's versions and aliases take turns, until the transaction ends."""
    db.execute(sa.select(model_names.c.name).filter_by(name=name).with_for_update())


def not_found(db: sa.Connection, ref: str) -> NotFoundError:
    name = ref.partition("@")[0]
    if newest := db.scalar(sa.select(sa.func.max(models.c.version)).where(models.c.name == name)):
        if ref == name:
            return NotFoundError(
                "model_not_found",
                f"Every version of {name!r} is a candidate, which the bare name does not serve. "
                f"Ask for {name}@{newest}, or move an alias to it.",
            )
        known = ", ".join(db.scalars(sa.select(aliases.c.alias).where(aliases.c.name == name)))
        hint = f" The newest version of {name!r} is {newest}, and its aliases: {known or 'none'}."
    else:
        names = db.scalars(sa.select(models.c.name).distinct().limit(1_000))
        hint = did_you_mean(name, names) or " GET /v1/models lists them."
    return NotFoundError("model_not_found", f"There is no model {ref!r}.{hint}")


def _get(db: sa.Connection, model_id: str) -> ModelRecord:
    if row := db.execute(_SELECT.where(models.c.id == model_id)).first():
        return _with_aliases(db, [row._asdict()])[0]
    raise not_found(db, model_id)


def _with_aliases(db: sa.Connection, rows: Sequence[Mapping[str, Any]]) -> list[ModelRecord]:
    found: dict[str, list[str]] = {row["id"]: [] for row in rows}
    query = sa.select(aliases.c.model_id, aliases.c.alias).where(aliases.c.model_id.in_(found))
    for model_id, alias in db.execute(query):
        found[model_id].append(alias)
    return [ModelRecord(**row, aliases=tuple(sorted(found[row["id"]]))) for row in rows]
