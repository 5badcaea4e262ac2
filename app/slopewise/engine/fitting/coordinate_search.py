"""Minimises the loss of unseen rows over the logarithms of the strengths, one line at a time.

A point of that space is a *setting*. Steps and distances are in powers of ten, and a positive step
strengthens the penalty.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from slopewise.engine.data.splits import Trial
from slopewise.engine.data.table import Floats
from slopewise.engine.fitting.fold_fits import FoldFits
from slopewise.engine.fitting.strengths import LogStrengths

# With one strength, a weaker penalty must save this share of the loss, which is above rounding.
LEAST_GAIN = 2e-5
# With a strength per group, a move must save this share, as a text's rough fits differ by as much.
LEAST_GROUP_GAIN = 2e-3


@dataclass(frozen=True)
class Walk:
    """A walk from the start of a line, which ends when the loss is too far above the lowest."""

    steps: Sequence[float]
    slack: float
    """The share by which the loss may be above the lowest. Below zero, it has to keep falling."""
    patience: float = 0
    """The walk goes at least this far beyond its lowest point."""
    reach: float = 0
    """It also goes at least this far from its start."""


@dataclass(frozen=True)
class LineSearch:
    """A line through the present setting, and how to walk along it."""

    direction: Floats
    walks: Sequence[Walk]
    """A later walk is taken only if the start is still the best point."""


@dataclass(frozen=True)
class CoordinateSearch:
    fits: FoldFits
    lines: Callable[[Floats], Iterator[LineSearch]]
    """It yields each line to search. It is given the setting, which moves as they are searched."""

    def run(self, trials: Sequence[Trial]) -> tuple[LogStrengths, list[LogStrengths]]:
        """Returns the best setting, and those among which the shared strength was last chosen."""
        point = np.zeros(1 + len(self.fits.problem.design.layout.untuned))
        # The refinement moves the result off the grid of settings, to the foot of a parabola.
        refinement, path = np.zeros_like(point), set[LogStrengths]()
        for line in self.lines(point) if trials or not self._is_by_group else ():
            losses = self._follow(trials, point, line)
            if line.direction[0]:
                path |= {_setting(point + at * line.direction) for at in losses}
            best = self._best(losses)
            point += best * line.direction
            if self._is_by_group:
                # Searches share fits only while they keep to the same points, so this comes last.
                along = refinement @ line.direction / (line.direction @ line.direction)
                refinement += (_parabola_minimum(losses, best) - best - along) * line.direction
        return _setting(point + refinement), sorted(path, reverse=True)

    @property
    def _is_by_group(self) -> bool:
        return bool(self.fits.problem.design.layout.penalised_apart)

    def _follow(
        self, trials: Sequence[Trial], start: Floats, line: LineSearch
    ) -> dict[float, float]:
        """Returns the losses by their distance along the line."""
        strengths, losses = self.fits.strengths, {0.0: self.fits.loss(trials, _setting(start))}
        for walk in line.walks:
            lowest = 0.0
            for at in accumulate(walk.steps):
                setting = _setting(start + at * line.direction)
                if not strengths.lowest - 1e-9 <= setting[0] <= strengths.highest:
                    break
                losses[at] = self.fits.loss(trials, setting)
                is_worse = losses[at] > losses[lowest] * (1 + walk.slack)
                if is_worse and abs(at - lowest) > walk.patience and abs(at) >= walk.reach:
                    break
                lowest = at if losses[at] < losses[lowest] else lowest
            if self._best(losses):
                break
        return losses

    def _best(self, losses: Mapping[float, float]) -> float:
        """Of nearly equal losses, returns the strongest penalty's or, by group, the nearest."""
        if self._is_by_group:
            return min(losses, key=lambda at: losses[at] * (1 + LEAST_GROUP_GAIN * abs(at)))
        best, *weaker = sorted(losses, reverse=True)
        rounding = 1e-14 * losses[best] if np.isfinite(losses[best]) else 0
        for at in weaker:
            # With no loss to go by, the weakest penalty wins.
            if np.isinf(losses[best]) or losses[at] < losses[best] * (1 - LEAST_GAIN) - rounding:
                best = at
        return best


def _setting(point: Floats) -> LogStrengths:
    return tuple(point.tolist())


def _parabola_minimum(losses: Mapping[float, float], best: float) -> float:
    """Returns the lowest point of the parabola through the best point and its two neighbours."""
    places = sorted(losses)
    index = places.index(best)
    around = places[max(index - 1, 0) : index + 2]
    heights = [losses[at] for at in around]
    if len(around) < 3 or not np.isfinite(heights).all():
        return best
    curve, slope, _ = np.polyfit(around, heights, 2)
    return float(np.clip(-slope / (2 * curve), around[0], around[2])) if curve > 0 else best
