"""Passes over row blocks on a Dask cluster.

Neighbouring blocks form a partition, which stays on the worker that made it. A pass sends a
function out, and brings one merged result back. Every value on the cluster is the result of a task,
so Dask can remake whatever a dead worker held.
"""

import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial, reduce
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, TypeVar

from distributed import Client, Future, KilledWorker
from distributed.comm.core import CommClosedError
from threadpoolctl import threadpool_limits

from slopewise.engine.data.blocks import Blocks, add
from slopewise.errors import InvalidInputError, UnavailableError
from slopewise.worker.messages import CrashError

T = TypeVar("T")
U = TypeVar("U")
Steps = tuple[Callable[[Any], Any], ...]

# The grouping depends on the number of blocks alone, never on the number of workers, so that
# sums repeat to the last bit on any cluster.
_FEWEST_PARTITIONS = 32
_MOST_BLOCKS_PER_PARTITION = 8
_MERGE_WIDTH = 8
_CONNECT_SECONDS = 15
_CLOSE_SECONDS = 5


@contextmanager
def connected(address: str, table_location: str) -> Iterator["DaskExecutor"]:
    """Whatever is kept on the cluster is freed when the block ends, or when this process dies."""
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise _unavailable(f"no scheduler answers at {address}") from error
    try:
        _ask(client, client.wait_for_workers, 1)
        _check_installed(client)
        _check_visible(client, table_location)
        yield DaskExecutor(client)
    except KilledWorker as error:
        reason = "the Dask workers kept dying, most likely for lack of memory."
        raise CrashError("dask_unavailable", reason) from error
    except TimeoutError as error:
        raise _unavailable("its scheduler is silent, or has no workers") from error
    except (CancelledError, ConnectionError, CommClosedError) as error:
        raise _unavailable("the connection to its scheduler was lost") from error
    finally:
        with suppress(TimeoutError):
            client.close(timeout=_CLOSE_SECONDS)  # type: ignore[no-untyped-call]


def _ask(client: Client, question: Callable[..., Any], *arguments: Any) -> Any:
    """Call one of the client's methods, none of which has a timeout of its own."""
    return client.sync(partial(question, *arguments), callback_timeout=_CONNECT_SECONDS)  # type: ignore[no-untyped-call]


def _result(client: Client, future: "Future[T]") -> T:
    """A pass may take any time, so long as the scheduler answers and has workers."""
    while True:
        with suppress(TimeoutError):
            return future.result(timeout=_CONNECT_SECONDS)
        if future.done():  # type: ignore[no-untyped-call]
            return future.result()
        if not _ask(client, client.nthreads):
            raise TimeoutError


def _unavailable(reason: str) -> UnavailableError:
    return UnavailableError(
        "dask_unavailable",
        f"The Dask cluster cannot be used: {reason}. "
        'Check the cluster and SLOPEWISE_DASK_ADDRESS, or use executor "stream".',
    )


def _check_installed(client: Client) -> None:
    """The scheduler unpickles each task too."""
    on_workers = _result(client, client.submit(find_spec, "slopewise", pure=False))
    if not (on_workers and _ask(client, client.run_on_scheduler, find_spec, "slopewise")):
        raise InvalidInputError(
            "dask_unsupported",
            f"Slopewise is not installed on the Dask {'scheduler' if on_workers else 'workers'}. "
            "The scheduler and every worker need the same version as this service.",
        )


def _check_visible(client: Client, location: str) -> None:
    exists = Path(location).exists
    if "://" not in location and not _result(client, client.submit(exists, pure=False)):
        raise InvalidInputError(
            "storage_not_shared",
            "The Dask workers cannot see the dataset's files. Set SLOPEWISE_STORAGE_URL to an "
            "s3:// bucket, or to a folder that every machine mounts at the same path.",
        )


@dataclass(frozen=True)
class DaskExecutor:
    client: Client
    name: Literal["dask"] = "dask"

    def blocks(self, seeds: Sequence[T]) -> Blocks[T]:
        size = min(max(len(seeds) // _FEWEST_PARTITIONS, 1), _MOST_BLOCKS_PER_PARTITION)
        # Inside `partial`, Dask does not search the seeds for tasks and keys.
        tasks = [partial(_Partition, run) for run in _runs(seeds, size)]
        return _DaskBlocks(self.client, [self.client.submit(task, pure=False) for task in tasks])


@dataclass(frozen=True)
class _DaskBlocks(Blocks[T]):
    client: Client
    partitions: Sequence["Future[_Partition]"]
    steps: Steps = ()
    """What has been mapped over the partitions' blocks since they were last kept."""

    def map(self, function: Callable[[T], U]) -> Blocks[U]:
        return _DaskBlocks(self.client, self.partitions, (*self.steps, function))

    def keep(self) -> Blocks[T]:
        kept = self.client.map(partial(_keep, self.steps), self.partitions, pure=False)
        return _DaskBlocks(self.client, kept)

    def reduce(self, function: Callable[[T], U], merge: Callable[[U, U], U] = add) -> U:
        fold = partial(_fold, (*self.steps, function), merge)
        results = self.client.map(fold, self.partitions, pure=False)
        while len(results) > 1:
            runs = _runs(results, _MERGE_WIDTH)
            results = self.client.map(partial(reduce, merge), runs, pure=False)
        merged: U = _result(self.client, results[0])
        return merged


class _Partition:
    def __init__(self, blocks: Sequence[Any]) -> None:
        self.blocks = blocks

    def __sizeof__(self) -> int:
        """Dask goes by this to spill to disk, and to move work to the data, not data to work."""
        arrays: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(self.blocks, protocol=5, buffer_callback=arrays.append)
        return len(rest) + sum(array.raw().nbytes for array in arrays)


def _keep(steps: Steps, partition: _Partition) -> _Partition:
    return _Partition(list(_apply(steps, partition)))


def _fold(steps: Steps, merge: Callable[[U, U], U], partition: _Partition) -> U:
    results: Iterator[U] = _apply(steps, partition)
    return reduce(merge, results)


def _apply(steps: Steps, partition: _Partition) -> Iterator[Any]:
    _use_one_blas_thread()
    for block in partition.blocks:
        for step in steps:
            block = step(block)
        yield block


@cache
def _use_one_blas_thread() -> None:
    """Dask already runs a task on each processor."""
    threadpool_limits(1)


def _runs(items: Sequence[T], size: int) -> list[list[T]]:
    return [list(items[start : start + size]) for start in range(0, len(items), size)]
