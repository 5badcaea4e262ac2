"""The two ways to work out the figures of an answer, which agree to the last bit.

Arrays suit any rows. Plain Python is quicker for a few, since each call to numpy costs as much as
scoring several terms does.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import isfinite
from typing import NamedTuple

import numpy as np

from slopewise.engine.data.table import MISSING_CODE, Codes, Floats, Frame, Row
from slopewise.engine.model import Model
from slopewise.engine.prediction.answers import Answers
from slopewise.engine.prediction.histograms import Histograms
from slopewise.engine.prediction.intervals import Intervals
from slopewise.engine.prediction.one_row import RowScorer
from slopewise.engine.prediction.reasons import cell_of
from slopewise.engine.prediction.warnings import Cell
from slopewise.engine.prediction.words import WordEffect, word_effects
from slopewise.errors import InvalidInputError


class Parts(NamedTuple):
    """What is prepared once for a model."""

    model: Model
    scorer: RowScorer
    intervals: Intervals
    histograms: Histograms


class ScoringPath(ABC):
    """Some rows, and their figures."""

    @abstractmethod
    def scores(self) -> Floats:
        """Returns raw scores, rows × outputs."""

    @abstractmethod
    def limits(self, scores: Floats, predicted: Floats, coverage: float) -> Floats:
        """Returns each row's lower and upper limit: rows × 2."""

    @abstractmethod
    def effects(self) -> Floats:
        """Returns what each effect adds to the scores: effects × rows × outputs."""

    @abstractmethod
    def words(self) -> list[list[WordEffect]] | None:
        """Returns what each word adds, if the model reads text."""

    @abstractmethod
    def cell(self, row: int, name: str) -> Cell: ...

    @abstractmethod
    def count(self, answers: Answers, scores: Floats) -> None:
        """Notes in `answers` which cells of the model's histograms the rows are in."""

    @abstractmethod
    def finite(self, figures: Floats) -> Floats:
        """Returns the figures, whose first axis is the rows. Raises if a row has overflowed."""


class ArrayPath(ScoringPath):
    def __init__(self, parts: Parts, frame: Frame, first_row: int = 1) -> None:
        self._parts, self._model = parts, parts.model
        self._frame, self._first_row = frame, first_row

    def scores(self) -> Floats:
        return self._model.scores(self._frame)

    def limits(self, scores: Floats, predicted: Floats, coverage: float) -> Floats:
        return self._parts.intervals.limits(self._frame, scores, predicted, coverage)

    def effects(self) -> Floats:
        return self._model.decomposition.contributions(self._frame, len(self._model.base))

    def words(self) -> list[list[WordEffect]] | None:
        return word_effects(self._model, self._frame)

    def cell(self, row: int, name: str) -> Cell:
        return cell_of(self._frame, row, name)

    def count(self, answers: Answers, scores: Floats) -> None:
        answers.counts = self._parts.histograms.count(self._frame, scores)

    def finite(self, figures: Floats) -> Floats:
        if np.isfinite(figures).all():
            return figures
        row = int(np.argwhere(~np.isfinite(figures))[0, 0])
        detail = f"Row {self._first_row + row} gives a result too large to represent."
        blame = _blame(self._model, self._frame.take(slice(row, row + 1)))
        raise InvalidInputError("value_too_large", detail + blame)


class PlainPath(ScoringPath):
    """Only for rows that `Predictor.is_familiar` accepts."""

    def __init__(self, parts: Parts, rows: Sequence[Row]) -> None:
        self._parts, self._rows = parts, rows
        self._weighted = list(map(parts.scorer.weighted, rows))
        self._subjects = parts.scorer.subjects(rows)

    def scores(self) -> Floats:
        return self._parts.scorer.scores(self._weighted, self._subjects)

    def limits(self, scores: Floats, predicted: Floats, coverage: float) -> Floats:
        return self._parts.intervals.limits_of_few(self._rows, scores, predicted, coverage)

    def effects(self) -> Floats:
        plain = self._parts.scorer.contributions(self._weighted)
        return self._parts.model.decomposition.share(plain, self._subjects)

    def words(self) -> None:
        return None

    def cell(self, row: int, name: str) -> Cell:
        cell: Cell = self._rows[row][name]
        return cell

    def count(self, answers: Answers, scores: Floats) -> None:
        positions: list[int] = []
        for row, figures in zip(self._rows, scores.tolist(), strict=True):
            positions += self._parts.histograms.positions(row, figures)
        answers.positions = positions

    def finite(self, figures: Floats) -> Floats:
        if isfinite(sum(figures.ravel().tolist())):
            return figures
        return ArrayPath(self._parts, as_frame(self._parts.model, self._rows)).finite(figures)


def as_frame(model: Model, rows: Sequence[Row]) -> Frame:
    """Returns typed rows by column, with the levels that occur in them."""
    values: dict[str, Floats | Codes] = {}
    levels = {}
    for column in model.used_inputs:
        cells = [row[column.name] for row in rows]
        if not column.is_discrete:
            values[column.name] = np.array(cells, np.float64)
        else:
            levels[column.name] = seen = tuple(dict.fromkeys(x for x in cells if x is not None))
            codes = [MISSING_CODE if cell is None else seen.index(cell) for cell in cells]
            values[column.name] = np.array(codes, np.int32)
    return Frame(len(rows), values, levels)


def _blame(model: Model, row: Frame) -> str:
    """Returns a sentence that names the numbers behind one row's largest term."""
    if not model.groups:
        return ""
    sizes = [np.abs(group.contribution(row)).max() for group in model.groups]
    columns = model.groups[int(np.argmax(sizes))].columns
    cells = [f"{name!r} ({row.values[name][0]:g})" for name in columns if name not in row.levels]
    return f" Send a value nearer the training range for {' or '.join(cells)}." if cells else ""
