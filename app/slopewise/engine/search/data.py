"""The search's starting point: a recipe's terms on a sample of its rows, held in memory."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from math import inf

import numpy as np

from slopewise.engine.data.distribution import widened
from slopewise.engine.data.rows import Batch
from slopewise.engine.data.table import Mask
from slopewise.engine.fitting.problem import learn_terms
from slopewise.engine.fitting.recipe import Recipe
from slopewise.engine.fitting.text_tuning import text_scores
from slopewise.engine.model import FittedPenalty
from slopewise.engine.objective.matrix import Matrix, encode
from slopewise.engine.objective.scaling import origin_and_unit
from slopewise.engine.plan import most_rules
from slopewise.engine.search.plain_terms import DENSE_NUMBERS, Bounds, EncodedTerms
from slopewise.engine.search.rules import Columns, Level, Subject
from slopewise.engine.search.scaled_scores import (
    Likelihood,
    Singles,
    Units,
    read_sample,
    standardise,
)
from slopewise.engine.search.variables import (
    CategoryVariable,
    NumberVariable,
    Variable,
    find_variables,
    number_names,
)
from slopewise.engine.search.working_fit import PlainTerms
from slopewise.engine.spec import Features
from slopewise.engine.steps import Clip, Trend, rounded
from slopewise.engine.terms.drafts import scope_after
from slopewise.engine.terms.groups import Summary
from slopewise.engine.terms.layout import Layout

# The rules of one model have at most this many weights, over all of its outputs.
_MOST_WEIGHTS = 30_000
_MOST_COLUMNS = 4
# A number drifts if this share of some trial's later rows lie outside the earlier ones' range.
_OUTSIDE_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class SearchData:
    """One recipe's rows and terms before the search adds any. Every stage reads from it."""

    recipe: Recipe
    batch: Batch
    layout: Layout
    matrix: Matrix
    columns: Columns
    """The same rows, as the conditions of rules read them."""
    likelihood: Likelihood
    units: Units
    stands_for: float
    """How many rows of the table each sampled row stands for."""
    room: int
    """How many more terms the service allows."""

    @classmethod
    def of(cls, recipe: Recipe, most_rows: float = inf) -> "SearchData":
        """Samples the recipe's training rows, encodes its terms, and scales its loss."""
        job, (batch, stands_for) = recipe.job, read_sample(recipe, most_rows)
        survey, layout = learn_terms(recipe)
        # A text has too many terms to refit, so its cross-validated scores become offsets.
        by_text = text_scores(recipe, batch) if layout.texts else 0
        layout = layout.without_texts()
        matrix = encode(layout, batch.frame)
        scope, room = scope_after(job.plan.roles.features, recipe.steps, survey, job.limits)
        likelihood, units = standardise(recipe, batch, matrix.offsets, stands_for)
        offsets = likelihood.offsets + by_text * (likelihood.unit / units.unit)
        likelihood, columns = replace(likelihood, offsets=offsets), Columns(scope, batch.frame)
        return cls(recipe, batch, layout, matrix, columns, likelihood, units, stands_for, room)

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
        """What the conditions of rules may test."""
        job, monotone = self.recipe.job, self.monotone.keys()
        # A named result of a constrained column need not rise with it.
        derived = {
            g.value_name for g in self.layout.numeric if monotone & set(g.columns)
        } - monotone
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
            and not (variable.subject.column in monotone and getattr(variable, "is_gap", False))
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
    def unclipped(self) -> PlainTerms:
        return self._encoded.plain_terms({})

    @cached_property
    def clipped(self) -> PlainTerms:
        """The same terms with their outliers cut, which are those that rules are grown beside."""
        cut = {self.positions[name]: b for name, b in self.bounds.items() if b.cuts_outliers}
        return self._encoded.plain_terms(cut) if cut else self.unclipped

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each number that the search may clip, with its position among the numeric terms."""
        steps, roles = self.layout.steps, self.recipe.job.plan.roles
        own = {step.name or step.column for step in steps if isinstance(step, Clip | Trend)}
        names = set(number_names(self.layout, roles)) - own - {roles.order_by}
        return {
            group.value_name: index
            for index, group in enumerate(self.layout.numeric[:DENSE_NUMBERS])
            if group.value_name in names and not self.columns.scope.number(group.value_name).dates
        }

    @cached_property
    def bounds(self) -> dict[str, Bounds]:
        """The limits within which the long model reads each of those numbers' lines."""
        numbers = {at: self.columns.exact(Subject(name)) for name, at in self.positions.items()}
        found = self._encoded.bounds(numbers)
        bounds = {name: found[at] for name, at in self.positions.items()}
        return bounds | {
            name: self._widened(name, limits)
            for name, limits in bounds.items()
            if not limits.cuts_outliers and self._drifts(name)
        }

    def _widened(self, name: str, limits: Bounds) -> Bounds:
        """A log link would compound a rise, so under it only the end with lower outcomes moves."""
        low, high = widened(limits.low, limits.high)
        if self.likelihood.family.link == "log":
            values, targets = self.columns.exact(Subject(name)), self.batch.targets
            rises = (values - values.mean()) @ targets > 0
            low, high = (low, limits.high) if rises else (limits.low, high)
        return Bounds(low, high, drifts=True)

    def _drifts(self, name: str) -> bool:
        """Whether later rows have left a number's range, so that the next ones may well too."""
        values = self.columns.exact(Subject(name))
        return any(
            np.mean((values[test] < values[train].min()) | (values[test] > values[train].max()))
            > _OUTSIDE_SHARE
            for train, test in self._forward_trials
        )

    @cached_property
    def _forward_trials(self) -> list[tuple[Mask, Mask]]:
        split = self.recipe.split
        return split.search_masks(self.batch.folds) if split.is_forward else []

    @property
    def _encoded(self) -> EncodedTerms:
        scaling, per_ridge = self.asked.scaling, self.units.per_ridge
        return EncodedTerms(self.layout, self.matrix, self.likelihood, scaling, per_ridge)
