"""Models kept parsed between requests.

A model never changes, so it is cached by id. What a reference means is never cached: every request
asks the database, so a deletion or an alias move holds at once in every API process.
"""

import threading
from collections import OrderedDict

from fastapi.concurrency import run_in_threadpool

from slopewise.api.context import Context
from slopewise.documents import normal_text
from slopewise.models.loaded import LoadedModel
from slopewise.store import models
from slopewise.store.handle import Store


class ModelCache:
    """Drops the least recently used models once their documents exceed a budget."""

    def __init__(self) -> None:
        self._models: OrderedDict[str, LoadedModel] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, model_id: str) -> LoadedModel | None:
        with self._lock:
            if loaded := self._models.get(model_id):
                self._models.move_to_end(model_id)
            return loaded

    def put(self, loaded: LoadedModel, budget: int) -> None:
        """The model is kept even if it alone is over the budget."""
        with self._lock:
            self._models.pop(loaded.id, None)
            size = sum(len(kept.document) for kept in (loaded, *self._models.values()))
            while self._models and size > budget:
                size -= len(self._models.popitem(last=False)[1].document)
            self._models[loaded.id] = loaded

    def drop(self, model_id: str) -> None:
        with self._lock:
            self._models.pop(model_id, None)


_cache = ModelCache()
# A burst of requests for a model that has just been promoted parses it once.
_parsing = threading.Lock()


async def find(context: Context, ref: str) -> LoadedModel:
    """The model that `ref` means now. A cached one on a local database needs no thread."""
    store = context.store
    if store.database.is_local and (loaded := _cache.get(resolve(store, ref))):
        return loaded
    return await run_in_threadpool(lambda: load(context, resolve(store, ref)))


def resolve(store: Store, ref: str) -> str:
    return models.resolve(store, normal_text(ref))


def load(context: Context, model_id: str) -> LoadedModel:
    if loaded := _cache.get(model_id):
        return loaded
    document = models.document(context.store, model_id)
    with _parsing:
        loaded = _cache.get(model_id) or LoadedModel(model_id, document)
        _cache.put(loaded, context.settings.model_cache_bytes)
        return loaded


def delete(store: Store, model_id: str) -> None:
    models.delete(store, model_id)
    _cache.drop(model_id)
