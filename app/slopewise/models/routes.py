"""Every route under /v1/models and /v1/aliases."""

from fastapi import APIRouter

from slopewise.models import alias_routes, catalog_routes, insight_routes, predict_routes

router = APIRouter()
# Routes are tried in order, so the busiest comes first.
for part in (predict_routes, catalog_routes, insight_routes, alias_routes):
    router.include_router(part.router)
