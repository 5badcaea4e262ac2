"""Waiting for jobs to move on. Any number of requests share one poll, and none holds a thread."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter

from fastapi.concurrency import run_in_threadpool

from slopewise.errors import UnavailableError
from slopewise.store import jobs
from slopewise.store.handle import Store

_SHORTEST_PAUSE = 0.005
_LONGEST_PAUSE = 0.25
# However many jobs and requests there are, polling takes about a twentieth of the time at most.
_PAUSE_PER_POLL_SECOND = 20

IsNews = Callable[[str], bool]
"""Whether a job's `jobs.pulse` is worth waking for."""


def has_ended(pulse: str) -> bool:
    return pulse.startswith(jobs.FINISHED)


class JobWatcher:
    def __init__(self, store: Store) -> None:
        self.is_closed = False
        self._store = store
        self._waiting: dict[asyncio.Event, tuple[str, IsNews]] = {}
        self._polling: asyncio.Task[None] | None = None

    async def wait(self, job_id: str, seconds: float, is_news: IsNews = has_ended) -> None:
        """Return on news, or when the job cannot be read, or time is up, or the server stops."""
        if self.is_closed:
            return
        woken = asyncio.Event()
        self._waiting[woken] = job_id, is_news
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
        while self._waiting:
            started, waiting = perf_counter(), dict(self._waiting)
            watched = {job_id for job_id, _ in waiting.values()}
            if self._store.database.is_local:
                pulses = self._pulses(watched)
            else:
                pulses = await run_in_threadpool(self._pulses, watched)
            for woken, (job_id, is_news) in waiting.items():
                if (pulse := pulses[job_id]) is None or is_news(pulse):
                    woken.set()
            pause = (perf_counter() - started) * _PAUSE_PER_POLL_SECOND
            await asyncio.sleep(min(max(pause, _SHORTEST_PAUSE), _LONGEST_PAUSE))

    def _pulses(self, job_ids: set[str]) -> dict[str, str | None]:
        pulses: dict[str, str | None] = dict.fromkeys(job_ids)
        # A woken request reads its job for itself, and reports any error.
        with suppress(UnavailableError):
            for job_id in job_ids:
                pulses[job_id] = jobs.pulse(self._store, job_id)
        return pulses
