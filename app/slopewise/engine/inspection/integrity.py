"""Checks that a model from outside holds together.

Parsing has already checked each field's type. This checks what spans fields: every shape, index,
size and reference that scoring, explaining and exporting take for granted.
"""

from collections.abc import Iterable, Mapping, Sequence, Sized
from itertools import chain, pairwise
from math import prod
from typing import Any

from slopewise.engine.data.table import BOOLEAN_LEVELS, EXACT_INTEGERS
from slopewise.engine.data.target import label_text
from slopewise.engine.families.spread import LearnedSpread
from slopewise.engine.model import ExactSpread, Input, Model
from slopewise.engine.spec import Limits
from slopewise.engine.terms.exposure import exposure_group
from slopewise.engine.terms.expressions import (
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
    Source,
    children,
)
from slopewise.engine.terms.groups import Group, Terms
from slopewise.engine.terms.text_group import TextGroup
from slopewise.engine.terms.tokens import LONGEST_GRAM, MOST_CHARACTERS
from slopewise.errors import InvalidInputError

MAX_DEPTH = 64
# The product of two such figures, summed over a million terms, is still finite.
MAX_MAGNITUDE = 1e150
# Either side of 1970, and well past the year 9999.
_MAX_SECONDS = 1e12
# A combination of codes is one int64. Each group keeps a table of up to 2²⁰ combinations.
_MAX_COMBINATIONS = 1 << 62
_MAX_TABLE, _MAX_TABLES = 1 << 20, 1 << 28

_NUMERIC = ("number", "datetime")
_DEFAULT_LIMITS = Limits()

Inputs = Mapping[str, Input]


def check_integrity(model: Model, limits: Limits = _DEFAULT_LIMITS) -> None:
    """Raises InvalidInputError, naming the first field that is wrong."""
    _check_task(model)
    _check_sizes(model, limits)
    _distinct([column.name for column in model.inputs] + [model.target], "inputs")
    for index, column in enumerate(model.inputs):
        _check_input(column, f"inputs[{index}]")
    inputs = {column.name: column for column in model.used_inputs}
    for index, group in enumerate(model.groups):
        if isinstance(group, TextGroup):
            _check_text(group, inputs, f"groups[{index}]")
            require(
                not isinstance(model.spread, ExactSpread), "spread", "cannot be exact with text"
            )
        else:
            _check_terms(group, inputs, f"groups[{index}]")
        _check_weights(group, len(model.base), f"groups[{index}]")
    _check_family(model)
    _check_uncertainty(model)
    _check_reports(model)
    _check_score_shares(model)


def require(holds: object, field: str, rule: str) -> None:
    if not holds:
        remedy = "Export the model again and post that file unchanged."
        raise InvalidInputError("invalid_model", f"The model's `{field}` {rule}. {remedy}")


def _check_task(model: Model) -> None:
    task, classes = model.task, model.classes or ()
    for field, belongs in {
        "target": task != "clustering",
        "classes": task == "classification",
        "centroids": task == "clustering",
        "positive_class": len(classes) == 2,
        "threshold": len(classes) == 2,
    }.items():
        rule = f"must be {'given' if belongs else 'null'} for this kind of {task}"
        require((getattr(model, field) is not None) == belongs, field, rule)
    if task == "classification":
        require(len(classes) >= 2, "classes", "must have two labels or more")
        _distinct(classes, "classes")
        _distinct([label_text(label) for label in classes], "classes")
    if len(classes) == 2:
        require(model.positive_class in classes, "positive_class", "must be one of the classes")
        _fractions([model.threshold or 0], "threshold")
    if model.centroids is not None:
        require(model.centroids, "centroids", "must not be empty")
        _length(model.scales, len(model.groups), "scales")
        _moderate(model.scales, "scales", lowest=1 / MAX_MAGNITUDE)
    outputs = len(model.centroids or ()) or (len(classes) if len(classes) > 2 else 1)
    _length(model.base, outputs, "base")
    _moderate(model.base, "base")


def _check_family(model: Model) -> None:
    require(model.task == "regression" or model.family is None, "family", "is for a regression")
    for field, family in {"power": "tweedie", "quantile": "quantile"}.items():
        belongs = (getattr(model, field) is not None) == (model.family == family)
        require(belongs, field, f"must be given for the family {family!r} alone")
    if model.floor is not None:
        require(model.response.is_quadratic, "floor", "is only for least squares")
        _moderate([model.floor], "floor")
    if model.exposure_column is not None:
        require(model.response.link == "log", "exposure_column", "needs a log link")
        term = exposure_group(model.exposure_column).model_dump()
        ends = model.groups and model.groups[-1].model_dump() == term
        require(ends, "groups", "must end with the logarithm of the exposure")


def _check_sizes(model: Model, limits: Limits) -> None:
    most = limits.max_classes
    require(len(model.base) <= most, "base", f"exceeds the limit of {most:,} classes (max_classes)")
    terms = sum(len(group.cells) - len(group.reference) for group in model.groups)
    most = limits.max_width
    require(terms <= most, "groups", f"exceed the limit of {most:,} terms (max_width)")
    sizes = [prod(key.size for key in group.keys) for group in model.groups]
    tables = sum(size for size in sizes if size <= _MAX_TABLE)
    few_enough = max(sizes, default=0) <= _MAX_COMBINATIONS and tables <= _MAX_TABLES
    require(few_enough, "groups", "cross too many levels")


def _check_score_shares(model: Model) -> None:
    if scores := model.score_shares:
        _increasing(scores.edges, "score_shares.edges")
        _fractions(scores.shares, "score_shares.shares")
        cells = len(model.base) if len(model.base) > 1 else len(scores.edges) + 1
        _length(scores.shares, cells, "score_shares.shares")
    if leads := model.lead_shares:
        require(len(model.base) > 1, "lead_shares", "needs several scores")
        _increasing(leads.edges, "lead_shares.edges")
        _fractions(leads.shares, "lead_shares.shares")
        _length(leads.shares, len(leads.edges) + 1, "lead_shares.shares")


def _check_input(column: Input, at: str) -> None:
    numeric = column.type in _NUMERIC
    _distinct(column.levels, f"{at}.levels")
    is_plain_text = column.type == "category" and not (column.levels or column.shares)
    require(
        is_plain_text or not column.text, at, "is `text`, so it must be a category with no levels"
    )
    if column.type == "boolean":
        _known_levels(column.levels, BOOLEAN_LEVELS, f"{at}.levels")
    known = all(0 <= code < len(column.levels) for code in column.rare_levels)
    require(known, f"{at}.rare_levels", "must be indices into `levels`")
    _increasing(column.edges, f"{at}.edges")
    _fractions(column.shares, f"{at}.shares")
    if column.shares:
        bins = len(column.edges) + 1 if numeric else len(column.levels)
        _length(column.shares, bins + 1, f"{at}.shares")
    if column.observed:
        _length(column.observed, len(column.shares) * numeric, f"{at}.observed")
    if not column.used:
        return
    typical_fits = isinstance(column.typical, float if numeric else str | None)
    require(typical_fits, f"{at}.typical", f"must be a {column.type}")
    if numeric:
        extent = [end for end in (column.min, column.max) if end is not None]
        require(len(extent) == 2 and extent[0] <= extent[1], at, "needs a `min` up to its `max`")
        most = _MAX_SECONDS if column.type == "datetime" else MAX_MAGNITUDE
        _moderate([*extent, *column.edges, float(column.typical or 0)], at, -most, most)


def _check_terms(group: Terms, inputs: Inputs, at: str) -> None:
    require(group.keys or group.value, at, "needs keys or a value")
    for index, key in enumerate(group.keys):
        _check_key(key, inputs, f"{at}.keys[{index}]")
    if group.value is None:
        require(group.center == 0, f"{at}.center", "must be 0 where there is no value")
    else:
        _check_expression(group.value, inputs, f"{at}.value")
        require(_is_never_missing(group.value), f"{at}.value", "must fill in missing values")
    require(group.cells, f"{at}.cells", "must not be empty")
    sizes = [key.size for key in group.keys]
    for cell in group.cells:
        _length(cell, len(sizes), f"{at}.cells")
        in_range = all(0 <= code < size for code, size in zip(cell, sizes, strict=True))
        require(in_range, f"{at}.cells", "holds a code that its key does not have")
    _increasing(group.cells, f"{at}.cells")
    _cell_indices(group.reference, group, f"{at}.reference")


def _check_text(group: TextGroup, inputs: Inputs, at: str) -> None:
    name, terms, key_at = group.vocabulary.name, group.vocabulary.terms, f"{at}.keys[0]"
    _reads(name, ("category",), inputs, key_at)
    require(inputs[name].text, key_at, "needs an input that is `text`")
    _distinct(terms, f"{key_at}.terms")
    longest = LONGEST_GRAM if group.vocabulary.unit == "characters" else 2 * MOST_CHARACTERS
    fits = all(0 < len(term) <= longest for term in terms)
    require(fits, f"{key_at}.terms", f"must each have from 1 to {longest:,} characters")
    is_whole = terms and group.cells == tuple((code,) for code in range(len(terms)))
    has_more = (
        group.value or group.center or any(group.fallback) or group.reference or group.std_errors
    )
    require(
        is_whole and not has_more, at, "must have only a cell and a weight for each of its terms"
    )


def _cell_indices(indices: Sequence[int], group: Terms, at: str) -> None:
    _distinct(indices, at)
    require(all(0 <= cell < len(group.cells) for cell in indices), at, "must hold indices of cells")


def _check_weights(group: Group, outputs: int, at: str) -> None:
    _matrix(group.weights, len(group.cells), outputs, f"{at}.weights")
    _length(group.fallback, outputs, f"{at}.fallback")
    _length(group.mean, outputs, f"{at}.mean")
    _moderate(chain(*group.weights, group.fallback, group.mean, [group.center]), at)
    held = not any(any(group.weights[cell]) for cell in group.reference)
    require(held, f"{at}.weights", "must be zero in reference cells")
    _cell_indices(group.fixed, group, f"{at}.fixed")
    _length(group.shares, len(group.cells), f"{at}.shares")
    _fractions(group.shares, f"{at}.shares")
    for name in ("rows", "observed", "exposure"):
        figures = getattr(group, name)
        _length(figures, len(group.cells) if figures else 0, f"{at}.{name}")
        _moderate(filter(None, figures), f"{at}.{name}")
    _moderate(group.rows, f"{at}.rows", 0, EXACT_INTEGERS)
    if group.std_errors is not None:
        _length(group.std_errors, len(group.cells), f"{at}.std_errors")
        _moderate(filter(None, group.std_errors), f"{at}.std_errors", lowest=0)


def _check_key(key: Key, inputs: Inputs, at: str) -> None:
    if isinstance(key, Bins):
        _check_expression(key.of, inputs, f"{at}.of")
    elif isinstance(key, Levels):
        _reads(key.name, ("category", "boolean"), inputs, at)
        _distinct(key.levels, f"{at}.levels")
        codes, count = set(key.merged), len(key.merged)
        is_sound = not count or (count == len(key.levels) and codes == set(range(len(codes))))
        require(is_sound, f"{at}.merged", "must give each level a code, from 0 up with no gaps")
        require(not inputs[key.name].text, at, "takes a text for a category")
        _known_levels(key.levels, inputs[key.name].levels, f"{at}.levels")
    else:
        _reads(key.column, _NUMERIC if key.part == "hour" else ("datetime",), inputs, at)


def _check_expression(expression: Expression, inputs: Inputs, at: str, depth: int = 1) -> None:
    require(depth <= MAX_DEPTH, at, f"is nested more than {MAX_DEPTH} deep")
    match expression:
        case Source():
            _reads(expression.name, _NUMERIC, inputs, at)
        case Clamp():
            require(expression.min <= expression.max, at, "clips to a `min` above its `max`")
        case Fill():
            _moderate([expression.value], at)
        case Ramp():
            _moderate([expression.start, expression.end], at)
            require(expression.start != expression.end, at, "has a ramp of no width")
        case Indicator(key=key):
            _check_key(key, inputs, at)
            require(not getattr(key, "merged", ()), at, "must list its levels singly")
            in_range = all(0 <= code < key.size for code in expression.codes)
            require(in_range, at, "holds a code that its key does not have")
    for child in children(expression):
        _check_expression(child, inputs, at, depth + 1)


def _is_never_missing(expression: Expression) -> bool:
    match expression:
        case Clamp() | Product() | Function(op="days") | Difference() | Ramp() | Indicator():
            return all(map(_is_never_missing, children(expression)))
        case _:
            return isinstance(expression, Fill)


def _check_uncertainty(model: Model) -> None:
    inference, spread = model.inference, model.spread
    if inference is not None:
        require(len(model.base) == 1, "inference", "is only for a model with one output")
        _moderate([inference.intercept_std_error or 0], "inference.intercept_std_error", lowest=0)
        if inference.degrees_of_freedom is not None:
            _freedom(inference.degrees_of_freedom, "inference.degrees_of_freedom")
    if spread is None:
        return
    require(model.task == "regression", "spread", "is only for a regression")
    if isinstance(spread, ExactSpread):
        require(model.response.is_quadratic, "spread", "can be exact only for least squares")
        terms = 1 + sum(len(group.cells) for group in model.groups)
        _matrix(spread.factor, terms, max(map(len, spread.factor), default=0), "spread.factor")
        _moderate(chain(*spread.factor, [spread.sigma]), "spread")
        _freedom(spread.degrees_of_freedom, "spread.degrees_of_freedom")
    elif isinstance(spread, LearnedSpread):
        _check_learned_spread(model, spread)
    else:
        _fractions(spread.coverage, "spread.coverage")
        _increasing(spread.coverage, "spread.coverage")
        _length(spread.half_widths, len(spread.coverage), "spread.half_widths")
        _moderate(spread.half_widths, "spread.half_widths", lowest=0)


def _check_learned_spread(model: Model, spread: LearnedSpread) -> None:
    inputs = {column.name: column for column in model.used_inputs}
    inputs[model.target or ""] = Input(name="", type="number")
    _moderate([spread.unit], "spread.unit", lowest=0)
    _moderate([spread.power], "spread.power", 0, 1 if model.response.link == "log" else 0)
    for table in spread.factors:
        _check_key(table.key, inputs, "spread.factors")
        _length(table.values, table.key.size + 1, "spread.factors")
        _moderate(table.values, "spread.factors", lowest=0)
    shapes = spread.shapes
    is_table = shapes.value is None and prod(key.size for key in shapes.keys) <= _MAX_TABLE
    require(is_table, "spread.shapes", "must be a small table, with no value")
    if shapes.keys or shapes.cells != ((),):
        _check_terms(shapes, inputs, "spread.shapes")
    require(spread.probabilities, "spread.probabilities", "must not be empty")
    _fractions(spread.probabilities, "spread.probabilities")
    _increasing(spread.probabilities, "spread.probabilities")
    _matrix(spread.quantiles, len(shapes.cells) + 1, len(spread.probabilities), "spread.quantiles")
    _moderate(chain(*spread.quantiles), "spread.quantiles")


def _check_reports(model: Model) -> None:
    """Checks the parts that are only shown, which a chart still needs in the right shape."""
    read = {name for group in model.groups for name in group.columns}
    known = all(read.issuperset(effect.columns) for effect in model.importance)
    require(known, "importance", "must name the columns of its groups")
    classes = len(model.classes or ())
    for part, metrics in model.metrics:
        if metrics is not None and metrics.confusion is not None:
            _matrix(metrics.confusion, classes, classes, f"metrics.{part}.confusion")
    if model.path is not None:
        for point in model.path.points:
            _matrix(point.weights, len(model.path.terms), len(model.base), "path.points.weights")
    if model.surface is not None:
        _matrix(model.surface.values, len(model.surface.y), len(model.surface.x), "surface.values")


def _reads(name: str, types: Sequence[str], inputs: Inputs, at: str) -> None:
    fits = name in inputs and inputs[name].type in types
    require(fits, at, f"reads {name!r}, which is not a {' or '.join(types)} input in use")


def _known_levels(levels: Iterable[str], known: Iterable[str], at: str) -> None:
    require(set(levels).issubset(known), at, "holds a level that its column does not have")


def _length(items: Sized, length: int, at: str) -> None:
    if len(items) != length:
        require(False, at, f"has length {len(items)} where {length} is needed")


def _matrix(rows: Sequence[Sized], height: int, width: int, at: str) -> None:
    _length(rows, height, at)
    for row in rows:
        _length(row, width, at)


def _distinct(items: Sequence[Any], at: str) -> None:
    require(len(set(items)) == len(items), at, "must have no repeats")


def _increasing(items: Sequence[Any], at: str) -> None:
    require(all(a < b for a, b in pairwise(items)), at, "must be in increasing order")


def _fractions(values: Iterable[float], at: str) -> None:
    # A share is a ratio of two rounded sums.
    require(all(0 <= value <= 1 + 1e-9 for value in values), at, "must lie between 0 and 1")


def _moderate(
    values: Iterable[float], at: str, lowest: float = -MAX_MAGNITUDE, highest: float = MAX_MAGNITUDE
) -> None:
    rule = f"holds a figure outside the range from {lowest:g} to {highest:g}"
    require(all(lowest <= value <= highest for value in values), at, rule)


def _freedom(degrees: float, at: str) -> None:
    # Nearer to zero, the quantiles of Student's t overflow.
    _moderate([degrees], at, lowest=0.1)
