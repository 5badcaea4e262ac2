"""The inputs that moved each row's raw score most, as a letter of refusal has to give them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isnan
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from slopewise.engine.data.table import MISSING_CODE, Codes, Floats, Frame
from slopewise.engine.model import Input, Model
from slopewise.engine.prediction.cells import Cells, Choices
from slopewise.engine.prediction.warnings import Cell


@dataclass(frozen=True)
class Reasons:
    """Rows × reasons, the largest first."""

    inputs: Sequence[Input]
    cell: Callable[[int, str], Cell]
    """The typed value in a row and column."""
    chosen: Codes
    """Indices into `inputs`."""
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
            ]
            for row, found in enumerate(rows)
        ]

    def columns(self) -> dict[str, Cells]:
        """`reason_1` and `reason_1_contribution`, and so on. The values are in the row itself."""
        names = [column.name for column in self.inputs]
        columns: dict[str, Cells] = {}
        for rank, contributions in enumerate(self.contributions.T):
            columns[f"reason_{rank + 1}"] = Choices(names, self.chosen[:, rank])
            columns[f"reason_{rank + 1}_contribution"] = contributions
        return columns


class Reasoner:
    """An effect is shared equally among its columns, so reasons add up as effects do."""

    def __init__(self, model: Model) -> None:
        self._inputs = [column for column in model.inputs if column.used]
        places = {column.name: place for place, column in enumerate(self._inputs)}
        effects = model.decomposition.effects
        shares = np.array([1 / len(effect) for effect in effects for _ in effect])
        columns = np.array([places[name] for effect in effects for name in effect], np.intp)
        starts = np.cumsum([0, *map(len, effects)])
        by_effect = csr_array((shares, columns, starts), shape=(len(effects), len(places)))
        self._sharing = by_effect.T.tocsr()

    def find(
        self, effects: Floats, scores: Floats, count: int, cell: Callable[[int, str], Cell]
    ) -> Reasons:
        """`effects` are effects × rows × outputs. With several scores, the winner's count."""
        rows = np.arange(len(scores))
        shares = (self._sharing @ effects[:, rows, scores.argmax(axis=1)]).T
        chosen = (-np.abs(shares)).argsort(axis=1, kind="stable")[:, :count]
        return Reasons(self._inputs, cell, chosen, shares[rows[:, None], chosen])


def cell_of(frame: Frame, row: int, name: str) -> Cell:
    value = frame.values[name].item(row)
    if name in frame.levels:
        return None if value == MISSING_CODE else frame.levels[name][value]
    return None if isinstance(value, float) and isnan(value) else value


def _as_sent(column: Input, cell: Cell) -> Cell | bool:
    """As it was read, in the form that a request would have."""
    if column.type == "boolean":
        return cell and cell == "true"
    if column.type == "datetime" and isinstance(cell, float):
        return str(np.datetime64(int(cell // 1), "s"))
    return cell
