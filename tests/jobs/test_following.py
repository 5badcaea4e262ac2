"""Long polls and event streams."""

import json
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection

import pytest

from tests.service import ENDLESS, LINE, body, wait_until


@contextmanager
def long_polls(service, job, count):
    """Connections whose requests have been sent, and whose answers are yet to be read."""
    with ExitStack() as stack:
        polls = [HTTPConnection("127.0.0.1", service.port, timeout=50) for _ in range(count)]
        for poll in polls:
            stack.enter_context(closing(poll)).request("GET", f"/v1/jobs/{job['id']}?wait=60")
        service.get(f"/v1/jobs/{job['id']}")
        yield polls


@contextmanager
def following(service, job, **request):
    """The job's events, as (name, data)."""
    with service.client.stream("GET", f"/v1/jobs/{job['id']}/events", **request) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield events_in(response.iter_lines())


def events_in(lines):
    for line in lines:
        if line.startswith("event: "):
            yield line.removeprefix("event: "), json.loads(next(lines).removeprefix("data: "))


def skip_to(events, wanted):
    return next(data for name, data in events if name == wanted)


def test_a_wait_that_runs_out_shows_the_job_as_it_is(service, running):
    assert service.get(f"/v1/jobs/{running['id']}", wait=0.05)["status"] == "running"


def test_more_polls_than_threads_block_nothing_and_end_with_the_job(service, running):
    with long_polls(service, running, 100) as polls:
        assert service.upload(LINE)["rows"] == 4
        body(service.client.post(f"/v1/jobs/{running['id']}/cancel"))
        assert {json.load(poll.getresponse())["status"] for poll in polls} == {"cancelled"}


def test_deleting_a_job_releases_those_who_follow_it(service, running):
    with long_polls(service, running, 1) as (poll,), following(service, running) as events:
        service.client.delete(f"/v1/jobs/{running['id']}")
        assert poll.getresponse().status == 404
        assert "end" not in dict(events)


def test_events_are_the_history_and_then_the_finished_job(service, line):
    solver = {"method": "gd", "learning_rate": 1e-3, "max_iterations": 2_500, "tolerance": 0}
    job = service.start_job(line, "y", **ENDLESS | {"solver": solver})
    with following(service, job) as stream:
        events = list(stream)
    history = service.get(f"/v1/jobs/{job['id']}/history")["items"]
    assert len(history) == 2_501
    assert [data for name, data in events if name == "iteration"] == history
    assert events[-1] == ("end", service.get(f"/v1/jobs/{job['id']}"))

    with following(service, job, headers={"Last-Event-ID": "99"}) as resumed:
        assert list(resumed) == [*(("iteration", item) for item in history[100:]), events[-1]]


def test_events_arrive_while_the_job_runs(service, running):
    with following(service, running) as events:
        assert skip_to(events, "iteration")["iteration"] == 0
        assert skip_to(events, "progress")["status"] == "running"
        body(service.client.post(f"/v1/jobs/{running['id']}/cancel"))
        assert skip_to(events, "end")["status"] == "cancelled"


@pytest.mark.extended
def test_a_stream_starts_over_when_another_worker_takes_the_job(start_service):
    service = start_service(lease_seconds=2)
    with following(service, service.start_job(service.upload(LINE), "y", **ENDLESS)) as events:
        skip_to(events, "iteration")
        for worker in service.children():
            worker.kill()
        assert skip_to(events, "restart")["attempt"] >= 1
        assert skip_to(events, "iteration")["iteration"] == 0


@pytest.mark.extended
def test_stopping_the_service_answers_polls_and_closes_streams(start_service):
    service = start_service(workers=0)
    job = service.start_job(service.upload(LINE), "y")
    with long_polls(service, job, 1) as (poll,), following(service, job) as events:
        assert skip_to(events, "progress")["status"] == "queued"
        service.process.terminate()
        assert json.load(poll.getresponse())["status"] == "queued"
        assert list(events) == []
    wait_until(lambda: service.process.poll() is not None)
    assert service.process.returncode == 0


def test_an_event_source_that_heard_the_end_is_told_to_stop(service, line):
    path = f"/v1/jobs/{service.start_job(line, 'y')['id']}/events"
    *_, last_id = (x for x in service.client.get(path).text.splitlines() if x.startswith("id: "))
    assert service.client.get(path, headers={"Last-Event-ID": last_id[4:]}).status_code == 204
