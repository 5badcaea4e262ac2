"""Backward elimination, which removes a short model's weakest terms and effects."""

from collections import defaultdict
from math import inf

from slopewise.engine.data.table import Floats, Mask
from slopewise.engine.search.long_model import Extent
from slopewise.engine.search.rules import Effect, Subject, effect_of, required_sign
from slopewise.engine.search.shortening.least_squares import LeastSquares
from slopewise.engine.search.shortening.prices import Thresholds, term_price
from slopewise.engine.search.shortening.settings import SETTINGS


def prune(fit: LeastSquares, limits: Extent, least: Thresholds) -> None:
    """Removes effects and terms until the model is within the limits, and all that is left pays."""
    real_sums = fit.real_sums()
    while fit.terms:
        extent = fit.teacher.writer.extent(fit.rules)
        if extent.effects > limits.effects:
            _remove_weakest_effect(fit)
            continue
        worth = _worth_by_slot(fit)
        worth[_refuted(fit, real_sums, least)] = 0
        weakest = min(fit.terms, key=worth.__getitem__)
        if worth[weakest] < least.line or extent.lines > limits.lines:
            fit.remove(weakest)
        elif not (_remove_weakest_effect(fit, least.effect) or _remove_lucky_subject(fit)):
            break


def _worth_by_slot(fit: LeastSquares) -> Floats:
    """Returns what each term saves for its price, or 0 for a rule that breaks a monotone order."""
    coef, worth = fit.coef(), fit.savings()
    for slot, rule in fit.terms.items():
        sign = required_sign(rule, fit.teacher.data.monotone) or 0
        is_in_order = len(rule) == 1 or coef[slot, 0] * sign >= 0
        worth[slot] *= is_in_order / term_price(rule[1:], type(rule[0]))
    return worth


def _refuted(fit: LeastSquares, real_sums: Floats, least: Thresholds) -> Mask:
    """Marks the terms that only copy a fault of the teacher, such as a blurred step.

    Given every row, each term must pay its way on the real outcomes, as in Akaike's test.
    Given a sample, one goes only if they bear out almost none of a large saving.
    """
    noise, savings, real = fit.teacher.noise, fit.savings(), fit.savings(real_sums)
    is_refuted: Mask = (savings > noise) & (real < SETTINGS.refuted * savings)
    needed = min(least.strictness / 2, 1) ** 2 * noise
    return is_refuted | (real < needed * fit.teacher.has_every_row)


def _remove_weakest_effect(fit: LeastSquares, least_gain: float = inf) -> bool:
    """Removes it if it saves less than that, and says whether it did."""
    slots = defaultdict[Effect, list[int]](list)
    for slot, rule in fit.terms.items():
        slots[effect_of(rule)].append(slot)
    weakest = min(slots.values(), key=fit.saving)
    if is_weak := fit.saving(weakest) < least_gain:
        for slot in weakest:
            fit.remove(slot)
    return is_weak


def _remove_lucky_subject(fit: LeastSquares) -> bool:
    """Removes a subject that only rules read, unless they save more than luck would.

    Such a rule was the best of thousands, and the best of n idle terms saves about log n.
    """
    slots = defaultdict[Subject, list[int]](list)
    for slot, rule in fit.terms.items():
        for subject in effect_of(rule):
            slots[subject].append(slot)
    in_rules = (own for own in slots.values() if all(len(fit.terms[s]) > 1 for s in own))
    least = SETTINGS.luck * fit.teacher.noise
    lucky = next((own for own in in_rules if fit.saving(own) < least * len(own) ** 0.5), [])
    for slot in lucky:
        fit.remove(slot)
    return bool(lucky)
