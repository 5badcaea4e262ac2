"""One effect as a chart beside its table. The report, the pages and notebooks all show this."""

from collections.abc import Sequence
from functools import partial
from xml.etree.ElementTree import Element

import numpy as np

from slopewise.engine.data.table import Frame
from slopewise.engine.inspection.effects import Effects, effects, most_lines
from slopewise.engine.inspection.weights import limits
from slopewise.engine.inspection.words import telling_words
from slopewise.engine.model import Model
from slopewise.engine.printout import Line, PrintedEffect, Printout
from slopewise.engine.printout.curves import CurvePart
from slopewise.engine.printout.lines import Part
from slopewise.engine.printout.notation import PLAIN, Notation
from slopewise.engine.printout.points import Points
from slopewise.exports.report import svg
from slopewise.exports.report.charts import Drawing
from slopewise.exports.report.example import extreme_rows
from slopewise.exports.report.figures import (
    MOST_CLASSES,
    Scale,
    amount,
    number,
    output_labels,
    percent,
)
from slopewise.exports.report.markup import h, style_sheet, table, to_html

_WORDS_IN_ALL = 24
# A table with a line of more characters than this goes under its chart, at full width.
_WORDY = 70
_EXTREMES = "Each line gives only its highest and lowest. The table export has every weight."


def illustrated(model: Model, points: Points | None, *, limit: int, offset: int) -> Effects:
    """Returns a page of effects, each with its HTML."""
    page, scale = effects(model, limit=limit, offset=offset), Scale(Printout(model), points)
    items = tuple(
        item.model_copy(update={"html": to_html(effect_view(effect, scale, most_lines(model)))})
        for item, effect in zip(page.items, scale.printout.effects[offset:], strict=False)
    )
    shared = {"css": style_sheet("effects"), "how_to_read": scale.how_to_read()}
    return page.model_copy(update={"items": items, **shared})


def effect_view(effect: PrintedEffect, scale: Scale, most: int, *, charted: bool = True) -> Element:
    if effect.has_words:
        return _words_view(effect, scale)
    placed = list(effect.lines(most))
    lines = [line for _, line in placed]
    reach = _reach(effect, lines)
    drawing = Drawing(effect, scale, lines)
    if len(effect.model.base) > MOST_CLASSES:
        # Such a table cannot be worked by hand, so the notes on doing that would only mislead.
        notes = [_EXTREMES]
        if drawing.is_along_a_number and lines[0].kind in ("knot", "level"):
            notes.insert(0, "These weights are measured from an average row.")
            lines = _centred(effect, placed)
    else:
        notes = effect.notes(scale.units(reach))
    if len(lines) < effect.line_count:
        notes.append(
            f"These are {len(lines):,} of its {effect.line_count:,} lines. "
            "The table export has them all."
        )
    chart = drawing.chart() if charted else None
    grid = _lines_table(lines, scale, reach, _along(effect).unit)
    next(grid.iter("th")).set("data-of", effect.name)
    has_blocks = len(effect.parts) > 1 and any(part.size > 1 for part in effect.parts)
    for index, row in enumerate(grid.iterfind("tbody/tr")):
        row.set("data-line", str(index))
        if has_blocks and index and placed[index][0] is not placed[index - 1][0]:
            row.set("class", "part")
    if has_blocks:
        notes.insert(0, "A row takes the line that it matches, if any, in each block of the table.")
    view = _view(chart, grid, notes)
    if max(len(line.text) for line in lines) > _WORDY:
        view.set("class", "sw-effect wordy")
    return view


def _centred(effect: PrintedEffect, placed: Sequence[tuple[Part, Line]]) -> list[Line]:
    """Measures its curve from an average row, as its chart does. Other parts add to the curve."""
    return [
        line._replace(weights=(line.weights - effect.average).tolist())
        if part is effect.parts[0]
        else line
        for part, line in placed
    ]


def _view(chart: Element | None, lines: Element, notes: Sequence[str]) -> Element:
    said = h("p.sw-notes", " ".join(notes)) if notes else None
    return h("div.sw-effect", chart, h("div.sw-lines", lines), said)


def _along(effect: PrintedEffect) -> Notation:
    """Returns the notation of the number that its curve runs along."""
    return next((part.notation for part in effect.parts if isinstance(part, CurvePart)), PLAIN)


def _reach(effect: PrintedEffect, lines: Sequence[Line]) -> float:
    """Returns the most that any of its slopes is multiplied by, within the training ranges."""
    rows = extreme_rows([effect.inputs[name] for name in effect.columns])
    with np.errstate(over="ignore", invalid="ignore"):
        amounts = np.abs([part.locate(rows)[1] for part in effect.parts])
    knots = [line.at for line in lines if line.kind == "knot" and line.at is not None]
    gaps = np.diff(np.unique(knots)) / _along(effect).size
    return float(np.max([*amounts[np.isfinite(amounts)], *gaps], initial=0)) or 1


def _lines_table(lines: Sequence[Line], scale: Scale, reach: float, unit: str) -> Element:
    model, labels = scale.model, output_labels(scale.model)
    name = scale.name.capitalize()
    if len(labels) > MOST_CLASSES:
        headings = ["Raises most", "Lowers most"]
    else:
        slope = "Slope" if unit == "unit" else f"Slope per {unit}"
        headings = [title for x in labels for title in (x or name, slope + f" for {x}" * bool(x))]
    write = partial(amount, model=model) if scale.adds_times else partial(number)
    rows = []
    for line in lines:
        count, observed, exposure = line.outcome or (None, None, None)
        bounds = sorted(scale.shown(limits(line, model) or ()).tolist())
        digits = _digits_to_tell_apart(bounds)
        weight, *others = _weights(line, scale, reach)
        rows.append(
            [
                line.text + " (fixed)" * line.is_fixed,
                weight,
                " to ".join(write(x, digits=digits) for x in bounds),
                *others,
                "" if count is None else f"{count:,}",
                number(exposure),
                scale.observed(observed),
            ]
        )
    has_knots = any(line.kind == "knot" for line in lines)
    evidence = ["Rows up to next" if has_knots else "Rows", "Exposure", scale.observed_name]
    return table(["Line", headings[0], "95% limits", *headings[1:], *evidence], rows)


def _digits_to_tell_apart(bounds: Sequence[float]) -> int:
    """A relativity per unit may have limits such as 1.0002 and 1.0007."""
    width = bounds[1] - bounds[0] if bounds else 0
    return max(3, 2 + int(np.log10(max(map(abs, bounds)) / width))) if 0 < width < np.inf else 3


def _weights(line: Line, scale: Scale, reach: float) -> list[str]:
    labels = output_labels(scale.model)
    if len(labels) > MOST_CLASSES:
        ends = int(np.argmax(line.weights)), int(np.argmin(line.weights))
        return [f"{labels[at]} {scale.brief(line.weights[at])}" for at in ends]
    return [
        cell
        for output in range(len(labels))
        for cell in (
            scale.line(line, output, reach),
            _slope(line.slopes[output], scale, reach) if line.slopes else "",
        )
    ]


def _slope(slope: float, scale: Scale, reach: float) -> str:
    return scale.slope(slope, reach) if slope else "level"


def _words_view(effect: PrintedEffect, scale: Scale) -> Element:
    """Shows the words that count most for each side, each scored as a text of its own."""
    top, shares = telling_words(effect.model, effect.groups)
    each = max(_WORDS_IN_ALL // len(top), 1)
    sides = [(side, word) for side, words in top.items() for word in words[:each]]
    texts = Frame(len(sides), {effect.name: np.array([word for _, word in sides], object)})
    weights = np.sum([group.contribution(texts) for group in effect.groups], axis=0)
    labels = output_labels(effect.model)
    own = [
        row[labels.index(side) if labels[1:] else 0]
        for (side, _), row in zip(sides, weights, strict=True)
    ]
    bars = [
        svg.Bar(word, scale.shown([weight])[0], scale.brief(weight))
        for (_, word), weight in zip(sides[:_WORDS_IN_ALL], own, strict=False)
    ]
    rows = [
        [word, side, scale.brief(weight), percent(shares[word])]
        for (side, word), weight in zip(sides, own, strict=True)
    ]
    terms = sum(len(group.cells) for group in effect.groups)
    note = (
        f"These count most among {terms:,} terms. Each figure is for a text that holds only that "
        "word. The Python export has every term, and a prediction's explanation gives its words."
    )
    chart = svg.bar_chart(f"The words of {effect.name}", bars, scale.neutral) if bars else None
    headings = ["Word", "Towards", f"{scale.name.capitalize()} alone", "Share of rows"]
    return _view(chart, table(headings, rows, texts=2), [note])
