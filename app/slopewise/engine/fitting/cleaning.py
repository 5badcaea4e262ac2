"""Reads a table's doubtful values before training: codes, typing errors and empty exposures.

A value that is ruled out becomes a blank, so every later stage treats it as it treats any blank.
Each such decision is a finding that counts the rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from slopewise.documents import Finding
from slopewise.engine.data.codes import spelt_codes
from slopewise.engine.data.extremes import Extremes, find_extremes
from slopewise.engine.data.roles import Roles
from slopewise.engine.data.table import Table, columns_by_name, read_blocks
from slopewise.engine.data.target import is_textbook, label_text
from slopewise.engine.data.views import blanked, with_codes
from slopewise.engine.fitting.target_outliers import are_mistakes, target_codes
from slopewise.engine.spec import Spec
from slopewise.engine.steps import Clip, Step
from slopewise.wording import counted, listed


@dataclass(frozen=True)
class Cleaning:
    blanks: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """By column, the values to read as missing. A column that is named here keeps no codes."""
    target_codes: tuple[float, ...] = ()
    extremes: tuple[Extremes, ...] = ()
    """Those of the inputs that stay, for the fit to hold or to follow."""
    left_out: int = 0
    """The rows that have no usable outcome, weight or exposure."""
    findings: tuple[Finding, ...] = ()
    placeholders: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """By datetime, the far dates that rows share. They become codes, so that the model knows them
    when new rows hold them too."""

    def applied(self, table: Table) -> Table:
        return with_codes(blanked(table, self.blanks), self.placeholders)


def plan_cleaning(spec: Spec, roles: Roles, table: Table) -> Cleaning:
    if roles.target is None:
        return Cleaning()
    columns, target = columns_by_name(table), roles.target.column
    blanks: dict[str, Sequence[float]] = {
        name: spelt_codes(columns[name])
        for name in (roles.weight, roles.exposure)
        if name is not None and spelt_codes(columns[name])
    }
    # A class that is spelt like a code is still a class.
    codes = () if roles.target.classes else target_codes(table, target, roles.inputs_without_text)
    blanks |= {target.name: codes} if target.codes else {}
    findings = [_coded(table, target.name, codes)] if codes else []
    watched = {c.name: c for c in roles.inputs_without_text if c.name != roles.exposure}
    watched |= {name: columns[name] for name in [roles.order_by] if name is not None}
    watched |= {} if roles.target.classes else {target.name: target}
    kept, placeholders = [], {}
    for found in find_extremes(table, list(watched.values())):
        name, may_blank = found.column.name, not is_textbook(spec)
        if found.placeholders:
            placeholders[name] = found.placeholders
            if typos := [x for x in found.values if may_blank and x not in found.placeholders]:
                blanks[name] = typos
            findings.append(_extreme(found, _PLACEHOLDER + _OTHER_DATES * bool(typos)))
            continue
        if name == target.name:
            # A named family or an exposure says that a long tail is expected.
            may_blank = may_blank and not spec.names_family and roles.exposure is None
            is_blanked = may_blank and are_mistakes(table, found, roles.inputs_without_text)
            findings.append(_extreme(found, _LEFT_OUT if is_blanked else _KEPT))
        elif is_blanked := may_blank and found.column.type == "datetime":
            findings.append(_extreme(found, "Training read each such date as a blank."))
        else:
            kept.append(found)
        if is_blanked:
            blanks[name] = (*blanks.get(name, ()), *found.values)
    left_out, unusable = _unusable_rows(roles, blanked(table, blanks))
    return Cleaning(blanks, codes, tuple(kept), left_out, (*findings, *unusable), placeholders)


_LEFT_OUT = (
    "Neither the inputs nor the spread of the other values can account for that, so each such row "
    'was left out of the fit and its scores. Name a `family`, such as "gaussian", to keep it.'
)
_PLACEHOLDER = "A far date that rows share is read as a code, with a term of its own off the line."
_OTHER_DATES = " Training read each other such date as a blank."
_KEPT = "Each such row counts in the fit and its scores, and may outweigh the other rows in both."


def extreme_inputs(cleaning: Cleaning, steps: Sequence[Step]) -> list[Finding]:
    """Reports the inputs' extreme values, and whether the model clips them."""
    held = {step.column: step for step in steps if isinstance(step, Clip)}
    findings = []
    for found in cleaning.extremes:
        done = "The model takes each such value as it stands."
        clip = held.get(found.column.name)
        low, high = (clip.min, clip.max) if clip else (None, None)
        if low is not None and high is not None and any(not low <= x <= high for x in found.values):
            done = f"The model holds the column between {low:g} and {high:g}."
        findings.append(_extreme(found, done))
    return findings


def _extreme(found: Extremes, done: str) -> Finding:
    def shown(value: float) -> str:
        if found.column.type != "datetime":
            return f"{value:g}"
        return str(np.datetime64(int(value), "s")).removesuffix("T00:00:00")

    places = ", ".join(f"{shown(value)} in row {row}" for row, value in found.examples)
    if more := found.count - len(found.examples):
        places += f", and the like in {counted(more, 'more row')}"
    message = (
        f"{found.column.name!r} is {places}, far from its other values, which run from "
        f"{shown(found.low)} to {shown(found.high)}. {done} If it is a mistake, correct it."
    )
    return Finding(code="extreme_values", message=message, columns=(found.column.name,))


def _coded(table: Table, name: str, codes: Sequence[float]) -> Finding:
    blocks = read_blocks(table, [name])
    rows = sum(int(np.isin(frame.values[name], codes).sum()) for _, frame in blocks)
    message = (
        f"{rows:,} of {table.rows:,} rows have {listed([*map(label_text, codes)])} for {name!r}, "
        "which reads as a code for a missing value, and were left out. If it is an amount, make "
        "the column a number in the dataset's option `types`."
    )
    return Finding(code="missing_target", message=message, columns=(name,))


def _unusable_rows(roles: Roles, table: Table) -> tuple[int, list[Finding]]:
    """Counts all the rows that training leaves out, and reports those that have an outcome."""
    assert roles.target is not None
    columns, target = columns_by_name(table), roles.target.column.name
    doubtful = {
        kind: name
        for kind, name in {"weight": roles.weight, "exposure": roles.exposure}.items()
        if name is not None and (columns[name].missing or (columns[name].min or 0) <= 0)
    }
    counts = dict.fromkeys(doubtful, 0)
    for _, frame in read_blocks(table, [target, *doubtful.values()]) if doubtful else ():
        usable = ~frame.is_missing(target)
        for kind, name in doubtful.items():
            counts[kind] += int((usable & ~(frame.values[name] > 0)).sum())
            usable &= frame.values[name] > 0
    findings = [
        Finding(
            code=f"missing_{kind}",
            message=f"{counts[kind]:,} of {table.rows:,} rows have 0, a blank or a code for the "
            f"{kind} {name!r}, and were left out.",
            columns=(name,),
        )
        for kind, name in doubtful.items()
        # A weight of 0 is how a user leaves a row out on purpose.
        if counts[kind] and (kind == "exposure" or columns[name].missing)
    ]
    return columns[target].missing + sum(counts.values()), findings
