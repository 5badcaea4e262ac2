"""R(θ) = Σ l1·|θ| + ½ Σ l2·θ² + ½ |Dθ|², summed over outputs: an elastic net, with smoothing.

`coef` is outputs × terms; l1 and l2 have one entry per term; D is pairs of neighbours × terms.
A term may also be held to one sign, as if R were infinite on the other side of zero.
This is the only module that knows what the part of R without a derivative is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, vstack

from slopewise.engine.data.table import Codes, Floats, Mask
from slopewise.engine.objective.active_set import minimise_with_l1
from slopewise.engine.objective.hessian import DenseHessian
from slopewise.engine.objective.matrix import fixed_width_rows
from slopewise.engine.terms.layout import Layout


@dataclass(frozen=True)
class Regulariser:
    l1: Floats
    l2: Floats
    differences: csr_array | None
    """D: one row per pair of neighbouring bins, scaled by the root of their smoothing."""
    coupling: csr_array | None
    """DᵀD."""
    signs: Floats | float = 0
    """By term: 1 if its coefficient may not be negative, −1 if not positive, and otherwise 0."""

    @cached_property
    def nonsmooth(self) -> Mask:
        """The terms at whose zero R has a corner. A solver stops them there."""
        corners: Mask = (self.l1 > 0) | (self.signs != 0)
        return corners

    @cached_property
    def is_smooth(self) -> bool:
        return not self.nonsmooth.any()

    @property
    def is_zero(self) -> bool:
        return self.is_smooth and not self.l2.any() and self.differences is None

    def values(self, coef: Floats) -> Floats:
        """Returns R of each row of `coef`."""
        values: Floats = 0.5 * np.square(coef) @ self.l2
        if self.differences is not None:
            values += 0.5 * np.square(self.differences @ coef.T).sum(axis=0)
        return values if self.is_smooth else values + np.abs(coef) @ self.l1

    def gradient(self, coef: Floats) -> Floats:
        """Returns the gradient of the smooth part, l2·θ + DᵀDθ."""
        ridge = self.l2 * coef
        return ridge if self.coupling is None else ridge + (self.coupling @ coef.T).T

    def subgradient(self, coef: Floats, smooth: Floats) -> Floats:
        """Returns the shortest subgradient of J, given the gradient of its smooth part."""
        if self.is_smooth:
            return smooth
        at_zero = -self._allowed(-soft_threshold(smooth, self.l1))
        return np.where(coef, smooth + self.l1 * np.sign(coef), at_zero)

    def prox(self, theta: Floats, rate: float, scale: Floats) -> Floats:
        """Takes the proximal step at rate α on scaled terms: argmin ½|x − θ|² + αΣ l1·|x|/scale."""
        if self.is_smooth:
            return theta
        return self._allowed(soft_threshold(theta, rate * self.l1 / scale))

    def _allowed(self, coef: Floats) -> Floats:
        """Returns the nearest coefficients with no forbidden sign."""
        return np.where(coef * self.signs < 0, 0, coef)

    def newton_target(self, hessian: DenseHessian, gradient: Floats, coef: Floats) -> Floats:
        """Returns θ − H⁻¹g or, if R has corners, the minimum of that quadratic plus their part."""
        if self.is_smooth:
            return coef - hessian.solve(gradient)
        free, minimum = hessian.free, np.zeros_like(coef)
        l1, signs = (np.broadcast_to(x, coef.shape)[free] for x in (self.l1, self.signs))
        minimum[free] = minimise_with_l1(hessian, gradient[free], coef[free], l1, signs)
        return minimum

    def floating_groups(self, layout: Layout) -> list[slice]:
        """Returns the groups whose common level the intercept could take with no change in score.

        Under a smooth penalty it does, so at the optimum each one's coefficients sum to zero.
        """
        if self.l1.any() or not layout.intercept:
            return []
        spanning = (group.positions for group in layout.keyed if group.spans_the_constant)
        return [cells for cells in spanning if not self.nonsmooth[cells].any()]

    @cached_property
    def diagonal(self) -> Floats:
        return self.l2 if self.coupling is None else self.l2 + self.coupling.diagonal()

    def dense_hessian(self) -> Floats:
        ridge = np.diag(self.l2)
        return ridge if self.coupling is None else ridge + self.coupling.toarray()


@dataclass(frozen=True)
class PenaltyShape:
    """Everything about the penalty but its strength."""

    factors: Floats
    scale: Floats
    differences: csr_array | None
    signs: Floats
    apart: tuple[tuple[slice, float | None], ...] = ()
    """The positions of each group that is penalised apart, and its strength if that is fixed."""

    @classmethod
    def of(cls, layout: Layout, scale: Floats) -> "PenaltyShape":
        factors, signs = np.zeros((2, layout.width))
        for group in layout.groups:
            factors[group.positions], signs[group.positions] = group.penalty_factor, group.signs
        smoothed = [(g.neighbours() + g.start, g.smoothing) for g in layout.keyed if g.smoothing]
        differences = difference_matrix(smoothed, scale)
        if differences is not None and layout.accumulation is not None:
            differences = csr_array(differences @ layout.accumulation)
        return cls(
            factors * layout.free,
            scale,
            differences,
            signs,
            apart=tuple((g.positions, g.strength) for g in layout.penalised_apart),
        )

    def with_differences(self, more: csr_array | None, layout: Layout) -> "PenaltyShape":
        """Adds rows to D, which are stated on the cells' own weights."""
        if more is None:
            return self
        rows = [more if layout.accumulation is None else more @ layout.accumulation]
        rows += [] if self.differences is None else [self.differences]
        return replace(self, differences=csr_array(vstack(rows)))

    def at(self, strength: float, l1_ratio: float, tuned: Sequence[float] = ()) -> Regulariser:
        """Returns the penalty at a strength. `tuned` has one more for each of `Layout.untuned`."""
        strengths, chosen = np.full(len(self.scale), float(strength)), iter(tuned)
        for positions, own in self.apart:
            strengths[positions] = next(chosen, strength) if own is None else own
        # The strength is stated on θ = scale · coef.
        weighted = strengths * self.factors * self.scale
        return Regulariser(
            weighted * l1_ratio,
            weighted * self.scale * (1 - l1_ratio),
            self.differences,
            self._coupling,
            self.signs,
        )

    @cached_property
    def _coupling(self) -> csr_array | None:
        differences = self.differences
        return None if differences is None else csr_array(differences.T @ differences)


def difference_matrix(smoothed: Sequence[tuple[Codes, float]], scale: Floats) -> csr_array | None:
    """Returns D, from sets of neighbours (pairs × 2 of positions), each with its smoothing."""
    if not any(len(pairs) for pairs, _ in smoothed):
        return None
    positions = np.concatenate([pairs for pairs, _ in smoothed])
    roots = np.concatenate([np.full(len(pairs), smoothing**0.5) for pairs, smoothing in smoothed])
    return fixed_width_rows(positions, roots[:, None] * scale[positions] * [1, -1], len(scale))


def soft_threshold(values: Floats, amounts: Floats) -> Floats:
    """Returns sign(x) · max(|x| − a, 0)."""
    return values - np.clip(values, -amounts, amounts)


def levelled(coef: Floats, floating: Sequence[slice]) -> Floats:
    """Returns the same scores, with each floating group's level moved into the intercept."""
    coef = coef.copy()
    for cells in floating:
        level = coef[:, cells].mean(axis=1, keepdims=True)
        coef[:, cells] -= level
        coef[:, :1] += level
    return coef
