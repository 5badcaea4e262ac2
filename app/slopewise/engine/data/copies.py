"""Tells real copies of rows from rows that repeat because the table is coarse."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from slopewise.engine.data.roles import Roles
from slopewise.engine.data.sampling import row_hashes, sample_rows
from slopewise.engine.data.table import Codes, Frame, Table

_ROWS = 100_000
# Rows that agree in this many of the most varied columns agree in all, to all intents.
_COLUMNS = 16
_LEAST_SHARE = 0.01
_FEWEST_DISTINCT, _MOST_REPEATS = 20, 20
_BEYOND_CHANCE = 10
# Of the pairs that agree in all inputs but one, real copies make at least this share agree in all.
_ALL_OR_NOTHING = 0.6
# Coarse measurements have many near misses too. So many repeats of several inputs also pass if, in
# each input, rows that agree in the others have this many times the usual odds of agreeing.
_MANY_SHARE, _SEVERAL_INPUTS, _ODDS_RATIO = 0.2, 4, 3


@dataclass(frozen=True)
class Copies:
    columns: tuple[str, ...]
    """Rows that are equal in these are copies."""
    share: float
    """Of the rows, those that repeat an earlier one."""


def find_copies(table: Table, roles: Roles, seed: int) -> Copies | None:
    """Rows that meet by chance have many more near misses than exact repeats. Copies have few."""
    assert roles.target is not None
    inputs = sorted(roles.inputs, key=lambda column: -column.distinct)[:_COLUMNS]
    varied = max(column.distinct for column in (*inputs, roles.target.column))
    if not inputs or varied > (1 - _LEAST_SHARE) * table.rows:
        return None
    names = [column.name for column in inputs]
    columns = (*names, roles.target.column.name)
    frame = sample_rows(table, columns, _ROWS, seed, by_value=True)
    counts = _repeats(frame, columns)
    share, pairs = 1 - len(counts) / max(frame.rows, 1), _pairs(counts)
    if share < _LEAST_SHARE or len(counts) < max(_FEWEST_DISTINCT, frame.rows / _MOST_REPEATS):
        return None
    chances = {name: 2 * _pairs(_repeats(frame, [name])) / frame.rows**2 for name in names}
    are_many = share >= _MANY_SHARE and len(names) >= _SEVERAL_INPUTS
    beyond = _ODDS_RATIO if are_many else _BEYOND_CHANCE
    if pairs < beyond * prod(chances.values()) * frame.rows**2 / 2:
        return None
    # A sample by value thins near misses as it does rows, squared, and exact repeats only as rows.
    thinning = frame.rows / table.rows
    for name in names if len(names) > 1 else ():
        near = _pairs(_repeats(frame, [other for other in columns if other != name])) - pairs
        near, chance = near / thinning, chances[name]
        is_likelier = are_many and pairs * (1 - chance) >= _ODDS_RATIO * near * chance
        if pairs < _ALL_OR_NOTHING * (pairs + near) and not is_likelier:
            return None
    return Copies(columns, share)


def _repeats(frame: Frame, names: Sequence[str]) -> Codes:
    return np.unique(row_hashes(frame, names), return_counts=True)[1]


def _pairs(counts: Codes) -> float:
    return float(counts @ (counts - 1.0)) / 2
