"""Profiles, built block by block in bounded memory."""

import math
from collections import Counter
from fractions import Fraction
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slopewise.engine.data.table import MISSING_CODE, Floats
from slopewise.tables.codes import find_codes
from slopewise.tables.columns import Typed
from slopewise.tables.info import Histogram, LevelCount, Profile
from slopewise.tables.schema import Rule

Hashes = NDArray[np.uint64]

_BINS = 20
_TOP_LEVELS = 10
_COUNTED_LEVELS = 1_000
_SHOWN_CHARACTERS = 100
_EXACT_COUNTS = 1_024
_HASHES_IN_ALL = 3_000_000


class DistinctCount:
    """Counts different values exactly up to `room`, and then from the smallest of their hashes."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._parts: list[Hashes] = [np.empty(0, np.uint64)]
        self._held = 0
        self._ceiling: np.uint64 | None = None
        self._repeats = False

    def add(self, hashes: Hashes, repeats: bool = False) -> None:
        """`repeats` says that the caller has already left out some repeated values."""
        self._repeats |= repeats
        if self._ceiling is not None:
            hashes = hashes[hashes <= self._ceiling]
        self._parts.append(hashes)
        self._held += len(hashes)
        if self._held > 2 * self._room and len(self._parts) > 2:
            self._merge(trim=True)

    def result(self, present: int) -> int:
        """`present` itself only if no value was seen twice, so that a key can be recognised."""
        kept = self._merge(trim=False)
        if self._ceiling is None:
            return kept
        estimate = round(kept * 2.0**64 / float(self._ceiling))
        is_key = not self._repeats and estimate > present * (1 - 4 / math.sqrt(kept))
        return present if is_key else min(estimate, present - 1)

    def _merge(self, trim: bool) -> int:
        hashes = np.sort(np.concatenate(self._parts))
        distinct = hashes[np.append(True, hashes[1:] != hashes[:-1])] if len(hashes) else hashes
        self._repeats |= len(distinct) < len(hashes)
        if trim and len(distinct) > self._room:
            distinct = distinct[: self._room].copy()
            self._ceiling = distinct[-1]
        self._parts, self._held = [distinct], len(distinct)
        return len(distinct)


class Summary:
    """One column's running profile. `columns` is the table's width: all share one budget."""

    def __init__(self, rule: Rule, columns: int) -> None:
        self.rule = rule
        self.rows = self.present = 0
        self.levels = Counter[str]()
        self.lowest, self.highest = math.inf, -math.inf
        self._room = min(max(_HASHES_IN_ALL // columns, _EXACT_COUNTS), 200_000)
        self._distinct = DistinctCount(
            self._room if rule.type == "category" else max(self._room // 8, _EXACT_COUNTS)
        )
        self._total = Fraction()
        self._whole = True
        self._kept: list[Floats] = []
        self._stride = 1

    def add(self, typed: Typed) -> None:
        if typed.levels is None:
            self._add_numbers(typed.values)
        else:
            self._add_levels(typed.values, typed.levels)
        self.rows += len(typed.values)

    def _add_levels(self, codes: NDArray[np.int32], levels: pl.Series) -> None:
        counts = np.bincount(codes - MISSING_CODE, minlength=len(levels) + 1)[1:]
        self.present += int(counts.sum())
        self._distinct.add(levels.hash().to_numpy(), repeats=bool((counts > 1).any()))
        if len(levels) > _COUNTED_LEVELS:
            commonest = np.argpartition(-counts, _TOP_LEVELS * 10)[: _TOP_LEVELS * 10]
            levels, counts = levels.gather(commonest), counts[commonest]
        self.levels.update(dict(zip(levels.to_list(), counts.tolist(), strict=True)))
        if len(self.levels) > 2 * _COUNTED_LEVELS:
            self.levels = Counter(dict(self.levels.most_common(_COUNTED_LEVELS)))

    def _add_numbers(self, column: Floats) -> None:
        values, low = column, column.min()
        if np.isnan(low):
            values = column[~np.isnan(column)]
            low = values.min(initial=np.inf)
        if not len(values):
            return
        high = values.max()
        self.present += len(values)
        self.lowest, self.highest = min(self.lowest, float(low)), max(self.highest, float(high))
        self._whole = self._whole and bool((values == np.floor(values)).all())
        different = values
        if self._whole and high < low + len(values) / 2:
            different = np.flatnonzero(np.bincount((values - low).astype(np.intp))) + low
        self._distinct.add(_hashes(different), repeats=len(different) < len(values))
        self._total += _sum(values)
        self._kept.append(values[:: self._stride].copy())
        while len(self._kept) > 1 and sum(map(len, self._kept)) > self._room:
            self._kept, self._stride = [np.concatenate(self._kept)[::3].copy()], self._stride * 3

    @cached_property
    def _ordered(self) -> Floats:
        """The values that were kept, once all have been added."""
        return np.sort(np.concatenate(self._kept))

    @cached_property
    def codes(self) -> dict[float, int]:
        """Each code's rows, which are estimates unless `is_exact`."""
        if self.rule.type != "number" or self.rule.clock or not self._kept:
            return {}
        kept, low, high = self._ordered, self.lowest, self.highest
        if low < kept[0] or high > kept[-1]:
            kept = np.concatenate(
                [[low] if low < kept[0] else [], kept, [high] if high > kept[-1] else []]
            )
        return {code: round(n * self.present / len(kept)) for code, n in find_codes(kept).items()}

    @property
    def is_exact(self) -> bool:
        return self._stride == 1

    def profile(self, with_codes: bool) -> Profile:
        profile = Profile(
            name=self.rule.name,
            type=self.rule.type,
            missing=self.rows - self.present,
            distinct=self._distinct.result(self.present),
            top=tuple(
                LevelCount(value=level[:_SHOWN_CHARACTERS], count=count)
                for level, count in self.levels.most_common(_TOP_LEVELS)
            ),
        )
        if not self._kept:
            return profile
        low, high = self.lowest, self.highest
        mean = min(max(float(self._total / self.present), low), high)
        extent = {"min": low, "max": high, "mean": mean, "whole": self._whole}
        shape = {
            "histogram": self._histogram(low, high),
            "codes": tuple(self.codes) if with_codes else (),
            "time_of_day": self.rule.clock == "time_of_day",
        }
        return profile.model_copy(update=extent | shape)

    def _histogram(self, low: float, high: float) -> Histogram:
        if self._whole and high - low < _BINS:
            edges = low - 0.5 + np.arange(high - low + 2)
        else:
            steps = np.linspace(0, 1, _BINS + 1 if low < high else 2)
            edges = np.sort(np.clip(low * (1 - steps) + high * steps, low, high))
        kept = self._ordered
        below = np.concatenate([[0], np.searchsorted(kept, edges[1:-1]), [len(kept)]])
        counts = np.diff(np.round(below * (self.present / len(kept))).astype(int))
        return Histogram(edges=tuple(edges.tolist()), counts=tuple(counts.tolist()))


def _sum(values: Floats) -> Fraction:
    """Blocks add up exactly. One whose own sum overflows is scaled by a power of two."""
    with np.errstate(over="ignore", invalid="ignore"):
        total = float(values.sum())
    return Fraction(total) if math.isfinite(total) else _sum(values / 2.0**64) * 2**64


def _hashes(values: Floats) -> Hashes:
    """A one-to-one mix of the values' bits. Adding zero makes -0.0 and 0.0 one value."""
    bits = (values + 0.0).view(np.uint64)
    for multiplier in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        bits ^= bits >> np.uint64(33)
        bits *= np.uint64(multiplier)
    return bits
