"""Runs migrations on the service's connection or, from the alembic command, on its own."""

from contextlib import closing

import sqlalchemy as sa
from alembic import context

from slopewise.settings import Settings
from slopewise.store.database import connect
from slopewise.store.schema import metadata


def run(connection: sa.Connection) -> None:
    # Batch mode, because SQLite can alter little of a table in place.
    context.configure(connection=connection, target_metadata=metadata, render_as_batch=True)
    context.run_migrations()


if given := context.config.attributes.get("connection"):
    run(given)
else:
    settings = Settings()
    database = connect(settings.database_url, settings.data_dir)
    with closing(database), database.write() as own:
        run(own)
