"""A model while it grows: a working fit, with the rules and tables in it and their penalties.

It knows how to add terms, refit and tune. `growth.py` decides what to try, and when to stop.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import exp

import numpy as np
from scipy.linalg import solve_triangular

from slopewise.engine.data.table import Codes, Floats
from slopewise.engine.search.data import SearchData
from slopewise.engine.search.growing.rule_penalty import RulePenalty
from slopewise.engine.search.growing.tables import Axes, CellTable
from slopewise.engine.search.rules import Rule, required_sign
from slopewise.engine.search.scaled_scores import Derivatives
from slopewise.engine.search.selection import partial_out, select_forward
from slopewise.engine.search.working_fit import PINNED, WorkingFit, ridges_at

# A refit takes this many steps of conjugate gradients, or twice as many with sparse terms.
_ITERATIONS = 6
# The plain model's strength is divided by this at each step of its path.
_WEAKENING = 6
_PATH_STEPS = 9
# The path ends at the first step that saves less than this share of the test loss.
_PATH_GAIN = 1e-4
# The scale of the rules' penalty starts here, and is tuned within these limits.
_FIRST_SCALE = 1.5
_SCALE_LIMITS = 1 / 8, 64
# A candidate is let in at this share of its l1, since a refit may find it more to do.
_ADMISSION = 0.5
# A rule is dropped once its weights would save less than this, in units of the dispersion.
_LEAST_SAVING = 0.1
# A penalty's logarithm moves this far for each standard error of the test loss's slope along it.
_TUNING_RATE = 0.2
# An average of models overfits less than one does, so rules get this many standard errors' grace.
_GRACE = 0.5


class RuleModel:
    """Its `train` and `test` rows are positions among those of `data`."""

    def __init__(
        self, data: SearchData, train: Codes, test: Codes, most_rules: int, seed: Sequence[int]
    ) -> None:
        self._data, self._rows, self._seed = data, np.concatenate([train, test]), seed
        self.columns = data.columns.take(self._rows)
        plain, self._likelihood = data.clipped.take(self._rows), data.likelihood.take(self._rows)
        self.fit = WorkingFit(plain, self._likelihood, len(train), most_rules, seed)
        self._plain_factors, self._plain_signs = plain.factors.copy(), plain.signs
        self.strength = 1.0
        """It multiplies the factors of the recipe's plain terms, to give their ridges."""
        self.penalty = RulePenalty()
        self.rules: list[Rule] = []
        self._tables: dict[Axes, slice] = {}

    def fit_plain_terms(self) -> Floats:
        """Weakens their penalty for as long as the test rows gain. Returns those rows' losses."""
        fit, asked = self.fit, self._data.units.fixed_ridge
        # A strength that was asked for is fitted three times, as each refit takes only a few steps.
        path = self._strength_path() if asked is None else [asked] * 3
        best = None
        for strength in path:
            fit.ridges = ridges_at(self._plain_factors, strength)
            fit.solve(rounds=1, iterations=_iterations(fit))
            losses = fit.test_losses()
            if best and asked is None and not losses.sum() < best[1].sum() * (1 - _PATH_GAIN):
                break
            best = strength, losses, fit.coef
        assert best is not None
        self.strength, losses, coef = best
        fit.set_coef(coef)
        self.penalty = RulePenalty((_FIRST_SCALE, _FIRST_SCALE), self._dispersion())
        self._set_ridges()
        return losses

    def unclipped_losses(self) -> Floats:
        """Returns the test rows' losses under the recipe's plain terms, with no outlier clipped."""
        terms = self._data.unclipped.take(self._rows)
        fit = WorkingFit(terms, self._likelihood, self.fit.rows, room=0, seed=self._seed)
        fit.ridges = ridges_at(terms.factors, self.strength)
        fit.solve(rounds=3, iterations=_iterations(fit))
        return np.nan_to_num(fit.test_losses(), posinf=1e30)

    def add_table(self, table: CellTable, weights: Floats, ridge: float) -> None:
        self._tables[table.axes] = self.fit.add_table(table.terms, weights, ridge)

    def table_ridge(self, axes: Axes) -> float:
        return float(self.fit.ridges[self._tables[axes].start])

    def start_from(self, rules: Sequence[Rule], ridges: Floats, penalty: RulePenalty) -> None:
        """Takes the rules of a model that was grown on fewer rows."""
        self.rules, self.penalty = list(rules), penalty
        self.columns.fill(self.rules, self.fit.add_rules(ridges))
        for _ in range(2):
            self.fit.measure()
            self.refit()

    def add_best_of(self, candidates: Sequence[Rule], most: int) -> None:
        """Adds candidates by forward selection, each for what it saves beside all the others."""
        fit = self.fit
        values = self.columns.take(fit.active.rows).values(candidates, fit.active.count)
        products, factor = fit.products(values), fit.factor().factor
        spanned, gram = partial_out(factor, products)
        # The model is not quite at its optimum, and what it would gain by itself must not count.
        pending = solve_triangular(factor, fit.active_gradient().T, lower=True, check_finite=False)
        # Where a number is noisier, a rule finds more by chance. A class has no such freedom.
        if not self._data.is_classes:
            ratios = dict(zip(candidates, fit.noise_ratios(values, products).tolist(), strict=True))
            self.penalty = replace(
                self.penalty, noise_ratios={**self.penalty.noise_ratios, **ratios}
            )
        ridges, l1 = self.penalty.parts(candidates, products.centred_squares)
        chosen, _, norms = select_forward(
            gram,
            products.residual - pending.T @ spanned,
            ridges,
            np.array([required_sign(rule, self._data.monotone) for rule in candidates]),
            l1=l1 * _ADMISSION,
            most=most,
        )
        added = [candidates[index] for index in chosen]
        ridges = self._rule_ridges(added, products.centred_squares[chosen], norms)
        self.columns.fill(added, fit.add_rules(ridges, products.take(chosen)))
        self.rules += added

    def refit(self) -> None:
        """Refits every weight, tunes the penalties, and drops the rules that no longer pay."""
        fit, monotone = self.fit, self._data.monotone
        solve = fit.refit(_iterations(fit))
        self.penalty = replace(self.penalty, dispersion=self._dispersion())
        if self._data.is_penalised:
            self._tune(solve)
        coef = fit.coef[:, fit.rules]
        savings = np.square(coef).sum(axis=0) * fit.rule_squares
        dropped = savings < _LEAST_SAVING * self.penalty.dispersion
        if monotone:
            dropped |= coef[0] * [required_sign(rule, monotone) for rule in self.rules] < 0
            self._plain_factors[fit.coef[0, fit.plain] * self._plain_signs < 0] = PINNED
        if dropped.any():
            self.rules = [self.rules[index] for index in fit.drop_rules(dropped).tolist()]
        self._set_ridges()
        if monotone:
            fit.refit(_ITERATIONS)

    def _strength_path(self) -> list[float]:
        """Starts where a typical term's ridge is a third of the curvature of all the rows."""
        factors = self._plain_factors[(self._plain_factors > 0) & (self._plain_factors < PINNED)]
        typical = float(np.median(factors)) if len(factors) else 1
        strongest = self.fit.derivatives.curvature.sum() / len(self.fit.coef) / 3 / typical
        return list((strongest / _WEAKENING ** np.arange(_PATH_STEPS)).tolist())

    def _dispersion(self) -> float:
        """Measures the noise on the test rows, since training residuals shrink with every rule."""
        fit = self.fit
        if self._data.is_classes:
            return 1
        scores = fit.test_scores(fit.coef)
        tested = Derivatives(fit.test.at(scores)[1], fit.test.curvature(scores)).dispersion
        return min(tested, 3 * fit.derivatives.dispersion)

    def _rule_ridges(self, rules: Sequence[Rule], squares: Floats, norms: Floats) -> Floats:
        if not self._data.is_penalised:
            return np.full(len(rules), 1e-3)
        return self.penalty.ridges(rules, squares, norms)

    def _set_ridges(self) -> None:
        fit = self.fit
        norms = np.linalg.norm(fit.coef[:, fit.rules], axis=0)
        fit.ridges[fit.plain] = ridges_at(self._plain_factors, self.strength)
        fit.ridges[fit.rules] = self._rule_ridges(self.rules, fit.centred_rule_squares, norms)

    def _tune(self, solve: Callable[[Floats], Floats]) -> None:
        """Takes one step of descent on the test loss, in the logarithm of each kind of penalty.

        Scaling the ridges R of some terms by eᵗ moves the weights by ∂θ/∂t = −H⁻¹Rθ, where `solve`
        applies H⁻¹. That gives each test row's slope along t, and the step follows their z-score.
        """
        fit = self.fit
        residual = fit.test.at(fit.test_scores(fit.coef))[1]

        def multiplier(terms: Codes | slice, grace: float = 0) -> float:
            shrinkage = np.zeros_like(fit.coef)
            shrinkage[:, terms] = fit.coef[:, terms] * fit.ridges[terms]
            slopes = (residual * fit.test_scores(solve(shrinkage))).sum(axis=0, dtype=np.float64)
            z_score = np.nan_to_num(slopes.sum() / (np.linalg.norm(slopes) + 1e-30))
            return exp(-_TUNING_RATE * float(np.clip(z_score + grace, -3, 3)))

        def scaled(scale: float, rules: Codes) -> float:
            if not len(rules):
                return scale
            moved = scale * multiplier(fit.rules.start + rules, _GRACE)
            return float(np.clip(moved, *_SCALE_LIMITS))

        if self._data.units.fixed_ridge is None:
            self.strength *= multiplier(fit.plain[self._plain_factors < PINNED]) ** 2
        if self._tables:
            fit.ridges[fit.tables] *= multiplier(fit.tables)
        is_single = np.array([len(rule) == 1 for rule in self.rules], np.bool_)
        single = scaled(self.penalty.scales[0], np.flatnonzero(is_single))
        compound = scaled(self.penalty.scales[1], np.flatnonzero(~is_single))
        self.penalty = replace(self.penalty, scales=(single, compound))


def _iterations(fit: WorkingFit) -> int:
    return _ITERATIONS * (2 if fit.first_dense else 1)
