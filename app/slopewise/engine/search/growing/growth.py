"""Grows one model of rules on some training rows, for as long as it does better on others.

Its test rows are an inner trial's, taken from the recipe's own training rows.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import exp, sqrt

import numpy as np
from scipy.linalg import solve_triangular

from slopewise.engine.data.table import Codes, Floats
from slopewise.engine.search.data import SearchData
from slopewise.engine.search.growing.candidates import Candidates
from slopewise.engine.search.growing.pockets import Pocket, find_pockets
from slopewise.engine.search.growing.tables import (
    Axes,
    CellTable,
    category_pairs,
    extensions,
    fine_grids,
)
from slopewise.engine.search.rules import Rule, Subject, columns_of, required_sign
from slopewise.engine.search.selection import beside, select
from slopewise.engine.search.standard_scores import Derivatives, Singles
from slopewise.engine.search.variables import CategoryVariable
from slopewise.engine.search.working_fit import PINNED, FixedTerms, WorkingFit, ridges_at

MOST_COLUMNS = 4
# Growth ends after this many rounds, or this many that save less than a share of the test loss.
_ROUNDS, _PATIENCE, _BETTER = 20, 5, 5e-4
# In standard errors from the best so far: a round that is as good, and one that counts twice.
_AS_GOOD, _WORSE = 0.6, 2
# A round adds this share of the rules that there are, from a shortlist this many times as long.
_GROWTH, _LEAST_ADDED, _SHORTLISTED = 0.35, 10, 3
# Growth also ends once this share of the room for rules is taken.
_NEARLY_FULL = 0.93
# A refit takes this many steps of conjugate gradients, or twice as many with sparse terms.
_ITERATIONS = 6

# A rule's penalty is scale · (½ ridge · conditions · |w|² + l1 · √dispersion · spread^power · |w|).
_RIDGE, _L1, _SPREAD_POWER = 0.03, 0.6, 0.25
_FIRST_SCALE, _SCALES = 1.5, (1 / 8, 64)
# A candidate is let in at this share of its l1, since a refit may find it more to do.
_ADMISSION = 0.5
# A rule is dropped once its weights would save less than this, in units of the dispersion.
_IDLE = 0.1
# A penalty's logarithm moves this far for each standard error of its slope on the test rows.
_TUNING_RATE = 0.2
# An average of models overfits less than one does, so rules get this many standard errors' grace.
_BOLDNESS = 0.5

# The plain model's penalty is weakened by this factor at a time, at most that often.
_WEAKENING, _STRENGTHS = 6, 9
# Tables are added in rounds of a few. Each needs a log Bayes factor of at least the third figure.
_TABLE_ROUNDS, _TABLES_PER_ROUND, _TABLE_EVIDENCE = 4, 3, 4.0


@dataclass(frozen=True)
class RulePenalty:
    """An elastic net on each rule's weights, as the ridge that has the same slope there."""

    scales: tuple[float, float] = 1, 1
    """For rules of one condition, and of more."""
    dispersion: float = 1
    noise: Mapping[Rule, float] = field(default_factory=dict)
    """The dispersion on a rule's own rows, as a multiple of that on all rows."""

    def parts(self, rules: Sequence[Rule], spreads: Floats) -> tuple[Floats, Floats]:
        """Returns the ridge and the l1 of each rule. A spread is Σ h (x − x̄)² over the rows."""
        conditions = np.array([len(rule) for rule in rules])
        scales = np.where(conditions > 1, self.scales[1], self.scales[0])
        dispersions = self.dispersion * np.array([self.noise.get(rule, 1) for rule in rules])
        l1 = _L1 * np.sqrt(dispersions) * (spreads.clip(min=0) + 0.1) ** _SPREAD_POWER
        return scales * _RIDGE * conditions, scales * l1

    def ridges(self, rules: Sequence[Rule], spreads: Floats, sizes: Floats) -> Floats:
        """Returns ridge + l1 / |w| for each rule, where `sizes` holds the norms |w|."""
        ridges, l1 = self.parts(rules, spreads)
        return ridges + l1 / (sizes + 1e-6)


@dataclass(frozen=True)
class GrownModel:
    """A model, and what each of its stages saved on the test rows."""

    strength: float
    plain_losses: Floats
    losses: Floats
    clipping_gain: float = 0
    tables: Mapping[Axes, tuple[float, float]] = field(default_factory=dict)
    """Each one's ridge and gain."""
    rules: Sequence[Rule] = ()
    coef: Floats = field(default_factory=lambda: np.zeros((1, 0)))
    """Outputs × rules."""
    ridges: Floats = field(default_factory=lambda: np.zeros(0))
    penalty: RulePenalty = field(default_factory=RulePenalty)
    scores: Singles = field(default_factory=lambda: np.zeros((1, 0), np.float32))
    """The test rows' standard scores."""
    pockets: Sequence[Pocket] = ()
    """What they save comes on top of `losses`."""


class Growth:
    """One model in the making. Models with different `stream`s draw different random numbers."""

    def __init__(
        self, data: SearchData, train: Codes, test: Codes, most_rules: int, stream: int
    ) -> None:
        self._data, self._most_rules = data, most_rules
        self._seed = data.recipe.job.spec.seed, stream, len(train)
        self._rows, self._training = np.concatenate([train, test]), len(train)
        self._columns, self._likelihood = (
            data.columns.take(self._rows),
            data.likelihood.take(self._rows),
        )
        self._fixed = data.clipped.take(self._rows)
        self._fit = self._start(self._fixed, most_rules)
        self._most_columns = data.recipe.job.spec.features.search_order or MOST_COLUMNS
        self._is_penalised = data.units.fixed_ridge != 0
        self._categories = [v for v in data.variables if isinstance(v, CategoryVariable)]
        effects = {
            category.subject: self._effects(category.subject) for category in self._categories
        }
        self._candidates = Candidates(
            data.variables, effects, self._most_columns, data.monotone, self._fit.random
        )
        self._factors, self._signs = self._fixed.factors.copy(), self._fixed.signs
        self._strength, self._penalty = 1.0, RulePenalty()
        self._rules: list[Rule] = []
        self._tables: dict[Axes, slice] = {}
        self._crossable = [
            c for c in self._categories if not c.is_gap and c.subject.column not in data.monotone
        ]

    def run(self, earlier: GrownModel | None = None, *, with_tables: bool = True) -> GrownModel:
        """Adds crosses, rounds of rules and then fine tables, and returns the model to keep.

        `earlier` is a model from fewer rows, whose rules it starts with.
        """
        pairs = category_pairs(self._crossable) if self._most_columns > 1 and with_tables else ()
        best = self._add_tables(self._fit_plain(), pairs)
        if earlier is not None and earlier.rules:
            self._adopt(earlier)
            best = min(best, self._snapshot(best), key=lambda grown: grown.losses.sum())
        idle, kept = 0, best
        for _ in range(_ROUNDS if self._data.variables else 0):
            if idle >= _PATIENCE or len(self._rules) > _NEARLY_FULL * self._most_rules:
                break
            self._add_rules()
            grown = self._snapshot(best)
            change = grown.losses - best.losses
            worse, error = change.sum(), change.std() * sqrt(len(change))
            is_better = worse < -min(_BETTER * best.losses.sum(), _WORSE * error)
            idle = 0 if is_better else idle + 1 + (worse > _WORSE * error)
            best = grown if worse < 0 else best
            # Few test rows cannot tell close models apart, and the larger adds more to an average.
            kept = grown if worse <= _AS_GOOD * error else kept
        if not with_tables:
            return kept
        last = self._snapshot(best)
        finer = self._add_tables(last, fine_grids(self._telling_numbers(), self._most_columns))
        return finer if finer is not last and finer.losses.sum() < kept.losses.sum() else kept

    def pockets(self) -> list[Pocket]:
        """Returns the small sets of rows that the finished run still predicts badly."""
        # A weight on so few rows needs a penalty, and a window on a column is not monotone.
        if not self._is_penalised:
            return []
        free = [
            variable
            for variable in self._data.variables
            if len(variable.subject.columns) == 1
            and variable.subject.column not in self._data.monotone
            and not (isinstance(variable, CategoryVariable) and variable.is_gap)
        ]
        return find_pockets(self._fit, self._columns, free, self._most_columns)

    def _telling_numbers(self) -> list[str]:
        """Returns the numbers that rules use, the most used first, except for monotone ones."""
        fit, used = self._fit, defaultdict[str, float](float)
        sizes = np.linalg.norm(fit.coef[:, len(fit.ridges) - len(self._rules) :], axis=0)
        for rule, size in zip(self._rules, sizes * np.sqrt(self._spreads()), strict=True):
            for name in columns_of(rule):
                used[name] += size
        free = (
            n for n in used if Subject(n) in self._data.numbers and n not in self._data.monotone
        )
        return sorted(sorted(free), key=lambda name: -used[name])

    def _start(self, fixed: FixedTerms, room: int) -> WorkingFit:
        return WorkingFit(fixed, self._likelihood, self._training, room, self._seed)

    def _effects(self, subject: Subject) -> Floats:
        codes, labels = self._columns.category(subject)
        residual, curvature = CellTable((), codes, len(labels), len(labels)).sums(
            self._fit.derivatives
        )
        return residual / (curvature + 1)

    @property
    def _typical_factor(self) -> float:
        penalised = self._factors[(self._factors > 0) & (self._factors < PINNED)]
        return float(np.median(penalised)) if len(penalised) else 1

    def _fit_plain(self) -> GrownModel:
        """Weakens the user's own penalty step by step, for as long as the test rows gain."""
        fit, fixed = self._fit, self._data.units.fixed_ridge
        top = fit.derivatives.curvature.sum() / len(fit.coef) / 3 / self._typical_factor
        path = top / _WEAKENING ** np.arange(_STRENGTHS) if fixed is None else [fixed] * 3
        best = None
        for strength in path:
            self._refit_fixed(fit, self._factors, float(strength))
            losses = fit.test_losses()
            if best and fixed is None and not losses.sum() < best[1].sum() * (1 - _BETTER / 5):
                break
            best = float(strength), losses, fit.coef
        assert best is not None
        self._strength, losses, coef = best
        fit.set_coef(coef)
        plain_losses = losses
        if self._data.clipped is not self._data.plain:
            terms = self._data.plain.take(self._rows)
            plain = self._start(terms, 0)
            for _ in range(1 if fit.train.family.is_quadratic else 3):
                self._refit_fixed(plain, terms.factors, self._strength)
            plain_losses = np.nan_to_num(plain.test_losses(), posinf=1e30)
        self._penalty = RulePenalty((_FIRST_SCALE, _FIRST_SCALE), self._dispersion())
        self._set_ridges()
        gain, scores = float((plain_losses - losses).sum()), fit.test_scores(fit.coef)
        return GrownModel(self._strength, plain_losses, losses, gain, scores=scores)

    def _refit_fixed(self, fit: WorkingFit, factors: Floats, strength: float) -> None:
        fit.ridges = ridges_at(factors, strength)
        fit.measure()
        fit.refit(_ITERATIONS * (2 if fit.first_dense else 1))

    def _add_tables(self, best: GrownModel, first: Iterable[Axes]) -> GrownModel:
        """Adds tables in order of evidence, each if one Newton step on it helps the test rows."""
        fit, job = self._fit, self._data.recipe.job
        waiting, tried = list(first) if self._is_penalised else [], set[Axes]()
        tables: list[CellTable] = []
        room = job.spec.features.search_width - len(self._rules)
        for _ in range(_TABLE_ROUNDS):
            tables += [
                CellTable.of(axes, self._columns, self._data.numbers)
                for axes in dict.fromkeys(waiting)
                if axes not in tried
            ]
            tried.update(waiting)
            derivatives, waiting, found = fit.derivatives, [], dict(best.tables)
            dispersion = derivatives.dispersion
            judged = [(*table.evidence(derivatives, dispersion), table) for table in tables]
            judged = sorted((j for j in judged if j[0] > _TABLE_EVIDENCE), key=lambda j: -j[0])
            tables, loss = [table for *_, table in judged], float(best.losses.sum())
            for _, ridge, table in judged[:_TABLES_PER_ROUND]:
                tables.remove(table)
                if table.evidence(fit.derivatives, dispersion)[0] <= _TABLE_EVIDENCE:
                    continue
                residual, curvature = table.sums(fit.derivatives)
                weights = residual / (curvature + ridge)
                change = weights.take(table.cells[fit.rows :], 1).astype("f4")
                gain = loss - fit.test.at(fit.test_scores(fit.coef) + change)[0].sum()
                if gain > _BETTER * loss and table.size <= room:
                    self._tables[table.axes] = cells = fit.add_sparse(table.terms, ridge)
                    fit.coef[:, cells] = weights
                    fit.set_coef(fit.coef)
                    found[table.axes], loss, room = (ridge, gain), loss - gain, room - table.size
                    waiting += extensions(table.axes, self._crossable, self._most_columns)
            if len(found) == len(best.tables):
                break
            self._settle()
            best = self._snapshot(replace(best, tables=found))
        return best

    def _adopt(self, earlier: GrownModel) -> None:
        self._rules, self._penalty = list(earlier.rules), earlier.penalty
        self._columns.fill(self._rules, self._fit.add(earlier.ridges))
        for _ in range(2):
            self._fit.measure()
            self._settle()

    def _add_rules(self) -> None:
        fit, rules = self._fit, self._rules
        gram, own = fit.measure(), slice(len(fit.ridges) - len(rules), None)
        sizes = np.abs(fit.coef[:, own]) * np.sqrt(self._spreads())
        count = min(max(int(_GROWTH * len(rules)), _LEAST_ADDED), self._most_rules - len(rules))
        typical = float(np.median(fit.ridges[own])) if rules else 1
        columns, derivatives = self._columns.take(fit.active.rows), fit.active.derivatives
        listed = self._candidates.shortlist(
            columns, derivatives, rules, sizes, typical + 1e-3, int(_SHORTLISTED * count) + 20
        )
        values = columns.values(listed, derivatives.residual.shape[1])
        across, among, negative_gradient = fit.products(values)
        factor = fit.factor().factor
        spanned, products = beside(factor, across, among)
        pull = solve_triangular(factor, fit.active_gradient().T, lower=True, check_finite=False)
        spreads = among.diagonal() - across[0] ** 2 / gram[0, 0]
        # Where a number is noisier, a rule finds more by chance. A class has no such freedom.
        if not self._data.is_classes:
            ratios = fit.noise_ratios(values, across[0] / gram[0, 0], spreads).tolist()
            noise = {**self._penalty.noise, **dict(zip(listed, ratios, strict=True))}
            self._penalty = replace(self._penalty, noise=noise)
        ridges, l1 = self._penalty.parts(listed, spreads)
        chosen, _, lengths = select(
            products,
            negative_gradient - pull.T @ spanned,
            ridges,
            np.array([required_sign(rule, self._data.monotone) for rule in listed]),
            l1=l1 * _ADMISSION,
            most=count,
        )
        added = [listed[index] for index in chosen]
        gram_parts = across[:, chosen], among[np.ix_(chosen, chosen)]
        self._columns.fill(
            added, fit.add(self._ridges(added, spreads[chosen], lengths), gram_parts)
        )
        rules += added
        self._settle()

    def _spreads(self) -> Floats:
        gram = self._fit.gram
        spreads: Floats = gram.diagonal() - gram[0] ** 2 / gram[0, 0]
        return spreads[len(gram) - len(self._rules) :].clip(min=0)

    def _ridges(self, rules: Sequence[Rule], spreads: Floats, sizes: Floats) -> Floats:
        return (
            self._penalty.ridges(rules, spreads, sizes)
            if self._is_penalised
            else np.full(len(rules), 1e-3)
        )

    def _dispersion(self) -> float:
        """Measures the noise on the test rows, since training residuals shrink with every rule."""
        fit = self._fit
        if self._data.is_classes:
            return 1
        scores = fit.test_scores(fit.coef)
        tested = Derivatives(fit.test.at(scores)[1], fit.test.curvature(scores)).dispersion
        return min(tested, 3 * fit.derivatives.dispersion)

    def _settle(self) -> None:
        """Refits, tunes the penalties, and drops the rules that no longer pay."""
        fit = self._fit
        solve = fit.refit(_ITERATIONS * (2 if fit.first_dense else 1))
        self._penalty = replace(self._penalty, dispersion=self._dispersion())
        if self._is_penalised:
            self._tune(solve)
        coef = fit.coef[:, len(fit.ridges) - len(self._rules) :]
        hessian_diagonal = fit.gram.diagonal()[len(fit.gram) - len(self._rules) :]
        dropped = np.square(coef).sum(axis=0) * hessian_diagonal < _IDLE * self._penalty.dispersion
        if monotone := self._data.monotone:
            dropped |= coef[0] * [required_sign(rule, monotone) for rule in self._rules] < 0
            self._factors[self._own_coef[0] * self._signs < 0] = PINNED
        if dropped.any():
            self._rules[:] = [self._rules[index] for index in fit.drop(dropped).tolist()]
        self._set_ridges()
        if monotone:
            fit.refit(_ITERATIONS)

    @property
    def _own(self) -> Codes:
        """The positions of the recipe's own terms. Tables lie between its sparse and dense ones."""
        sparse, fit = self._fixed.sparse.shape[1], self._fit
        own: Codes = np.r_[:sparse, fit.first_dense : len(fit.ridges) - len(self._rules)]
        return own

    @property
    def _own_coef(self) -> Floats:
        return self._fit.coef[:, self._own]

    def _set_ridges(self) -> None:
        fit, first = self._fit, len(self._fit.ridges) - len(self._rules)
        fit.ridges[self._own] = ridges_at(self._factors, self._strength)
        fit.ridges[first:] = self._ridges(
            self._rules, self._spreads(), np.linalg.norm(fit.coef[:, first:], axis=0)
        )

    def _tune(self, solve: Callable[[Floats], Floats]) -> None:
        """Moves each kind of penalty the way that the test rows ask, by how sure they are.

        Scaling the ridges R of some terms by eᵗ moves the weights by ∂θ/∂t = −H⁻¹Rθ.
        """
        fit = self._fit
        residual = fit.test.at(fit.test_scores(fit.coef))[1]

        def change(terms: Codes | slice, bias: float = 0) -> float:
            pulled = np.zeros_like(fit.coef)
            pulled[:, terms] = fit.coef[:, terms] * fit.ridges[terms]
            slopes = (residual * fit.test_scores(solve(pulled))).sum(axis=0, dtype=np.float64)
            z_score = np.nan_to_num(slopes.sum() / (np.linalg.norm(slopes) + 1e-30))
            return exp(-_TUNING_RATE * float(np.clip(z_score + bias, -3, 3)))

        if self._data.units.fixed_ridge is None:
            self._strength *= change(self._own[self._factors < PINNED]) ** 2
        if self._tables:
            cells = slice(self._fixed.sparse.shape[1], fit.first_dense)
            fit.ridges[cells] *= change(cells)
        is_curve = np.array([len(rule) == 1 for rule in self._rules], np.bool_)
        kinds = (
            len(fit.ridges) - len(is_curve) + np.flatnonzero(kind) for kind in (is_curve, ~is_curve)
        )
        curves, others = (
            float(np.clip(scale * change(terms, _BOLDNESS), *_SCALES)) if len(terms) else scale
            for scale, terms in zip(self._penalty.scales, kinds, strict=True)
        )
        self._penalty = replace(self._penalty, scales=(curves, others))

    def _snapshot(self, earlier: GrownModel) -> GrownModel:
        fit = self._fit
        ridges = {axes: float(fit.ridges[cells.start]) for axes, cells in self._tables.items()}
        return replace(
            earlier,
            strength=self._strength,
            losses=np.nan_to_num(fit.test_losses(), nan=1e30, posinf=1e30),
            tables={axes: (ridges[axes], gain) for axes, (_, gain) in earlier.tables.items()},
            scores=fit.test_scores(fit.coef),
            rules=tuple(self._rules),
            coef=fit.coef[:, len(fit.ridges) - len(self._rules) :].copy(),
            ridges=fit.ridges[len(fit.ridges) - len(self._rules) :].copy(),
            penalty=self._penalty,
        )
