"""Terms that read each subject as a column, so that a ratio or a calendar part can vary alone."""

from typing import Any

from slopewise.engine.terms.effects import as_subject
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
)
from slopewise.engine.terms.groups import Group


def on_subjects(group: Group) -> Group:
    """Returns a group that scores a frame of subjects as this one scores a frame of columns."""
    fields: dict[str, Any] = {name: getattr(group, name) for name in Group.__pydantic_fields__}
    fields["keys"] = tuple(map(_key, group.keys))
    fields["value"] = group.value and _value(group.value)
    return Group.model_construct(**fields)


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
