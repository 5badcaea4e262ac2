"""A worker started by `slopewise serve`. If that process dies, the worker stops in good order."""

import signal
from contextlib import suppress

from slopewise.worker.child import connect_to_parent
from slopewise.worker.loop import work

parent = connect_to_parent(when_orphaned=lambda: signal.raise_signal(signal.SIGTERM))
with suppress(EOFError):
    work(*parent.recv())
