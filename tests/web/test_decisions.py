"""What a person needs before promoting: which version is live, and how the two compare."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.service import LINE, body
from tests.web.pages import TABS

pytestmark = pytest.mark.extended

BAD_SHOP = "shop 57"


def sales(seed, count=2_100, bias=0):
    random = np.random.default_rng(seed)
    area, age, noise = random.normal(size=(3, count)).round(4).tolist()
    shops = [f"shop {n % 70:02}" for n in range(count)]
    return [
        {"area": a, "age": b, "shop": shop, "y": 4e4 * (a + b + e) + bias * (shop == BAD_SHOP)}
        for a, b, e, shop in zip(area, age, noise, shops, strict=True)
    ]


@pytest.fixture(scope="module")
def challenger(service):
    """Version 2 of a name whose version 1 is live, and worse for lack of a column."""
    rows = [row | {"twice": 2 * row["area"]} for row in sales(0, 300)]
    dataset = service.upload(rows)
    service.train(dataset, "y", name="contest", features={"columns": ["area"]})
    body(service.client.put("/v1/aliases/contest/production", json={"version": 1}))
    spec = {"features": {"columns": ["area", "age", "twice"]}, "penalty": {"strength": 0}}
    return service.train(dataset, "y", name="contest", candidate=True, **spec)


@pytest.fixture(scope="module")
def later(service, challenger):
    return service.upload([row | {"twice": 2 * row["area"]} for row in sales(1, bias=2e5)])


def evaluation(model, dataset, more=""):
    return f"#/models/{model['id']}/evaluate?dataset={dataset['id']}{more}"


def test_every_tab_says_which_version_is_live(service, visit, challenger):
    tab = visit(service, f"#/models/{challenger['id']}/weights")
    for name in TABS:
        tab.follow(name)
        expect(tab.page.locator(".live")).to_contain_text(
            "This is version 2, which is not live. Version 1 holds production,"
        )


def test_a_comparison_is_a_percentage_beside_both_models_metrics(service, visit, challenger, later):
    request = {"dataset_id": later["id"], "against": "contest@1"}
    found = body(service.client.post(f"/v1/models/{challenger['id']}/evaluate", json=request))
    ours, theirs = (found["comparison"][side]["rmse"] for side in ("metrics", "other_metrics"))
    card = visit(service, evaluation(challenger, later)).card("Against contest@1")
    expect(card).to_contain_text("contest@2 is better.")
    gain = 1 - (ours / theirs) ** 2
    expect(card).to_contain_text(f"the squared error of contest@2 is {gain:.1%} lower than that of")
    expect(card.get_by_role("row", name="Root mean")).to_contain_text(f"{ours:,.0f}{theirs:,.0f}")


def test_a_file_with_no_answers_shows_drift_and_one_with_some_counts_them(
    service, visit, challenger
):
    rows = [row | {"twice": 2 * row["area"]} for row in sales(2, 200)]
    unlabelled = service.upload([{k: x for k, x in row.items() if k != "y"} for row in rows])
    half = service.upload([row | {"y": None} if n % 2 else row for n, row in enumerate(rows)])
    tab = visit(service, evaluation(challenger, unlabelled))
    expect(tab.card("Drift")).to_contain_text("area")
    expect(tab.page.get_by_role("alert")).to_have_count(0)
    tab.field("Dataset").select_option(half["id"])
    expect(tab.card("Metrics")).to_contain_text("On the 100 of 200 rows that could be scored.")


def test_the_one_bad_slice_of_seventy_comes_first(service, visit, challenger, later):
    tab = visit(service, evaluation(challenger, later, "&by=shop"))
    first = tab.card("By shop").locator("tbody tr").first
    expect(first).to_contain_text(re.compile(f"^{BAD_SHOP}.*Predicted too low"))
    actual, predicted = (np.array(trace["y"]) for trace in tab.traces("Actual against predicted"))
    assert (actual - predicted).argmax() == 57


def test_promote_shows_scores_findings_and_a_comparison(service, visit, challenger, later):
    tab = visit(service, evaluation(challenger, later))
    tab.follow("Go to Deploy")
    tab.page.get_by_role("row", name="Version 2").get_by_role("button", name="Promote").click()
    expect(tab.dialog).to_contain_text(f"R² {challenger['metrics']['validation']['r2']:.3f}")
    expect(tab.dialog.get_by_role("list", name="Findings")).to_contain_text("Collinear")
    expect(tab.dialog).to_contain_text("contest@2 is better.")
    expect(tab.dialog).to_contain_text("On 2,100 rows")


def test_promote_says_when_two_scores_are_of_different_targets(service, visit):
    dataset = service.upload(LINE)
    _, second = (service.train(dataset, target, name="swapped") for target in "yx")
    body(service.client.put("/v1/aliases/swapped/production", json={"version": 1}))
    tab = visit(service, f"#/models/{second['id']}/deploy")
    tab.page.get_by_role("row", name="Version 2").get_by_role("button", name="Promote").click()
    expect(tab.dialog.locator("td:nth-child(2)")).to_have_text(["x", "y"])


def test_an_alias_with_a_capital_letter_is_the_same_alias(service, visit):
    dataset = service.upload(sales(3, 50))
    _, second = (service.train(dataset, "y", name="capital") for _ in range(2))
    body(service.client.put("/v1/aliases/capital/production", json={"version": 1}))
    tab = visit(service, f"#/models/{second['id']}/deploy")
    tab.page.get_by_role("row", name="Version 2").get_by_role("button", name="Promote").click()
    tab.field("Alias").fill("Production")
    tab.confirm("Promote")
    expect(tab.card("Alias history")).to_contain_text("From version 1 to 2")
    aliases = service.get("/v1/aliases", name="capital")["items"]
    assert [(each["alias"], each["version"]) for each in aliases] == [("production", 2)]
    tab.page.get_by_role("row", name="Version 2").get_by_role("button", name="Promote").click()
    expect(tab.dialog).to_contain_text("Calls to capital@production already go to version 2.")
