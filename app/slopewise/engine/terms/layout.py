"""The groups of terms that the training rows support, and their places in a row of coefficients.

Position 0 is the intercept. Plain numbers follow. Then come the keyed groups, which are the tables
and texts. Each has one position more than it has cells, for rows whose cell training never saw.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import block_diag, csr_array, eye_array

from slopewise.documents import Finding
from slopewise.engine.data.table import Codes, Column, Floats, Mask
from slopewise.engine.spec import Limits, Spec
from slopewise.engine.steps import Step
from slopewise.engine.terms.drafts import draft_terms
from slopewise.engine.terms.effects import subjects_of
from slopewise.engine.terms.exposure import exposure_group
from slopewise.engine.terms.expressions import Bins, Expression, Fill, Key, Levels, Source
from slopewise.engine.terms.fixed import FixedGroup, base_cell, table_name, with_fixed
from slopewise.engine.terms.groups import Summary, Terms, TrainingGroup
from slopewise.engine.terms.monotone import constrain
from slopewise.engine.terms.survey import Survey
from slopewise.engine.terms.text_group import TrainingTextGroup, unused_texts


@dataclass(frozen=True)
class Layout:
    groups: tuple[TrainingGroup, ...]
    intercept: bool
    steps: tuple[Step, ...]
    findings: tuple[Finding, ...]
    offset: Expression | None = None
    """Added to every score with a weight of 1: the logarithm of the exposure."""

    @cached_property
    def numeric(self) -> tuple[TrainingGroup, ...]:
        return tuple(group for group in self.groups if group.is_number)

    @cached_property
    def keyed(self) -> tuple[TrainingGroup, ...]:
        return tuple(group for group in self.groups if not group.is_number)

    @cached_property
    def texts(self) -> tuple[TrainingTextGroup, ...]:
        return tuple(group for group in self.groups if isinstance(group, TrainingTextGroup))

    @cached_property
    def is_factored(self) -> bool:
        return any(group.is_factored for group in self.groups)

    @cached_property
    def penalised_apart(self) -> tuple[TrainingGroup, ...]:
        return tuple(group for group in self.groups if group.has_own_strength)

    @cached_property
    def untuned(self) -> tuple[TrainingGroup, ...]:
        """The groups whose own strength is left to validation."""
        return tuple(group for group in self.penalised_apart if group.strength is None)

    @property
    def first_keyed(self) -> int:
        return 1 + len(self.numeric)

    @cached_property
    def width(self) -> int:
        return self.first_keyed + sum(group.width for group in self.keyed)

    @cached_property
    def free(self) -> Mask:
        """The positions whose weights are fitted. The rest stay at zero."""
        free = np.zeros(self.width, np.bool_)
        free[0] = self.intercept
        for group in self.groups:
            free[group.positions] = True
            free[[group.start + cell for cell in group.reference]] = False
            if isinstance(group, FixedGroup):
                free[[group.start + cell for cell in group.fixed]] = False
        return free

    @cached_property
    def fixed(self) -> Floats:
        """The weights that the user fixed, by position. They reach a fit as offsets."""
        fixed = np.zeros(self.width)
        for group in self.groups:
            if isinstance(group, FixedGroup):
                fixed[[group.start + cell for cell in group.fixed]] = list(group.fixed.values())
        return fixed

    @cached_property
    def accumulation(self) -> csr_array | None:
        """Width × width: every monotone table's T, and 1 elsewhere. None if there are none."""
        if not any(group.directions for group in self.keyed):
            return None
        blocks = (g.accumulation if g.directions else eye_array(g.width) for g in self.keyed)
        return csr_array(block_diag([eye_array(self.first_keyed), *blocks]))

    def weights(self, coef: Floats) -> Floats:
        """Returns each cell's own weight, where a monotone table's coefficients are steps."""
        return coef if self.accumulation is None else (self.accumulation @ coef.T).T

    def without_texts(self) -> "Layout":
        return replace(
            self, groups=placed([g for g in self.groups if not isinstance(g, TrainingTextGroup)])
        )

    def owner(self, position: int) -> TrainingGroup:
        return next(p for p in self.groups if p.positions.start <= position < p.positions.stop)

    def columns_at(self, positions: Iterable[int]) -> tuple[str, ...]:
        """Returns the columns that the terms at those positions read."""
        groups = (self.owner(position) for position in positions if position)
        return tuple(dict.fromkeys(name for group in groups for name in group.columns))

    def label(self, position: int) -> str:
        if position == 0:
            return "intercept"
        group = self.owner(position)
        return group.label(position - group.start)


def learn_layout(spec: Spec, features: Sequence[Column], survey: Survey, limits: Limits) -> Layout:
    drafts, steps = draft_terms(features, spec.features.steps, survey, limits)
    drafts, unmatched = _without_dropped(drafts, spec.features.dropped)
    drafts = constrain(drafts, spec.features.monotone, survey)
    summaries = _summaries(drafts, survey)
    groups, idle = [], []
    for draft, cells in zip(drafts, _cells(drafts, survey, spec), strict=True):
        group = _settled(
            draft, cells, None if draft.value is None else summaries[draft.value], spec
        )
        if _varies(group, spec):
            groups.append(group)
        elif not draft.optional:
            idle.append(group)
    groups = [with_fixed(group, spec.features.fixed) for group in groups]
    bases = {
        group.keys[0]: group.cells[cell][0]
        for group in groups
        if (cell := base_cell(group, spec.features)) is not None
    }
    if spec.penalty.strength == 0 and spec.target is not None:
        groups = _with_references(groups, spec.intercept, bases)
    elif spec.intercept:
        # The penalty would take a monotone table's lowest cell to zero, but only up to rounding.
        groups = [_from_its_lowest(g) if len(g.directions) == 1 else g for g in groups]
    groups = _from_their_bases(groups, spec)
    findings = (
        *_constant_findings(idle, groups),
        *_domain_findings(groups),
        # A search may simply not have found the effect this time.
        *(() if spec.features.search else map(_nothing_to_drop, unmatched)),
        *unused_texts(drafts, groups),
    )
    offset = None if spec.exposure_column is None else exposure_group(spec.exposure_column).value
    return Layout(placed(groups), spec.intercept, steps, findings, offset)


def effect_of(terms: Terms) -> tuple[str, ...]:
    """Names the effect that the terms belong to, as `features.dropped` does."""
    return tuple(sorted(subject.name for subject in subjects_of(terms)))


def _without_dropped(
    drafts: list[TrainingGroup], dropped: Sequence[Sequence[str]]
) -> tuple[list[TrainingGroup], list[tuple[str, ...]]]:
    """Returns the drafts that stay, and the dropped effects that matched no draft."""
    if not dropped:
        return drafts, []
    unwanted, effects = {tuple(sorted(names)) for names in dropped}, list(map(effect_of, drafts))
    kept = [draft for draft, effect in zip(drafts, effects, strict=True) if effect not in unwanted]
    return kept, sorted(unwanted.difference(effects))


def _nothing_to_drop(effect: tuple[str, ...]) -> Finding:
    message = f"`features.dropped` lists {list(effect)}, which is no effect of this model."
    return Finding(code="unused_setting", message=f"{message} Correct or remove it.")


def _summaries(drafts: Sequence[TrainingGroup], survey: Survey) -> dict[Expression, Summary]:
    values = [draft.value for draft in drafts if draft.value is not None]
    for value in values:
        if isinstance(value, Fill):
            survey.remember(value, survey.summaries([value.of])[0])
    return dict(zip(values, survey.summaries(values), strict=True))


def _cells(drafts: Sequence[TrainingGroup], survey: Survey, spec: Spec) -> list[Codes]:
    """Returns each draft's cells, as rows of codes."""
    unknown = [draft.keys for draft in drafts if _needs_a_pass(draft.keys, spec)]
    seen = iter(survey.combinations(unknown))
    cells: list[Codes] = []
    for draft in drafts:
        if not (keys := draft.keys):
            cells.append(draft.keyless_cells())
        elif _needs_a_pass(keys, spec):
            cells.append(np.column_stack(np.unravel_index(next(seen), [k.size for k in keys])))
        else:
            cells.append(_codes(keys[0], survey)[:, None])
    return cells


def _needs_a_pass(keys: tuple[Key, ...], spec: Spec) -> bool:
    """Whether only the cells that have rows will do. Without a penalty, an empty bin will not."""
    always_listed = Levels if spec.penalty.strength == 0 else Levels | Bins
    return len(keys) > 1 or any(not isinstance(key, always_listed) for key in keys)


def _codes(key: Key, survey: Survey) -> Codes:
    """Returns every level or bin, and missing if training had any."""
    if not isinstance(key, Bins):
        return np.arange(key.size - 1 + survey.has_missing(key.name))
    [seen] = survey.summaries([key.of])
    return np.arange(key.size - 1 if seen.is_empty else 0, key.size - 1 + seen.has_missing)


def _settled(
    draft: TrainingGroup, cells: Codes, summary: Summary | None, spec: Spec
) -> TrainingGroup:
    centred = spec.intercept or spec.target is None
    if draft.keys:
        # The intercept cannot absorb a slope's centre, so it is part of what the term means.
        centred = centred and spec.features.scaling != "none" and spec.penalty.strength != 0
    return draft.but(
        summary=summary,
        cells=_whole_lines(draft, cells) if draft.directions else as_tuples(cells.T),
        center=summary.mean if summary and centred else 0.0,
        reference=(0,) if _marks_missing(draft.keys) and draft.value is None else (),
    )


def _whole_lines(draft: TrainingGroup, cells: Codes) -> tuple[tuple[int, ...], ...]:
    """Adds every bin that is in line with one of the cells, lest a gap fall out of order."""
    last = np.array([key.size - 2 for key in draft.keys])
    ways = np.array(draft.directions) * (cells <= last)
    tops = np.unique(np.where(ways, last * (ways > 0), cells), axis=0).tolist()
    return tuple(sorted(cell for top in tops for cell in draft.at_or_below(top)))


def _marks_missing(keys: tuple[Key, ...]) -> bool:
    return len(keys) == 1 and isinstance(keys[0], Bins) and not keys[0].edges


def _varies(group: TrainingGroup, spec: Spec) -> bool:
    if (summary := group.summary) is None:
        # A table with one cell is the constant 1.
        return len(group.cells) > (1 if group.is_table else 0)
    # Without an intercept, a column of ones is how a user supplies their own.
    stands_in = not spec.intercept and spec.target is not None and summary.max != 0
    return not summary.is_constant or stands_in


def _with_references(
    groups: Sequence[TrainingGroup], intercept: bool, bases: Mapping[Key, int]
) -> list[TrainingGroup]:
    """Drops the cells that other terms already span, as R's treatment contrasts do.

    Along each key that is the first cell, unless `bases` gives the key another code.
    """
    present: set[tuple[Any, frozenset[Key]]] = {(None, frozenset())} if intercept else set()
    present |= {(p.value, frozenset(p.keys)) for p in groups if p.is_number or p.is_table}
    has_constant, coded = intercept, []
    for group in groups:
        if not group.is_table:
            coded.append(group)
            continue
        if group.directions or group.slope_sign:
            # A reference would have to be the lowest of its kind, which only the rows can tell.
            coded.append(_from_its_lowest(group) if group.directions and has_constant else group)
            continue
        reference = set(group.reference)
        for axis, key in enumerate(group.keys):
            if (group.value, frozenset(group.keys) - {key}) in present:
                cells = np.array(group.cells)
                order = np.argsort(cells[:, axis] != bases.get(key, -1), kind="stable")
                others = np.delete(cells[order], axis, axis=1)
                reference |= set(order[np.unique(others, axis=0, return_index=True)[1]].tolist())
        if group.keys and group.value is None and not reference:
            reference, has_constant = {0} if has_constant else set(), True
        coded.append(group.but(reference=tuple(sorted(reference))))
    return coded


def _from_their_bases(groups: Sequence[TrainingGroup], spec: Spec) -> list[TrainingGroup]:
    """Holds the base level at zero in each table with a fixed weight, whatever the penalty."""
    measured, fixed = list[TrainingGroup](), set[tuple[Key, ...]]()
    for group in groups:
        if isinstance(group, FixedGroup) and table_name(group):
            base = base_cell(group, spec.features)
            measured.append(group.but(reference=() if base is None else (base,)))
            fixed.add(group.keys)
        else:
            measured.append(group)
    # A slope per level is not centred beside them, or its centre would add to the fixed weights.
    return [g.but(center=0.0) if fixed and g.keys in fixed else g for g in measured]


def _from_its_lowest(table: TrainingGroup) -> TrainingGroup:
    if isinstance(table, FixedGroup):
        return table
    return table.but(reference=(int(table.signs.argmin()),))


def as_tuples(columns: Floats | Codes) -> tuple[tuple[Any, ...], ...]:
    """Returns a tuple for each column. Making lists first takes several times as long."""
    return tuple(zip(*columns.tolist(), strict=True)) or ((),) * columns.shape[1]


def placed(groups: Sequence[TrainingGroup]) -> tuple[TrainingGroup, ...]:
    """Returns the groups in the same order, each with its `start`."""
    numeric, keyed, placed = 1, 1 + sum(group.is_number for group in groups), []
    for group in groups:
        if group.is_number:
            placed.append(group.but(start=numeric))
            numeric += 1
        else:
            placed.append(group.but(start=keyed))
            keyed += group.width
    return tuple(placed)


def _constant_findings(idle: Sequence[Terms], groups: Sequence[TrainingGroup]) -> list[Finding]:
    used = {group.columns for group in groups}
    names = {t.value_name or "*".join(k.name for k in t.keys): t.columns for t in idle}
    return [
        Finding(
            code="constant_column",
            message=f"{name!r} is empty or has one value in all the training rows, so it is unused"
            + (", except for where it is missing." if columns in used else ".")
            + " Exclude it, or add rows in which it varies.",
            columns=columns,
        )
        for name, columns in names.items()
    ]


def _domain_findings(groups: Sequence[TrainingGroup]) -> list[Finding]:
    return [
        Finding(
            code="undefined_values",
            message=f"{key.name!r} is undefined in some rows (the log or root of too small a "
            "number, or a division by zero), and counts as missing there. Use 'log1p' or 'clip' "
            "if those rows should have a value.",
            columns=key.columns,
        )
        for group in groups
        if _marks_missing(group.keys)
        and isinstance(key := group.keys[0], Bins)
        and group.value is None
        and not isinstance(key.of, Source)
    ]
