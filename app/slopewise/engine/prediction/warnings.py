"""Where a row differs from the training rows in a way that its sender should know about."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from math import inf
from typing import Literal

import numpy as np

from slopewise.engine.data.table import Frame, Mask
from slopewise.engine.model import Input
from slopewise.engine.printout.notation import of_column
from slopewise.errors import Speller
from slopewise.wording import shown

Code = Literal["unseen_category", "missing_value", "out_of_range", "rare_value", "unseen_offset"]
Cell = float | str | None
"""A typed value: a number, a level, or None for missing."""
Gap = tuple[int, str, Literal["absent", "many_absent", "stray", "offset"], str | None]
"""A doubtful cell's row, column and reason, and then the near-miss key or the cell's text.

A row that lacks many inputs has one gap, whose text names the others.
"""

# Looking for a misspelling compares texts pair by pair. Past this many, only a difference of
# case, spacing or punctuation is recognised.
_MOST_COMPARISONS = 2_000
_RARE = "as only a few training rows were, so its effect is uncertain."


@dataclass(frozen=True)
class RowWarning:
    code: Code
    column: str
    message: str


class Watch:
    """Compares one input's values with those that training saw."""

    def __init__(self, column: Input, *, is_exposure: bool = False) -> None:
        self.name = column.name
        self._if_missing = "it counts as missing"
        if is_exposure:
            # A prediction is in proportion to any exposure from 0 up, whatever training saw.
            column = column.model_copy(update={"min": 0, "max": None, "had_missing": False})
            self._if_missing = "the prediction is a rate per unit of it"
        self._is_exposure = is_exposure
        self._column = column
        self._levels = frozenset(column.levels)
        self._lowest = -inf if column.min is None else column.min
        # Predicting the future is what a date is for, as far as validation has looked.
        ahead = (
            (inf if column.horizon is None else column.horizon) if column.type == "datetime" else 0
        )
        self._highest = inf if column.max is None else column.max + ahead
        self._rare = frozenset(column.levels[code] for code in column.rare_levels)

    def is_familiar(self, cell: Cell) -> bool:
        if isinstance(cell, str):
            return self._column.text or (cell in self._levels and cell not in self._rare)
        if cell is None:
            return self._column.had_missing and not self._column.rarely_missing
        return self._lowest <= cell <= self._highest or cell in self._column.codes

    def warnings(
        self, frame: Frame, gaps: Sequence[Gap], is_sparse: Mask, speller: Speller
    ) -> Iterator[tuple[int, RowWarning]]:
        """Rows and their warnings, given this column's gaps and the rows that lack many inputs."""
        yield from self._missing(frame, gaps, is_sparse)
        if self._column.text:
            return
        yield from (
            self._unseen(frame, speller) if self.name in frame.levels else self._outside(frame)
        )
        if self._rare:
            yield from self._rare_levels(frame)

    def _rare_levels(self, frame: Frame) -> Iterator[tuple[int, RowWarning]]:
        levels, codes = frame.levels[self.name], frame.values[self.name]
        rows = np.flatnonzero(np.array([*(level in self._rare for level in levels), False])[codes])
        warn = cache(lambda code: self._warn("rare_value", f"is {shown(levels[code])}, {_RARE}"))
        return zip(rows.tolist(), map(warn, codes[rows].tolist()), strict=True)

    def _missing(
        self, frame: Frame, gaps: Sequence[Gap], is_sparse: Mask
    ) -> Iterable[tuple[int, RowWarning]]:
        found: dict[int, RowWarning] = {}
        if not self._column.had_missing:
            blank = self._warn(
                "missing_value", "is missing, which it never was in the rows that were fitted."
            )
            if self._is_exposure:
                blank = self._warn("missing_value", f"is missing, so {self._if_missing}.")
            rows = np.flatnonzero(frame.is_missing(self.name) & ~is_sparse)
            found = dict.fromkeys(rows.tolist(), blank)
        elif self._column.rarely_missing:
            blank = self._warn("rare_value", f"is missing, {_RARE}")
            found = dict.fromkeys(np.flatnonzero(frame.is_missing(self.name)).tolist(), blank)
        if gaps:
            warn = cache(self._gap)
            found.update((row, warn(reason, text)) for row, _, reason, text in gaps)
        return found.items()

    def _gap(self, reason: str, text: str | None) -> RowWarning:
        if reason == "many_absent":
            return self._warn("missing_value", text or "")
        if reason == "offset":
            return self._warn(
                "unseen_offset",
                f"is {shown(text or '')}. Training's times came from several time zones, and none "
                "had this offset, so its hour may be wrong. Send the local time with its offset.",
            )
        problem, hint = "is absent", ""
        if reason == "stray":
            kind = (self._column.clock or self._column.type).replace("_", " ")
            problem = f"holds {shown(text or '')}, which is not a {kind}"
        elif text is not None:
            hint = f" If {shown(text)} was meant, rename it to {self.name!r}."
        return self._warn("missing_value", f"{problem}, so {self._if_missing}.{hint}")

    def _unseen(self, frame: Frame, speller: Speller) -> Iterator[tuple[int, RowWarning]]:
        levels, codes = frame.levels[self.name], frame.values[self.name]
        if self._levels.issuperset(levels):
            return
        # The code for missing, -1, indexes the last entry.
        is_unseen = np.array([*(level not in self._levels for level in levels), False])
        rows = np.flatnonzero(is_unseen[codes])
        warn = cache(partial(self._unseen_level, speller=speller))
        for row, code in zip(rows.tolist(), codes[rows].tolist(), strict=True):
            yield row, warn(levels[code])

    def _unseen_level(self, level: str, speller: Speller) -> RowWarning:
        likely = self._levels_by_outline.get(_outline(level))
        likely = likely or speller.nearest(level, self._column.levels)
        hint = "" if likely is None else f" Did you mean {shown(likely)}?"
        problem = f"is {shown(level)}, which training never saw"
        return self._warn("unseen_category", f"{problem}, so it has the average effect.{hint}")

    @cached_property
    def _levels_by_outline(self) -> dict[str, str]:
        return {_outline(level): level for level in self._column.levels}

    def _outside(self, frame: Frame) -> Iterator[tuple[int, RowWarning]]:
        values = frame.values[self.name]
        outside = np.flatnonzero((values < self._lowest) | (values > self._highest))
        if self._column.codes:
            outside = outside[~np.isin(values[outside], self._column.codes)]
        for row in outside.tolist():
            value = values[row]
            side, limit = (
                ("below the lowest", self._lowest)
                if value < self._lowest
                else ("above the highest", self._highest)
            )
            problem = f"is {self._show(value)}, {side} value in training, {self._show(limit)}."
            if value > self._highest and self._column.type == "datetime":
                problem = (
                    f"is {self._show(value)}, further ahead than validation looked. The model's "
                    f"score holds up to {self._show(limit)}; retrain on newer rows."
                )
            yield row, self._warn("out_of_range", problem)

    def _show(self, value: float) -> str:
        if self._column.type == "datetime" and abs(value) < 1e12:
            return str(np.datetime64(int(value), "s")).removesuffix("T00:00:00")
        if self._column.clock:
            return of_column(self._column).exact(value)
        return repr(float(value)).removesuffix(".0")

    def _warn(self, code: Code, problem: str) -> RowWarning:
        return RowWarning(code, self.name, f"{self.name!r} {problem}")


def find_warnings(
    watches: Iterable[Watch], frame: Frame, gaps: Iterable[Gap]
) -> dict[int, list[RowWarning]]:
    """Returns the warnings of each row that has any, in the order of the inputs."""
    by_column: defaultdict[str, list[Gap]] = defaultdict(list)
    is_sparse, speller = np.zeros(frame.rows, np.bool_), Speller(_MOST_COMPARISONS)
    for gap in gaps:
        if gap[2] == "many_absent":
            is_sparse[gap[0]] = True
        by_column[gap[1]].append(gap)
    found: defaultdict[int, list[RowWarning]] = defaultdict(list)
    for watch in watches:
        for row, warning in watch.warnings(frame, by_column[watch.name], is_sparse, speller):
            found[row].append(warning)
    return dict(found)


def _outline(text: str) -> str:
    """Returns the text without its case, spaces and punctuation."""
    return "".join(filter(str.isalnum, text.casefold())) or text
