"""Looking at a whole model: in a thread if it is small, and in a child process if it is large.

A large model is parsed in the API's process only to predict with it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Concatenate, ParamSpec, Self, TypeVar

from fastapi import Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from slopewise.api.context import Context
from slopewise.models import cache
from slopewise.models.loaded import LARGE_DOCUMENT, LoadedModel, load_in_child
from slopewise.store import models

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Viewer:
    context: Context
    record: models.ModelRecord
    document: str

    @classmethod
    def of(cls, context: Context, ref: str) -> Self:
        record = models.get(context.store, cache.resolve(context, ref))
        loaded = cache.held(context, record.id)
        document = loaded.document if loaded else models.document(context.store, record.id)
        return cls(context, record, document)

    async def call(
        self, view: Callable[Concatenate[LoadedModel, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`view`, its arguments and its result must pickle."""
        model_id, is_heavy = self.record.id, len(self.document) > LARGE_DOCUMENT
        if is_heavy:
            work = partial(_in_child, model_id, self.document, view, *args, **kwargs)
        else:
            loaded = await run_in_threadpool(cache.load, self.context, model_id, self.document)
            work = partial(view, loaded, *args, **kwargs)
        return await self.context.scorers.call(work, is_heavy=is_heavy)

    async def json(
        self,
        view: Callable[Concatenate[LoadedModel, P], BaseModel],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Response:
        content = await self.call(partial(_as_json, view), *args, **kwargs)
        return Response(content, media_type="application/json")


def _in_child(
    model_id: str, document: str, view: Callable[..., T], /, *args: object, **kwargs: object
) -> T:
    return view(load_in_child(model_id, document), *args, **kwargs)


def _as_json(view: Callable[..., BaseModel], /, *args: object, **kwargs: object) -> str:
    return view(*args, **kwargs).model_dump_json()
