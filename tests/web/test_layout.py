"""Nothing is cut off or hidden on a phone, and the report suits a dark screen and paper."""

from itertools import pairwise

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.web.pages import PHONE

pytestmark = pytest.mark.extended

REGIONS = ["NEAR OCEAN", "NORTH WOODS", "INLAND", "NEAR BAY", "WEST MOUNTAINS"]
SIDEWAYS = "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.textContent)"
SCROLLED = "all => all.filter(e => e.scrollHeight > e.clientHeight + 1).map(e => e.textContent)"
LINES_OF_WORDS = """name => [...name.childNodes].filter(node => node.data).map(word => {
    const range = new Range();
    range.selectNode(word);
    return [...range.getClientRects()].map(line => line.y);
})"""


@pytest.fixture(scope="module")
def tariff(service):
    """Without a penalty its tables have limits too, which makes them as broad as any."""
    random = np.random.default_rng(0)
    rows = [
        {
            "YearsLicensedHere": n % 50,
            "region": REGIONS[n // 7 % 5],
            "years": 0.5 + n % 3,
            "claims": int(random.poisson(0.5 + n % 3)),
        }
        for n in range(600)
    ]
    steps = [{"op": "curve", "column": "YearsLicensedHere", "knots": [5, 20, 45]}]
    spec = {"family": "poisson", "exposure_column": "years", "penalty": {"strength": 0}}
    return service.train(service.upload(rows), "claims", features={"steps": steps}, **spec)


def open_report(tab, service, model):
    tab.page.goto("about:blank")
    tab.page.set_content(service.client.get(f"/v1/models/{model['id']}/export?format=report").text)
    return tab.page


def test_every_figure_of_an_effect_is_in_sight_on_a_phone(service, visit, tariff):
    tab = visit(service, f"#/models/{tariff['id']}/effects", viewport=PHONE)
    expect(tab.card("region")).to_contain_text("95% limits")
    assert tab.page.locator("html, .sw-lines").evaluate_all(SIDEWAYS) == []

    page = open_report(tab, service, tariff)
    assert page.locator("html, section, .sw-lines").evaluate_all(SIDEWAYS) == []
    label = page.locator("svg text", has_text="WEST MOUNTAINS").bounding_box()
    assert label["x"] >= page.locator("section").first.bounding_box()["x"]


def test_a_short_level_stays_whole_beside_its_edit_button(service, visit):
    rows = [{"side": ("North", "South")[n % 2], "y": 9e5 * (n % 2) + n} for n in range(60)]
    model = service.train(service.upload(rows), "y", family="gaussian")
    tab = visit(service, f"#/models/{model['id']}/effects", viewport=PHONE)
    cell = tab.card("side").locator("td:has(.edit)").last
    assert [len(lines) for lines in cell.evaluate(LINES_OF_WORDS)] == [1]


def test_weights_and_their_p_values_fit_on_a_phone(service, visit):
    rows = [{"size": n, "y": 1e5 * n + 9e4 * (n % 7)} for n in range(90)]
    model = service.train(service.upload(rows), "y", family="gaussian", penalty={"strength": 0})
    tab = visit(service, f"#/models/{model['id']}/weights", viewport=PHONE)
    expect(tab.card("Weights")).to_contain_text("10⁻")
    assert tab.page.locator("html, .scroll").evaluate_all(SIDEWAYS) == []


def test_every_slice_is_named_on_a_phone_and_its_figures_are_called_rates(service, visit, tariff):
    place = f"#/models/{tariff['id']}/evaluate?dataset={tariff['dataset_id']}&by=region"
    tab = visit(service, place, viewport=PHONE)
    slices = tab.chart("Actual against predicted")
    expect(slices.locator(".xtick text:visible")).to_have_text(sorted(REGIONS))
    for chart in (slices, tab.chart("Actual against expected")):
        expect(chart.locator(".ytitle")).to_have_text("claims per unit of years")
    expect(tab.chart("Lift").locator(".xtitle")).to_have_text("years, highest predicted first")


@pytest.mark.parametrize("by", ["region", "YearsLicensedHere"])
def test_slices_fit_on_a_phone_beside_a_rival(service, visit, tariff, by):
    rows = [
        {"YearsLicensedHere": n % 40, "region": REGIONS[n % 3], "years": 1, "claims": n % 4}
        for n in range(300)
    ]
    rival = service.train({"id": tariff["dataset_id"]}, like=tariff["id"], target="claims")
    query = f"dataset={service.upload(rows)['id']}&by={by}&against={rival['id']}"
    tab = visit(service, f"#/models/{tariff['id']}/evaluate?{query}", viewport=PHONE)
    expect(tab.card(f"By {by}")).to_contain_text("Against")
    assert tab.page.locator("html, .scroll").evaluate_all(SIDEWAYS) == []


def test_a_long_name_breaks_between_its_words(service, visit, tariff):
    tab = visit(service, f"#/datasets/{tariff['dataset_id']}", viewport=PHONE)
    [years], [_], [here] = tab.card("Columns").locator(".name").first.evaluate(LINES_OF_WORDS)
    assert here > years


def test_a_confusion_matrix_keeps_its_labels_as_it_scrolls(service, visit):
    rows = [{"x": n % 14 + n % 5 / 10, "y": f"class {n % 14}"} for n in range(140)]
    model = service.train(service.upload(rows), "y", penalty={"strength": 0.01})
    page = visit(service, f"#/models/{model['id']}", viewport=PHONE).page
    label = page.locator(".confusion tbody th").first
    expect(label).to_be_visible()
    start = label.bounding_box()["x"]
    scroll = "matrix => { matrix.scrollLeft = 100; return matrix.scrollLeft; }"
    assert page.locator(".scroll:has(.confusion)").evaluate(scroll) == 100
    assert label.bounding_box()["x"] == pytest.approx(start, abs=2)


def test_the_report_is_dark_on_a_dark_screen_and_light_on_paper(service, visit, tariff):
    page = open_report(visit(service, color_scheme="dark"), service, tariff)
    body = page.locator("body")
    expect(body).to_have_css("background-color", "rgb(24, 27, 34)")
    expect(body).to_have_css("color", "rgb(232, 234, 238)")
    page.emulate_media(media="print")
    expect(body).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(body).to_have_css("color", "rgb(26, 30, 38)")
    expect(page.locator("section > table").first).to_have_css("break-inside", "avoid")


def test_a_long_level_and_a_datasets_name_get_room_on_a_phone(service, visit):
    rows = [{"pay": ("Electronic check", "Cash")[n % 3 == 0], "x": n, "y": n} for n in range(60)]
    dataset = service.upload(rows, name="customers-of-march.csv")
    model = service.train(dataset, "y", family="gaussian")
    tab = visit(service, f"#/models/{model['id']}/predict", viewport=PHONE)
    expect(tab.field("pay")).to_have_value("Electronic check")
    assert tab.page.locator("html, .field input").evaluate_all(SIDEWAYS) == []
    tab.page.get_by_text("The same with curl").click()
    assert tab.page.locator("pre").evaluate_all(SCROLLED) == []

    for n in range(12):
        service.upload([{"x": n}, {"x": -1}])
    tab.open(f"#/models/{model['id']}/evaluate?dataset={dataset['id']}")
    expect(tab.field("Find a dataset")).to_be_visible()
    assert tab.field("Dataset").bounding_box()["width"] > 290


def test_a_short_table_of_lines_is_shown_whole_on_a_phone(service, visit, tariff):
    steps = [{"op": "bin", "column": "YearsLicensedHere", "bins": 12}]
    spec = {"exposure_column": "years", "features": {"steps": steps}}
    model = service.train({"id": tariff["dataset_id"]}, "claims", **spec)
    tab = visit(service, f"#/models/{model['id']}/effects", viewport=PHONE)
    expect(tab.card("YearsLicensedHere").locator("tbody tr")).to_have_count(13)
    assert tab.page.locator(".sw-lines").evaluate_all(SCROLLED) == []


def test_a_long_dialog_keeps_its_buttons_in_sight(service, visit, tariff):
    tab = visit(service, f"#/models/{tariff['id']}/deploy", viewport=PHONE | {"height": 360})
    tab.page.get_by_role("button", name="Promote").first.click()
    expect(tab.dialog.get_by_role("button", name="Promote")).to_be_in_viewport(ratio=1)
    assert tab.dialog.evaluate_all(SCROLLED) != []


def test_a_wide_chart_names_each_of_many_slices(service, visit):
    dataset = service.upload([{"shop": f"shop {n % 22}", "y": n % 7} for n in range(220)])
    model = service.train(dataset, "y", family="gaussian")
    tab = visit(service, f"#/models/{model['id']}/evaluate?dataset={dataset['id']}&by=shop")
    expect(tab.chart("Actual against predicted").locator(".xtick text")).to_have_count(22)


def test_compared_runs_are_named_by_what_sets_them_apart_over_ticks_that_are_apart(service, visit):
    dataset = service.upload([{"x": n / 10, "y": n / 5 + n % 3 / 2} for n in range(50)])
    plain = {"family": "gaussian", "features": {"scaling": "none"}, "penalty": {"strength": 0}}
    service.train(dataset, "y", family="gaussian")
    for rate in (0.01, 0.03):
        service.train(dataset, "y", solver={"method": "gd", "learning_rate": rate}, **plain)
    tab = visit(service, f"#/compare?dataset={dataset['id']}")
    tab.field("Log cost").check()
    chart = tab.chart("Cost by iteration")
    expect(chart.locator(".legendtext")).to_contain_text(["2. rate 0.01", "3. rate 0.03"])
    expect(chart.locator(".ytick")).to_have_text(["0.1", "0.2", "0.5", "1", "2", "5", "10", "20"])
    expect(chart.locator(".ytick text").nth(1)).to_have_css("font-size", "12px")
    runs = tab.card("Runs on this dataset")
    expect(runs).to_contain_text("no scaling, no penalty, Gradient descent, rate 0.03")


def test_a_table_of_messages_shows_them_whole_and_a_slip_in_a_step_is_quoted(service, visit):
    rows = [
        {"label": n % 2, "text": f"Message {n} runs on for about as long as most"} for n in range(9)
    ]
    tab = visit(service, f"#/datasets/{service.upload(rows)['id']}")
    expect(tab.card("Rows")).to_contain_text("Message 8")
    assert tab.page.locator(".cell").evaluate_all(SIDEWAYS) == []
    tab.more_options()
    steps = tab.field("Steps, in order")
    steps.fill("log of x")
    assert "“log of x” is not one." in steps.evaluate("box => box.validationMessage")


def test_the_text_of_an_effects_chart_is_not_shrunk_on_a_phone(service, visit, tariff):
    tab = visit(service, f"#/models/{tariff['id']}/effects", viewport=PHONE)
    size = "text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a"
    assert tab.card("region").locator("svg text").first.evaluate(size) >= 11


def test_a_long_table_names_its_effect_in_the_head_that_paper_repeats(service, visit):
    rows = [{"branch": f"b{n % 30}", "y": n % 30 + n % 7 / 7} for n in range(600)]
    model = service.train(service.upload(rows), "y", family="gaussian")
    page = open_report(visit(service, ""), service, model)
    page.emulate_media(media="print")
    added = "head => getComputedStyle(head, '::after').content"
    assert page.locator("article th").first.evaluate(added) == '" of branch"'


def test_a_learning_curves_labels_lie_apart_on_a_phone(service, visit):
    rows = [{"x": n, "y": n + n * 37 % 11} for n in range(200)]
    model = service.train(service.upload(rows), "y", family="gaussian", learning_curve=True)
    tab = visit(service, f"#/models/{model['id']}/training", viewport=PHONE)
    labels = tab.chart("Learning curve").locator(".xtick text")
    expect(labels.last).to_have_text(str(model["learning_curve"][-1]["rows"]))
    boxes = [label.bounding_box() for label in labels.all()]
    assert min(b["x"] - a["x"] - a["width"] for a, b in pairwise(boxes)) > 12


def test_a_knots_date_stays_on_one_line_on_paper(service, visit):
    days = np.arange("2020-01-01", "2021-01-01", dtype="M8[D]")
    rows = [{"day": str(day), "y": abs(n - 180) + n % 3} for n, day in enumerate(days)]
    steps = [
        {"op": "curve", "column": "day", "knots": days[::120].astype("M8[s]").astype(int).tolist()}
    ]
    model = service.train(service.upload(rows), "y", family="gaussian", features={"steps": steps})
    page = open_report(visit(service, "", viewport={"width": 688, "height": 1000}), service, model)
    page.emulate_media(media="print")
    cell = page.locator("article td", has_text="at 2020-04-30")
    assert [len(lines) for lines in cell.evaluate(LINES_OF_WORDS)] == [1]
