"""One recipe's models at every size: its long model, and the short ones distilled from it.

A short model replaces the columns' own terms and the search's. Any other terms, such as the user's
steps, a trend or a text, are kept, and count as a known part of every score.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter
from scipy.sparse import csr_array

from slopewise.engine import steps
from slopewise.engine.data.table import Floats, Frame
from slopewise.engine.families.family import Family
from slopewise.engine.families.regression import Quantile
from slopewise.engine.fitting.fit import Fitted, fit, solve_quickly
from slopewise.engine.fitting.problem import learn_terms
from slopewise.engine.fitting.recipe import Recipe
from slopewise.engine.model import FittedPenalty
from slopewise.engine.objective.hessian import Cholesky
from slopewise.engine.objective.matrix import Matrix, encode
from slopewise.engine.search.baseline import Baseline
from slopewise.engine.search.binned import Binned, BinnedCategory, BinnedNumber, choose_knots
from slopewise.engine.search.distillation import SETTINGS, Lesson, ShortModel
from slopewise.engine.search.proposal import penalty_factor, rule_penalty_factor, shortened
from slopewise.engine.search.rules import (
    Among,
    Columns,
    Ramp,
    Rule,
    Subject,
    read_rule,
    required_sign,
)
from slopewise.engine.search.sample import Likelihood, Singles
from slopewise.engine.search.short_steps import Extent, Part, Writer
from slopewise.engine.search.variables import NumberVariable, Variable
from slopewise.engine.search.working_fit import JITTER, PINNED, FixedTerms, WorkingFit
from slopewise.engine.terms.effects import subjects_of
from slopewise.engine.terms.groups import TrainingGroup
from slopewise.engine.terms.layout import Layout, placed

_KEPT_VALUES = 20_000_000
_STEP = TypeAdapter[steps.Step](steps.Step)
# The steps by which a user settles a column's own shape.
_SHAPING = steps.Bin | steps.Curve | steps.Merge | steps.Polynomial | steps.Trend | steps.Season


@dataclass(frozen=True)
class Short:
    parts: Sequence[Part]
    savings: Sequence[float]
    """What each part saves beside the others."""
    extent: Extent
    """Of the whole model, with the terms that are kept and the base."""
    error: float
    """Its squared distance from the long model, in units of a row's noise."""
    row_weights: Singles
    """The weights under which it follows the long model."""


class _Refit(NamedTuple):
    coef: Floats
    """Outputs × terms, the constant first."""
    cost: float
    ridges: Floats


@dataclass(frozen=True)
class LongModel:
    """The long model, as fitted to its recipe's training rows."""

    layout: Layout
    coef: Floats
    """Outputs × terms, with the weights for unseen cells."""
    variances: Floats
    family: Family
    class_weights: Floats | None
    extent: Extent
    fitted: Fitted | None
    """The fit itself, unless its rows are too many to keep."""

    @classmethod
    def of(cls, recipe: Recipe, family: Family | None) -> "LongModel":
        fitted = fit(recipe, solve_quickly, family=family)
        problem, design = fitted.problem, fitted.problem.design
        return cls(
            design.layout,
            design.with_fallbacks(fitted.coef),
            design.moments.variance,
            problem.family,
            problem.class_weights,
            _extent(design.layout.groups),
            fitted if design.rows * recipe.rows.row_size <= _KEPT_VALUES else None,
        )

    def encoded(self, groups: Sequence[TrainingGroup], frame: Frame) -> tuple[Matrix, Floats]:
        """Returns the design matrix and the weights of the base and these groups alone."""
        layout = replace(self.layout, groups=placed(groups))
        coef = np.zeros((len(self.coef), layout.width))
        coef[:, 0] = self.coef[:, 0]
        for old, new in zip(groups, layout.groups, strict=True):
            size = old.width
            coef[:, new.start : new.start + size] = self.coef[:, old.start : old.start + size]
        return encode(layout, frame), coef


@dataclass(eq=False)
class Ladder:
    baseline: Baseline
    long_recipe: Recipe
    penalty: FittedPenalty
    is_final: bool
    """Whether it is the model's own, which gets more effort than an outer fold's."""
    known_long_model: LongModel | None = None
    _shorts: dict[int, Short] = field(default_factory=dict)

    @property
    def long_model(self) -> LongModel:
        return self.fit_long_model()

    def fit_long_model(self) -> LongModel:
        """Fits the long model, once. Under a `cached_property`'s lock, threads would take turns."""
        if self.known_long_model is None:
            # Two classes must agree on which is positive.
            family = self.baseline.likelihood.family if self.baseline.is_classes else None
            self.known_long_model = LongModel.of(self.long_recipe, family)
        return self.known_long_model

    def short(self, effects: int) -> Short:
        """Returns the model of at most that many effects. Sizes must be asked for in order."""
        if effects not in self._shorts:
            asked, kept = self.long_recipe.spec.features, _extent(self._kept)
            each = SETTINGS.band_lines if asked.search_bands else SETTINGS.lines
            room = max(effects - kept.effects, 0)
            lines = max(each * max(effects, 2) - kept.lines, each * room - 1)
            limits = Extent(room, min(lines, asked.search_width, self.baseline.room // 2))
            restarts = SETTINGS.restart_prices if effects == asked.search_effects else ()
            effort = (restarts, SETTINGS.exchanges) if self.is_final else (restarts[:1], 1)
            model = self._stepwise.sized(limits, *effort)
            parts = self._writer.parts(model.rules)
            savings = [model.saving(part.sources) for part in parts]
            own = self._writer.extent(model.rules)
            extent = Extent(kept.effects + own.effects, kept.lines + own.lines)
            self._shorts[effects] = Short(
                parts, savings, extent, model.error / self._dispersion, model.weights
            )
        return self._shorts[effects]

    def scorer(self, frame: Frame) -> Callable[[Short | None], Floats]:
        """Returns what gives the raw scores of these rows, by a short model or by the long one."""
        columns, kept = Columns(self.baseline.columns.scope, frame), self._scores(self._kept, frame)

        def scores(short: Short | None) -> Floats:
            if short is None:
                return self._scores(self.long_model.layout.groups, frame)
            own = self._refit(short).coef @ _values(short.parts, columns, frame.rows)
            return kept + self.baseline.units.unit * (own - self._level)

        return scores

    def recipe(self, short: Short) -> Recipe:
        """Writes a short model as steps. The weights are left to ordinary training."""
        baseline, refit = self.baseline, self._refit(short)
        constant = self._refit(replace(short, parts=[])).cost
        gains = max(1 - refit.cost / (constant or 1), 0) * self._shares(short, refit.coef)
        starts = np.cumsum([1, *(len(part.terms) for part in short.parts)])[:-1]
        parts = zip(short.parts, gains.tolist(), refit.ridges[starts].tolist(), strict=True)
        found = []
        for part, gain, ridge in sorted(parts, key=_by_gain):
            if part.fields is not None:
                factor = self._factor(part, ridge)
                fields = {**part.fields, "penalty_factor": factor, "gain": shortened(gain)}
                found.append(_STEP.validate_python(fields))
        # A number's line is replaced by its curve or bands, while its gaps and codes stay.
        shaped = {
            subject.column
            for part in short.parts
            if len(part.effect) == 1 and (part.fields or {}).get("op") != "rule"
            for subject in part.effect
            if subject.is_column and not self._has_calendar(subject.column)
        }
        dropped = [name for name in self._replaceable if name not in shaped]
        drop = [steps.Drop(columns=tuple(dropped), gain=0)] if dropped else []
        return baseline.recipe.adding([*drop, *found]).with_penalty(self.penalty)

    def _shares(self, short: Short, coef: Floats) -> Floats:
        """Returns each part's share of what the model saves.

        An effect that adds c to the scores s has Pratt's share, cov(c, s) / var(s), since savings
        beside the others would leave out what related effects have in common. Its own parts divide
        that by those savings.
        """
        columns, rows = self._refit_columns.take(self._rows), self._rows.stop
        values, weights = _values(short.parts, columns, rows)[1:], coef[:, 1:]
        values -= values.mean(axis=1, keepdims=True)
        by_term = (weights * (weights @ (values @ values.T))).sum(axis=0)
        numbers = {part.effect: number for number, part in enumerate(short.parts)}
        effects = np.array([numbers[part.effect] for part in short.parts], np.intp)
        owners = effects.repeat([len(part.terms) for part in short.parts])
        savings = np.array(short.savings) + 1e-300
        own = np.bincount(effects, savings)[effects]
        # An effect that corrects others can have a negative share, though it saves something.
        shares = np.maximum(np.bincount(owners, by_term)[effects] / 2, own) * (savings / own)
        return np.asarray(shares / (shares.sum() or 1))

    @cached_property
    def _settled(self) -> set[str]:
        """The names whose own terms stay, since the user or the dates have shaped them."""
        job, earlier = self.long_recipe.job, self.baseline.recipe.steps
        shaping = (step for step in job.spec.features.steps if isinstance(step, _SHAPING))
        settled = {name for step in shaping for name in steps.operands(step)}
        settled |= {step.name for step in earlier if step.name}
        settled |= {f"{s.column}.{s.part}" for s in earlier if isinstance(s, steps.Season)}
        # No curve may follow the time order, so without a `trend` step its line is the only trend.
        order_by, has_trend = job.plan.roles.order_by, any(s.op == "trend" for s in earlier)
        settled |= (
            {order_by}
            if order_by and self.long_recipe.split.is_forward and not has_trend
            else set()
        )
        return settled | set(job.spec.features.base_levels)

    @cached_property
    def _replaceable(self) -> list[str]:
        return [
            c.name for c in self.long_recipe.job.plan.roles.features if c.name not in self._settled
        ]

    def _has_calendar(self, name: str) -> bool:
        columns = self.long_recipe.job.plan.roles.features
        return any(c.name == name and (c.type == "datetime" or c.time_of_day) for c in columns)

    @cached_property
    def _kept(self) -> list[TrainingGroup]:
        """The long model's groups that no short model replaces."""
        recipe, groups = self.baseline.recipe, self.long_model.layout.groups
        if not (recipe.steps or self._settled):
            return []
        drop = [steps.Drop(columns=tuple(self._replaceable))] if self._replaceable else []
        kept = {_identity(group) for group in learn_terms(recipe.adding(drop))[1].groups}
        return [group for group in groups if _identity(group) in kept]

    def _scores(self, groups: Sequence[TrainingGroup], frame: Frame) -> Floats:
        """Returns the long model's raw scores with only these groups: outputs × rows."""
        matrix, coef = self.long_model.encoded(groups, frame)
        with np.errstate(over="ignore", invalid="ignore"):
            return matrix.scores(coef)

    def _added(self, groups: Sequence[TrainingGroup], frame: Frame) -> Floats:
        """Returns what these groups add to the standard scores, without the base or any offset."""
        matrix, coef = self.long_model.encoded(groups, frame)
        coef[:, 0] = 0
        return replace(matrix, offsets=None).scores(coef) / self.baseline.units.unit

    @cached_property
    def _likelihood(self) -> Likelihood:
        """Of the rows that refit a short model, with the kept terms among the offsets.

        The baseline has a text's scores already, each from a fit that did not see its row.
        """
        baseline, rows = self.baseline, slice(SETTINGS.refit_rows)
        frame, likelihood = baseline.batch.frame.take(rows), baseline.likelihood.take(rows)
        known = self._added([group for group in self._kept if not group.is_factored], frame)
        return replace(likelihood, offsets=likelihood.offsets + likelihood.unit * known)

    @cached_property
    def _level(self) -> Floats:
        """The long model's base in standard scores, with its texts' mean: outputs × 1."""
        units, frame = self.baseline.units, self.baseline.batch.frame.take(slice(1_000))
        texts = self._added([group for group in self._kept if group.is_factored], frame)
        base = (self.long_model.coef[:, 0] - units.origin) / units.unit
        return np.asarray(base + texts.mean(axis=1))[:, None]

    @cached_property
    def _rows(self) -> slice:
        rows = SETTINGS.final_rows if self.is_final else SETTINGS.fold_rows
        return slice(min(rows, self.baseline.batch.rows))

    @cached_property
    def _target(self) -> Singles:
        """The part of the long model's standard scores that a short model is to follow."""
        kept = set(map(id, self._kept))
        groups = [g for g in self.long_model.layout.groups if id(g) not in kept]
        added = self._added(groups, self.baseline.batch.frame.take(self._rows))
        return (self._level + added).astype(np.float32)

    @cached_property
    def _dispersion(self) -> float:
        """The variance of a row's noise, in the search's units."""
        if self.baseline.is_classes:
            return 1.0
        likelihood = self._likelihood.take(self._rows)
        squares = np.square(likelihood.at(self._target)[1]).sum(dtype=np.float64)
        variance = float(squares / likelihood.curvature(self._target).sum(dtype=np.float64))
        # With less noise, rounding in single precision would pass for gains without end.
        return max(variance, 1e-3)

    @cached_property
    def _hints(self) -> list[tuple[Rule, float]]:
        found = self.long_recipe.steps[len(self.baseline.recipe.steps) :]
        rules = [(read_rule(s), s.gain or 0) for s in found if isinstance(s, steps.RuleStep)]
        return sorted(rules, key=lambda pair: -pair[1])

    @cached_property
    def _writer(self) -> Writer:
        baseline, asked = self.baseline, self.long_recipe.spec.features
        columns = Columns(baseline.columns.scope, baseline.batch.frame.take(self._rows))
        rows = baseline.batch.rows * baseline.stands_for
        band = min(max(SETTINGS.band_share, SETTINGS.band_rows / rows), 0.2) * asked.search_bands
        variables = [self._binned(variable, columns, band) for variable in self._variables()]
        is_plain = self.long_recipe is baseline.recipe and not asked.search_bands
        straight = [name for name in self._replaceable if is_plain and not self._has_calendar(name)]
        return Writer(columns.scope, variables, straight, baseline.monotone.keys())

    def _variables(self) -> list[Variable]:
        """Those that the long model makes most of. The rest could not earn a place."""
        long_model, use = self.long_model, dict[str, float]()
        sizes = np.square(long_model.coef).sum(axis=0) * long_model.variances
        for group in long_model.layout.groups:
            for subject in subjects_of(group):
                use[subject.name] = use.get(subject.name, 0) + float(sizes[group.positions].sum())
        usable = [v for v in self.baseline.variables if use.get(v.subject.name)]
        ranked = sorted(usable, key=lambda variable: -use[variable.subject.name])
        best = {variable.subject for variable in ranked[: SETTINGS.variables]}
        return [variable for variable in usable if variable.subject in best]

    def _binned(self, variable: Variable, columns: Columns, band: float) -> Binned:
        if not isinstance(variable, NumberVariable):
            return BinnedCategory.of(variable, columns, self._target[0].astype(np.float64), band)
        ramps = (
            (condition, gain**0.5)
            for rule, gain in self._hints
            for condition in rule
            if isinstance(condition, Ramp) and condition.subject == variable.subject
        )
        # The long model gives a number a table if its single values matter.
        tables = (step for step in self.long_recipe.steps if isinstance(step, steps.Bin))
        is_jagged = len(variable.knots) <= SETTINGS.fine_cells and any(
            Subject(step.column) == variable.subject for step in tables
        )
        knots = variable.knots if is_jagged else choose_knots(variable, ramps, SETTINGS.cells)
        return BinnedNumber.of(variable, columns, knots, band, is_jagged=is_jagged)

    @cached_property
    def _stepwise(self) -> ShortModel:
        baseline, variables = self.baseline, self._writer.variables
        known = {(v.subject, isinstance(v, BinnedCategory)) for v in variables}
        hints = [
            rule
            for rule, _ in self._hints[: SETTINGS.parents // 2]
            if len(rule) > 1 and all((c.subject, isinstance(c, Among)) in known for c in rule)
        ]
        if self.long_recipe.spec.features.search_bands:
            hints = [rule for rule in hints if not any(isinstance(c, Ramp) for c in rule)]
        order = self.long_recipe.spec.features.search_order
        # The final fit has more rows than these, and so can afford smaller terms.
        rows = baseline.batch.rows * baseline.stands_for
        noise = self._dispersion / min(rows / self._rows.stop, 4)
        lesson = Lesson(
            variables,
            scores=np.ascontiguousarray(self._target.T),
            residual=self._likelihood.take(self._rows).at(self._target)[1].T,
            row_weights=_secant_weights(self._likelihood.take(self._rows), self._target),
            hints=hints,
            noise=noise,
            has_every_row=rows <= self._rows.stop,
            most_columns=1 if self.long_recipe is baseline.recipe else min(order or 3, 3),
            monotone=baseline.monotone,
            settled={Subject(name) for name in self._settled},
            has_intercept=self.long_recipe.spec.intercept,
            extent=self._writer.extent,
        )
        return ShortModel(lesson)

    def _refit(self, short: Short) -> _Refit:
        """Fits a short model's weights to the real outcomes, much as training will.

        Each part's ridge is φ / mean(θ²), for the weights θ that follow the long model. So a part
        that the long model doubts is shrunk as it was there, and a strong one is left alone.
        """
        likelihood, rows = self._likelihood, len(self._likelihood.targets)
        values = _values(short.parts, self._refit_columns, rows)
        coef = self._projection(values[:, self._rows], short.row_weights)
        counts = np.array([len(part.terms) for part in short.parts], np.intp)
        owners = np.arange(len(counts)).repeat(counts)
        squares = np.bincount(owners, np.square(coef[:, 1:]).mean(axis=0)) / counts
        ridges = self._dispersion / (squares + 1e-4)
        ridges = np.append(0 if self.long_recipe.spec.intercept else PINNED, ridges[owners])
        terms = FixedTerms(csr_array((rows, 0), dtype="f4"), values, ridges, 0 * ridges, None)
        working = WorkingFit(terms, likelihood, rows, 0, (self.long_recipe.spec.seed,))
        signs = np.array([0, *(self._sign(term) for part in short.parts for term in part.terms)])
        while True:
            working.set_coef(coef)
            self._descend(working)
            # Training will keep monotone effects in order, so the price of a size must too.
            is_contrary = (working.coef[0] * signs < 0) & (working.ridges < PINNED)
            if not is_contrary.any():
                return _Refit(working.coef * (working.ridges < PINNED), working.cost, ridges)
            working.ridges[is_contrary] = PINNED
            coef = working.coef * ~is_contrary

    def _descend(self, working: WorkingFit) -> None:
        for _ in range(1 if working.train.family.is_quadratic else SETTINGS.refit_rounds):
            cost = working.cost
            working.measure()
            working.refit(SETTINGS.refit_steps)
            if abs(cost - working.cost) < 10 * self._dispersion:
                break

    def _sign(self, term: Rule) -> int:
        """Returns the sign that a term's weight must have, or 0. Missing values have no order."""
        ordered = tuple(c for c in term if not (isinstance(c, Among) and c.levels == (None,)))
        return required_sign(ordered, self.baseline.monotone) or 0

    def _projection(self, values: Singles, row_weights: Singles) -> Floats:
        """Returns (XᵀWX + ridge)⁻¹XᵀWz, the weights that follow the long model: outputs × terms."""
        weighted, ridges = (
            values * row_weights,
            np.full(len(values), SETTINGS.weak_ridge * self._dispersion),
        )
        ridges[0] = 0 if self.long_recipe.spec.intercept else PINNED
        gram = (weighted @ values.T).astype(np.float64) + np.diag(ridges)
        return Cholesky(gram, JITTER).solve((weighted @ self._target.T).astype(np.float64)).T

    @cached_property
    def _refit_columns(self) -> Columns:
        return self.baseline.columns.take(slice(SETTINGS.refit_rows))

    def _factor(self, part: Part, ridge: float) -> float:
        if (part.fields or {}).get("op") != "rule":
            return penalty_factor(self.baseline, ridge, self.penalty)
        values = _values([part], self._refit_columns, len(self._likelihood.targets))[1]
        return rule_penalty_factor(self.baseline, ridge, self.penalty, values)


def _values(parts: Sequence[Part], columns: Columns, rows: int) -> Singles:
    """Returns the constant and then each term: terms × rows."""
    terms = [term for part in parts for term in part.terms]
    return columns.fill([(), *terms], np.empty((1 + len(terms), rows), np.float32))


def _by_gain(entry: tuple[Part, float, float]) -> tuple[bool, float]:
    """A merge changes what its column means to later steps, so merges come last."""
    part, gain, _ = entry
    return (part.fields or {}).get("op") == "merge", -gain


def _identity(group: TrainingGroup) -> tuple[object, ...]:
    return group.value_name, tuple((key.name, key.size) for key in group.keys)


def _extent(groups: Sequence[TrainingGroup]) -> Extent:
    """Counts the effects, and about as many lines as they print: one more for each table."""
    effects = {frozenset(subjects_of(group)) for group in groups}
    lines = sum(group.printed_lines for group in groups)
    return Extent(len(effects), 1 + lines)


def _secant_weights(likelihood: Likelihood, target: Singles) -> Callable[[Singles], Singles]:
    """Returns w(s) = (∇ℓ(z) − ∇ℓ(s))·(z − s) / |z − s|², for the long model's scores z.

    Least squares with these weights has the optimum of the family's own loss, with the long model's
    predictions as the outcomes.
    """
    family = likelihood.family
    if family.link == "log":
        likelihood = replace(likelihood, targets=family.mean(likelihood.raw(target))[0])
    curvature, residual = likelihood.curvature(target).mean(axis=0), likelihood.at(target)[1]
    if isinstance(family, Quantile):
        shares = likelihood.row_weights / likelihood.row_weights.mean()
        curvature = (curvature.mean() * shares).astype(np.float32)

    def weights(scores: Singles) -> Singles:
        if family.link == "identity":
            return np.asarray(curvature)
        # A log link would give one row that overshoots nearly all the weight.
        scores = scores.clip(max=target.max())
        gaps = target - scores.T
        squares = np.square(gaps).sum(axis=0)
        secants = ((likelihood.at(scores.T)[1] - residual) * gaps).sum(axis=0) / (squares + 1e-12)
        is_apart = (squares > 1e-4) & (secants > 0) & np.isfinite(secants)
        return np.asarray(np.where(is_apart, secants, curvature), np.float32)

    return weights
