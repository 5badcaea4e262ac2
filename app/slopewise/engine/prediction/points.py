"""An applicant's points, as the printed scorecard adds them up, and the cut-off."""

import numpy as np
from scipy.special import logit

from slopewise.engine.data.table import Floats, Frame
from slopewise.engine.printout import Line, Printout
from slopewise.engine.printout.points import Points
from slopewise.engine.terms.expressions import UNSEEN

# Whole points add up to a whole number, apart from rounding in the digits after these.
_DIGITS = 9


def points_and_cut_off(printout: Printout, frame: Frame, scale: Points) -> Floats:
    """Returns rows × 2. The cut-off is NaN if the threshold is 0 or 1."""
    model = printout.model
    points = scale.of_score(model.scores(frame)[:, 0])
    if scale.whole_points:
        points = (points + _rounding(printout, frame, scale)).round(_DIGITS)
    cut_off = scale.of_score(np.full(frame.rows, logit(model.threshold or 0)))
    return np.column_stack([points, np.where(np.isfinite(cut_off), cut_off, np.nan)])


def _rounding(printout: Printout, frame: Frame, scale: Points) -> Floats:
    """Returns what each row gains from the rounding of the lines that it matches."""
    exact = Points(scale.pdo, scale.base_points, scale.base_odds)

    def gain(line: Line) -> float:
        return scale.of(line) - exact.of(line)

    gains = np.full(frame.rows, gain(printout.base))
    for part in (part for effect in printout.effects for part in effect.parts):
        places, amounts = part.locate(frame)
        matched, which = np.unique(places, return_inverse=True)
        lines = [None if place == UNSEEN else part.line(place) for place in matched.tolist()]
        by_line = np.array([gain(line) if line else 0 for line in lines])
        # A rule counts by the share to which a row meets it, and a knot counts once.
        counts_once = np.array([line is None or line.slopes is not None for line in lines], bool)
        gains += by_line[which] * np.where(counts_once[which], 1, amounts)
    return gains
