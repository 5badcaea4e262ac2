"""A job, a dataset or a model that is deleted costs nobody their input, and leaves no dead link."""

import re

import pytest
from playwright.sync_api import expect

from tests.service import body
from tests.web.pages import EXAMPLES, TABS

pytestmark = pytest.mark.extended

HOUSES = EXAMPLES / "houses.csv"
READING = {"types": {"rooms": "category"}, "missing": ["Lyon"]}


def delete(service, kind, item_id):
    service.client.delete(f"/v1/{kind}/{item_id}").raise_for_status()


def test_a_form_outlives_the_job_that_filled_it(service, visit):
    model = service.train(service.upload(HOUSES), "area", seed=3)
    tab = visit(service, f"#/jobs/{model['job_id']}").allow("status of 404")
    tab.follow("Adjust and retrain")
    tab.field("L1 ratio").fill("0.5")
    tab.follow("a job for " + model["name"])
    tab.press("Delete")
    tab.confirm("Delete")
    expect(tab.card("Jobs")).to_be_visible()
    tab.page.go_back()
    tab.page.go_back()

    expect(tab.card("Train a model")).to_contain_text("has been deleted")
    posted = tab.train()
    assert (posted["target"], posted["seed"], posted["penalty"]) == ("area", 3, {"l1_ratio": 0.5})


def test_a_job_whose_dataset_is_gone_keeps_its_types_and_markers(service, visit):
    dataset = service.upload(HOUSES, options=READING)
    model = service.train(dataset, "price")
    delete(service, "datasets", dataset["id"])
    tab = visit(service, f"#/jobs/{model['job_id']}").allow("status of 404")
    tab.follow("Adjust and retrain")
    tab.give_file(HOUSES.read_bytes())

    again = service.get(f"/v1/datasets/{tab.moved_from(dataset)}")
    for fact in ("type", "missing"):
        assert [c[fact] for c in again["columns"]] == [c[fact] for c in dataset["columns"]]


def test_a_form_outlives_its_dataset(service, visit):
    dataset = service.upload(HOUSES)
    tab = visit(service, f"#/datasets/{dataset['id']}").allow("status of 404")
    tab.more_options()
    tab.field("Seed").fill("11")
    tab.field("Type of rooms").select_option("category")
    delete(service, "datasets", dataset["id"])
    tab.press("Train")
    expect(tab.page.get_by_text("That table has been deleted")).to_be_visible()

    tab.give_file(HOUSES.read_bytes())
    expect(tab.field("Seed")).to_have_value("11")
    expect(tab.field("Type of rooms")).to_have_value("category")


@pytest.mark.parametrize("kind", ["datasets", "jobs", "models"])
def test_the_journey_goes_on_when_something_that_it_made_is_deleted(service, visit, kind):
    tab = visit(service).allow("status of 404")
    tab.press("House prices")
    made = {"datasets": tab.shown_id("datasets")}
    tab.without_search()
    tab.more_options()
    tab.field("Name").fill(f"without-{kind}")
    tab.press("Train")
    made["jobs"] = tab.shown_id("jobs")
    tab.follow("Open the model")
    made["models"] = tab.shown_id("models")
    tab.follow("Adjust and retrain")
    tab.field("Seed").fill("5")
    form = tab.page.url.removeprefix(f"{tab.url}/")

    delete(service, kind, gone := made.pop(kind))
    places = ["#/", "#/jobs", "#/models", *(f"#/{each}/{id}" for each, id in made.items())]
    if "models" in made:
        places += [f"#/models/{made['models']}/{name.lower()}" for name in TABS[1:]]
    for place in places:
        assert gone not in tab.open(place).linked_ids(), place
        expect(tab.page.get_by_role("alert")).to_have_count(0)

    tab.open(form)
    if kind == "datasets":
        tab.give_file(HOUSES.read_bytes())
    tab.press("Train")
    tab.follow("Open the model")
    tab.follow("Predict")
    expect(tab.page.locator(".answer")).to_be_visible()
    model = service.get(f"/v1/models/{tab.shown_id('models')}")
    assert (model["name"], model["version"], model["spec"]["seed"]) == (f"without-{kind}", 2, 5)


def test_a_corrected_or_joined_table_has_one_name_that_outlasts_its_sources(service, visit):
    first, later = (service.upload(HOUSES, name=name) for name in ("may.csv", "june.csv"))

    def make(source, **more):
        return body(service.client.post("/v1/datasets", json={"from": source, **more}), 201)

    corrected = make(first["id"], options={"types": {"rooms": "category"}})
    tables = {
        "may.csv (rooms as category)": corrected,
        "may.csv + june.csv": make([first["id"], later["id"]]),
    }
    models = {title: service.train(table, "price") for title, table in tables.items()}
    for source in (first, later):
        delete(service, "datasets", source["id"])

    tab = visit(service)
    for title, model in models.items():
        for place in [
            "#/datasets",
            "#/jobs",
            f"#/jobs/{model['job_id']}",
            f"#/compare?dataset={model['dataset_id']}",
            f"#/models/{model['id']}/weights",
        ]:
            link = tab.open(place).page.get_by_role("link", name=title, exact=True)
            expect(link).to_have_attribute("href", re.compile(model["dataset_id"]))


def test_a_table_that_never_existed_is_not_said_to_be_deleted(service, visit):
    tab = visit(service, "#/datasets/ds_nope").allow("status of 404")
    expect(tab.page.locator(".notice")).to_have_text(
        "There is no such table. It may have been deleted."
    )
    expect(tab.page.locator("main")).not_to_contain_text("Retrain")
