"""A finished short model, which can be scored on other rows and written as steps.

Its terms were chosen on the teacher's scores, but its weights come from the real outcomes. Here
they are fitted quickly, to price each size. Ordinary training fits the size that is chosen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter
from scipy.sparse import csr_array

from slopewise.engine import steps
from slopewise.engine.data.table import Floats
from slopewise.engine.model import FittedPenalty
from slopewise.engine.objective.hessian import Cholesky
from slopewise.engine.search.long_model import Extent
from slopewise.engine.search.rules import Among, Columns, Rule, required_sign
from slopewise.engine.search.scaled_scores import Singles
from slopewise.engine.search.shortening.least_squares import LeastSquares
from slopewise.engine.search.shortening.parts import Part
from slopewise.engine.search.shortening.settings import SETTINGS
from slopewise.engine.search.shortening.teacher import Teacher
from slopewise.engine.search.working_fit import JITTER, PINNED, PlainTerms, WorkingFit
from slopewise.engine.steps import rounded

_STEP = TypeAdapter[steps.Step](steps.Step)


class _Refit(NamedTuple):
    coef: Floats
    """Outputs × terms, the constant first."""
    cost: float
    ridges: Floats


@dataclass(frozen=True)
class ShortModel:
    teacher: Teacher
    parts: Sequence[Part]
    savings: Sequence[float]
    """What each part saves beside the others."""
    extent: Extent
    """The size of the whole model, with the kept terms and the base."""
    error: float
    """Its squared distance from the teacher, in units of a row's noise."""
    row_weights: Singles
    """The weights under which it follows the teacher."""

    @classmethod
    def of(cls, fit: LeastSquares) -> "ShortModel":
        teacher = fit.teacher
        parts = teacher.writer.parts(fit.rules)
        slots = ([s for s, rule in fit.terms.items() if rule in part.sources] for part in parts)
        own, kept = teacher.writer.extent(fit.rules), Extent.of(teacher.kept.groups)
        extent = Extent(kept.effects + own.effects, kept.lines + own.lines)
        error = fit.error() / teacher.dispersion
        return cls(teacher, parts, list(map(fit.saving, slots)), extent, error, fit.weights)

    @property
    def terms(self) -> tuple[Rule, ...]:
        return tuple(term for part in self.parts for term in part.terms)

    def added_scores(self, columns: Columns) -> Floats:
        """Returns what it adds to the raw scores of the base and the kept terms: outputs × rows."""
        own = self._refit().coef @ self._values(columns, columns.frame.rows)
        return np.asarray(self.teacher.data.units.unit * (own - self.teacher.base))

    def as_steps(self, penalty: FittedPenalty) -> list[steps.Step]:
        """Returns a step for each part, with the factor of `penalty` that shrinks it as here."""
        refit, constant = self._refit(), replace(self, parts=[])._refit()
        gains = max(1 - refit.cost / (constant.cost or 1), 0) * self._shares(refit.coef)
        firsts = np.cumsum([1, *(len(part.terms) for part in self.parts)])[:-1]
        rated = zip(self.parts, gains.tolist(), refit.ridges[firsts].tolist(), strict=True)
        # A merge changes what its column means to later steps, so merges come last.
        ordered = sorted(rated, key=lambda entry: (entry[0].op == "merge", -entry[1]))
        found = [
            _STEP.validate_python(
                {
                    **part.fields,
                    "penalty_factor": self._penalty_factor(part, ridge, penalty),
                    "gain": rounded(gain),
                }
            )
            for part, gain, ridge in ordered
            if part.fields is not None
        ]
        return [*self._drop_step(), *found]

    def _drop_step(self) -> list[steps.Drop]:
        """Drops the columns' own terms. One with a curve or bands keeps those for its gaps."""
        shaped = {
            subject.column
            for part in self.parts
            if len(part.effect) == 1 and part.op != "rule"
            for subject in part.effect
            if subject.is_column and not self.teacher.data.has_calendar(subject.column)
        }
        dropped = [name for name in self.teacher.kept.replaceable if name not in shaped]
        return [steps.Drop(columns=tuple(dropped), gain=0)] if dropped else []

    def _penalty_factor(self, part: Part, ridge: float, penalty: FittedPenalty) -> float:
        data, rows = self.teacher.data, len(self.teacher.refit_likelihood.targets)
        if part.op != "rule":
            return data.penalty_factor(ridge, penalty)
        [values] = self.teacher.refit_columns.values(part.terms, rows)
        return data.penalty_factor(ridge, penalty, values)

    def _shares(self, coef: Floats) -> Floats:
        """Returns each part's share of what the model saves.

        An effect that adds c to the scores s has Pratt's share, cov(c, s) / var(s), since savings
        beside the others would leave out what related effects have in common. Its own parts divide
        that by those savings.
        """
        rows, weights = self.teacher.rows, coef[:, 1:]
        values = self.teacher.refit_columns.take(slice(rows)).values(self.terms, rows)
        values -= values.mean(axis=1, keepdims=True)
        by_term = (weights * (weights @ (values @ values.T))).sum(axis=0)
        numbers = {part.effect: number for number, part in enumerate(self.parts)}
        effects = np.array([numbers[part.effect] for part in self.parts], np.intp)
        owners = effects.repeat([len(part.terms) for part in self.parts])
        savings = np.array(self.savings) + 1e-300
        own = np.bincount(effects, savings)[effects]
        # An effect that corrects others can have a negative share, though it saves something.
        shares = np.maximum(np.bincount(owners, by_term)[effects] / 2, own) * (savings / own)
        return np.asarray(shares / (shares.sum() or 1))

    def _refit(self) -> _Refit:
        """Fits the weights to the real outcomes, much as training will.

        Each part's ridge is φ / mean(θ²), for the weights θ that follow the teacher. So a part that
        the long model doubts is shrunk as it was there, and a strong one is left alone.
        """
        teacher, spec = self.teacher, self.teacher.data.recipe.spec
        rows = len(teacher.refit_likelihood.targets)
        values = self._values(teacher.refit_columns, rows)
        coef = self._following_the_teacher(values[:, : teacher.rows])
        counts = np.array([len(part.terms) for part in self.parts], np.intp)
        owners = np.arange(len(counts)).repeat(counts)
        squares = np.bincount(owners, np.square(coef[:, 1:]).mean(axis=0)) / counts
        ridges = teacher.dispersion / (squares + 1e-4)
        ridges = np.append(0 if spec.intercept else PINNED, ridges[owners])
        terms = PlainTerms(csr_array((rows, 0), dtype="f4"), values, ridges, 0 * ridges, None)
        fit = WorkingFit(terms, teacher.refit_likelihood, rows, room=0, seed=(spec.seed,))
        signs = np.array([0, *map(self._required_sign, self.terms)])
        while True:
            fit.set_coef(coef)
            fit.solve(SETTINGS.refit_rounds, SETTINGS.refit_steps, 10 * teacher.dispersion)
            # Training will keep monotone effects in order, so the price of a size must too.
            is_contrary = (fit.coef[0] * signs < 0) & (fit.ridges < PINNED)
            if not is_contrary.any():
                return _Refit(fit.coef * (fit.ridges < PINNED), fit.cost, ridges)
            fit.ridges[is_contrary] = PINNED
            coef = fit.coef * ~is_contrary

    def _following_the_teacher(self, values: Singles) -> Floats:
        """Returns (XᵀWX + ridge)⁻¹XᵀWz, for a weak ridge: outputs × terms."""
        teacher, weighted = self.teacher, values * self.row_weights
        ridges = np.full(len(values), SETTINGS.weak_ridge * teacher.dispersion)
        ridges[0] = 0 if teacher.data.recipe.spec.intercept else PINNED
        gram = (weighted @ values.T).astype(np.float64) + np.diag(ridges)
        return Cholesky(gram, JITTER).solve((weighted @ teacher.scores.T).astype(np.float64)).T

    def _required_sign(self, term: Rule) -> int:
        """Returns the sign that a term's weight must have, or 0. Missing values have no order."""
        ordered = tuple(c for c in term if not (isinstance(c, Among) and c.levels == (None,)))
        return required_sign(ordered, self.teacher.data.monotone) or 0

    def _values(self, columns: Columns, rows: int) -> Singles:
        """Returns the constant and then each term: terms × rows."""
        return columns.values([(), *self.terms], rows)
