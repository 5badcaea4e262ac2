"""Decides whether the grown models have found anything, and writes what they share as steps."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from slopewise.engine import steps
from slopewise.engine.fitting.significance import z_score
from slopewise.engine.model import FittedPenalty
from slopewise.engine.search.data import SearchData
from slopewise.engine.search.growing.growth import GrownModel
from slopewise.engine.search.growing.tables import Axes, CellTable, FoundTable
from slopewise.engine.search.merging import MergedRule, merge_pockets, merge_rules
from slopewise.engine.search.rules import columns_of
from slopewise.engine.steps import rounded

# Savings are also judged with those beyond this quantile brought back to it.
_WINSOR = 0.99
# The share of the loss that a table must save for each line that it prints, or in all.
_WORTH_A_CELL, _WORTH_ANY_TABLE = 3e-6, 0.005
# Where there is room for few rules, most of it goes to those that cover many rows.
_POCKETS_SHARE = 0.2


def is_convincing(models: Sequence[GrownModel], margin: float) -> bool:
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
    # Dated rows count singly, and so does each test of a row that several models were tested on.
    # Counting by period or by row turns real gains away, and noise seldom passes as it is.
    # On an exact fit only rounding differs, so the saving must also be more than that.
    return any(
        savings.mean() > 1e-7 and z_score(savings) > margin
        for savings in (without, without + by_pockets, held)
    )


def long_model_steps(
    data: SearchData, models: Sequence[GrownModel], strength: float
) -> list[steps.Step]:
    """Returns the long model: the steps whose fit comes nearest to the models' average.

    `strength` is the plain terms' ridge on scaled scores.
    """
    penalty = data.units.chosen(strength)
    tables, room = _common_tables(data, models, min(data.asked.search_width, data.room // 2))
    most_rules = min(data.most_rules, room)
    pockets = merge_pockets(data, models, int(_POCKETS_SHARE * most_rules))
    rules = merge_rules(data, models, strength, most_rules - len(pockets))
    clipped = {name for rule in (*rules, *pockets) for name in columns_of(rule.rule)}
    clipped |= set(data.bounds) if data.has_chosen_log_link else set()

    gains = _GainScales.of(models, tables.values(), rules, pockets)
    return [
        *(
            _table_step(data, axes, data.penalty_factor(ridge, penalty), gains.per_table * gain)
            for axes, (ridge, gain) in tables.items()
        ),
        *(_rule_step(data, rule, penalty, gains.per_rule * rule.gain) for rule in rules),
        *(_rule_step(data, pocket, penalty, gains.per_pocket * pocket.gain) for pocket in pockets),
        *clip_steps(data, clipped, gains.of_clips),
    ]


class _GainScales(NamedTuple):
    """Restates what each step saved as its `gain`: a share of the plain model's test loss.

    A person reads these gains, and shortening ranks the rules and places its knots by them.
    """

    of_clips: float
    per_table: float
    per_rule: float
    per_pocket: float

    @classmethod
    def of(
        cls,
        models: Sequence[GrownModel],
        tables: Iterable[FoundTable],
        rules: Iterable[MergedRule],
        pockets: Iterable[MergedRule],
    ) -> "_GainScales":
        plain_loss = sum(float(model.plain_losses.sum()) for model in models)
        saved = max(1 - sum(model.loss for model in models) / plain_loss, 0)
        by_clips = max(sum(model.clipping_gain for model in models) / plain_loss, 0)
        before_rules = by_clips + sum(table.gain for table in tables) / plain_loss
        # Clips and tables were tested before the rules, which can lose some of what those saved.
        retained = min(saved / before_rules, 1) if before_rules else 1
        per_rule = max(saved - before_rules, 0) / (sum(rule.gain for rule in rules) or 1)
        # Pockets were tested beside the last round's rules, which may have left more to save.
        per_pocket = min(1 / plain_loss, (1 - saved) / (sum(each.gain for each in pockets) or 1))
        return cls(retained * by_clips, retained / plain_loss, per_rule, per_pocket)


def clip_steps(data: SearchData, names: Collection[str], gain: float = 0) -> list[steps.Clip]:
    """Returns a clip for each of these numbers, and for any other whose outliers are to be cut.

    The latter were tested together, so they share their gain evenly.
    """
    cutting = sum(limits.cuts_outliers for limits in data.bounds.values())
    return [
        steps.Clip(
            column=name,
            min=limits.low,
            max=limits.high,
            penalty_factor=data.layout.numeric[data.positions[name]].penalty_factor,
            gain=rounded(gain / cutting) if limits.cuts_outliers else 0,
        )
        for name, limits in data.bounds.items()
        if limits.cuts_outliers or name in names
    ]


def _common_tables(
    data: SearchData, models: Sequence[GrownModel], room: int
) -> tuple[dict[Axes, FoundTable], int]:
    """Returns the models' tables that are worth their cells, the best first, and the room left.

    A table's prior variance, 1 / ridge, is averaged over the models, with 0 where one lacks it.
    """
    variances, gains = defaultdict[Axes, float](float), defaultdict[Axes, float](float)
    for model in models:
        for axes, (ridge, gain) in model.tables.items():
            variances[axes] += 1 / ridge / len(models)
            gains[axes] += gain
    kept, allowed = {}, data.room // 2
    loss = sum(model.loss for model in models)
    for axes in sorted(gains, key=lambda axes: -gains[axes]):
        table = CellTable.of(axes, data.columns, data.numbers)
        cells = min(int(table.size * data.stands_for), table.possible) + len(axes)
        reserved = min(table.possible, data.recipe.job.table.rows)
        worth = min(_WORTH_A_CELL * cells, _WORTH_ANY_TABLE)
        if cells <= room and reserved <= allowed and gains[axes] > worth * loss:
            kept[axes] = FoundTable(1 / variances[axes], gains[axes])
            room, allowed = room - cells, allowed - reserved
    return kept, room


def _table_step(
    data: SearchData, axes: Axes, penalty_factor: float, gain: float
) -> steps.Bin | steps.Cross:
    fields = {"penalty_factor": penalty_factor, "gain": rounded(gain)}
    names = [axis.name for axis in axes]
    edges = {axis.name: axis.edges(data.numbers).tolist() for axis in axes if axis.bins}
    if len(axes) > 1:
        return steps.Cross.model_validate({"columns": names, "edges": edges} | fields)
    own = {"column": names[0], "strategy": "edges", "edges": edges[names[0]], "keep": True}
    return steps.Bin.model_validate(own | fields)


def _rule_step(
    data: SearchData, merged: MergedRule, penalty: FittedPenalty, gain: float
) -> steps.RuleStep:
    return steps.RuleStep(
        when=tuple(condition.written() for condition in merged.rule),
        penalty_factor=data.penalty_factor(merged.ridge, penalty, merged.values),
        gain=rounded(gain),
    )
