"""Serves the page, its modules, the example tables and plotly.js. None of them needs the key."""

import json
from importlib.metadata import distribution
from pathlib import Path

from fastapi import APIRouter, Request, Response
from starlette.staticfiles import StaticFiles

from slopewise.engine.spec import Spec
from slopewise.wording import REWORDINGS, SETTING_NAMES

_HERE = Path(__file__).parent
_PAGES = StaticFiles(directory=_HERE / "static")
# In a checkout the examples are links to the files at its root.
_EXAMPLES = StaticFiles(directory=_HERE.parent / "examples", follow_symlink=True)
_PLOTLY = StaticFiles(directory=str(distribution("plotly").locate_file("plotly/package_data")))
# The pages tell a setting from its default, and name it as the report does, without a copy.
_DEFAULTS = f"""export default {Spec().model_dump_json()};
export const NAMES = {json.dumps(SETTING_NAMES)};
export const REWORDINGS = {json.dumps(list(REWORDINGS.items()))};"""

_HEADERS = {
    # plotly.js writes inline styles, and draws heat maps and saved pictures from data URLs.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; "
        "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # Browsers keep each file but check its ETag, so an upgrade never mixes old and new modules.
    "Cache-Control": "no-cache",
}

router = APIRouter(include_in_schema=False)


@router.get("/")
async def page(request: Request) -> Response:
    return await _serve(_PAGES, "index.html", request)


@router.get("/static/plotly.min.js")
async def plotly(request: Request) -> Response:
    return await _serve(_PLOTLY, "plotly.min.js", request)


@router.get("/static/defaults.js")
async def defaults() -> Response:
    return Response(_DEFAULTS, media_type="text/javascript", headers=_HEADERS)


@router.get("/static/examples/{name}.csv")
async def example(name: str, request: Request) -> Response:
    return await _serve(_EXAMPLES, f"{name}.csv", request)


@router.get("/static/{path:path}")
async def asset(path: str, request: Request) -> Response:
    return await _serve(_PAGES, path, request)


async def _serve(files: StaticFiles, path: str, request: Request) -> Response:
    response = await files.get_response(path, request.scope)
    response.headers.update(_HEADERS)
    return response
