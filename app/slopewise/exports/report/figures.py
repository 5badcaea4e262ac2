"""How a model's weights are shown: as amounts, as relativities or as points.

Each is written with just enough digits that a prediction worked by hand is within 0.1% of the
model's. Rounding errors are independent, so with n figures each may be off by about 1/√n of that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import ceil, floor, isfinite, log10, sqrt

import numpy as np
from scipy.special import logit

from slopewise.engine.data.table import Floats
from slopewise.engine.data.target import label_text
from slopewise.engine.model import Model
from slopewise.engine.printout import Line, Printout
from slopewise.engine.printout.lines import Part, RulePart
from slopewise.engine.printout.notation import Notation, of_target
from slopewise.engine.printout.phrases import Units
from slopewise.engine.printout.points import Points, check_points

# The errors of a whole row then add up to 0.1% only beyond five standard deviations.
_ERROR_PER_FIGURE = 0.001 / 3
_MOST_DECIMALS = 12
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_DURATION = Notation("duration")
_SHARES = {
    "softmax": " Its probability is e^total, as a share of that for all classes.",
    "one_vs_rest": " Its probability is 1 / (1 + e^−total), as a share of that for all classes.",
}
MOST_CLASSES = 6
"""Beyond this many, a table names only the classes that each line moves most."""


def number(value: float | None, digits: int = 3) -> str:
    """Writes `digits` significant digits, but every digit before the point."""
    if value is None:
        return ""
    if value and not 1e-6 <= abs(value) < 1e15:
        lead, _, power = f"{value:.{digits}g}".partition("e")
        return f"{lead} × 10{str(int(power)).translate(_RAISED)}" if power else lead
    text = f"{value:,.{max(digits - 1 - int(np.floor(log10(abs(value) or 1))), 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def amount(value: float | None, model: Model, digits: int = 3) -> str:
    """Writes an error or a change of the target, which for a time is a duration."""
    if value is None or not model.target_clock:
        return number(value, digits)
    return _DURATION.rounded(value) if abs(value) >= 60 else f"{number(value, digits)} s"


def percent(share: float | None) -> str:
    """Rounds a half up, as the pages do, where binary fractions would tip it either way."""
    return "" if share is None else f"{share * (1 + 1e-12):.1%}"


def output_labels(model: Model) -> list[str]:
    """Names each raw score, where there are several."""
    if len(model.base) == 1:
        return [""]
    if model.classes:
        return list(map(label_text, model.classes))
    return [f"cluster {index}" for index in range(len(model.base))]


@dataclass(frozen=True)
class Scale:
    printout: Printout
    points: Points | None = None

    def __post_init__(self) -> None:
        check_points(self.model, self.points)

    @property
    def model(self) -> Model:
        return self.printout.model

    @cached_property
    def multiplies(self) -> bool:
        return self.model.task == "regression" and self.model.response.link == "log"

    @cached_property
    def adds_times(self) -> bool:
        """Whether its weights are durations."""
        return bool(self.model.target_clock) and not self.multiplies

    @property
    def name(self) -> str:
        return "points" if self.points else "relativity" if self.multiplies else "weight"

    @property
    def neutral(self) -> float:
        """The figure of a line that changes nothing."""
        return float(self.multiplies)

    def units(self, reach: float) -> Units:
        slope = partial(self.slope, reach=reach)
        return Units(self.name, self.multiplies, self.weight, slope, is_brief=True)

    @np.errstate(over="ignore")
    def shown(self, weights: Floats | Sequence[float]) -> Floats:
        if self.points:
            return np.multiply(weights, self.points.per_unit(1))
        return np.exp(weights) if self.multiplies else np.asarray(weights, np.float64)

    def brief(self, weight: float) -> str:
        """Writes a weight for a chart or a sentence, where nobody computes with it."""
        [value] = self.shown([weight])
        value = round(value) if self.points and self.points.whole_points else value
        if self.multiplies:
            return f"×{number(value)}"
        return "+" * int(value > 0) + amount(value, self.model)

    def weight(self, weight: float) -> str:
        if self.points and self.points.whole_points:
            return self._written(round(self.points.per_unit(weight)), 1)
        return self.slope(weight, 1)

    def slope(self, weight: float, reach: float) -> str:
        """`reach` is the most that it is multiplied by."""
        [value] = self.shown([weight])
        unit = abs(self.points.per_unit(1)) if self.points else value if self.multiplies else 1
        return self._written(value, self._error * unit / (reach or 1))

    def total(self, score: float) -> str:
        """Writes a raw score in the prediction's units, as the base and a row's total are."""
        if not self.model.target_clock:
            return self.weight(score).removeprefix("+")
        [value] = self.shown([score]).tolist()
        error = self._error * (value if self.multiplies else 1)
        return of_target(self.model).exact(round(value, _decimals(error)))

    def base(self, output: int = 0) -> str:
        line = self.printout.base
        if not self.points:
            return self.total(line.weights[output])
        error = 1 if self.points.whole_points else self._error * abs(self.points.per_unit(1))
        return self._written(self.points.of(line), error).removeprefix("+")

    def line(self, line: Line, output: int, reach: float) -> str:
        weight = line.weights[output]
        return self.slope(weight, reach) if line.kind == "slope" else self.weight(weight)

    def observed(self, value: float | None) -> str:
        if self.model.target_clock and value is not None:
            return of_target(self.model).rounded(value)
        return percent(value) if self.model.classes else number(value)

    @property
    def observed_name(self) -> str:
        model = self.model
        if model.positive_class is not None:
            return f"Share of {label_text(model.positive_class)}"
        return "Observed rate" if model.exposure_column else "Observed mean"

    def how_to_read(self) -> str:
        model, positive = self.model, self.model.positive_class
        if self.multiplies:
            rate = (
                model.exposure_column
                and f" That is a rate: multiply it by {model.exposure_column}."
            )
            return (
                f"Start from the base, {self.base()}, and multiply by the relativity of each line "
                f"that the row matches. The result is the prediction.{rate or ''}"
            )
        base = f", {self.base()}," if len(model.base) == 1 else ""
        adding = (
            f"Start from the base{base} and add the {self.name} of each line that the row matches."
        )
        if has_words := any(effect.has_words for effect in self.printout.effects):
            adding += " A text adds one weight for all its words. Each counts less in a long text."
        if positive is not None and (points := self.points):
            return f"{adding} {_points_in_words(points, self.printout, label_text(positive))}"
        if positive is not None:
            return f"{adding} The probability of {label_text(positive)} is 1 / (1 + e^−total)."
        if len(model.base) > 1:
            each = "class" if model.classes else "cluster"
            is_cut = len(model.classes or ()) > MOST_CLASSES and not has_words
            listing = " The table export has the base and the weights of every class." * is_cut
            shares = _SHARES.get(model.response.link, "") if model.classes else ""
            return f"{adding} Each {each} has its own total, and the highest wins.{shares}{listing}"
        if model.floor is None:
            return f"{adding} The total is the prediction."
        least = self.observed(model.floor) if model.target_clock else number(model.floor, 8)
        return f"{adding} The total is the prediction, but never less than {least}."

    def _written(self, value: float, error: float) -> str:
        if not isfinite(value) or not error > 0:
            return f"{value:g}"
        decimals = _decimals(error)
        sign = "" if self.multiplies else "+"
        if decimals > _MOST_DECIMALS or abs(value) >= 1e15:
            return f"{value:{sign}.8g}"
        if not (rounded := round(float(value), decimals)):
            return "0"
        if self.adds_times and abs(rounded) >= 60:
            return "+" * (rounded > 0) + _DURATION.exact(rounded)
        return f"{value:{sign},.{decimals}f}" + " s" * self.adds_times

    @cached_property
    def _error(self) -> float:
        """How far one figure may be off, on the raw score."""
        model = self.model
        count = 1 + sum(len(effect.parts) + 1 for effect in self.printout.effects)
        error = _ERROR_PER_FIGURE / sqrt(count)
        if model.task != "regression" or self.multiplies:
            return error
        # The total is the prediction itself, so the error is held against the smaller predictions.
        sizes = np.abs((model.score_shares and model.score_shares.edges) or model.base)
        return error * float(max(sizes.min(), sizes.max() / 100) or 0.01)


def _decimals(error: float) -> int:
    return max(ceil(-log10(2 * error)), 0) if 0 < error < np.inf else 0


def _points_in_words(points: Points, printout: Printout, positive: str) -> str:
    words = (
        f"At {number(points.base_points, 8)} points the odds against {positive} are "
        f"{number(points.base_odds, 8)} to 1, and each {number(points.pdo, 8)} points more "
        "double them."
    )
    [cut_off] = points.of_score(logit([printout.model.threshold or 0]))
    if not isfinite(cut_off):
        return words
    if points.whole_points and all(
        _is_flat(x) for effect in printout.effects for x in effect.parts
    ):
        cut_off = floor(cut_off)
    return f"{words} The model answers {positive} at {number(cut_off, 4)} points or fewer."


def _is_flat(part: Part) -> bool:
    """Whether its lines count in full or not at all, so that whole points stay whole."""
    if isinstance(part, RulePart):
        return not part.is_phased
    return part.line(0).kind == "level"
