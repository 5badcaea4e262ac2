"""Bins restated on the number underneath their logs, roots, clips and fills.

Two libraries can disagree on the last digit of a logarithm, and quantile edges sit exactly on
training values. Comparing the number itself leaves nothing to disagree on.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slopewise.engine.data.table import Floats, Frame
from slopewise.engine.terms.expressions import (
    Bins,
    Clamp,
    Expression,
    Fill,
    Function,
    Source,
    values_of,
)

_LARGEST = np.finfo(np.float64).max
_SIGN_BIT = np.int64(-(2**63))


@dataclass(frozen=True)
class Cuts:
    of: Expression
    edges: tuple[float, ...]
    codes: tuple[int, ...]
    """The key's code below the first edge, and then from each edge up."""
    missing: int
    """The key's code where `of` is missing."""


def cuts_of(key: Bins) -> Cuts:
    layers, of, edges = [], key.of, np.array(key.edges)
    while isinstance(of, Fill | Clamp | Function):
        layers.append(of)
        if isinstance(of, Function):
            # The function's domain begins where it first reaches minus infinity or more.
            edges = np.unique(_first_reaching(of, np.r_[-np.inf, edges]))
        of = of.of

    probes = np.r_[-_LARGEST, edges, np.nan]
    for layer in reversed(layers):
        probes = _through(layer, probes)
    codes = key.model_copy(update={"of": Source(name="x")}).codes(_frame(probes))
    changes = np.flatnonzero(np.diff(codes[:-1]))
    kept = codes[np.r_[0, changes + 1]]
    return Cuts(of, tuple(edges[changes].tolist()), tuple(kept.tolist()), int(codes[-1]))


def _first_reaching(function: Function, levels: Floats) -> Floats:
    """The least float at which a rising function reaches each level, by bisection on all floats."""
    low, high = (_ranks(np.full(len(levels), end).view(np.int64)) for end in (-_LARGEST, _LARGEST))
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        reached = _through(function, _ranks(middle).view(np.float64)) >= levels
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return _ranks(high).view(np.float64)


def _ranks(bits: NDArray[np.int64]) -> NDArray[np.int64]:
    """Floats' bit patterns as integers in the floats' order. It is its own inverse."""
    return np.where(bits < 0, _SIGN_BIT - bits, bits)


def _through(layer: Fill | Clamp | Function, values: Floats) -> Floats:
    return values_of(layer.model_copy(update={"of": Source(name="x")}), _frame(values))


def _frame(values: Floats) -> Frame:
    return Frame(len(values), {"x": values})
