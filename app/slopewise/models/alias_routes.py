"""Aliases, such as `prices@production`, which callers use while the version behind them moves."""

import re
from typing import Annotated

from fastapi import Path, Query

from slopewise.api.context import ContextDep
from slopewise.api.paging import Page, PagingDep
from slopewise.api.routing import api_router
from slopewise.documents import Name
from slopewise.errors import InvalidInputError
from slopewise.models import cache
from slopewise.models.promoting import promote
from slopewise.models.schemas import Alias, AliasMove, AliasTarget
from slopewise.store import aliases

router = api_router("Models")

# One made of digits alone would read as a version.
_ALIAS = re.compile(r"(?!\d+$)\w[\w.-]{0,99}")

NameParam = Annotated[
    Name, Path(description="The model's name.", openapi_examples={"prices": {"value": "prices"}})
]
AliasParam = Annotated[
    Name,
    Path(description="The alias.", openapi_examples={"production": {"value": "production"}}),
]


@router.put("/aliases/{name}/{alias}", summary="Point an alias at a version")
def put_alias(
    context: ContextDep, name: NameParam, alias: AliasParam, target: AliasTarget
) -> Alias:
    """Promote a version, or roll back to one. Every API process follows from its next request.

    It is a 409 if the task, the target or the classes would change, or if it would need an input
    that callers have not been sending. Going back to the version that was just live never is.
    """
    if not _ALIAS.fullmatch(alias):
        raise InvalidInputError(
            "invalid_alias",
            f"{alias[:100]!r} cannot be an alias. Use up to 100 letters, digits, '-', '_' and '.', "
            "and not digits alone, which mean a version. Try 'production'.",
        )
    moved = promote(context, name, alias, target)
    cache.refresh(context, f"{name}@{alias}")
    cache.refresh(context, name)  # The bare name now means this version, if it was a candidate.
    return _shown(moved)


@router.get("/aliases", summary="List aliases")
def list_aliases(
    context: ContextDep,
    paging: PagingDep,
    name: Annotated[Name | None, Query(description="Only this model's aliases.")] = None,
) -> Page[Alias]:
    """Each alias with the version that it points to, newest first."""
    page = aliases.page(context.store, paging.limit, paging.cursor, name)
    return Page[Alias](items=[_shown(item) for item in page.items], next_cursor=page.next_cursor)


@router.get("/aliases/{name}/{alias}/history", summary="Read an alias's moves")
def get_alias_history(
    context: ContextDep, name: NameParam, alias: AliasParam, paging: PagingDep
) -> Page[AliasMove]:
    """Newest first. It is kept when the alias or its versions are deleted."""
    page = aliases.history(context.store, name, alias, paging.limit, paging.cursor)
    items = [AliasMove(**vars(move)) for move in page.items]
    return Page[AliasMove](items=items, next_cursor=page.next_cursor)


@router.delete("/aliases/{name}/{alias}", status_code=204, summary="Remove an alias")
def delete_alias(
    context: ContextDep,
    name: NameParam,
    alias: AliasParam,
    version: Annotated[
        int | None, Query(ge=1, description="Answer 409 unless it still points to this version.")
    ] = None,
) -> None:
    """Remove an alias. The version that it points to stays."""
    aliases.delete(context.store, name, alias, version)
    cache.refresh(context, f"{name}@{alias}")


def _shown(record: aliases.Alias) -> Alias:
    return Alias.model_validate(record, from_attributes=True)
