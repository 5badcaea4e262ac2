"""Models kept parsed between requests.

A model never changes, so it is cached by id. Every request asks the database what its reference
means, so a deletion or an alias move holds at once in every API process. Only while the database
does not answer is a reference taken to mean what it last did. So that this is recent even for an
idle process, each also follows the changes in the background.
"""

import asyncio
import gc
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache

import structlog
from anyio import CapacityLimiter, to_thread
from cachetools import LRUCache
from fastapi.concurrency import run_in_threadpool

from slopewise.api.context import Context
from slopewise.documents import normal_text
from slopewise.errors import NotFoundError, UnavailableError
from slopewise.models.loaded import LoadedModel
from slopewise.settings import GIB
from slopewise.store import models
from slopewise.worker.repeating import repeating
from slopewise.worker.resources import available_memory

_MOST_REFERENCES = 10_000
_PATIENCE_SECONDS = 1
_RETRY_SECONDS = 0.2
_FOLLOW_SECONDS = 0.5

log = structlog.get_logger()


class ModelCache:
    """Drops the least recently used models once their memory exceeds a budget."""

    def __init__(self, budget: int) -> None:
        # A model that is over the budget by itself is kept, alone.
        self._models = LRUCache[str, LoadedModel](budget, lambda m: min(m.memory_bytes, budget))
        self._meanings = LRUCache[str, str](_MOST_REFERENCES)
        self._lock = threading.Lock()

    def get(self, model_id: str) -> LoadedModel | None:
        with self._lock:
            return self._models.get(model_id)

    def __contains__(self, model_id: str) -> bool:
        """Unlike `get`, this does not count as a use."""
        with self._lock:
            return model_id in self._models

    def last_meant(self, ref: str) -> LoadedModel | None:
        with self._lock:
            return self._models.get(self._meanings.get(ref, ref))

    def references(self) -> list[str]:
        """Those that `last_meant` has a model for."""
        with self._lock:
            known = (ref for ref in list(self._meanings) if self._meanings[ref] in self._models)
            return [*self._models, *known]

    def note(self, ref: str, model_id: str | None) -> None:
        with self._lock:
            if model_id is None:
                self._meanings.pop(ref, None)
                self._models.pop(ref, None)
            else:
                self._meanings[ref] = model_id

    def put(self, loaded: LoadedModel) -> None:
        with self._lock:
            self._models[loaded.id] = loaded


class _Lookups:
    """Asks the database on behalf of requests that have a model to fall back on."""

    def __init__(self) -> None:
        # Their own, since other requests may have every shared thread waiting on the database.
        self._threads = CapacityLimiter(8)
        self._recovery: asyncio.Task[None] | None = None
        self._this_turn: dict[str, asyncio.Future[str | None]] = {}

    def shared(self, context: Context, ref: str) -> asyncio.Future[str | None]:
        """The id that `ref` means, or None if the database does not answer.

        Requests that run in one turn of the event loop all arrived before it began, so one lookup
        is fresh for them all. Any that arrives later runs after the turn's lookups are forgotten.
        """
        if (found := self._this_turn.get(ref)) is not None:
            return found
        loop = asyncio.get_running_loop()
        if context.store.database.is_local:
            found = loop.create_future()
            try:
                found.set_result(resolve(context, ref))
            except UnavailableError:
                found.set_result(None)
        else:
            found = loop.create_task(self._resolve_remotely(context, ref))
        if not self._this_turn:
            loop.call_soon(self._this_turn.clear)
        self._this_turn[ref] = found
        return found

    async def _resolve_remotely(self, context: Context, ref: str) -> str | None:
        """A database that has not answered is left alone until it does."""
        if self._recovery and not self._recovery.done():
            return None
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return await self._ask(context, ref)
        except (TimeoutError, UnavailableError):
            if self._recovery is None or self._recovery.done():
                self._recovery = asyncio.create_task(self._await_recovery(context, ref))
            return None

    async def _ask(self, context: Context, ref: str) -> str:
        return await to_thread.run_sync(
            resolve, context, ref, abandon_on_cancel=True, limiter=self._threads
        )

    async def _await_recovery(self, context: Context, ref: str) -> None:
        with suppress(NotFoundError):
            while True:
                with suppress(UnavailableError):
                    await self._ask(context, ref)
                    return
                await asyncio.sleep(_RETRY_SECONDS)


_lookups = _Lookups()
# A burst of requests for a model that has just been promoted parses it once.
_parsing = threading.Lock()


async def find(context: Context, ref: str) -> LoadedModel:
    """The model that `ref` means now. A cached one on a local database needs no thread."""
    if (known := _cache(context).last_meant(normal_text(ref))) is None:
        return await run_in_threadpool(lambda: load(context, resolve(context, ref)))
    model_id = await _lookups.shared(context, ref)
    if model_id is None or model_id == known.id:
        return known
    return await run_in_threadpool(load, context, model_id)


def resolve(context: Context, ref: str) -> str:
    ref = normal_text(ref)
    try:
        model_id = models.resolve(context.store, ref)
    except NotFoundError:
        _cache(context).note(ref, None)
        raise
    _cache(context).note(ref, model_id)
    return model_id


def refresh(context: Context, ref: str) -> None:
    """Call when `ref` has been moved or removed, so that an outage cannot bring its past back."""
    _cache(context).note(normal_text(ref), None)
    with suppress(NotFoundError, UnavailableError):
        load(context, resolve(context, ref))


def following(context: Context) -> AbstractContextManager[None]:
    """Keeps up with the moves, deletions and new versions that other processes make."""
    followed = None

    def follow() -> None:
        nonlocal followed
        with suppress(UnavailableError):
            if (changes := models.count_changes(context.store)) != followed:
                for ref in _cache(context).references():
                    with suppress(NotFoundError):
                        if (model_id := resolve(context, ref)) not in _cache(context):
                            load(context, model_id)
                followed = changes
                log.debug("references are up to date", changes=changes)

    return repeating(follow, _FOLLOW_SECONDS)


def held(context: Context, model_id: str) -> LoadedModel | None:
    return _cache(context).get(model_id)


def load(context: Context, model_id: str, document: str | None = None) -> LoadedModel:
    kept = _cache(context)
    if loaded := kept.get(model_id):
        return loaded
    record = models.get(context.store, model_id)
    document = document or models.document(context.store, model_id)
    with _parsing, _without_collecting():
        loaded = kept.get(model_id) or LoadedModel(model_id, document)
        kept.put(loaded)
    for selector in (record.version, *record.aliases):
        kept.note(f"{record.name}@{selector}", model_id)
    return loaded


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Each search for garbage among a large model's new objects would hold up every request."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def delete(context: Context, model_id: str, *, force: bool) -> None:
    models.delete(context.store, model_id, force=force)
    _cache(context).note(model_id, None)


def _cache(context: Context) -> ModelCache:
    return _cache_within(context.settings.model_cache_bytes, context.settings.api_processes)


@cache
def _cache_within(budget: int | None, processes: int) -> ModelCache:
    return ModelCache(budget or min(4 * GIB, available_memory() // (2 * processes)))
