import re
from pathlib import Path

import httpx
import pytest

import slopewise.web
from tests.web.pages import EXAMPLES

STATIC = Path(slopewise.web.__file__).parent / "static"


@pytest.fixture(scope="module")
def stranger(start_module_service):
    """A client with no key, on a service that has one."""
    service = start_module_service(workers=0, api_key="a-key-for-the-test")
    with httpx.Client(base_url=service.url, trust_env=False) as client:
        yield client


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("/", "text/html"),
        ("/static/main.js", "text/javascript"),
        ("/static/css/base.css", "text/css"),
        ("/static/plotly.min.js", "text/javascript"),
    ],
)
def test_files_need_no_key_and_are_cached_by_etag(stranger, path, kind):
    response = stranger.get(path)
    assert response.status_code == 200
    assert response.headers["content-type"].startswith(kind)
    again = stranger.get(path, headers={"If-None-Match": response.headers["etag"]})
    assert again.status_code == 304


def test_the_policy_allows_only_the_services_own_scripts_and_requests(stranger):
    policy = stranger.get("/").headers["content-security-policy"].split("; ")
    assert {"default-src 'none'", "script-src 'self'", "connect-src 'self'"} <= set(policy)


@pytest.mark.parametrize("name", ["houses.csv", "churn.csv", "messages.csv"])
def test_the_examples_are_served(stranger, name):
    assert stranger.get(f"/static/examples/{name}").content == (EXAMPLES / name).read_bytes()


@pytest.mark.parametrize(
    "path", ["absent.js", "css", "%2e%2e/routes.py", "a%00b", "examples/absent.csv"]
)
def test_nothing_else_is_served(stranger, path):
    assert stranger.get(f"/static/{path}").status_code == 404


def test_the_only_text_that_is_parsed_as_html_is_an_effect_that_the_service_wrote():
    sources = {path.name: path.read_text("utf-8") for path in STATIC.rglob("*.js")}

    def uses(pattern):
        return [(name, use) for name, text in sources.items() for use in re.findall(pattern, text)]

    parsers = r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|DOMParser"
    assert uses(parsers) == [("dom.js", "innerHTML")]
    assert uses(r"fromService\((.*?)\)") == [("effects.js", "effect.html")]
