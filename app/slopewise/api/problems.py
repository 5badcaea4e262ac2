"""Every failure as an RFC 9457 problem document."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from pydantic import Field
from starlette.exceptions import HTTPException

from slopewise import errors
from slopewise.api.validation import explain
from slopewise.documents import Document

PROBLEM_JSON = "application/problem+json"
_LONGEST_DETAIL = 2_000


class Problem(Document):
    """Why a request failed."""

    type: str = "about:blank"
    title: str = Field(examples=["Unprocessable Entity"])
    status: int = Field(examples=[422])
    code: str = Field(examples=["invalid_request"])
    """A stable name for this kind of failure, for programs."""
    detail: str = Field(examples=["`penalty`: Unknown field 'strenght'. Did you mean 'strength'?"])
    """The cause and the remedy, for people."""


class MalformedError(errors.SlopewiseError):
    """The request broke off, or is not in the form that its headers announce."""


class SilentClientError(errors.SlopewiseError):
    """The client stopped sending in the middle of its request."""


class UnauthorizedError(errors.SlopewiseError):
    """The key is missing or wrong."""


class ForbiddenError(errors.SlopewiseError):
    """The caller may not do this."""


_STATUSES: dict[type, int] = {
    MalformedError: 400,
    UnauthorizedError: 401,
    ForbiddenError: 403,
    errors.NotFoundError: 404,
    SilentClientError: 408,
    errors.ConflictError: 409,
    errors.TooLargeError: 413,
    errors.BusyError: 429,
    errors.UnavailableError: 503,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "5"},
}


def problem_response(
    status: int, code: str, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    # A detail may quote a user's text, which need be neither short nor valid Unicode.
    if len(detail) > _LONGEST_DETAIL:
        detail = f"{detail[: _LONGEST_DETAIL // 2]}…{detail[-_LONGEST_DETAIL // 2 :]}"
    detail = detail.encode(errors="replace").decode()
    problem = Problem(title=HTTPStatus(status).phrase, status=status, code=code, detail=detail)
    headers = headers or _HEADERS.get(status)
    return Response(problem.model_dump_json(), status, headers, PROBLEM_JSON)


def error_response(error: Exception) -> Response:
    if isinstance(error, MemoryError):
        error = errors.TooLargeError(
            "out_of_memory",
            "The service ran out of memory on this request, and stored nothing. Send fewer rows or "
            "columns at once, or a CSV file, or give the service more memory.",
        )
    if isinstance(error, errors.SlopewiseError):
        status = next((_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), 422)
        return problem_response(status, error.code, error.detail)
    detail = "The service failed unexpectedly. Its log has the cause, under this X-Request-Id."
    return problem_response(500, "internal_error", detail)


def add_problem_handlers(app: FastAPI) -> None:
    """For the framework's own errors. All others rise to the gateway."""

    @app.exception_handler(Exception)
    async def rise(_: Request, error: Exception) -> Response:
        """Without this, the framework would answer with a 500 of its own."""
        raise error

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        # Each location starts with where the value came from: the body, the query, a header.
        source = error.errors()[0]["loc"][0]
        faults = [f | {"loc": f["loc"][1:]} for f in error.errors() if f["loc"][0] == source]
        parameters = dict.fromkeys(name for fault in faults for name in fault["loc"][:1])
        detail = explain(faults, error.body if source == "body" else parameters)
        return problem_response(422, "invalid_request", detail)

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        status, path = HTTPStatus(error.status_code), request.scope["path"]
        if status == HTTPStatus.METHOD_NOT_ALLOWED:
            allowed = ", ".join(_methods_at(app, path))
            detail = f"{path!r} takes {allowed}, not {request.method}."
            return problem_response(status, "method_not_allowed", detail, {"Allow": allowed})
        nothing = f"There is nothing at {path!r}. /docs lists every route."
        detail = nothing if status == HTTPStatus.NOT_FOUND else error.detail
        return problem_response(status, status.name.lower(), detail, error.headers)


def _methods_at(app: FastAPI, path: str) -> list[str]:
    """Those of every route there. The framework's own answer has only the first route's."""
    routes = [route for route in iter_route_contexts(app.routes) if route.path_regex.match(path)]
    return sorted({method for route in routes for method in route.methods or ["GET"]})
