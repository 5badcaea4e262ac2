"""Real services for tests. They use PostgreSQL if SLOPEWISE_TEST_DATABASE_URL names a server."""

import os
from contextlib import ExitStack, closing, contextmanager
from uuid import uuid4

import pytest
import sqlalchemy

pytest.register_assert_rewrite("tests.service")

from tests.service import Service  # noqa: E402

pytest_plugins = ["tests.scheduling"]


@contextmanager
def fresh_database():
    """The URL of a new PostgreSQL database, or None for SQLite in the data folder."""
    if not (server := os.environ.get("SLOPEWISE_TEST_DATABASE_URL")):
        yield None
        return
    url = sqlalchemy.make_url(server).set(drivername="postgresql+psycopg")
    engine = sqlalchemy.create_engine(
        url, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool
    )
    name = f"slopewise_{uuid4().hex}"
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    try:
        yield url.set(database=name).render_as_string(hide_password=False)
    finally:
        with engine.connect() as connection:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def service_starter(tmp_path_factory):
    with ExitStack() as cleanup:

        def start(workers=1, **settings):
            if "database_url" not in settings:
                settings["database_url"] = cleanup.enter_context(fresh_database())
            service = Service(tmp_path_factory.mktemp("service"), workers, **settings)
            return cleanup.enter_context(closing(service)).start()

        yield start


@pytest.fixture
def database_url():
    with fresh_database() as url:
        yield url


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One service with default settings, shared by all tests in a process."""
    with service_starter(tmp_path_factory) as start:
        yield start()


@pytest.fixture
def start_service(tmp_path_factory):
    """`start_service(workers=1, **settings)` gives a service of the test's own."""
    with service_starter(tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="module")
def start_module_service(tmp_path_factory):
    """The same, for a module's fixtures."""
    with service_starter(tmp_path_factory) as start:
        yield start


def _fail_if_skipped(report):
    """CI provides all that tests need, unless it declares that it has no public data."""
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        reason = report.longrepr[-1]
        if not (os.environ.get("SLOPEWISE_TEST_DATA") == "none" and "public data sets" in reason):
            report.outcome = "failed"
            report.longrepr = f"No test may be skipped in CI. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))
