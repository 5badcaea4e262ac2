"""What the form shows is what it sends, and what is dropped on a page is stored."""

import json
import os
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.service import body
from tests.web.pages import EXAMPLES

pytestmark = pytest.mark.extended

HOUSES = EXAMPLES / "houses.csv"
# With no proxy in its environment, curl goes straight to the service.
LOCAL_SHELL = {"PATH": os.environ["PATH"]}


def dataset_ids(service):
    return [each["id"] for each in service.get("/v1/datasets", limit=1000)["items"]]


def prices(count, start=0, factor=1):
    rows = range(start, start + count)
    return "x,y\n" + "".join(f"{n % 50 + 1},{factor * (2 * (n % 50) + n % 7 + 9)}\n" for n in rows)


def test_the_curl_trains_the_same_model_as_the_button(service, visit):
    tab = visit(service, f"#/datasets/{service.upload(HOUSES)['id']}")
    tab.without_search()
    tab.field("Type of rooms").select_option("category")
    tab.page.get_by_text("Read it another way").click()
    tab.field("Also missing").fill("Lyon; it's $HOME")
    script = tab.page.locator("pre").text_content()
    ran = subprocess.run(["sh", "-c", script], capture_output=True, check=True, env=LOCAL_SHELL)
    by_curl = service.get(f"/v1/models/{service.finish(json.loads(ran.stdout))['model_id']}")

    tab.press("Train")
    tab.follow("Open the model")
    by_button = service.get(f"/v1/models/{tab.shown_id('models')}")
    assert by_curl["weights"] == by_button["weights"]
    assert "rooms=3" in [weight["term"] for weight in by_curl["weights"]]


def test_a_typed_name_outlasts_leaving_and_another_target(service, visit):
    tab = visit(service, f"#/datasets/{service.upload(HOUSES)['id']}")
    tab.more_options()
    tab.field("Name").fill("mine")
    tab.follow("Jobs")
    tab.page.go_back()
    tab.field("Column to predict").select_option(label="area")
    assert tab.train()["name"] == "mine"


def test_every_dropped_file_is_stored_or_named_as_refused(service, visit):
    tab = visit(service).allow("status of 422")
    tab.give_files({"one.csv": b"a,b\n1,2\n", "two.csv": b"a,b\n3,4\n"})
    expect(tab.page.locator("tbody tr")).to_contain_text(["two.csv", "one.csv"])

    tab.open("#/").give_files({"bad.csv": b"a,b\n1,2\n3,4,5\n6,7\n", "three.csv": b"a,b\n5,6\n"})
    expect(tab.page.get_by_role("alert")).to_contain_text("bad.csv")
    expect(tab.page.get_by_text("Stored three.csv.")).to_be_visible()
    assert service.get("/v1/datasets", limit=1)["items"][0]["name"] == "three.csv"


def test_a_refused_job_leaves_no_dataset_behind(service, visit):
    dataset = service.upload(EXAMPLES / "churn.csv")
    before = dataset_ids(service)
    tab = visit(service, f"#/datasets/{dataset['id']}?target=customer_id").allow("status of 422")
    tab.field("Type of support_calls").select_option("category")
    tab.press("Train")
    expect(tab.page.get_by_role("alert")).to_contain_text("customer_id")
    assert dataset_ids(service) == before


def test_folds_on_a_dated_table_are_used_or_said_not_to_be(service, visit):
    days = np.datetime64("2023-01-01") + np.arange(300)
    dataset = service.upload([{"day": str(day), "y": n % 7 + n % 3} for n, day in enumerate(days)])
    tab = visit(service, f"#/datasets/{dataset['id']}")
    tab.without_search()
    tab.more_options()
    tab.field("Folds").fill("3")
    tab.field("Used this far ahead").fill("7")
    expect(tab.card("Train a model")).to_contain_text("Not used: later rows validate this table")
    assert tab.train()["validation"] == {"method": "auto", "horizon": 7}

    tab.page.go_back()
    tab.field("Folds").fill("3")
    tab.field("Validate by").select_option(label="Cross-validation")
    assert tab.train()["validation"] == {"method": "cv", "folds": 3}

    job = service.start_job(dataset, "y", validation={"method": "auto", "folds": 3})
    tab.open(f"#/jobs/{job['id']}")
    expect(tab.page.get_by_text("The 3 folds that were asked for were not used")).to_be_visible()


def test_many_classes_that_are_never_predicted_get_class_weights(service, visit):
    random = np.random.default_rng(0)
    kinds = random.choice(3, 900, p=[0.5, 0.44, 0.06])
    sizes = np.array([0, 3, 1])[kinds] + random.normal(size=900)
    rows = [{"size": x, "kind": "abc"[k]} for x, k in zip(sizes.tolist(), kinds, strict=True)]
    tab = visit(service, f"#/jobs/{service.train(service.upload(rows), 'kind')['job_id']}")
    tab.follow("Retrain with balanced class weights")
    posted = tab.train()
    assert (posted["class_weight"], posted.get("threshold")) == ("balanced", None)


def test_a_larger_later_file_may_be_joined_and_waits_to_be_promoted(service, visit):
    model = service.train(service.upload(prices(60), name="first.csv"), "y", name="growing")
    body(service.client.put("/v1/aliases/growing/production", json={"version": 1}))
    tab = visit(service, f"#/retrain?model={model['id']}")
    tab.give_file(prices(200, start=60).encode(), "second.csv")
    tab.press("Train on both")
    expect(tab.page.get_by_role("heading", level=1)).to_have_text("first.csv + second.csv")
    expect(tab.page.get_by_role("button", name="Train on both")).to_have_count(0)

    tab.page.get_by_role("switch", name="Keep its structure").check()
    tab.press("Train")
    tab.follow("Open the model")
    expect(tab.page.locator(".page .badge")).to_have_text(["Version 2", "Candidate"])
    second = service.get("/v1/models/growing@2")
    assert (second["fit"]["rows"], second["origin"]["model"]) == (260, "growing@1")
    assert service.get("/v1/models/growing")["id"] == model["id"]


def test_prices_in_cents_stop_the_join_and_the_job_until_the_user_insists(service, visit):
    model = service.train(service.upload(prices(200)), "y", seed=4)
    tab = visit(service, f"#/retrain?model={model['id']}").allow("status of 422")
    tab.give_file(prices(200, factor=100).encode())
    tab.press("Train on both")
    expect(tab.page.get_by_role("alert")).to_contain_text("100")

    # A setting that is taken back must not return from the model.
    tab.field("Seed").clear()
    tab.press("Train")
    form = tab.card("Train a model")
    expect(form.get_by_role("alert")).to_contain_text("go on anyway")
    form.get_by_role("button", name="Go on anyway").click()
    assert service.get(f"/v1/jobs/{tab.shown_id('jobs')}")["spec"]["seed"] == 0


@pytest.mark.parametrize("change", ["the target", "a cleared setting", "nothing, from the job"])
def test_new_rows_are_checked_whatever_the_form_changes(service, visit, change):
    model = service.train(service.upload(prices(200)), "y", solver={"max_iterations": 900})
    cents = service.upload(prices(200, factor=100))
    origin = f"job={model['job_id']}" if "job" in change else f"model={model['id']}"
    tab = visit(service, f"#/datasets/{cents['id']}?{origin}").allow("status of 422")
    if change == "the target":
        tab.field("Column to predict").select_option(label="x")
    elif change == "a cleared setting":
        tab.field("Most iterations").clear()
    tab.press("Train")
    expect(tab.card("Train a model").get_by_role("alert")).to_contain_text("100 times larger")
    tab.press("Go on anyway")
    job = service.get(f"/v1/jobs/{tab.shown_id('jobs')}")
    assert (job["name"] == model["name"]) == (change != "the target")
    assert (job["spec"]["solver"]["max_iterations"] is None) == (change == "a cleared setting")


def test_a_type_that_is_changed_on_the_models_own_table_is_not_refused(service, visit):
    model = service.train(service.upload(HOUSES), "price")
    tab = visit(service, f"#/datasets/{model['dataset_id']}?model={model['id']}")
    tab.field("Type of rooms").select_option("category")
    expect(tab.page.locator("pre")).not_to_contain_text('"like"')
    assert "like" not in tab.train()
