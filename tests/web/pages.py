"""A browser tab that notes whatever goes wrong in it, and short ways to drive it."""

import re
from pathlib import Path

from playwright.sync_api import expect

PATIENCE_MS = 90_000
QUIET_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
EXAMPLES = Path(__file__).parents[2] / "examples"
TABS = ("Overview", "Effects", "Predict", "Evaluate", "Deploy", "Traffic", "Training", "Weights")
PHONE = {"width": 360, "height": 3000}


class Visit:
    def __init__(self, page, url):
        self.page = page
        self.url = url
        self.requests = []
        self._faults = []
        self._expected = []
        page.on("pageerror", lambda error: self._faults.append(error.stack))
        page.on("console", self._note_message)
        page.on("request", self._note_request)

    def _note_message(self, message):
        if message.type == "error":
            self._faults.append(f"{message.text} at {message.location['url']}")

    def _note_request(self, request):
        self.requests.append(request.url)
        if not request.url.removeprefix("blob:").startswith((f"{self.url}/", "data:")):
            self._faults.append(f"outside request to {request.url}")

    def allow(self, text):
        """Chromium logs every refused request as an error, even one that the test asks for."""
        self._expected.append(text)
        return self

    def faults(self):
        return [fault for fault in self._faults if not any(t in fault for t in self._expected)]

    def open(self, place):
        self.page.goto(f"{self.url}/{place}")
        return self._leave_last_view()

    def _leave_last_view(self):
        """The router hears of a new address in a task that is queued before this timer."""
        self.page.evaluate("new Promise(resolve => setTimeout(resolve))")
        expect(self.page.locator("main[inert]")).to_have_count(0)
        return self

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).click()
        self._leave_last_view()

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    @property
    def dialog(self):
        return self.page.get_by_role("dialog")

    def confirm(self, name):
        self.dialog.get_by_role("button", name=name, exact=True).click()

    def enter_key(self, key):
        self.field("API key").fill(key)
        self.press("Continue")

    def without_search(self):
        self.page.get_by_role("switch", name="Search for").uncheck()

    def settle(self):
        """Waits until the view has loaded all that it will, short of drawing its charts."""
        self._leave_last_view()
        expect(self.page.locator("main > *").first).to_be_visible()
        expect(self.page.locator(".loading:not(slopewise-chart *)")).to_have_count(0)

    def linked_ids(self):
        """The datasets, jobs and models whose own pages the view links to."""
        self.settle()
        links = self.page.locator("main a[href]").evaluate_all("all => all.map(a => a.hash)")
        return {found[1] for link in links if (found := re.match(r"#/\w+/(\w+)[/\w]*$", link))}

    def shown_id(self, kind):
        """The id in the address, once the page is that of a dataset, a job or a model."""
        pattern = re.compile(rf"#/{kind}/(\w+)")
        expect(self.page).to_have_url(pattern)
        return pattern.search(self.page.url)[1]

    def chart(self, description):
        """A chart's plot, once it is drawn."""
        chart = self.page.get_by_role("img", name=description, exact=True)
        chart.scroll_into_view_if_needed()
        plot = chart.locator(".js-plotly-plot")
        expect(plot.locator(".xtick").first).to_be_attached()
        return plot

    def traces(self, description):
        """What a chart draws."""
        script = "plot => plot.data.map(({name, x, y, z, type}) => ({name, x, y, z, type}))"
        return self.chart(description).evaluate(script)

    def more_options(self):
        fold = self.page.locator("details", has_text="More options").first
        if fold.get_attribute("open") is None:
            fold.locator("summary").first.click()

    def train(self):
        """Presses Train, and gives the request once its job is on the page. It is then stopped."""
        with self.page.expect_request("**/v1/jobs") as posted:
            self.press("Train")
        self.page.request.post(f"{self.url}/v1/jobs/{self.shown_id('jobs')}/cancel")
        self._leave_last_view()
        return posted.value.post_data_json

    def moved_from(self, dataset):
        """The id of the dataset that the page has gone on to."""
        expect(self.page).not_to_have_url(re.compile(dataset["id"]))
        return self._leave_last_view().shown_id("datasets")

    def give_file(self, content, name="table.csv"):
        self.give_files({name: content})

    def give_files(self, contents):
        files = [{"name": n, "mimeType": "text/csv", "buffer": c} for n, c in contents.items()]
        self.page.get_by_label("Drop a file").set_input_files(files)

    def drop(self, path):
        """Drags a file from the disk onto the page's drop zone, as Chromium's own input."""
        box, session = (
            self.page.locator(".drop").bounding_box(),
            self.page.context.new_cdp_session(self.page),
        )
        data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            place = {"x": box["x"] + 20, "y": box["y"] + 20}
            session.send("Input.dispatchDragEvent", {"type": kind, "data": data} | place)

    def hold(self, pattern):
        """Keeps matching POSTs waiting, as a slow network would. Call the result to let them go."""
        held = []
        self.page.route(
            pattern, lambda r: held.append(r) if r.request.method == "POST" else r.continue_()
        )

        def release():
            while not held:
                self.page.wait_for_timeout(20)
            for route in held:
                route.continue_()
            self.page.unroute(pattern)

        return release

    def download(self, start):
        with self.page.expect_download() as download:
            start()
        return download.value.path().read_text()
