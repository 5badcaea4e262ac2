"""Randomness that depends only on the seed and the row number, so every executor agrees."""

import numpy as np

from slopewise.engine.table import Floats

_GOLDEN = 0x9E3779B97F4A7C15


def chances(start: int, stop: int, seed: int, purpose: int = 0) -> Floats:
    """A number in [0, 1) for each row from `start` up to `stop`, by the SplitMix64 hash."""
    offset = np.random.SeedSequence([seed, purpose]).generate_state(1, np.uint64)
    bits = np.arange(start, stop, dtype=np.uint64) * np.uint64(_GOLDEN) + offset
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    uniform: Floats = (bits >> np.uint64(11)).view(np.int64) * 2.0**-53
    return uniform
