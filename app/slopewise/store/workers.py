"""Which workers are alive, by their heartbeats."""

import os
import socket
from dataclasses import dataclass

import sqlalchemy as sa

from slopewise.store.columns import Now, upsert
from slopewise.store.handle import Store
from slopewise.store.records import columns_of
from slopewise.store.schema import workers


@dataclass(frozen=True)
class WorkerRecord:
    id: str
    host: str
    pid: int


def beat(store: Store, worker_id: str, seconds: float) -> None:
    """Count this process as a live worker for so many seconds more."""
    expiry = {"expires_at": Now() + seconds}
    with store.database.write() as db:
        db.execute(
            upsert(db, workers)
            .values(id=worker_id, host=socket.gethostname(), pid=os.getpid(), **expiry)
            .on_conflict_do_update(index_elements=["id"], set_=expiry)
        )


def retire(store: Store, worker_id: str) -> None:
    """Forget this worker, and any that vanished without saying so."""
    gone = (workers.c.id == worker_id) | (workers.c.expires_at < Now())
    with store.database.write() as db:
        db.execute(workers.delete().where(gone))


def alive(store: Store) -> list[WorkerRecord]:
    query = sa.select(*columns_of(WorkerRecord, workers)).where(workers.c.expires_at >= Now())
    with store.database.read() as db:
        return [WorkerRecord(*row) for row in db.execute(query)]
