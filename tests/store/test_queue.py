import pytest

from slopewise.errors import BusyError, ConflictError, NotFoundError
from slopewise.store import datasets, jobs, models, queue, workers
from slopewise.store.handle import open_store
from slopewise.store.idempotency import Idempotency
from tests.store.rows import add_dataset, add_job, at_once, iterations

LONG, EXPIRED = 1_000, -1


def history(store, job, after=-1, limit=100):
    return [(row["iteration"], row["cost"]) for row in jobs.iterations(store, job.id, after, limit)]


def test_a_job_runs_from_queued_to_a_model(store):
    queued = add_job(store)
    assert queue.has_work(store)
    job = queue.claim(store, "worker", LONG)
    assert (job.id, job.status, job.attempt) == (queued.id, "running", 1)
    assert not queue.has_work(store)
    queue.report(store, job, iterations(0, 1), "fitting", 0.5, LONG)
    assert (jobs.get(store, job.id).stage, jobs.get(store, job.id).progress) == ("fitting", 0.5)
    queue.succeed(store, job, iterations(2), "{}")
    done = jobs.get(store, job.id)
    assert (done.status, done.stage, done.progress) == ("succeeded", None, 1)
    assert done.created_at <= done.started_at <= done.finished_at
    assert models.get(store, done.model_id).job_id == job.id
    assert history(store, job, after=0, limit=1) == [(1, 1.0)]
    assert history(store, job, after=10**30) == []
    (timed,) = jobs.durations(store)
    assert (timed.status, timed.jobs) == ("succeeded", 1)


def test_racing_workers_claim_each_job_once_and_oldest_first(store, settings):
    dataset = add_dataset(store)
    posted = [add_job(store, dataset).id for _ in range(60)]

    def drain():
        with open_store(settings) as own:
            return [job.id for job in iter(lambda: queue.claim(own, "worker", LONG), None)]

    claims = at_once(drain, 4)
    assert sorted(job for claimed in claims for job in claimed) == sorted(posted)
    assert all(claimed == sorted(claimed, key=posted.index) for claimed in claims)


def test_a_worker_that_lost_its_lease_can_write_nothing(store):
    add_job(store)
    stale = queue.claim(store, "paused", LONG)
    queue.report(store, stale, iterations(0, 1, 2, cost=9.0), "fitting", 0.9, EXPIRED)
    queue.recover(store)
    fresh = queue.claim(store, "other", LONG)
    queue.report(store, fresh, iterations(0), "fitting", 0.1, LONG)
    before = jobs.get(store, fresh.id)

    queue.report(store, stale, iterations(3), "scoring", 1.0, EXPIRED)
    queue.succeed(store, stale, iterations(4), "{}")
    queue.fail(store, stale, [], "diverged", "")
    queue.crash(store, stale, "worker_died", "")
    queue.hand_back(store, stale)
    queue.recover(store, "paused")

    assert (queue.is_held(store, stale), queue.is_held(store, fresh)) == (False, True)
    assert jobs.get(store, fresh.id) == before
    assert history(store, fresh) == [(0, 1.0)]
    assert models.page(store, 1).items == []


def test_writes_whose_commit_was_not_confirmed_can_be_repeated(store):
    add_job(store)
    job = queue.claim(store, "worker", LONG)
    queue.report(store, job, iterations(0), "fitting", 0.5, LONG)
    for _ in range(2):
        queue.succeed(store, job, iterations(0, 1), "{}")
    assert history(store, job) == [(0, 1.0), (1, 1.0)]
    assert len(models.page(store, 9).items) == 1


def test_three_crashes_fail_a_job_but_handing_back_is_free(store):
    job = add_job(store)
    for _ in range(5):
        queue.hand_back(store, queue.claim(store, "worker", LONG))
    statuses = []
    for _ in range(3):
        queue.claim(store, "worker", LONG)
        queue.recover(store, "worker")
        statuses.append(jobs.status(store, job.id))
    assert statuses == ["queued", "queued", "failed"]
    assert "3 attempts" in jobs.get(store, job.id).error["detail"]


@pytest.mark.parametrize("stop", [jobs.cancel, jobs.delete])
def test_a_stopped_job_publishes_no_model(store, stop):
    add_job(store)
    job = queue.claim(store, "worker", LONG)
    stop(store, job.id)
    assert not queue.is_held(store, job)
    queue.succeed(store, job, iterations(0), "{}")
    assert models.page(store, 1).items == []


def test_a_model_outlives_its_job_and_its_dataset(store):
    add_job(store)
    job = queue.claim(store, "worker", LONG)
    queue.succeed(store, job, iterations(0), "document")
    with pytest.raises(ConflictError, match="already succeeded"):
        jobs.cancel(store, job.id)
    jobs.delete(store, job.id)
    datasets.delete(store, job.dataset_id)
    assert models.document(store, models.resolve(store, "model")) == "document"
    with pytest.raises(NotFoundError):
        history(store, job)


def test_a_full_queue_refuses_new_jobs_but_not_retries(store):
    dataset, request = add_dataset(store), Idempotency("key", "digest")
    (job,) = {j.id for j in at_once(lambda: add_job(store, dataset, request=request))}
    with pytest.raises(BusyError, match="SLOPEWISE_MAX_QUEUED_JOBS"):
        add_job(store, dataset, max_queued=1)
    assert add_job(store, dataset, max_queued=1, request=request).id == job
    assert jobs.counts(store)["queued"] == 1


def test_only_workers_with_a_recent_heartbeat_are_alive(store):
    for worker, seconds in {"live": LONG, "silent": EXPIRED, "retired": LONG}.items():
        workers.beat(store, worker, seconds)
    workers.retire(store, "retired")
    assert [worker.id for worker in workers.alive(store)] == ["live"]


def test_an_outage_pauses_a_job_and_costs_it_no_attempts(store, monkeypatch):
    add_job(store)
    monkeypatch.setattr(queue, "_LONGEST_PAUSE_SECONDS", EXPIRED)
    for _ in range(2 * queue.MAX_CRASHES):
        queue.postpone(store, queue.claim(store, "worker", LONG), "storage_unavailable", "Down.")
    monkeypatch.setattr(queue, "_FIRST_PAUSE_SECONDS", LONG)
    monkeypatch.setattr(queue, "_LONGEST_PAUSE_SECONDS", LONG)
    job = queue.claim(store, "worker", LONG)
    queue.postpone(store, job, "storage_unavailable", "Down.")
    assert jobs.get(store, job.id).waiting_for == {"code": "storage_unavailable", "detail": "Down."}
    assert not queue.has_work(store)
    assert add_job(store).id == queue.claim(store, "worker", LONG).id


def test_an_outage_that_never_ends_fails_the_job(store, monkeypatch):
    monkeypatch.setattr(queue, "LONGEST_OUTAGE_SECONDS", EXPIRED)
    job = add_job(store)
    queue.postpone(store, queue.claim(store, "worker", LONG), "storage_unavailable", "Down.")
    assert jobs.get(store, job.id).error["code"] == "storage_unavailable"
