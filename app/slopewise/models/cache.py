"""Models kept parsed between requests.

A model never changes, so it is cached by id. What a reference means is never cached: every request
asks the database, so a deletion or an alias move holds at once in every API process.
"""

import threading
from functools import cache

from cachetools import LRUCache
from fastapi.concurrency import run_in_threadpool

from slopewise.api.context import Context
from slopewise.documents import normal_text
from slopewise.models.loaded import LoadedModel
from slopewise.store import models
from slopewise.store.handle import Store


class ModelCache:
    """Drops the least recently used models once their documents exceed a budget."""

    def __init__(self, budget: int) -> None:
        # A model that is over the budget by itself is kept, alone.
        self._models = LRUCache[str, LoadedModel](budget, lambda m: min(len(m.document), budget))
        self._lock = threading.Lock()

    def get(self, model_id: str) -> LoadedModel | None:
        with self._lock:
            return self._models.get(model_id)

    def put(self, loaded: LoadedModel) -> None:
        with self._lock:
            self._models[loaded.id] = loaded

    def drop(self, model_id: str) -> None:
        with self._lock:
            self._models.pop(model_id, None)


_cache_within = cache(ModelCache)
# A burst of requests for a model that has just been promoted parses it once.
_parsing = threading.Lock()


async def find(context: Context, ref: str) -> LoadedModel:
    """The model that `ref` means now. A cached one on a local database needs no thread."""
    store = context.store
    if store.database.is_local and (loaded := _cache(context).get(resolve(store, ref))):
        return loaded
    return await run_in_threadpool(lambda: load(context, resolve(store, ref)))


def resolve(store: Store, ref: str) -> str:
    return models.resolve(store, normal_text(ref))


def load(context: Context, model_id: str) -> LoadedModel:
    if loaded := _cache(context).get(model_id):
        return loaded
    document = models.document(context.store, model_id)
    with _parsing:
        loaded = _cache(context).get(model_id) or LoadedModel(model_id, document)
        _cache(context).put(loaded)
        return loaded


def delete(context: Context, model_id: str) -> None:
    models.delete(context.store, model_id)
    _cache(context).drop(model_id)


def _cache(context: Context) -> ModelCache:
    return _cache_within(context.settings.model_cache_bytes)
