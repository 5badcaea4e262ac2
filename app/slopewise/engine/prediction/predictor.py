"""A model made ready to answer: typed rows in, answers out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import isfinite

import numpy as np

from slopewise.engine.data.table import Floats, Frame
from slopewise.engine.data.target import label_text
from slopewise.engine.model import ExactSpread, Input, Model
from slopewise.engine.prediction.answers import Answers
from slopewise.engine.prediction.explain import Explainer
from slopewise.engine.prediction.histograms import Histograms
from slopewise.engine.prediction.intervals import Intervals
from slopewise.engine.prediction.one_row import Row, RowScorer
from slopewise.engine.prediction.reasons import Reasoner, cell_of
from slopewise.engine.prediction.warnings import Gap, Watch, find_warnings
from slopewise.engine.prediction.words import word_effects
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
    allow_missing: bool = False


_BARE = Options()


class Predictor:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.columns = [column.name for column in model.inputs if column.used]
        """Those that a row is read for."""
        self.histograms = Histograms(model)
        self._watches = [
            Watch(_as_watched(column, model)) for column in model.inputs if column.used
        ]
        self._classes = {label_text(label): label for label in model.classes or ()}
        self._intervals = Intervals(model)
        self._safe_score = 700 if model.response.link == "log" else 1e307
        self._row_scorer = RowScorer(model)
        self.texts = sum(column.text for column in model.inputs)
        parts = model.decomposition
        rules = len(model.groups) - len(parts.plain)
        self.steps = len(parts.plain) + len(parts.subjects) + rules // _RULES_IN_A_STEP
        """What scoring costs, in plain groups."""
        self.has_explained = not rules
        """Preparing rules for that takes a moment, the first time."""

    def predict(
        self, frame: Frame, options: Options, gaps: Sequence[Gap] = (), first_row: int = 1
    ) -> Answers:
        """`first_row` is what errors call the frame's first row."""
        if (exposure := self.model.exposure_column) is not None:
            # Leaving the exposure out is how to ask for a rate, unless a key looks meant for it.
            gaps = [gap for gap in gaps if tuple(gap[1:]) != (exposure, "absent", None)]
        warnings = find_warnings(self._watches, frame, gaps)
        if options.strict and warnings:
            row = min(warnings)
            messages = " ".join(warning.message for warning in warnings[row])
            remedy = "Correct the row, or leave out `strict` to get a warning instead."
            detail = f"Row {first_row + row}: {messages} {remedy}"
            raise InvalidInputError(warnings[row][0].code, detail)
        with np.errstate(over="ignore", invalid="ignore"):
            scores = self._finite(self.model.scores(frame), frame, first_row)
            answers = self._answers(scores)
            self._finite(answers.values, frame, first_row)
            if options.interval is not None:
                limits = self._intervals.limits(frame, scores, answers.values, options.interval)
                answers.limits = self._finite(limits, frame, first_row)
            if options.explain or options.reasons:
                effects = self.model.decomposition.contributions(frame, scores.shape[1])
                self._finite(effects.transpose(1, 0, 2), frame, first_row)
                self.has_explained = True
            if options.explain:
                words = word_effects(self.model, frame)
                answers.explanation = self._explainer.explain(effects, words)
            if options.reasons:
                cell = partial(cell_of, frame)
                answers.reasons = self._reasoner.find(effects, scores, options.reasons, cell)
                self._finite(answers.reasons.contributions, frame, first_row)
        answers.warnings, answers.counts = warnings, self.histograms.count(frame, scores)
        return answers

    def predict_blocks(
        self, frame: Frame, options: Options, gaps: Sequence[Gap] = (), first_row: int = 1
    ) -> Iterator[tuple[slice, Answers]]:
        """The same answers, a slice of the rows at a time, in bounded memory."""
        size = max(1, _BLOCK_NUMBERS // self.numbers_per_row(options))
        by_block: defaultdict[int, list[Gap]] = defaultdict(list)
        for row, column, reason, text in gaps:
            by_block[row // size].append((row % size, column, reason, text))
        for block, start in enumerate(range(0, frame.rows or 1, size)):
            rows = slice(start, start + size)
            yield rows, self.predict(frame.take(rows), options, by_block[block], first_row + start)

    def predict_familiar(self, rows: Sequence[Row], options: Options = _BARE) -> Answers | None:
        """The same answers, sooner for a few rows. None if there is anything to warn of."""
        if (options.explain and self.texts) or (
            options.interval is not None and not self._intervals.suits_few_rows
        ):
            return None
        for row in rows:
            for watch in self._watches:
                if not watch.is_familiar(row[watch.name]):
                    return None
        scorer, positions = self._row_scorer, []
        weighted, subjects = list(map(scorer.weighted, rows)), scorer.subjects(rows)
        scores = scorer.scores(weighted, subjects)
        for row, figures in zip(rows, scores.tolist(), strict=True):
            if not sum(map(abs, figures)) < self._safe_score:
                return None
            positions += self.histograms.positions(row, figures)
        answers = self._answers(scores)
        answers.positions = positions
        if options.interval is not None:
            with np.errstate(over="ignore", invalid="ignore"):
                limits = self._intervals.limits_of_few(
                    rows, scores, answers.values, options.interval
                )
            if not np.isfinite(limits).all():
                return None
            answers.limits = limits
        if options.explain or options.reasons:
            with np.errstate(over="ignore", invalid="ignore"):
                effects = self.model.decomposition.share(scorer.contributions(weighted), subjects)
                # If their sizes add up, so does any share of them.
                if not isfinite(np.abs(effects).sum()):
                    return None
        if options.explain:
            answers.explanation = self._explainer.explain(effects, None)
        if options.reasons:
            answers.reasons = self._reasoner.find(
                effects, scores, options.reasons, lambda row, name: rows[row][name]
            )
        return answers

    def numbers_per_row(self, options: Options) -> int:
        """About how many figures a row needs at once."""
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
    def _reasoner(self) -> Reasoner:
        return Reasoner(self.model)

    def _answers(self, scores: Floats) -> Answers:
        model, values = self.model, self.model.answers(scores)
        if model.classes is None:
            return Answers(values)
        return Answers(values, self._classes, model.probabilities(scores))

    def _finite(self, figures: Floats, frame: Frame, first_row: int) -> Floats:
        """The figures, whose first axis is the frame's rows, unless a row has overflowed."""
        if np.isfinite(figures).all():
            return figures
        row = int(np.argwhere(~np.isfinite(figures))[0, 0])
        detail = f"Row {first_row + row} gives a result too large to represent."
        blame = _blame(self.model, frame.take(slice(row, row + 1)))
        raise InvalidInputError("value_too_large", detail + blame)


def _as_watched(column: Input, model: Model) -> Input:
    """A prediction is in proportion to any exposure from 0 up, whatever training saw."""
    is_exposure = column.name == model.exposure_column
    return column.model_copy(update={"min": 0, "max": None}) if is_exposure else column


def _blame(model: Model, row: Frame) -> str:
    """A sentence that names the numbers behind one row's largest term."""
    if not model.groups:
        return ""
    sizes = [np.abs(group.contribution(row)).max() for group in model.groups]
    columns = model.groups[int(np.argmax(sizes))].columns
    cells = [f"{name!r} ({row.values[name][0]:g})" for name in columns if name not in row.levels]
    return f" Send a value nearer the training range for {' or '.join(cells)}." if cells else ""
