"""The strengths that tuning may try, as points in a space of logarithms.

The first coordinate is for the strength that the terms share. Each group that has a strength of its
own, as a text's words do, adds another. Zero is where a search starts.
"""

from dataclasses import dataclass
from math import log10

import numpy as np

from slopewise.engine.fitting.problem import GroupPenalty, Problem
from slopewise.engine.model import FittedPenalty

LogStrengths = tuple[float, ...]
"""The powers of ten by which each strength is above the one at the origin."""

# A ridge is tried between these multiples of the loss's curvature along one term.
_STRONGEST, _WEAKEST = 1e2, 1e-8
# A lasso is tried down to this share of the strength that leaves no term.
_LASSO_RANGE = 1e-6
_MOST_DECADES = 30
# A ridge is often best when it weighs about as much as this many rows.
_USUAL_ROWS = 3


@dataclass(frozen=True)
class Strengths:
    problem: Problem
    origin: float
    """The strength at zero."""
    highest: float = np.inf
    lowest: float = -np.inf
    """These bound the first coordinate."""
    is_prior: bool = True
    """Whether a penalty stands for a prior, which weighs more in a mean over fewer rows."""

    @classmethod
    def by_group(cls, problem: Problem) -> "Strengths":
        """Starts where each penalty weighs as much as one row."""
        curvature = problem.family.curvature_scale(problem.design.target_mean)
        return cls(problem, curvature / problem.design.rows)

    @classmethod
    def from_the_strongest(cls, problem: Problem) -> "Strengths":
        """Starts where the penalty leaves nothing of any term."""
        ratio, design = problem.spec.penalty.l1_ratio, problem.design
        if not (problem.shape.factors > 0).any():
            return cls(problem, _WEAKEST, 0, 0, is_prior=False)
        least, most = _spreads(problem)
        highest, lowest = _ridge_bounds(problem)
        top, decades = _unit(problem) * 10.0**highest, highest - lowest + 0.0
        if ratio > 0:
            unit, ratio = problem.family.score_scale(design.target_variance), max(ratio, 1e-3)
            top = _strength_that_zeroes_all(problem) / (unit * ratio) or top
            # The ratio of two spreads can underflow, where the difference of their logs cannot.
            decades = (log10(most) - log10(min(least, 1))) / 2 - log10(_LASSO_RANGE * ratio)
        return cls(problem, top, 0, -min(decades, _MOST_DECADES), is_prior=False)

    @classmethod
    def from_the_usual(cls, problem: Problem) -> "Strengths":
        """Starts at a ridge's usual strength, or lower if that would hold any number back."""
        least, _ = _spreads(problem)
        highest, lowest = _ridge_bounds(problem)
        lowest = max(lowest, highest - _MOST_DECADES)
        # A quantile that fits closely has a huge curvature, which says nothing of the weights.
        row = min(cls.by_group(problem).origin / _unit(problem), 1 / problem.design.rows)
        usual = _USUAL_ROWS * row * min(least, 1)
        start = min(max(round(2 * log10(usual)) / 2, lowest), highest)
        return cls(problem, _unit(problem) * 10.0**start, highest - start, lowest - start)

    def penalty(self, setting: LogStrengths, share: float = 1) -> FittedPenalty:
        """Returns the penalty for a fit on that share of the rows."""
        problem, ratio = self.problem, self.problem.spec.penalty.l1_ratio
        # An elastic net is mixed on the standardised target, and then restated in its units.
        unit = problem.family.score_scale(problem.design.target_variance)
        mix = ratio * unit + 1 - ratio
        origin = self.origin * mix / (share if self.is_prior else 1)
        shared, *own = (origin * 10**power for power in setting)
        ratio = min(ratio * unit / mix, 1)
        if not problem.design.layout.penalised_apart:
            return FittedPenalty(strength=shared, l1_ratio=ratio)
        return GroupPenalty(strength=shared, l1_ratio=ratio, own=tuple(own))


def _spreads(problem: Problem) -> tuple[float, float]:
    """Returns the least variance of a number and the most of any term, each over its penalty."""
    shape, design = problem.shape, problem.design
    penalised = shape.factors > 0
    variances = (design.moments.variance / shape.scale**2)[penalised]
    spreads = variances.clip(min=1e-300) / shape.factors[penalised]
    numeric = spreads[: penalised[: design.layout.first_keyed].sum()]
    return float(numeric.min(initial=spreads.max())), float(spreads.max())


def _unit(problem: Problem) -> float:
    """Returns what powers of ten are counted in, so that the target's units do not move them."""
    return problem.family.loss_scale(problem.design.target_mean, problem.design.target_variance)


def _ridge_bounds(problem: Problem) -> tuple[int, int]:
    """Returns the powers of ten of the strongest and the weakest ridge that could be best."""
    family, design, (least, most) = problem.family, problem.design, _spreads(problem)
    strongest = _STRONGEST * family.curvature_scale(design.target_mean) * most
    return round(log10(strongest / _unit(problem))), round(log10(_WEAKEST * least))


def _strength_that_zeroes_all(problem: Problem) -> float:
    """Returns the largest gradient of a penalised weight, when only the intercept is fitted."""
    design, shape = problem.design, problem.shape
    coef = design.constant_fit(problem.family, problem.loss.by_rows.weighting.by_class(design))
    gradient = np.abs(problem.loss.value_and_gradient(coef)[1]).max(axis=0)
    penalised = shape.factors > 0
    return float((gradient[penalised] / (shape.scale * shape.factors)[penalised]).max())
