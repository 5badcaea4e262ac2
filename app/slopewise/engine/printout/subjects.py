"""Terms that read each subject as a column, so that a ratio or a calendar part can vary alone."""

from collections.abc import Sequence

from slopewise.engine.terms.effects import Subject, as_subject
from slopewise.engine.terms.expressions import (
    CALENDAR_LABELS,
    Bins,
    Calendar,
    Difference,
    Expression,
    Indicator,
    Key,
    Levels,
    Product,
    Ratio,
    Source,
    children,
)
from slopewise.engine.terms.groups import Group


def on_subjects(group: Group) -> Group:
    """Returns a group that scores a frame of subjects as this one scores a frame of columns."""
    return group.but(keys=tuple(map(_key, group.keys)), value=group.value and _value(group.value))


def number_of(subject: Subject, groups: Sequence[Group]) -> Expression | None:
    """Returns the expression that the groups read for a subject, unless it is a category."""
    pending = [group.value for group in groups if group.value is not None]
    pending += [key.of for group in groups for key in group.keys if isinstance(key, Bins)]
    while pending:
        if as_subject(node := pending.pop()) == subject:
            return node
        if isinstance(node, Indicator) and isinstance(node.key, Bins):
            pending.append(node.key.of)
        elif not as_subject(node):
            pending += children(node)
    return None


def _key(key: Key) -> Key:
    if isinstance(key, Calendar):
        return Levels(name=key.name, levels=CALENDAR_LABELS[key.part])
    return key.model_copy(update={"of": _value(key.of)}) if isinstance(key, Bins) else key


def _value(expression: Expression) -> Expression:
    match expression:
        case Source():
            return expression
        case Ratio() | Difference() if subject := as_subject(expression):
            return Source(name=subject.name)
        case Ratio(numerator=top, denominator=bottom):
            return Ratio(numerator=_value(top), denominator=_value(bottom))
        case Difference(left=left, right=right):
            return Difference(left=_value(left), right=_value(right))
        case Product():
            return Product(factors=tuple(map(_value, expression.factors)))
        case Indicator():
            return expression.model_copy(update={"key": _key(expression.key)})
        case _:
            return expression.model_copy(update={"of": _value(expression.of)})
