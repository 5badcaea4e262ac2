"""A model as one Python module that needs only the standard library.

Names and values enter the code through `repr` alone, comments included, so they stay text.
"""

import ast
import inspect
from collections.abc import Iterable, Sequence
from functools import cache
from textwrap import indent
from typing import assert_never

from slopewise.engine.data.target import label_text
from slopewise.engine.families.classification import Binomial
from slopewise.engine.families.family import Link
from slopewise.engine.families.regression import LOWEST_LOG
from slopewise.engine.model import Model
from slopewise.engine.terms import tokens
from slopewise.engine.terms.expressions import (
    DAYS_OF_YEAR,
    Bins,
    Calendar,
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
)
from slopewise.engine.terms.groups import Group
from slopewise.engine.terms.text_group import TextGroup
from slopewise.exports import runtime
from slopewise.exports.cuts import cuts_of
from slopewise.tables import cells
from slopewise.tables.schema import Schema

_INVERSE_LINKS: dict[Link, str] = {
    "identity": "scores[0]",
    "log": f"exp(scores[0]) if scores[0] >= {LOWEST_LOG} else 0.0",
    "logit": "[logistic({}scores[0]), logistic({}scores[0])]",
    "softmax": "softmax(scores)",
    "one_vs_rest": "softmax(list(map(log_logistic, scores)))",
}
_MODULE = '''\
"""A model exported by Slopewise. It runs on Python 3.10 or later, with nothing installed.

`predict(row)` takes a dict by column name, and raises ValueError for a row that it cannot read.
"""

{imports}

TARGET = {target!r}
BASE = {base!r}


def predict(row):
    scores = add_up(BASE, terms(read_row(row)))
{decision}


def terms(row):
    """Each term's weights, one for each score, and the value that they multiply."""
{terms}


{tables}

# How the training file's cells were read.
RULES = {rules}
OTHER_COLUMNS = {others!r}


# Everything from here on is the same in every export.

{library}


read_row = row_reader(RULES, OTHER_COLUMNS)
'''


def to_python(model: Model, schema: Schema) -> str:
    rules = schema.for_model(model).rules(column.name for column in model.inputs if column.used)
    numbered = list(enumerate(map(Group.unmerged, model.groups), 1))
    imports, library = _library()
    return _MODULE.format(
        imports=imports,
        target=model.target,
        base=list(model.base),
        decision=indent(_decision(model), "    "),
        terms="\n".join(f"    {_term(*entry)}" for entry in numbered) or "    return []",
        tables="\n\n".join(
            _tables(number, group) for number, group in numbered if not group.is_number
        ),
        rules=_dictionary(rules.items()),
        others=[rule.name for rule in schema.columns if rule.name not in rules],
        library=library,
    )


def _decision(model: Model) -> str:
    """`Model.answers` and `Model.probabilities`, as source."""
    family = model.response
    if model.task == "clustering":
        return 'return {"value": scores.index(max(scores))}  # The nearest centroid scores highest.'
    if model.classes is None:
        mean = _INVERSE_LINKS[family.link]
        value = mean if model.floor is None else f"max({mean}, {model.floor!r})"
        return f'return {{"value": {value}}}'
    value = f"{list(model.classes)!r}[scores.index(max(scores))]"
    shares = _INVERSE_LINKS[family.link]
    if isinstance(family, Binomial):
        positive, negative = model.classes[family.positive], model.classes[1 - family.positive]
        value = f"{positive!r} if logistic(scores[0]) >= {family.threshold!r} else {negative!r}"
        shares = shares.format(*(("-", "") if family.positive else ("", "-")))
    labels = [label_text(label) for label in model.classes]
    return (
        f"value = {value}\nprobabilities = dict(zip({labels!r}, {shares}))\n"
        'return {"value": value, "probabilities": probabilities}'
    )


def _term(number: int, group: Group) -> str:
    if isinstance(group, TextGroup):
        key = group.vocabulary
        text = f"row[{key.name!r}], {key.unit!r}, WEIGHTS_{number}, composed={key.composed}"
        return f"yield from text_weights({text})"
    value = "1" if group.value is None else formula(group.value)
    if group.center:
        value += f" - {group.center!r}"
    if not group.keys:
        return f"yield {list(group.weights[0])!r}, {value}"
    keys = [_key(key, f"BINS_{number}_{place}") for place, key in enumerate(group.keys, 1)]
    cell = keys[0] if len(keys) == 1 else f"({', '.join(keys)})"
    return f"yield WEIGHTS_{number}.get({cell}, {list(group.fallback)!r}), {value}"


def formula(expression: Expression) -> str:
    match expression:
        case Source():
            cell, codes = f"row[{expression.name!r}]", expression.without
            return f"without({cell}, {codes!r})" if codes else cell
        case Fill():
            return f"fill({formula(expression.of)}, {expression.value!r})"
        case Clamp():
            return f"clip({formula(expression.of)}, {expression.min!r}, {expression.max!r})"
        case Function():
            return f"{expression.op}({formula(expression.of)})"
        case Product():
            return f"({' * '.join(map(formula, expression.factors))})"
        case Ratio():
            return f"ratio({formula(expression.numerator)}, {formula(expression.denominator)})"
        case Difference():
            return f"({formula(expression.left)} - {formula(expression.right)})"
        case Ramp():
            return f"ramp({formula(expression.of)}, {expression.start!r}, {expression.end!r})"
        case Indicator(key=Bins() as key):
            cuts = cuts_of(key)
            met = [int((c in expression.codes) != expression.negated) for c in cuts.codes]
            met.append(int((cuts.missing in expression.codes) != expression.negated))
            return f"bin_of({formula(cuts.of)}, {list(cuts.edges)!r}, {met!r})"
        case Indicator(key=key):
            outcomes = _outcomes(key)
            listed = [outcomes[code] for code in expression.codes]
            return f"({_key(key, '')} {'not in' if expression.negated else 'in'} {listed!r})"
        case _:
            assert_never(expression)


def _key(key: Key, bins: str) -> str:
    match key:
        case Levels():
            return f"row[{key.name!r}]"
        case Bins():
            return f"bin_of({formula(cuts_of(key).of)}, *{bins})"
        case Calendar():
            return f"calendar(row[{key.column!r}], {key.part!r})"
        case _:
            assert_never(key)


def _outcomes(key: Key) -> Sequence[str | int | None]:
    """What the code for a key gives, for each of the key's codes."""
    if isinstance(key, Levels):
        return [*key.levels, None]
    if isinstance(key, Calendar) and key.part == "day":
        return [*(100 * day.month + day.day for day in DAYS_OF_YEAR), None]
    if isinstance(key, Calendar):
        first = int(key.part in ("month", "week", "monthday"))
        return [*range(first, first + key.size - 1), None]
    # Dates are shown to the microsecond, and two edges may be closer than that.
    labels = [key.label(code) for code in range(key.size)]
    return labels if len(set(labels)) == len(labels) else range(key.size)


def _tables(number: int, group: Group) -> str:
    """The edges of a group's bins, and its weights by cell."""
    if isinstance(group, TextGroup):
        by_term = zip(group.vocabulary.terms, map(list, group.weights), strict=True)
        return f"# {group.vocabulary.name!r}\nWEIGHTS_{number} = {_dictionary(by_term)}"
    lines = [f"# {' × '.join(repr(key.name) for key in group.keys)}"]
    outcomes = [_outcomes(key) for key in group.keys]
    for place, (key, names) in enumerate(zip(group.keys, outcomes, strict=True), 1):
        if isinstance(key, Bins):
            cuts = cuts_of(key)
            bins = [names[code] for code in (*cuts.codes, cuts.missing)]
            lines.append(f"BINS_{number}_{place} = (\n    {list(cuts.edges)!r},\n    {bins!r},\n)")
    named = (tuple(outcomes[axis][code] for axis, code in enumerate(c)) for c in group.cells)
    keys = (cell[0] if len(cell) == 1 else cell for cell in named)
    weights = _dictionary(zip(keys, map(list, group.weights), strict=True))
    return "\n".join([*lines, f"WEIGHTS_{number} = {weights}"])


def _dictionary(items: Iterable[tuple[object, object]]) -> str:
    return "{\n" + "".join(f"    {key!r}: {value!r},\n" for key, value in items) + "}"


@cache
def _library() -> tuple[str, str]:
    """The imports and the bodies of the modules that an export carries."""
    imports, bodies = set(), []
    for source in map(inspect.getsource, (cells, tokens, runtime)):
        found = [n for n in ast.parse(source).body if isinstance(n, ast.Import | ast.ImportFrom)]
        imports |= {line for line in map(ast.unparse, found) if "slopewise" not in line}
        bodies.append("\n".join(source.splitlines()[found[-1].end_lineno :]).strip())
    ordered = sorted(imports, key=lambda line: (line.startswith("from"), line))
    return "\n".join(ordered), "\n\n\n".join(bodies)
