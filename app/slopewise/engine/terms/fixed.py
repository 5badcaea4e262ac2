"""Weights that the user has fixed, and the base levels that they are measured from.

A fixed weight is not fitted. Its term's share of each score is an offset, as an exposure's is.
Names that match no term are passed over here, since a fold may lack a level that the table has.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from slopewise.engine.data.table import Codes, Floats
from slopewise.engine.spec import Features
from slopewise.engine.terms.expressions import Bins, Levels
from slopewise.engine.terms.groups import Terms, TrainingGroup


class FixedGroup(TrainingGroup):
    """Terms of which some have fixed weights.

    A monotone table is fitted as steps away from its anchors, which are its base level and its
    fixed cells: upward from the nearest anchor below a cell or, if there is none, downward from
    the lowest. Nothing here stops a cell from passing the next anchor up; see `ceilings`.
    """

    fixed: dict[int, float]
    """Weights, by cell."""

    def neighbours(self) -> Codes:
        """Smoothing would take a fixed cell's weight for zero, so such a cell has no neighbours."""
        pairs = super().neighbours()
        return pairs[~np.isin(pairs, list(self.fixed)).any(axis=1)]

    @property
    def spans_the_constant(self) -> bool:
        return False

    @property
    def anchors(self) -> dict[int, float]:
        """The weights that are known in advance, by cell."""
        return dict.fromkeys(self.reference, 0.0) | self.fixed

    @cached_property
    def order(self) -> list[int]:
        """A monotone table's cells from the lowest weight to the highest, less the missing one."""
        present = [at for at, (code,) in enumerate(self.cells) if code < self.keys[0].size - 1]
        return present[:: self.directions[0]]

    @cached_property
    def ceilings(self) -> dict[int, float]:
        """For each cell of a monotone table that lies below an anchor, that anchor's weight."""
        ceilings, above = {}, None
        for cell in reversed(self.order if self.directions else ()):
            if cell in self.anchors:
                above = self.anchors[cell]
            elif above is not None:
                ceilings[cell] = above
        return ceilings

    @cached_property
    def accumulation(self) -> csr_array:
        rows = [[cell] for cell in range(len(self.cells) + 1)]
        for rank, (cell, start) in enumerate(zip(self.order, self._starts, strict=True)):
            rows[cell] = sorted(self.order[min(rank, start) : max(rank, start) + 1])
        starts = np.cumsum([0, *map(len, rows)])
        return csr_array((np.ones(starts[-1]), np.concatenate(rows), starts))

    @property
    def signs(self) -> Floats:
        signs = np.full(len(self.cells), float(self.slope_sign))
        if self.directions:
            signs[self.order] = np.sign(np.arange(len(self.order)) - self._starts)
        signs[list(self.fixed)] = 0
        return signs

    @cached_property
    def _starts(self) -> list[int]:
        """For each rank in `order`, the rank of the anchor that it is measured from."""
        ranks = [rank for rank, cell in enumerate(self.order) if cell in self.anchors] or [0]
        below = np.searchsorted(ranks, np.arange(len(self.order)), "right") - 1
        return [ranks[place] for place in below.clip(min=0)]


def with_fixed(group: TrainingGroup, fixed: Mapping[str, float]) -> TrainingGroup:
    cells = group.cells_by_term() if fixed else {}
    own = {cells[term]: weight for term, weight in fixed.items() if term in cells}
    return FixedGroup.model_construct(**vars(group.but()), fixed=own) if own else group


def table_name(group: Terms) -> str | None:
    """Returns what `base_levels` calls the group, if it is one column's levels, bins or season."""
    if not group.is_table or len(group.keys) != 1 or group.value is not None:
        return None
    [key] = group.keys
    return None if isinstance(key, Bins) and not key.edges else key.name


def level_name(group: Terms, cell: int) -> str:
    """Names a table's cell. One of several levels goes by the first, which outlasts a merge."""
    [key], [code] = group.keys, group.cells[cell]
    if isinstance(key, Levels) and code < key.size - 1:
        return key.levels[key.members[code][0]]
    return key.label(code)


def base_cell(group: Terms, features: Features) -> int | None:
    name = table_name(group)
    if name is None or name not in features.base_levels:
        return None
    return group.cells_by_term().get(f"{name}={features.base_levels[name]}")
