"""The main path through the pages, checked against what the API says."""

import csv
import io
import json
import re
from contextlib import closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.scale.servers import Nginx
from tests.service import wait_until
from tests.web.pages import EXAMPLES


def test_from_upload_to_live_curve_to_prediction(service, visit):
    tab = visit(service)
    page = tab.page
    tab.drop(EXAMPLES / "houses.csv")
    expect(tab.card("Columns").get_by_label("Type of city")).to_have_value("category")
    expect(tab.card("Rows")).to_contain_text("Lille")
    assert not any("plotly" in url for url in tab.requests)

    # A run that cannot end by itself: whatever is drawn of it was drawn live.
    tab.field("Column to predict").select_option(label="price")
    tab.more_options()
    tab.field("Method").select_option(label="Stochastic descent")
    slow = {"Learning rate": "1e-7", "Most iterations": "1000000", "Tolerance": "0"}
    for label, value in (slow | {"Strength": "0", "Batch size": "1"}).items():
        tab.field(label).fill(value)
    tab.field("Validate by").select_option(label="Nothing")
    tab.press("Train")
    job = tab.shown_id("jobs")
    first = tab.traces("Cost by iteration")[0]
    wait_until(lambda: tab.traces("Cost by iteration")[0]["x"][-1] > first["x"][-1])
    expect(page.get_by_text("Fitting", exact=True)).to_be_visible()
    assert first["y"][0] == service.get(f"/v1/jobs/{job}/history", limit=1)["items"][0]["cost"]
    tab.press("Cancel")
    expect(page.get_by_text("This job was cancelled")).to_be_visible()

    tab.follow("Adjust and retrain")
    expect(tab.field("Most iterations")).to_have_value("1000000")
    tab.field("Method").select_option(label="Automatic")
    for label in ("Most iterations", "Tolerance"):
        tab.field(label).clear()
    tab.press("Train")
    tab.follow("Open the model")
    model = service.get(f"/v1/models/{tab.shown_id('models')}")
    expect(tab.card("Metrics")).to_contain_text(f"{model['metrics']['train']['rmse']:,.0f}")

    tab.follow("Predict")
    row = {"area": 5000, "rooms": 3, "city": "Paris"}
    tab.field("area").fill("5000")
    tab.field("rooms").fill("3")
    tab.field("Known values of city").select_option("Paris")
    tab.press("Predict")
    [expected] = service.predict(model["id"], [row], explain=True)
    answer = tab.card("Prediction")
    expect(answer.locator(".answer")).to_have_text(f"{expected['value']:,.0f}")
    expect(answer).to_contain_text(f"+{expected['contributions']['area']:,.0f}")
    expect(answer).to_contain_text("Out of range")


@pytest.mark.extended
def test_an_example_trains_by_keyboard_alone(service, visit):
    tab = visit(service)

    def activate(role, name):
        control = tab.page.get_by_role(role, name=name, exact=True)
        expect(control).to_be_visible()
        for _ in range(60):
            tab.page.keyboard.press("Tab")
            if control.evaluate("element => element === document.activeElement"):
                return tab.page.keyboard.press("Enter")
        return pytest.fail(f"Tab never reaches {name}")

    activate("button", "Customer churn")
    activate("button", "Train")
    activate("link", "Open the model")
    activate("link", "Predict")
    expect(tab.card("Prediction").locator(".answer")).to_have_text(re.compile("yes|no"))


@pytest.mark.extended
def test_the_form_posts_the_spec_that_it_shows_and_restores_it(service, visit):
    dataset = service.upload(EXAMPLES / "houses.csv")
    tab = visit(service, f"#/datasets/{dataset['id']}")
    tab.more_options()
    tab.field("Name").fill("form-spec")
    tab.field("L1 ratio").fill("0.5")
    tab.field("Validate by").select_option(label="Held-out rows")
    tab.field("rooms").uncheck()
    tab.field("Step").select_option(label="Polynomial")
    tab.field("Degree").fill("3")
    tab.press("Add step")
    expected = {
        "dataset_id": dataset["id"],
        "target": "price",
        "name": "form-spec",
        "penalty": {"l1_ratio": 0.5},
        "validation": {"method": "holdout"},
        "features": {
            "exclude": ["rooms"],
            "search": True,
            "steps": [{"op": "polynomial", "columns": ["area"], "degree": 3}],
        },
    }
    for _ in ("as typed", "as restored"):
        expect(tab.page.locator("pre")).to_contain_text("form-spec")
        shown = tab.page.locator("pre").text_content().partition("-d ")[2].strip("'")
        with tab.page.expect_request("**/v1/jobs") as posted:
            tab.press("Train")
        assert posted.value.post_data_json == json.loads(shown) == expected
        expect(tab.page.get_by_role("link", name="Open the model")).to_be_visible()
        tab.follow("Adjust and retrain")

    # A model of another target must not become the newest version of this name.
    tab.field("Column to predict").select_option(label="area")
    expect(tab.field("Name")).to_have_value("")


@pytest.mark.extended
def test_scoring_a_file_exporting_promoting_and_deleting(service, visit):
    dataset = service.upload(EXAMPLES / "houses.csv")
    first, second = (service.train(dataset, "price", name="web-deploy") for _ in range(2))
    tab = visit(service, "#/models/web-deploy@1/predict")
    file = {"name": "new.csv", "mimeType": "text/csv", "buffer": b"area,rooms,city\n70,3,Lyon\n"}
    scored = tab.download(lambda: tab.page.get_by_label("Drop a file").set_input_files(file))
    [row] = csv.DictReader(io.StringIO(scored))
    [expected] = service.predict(first["id"], [{"area": 70, "rooms": 3, "city": "Lyon"}])
    assert float(row["prediction"]) == expected["value"]

    tab.follow("Deploy")
    exported = tab.download(lambda: tab.press("Download JSON"))
    assert json.loads(exported) == service.get(f"/v1/models/{first['id']}/export", format="json")
    tab.page.get_by_role("row", name="Version 2").get_by_role("button").click()
    tab.page.get_by_role("dialog").get_by_role("button", name="Promote").click()
    expect(tab.card("Versions").get_by_role("row", name="Version 2")).to_contain_text("production")
    assert service.get("/v1/models/web-deploy@production")["id"] == second["id"]

    tab.press("Delete")
    tab.page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(tab.card("Models")).to_contain_text("production: 2")
    assert service.client.get(f"/v1/models/{first['id']}").status_code == 404


@pytest.mark.extended
def test_the_pages_work_under_a_path_prefix(start_service, visit):
    """A request outside the prefix counts as one to another host, and fails the test."""
    service = start_service(api_key="key")
    with closing(Nginx()) as nginx:
        address = f"127.0.0.1:{nginx.port}"
        headers = "proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Prefix /sw;"
        headers += "proxy_set_header X-API-Key key;"
        location = f"location /sw/ {{ proxy_pass {service.url}/; {headers} }}"
        nginx.start(f"server {{ listen {address}; {location} }}")
        tab = visit(SimpleNamespace(url=f"http://{address}/sw"))
        tab.press("House prices")
        tab.page.get_by_role("switch", name="Search for").uncheck()
        tab.press("Train")
        tab.follow("Open the model")
        tab.chart("Fitted line")
        tab.follow("Deploy")
        expect(tab.page.locator("pre")).to_contain_text(f"http://{address}/sw/v1/models/")
        assert "def predict(" in tab.download(lambda: tab.press("Download Python"))
