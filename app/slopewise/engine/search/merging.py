"""Merges the rules of several models into one short list that scores as their average does.

It is forward selection with the average's scores as the target. Those have no noise to chase, so
the list keeps what averaging gained, with one rule where the models had five that were alike.

The *pool* is all of the models' rules, and θ̄ their weights in the average model (outputs × pool).
Selection looks for weights θ, zero for most of the pool, that minimise

    ½ (θ − θ̄) G (θ − θ̄)ᵀ + ½ Σ ridge · θ²

G is the pool's Gram matrix, weighted by the loss's curvature, less what the plain terms span.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.search.data import SearchData
from slopewise.engine.search.growing.growth import GrownModel
from slopewise.engine.search.growing.rule_penalty import RulePenalty
from slopewise.engine.search.rules import Among, Condition, Rule, columns_of, required_sign, rule_of
from slopewise.engine.search.scaled_scores import Singles
from slopewise.engine.search.selection import EffectCosts, Selection, partial_out, select_forward
from slopewise.engine.search.working_fit import WorkingFit, ridges_at

# A rule must save this share of the loss, and the first rule of an effect that many times more.
_WORTH_A_RULE = 1e-5
_WORTH_AN_EFFECT = 4
# Where the loss is nearly all noise, as with claims, that would cut much of what was found. Then
# this share of the models' saving will do, down to `_LEAST_WORTH` in units of the dispersion.
_SHARE_OF_SAVING = 2e-4
_LEAST_WORTH = 0.1
# A column's rules must save this much together, in units of the dispersion.
_WORTH_A_COLUMN = 2.0
# Rules are compared on this many rows, or on a share of a larger table if memory allows.
_LEAST_ROWS = 6_000
_ROW_SHARE = 0.1
_MOST_VALUES = 40_000_000


@dataclass(frozen=True)
class MergedRule:
    rule: Rule
    ridge: float
    gain: float
    """What it saves beside the rules before it. Only the ratios of these matter."""
    values: Singles
    """Its values on some of the data's first rows."""


def merge_rules(
    data: SearchData, models: Sequence[GrownModel], strength: float, most: int
) -> list[MergedRule]:
    """Returns up to `most` of the models' rules, the most useful first."""
    pool, average = _pooled(data, models)
    if not pool or most < 1:
        return []
    rows = max(_LEAST_ROWS, min(int(_ROW_SHARE * data.batch.rows), _MOST_VALUES // len(pool)))
    rows = min(rows, data.batch.rows)
    values = data.columns.take(slice(rows)).values(pool, rows)
    gram, sampled_squares = _gram(data, values, average, strength)
    negative_gradient = average @ gram  # This is at θ = 0.

    # The penalty was tuned on all of the rows, and G sums over only this share of them.
    share = rows / data.batch.rows
    penalty = RulePenalty.mean_of([model.penalty for model in models if model.rules])
    squares = sampled_squares / share
    ridges, noise = penalty.parts(pool, squares)[0] * share, penalty.dispersion * share

    worth = _least_gain(models, rows, noise)
    signs = np.array([required_sign(rule, data.monotone) for rule in pool])
    select = partial(
        select_forward, gram, negative_gradient, ridges, signs, most=most, least_gain=worth
    )
    effects = EffectCosts.of(pool, _WORTH_AN_EFFECT * worth)
    selection = select(effects=effects)
    if idle := _idle_columns(pool, selection, _WORTH_A_COLUMN * noise):
        effects.costs[[not idle.isdisjoint(columns_of(rule)) for rule in pool]] = np.inf
        selection = select(effects=effects)
    if not (chosen := selection.chosen):
        return []

    # Each rule's ridge follows from the weights that the chosen rules take together.
    system = gram[np.ix_(chosen, chosen)] + np.diag(ridges[chosen])
    norms = np.linalg.norm(np.linalg.solve(system, negative_gradient[:, chosen].T), axis=1)
    rules = [pool[index] for index in chosen]
    own = penalty.ridges(rules, squares[chosen], norms).tolist()
    return list(map(MergedRule, rules, own, selection.gains.tolist(), values[chosen]))


def _least_gain(models: Sequence[GrownModel], rows: int, noise: float) -> float:
    """Returns what a rule must save on that many rows."""
    loss = rows * float(np.concatenate([model.losses for model in models]).mean())
    saving = rows * float(np.concatenate([model.plain_losses for model in models]).mean()) - loss
    return min(_WORTH_A_RULE * loss, max(_SHARE_OF_SAVING * saving, _LEAST_WORTH * noise))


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
            key = rule_of(_canonical(data, condition) for condition in rule)
            average[key] = average.get(key, 0) + weights
    return list(average), np.array(list(average.values()), "f4").T


def _canonical(data: SearchData, condition: Condition) -> Condition:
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


def _idle_columns(pool: Sequence[Rule], selection: Selection, least: float) -> set[str]:
    gains = defaultdict[str, float](float)
    for index, gain in zip(selection.chosen, selection.gains.tolist(), strict=True):
        for name in columns_of(pool[index]):
            gains[name] += gain
    return {name for rule in pool for name in columns_of(rule) if gains[name] < least}


def _gram(
    data: SearchData, values: Singles, average: Floats, strength: float
) -> tuple[Singles, Floats]:
    """Returns G, and each rule's centred sum of squares. `values` are pool × the first rows."""
    rows, scores = np.arange(values.shape[1]), average @ values
    plain, likelihood = data.clipped.take(rows), data.likelihood.take(rows)
    centred = scores - scores.mean(axis=1, keepdims=True) * data.layout.intercept
    offsets = likelihood.offsets + likelihood.unit * centred.astype(np.float64)
    seed = (data.recipe.job.spec.seed,)
    fit = WorkingFit(plain, replace(likelihood, offsets=offsets), len(rows), 0, seed)
    fit.ridges = ridges_at(plain.factors, strength)
    # The curvature is wanted at the average model, with the plain terms fitted beside its rules.
    # That of a quadratic loss is the same anywhere.
    if not likelihood.family.is_quadratic:
        fit.solve(rounds=3, iterations=5)
    fit.measure(len(values))
    products = fit.products(fit.active.of(values))
    return partial_out(fit.factor().factor, products)[1], products.centred_squares
