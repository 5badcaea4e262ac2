"""How far outcomes fall from a prediction, as a function of the row.

    actual = predicted + scale(row) × u

The scale is a product of small tables. u has one distribution, of any skew, in each cell of
another table. The keys of both may read the raw score, under the target's name.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import ndtri

from slopewise.documents import Document
from slopewise.engine.data.table import Codes, Floats, Frame
from slopewise.engine.terms.expressions import Key
from slopewise.engine.terms.groups import Terms


class Factors(Document):
    key: Key
    values: tuple[float, ...]
    """By the key's code, and last for a level that it does not have."""


class LearnedSpread(Document):
    kind: Literal["learned"] = "learned"
    unit: float
    power: float
    """The scale is `unit` × predicted^`power` × every factor."""
    factors: tuple[Factors, ...]
    shapes: Terms
    probabilities: tuple[float, ...]
    quantiles: tuple[tuple[float, ...], ...]
    """Of u at each probability: for each cell of `shapes`, and last for any other row."""
    counts: bool = False
    """Whether the outcomes are Poisson counts, whose limits are `whole_limits`."""

    def margins(self, frame: Frame, predicted: Floats, coverage: float) -> Floats:
        """Returns what to add to a prediction for its lower and upper limit: rows × 2."""
        return (
            self.scale(predicted, self.codes(frame))
            * self.ends(coverage)[self.shapes.locate(frame)]
        )

    def codes(self, frame: Frame) -> list[Codes]:
        return [table.key.codes(frame) for table in self.factors]

    def scale(self, predicted: Floats, codes: Sequence[Codes]) -> Floats:
        """Returns each row's scale (rows × 1), given the rows' codes in each factor."""
        scale = self.unit * predicted**self.power
        for values, found in zip(self._values, codes, strict=True):
            scale *= values[found]
        return scale[:, None]

    def ends(self, coverage: float) -> Floats:
        """Cells × 2: the limits of u.

        The tails are equal, unless one has to give way for the limits to hold the prediction.
        """
        ends = np.empty((len(self.quantiles), 2))
        for row, quantiles in zip(ends, self.quantiles, strict=True):
            below = np.interp(0, quantiles, self.probabilities)
            tail = min(max((1 - coverage) / 2, below - coverage), below)
            row[:] = np.interp([tail, tail + coverage], self.probabilities, quantiles)
        return ends.clip([-np.inf, 0], [0, np.inf])

    @cached_property
    def _values(self) -> list[Floats]:
        return [np.array(table.values) for table in self.factors]


def whole_limits(limits: Floats, predicted: Floats, coverage: float) -> Floats:
    """Returns the whole counts within the limits (rows × 2), widened to Poisson's own interval.

    Errors that were pooled over rows say little of one row's chance of a rare event. Poisson's
    quantile is about μ + z√μ + (z² − 1)/6, by Cornish and Fisher's expansion.
    """
    z = ndtri((1 + coverage) / 2)
    middle, reach = predicted + (z**2 - 1) / 6, z * np.sqrt(predicted)
    lower = np.minimum(np.ceil(limits[:, 0]), np.floor(np.minimum(middle - reach + 0.5, predicted)))
    upper = np.maximum(np.floor(limits[:, 1]), np.ceil(np.maximum(middle + reach - 0.5, predicted)))
    return np.column_stack([lower.clip(min=0) + 0.0, upper])


def with_scores(frame: Frame, target: str, scores: Floats) -> Frame:
    """Returns the frame that a spread's keys read."""
    return replace(frame, values={**frame.values, target: scores})
