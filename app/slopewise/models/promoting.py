"""Moving an alias only to a model that its callers can go on using."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from slopewise.api.context import Context
from slopewise.engine.data.target import label_text
from slopewise.engine.inspection.comparison import purpose
from slopewise.engine.model import Model
from slopewise.errors import ConflictError, UnavailableError
from slopewise.models import cache
from slopewise.models.schemas import AliasTarget
from slopewise.store import aliases, models, traffic
from slopewise.wording import listed

_HOURS_CONSULTED = 7 * 24
_MOST_UNSENT = 0.05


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
                live = models.resolve(store, f"{name}@{current}")
                changes = list(
                    breaking_changes(load(current), load(target.version), _unsent(context, live))
                )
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


def _unsent(context: Context, model_id: str) -> dict[str, float]:
    with suppress(UnavailableError):  # What was saved a moment ago will do.
        context.traffic.save()
    return traffic.unsent_shares(context.store, model_id, _HOURS_CONSULTED)


def breaking_changes(old: Model, new: Model, unsent: Mapping[str, float]) -> Iterator[str]:
    """`unsent` is the share of the old model's rows that came without each input it did not use."""
    if purpose(old) != purpose(new):
        yield f"{purpose(old)} would become {purpose(new)}"
    elif (before := _answers(old)) != (after := _answers(new)):
        yield f"the classes {listed(before)} would become {listed(after)}"
    elif old.positive_class != new.positive_class:
        yield f"the positive class {old.positive_class!r} would become {new.positive_class!r}"
    types = {column.name: column.type for column in old.inputs}
    used = [column for column in new.inputs if column.used]
    if added := [column.name for column in used if column.name not in types]:
        yield f"it would also need {listed(added)}"
    for column in used:
        # Some callers leave out the key of a missing value.
        usual = column.shares[-1] if column.shares else 0
        if (share := unsent.get(column.name, 0)) > usual + _MOST_UNSENT:
            yield f"it would also need {column.name!r}, which {share:.0%} of recent rows lacked"
        was = types.get(column.name, column.type)
        if was != column.type and column.type in ("number", "datetime"):
            yield f"{column.name!r} would have to be a {column.type}, not a {was}"


def _answers(model: Model) -> list[str]:
    """Nothing for a number."""
    clusters = range(len(model.base) if model.task == "clustering" else 0)
    return [label_text(label) for label in model.classes or clusters]
