"""Chooses the penalties of a model with text: one for each kind of term, and one for the rest.

Thousands of rare terms want a strength unlike that of a few columns, and a full path for each would
cost too much. So a point moves along one direction at a time, while the loss on unseen rows falls.
Each scoring trial walks by its own inner trials, and all the walks share their fits.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from slopewise.engine.data.rows import Batch
from slopewise.engine.data.splits import Split, Trial
from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.families.metrics import finite
from slopewise.engine.fitting.problem import (
    Problem,
    TextPenalty,
    pose,
)
from slopewise.engine.fitting.recipe import Recipe
from slopewise.engine.fitting.text_subspace import Subspace, SubspaceFit, TextRows
from slopewise.engine.fitting.tuning import Candidate, Choice, Tuned, fit_all, informative, tune
from slopewise.engine.model import FittedPenalty
from slopewise.engine.monitor import Report
from slopewise.engine.objective.matrix import encode
from slopewise.engine.steps import Step, Words
from slopewise.engine.terms.layout import Layout

Setting = tuple[float, ...]
"""log₁₀ of each strength times the rows, over the usual: the rest's, and then each open group's."""

# In powers of ten. Steps lengthen, so that a useless text is soon penalised away.
_TEXT_STEPS = (0.5, 0.5, 0.5, 1, 1, 1, 1)
_REST_STEPS = (1,) * 8
_BALANCE_STEPS = (0.25,) * 3
# A move has to save this share of the loss, since rough fits differ by nearly as much.
_WORTHWHILE = 2e-3
_SETTLING_TRIALS = 2


def tune_penalties(problem: Problem, split: Split, progress: Report) -> Tuned:
    """As `tune`, which it is for a model without text."""
    if not problem.design.layout.texts or problem.spec.penalty.strength != "auto":
        return tune(problem, split, progress)
    design, walker = problem.design, _Walker(problem)
    scoring = design.usable(split.scoring)
    # Inner trials are fitted in any case, and fewer.
    inner = [] if split.is_forward else [trial for outer in scoring for trial in outer.inner]
    point, path = walker.walk(informative(design, inner) or informative(design, split.tuning))
    choices = {}
    for done, outer in enumerate(scoring, 1):
        progress(done / (len(scoring) + 1))
        trials = informative(design, outer.inner)
        own, _ = walker.walk(trials)
        choices[outer] = walker.choice(outer.train, own, trials)
    return Tuned(walker.penalty(point), choices, path)


def with_text_strengths(recipe: Recipe) -> Recipe:
    """With its texts' strengths settled, for a later stage that chooses only the rest's."""
    if not recipe.job.plan.roles.texts or recipe.spec.penalty.strength != "auto":
        return recipe
    problem = pose(recipe)
    design, walker = problem.design, _Walker(problem)
    point, _ = walker.walk(informative(design, recipe.split.tuning)[:_SETTLING_TRIALS])
    return recipe.with_steps(tuned_steps(recipe.steps, design.layout, walker.penalty(point)))


def text_scores(recipe: Recipe, batch: Batch) -> Floats:
    """What the texts add to the scores of some training rows, less its mean: outputs × rows.

    A fit would explain its own rows' noise by their rare terms, so half the folds score the others.
    """
    problem = pose(recipe)
    layout, walker, asked = problem.design.layout, _Walker(problem), recipe.spec.penalty
    matrix = encode(layout, batch.frame)
    is_text, scores = np.zeros(layout.width), np.zeros((problem.family.outputs, batch.rows))
    for group in layout.texts:
        is_text[group.positions] = 1
    is_even = np.arange(problem.design.folds + 1) % 2 == 0
    for trial in informative(problem.design, [Trial(is_even, ~is_even), Trial(~is_even, is_even)]):
        penalty: FittedPenalty = walker.penalty((0.0,), trial.train)
        if asked.strength != "auto":
            penalty = FittedPenalty(strength=asked.strength, l1_ratio=asked.l1_ratio)
        [coef] = fit_all(problem, [problem.loss.within(trial.train)], penalty)
        if len(rows := np.flatnonzero(trial.test[batch.folds])):
            own = replace(matrix.take(rows), offsets=None).scores(coef * is_text)
            scores[:, rows] = own - own.mean(axis=1, keepdims=True) * layout.intercept
    return scores


def tuned_steps(steps: Sequence[Step], layout: Layout, penalty: FittedPenalty) -> tuple[Step, ...]:
    """With the strengths that validation chose written in, so that they train the same model."""
    if not isinstance(penalty, TextPenalty):
        return tuple(steps)
    keys = [group.vocabulary for group in layout.untuned]

    def filled(step: Words) -> Words:
        chosen = zip(keys, penalty.own, strict=True)
        own = {key.unit: x for key, x in chosen if key and key.name == step.column}
        return step.model_copy(update={"strengths": step.strengths | own})

    return tuple(filled(step) if isinstance(step, Words) else step for step in steps)


@dataclass
class _Walker:
    problem: Problem
    fits: dict[bytes, dict[Setting, Floats | SubspaceFit]] = field(default_factory=dict)
    """By training folds."""
    subspaces: dict[bytes, Subspace] = field(default_factory=dict)
    losses: dict[tuple[bytes, bytes, Setting], float] = field(default_factory=dict)

    def walk(self, trials: Sequence[Trial]) -> tuple[Setting, list[Candidate]]:
        """Where the loss is least, and the line along which the spec's own strength was varied."""
        point = np.zeros(1 + len(self.problem.design.layout.untuned))
        between, path = np.zeros_like(point), list[Candidate]()
        for direction, steps in self._directions(point) if trials else ():
            if not direction.any():
                continue
            line = self._line(trials, point, direction, steps)
            if direction[0]:
                path = [
                    self._candidate(trials, point + at * direction) for at in sorted(line)[::-1]
                ]
            best = min(line, key=lambda at: line[at] * (1 + _WORTHWHILE * abs(at)))
            point += best * direction
            # Walks share fits only while they keep to the same points, so this is added last.
            between += (
                _vertex(line, best) - best - between @ direction / direction.dot(direction)
            ) * direction
        return tuple((point + between).tolist()), path

    def penalty(self, point: Setting, folds: Mask | slice = slice(None)) -> TextPenalty:
        """For a fit on those folds. The same prior is a weaker penalty on a mean over more rows."""
        problem, design, ratio = (
            self.problem,
            self.problem.design,
            self.problem.spec.penalty.l1_ratio,
        )
        usual = problem.family.curvature_scale(design.target_mean) / design.counts[folds].sum()
        # As on a path, an elastic net is mixed on the standardised target and then restated.
        unit = problem.family.score_scale(design.target_variance)
        mix = ratio * unit + 1 - ratio
        rest, *own = (usual * mix * 10 ** np.array(point)).tolist()
        return TextPenalty(strength=rest, l1_ratio=min(ratio * unit / mix, 1), own=tuple(own))

    def choice(self, folds: Mask, point: Setting, inner: Sequence[Trial]) -> Choice:
        """For a scoring trial that trains on those folds."""
        penalty = self.penalty(point, folds)
        if self._rows is None:
            return Choice(penalty, self._start(inner[0].train, point) if inner else None)
        subspace = Subspace(self._rows, folds, self._constant(folds))
        fit = subspace.fit(self.problem.objective(penalty).penalty)
        return Choice(penalty, fit.coef, is_fitted=True)

    @cached_property
    def _rows(self) -> TextRows | None:
        return TextRows.of(self.problem)

    def _start(self, folds: Mask, point: Setting) -> Floats:
        """The nearest fit on those very folds, since any other has seen their test rows."""
        fits = self.fits.get(folds.tobytes(), {})
        nearest = min(fits, key=lambda at: np.square(np.subtract(at, point)).sum(), default=None)
        return self._constant(folds) if nearest is None else _coef(fits[nearest])

    def _constant(self, folds: Mask) -> Floats:
        problem, design = self.problem, self.problem.design
        coef, totals = (
            problem.objective(self.penalty((0.0,))).start(),
            design.totals[folds].sum(axis=0),
        )
        # A class that these folds lack would otherwise start at a score of minus infinity.
        smoothed = totals + totals.mean() / 100
        if problem.target.classes and design.layout.intercept:
            coef[:, 0] = problem.family.constant(design.baseline(problem.family, smoothed))
        return coef

    def _directions(self, point: Floats) -> Iterator[tuple[Floats, Sequence[float]]]:
        """`point` moves as these are followed."""
        layout = self.problem.design.layout
        columns = [group.columns for group in layout.untuned]
        texts = [np.array([0.0, *(c == own for c in columns)]) for own in dict.fromkeys(columns)]
        rest = np.eye(1 + len(columns))[0]
        has_rest = any(group.penalty_factor and not group.vocabulary for group in layout.groups)
        yield sum(texts, rest * (not has_rest)), _TEXT_STEPS
        if has_rest:
            yield rest, _REST_STEPS
        for text in texts if (has_rest and point[0]) or len(texts) > 1 else ():
            yield text, _TEXT_STEPS
        for text in texts:
            if text.sum() == 2:
                yield text * (-1) ** text.cumsum(), _BALANCE_STEPS

    def _line(
        self, trials: Sequence[Trial], start: Floats, direction: Floats, steps: Sequence[float]
    ) -> dict[float, float]:
        """Losses by distance: weaker while that pays or, if it never does, stronger."""
        line = {0.0: self._loss(trials, start)}
        for sign in (-1, 1):
            last = line[0.0]
            for at in accumulate(sign * step for step in steps):
                line[at] = self._loss(trials, start + at * direction)
                # A strong lasso keeps no term, so its loss is level until the first one enters.
                is_level = sign < 0 and self.problem.spec.penalty.l1_ratio > 0
                if not line[at] < last * (1 + 1e-5 if is_level else 1 - _WORTHWHILE):
                    break
                last = line[at]
            if last < line[0.0] * (1 - _WORTHWHILE):
                break
        return line

    def _loss(self, trials: Sequence[Trial], at: Floats) -> float:
        point, design = tuple(at.tolist()), self.problem.design
        losses = [self._trial_loss(trial, point) for trial in trials]
        loss = np.average(losses, weights=[design.totals[trial.test].sum() for trial in trials])
        return float(loss) if np.isfinite(loss) else np.inf

    def _trial_loss(self, trial: Trial, point: Setting) -> float:
        problem, key = self.problem, (trial.train.tobytes(), trial.test.tobytes(), point)
        if key not in self.losses:
            fits = self.fits.setdefault(key[0], {})
            if point not in fits:
                fits[point] = self._fit(trial.train, point)
            if isinstance(fit := fits[point], SubspaceFit):
                self.losses[key] = fit.data.loss(fit.scores, trial.test)
            else:
                coef = problem.design.with_fallbacks(fit)
                self.losses[key] = problem.loss.within(trial.test).value(coef)
        return self.losses[key]

    def _fit(self, folds: Mask, point: Setting) -> Floats | SubspaceFit:
        problem, penalty, key = self.problem, self.penalty(point, folds), folds.tobytes()
        if self._rows is None:
            starts = [self._start(folds, point)]
            return fit_all(problem, [problem.loss.within(folds)], penalty, starts)[0]
        if key not in self.subspaces:
            self.subspaces[key] = Subspace(self._rows, folds, self._constant(folds))
        return self.subspaces[key].fit(problem.objective(penalty).penalty)

    def _candidate(self, trials: Sequence[Trial], at: Floats) -> Candidate:
        point = tuple(at.tolist())
        coef = _coef(self.fits[trials[0].train.tobytes()][point])
        return Candidate(self.penalty(point), finite(self._loss(trials, at)), coef)


def _coef(fit: Floats | SubspaceFit) -> Floats:
    return fit.coef if isinstance(fit, SubspaceFit) else fit


def _vertex(line: dict[float, float], best: float) -> float:
    """The lowest point of the parabola through the best point and the one on each side of it."""
    places = sorted(line)
    index = places.index(best)
    around = places[max(index - 1, 0) : index + 2]
    losses = [line[at] for at in around]
    if len(around) < 3 or not np.isfinite(losses).all():
        return best
    curve, slope, _ = np.polyfit(around, losses, 2)
    return float(np.clip(-slope / (2 * curve), around[0], around[2])) if curve > 0 else best
