"""Each kind of model gets its charts, and they hold the API's figures."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.web.pages import EXAMPLES, PHONE, TABS

pytestmark = pytest.mark.extended


def blobs():
    noise = np.random.default_rng(0).normal(size=(3, 30, 2))
    centres = {"a": (0, 0), "b": (9, 0), "c": (0, 9)}
    return [
        {"x": x, "y": y, "kind": kind}
        for (kind, centre), offsets in zip(centres.items(), noise, strict=True)
        for x, y in (offsets + centre).tolist()
    ]


def test_a_line_its_descent_and_rival_learning_rates(service, visit):
    dataset = service.upload([{"x": x, "y": 2 * x + 1 + x % 3} for x in range(30)])
    spec = {"penalty": {"strength": 0}, "validation": {"method": "none"}}
    solver = {"method": "gd", "max_iterations": 30, "tolerance": 0}
    slow, fast = (
        service.train(dataset, "y", solver=solver | {"learning_rate": rate}, **spec)
        for rate in (0.05, 0.5)
    )
    tab = visit(service, f"#/models/{fast['id']}")
    _, rows, line = tab.traces("Fitted line")
    assert rows["x"] == list(range(30))
    slope = fast["weights"][0]["weight"]
    assert line["y"] == pytest.approx([fast["intercept"] + slope * x for x in line["x"]])
    assert sorted(tab.traces("Predicted against actual")[0]["x"]) == sorted(rows["y"])

    tab.follow("Training")
    path = service.get(f"/v1/models/{fast['id']}/surface")["path"]
    assert tab.traces("Path of descent")[1]["x"] == [x for x, _ in path]
    tab.follow("Compare runs")
    expect(tab.card("Runs on this dataset")).to_be_visible()
    curves = tab.traces("Cost by iteration")
    assert [curve["y"][-1] for curve in curves] == pytest.approx(
        [model["fit"]["cost"] for model in (slow, fast)]
    )
    tab.field("1").uncheck()
    tab.page.reload()
    assert [curve["name"] for curve in tab.traces("Cost by iteration")] == [curves[1]["name"]]


def test_a_category_that_matters_gets_a_line_for_each_level(service, visit):
    slopes = {"north": 1, "south": 5}
    rows = [{"x": x, "side": side, "y": x * k} for side, k in slopes.items() for x in range(20)]
    steps = [{"op": "cross", "columns": ["x", "side"]}]
    model = service.train(service.upload(rows), "y", features={"steps": steps})
    traces = visit(service, f"#/models/{model['id']}").traces("Fitted line")
    for points, line in zip(traces[1::3], traces[2::3], strict=True):
        slope = slopes.pop(line["name"])
        assert points["y"] == [slope * x for x in range(20)]
        assert line["y"] == pytest.approx([slope * x for x in line["x"]], abs=0.1)
    assert not slopes


def test_two_classes_with_a_cross(service, visit):
    steps = [{"op": "cross", "columns": ["contract", "plan"]}]
    model = service.train(
        service.upload(EXAMPLES / "churn.csv"), "churned", features={"steps": steps}
    )
    tab = visit(service, f"#/models/{model['id']}?x=support_calls&y=months")
    expect(tab.page.get_by_role("list", name="Findings")).to_contain_text("customer_id")
    boundary = service.get(f"/v1/models/{model['id']}/boundary", x="support_calls", y="months")
    assert tab.traces("Decision boundary")[0]["z"] == boundary["values"]
    tab.page.get_by_role("combobox", name="Across").select_option(label="months")
    expect(tab.page).to_have_url(re.compile(r"\?x=months&y=support_calls$"))
    expect(tab.chart("Decision boundary").locator(".ytitle")).to_have_text("support_calls")
    assert tab.traces("ROC curve")[0]["y"][-1] == 1
    confusion = np.ravel(model["metrics"]["validation"]["confusion"])
    expect(tab.page.locator(".confusion td")).to_have_text([f"{n:,}" for n in confusion])

    tab.follow("Effects")
    effects = service.get(f"/v1/models/{model['id']}/effects")["items"]
    [cross] = [effect for effect in effects if effect["kind"] == "cross"]
    expect(tab.card(cross["name"]).locator("svg")).to_be_visible()
    lines = tab.card(cross["name"]).locator("tbody tr")
    expect(lines).to_contain_text([line["text"] for line in cross["lines"]])

    tab.follow("Training")
    points = service.get(f"/v1/models/{model['id']}/path")["points"]
    [losses] = tab.traces("Validation loss by penalty strength")
    assert losses["y"] == [point["validation_loss"] for point in points]


def test_clusters_are_drawn_over_their_rows(service, visit):
    model = service.train(service.upload(blobs()), task="clustering", clusters={"k": 3})
    tab = visit(service, f"#/models/{model['id']}")
    _, *clusters, _, centres = tab.traces("Clusters")
    assert [np.mean(cluster["x"]) for cluster in clusters] == pytest.approx(centres["x"])


def test_every_tab_fits_a_dark_phone_and_outlives_its_dataset(service, visit):
    dataset = service.upload(blobs())
    model = service.train(dataset, "kind")
    phone = {"viewport": PHONE, "color_scheme": "dark"}
    tab = visit(service, f"#/models/{model['id']}", **phone)
    assert [len(trace["x"]) for trace in tab.traces("Decision boundary")[1:4]] == [30, 30, 30]

    service.client.delete(f"/v1/datasets/{dataset['id']}").raise_for_status()
    tab.allow("status of 404")
    for name in TABS:
        tab.follow(name)
        expect(tab.page.locator("[aria-current]")).to_have_text(name)
        expect(tab.page.locator(".loading")).to_have_count(0)
        expect(tab.page.get_by_role("alert")).to_have_count(0)
        assert tab.page.evaluate("document.documentElement.scrollWidth") <= 360, name
