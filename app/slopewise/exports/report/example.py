"""One typical row, worked through the model's lines as a reader would with a calculator."""

from collections.abc import Callable, Mapping, Sequence
from math import fsum, log, prod
from xml.etree.ElementTree import Element

import numpy as np

from slopewise.engine.data.table import MISSING_CODE, Floats, Frame
from slopewise.engine.data.target import label_text
from slopewise.engine.inspection.words import telling_words
from slopewise.engine.model import Input
from slopewise.engine.printout import Line, PrintedEffect
from slopewise.engine.printout.notation import PLAIN, in_brief, of_column
from slopewise.exports.report.figures import MOST_CLASSES, Scale, number, output_labels, percent
from slopewise.exports.report.markup import h, table

Value = float | str | None
_MOST_VALUES = 60
_FROM_THE_EXPORT = (
    " These are the table export's weights. Section 3 measures a number's weights from an average "
    "row, so they differ there by a constant."
)


def frame_of(columns: Sequence[Input], rows: Sequence[Mapping[str, Value]]) -> Frame:
    values, levels = {}, {}
    for column in columns:
        cells = [row[column.name] for row in rows]
        if column.text:
            values[column.name] = np.array(cells, object)
        elif column.type in ("number", "datetime"):
            values[column.name] = np.array(cells, np.float64)
        else:
            levels[column.name] = known = tuple({str(c): 0 for c in cells if c is not None})
            codes = [MISSING_CODE if cell is None else known.index(str(cell)) for cell in cells]
            values[column.name] = np.array(codes)
    return Frame(len(rows), values, levels)


def extreme_rows(columns: Sequence[Input]) -> Frame:
    """Returns rows with every number at one end of its range, or all but one of them."""
    rows = [
        {
            c.name: c.typical if c.min is None else c.max if (c is odd) != up else c.min
            for c in columns
        }
        for odd in [None, *columns]
        for up in (True, False)
    ]
    return frame_of(columns, rows)


@np.errstate(over="ignore", invalid="ignore")
def worked_example(scale: Scale, most: int) -> list[Element]:
    """Works the `most` largest effects line by line, and gives the rest as one figure."""
    model, effects = scale.model, scale.printout.effects
    columns = [column for column in model.inputs if column.used]
    row = {column.name: _typical(column, effects) for column in columns}
    frame = frame_of(columns, [row])
    scores = model.scores(frame)
    output = int(scores[0].argmax())
    steps = [["(base)", "", "", scale.base(output)]]
    figures = [_figure(scale.printout.base, 1, scale, output)]
    rest: list[float] = []
    for rank, effect in enumerate(effects):
        for line, amount in _matches(effect, frame):
            figure = _figure(line, amount, scale, output)
            if rank < most:
                working = _working(line, amount, scale, output)
                steps.append([effect.name, line.text, working, _written(figure, scale)])
            (figures if rank < most else rest).append(figure)
    combined: Callable[[list[float]], float] = prod if scale.multiplies else fsum
    if rest:
        others = f"The other {len(effects) - most:,} effects"
        steps.append([others, "", "", _written(combined(rest), scale)])
    total = _written(combined([*figures, *rest]), scale).removeprefix("+")
    if model.target_clock:
        total = scale.total(scores[0, output])
    steps.append(["Product" if scale.multiplies else "Total", "", "", total])
    label = output_labels(model)[output]
    heading = f"{scale.name.capitalize()}{f' for {label}' * bool(label)}"
    given = [f"{column.name} is {value_text(column, row[column.name])}" for column in columns]
    more = ", and the other inputs are typical" * (len(given) > _MOST_VALUES)
    source = _FROM_THE_EXPORT * (len(model.base) > MOST_CLASSES and any(x.parts for x in effects))
    return [
        h("p", f"Take a row where {'; '.join(given[:_MOST_VALUES])}{more}.{source}"),
        h("div.sw-worked", table(["Effect", "Line", "Working", heading], steps, texts=3)),
        h("p", _answer(scale, scores)),
    ]


def value_text(column: Input, value: Value) -> str:
    if value is None or isinstance(value, str):
        return "missing" if value is None else f"“{value}”" if column.text else value
    return in_brief(value, column)


def _typical(column: Input, effects: Sequence[PrintedEffect]) -> Value:
    if column.text and (own := [effect for effect in effects if effect.name == column.name]):
        # A model keeps none of its training texts, so this one is made from its telling words.
        top, _ = telling_words(own[0].model, own[0].groups)
        return next((words[0] for words in top.values() if words), None)
    if isinstance(column.typical, float):
        is_plain = of_column(column) == PLAIN
        return float(in_brief(column.typical, column)) if is_plain else column.typical // 1
    return column.typical


def _matches(effect: PrintedEffect, row: Frame) -> list[tuple[Line, float]]:
    if not effect.has_words:
        return effect.matches(row)
    [weights] = np.sum([group.contribution(row) for group in effect.groups], axis=0)
    return [(Line("level", "", "its words", weights.tolist()), 1)]


def _figure(line: Line, amount: float, scale: Scale, output: int) -> float:
    """Returns what the line gives this row, in the units that the report shows."""
    if not scale.points:
        return float(scale.shown(line.adds(amount))[output])
    if line.slopes:
        return scale.points.of(line) + scale.points.per_unit(line.slopes[0]) * amount
    return scale.points.of(line) * amount


def _written(figure: float, scale: Scale) -> str:
    if scale.points:
        return f"{figure:+,.2f}".removesuffix(".00") if figure else "0"
    return (
        scale.weight(log(figure) if figure > 0 else -np.inf)
        if scale.multiplies
        else scale.weight(figure)
    )


def _working(line: Line, amount: float, scale: Scale, output: int) -> str:
    times, plus = ("^", "×") if scale.multiplies else ("×", "+")
    weight = scale.line(line, output, abs(amount)).removeprefix("+")
    if line.slopes is None:
        return "" if amount == 1 else f"{weight} {times} {number(amount, 6)}"
    slope = scale.slope(line.slopes[output], abs(amount)).removeprefix("+")
    if slope.startswith("-") and not scale.multiplies:
        plus, slope = "-", slope[1:]
    is_level = not (amount and line.slopes[output])
    return "" if is_level else f"{weight} {plus} {slope} {times} {number(amount, 6)}"


def _answer(scale: Scale, scores: Floats) -> str:
    model = scale.model
    [answer] = model.answers(scores).tolist()
    if model.task == "regression":
        unit = f" for each unit of {model.exposure_column}" if model.exposure_column else ""
        said = scale.observed(answer) if model.target_clock else number(answer, 4)
        return f"So the model predicts {said}{unit}."
    if model.classes is None:
        return f"No other cluster has a higher total, so the row is in cluster {answer}."
    shown = answer if model.positive_class is None else model.classes.index(model.positive_class)
    chance = percent(model.probabilities(scores)[0, shown])
    opening = "So"
    if model.positive_class is None:
        second = int(scores[0].argsort()[-2])
        rival = f"{scale.total(scores[0, second])}, for {label_text(model.classes[second])}"
        opening = f"Worked the same way, the next highest total is {rival}. From all the totals,"
    return (
        f"{opening} the probability of {label_text(model.classes[shown])} is {chance}, "
        f"and the model predicts {label_text(model.classes[answer])}."
    )
