"""Routes for whatever keeps the service running: health, readiness and metrics."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from slopewise.api.access import allows
from slopewise.api.context import ContextDep
from slopewise.documents import Document
from slopewise.store import jobs, workers

router = APIRouter(tags=["Operations"])


class Health(Document):
    status: Literal["ok"]


class Readiness(Document):
    status: Literal["ready", "no_workers"]
    """With `no_workers` every route still works, but jobs stay queued."""
    database: Literal["ok"]
    storage: Literal["ok"]
    workers: int
    """Training workers that are alive, on any machine."""
    queued_jobs: int
    running_jobs: int


class Access(Document):
    may_predict: bool
    may_write: bool
    """Whether it may upload, train, evaluate, promote and delete."""


@router.get("/health", summary="Check that the service is up")
async def get_health() -> Health:
    """Answers once requests can be served. It needs no key, and does not touch the database."""
    return Health(status="ok")


@router.get("/ready", summary="Check the database, the storage and the workers")
def get_readiness(context: ContextDep) -> Readiness:
    """Answers 503 while the database or the storage cannot be written to, or the disk is full.

    Loaded models predict all the same, so route traffic by `/health`, and raise alarms by this.
    """
    context.store.database.check_writable()
    alive, counts = len(workers.alive(context.store)), jobs.counts(context.store)
    context.store.check_storage()
    return Readiness(
        status="ready" if alive else "no_workers",
        database="ok",
        storage="ok",
        workers=alive,
        queued_jobs=counts["queued"],
        running_jobs=counts["running"],
    )


@router.get("/v1/access", summary="Check what a key may do")
async def get_access(request: Request, context: ContextDep) -> Access:
    """What the caller may do besides reading. A key that may not read is refused here too."""
    return Access(
        may_predict=allows(request, context.settings, "POST", "/v1/models/any/predict"),
        may_write=allows(request, context.settings, "POST", "/v1/jobs"),
    )


@router.get("/metrics", summary="Read the Prometheus metrics", response_class=PlainTextResponse)
def get_metrics(context: ContextDep) -> Response:
    """Requests and warnings are those of this `serve`. Jobs and workers are the whole service's."""
    return Response(generate_latest(context.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
