"""The journey with each of the keys."""

import pytest
from playwright.sync_api import expect

from tests.web.pages import EXAMPLES, TABS

pytestmark = pytest.mark.extended

KEYS = {name: f"the-{name}-of-this-test" for name in ("api", "read", "predict", "metrics")}


@pytest.fixture(scope="module")
def service(start_module_service):
    return start_module_service(**{f"{name}_key": key for name, key in KEYS.items()})


def test_the_full_key_is_asked_for_once_and_reaches_streams_and_downloads(service, visit):
    tab = visit(service).allow("status of 401")
    tab.enter_key("wrong")
    expect(tab.dialog).to_contain_text("That key was not accepted.")
    tab.press("Cancel")
    expect(tab.page.get_by_role("heading", name="The key is needed")).to_be_visible()
    expect(tab.page.locator("main")).not_to_contain_text("Authorization")
    tab.press("Try again")
    tab.field("API key").fill(KEYS["api"])
    tab.page.keyboard.press("Enter")

    tab.press("House prices")
    tab.without_search()
    expect(tab.page.locator("pre")).to_contain_text("Bearer $SLOPEWISE_API_KEY")
    assert KEYS["api"] not in tab.page.content()
    tab.press("Train")
    tab.follow("Open the model")
    tab.follow("Predict")
    expect(tab.page.locator(".answer")).to_be_visible()
    tab.follow("Deploy")
    tab.page.reload()
    assert "def predict(" in tab.download(lambda: tab.press("Download Python"))
    assert not any(KEYS["api"] in url for url in tab.requests)
    expect(tab.page.get_by_text("Read-only")).to_have_count(0)


def test_the_read_key_opens_every_tab_and_survives_a_wrong_guess(service, visit):
    model = service.train(service.upload(EXAMPLES / "houses.csv"), "price")
    tab = visit(service, f"#/models/{model['id']}").allow("status of 401")
    tab.enter_key(KEYS["read"])
    for name in TABS:
        tab.follow(name)
        tab.settle()
        expect(tab.page.get_by_text("Read-only", exact=True)).to_be_visible()
        expect(tab.page.get_by_role("alert").or_(tab.dialog)).to_have_count(0)
    assert "price" in tab.download(lambda: tab.press("Report"))

    tab.follow("Adjust and retrain")
    tab.field("Seed").fill("9")
    tab.press("Train")
    tab.press("Use another key")
    tab.enter_key("a guess")
    expect(tab.dialog).to_contain_text("That key was not accepted.")
    tab.press("Cancel")
    tab.page.reload()
    expect(tab.field("Seed")).to_have_value("9")

    tab.press("Change the key")
    tab.enter_key(KEYS["api"])
    expect(tab.dialog).to_have_count(0)
    tab.settle()
    assert tab.train()["seed"] == 9


@pytest.mark.parametrize(("name", "right"), [("predict", "predictions"), ("metrics", "/metrics")])
def test_a_key_that_may_not_read_is_told_what_it_may_do(service, visit, name, right):
    tab = visit(service).allow("status of 401").allow("status of 403")
    tab.enter_key(KEYS[name])
    expect(tab.dialog.get_by_role("alert")).to_contain_text(right)
    tab.enter_key(KEYS["api"])
    expect(tab.card("Models")).to_be_visible()
    expect(tab.dialog).to_have_count(0)
