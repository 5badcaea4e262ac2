"""`kill -9` at random, while clients upload and train.

SLOPEWISE_TEST_KILLS sets how often, SLOPEWISE_TEST_PAUSE the mean seconds between kills, and
SLOPEWISE_TEST_RESTARTS the share that take `serve` too. Those cost several seconds each.
"""

import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil
import pytest

from tests.faults.processes import TRAINER, WORKER, costs, is_gone, lasting, running
from tests.service import body, wait_until

KILLS = int(os.environ.get("SLOPEWISE_TEST_KILLS", 10))
SEED = int(os.environ.get("SLOPEWISE_TEST_SEED", 0))
PAUSE = float(os.environ.get("SLOPEWISE_TEST_PAUSE", 1.5))
RESTARTS = float(os.environ.get("SLOPEWISE_TEST_RESTARTS", 0.5))
BACKLOG = 10
CHILDREN = {"worker": WORKER, "trainer": TRAINER}
ROWS = 3_000
POINTS = [{"x": n % 97, "y": n % 97 * 2 + n % 5} for n in range(ROWS)]
TABLE = "x,y\n" + "".join(f"{point['x']},{point['y']}\n" for point in POINTS)


def post_until_acknowledged(service, path, key, status, **request):
    def post():
        with suppress(httpx.TransportError):
            return [service.client.post(path, headers={"Idempotency-Key": key}, **request)]

    return body(wait_until(post)[0], status)


def use(service, client, fields, enough):
    """Upload and train, again and again. Returns the datasets and jobs that were acknowledged."""
    datasets, jobs = [], []
    while not enough.wait(1):
        key = f"{client}-{len(datasets)}"
        dataset = post_until_acknowledged(service, "/v1/datasets", key, 201, files={"file": TABLE})
        spec = {"dataset_id": dataset["id"], "target": "y", "name": "line", **fields}
        datasets.append(dataset["id"])
        if not is_backed_up(service):
            jobs.append(post_until_acknowledged(service, "/v1/jobs", key, 202, json=spec))
    return datasets, jobs


def is_backed_up(service):
    """A longer queue would only have to be worked off at the end."""
    with suppress(httpx.TransportError):
        return service.get("/ready")["queued_jobs"] > BACKLOG


def wait_for_an_upload(service):
    """Uploads are brief, so kills at random moments would seldom land in one."""
    drafts = set(service.data_dir.glob("scratch/ds_*"))
    deadline = time.monotonic() + 10
    while set(service.data_dir.glob("scratch/ds_*")) <= drafts and time.monotonic() < deadline:
        time.sleep(0.002)


def kill_something(service, dice):
    serve = psutil.Process(service.process.pid)
    kind = dice.choice(("serve", "everything") if dice.random() < RESTARTS else list(CHILDREN))
    which, delay = dice.randrange(2), dice.uniform(0, 0.03)
    if kind in CHILDREN:
        found = wait_until(lambda: running(service, CHILDREN[kind]))
        victims = [found[which % len(found)]]
    else:
        victims = [serve, *(service.children() if kind == "everything" else [])]
        wait_for_an_upload(service)
        time.sleep(delay)
    for process in victims:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    if serve in victims:
        service.process.wait()
        service.start()
    return kind


def everything(service, resource):
    page = service.get(f"/v1/{resource}")
    items = page["items"]
    while page["next_cursor"]:
        page = service.get(f"/v1/{resource}", cursor=page["next_cursor"])
        items += page["items"]
    return items


def ids(items):
    return sorted(item["id"] for item in items)


@pytest.mark.extended
@pytest.mark.timeout(300 + 30 * KILLS)
def test_nothing_is_lost_stuck_or_doubled(start_service):
    service = start_service(workers=2, lease_seconds=5)
    dice, enough = random.Random(SEED), threading.Event()
    fields = lasting(0.5, POINTS)  # Long enough to keep the workers busy, so kills hit training.
    kills, started = Counter(), []
    with ThreadPoolExecutor(2) as threads:
        clients = [threads.submit(use, service, client, fields, enough) for client in range(2)]
        try:
            for _ in range(KILLS):
                time.sleep(dice.expovariate(1 / PAUSE))
                started += service.children()
                kills[kill_something(service, dice)] += 1
        finally:
            enough.set()
        jobs = [service.finish(job) for client in clients for job in client.result()[1]]

    datasets = {dataset for client in clients for dataset in client.result()[0]}
    assert ids(everything(service, "datasets")) == sorted(datasets)
    assert ids(everything(service, "jobs")) == ids(jobs)
    for dataset in datasets:
        assert len(service.get(f"/v1/datasets/{dataset}/rows", offset=ROWS - 1)["items"]) == 1

    # The only other ending is for a job that was killed three times.
    succeeded = [job for job in jobs if job["status"] == "succeeded"]
    given_up = [job for job in jobs if job["status"] != "succeeded"]
    assert all(job["error"]["code"] == "worker_died" and job["attempt"] >= 3 for job in given_up)
    models = everything(service, "models")
    assert sorted(model["job_id"] for model in models) == ids(succeeded)
    assert sorted(model["version"] for model in models) == list(range(1, len(models) + 1))
    assert len({service.predict(model["id"], [{"x": 5}])[0]["value"] for model in models}) == 1
    (history,) = {tuple(costs(service, job)) for job in succeeded}
    assert [iteration for iteration, _ in history] == list(range(len(history)))
    assert len(history) == fields["solver"]["max_iterations"] + 1

    service.stop()
    service.start()
    wait_until(lambda: {path.name for path in service.data_dir.glob("datasets/*")} == datasets)
    wait_until(lambda: not any(service.data_dir.glob("scratch/*")) and all(map(is_gone, started)))
    retried = sum(job["attempt"] > 1 for job in jobs)
    print(
        f"Killed {dict(kills)}; {len(datasets)} datasets; {len(jobs)} jobs, of which "
        f"{len(succeeded)} succeeded, {retried} were retried and {len(given_up)} given up"
    )
