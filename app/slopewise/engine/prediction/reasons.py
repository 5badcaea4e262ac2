"""The inputs that moved each row's raw score most, as a letter of refusal has to give them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isnan
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array

from slopewise.engine.data.table import MISSING_CODE, Codes, Floats, Frame
from slopewise.engine.model import Input, Model
from slopewise.engine.prediction.cells import Categorical, Cells
from slopewise.engine.prediction.warnings import Cell
from slopewise.engine.printout.notation import of_column

Direction = Literal["up", "down"]
_NONE = -1
# A contribution below this is rounding, and moved the score neither way.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Reasons:
    """Rows × reasons, the largest first."""

    inputs: Sequence[Input]
    cell: Callable[[int, str], Cell]
    """The typed value in a row and column."""
    chosen: Codes
    """Indices into `inputs`, and −1 where a row has no more reasons."""
    contributions: Floats

    def records(self) -> list[list[dict[str, Any]]]:
        rows = zip(self.chosen.tolist(), self.contributions.tolist(), strict=True)
        return [
            [
                {
                    "column": (column := self.inputs[place]).name,
                    "value": _as_sent(column, self.cell(row, column.name)),
                    "contribution": contribution,
                }
                for place, contribution in zip(*found, strict=True)
                if place != _NONE
            ]
            for row, found in enumerate(rows)
        ]

    def columns(self) -> dict[str, Cells]:
        """`reason_1` and `reason_1_contribution`, and so on. The values are in the row itself."""
        names = [*(column.name for column in self.inputs), None]
        columns: dict[str, Cells] = {}
        for rank, chosen in enumerate(self.chosen.T):
            contributions = self.contributions[:, rank]
            columns[f"reason_{rank + 1}"] = Categorical(names, chosen % len(names))
            columns[f"reason_{rank + 1}_contribution"] = np.where(
                chosen == _NONE, np.nan, contributions
            )
        return columns


class Reasoner:
    """An effect is shared equally among its columns, so reasons add up as effects do."""

    def __init__(self, model: Model) -> None:
        self._inputs = model.used_inputs
        places = {column.name: place for place, column in enumerate(self._inputs)}
        effects = model.decomposition.effects
        shares = np.array([1 / len(effect) for effect in effects for _ in effect])
        columns = np.array([places[name] for effect in effects for name in effect], np.intp)
        starts = np.cumsum([0, *map(len, effects)])
        by_effect = csr_array((shares, columns, starts), shape=(len(effects), len(places)))
        self._sharing = by_effect.T.tocsr()

    def find(
        self,
        effects: Floats,
        scores: Floats,
        count: int,
        cell: Callable[[int, str], Cell],
        direction: Direction | None = None,
    ) -> Reasons:
        """`effects` are effects × rows × outputs. With several scores, the winner's count."""
        rows = np.arange(len(scores))
        shares = (self._sharing @ effects[:, rows, scores.argmax(axis=1)]).T
        sizes = np.abs(shares) if direction is None else shares if direction == "up" else -shares
        chosen = (-sizes).argsort(axis=1, kind="stable")[:, :count]
        contributions = shares[rows[:, None], chosen]
        if direction is not None:
            chosen[sizes[rows[:, None], chosen] <= _ROUNDING] = _NONE
        return Reasons(self._inputs, cell, chosen, contributions)


def cell_of(frame: Frame, row: int, name: str) -> Cell:
    value = frame.values[name].item(row)
    if name in frame.levels:
        return None if value == MISSING_CODE else frame.levels[name][value]
    return None if isinstance(value, float) and isnan(value) else value


def _as_sent(column: Input, cell: Cell) -> Cell | bool:
    """Returns a cell as it was read, in the form that a request would have."""
    if column.type == "boolean":
        return cell and cell == "true"
    if column.type == "datetime" and isinstance(cell, float):
        return str(np.datetime64(int(cell // 1), "s"))
    if column.clock and isinstance(cell, float) and cell not in column.codes:
        return of_column(column).exact(cell)
    return cell
