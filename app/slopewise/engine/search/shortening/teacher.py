"""The long model as a teacher: the scores that a short model is to follow, and what it may use.

A short model replaces the columns' own terms and the search's. Any other terms, such as the user's
steps, a trend or a text, are *kept*, and count as a known part of every score.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from slopewise.engine import steps
from slopewise.engine.data.table import Floats, Frame
from slopewise.engine.families.regression import Quantile
from slopewise.engine.fitting.problem import learn_terms
from slopewise.engine.fitting.recipe import Recipe
from slopewise.engine.search.data import SearchData
from slopewise.engine.search.long_model import LongModel
from slopewise.engine.search.rules import Among, Columns, Condition, Ramp, Rule, Subject, read_rule
from slopewise.engine.search.scaled_scores import Likelihood, Singles
from slopewise.engine.search.shortening.binned import (
    Binned,
    BinnedCategory,
    BinnedNumber,
    choose_knots,
)
from slopewise.engine.search.shortening.parts import PartWriter
from slopewise.engine.search.shortening.settings import SETTINGS
from slopewise.engine.search.variables import NumberVariable, Variable
from slopewise.engine.terms.effects import subjects_of
from slopewise.engine.terms.groups import TrainingGroup

# The steps by which a user settles a column's own shape.
_SHAPING = steps.Bin | steps.Curve | steps.Merge | steps.Polynomial | steps.Trend | steps.Season
# A text's mean score is taken from this many rows.
_TEXT_ROWS = 1_000


@dataclass(frozen=True)
class KeptTerms:
    """The terms that every short model shares with the long one."""

    settled: set[str]
    """The names whose own terms stay, since the user or the dates have shaped them."""
    replaceable: list[str]
    """All the other columns."""
    groups: Sequence[TrainingGroup]

    @classmethod
    def of(cls, plain: Recipe, long: LongModel) -> "KeptTerms":
        settled = _settled_names(plain)
        replaceable = [c.name for c in plain.job.plan.roles.features if c.name not in settled]
        if not (plain.steps or settled):
            return cls(settled, replaceable, [])
        drop = [steps.Drop(columns=tuple(replaceable))] if replaceable else []
        left = {_identity(group) for group in learn_terms(plain.adding(drop))[1].groups}
        return cls(settled, replaceable, [g for g in long.layout.groups if _identity(g) in left])


class Teacher:
    """Holds the long model's scaled scores t on the first `rows` of the search's data."""

    def __init__(self, data: SearchData, long: LongModel, rows: int) -> None:
        self.data, self.long, self.rows = data, long, min(rows, data.batch.rows)
        self.kept = KeptTerms.of(data.recipe, long)
        frame = data.batch.frame.take(slice(self.rows))

        self.base = self._base()
        """The long model's constant, in scaled scores: outputs × 1."""
        kept = set(map(id, self.kept.groups))
        replaced = [group for group in long.layout.groups if id(group) not in kept]
        self.scores: Singles = (self.base + self._added(replaced, frame)).astype(np.float32)
        """t, without the kept terms: outputs × rows."""

        self.refit_columns = data.columns.take(slice(SETTINGS.refit_rows))
        self.refit_likelihood = self._likelihood_beside_kept_terms(SETTINGS.refit_rows)
        """The real outcomes' loss, on the many rows to which a finished short model is fitted."""
        self._likelihood = self.refit_likelihood.take(slice(self.rows))
        self.residual = self._likelihood.at(self.scores)[1]
        """What the real outcomes leave at t: outputs × rows."""
        self.dispersion = self._dispersion()
        """The variance of a row's outcome about t."""
        table_rows = data.batch.rows * data.stands_for
        self.has_every_row = table_rows <= self.rows
        self.noise = self.dispersion / min(table_rows / self.rows, SETTINGS.most_credit_for_rows)
        """The dispersion by which terms are judged. A fit to more rows affords smaller terms."""
        self._secant = _SecantWeights.of(self._likelihood, self.scores)

        rules = _rules_by_gain(long.recipe.steps[len(data.recipe.steps) :])
        self.variables = self._binned_variables(Columns(data.columns.scope, frame), rules)
        self._by_subject = {(v.subject, isinstance(v, BinnedCategory)): v for v in self.variables}
        self._met: dict[Condition, Singles] = {}
        self.hints = self._usable_hints([rule for rule, _ in rules[: SETTINGS.parents // 2]])
        """The long model's most useful rules, whose parts are tried as parents."""

        # A long model with no steps of its own has only straight lines, and so may a short one.
        is_straight, asked = long.recipe.steps == data.recipe.steps, data.asked
        self.most_columns = 1 if is_straight else min(asked.search_order or 3, 3)
        self.settled = set(map(Subject, self.kept.settled))
        """The subjects that may get no terms of their own."""
        lines = self.kept.replaceable if is_straight and not asked.search_bands else []
        straight = [name for name in lines if not data.has_calendar(name)]
        self.writer = PartWriter(
            data.columns.scope, self.variables, straight, data.monotone.keys(), data.bounds
        )

    def row_weights(self, fitted: Singles) -> Singles:
        """Returns each row's weight w, given a short model's scores so far (rows × outputs)."""
        return self._secant.at(fitted)

    def variable(self, condition: Condition) -> Binned:
        return self._by_subject[condition.subject, isinstance(condition, Among)]

    def number(self, subject: Subject) -> Binned | None:
        return self._by_subject.get((subject, False))

    def values(self, rule: Rule) -> Singles:
        """Returns how far each row meets a rule, going by the cells that the row is in."""
        values = np.ones(self.rows, np.float32)
        for condition in rule:
            if condition not in self._met:
                variable = self.variable(condition)
                self._met[condition] = variable.values(condition).astype("f4").take(variable.codes)
            values *= self._met[condition]
        return values

    def _added(self, groups: Sequence[TrainingGroup], frame: Frame) -> Floats:
        return self.long.contribution(groups, frame) / self.data.units.unit

    def _base(self) -> Floats:
        """The search's data has each text's scores less their mean, so that mean is added here."""
        units, frame = self.data.units, self.data.batch.frame.take(slice(_TEXT_ROWS))
        texts = self._added([g for g in self.kept.groups if g.is_factored], frame)
        constant = (self.long.coef[:, 0] - units.constant) / units.unit
        return np.asarray(constant + texts.mean(axis=1))[:, None]

    def _likelihood_beside_kept_terms(self, rows: int) -> Likelihood:
        """Adds the kept terms to the offsets, which hold any text's scores already."""
        frame = self.data.batch.frame.take(slice(rows))
        likelihood = self.data.likelihood.take(slice(rows))
        known = self._added([g for g in self.kept.groups if not g.is_factored], frame)
        return replace(likelihood, offsets=likelihood.offsets + likelihood.unit * known)

    def _dispersion(self) -> float:
        if self.data.is_classes:
            return 1.0
        squares = np.square(self.residual).sum(dtype=np.float64)
        variance = float(squares / self._likelihood.curvature(self.scores).sum(dtype=np.float64))
        # With less noise, rounding in single precision would pass for gains without end.
        return max(variance, 1e-3)

    def _binned_variables(
        self, columns: Columns, rules: Sequence[tuple[Rule, float]]
    ) -> list[Binned]:
        """Cuts each variable into a few cells, finely where the long model's `rules` bend."""
        data, band_share = self.data, 0.0
        if data.asked.search_bands:
            least = SETTINGS.band_rows / (data.batch.rows * data.stands_for)
            band_share = min(max(SETTINGS.band_share, least), 0.2)
        # The long model gives a number a table if its single values matter.
        tabled = {Subject(s.column) for s in self.long.recipe.steps if isinstance(s, steps.Bin)}

        def binned(variable: Variable) -> Binned:
            if not isinstance(variable, NumberVariable):
                scores = self.scores[0].astype(np.float64)
                return BinnedCategory.of(variable, columns, scores, band_share)
            ramps = (
                (condition, gain**0.5)
                for rule, gain in rules
                for condition in rule
                if isinstance(condition, Ramp) and condition.subject == variable.subject
            )
            is_jagged = len(variable.knots) <= SETTINGS.fine_cells and variable.subject in tabled
            knots = variable.knots if is_jagged else choose_knots(variable, ramps, SETTINGS.cells)
            return BinnedNumber.of(variable, columns, knots, band_share, is_jagged=is_jagged)

        return list(map(binned, _most_used(data.variables, self.long)))

    def _usable_hints(self, rules: Sequence[Rule]) -> list[Rule]:
        def is_usable(condition: Condition) -> bool:
            is_barred = self.data.asked.search_bands and isinstance(condition, Ramp)
            key = condition.subject, isinstance(condition, Among)
            return key in self._by_subject and not is_barred

        return [rule for rule in rules if len(rule) > 1 and all(map(is_usable, rule))]


def _settled_names(plain: Recipe) -> set[str]:
    asked, order_by = plain.job.spec.features, plain.job.plan.roles.order_by
    shaping = (step for step in asked.steps if isinstance(step, _SHAPING))
    settled = {name for step in shaping for name in steps.operands(step)} | set(asked.base_levels)
    settled |= {step.name for step in plain.steps if step.name}
    settled |= {f"{s.column}.{s.part}" for s in plain.steps if isinstance(s, steps.Season)}
    # No curve may follow the time order, so without a `trend` step its line is the only trend.
    if order_by and plain.split.is_forward and not any(s.op == "trend" for s in plain.steps):
        settled.add(order_by)
    return settled


def _identity(group: TrainingGroup) -> tuple[object, ...]:
    """Returns what a group has in common with the same group of another layout."""
    return group.columns, group.value_name, tuple((key.name, key.size) for key in group.keys)


def _rules_by_gain(found: Sequence[steps.Step]) -> list[tuple[Rule, float]]:
    rules = [(read_rule(s), s.gain or 0) for s in found if isinstance(s, steps.RuleStep)]
    return sorted(rules, key=lambda pair: -pair[1])


def _most_used(variables: Sequence[Variable], long: LongModel) -> list[Variable]:
    """Returns those that the long model makes most of. The rest could not earn a place."""
    sizes, use = np.square(long.coef).sum(axis=0) * long.variances, dict[str, float]()
    for group in long.layout.groups:
        for subject in subjects_of(group):
            use[subject.name] = use.get(subject.name, 0) + float(sizes[group.positions].sum())
    usable = [variable for variable in variables if use.get(variable.subject.name)]
    ranked = sorted(usable, key=lambda variable: -use[variable.subject.name])
    best = {variable.subject for variable in ranked[: SETTINGS.variables]}
    return [variable for variable in usable if variable.subject in best]


@dataclass(frozen=True)
class _SecantWeights:
    """w(s) = (∇ℓ(t) − ∇ℓ(s))·(t − s) / |t − s|², for the teacher's scores t and a short model's s.

    Least squares with these weights has the optimum of the family's own loss, with the teacher's
    predictions as the outcomes.
    """

    likelihood: Likelihood
    scores: Singles
    residual: Singles
    curvature: Singles
    """By row: the limit of w where s is t."""

    @classmethod
    def of(cls, likelihood: Likelihood, scores: Singles) -> "_SecantWeights":
        family = likelihood.family
        if family.link == "log":
            likelihood = replace(likelihood, targets=family.mean(likelihood.raw(scores))[0])
        curvature = likelihood.curvature(scores).mean(axis=0)
        if isinstance(family, Quantile):
            shares = likelihood.row_weights / likelihood.row_weights.mean()
            curvature = (curvature.mean() * shares).astype(np.float32)
        return cls(likelihood, scores, likelihood.at(scores)[1], curvature)

    def at(self, fitted: Singles) -> Singles:
        if self.likelihood.family.link == "identity":
            return self.curvature
        # A log link would give one row that overshoots nearly all the weight.
        fitted = fitted.clip(max=self.scores.max()).T
        gaps, changes = self.scores - fitted, self.likelihood.at(fitted)[1] - self.residual
        squares = np.square(gaps).sum(axis=0)
        secants = (changes * gaps).sum(axis=0) / (squares + 1e-12)
        is_apart = (squares > 1e-4) & (secants > 0) & np.isfinite(secants)
        return np.asarray(np.where(is_apart, secants, self.curvature), np.float32)
