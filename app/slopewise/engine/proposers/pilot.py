"""Quick fits on a sample of the training rows, by which proposers compare recipes.

A pilot fit is a ridge on the recipe's numbers and its commonest cells. Every row of the sample gets
a score from a fit that left it out. Those fits are made once, and the model and each outer fold
then decide by the scores of their own training rows alone. The fits behind those scores are shared,
so they have trained on an outer fold's test rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import cast

import numpy as np
from scipy.sparse import csr_array

from slopewise.engine.data.blocks import LocalExecutor
from slopewise.engine.data.rows import Batch, Rows
from slopewise.engine.data.splits import FoldAssigner, Split
from slopewise.engine.data.table import Codes, Column, Floats, Mask, MemoryTable
from slopewise.engine.data.target import is_textbook
from slopewise.engine.families.classification import Binomial
from slopewise.engine.families.constant import class_totals, constant_on, intercept_only
from slopewise.engine.families.family import Family
from slopewise.engine.families.regression import Gaussian
from slopewise.engine.fitting.recipe import Recipe
from slopewise.engine.fitting.significance import z_score
from slopewise.engine.objective.hessian import Cholesky
from slopewise.engine.objective.matrix import Matrix, encode
from slopewise.engine.steps import Step, Words, operands
from slopewise.engine.terms.layout import Layout, learn_layout
from slopewise.engine.terms.survey import Survey

# To be clearly better, a recipe must save this share of the loss, and this many standard errors.
_LEAST_GAIN, _STANDARD_ERRORS = 0.02, 2

# A table gets pilots if it has at least this many rows, and at most that many numbers.
_FEWEST_ROWS, _MOST_NUMBERS = 50, 300
# A fit costs rows × numbers², so the sample has as many rows as `_MOST_PRODUCTS` allows.
_MOST_PRODUCTS = 10_000_000
_FEWEST_SAMPLED, _MOST_SAMPLED = 1_000, 4_000
# A fit keeps this many of the commonest cells, and of the commonest classes.
_CELLS, _CLASSES = 150, 3

# Unordered rows are tested in this many folds, and ordered ones from these shares of their periods.
_FOLDS, _ORIGINS = 5, (1 / 6, 1 / 3, 1 / 2, 2 / 3, 5 / 6)
# Each ridge pulls a weight toward 0 as this many rows would.
_RIDGES = (0.03, 1, 30, 1_000)
# The fit to every row takes Newton steps until its decrement for each row is under the tolerance.
# Each trial then goes on from it for a few steps more.
_NEWTON_STEPS, _TOLERANCE, _TRIAL_STEPS = 12, 1e-3, 3
# A Newton step moves no score further than this, so that it cannot overshoot under a log link.
_LONGEST_STEP = 3


@dataclass(frozen=True)
class Gain:
    """The share of one candidate's loss that another saves, and that saving in standard errors."""

    share: float
    z_score: float

    @property
    def is_worthwhile(self) -> bool:
        return self.share > _LEAST_GAIN

    @property
    def is_clear(self) -> bool:
        return self.is_worthwhile and self.z_score > _STANDARD_ERRORS


def suits_a_pilot(recipe: Recipe) -> bool:
    """Pilots need enough rows, and a spec that fixes no strength or solver."""
    job = recipe.job
    numbers = sum(not column.is_discrete for column in job.plan.roles.inputs)
    is_sized = job.table.rows >= _FEWEST_ROWS and numbers <= _MOST_NUMBERS
    return is_sized and not is_textbook(job.spec) and bool(job.plan.roles.inputs_without_text)


def free_numbers(recipe: Recipe) -> list[Column]:
    """Returns the numeric inputs whose shape the user has not settled by a step or a direction."""
    asked, roles = recipe.job.spec.features, recipe.job.plan.roles
    taken = {roles.order_by, *asked.monotone, *(x for step in asked.steps for x in operands(step))}
    numbers = (c for c in roles.features if c.type == "number" and not c.time_of_day)
    return [column for column in numbers if column.name not in taken]


def pilot_sample(recipe: Recipe) -> Batch:
    """Samples training rows that have no extreme value, since one could decide a comparison."""
    inputs = recipe.job.plan.roles.inputs_without_text
    numbers = sum(not column.is_discrete for column in inputs) or 1
    rows = min(max(_MOST_PRODUCTS // numbers**2, _FEWEST_SAMPLED), _MOST_SAMPLED)
    names = [column.name for column in inputs]
    sample = recipe.rows.sample(names, rows)
    for found in recipe.job.cleaning.extremes:
        if found.column.name in names:
            sample = sample.take(~np.isin(sample.frame.values[found.column.name], found.values))
    return sample


@dataclass(frozen=True)
class _Encoder:
    """Encodes rows as standardised numbers, beside the sample's commonest cells."""

    layout: Layout
    means: Floats
    spreads: Floats
    cells: Codes

    @classmethod
    def of(cls, layout: Layout, sample: Matrix) -> "_Encoder":
        numeric = sample.numeric[:_MOST_NUMBERS]
        means, spreads = numeric.mean(axis=1, keepdims=True), numeric.std(axis=1, keepdims=True)
        counts = np.bincount(sample.keyed.indices, minlength=sample.keyed.shape[1])
        cells = np.sort(np.argsort(-counts, kind="stable")[:_CELLS])
        return cls(layout, means, np.where(spreads > 0, spreads, 1), cells[counts[cells] > 0])

    def narrow(self, matrix: Matrix) -> Matrix:
        numeric = (matrix.numeric[:_MOST_NUMBERS] - self.means) / self.spreads
        return Matrix(numeric, cast("csr_array", matrix.keyed[:, self.cells]), matrix.offsets)


class Pilot:
    """Cross-validates small ridge fits on one sample, for any steps and family."""

    def __init__(self, recipe: Recipe, sample: Batch) -> None:
        self.recipe, self.sample = recipe, sample
        weights = sample.row_weights_or_ones
        self.row_weights: Floats = weights / weights.mean()
        self._encodings: dict[str, tuple[_Encoder, Matrix]] = {}

    @cached_property
    def trials(self) -> tuple[Mask, Mask]:
        """The rows that each trial fits and tests, both trials × rows. No row is tested twice."""
        folds, split = self.sample.folds, self.recipe.split
        if split.is_forward:
            periods = np.where(folds < 0, -1, folds // split.assigner.sides)
            cuts = np.unique(np.ceil(np.array([*_ORIGINS, 1]) * (periods.max() + 1)))
            pairs = [(periods < a, (periods >= a) & (periods < b)) for a, b in pairwise(cuts)]
        else:
            tests = ((folds >= 0) & (folds % _FOLDS == fold) for fold in range(_FOLDS))
            pairs = [(~test, test) for test in tests]
        usable = [(train, test) for train, test in pairs if train.sum() > 1 and test.any()]
        masks = np.array(usable, np.bool_).reshape(len(usable), 2, len(folds))
        return masks[:, 0], masks[:, 1]

    def unseen_scores(self, steps: tuple[Step, ...], family: Family) -> Floats:
        """Returns each row's scores from the fit that tests it, or 0 if none does.

        The shape is 2 × outputs × rows: first with a date's line held at the end of that fit's
        rows, and then with the line running on.
        """
        (encoder, matrix), (trains, tests) = self._encoded(steps), self.trials
        outputs = self._outputs(family, self.sample)
        scores = np.zeros((2, len(outputs), matrix.rows))
        for output, (own, targets) in enumerate(outputs if len(trains) else ()):
            fits = _Ridge(self, matrix, own, targets).trial_fits(trains)
            running = matrix.scores(fits)
            held = running - self._run_on(encoder, matrix, fits)
            scores[:, output] = (np.array([held, running]) * tests).sum(axis=1)
        return scores

    def _run_on(self, encoder: _Encoder, matrix: Matrix, fits: Floats) -> Floats:
        """Returns what a date's line adds past each trial's training rows: trials × rows."""
        added, roles = np.zeros(self.trials[0].shape), self.recipe.job.plan.roles
        for group, line in zip(encoder.layout.numeric, matrix.numeric, strict=False):
            if self.recipe.split.is_forward and group.columns == (roles.order_by,):
                ends = np.where(self.trials[0], line, -np.inf).max(axis=1, keepdims=True)
                added += fits[:, group.positions] * (line - ends).clip(min=0)
        return added

    def whole_fit(self, steps: tuple[Step, ...], family: Family) -> Callable[[Batch], Floats]:
        """Fits the whole sample, and returns what gives the weighted losses of any other rows."""
        (encoder, matrix), outputs = self._encoded(steps), self._outputs(family, self.sample)
        coef = np.vstack([_Ridge(self, matrix, *output).whole_fit()[0] for output in outputs])

        def losses(rows: Batch) -> Floats:
            scores = encoder.narrow(encode(encoder.layout, rows.frame)).scores(coef)
            return self.losses(scores, family, rows) * rows.row_weights_or_ones

        return losses

    def losses(self, scores: Floats, family: Family, rows: Batch) -> Floats:
        """Returns each row's loss, summed over the outputs."""
        pairs = zip(scores, self._outputs(family, rows), strict=True)
        with np.errstate(over="ignore", invalid="ignore"):
            losses: Floats = np.sum([own.loss(z[None], y)[0] for z, (own, y) in pairs], axis=0)
        return losses

    def gain(self, recipe: Recipe, before: Floats, after: Floats) -> Gain:
        """Compares two recipes' losses by row, on the tested rows that `recipe` may learn from."""
        rows, folds = self.trials[1].any(axis=0), self.sample.folds
        if (outer_fold := recipe.split.outer_fold) is not None:
            rows = rows & outer_fold.train[folds]
        before, after = (losses[rows] * self.row_weights[rows] for losses in (before, after))
        with np.errstate(over="ignore", invalid="ignore"):
            saved = (before - after) / (before.sum() or 1)
        z = z_score(saved, folds[rows] if recipe.split.is_forward else None)
        return Gain(float(saved.sum()) if z else 0, z)

    def _outputs(self, family: Family, rows: Batch) -> list[tuple[Family, Floats]]:
        """Returns a family and targets for each fit.

        Among many classes, each of the commonest few is fitted against the rest.
        """
        if family.outputs == 1:
            # A quantile has no curvature to take Newton steps by, and the mean moves with it.
            return [(Gaussian() if family.link == "identity" else family, rows.targets)]
        commonest = np.argsort(-np.bincount(self.sample.targets), kind="stable")[:_CLASSES]
        return [(Binomial(positive=1), (rows.targets == k).astype(np.intp)) for k in commonest]

    def _encoded(self, steps: tuple[Step, ...]) -> tuple[_Encoder, Matrix]:
        steps = tuple(step for step in steps if not isinstance(step, Words))
        if (key := repr(steps)) not in self._encodings:
            job, frame = self.recipe.job, self.sample.frame
            roles = replace(
                job.plan.roles, inputs=job.plan.roles.inputs_without_text, texts=frozenset()
            )
            table, whole = MemoryTable(frame, job.table.columns), Split("none", FoldAssigner(0))
            rows = Rows(table, roles, whole, job.plan.row_size, LocalExecutor(threads=1))
            spec = self.recipe.with_steps(steps).spec
            layout = learn_layout(spec, roles.features, Survey(rows, steps), job.limits)
            encoder = _Encoder.of(layout, matrix := encode(layout, frame))
            self._encodings[key] = encoder, encoder.narrow(matrix)
        return self._encodings[key]


class _Ridge:
    """Minimises Σwℓ + ½kc|θ|² for one output, where c is a row's curvature at the constant fit."""

    def __init__(self, pilot: Pilot, matrix: Matrix, family: Family, targets: Floats) -> None:
        self._matrix, self._family, self._targets = matrix, family, targets
        self._row_weights = pilot.row_weights
        sample = replace(pilot.sample, targets=targets)
        totals = class_totals(sample, 2 * isinstance(family, Binomial)).clip(min=1e-3)
        baseline = constant_on(family, sample, totals, matrix.offsets)
        self._constant = intercept_only(family, baseline, matrix.width)

    def trial_fits(self, trains: Mask) -> Floats:
        """Returns θ by trial: trials × terms. Each goes on from the fit on every row."""
        coef, curvatures, gram, penalty = self.whole_fit()
        factors = []
        for train in trains:
            rows = np.flatnonzero(~train)
            own = gram - self._matrix.take(rows).gram(curvatures[rows])
            factors.append(Cholesky(own + np.diag(penalty)))
        fits = coef.repeat(len(trains), axis=0)
        for _ in range(1 if self._family.is_quadratic else _TRIAL_STEPS):
            gradients = self._gradients(fits, trains) + penalty * fits
            steps = np.array(list(map(Cholesky.solve, factors, gradients))).reshape(fits.shape)
            fits -= self._shortened(steps, trains)
        return fits

    def whole_fit(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Fits by Newton's method. Returns θ, the rows' curvatures, XᵀHX and each term's ridge."""
        coef, every = self._constant.copy(), np.ones((1, self._matrix.rows), np.bool_)
        for step in range(_NEWTON_STEPS):
            scores = self._matrix.scores(coef)
            curvatures = self._family.curvature(scores, self._targets)[0] * self._row_weights
            gram, gradient = self._matrix.gram(curvatures), self._gradients(coef, every)
            if not step:
                penalty = self._penalty(gram, gradient[0], scores)
            gradient += penalty * coef
            change = Cholesky(gram + np.diag(penalty)).solve(gradient[0])[None]
            coef -= self._shortened(change, every)
            if self._family.is_quadratic or (change @ gradient.T).item() < _TOLERANCE * gram[0, 0]:
                break
        return coef, curvatures, gram, penalty

    def _penalty(self, gram: Floats, gradient: Floats, scores: Floats) -> Floats:
        """Chooses k by generalised cross-validation of the first Newton step, a least squares.

        With d the eigenvalues of the centred XᵀX, and u the gradient along its eigenvectors:

            GCV(k) = (RSS₀ − Σ u²(d + 2k)/(d + k)²) / (m − 1 − Σ d/(d + k))²
        """
        rows, curvature = self._matrix.rows, gram[0, 0] / self._matrix.rows
        slopes = self._family.loss(scores, self._targets)[1]
        sizes = self._family.curvature(scores, self._targets).clip(min=1e-300)
        total = float((slopes**2 / sizes)[0] @ self._row_weights) / curvature
        centred = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:] / gram[0, 0])
        eigenvalues, eigenvectors = np.linalg.eigh(centred / curvature)
        squares = np.square(gradient[1:] / curvature @ eigenvectors)

        def gcv(ridge: float) -> float:
            left = total - squares @ ((eigenvalues + 2 * ridge) / (eigenvalues + ridge) ** 2)
            return float(left / (rows - 1 - (eigenvalues / (eigenvalues + ridge)).sum()) ** 2)

        return np.append(0, np.full(len(centred), curvature * min(_RIDGES, key=gcv)))

    def _gradients(self, fits: Floats, rows: Mask) -> Floats:
        # Rows that a fit leaves out may overflow, and count for nothing.
        scores = np.where(rows, self._matrix.scores(fits), 0)
        slopes = [self._family.loss(row[None], self._targets)[1][0] for row in scores]
        return self._matrix.sums(np.reshape(slopes, rows.shape) * rows * self._row_weights)

    def _shortened(self, steps: Floats, rows: Mask) -> Floats:
        """Scales down each step (fits × terms) that would move one of its rows' scores too far."""
        if self._family.is_quadratic:
            return steps
        moves = np.abs(replace(self._matrix, offsets=None).scores(steps) * rows).max(axis=1)
        shortened: Floats = steps / np.maximum(moves / _LONGEST_STEP, 1)[:, None]
        return shortened
