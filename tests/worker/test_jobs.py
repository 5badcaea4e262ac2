"""What a worker does with a job, seen through the API."""

import pytest

from tests.faults.processes import costs, is_gone, state, wait_for_fitting, worker_and_trainer
from tests.service import ENDLESS, LINE, wait_until


@pytest.fixture(scope="module")
def service(start_module_service):
    """No lease runs out here, so nothing but the cancellation can explain a stopped trainer."""
    return start_module_service(lease_seconds=1_000)


def test_cancel_stops_a_trainer_that_no_longer_responds(service):
    dataset = service.upload(LINE)
    job = service.start_job(dataset, "y", **ENDLESS)
    wait_for_fitting(service, job)
    _, trainer = worker_and_trainer(service)
    trainer.suspend()
    service.client.post(f"/v1/jobs/{job['id']}/cancel")
    history = costs(service, job)
    wait_until(lambda: is_gone(trainer))
    assert service.train(dataset, "y")["fit"]["executor"] == "memory"
    assert (state(service, job)["status"], costs(service, job)) == ("cancelled", history)


def test_one_warm_trainer_of_low_priority_serves_job_after_job(service):
    dataset = service.upload(LINE)
    service.train(dataset, "y")
    worker, trainer = worker_and_trainer(service)
    service.train(dataset, "y")
    assert worker_and_trainer(service) == (worker, trainer)
    assert trainer.nice() > worker.nice()


def test_a_validation_dataset_is_read_by_the_training_schema(service):
    def rows(codes):
        return "code,y\n" + "".join(f"{code},{10 * len(code)}\n" for code in codes * 20)

    # On its own, the second file's codes would be read as numbers.
    training, validation = service.upload(rows(["7", "007", "x7"])), service.upload(rows(["7"]))
    spec = {"penalty": {"strength": 0}, "validation": {"dataset_id": validation["id"]}}
    model = service.train(training, "y", **spec)
    assert model["metrics"]["validation"]["rmse"] == pytest.approx(0, abs=1e-6)


@pytest.mark.extended
def test_a_job_past_its_time_limit_fails(start_service):
    service = start_service(max_job_seconds=0.5)
    job = service.finish(service.start_job(service.upload(LINE), "y", **ENDLESS))
    assert (job["status"], job["error"]["code"]) == ("failed", "time_limit")
    assert "SLOPEWISE_MAX_JOB_SECONDS" in job["error"]["detail"]


@pytest.mark.extended
def test_a_table_too_large_for_the_memory_allowed_is_streamed(start_service):
    service = start_service(training_memory_bytes=1)
    dataset = service.upload(LINE)
    streamed, held = service.train(dataset, "y"), service.train(dataset, "y", executor="memory")
    assert (streamed["fit"]["executor"], held["fit"]["executor"]) == ("stream", "memory")
    assert streamed["weights"] == held["weights"]


def test_a_model_repeats_what_reading_found_but_quotes_only_its_own_columns(service):
    rows = [f"{x},{x % 7},{2 * x + x % 3}" for x in range(60)] + ["<5,private,8"]
    dataset = service.upload("\n".join(["Payroll of March", "", "x,salary,y", *rows]))
    model = service.train(dataset, "y", features={"exclude": ["salary"]})
    stray, title = model["findings"]
    assert (stray["code"], stray["columns"]) == ("stray_text", ["x"])
    assert "'<5'" in stray["message"]
    assert title["code"] == "rows_left_out"
    assert dataset["id"] in title["message"]
    exported = service.client.get(f"/v1/models/{model['id']}/export").text
    assert "private" not in exported
    assert "Payroll" not in exported
