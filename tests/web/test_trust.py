"""Users' text stays text, the key is asked for, and failures are explained."""

import json
import subprocess

import pytest
from playwright.sync_api import expect

from tests.service import ENDLESS, LINE, wait_until
from tests.web.pages import EXAMPLES

NUMBER = "<b>size</b> &amp; %{y}"
CATEGORY = "it's $(echo no) `echo no` \\ <img src=x>"
TARGET = "<i>price</i>"
LEVELS = ['<a href="#/jobs">link</a>', "<br>", "__proto__"]
MARKUP = "main :is(b, i:not(:empty), img, br, svg a, tspan[style])"


def test_names_and_values_stay_text_in_pages_charts_and_commands(service, visit):
    rows = [
        {NUMBER: n % 17, CATEGORY: LEVELS[n % 3], TARGET: n % 17 + 5 * (n % 3) + n % 2}
        for n in range(60)
    ]
    dataset = service.upload(rows, name="<b>name</b>")
    model = service.train(dataset, TARGET)
    tab = visit(service, f"#/datasets/{dataset['id']}")
    page = tab.page
    expect(page.get_by_role("heading", level=1)).to_have_text("<b>name</b>")
    expect(tab.card("Rows")).to_contain_text(LEVELS[0])
    expect(page.locator(MARKUP)).to_have_count(0)

    tab.open(f"#/models/{model['id']}")
    lines = tab.chart("Fitted line")
    expect(lines.locator(".ytitle")).to_have_text(TARGET)
    expect(lines.locator(".legendtext")).to_contain_text(["<a href", "<br>", "__proto__"])
    expect(page.locator(MARKUP)).to_have_count(0)

    tab.follow("Effects")
    for level in LEVELS:
        expect(tab.card(CATEGORY).get_by_role("table")).to_contain_text(level)
    expect(tab.card(NUMBER).locator("svg")).to_contain_text(NUMBER)
    expect(page.locator(MARKUP)).to_have_count(0)

    tab.follow("Predict")
    tab.field(f"Known values of {CATEGORY}").select_option(LEVELS[0])
    tab.field(NUMBER).fill("3")
    tab.press("Predict")
    expect(page.locator("pre")).to_contain_text('%{y}": 3')
    # A real shell reads the command, with a curl that only prints its last argument.
    script = (
        f'curl() {{ shift $(($# - 1)); printf %s "$1"; }}\n{page.locator("pre").text_content()}'
    )
    sent = subprocess.run(["sh", "-c", script], capture_output=True, check=True).stdout
    assert json.loads(sent)["rows"] == [{NUMBER: 3, CATEGORY: LEVELS[0]}]
    expect(page.locator(MARKUP)).to_have_count(0)


@pytest.mark.extended
def test_refusals_and_failures_show_the_services_own_words(service, visit):
    tab = visit(service).allow("status of 422").allow("status of 404")
    alert = tab.page.get_by_role("alert")
    ragged = {"name": "ragged.csv", "mimeType": "text/csv", "buffer": b"a,b\n1,2\n3,4,5\n6,7\n"}
    tab.page.get_by_label("Drop a file here").set_input_files(ragged)
    expect(alert).to_contain_text("line 3", ignore_case=True)
    tab.page.get_by_text("Say how to read it").click()
    tab.field("Delimiter").select_option(label="Semicolon")
    tab.press("Read again")
    assert service.get(f"/v1/datasets/{tab.shown_id('datasets')}")["read_as"]["delimiter"] == ";"

    dataset = service.upload(EXAMPLES / "churn.csv")
    tab.open(f"#/datasets/{dataset['id']}?target=customer_id")
    expect(tab.page.get_by_role("heading", name="churn.csv")).to_be_visible()
    tab.press("Train")
    expect(alert).to_contain_text("customer_id")

    diverging = {"method": "gd", "learning_rate": 1000}
    job = service.finish(service.start_job(service.upload(LINE), "y", solver=diverging))
    tab.open(f"#/jobs/{job['id']}")
    assert "`solver.learning_rate`" in job["error"]["detail"]
    expect(alert).to_contain_text("Learning rate")
    expect(alert).not_to_contain_text("solver.")

    for place, cause in {"#/models/absent": "'absent'", "#/nowhere": "no page"}.items():
        tab.open(place)
        expect(alert).to_contain_text(cause)


@pytest.mark.extended
def test_the_live_curve_resumes_after_the_service_restarts(start_service, visit):
    service = start_service()
    job = service.start_job(service.upload(LINE), "y", **ENDLESS)
    tab = visit(service, f"#/jobs/{job['id']}").allow("net::ERR")
    tab.chart("Cost by iteration")
    service.stop()
    expect(tab.page.get_by_text("Connection lost")).to_be_visible()
    service.start()
    wait_until(lambda: service.get(f"/v1/jobs/{job['id']}")["attempt"] == 2)
    expect(tab.page.get_by_text("Fitting", exact=True)).to_be_visible()
    tab.press("Cancel")
    expect(tab.page.get_by_text("This job was cancelled")).to_be_visible()
    iterations = tab.traces("Cost by iteration")[0]["x"]
    assert iterations == sorted(set(iterations))
