"""Looking at a whole model: in a thread if it is small, and in a child process if it is large.

A large model is parsed in the API's process only to predict with it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Concatenate, ParamSpec, Self, TypeVar, cast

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

    @property
    def is_large(self) -> bool:
        return len(self.document) > LARGE_DOCUMENT

    def for_work(self) -> LoadedModel:
        """The model, to be handed to work that runs in a child process if `is_large`."""
        if self.is_large:
            return cast(LoadedModel, _Unparsed(self.record.id, self.document))
        return cache.load(self.context, self.record.id, self.document)

    async def call(
        self, view: Callable[Concatenate[LoadedModel, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`view`, its arguments and its result must pickle."""
        work = partial(view, await run_in_threadpool(self.for_work), *args, **kwargs)
        return await self.context.scorers.call(work, is_heavy=self.is_large)

    async def json(
        self,
        view: Callable[Concatenate[LoadedModel, P], BaseModel],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Response:
        content = await self.call(partial(as_json, view), *args, **kwargs)
        return Response(content, media_type="application/json")


@dataclass(frozen=True)
class _Unparsed:
    """Arrives in a child process as a LoadedModel."""

    model_id: str
    document: str

    def __reduce__(self) -> tuple[Callable[[str, str], LoadedModel], tuple[str, str]]:
        return load_in_child, (self.model_id, self.document)


def as_json(view: Callable[..., BaseModel], /, *args: object, **kwargs: object) -> str:
    return view(*args, **kwargs).model_dump_json()
