"""Finds pockets: a few rows, alike in several columns, that a model misses badly and all one way.

Rules gain one broad condition at a time, so they never reach such a group. Here a box is narrowed
instead, as in Friedman and Fisher's bump hunting. With the sums G of its residuals and H of its
curvatures, and a ridge, a weight of its own would save about ½ G² / (H + ridge).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from slopewise.engine.data.distribution import cell_sums
from slopewise.engine.data.table import Codes, Floats, Mask
from slopewise.engine.search.rules import Among, Columns, Condition, Ramp, Rule, rule_of
from slopewise.engine.search.scaled_scores import Derivatives, Likelihood, Singles
from slopewise.engine.search.variables import CategoryVariable, NumberVariable, Variable
from slopewise.engine.search.working_fit import WorkingFit

# On fewer rows, or for a larger share of them, ordinary rules are fine enough.
_LEAST_ROWS = 5_000
_LARGEST_SHARE = 0.01
# Boxes start from this many of the best variables, and as many of the worst rows.
_STARTS = 4
# A box is narrowed for as long as that multiplies its gain by this.
_WORTH_NARROWING = 1.1
# A pocket must save this much, in units of the dispersion, on the training and on the test rows.
_EVIDENCE = 20.0
_CONFIRMATION = 6.0
# A residual is large beyond this many standard deviations.
_LARGE_RESIDUAL = 2.5
# A pocket's weight is sought within this many scaled scores.
_LARGEST_WEIGHT = 30.0


class Pocket(NamedTuple):
    rule: Rule
    ridge: float
    savings: Floats
    """The loss that it saves on each test row."""


def find_pockets(
    fit: WorkingFit, columns: Columns, variables: Sequence[Variable], most_columns: int
) -> list[Pocket]:
    """Returns the pockets that the fit's test rows bear out. It needs a model with one score."""
    if len(fit.coef) > 1 or fit.rows < _LEAST_ROWS or not variables:
        return []
    # A ridge of one dispersion is a standard normal prior on the weight.
    ridge = dispersion = fit.derivatives.dispersion
    boxes = _Boxes.of(
        columns.take(slice(fit.rows)), variables, _large_residuals(fit.derivatives), ridge
    )
    train_scores, test_scores = fit.scores, fit.test_scores(fit.coef)
    pockets = []
    for rule in dict.fromkeys(filter(None, boxes.rules(most_columns, _EVIDENCE * dispersion))):
        [values] = columns.values([rule], fit.rows + test_scores.shape[1])
        train, test = np.split(values, [fit.rows])
        weight, saved = _best_weight(fit.train, train_scores, train, ridge)
        if saved < _EVIDENCE * dispersion:
            continue
        moved = test_scores + np.float32(weight) * test
        savings = fit.test.at(test_scores)[0] - fit.test.at(moved)[0]
        if savings.sum() > _CONFIRMATION * dispersion:
            pockets.append(Pocket(rule, ridge, savings))
            train_scores, test_scores = train_scores + np.float32(weight) * train, moved
    return pockets


def _large_residuals(derivatives: Derivatives) -> Derivatives:
    """Keeps only those, centred. In a box that is still wide, the small ones would drown them."""
    residual, curvature = derivatives
    sizes = np.abs(residual)
    # A class's residuals are bounded, and may all lie within a few deviations.
    large = residual * (sizes > min(_LARGE_RESIDUAL * residual.std(), sizes.max() / 2))
    return Derivatives(large - curvature * (large.sum() / (curvature.sum() + 1e-30)), curvature)


def _best_weight(
    likelihood: Likelihood, scores: Singles, values: Singles, ridge: float
) -> tuple[float, float]:
    """Returns a weight and what it saves. Under a log link, a Newton step would far overshoot."""
    rows = np.flatnonzero(values)
    likelihood, scores, values = likelihood.take(rows), scores[:, rows], values[rows]

    def cost(weight: float) -> float:
        return float(likelihood.at(scores + weight * values)[0].sum()) + ridge * weight**2 / 2

    best = minimize_scalar(cost, bounds=(-_LARGEST_WEIGHT, _LARGEST_WEIGHT), args=())
    return float(best.x), cost(0) - float(best.fun)


@dataclass(frozen=True)
class _Boxes:
    """Each variable cuts the rows into cells. A window is a level, or a run of cells."""

    columns: Columns
    variables: Sequence[Variable]
    cells: Sequence[NDArray[np.int16]]
    """For each variable, the cell of each row."""
    firsts: Codes
    """Where each variable's cells start among those of all, and where the last one's end."""
    windows: Codes
    """3 × windows: the variable, its first cell, and the cell after its last."""
    derivatives: Derivatives
    ridge: float

    @classmethod
    def of(
        cls, columns: Columns, variables: Sequence[Variable], derivatives: Derivatives, ridge: float
    ) -> "_Boxes":
        cells, counts, windows = [], [], []
        for index, variable in enumerate(variables):
            if isinstance(variable, NumberVariable):
                number, count = columns.number(variable.subject), len(variable.knots)
                own = number.place(variable.knots[1:]).searchsorted(number.values, "right")
                widths = 2 ** np.arange((count - 1).bit_length())
            else:
                codes, labels = columns.category(variable.subject)
                count, widths = len(variable.listable), np.ones(1, np.intp)
                places = np.full(len(labels), count)
                places[variable.listable] = range(count)
                own = places.take(codes)
            starts = np.arange(count).repeat(len(widths))
            ends = np.minimum(starts + np.tile(widths, count), count)
            windows.append([np.full(len(starts), index), starts, ends])
            cells.append(own.astype(np.int16))
            counts.append(count + 1)
        firsts = np.cumsum([0, *counts])
        return cls(columns, variables, cells, firsts, np.hstack(windows), derivatives, ridge)

    def rules(self, most_columns: int, least_gain: float) -> Iterator[Rule]:
        """Yields the rule of each box that ends small and gains that much, the best first."""
        gains = self._gains(slice(None))
        boxes = [
            self._narrowed(gains * first, allowed, most_columns)
            for first, allowed in self._starts(gains)
        ]
        for gain, rows, used in sorted(boxes, key=lambda box: -box[0]):
            if gain > least_gain and len(rows) <= _LARGEST_SHARE * len(self.cells[0]):
                yield rule_of(part for index in used for part in self._around(index, rows))

    def _starts(self, gains: Floats) -> Iterator[tuple[Mask, Mask]]:
        """Yields the windows that each box may begin with, and those that it may go on with."""
        owners, starts, ends = self.windows
        best_first = owners[np.argsort(-gains, kind="stable")].tolist()
        for index in list(dict.fromkeys(best_first))[:_STARTS]:
            yield owners == index, owners >= 0
        # One column alone may show nothing of a pocket, but the worst rows are likely to be in it.
        for row in np.argpartition(-np.abs(self.derivatives.residual[0]), _STARTS)[:_STARTS]:
            own = np.array([cells[row] for cells in self.cells])[owners]
            around = (starts <= own) & (own < ends)
            yield around, around

    def _narrowed(
        self, gains: Floats, allowed: Mask, most_columns: int
    ) -> tuple[float, Codes, set[int]]:
        """Takes the best window again and again. Returns the gain, the rows and the variables."""
        gain, rows, used = 0.0, np.arange(len(self.cells[0])), set[int]()
        while gains[window := gains.argmax()] > _WORTH_NARROWING * gain:
            gain, (index, start, end) = gains[window], self.windows[:, window].tolist()
            cells = self.cells[index][rows]
            rows, used = rows[(cells >= start) & (cells < end)], used | {index}
            if len(used) == most_columns:
                allowed = allowed & np.isin(self.windows[0], list(used))
            gains = self._gains(rows) * allowed
        return gain, rows, used

    def _gains(self, rows: Codes | slice) -> Floats:
        """Returns ½ G² / (H + ridge) for each window, within these rows."""
        parts = [part[0, rows].astype(np.float64) for part in self.derivatives]
        sums = np.zeros((2, self.firsts[-1] + 1))
        for cells, first, last in zip(self.cells, self.firsts, self.firsts[1:], strict=False):
            own = cells[rows].astype(np.intp)
            sums[:, first + 1 : last + 1] = cell_sums(own, parts, last - first)
        starts, ends = self.firsts[self.windows[0]] + self.windows[1:]
        totals = sums.cumsum(axis=1)
        residual, curvature = totals.take(ends, 1) - totals.take(starts, 1)
        gains: Floats = residual**2 / (2 * (curvature.clip(min=0) + self.ridge))
        return gains

    def _around(self, index: int, rows: Codes) -> Iterator[Condition]:
        """Yields conditions that these rows meet in full, and that fade out by the next knot."""
        variable = self.variables[index]
        if isinstance(variable, CategoryVariable):
            codes, labels = self.columns.category(variable.subject)
            yield Among(variable.subject, (labels[codes[rows[0]]],), negated=False)
            return
        number = self.columns.number(variable.subject)
        values, knots = number.values[rows], number.place(variable.knots)
        low = int(knots.searchsorted(values.min(), "right")) - 1
        high = int(knots.searchsorted(values.max()))
        if low > 0:
            yield Ramp(variable.subject, *variable.knots[[low - 1, low]].tolist())
        if high < len(knots) - 1:
            yield Ramp(variable.subject, *variable.knots[[high + 1, high]].tolist())
