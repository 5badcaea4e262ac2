"""A rule as an expression: the product of its conditions, each of which is from 0 to 1."""

from slopewise.engine.steps import Condition, Quantity, RuleStep
from slopewise.engine.terms.expressions import (
    CALENDAR_LABELS,
    MISSING_LABEL,
    Bins,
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
    level_list,
)
from slopewise.engine.terms.scope import Scope


def compile_rule(rule: RuleStep, scope: Scope) -> tuple[str, Expression]:
    """Returns the rule's label and its value."""
    parts = [_condition(condition, scope) for condition in rule.when]
    labels, factors = zip(*parts, strict=True)
    return "*".join(labels), Product(factors=factors) if len(factors) > 1 else factors[0]


def compile_ramp(
    quantity: Quantity, start: float, end: float, scope: Scope
) -> tuple[str, Expression]:
    value, dates = _quantity(quantity, scope)
    if quantity.over is not None:
        value = Fill(of=value, value=start)
    label = f"ramp({quantity.subject}, {edge_label(start, dates)}, {edge_label(end, dates)})"
    return label, Ramp(of=value, start=start, end=end)


def _condition(condition: Condition, scope: Scope) -> tuple[str, Expression]:
    if condition.start is not None and condition.end is not None:
        return compile_ramp(condition, condition.start, condition.end, scope)
    return (_range if condition.edges else _member)(condition, scope)


def _quantity(quantity: Quantity, scope: Scope) -> tuple[Expression, bool]:
    """Returns its value, which only division by zero leaves missing, and whether it is a date."""
    number = scope.number(quantity.column)
    value: Expression
    if quantity.minus is not None:
        value = Difference(left=number.filled, right=scope.number(quantity.minus).filled)
    elif quantity.over is not None:
        value = Ratio(numerator=number.filled, denominator=scope.number(quantity.over).filled)
    else:
        return number.filled, number.dates
    scope.check_size(value)
    return value, False


def _range(condition: Condition, scope: Scope) -> tuple[str, Expression]:
    value, dates = _quantity(condition, scope)
    key = Bins(name=condition.subject, of=value, edges=condition.edges, dates=dates)
    code = int(condition.at_least is not None)
    return f"{key.name}={key.label(code)}", Indicator(key=key, codes=(code,))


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
    return f"{name} {'not in' if negated else 'in'} {level_list(shown)}"
