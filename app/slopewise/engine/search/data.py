"""The search's starting point: a recipe's terms on a sample of its rows, with outliers clipped."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from math import inf, sqrt

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack

from slopewise.engine.data.rows import Batch
from slopewise.engine.data.table import Floats
from slopewise.engine.fitting.problem import learn_terms
from slopewise.engine.fitting.recipe import Recipe
from slopewise.engine.fitting.text_tuning import text_scores
from slopewise.engine.model import FittedPenalty
from slopewise.engine.objective.matrix import Matrix, encode
from slopewise.engine.objective.penalty import PenaltyShape
from slopewise.engine.objective.scaling import fit_scaler, origin_and_unit
from slopewise.engine.plan import most_rules
from slopewise.engine.search.rules import Columns, Level, Subject
from slopewise.engine.search.standard_scores import (
    Likelihood,
    Singles,
    Units,
    read_sample,
    rounded,
    standardise,
)
from slopewise.engine.search.variables import (
    CategoryVariable,
    NumberVariable,
    Variable,
    find_variables,
    number_names,
)
from slopewise.engine.search.working_fit import PINNED, OwnTerms, WorkingFit
from slopewise.engine.spec import Features
from slopewise.engine.steps import Clip, Trend
from slopewise.engine.terms.drafts import scope_after
from slopewise.engine.terms.groups import Summary
from slopewise.engine.terms.layout import Layout

# Terms beyond these stay sparse, where the preconditioner does not know how they correlate.
_DENSE_NUMBERS, _DENSE_CELLS = 500, 260
# The rules of one model have at most this many weights, over all of its outputs.
_MOST_WEIGHTS = 30_000
_MOST_COLUMNS = 4
_CLIPPING_ROWS = 20_000
# Log-likelihood by which outliers must bear out a linear term, to be left in it.
_LINEAR_TAIL = 2.0


@dataclass(frozen=True)
class Bounds:
    """The limits within which a number's linear term is read."""

    low: float
    high: float
    cuts_outliers: bool = False


@dataclass(frozen=True, eq=False)
class SearchData:
    """One recipe's rows and terms before the search adds any, held in memory."""

    recipe: Recipe
    batch: Batch
    layout: Layout
    matrix: Matrix
    columns: Columns
    likelihood: Likelihood
    units: Units
    stands_for: float
    """How many rows of the table each sampled row stands for."""
    room: int
    """How many more terms the service allows."""

    @classmethod
    def of(cls, recipe: Recipe, most_rows: float = inf) -> "SearchData":
        job, (batch, stands_for) = recipe.job, read_sample(recipe, most_rows)
        survey, layout = learn_terms(recipe)
        by_text = text_scores(recipe, batch) if layout.texts else 0
        layout = layout.without_texts()
        matrix = encode(layout, batch.frame)
        scope, room = scope_after(job.plan.roles.features, recipe.steps, survey, job.limits)
        likelihood, units = standardise(recipe, batch, matrix.offsets, stands_for)
        offsets = likelihood.offsets + by_text * (likelihood.unit / units.unit)
        posed = replace(likelihood, offsets=offsets), units
        return cls(
            recipe, batch, layout, matrix, Columns(scope, batch.frame), *posed, stands_for, room
        )

    def for_recipe(self, recipe: Recipe) -> "SearchData":
        """Returns the same rows and terms under another recipe's family. Any text is left out."""
        likelihood, units = standardise(recipe, self.batch, self.matrix.offsets, self.stands_for)
        return replace(self, recipe=recipe, likelihood=likelihood, units=units)

    @property
    def has_chosen_log_link(self) -> bool:
        return self.recipe.choices.family == "poisson"

    @property
    def is_classes(self) -> bool:
        return self.recipe.job.plan.task == "classification"

    @property
    def asked(self) -> Features:
        return self.recipe.job.spec.features

    @property
    def is_penalised(self) -> bool:
        return self.units.fixed_ridge != 0

    @property
    def most_columns(self) -> int:
        """How many columns a rule of the long model may read."""
        return self.asked.search_order or _MOST_COLUMNS

    @property
    def most_rules(self) -> int:
        job, outputs = self.recipe.job, self.likelihood.family.outputs
        return min(most_rules(job.spec, job.table.rows), _MOST_WEIGHTS // outputs)

    def has_calendar(self, name: str) -> bool:
        """Whether a column has parts, such as a weekday or an hour, beside its own value."""
        columns = self.recipe.job.plan.roles.features
        return any(c.name == name and (c.type == "datetime" or c.time_of_day) for c in columns)

    def penalty_factor(
        self, ridge: float, penalty: FittedPenalty, values: Singles | None = None
    ) -> float:
        """Returns the factor of `penalty` that shrinks a step as one of the search's ridges does.

        Training scales a rule's term, so a rule also needs its `values` on the first rows.
        """
        if values is not None:
            row_weights = self.likelihood.row_weights[: len(values)]
            shares = (row_weights / row_weights.sum()).astype("f4")
            deviation = float(np.sqrt(np.square(values - values @ shares) @ shares))
            summary = Summary(min=float(values.min()), max=float(values.max()))
            ridge /= (origin_and_unit(summary, deviation, self.asked.scaling)[1] or 1) ** 2
        return rounded(self.units.factor(ridge, penalty), digits=5)

    @cached_property
    def monotone(self) -> dict[str, int]:
        """By constrained column: 1 if its effect must rise, and −1 if it must fall."""
        return {name: 1 if way == "increasing" else -1 for name, way in self.asked.monotone.items()}

    @cached_property
    def variables(self) -> list[Variable]:
        job = self.recipe.job
        held = self.monotone.keys()
        # A named result of a constrained column need not rise with it.
        derived = {g.value_name for g in self.layout.numeric if held & set(g.columns)} - held
        found = find_variables(
            self.columns,
            self.layout,
            job.plan.roles,
            is_forward=self.recipe.split.is_forward,
            unpaired=None if self.asked.search_order == 1 else self.monotone,
        )
        return [
            variable
            for variable in found
            if not derived.intersection(variable.subject)
            and not (variable.subject.column in held and getattr(variable, "is_gap", False))
        ]

    @cached_property
    def numbers(self) -> dict[Subject, NumberVariable]:
        return {v.subject: v for v in self.variables if isinstance(v, NumberVariable)}

    @cached_property
    def levels(self) -> dict[Subject, list[Level]]:
        """Each category's levels that these rows have."""
        categories = (v for v in self.variables if isinstance(v, CategoryVariable))
        return {
            v.subject: list(compress(self.columns.category(v.subject).labels, v.counts))
            for v in categories
        }

    @cached_property
    def plain(self) -> OwnTerms:
        return self._terms({})

    @cached_property
    def clipped(self) -> OwnTerms:
        cut = {name: limits for name, limits in self.bounds.items() if limits.cuts_outliers}
        return self._terms(cut) if cut else self.plain

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each number that the search may clip, with its position among the numeric terms."""
        steps, roles = self.layout.steps, self.recipe.job.plan.roles
        own = {step.name or step.column for step in steps if isinstance(step, Clip | Trend)}
        names = set(number_names(self.layout, roles)) - own - {roles.order_by}
        return {
            group.value_name: index
            for index, group in enumerate(self.layout.numeric[:_DENSE_NUMBERS])
            if group.value_name in names and not self.columns.scope.number(group.value_name).dates
        }

    @cached_property
    def bounds(self) -> dict[str, Bounds]:
        """A number is held within its inliers or, if its outliers follow the line, its range."""
        ranges, inliers = {}, {}
        for name in self.positions:
            values = self.columns.exact(Subject(name))
            ranges[name] = Bounds(float(values.min()), float(values.max()))
            low, high = _fences(np.unique(values[:_CLIPPING_ROWS]))
            if low > ranges[name].low or high < ranges[name].high:
                near = values[(values >= low) & (values <= high)]
                inliers[name] = Bounds(float(near.min()), float(near.max()), cuts_outliers=True)
        return ranges | self._bending(inliers) if inliers else ranges

    def _bending(self, inliers: Mapping[str, Bounds]) -> dict[str, Bounds]:
        """Returns the bounds of the numbers whose outliers do not follow their straight line."""
        rows = np.arange(min(self.batch.rows, _CLIPPING_ROWS))
        terms = self._terms(inliers).take(rows)
        fit = WorkingFit(terms, self.likelihood.take(rows), len(rows), 0, (0,))
        fit.solve(rounds=2, iterations=4)
        bending, margin = {}, _LINEAR_TAIL * fit.derivatives.dispersion
        for name, limits in inliers.items():
            index, values = self.positions[name], self.columns.exact(Subject(name))[rows]
            held = values.clip(limits.low, limits.high)
            beyond = np.flatnonzero(held != values)
            excess = (values - held)[beyond] * (
                np.ptp(terms.dense[1 + index]) / (np.ptp(held) or 1)
            )
            change = fit.coef[:, fit.first_dense + 1 + index, None] * excess.clip(-1e15, 1e15)
            outliers, scores = fit.train.take(beyond), fit.scores[:, beyond]
            saved = outliers.at(scores)[0] - outliers.at(scores + change.astype("f4"))[0]
            if not saved.sum() > margin:
                bending[name] = limits
        return bending

    def _terms(self, bounds: Mapping[str, Bounds]) -> OwnTerms:
        """Each term is divided by its size, and its ridge is restated to match."""
        layout, numeric = self.layout, self.matrix.numeric.copy()
        for name, limits in bounds.items():
            row, center = numeric[self.positions[name]], layout.numeric[self.positions[name]].center
            row.clip(limits.low - center, limits.high - center, out=row)
            row -= row.mean() * layout.intercept
        matrix, shares = replace(self.matrix, numeric=numeric), self.likelihood.row_weights
        [mean], [square] = matrix.sums_and_squares(shares[None] / shares.sum())
        scale = fit_scaler(layout, mean, square, self.asked.scaling).scale
        shape = PenaltyShape.of(layout, scale)
        sizes, is_dense = (
            np.ones(layout.width),
            np.arange(layout.width) <= min(len(numeric), _DENSE_NUMBERS),
        )
        signs, cells = np.zeros(layout.width), 0
        for group in sorted(layout.groups, key=lambda group: len(group.cells)):
            if group.value is not None:
                sizes[group.positions] = sqrt(square[group.positions].sum()) or 1
            if not group.keys:
                signs[group.start] = group.slope_sign
            elif not group.smoothing and (cells := cells + len(group.cells)) <= _DENSE_CELLS:
                is_dense[group.positions] = layout.free[group.positions]
        first, loose = matrix.first_keyed, np.flatnonzero(layout.free & ~is_dense)
        is_dense[0], loose = True, loose[loose > 0]
        numeric /= sizes[1:first, None]
        keyed = csr_array(matrix.keyed @ diags_array(1 / sizes[first:]), dtype=np.float32)
        tight = keyed[:, np.flatnonzero(is_dense[first:])].T.toarray()
        dense = np.vstack([np.ones(matrix.rows), numeric[:_DENSE_NUMBERS], tight], dtype=np.float32)
        extra = csr_array(numeric[_DENSE_NUMBERS:].T.astype(np.float32))
        sparse = csr_array(hstack([extra, keyed[:, loose[loose >= first] - first]], "csr"))
        factors = shape.factors * (scale / sizes) ** 2
        factors[0] = 0 if layout.intercept else PINNED
        smoothing = None
        if shape.differences is not None:
            differences = (shape.differences @ diags_array(1 / sizes))[:, loose]
            smoothing = csr_array(differences.T @ differences / self.units.per_ridge)
        order = np.r_[loose, np.flatnonzero(is_dense)]
        return OwnTerms(sparse, dense, factors[order], signs[order], smoothing)


def _fences(distinct: Floats) -> tuple[float, float]:
    """Returns the limits for outliers: as far beyond the middle 90% as that range is wide.

    Repeats count once, or a column that is nearly all zeros would have no other inlier.
    """
    tail = len(distinct) // 20
    low, high = distinct[tail], distinct[-1 - tail]
    return low - (high - low), high + (high - low)
