"""Scoring other datasets from a model's overview, and managing its aliases."""

import pytest
from playwright.sync_api import expect

from tests.service import LINE, body

pytestmark = pytest.mark.extended


def test_another_dataset_is_scored_when_chosen_and_a_large_one_only_when_asked(service, visit):
    model = service.train(service.upload(LINE), "y")
    later = service.upload("x,y\n10,20\n11,25\n12,24\n", name="later")
    unanswered = service.upload("x,z\n1,2\n3,4\n", name="unanswered")
    large = service.upload("x,y\n" + "1,3\n2,6\n" * 125_001, name="large")
    tab = visit(service, f"#/models/{model['id']}").allow("status of 422")
    card = tab.card("Against the truth")
    chooser = tab.field("Dataset to score")

    chooser.select_option(later["id"])
    expect(card).to_contain_text("On later.")
    assert [20, 24, 25] in [sorted(t["x"]) for t in tab.traces("Predicted against actual")]

    chooser.select_option(unanswered["id"])
    expect(card.get_by_role("alert")).to_contain_text("'y'")

    chooser.select_option(large["id"])
    expect(card.get_by_role("button")).to_have_text("Score 250,002 rows")
    assert sum(url.endswith("/evaluate") for url in tab.requests) == 3
    tab.press("Score 250,002 rows")
    expect(card).to_contain_text("On large.")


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
