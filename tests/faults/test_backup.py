import subprocess

import pytest

from tests.faults.processes import result, slow, wait_for_fitting
from tests.service import COMMAND, LINE, body


@pytest.mark.extended
def test_a_backup_of_a_busy_service_can_be_served(start_service, tmp_path):
    service = start_service()
    dataset = service.upload(LINE)
    service.train(dataset, "y", name="line")
    body(service.client.put("/v1/aliases/line/live", json={"version": 1}))
    job = service.start_job(dataset, "y", **slow())
    wait_for_fitting(service, job)

    command = [COMMAND, "backup", tmp_path / "copy", "--data-dir", service.data_dir]
    subprocess.run(command, env=service.env, check=True)

    restored = start_service(data_dir=tmp_path / "copy", database_url=None)
    rows = f"/v1/datasets/{dataset['id']}/rows"
    assert restored.get(rows) == service.get(rows)
    assert restored.predict("line@live", LINE) == service.predict("line@live", LINE)
    assert result(restored, job) == result(service, job)
