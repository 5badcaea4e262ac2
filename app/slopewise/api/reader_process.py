"""The child process that `isolation` hands heavy work to."""

import os
import pickle
import traceback
from contextlib import suppress

import slopewise.tables.ingest  # noqa: F401  (Loaded now, so that no file waits for it.)
from slopewise.errors import SlopewiseError
from slopewise.store.disk import reporting_disk_faults
from slopewise.worker.child import connect_to_parent, give_way


def main() -> None:
    api = connect_to_parent(when_orphaned=lambda: os._exit(1))
    give_way()
    with suppress(EOFError, ConnectionError):
        while True:
            api.send(_outcome(api.recv_bytes()))


def _outcome(work: bytes) -> object:
    try:
        with reporting_disk_faults():
            return pickle.loads(work)()
    except (SlopewiseError, MemoryError) as error:
        return error
    except BaseException:
        # As text: neither a traceback nor polars' panic, which is no Exception, can be pickled.
        return RuntimeError(traceback.format_exc())


if __name__ == "__main__":
    main()
