"""The pages say what happened, and what is about to."""

import re
import runpy

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.data import public
from tests.service import ENDLESS, LINE, body
from tests.web.pages import EXAMPLES

pytestmark = pytest.mark.extended

HOUSES = EXAMPLES / "houses.csv"
UNVALIDATED = {"penalty": {"strength": 0}, "validation": {"method": "none"}}


@pytest.fixture(scope="module")
def houses(service):
    return service.train(service.upload(HOUSES), "price", name="2024 houses.v")


def point(service, name, version):
    body(service.client.put(f"/v1/aliases/{name}/production", json={"version": version}))


def two_versions(service, name):
    dataset = service.upload(LINE)
    return [service.train(dataset, "y", name=name) for _ in range(2)]


def test_deleting_a_version_says_what_will_stop_answering(service, visit):
    _, live = two_versions(service, "doomed")
    tab = visit(service, f"#/models/{live['id']}/weights")
    point(service, "doomed", 2)
    tab.press("Delete")
    dialog = tab.page.get_by_role("dialog")
    expect(dialog).to_contain_text("Calls to doomed@production and doomed@2 will stop answering")
    expect(dialog).to_contain_text("Calls to plain doomed will go to version 1")
    dialog.get_by_role("button", name="Delete").click()
    expect(tab.card("Models")).to_be_visible()
    assert service.get("/v1/models/doomed")["version"] == 1


def test_a_scored_file_gets_a_summary_of_its_warnings_and_rows_left_out(service, visit, houses):
    tab = visit(service, f"#/models/{houses['id']}/predict").allow("status of 422")
    rows = 'area,rooms,city,note\n70,3,Rome,"a,\n""b"""\n80,3,Oslo,\n50,2,Lyon,\nTotal,8,,\n'
    tab.download(lambda: tab.give_file(rows.encode()))
    card = tab.card("Score a file")
    expect(card).to_contain_text("Scored 3 rows, 2 with warnings.")
    expect(card.get_by_role("listitem")).to_have_text(
        [re.compile("Rows left out.*Total"), re.compile("Unseen category in 2 rows.*Rome")]
    )

    tab.give_file(b"surface,rooms,city\n70,3,Lyon\n")
    expect(card.get_by_role("alert")).to_contain_text("area")
    tab.download(lambda: tab.press("Score it anyway"))
    expect(card).to_contain_text(re.compile("Missing value in 1 row.*area"))


def test_every_difference_from_the_defaults_is_listed(service, visit):
    spec = {"intercept": False, "validation": {"method": "cv", "folds": 3}, "seed": 2}
    job = service.start_job(service.upload(HOUSES), "price", features={"exclude": ["city"]}, **spec)
    facts = visit(service, f"#/jobs/{job['id']}").page.locator(".facts")
    expect(facts).to_contain_text(
        "without city, no intercept, validated by cross-validation, folds 3, seed 2"
    )


def test_scores_are_labelled_and_ranked_only_against_their_like(service, visit):
    dataset = service.upload(HOUSES)
    for spec in [{"features": {"exclude": ["city"]}}, {}, UNVALIDATED, {"seed": 1}]:
        service.train(dataset, "price", **spec)
    tab = visit(service, f"#/compare?dataset={dataset['id']}")
    expect(tab.card("Runs on this dataset").locator("tbody tr")).to_contain_text(
        ["cross-validated", "on training rows", "cross-validated1 of 2", "cross-validated2 of 2"]
    )
    expect(tab.page.get_by_text(re.compile(r"^\d of \d$"))).to_have_count(2)


def test_a_roll_back_names_versions_and_a_stale_removal_is_refused(service, visit):
    _, newer = two_versions(service, "rolling")
    point(service, "rolling", 2)
    tab = visit(service, "#/models/rolling@production/deploy").allow("status of 409")
    tab.page.get_by_role("row", name="Version 1").get_by_role("button").click()
    dialog = tab.page.get_by_role("dialog")
    expect(dialog).to_contain_text("go to version 2 now, and will reach version 1")
    dialog.get_by_role("button", name="Promote").click()
    expect(tab.page.get_by_text("Version 1 holds production")).to_be_visible()
    expect(tab.card("Export version 2")).to_be_visible()
    expect(tab.card("Call version 2")).to_contain_text("rolling@2/predict")

    point(service, "rolling", 2)
    tab.press("Remove production")
    tab.press("Remove")
    expect(tab.page.get_by_role("alertdialog")).to_contain_text("version 2")
    assert service.get("/v1/models/rolling@production")["id"] == newer["id"]


def test_the_threshold_is_shown_beside_the_answer(service, visit):
    model = service.train(service.upload(EXAMPLES / "churn.csv"), "churned", threshold=0.2)
    tab = visit(service, f"#/models/{model['id']}/predict")
    expect(tab.card("Prediction")).to_contain_text("“yes” from a probability of 20.0% up")


def test_any_level_can_be_typed_and_a_stale_answer_looks_busy(service, visit, houses):
    tab = visit(service, f"#/models/{houses['id']}/predict")
    answer = tab.card("Prediction")
    expect(answer.locator(".answer")).to_be_visible()
    release = tab.hold("**/predict?*")
    tab.field("city").fill("Marseille")
    expect(answer.locator("[aria-busy]")).to_be_visible()
    release()
    expect(answer).to_contain_text(re.compile("Unseen category.*Marseille"))
    expect(answer.locator("[aria-busy]")).to_have_count(0)


def test_a_scatter_is_over_a_uniform_sample(service, visit):
    rows = "x,y\n" + "".join(f"{n},{n + n % 7}\n" for n in range(20_000))
    model = service.train(service.upload(rows), "y", **UNVALIDATED)
    places = visit(service, f"#/models/{model['id']}").traces("Fitted line")[1]["x"]
    assert np.histogram(places, 40, (0, 20_000))[0].min() > 10


def test_held_values_are_named_and_changeable_and_the_legend_needs_no_rows(service, visit):
    dataset = service.upload(public("tables/penguins.csv"))
    model = service.train(dataset, "species")
    service.client.delete(f"/v1/datasets/{dataset['id']}").raise_for_status()
    tab = visit(service, f"#/models/{model['id']}").allow("status of 404")
    expect(tab.chart("Decision boundary").locator(".legendtext")).to_have_text(model["classes"])
    before = tab.traces("Decision boundary")[0]["z"]
    tab.page.get_by_text("island = Biscoe").click()
    with tab.page.expect_response(re.compile("boundary.*Dream")) as answer:
        tab.field("Known values of island").select_option("Dream")
    expect(tab.page.get_by_text("island = Dream")).to_be_visible()
    assert tab.traces("Decision boundary")[0]["z"] == answer.value.json()["values"] != before


def test_datasets_are_told_apart_found_and_linked(service, visit):
    first = service.upload(HOUSES, name="thrice.csv")
    for options in [{"types": {"rooms": "category"}}, {"missing": ["0"]}]:
        body(
            service.client.post("/v1/datasets", json={"from": first["id"], "options": options}), 201
        )
    model = service.train(first, "price")
    newest = [service.upload(LINE) for _ in range(21)][-1]
    tab = visit(service, "#/datasets")
    tab.field("Find a dataset").fill("thrice")
    expect(tab.page.locator("tbody tr")).to_contain_text(
        ["thrice.csv (Also missing: 0)", "thrice.csv (rooms as category)", "thrice.csv"]
    )

    tab.follow("thrice.csv")
    tab.card("Trained on it").get_by_role("link", name="Open").click()
    tab.page.get_by_role("link", name="Trained").click()
    assert tab.shown_id("jobs") == model["job_id"]
    tab.follow("thrice.csv")
    assert tab.shown_id("datasets") == first["id"]

    tab.open(f"#/datasets/{newest['id']}").more_options()
    tab.field("Validate by").select_option(label="Another dataset")
    tab.field("Find a dataset").fill("thrice rooms")
    expect(tab.field("Dataset").locator("option")).to_contain_text(["Choose", "thrice.csv (rooms"])


def test_a_diverged_or_very_long_run_leaves_the_others_readable(service, visit):
    dataset = service.upload(LINE)
    for rate, iterations in [(0.1, 30), (0.001, 5_000), (3, 30)]:
        solver = {"learning_rate": rate, "max_iterations": iterations, "tolerance": 0}
        service.finish(service.start_job(dataset, "y", solver=solver, **UNVALIDATED))
    tab = visit(service, f"#/compare?dataset={dataset['id']}")
    plot = tab.chart("Cost by iteration")
    expect(plot.locator(".scatterlayer .trace")).to_have_count(3)
    short, frame = (
        plot.locator(part).first.bounding_box() for part in (".scatterlayer .js-line", ".nsewdrag")
    )
    assert min(short[side] / frame[side] for side in ("width", "height")) > 0.3


def test_a_refusal_is_in_view_on_a_small_phone(service, visit):
    tab = visit(service, viewport={"width": 320, "height": 568}).allow("status of 422")
    tab.give_file(b"a,b\n1,2\n3,4,5\n6,7\n")
    expect(tab.page.get_by_role("alert")).to_be_in_viewport(ratio=0.99)
    tab.open(f"#/datasets/{service.upload(EXAMPLES / 'churn.csv')['id']}?target=customer_id")
    tab.press("Train")
    expect(tab.page.get_by_role("alert")).to_be_in_viewport(ratio=0.99)


def test_focus_stays_after_paging_and_cancelling_and_a_deleted_job_says_so(service, visit):
    dataset = service.upload([{"x": n, "y": n % 5} for n in range(15)])
    tab = visit(service, f"#/datasets/{dataset['id']}")
    expect(tab.card("Rows")).to_contain_text("1 to 10")
    tab.press("Next")
    expect(tab.card("Rows")).to_contain_text("11 to 15")
    expect(tab.page.locator(":focus")).to_have_text("Next")

    cancelled, deleted = (service.start_job(dataset, "y", **ENDLESS) for _ in range(2))
    tab.open(f"#/jobs/{cancelled['id']}").press("Cancel")
    expect(tab.page.get_by_text("This job was cancelled")).to_be_visible()
    expect(tab.page.locator("main :focus")).to_contain_text("Cancelled")

    tab.allow("status of 404").open(f"#/jobs/{deleted['id']}")
    expect(tab.page.locator(".badge")).to_have_text("Running")
    service.client.delete(f"/v1/jobs/{deleted['id']}").raise_for_status()
    expect(tab.page.locator(".badge")).to_have_text("Deleted")


def test_the_ranking_holds_every_effect_and_a_year_has_no_comma(service, visit):
    numbers = np.random.default_rng(0).normal(size=(200, 45))
    rows = [
        {f"c{i}": x for i, x in enumerate(row)} | {"year": 2008 + sum(row) / 100}
        for row in numbers.tolist()
    ]
    model = service.train(service.upload(rows), "year", **UNVALIDATED)
    tab = visit(service, f"#/models/{model['id']}/effects")
    tab.press("Show 40 more")
    expect(tab.card("What matters most").locator("tbody tr")).to_have_count(45)
    share = service.get(f"/v1/models/{model['id']}/effects", limit=1)["first_ten_share"]
    expect(tab.card("What matters most")).to_contain_text(f"The first ten carry {share:.1%}")
    tab.follow("Predict")
    expect(tab.page.locator(".answer")).to_have_text("2008")


def test_the_python_export_has_a_name_that_can_be_imported(service, visit, houses):
    tab = visit(service, f"#/models/{houses['id']}/deploy")
    with tab.page.expect_download() as download:
        tab.press("Download Python")
    assert download.value.suggested_filename.removesuffix(".py").isidentifier()
    assert callable(runpy.run_path(download.value.path())["predict"])
