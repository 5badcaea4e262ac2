"""Merges the rules of several models into one short list that scores as their average does.

It is forward selection with the average's scores as the target. Those have no noise to chase, so
the list keeps what averaging gained, with one rule where the models had five that were alike.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import geometric_mean

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.search.data import SearchData
from slopewise.engine.search.growing.growth import GrownModel, RulePenalty
from slopewise.engine.search.rules import Among, Condition, Rule, columns_of, required_sign, rule_of
from slopewise.engine.search.selection import EffectCosts, Selection, beside, select
from slopewise.engine.search.standard_scores import Singles
from slopewise.engine.search.working_fit import WorkingFit, ridges_at

# The share of the loss that a rule must save, and how many times more for the first of an effect.
_WORTH_A_RULE, _WORTH_AN_EFFECT = 1e-5, 4
# Where the loss is nearly all noise, as with claims, that would cut much of what was found. Then
# this share of the models' saving will do, down to this much in units of the dispersion.
_SHARE_OF_SAVING, _LEAST_WORTH = 2e-4, 0.1
# What a column's rules must save together, in units of the dispersion.
_WORTH_A_COLUMN = 2.0
# Rules are compared on this many rows or this share of them, within this many values.
_ROWS, _ROW_SHARE, _VALUES = 6_000, 0.1, 40_000_000


@dataclass(frozen=True)
class MergedRule:
    rule: Rule
    ridge: float
    gain: float
    """Beside the rules before it, in any unit."""
    values: Singles
    """On some of the data's first rows."""


def merge_rules(
    data: SearchData, models: Sequence[GrownModel], strength: float, most: int
) -> list[MergedRule]:
    pool, coef = _pooled(data, models)
    if not pool or most < 1:
        return []
    rows = max(_ROWS, min(int(_ROW_SHARE * data.batch.rows), _VALUES // len(pool)))
    rows = min(rows, data.batch.rows)
    share, penalty = rows / data.batch.rows, _typical([m.penalty for m in models if m.rules])
    values = data.columns.take(slice(rows)).values(pool, rows)
    fit = _fit_beside(data, coef @ values, strength)
    fit.measure(len(pool))
    across, among, _ = fit.products(fit.active.of(values))
    _, products = beside(fit.factor().factor, across, among)
    spreads = (among.diagonal() - across[0] ** 2 / fit.gram[0, 0]) / share
    ridges, negative_gradient = penalty.parts(pool, spreads)[0] * share, coef @ products

    loss = rows * float(np.concatenate([model.losses for model in models]).mean())
    saving = rows * float(np.concatenate([m.plain_losses for m in models]).mean()) - loss
    noise = penalty.dispersion * share
    worth = min(_WORTH_A_RULE * loss, max(_SHARE_OF_SAVING * saving, _LEAST_WORTH * noise))
    signs = np.array([required_sign(rule, data.monotone) for rule in pool])
    choose = partial(
        select, products, negative_gradient, ridges, signs, most=most, least_gain=worth
    )
    effects = EffectCosts.of(pool, _WORTH_AN_EFFECT * worth)
    selection = choose(effects=effects)
    if idle := _idle_columns(pool, selection, _WORTH_A_COLUMN * noise):
        effects.costs[[not idle.isdisjoint(columns_of(rule)) for rule in pool]] = np.inf
        selection = choose(effects=effects)
    if not (chosen := selection.chosen):
        return []

    system = products[np.ix_(chosen, chosen)] + np.diag(ridges[chosen])
    sizes = np.linalg.norm(np.linalg.solve(system, negative_gradient[:, chosen].T), axis=1)
    rules, values = [pool[index] for index in chosen], values[chosen]
    own = penalty.ridges(rules, spreads[chosen], sizes).tolist()
    return [
        MergedRule(rule, ridge, gain, row)
        for rule, ridge, gain, row in zip(rules, own, selection.gains.tolist(), values, strict=True)
    ]


def merge_pockets(data: SearchData, models: Sequence[GrownModel], most: int) -> list[MergedRule]:
    """Keeps the best of the pockets that cover the same rows, with what they all saved.

    They are too small to show in the sample on which other rules are compared.
    """
    rows, found = data.batch.rows, [pocket for model in models for pocket in model.pockets]
    merged: list[MergedRule] = []
    owners = np.full(rows, -1)
    for rule, ridge, savings in sorted(found, key=lambda pocket: -pocket.savings.sum()):
        [values] = data.columns.values([rule], rows)
        inside, gain = values > 0.5, float(savings.sum())
        owner = int(np.bincount(owners[inside] + 1, minlength=1).argmax()) - 1
        if owner >= 0:
            merged[owner] = replace(merged[owner], gain=merged[owner].gain + gain)
        elif len(merged) < most:
            owners[inside] = len(merged)
            merged.append(MergedRule(rule, ridge, gain, values))
    return merged


def _pooled(data: SearchData, models: Sequence[GrownModel]) -> tuple[list[Rule], Floats]:
    """Returns every model's rules, and their weights in the average model: outputs × rules."""
    average: dict[Rule, Floats] = {}
    for model in models:
        for rule, weights in zip(model.rules, model.coef.T / len(models), strict=True):
            plain = rule_of(_plainly(data, condition) for condition in rule)
            average[plain] = average.get(plain, 0) + weights
    return list(average), np.array(list(average.values()), "f4").T


def _plainly(data: SearchData, condition: Condition) -> Condition:
    """Writes a list of levels in one way, so that equal rules compare equal.

    The levels are in order, and the shorter side is listed, or else the side that meets it.
    """
    if not isinstance(condition, Among) or not data.columns.scope.keys(condition.subject.column):
        return condition
    present, listed = data.levels.get(condition.subject, ()), set(condition.levels)
    met, unmet = (
        tuple(level for level in present if ((level in listed) != condition.negated) == is_met)
        for is_met in (True, False)
    )
    if not (met and unmet):
        return condition
    return Among(condition.subject, min(met, unmet, key=len), negated=len(unmet) < len(met))


def _typical(penalties: Sequence[RulePenalty]) -> RulePenalty:
    curves, others = map(geometric_mean, zip(*(p.scales for p in penalties), strict=True))
    noise = {rule: ratio for p in penalties for rule, ratio in p.noise.items()}
    return RulePenalty((curves, others), geometric_mean(p.dispersion for p in penalties), noise)


def _idle_columns(pool: Sequence[Rule], selection: Selection, least: float) -> set[str]:
    gains = defaultdict[str, float](float)
    for index, gain in zip(selection.chosen, selection.gains.tolist(), strict=True):
        for name in columns_of(pool[index]):
            gains[name] += gain
    return {name for rule in pool for name in columns_of(rule) if gains[name] < least}


def _fit_beside(data: SearchData, scores: Singles | Floats, strength: float) -> WorkingFit:
    """Fits the user's own terms beside these scores of the first rows."""
    rows = np.arange(scores.shape[1])
    fixed, likelihood = data.clipped.take(rows), data.likelihood.take(rows)
    centred = scores - scores.mean(axis=1, keepdims=True) * data.layout.intercept
    offsets = likelihood.offsets + likelihood.unit * centred.astype(np.float64)
    seed = (data.recipe.job.spec.seed,)
    fit = WorkingFit(fixed, replace(likelihood, offsets=offsets), len(rows), 0, seed)
    fit.ridges = ridges_at(fixed.factors, strength)
    # The fit is only wanted for its curvature, which a quadratic loss has anywhere.
    if not likelihood.family.is_quadratic:
        fit.solve(rounds=3, iterations=5)
    return fit
