"""The three executors run one engine, so they give one answer."""

import io
from contextlib import ExitStack, closing
from operator import neg

import numpy as np
import polars as pl
import pytest

from slopewise.errors import InvalidInputError, UnavailableError
from slopewise.worker import dask_executor
from slopewise.worker.dask_executor import connected
from tests.data import ROOT
from tests.faults.processes import costs, result, state, wait_for_fitting
from tests.scale.servers import Dask
from tests.service import wait_until

pytestmark = pytest.mark.extended

ROWS = 160_000
FEATURES = {
    "columns": ["age", "income", "city"],
    "steps": [
        {"op": "bin", "column": "age", "bins": 8},
        {"op": "cross", "columns": ["age", "city"]},
    ],
}


def descent(iterations):
    """Every iteration of it is a pass over the rows."""
    solver = {"method": "gd", "learning_rate": 0.01, "max_iterations": iterations, "tolerance": 0}
    fixed = {"penalty": {"strength": 0.01}, "validation": {"method": "none"}}
    return {"features": FEATURES, "solver": solver, "executor": "dask", **fixed}


@pytest.fixture(scope="module")
def service(start_module_service, dask):
    return start_module_service(dask_address=dask.address, storage_url="s3://tables/dask")


@pytest.fixture(scope="module")
def dataset(service):
    random = np.random.default_rng(0)
    age, income = random.uniform(18, 90, ROWS), random.lognormal(size=ROWS)
    city = random.integers(6, size=ROWS)
    score = np.sin(age / 10) * city / 3 + 0.3 * income + random.normal(size=ROWS)
    table = {
        "age": pl.Series(age).scatter(range(0, ROWS, 50), None),
        "income": income,
        "city": np.array(list("abcdef"))[city],
        "amount": score,
        "claims": random.poisson(income * age / 200),
        "bought": score > 1,
        "band": np.array(["low", "middle", "high"])[np.digitize(score, [0, 1])],
    }
    file = io.BytesIO()
    pl.DataFrame(table).write_parquet(file)
    return service.upload(file.getvalue())


@pytest.mark.parametrize("target", ["amount", "bought", "band", "claims"])
def test_every_executor_reaches_the_same_cost(service, dataset, target):
    is_rate = target == "claims"
    spec = {
        "features": FEATURES | {"monotone": {"age": "increasing"} if is_rate else {}},
        "exposure_column": "income" if is_rate else None,
        "penalty": {"strength": 1e-3},
        "validation": {"method": "holdout"},
    }
    fits = {
        executor: service.train(dataset, target, executor=executor, **spec)["fit"]
        for executor in ("memory", "stream", "dask")
    }
    for executor, fit in fits.items():
        assert (fit["executor"], fit["converged"]) == (executor, True)
        assert fit["cost"] == pytest.approx(fits["memory"]["cost"], rel=1e-7)


@pytest.mark.parametrize(
    "spec",
    [
        pytest.param({"target": "amount"}, id="defaults"),
        pytest.param({"target": "amount", "penalty": {"strength": 0}}, id="inference"),
        pytest.param(
            {"target": "bought", "penalty": {"l1_ratio": 1, "strength": 1e-3}}, id="lasso"
        ),
        pytest.param({"task": "clustering", "clusters": {"k": 3, "restarts": 2}}, id="clustering"),
    ],
)
def test_other_kinds_of_job_run_on_the_cluster(service, dataset, spec):
    spec = spec | {"features": {"columns": ["age", "income"]}}
    here, there = (service.train(dataset, executor=name, **spec) for name in ("memory", "dask"))
    assert there["fit"]["cost"] == pytest.approx(here["fit"]["cost"], rel=1e-7)


def test_a_validation_dataset_reaches_the_cluster(service, dataset):
    spec = descent(2) | {"validation": {"dataset_id": dataset["id"]}}
    metrics = service.train(dataset, "amount", **spec)["metrics"]
    assert metrics["validation"]["rmse"] == pytest.approx(metrics["train"]["rmse"])


def test_text_gives_the_same_model_on_the_cluster(service):
    messages = service.upload(ROOT / "examples" / "messages.csv")
    spec = {"penalty": {"strength": 1e-3}, "validation": {"dataset_id": messages["id"]}}
    here, there = (service.train(messages, "label", executor=x, **spec) for x in ("memory", "dask"))
    assert there["weights"] == here["weights"]


def test_killing_a_dask_worker_changes_nothing_but_the_time(service, dataset, dask):
    undisturbed = result(service, service.start_job(dataset, "bought", **descent(100)))
    job = service.start_job(dataset, "bought", **descent(100))
    wait_until(lambda: costs(service, job))
    dask.kill_worker()
    assert state(service, job)["status"] == "running"
    assert result(service, job) == undisturbed
    assert state(service, job)["attempt"] == 1
    dask.add_workers(1)


def test_rows_stay_on_the_cluster_until_the_job_is_cancelled(service, dataset, dask):
    job = service.start_job(dataset, "bought", **descent(1_000_000))
    wait_for_fitting(service, job)
    with dask.client() as client:
        wait_until(lambda: sum(client.nbytes().values()) > 8 * ROWS)
        service.client.post(f"/v1/jobs/{job['id']}/cancel")
        wait_until(lambda: not client.nbytes())


@pytest.mark.parametrize("count", [1, 9, 300])
def test_blocks_merge_in_order(dask, count):
    with connected(dask.address, str(dask.folder)) as executor:
        blocks = executor.blocks([(n,) for n in range(count)]).map(sum).keep().map(neg)
        assert blocks.reduce(str) == "".join(str(-n) for n in range(count))


def test_storage_that_the_cluster_cannot_see_is_named(dask):
    with (
        pytest.raises(InvalidInputError, match="SLOPEWISE_STORAGE_URL"),
        connected(dask.address, str(dask.folder / "absent")),
    ):
        pass


def test_losing_the_scheduler_is_an_outage():
    def lose_it_between_passes(cluster):
        with connected(cluster.address, str(cluster.folder)) as executor:
            blocks = executor.blocks([1, 2]).keep()
            assert blocks.reduce(neg) == -3
            cluster.processes[0].kill()
            cluster.processes[0].wait()
            blocks.reduce(neg)

    with closing(Dask()) as cluster, pytest.raises(UnavailableError, match="scheduler"):
        lose_it_between_passes(cluster.start())


def test_a_frozen_cluster_is_an_outage(dask, monkeypatch):
    def freeze_it_between_passes(thaw):
        with connected(dask.address, str(dask.folder)) as executor:
            monkeypatch.setattr(dask_executor, "_CONNECT_SECONDS", 1)
            monkeypatch.setattr(dask_executor, "_CLOSE_SECONDS", 1)
            thaw.enter_context(dask.frozen())
            executor.blocks([1, 2]).reduce(neg)

    with ExitStack() as thaw, pytest.raises(UnavailableError, match="silent"):
        freeze_it_between_passes(thaw)


def test_a_scheduler_without_slopewise_is_named(dask):
    with dask.client() as client:
        client.run_on_scheduler(exec, "import sys; sys.modules['slopewise'] = None", {})
        try:
            with (
                pytest.raises(InvalidInputError, match="not installed on the Dask scheduler"),
                connected(dask.address, str(dask.folder)),
            ):
                pass
        finally:
            client.run_on_scheduler(exec, "import sys; del sys.modules['slopewise']", {})
