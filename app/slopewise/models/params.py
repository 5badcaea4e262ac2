"""The `{ref}` in a model's URL."""

from typing import Annotated, Any

from fastapi import Depends, Path

from slopewise.api.context import ContextDep
from slopewise.models import cache
from slopewise.models.loaded import LoadedModel
from slopewise.models.viewing import Viewer

REF: dict[str, Any] = {
    "description": "A model's id, `name@3`, `name@alias`, or its `name`, which means the newest "
    "version that is not a candidate.",
    "examples": {"name": {"value": "prices"}, "alias": {"value": "prices@production"}},
}

Ref = Annotated[str, Path(description=REF["description"], openapi_examples=REF["examples"])]


async def _find(context: ContextDep, ref: Ref) -> LoadedModel:
    return await cache.find(context, ref)


ModelDep = Annotated[LoadedModel, Depends(_find)]


def _viewer(context: ContextDep, ref: Ref) -> Viewer:
    return Viewer.of(context, ref)


ViewerDep = Annotated[Viewer, Depends(_viewer)]
