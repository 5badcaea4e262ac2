"""The inputs that moved each row's raw score most, as a letter of refusal has to give them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan
from typing import Any

import numpy as np

from slopewise.engine.data.table import Codes, Floats, Frame
from slopewise.engine.model import Input, Model
from slopewise.engine.prediction.cells import Cells, Choices

_Value = float | str | bool | None


@dataclass(frozen=True)
class Reasons:
    """Rows × reasons, the largest first."""

    inputs: Sequence[Input]
    frame: Frame
    chosen: Codes
    """Indices into `inputs`."""
    contributions: Floats

    def records(self) -> list[list[dict[str, Any]]]:
        values = np.empty(self.chosen.shape, object)
        for place in np.unique(self.chosen).tolist():
            at = np.nonzero(self.chosen == place)
            values[at] = _values(self.inputs[place], self.frame, at[0])
        rows = zip(self.chosen.tolist(), values.tolist(), self.contributions.tolist(), strict=True)
        return [
            [
                {"column": self.inputs[place].name, "value": value, "contribution": contribution}
                for place, value, contribution in zip(*row, strict=True)
            ]
            for row in rows
        ]

    def columns(self) -> dict[str, Cells]:
        """`reason_1` and `reason_1_contribution`, and so on. The values are in the row itself."""
        names = [column.name for column in self.inputs]
        columns: dict[str, Cells] = {}
        for rank, contributions in enumerate(self.contributions.T):
            columns[f"reason_{rank + 1}"] = Choices(names, self.chosen[:, rank])
            columns[f"reason_{rank + 1}_contribution"] = contributions
        return columns


def find_reasons(model: Model, frame: Frame, scores: Floats, count: int) -> Reasons:
    """With several scores, they explain the winner's.

    An effect of several columns is shared equally among them, so reasons add up as effects do.
    """
    inputs = [column for column in model.inputs if column.used]
    places = {column.name: place for place, column in enumerate(inputs)}
    rows, outputs = np.arange(frame.rows), scores.argmax(axis=1)
    shares = np.zeros((len(inputs), frame.rows))
    for effect, contribution in model.decomposition.contributions(frame):
        share = contribution[rows, outputs] / len(effect)
        for name in effect:
            shares[places[name]] += share
    chosen = np.argsort(-np.abs(shares.T), axis=1, kind="stable")[:, :count]
    return Reasons(inputs, frame, chosen, np.take_along_axis(shares.T, chosen, axis=1))


def _values(column: Input, frame: Frame, rows: Codes) -> list[_Value]:
    """As they were read, in the form that a request would have."""
    cells = frame.values[column.name][rows].tolist()
    if column.name in frame.levels:
        # The code for missing, -1, indexes the last entry.
        levels: list[_Value] = [*frame.levels[column.name], None]
        if column.type == "boolean":
            levels = [level and level == "true" for level in levels]
        return [levels[code] for code in cells]
    if column.type == "datetime":
        return [None if isnan(x) else str(np.datetime64(int(x // 1), "s")) for x in cells]
    return [None if isinstance(cell, float) and isnan(cell) else cell for cell in cells]
