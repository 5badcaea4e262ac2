"""A bounded sample of a column's cells, from which its rule is chosen."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import cache, lru_cache

import numpy as np
import polars as pl

from slopewise.engine.data.table import Codes
from slopewise.tables.evidence import Cell, Sample

AtRows = Callable[[list[int]], list[Cell]]

_CELLS_IN_ALL = 10_000
_FEWEST_FIRST = 20
_MOST_FIRST = 120
_LATER_BLOCKS = 8
_MOST_SPREAD = 2_000
_MOST_EXACT = 600
_FEW_ROWS = 300


class Sampler:
    """Cells from all over a column, and exact counts of the unusual ones that typing met."""

    def __init__(self, columns: int = 1) -> None:
        self._first_block = min(max(_CELLS_IN_ALL // columns, _FEWEST_FIRST), _MOST_FIRST)
        self._spread: dict[Cell, float] = defaultdict(float)
        self._exact: Counter[Cell] = Counter()

    def add_block(self, cells: pl.Series, at_rows: AtRows | None = None) -> None:
        """`at_rows` is a quicker way to some of the cells, if the caller has one."""
        if len(self._spread) > _MOST_SPREAD:
            return
        present = cells.drop_nulls() if cells.has_nulls() else cells
        size = _LATER_BLOCKS if self._spread else self._first_block
        rows = _scattered(len(present), size)
        chosen = at_rows(rows) if at_rows and present is cells else _at_rows(present, rows)
        weight = len(present) / max(len(chosen), 1)
        for cell in chosen:
            if cell == cell:  # NaN is missing.
                self._spread[cell] += weight

    def add_counts(self, counts: dict[Cell, int]) -> None:
        room = len(self._exact) < _MOST_EXACT
        self._exact.update(counts if room else {c: counts[c] for c in counts.keys() & self._exact})

    @property
    def sample(self) -> Sample:
        return {**self._spread, **self._exact}


def sample_block(samplers: Mapping[int, Sampler], block: pl.DataFrame) -> None:
    """Add the columns at those positions. Those with no gaps share rows, which are read once."""
    row = cache(block.row)
    for position, cells in enumerate(block.get_columns()):
        if sampler := samplers.get(position):
            sampler.add_block(cells, lambda rows: [row(i)[position] for i in rows])  # noqa: B023


def _at_rows(cells: pl.Series, rows: list[int]) -> list[Cell]:
    indexed = cells.to_list() if len(cells) < _FEW_ROWS else cells
    return [indexed[row] for row in rows]


def sample_of(cells: pl.Series) -> Sample:
    sampler = Sampler()
    sampler.add_block(cells)
    return sampler.sample


@lru_cache(maxsize=64)
def _scattered(rows: int, size: int) -> list[int]:
    """Seeded positions. An even stride could fall in step with a pattern in the rows."""
    chosen: Codes = np.random.default_rng(0).choice(rows, min(size, rows), replace=False)
    return sorted(chosen.tolist())
