"""The windows of time that score a model which is used only a short way ahead."""

from math import inf, nextafter
from typing import NamedTuple

from slopewise.engine.data.table import Floats
from slopewise.errors import InvalidInputError

_LEAST_TRAINING_SHARE = 0.25
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Window(NamedTuple):
    """Rows before `start` train, and those from there up to `end`, but not at it, are scored."""

    start: float
    end: float


class Lookahead(NamedTuple):
    horizon: float
    """In the units of the column that orders the rows, which for a datetime are seconds."""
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
