import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

CLIENTS = 32
ROUNDS = int(os.environ.get("SLOPEWISE_TEST_ROUNDS", 4))


def use(service, seed):
    """One client's rounds of the whole job. Each model must be its own table's."""
    chance = random.Random(seed)
    for _ in range(ROUNDS):
        slope = chance.uniform(1, 9)
        rows = [{"x": x, "y": slope * x} for x in range(chance.randint(20, 200))]
        as_csv = "x,y\n" + "".join(f"{row['x']},{row['y']}\n" for row in rows)
        dataset = service.upload(chance.choice([rows, as_csv]))
        job = service.start_job(dataset, "y", name="shared")
        while job["status"] in ("queued", "running"):
            service.get(f"/v1/jobs/{job['id']}/history")
            service.get(chance.choice(["/v1/jobs", "/v1/datasets", "/v1/models"]), limit=5)
            service.predict("shared", [{"x": 1}])
            job = service.get(f"/v1/jobs/{job['id']}", wait=0.5)
        assert job["status"] == "succeeded", job["error"]
        (prediction,) = service.predict(job["model_id"], [{"x": 10}])
        assert prediction["value"] == pytest.approx(10 * slope, rel=1e-3)
        assert service.client.delete(f"/v1/datasets/{dataset['id']}").status_code == 204


@pytest.mark.extended
def test_many_clients_at_once_see_no_error(start_service):
    service = start_service(workers=2)
    service.train(service.upload("x,y\n1,1\n2,2\n3,3\n4,4\n"), "y", name="shared")
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(lambda seed: use(service, seed), range(CLIENTS)))
    assert service.get("/v1/models/shared")["version"] == CLIENTS * ROUNDS + 1
    assert '"level":"error"' not in service.log()
