"""An evaluation reads a dataset's own Parquet only where the model would type the file alike."""

import pytest

from slopewise.tables.ingest import ingest
from slopewise.tables.likeness import is_spelt_alike, is_typed_alike
from slopewise.tables.parquet import ParquetTable
from tests.models.customers import customers, to_csv
from tests.service import body

ROWS = customers(200, seed=5)
CHANGES = {
    "none": lambda row: row,
    "a level's case": lambda row: row | {"contract": row["contract"].upper()},
    "a class's case": lambda row: row | {"churn": row["churn"].title()},
    "a name's case": lambda row: {name.title(): cell for name, cell in row.items()},
    "booleans as numbers": lambda row: row | {"paperless": int(row["paperless"])},
}


@pytest.mark.parametrize("change", CHANGES)
def test_only_the_same_reading_stands_in(tmp_path, change):
    def stored(name, rows):
        (tmp_path / name).write_text(to_csv(rows))
        parquet = tmp_path / f"{name}.parquet"
        return ParquetTable(str(parquet), ingest(tmp_path / name, parquet))

    training = stored("training", customers(300))
    table = stored("new", list(map(CHANGES[change], ROWS)))
    like = training.info.schema.knowing({n: training.levels(n) for n in ("contract", "churn")})
    names = list(ROWS[0])
    is_alike = is_typed_alike(table.info, like, names) and is_spelt_alike(table, like, names)
    assert is_alike == (change == "none")


def test_either_way_the_evaluation_is_the_same(service, classifier):
    def evaluation(change):
        dataset = service.upload(to_csv(list(map(change, ROWS))))
        request = {"dataset_id": dataset["id"], "by": "tier"}
        found = body(service.client.post(f"/v1/models/{classifier['id']}/evaluate", json=request))
        return found["metrics"], found["drift"], found["slices"]

    assert evaluation(CHANGES["a level's case"]) == evaluation(CHANGES["none"])
