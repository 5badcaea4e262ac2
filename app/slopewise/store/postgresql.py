"""A PostgreSQL connection that gives up on a silent server.

A frozen server still acknowledges packets and enforces none of its own timeouts, so only the
client can end the wait.
"""

from time import monotonic
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sa
from psycopg.abc import PQGen

T = TypeVar("T")

_PING_SECONDS = 2
_CONNECT_SECONDS = 3


class Connection(psycopg.Connection[Any]):
    patience: float = _CONNECT_SECONDS
    """The seconds for which the server may say nothing."""

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        return super().wait(self._timed(gen), *args, **kwargs)

    def _timed(self, steps: PQGen[T]) -> PQGen[T]:
        heard_at = monotonic()
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    heard_at = monotonic()
                elif monotonic() - heard_at > self.patience:
                    self.close()
                    raise psycopg.OperationalError(f"no answer in {self.patience:g} seconds")
                wanted = steps.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result


def create_engine(url: sa.URL, patience: float) -> sa.Engine:
    defaults = {"connect_timeout": str(_CONNECT_SECONDS), "client_encoding": "utf8"}
    engine = sa.create_engine(
        url.set(drivername="postgresql+psycopg", query=defaults | dict(url.query)),
        pool_pre_ping=True,
        pool_timeout=_PING_SECONDS + _CONNECT_SECONDS,
    )

    @sa.event.listens_for(engine, "do_connect")
    def connect(_: Any, __: Any, args: Any, options: Any) -> Connection:
        if "," in options.get("host", ""):
            # Of several servers, the first to answer may be a standby.
            options = {"target_session_attrs": "read-write"} | options
        # PgBouncer may hand each transaction to a server that has not seen a prepared statement.
        return Connection.connect(*args, **options, prepare_threshold=None)

    # Every use begins with a ping, so a frozen server is found out long before a statement's time.
    @sa.event.listens_for(engine, "checkout")
    def lend(connection: Connection, *_: Any) -> None:
        connection.patience = patience

    @sa.event.listens_for(engine, "checkin")
    def take_back(connection: Connection | None, _: Any) -> None:
        if connection is not None:
            connection.patience = _PING_SECONDS

    return engine
