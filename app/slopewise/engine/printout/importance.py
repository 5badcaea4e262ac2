"""Each effect's importance, also for a model that was stored before effects had names.

Such a model has one figure for each set of columns. Its calendar parts shared theirs, and its rules
gave some of theirs to smaller effects, so those are measured again from what the model keeps.
"""

from collections.abc import Mapping

import numpy as np

from slopewise.engine.data.table import MISSING_CODE, Frame
from slopewise.engine.model import Importance, Model
from slopewise.engine.terms.effects import Subjects, columns_of
from slopewise.engine.terms.text_group import TextGroup

_MADE_UP_ROWS = 500


def importance_by_name(model: Model, effects: Mapping[str, Subjects]) -> tuple[Importance, ...]:
    """Returns an entry for each effect, the most important first."""
    if sorted(entry.name for entry in model.importance) == sorted(effects):
        return model.importance
    stored, parts = {entry.columns: entry for entry in model.importance}, model.decomposition
    has_rules = bool(parts.subjects)
    still_holds = not has_rules and sorted(stored) == sorted(map(columns_of, effects.values()))
    estimates = _estimates(model) if has_rules else {}
    ranked = []
    for name, subjects in effects.items():
        columns, key = columns_of(subjects), tuple(sorted(subjects))
        entry = stored.get(columns, Importance(columns=columns, value=0))
        [group, *others] = parts.members[key]
        if not still_holds:
            value = entry.value if isinstance(group, TextGroup) else estimates.get(key, entry.value)
            if group.is_table and not (others or group.value):
                value = np.abs(group.table[:-1] - group.mean).mean(axis=1) @ group.shares
            entry = Importance(columns=columns, value=value)
        ranked.append(entry.model_copy(update={"name": name}))
    return tuple(sorted(ranked, key=lambda entry: -entry.value))


@np.errstate(over="ignore", invalid="ignore")
def _estimates(model: Model) -> dict[Subjects, float]:
    """Measures the effects on rows whose columns are drawn apart, from their deciles and levels."""
    random, values, levels = np.random.default_rng(0), {}, {}
    for column in model.inputs:
        if column.type in ("number", "datetime"):
            values[column.name] = random.choice(column.edges or [column.min or 0.0], _MADE_UP_ROWS)
        else:
            codes = np.cumsum(column.shares).searchsorted(random.random(_MADE_UP_ROWS))
            values[column.name] = np.where(codes < len(column.levels), codes, MISSING_CODE)
            levels[column.name] = column.levels
    parts, rows = model.decomposition, Frame(_MADE_UP_ROWS, values, levels)
    sizes = np.abs(parts.contributions(rows, len(model.base))).mean(axis=(1, 2))
    return dict(zip(parts.members, np.nan_to_num(sizes).tolist(), strict=True))
