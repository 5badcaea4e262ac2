"""A scorecard's scale, which states log-odds as points."""

from dataclasses import dataclass
from math import log

from slopewise.engine.data.table import Floats
from slopewise.engine.model import Model
from slopewise.engine.printout.lines import Line
from slopewise.errors import InvalidInputError


@dataclass(frozen=True)
class Points:
    """points = base_points + pdo · log₂(odds / base_odds), for odds against the positive class."""

    pdo: float = 20
    base_points: float = 600
    base_odds: float = 50
    whole_points: bool = False

    @property
    def at_even_odds(self) -> float:
        return self.base_points - self.pdo * log(self.base_odds, 2)

    def per_unit(self, weight: float) -> float:
        """Never rounded, since a slope's rounding would be multiplied."""
        return -self.pdo * weight / log(2) + 0.0

    def of(self, line: Line) -> float:
        points = self.per_unit(line.weights[0]) + self.at_even_odds * (line.kind == "base")
        return round(points) if self.whole_points and line.kind != "slope" else points

    def of_score(self, log_odds: Floats) -> Floats:
        return self.at_even_odds + self.per_unit(1) * log_odds


def check_points(model: Model, points: Points | None, code: str = "unsupported_export") -> None:
    if points and model.response.link != "logit":
        raise InvalidInputError(
            code, "Only two classes have points. Leave out `points`, `pdo` and the options like it."
        )
