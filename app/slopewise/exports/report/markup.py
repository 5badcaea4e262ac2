"""HTML and SVG are built as trees, so that a user's text can only ever be text."""

from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import TypeAlias
from xml.etree.ElementTree import Element, tostring

Content: TypeAlias = "Element | str | Iterable[Content] | None"

# In characters: a phone's line, the least that a column of wrapping text needs, and a long text.
_NARROW_LINE, _NARROW_TEXT, _LONG_TEXT = 38, 13, 40


def h(tag: str, *content: Content, **attributes: str | float | None) -> Element:
    """`tag` may have classes, as in `td.figure`. `data_line` is written as `data-line`."""
    name, *classes = tag.split(".")
    element = Element(name, {"class": " ".join(classes)} if classes else {})
    for key, value in attributes.items():
        if value is not None:
            text = f"{value:.1f}" if isinstance(value, float) else str(value)
            element.set(key.replace("_", "-"), text)
    _append(element, content)
    return element


def _append(parent: Element, content: Content) -> None:
    if isinstance(content, Element):
        parent.append(content)
    elif isinstance(content, str) and len(parent):
        parent[-1].tail = (parent[-1].tail or "") + content
    elif isinstance(content, str):
        parent.text = (parent.text or "") + content
    elif content is not None:
        for item in content:
            _append(parent, item)


def to_html(element: Element) -> str:
    return tostring(element, encoding="unicode", method="html")


def table(headings: Sequence[str], rows: Sequence[Sequence[str]], texts: int = 1) -> Element:
    """The first `texts` columns are text and the rest are figures. An empty column is left out."""
    kept = [at for at in range(len(headings)) if any(row[at] for row in rows)]

    def cells(tag: str, row: Sequence[str]) -> list[Element]:
        return [h(tag if at < texts else f"{tag}.figure", row[at]) for at in kept]

    body = (h("tr", cells("td", row)) for row in rows)
    grid = h("table.sw-table", h("thead", h("tr", cells("th", headings))), h("tbody", body))
    widths = [_width(headings[at], [row[at] for row in rows], at < texts) for at in kept[1:]]
    is_wordy = any(len(text) > _LONG_TEXT for row in rows for text in row[:texts])
    if widths[1:] and (is_wordy or _NARROW_TEXT + sum(widths) > _NARROW_LINE):
        grid.set("class", "sw-table broad" + " wordy" * is_wordy)
        grid.set("style", f"--across: {_across(widths)}")
    return grid


def _width(heading: str, cells: Sequence[str], is_text: bool) -> int:
    width = 1 + max(map(len, [*heading.split(), *cells]))
    return min(width, _NARROW_TEXT) if is_text else width


def _across(widths: Sequence[int]) -> int:
    """Returns how many cells fit side by side on a phone, if the others wrap beneath them."""

    def fits(count: int) -> bool:
        return sum(max(widths[column::count]) for column in range(count)) <= _NARROW_LINE

    return max(filter(fits, range(1, len(widths) + 1)), default=1)


@cache
def style_sheet(name: str) -> str:
    return (files(__package__) / f"{name}.css").read_text(encoding="utf-8")
