"""Nothing that was typed, or that an earlier job was given, is dropped on the way."""

import io
import re

import openpyxl
import pytest
from playwright.sync_api import expect

from slopewise.engine.spec import Spec
from tests.web.pages import EXAMPLES

pytestmark = pytest.mark.extended

HOUSES = EXAMPLES / "houses.csv"
CODED = "level,shop,y,z\n" + "".join(
    f"{-200 if n % 9 == 0 else n % 13},{n % 4},{n % 13 + n % 4},{n % 5}\n" for n in range(60)
)


def columns_of(service, dataset_id):
    return {c["name"]: c for c in service.get(f"/v1/datasets/{dataset_id}")["columns"]}


def test_a_model_whose_job_is_gone_retrains_with_its_own_settings(service, visit):
    spec = {"penalty": {"strength": 0.5}, "features": {"exclude": ["city"]}, "name": "jobless"}
    model = service.train(service.upload(HOUSES), "area", **spec)
    service.client.delete(f"/v1/jobs/{model['job_id']}").raise_for_status()
    tab = visit(service, f"#/models/{model['id']}/weights")
    tab.follow("Adjust and retrain")
    expect(tab.field("city")).not_to_be_checked()
    posted = tab.train()
    assert (posted["target"], posted["name"]) == ("area", "jobless")
    assert posted["penalty"] == {"strength": 0.5}


def test_another_table_is_offered_once_the_dataset_is_gone(service, visit):
    dataset, other = service.upload(HOUSES), service.upload(HOUSES, name="newer houses")
    steps = [{"op": "log", "column": "area"}]
    model = service.train(dataset, "price", name="homeless", features={"steps": steps})
    service.client.delete(f"/v1/datasets/{dataset['id']}").raise_for_status()
    tab = visit(service).allow("status of 404")
    for place, link in [
        (f"#/compare?dataset={dataset['id']}", "Add a run"),
        (f"#/models/{model['id']}/weights", "Edit and retrain"),
        (f"#/models/{model['id']}/weights", "Adjust and retrain"),
    ]:
        tab.open(place).follow(link)
        expect(tab.page.get_by_role("heading", name="Choose a table")).to_be_visible()

    tab.follow("newer houses")
    posted = tab.train()
    assert (posted["dataset_id"], posted["name"]) == (other["id"], "homeless")
    assert posted["features"]["steps"] == steps

    tab.open(f"#/retrain?model={model['id']}").give_file(b"area,cost\n1,2\n3,4\n5,7\n")
    tab.allow("status of 422").press("Go on anyway")
    expect(tab.card("Train a model")).to_contain_text(
        re.compile("name price.* which this table lacks")
    )
    expect(tab.field("Name")).to_have_value("homeless")


def test_missing_markers_work_as_a_list_and_from_the_findings_button(service, visit):
    dataset = service.upload(CODED)
    tab = visit(service, f"#/datasets/{dataset['id']}")
    tab.page.get_by_text("Read it another way").click()
    tab.field("Also missing").fill('["-200"]')
    tab.press("Read again")
    assert columns_of(service, tab.moved_from(dataset))["level"]["missing"] == 7

    tab.open(f"#/datasets/{dataset['id']}").press("Treat -200 as missing")
    assert columns_of(service, tab.moved_from(dataset))["level"]["missing"] == 7

    typed = ["-9; n/a", "-9, n/a", "['-9', 'n/a']", '[-9,"n/a"]', "“-9”; “n/a”", "-9,5; [?]"]
    parse = "async t => t.map((await import('./static/lib/reading.js')).parseMarkers)"
    assert tab.page.evaluate(parse, typed) == [["-9", "n/a"]] * 5 + [["-9,5", "[?]"]]


@pytest.mark.parametrize("button", ["Apply changes", "Read again", "Train"])
def test_types_options_and_the_form_are_one_set_of_changes(service, visit, button):
    dataset = service.upload(CODED)
    tab = visit(service, f"#/datasets/{dataset['id']}")
    tab.field("Column to predict").select_option(label="y")
    tab.field("Type of shop").select_option("category")
    tab.page.get_by_text("Read it another way").click()
    tab.field("Rows skipped below").fill("2")
    if button != "Train":
        tab.press(button)
        tab.moved_from(dataset)
    posted = tab.train()
    assert posted["target"] == "y"
    assert columns_of(service, posted["dataset_id"])["shop"]["type"] == "category"
    assert service.get(f"/v1/datasets/{posted['dataset_id']}")["rows"] == 58


def test_the_form_does_not_start_by_predicting_a_text(service, visit):
    rows = [
        {"label": "ab"[n % 2], "note": f"message number {n} says a few words"} for n in range(200)
    ]
    dataset = service.upload(rows)
    assert dataset["columns"][-1]["name"] == "note"
    assert visit(service, f"#/datasets/{dataset['id']}").train()["target"] == "label"


def test_another_sheet_keeps_the_types_that_still_apply_and_a_type_can_be_cleared(service, visit):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for sheet, names in [
        (book.active, ["shop", "a", "b"]),
        (book.create_sheet("2"), ["shop", "c"]),
    ]:
        for row in [names, *([n] * len(names) for n in range(5))]:
            sheet.append(row)
    book.save(file)
    dataset = service.upload(file.getvalue(), options={"types": {"a": "category"}})
    tab = visit(service, f"#/datasets/{dataset['id']}")
    tab.field("Type of shop").select_option("category")
    tab.press("Read the sheet 2")
    second = service.get(f"/v1/datasets/{tab.moved_from(dataset)}")
    assert second["read_as"].items() >= {"sheet": "2", "types": {"shop": "category"}}.items()

    tab.field("Type of shop").select_option(label="detect")
    tab.press("Apply changes")
    assert columns_of(service, tab.moved_from(second))["shop"]["type"] == "number"


def test_a_step_counts_after_enter_or_with_no_press_at_all(service, visit):
    tab = visit(service, f"#/datasets/{service.upload(HOUSES)['id']}")
    tab.more_options()
    tab.field("Step").select_option(label="Polynomial")
    tab.field("Degree").fill("3")
    tab.field("Degree").press("Enter")
    expect(tab.field("Steps, in order")).to_have_value(re.compile("polynomial"))
    tab.field("Step").select_option(label="Logarithm")
    assert tab.train()["features"]["steps"] == [
        {"op": "polynomial", "columns": ["area"], "degree": 3},
        {"op": "log", "column": "area"},
    ]


def test_a_rate_with_no_method_is_kept_and_so_is_the_form_after_back(service, visit):
    job = service.start_job(service.upload(HOUSES), "price", solver={"learning_rate": 0.3})
    tab = visit(service, f"#/jobs/{job['id']}")
    tab.follow("Adjust and retrain")
    tab.field("Seed").fill("7")
    tab.follow("Jobs")
    tab.page.go_back()
    expect(tab.field("Seed")).to_have_value("7")
    posted = tab.train()
    assert posted["solver"] == {"method": "gd", "learning_rate": 0.3}
    tab.page.go_back()
    expect(tab.field("Seed")).to_have_value("7")
    assert tab.train() == posted

    # A new visit from the first job shows that job's settings, not those that were sent since.
    tab.open(f"#/jobs/{job['id']}").follow("Adjust and retrain")
    expect(tab.field("Seed")).to_have_value("")


def test_every_setting_of_a_job_survives_the_form(service, visit):
    spec = {
        "features": {"scaling": "minmax", "exclude": ["customer_id"], "search": False},
        "solver": {"method": "adam", "batch_size": 64, "max_iterations": 2, "tolerance": 0},
        "penalty": {"strength": 0.1},
        "validation": {"method": "holdout", "fraction": 0.3, "order_by": "months"},
        "class_weight": {"yes": 3},
        "positive_class": "no",
        "threshold": 0.3,
        "intercept": False,
        "executor": "memory",
        "seed": 4,
    }
    job = service.start_job(service.upload(EXAMPLES / "churn.csv"), "churned", **spec)
    tab = visit(service, f"#/datasets/{job['dataset_id']}?job={job['id']}")
    tab.train()
    assert service.get(f"/v1/jobs/{tab.shown_id('jobs')}")["spec"] == job["spec"]
    defaults = tab.page.evaluate("import('./static/defaults.js').then(module => module.default)")
    assert defaults == Spec().model_dump(mode="json")


def test_the_values_on_predict_outlast_leaving_it(service, visit):
    model = service.train(service.upload(HOUSES), "price", name="remembered")
    tab = visit(service, f"#/models/{model['id']}/predict")
    tab.field("area").fill("123")
    tab.field("rooms").clear()
    tab.follow("Weights")
    tab.follow("Predict")
    expect(tab.field("area")).to_have_value("123")
    expect(tab.field("rooms")).to_have_value("")
    tab.press("Back to typical values")
    expect(tab.field("rooms")).not_to_have_value("")


def test_a_slow_upload_shows_its_progress_and_does_not_pull_the_page_away(service, visit):
    tab = visit(service)
    release = tab.hold("**/v1/datasets")
    tab.give_file(HOUSES.read_bytes(), "slow.csv")
    tab.follow("Jobs")
    expect(tab.page.get_by_role("progressbar", name="Sending slow.csv")).to_be_visible()
    release()
    activity = tab.page.get_by_role("complementary", name="Activity")
    expect(activity).to_contain_text("slow.csv is ready.")
    assert tab.page.url.endswith("#/jobs")
    activity.get_by_role("link", name="Open").click()
    expect(tab.page.get_by_role("heading", level=1)).to_have_text("slow.csv")
