"""The penalty on a rule with k conditions, weights w and a centred sum of squares S:

    scale · (½ · 0.03 · k · |w|²  +  0.6 · √φ · S^¼ · |w|)

where φ is the dispersion on the rule's rows. The second part is a group lasso, which makes a weak
rule vanish from all outputs at once. The test rows tune `scale`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import geometric_mean

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.search.rules import Rule

_RIDGE, _L1, _SQUARES_POWER = 0.03, 0.6, 0.25


@dataclass(frozen=True)
class RulePenalty:
    scales: tuple[float, float] = 1, 1
    """The scale for rules of one condition, and for rules of more."""
    dispersion: float = 1
    noise_ratios: Mapping[Rule, float] = field(default_factory=dict)
    """The dispersion on a rule's own rows, as a multiple of that on all rows."""

    @classmethod
    def mean_of(cls, penalties: Sequence["RulePenalty"]) -> "RulePenalty":
        single, compound = map(geometric_mean, zip(*(p.scales for p in penalties), strict=True))
        ratios = {rule: ratio for p in penalties for rule, ratio in p.noise_ratios.items()}
        return cls((single, compound), geometric_mean(p.dispersion for p in penalties), ratios)

    def parts(self, rules: Sequence[Rule], squares: Floats) -> tuple[Floats, Floats]:
        """Returns each rule's ridge and l1. `squares` holds S = Σ h (x − x̄)² for each."""
        conditions = np.array([len(rule) for rule in rules])
        scales = np.where(conditions > 1, self.scales[1], self.scales[0])
        dispersions = self.dispersion * np.array([self.noise_ratios.get(r, 1) for r in rules])
        l1 = _L1 * np.sqrt(dispersions) * (squares.clip(min=0) + 0.1) ** _SQUARES_POWER
        return scales * _RIDGE * conditions, scales * l1

    def ridges(self, rules: Sequence[Rule], squares: Floats, norms: Floats) -> Floats:
        """Returns ridge + l1 / |w|: the plain ridge that has the penalty's slope at those norms."""
        ridges, l1 = self.parts(rules, squares)
        return ridges + l1 / (norms + 1e-6)
