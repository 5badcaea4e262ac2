"""Bringing a database, new or old, to the schema that this version uses."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa

from slopewise.errors import InvalidInputError, UnavailableError
from slopewise.store.database import Database
from slopewise.store.schema import REVISION

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the scripts inside the package; a checkout keeps them at its top level.
_IN_WHEEL = _PACKAGE / "alembic"
SCRIPTS = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parent.parent / "alembic"
_ADVISORY_LOCK = int.from_bytes(b"slopewis")
_MIGRATION_SECONDS = 3_600


def migrate(database: Database, revision: str = REVISION) -> None:
    """All in one transaction, and safe when several processes start at once."""
    with database.read() as db:
        if revision_of(db) == revision:
            return
    with database.write() as db:
        if db.dialect.name == "postgresql":
            # Rewriting a large table, or waiting for whoever does, takes as long as it takes.
            driver: Any = db.connection.driver_connection
            driver.patience = _MIGRATION_SECONDS
            db.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
            if revision_of(db) is None:
                _check_encoding(db)
                _check_right_to_create(db)
        _upgrade(db, revision)


def _check_encoding(db: sa.Connection) -> None:
    if (encoding := db.scalar(sa.text("SHOW server_encoding"))) != "UTF8":
        raise InvalidInputError(
            "unsupported_platform",
            f"Slopewise needs a UTF8 database, and this one is {encoding}. Make one with "
            "`createdb --encoding UTF8 --template template0 slopewise`.",
        )


def _check_right_to_create(db: sa.Connection) -> None:
    """From PostgreSQL 15 on, only a database's owner has it by default."""
    may_create, schema, user, database = db.exec_driver_sql(
        """SELECT has_schema_privilege(current_schema(), 'CREATE'),
            quote_ident(coalesce(current_schema(), 'public')), quote_ident(current_user),
            current_database()"""
    ).one()
    if not may_create:
        raise InvalidInputError(
            "permission_denied",
            f"The PostgreSQL user {user} may not create tables. As the owner of the database "
            f"{database!r}, run: GRANT USAGE, CREATE ON SCHEMA {schema} TO {user};",
        )


def revision_of(db: sa.Connection) -> str | None:
    """None for a database that Slopewise has never used. One that is too new is refused."""
    if not sa.inspect(db).has_table("alembic_version"):
        return None
    revision: str | None = db.scalar(sa.text("SELECT version_num FROM alembic_version"))
    if revision is not None and revision > REVISION:
        raise UnavailableError(
            "newer_format",
            f"The database was written by a newer Slopewise (schema {revision}; this version "
            f"reads up to {REVISION}). Upgrade Slopewise, or restore a backup.",
        )
    return revision


def _upgrade(db: sa.Connection, revision: str) -> None:
    # Alembic is slow to import, and most starts have nothing to migrate.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    command.upgrade(config, revision)
