"""The main journey in Debian's own Firefox, which Playwright drives over WebDriver BiDi."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.web.pages import EXAMPLES, PATIENCE_MS, Visit

pytestmark = pytest.mark.extended

QUIET_PREFERENCES = {
    "app.normandy.enabled": False,
    "browser.region.update.enabled": False,
    "browser.safebrowsing.update.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "toolkit.telemetry.enabled": False,
}
# No protocol can drag from the desktop, so a chooser lends its file from disk to the drag events.
DROP = """(zone, chooser) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(chooser.files[0]);
    for (const type of ["dragenter", "dragover", "drop"]) {
        zone.dispatchEvent(new DragEvent(type, {dataTransfer, bubbles: true, cancelable: true}));
    }
}"""


@pytest.fixture
def firefox(playwright):
    if not (executable := shutil.which("firefox-esr")):
        pytest.skip("firefox-esr is not on PATH")
    browser = playwright.firefox.launch(
        channel="moz-firefox", executable_path=executable, firefox_user_prefs=QUIET_PREFERENCES
    )
    yield browser
    browser.close()


def test_from_a_dropped_file_to_a_prediction(service, firefox):
    # This Firefox has no command to emulate media features.
    media = ("color_scheme", "reduced_motion", "forced_colors", "contrast")
    page = firefox.new_page(**dict.fromkeys(media, "null"))
    page.set_default_timeout(PATIENCE_MS)
    tab = Visit(page, service.url).open("")
    chooser = page.evaluate_handle(
        "document.body.appendChild(Object.assign(document.createElement('input'), {type: 'file'}))"
    )
    chooser.set_input_files(EXAMPLES / "houses.csv")
    page.locator(".drop").evaluate(DROP, chooser)
    page.get_by_role("switch", name="Search for").uncheck()
    tab.press("Train")
    tab.follow("Open the model")
    assert len(tab.traces("Fitted line")) > 2

    tab.follow("Predict")
    row = {"area": 120, "rooms": 4, "city": "Paris"}
    for name, value in row.items():
        tab.field(name).fill(str(value))
    [expected] = service.predict(tab.shown_id("models"), [row])
    expect(page.locator(".answer")).to_have_text(f"{expected['value']:,.0f}")
    assert tab.faults() == []
