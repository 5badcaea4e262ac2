"""The evidence beside an effect: how many training rows each bin had, and how they turned out."""

from collections.abc import Sequence
from functools import partial

from slopewise.documents import Document
from slopewise.engine.model import Input, Model
from slopewise.engine.printout.notation import Inputs
from slopewise.engine.printout.phrases import cell_label
from slopewise.engine.terms.expressions import Bins, Key
from slopewise.engine.terms.groups import Group

_MOST_BINS = 1_000


class BinOutcome(Document):
    label: str
    """A level or a range. For a cross, one of each column, joined by ` × `."""
    rows: int
    observed: float | None
    """The mean target, per unit of any exposure, or the positive class's share of the rows."""


def outcomes(model: Model, groups: Sequence[Group], columns: Sequence[Input]) -> list[BinOutcome]:
    """Returns them by the cells of an effect's finest table, or else by its column's deciles."""
    [column, *others], inputs = columns, {each.name: each for each in columns}
    tables = [
        group
        for group in groups
        if group.rows and any(not isinstance(key, Bins) or key.edges for key in group.keys)
    ]
    if tables:
        return _by_cell(max(tables, key=lambda group: len(group.cells)), inputs)
    if others or not column.observed:
        return []
    name, dates = column.name, column.type == "datetime"
    # An edge between two values may end in rounding noise, such as 58.730000000000004.
    edges = tuple(float(f"{edge:.15g}") for edge in column.edges)
    deciles = Bins.on_column(name, edges, dates=dates)
    return [
        BinOutcome(
            label=_label(deciles, code, inputs),
            rows=round(share * model.fit.rows),
            observed=observed,
        )
        for code, (share, observed) in enumerate(zip(column.shares, column.observed, strict=True))
        if share
    ]


def _label(key: Key, code: int, inputs: Inputs) -> str:
    return cell_label(key, code, inputs) if isinstance(key, Bins) else key.label(code)


def _by_cell(group: Group, inputs: Inputs) -> list[BinOutcome]:
    """Returns each cell's outcome or, if there are very many, those of the fullest cells."""
    rows = group.rows or ()
    fullest = sorted(range(len(rows)), key=lambda cell: -rows[cell])[:_MOST_BINS]
    return [
        BinOutcome(
            label=" × ".join(map(partial(_label, inputs=inputs), group.keys, group.cells[cell])),
            rows=rows[cell],
            observed=group.observed[cell] if group.observed else None,
        )
        for cell in sorted(fullest)
    ]
