"""Which columns of a job are read as text: those with a `words` step, asked for or not."""

from collections.abc import Mapping

from slopewise.engine.data.table import Column, Table, columns_by_name
from slopewise.engine.data.text import is_free_text, is_tag_list
from slopewise.engine.solvers.catalog import SOLVERS
from slopewise.engine.spec import Spec
from slopewise.engine.steps import Words, operands
from slopewise.errors import InvalidInputError, did_you_mean

_MOST_TERMS = 200_000
# Each class has a weight for every term.
_MOST_WEIGHTS = 1_000_000


def with_words(spec: Spec, table: Table) -> Spec:
    """Adds a step for each input of free text or of tags, and a size for every vocabulary."""
    features, columns = spec.features, columns_by_name(table)
    if spec.target not in columns:
        return spec
    taken = {spec.target, spec.validation.group_by, *features.exclude}
    taken |= {name for step in features.steps for name in operands(step)}
    offered = columns if features.columns is None else dict.fromkeys(features.columns)
    unasked = [
        step
        for name in offered
        if features.words and name in columns and name not in taken
        if (step := _unasked_step(columns[name], table))
    ]
    steps = [*features.steps, *unasked]
    if not (texts := sum(isinstance(step, Words) for step in steps)):
        return spec
    target = columns[spec.target]
    has_classes = spec.task == "classification" or target.is_discrete
    outputs = target.distinct if has_classes and target.distinct > 2 else 1
    # A solver that bounds the weights keeps half of them for the other columns.
    weights = (SOLVERS[spec.solver.method].most_coefficients or 2 * _MOST_WEIGHTS) // 2
    size = {"max_terms": max(min(weights // (outputs * texts), _MOST_TERMS), 1)}
    sized = (
        s.model_copy(update=size) if isinstance(s, Words) and not s.max_terms else s for s in steps
    )
    return spec.model_copy(update={"features": features.model_copy(update={"steps": tuple(sized)})})


def _unasked_step(column: Column, table: Table) -> Words | None:
    if is_tag_list(column, table):
        return Words(column=column.name, units=("tags",))
    return Words(column=column.name) if is_free_text(column, table) else None


def text_columns(spec: Spec, columns: Mapping[str, Column]) -> frozenset[str]:
    """Checks each `words` step, and returns the columns that they read."""
    steps = spec.features.steps
    for position, step in enumerate(steps, 1):
        if not isinstance(step, Words):
            continue
        name, where = step.column, f"Step {position} (words)"
        if name not in columns:
            detail = f"{where} names {name!r}, which is not a column.{did_you_mean(name, columns)}"
            raise InvalidInputError("unknown_column", detail)
        if spec.target is None:
            problem = "needs a target, and clustering has none."
        elif columns[name].type != "category":
            problem = f"needs text, but {name!r} is a {columns[name].type}."
        elif step.name is not None or step.smoothing:
            problem = "makes many unordered terms, so it takes neither `as` nor `smoothing`."
        elif sum(name in operands(other) for other in steps) > 1:
            problem = f"reads {name!r} as text, so no other step can read it."
        else:
            continue
        raise InvalidInputError("invalid_step", f"{where} {problem}")
    return frozenset(step.column for step in steps if isinstance(step, Words))
