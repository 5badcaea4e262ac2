"""What `slopewise serve` runs: the API in this process, and training workers in others."""

import os
import signal
import socket
import time
from contextlib import suppress
from ipaddress import ip_address

from slopewise.errors import InvalidInputError
from slopewise.logs import configure_logging
from slopewise.settings import Settings
from slopewise.store import datasets, orphans
from slopewise.store.files import DamagedError
from slopewise.store.handle import Store, open_store
from slopewise.worker.availability import check_extras
from slopewise.worker.pool import running_workers
from slopewise.worker.repeating import repeating

_SWEEP_SECONDS = 60
_SEALING_SECONDS = 5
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
    from slopewise.server import ApiServer

    server = ApiServer(with_key_for(host, settings), host, listener.getsockname()[1])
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
