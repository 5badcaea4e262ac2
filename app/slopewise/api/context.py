"""What a running service holds, as routes receive it."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from slopewise.api.isolation import Readers
from slopewise.api.metrics import ServiceMetrics
from slopewise.settings import Settings
from slopewise.store.handle import Store


@dataclass(frozen=True)
class Context:
    settings: Settings
    store: Store
    metrics: ServiceMetrics
    readers: Readers = field(default_factory=Readers)


def context_of(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


async def _context(request: Request) -> Context:
    # FastAPI would run a plain function in a thread.
    return context_of(request)


ContextDep = Annotated[Context, Depends(_context)]
