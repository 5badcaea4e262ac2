"""Acting on a finding, taking an option back, and sampling rows."""

import numpy as np
from scipy import stats

from tests.service import body


def read_again(service, dataset, options):
    request = {"from": dataset["id"], "options": options}
    return body(service.client.post("/v1/datasets", json=request), 201)


def test_each_remedy_removes_its_finding(service):
    lines = [f"{-999 if n % 7 == 0 else n},{n} kg,0{n % 9 + 1}/02/2024" for n in range(30)]
    dataset = service.upload("\n".join(["level,weight,day", *lines]))
    codes = [finding["code"] for finding in dataset["findings"] if finding.get("remedies")]
    assert sorted(codes) == ["ambiguous_date", "missing_code", "unit_removed"]
    for finding in dataset["findings"]:
        for remedy in finding["remedies"]:
            after = read_again(service, dataset, remedy)["findings"]
            assert finding["code"] not in [each["code"] for each in after]


def test_a_null_option_or_type_is_detected_again(service):
    types = {"a": "category", "b": "category"}
    dataset = service.upload("a,b\n1,2\n3,4\n5,6\n", options={"skip_footer": 1, "types": types})
    again = read_again(service, dataset, {"skip_footer": None, "types": {"a": None}})
    assert (dataset["rows"], again["rows"]) == (2, 3)
    assert [column["type"] for column in again["columns"]] == ["number", "category"]


def test_a_sample_is_uniform_and_keeps_rows_whole(service):
    rows = 150_000
    dataset = service.upload("n,k\n" + "".join(f"{n},k{n // 999}\n" for n in range(rows)))
    page = service.get(f"/v1/datasets/{dataset['id']}/rows", sample=True, limit=500)
    places = [row["n"] for row in page["items"]]
    assert (len(set(places)), page["next_cursor"]) == (500, None)
    assert [row["k"] for row in page["items"]] == [f"k{n // 999}" for n in places]
    assert stats.kstest(np.array(places) / rows, "uniform").pvalue > 0.01
