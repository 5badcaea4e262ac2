"""An evaluation as HTML, for a notebook. The service draws the model that goes under it."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from slopewise.wording import METRIC_NAMES, counted, figure

_MOST_LINES = 10


def evaluation_html(found: Mapping[str, Any]) -> str:
    """Its findings, metrics, comparison, slices and drift, or as many of those as it has."""
    metrics = [found["metrics"]] if found["metrics"] else []
    comparison = [found["comparison"]] if found.get("comparison") else []
    slices = [
        {"slice": "(missing)" if part["value"] is None else str(part["value"]), **part}
        for part in found.get("slices") or ()
    ]
    drift = [{"column": each["column"], "PSI": each["psi"]} for each in found["drift"]]
    return "".join(
        [
            f"<h3>Evaluated on {counted(found['rows'], 'row')}</h3>",
            *(f"<p>{escape(finding['message'])}</p>" for finding in found["findings"]),
            _table("Metrics", metrics),
            _table("This model's loss less the other's", comparison),
            _table("Slices", slices, hidden=("value", "position")),
            _table("Drift", drift),
        ]
    )


def _table(caption: str, lines: Sequence[Mapping[str, Any]], hidden: Sequence[str] = ()) -> str:
    """The first lines, under their fields' names. Nested and empty fields are left out."""
    if len(lines) > _MOST_LINES:
        caption += f": the first {_MOST_LINES} of {len(lines):,}"
        lines = lines[:_MOST_LINES]
    names = dict.fromkeys(
        name
        for line in lines
        for name, cell in line.items()
        if name not in hidden and isinstance(cell, str | int | float)
    )
    if not names:
        return ""
    head = "".join(f"<th>{escape(METRIC_NAMES.get(name, name))}</th>" for name in names)
    body = "".join(
        f"<tr>{''.join(f'<td>{_cell(line.get(name))}</td>' for name in names)}</tr>"
        for line in lines
    )
    # The class takes the report's styles, which come with the model below.
    return f'<h4>{escape(caption)}</h4><table class="sw-table"><tr>{head}</tr>{body}</table>'


def _cell(value: Any) -> str:
    return escape(str(value) if isinstance(value, bool) else figure(value))
