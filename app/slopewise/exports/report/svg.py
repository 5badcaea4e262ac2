"""Three kinds of chart as inline SVG: lines, bars and a map. Their colours come from CSS."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, floor, log10
from typing import NamedTuple
from unicodedata import east_asian_width
from xml.etree.ElementTree import Element

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.printout.notation import DATES, PLAIN, Notation
from slopewise.exports.report.figures import number
from slopewise.exports.report.markup import Content, h

MOST_SERIES = 8
# A card on a phone is this wide, so text is never drawn smaller than its style sheet says.
_WIDTH, _LEFT, _RIGHT, _TOP = 300, 40, 288, 18
_PLOT_HEIGHT, _STRIP_HEIGHT, _BAR_HEIGHT, _LINE_HEIGHT = 130, 44, 17, 12
_CHARACTER_WIDTH, _CAPITAL_WIDTH, _WIDE_WIDTH = 6.4, 8, 11
_BAR_LABEL_WIDTH = 150
# Sums of weights that cancel leave about this share of the largest behind.
_NOISE = 1e-9
_DATE_UNITS = (("Y", 365.25 * 86_400), ("M", 30.44 * 86_400), ("D", 86_400), ("m", 60))
_CLOCK_STEPS = (1, 2, 5, 10, 30, 60, 120, 300, 900, 1_800, 3_600, 7_200, 10_800, 21_600, 43_200)

Tick = tuple[float, str]


class Series(NamedTuple):
    label: str
    x: Floats
    y: Floats
    notation: Notation = PLAIN
    """That of `y`."""


class Bar(NamedTuple):
    label: str
    value: float
    text: str
    limits: Sequence[float] = ()


class Side(NamedTuple):
    """One axis of a chart."""

    name: str
    low: float
    high: float
    ticks: Sequence[Tick]


def numbered_side(name: str, values: Floats, notation: Notation = PLAIN, most: int = 5) -> Side:
    known = values[np.isfinite(values)]
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
    if high - low <= 1e-9 * abs(high):
        low, high = low - (abs(low) or 1) / 2, high + (abs(low) or 1) / 2
    if notation.is_clock:
        return Side(name, low, high, _clock_ticks(low, high, most, notation))
    return Side(name, low, high, (_date_ticks if notation == DATES else _ticks)(low, high, most))


def labelled_side(name: str, labels: Sequence[str], most: int, length: int) -> Side:
    """Places label i at position i."""
    every = range(0, len(labels), ceil(len(labels) / most))
    return Side(
        name, -0.5, len(labels) - 0.5, [(at, shortened(labels[at], length)) for at in every]
    )


def _ticks(low: float, high: float, most: int) -> list[Tick]:
    power = 10.0 ** floor(log10((high - low) / most))
    step = next(n * power for n in (1, 2, 5, 10) if n * power >= (high - low) / most)
    values = _multiples(step, low, high)
    unit, suffix = (1e6, "M") if step >= 5e5 else (1e3, "k") if step >= 2e3 else (1, "")
    # Years are numbers too, and read badly with a comma.
    return [(x, number(x / unit, 8).replace(",", "") + suffix * bool(x)) for x in values]


def _multiples(step: float, low: float, high: float) -> list[float]:
    """One tick gives no scale, so the step is halved where it would leave fewer than two."""
    first, last = ceil(low / step - _NOISE), floor(high / step + _NOISE)
    if last <= first:
        return _multiples(step / 2, low, high)
    return [count * step for count in range(first, last + 1)]


def _clock_ticks(low: float, high: float, most: int, notation: Notation) -> list[Tick]:
    step = next((size for size in _CLOCK_STEPS if size * most >= high - low), None)
    if step is None:
        days = _ticks(low / 86_400, high / 86_400, most)
        return [(x * 86_400, f"{label} d") for x, label in days]
    return [(x, notation.exact(round(x, 3))) for x in _multiples(step, low, high)]


def _date_ticks(low: float, high: float, most: int) -> list[Tick]:
    unit = next((name for name, seconds in _DATE_UNITS if high - low > 2 * seconds), "s")
    first, last = np.array([low, high]).astype("M8[s]").astype(f"M8[{unit}]")
    count = int((last - first).astype(int))
    moments = np.arange(first + 1, last + 1, ceil(count / (most - 1)) or 1)
    return [(float(moment.astype("M8[s]").astype(int)), str(moment)) for moment in moments]


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def bar_label(text: str) -> list[str]:
    """Returns as much of the text as fits beside a bar, on one line or two."""
    first = _fitted(text, _BAR_LABEL_WIDTH)
    start = text[: len(first) + 1].rpartition(" ")[0]
    if first == text or not start:
        return [first]
    return [start, _fitted(text[len(start) + 1 :], _BAR_LABEL_WIDTH)]


def _fitted(text: str, width: float) -> str:
    fitting = (shortened(text, length) for length in range(min(len(text), 50), 0, -1))
    return next((label for label in fitting if _text_width(label) <= width), "")


def _room_for(up: Side) -> float:
    return 12 + max((_text_width(label) for _, label in up.ticks), default=0)


def _text_width(text: str) -> float:
    """An estimate, since the reader's browser chooses the font."""

    def width(letter: str) -> float:
        if east_asian_width(letter) in ("W", "F"):
            return _WIDE_WIDTH
        return _CAPITAL_WIDTH if letter.isupper() else _CHARACTER_WIDTH

    return sum(map(width, text))


@dataclass(frozen=True)
class _Panel:
    across: Side
    up: Side
    top: float
    bottom: float
    left: float

    def x(self, value: float) -> float:
        return _between(value, self.across, self.left, _RIGHT)

    def y(self, value: float) -> float:
        return _between(value, self.up, self.bottom, self.top)

    def rules(self, *, ruled: bool = True) -> Iterator[Element]:
        yield h("text.title", _fitted(self.up.name, _WIDTH), x=2, y=self.top - 9)
        for value, label in self.up.ticks:
            y = self.y(value)
            if ruled:
                yield h("line.grid", x1=self.left, x2=_RIGHT, y1=y, y2=y)
            yield h("text.end", label, x=self.left - 5, y=y + 3.5)

    def foot(self) -> Iterator[Element]:
        ticks = self.across.ticks
        thinned = (ticks[::step] for step in range(1, len(ticks) + 1))
        for value, label in next(filter(self._lie_apart, thinned), ()):
            x = self.x(value)
            yield h("line.edge", x1=x, x2=x, y1=self.bottom + 3, y2=self.bottom + 7)
            yield h("text.middle", label, x=self._middle(value, label), y=self.bottom + 18)
        name = _fitted(self.across.name, _WIDTH - self.left)
        yield h("text.title.middle", name, x=(self.left + _RIGHT) / 2, y=self.bottom + 32)

    def _middle(self, value: float, label: str) -> float:
        """A label at the end of the axis moves inwards, so that it stays in the chart."""
        return min(self.x(value), _WIDTH - _text_width(label) / 2)

    def _lie_apart(self, ticks: Sequence[Tick]) -> bool:
        spans = [(self._middle(*tick), _text_width(tick[1]) / 2) for tick in ticks]
        return all(a + half + 1 <= b - other for (a, half), (b, other) in pairwise(spans))


def _between(value: float, side: Side, start: float, end: float) -> float:
    return float(start + (end - start) * (value - side.low) / (side.high - side.low))


def _svg(description: str, height: float, *content: Content) -> Element:
    box = f"0 0 {_WIDTH} {height:.0f}"
    return h("svg", content, viewBox=box, role="img", aria_label=description)


def line_chart(
    description: str,
    across: Side,
    measure: str,
    series: Sequence[Series],
    marks: Sequence[float] = (),
    beneath: Series | None = None,
) -> Element:
    """`marks` get a dot on each line. `beneath` is drawn as dots in a strip of its own."""
    up = numbered_side(measure, np.concatenate([line.y for line in series]), series[0].notation)
    strip = beneath and numbered_side(beneath.label, beneath.y, beneath.notation, most=3)
    left = max(_LEFT, _room_for(up), _room_for(strip or up))
    panel = _Panel(across, up, _TOP, _TOP + _PLOT_HEIGHT, left)
    drawn: list[Content] = [panel.rules()]
    for index, line in enumerate(series, 1):
        known = np.isfinite(line.y)
        path = list(zip(line.x[known].tolist(), line.y[known].tolist(), strict=True))
        points = " ".join(f"{panel.x(x):.1f},{panel.y(y):.1f}" for x, y in path)
        dots = (h("circle", cx=panel.x(x), cy=panel.y(y), r=2.4) for x, y in path if x in marks)
        drawn.append(h(f"g.series-{index}", h("polyline", points=points), dots))
    if beneath and strip:
        top = panel.bottom + 32
        panel = _Panel(across, strip, top, top + _STRIP_HEIGHT, left)
        pairs = zip(beneath.x.tolist(), beneath.y.tolist(), strict=True)
        dots = (h("circle.observed", cx=panel.x(x), cy=panel.y(y), r=2.2) for x, y in pairs)
        drawn += [panel.rules(), dots]
    keys = (
        h(f"span.series-{index}", h("i"), shortened(line.label, 40))
        for index, line in enumerate(series, 1)
        if line.label
    )
    chart = _svg(description, panel.bottom + 38, drawn, panel.foot())
    return h("figure", chart, h("figcaption", keys))


def bar_chart(description: str, bars: Sequence[Bar], neutral: float) -> Element:
    """Each bar has a row, and starts from the `neutral` figure."""
    labels = [bar_label(bar.label) for bar in bars]
    left = 10 + max(_text_width(line) for label in labels for line in label)
    ends = [neutral, *(x for bar in bars for x in (bar.value, *bar.limits))]
    side = numbered_side("", np.array(ends))
    right = max(_WIDTH - 10 - max(_text_width(bar.text) for bar in bars), left + 20)

    def x(value: float) -> float:
        return _between(min(max(value, side.low), side.high), side, left, right)

    drawn, height = [], 4
    for bar, label in zip(bars, labels, strict=True):
        top, extra = height + 6.0, _LINE_HEIGHT * (len(label) - 1)
        y, (start, end) = top + extra / 2, sorted([x(neutral), x(bar.value)])
        height += _BAR_HEIGHT + extra
        lines = (
            h("tspan", line, x=left - 6, y=top + 3.5 + at * _LINE_HEIGHT)
            for at, line in enumerate(label)
        )
        way = "up" if bar.value >= neutral else "down"
        drawn += [
            h("text.end", lines, h("title", bar.label)),
            h(f"rect.{way}", x=start, y=y - 5.5, width=max(end - start, 0.8), height=11),
            h("text.end", bar.text, x=_WIDTH - 2, y=y + 3.5),
        ]
        if bar.limits:
            drawn.append(h("line.limits", x1=x(bar.limits[0]), x2=x(bar.limits[1]), y1=y, y2=y))
    zero = h("line.edge", x1=x(neutral), x2=x(neutral), y1=0, y2=height)
    return h("figure", _svg(description, height, zero, drawn))


def map_chart(
    description: str, across: Side, up: Side, values: Floats, text: Callable[[float], str]
) -> Element:
    """`values[i, j]` fills column i and row j of an even grid. A cell of NaN is left blank."""
    columns, rows = values.shape
    left = _room_for(up)
    panel = _Panel(across, up, _TOP, _TOP + min(24 * rows, 200), left)
    width, height = (_RIGHT - left) / columns, (panel.bottom - panel.top) / rows
    filled = np.argwhere(np.isfinite(values)).tolist()
    known = np.array([values[i, j] for i, j in filled])
    known[np.abs(known) < _NOISE * np.abs(known).max(initial=0)] = 0
    low, high = min(known.tolist(), default=0), max(known.tolist(), default=0)
    # A colour must not make a cell of no effect look raised or lowered.
    middle = 0 if low <= 0 <= high else (low + high) / 2
    reach = max(high - middle, middle - low) or 1

    def way(value: float) -> str:
        return "none" if value == middle else "up" if value > middle else "down"

    def depth(value: float) -> str:
        return f"{0.15 + 0.85 * abs(value - middle) / reach:.2f}"

    cells = (
        h(
            f"rect.{way(value)}",
            h("title", text(value)),
            x=left + i * width,
            y=panel.bottom - (j + 1) * height,
            width=width - 0.4,
            height=height - 0.4,
            fill_opacity=depth(value),
        )
        for (i, j), value in zip(filled, known.tolist(), strict=True)
    )
    chart = _svg(description, panel.bottom + 38, panel.rules(ruled=False), cells, panel.foot())
    marked = sorted({low, high, *known[known == middle].tolist()})
    keys = [h(f"span.{way(x)}", h("i", style=f"opacity: {depth(x)}"), text(x)) for x in marked]
    return h("figure", chart, h("figcaption", keys, h("span", "Blank where there are no rows")))
