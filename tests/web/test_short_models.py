"""A model is read, resized, edited and handed over from its own pages."""

import csv
import io
import re
from operator import itemgetter

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.web.pages import EXAMPLES

pytestmark = pytest.mark.extended

STEPS = [
    {"op": "curve", "column": "driver_age", "knots": [18, 30, 80]},
    {"op": "bin", "column": "power", "edges": [60, 100]},
]


@pytest.fixture(scope="module")
def tariff(service):
    features = {"exclude": ["cost"], "steps": STEPS}
    dataset = service.upload(EXAMPLES / "claims.csv")
    return service.train(dataset, "claims", exposure_column="years", features=features)


def lines_of(service, model, name):
    effects = service.get(f"/v1/models/{model['id']}/effects")["items"]
    return next(effect["lines"] for effect in effects if effect["name"] == name)


def edit(tab, effect, line, way):
    tab.card(effect).get_by_role("button", name=f"Edit {line['text']}", exact=True).click()
    tab.field("Change").select_option(label=way)


def next_version(service, tab, model):
    """The version that the page goes on to once it has been trained."""
    expect(tab.page).to_have_url(re.compile(rf"#/models/(?!{model['id']})"))
    tab.settle()
    return service.get(f"/v1/models/{tab.shown_id('models')}")


def test_a_search_is_asked_for_by_size_and_retrained_at_another_with_one_press(service, visit):
    x = np.random.default_rng(0).normal(size=(600, 6)).round(2)
    y = np.abs(x[:, :5]) @ [4, 3, 2, 2, 1] + x[:, 5] - 9
    rows = [dict(zip("abcdey", row, strict=True)) for row in np.c_[x[:, :5], y].tolist()]
    tab = visit(service, f"#/datasets/{service.upload(rows)['id']}")
    tab.more_options()
    tab.field("Most effects").fill("2")
    tab.field("Loss to give up").fill("0.02")
    tab.field("Description").fill("For the <b>board</b>")
    tab.press("Train")
    tab.follow("Open the model")
    model = service.get(f"/v1/models/{tab.shown_id('models')}")
    asked = {"search_effects": 2, "search_tolerance": 0.02}
    assert model["spec"]["features"].items() >= asked.items()
    expect(tab.page.get_by_text("For the <b>board</b>")).to_be_visible()
    summary = service.get(f"/v1/models/{model['id']}/summary")
    questions = {
        "How good is it?": "quality",
        "What drives it?": "drivers",
        "Can I trust it?": "trust",
    }
    for question, part in questions.items():
        expect(tab.card(question).get_by_role("listitem")).to_have_text(summary[part])
    [drawn] = tab.traces("Loss by number of effects")
    assert drawn["y"] == [size["loss"] for size in model["sizes"]]

    larger = min((size for size in model["sizes"] if size["effects"] <= 4), key=itemgetter("loss"))
    assert larger["effects"] > 2
    tab.press(f"Retrain with {larger['effects']} effects in {larger['lines']} lines")
    assert len(next_version(service, tab, model)["importance"]) == larger["effects"]


def test_a_relativity_is_fixed_on_its_line_and_the_new_version_shows_the_cost(
    service, visit, tariff
):
    tab = visit(service, f"#/models/{tariff['id']}/effects")
    levels = [line for line in lines_of(service, tariff, "area") if line["levels"]]
    rarest = min(levels, key=lambda line: line["rows"])
    edit(tab, "area", rarest, "Fix its figure")
    tab.field("Relativity").fill("2.5")
    tab.confirm("Make a version")

    edited = next_version(service, tab, tariff)
    row = tab.card("area").get_by_role("row", name=rarest["text"])
    expect(row).to_contain_text(re.compile(r"\(fixed\)\D*2\.5"))
    expect(tab.card("Edits")).to_contain_text(edited["origin"]["summary"])
    expect(tab.card("Edits")).to_contain_text(f"+{edited['edits'][-1]['cost']:.1%}")
    assert edited["edits"][-1]["summary"] in tab.download(lambda: tab.press("Report"))


def test_levels_are_merged_points_moved_and_an_effect_dropped(service, visit, tariff):
    tab = visit(service, f"#/models/{tariff['id']}/effects").allow("status of 422")
    first, second, *_ = (line for line in lines_of(service, tariff, "area") if line["levels"])
    edit(tab, "area", first, "Merge it with another level")
    tab.confirm("Make a version")
    model = next_version(service, tab, tariff)
    merged = sorted(first["levels"] + second["levels"])
    assert merged in [sorted(line["levels"]) for line in lines_of(service, model, "area")]

    edit(tab, "driver_age", lines_of(service, model, "driver_age")[1], "Move this knot")
    tab.field("To").fill("80")
    tab.confirm("Make a version")
    expect(tab.dialog.get_by_role("alert")).to_contain_text("cannot be moved so")
    tab.field("To").fill("25")
    tab.confirm("Make a version")
    model = next_version(service, tab, model)
    assert [line["at"] for line in lines_of(service, model, "driver_age")] == [18, 25, 80]

    edit(tab, "power", lines_of(service, model, "power")[2], "Make it the base level")
    tab.confirm("Make a version")
    model = next_version(service, tab, model)
    assert lines_of(service, model, "power")[2]["weight"] == 0

    tab.press("Drop driver_age")
    tab.confirm("Drop it")
    model = next_version(service, tab, model)
    assert {effect["name"] for effect in model["importance"]} == {"area", "power"}
    expect(tab.card("Edits").locator("tbody tr")).to_have_count(4)


def test_an_applicant_gets_points_a_cut_off_and_adverse_reasons(service, visit):
    tab = visit(service, f"#/datasets/{service.upload(EXAMPLES / 'loans.csv')['id']}")
    tab.more_options()
    tab.field("Numbers enter as").select_option(label="Bands")
    tab.press("Train")
    tab.follow("Open the model")
    model = tab.shown_id("models")
    tab.follow("Predict")
    row = {"income": 150_000, "debt_ratio": 0.6, "late_payments": 3, "home": "rent"}
    for name in (
        each["name"] for each in service.get(f"/v1/models/{model}")["inputs"] if each["used"]
    ):
        tab.field(name).fill(str(row[name]))
    tab.field("Reasons").select_option(label="Only those for “yes”")
    [expected] = service.predict(model, [row], whole_points=True, reasons=4, reasons_direction="up")
    answer = tab.card("Prediction")
    expect(answer).to_contain_text(
        f"Points{expected['points']:.0f}Cut-off{expected['cut_off']:.4g}"
    )
    reasons = answer.get_by_role("table").last.locator(".name")
    expect(reasons).to_have_text([reason["column"] for reason in expected["reasons"]])

    file = f"{','.join(row)}\n{','.join(map(str, row.values()))}\n".encode()
    [scored] = csv.DictReader(io.StringIO(tab.download(lambda: tab.give_file(file))))
    assert float(scored["points"]) == expected["points"]
    assert expected["reasons"][0]["column"] in scored.values()


def test_the_onnx_download_is_the_export(service, visit, tariff):
    tab = visit(service, f"#/models/{tariff['id']}/deploy")
    with tab.page.expect_download() as download:
        tab.press("Download ONNX")
    export = service.client.get(f"/v1/models/{tariff['id']}/export", params={"format": "onnx"})
    assert download.value.path().read_bytes() == export.content
