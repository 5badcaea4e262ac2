"""A model made ready to answer: typed rows in, answers out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from slopewise.engine.data.table import Frame, Row
from slopewise.engine.data.target import label_text
from slopewise.engine.model import ExactSpread, Model
from slopewise.engine.prediction.answers import Answers
from slopewise.engine.prediction.explain import Explainer
from slopewise.engine.prediction.histograms import Histograms
from slopewise.engine.prediction.intervals import Intervals
from slopewise.engine.prediction.one_row import RowScorer
from slopewise.engine.prediction.paths import ArrayPath, Parts, PlainPath, ScoringPath, as_frame
from slopewise.engine.prediction.points import points_and_cut_off
from slopewise.engine.prediction.reasons import Direction, Reasoner
from slopewise.engine.prediction.warnings import Gap, Watch, find_warnings
from slopewise.engine.printout import Printout
from slopewise.engine.printout.points import Points, check_points
from slopewise.errors import InvalidInputError

# As Python floats in an answer, this many take some tens of megabytes.
_BLOCK_NUMBERS = 1_000_000
_TEXT_NUMBERS = 100
_RULES_IN_A_STEP = 10


@dataclass(frozen=True)
class Options:
    explain: bool = False
    interval: float | None = None
    strict: bool = False
    reasons: int | None = None
    reasons_direction: Direction | None = None
    allow_missing: bool = False
    points: bool = False
    pdo: float | None = None
    base_points: float | None = None
    base_odds: float | None = None
    whole_points: bool = False

    @property
    def scale(self) -> Points | None:
        """The scale of points, if they are asked for. Giving any part of it asks for them."""
        is_default = self.pdo is None and self.base_points is None and self.base_odds is None
        if is_default and not (self.points or self.whole_points):
            return None
        given = {"pdo": self.pdo, "base_points": self.base_points, "base_odds": self.base_odds}
        named = {name: value for name, value in given.items() if value is not None}
        return Points(**named, whole_points=self.whole_points)


class Predictor:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.columns = [column.name for column in model.used_inputs]
        """Those that a row is read for."""
        self.histograms = Histograms(model)
        self._watches = [
            Watch(column, is_exposure=column.name == model.exposure_column)
            for column in model.used_inputs
        ]
        self._classes = {label_text(label): label for label in model.classes or ()}
        self._checks = [(watch.name, watch.is_familiar) for watch in self._watches]
        self._parts = Parts(model, RowScorer(model), Intervals(model), self.histograms)
        self.texts = sum(column.text for column in model.inputs)
        parts = model.decomposition
        rules = len(model.groups) - len(parts.plain)
        self.steps = len(parts.plain) + len(parts.subjects) + rules // _RULES_IN_A_STEP
        """What scoring costs, in plain groups."""
        self.has_explained = not rules
        """Preparing rules for that takes a moment, the first time."""

    def answer(self, rows: Sequence[Row], options: Options, gaps: Sequence[Gap] = ()) -> Answers:
        """Answers a few typed rows by the quicker path. Both paths give the same figures."""
        if self.is_familiar(rows, options, gaps):
            return self._answers(PlainPath(self._parts, rows), options)
        return self.predict(as_frame(self.model, rows), options, gaps)

    def is_familiar(self, rows: Sequence[Row], options: Options, gaps: Sequence[Gap] = ()) -> bool:
        """Whether plain Python can answer: nothing needs a warning, and no option needs arrays."""
        if gaps or options.scale or (options.explain and self.texts):
            return False
        if options.interval is not None and not self._parts.intervals.suits_few_rows:
            return False
        return all(check(row[name]) for row in rows for name, check in self._checks)

    def predict(
        self, frame: Frame, options: Options, gaps: Sequence[Gap] = (), first_row: int = 1
    ) -> Answers:
        """Answers any number of rows. `first_row` is what errors call the frame's first row."""
        warnings = find_warnings(self._watches, frame, gaps)
        if options.strict and warnings:
            row = min(warnings)
            messages = " ".join(warning.message for warning in warnings[row])
            remedy = "Correct the row, or leave out `strict` to get a warning instead."
            detail = f"Row {first_row + row}: {messages} {remedy}"
            raise InvalidInputError(warnings[row][0].code, detail)
        answers = self._answers(ArrayPath(self._parts, frame, first_row), options)
        answers.warnings = warnings
        if options.scale:
            check_points(self.model, options.scale, "invalid_request")
            answers.points = points_and_cut_off(self._printout, frame, options.scale)
        return answers

    def predict_blocks(
        self, frame: Frame, options: Options, gaps: Sequence[Gap] = (), first_row: int = 1
    ) -> Iterator[tuple[slice, Answers]]:
        """Yields the same answers, a slice of the rows at a time, in bounded memory."""
        size = max(1, _BLOCK_NUMBERS // self.numbers_per_row(options))
        by_block: defaultdict[int, list[Gap]] = defaultdict(list)
        for row, column, reason, text in gaps:
            by_block[row // size].append((row % size, column, reason, text))
        for block, start in enumerate(range(0, frame.rows or 1, size)):
            rows = slice(start, start + size)
            yield rows, self.predict(frame.take(rows), options, by_block[block], first_row + start)

    def numbers_per_row(self, options: Options) -> int:
        """Returns about how many figures a row needs at once."""
        model, is_split = self.model, bool(options.explain or options.reasons)
        numbers = len(model.base) * (1 + len(model.groups) * is_split)
        if options.interval is not None and isinstance(model.spread, ExactSpread):
            numbers += len(model.spread.factor[0])
        numbers += self.texts * _TEXT_NUMBERS * (1 + 9 * options.explain)
        if options.reasons:
            numbers += len(self.columns) + 10 * min(options.reasons, len(self.columns))
        return numbers + len(self.columns)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.model)

    @cached_property
    def _printout(self) -> Printout:
        return Printout(self.model)

    @cached_property
    def _reasoner(self) -> Reasoner:
        return Reasoner(self.model)

    @np.errstate(over="ignore", invalid="ignore")
    def _answers(self, path: ScoringPath, options: Options) -> Answers:
        model, scores = self.model, path.finite(path.scores())
        if model.classes is None:
            answers = Answers(path.finite(model.answers(scores)))
        else:
            answers = Answers(model.answers(scores), self._classes, model.probabilities(scores))
        if options.interval is not None:
            answers.limits = path.finite(path.limits(scores, answers.values, options.interval))
        if options.explain or options.reasons:
            effects = path.effects()
            path.finite(effects.transpose(1, 0, 2))
            self.has_explained = True
        if options.explain:
            answers.explanation = self._explainer.explain(effects, path.words())
        if options.reasons:
            answers.reasons = self._reasoner.find(
                effects, scores, options.reasons, path.cell, options.reasons_direction
            )
            path.finite(answers.reasons.contributions)
        path.count(answers, scores)
        return answers
