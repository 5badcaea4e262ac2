"""The child process that `isolation` hands heavy work to."""

import gc
import os
import pickle
import traceback
from contextlib import suppress

import slopewise.tables.ingest  # noqa: F401  (Loaded now, so that no file waits for it.)
from slopewise.errors import SlopewiseError
from slopewise.store.disk import reporting_disk_faults
from slopewise.worker.child import connect_to_parent, give_way

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def main() -> None:
    api = connect_to_parent(when_orphaned=lambda: os._exit(1))
    give_way()
    gc.freeze()
    # A wide table or a list of rows is a million small objects, and next to no garbage.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    with suppress(EOFError, ConnectionError):
        while True:
            api.send(_outcome(api.recv_bytes()))
            gc.collect()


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
