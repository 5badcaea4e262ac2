"""What `slopewise serve` runs: the API in this process, with workers and any more API beside it."""

import os
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from tempfile import TemporaryDirectory

from slopewise.errors import InvalidInputError
from slopewise.logs import configure_logging
from slopewise.settings import Settings
from slopewise.store import datasets, orphans
from slopewise.store.files import DamagedError
from slopewise.store.handle import Store, open_store
from slopewise.worker.availability import check_extras
from slopewise.worker.child import Child
from slopewise.worker.pool import kept_running, running_workers
from slopewise.worker.repeating import repeating

_SWEEP_SECONDS = 60
_SEALING_SECONDS = 5
# Enough to finish the open requests, and then to save the counts of traffic.
_API_GRACE_SECONDS = 10
_SHARED_MEMORY = "/dev/shm"
# The system would otherwise take megabytes of an answer at once, and a client that reads them
# slowly could not be told from one that reads nothing.
_MOST_UNSENT_BYTES = 1 << 17


def serve(settings: Settings, host: str, port: int, workers: int) -> None:
    """Returns after SIGTERM or Ctrl-C, once running jobs are back in the queue."""
    configure_logging(settings.log_level)
    check_extras(settings)
    with (
        _listen(host, port) as listener,
        open_store(settings) as store,
        running_workers(settings, store, workers),
        repeating(lambda: _keep_house(store), _SWEEP_SECONDS),
    ):
        _serve_api(settings, host, listener)


def _keep_house(store: Store) -> None:
    store.reserve.set_aside()
    orphans.sweep(store)
    # Briefly, since a shutdown waits for this.
    deadline = time.monotonic() + _SEALING_SECONDS
    for dataset_id in datasets.unsealed(store):
        if time.monotonic() < deadline:
            with suppress(DamagedError):
                datasets.seal(store, dataset_id)


def _serve_api(settings: Settings, host: str, listener: socket.socket) -> None:
    # Imported late, so that the workers warm up meanwhile and a busy port is reported at once.
    from slopewise.api.keys import with_key_for

    settings = with_key_for(host, settings)
    with _more_api_processes(settings, listener):
        _serve_here(settings, listener)


@contextmanager
def _more_api_processes(settings: Settings, listener: socket.socket) -> Iterator[None]:
    """They take connections from the same socket as this process does."""

    def start() -> Child:
        child = Child("slopewise.server", shared=[listener.fileno()])
        child.send((settings, listener.fileno()))
        return child

    if settings.api_processes == 1:
        yield
        return
    # Each process maps a file of its counts. On a full disk, writing to one would be fatal.
    memory = _SHARED_MEMORY if os.access(_SHARED_MEMORY, os.W_OK) else None
    with TemporaryDirectory(prefix="slopewise-metrics-", dir=memory) as counts:
        # prometheus_client reads this when it is imported, which must therefore come later.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = counts
        others, patience = settings.api_processes - 1, settings.lease_seconds / 2
        with kept_running(start, others, patience=patience, grace=_API_GRACE_SECONDS):
            yield


def _serve_here(settings: Settings, listener: socket.socket) -> None:
    from slopewise.server import ApiServer

    server = ApiServer(settings)
    # uvicorn raises the signal again when it is done, which must not cut the shutdown short.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    url = _url(listener)
    print(
        f"Slopewise is serving {settings.data_dir.absolute()}",
        f"  Web pages  {url}/",
        f"  API docs   {url}/docs",
        "Press Ctrl-C to stop.",
        sep="\n",
        flush=True,
    )
    server.run(sockets=[listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        address = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][4]
        listener = socket.create_server(address, family=family)
    except OSError as error:
        reason = (
            error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        )
        raise InvalidInputError(
            "cannot_listen",
            f"Cannot listen on {host} port {port}: {reason}. Choose another --port or --host.",
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _MOST_UNSENT_BYTES)
    return listener


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ip_address(host).is_unspecified:
        host = "localhost"
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
