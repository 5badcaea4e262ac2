"""Tables whose true structure is known, and a search of them in one call."""

from collections import Counter

import numpy as np

from slopewise.engine.steps import operands
from tests.engine.fits import fit

NOISE = 0.3


def curved(rows=1_200, seed=0):
    """A wave in `a`, a slope on `b` that depends on `kind`, and `idle`, which does nothing."""
    random = np.random.default_rng(seed)
    a, b, idle = random.uniform(0, 10, (3, rows))
    kind = random.integers(3, size=rows)
    y = 2 * np.sin(a) + b * (kind - 1) / 2 + NOISE * random.normal(size=rows)
    return {"a": a, "b": b, "idle": idle, "kind": np.array(["p", "q", "r"])[kind], "y": y}


def search(table, features=None, **spec):
    return fit(table, features={"search": True} | (features or {}), **spec)


def gains(result):
    """What the found steps save, by the set of names that they read."""
    saved = Counter()
    for step in result.model.steps:
        if step.op != "drop":
            saved[frozenset(operands(step))] += step.gain or 0
    return saved


def gain_of(result, *names):
    """Of the steps that read these names, or some of them."""
    return sum(gain for read, gain in gains(result).items() if read <= set(names))


def error(result, columns):
    return np.sqrt(np.mean((result.scores(columns) - columns["y"]) ** 2))


def used(result):
    return {column.name for column in result.model.inputs if column.used}
