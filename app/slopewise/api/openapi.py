"""The OpenAPI document, and the page at /docs that shows it with no outside resources."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from slopewise.api.gateway import proxy_prefix
from slopewise.api.problems import PROBLEM_JSON, Problem

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_FILE = {"type": "string", "format": "binary"}
_SECTIONS = {
    "Datasets": "Tables, stored and profiled.",
    "Jobs": "Training runs, with their progress and their cost history.",
    "Models": "What a job makes: predict with it, look inside it, export it.",
}
_SWAGGER_OPTIONS = {
    "validatorUrl": None,  # Otherwise the page shows a badge from a public validator.
    "tryItOutEnabled": True,
    "displayRequestDuration": True,
    "defaultModelsExpandDepth": 0,
}


def request_body(
    model: type[BaseModel],
    *,
    examples: Mapping[str, Any] | None = None,
    file: bool = False,
    fields: Mapping[str, str] | None = None,
    csv_example: str | None = None,
) -> Json:
    """`openapi_extra` for a route that reads its own body: JSON, and with `file` also a table.

    `fields` describes the parts that a multipart form may have beside its file.
    """
    shown = {title: {"summary": title, "value": value} for title, value in (examples or {}).items()}
    schema = model.model_json_schema(ref_template=_REFERENCE)
    content: Json = {"application/json": {"schema": schema, "examples": shown}}
    if file:
        parts = {
            name: {"type": "string", "description": text, "default": ""}
            for name, text in (fields or {}).items()
        }
        form = {"type": "object", "required": ["file"], "properties": {"file": _FILE} | parts}
        content["multipart/form-data"] = {"schema": form}
        content["text/csv"] = {"schema": {"type": "string"}, "example": csv_example}
    return {"requestBody": {"required": True, "content": content}}


def add_docs(app: FastAPI) -> None:
    generate = app.openapi

    def openapi() -> Json:
        return app.openapi_schema or _complete(generate())

    app.openapi = openapi  # type: ignore[method-assign]
    app.mount("/docs/assets", StaticFiles(packages=[("fastapi_swagger", "resources")]))

    @app.get("/openapi.json", include_in_schema=False)
    def document(request: Request) -> Response:
        prefix = proxy_prefix(dict(request.scope["headers"])).decode()
        return JSONResponse(openapi() | {"servers": [{"url": prefix or "/"}]})

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        page = get_swagger_ui_html(
            openapi_url="openapi.json",
            title="Slopewise API",
            swagger_js_url="docs/assets/swagger-ui-bundle.js",
            swagger_css_url="docs/assets/swagger-ui.css",
            swagger_favicon_url="docs/assets/favicon-32x32.png",
            swagger_ui_parameters=_SWAGGER_OPTIONS,
        )
        page.headers["Content-Security-Policy"] = "frame-ancestors 'none'"
        return page


def _complete(document: Json) -> Json:
    """Add what the gateway does for every route: it asks for the key, and words the errors."""
    document["tags"] = [{"name": name, "description": text} for name, text in _SECTIONS.items()]
    components = document.setdefault("components", {})
    key = {"type": "http", "scheme": "bearer", "description": "Needed if the service has a key."}
    components["securitySchemes"] = {"key": key}
    document["security"] = [{"key": []}, {}]
    schemas = components.setdefault("schemas", {})
    schemas["Problem"] = Problem.model_json_schema()
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    for operations in document["paths"].values():
        for operation in operations.values():
            _describe_problems(operation["responses"])
            _put_text_first(operation["responses"].get("200", {}))
            for content in operation.get("requestBody", {}).get("content", {}).values():
                for name, schema in content["schema"].pop("$defs", {}).items():
                    schemas.setdefault(name, schema)
                # Generators name a class after a component, and after its place otherwise.
                if name := content["schema"].get("title"):
                    schemas.setdefault(name, content["schema"])
                    content["schema"] = {"$ref": _REFERENCE.format(model=name)}
    for name, schema in schemas.items():
        # Two classes of one name are told apart by module, and a generator goes by the title.
        if "__" in name:
            *_, module, kind = name.split("__")
            schema["title"] = module.title() + kind
    _respell_for_generators(document)
    return document


def _describe_problems(responses: Json) -> None:
    content = {PROBLEM_JSON: {"schema": {"$ref": _REFERENCE.format(model="Problem")}}}
    responses.pop("422", None)
    responses["4XX"] = {"description": "Refused. `detail` says why.", "content": content}
    responses["503"] = {"description": "The database or the storage is down.", "content": content}


def _put_text_first(response: Json) -> None:
    """A generated client reads every answer as the first type listed, and JSON is text too."""
    if text := response.get("content", {}).get("text/plain"):
        response["content"] = {"text/plain": text} | response["content"]


def _respell_for_generators(node: Any) -> None:
    """Say the same in forms that client generators read rightly.

    A pair of like things is a list of two, and a constant is a choice of one.
    """
    if isinstance(node, dict):
        parts = node.get("prefixItems")
        if parts and all(part == parts[0] for part in parts):
            node["items"] = node.pop("prefixItems")[0]
        if "const" in node:
            node["enum"] = [node.pop("const")]
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        _respell_for_generators(child)
