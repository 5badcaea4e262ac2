"""The model that the search starts from: the user's own spec, fitted to the searched rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.search.sample import Sample
from slopewise.engine.search.shapes import Grid
from slopewise.engine.search.working_fit import CellTable, Numbers, WorkingFit, refit
from slopewise.engine.terms.groups import TrainingGroup
from slopewise.engine.terms.layout import Layout

_ROUNDS, _ITERATIONS = 4, 20
# A fit this close to the standardised target is exact, and what is left of it is rounding.
_LEAST_VARIANCE = 1e-6


@dataclass(frozen=True)
class Baseline:
    sample: Sample
    layout: Layout

    def fit(self) -> WorkingFit:
        likelihood, groups = self.sample.likelihood, self.layout.numeric
        values = np.array([self._values(group) for group in groups]).reshape(
            len(groups), likelihood.rows
        )
        numbers = Numbers(values, np.array([group.penalty_factor for group in groups], np.float64))
        return self.settled(self.start(numbers, self.sample.units.fixed_ridge(1) or 1, 1))

    def settled(self, fit: WorkingFit) -> WorkingFit:
        for _ in range(_ROUNDS):
            fit = self.calibrated(refit(fit, _ITERATIONS))
        return refit(fit, _ITERATIONS)

    def start(self, numbers: Numbers, strength: float, variance: float) -> WorkingFit:
        """With all weights at zero, so that it knows nothing of any row."""
        likelihood = self.sample.likelihood
        outputs = likelihood.family.outputs
        tables = {
            grid: CellTable(grid, 0, 0, np.zeros((outputs, grid.size))) for grid in self._groups
        }
        coef = np.zeros((outputs, 1 + len(numbers.values)))
        scores = np.zeros((outputs, likelihood.rows))
        return self._penalised(
            WorkingFit(likelihood, numbers, strength, coef, tables, scores, variance)
        )

    def calibrated(self, fit: WorkingFit) -> WorkingFit:
        """One step towards the strength and the noise with the most evidence (MacKay, 1992)."""
        freedom, size = self._freedom_and_size(fit)
        variance = self._noise(fit, freedom) if fit.likelihood.is_quadratic else 1
        strength = self.sample.units.fixed_ridge(variance)
        if strength is None:
            strength = _bounded(freedom / size if size else np.inf, fit)
        return self._penalised(replace(fit, strength=strength, variance=variance))

    def with_number(self, fit: WorkingFit, name: str, term: Floats) -> WorkingFit:
        """Refitted with other values, such as clipped ones, for one of its numbers."""
        index, values = self.positions[name], fit.numbers.values.copy()
        values[index] = self.sample.scaled(term)
        change = fit.coef[:, 1 + index, None] * (values[index] - fit.numbers.values[index])
        numbers = replace(fit.numbers, values=values)
        return refit(replace(fit, numbers=numbers, scores=fit.scores + change), _ITERATIONS)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {group.value_name: index for index, group in enumerate(self.layout.numeric)}

    @cached_property
    def _groups(self) -> dict[Grid, TrainingGroup]:
        return {self._grid(group): group for group in self.layout.keyed}

    def _grid(self, group: TrainingGroup) -> Grid:
        cells = group.locate(self.sample.frame).astype(np.intp)
        values = None if group.value is None else self._values(group)
        pairs = group.neighbours() if group.smoothing else np.empty((0, 2), np.intp)
        return Grid(cells, len(group.cells), values, pairs)

    def _values(self, group: TrainingGroup) -> Floats:
        values = group.multiplier(self.sample.frame)
        return values / self.sample.unit(values + group.center)

    def _penalised(self, fit: WorkingFit) -> WorkingFit:
        smoothing = 1 / self.sample.units.per_row(fit.variance)
        own = {
            grid: replace(
                fit.tables[grid],
                ridge=fit.strength * group.penalty_factor,
                smoothing=smoothing * group.smoothing,
            )
            for grid, group in self._groups.items()
        }
        return replace(fit, tables=fit.tables | own)

    def _noise(self, fit: WorkingFit, freedom: float) -> float:
        # At its best prior, twice a table's penalty is its degrees of freedom.
        found = sum(2 * t.penalty for grid, t in fit.tables.items() if grid not in self._groups)
        rows = float(fit.likelihood.row_weights.sum())
        left = max(rows - freedom - found - 1, rows / 4)
        return max(2 * fit.cost * fit.variance / left, _LEAST_VARIANCE)

    def _freedom_and_size(self, fit: WorkingFit) -> tuple[float, float]:
        """The degrees of freedom that the strength restrains, and their weights' squared size."""
        curvature, factors = fit.derivatives.curvature, fit.numbers.penalty_factors
        stiffness = curvature.sum(axis=1, keepdims=True) * fit.numbers.spectrum[0]
        shares = stiffness / (stiffness + fit.strength + 1e-300)
        freedom = shares.sum() * np.count_nonzero(factors) / max(len(factors), 1)
        size = (np.square(fit.coef[:, 1:]) @ factors).sum()
        for grid, group in self._groups.items():
            if group.penalty_factor and not group.smoothing:
                table, stiffness = fit.tables[grid], grid.sums(curvature, 2)
                shares = stiffness / (stiffness + table.ridge + 1e-300)
                # The intercept takes one degree from each category.
                freedom += (shares.sum(axis=1) - shares.max(axis=1)).sum()
                size += group.penalty_factor * np.square(table.coef).sum()
        return float(freedom), float(size)


def _bounded(strength: float, fit: WorkingFit) -> float:
    """On separable classes the best strength is zero, and on noise it is infinite."""
    variances = np.append(fit.numbers.values.var(axis=1), 1)
    least = 1e-3 * variances[variances > 0].min()
    return float(np.clip(strength, least, 10 * fit.row_weights.sum() * variances.max()))
