import shutil
from datetime import datetime, timedelta

from tests.service import ENDLESS, LINE, body, refusal

MIXED = [
    {"area": 21.5, "city": "Paris", "sold": True, "day": "2024-03-01"},
    {"area": None, "city": "Lyon", "sold": False, "day": "2024-03-02"},
    {"area": 40.5, "city": "Paris", "day": None},
]


def test_columns_are_profiled_for_display(service):
    dataset = service.upload(MIXED)
    area, city, sold, day = dataset["columns"]
    assert (dataset["rows"], dataset["findings"]) == (3, [])
    assert datetime.fromisoformat(dataset["created_at"]).utcoffset() == timedelta(0)
    assert [c["type"] for c in (area, city, sold, day)] == [
        "number",
        "category",
        "boolean",
        "datetime",
    ]
    assert area.items() >= {"missing": 1, "distinct": 2, "min": 21.5, "mean": 31}.items()
    assert sum(area["histogram"]["counts"]) == 2
    assert city["top"] == [{"value": "Paris", "count": 2}, {"value": "Lyon", "count": 1}]


def test_rows_are_typed_and_paged_in_file_order(service):
    path = f"/v1/datasets/{service.upload(MIXED)['id']}/rows"
    first = service.get(path, limit=2)
    rest = service.get(path, cursor=first["next_cursor"])
    assert [row["sold"] for row in first["items"] + rest["items"]] == [True, False, None]
    assert first["items"][0]["day"].startswith("2024-03-01")
    assert rest == service.get(path, offset=2, limit=10**30)
    assert rest["next_cursor"] is None
    assert service.get(path, offset=10**30) == {"items": [], "next_cursor": None}


def test_a_list_is_newest_first_and_pages_past_changes(service):
    ids = [service.upload(LINE)["id"] for _ in range(4)]
    first = service.get("/v1/datasets", limit=2)
    service.upload(LINE)
    service.client.delete(f"/v1/datasets/{ids[2]}")
    second = service.get("/v1/datasets", limit=2, cursor=first["next_cursor"])
    assert [dataset["id"] for dataset in first["items"] + second["items"]] == ids[::-1]


def test_deleting_waits_for_jobs_and_leaves_models_working(service):
    dataset = service.upload(LINE)
    path = f"/v1/datasets/{dataset['id']}"
    model = service.train(dataset, "y")
    job = service.start_job(dataset, "y", **ENDLESS)
    in_use = service.client.delete(path)
    body(service.client.post(f"/v1/jobs/{job['id']}/cancel"))
    assert job["id"] in refusal(in_use, 409)["detail"]

    assert service.client.delete(path).status_code == 204
    refusal(service.client.get(path), 404)
    refusal(service.client.delete(path), 404)
    assert not (service.data_dir / "datasets" / dataset["id"]).exists()
    assert service.predict(model["id"], [{"x": 1}])


def test_a_dataset_whose_files_have_gone_is_named_and_can_be_deleted(service):
    dataset = service.upload(LINE)
    shutil.rmtree(service.data_dir / "datasets" / dataset["id"])
    response = service.client.get(f"/v1/datasets/{dataset['id']}/rows")
    assert service.client.delete(f"/v1/datasets/{dataset['id']}").status_code == 204
    assert refusal(response, 409)["code"] == "dataset_damaged"
