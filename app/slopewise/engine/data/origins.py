"""Rolling-origin validation, which fits the rows before a moment and tests those just after it.

That moment is the *origin*. It is where a period starts, unless the spec gives a horizon.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, nextafter
from typing import NamedTuple

import numpy as np

from slopewise.engine.data.splits import Folds, Trial
from slopewise.engine.data.table import Floats, Mask
from slopewise.errors import InvalidInputError

# Time is cut into this many periods of equal rows, and a trial looks this many of them ahead.
_PERIODS, _AHEAD = 12, 3
# There are at most this many outer folds, and as many inner trials in each.
_ORIGINS = 3
# Inner origins are spaced by their periods over this: two apart, if all twelve are at hand.
_INNER_SPACING = 6
# Under a horizon, each origin has at least this share of the rows before it.
_LEAST_TRAINING_SHARE = 0.25
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Window(NamedTuple):
    """Rows before `start` train, and those from there up to `end`, but not at it, are scored."""

    start: float
    end: float


def period_starts(moments: Floats) -> Floats:
    """Returns the first moment of each period. `moments` are sorted, and ties share a period."""
    return np.unique(moments[np.arange(_PERIODS) * len(moments) // _PERIODS])


@dataclass(frozen=True)
class RollingOrigins:
    """Builds the trials of an ordered table. Origins are counted in periods."""

    starts: Floats
    """The first moment of each period."""
    fold_starts: Floats
    """The first moment of each fold."""
    sides: int
    """How many folds share each stretch of time. It is 1 unless the rows have groups."""

    @property
    def every_fold(self) -> Mask:
        return np.ones(len(self.fold_starts), np.bool_)

    def outer_folds(self, windows: Sequence[Window], row_folds: Folds) -> tuple[Trial, ...]:
        """Returns a trial for each window, or else for each of the last few origins."""
        windows = windows or [self._window(origin, len(self.starts)) for origin in self._origins]
        outer = []
        for turn, window in enumerate(windows):
            # Groups come and go, so a side that has no rows here gives up its turn.
            for side in range(turn, turn + self.sides):
                trial = self._trial(window, self.every_fold, side % self.sides)
                if trial.train[row_folds].any() and trial.test[row_folds].any():
                    origin = int(self.starts.searchsorted(window.start, "right")) - 1
                    outer.append(replace(trial, inner=self.inner_trials(origin, trial.train[:-1])))
                    break
        return tuple(outer)

    def inner_trials(self, end: int, among: Mask) -> tuple[Trial, ...]:
        """Returns trials that use only those folds and the periods before `end`, latest first."""
        step = max(round(end / _INNER_SPACING), 1)
        sides = np.unique(np.flatnonzero(among) % self.sides).tolist()
        return tuple(
            self._trial(self._window(origin, end), among, sides[turn % len(sides)])
            for turn, origin in enumerate(range(end - step, 0, -step)[:_ORIGINS])
        )

    def horizon(self, moments: Floats) -> float:
        """Returns the longest time from a trial's last training row to its last test row."""
        ends = np.append(moments[moments.searchsorted(self.starts[1:]) - 1], moments[-1])
        return float(max(ends[at + self._ahead - 1] - ends[at - 1] for at in self._origins))

    @property
    def _ahead(self) -> int:
        return max(round(len(self.starts) * _AHEAD / _PERIODS), 1)

    @property
    def _origins(self) -> range:
        return range(len(self.starts) - self._ahead, 0, -self._ahead)[:_ORIGINS][::-1]

    def _window(self, origin: int, end: int) -> Window:
        stop = min(origin + self._ahead, end)
        return Window(self.starts[origin], self.starts[stop] if stop < len(self.starts) else inf)

    def _trial(self, window: Window, among: Mask, side: int) -> Trial:
        """Tests one side within the window. Any other sides train, so that groups stay apart."""
        starts = self.fold_starts
        tested = among & (np.arange(len(starts)) % self.sides == side)
        train = among & (starts < window.start) & (~tested | (self.sides == 1))
        test = tested & (starts >= window.start) & (starts < window.end)
        return Trial(np.append(train, True), np.append(test, False))


class Lookahead(NamedTuple):
    """How far ahead the spec says that the model will be used."""

    horizon: float
    """It is in the units of the column that orders the rows, which for a datetime are seconds."""
    most_origins: int

    def windows(self, moments: Floats) -> list[Window]:
        """Returns windows that do not overlap, oldest first. `moments` are sorted.

        Each reaches `horizon` past the last moment that trains, and the last one ends with the
        rows. They are spread over the later half of the rows, or further back if they need room.
        """
        spacing = (moments[-1] - moments[len(moments) // 2]) / self.most_origins
        windows, origin = list[Window](), _before(moments[-1], self.horizon)
        while len(windows) < self.most_origins:
            first = int(moments.searchsorted(origin, "right"))
            if first < _LEAST_TRAINING_SHARE * len(moments):
                break
            # If the next moment is further off than the horizon, it is still the one to score.
            reach = max(moments[first - 1] + self.horizon, moments[first])
            after = int(moments.searchsorted(reach, "right"))
            windows.append(Window(moments[first], moments[after] if after < len(moments) else inf))
            # Even gaps could make every window fall on the same day of the week.
            gap = spacing * (0.5 + len(windows) * _GOLDEN_RATIO % 1)
            origin = _before(moments[first - 1], max(self.horizon, gap))
        if not windows:
            raise InvalidInputError(
                "too_few_rows",
                "Scoring as far ahead as `validation.horizon` leaves under a quarter of the rows "
                "to train on. Shorten it, or add earlier rows.",
            )
        return windows[::-1]


def _before(moment: float, distance: float) -> float:
    """Returns an earlier moment, even if the distance is too small to change a float."""
    return min(moment - distance, nextafter(moment, -inf))
