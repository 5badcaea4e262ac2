"""Short ways to fill a store. It never looks inside files or documents, so these hold little."""

from concurrent.futures import ThreadPoolExecutor

from slopewise.store import datasets, jobs

INFO = {"rows": 1, "columns": [], "findings": [], "schema": {"read_as": {}}}


def add_dataset(store, name="table", request=None):
    with datasets.draft(store) as draft:
        draft.original.write_text(f"original of {name!a}")
        draft.parquet.write_text("parquet")
        return datasets.add(store, draft, name, INFO, request)


def add_job(store, dataset=None, spec=None, max_queued=1_000, request=None):
    dataset = dataset or add_dataset(store)
    return jobs.add(store, dataset.id, "model", spec or {}, max_queued=max_queued, request=request)


def iterations(*numbers, cost=1.0):
    return [{"iteration": n, "kind": "descent", "cost": cost, "seconds": 0.0} for n in numbers]


def at_once(function, count=8):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(lambda _: function(), range(count)))


def stored_folders(store):
    return {folder.name for folder in store.files.root.glob("*")}
