"""A worker started by `slopewise serve`. If that process dies, the worker stops in good order."""

import signal
import time
from contextlib import suppress

import structlog

from slopewise.errors import SlopewiseError
from slopewise.worker.child import connect_to_parent
from slopewise.worker.loop import work

_SECONDS_BEFORE_REPLACEMENT = 3

parent = connect_to_parent(when_orphaned=lambda: signal.raise_signal(signal.SIGTERM))
try:
    with suppress(EOFError):
        work(*parent.recv())
except SlopewiseError as error:
    structlog.get_logger().error("worker cannot start", detail=error.detail)
    time.sleep(_SECONDS_BEFORE_REPLACEMENT)
