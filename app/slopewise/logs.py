"""Structured logs on standard error: one JSON object a line, or plain text on a terminal."""

import logging
import os
import sys
from contextlib import suppress
from typing import Any

import orjson
import structlog
from structlog.typing import Processor


def configure_logging(level: str) -> None:
    """Call once in each process. Libraries' warnings and errors join the same stream."""
    processors: list[Processor] = [
        structlog.contextvars.merge_contextvars,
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
