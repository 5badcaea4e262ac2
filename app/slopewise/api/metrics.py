"""Prometheus metrics. Every label comes from a fixed set, never from a user's text."""

from collections.abc import Mapping
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

_METHODS = frozenset(HTTPMethod)
_REQUEST_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30, 120)


class ServiceMetrics:
    """What this API process has seen since it started."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._requests = Counter(
            "slopewise_requests",
            "Requests answered.",
            ["method", "route", "status"],
            registry=self.registry,
        )
        self._request_seconds = Histogram(
            "slopewise_request_duration_seconds",
            "Time from a request's arrival to the end of its response.",
            ["method", "route"],
            buckets=_REQUEST_SECONDS,
            registry=self.registry,
        )
        self._warnings = Counter(
            "slopewise_prediction_warnings",
            "Warnings attached to predictions.",
            ["code"],
            registry=self.registry,
        )

    def observe_request(self, method: str, route: str, status: int, seconds: float) -> None:
        method = method if method in _METHODS else "other"
        self._requests.labels(method, route, status).inc()
        self._request_seconds.labels(method, route).observe(seconds)

    def count_warnings(self, counts: Mapping[str, int]) -> None:
        for code, count in counts.items():
            self._warnings.labels(code).inc(count)
