"""How far a regression's outcome may fall from its prediction."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import stdtrit

from slopewise.engine.data.table import Floats, Frame, Row
from slopewise.engine.families.regression import Regression
from slopewise.engine.families.spread import LearnedSpread, whole_limits, with_scores
from slopewise.engine.model import ExactSpread, Model
from slopewise.engine.prediction.one_row import compile_cell, compile_code
from slopewise.errors import InvalidInputError


class Intervals:
    def __init__(self, model: Model) -> None:
        self._model = model

    @property
    def suits_few_rows(self) -> bool:
        return isinstance(self._model.spread, LearnedSpread)

    def limits(self, frame: Frame, scores: Floats, predicted: Floats, coverage: float) -> Floats:
        """Returns each row's limits (rows × 2), from the frame's raw scores and its predictions."""
        model, spread = self._model, self._model.spread
        if spread is None:
            raise InvalidInputError("no_interval", f"{self._why_none()} Leave out `interval`.")
        assert model.target is not None
        if isinstance(spread, LearnedSpread):
            keyed = with_scores(frame, model.target, scores[:, 0])
            margins = spread.margins(keyed, predicted, coverage)
        elif isinstance(spread, ExactSpread):
            width = -stdtrit(spread.degrees_of_freedom, (1 - coverage) / 2) * spread.sigma
            margins = np.outer(width * np.sqrt(1 + self._leverage(frame)), (-1, 1))
        else:
            margins = np.outer(np.interp(coverage, spread.coverage, spread.half_widths), (-1, 1))
        return self._around(predicted, margins, coverage)

    def limits_of_few(
        self, rows: Sequence[Row], scores: Floats, predicted: Floats, coverage: float
    ) -> Floats:
        """Returns the same limits, with each row's cells looked up in plain Python."""
        spread, (finders, ends) = self._model.spread, self._lookups
        assert isinstance(spread, LearnedSpread)
        target = self._model.target or ""
        keyed = [{**row, target: z} for row, (z,) in zip(rows, scores.tolist(), strict=True)]
        cells, *codes = np.array([[find(row) for row in keyed] for find in finders])
        margins = spread.scale(predicted, codes) * ends(coverage).take(cells, axis=0)
        return self._around(predicted, margins, coverage)

    @cached_property
    def _lookups(self) -> tuple[list[Callable[[Row], int]], Callable[[float], Floats]]:
        spread = self._model.spread
        assert isinstance(spread, LearnedSpread)
        codes = (compile_code(table.key) for table in spread.factors)
        return [compile_cell(spread.shapes), *codes], lru_cache(maxsize=8)(spread.ends)

    def _around(self, predicted: Floats, margins: Floats, coverage: float) -> Floats:
        family, spread = self._model.response, self._model.spread
        assert isinstance(family, Regression)
        limits: Floats = predicted[:, None] + margins
        if isinstance(spread, LearnedSpread) and spread.counts:
            return whole_limits(limits, predicted, coverage)
        lowest = family.lowest_limit
        return limits if lowest is None else np.maximum(limits, lowest)

    def _why_none(self) -> str:
        if self._model.task == "regression":
            return "This model had too few rows to measure how far its predictions miss."
        return f"Only a regression has intervals, and this model is a {self._model.task}."

    def _leverage(self, frame: Frame) -> Floats:
        """Returns |factorᵀ t|², without forming t: a row has one term at most in each group."""
        first, tables = self._factor
        projected = np.tile(first, (frame.rows, 1))
        for group, table in zip(self._model.groups, tables, strict=True):
            projected += table[group.locate(frame)] * group.multiplier(frame)[:, None]
        leverage: Floats = np.square(projected).sum(axis=1)
        return leverage

    @cached_property
    def _factor(self) -> tuple[Floats, list[Floats]]:
        """The intercept's row, and each group's rows with their average last, for unseen cells."""
        assert isinstance(self._model.spread, ExactSpread)
        groups = self._model.groups
        ends = np.cumsum([1, *(len(group.cells) for group in groups)])
        first, *parts = np.split(np.array(self._model.spread.factor), ends[:-1])
        pairs = zip(groups, parts, strict=True)
        return first[0], [np.vstack([rows, np.array(group.shares) @ rows]) for group, rows in pairs]
