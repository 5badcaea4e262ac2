"""The windows of time that score a model which is used only a short way ahead."""

from math import inf
from typing import NamedTuple

from slopewise.engine.data.table import Floats

_LEAST_TRAINING_SHARE = 0.25


class Window(NamedTuple):
    """Rows before `start` train, and those from there up to `end`, but not at it, are scored."""

    start: float
    end: float


def windows_ahead(moments: Floats, horizon: float, most: int) -> list[Window]:
    """Returns up to `most` windows that do not overlap, oldest first. `moments` are sorted.

    Each reaches `horizon` past the last moment that trains, and the last one ends with the rows.
    They are spread over the later half of the rows, or further back if they need the room.
    """
    step = max(horizon, (moments[-1] - moments[len(moments) // 2]) / most)
    windows, origin = list[Window](), moments[-1] - horizon
    while len(windows) < most:
        first = int(moments.searchsorted(origin, "right"))
        if not _LEAST_TRAINING_SHARE * len(moments) <= first < len(moments):
            break
        # If the next moment is further off than the horizon, it is still the nearest to score.
        reach = max(moments[first - 1] + horizon, moments[first])
        after = int(moments.searchsorted(reach, "right"))
        windows.append(Window(moments[first], moments[after] if after < len(moments) else inf))
        origin = moments[first - 1] - step
    return windows[::-1]
