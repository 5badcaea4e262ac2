"""Counts of the rows that each model scored, by the hour. Every API process adds to the same."""

import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from slopewise.store.columns import upsert
from slopewise.store.handle import Store
from slopewise.store.schema import models, traffic

SECONDS_PER_HOUR = 3_600
Key = tuple[str, int]
"""A model's id, and the hours since 1970."""


@dataclass
class Seen:
    """Some rows, as counts. No value that a caller sent is in it."""

    rows: int = 0
    warnings: Counter[str] = field(default_factory=Counter)
    cells: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    """As the model's Histograms lays them out. Empty until something is counted."""
    unsent: Counter[str] = field(default_factory=Counter)
    """For each input that the model does not use, the rows that came without it."""

    def add(self, other: "Seen") -> None:
        self.rows += other.rows
        self.warnings.update(other.warnings)
        self.unsent.update(other.unsent)
        if len(other.cells):
            self.cells = self.cells + other.cells if len(self.cells) else other.cells


_SEEN = traffic.c.rows, traffic.c.warnings, traffic.c.cells, traffic.c.unsent


def add(store: Store, counts: Mapping[Key, Seen]) -> None:
    """All or nothing. Those of a model that has been deleted are dropped."""
    with store.database.write() as db:
        # Every process locks rows in the same order.
        for (model_id, hour), seen in sorted(counts.items()):
            model = sa.select(models.c.id).filter_by(id=model_id).with_for_update(read=True)
            if db.scalar(model) is None:
                continue
            key = {"model_id": model_id, "hour": hour}
            db.execute(upsert(db, traffic).on_conflict_do_nothing(), key | _stored(Seen()))
            total = _seen(*db.execute(sa.select(*_SEEN).filter_by(**key).with_for_update()).one())
            total.add(seen)
            db.execute(traffic.update().filter_by(**key).values(_stored(total)))


def hours(store: Store, model_id: str, first: int, last: int) -> Iterator[tuple[int, Seen]]:
    """Oldest first, and a few at a time: a wide model's months would not fit in memory."""
    query = sa.select(traffic.c.hour, *_SEEN).filter_by(model_id=model_id)
    query = query.where(traffic.c.hour.between(first, last)).order_by(traffic.c.hour)
    with store.database.read() as db:
        for hour, *seen in db.execute(query.execution_options(yield_per=100)):
            yield hour, _seen(*seen)


def unsent_shares(store: Store, model_id: str, hours: int) -> dict[str, float]:
    """The share of rows that came without each unused input, in the hours up to its latest call."""
    latest = sa.select(sa.func.max(traffic.c.hour)).filter_by(model_id=model_id).scalar_subquery()
    query = sa.select(traffic.c.rows, traffic.c.unsent).filter_by(model_id=model_id)
    total = Seen()
    with store.database.read() as db:
        for rows, unsent in db.execute(query.where(traffic.c.hour > latest - hours)):
            total.add(Seen(rows, unsent=Counter(unsent)))
    return {name: count / max(total.rows, 1) for name, count in total.unsent.items()}


def busiest(store: Store, first: int, most: int) -> dict[str, int]:
    """Rows since that hour, by model."""
    rows = sa.func.sum(traffic.c.rows)
    query = sa.select(traffic.c.model_id, rows).where(traffic.c.hour >= first)
    with store.database.read() as db:
        found = db.execute(query.group_by(traffic.c.model_id).order_by(rows.desc()).limit(most))
        return {model_id: int(count) for model_id, count in found}


def expire(store: Store, first_kept: int) -> None:
    with store.database.write() as db:
        db.execute(traffic.delete().where(traffic.c.hour < first_kept))


def _stored(seen: Seen) -> dict[str, object]:
    cells = zlib.compress(seen.cells.astype("<i8").tobytes(), level=1)
    return {
        "rows": seen.rows,
        "warnings": dict(seen.warnings),
        "cells": cells,
        "unsent": dict(seen.unsent),
    }


def _seen(rows: int, warnings: dict[str, int], cells: bytes, unsent: dict[str, int] | None) -> Seen:
    counts = np.frombuffer(zlib.decompress(cells), "<i8")
    return Seen(rows, Counter(warnings), counts, Counter(unsent))
