"""A job's history and progress as server-sent events."""

from collections.abc import AsyncIterator
from contextlib import suppress
from time import monotonic

from fastapi.concurrency import run_in_threadpool
from fastapi.sse import KEEPALIVE_COMMENT, format_sse_event
from pydantic_core import to_json

from slopewise.errors import NotFoundError
from slopewise.jobs.schemas import Job
from slopewise.jobs.watcher import JobWatcher
from slopewise.store import jobs
from slopewise.store.handle import Store

END_ID = 2**53 - 1
"""Of the `end` event. A listener that comes back with it has heard everything."""
_BATCH = 2_000
_PAUSE_SECONDS = 0.1
# Proxies close a connection that stays silent.
_KEEPALIVE_SECONDS = 15


class Feed:
    """What one listener has been told, and so what is news to it."""

    def __init__(self, store: Store, job: jobs.Job, after: int) -> None:
        self.job = job
        self.is_behind = False
        self.has_ended = False
        self._pulse: str | None = None
        self._store = store
        self._after = after
        self._progress: object = None

    def is_news(self, pulse: str) -> bool:
        return pulse != self._pulse

    def news(self) -> bytes:
        self._pulse = jobs.pulse(self._store, self.job.id)
        before = jobs.get(self._store, self.job.id)
        iterations = jobs.iterations(self._store, self.job.id, self._after, _BATCH)
        # Read again, since the history may have been begun afresh between those two reads.
        known, self.job = self.job, jobs.get(self._store, self.job.id)
        if self.job.attempt != known.attempt and self._after >= 0:
            self._after, self.is_behind = -1, True
            return _event("restart", {"attempt": self.job.attempt}, event_id=-1)
        if self.job.attempt != before.attempt:
            return b""
        self._after = iterations[-1]["iteration"] if iterations else self._after
        self.is_behind = len(iterations) == _BATCH
        self.has_ended = before.status in jobs.FINISHED and not self.is_behind
        events = [_event("iteration", entry, entry["iteration"]) for entry in iterations]
        return b"".join(events) + self._state()

    def _state(self) -> bytes:
        job = self.job
        if self.has_ended:
            return _event("end", Job.of(job), END_ID)
        progress = {"status": job.status, "stage": job.stage, "progress": job.progress}
        if progress == self._progress or job.status in jobs.FINISHED:
            return b""
        self._progress = progress
        return _event("progress", progress)


async def stream(feed: Feed, watcher: JobWatcher) -> AsyncIterator[bytes]:
    """It stops with no `end` event if the job is deleted or the server shuts down."""
    last_sent = monotonic()
    with suppress(NotFoundError):
        while not (feed.has_ended or watcher.is_closed):
            news = await run_in_threadpool(feed.news)
            if news or monotonic() - last_sent >= _KEEPALIVE_SECONDS:
                yield news or KEEPALIVE_COMMENT
                last_sent = monotonic()
            if not (feed.is_behind or feed.has_ended):
                await watcher.wait(feed.job.id, _PAUSE_SECONDS)
                await watcher.wait(feed.job.id, _KEEPALIVE_SECONDS, feed.is_news)


def _event(name: str, data: object, event_id: int | None = None) -> bytes:
    identity = None if event_id is None else str(event_id)
    return format_sse_event(event=name, data_str=to_json(data).decode(), id=identity)
