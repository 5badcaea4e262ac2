"""A job that is `like` a model: its rows are held against that model's, and its task is kept."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from slopewise.api.stored import reading
from slopewise.engine.data.magnitudes import Magnitudes, find_jumps, measure_magnitudes
from slopewise.engine.data.table import Column
from slopewise.engine.data.target import choose_target
from slopewise.engine.plan import Plan, plan_training
from slopewise.engine.spec import Label, Limits, Task
from slopewise.engine.steps import Drop, operands
from slopewise.errors import InvalidInputError, NotFoundError, nearest
from slopewise.jobs.refitting import spec_to_start_from
from slopewise.jobs.schemas import JobRequest
from slopewise.store import datasets, models
from slopewise.store.documents import parse_in_turns
from slopewise.store.files import DamagedError
from slopewise.store.handle import Store
from slopewise.tables.parquet import ParquetTable
from slopewise.wording import shown

_MOST_DIFFERENCES_NAMED = 5
_MOST_NAMES_COMPARED = 50
_MOST_NUMERIC_CLASSES = 10


@dataclass(frozen=True)
class EarlierInput:
    name: str
    type: str
    had_missing: bool


@dataclass(frozen=True)
class Earlier:
    """The little that such a job needs of the model, which may be too large to pass around."""

    ref: str
    spec: dict[str, Any]
    task: Task
    target: str | None
    family: str | None
    positive_class: Label | None
    inputs: tuple[EarlierInput, ...]
    """Those that it uses."""
    columns: frozenset[str]
    """All those of its training file."""
    magnitudes: dict[str, Magnitudes]
    document: str | None
    """The whole model, only where there are edits to apply to it."""


def earlier_model(store: Store, ref: str, request: JobRequest) -> Earlier:
    record = models.get(store, models.resolve(store, ref))
    ref = f"{record.name}@{record.version}"
    if (spec := models.spec(store, record.id)) is None:
        raise InvalidInputError(
            "no_spec",
            f"What trained {ref} is not known: it was imported without its spec, or its job was "
            "deleted before models kept one. Give the whole spec once.",
        )
    text = models.document(store, record.id)
    document = parse_in_turns(text)
    model = document["model"]
    magnitudes = {name: Magnitudes(**each) for name, each in model.get("magnitudes", {}).items()}
    if not magnitudes and record.dataset_id:  # It was stored by a release that measured none.
        with (
            suppress(NotFoundError, DamagedError),
            reading(store, datasets.get(store, record.dataset_id)) as table,
        ):
            magnitudes = measure_magnitudes(table)
    return Earlier(
        ref=ref,
        spec=spec_to_start_from(request, spec, model, record.id) | {"name": record.name},
        task=model["task"],
        target=model["target"],
        family=model.get("family"),
        positive_class=model["positive_class"],
        inputs=tuple(
            EarlierInput(each["name"], each["type"], each["had_missing"])
            for each in model["inputs"]
            if each["used"]
        ),
        columns=frozenset(rule["name"] for rule in document["schema"]["columns"]),
        magnitudes=magnitudes,
        document=text if request.edits else None,
    )


def plan_like(
    earlier: Earlier, request: JobRequest, table: ParquetTable, limits: Limits
) -> tuple[JobRequest, Plan]:
    """Returns the request, with what must stay as it was written into it, and its plan."""
    columns = {column.name: column for column in table.columns}
    _refuse_unless_forced(earlier, request, _lost_inputs(earlier, request, table, columns))
    request = _without_absent(request, earlier.columns - columns.keys())
    is_same_target = request.target == earlier.target and request.target in columns
    if is_same_target and request.task == "auto":
        request = _with_same_task(earlier, request, table, columns[request.target or ""], limits)
    has_free_link = is_same_target and request.family == "auto" and not request.exposure_column
    if has_free_link and earlier.family == "poisson" and request.task != "classification":
        inherited = tuple(dict.fromkeys([*request.inherited, "family"]))
        request = request.model_copy(update={"family": "poisson", "inherited": inherited})
    plan = plan_training(request, table, limits)
    _refuse_unless_forced(earlier, request, _changed_scales(earlier, table, plan))
    return (_with_same_answers(earlier, request, plan) if is_same_target else request), plan


def plan_checked(
    earlier: Earlier, request: JobRequest, table: ParquetTable, limits: Limits
) -> Plan:
    """Holds the rows against the model's, and takes nothing else from it."""
    columns = {column.name: column for column in table.columns}
    _refuse_unless_forced(earlier, request, _lost_inputs(earlier, request, table, columns))
    plan = plan_training(request, table, limits)
    _refuse_unless_forced(earlier, request, _changed_scales(earlier, table, plan))
    return plan


def _refuse_unless_forced(earlier: Earlier, request: JobRequest, found: Iterator[str]) -> None:
    """The differences are found lazily, so a forced job does not look for them."""
    if not request.force and (differences := list(found)):
        raise _columns_differ(earlier, differences)


def _columns_differ(earlier: Earlier, differences: list[str]) -> InvalidInputError:
    named = differences[:_MOST_DIFFERENCES_NAMED]
    more = [f"and so on for {len(differences) - len(named):,} more"] * (named != differences)
    return InvalidInputError(
        "columns_differ",
        f"These rows differ from those that trained {earlier.ref}: {'; '.join(named + more)}. "
        "Correct them or, if the change is meant, go on with `force`.",
    )


def _lost_inputs(
    earlier: Earlier, request: JobRequest, table: ParquetTable, columns: Mapping[str, Column]
) -> Iterator[str]:
    features = request.features
    stepped = {name for step in features.steps for name in operands(step)}
    new = [name for name in columns if name not in earlier.columns][:_MOST_NAMES_COMPARED]
    joined = (found for found in table.info.findings if found.code == "columns_differ")
    partly_absent = {name for found in joined for name in found.columns}
    for was in earlier.inputs:
        is_listed = features.columns is None or was.name in features.columns
        is_wanted = was.name in stepped or (is_listed and was.name not in features.exclude)
        if not (is_wanted or was.name == request.exposure_column):
            continue
        name, column = shown(was.name), columns.get(was.name)
        if column is None:
            twin = nearest(was.name, new) or (new[0] if len(new) == 1 else None)
            yield f"{name} is gone" + ("" if twin is None else f", and {shown(twin)} is new")
        elif column.missing == table.rows:
            yield f"{name} has no values"
        elif was.name in partly_absent and not was.had_missing:
            yield f"{name} is gone from some of the joined datasets"
        elif was.type in ("number", "datetime") and column.type == "category":
            yield f"{name} is a category, and was a {was.type}"


def _changed_scales(earlier: Earlier, table: ParquetTable, plan: Plan) -> Iterator[str]:
    roles = plan.roles
    # What orders the rows is expected to grow, and weights only compare rows with one another.
    read = set(roles.columns) - {roles.order_by, roles.weight}
    magnitudes = {name: each for name, each in earlier.magnitudes.items() if name in read}
    yield from map(str, find_jumps(magnitudes, table))


def _without_absent(request: JobRequest, absent: frozenset[str]) -> JobRequest:
    """A column that may go must not stop the job merely because the spec names it."""
    features, steps = request.features, []
    for step in features.steps:
        if absent.isdisjoint(operands(step)):
            steps.append(step)
        elif isinstance(step, Drop) and (rest := [n for n in step.columns if n not in absent]):
            steps.append(step.model_copy(update={"columns": tuple(rest)}))
    changes = {
        "columns": features.columns and tuple(n for n in features.columns if n not in absent),
        "exclude": tuple(name for name in features.exclude if name not in absent),
        "monotone": {name: way for name, way in features.monotone.items() if name not in absent},
        "steps": tuple(steps),
    }
    return request.model_copy(update={"features": features.model_copy(update=changes)})


def _with_same_task(
    earlier: Earlier, request: JobRequest, table: ParquetTable, target: Column, limits: Limits
) -> JobRequest:
    """`auto` goes by the target's values, and a batch of counts may hold only 0 and 1."""
    with suppress(InvalidInputError):
        has_classes = bool(choose_target(request, target, table, limits).classes)
        if has_classes == (earlier.task == "classification"):
            return request
    is_quantity = target.type == "number" and target.distinct > _MOST_NUMERIC_CLASSES
    if earlier.task == "classification" and is_quantity:
        change = f"{shown(target.name)} held two classes, and now holds {target.distinct:,} numbers"
        raise InvalidInputError(
            "columns_differ",
            f"{earlier.ref} is a classification, and these rows call for a regression: {change}. "
            "Correct them, or set `task`.",
        )
    return request.model_copy(update={"task": earlier.task})


def _with_same_answers(earlier: Earlier, request: JobRequest, plan: Plan) -> JobRequest:
    """Settles what new rows could tip the other way: the link, and which class is the rarer."""
    target = plan.roles.target
    assert target is not None
    may_multiply = target.floor is not None and request.exposure_column is None
    if may_multiply and earlier.task == "regression" and earlier.family in (None, "gaussian"):
        return request.model_copy(update={"link": "identity"})
    is_open = len(target.classes) == 2 and target.positive is None
    if is_open and earlier.positive_class in target.classes:
        return request.model_copy(update={"positive_class": earlier.positive_class})
    return request
