"""Doing a request's work without putting the API at risk.

Python work in a thread slows every other request, memory that it takes is seldom given back, and
polars aborts its process when there is none left. So only work that is known to be light is done
in a thread. Any other goes to a child process, which is killed if its client hangs up.
"""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import ParamSpec, TypeVar

from anyio import CapacityLimiter, to_thread
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from slopewise.settings import MIB
from slopewise.worker.child import NUMERIC_WORK, Child, Spare

P = ParamSpec("P")
T = TypeVar("T")

LARGEST_FOR_A_THREAD = 8 * MIB
# Parsing JSON stops every thread, for about 10 ms a megabyte.
LARGEST_JSON_IN_THE_API = MIB
_MOST_COLUMNS_FOR_A_THREAD = 300
_THREADS = _CHILDREN = 2
# As a child stands just after a file. About half of that goes back within a second.
_LARGEST_IDLE_CHILD = 500 * MIB
_PACKED = (b"\x1f\x8b", b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0")
_SAMPLE_BYTES = 1 << 16

client_messages: ContextVar[Receive] = ContextVar("client_messages")
"""Set by the gateway, for each request."""


class Lane:
    """Runs a few pieces of work at a time, so that they take neither all memory nor all threads.

    A child takes most of a second to start. Once one has been needed, it is kept waiting.
    """

    def __init__(self) -> None:
        self._threads = CapacityLimiter(_THREADS)
        self._children = CapacityLimiter(_CHILDREN)
        self._spare = Spare(_new_child, _CHILDREN)

    async def run(self, file: Path, read: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `read`, whose work is to read `file`."""
        return await self.call(partial(read, *args, **kwargs), is_heavy=is_heavy_to_read(file))

    async def call(self, work: Callable[[], T], *, is_heavy: bool) -> T:
        """Once the request's body has been read. `work` and its result must pickle."""
        hang_up = asyncio.create_task(_hang_up())
        try:
            async with self._children if is_heavy else self._threads:
                if hang_up.done():
                    raise ClientDisconnect
                return await (
                    self._in_child(work, hang_up) if is_heavy else to_thread.run_sync(work)
                )
        finally:
            hang_up.cancel()

    def warm_up(self) -> None:
        """Have a child ready, or starting."""
        self._spare.warm_up()

    def close(self) -> None:
        self._spare.close()

    async def _in_child(self, work: Callable[[], T], hang_up: asyncio.Task[None]) -> T:
        child = await to_thread.run_sync(self._spare.take)
        exchange = asyncio.create_task(to_thread.run_sync(_exchange, child, work))
        try:
            await asyncio.wait([exchange, hang_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            if is_abandoned := not exchange.done():
                child.process.kill()
        outcome = await exchange
        is_spent = is_abandoned or isinstance(outcome, MemoryError)
        if is_spent or child.resident_bytes() > _LARGEST_IDLE_CHILD:
            await to_thread.run_sync(self._spare.replace, child)
        else:
            self._spare.keep(child)
        if is_abandoned:
            raise ClientDisconnect
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


def is_heavy_to_read(path: Path) -> bool:
    """A small packed file can hold a huge table, and a column costs as much as many cells."""
    with path.open("rb") as file:
        start = file.read(_SAMPLE_BYTES)
    if start.startswith(_PACKED):
        return True
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"[", b"{")):
        largest, rows = LARGEST_JSON_IN_THE_API, start.split(b"}")
    else:
        largest, rows = LARGEST_FOR_A_THREAD, start.splitlines()
    columns = max((row.count(mark) for row in rows[:20] for mark in b",;\t| "), default=0)
    return path.stat().st_size > largest or columns > _MOST_COLUMNS_FOR_A_THREAD


async def _hang_up() -> None:
    receive = client_messages.get()
    while (await receive())["type"] != "http.disconnect":
        pass


def _exchange(child: Child, work: Callable[[], T]) -> T | Exception:
    try:
        child.send(work)
        outcome: T | Exception = child.connection.recv()
    except (EOFError, OSError):
        return MemoryError()  # By far the likeliest reason for a child to die.
    return outcome


def _new_child() -> Child:
    return Child("slopewise.api.reader_process", NUMERIC_WORK)
