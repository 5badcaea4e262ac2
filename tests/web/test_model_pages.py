"""The weeks after the first model: other rows, rivals, aliases and traffic."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.service import LINE, body

pytestmark = pytest.mark.extended


def test_another_dataset_is_scored_when_chosen_and_a_large_one_only_when_asked(service, visit):
    model = service.train(service.upload(LINE), "y")
    later = service.upload("x,y\n10,20\n11,25\n12,24\n", name="later")
    unanswered = service.upload("x,z\n1,2\n3,4\n", name="unanswered")
    large = service.upload("x,y\n" + "1,3\n2,6\n" * 125_001, name="large")
    tab = visit(service, f"#/models/{model['id']}")
    tab.follow("Try other rows")

    tab.field("Dataset").select_option(later["id"])
    expect(tab.card("Metrics")).to_contain_text("On 3 rows.")
    assert [20, 24, 25] in [sorted(t["x"]) for t in tab.traces("Predicted against actual")]

    tab.field("Dataset").select_option(unanswered["id"])
    expect(tab.page.get_by_text("no values of y")).to_be_visible()
    expect(tab.card("Drift")).to_contain_text("x")

    tab.field("Dataset").select_option(large["id"])
    expect(tab.page.get_by_role("button", name="Score 250,002 rows")).to_be_visible()
    asked = sum(url.endswith("/evaluate") for url in tab.requests)
    tab.press("Score 250,002 rows")
    expect(tab.card("Metrics")).to_contain_text("On 250,002 rows.")
    assert sum(url.endswith("/evaluate") for url in tab.requests) == asked + 1


def test_an_alias_is_removed_once_that_is_confirmed(service, visit):
    model = service.train(service.upload(LINE), "y", name="retiring")
    for alias in ("production", "staging"):
        body(service.client.put(f"/v1/aliases/retiring/{alias}", json={"version": 1}))
    tab = visit(service, "#/models/retiring@production/deploy")

    tab.press("Remove staging")
    tab.press("Cancel")
    tab.press("Remove production")
    tab.press("Remove")

    expect(tab.page.get_by_role("button", name="Remove production")).to_have_count(0)
    expect(tab.card("Versions")).to_contain_text("staging")
    assert service.get(f"/v1/models/{model['id']}")["aliases"] == ["staging"]


def weekly(start, slope):
    days = [f"2024-03-{day:02}" for day in range(1, 15)]
    rows = [(days[n % 14], start + n % 20, n % 3) for n in range(280)]
    return "day,x,y\n" + "".join(f"{day},{x},{slope * x + noise}\n" for day, x, noise in rows)


def test_a_challenger_is_retrained_on_both_tables_compared_and_promoted(service, visit):
    inputs = {"features": {"columns": ["x"]}}
    champion = service.train(service.upload(weekly(0, 1)), "y", name="weekly", **inputs)
    body(service.client.put("/v1/aliases/weekly/production", json={"version": 1}))
    tab = visit(service, f"#/models/{champion['id']}/weights")
    tab.follow("Retrain on new rows")
    tab.give_file(weekly(5, 3).encode(), "new week.csv")
    tab.press("Train on both")
    expect(tab.page.locator(".facts")).to_contain_text("560 rows")
    tab.press("Train")
    tab.follow("Open the model")
    challenger = tab.shown_id("models")

    tab.follow("Evaluate")
    tab.give_file(weekly(6, 3).encode(), "latest.csv")
    expect(tab.card("Against weekly@1")).to_contain_text("weekly@2 is better.")
    tab.field("Slice by").select_option(label="day")
    tab.field("Period").select_option(label="week")
    expect(tab.card("By day").locator("tbody tr")).to_contain_text(
        [re.compile(f"{monday}.*Better") for monday in ("02-26", "03-04", "03-11")]
    )

    tab.follow("Go to Deploy")
    tab.page.get_by_role("row", name="Version 2").get_by_role("button").click()
    tab.field("Reason").fill("won on the latest week")
    tab.page.keyboard.press("Enter")
    expect(tab.card("Alias history")).to_contain_text("From version 1 to 2won on the latest week")
    assert service.get("/v1/models/weekly@production")["id"] == challenger


def test_a_promotion_that_would_break_callers_is_asked_about_again(service, visit):
    dataset = service.upload(LINE)
    _, other = (service.train(dataset, target, name="swapped") for target in "yx")
    body(service.client.put("/v1/aliases/swapped/production", json={"version": 1}))
    tab = visit(service, f"#/models/{other['id']}/deploy").allow("status of 409")
    tab.page.get_by_role("row", name="Version 2").get_by_role("button").click()
    tab.field("Alias").press("Enter")
    expect(tab.page.get_by_role("dialog")).to_contain_text("would become a regression of 'x'")
    tab.press("Promote anyway")
    expect(tab.card("Alias history")).to_contain_text("Forced")


def test_traffic_shows_callers_drift_and_leaves_out_the_pages_own_rows(service, visit):
    model = service.train(service.upload(weekly(0, 1)), "y", features={"columns": ["x"]})
    tab = visit(service, f"#/models/{model['id']}")
    tab.chart("Fitted line")
    tab.follow("Predict")
    expect(tab.page.locator(".answer")).to_be_visible()
    tab.follow("Traffic")
    expect(tab.card("Rows scored")).to_contain_text("no rows")

    service.predict(model["id"], [{"x": 1_000 + n} for n in range(300)])
    tab.page.get_by_role("combobox", name="Over").select_option(label="The last day")
    expect(tab.card("Drift").get_by_role("row", name="x Moved Since")).to_be_visible()
    assert tab.traces("Rows over time")[0]["y"] == [300]

    with tab.page.expect_response("**/traffic?*"):
        tab.page.get_by_role("combobox", name="Over").select_option(label="The last week")
    start, end = tab.chart("Rows over time").evaluate("plot => plot.layout.xaxis.range")
    assert np.datetime64(end) - np.datetime64(start) == np.timedelta64(8, "D")


def test_ticked_datasets_are_joined_oldest_first(service, visit):
    for name, rows in {"early part": LINE[:2], "late part": LINE[2:]}.items():
        service.upload(rows, name=name)
    tab = visit(service, "#/datasets")
    for name in ("late part", "early part"):
        tab.field(f"Join {name}").check()
    tab.press("Join their rows")
    assert service.get(f"/v1/datasets/{tab.shown_id('datasets')}/rows")["items"] == LINE
