"""What a running service holds, as routes receive it."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from slopewise.api.metrics import ServiceMetrics
from slopewise.settings import Settings


@dataclass(frozen=True)
class Context:
    settings: Settings
    metrics: ServiceMetrics


def context_of(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


async def _context(request: Request) -> Context:
    # FastAPI would run a plain function in a thread.
    return context_of(request)


ContextDep = Annotated[Context, Depends(_context)]
