"""The name of each effect, which the charts, the table, `explain` and `importance` all use."""

from collections.abc import Sequence
from itertools import count

from slopewise.engine.steps import Drop, Step, operands
from slopewise.engine.terms.effects import Decomposition, Subjects, columns_of, subjects_of


def effect_names(decomposition: Decomposition, steps: Sequence[Step]) -> dict[str, Subjects]:
    """Maps each name, such as `area` or `age × city`, to its subjects in the name's order."""
    written = _written_orders(steps)
    ordered = []
    for subjects, [first, *_] in decomposition.members.items():
        order = written.get(columns_of(subjects), first.columns).index
        ordered.append(tuple(sorted(subjects_of(first), key=lambda s: order(s.columns[0]))))
    # A column keeps its own name, even if a cross or a calendar part reads the same.
    taken = {first.name for first, *others in ordered if not others and first.is_column}
    names = {}
    for subjects in ordered:
        name = " × ".join(subject.name for subject in subjects)
        is_column = len(subjects) == 1 and subjects[0].is_column
        names[name if is_column else claim_name(name, taken)] = subjects
    return names


def claim_name(name: str, taken: set[str]) -> str:
    """Returns `name`, or the first of `name (2)`, `name (3)`, … that is free, and takes it."""
    numbered = (f"{name} ({number})" for number in count(2))
    free = next(other for other in numbered if other not in taken) if name in taken else name
    taken.add(free)
    return free


def _written_orders(steps: Sequence[Step]) -> dict[tuple[str, ...], tuple[str, ...]]:
    """Returns each set of columns in the order of the first step that combines them."""
    origins: dict[str, tuple[str, ...]] = {}
    orders: dict[tuple[str, ...], tuple[str, ...]] = {}
    for step in (step for step in steps if not isinstance(step, Drop)):
        read = (column for name in operands(step) for column in origins.get(name, (name,)))
        columns = tuple(dict.fromkeys(read))
        orders.setdefault(tuple(sorted(columns)), columns)
        if step.name is not None:
            origins[step.name] = columns
    return orders
