"""Routes for whatever keeps the service running: health, readiness and metrics."""

from typing import Literal

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from slopewise.api.context import ContextDep
from slopewise.documents import Document

router = APIRouter(tags=["Operations"])


class Health(Document):
    status: Literal["ok"] = "ok"


@router.get("/health")
async def health() -> Health:
    """Answers once requests can be served. Needs no key."""
    return Health()


@router.get("/metrics", response_class=Response)
def metrics(context: ContextDep) -> Response:
    return Response(generate_latest(context.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
