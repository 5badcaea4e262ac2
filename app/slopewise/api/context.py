"""What a running service holds, as routes receive it."""

import resource
from asyncio import Semaphore
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from slopewise.api.isolation import Lane
from slopewise.api.metrics import ServiceMetrics
from slopewise.api.traffic import TrafficRecorder
from slopewise.settings import Settings
from slopewise.store.handle import Store
from slopewise.store.traffic import Seen


@dataclass(frozen=True)
class Context:
    settings: Settings
    store: Store
    metrics: ServiceMetrics
    traffic: TrafficRecorder
    readers: Lane = field(default_factory=Lane)
    """For work on tables."""
    scorers: Lane = field(default_factory=Lane)
    """For work with models, which must not wait behind long uploads."""
    spooling: Semaphore = field(default_factory=lambda: Semaphore(_most_uploads()))
    """Held while a body is written to disk."""

    def count(self, model_id: str, seen: Seen) -> None:
        """Note rows that a model has answered."""
        self.metrics.count_warnings(seen.warnings)
        self.traffic.add(model_id, seen)


def _most_uploads() -> int:
    """Each holds up to three descriptors beside its socket. Most must be left for connections."""
    return min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 16, 128)


def context_of(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


async def _context(request: Request) -> Context:
    # FastAPI would run a plain function in a thread.
    return context_of(request)


ContextDep = Annotated[Context, Depends(_context)]
