"""Prometheus metrics. Every label comes from a fixed set, never from a user's text."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.utils import floatToGoString

from slopewise.errors import UnavailableError
from slopewise.store import jobs, workers
from slopewise.store.handle import Store

_METHODS = frozenset(HTTPMethod)
_REQUEST_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30, 120)


class ServiceMetrics:
    """Requests and warnings are counted here. The rest is read when Prometheus asks."""

    def __init__(self, store: Store) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(_QueueCollector(store))
        own: CollectorRegistry | None = None
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            # Every API process counts into a file there, and whichever is asked adds them up.
            MultiProcessCollector(self.registry)  # type: ignore[no-untyped-call]
        else:
            own = self.registry
            ProcessCollector(registry=own)
        # Finding a series by its labels costs more than adding to it does.
        self._series: dict[tuple[str, str, int], tuple[Counter, Histogram]] = {}
        self._requests = Counter(
            "slopewise_requests",
            "Requests answered.",
            ["method", "route", "status"],
            registry=own,
        )
        self._request_seconds = Histogram(
            "slopewise_request_duration_seconds",
            "Time from a request's arrival to the end of its response.",
            ["method", "route"],
            buckets=_REQUEST_SECONDS,
            registry=own,
        )
        self._warnings = Counter(
            "slopewise_prediction_warnings",
            "Warnings attached to predictions.",
            ["code"],
            registry=own,
        )

    def observe_request(self, method: str, route: str, status: int, seconds: float) -> None:
        key = (method if method in _METHODS else "other", route, status)
        if key not in self._series:
            self._series[key] = self._requests.labels(*key), self._request_seconds.labels(*key[:2])
        count, duration = self._series[key]
        count.inc()
        duration.observe(seconds)

    def count_warnings(self, counts: Mapping[str, int]) -> None:
        for code, count in counts.items():
            self._warnings.labels(code).inc(count)


@dataclass(frozen=True)
class _QueueCollector:
    """Jobs run in other processes, so their figures come from the database."""

    store: Store

    def collect(self) -> list[Metric]:
        try:
            found = list(self._read())
        except UnavailableError:
            found = []
        is_up = GaugeMetricFamily("slopewise_database_up", "1 if it answers.", bool(found))
        return [is_up, *found]

    def _read(self) -> Iterator[Metric]:
        counts = jobs.counts(self.store)
        yield GaugeMetricFamily("slopewise_queue_depth", "Jobs waiting.", counts["queued"])
        yield GaugeMetricFamily(
            "slopewise_workers", "Workers alive.", len(workers.alive(self.store))
        )
        by_status = GaugeMetricFamily("slopewise_jobs", "Jobs on record.", labels=["status"])
        for status, count in counts.items():
            by_status.add_metric([status], count)
        yield by_status
        durations = HistogramMetricFamily(
            "slopewise_job_duration_seconds",
            "Time from a job's start to its end.",
            labels=["status"],
        )
        found = jobs.durations(self.store)
        for ending in jobs.FINISHED:
            alike = [group for group in found if group.status == ending]
            buckets = [
                (floatToGoString(bound), sum(g.jobs for g in alike if g.at_most_seconds <= bound))  # type: ignore[no-untyped-call]
                for bound in jobs.DURATION_BOUNDS
            ]
            durations.add_metric([ending], buckets, sum(group.seconds for group in alike))
        yield durations
