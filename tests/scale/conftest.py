from contextlib import closing

import pytest

from tests.scale.servers import S3, Dask, PostgreSQL


@pytest.fixture
def postgresql():
    with closing(PostgreSQL()) as server:
        yield server.start()


@pytest.fixture(scope="module")
def s3():
    """Its keys and endpoint are in the environment of everything that starts after it."""
    with closing(S3()) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        yield server.start()


@pytest.fixture(scope="module")
def dask(s3):
    """Its workers have the S3 server's keys."""
    with closing(Dask()) as server:
        yield server.start()
