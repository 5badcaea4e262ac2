"""What a term costs to read, and what it must save to be worth that."""

from dataclasses import dataclass
from math import log

from slopewise.engine.search.rules import Ramp, Rule
from slopewise.engine.search.shortening.settings import SETTINGS
from slopewise.engine.search.shortening.teacher import Teacher


@dataclass(frozen=True)
class Thresholds:
    """The least that a line and an effect must save. They are stricter for a shorter model."""

    strictness: float
    line: float
    effect: float

    @classmethod
    def of(cls, teacher: Teacher, effects: int) -> "Thresholds":
        shared = SETTINGS.total_strictness / max(effects, 1)
        strictness = min(max(shared, SETTINGS.least_strictness), SETTINGS.most_strictness)
        luck = max(log(len(teacher.variables) or 1) / 3, 1)
        line = SETTINGS.least_gain * min(strictness, 1) * teacher.noise
        return cls(strictness, line, strictness * luck * teacher.noise)


def term_price(parent: Rule, kind: type) -> float:
    """Returns the price, in lines, of a term that adds a condition of that kind to `parent`."""
    ramps = sum(isinstance(condition, Ramp) for condition in parent) + (kind is Ramp)
    return SETTINGS.rule_price ** len(parent) + SETTINGS.ramp_price * ramps**2 * bool(parent)
