"""Terms in words, exact enough that a person can work a row by hand from them."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import assert_never

from slopewise.engine.model import Input
from slopewise.engine.printout.notation import (
    PLAIN,
    Inputs,
    Notation,
    in_brief,
    notation_of,
    of_column,
)
from slopewise.engine.terms.expressions import (
    MISSING_LABEL,
    Bins,
    Clamp,
    Difference,
    Expression,
    Fill,
    Function,
    Indicator,
    Key,
    Levels,
    Product,
    Ramp,
    Ratio,
    Source,
    children,
    conditions,
    sources,
)

_FUNCTIONS = {
    "log": "the natural logarithm of {}",
    "log1p": "the natural logarithm of 1 plus {}",
    "sqrt": "the square root of {}",
    "days": "{} in days since 1970",
}
_POWERS = {2: "squared", 3: "cubed"}
# A level is quoted where it could be taken for a part of the list or the sentence around it.
_AMBIGUOUS = re.compile(r'[,"×]| or | and |^not |^\(')
_NO_LIMIT = 1e150
_BOUND = re.compile(r"(?:(?<=\[)|(?<=, ))-?\d+(?:\.\d+)?(?:e[-+]?\d+)?(?=[,)])")


@dataclass(frozen=True)
class Units:
    """What notes call a line's figures, and how they write them."""

    name: str = "weight"
    multiplies: bool = False
    """Whether lines multiply, as relativities do, instead of adding."""
    weight: Callable[[float], str] = PLAIN.rounded
    slope: Callable[[float], str] = PLAIN.rounded
    is_brief: bool = False
    """Whether to round means, and leave out the long curve of a level that training lacked."""

    def scaling(self, what: str, amount: str) -> str:
        """Says how a figure is made to count `amount` times."""
        if self.multiplies:
            return f"Raise {what} to the power of {amount}"
        return f"Multiply {what} by {amount}"


WEIGHTS = Units()


def either(items: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def levels_on(key: Key, code: int) -> tuple[str, ...]:
    """Returns the levels of a category that have this code."""
    if not isinstance(key, Levels) or code == key.size - 1:
        return ()
    return tuple(key.levels[at] for at in key.members[code]) if key.merged else (key.levels[code],)


def cell_label(key: Key, code: int, inputs: Inputs) -> str:
    """Writes a cell as the table's `level` does. Merged levels are all listed."""
    if isinstance(key, Bins):
        return range_label(key, code, notation_of(key.of, inputs))
    levels = levels_on(key, code)
    return either(list(map(_quoted, levels))) if levels[1:] else key.label(code)


def range_label(key: Bins, code: int, notation: Notation) -> str:
    return with_times(key.label(code), notation)


def with_times(text: str, notation: Notation) -> str:
    """Rewrites the seconds in a range or a ramp, such as `start=[30600, 36000)`."""
    if not notation.is_clock:
        return text
    return _BOUND.sub(lambda found: notation.exact(float(found[0])), text)


def cell_text(key: Key, code: int, inputs: Inputs) -> str:
    """Writes a cell for a reader, who gets `18 to under 25` in place of `[18, 25)`."""
    if not isinstance(key, Bins) or code == key.size - 1:
        return cell_label(key, code, inputs)
    notation = notation_of(key.of, inputs)
    edges = list(map(notation.exact, key.edges[max(code - 1, 0) : code + 1]))
    under, onward = ("before", "or later") if _is_moment(notation) else ("under", "or more")
    if len(edges) != 1:
        return f" to {under} ".join(edges) or "not missing"
    return f"{edges[0]} {onward}" if code else f"{under} {edges[0]}"


def _quoted(level: str) -> str:
    return json.dumps(level, ensure_ascii=False) if _AMBIGUOUS.search(level) else level


def _is_moment(notation: Notation) -> bool:
    return notation.kind in ("datetime", "time_of_day")


def code_text(code: float, column: Input) -> str:
    """A code such as −999 among times is no time itself."""
    return (PLAIN if column.clock else of_column(column)).exact(code)


def quantity(expression: Expression, inputs: Inputs) -> str:
    """Says what a number is: `age`, `age squared`, `rooms divided by households`."""
    # A time keeps its notation when it is held or taken from another. Other sums need a number.
    is_sum = not notation_of(expression, inputs).is_clock
    parts = [_operand(child, inputs, is_sum) for child in children(expression)]
    if conditions(expression):
        return f"how far it holds that {sentence(expression, inputs)}"
    match expression:
        case Source():
            return expression.name
        case Fill():
            return quantity(expression.of, inputs)
        case Clamp():
            low, high = map(notation_of(expression, inputs).exact, (expression.min, expression.max))
            is_open = expression.max >= _NO_LIMIT
            return f"{parts[0]} held " + (
                f"at {low} or more" if is_open else f"between {low} and {high}"
            )
        case Function():
            return _FUNCTIONS[expression.op].format(parts[0])
        case Product():
            powers = ((part, parts.count(part)) for part in dict.fromkeys(parts))
            return " times ".join(
                part if n == 1 else f"{part} {_POWERS.get(n, f'to the power of {n}')}"
                for part, n in powers
            )
        case Ratio():
            return " divided by ".join(parts)
        case Difference():
            is_mixed = is_sum and notation_of(expression.left, inputs).kind == "datetime"
            return " minus ".join(parts) + " in seconds" * is_mixed
        case Ramp() | Indicator():
            raise AssertionError("Each is a condition.")
        case _:
            assert_never(expression)


def _operand(expression: Expression, inputs: Inputs, as_number: bool) -> str:
    words = quantity(expression, inputs)
    if as_number:
        words = notation_of(expression, inputs).counting(words, "second")
    return words if (words,) == sources(expression) else f"({words})"


def sentence(rule: Expression, inputs: Inputs, *, is_brief: bool = False) -> str:
    """Says when a rule holds: `smoker is yes and bmi is 30 or more`."""
    if code := _code_test(rule, inputs):
        return code
    return " and ".join(_condition(condition, inputs, is_brief) for condition in conditions(rule))


def _code_test(rule: Expression, inputs: Inputs) -> str | None:
    """A code, such as −999, is tested for as a value that is missing only once codes are."""
    match conditions(rule):
        case (
            Fill(of=Clamp(of=Source(name=name, without=(code,))), value=1),
            Fill(of=Clamp(of=Source(name=other, without=())), value=0),
        ) if name == other:
            return f"{name} is {code_text(code, inputs[name])}"
    return None


def _condition(condition: Expression, inputs: Inputs, is_brief: bool) -> str:
    match condition:
        case Ramp(of=of, start=start, end=end):
            notation = notation_of(of, inputs)
            ways = ("earlier", "later") if _is_moment(notation) else ("less", "more")
            first, full = (notation.ramp_end(at, end - start, is_brief) for at in (start, end))
            name, way = quantity(of, inputs), ways[end > start]
            return f"{name} is {full} or {way} (phased in from {first})"
        case Indicator(key=key, codes=codes, negated=negated):
            name = quantity(key.of, inputs) if isinstance(key, Bins) else key.name
            listed = either([_choice(key, c, inputs) for c in codes]) or "a level that no row had"
            return f"{name} is {'not ' * negated}{listed}"
        case Fill(of=Clamp(of=of), value=value):
            return f"{quantity(of, inputs)} is {'' if value else 'not '}missing"
    raise AssertionError("There is no other kind of condition.")


def _choice(key: Key, code: int, inputs: Inputs) -> str:
    if code == key.size - 1:
        return MISSING_LABEL.strip("()")
    return cell_text(key, code, inputs) if isinstance(key, Bins) else _quoted(key.label(code))


def mean_text(value: float, of: Expression, inputs: Inputs, units: Units) -> str:
    notation = notation_of(of, inputs)
    if not units.is_brief:
        return notation.rounded(value)
    while isinstance(of, Fill | Clamp):
        of = of.of
    return (
        in_brief(value, inputs[of.name]) if isinstance(of, Source) else notation.near(value, value)
    )


def gap_notes(expressions: Iterable[Expression], inputs: Inputs, units: Units) -> list[str]:
    """Says what each missing or undefined value in the expressions counts as."""
    notes = (note for expression in expressions for note in _gap_notes(expression, inputs, units))
    return list(dict.fromkeys(notes))


def _gap_notes(expression: Expression, inputs: Inputs, units: Units) -> Iterator[str]:
    if _code_test(expression, inputs):
        return
    match expression:
        case Source(name=name, without=codes) if codes:
            shown = [code_text(code, inputs[name]) for code in codes]
            yield f"In {name}, {either(shown)} counts as missing."
        case Fill(of=Source(name=name) as of, value=value):
            yield f"A missing {name} counts as {mean_text(value, of, inputs, units)}."
        case Ramp(of=Fill(of=Ratio() as ratio, value=value), start=start) if value == start:
            # Each ramp fills the gap with its own start, so one note serves them all.
            yield f"Where {quantity(ratio, inputs)} is undefined, a condition on it is not met."
            expression = ratio
        case Fill(of=Function(of=Clamp(min=least))) if least > 0:
            pass
        case Fill(of=of, value=value) if not conditions(expression):
            filling = mean_text(value, of, inputs, units)
            yield f"Where {quantity(of, inputs)} is undefined, it counts as {filling}."
        case Indicator(key=Bins(of=of)):
            yield from _gap_notes(of, inputs, units)
            if isinstance(of, Ratio):
                yield "A division by zero is in no range."
    for child in children(expression):
        yield from _gap_notes(child, inputs, units)
