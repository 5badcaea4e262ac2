"""A variable as eight basis functions, so that one matrix product screens many conditions on it.

A number's are the ramps between nine neighbouring knots, and a category's are eight sets of levels.
Any wider ramp or larger set is a weighted sum of those. Knots and sets are drawn anew each round,
so over the rounds a variable is seen in far more detail than that.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from slopewise.engine.data.table import Codes, Floats, Mask
from slopewise.engine.search.rules import Among, Columns, Level, Ramp
from slopewise.engine.search.scaled_scores import Singles
from slopewise.engine.search.variables import CategoryVariable, NumberVariable

PIECES = 8
STARTS, ENDS = np.triu_indices(PIECES + 1, 1)
"""The first and the last knot of every ramp that a basis spans."""
# A category of many levels has this chance to give single levels their own sets. An ordered one has
# the next chance to be cut into runs of neighbours. Otherwise levels are sorted by their effect.
_SINGLE_LEVELS_CHANCE = 0.4
_NEIGHBOURS_CHANCE = 0.3
# A ramp that halves the rows runs between these ranks.
_MIDDLE = 0.35, 0.65


@dataclass(frozen=True)
class RampBasis:
    variable: NumberVariable
    knots: Floats
    """There are nine, and the last may repeat."""

    @classmethod
    def of(
        cls, variable: NumberVariable, low: float = 0, high: float = 1, shift: float = 0
    ) -> "RampBasis":
        """Spreads knots evenly between two ranks. `shift` moves the inner ones by under a step."""
        ranks = variable.ranks
        first = max(int(ranks.searchsorted(low, "right")) - 1, 0)
        last = int(ranks.searchsorted(high))
        if min(last, len(ranks) - 1) - first <= PIECES:
            first = max(min((first + last - PIECES) // 2, len(ranks) - 1 - PIECES), 0)
            chosen = first + np.arange(PIECES + 1)
        else:
            marks = np.linspace(low, high, PIECES + 1)
            marks[1:-1] += shift * (high - low) / PIECES
            chosen = (ranks[1:] + ranks[:-1]).searchsorted(2 * marks)
        return cls(variable, variable.knots[chosen.clip(max=len(ranks) - 1)])

    def write(self, columns: Columns, out: Singles) -> None:
        """Writes the basis functions' values to `out`: 8 × rows."""
        number = columns.number(self.variable.subject)
        widths = np.diff(self.knots) / number.unit
        np.subtract(number.values, number.place(self.knots[:-1, None]), out=out)
        out *= ((widths > 0) / np.where(widths > 0, widths, 1)).astype("f4")[:, None]
        out.clip(np.float32(0), np.float32(1), out=out)

    def condition(self, ramp: int) -> Ramp:
        """Returns the ramp at that position of `STARTS` and `ENDS`."""
        return Ramp(self.variable.subject, *self.knots[[STARTS[ramp], ENDS[ramp]]].tolist())

    def random_half(self, random: Generator) -> Ramp:
        """Returns a ramp across the middle of the rows, which rises or falls."""
        knots, (first, last) = self.variable.knots, self.variable.ranks.searchsorted(_MIDDLE)
        start = min(max(first - 1, 0), len(knots) - 2)
        rising = Ramp(self.variable.subject, *knots[[start, max(last, start + 1)]].tolist())
        return rising if random.random() < 0.5 else rising.opposite()


@dataclass(frozen=True)
class LevelBasis:
    variable: CategoryVariable
    sets: Codes
    """For each code, which of the eight sets it is in. Levels too rare to list are in the last."""
    labels: Sequence[Level]

    @classmethod
    def drawn(
        cls, variable: CategoryVariable, labels: Sequence[Level], effects: Floats, random: Generator
    ) -> "LevelBasis":
        """Divides the levels among the sets. `effects` has each one's own: outputs × codes."""
        listed, sets = variable.listable, np.full(len(labels), PIECES - 1)
        if variable.levels <= PIECES:
            sets[listed] = np.arange(len(listed))
        elif (draw := random.random()) < _SINGLE_LEVELS_CHANCE:
            chances = np.sqrt(variable.counts[listed])
            singles = random.choice(listed, PIECES - 1, replace=False, p=chances / chances.sum())
            sets[singles] = range(PIECES - 1)
        else:
            if variable.is_ordered and draw < _SINGLE_LEVELS_CHANCE + _NEIGHBOURS_CHANCE:
                order = np.roll(listed, random.integers(len(listed)))
            else:
                order = listed[np.argsort(random.choice(effects)[listed], kind="stable")]
            # The sets get about equal rows, with noise so that their edges move between rounds.
            counts = variable.counts[order] * random.uniform(0.5, 1.5, len(order))
            room = PIECES - (variable.levels > len(listed))
            sets[order] = (counts.cumsum() - counts / 2) * room // counts.sum()
        return cls(variable, sets, labels)

    def write(self, columns: Columns, out: Singles) -> None:
        """Writes the basis functions' values to `out`: 8 × rows."""
        sets = self.sets.astype(np.int8).take(columns.category(self.variable.subject).codes)
        out[:] = sets == np.arange(PIECES, dtype=np.int8)[:, None]

    def condition(self, chosen: Mask) -> Among:
        """Lists the side of the chosen sets that has fewer levels, unless it has the rare ones."""
        variable, inside = self.variable, chosen[self.sets]
        listed = variable.listable
        negated = bool(2 * inside[listed].sum() > len(listed))
        if variable.is_gap:
            negated = not inside[1]
        elif variable.levels > len(listed):
            negated = bool(chosen[-1])
        levels = tuple(self.labels[code] for code in listed[inside[listed] != negated].tolist())
        return Among(variable.subject, levels, negated)

    def random_half(self, random: Generator) -> Among:
        """Returns half of the sets or, if each level has a set of its own, one level."""
        if self.variable.levels > PIECES:
            return self.condition(random.permutation(PIECES) % 2 == 0)
        return self.condition(np.arange(PIECES) == random.integers(self.variable.levels))


Basis = RampBasis | LevelBasis
