"""Lists come a page at a time, newest first."""

from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Query

from slopewise.documents import Document

T = TypeVar("T")


class Page(Document, Generic[T]):
    items: list[T]
    next_cursor: str | None
    """Send it as `cursor` to get the next page. Null on the last."""


@dataclass(frozen=True)
class Paging:
    limit: int
    cursor: str | None


async def _paging(
    limit: Annotated[int, Query(ge=1, le=1_000, description="The most items to return.")] = 100,
    cursor: Annotated[str | None, Query(description="The last page's `next_cursor`.")] = None,
) -> Paging:
    return Paging(limit, cursor or None)


PagingDep = Annotated[Paging, Depends(_paging)]
