"""Edits of a model, as users post them. Each becomes a change to the features that trained it."""

import re
from collections.abc import Sequence
from math import log
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, model_validator

from slopewise.documents import Document, Name
from slopewise.engine.editing.fixed_weights import unknown_term
from slopewise.engine.model import Model
from slopewise.engine.printout.notation import PLAIN, of_column
from slopewise.engine.printout.phrases import with_times
from slopewise.engine.spec import Features, invalid_spec
from slopewise.engine.steps import (
    Bin,
    Cross,
    Curve,
    Limit,
    Merge,
    RuleStep,
    Step,
    Words,
    operands,
)
from slopewise.engine.terms.expressions import edge_label
from slopewise.engine.terms.fixed import level_name, table_name
from slopewise.engine.terms.layout import effect_of
from slopewise.engine.terms.text_group import TextGroup
from slopewise.errors import InvalidInputError
from slopewise.wording import listed, shown

_ENDS = ("start", "end", "at_least", "below")


class FixWeight(Document):
    """Fixes a term's weight. With neither `weight` nor `relativity`, it is fitted again."""

    op: Literal["fix"]
    term: Name
    """As in the model's `weights`, such as `zone=7`."""
    weight: float | None = Field(None, ge=-1e100, le=1e100)
    relativity: float | None = Field(None, gt=0)
    """e to the weight: a multiplier under a log link, and an odds ratio for two classes."""

    @model_validator(mode="after")
    def _is_one_figure(self) -> Self:
        if self.weight is not None and self.relativity is not None:
            raise ValueError("Give `weight` or `relativity`, and not both.")
        return self


class ChooseBase(Document):
    """States a column's weights against one of its levels or bins."""

    op: Literal["base"]
    column: Name
    level: Name


class MergeLevels(Document):
    """Gives levels, and any already merged with them, one weight. A lone level is split off."""

    op: Literal["merge"]
    column: Name
    levels: tuple[Name, ...] = Field(min_length=1)


class MovePoint(Document):
    """Moves a knot or an edge. Without `to` it is removed, and without `from` one is added."""

    op: Literal["move"]
    column: Name
    old: Limit | None = Field(None, alias="from")
    new: Limit | None = Field(None, alias="to")

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if self.old is None and self.new is None:
            raise ValueError("Give `from`, `to` or both.")
        return self


class DropEffect(Document):
    """Removes the effect of exactly these columns. Their effects with others stay."""

    op: Literal["drop"]
    columns: tuple[Name, ...] = Field(min_length=1)


Edit = Annotated[
    FixWeight | ChooseBase | MergeLevels | MovePoint | DropEffect, Field(discriminator="op")
]


def apply_edits(edits: Sequence[Edit], model: Model, features: Features) -> Features:
    """`features` hold the model's own steps."""
    for edit in edits:
        match edit:
            case FixWeight():
                changes = _fix(edit, model, features)
            case ChooseBase():
                changes = _choose_base(edit, model, features)
            case MergeLevels():
                changes = _merge(edit, model, features)
            case MovePoint():
                changes = _move(edit, features)
            case DropEffect():
                changes = _drop(edit, model, features)
        features = features.model_copy(update=changes)
    return features


def _fix(edit: FixWeight, model: Model, features: Features) -> dict[str, object]:
    """Fixes or frees a weight. Training checks the term, which an earlier edit may have made."""
    if edit.relativity is not None and model.response.link == "identity":
        raise invalid_spec(
            "This model's effects add up, so it has no relativities. Give a `weight`."
        )
    weight = edit.weight if edit.relativity is None else log(edit.relativity)
    term, spellings, bases = edit.term, {edit.term}, dict(features.base_levels)
    for group in model.fitted_groups:
        cells = group.cells_by_term()
        if term in cells:
            spellings = {other for other, cell in cells.items() if cell == cells[term]}
            if name := table_name(group):
                term = f"{name}={level_name(group, cells[term])}"
                # The user chose the figure while looking at weights that are measured from here.
                for cell in group.reference if weight is not None else ():
                    bases.setdefault(name, level_name(group, cell))
            break
    fixed = {other: x for other, x in features.fixed.items() if other not in spellings}
    if weight is not None:
        return {"fixed": fixed | {term: weight}, "base_levels": bases}
    if fixed == features.fixed:
        raise invalid_spec(
            f"{shown(edit.term)} is not fixed. Give it a `weight` or a `relativity`."
        )
    return {"fixed": fixed}


def _choose_base(edit: ChooseBase, model: Model, features: Features) -> dict[str, object]:
    """Sets a base level, and restates fixed weights from it so that they mean what they did."""
    fixed, level = dict(features.fixed), edit.level
    notation = next((of_column(c) for c in model.inputs if c.name == edit.column), PLAIN)
    for group in model.fitted_groups:
        cells = group.cells_by_term() if table_name(group) == edit.column else {}
        # The table prints a band of times as times, while its term is named in seconds.
        names = (term.removeprefix(f"{edit.column}=") for term in cells)
        level = next((name for name in names if with_times(name, notation) == level), level)
        base = cells.get(f"{edit.column}={level}")
        own = {cells[term]: term for term in fixed if term in cells}
        if base is None or not own or base in group.reference:
            continue
        shift = fixed[own[base]] if base in own else group.weights[base][0]
        fixed = {term: x - shift * (term in cells) for term, x in fixed.items()}
        if base in own:
            fixed = {term: x for term, x in fixed.items() if cells.get(term) != base}
            fixed |= {f"{edit.column}={level_name(group, c)}": -shift for c in group.reference}
    return {"fixed": fixed, "base_levels": features.base_levels | {edit.column: level}}


def _merge(edit: MergeLevels, model: Model, features: Features) -> dict[str, object]:
    levels = next((column.levels for column in model.inputs if column.name == edit.column), ())
    if not levels:
        raise invalid_spec(
            f"{shown(edit.column)} is not a category of this model. To merge two bins of a number, "
            "remove the edge between them with the edit `move`."
        )
    if unknown := [level for level in edit.levels if level not in levels]:
        terms = [f"{edit.column}={level}" for level in levels]
        raise unknown_term("The edit", f"{edit.column}={unknown[0]}", terms)
    steps, named = list(features.steps), set(edit.levels)
    places = [at for at, s in enumerate(steps) if isinstance(s, Merge) and s.column == edit.column]
    step = steps[places[-1]] if places else Merge(column=edit.column, levels=())
    assert isinstance(step, Merge)
    if len(named) > 1:
        named = named.union(*(each for each in step.levels if not named.isdisjoint(each)))
    lists = [[level for level in each if level not in named] for each in step.levels]
    lists.append(sorted(named))
    step = step.model_copy(update={"levels": tuple(tuple(x) for x in lists if len(x) > 1)})
    at = places[-1] if places else len(steps)
    return {"steps": (*steps[:at], step, *steps[at + 1 :])}


def _move(edit: MovePoint, features: Features) -> dict[str, object]:
    """Moves a point in the column's own effect if that has it, or else in those with others."""
    having = [
        step
        for step in features.steps
        if (points := points_of(step).get(edit.column)) is not None
        and (edit.old in points if edit.old is not None else not isinstance(step, RuleStep))
    ]
    if not having:
        known = sorted({x for step in features.steps for x in points_of(step).get(edit.column, ())})
        raise invalid_spec(
            f"{shown(edit.column)} has no knot or edge at {edit.old:g}. It has {listed(known, 20)}."
            if known and edit.old is not None
            else f"{shown(edit.column)} has no knots or edges. Give it a `curve` or `bin` step."
        )
    fewest = min(len(operands(step)) for step in having)
    chosen = [step for step in having if len(operands(step)) == fewest]
    try:
        steps = tuple(_moved(step, edit) if step in chosen else step for step in features.steps)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise invalid_spec(
            f"That point of {shown(edit.column)} cannot be moved so. {problem}"
        ) from None
    bases = dict(features.base_levels)
    if edit.column in bases:
        bases[edit.column] = _relabelled(bases[edit.column], edit)
    starts = f"{edit.column}=", f"ramp({edit.column}, "
    fixed = {
        _relabelled(term, edit) if term.startswith(starts) else term: weight
        for term, weight in features.fixed.items()
    }
    return {"steps": steps, "fixed": fixed, "base_levels": bases}


def points_of(step: Step) -> dict[str, tuple[float, ...]]:
    """Returns a step's knots or edges, by what they divide."""
    match step:
        case Curve():
            bands = {step.by: step.by_edges} if step.by and step.by_edges else {}
            return bands | {step.subject: step.knots}
        case Bin():
            return {step.name or step.column: step.edges or ()}
        case Cross():
            return dict(step.edges)
        case RuleStep():
            ends = [(c.subject, getattr(c, end)) for c in step.when for end in _ENDS]
            ends = [(name, x) for name, x in ends if x is not None]
            return {name: tuple(x for other, x in ends if other == name) for name, _ in ends}
    return {}


def _moved(step: Step, edit: MovePoint) -> Step:
    fields = dict(step)
    kept = [point for point in points_of(step)[edit.column] if point != edit.old]
    points = sorted(kept if edit.new is None else [*kept, edit.new])
    if isinstance(step, RuleStep):
        fields["when"] = [
            dict(part) | {end: edit.new for end in _ENDS if getattr(part, end) == edit.old}
            if part.subject == edit.column
            else part
            for part in step.when
        ]
    elif isinstance(step, Cross):
        fields["edges"] = step.edges | {edit.column: points}
    elif isinstance(step, Curve):
        fields["knots" if edit.column == step.subject else "by_edges"] = points
    else:
        fields["edges"] = points
    return type(step).model_validate(fields)


def _relabelled(label: str, edit: MovePoint) -> str:
    """Renames a bin or a segment whose end moved, so that it stays fixed or stays the base."""
    if edit.old is None or edit.new is None:
        return label
    for dates in (False, True):
        old = re.escape(edge_label(edit.old, dates))
        label = re.sub(rf"(?<=[\[ ]){old}(?=[,)])", edge_label(edit.new, dates), label)
    return label


def _drop(edit: DropEffect, model: Model, features: Features) -> dict[str, object]:
    """Drops an effect, named by subjects such as `day.weekday` or `a/b`, or else by columns."""
    named, own = set(edit.columns), [(g, effect_of(g)) for g in model.fitted_groups]
    found = [(g, names) for g, names in own if set(names) == named]
    found = found or [(g, names) for g, names in own if set(g.columns) == named]
    if not found:
        effects = dict.fromkeys(" × ".join(names) for _, names in own)
        raise InvalidInputError(
            "unknown_term",
            f"This model has no effect of {listed(edit.columns)}. It has {listed(effects, 20)}.",
        )
    groups = [group for group, _ in found]
    terms = {term for group in groups for term in group.cells_by_term()}
    tables = set(map(table_name, groups))
    changes: dict[str, object] = {
        "dropped": tuple(dict.fromkeys([*features.dropped, *(names for _, names in found)])),
        "fixed": {term: x for term, x in features.fixed.items() if term not in terms},
        "base_levels": {n: level for n, level in features.base_levels.items() if n not in tables},
    }
    if isinstance(groups[0], TextGroup):
        [name] = edit.columns
        others = (s for s in features.steps if not (isinstance(s, Words) and s.column == name))
        return {"steps": tuple(others), "exclude": (*features.exclude, name)}
    return changes
