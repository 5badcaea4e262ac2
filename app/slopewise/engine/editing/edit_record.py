"""Says in sentences how a model's features differ from those of the version that it came from."""

from collections.abc import Iterator, Mapping, Sequence
from math import exp

from slopewise.engine.editing.edits import points_of
from slopewise.engine.model import Model, RecordedEdit
from slopewise.engine.printout.notation import PLAIN, Notation, of_column
from slopewise.engine.printout.phrases import with_times
from slopewise.engine.spec import Features
from slopewise.engine.steps import Curve, Drop, Merge, Step, Words, operands
from slopewise.engine.terms.expressions import level_list
from slopewise.engine.terms.fixed import table_name
from slopewise.engine.terms.groups import Group

_RATIOS = {"log": "a relativity", "logit": "an odds ratio"}


def describe_edits(before: Features, after: Features, model: Model) -> list[RecordedEdit]:
    """`model` is what `after` gave."""
    notations = {column.name: of_column(column) for column in model.inputs}
    edits = [*_steps(before.steps, after.steps, notations), *_drops(before, after)]
    for edit in _weights(before, after, model):
        notation = notations[edit.columns[0]] if len(edit.columns) == 1 else PLAIN
        edits.append(_edit(with_times(edit.summary, notation), edit.columns))
    return list(dict.fromkeys(edits))


def _drops(before: Features, after: Features) -> Iterator[RecordedEdit]:
    for verb, ours, theirs in (("Dropped", after, before), ("Restored", before, after)):
        for effect in (effect for effect in ours.dropped if effect not in theirs.dropped):
            yield _edit(f"{verb} the effect of {' × '.join(effect)}.", effect)


def _weights(before: Features, after: Features, model: Model) -> Iterator[RecordedEdit]:
    """Describes fixed weights and base levels, except those that a changed step accounts for."""
    if not (before.fixed or after.fixed or after.base_levels):
        return
    terms = {t: (g, cell) for g in model.fitted_groups for t, cell in g.cells_by_term().items()}
    renamed = [weight for term, weight in before.fixed.items() if term not in terms]
    changed = [
        term
        for term, weight in after.fixed.items()
        if before.fixed.get(term) != weight and (term in before.fixed or weight not in renamed)
    ]
    mentioned = {table_name(terms[term][0]) for term in changed}
    for name, level in after.base_levels.items():
        was = before.base_levels.get(name)
        is_new = was != level and (f"{name}={was}" in terms if was else name not in mentioned)
        if is_new and (found := terms.get(f"{name}={level}")):
            yield _edit(f"Made {level} the base level of {name}.", found[0].columns)
    for term in changed:
        group, cell = terms[term]
        if cell not in group.reference:
            yield _edit(_fixing(group, cell, after.fixed[term], model), group.columns)
    for term in before.fixed:
        if (
            term in terms
            and term not in after.fixed
            and terms[term][1] not in terms[term][0].reference
        ):
            yield _edit(f"Let {term} be fitted again.", terms[term][0].columns)


def _fixing(group: Group, cell: int, weight: float, model: Model) -> str:
    sentence = f"Fixed {group.label(cell)} at {weight:.4g}"
    if (ratio := _RATIOS.get(model.response.link)) and abs(weight) < 700:
        sentence += f" ({ratio} of {exp(weight):.4g})"
    if table_name(group) and group.reference:
        sentence += f" against {group.label(group.reference[0])}"
    return f"{sentence}."


def _steps(
    before: Sequence[Step], after: Sequence[Step], notations: Mapping[str, Notation]
) -> Iterator[RecordedEdit]:
    if tuple(before) == tuple(after):
        return
    old, new = ({_essence(step): step for step in steps} for steps in (before, after))
    removed = [step for essence, step in old.items() if essence not in new]
    for step in (step for essence, step in new.items() if essence not in old):
        was = next((s for s in removed if (s.op, operands(s)) == (step.op, operands(step))), None)
        if was is not None:
            removed.remove(was)
        for sentence in _changes(was, step, notations):
            yield _edit(sentence, operands(step))
    for step in removed:
        columns = " × ".join(operands(step))
        is_text = isinstance(step, Words)
        sentence = (
            f"Dropped the effect of {columns}."
            if is_text
            else f"Removed a `{step.op}` step on {columns}."
        )
        yield _edit(sentence, operands(step))


def _essence(step: Step) -> str:
    return step.model_dump_json(exclude={"gain"})


def _changes(was: Step | None, step: Step, notations: Mapping[str, Notation]) -> list[str]:
    columns, sentences = " × ".join(operands(step)), list[str]()
    if isinstance(step, Drop) and was is None:
        sentences += [f"Dropped the effect of {name}." for name in step.columns]
    elif isinstance(step, Merge):
        old = set(map(frozenset, was.levels if isinstance(was, Merge) else ()))
        merged = [levels for levels in step.levels if not any(set(levels) <= x for x in old)]
        sentences += [f"Merged the levels {level_list(x)} of {columns}." for x in merged]
        alone = sorted(set[str]().union(*old).difference(*step.levels))
        sentences += [f"Gave {columns}={level} a weight of its own." for level in alone]
    elif was is not None:
        for name, points in points_of(step).items():
            noun = "knot" if isinstance(step, Curve) and name == step.subject else "edge"
            earlier = points_of(was).get(name, ())
            gone, added = (
                ", ".join(
                    notations.get(name, PLAIN).exact(float(x)) for x in ours if x not in theirs
                )
                for ours, theirs in ((earlier, points), (points, earlier))
            )
            if gone and added:
                sentences.append(f"Moved the {noun} of {name} at {gone} to {added}.")
            elif gone or added:
                verb = "Removed" if gone else "Added"
                sentences.append(f"{verb} the {noun} of {name} at {gone or added}.")
    verb = "Added a" if was is None else "Changed the"
    return sentences or [f"{verb} `{step.op}` step on {columns}."]


def _edit(summary: str, columns: tuple[str, ...]) -> RecordedEdit:
    return RecordedEdit(summary=summary, columns=columns)
