import shutil

import pytest

from tests.web.firefox import running_firefox
from tests.web.pages import EXAMPLES


@pytest.mark.extended
def test_from_a_dropped_file_to_a_prediction(service, tmp_path):
    if not (executable := shutil.which("firefox-esr")):
        pytest.skip("firefox-esr is not on PATH")
    with running_firefox(executable, tmp_path) as tab:
        tab.open(service.url)
        tab.drop(".drop", EXAMPLES / "houses.csv")
        tab.click(".train [role=switch]")
        tab.click("button", "Train")
        tab.click("a", "Open the model")
        tab.run("chart => chart.scrollIntoView()", tab.find("[aria-label='Fitted line'].large"))
        tab.find(".legendtext", "Paris")

        tab.click(".tabs a", "Predict")
        tab.find(".answer")
        row = {"area": 120, "rooms": 4, "city": "Paris"}
        for place, value in enumerate(row.values(), 1):
            tab.type(f"form .field:nth-child({place}) input", str(value))
        model = tab.run("() => location.hash.split('/')[2]")["value"]
        [expected] = service.predict(model, [row])
        tab.find(".answer", f"{expected['value']:,.0f}")
        assert tab.errors == []
