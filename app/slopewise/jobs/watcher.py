"""Waiting for jobs to end. Any number of requests share one poll, and none holds a thread."""

import asyncio
from time import perf_counter

from fastapi.concurrency import run_in_threadpool

from slopewise.errors import SlopewiseError
from slopewise.store import jobs
from slopewise.store.handle import Store

_SHORTEST_PAUSE = 0.005
_LONGEST_PAUSE = 0.25
# However many jobs are watched, polling takes about a twentieth of the time at most.
_PAUSE_PER_POLL_SECOND = 20


class JobWatcher:
    def __init__(self, store: Store) -> None:
        self.is_closed = False
        self._store = store
        self._waiting: dict[asyncio.Event, str] = {}
        self._polling: asyncio.Task[None] | None = None

    async def wait(self, job_id: str, seconds: float) -> None:
        """Return when the job has ended or cannot be read, or time is up, or the server stops."""
        if self.is_closed:
            return
        woken = asyncio.Event()
        self._waiting[woken] = job_id
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        timer = asyncio.get_running_loop().call_later(seconds, woken.set)
        try:
            await woken.wait()
        finally:
            timer.cancel()
            del self._waiting[woken]

    def close(self) -> None:
        self.is_closed = True
        for woken in self._waiting:
            woken.set()

    async def _poll(self) -> None:
        while watched := set(self._waiting.values()):
            started = perf_counter()
            if self._store.database.is_local:
                ended = self._ended(watched)
            else:
                ended = await run_in_threadpool(self._ended, watched)
            for woken, job_id in self._waiting.items():
                if job_id in ended:
                    woken.set()
            pause = (perf_counter() - started) * _PAUSE_PER_POLL_SECOND
            await asyncio.sleep(min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE))

    def _ended(self, job_ids: set[str]) -> set[str]:
        return set(filter(self._has_ended, job_ids))

    def _has_ended(self, job_id: str) -> bool:
        try:
            return jobs.status(self._store, job_id) in jobs.FINISHED
        except SlopewiseError:
            return True  # The woken request reads the job for itself, and reports the error.
