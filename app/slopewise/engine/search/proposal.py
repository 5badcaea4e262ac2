"""Merges grown models into one short recipe, and writes it as steps."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import sqrt
from statistics import geometric_mean, median

import numpy as np

from slopewise.engine import steps
from slopewise.engine.data.table import Floats
from slopewise.engine.model import FittedPenalty
from slopewise.engine.objective.scaling import origin_and_unit
from slopewise.engine.search.baseline import PINNED, Baseline
from slopewise.engine.search.growth import Grown, RulePenalty
from slopewise.engine.search.rules import Rule, columns_of, required_sign
from slopewise.engine.search.selection import Effects, beside, select
from slopewise.engine.search.tables import Axes, Table
from slopewise.engine.search.working_fit import WorkingFit
from slopewise.engine.terms.groups import Summary

# Standard errors by which the grown models must beat the plain one, on their test rows together.
_MARGIN = 2.0
# A rule stays if it brings the merged model this share of its loss nearer to the average.
_WORTH_A_RULE, _WORTH_AN_EFFECT = 1e-5, 4e-5
# A column stays if its rules save this much together, in units of the dispersion.
_WORTH_A_COLUMN = 2.0
# The models' rules are compared on this many rows, and the largest of them at most.
_MERGING_ROWS, _LARGE_MERGING_ROWS, _MOST_POOLED = 6_000, 0.1, 2_400
_SOFTENING = 0.7
_MERGED_SCALE = 1.0


@dataclass(frozen=True)
class Proposal:
    steps: tuple[steps.Step, ...]
    """To follow the user's own."""
    penalty: FittedPenalty


def is_convincing(models: Sequence[Grown], margin: float = _MARGIN) -> bool:
    if not models:
        return False
    savings = np.concatenate([model.plain_losses - model.losses for model in models])
    # Each model is the best of several on these rows, and on an exact fit only rounding differs.
    least = max(margin * savings.std() * sqrt(len(savings)), 1e-7 * len(savings))
    return bool(savings.sum() > least)


def propose(baseline: Baseline, models: Sequence[Grown], most_rules: int) -> Proposal:
    """The steps whose fit comes nearest to the average of the models."""
    strength = median(model.strength for model in models)
    penalty = baseline.units.chosen(strength)
    total = sum(float(model.plain_losses.sum()) for model in models)
    saved = max(1 - sum(float(model.losses.sum()) for model in models) / total, 0)
    room = min(baseline.recipe.job.spec.features.search_width, baseline.room // 2)
    tables, room = _common_tables(baseline, models, room)
    rules = _merge_rules(baseline, models, strength, min(most_rules, room))
    clipping = max(sum(model.clipping_gain for model in models) / total, 0)
    crossed = {axes: gain / total for axes, (_, gain) in tables.items()}
    # Later stages can lose some of what the earlier ones saved.
    earlier = clipping + sum(crossed.values())
    kept = min(saved / earlier, 1) if earlier else 1
    by_rule = (saved - kept * earlier) / (sum(rule.gain for rule in rules) or 1)
    writer = _Writer(baseline, penalty)
    used = {name for rule in rules for name in columns_of(rule.rule)}
    found: tuple[steps.Step, ...] = (
        *(writer.table(axes, ridge, kept * crossed[axes]) for axes, (ridge, _) in tables.items()),
        *(writer.rule(rule, by_rule * rule.gain) for rule in rules),
        *writer.clips(used, kept * clipping),
    )
    return Proposal(found, penalty)


def _common_tables(
    baseline: Baseline, models: Sequence[Grown], room: int
) -> tuple[dict[Axes, tuple[float, float]], int]:
    """The ridge and gain of each that fits, the best first; and the room that is left."""
    variances, gains = defaultdict[Axes, float](float), defaultdict[Axes, float](float)
    for model in models:
        for axes, (ridge, gain) in model.tables.items():
            variances[axes] += 1 / ridge / len(models)
            gains[axes] += gain
    kept, allowed = {}, baseline.room // 2
    for axes in sorted(gains, key=lambda axes: -gains[axes]):
        table = Table.of(axes, baseline.columns, baseline.numbers)
        cells = min(int(table.size * baseline.stands_for), table.possible) + len(axes)
        reserved = min(table.possible, baseline.recipe.job.table.rows)
        if cells <= room and reserved <= allowed:
            kept[axes] = 1 / variances[axes], gains[axes]
            room, allowed = room - cells, allowed - reserved
    return kept, room


@dataclass(frozen=True)
class _Merged:
    rule: Rule
    ridge: float
    gain: float
    """Beside the rules before it, in any unit."""
    deviation: float
    summary: Summary


def _merge_rules(
    baseline: Baseline, models: Sequence[Grown], strength: float, most: int
) -> list[_Merged]:
    """Forward selection with the average's scores as the target, which have no noise to chase."""
    average: dict[Rule, Floats] = {}
    for model in models:
        for rule, weights in zip(model.rules, model.coef.T / len(models), strict=True):
            average[rule] = average.get(rule, 0) + weights
    if not average or most < 1:
        return []
    pool, coef = list(average), np.array(list(average.values())).T
    count = max(
        _MERGING_ROWS, min(int(_LARGE_MERGING_ROWS * baseline.batch.rows), 40_000_000 // len(pool))
    )
    rows = np.arange(min(baseline.batch.rows, count))
    values = baseline.columns.take(slice(len(rows))).fill(
        pool, np.empty((len(pool), len(rows)), "f4")
    )
    fit = _fit_beside(baseline, coef.astype("f4") @ values, strength, len(pool))
    active = (
        values[:, fit.active.rows]
        if isinstance(fit.active.rows, slice)
        else values.take(fit.active.rows, 1)
    )
    across, among, _ = fit.products(active)
    _, products = beside(fit.factor(), across, among)
    penalty = RulePenalty(
        (
            geometric_mean(model.penalty.scales[0] for model in models if model.rules)
            * _MERGED_SCALE,
            geometric_mean(model.penalty.scales[1] for model in models if model.rules)
            * _MERGED_SCALE,
        ),
        geometric_mean(model.penalty.dispersion for model in models if model.rules),
    )
    share = len(rows) / baseline.batch.rows
    spreads = (among.diagonal() - across[0] ** 2 / fit.gram[0, 0]) / share
    ridges = penalty.parts(pool, spreads)[0] * share
    downhill = coef.astype("f4") @ products
    loss = len(rows) * sum(m.losses.sum() for m in models) / sum(len(m.losses) for m in models)
    signs = np.array([required_sign(rule, baseline.monotone) for rule in pool])
    effects = Effects.of(pool, _WORTH_AN_EFFECT * loss)
    choose = partial(
        select, products, downhill, ridges, signs, most=most, least_gain=_WORTH_A_RULE * loss
    )
    chosen, gains, _ = choose(effects=effects)
    by_column = defaultdict[str, float](float)
    for index, gain in zip(chosen, gains.tolist(), strict=True):
        for name in columns_of(pool[index]):
            by_column[name] += gain
    least = _WORTH_A_COLUMN * penalty.dispersion * share
    if any(gain < least for gain in by_column.values()):
        idle = [any(by_column[name] < least for name in columns_of(rule)) for rule in pool]
        chosen, gains, _ = choose(
            effects=effects._replace(costs=np.where(idle, np.inf, effects.costs))
        )
    if not chosen:
        return []
    system = products[np.ix_(chosen, chosen)] + np.diag(ridges[chosen])
    sizes = np.linalg.norm(np.linalg.solve(system, downhill[:, chosen].T), axis=1)
    rules, values = [pool[index] for index in chosen], values[chosen]
    shares = (fit.train.row_weights / fit.train.row_weights.sum()).astype("f4")
    deviations = np.sqrt(np.square(values - (values @ shares)[:, None]) @ shares)
    summaries = (Summary(min=float(row.min()), max=float(row.max())) for row in values)
    parts = (
        penalty.ridges(rules, spreads[chosen], sizes).tolist(),
        gains.tolist(),
        deviations.tolist(),
    )
    return list(map(_Merged, rules, *parts, summaries))


def _fit_beside(baseline: Baseline, scores: Floats, strength: float, terms: int) -> WorkingFit:
    """The user's own terms, fitted beside these scores of the first rows."""
    rows = np.arange(scores.shape[1])
    likelihood, fixed = baseline.likelihood.take(rows), baseline.clipped.take(rows)
    centred = scores - scores.mean(axis=1, keepdims=True) * baseline.layout.intercept
    likelihood = replace(
        likelihood, offsets=likelihood.offsets + likelihood.unit * centred.astype("f8")
    )
    fit = WorkingFit(fixed, likelihood, len(rows), 0, (baseline.recipe.job.spec.seed,))
    fit.ridges = np.where(fixed.factors < PINNED, fixed.factors * strength, PINNED)
    for _ in range(0 if likelihood.family.is_quadratic else 3):
        fit.measure()
        fit.refit(5)
    if baseline.is_classes:
        # Other rows will be less surely classed than these, which the rules have seen.
        softer = replace(likelihood, offsets=_SOFTENING * likelihood.offsets)
        coef, fit = (
            fit.coef,
            WorkingFit(fixed, softer, len(rows), 0, (baseline.recipe.job.spec.seed,)),
        )
        fit.ridges = np.where(fixed.factors < PINNED, fixed.factors * strength, PINNED)
        fit.set_coef(_SOFTENING * coef)
    fit.measure(terms)
    return fit


@dataclass(frozen=True)
class _Writer:
    baseline: Baseline
    penalty: FittedPenalty

    def table(self, axes: Axes, ridge: float, gain: float) -> steps.Bin | steps.Cross:
        fields = {"penalty_factor": self._factor(ridge), "gain": _short(gain)}
        names = [axis.name for axis in axes]
        edges = {a.name: a.edges(self.baseline.numbers).tolist() for a in axes if a.bins}
        if len(axes) > 1:
            return steps.Cross.model_validate({"columns": names, "edges": edges} | fields)
        own = {"column": names[0], "strategy": "edges", "edges": edges[names[0]], "keep": True}
        return steps.Bin.model_validate(own | fields)

    def rule(self, merged: _Merged, gain: float) -> steps.Rule:
        scaling = self.baseline.recipe.job.spec.features.scaling
        _, unit = origin_and_unit(merged.summary, merged.deviation, scaling)
        return steps.Rule(
            when=tuple(condition.written() for condition in merged.rule),
            penalty_factor=self._factor(merged.ridge / (unit or 1) ** 2),
            gain=_short(gain),
        )

    def clips(self, used: set[str], gain: float) -> Iterator[steps.Clip]:
        """They were tested together, so those that cut outliers share their gain evenly."""
        baseline = self.baseline
        cutting = sum(limits.cuts_outliers for limits in baseline.bounds.values())
        for name, limits in baseline.bounds.items():
            if limits.cuts_outliers or name in used:
                yield steps.Clip(
                    column=name,
                    min=limits.low,
                    max=limits.high,
                    penalty_factor=baseline.layout.numeric[baseline.positions[name]].penalty_factor,
                    gain=_short(gain / cutting) if limits.cuts_outliers else 0,
                )

    def _factor(self, ridge: float) -> float:
        return _short(self.baseline.units.factor(ridge, self.penalty))


def _short(number: float) -> float:
    """Three digits, within what a step allows."""
    return float(f"{min(number, 1e15):.3g}")
