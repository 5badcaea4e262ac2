"""What a model has been asked lately: as a route, and as gauges for Prometheus."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Self

import numpy as np
from fastapi import Query
from fastapi.concurrency import run_in_threadpool
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from slopewise.api.context import Context, ContextDep
from slopewise.api.routing import api_router
from slopewise.api.traffic import this_hour
from slopewise.documents import Document
from slopewise.engine.inspection.drift import ColumnDrift, Drift, trace_drift
from slopewise.engine.prediction.histograms import Counts
from slopewise.errors import NotFoundError, UnavailableError
from slopewise.models import cache
from slopewise.models.loaded import LoadedModel
from slopewise.models.params import ViewerDep
from slopewise.models.viewing import Viewer
from slopewise.store import traffic
from slopewise.store.traffic import SECONDS_PER_HOUR

router = api_router("Models")

_MOST_MODELS_GAUGED = 50
_HOURS_GAUGED = 24
_MOST_COUNTS, _FEWEST_SPANS = 1_000_000, 8


class TrafficHour(Document):
    start: datetime
    rows: int
    warnings: int


class TrafficDrift(ColumnDrift):
    since: datetime | None
    """The hour from which it has moved. Null if it has no `drift` finding."""


class Traffic(Drift):
    """The rows that a model has scored, in every API process, at most ten seconds behind."""

    drift: tuple[TrafficDrift, ...]
    """Every input against the training rows, the furthest moved first."""
    model_id: str
    since: datetime
    """The start of the first hour that is covered."""
    rows: int
    warnings: dict[str, int]
    """How many were given, by code."""
    hours: tuple[TrafficHour, ...]
    """Those that had any rows, oldest first."""


@router.get("/models/{ref}/traffic", summary="Read live traffic and its drift")
async def get_traffic(
    context: ContextDep,
    viewer: ViewerDep,
    since: Annotated[
        datetime | None, Query(description="From the hour that holds this time, by default UTC.")
    ] = None,
    until: Annotated[
        datetime | None, Query(description="Up to this time's hour, and not it.")
    ] = None,
) -> Traffic:
    """Drift without labels. Only counts are kept, by the hour, and never the rows themselves."""
    model_id, kept = viewer.record.id, context.traffic.first_hour_kept
    first = kept if since is None else max(_hour_of(since), kept)
    # Another machine's clock may be ahead of this one's.
    last = this_hour() + 1 if until is None else _hour_of(until) - 1
    with suppress(UnavailableError):  # A full disk can still be read.
        await run_in_threadpool(context.traffic.save)
    history = await run_in_threadpool(_History.read, context, model_id, first, last)
    return Traffic(
        **dict(await viewer.call(_drift, history.spans)),
        model_id=model_id,
        since=_start_of(min(first, this_hour() + 1)),
        rows=history.rows,
        warnings=history.warnings,
        hours=history.hours,
    )


@dataclass
class _History:
    rows: int = 0
    warnings: Counter[str] = field(default_factory=Counter)
    hours: list[TrafficHour] = field(default_factory=list)
    spans: list[tuple[int, Counts]] = field(default_factory=list)
    """Each span's first hour, and its counts. A span is one hour unless memory is short."""

    @classmethod
    def read(cls, context: Context, model_id: str, first: int, last: int) -> Self:
        history = cls()
        for hour, seen in traffic.hours(context.store, model_id, first, last):
            history.rows += seen.rows
            history.warnings.update(seen.warnings)
            warnings = seen.warnings.total()
            history.hours.append(
                TrafficHour(start=_start_of(hour), rows=seen.rows, warnings=warnings)
            )
            if seen.cells.any():
                history._add_span(hour, seen.cells)
        return history

    def _add_span(self, hour: int, counts: Counts) -> None:
        """A wide model's months would not fit in memory, so its older spans merge in pairs."""
        spans = self.spans
        spans.append((hour, counts))
        if len(spans) > max(_MOST_COUNTS // len(counts), _FEWEST_SPANS):
            older = len(spans) // 4 * 2
            pairs = zip(spans[:older:2], spans[1:older:2], strict=True)
            spans[:older] = [(start, one + other) for (start, one), (_, other) in pairs]


def _drift(loaded: LoadedModel, spans: list[tuple[int, Counts]]) -> Drift:
    counts = np.array([cells for _, cells in spans], np.int64)
    found, starts = trace_drift(loaded.predictor.histograms, counts)
    since = {name: _start_of(spans[span][0]) for name, span in starts.items()}
    dated = [TrafficDrift(**dict(each), since=since.get(each.column)) for each in found.drift]
    return found.model_copy(update={"drift": tuple(dated)})


def _hour_of(moment: datetime) -> int:
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() // SECONDS_PER_HOUR)


def _start_of(hour: int) -> datetime:
    return datetime.fromtimestamp(hour * SECONDS_PER_HOUR, UTC)


class TrafficCollector:
    """The last day of the busiest models, by id. A large one is left out unless it is loaded."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._measured: dict[tuple[str, int, int], Drift] = {}
        """From the last scrape, so that an idle model is not loaded again for each."""

    def collect(self) -> list[Metric]:
        try:
            self._measured = dict(self._measure())
        except UnavailableError:
            return []
        rows, drifted, largest, score = gauges = [
            GaugeMetricFamily(f"slopewise_traffic_{name}", text, labels=["model_id"])
            for name, text in [
                ("rows", "Rows scored in the last day."),
                ("drifted_columns", "Inputs with a drift finding over the last day."),
                ("largest_psi", "The PSI of the input that moved most over the last day."),
                ("score_psi", "The PSI of the score over the last day."),
            ]
        ]
        for (model_id, _, count), found in self._measured.items():
            rows.add_metric([model_id], count)
            drifted.add_metric([model_id], sum(len(each.columns) for each in found.findings))
            largest.add_metric([model_id], found.drift[0].psi if found.drift else 0)
            if found.score_psi is not None:
                score.add_metric([model_id], found.score_psi)
        return [*gauges]

    def _measure(self) -> Iterator[tuple[tuple[str, int, int], Drift]]:
        context, now = self._context, this_hour()
        first = now - _HOURS_GAUGED + 1
        for model_id, rows in traffic.busiest(context.store, first, _MOST_MODELS_GAUGED).items():
            with suppress(NotFoundError):  # Deleted just now.
                if (found := self._measured.get(key := (model_id, now, rows))) is None:
                    viewer = Viewer.of(context, model_id)
                    # Loading it would stall predictions, and push out the models that they need.
                    if viewer.is_large and cache.held(context, model_id) is None:
                        continue
                    spans = _History.read(context, model_id, first, now + 1).spans
                    found = _drift(cache.load(context, model_id, viewer.document), spans)
                yield key, found.model_copy(update={"drift": found.drift[:1]})
