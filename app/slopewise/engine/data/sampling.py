"""Randomness that depends only on the seed and a row's number or values, so executors agree."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from slopewise.engine.data.table import Floats, Frame, Table, concatenate, read_blocks
from slopewise.engine.data.text import fingerprints

Hashes = NDArray[np.uint64]

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""An odd multiplier whose products are spread evenly: 2⁶⁴ over the golden ratio."""


def row_uniforms(start: int, stop: int, seed: int, purpose: int = 0) -> Floats:
    """Returns a number in [0, 1) for each row from `start` up to `stop`."""
    return uniforms_of(np.arange(start, stop, dtype=np.uint64), seed, purpose)


def uniforms_of(keys: Hashes, seed: int, purpose: int = 0) -> Floats:
    """Returns a number in [0, 1) for each key, by SplitMix64."""
    offset = np.random.SeedSequence([seed, purpose]).generate_state(1, np.uint64)
    bits = _mixed(keys * GOLDEN + offset) >> np.uint64(11)
    return np.asarray(bits.view(np.int64) * 2.0**-53, np.float64)


def row_hashes(frame: Frame, names: Sequence[str]) -> Hashes:
    """Returns hashes that are equal for rows that are equal in those columns."""
    hashes = np.zeros(frame.rows, np.uint64)
    for name in names:
        values = frame.values[name]
        values = fingerprints(values) if values.dtype == object else values
        values = np.where(frame.is_missing(name), np.inf, values + 0.0)
        hashes = _mixed(hashes * GOLDEN + _mixed(values.view(np.uint64)))
    return hashes


def sample_rows(
    table: Table, names: Sequence[str], rows: int, seed: int, *, by_value: bool = False
) -> Frame:
    """Samples about that many rows in bounded memory. `by_value` keeps a row's copies together."""
    if table.rows <= rows:
        return table.read(names, 0, table.rows)
    frames = []
    for start, frame in read_blocks(table, names):
        stop = start + frame.rows
        keys = row_hashes(frame, names) if by_value else np.arange(start, stop, dtype=np.uint64)
        # Few distinct values could otherwise bring most of the table with them.
        kept = np.flatnonzero(uniforms_of(keys, seed) < rows / table.rows)
        frames.append(frame.take(kept[: 3 * rows * frame.rows // table.rows + 1]))
    return concatenate(frames)


def fibonacci_hash(bits: Hashes) -> Hashes:
    """Returns bits whose upper half depends on all of these. Stored row filters rely on it."""
    return (bits ^ (bits >> np.uint64(32))) * GOLDEN


def _mixed(bits: Hashes) -> Hashes:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    return (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
