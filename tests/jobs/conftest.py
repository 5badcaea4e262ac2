import pytest

from tests.service import ENDLESS, LINE, wait_until


@pytest.fixture(scope="module")
def line(service):
    return service.upload(LINE)


@pytest.fixture
def running(service, line):
    """A job that has begun its history, and goes on until it is stopped."""
    job = service.start_job(line, "y", **ENDLESS)
    wait_until(lambda: service.get(f"/v1/jobs/{job['id']}/history", limit=1)["items"])
    yield job
    service.client.delete(f"/v1/jobs/{job['id']}")
