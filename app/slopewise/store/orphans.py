"""Removing files that no dataset owns.

A folder is noted as loose before its first byte is stored, and again when its dataset is deleted.
Only noted folders are ever removed. Listing the storage instead would wipe it the first time that
someone started the service on the wrong database.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sa

from slopewise.errors import UnavailableError
from slopewise.store.columns import Now
from slopewise.store.disk import storage_outage
from slopewise.store.handle import Store
from slopewise.store.schema import loose_folders

# How long storing may take before another machine concludes that the uploader is gone.
GRACE_SECONDS = 6 * 3600


@contextmanager
def guarding(store: Store, dataset_id: str) -> Iterator[None]:
    """Files stored in this block are removed again, now or after a crash, unless adopted."""
    with store.database.write() as db:
        db.execute(loose_folders.insert(), {"dataset_id": dataset_id, "condemned": False})
    try:
        yield
    finally:
        # The database decides, since a commit that seemed to fail may have gone through.
        with suppress(UnavailableError):
            if dataset_id in _condemn(store, loose_folders.c.dataset_id == dataset_id):
                remove(store, dataset_id)


def adopt(db: sa.Connection, dataset_id: str) -> None:
    """Call in the transaction that adds the dataset. Of this and a sweep, only one can win."""
    intact = (loose_folders.c.dataset_id == dataset_id) & ~loose_folders.c.condemned
    if not db.execute(loose_folders.delete().where(intact)).rowcount:
        raise storage_outage("storing the files took too long")


def disown(db: sa.Connection, dataset_id: str) -> None:
    """Call in the transaction that deletes the dataset."""
    db.execute(loose_folders.insert(), {"dataset_id": dataset_id, "condemned": True})


def remove(store: Store, dataset_id: str) -> None:
    store.files.remove(dataset_id)
    with store.database.write() as db:
        db.execute(loose_folders.delete().where(loose_folders.c.dataset_id == dataset_id))


def sweep(store: Store) -> None:
    """Finish the cleaning up that crashes and outages interrupted."""
    abandoned = loose_folders.c.dataset_id.in_(store.scratch.sweep())
    overdue = loose_folders.c.created_at < Now() - GRACE_SECONDS
    for dataset_id in _condemn(store, loose_folders.c.condemned | abandoned | overdue):
        remove(store, dataset_id)


def _condemn(store: Store, which: sa.ColumnElement[bool]) -> list[str]:
    condemn = loose_folders.update().where(which).values(condemned=True)
    with store.database.write() as db:
        return list(db.scalars(condemn.returning(loose_folders.c.dataset_id)))
