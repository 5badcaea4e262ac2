"""Structured logs on standard error: one JSON object a line, or plain text on a terminal."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson
import structlog
from structlog.typing import EventDict, Processor

request_id: ContextVar[str] = ContextVar("request_id")
"""Every line that is logged on behalf of a request carries it."""


def configure_logging(level: str) -> None:
    """Call once in each process. Libraries' warnings and errors join the same stream."""
    processors: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        _add_request_id,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    render = _renderer()
    structlog.configure(
        processors=[*processors, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _StandardError(),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=processors)
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)


def request_logger(level: str) -> Callable[[str, dict[str, Any]], None]:
    """A function that logs one request, given the line's level and its fields.

    structlog would take as long over that line as a prediction takes, so JSON is written directly.
    """
    log, stream, is_terminal = structlog.get_logger(), _StandardError(), sys.stderr.isatty()
    shown = {"debug": ("debug", "info"), "info": ("info",)}.get(level, ())

    def write(line_level: str, fields: dict[str, Any]) -> None:
        if is_terminal:
            getattr(log, line_level)("request", **fields)
        elif line_level in shown:
            fields["event"], fields["request_id"] = "request", request_id.get()
            fields["level"], fields["timestamp"] = line_level, datetime.now(UTC)
            stream.write_line(_to_json(fields, option=orjson.OPT_UTC_Z))

    return write


def _add_request_id(_: Any, __: str, event: EventDict) -> EventDict:
    if found := request_id.get(None):
        event["request_id"] = found
    return event


class _StandardError:
    """One write a line keeps processes' lines apart. A full disk loses lines, and stops nothing."""

    def write_line(self, line: str) -> None:
        with suppress(OSError):
            os.write(2, f"{line}\n".encode(errors="replace"))

    debug = info = warning = error = critical = exception = write_line


def _renderer() -> Processor:
    """Both escape control characters in values, and neither shows a traceback's variables."""
    if sys.stderr.isatty():
        return structlog.dev.ConsoleRenderer(
            repr_native_str=True, exception_formatter=structlog.dev.plain_traceback
        )
    return structlog.processors.JSONRenderer(_to_json)


def _to_json(event: Any, **options: Any) -> str:
    return orjson.dumps(event, **options).decode()
