"""Safe retries. A key is kept on the row that its request made, for as long as that row lives."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import sqlalchemy as sa

from slopewise.errors import InvalidInputError
from slopewise.store.columns import storable, upsert


@dataclass(frozen=True)
class Idempotency:
    key: str
    fingerprint: str
    """A digest of the request, to tell a retry from a different request with the same key."""

    @property
    def digest(self) -> str:
        """Of fixed length, because PostgreSQL cannot index long text."""
        return sha256(storable(self.key).encode()).hexdigest()


def made_earlier(db: sa.Connection, table: sa.Table, request: Idempotency | None) -> str | None:
    """The id of what an earlier request with this key made."""
    if request is None:
        return None
    same_key = table.c.idempotency_key == request.digest
    row = db.execute(sa.select(table.c.id, table.c.fingerprint).where(same_key)).first()
    if row and row.fingerprint != request.fingerprint:
        raise InvalidInputError(
            "idempotency_key_reused",
            f"The Idempotency-Key {request.key!r} was used for a different request, which made "
            f"{row.id}. Send a new key with each new request.",
        )
    return row.id if row else None


def insert_once(
    db: sa.Connection, table: sa.Table, request: Idempotency | None, **values: Any
) -> str:
    """Insert a row, unless a request with the same key got there first. Returns the row's id."""
    if request is not None:
        values |= {"idempotency_key": request.digest, "fingerprint": request.fingerprint}
    insert = upsert(db, table).on_conflict_do_nothing(index_elements=["idempotency_key"])
    db.execute(insert, values)
    return made_earlier(db, table, request) or str(values["id"])
