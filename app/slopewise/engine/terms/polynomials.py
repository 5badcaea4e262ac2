"""Many rules at once: sums of products of conditions, in a dozen calls to numpy however many.

    sums = constant + coef @ products

A row's figures are added in one order, so they do not depend on the rows beside it.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy.sparse import csr_array

from slopewise.engine.data.table import Floats
from slopewise.engine.terms.expressions import Expression, Fill, Ramp, Ratio

Monomial = tuple[int, ...]
"""The positions of conditions that multiply each other, in increasing order. None stand for 1."""

# So that what is worked out for some rows stays in the processor's cache.
_NUMBERS_AT_ONCE = 100_000


class Conditions:
    """Each different condition once, as a ramp on one of the far fewer `subjects`."""

    def __init__(self, factors: Iterable[Iterable[Expression]]) -> None:
        subjects: dict[Expression, int] = {}
        ramps: dict[tuple[int, float, float], int] = {}

        def position(condition: Expression) -> int:
            # Any other condition is 0 or 1, which a ramp from 0 to 1 leaves as it is.
            of, start, end = condition, 0.0, 1.0
            if isinstance(condition, Ramp):
                of, start, end = condition.of, condition.start, condition.end
            if isinstance(of, Fill) and of.value == start and isinstance(of.of, Ratio):
                of = of.of  # `values` gives 0 for missing too, so a ratio's ramps can share it.
            ramp = subjects.setdefault(of, len(subjects)), start, end
            return ramps.setdefault(ramp, len(ramps))

        self.positions = [tuple(map(position, factor)) for factor in factors]
        """Those of each factor that was given."""
        self.subjects = list(subjects)
        self._of = np.array([of for of, _, _ in ramps], np.intp)
        starts, ends = (np.array([ramp[at] for ramp in ramps]).reshape(-1, 1) for at in (1, 2))
        self._starts, self._widths = starts, ends - starts

    def __len__(self) -> int:
        return len(self._of)

    @np.errstate(over="ignore")
    def values(self, subjects: Floats) -> Floats:
        """Returns conditions × rows, from subjects × rows."""
        values = subjects.take(self._of, axis=0)
        values -= self._starts
        values /= self._widths
        if np.isnan(subjects).any():
            values[np.isnan(values)] = 0
        return values.clip(0.0, 1.0, out=values)


class Polynomials:
    def __init__(self, conditions: Conditions, sums: Sequence[Mapping[Monomial, float]]) -> None:
        """Each sum gives the coefficient of its monomials."""
        self._conditions = conditions
        # The longest first, so that those with a second factor, a third and so on are a slice.
        monomials = sorted({m for terms in sums for m in terms if m}, key=lambda m: (-len(m), m))
        self._factors = [
            np.array([m[depth] for m in monomials if len(m) > depth], np.intp)
            for depth in range(max(map(len, monomials), default=1))
        ]
        places = {monomial: place for place, monomial in enumerate(monomials)}
        rows = [sorted((places[m], coef) for m, coef in terms.items() if m) for terms in sums]
        coef = np.array([coef for row in rows for _, coef in row], np.float64)
        columns = np.array([place for row in rows for place, _ in row], np.intp)
        starts = np.cumsum([0, *map(len, rows)])
        self._coef = csr_array((coef, columns, starts), shape=(len(sums), len(monomials)))
        self._constant = np.array([terms.get((), 0.0) for terms in sums])[:, None]
        self._rows_at_once = _NUMBERS_AT_ONCE // (len(conditions) + len(monomials) + 1) + 1

    def at(self, subjects: Floats) -> Floats:
        """Returns sums × rows, from subjects × rows."""
        rows, step = subjects.shape[1], self._rows_at_once
        if rows > step:
            return np.hstack([self.at(subjects[:, at : at + step]) for at in range(0, rows, step)])
        values = self._conditions.values(subjects)
        first, *others = self._factors
        products = values.take(first, axis=0)
        for factor in others:
            products[: len(factor)] *= values.take(factor, axis=0)
        sums: Floats = self._coef @ products + self._constant
        return sums
