"""The model that the search starts from: the user's own spec, fitted to the searched rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from slopewise.engine.cost.penalties import cell_neighbours
from slopewise.engine.features.recipe import Part, Recipe
from slopewise.engine.search.fits import Fit, Numbers, Table
from slopewise.engine.search.grids import Grid
from slopewise.engine.search.refitting import refit
from slopewise.engine.search.sample import Sample
from slopewise.engine.table import Floats

_ROUNDS, _ITERATIONS = 4, 20
# A fit this close to the standardised target is exact, and what is left of it is rounding.
_LEAST_VARIANCE = 1e-6


@dataclass(frozen=True)
class Baseline:
    sample: Sample
    recipe: Recipe

    def fit(self) -> Fit:
        task, parts = self.sample.task, self.recipe.numeric
        values = np.array([self._values(part) for part in parts]).reshape(len(parts), task.rows)
        numbers = Numbers(values, np.array([part.penalty_factor for part in parts], np.float64))
        return self.settled(self.start(numbers, self.sample.units.fixed_ridge(1) or 1, 1))

    def settled(self, fit: Fit) -> Fit:
        for _ in range(_ROUNDS):
            fit = self.calibrated(refit(fit, _ITERATIONS))
        return refit(fit, _ITERATIONS)

    def start(self, numbers: Numbers, strength: float, variance: float) -> Fit:
        """With all weights at zero, so that it knows nothing of any row."""
        task = self.sample.task
        outputs = task.loss.outputs
        tables = {grid: Table(grid, 0, 0, np.zeros((outputs, grid.size))) for grid in self._parts}
        coefficients = np.zeros((outputs, 1 + len(numbers.values)))
        scores = np.zeros((outputs, task.rows))
        return self._penalised(Fit(task, numbers, strength, coefficients, tables, scores, variance))

    def calibrated(self, fit: Fit) -> Fit:
        """One step towards the strength and the noise with the most evidence (MacKay, 1992)."""
        freedom, size = self._freedom_and_size(fit)
        variance = self._noise(fit, freedom) if fit.task.is_regression else 1
        strength = self.sample.units.fixed_ridge(variance)
        if strength is None:
            strength = _bounded(freedom / size if size else np.inf, fit)
        return self._penalised(replace(fit, strength=strength, variance=variance))

    def with_number(self, fit: Fit, name: str, term: Floats) -> Fit:
        """Refitted with other values, such as clipped ones, for one of its numbers."""
        index, values = self.positions[name], fit.numbers.values.copy()
        values[index] = self.sample.scaled(term)
        change = fit.coefficients[:, 1 + index, None] * (values[index] - fit.numbers.values[index])
        numbers = replace(fit.numbers, values=values)
        return refit(replace(fit, numbers=numbers, scores=fit.scores + change), _ITERATIONS)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {part.terms.value_name: index for index, part in enumerate(self.recipe.numeric)}

    @cached_property
    def _parts(self) -> dict[Grid, Part]:
        return {self._grid(part): part for part in self.recipe.keyed}

    def _grid(self, part: Part) -> Grid:
        terms = part.terms
        cells = terms.locate(self.sample.frame).astype(np.intp)
        values = None if terms.value is None else self._values(part)
        pairs = cell_neighbours(terms) if part.smoothing else np.empty((0, 2), np.intp)
        return Grid(cells, len(terms.cells), values, pairs)

    def _values(self, part: Part) -> Floats:
        values = part.terms.multiplier(self.sample.frame)
        return values / self.sample.unit(values + part.terms.center)

    def _penalised(self, fit: Fit) -> Fit:
        smoothing = 1 / self.sample.units.per_row(fit.variance)
        own = {
            grid: replace(
                fit.tables[grid],
                ridge=fit.strength * part.penalty_factor,
                smoothing=smoothing * part.smoothing,
            )
            for grid, part in self._parts.items()
        }
        return replace(fit, tables=fit.tables | own)

    def _noise(self, fit: Fit, freedom: float) -> float:
        # At its best prior, twice a table's penalty is its degrees of freedom.
        found = sum(2 * t.penalty for grid, t in fit.tables.items() if grid not in self._parts)
        rows = float(fit.task.weights.sum())
        left = max(rows - freedom - found - 1, rows / 4)
        return max(2 * fit.cost * fit.variance / left, _LEAST_VARIANCE)

    def _freedom_and_size(self, fit: Fit) -> tuple[float, float]:
        """The degrees of freedom that the strength restrains, and their weights' squared size."""
        curvature, factors = fit.residuals.curvature, fit.numbers.penalty_factors
        stiffness = curvature.sum(axis=1, keepdims=True) * fit.numbers.spectrum[0]
        shares = stiffness / (stiffness + fit.strength + 1e-300)
        freedom = shares.sum() * np.count_nonzero(factors) / max(len(factors), 1)
        size = (np.square(fit.coefficients[:, 1:]) @ factors).sum()
        for grid, part in self._parts.items():
            if part.penalty_factor and not part.smoothing:
                table, stiffness = fit.tables[grid], grid.sums(curvature, 2)
                shares = stiffness / (stiffness + table.ridge + 1e-300)
                # The intercept takes one degree from each category.
                freedom += (shares.sum(axis=1) - shares.max(axis=1)).sum()
                size += part.penalty_factor * np.square(table.weights).sum()
        return float(freedom), float(size)


def _bounded(strength: float, fit: Fit) -> float:
    """On separable classes the best strength is zero, and on noise it is infinite."""
    variances = np.append(fit.numbers.values.var(axis=1), 1)
    least = 1e-3 * variances[variances > 0].min()
    return float(np.clip(strength, least, 10 * fit.row_weights.sum() * variances.max()))
