"""Counts of live traffic, added up in memory and saved by a thread of their own.

A prediction waits only for an addition. During an outage the counts wait, up to a bound.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import structlog

from slopewise.errors import UnavailableError
from slopewise.store import traffic
from slopewise.store.handle import Store
from slopewise.store.traffic import SECONDS_PER_HOUR, Key, Seen

log = structlog.get_logger()

_SAVE_SECONDS = 3
_MOST_WAITING = 1_000
"""Hours of one model each."""


def this_hour() -> int:
    return int(time.time() // SECONDS_PER_HOUR)


@dataclass
class _Waiting:
    """Single rows are counted apart, where numpy's cost per call would be most of the work."""

    seen: Seen = field(default_factory=Seen)
    positions: Counter[int] = field(default_factory=Counter)
    size: int = 0

    def total(self) -> Seen:
        cells = np.zeros(self.size, np.int64)
        cells[list(self.positions)] = list(self.positions.values())
        self.seen.add(Seen(cells=cells))
        return self.seen


class TrafficRecorder:
    def __init__(self, store: Store, retention_days: int) -> None:
        self._store, self._hours_kept = store, 24 * retention_days
        self._waiting: dict[Key, _Waiting] = {}
        self._lock, self._saving = threading.Lock(), threading.Lock()
        self._expired_before = 0

    @property
    def first_hour_kept(self) -> int:
        return this_hour() - self._hours_kept + 1

    def add(self, model_id: str, seen: Seen) -> None:
        with self._lock:
            self._entry((model_id, this_hour())).seen.add(seen)

    def add_few(self, model_id: str, rows: int, positions: Sequence[int], size: int) -> None:
        """Rows with no warnings, which are in these of the model's `size` cells."""
        with self._lock:
            entry = self._entry((model_id, this_hour()))
            entry.seen.rows += rows
            entry.positions.update(positions)
            entry.size = size

    def save(self) -> None:
        with self._saving:
            with self._lock:
                taken, self._waiting = self._waiting, {}
            if not (counts := {key: entry.total() for key, entry in taken.items()}):
                return
            try:
                traffic.add(self._store, counts)
            except UnavailableError:
                with self._lock:
                    for key, seen in counts.items():
                        self._entry(key).seen.add(seen)
                raise

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Saves every few seconds, and once more at the end if the database is quick about it."""
        ended = threading.Event()
        thread = threading.Thread(target=self._run, args=[ended], name="traffic", daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join(_SAVE_SECONDS)

    def _entry(self, key: Key) -> _Waiting:
        """What cannot be kept goes to an entry that nothing holds."""
        if (entry := self._waiting.get(key)) is None:
            entry = _Waiting()
            if self._hours_kept and len(self._waiting) < _MOST_WAITING:
                self._waiting[key] = entry
        return entry

    def _run(self, ended: threading.Event) -> None:
        is_last = False
        while not is_last:
            is_last = ended.wait(_SAVE_SECONDS)
            try:
                self.save()
                if (first := self.first_hour_kept) > self._expired_before:
                    traffic.expire(self._store, first)
                    self._expired_before = first
            except UnavailableError:
                continue
            except Exception:
                log.exception("traffic could not be saved")
