"""Profiles, built block by block in bounded memory."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from slopewise.engine.data.table import MISSING_CODE, Floats, Mask
from slopewise.tables.codes import find_codes
from slopewise.tables.columns import Typed, stacked
from slopewise.tables.info import Histogram, LevelCount, Profile
from slopewise.tables.schema import Rule

Hashes = NDArray[np.uint64]

_NO_HASHES: Hashes = np.empty(0, np.uint64)
_BINS = 20
_FEW_COLUMNS = _FIRST_ROWS = 20
_TOP_LEVELS = 10
_COUNTED_LEVELS = 1_000
_SHOWN_CHARACTERS = 100
_EXACT_COUNTS = 1_024
_HASHES_IN_ALL = 3_000_000
_STEPS = np.linspace(0, 1, _BINS + 1)
_FRACTION_BITS = 1074  # Every float is a whole multiple of 2 ** -1074.


class DistinctCount:
    """Counts different values exactly up to `room`, and then from the smallest of their hashes."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._parts: list[Hashes] = [_NO_HASHES]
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
        hashes = np.concatenate(self._parts)
        hashes.sort()
        distinct = np.concatenate([hashes[:1], hashes[1:][hashes[1:] != hashes[:-1]]])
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
        self.levels: Counter[str] = Counter()
        self.lowest, self.highest = math.inf, -math.inf
        self._room = min(max(_HASHES_IN_ALL // columns, _EXACT_COUNTS), 200_000)
        self._distinct = DistinctCount(
            self._room if rule.type == "category" else max(self._room // 8, _EXACT_COUNTS)
        )
        self._total = 0
        self._whole = True
        self._kept: list[Floats] = []
        self._stride = 1

    def add_levels(self, codes: NDArray[np.int32], levels: pl.Series) -> None:
        counts = np.bincount(codes - MISSING_CODE, minlength=len(levels) + 1)[1:]
        self.present += int(counts.sum())
        self._distinct.add(levels.hash().to_numpy(), repeats=bool((counts > 1).any()))
        if len(levels) > _COUNTED_LEVELS:
            commonest = np.argpartition(-counts, _TOP_LEVELS * 10)[: _TOP_LEVELS * 10]
            levels, counts = levels.gather(commonest), counts[commonest]
        self.levels.update(dict(zip(levels.to_list(), counts.tolist(), strict=True)))
        if len(self.levels) > 2 * _COUNTED_LEVELS:
            self.levels = Counter(dict(self.levels.most_common(_COUNTED_LEVELS)))

    def add_numbers(
        self, values: Floats, low: float, high: float, total: int, whole: bool, hashes: Hashes
    ) -> None:
        """A block's values, none missing, with what `add_block` has worked out about them."""
        self.present += len(values)
        self.lowest, self.highest = min(self.lowest, low), max(self.highest, high)
        self._whole = self._whole and whole
        self._distinct.add(hashes, repeats=len(hashes) < len(values))
        self._total += total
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
        shape: dict[str, Any] = {}
        if self._kept:
            low, high = self.lowest, self.highest
            shape = {
                "min": low,
                "max": high,
                "mean": min(max(self._total / (self.present << _FRACTION_BITS), low), high),
                "whole": self._whole,
                "histogram": self._histogram(low, high),
                "codes": tuple(self.codes) if with_codes else (),
                "time_of_day": self.rule.clock == "time_of_day",
                "duration": self.rule.clock not in (None, "time_of_day"),
            }
        elif self.levels:
            shape["top"] = tuple(
                LevelCount(value=level[:_SHOWN_CHARACTERS], count=count)
                for level, count in self.levels.most_common(_TOP_LEVELS)
            )
        return Profile(
            name=self.rule.name,
            type=self.rule.type,
            missing=self.rows - self.present,
            distinct=self._distinct.result(self.present),
            **shape,
        )

    def _histogram(self, low: float, high: float) -> Histogram:
        if self._whole and high - low < _BINS:
            edges = low - 0.5 + np.arange(high - low + 2)
        else:
            steps = _STEPS if low < high else _STEPS[::_BINS]
            edges = np.minimum(np.maximum(low * (1 - steps) + high * steps, low), high)
            edges.sort()
        kept = self._ordered
        below = kept.searchsorted(edges)
        below[0], below[-1] = 0, len(kept)
        if not self.is_exact:
            below = np.rint(below * (self.present / len(kept))).astype(np.intp)
        return Histogram(edges=edges.tolist(), counts=(below[1:] - below[:-1]).tolist())


def add_block(summaries: Sequence[Summary], group: Sequence[Typed]) -> None:
    """Add each typed column to its summary. Short columns of numbers are measured together."""
    numeric = []
    for position, (summary, typed) in enumerate(zip(summaries, group, strict=True)):
        summary.rows += len(typed.values)
        if typed.levels is None:
            numeric.append(position)
        else:
            summary.add_levels(typed.values, typed.levels)
    for stack in stacked(numeric, len(group[0].values)):
        columns = [group[position].values for position in stack]
        values = np.array(columns) if columns[1:] else columns[0][None]
        _add_numbers([summaries[position] for position in stack], values)


def _add_numbers(summaries: Sequence[Summary], values: Floats) -> None:
    """`values` has the shape (columns, rows), with NaN for missing."""
    lows, highs, filled = values.min(axis=1), values.max(axis=1), values
    has_gaps = np.isnan(lows)
    if has_gaps.any():
        lows, highs = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        filled = np.where(np.isnan(values), 0, values)
    wholes = _are_whole(filled[:, :_FIRST_ROWS])
    if wholes.any():
        wholes = _are_whole(filled)
    # In a long column, whole numbers in a narrow range are quicker to count than to hash.
    is_long = len(values) < _FEW_COLUMNS
    are_counted = wholes & (highs < lows + values.shape[1] / 2) & is_long
    hashes = values.view(np.uint64) if are_counted.all() else _hashes(values)
    facts = zip(lows.tolist(), highs.tolist(), _sums(filled), wholes.tolist(), strict=True)
    for i, (low, high, total, whole) in enumerate(facts):
        if math.isnan(low):
            continue
        present = ~np.isnan(values[i]) if has_gaps[i] else slice(None)
        column = values[i][present]
        if are_counted[i]:
            own = _hashes(np.flatnonzero(np.bincount((column - low).astype(np.intp))) + low)
        else:
            own = hashes[i][present]
        summaries[i].add_numbers(column, low, high, total, whole, own)


def _are_whole(values: Floats) -> Mask:
    return np.asarray((values == np.floor(values)).all(axis=1))


def _sums(values: Floats) -> list[int]:
    """Each row's, in units of the smallest float, so that blocks add up exactly.

    A sum that overflows is scaled by a power of two.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        totals = values.sum(axis=1).tolist()
    return [
        _in_units(total) if math.isfinite(total) else _sums(values[[row]] / 2.0**64)[0] << 64
        for row, total in enumerate(totals)
    ]


def _in_units(number: float) -> int:
    numerator, power_of_two = number.as_integer_ratio()
    return numerator << (_FRACTION_BITS + 1 - power_of_two.bit_length())


def _hashes(values: Floats) -> Hashes:
    """A one-to-one mix of the values' bits. Adding zero makes -0.0 and 0.0 one value."""
    bits = (values + 0.0).view(np.uint64)
    for multiplier in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        bits ^= bits >> np.uint64(33)
        bits *= np.uint64(multiplier)
    return bits
