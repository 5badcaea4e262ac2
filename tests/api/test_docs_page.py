"""A newcomer's first model, made in a browser from nothing but what /docs shows."""

import json

import pytest

from tests.web.conftest import browser, visit  # noqa: F401

KEY = "newcomer-key"


def execute(page, operation, replace=None, **parameters):
    """Open a route, fill it in, press Execute, and read the answer."""
    block = page.locator(f".opblock[id$='-{operation}']")
    block.locator(".opblock-summary-control").click()
    for name, value in parameters.items():
        block.get_by_placeholder(name, exact=True).fill(value)
    if replace:
        editor = block.locator("textarea.body-param__text")
        editor.fill(editor.input_value().replace(*replace))
    with page.expect_response(lambda response: "/v1/" in response.url) as answer:
        block.get_by_role("button", name="Execute").click()
    assert answer.value.ok, answer.value.text()
    return json.loads(answer.value.text())


@pytest.mark.extended
def test_the_whole_job_can_be_done_from_the_docs_page(start_service, visit):  # noqa: F811
    page = visit(start_service(api_key=KEY), "docs").page
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".modal-ux input").fill(KEY)
    page.locator(".modal-ux button[type=submit]").click()
    page.locator(".modal-ux .btn-done").click()

    dataset = execute(page, "create_dataset")
    job = execute(page, "create_job", replace=("ds_…", dataset["id"]))
    job = execute(page, "get_job", job_id=job["id"], wait="30")
    history = execute(page, "get_history", job_id=job["id"])["items"]
    (prediction,) = execute(page, "predict", ref=job["model_id"])["predictions"]

    assert history[-1]["cost"] < history[0]["cost"]
    assert 300_000 < prediction["value"] < 370_000
