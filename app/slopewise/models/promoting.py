"""Moving an alias only to a model that its callers can go on using."""

from collections.abc import Iterator

from slopewise.api.context import Context
from slopewise.engine.data.target import label_text
from slopewise.engine.inspection.comparison import purpose
from slopewise.engine.model import Model
from slopewise.errors import ConflictError
from slopewise.models import cache
from slopewise.models.schemas import AliasTarget
from slopewise.store import aliases, models
from slopewise.wording import listed


def promote(context: Context, name: str, alias: str, target: AliasTarget) -> aliases.Alias:
    """If the alias moves between the check and the write, the check is made again."""
    store = context.store

    def load(version: int) -> Model:
        return cache.load(context, models.resolve(store, f"{name}@{version}")).model

    while True:
        current, changes = aliases.version_of(store, name, alias), []
        if current not in (aliases.UNSET, target.version):
            aliases.refuse_stale(name, alias, current, target.from_version)
            # A rollback is made in haste, and returns to what callers were just using.
            if target.version != aliases.previous_version(store, name, alias):
                changes = list(breaking_changes(load(current), load(target.version)))
        if changes and not target.force:
            raise ConflictError(
                "incompatible_model",
                f"Moving {name}@{alias} from version {current} to {target.version} would break "
                f"its callers: {'; '.join(changes)}. Once they are ready, move it with `force`.",
            )
        try:
            return aliases.put(
                store,
                name,
                alias,
                target.version,
                expected=current if target.from_version is None else target.from_version,
                forced=bool(changes),
                reason=target.reason,
            )
        except ConflictError:
            if target.from_version is not None:
                raise


def breaking_changes(old: Model, new: Model) -> Iterator[str]:
    if purpose(old) != purpose(new):
        yield f"{purpose(old)} would become {purpose(new)}"
    elif (before := _answers(old)) != (after := _answers(new)):
        yield f"the classes {listed(before)} would become {listed(after)}"
    elif old.positive_class != new.positive_class:
        yield f"the positive class {old.positive_class!r} would become {new.positive_class!r}"
    types = {column.name: column.type for column in old.inputs if column.used}
    used = [column for column in new.inputs if column.used]
    if added := [column.name for column in used if column.name not in types]:
        yield f"it would also need {listed(added)}"
    for column in used:
        was = types.get(column.name, column.type)
        if was != column.type and column.type in ("number", "datetime"):
            yield f"{column.name!r} would have to be a {column.type}, not a {was}"


def _answers(model: Model) -> list[str]:
    """Nothing for a number."""
    clusters = range(len(model.base) if model.task == "clustering" else 0)
    return [label_text(label) for label in model.classes or clusters]
