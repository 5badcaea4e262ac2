"""A recipe: the groups of terms that the training rows support, and their places in a weight row.

Position 0 is the intercept. Plain numbers follow, and then the keyed groups, each with one
position more than it has cells: that last one takes rows whose cell training never saw.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from slopewise.documents import Finding
from slopewise.engine.expressions import Bins, Expression, Fill, Key, Levels, Source
from slopewise.engine.features.drafts import Draft, draft_terms
from slopewise.engine.features.facts import Summary
from slopewise.engine.features.survey import Survey
from slopewise.engine.groups import Terms
from slopewise.engine.rows import Rows
from slopewise.engine.spec import Limits, Spec
from slopewise.engine.steps import Step
from slopewise.engine.table import Codes, Mask


@dataclass(frozen=True)
class Part:
    terms: Terms
    summary: Summary | None
    """Of the terms' value, if they have one."""
    penalty_factor: float
    smoothing: float
    start: int = 0

    @property
    def positions(self) -> slice:
        return slice(self.start, self.start + len(self.terms.cells))


@dataclass(frozen=True)
class Recipe:
    parts: tuple[Part, ...]
    intercept: bool
    steps: tuple[Step, ...]
    findings: tuple[Finding, ...]

    @cached_property
    def numeric(self) -> tuple[Part, ...]:
        return tuple(part for part in self.parts if not part.terms.keys)

    @cached_property
    def keyed(self) -> tuple[Part, ...]:
        return tuple(part for part in self.parts if part.terms.keys)

    @cached_property
    def width(self) -> int:
        return 1 + len(self.numeric) + sum(len(part.terms.cells) + 1 for part in self.keyed)

    @cached_property
    def free(self) -> Mask:
        """The positions whose weights are fitted. The rest stay at zero."""
        free = np.zeros(self.width, np.bool_)
        free[0] = self.intercept
        for part in self.parts:
            free[part.positions] = True
            free[[part.start + cell for cell in part.terms.reference]] = False
        return free

    def owner(self, position: int) -> Part:
        return next(p for p in self.parts if p.positions.start <= position < p.positions.stop)

    def label(self, position: int) -> str:
        if position == 0:
            return "intercept"
        part = self.owner(position)
        return part.terms.label(position - part.start)


def learn_recipe(rows: Rows, survey: Survey, limits: Limits) -> Recipe:
    spec = rows.spec
    drafts, steps = draft_terms(rows.plan.features, spec.features.steps, survey, limits)
    summaries = _summaries(drafts, survey)
    parts, idle = [], []
    for draft, cells in zip(drafts, _cells(drafts, survey, spec), strict=True):
        summary = None if draft.value is None else summaries[draft.value]
        terms = _terms(draft, cells, summary, spec)
        if _varies(terms, summary, spec):
            parts.append(Part(terms, summary, draft.penalty_factor, draft.smoothing))
        elif not draft.optional:
            idle.append(terms)
    if spec.penalty.strength == 0 and spec.target is not None:
        parts = _with_references(parts, spec.intercept)
    findings = (*_constant_findings(idle, parts), *_domain_findings(parts))
    return Recipe(placed(parts), spec.intercept, steps, findings)


def _summaries(drafts: Sequence[Draft], survey: Survey) -> dict[Expression, Summary]:
    values = [draft.value for draft in drafts if draft.value is not None]
    for value in values:
        if isinstance(value, Fill):
            survey.remember(value, survey.summaries([value.of])[0])
    return dict(zip(values, survey.summaries(values), strict=True))


def _cells(drafts: Sequence[Draft], survey: Survey, spec: Spec) -> list[Codes]:
    """Each draft's cells, as rows of codes."""
    unknown = [draft.keys for draft in drafts if _needs_a_pass(draft.keys, spec)]
    seen = iter(survey.combinations(unknown))
    cells: list[Codes] = []
    for keys in (draft.keys for draft in drafts):
        if not keys:
            cells.append(np.zeros((1, 0), np.int64))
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
    """Every level or bin, and missing if training had any."""
    if not isinstance(key, Bins):
        return np.arange(key.size - 1 + survey.has_missing(key.name))
    [seen] = survey.summaries([key.of])
    return np.arange(key.size - 1 if seen.is_empty else 0, key.size - 1 + seen.has_missing)


def _terms(draft: Draft, cells: Codes, summary: Summary | None, spec: Spec) -> Terms:
    centred = spec.intercept or spec.target is None
    if draft.keys:
        # The intercept cannot absorb a slope's centre, so it is part of what the term means.
        centred = centred and spec.features.scaling != "none" and spec.penalty.strength != 0
    # Validating would copy every cell and level, which are known to be sound.
    return Terms.model_construct(
        keys=draft.keys,
        cells=tuple(map(tuple, cells.tolist())),
        value=draft.value,
        value_name=draft.value_name,
        center=summary.mean if summary and centred else 0.0,
        reference=(0,) if _marks_missing(draft.keys) and draft.value is None else (),
    )


def _marks_missing(keys: tuple[Key, ...]) -> bool:
    return len(keys) == 1 and isinstance(keys[0], Bins) and not keys[0].edges


def _varies(terms: Terms, summary: Summary | None, spec: Spec) -> bool:
    if summary is None:
        return len(terms.cells) > 1
    # Without an intercept, a column of ones is how a user supplies their own.
    stands_in = not spec.intercept and spec.target is not None and summary.max != 0
    return not summary.is_constant or stands_in


def _with_references(parts: Sequence[Part], intercept: bool) -> list[Part]:
    """Drop the cells that other terms already span, as R's treatment contrasts do."""
    present: set[tuple[Any, frozenset[Key]]] = {(None, frozenset())} if intercept else set()
    present |= {(p.terms.value, frozenset(p.terms.keys)) for p in parts}
    has_constant, coded = intercept, []
    for part in parts:
        terms, reference = part.terms, set(part.terms.reference)
        for axis, key in enumerate(terms.keys):
            if (terms.value, frozenset(terms.keys) - {key}) in present:
                others = np.delete(np.array(terms.cells), axis, axis=1)
                reference |= set(np.unique(others, axis=0, return_index=True)[1].tolist())
        if terms.keys and terms.value is None and not reference:
            reference, has_constant = {0} if has_constant else set(), True
        terms = terms.model_copy(update={"reference": tuple(sorted(reference))})
        coded.append(replace(part, terms=terms))
    return coded


def placed(parts: Sequence[Part]) -> tuple[Part, ...]:
    numeric, keyed, placed = 1, 1 + sum(not part.terms.keys for part in parts), []
    for part in parts:
        placed.append(replace(part, start=keyed if part.terms.keys else numeric))
        if part.terms.keys:
            keyed += len(part.terms.cells) + 1
        else:
            numeric += 1
    return tuple(placed)


def _constant_findings(idle: Sequence[Terms], parts: Sequence[Part]) -> list[Finding]:
    used = {part.terms.columns for part in parts}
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


def _domain_findings(parts: Sequence[Part]) -> list[Finding]:
    return [
        Finding(
            code="undefined_values",
            message=f"{key.name!r} is undefined in some rows (the log or root of too small a "
            "number, or a division by zero), and counts as missing there. Use 'log1p' or 'clip' "
            "if those rows should have a value.",
            columns=key.columns,
        )
        for part in parts
        if _marks_missing(part.terms.keys)
        and isinstance(key := part.terms.keys[0], Bins)
        and part.terms.value is None
        and not isinstance(key.of, Source)
    ]
