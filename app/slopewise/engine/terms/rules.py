"""A rule as an expression: the product of its conditions, each of which is from 0 to 1."""

from slopewise.engine.steps import Condition, RuleStep
from slopewise.engine.terms.expressions import (
    CALENDAR_LABELS,
    MISSING_LABEL,
    Calendar,
    Difference,
    Expression,
    Fill,
    Indicator,
    Levels,
    Product,
    Ramp,
    Ratio,
    edge_label,
    is_missing,
)
from slopewise.engine.terms.scope import Scope

_LEVELS_SHOWN = 6


def compile_rule(rule: RuleStep, scope: Scope) -> tuple[str, Expression]:
    """Its label and its value."""
    parts = [(_member if c.start is None else _ramp)(c, scope) for c in rule.when]
    labels, factors = zip(*parts, strict=True)
    return "*".join(labels), Product(factors=factors) if len(factors) > 1 else factors[0]


def _ramp(condition: Condition, scope: Scope) -> tuple[str, Expression]:
    start, end, number = condition.start, condition.end, scope.number(condition.column)
    assert start is not None
    assert end is not None
    value, dates = number.filled, number.dates and not (condition.minus or condition.over)
    if condition.minus is not None:
        value = Difference(left=value, right=scope.number(condition.minus).filled)
    elif condition.over is not None:
        ratio = Ratio(numerator=value, denominator=scope.number(condition.over).filled)
        value = Fill(of=ratio, value=start)
    if value is not number.filled:
        scope.check_size(value)
    label = f"ramp({condition.subject}, {edge_label(start, dates)}, {edge_label(end, dates)})"
    return label, Ramp(of=value, start=start, end=end)


def _member(condition: Condition, scope: Scope) -> tuple[str, Expression]:
    name, negated = condition.column, condition.among is None
    listed = tuple(dict.fromkeys(condition.among or condition.not_among or ()))
    label = _membership_label(name, listed, negated)
    keys = scope.keys(name)
    if len(keys) == 1 and isinstance(key := keys[0], Calendar):
        labels = (*CALENDAR_LABELS[key.part], None)
        if unknown := [level for level in listed if level not in labels]:
            raise scope.error(f"lists {unknown[0]!r}, but {name!r} is like {labels[0]!r}.")
        return label, Indicator(key=key, codes=sorted(map(labels.index, listed)), negated=negated)
    if len(keys) == 1 and isinstance(key := keys[0], Levels):
        # As in a cross, a level that these rows lack is no error: the recipe may be from others.
        own = tuple(level for level in listed if level in key.positions)
        codes = range(len(own) + (None in listed))
        return label, Indicator(key=Levels(name=key.name, levels=own), codes=codes, negated=negated)
    if listed != (None,):
        raise scope.error(f"lists levels of the number {name!r}. Give it `from` and `to`.")
    return label, is_missing(scope.number(name).raw, negated=negated)


def _membership_label(name: str, listed: tuple[str | None, ...], negated: bool) -> str:
    shown = [MISSING_LABEL if level is None else level for level in listed]
    if len(shown) == 1:
        return f"{name}{'!=' if negated else '='}{shown[0]}"
    if len(shown) > _LEVELS_SHOWN + 1:
        shown[_LEVELS_SHOWN:] = [f"{len(shown) - _LEVELS_SHOWN} more"]
    return f"{name} {'not in' if negated else 'in'} {{{', '.join(shown)}}}"
