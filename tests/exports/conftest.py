"""The databases that really run the SQL export."""

import sqlite3
from contextlib import closing

import duckdb
import psycopg
import pytest

from tests.exports.running import Database
from tests.scale.servers import PostgreSQL


@pytest.fixture(scope="session")
def postgresql_url():
    with closing(PostgreSQL()) as server:
        yield server.start().url


@pytest.fixture(params=["sqlite", "postgresql", "duckdb"])
def database(request):
    """Nothing is committed, so each test starts with no tables."""
    if request.param == "sqlite":
        connection = sqlite3.connect(":memory:")
    elif request.param == "duckdb":
        offline = {"autoinstall_known_extensions": False, "threads": 2}
        connection = duckdb.connect(config=offline)
        connection.execute("SET TimeZone = 'Asia/Kathmandu'")
    else:
        connection = psycopg.connect(request.getfixturevalue("postgresql_url"))
        # None of these may change a result.
        connection.execute("SET TimeZone = 'Asia/Kathmandu'; SET DateStyle = 'ISO, DMY'")
        connection.execute("SET standard_conforming_strings = off")
    with closing(connection):
        yield Database(request.param, connection)
