"""Connections and transactions, on SQLite or PostgreSQL."""

import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from slopewise.errors import InvalidInputError, UnavailableError
from slopewise.store.columns import storable
from slopewise.store.extras import require_extra

SQLITE_FILE = "slopewise.db"
WAIT_SECONDS = 15
_TURN_SECONDS = 0.5
_OLDEST_SQLITE = (3, 35)  # The first with RETURNING.
_PRAGMAS = (
    "journal_mode=WAL",
    f"journal_size_limit={64 << 20}",
    "synchronous=FULL",
    "fullfsync=ON",  # On macOS, a plain fsync stops at the drive's cache.
    "foreign_keys=ON",
)
# Gives "on" if the connection is read-only. The timeout keeps a process that stalls from holding
# its row locks past its lease.
_BEGIN_WRITING = f"""SELECT current_setting('transaction_read_only'),
    set_config('idle_in_transaction_session_timeout', '{WAIT_SECONDS}s', true)"""
_PERMISSION_DENIED = "42501"
_OUTAGES = (
    sa.exc.OperationalError,
    sa.exc.InterfaceError,
    sa.exc.InternalError,
    sa.exc.TimeoutError,
    sqlite3.OperationalError,
)


class Database(ABC):
    """A transaction commits when its block ends. An outage raises UnavailableError."""

    engine: sa.Engine
    is_local: bool
    """Whether `lookup` is quick enough to call on an event loop."""
    outage: str | None = None
    """Why the latest attempt to reach its server failed, if it did."""

    @abstractmethod
    def read(self) -> AbstractContextManager[sa.Connection]:
        """A transaction that sees one snapshot."""

    @abstractmethod
    def write(self) -> AbstractContextManager[sa.Connection]:
        """A transaction that is on disk by the time it ends."""

    @abstractmethod
    def lookup(self, sql: str, **parameters: str | int) -> Any:
        """One value as last committed, or None, at the least possible cost."""

    def check_writable(self) -> None:
        """Raise if a server takes no writes. A local file is checked with its folder."""
        if not self.is_local:
            with self.write():
                pass

    def close(self) -> None:
        self.engine.dispose()


def connect(url: str | None, data_dir: Path) -> Database:
    try:
        parsed = sa.make_url(url) if url else _sqlite_url(data_dir / SQLITE_FILE)
    except (sa.exc.ArgumentError, ValueError):
        parsed = sa.URL.create("unknown")
    if parsed.get_backend_name() in ("postgresql", "postgres"):
        return _PostgreSQL(parsed)
    if parsed.get_backend_name() == "sqlite" and parsed.database not in (None, "", ":memory:"):
        return _SQLite(Path(str(parsed.database)))
    raise InvalidInputError(
        "invalid_setting",
        "SLOPEWISE_DATABASE_URL must look like postgresql://user:password@host/database "
        "or sqlite:///path/to/file.db.",
    )


def _sqlite_url(path: Path) -> sa.URL:
    return sa.URL.create("sqlite", database=str(path.absolute()))


class _SQLite(Database):
    is_local = True

    def __init__(self, path: Path) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise InvalidInputError(
                "unsupported_platform",
                f"Slopewise needs SQLite 3.35 or later, and this Python has "
                f"{sqlite3.sqlite_version}. Use a Python with a newer one, such as the Docker "
                "image's, or set SLOPEWISE_DATABASE_URL to a PostgreSQL database.",
            )
        self._path = path.absolute()
        self.engine = sa.create_engine(_sqlite_url(path), creator=self._open, max_overflow=-1)
        self._kept: sqlite3.Connection | None = None
        self._kept_lock = threading.Lock()
        # SQLite makes rival writers sleep and retry; threads take turns far sooner on a lock.
        self._write_lock = threading.Lock()

    def _open(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
        return connection

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with _reporting_outages(), self.engine.begin() as db:
            db.exec_driver_sql("BEGIN")
            yield db

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        if not self._write_lock.acquire(timeout=WAIT_SECONDS):
            raise _outage("database is locked")
        try:
            with _reporting_outages(), self.engine.begin() as db:
                # A transaction that began by reading could not wait for the lock later.
                db.exec_driver_sql("BEGIN IMMEDIATE")
                yield db
        finally:
            self._write_lock.release()

    def lookup(self, sql: str, **parameters: str | int) -> Any:
        # Every prediction comes here, so errors are translated only once there is one.
        try:
            with self._kept_lock:
                self._kept = self._kept or self._open()
                rows = self._kept.execute(sql, _storable(parameters)).fetchall()
        except sqlite3.Error:
            with _reporting_outages():
                raise
        return rows[0][0] if rows else None

    def close(self) -> None:
        with self._kept_lock:
            if self._kept:
                self._kept.close()
            self._kept = None
        super().close()


class _PostgreSQL(Database):
    is_local = False

    def __init__(self, url: sa.URL) -> None:
        require_extra("postgres", "SLOPEWISE_DATABASE_URL")
        from slopewise.store.postgresql import create_engine

        # Longer than a stalled process can hold a row lock.
        self.engine = create_engine(url, patience=WAIT_SECONDS + 5)
        self._snapshots = self.engine.execution_options(isolation_level="REPEATABLE READ")
        self._lookups = self.engine.execution_options(isolation_level="AUTOCOMMIT")
        self._trying = threading.Lock()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with _reporting_outages(), self._connect(self._snapshots) as db, db.begin():
            yield db

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        # Connections may stay read-only after a failover, so new ones get a second try.
        for _ in range(2):
            with _reporting_outages(), self._connect(self.engine) as db, db.begin():
                if db.exec_driver_sql(_BEGIN_WRITING).scalar() == "off":
                    yield db
                    return
            self.engine.dispose()
        raise _outage("it is read-only, as a standby is")

    def lookup(self, sql: str, **parameters: str | int) -> Any:
        with _reporting_outages(), self._connect(self._lookups) as db:
            return db.scalar(sa.text(sql), _storable(parameters))

    def _connect(self, engine: sa.Engine) -> sa.Connection:
        """In an outage one thread at a time tries again, so that the rest are refused quickly."""
        with ExitStack() as turn:
            if self.outage:
                if self._trying.acquire(timeout=_TURN_SECONDS):
                    turn.callback(self._trying.release)
                elif reason := self.outage:
                    raise _outage(reason)
            try:
                db = engine.connect()
            except sa.exc.DBAPIError as error:
                self.outage = str(error.orig)
                raise
            self.outage = None
            return db


def _storable(parameters: dict[str, str | int]) -> dict[str, str | int]:
    return {key: storable(x) if isinstance(x, str) else x for key, x in parameters.items()}


@contextmanager
def _reporting_outages() -> Iterator[None]:
    try:
        yield
    except (sa.exc.SQLAlchemyError, sqlite3.Error) as error:
        cause = getattr(error, "orig", error)
        if getattr(cause, "sqlstate", None) == _PERMISSION_DENIED:
            raise _outage(cause, "Connect as the user who owns Slopewise's tables") from error
        # SQLite reports a damaged file with the bare base class.
        if isinstance(error, _OUTAGES) or type(cause) is sqlite3.DatabaseError:
            raise _outage(cause) from error
        raise


def _outage(
    cause: object, remedy: str = "Check that it is running and has free disk space"
) -> UnavailableError:
    reason = str(cause).partition("\n")[0]
    return UnavailableError(
        "database_unavailable",
        f"The database cannot be used just now ({reason}). {remedy}, then try again.",
    )
