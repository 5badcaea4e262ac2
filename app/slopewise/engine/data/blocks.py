"""Passes over row blocks. Executors differ only in where blocks live and who visits them."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache, reduce
from typing import Any, Literal, Protocol, TypeVar

T = TypeVar("T")
U = TypeVar("U")
T_co = TypeVar("T_co", covariant=True)

ExecutorName = Literal["memory", "stream", "dask"]


def add(left: Any, right: Any) -> Any:
    """Merges two results by `+`, item by item through tuples. Lists are therefore joined."""
    if isinstance(left, tuple):
        return tuple(add(a, b) for a, b in zip(left, right, strict=True))
    return None if left is None else left + right


class Blocks(Protocol[T_co]):
    """A fixed sequence of blocks. Functions given to it must be pure and picklable."""

    def map(self, function: Callable[[T_co], U]) -> "Blocks[U]":
        """Returns blocks made from these when they are needed."""

    def keep(self) -> "Blocks[T_co]":
        """Returns the same blocks, made once and held, if this executor holds anything."""

    def reduce(self, function: Callable[[T_co], U], merge: Callable[[U, U], U] = add) -> U:
        """Makes one pass. Results merge in block order, so that sums repeat to the last bit."""


class Executor(Protocol):
    @property
    def name(self) -> ExecutorName: ...

    def blocks(self, seeds: Sequence[T]) -> Blocks[T]:
        """Returns one block per seed: a small value, such as a row range, that `map` expands."""


@dataclass(frozen=True)
class LocalExecutor:
    """Threads in this process. `memory` holds kept blocks; `stream` remakes them on each pass."""

    name: Literal["memory", "stream"] = "memory"
    threads: int = os.cpu_count() or 1
    on_block: Callable[[], None] = field(default=lambda: None, compare=False)
    """Is called after each block of a pass, on the thread that asked for the pass."""

    def blocks(self, seeds: Sequence[T]) -> Blocks[T]:
        return _LocalBlocks(self, seeds, lambda seed: seed)

    def visit(self, function: Callable[[T], U], items: Sequence[T]) -> Iterator[U]:
        """Yields results in order, with few enough in flight that memory stays bounded."""
        for result in self._results(function, items):
            self.on_block()
            yield result

    def _results(self, function: Callable[[T], U], items: Sequence[T]) -> Iterator[U]:
        if len(items) == 1:
            yield function(items[0])
            return
        running: deque[Future[U]] = deque()
        for item in items:
            running.append(_pool(self.threads).submit(function, item))
            if len(running) > 2 * self.threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def watched(executor: Executor, on_block: Callable[[], None]) -> Executor:
    """Returns the executor with a listener, unless its blocks are out of sight on a cluster."""
    return replace(executor, on_block=on_block) if isinstance(executor, LocalExecutor) else executor


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="blocks")


@dataclass(frozen=True)
class _LocalBlocks(Blocks[T]):
    executor: LocalExecutor
    seeds: Sequence[Any]
    make: Callable[[Any], T]

    def map(self, function: Callable[[T], U]) -> Blocks[U]:
        return _LocalBlocks(self.executor, self.seeds, lambda seed: function(self.make(seed)))

    def keep(self) -> Blocks[T]:
        if self.executor.name == "stream":
            return self
        return self.executor.blocks(list(self.executor.visit(self.make, self.seeds)))

    def reduce(self, function: Callable[[T], U], merge: Callable[[U, U], U] = add) -> U:
        return reduce(merge, self.executor.visit(lambda s: function(self.make(s)), self.seeds))
