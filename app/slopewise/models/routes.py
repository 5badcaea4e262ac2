"""Every route under /v1/models and /v1/aliases."""

from fastapi import APIRouter

from slopewise.models import (
    alias_routes,
    catalog_routes,
    insight_routes,
    predict_routes,
    traffic_routes,
)

_PARTS = (predict_routes, catalog_routes, insight_routes, traffic_routes, alias_routes)
router = APIRouter(routes=[route for part in _PARTS for route in part.router.routes])
