"""How far a change in an input's distribution moves a model's scores.

Sizes are in units of the score's own mean deviation over the training rows.
"""

from collections import defaultdict
from functools import cached_property
from math import hypot

import numpy as np

from slopewise.engine.data.sampling import row_uniforms
from slopewise.engine.data.table import Floats, Frame
from slopewise.engine.prediction.histograms import Counts, Histograms, InputCells
from slopewise.engine.prediction.shifts import Chance
from slopewise.engine.terms.groups import Group

_CONTEXTS = 32
"""An input that interacts with others is tried beside this many draws of them."""
_MOST_SCORES = 500_000


class Impact:
    def __init__(self, histograms: Histograms) -> None:
        self._model = histograms.model
        self._cells = {cells.name: cells for cells in histograms.inputs}
        self._unit = hypot(*(effect.value for effect in self._model.importance)) or 1e-300

    def of_input(self, name: str) -> float:
        """Returns the size of all the effects that read the input."""
        return self._importance[name] / self._unit

    def of_move(self, cells: InputCells, counts: Counts, chance: Chance) -> float:
        """Returns the mean distance that rows' scores have moved, since training, by this input.

        That is Wasserstein's distance ∫|F(s) − G(s)| ds between the distributions of what the
        input adds to the score, counting only differences that are beyond chance.
        """
        scores, rows = self._scores_by_cell(cells), counts.sum()
        order = scores.argsort(axis=-1)
        before, after = (
            x[order].cumsum(axis=-1)[..., :-1] for x in (cells.expected, counts / rows)
        )
        change, gaps = chance.real_changes(before, after, rows), np.diff(np.sort(scores))
        return float(np.where(change, np.abs(change) * gaps, 0).sum(axis=-1).mean()) / self._unit

    def _scores_by_cell(self, cells: InputCells) -> Floats:
        """Returns the sum of the groups that read the input: outputs × contexts × cells."""
        groups, size, outputs = self._groups[cells.name], len(cells.expected), len(self._model.base)
        others = sorted({name for group in groups for name in group.columns} - {cells.name})
        contexts = int(np.clip(_MOST_SCORES // (size * outputs), 1, _CONTEXTS if others else 1))
        columns = [cells.examples(np.tile(np.arange(size), contexts))]
        columns += [self._drawn(name, contexts, size, seed) for seed, name in enumerate(others)]
        frame, scores = _side_by_side(columns), np.zeros((contexts * size, outputs))
        for group in groups:
            scores += group.contribution(frame)
        return scores.T.reshape(outputs, contexts, size)

    def _drawn(self, name: str, draws: int, repeats: int, seed: int) -> Frame:
        """Returns values that are distributed as in training, each repeated."""
        cells = self._cells[name]
        ends = cells.expected.cumsum()
        drawn = ends.searchsorted(row_uniforms(0, draws, seed) * ends[-1], "right")
        return cells.examples(drawn.clip(max=len(ends) - 1).repeat(repeats))

    @cached_property
    def _importance(self) -> dict[str, float]:
        sizes = defaultdict[str, float](float)
        for effect in self._model.importance:
            for name in effect.columns:
                sizes[name] += effect.value
        return sizes

    @cached_property
    def _groups(self) -> dict[str, list[Group]]:
        """By input, those that read it and only inputs whose distribution is known."""
        groups = defaultdict[str, list[Group]](list)
        for group in self._model.groups:
            if all(name in self._cells for name in group.columns):
                for name in group.columns:
                    groups[name].append(group)
        return groups


def _side_by_side(frames: list[Frame]) -> Frame:
    values = {name: column for frame in frames for name, column in frame.values.items()}
    levels = {name: known for frame in frames for name, known in frame.levels.items()}
    return Frame(frames[0].rows, values, levels)
