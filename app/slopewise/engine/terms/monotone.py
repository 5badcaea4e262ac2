"""Monotone effects. A sum of groups moves one way with a column if every group that reads it does.

A slope is held to its sign. A table is fitted as steps from each bin to the next, which are held
to theirs; see `TrainingGroup.accumulation`. Any other term that reads the column is refused.
"""

from collections.abc import Mapping, Sequence
from math import inf, log, log1p, prod, sqrt

from slopewise.engine.spec import Direction
from slopewise.engine.terms.expressions import (
    Bins,
    Clamp,
    Expression,
    Fill,
    Function,
    Indicator,
    Key,
    Levels,
    Product,
    Ramp,
    Source,
    conditions,
    sources,
)
from slopewise.engine.terms.groups import TrainingGroup
from slopewise.engine.terms.survey import LARGEST_VALUE, Facts
from slopewise.errors import InvalidInputError

# A row has an entry for every step below it, so a table's cost grows with its bins.
_MOST_BINS = 256
_FUNCTIONS = {"log": log, "log1p": log1p, "sqrt": sqrt}


def constrain(
    drafts: Sequence[TrainingGroup], monotone: Mapping[str, Direction], facts: Facts
) -> list[TrainingGroup]:
    signs = {name: 1 if way == "increasing" else -1 for name, way in monotone.items()}
    return [
        _constrained(draft, signs, facts) if signs and signs.keys() & set(draft.columns) else draft
        for draft in drafts
    ]


def _constrained(draft: TrainingGroup, signs: Mapping[str, int], facts: Facts) -> TrainingGroup:
    name = next(name for name in draft.columns if name in signs)
    directions = tuple(_sign(key.columns, signs) if key.size > 2 else 0 for key in draft.keys)
    keys = tuple(
        _ordered(key, name, facts) if direction else key
        for key, direction in zip(draft.keys, directions, strict=True)
    )
    if draft.value is not None:
        if any(directions):
            raise _refusal(name, f"its bins multiply {draft.value_name!r} in a cross")
        if not (sign := _sign(sources(draft.value), signs)):
            return draft
        if factors := conditions(draft.value):
            return _signed_rule(draft, factors, signs, facts)
        return draft.but(value=_rising(draft.value, name, facts)[0], slope_sign=sign)
    bins = prod(key.size - 1 for key, way in zip(keys, directions, strict=True) if way)
    if bins > _MOST_BINS:
        raise _refusal(name, f"one table has {bins:,} bins to keep in order, over {_MOST_BINS}")
    return draft.but(keys=keys, directions=directions if any(directions) else ())


def _signed_rule(
    draft: TrainingGroup, factors: Sequence[Expression], signs: Mapping[str, int], facts: Facts
) -> TrainingGroup:
    """Holds a rule to a sign. No condition is negative, so it moves as its conditions do."""
    needed, held = set(), []
    for factor in factors:
        name = next((name for name in sources(factor) if name in signs), None)
        if name is not None:
            if isinstance(factor, Ramp):
                factor = factor.model_copy(update={"of": _rising(factor.of, name, facts)[0]})
                needed.add(signs[name] * (1 if factor.start < factor.end else -1))
            elif isinstance(factor, Indicator) and isinstance(factor.key, Levels):
                rises = ("true" in factor.key.levels) != factor.negated
                needed.add(signs[name] * (1 if rises else -1))
            elif isinstance(factor, Indicator) and isinstance(key := factor.key, Bins):
                _rising(key.of, name, facts)
                # A range rises at its lower edge, and falls at its upper one.
                [code], ends = factor.codes, len(key.edges)
                needed |= {signs[name] * way for way, at in ((1, code), (-1, code < ends)) if at}
            if len(needed) > 1:
                raise _refusal(name, f"the rule {draft.value_name} goes both ways")
        held.append(factor)
    value = Product(factors=tuple(held)) if len(held) > 1 else held[0]
    return draft.but(value=value, slope_sign=needed.pop() if needed else 0)


def _sign(columns: Sequence[str], signs: Mapping[str, int]) -> int:
    return next((signs[name] for name in columns if name in signs), 0)


def _ordered(key: Key, name: str, facts: Facts) -> Key:
    """Returns the key, if its codes rise with its column. Only false and true are such levels."""
    if isinstance(key, Levels):
        return key
    if not isinstance(key, Bins):
        raise _refusal(name, f"{key.name!r} does not follow its order")
    return key.model_copy(update={"of": _rising(key.of, name, facts)[0]})


def _rising(
    expression: Expression, name: str, facts: Facts, *, held: bool = False
) -> tuple[Expression, float]:
    """Returns the expression in a form that never falls as its column rises, and its least value.

    Outside its domain a function would jump to the mean, so its column is `held` at the lowest
    value that training saw.
    """
    if isinstance(expression, Source):
        low = facts.summaries([expression])[0].min if held else -inf
        return Clamp(of=expression, min=low, max=LARGEST_VALUE) if held else expression, low
    if not isinstance(expression, Fill | Clamp | Function):
        raise _refusal(name, "a product, power or ratio of it can go either way")
    inner, low = _rising(expression.of, name, facts, held=held or isinstance(expression, Function))
    if isinstance(expression, Clamp):
        low = min(max(low, expression.min), expression.max)
    elif isinstance(expression, Function):
        try:
            low = _FUNCTIONS[expression.op](low)
        except ValueError:
            raise _refusal(name, f"its {expression.op} is undefined at {low:g}") from None
    return expression.model_copy(update={"of": inner}), low


def _refusal(name: str, cause: str) -> InvalidInputError:
    return InvalidInputError(
        "invalid_spec",
        f"The effect of {name!r} cannot be kept monotone, because {cause}. Change that step, or "
        "remove the column from `features.monotone`.",
    )
