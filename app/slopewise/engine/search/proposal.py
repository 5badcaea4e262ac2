"""Decides whether the grown models have found anything, and writes what they share as steps."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import median

import numpy as np

from slopewise.engine import steps
from slopewise.engine.model import FittedPenalty
from slopewise.engine.objective.scaling import origin_and_unit
from slopewise.engine.search.baseline import Baseline
from slopewise.engine.search.growth import Grown
from slopewise.engine.search.merging import Merged, merge_pockets, merge_rules
from slopewise.engine.search.rules import columns_of
from slopewise.engine.search.sample import Singles
from slopewise.engine.search.tables import Axes, CellTable
from slopewise.engine.terms.groups import Summary

# Standard errors by which the grown models must beat the plain one, on their test rows together.
_MARGIN = 2.0
_WINSOR = 0.99
# The share of the loss that a table must save for each line that it prints, or in all.
_WORTH_A_CELL, _WORTH_ANY_TABLE = 3e-6, 0.005
# Where there is room for few rules, most of it goes to those that cover many rows.
_POCKETS_SHARE = 0.2


def is_convincing(models: Sequence[Grown], margin: float = _MARGIN) -> bool:
    """Whether the models beat the plain one on their test rows by `margin` standard errors."""
    if not models:
        return False
    without = np.concatenate([model.plain_losses - model.losses for model in models])
    # A pocket's few large savings widen the standard error, which must not hide the rest.
    by_pockets = np.concatenate(
        [sum((p.savings for p in model.pockets), np.zeros(len(model.losses))) for model in models]
    )
    # So do the few rows on which a plain model runs away, as it may under a log link.
    held = without.clip(max=max(float(np.quantile(without, _WINSOR)), 0))
    # Each model is the best of several on these rows, and on an exact fit only rounding differs.
    return any(
        savings.sum() > max(margin * savings.std() * sqrt(len(savings)), 1e-7 * len(savings))
        for savings in (without, without + by_pockets, held)
    )


def long_model_steps(
    baseline: Baseline, models: Sequence[Grown], most_rules: int
) -> tuple[steps.Step, ...]:
    """Returns the long model: the steps whose fit comes nearest to the models' average."""
    strength = median(model.strength for model in models)
    penalty = baseline.units.chosen(strength)
    total = sum(float(model.plain_losses.sum()) for model in models)
    saved = max(1 - sum(float(model.losses.sum()) for model in models) / total, 0)
    room = min(baseline.recipe.job.spec.features.search_width, baseline.room // 2)
    tables, room = _common_tables(baseline, models, room)
    most_rules = min(most_rules, room)
    pockets = merge_pockets(baseline, models, int(_POCKETS_SHARE * most_rules))
    rules = merge_rules(baseline, models, strength, most_rules - len(pockets))
    clipping = max(sum(model.clipping_gain for model in models) / total, 0)
    crossed = {axes: gain / total for axes, (_, gain) in tables.items()}
    # Later stages can lose some of what the earlier ones saved.
    earlier = clipping + sum(crossed.values())
    kept = min(saved / earlier, 1) if earlier else 1
    by_rule = max(saved - earlier, 0) / (sum(rule.gain for rule in rules) or 1)
    # Pockets were tested beside the last round's rules, which may have left more than those kept.
    by_pocket = min(1 / total, (1 - saved) / (sum(pocket.gain for pocket in pockets) or 1))
    writer = _Writer(baseline, penalty)
    used = {name for rule in (*rules, *pockets) for name in columns_of(rule.rule)}
    used |= set(baseline.bounds) if baseline.has_chosen_log_link else set()
    return (
        *(writer.table(axes, ridge, kept * crossed[axes]) for axes, (ridge, _) in tables.items()),
        *(writer.rule(rule, by_rule * rule.gain) for rule in rules),
        *(writer.rule(pocket, by_pocket * pocket.gain) for pocket in pockets),
        *writer.clips(used, kept * clipping),
    )


def held_lines(baseline: Baseline, penalty: FittedPenalty) -> tuple[steps.Step, ...]:
    """Returns a clip for every number, so that a log link cannot exponentiate a far value."""
    return tuple(_Writer(baseline, penalty).clips(set(baseline.bounds), gain=0))


def _common_tables(
    baseline: Baseline, models: Sequence[Grown], room: int
) -> tuple[dict[Axes, tuple[float, float]], int]:
    """Returns the ridge and gain of each table that fits, the best first, and the room left."""
    variances, gains = defaultdict[Axes, float](float), defaultdict[Axes, float](float)
    for model in models:
        for axes, (ridge, gain) in model.tables.items():
            variances[axes] += 1 / ridge / len(models)
            gains[axes] += gain
    kept, allowed = {}, baseline.room // 2
    loss = sum(float(model.losses.sum()) for model in models)
    for axes in sorted(gains, key=lambda axes: -gains[axes]):
        table = CellTable.of(axes, baseline.columns, baseline.numbers)
        cells = min(int(table.size * baseline.stands_for), table.possible) + len(axes)
        reserved = min(table.possible, baseline.recipe.job.table.rows)
        worth = min(_WORTH_A_CELL * cells, _WORTH_ANY_TABLE)
        if cells <= room and reserved <= allowed and gains[axes] > worth * loss:
            kept[axes] = 1 / variances[axes], gains[axes]
            room, allowed = room - cells, allowed - reserved
    return kept, room


@dataclass(frozen=True)
class _Writer:
    baseline: Baseline
    penalty: FittedPenalty

    def table(self, axes: Axes, ridge: float, gain: float) -> steps.Bin | steps.Cross:
        fields = {
            "penalty_factor": penalty_factor(self.baseline, ridge, self.penalty),
            "gain": shortened(gain),
        }
        names = [axis.name for axis in axes]
        edges = {a.name: a.edges(self.baseline.numbers).tolist() for a in axes if a.bins}
        if len(axes) > 1:
            return steps.Cross.model_validate({"columns": names, "edges": edges} | fields)
        own = {"column": names[0], "strategy": "edges", "edges": edges[names[0]], "keep": True}
        return steps.Bin.model_validate(own | fields)

    def rule(self, merged: Merged, gain: float) -> steps.RuleStep:
        factor = rule_penalty_factor(self.baseline, merged.ridge, self.penalty, merged.values)
        return steps.RuleStep(
            when=tuple(condition.written() for condition in merged.rule),
            penalty_factor=factor,
            gain=shortened(gain),
        )

    def clips(self, used: set[str], gain: float) -> Iterator[steps.Clip]:
        """They were tested together, so those that cut outliers share their gain evenly."""
        baseline = self.baseline
        cutting = sum(limits.cuts_outliers for limits in baseline.bounds.values())
        for name, limits in baseline.bounds.items():
            if limits.cuts_outliers or name in used:
                yield steps.Clip(
                    column=name,
                    min=limits.low,
                    max=limits.high,
                    penalty_factor=baseline.layout.numeric[baseline.positions[name]].penalty_factor,
                    gain=shortened(gain / cutting) if limits.cuts_outliers else 0,
                )


def penalty_factor(baseline: Baseline, ridge: float, penalty: FittedPenalty) -> float:
    """Returns the factor that gives unscaled terms one of the search's ridges."""
    return shortened(baseline.units.factor(ridge, penalty), digits=5)


def rule_penalty_factor(
    baseline: Baseline, ridge: float, penalty: FittedPenalty, values: Singles
) -> float:
    """Returns the same for a rule, which training will scale by its `values` on the first rows."""
    row_weights = baseline.likelihood.row_weights[: len(values)]
    shares = (row_weights / row_weights.sum()).astype("f4")
    deviation = float(np.sqrt(np.square(values - values @ shares) @ shares))
    summary = Summary(min=float(values.min()), max=float(values.max()))
    _, unit = origin_and_unit(summary, deviation, baseline.recipe.spec.features.scaling)
    return penalty_factor(baseline, ridge / (unit or 1) ** 2, penalty)


def shortened(number: float, digits: int = 3) -> float:
    """Rounds to a few digits, within what a step allows."""
    return float(f"{min(number, 1e15):.{digits}g}")
