"""Checks a spec against a table's profile, before any work is queued or memory is taken."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from slopewise.documents import Finding
from slopewise.engine.data.codes import spelt_codes
from slopewise.engine.data.roles import Roles, event_time, is_identifier, repeating_key
from slopewise.engine.data.table import Column, Table, columns_by_name
from slopewise.engine.data.target import Target, choose_target, target_findings
from slopewise.engine.data.text import typical_bytes
from slopewise.engine.families.choice import check_rows, choose_regression
from slopewise.engine.solvers.catalog import SOLVERS
from slopewise.engine.spec import DEFAULT_LIMITS, Limits, Spec, Task, invalid_spec
from slopewise.engine.steps import operands
from slopewise.engine.terms.drafts import draft_terms
from slopewise.engine.terms.groups import TrainingGroup
from slopewise.engine.terms.monotone import constrain
from slopewise.engine.terms.survey import ProfileFacts
from slopewise.engine.text_steps import text_columns, with_words
from slopewise.errors import InvalidInputError, did_you_mean
from slopewise.wording import counted, listed

_DEFAULTS = Spec(task="clustering")  # The one task that needs no other field.
# What a text's entries take, with those that spell its words.
_NUMBERS_PER_BYTE = 2


@dataclass(frozen=True)
class Plan:
    task: Task
    roles: Roles
    row_size: int
    """How many numbers one row of the design matrix takes."""
    estimated_bytes: int
    findings: tuple[Finding, ...]


def plan_training(spec: Spec, table: Table, limits: Limits = DEFAULT_LIMITS) -> Plan:
    columns = columns_by_name(table)
    target = _target(spec, table, columns, limits)
    _check_helper_columns(spec, columns)
    _check_family(spec, target, table, columns)
    spec = with_words(spec, table)
    texts = text_columns(spec, columns)
    features, findings = _features(spec, columns, table.rows, texts)
    read = {name for step in spec.features.steps for name in operands(step)}
    if spec.target in read:
        raise invalid_spec(
            f"A step reads the target {spec.target!r}, which prediction will not have."
        )
    inputs = (*features, *(c for c in table.columns if c.name in read and c not in features))
    if not inputs and (target is None or not spec.intercept or spec.features.columns != ()):
        raise invalid_spec(
            "No column is left to learn from. Name some in `features.columns`."
            + "".join(f" {finding.message}" for finding in findings[:1])
        )
    order_by, group_by = _order_and_group(spec, table, inputs) if target else (None, None)
    drafts, _ = draft_terms(features, spec.features.steps, ProfileFacts(table), limits)
    _check_monotone(spec, target, columns, inputs)
    drafts = constrain(drafts, spec.features.monotone, ProfileFacts(table))
    _check_solver(spec, target, drafts, table.rows, limits)
    row_size = sum(1 if draft.is_number else 2 for draft in drafts) + 4
    row_size += sum(_NUMBERS_PER_BYTE * typical_bytes(table, name) for name in texts)
    return Plan(
        task="clustering" if not target else "classification" if target.classes else "regression",
        roles=Roles(
            features,
            inputs,
            target,
            spec.weight_column,
            order_by,
            group_by,
            spec.exposure_column,
            texts=texts,
        ),
        row_size=row_size,
        estimated_bytes=8 * (row_size + most_rules(spec, table.rows)) * table.rows,
        findings=(
            *(target_findings(spec, target, table.rows) if target else ()),
            *findings,
            *_unused_settings(spec, target),
        ),
    )


def most_rules(spec: Spec, rows: int) -> int:
    """Returns how many rules a search may add. Each is a full column, so many rows get fewer."""
    affordable = min(max(400_000_000 // max(rows, 1), 300), 1_000)
    return min(affordable, spec.features.search_width) if spec.features.search else 0


def _target(
    spec: Spec, table: Table, columns: Mapping[str, Column], limits: Limits
) -> Target | None:
    if spec.task == "clustering":
        if spec.target is not None:
            raise invalid_spec(
                "Clustering has no target. Remove `target`, and exclude that column."
            )
        if spec.features.search:
            raise invalid_spec("`features.search` needs a target, and clustering has none.")
        return None
    if spec.target is None:
        raise invalid_spec('Name the column to predict in `target`, or set `task` to "clustering".')
    return choose_target(spec, _column(columns, spec.target, "target"), table, limits)


def _check_family(
    spec: Spec, target: Target | None, table: Table, columns: Mapping[str, Column]
) -> None:
    exposure = spec.exposure_column
    if target is None and (spec.family != "auto" or exposure is not None):
        raise invalid_spec("`family` and `exposure_column` need a target, and clustering has none.")
    if target is None or target.classes:
        return
    family = choose_regression(spec, target)
    if exposure is not None:
        if (
            _column(columns, exposure, "exposure_column").type != "number"
            or exposure == spec.target
        ):
            raise invalid_spec(
                f"`exposure_column` {exposure!r} must be a number, and not the target."
            )
        if family.link != "log":
            raise invalid_spec(
                f"An exposure needs a log link, which the family {family.name!r} does not have. "
                "Remove `family`, or use the column as an input."
            )
    check_rows(family, table, target.column.name, exposure)


def _check_helper_columns(spec: Spec, columns: Mapping[str, Column]) -> None:
    """Checks the columns that weigh, order and group the rows."""
    if spec.weight_column is not None:
        weights = _column(columns, spec.weight_column, "weight_column")
        is_negative = (weights.min or 0) < 0 and weights.min not in spelt_codes(weights)
        usable = weights.type == "number" and not is_negative and (weights.max or 0) > 0
        if not usable or weights.name == spec.target:
            raise invalid_spec(
                f"`weight_column` {weights.name!r} must hold numbers, none negative and not all "
                "zero, and must not be the target."
            )
    validation = spec.validation
    if validation.order_by is not None:
        order = _column(columns, validation.order_by, "validation.order_by")
        if validation.method == "cv" or order.is_discrete or order.distinct < 2:
            raise invalid_spec(
                '`validation.order_by` needs a method other than "cv", and a number or datetime '
                f"column that varies; {order.name!r} is a {order.type} with "
                f"{counted(order.distinct, 'value')}."
            )
    if validation.group_by is not None:
        group = _column(columns, validation.group_by, "validation.group_by")
        if group.distinct < 2 or group.name == spec.target:
            raise invalid_spec(
                f"`validation.group_by` {group.name!r} must vary, and not be the target."
            )
        if validation.method == "holdout" and validation.order_by is not None:
            raise invalid_spec('To use both `order_by` and `group_by`, use the method "forward".')
    if (validation.method == "dataset") != (validation.dataset_id is not None):
        raise invalid_spec('`validation.dataset_id` and the method "dataset" each need the other.')


def _order_and_group(
    spec: Spec, table: Table, inputs: Sequence[Column]
) -> tuple[str | None, str | None]:
    """Returns the columns that validation orders and groups the rows by."""
    asked, order_by = spec.validation, spec.validation.order_by
    if order_by is None and asked.method not in ("cv", "holdout"):
        order_by = event_time(inputs, table)
    is_forward = asked.method == "forward" or (asked.method == "auto" and asked.horizon)
    if order_by is None and is_forward:
        dates = [c.name for c in inputs if c.type == "datetime" and c.distinct > 1]
        if not (order_by := event_time(table.columns, table) or next(iter(dates), None)):
            asker = 'The method "forward"' if asked.horizon is None else "`validation.horizon`"
            raise invalid_spec(f"{asker} needs a datetime or a number in `validation.order_by`.")
    # Later rows already mix known and new entities as the next ones will.
    if order_by is not None or asked.group_by is not None or not asked.infer_groups:
        return order_by, asked.group_by
    used = {spec.target, spec.weight_column, *(column.name for column in inputs)}
    return None, repeating_key((c for c in table.columns if c.name not in used), table.rows)


def _features(
    spec: Spec, columns: Mapping[str, Column], rows: int, texts: frozenset[str]
) -> tuple[tuple[Column, ...], list[Finding]]:
    excluded = {_column(columns, name, "features.exclude").name for name in spec.features.exclude}
    excluded |= texts
    if spec.features.columns is not None:
        if spec.target in spec.features.columns:
            raise invalid_spec(
                f"`features.columns` includes the target {spec.target!r}. Remove it."
            )
        names = [name for name in dict.fromkeys(spec.features.columns) if name not in excluded]
        return tuple(_column(columns, name, "features.columns") for name in names), []
    excluded |= {spec.exposure_column} if spec.exposure_column else set()
    excluded |= {
        name
        for name in (spec.target, spec.weight_column, spec.validation.group_by)
        if name is not None
    }
    offered = [
        column
        for column in columns.values()
        if column.name not in excluded and (spec.task != "clustering" or column.type == "number")
    ]
    keys = [column.name for column in offered if is_identifier(column, rows)]
    findings = [
        Finding(
            code="identifier",
            message=f"{name!r} seldom or never repeats, like an identifier, so it was left out. "
            "To use it anyway, list it in `features.columns`.",
            columns=(name,),
        )
        for name in keys
    ]
    return tuple(column for column in offered if column.name not in keys), findings


def _check_monotone(
    spec: Spec, target: Target | None, columns: Mapping[str, Column], inputs: Sequence[Column]
) -> None:
    for name in spec.features.monotone:
        column = _column(columns, name, "features.monotone")
        if target is None or len(target.classes) > 2:
            raise invalid_spec("`features.monotone` needs a number or two classes to predict.")
        if name == spec.exposure_column:
            raise invalid_spec(f"`features.monotone` cannot take the exposure {name!r}. Remove it.")
        if column not in inputs:
            raise invalid_spec(f"`features.monotone` names {name!r}, which is not an input.")
        if column.type not in ("number", "boolean"):
            raise invalid_spec(
                f"`features.monotone` takes numbers and booleans, and {name!r} is a {column.type}."
            )


def _check_solver(
    spec: Spec, target: Target | None, drafts: list[TrainingGroup], rows: int, limits: Limits
) -> None:
    solver, algorithm = spec.solver, SOLVERS[spec.solver.method]
    if (solver.max_iterations or 0) > limits.max_iterations:
        raise invalid_spec(
            f"`solver.max_iterations` is over the limit of {limits.max_iterations:,} "
            "(SLOPEWISE_MAX_ITERATIONS)."
        )
    if target is None:
        return
    if algorithm.is_stochastic:
        has_l1 = spec.penalty.l1_ratio > 0 and spec.penalty.strength != 0
        if has_l1 or spec.features.monotone:
            raise invalid_spec(
                f"{solver.method!r} cannot hold weights at exactly zero, as "
                f"{'L1' if has_l1 else '`features.monotone`'} needs. "
                "Use the solver 'auto', 'gd' or 'momentum'."
            )
        check_executor(spec, spec.executor)
    outputs = len(target.classes) if len(target.classes) > 2 else 1
    parameters = outputs * sum(draft.most_terms(rows) for draft in drafts)
    if parameters > 20 * limits.max_width:
        raise InvalidInputError(
            "too_wide",
            f"{outputs:,} classes would need {parameters:,} weights in all, over the limit of "
            f"{20 * limits.max_width:,} (20 × SLOPEWISE_MAX_WIDTH). Use fewer terms or classes.",
        )
    if (most := algorithm.most_coefficients) and parameters > most:
        raise invalid_spec(
            f"{solver.method!r} handles up to {most:,} weights, and this model has up to "
            f"{parameters:,}. Use the solver 'auto' or 'lbfgs'."
        )


def _unused_settings(spec: Spec, target: Target | None) -> list[Finding]:
    solver, messages = spec.solver, []
    if solver.learning_rate != "auto" and solver.method in ("lbfgs", "newton"):
        messages.append(
            f"{solver.method!r} picks its own steps, so `solver.learning_rate` had no effect. "
            "Remove it, or use the solver 'gd'."
        )
    if spec.threshold != _DEFAULTS.threshold and not (target and len(target.classes) == 2):
        messages.append("`threshold` applies to two classes, so it had no effect. Remove it.")
    name = choose_regression(spec, target).name if target and not target.classes else None
    for field, family in {"power": "tweedie", "quantile": "quantile"}.items():
        if getattr(spec, field) != getattr(_DEFAULTS, field) and name != family:
            messages.append(f'`{field}` had no effect. Remove it, or set `family` to "{family}".')
    if spec.validation.horizon and not (target and spec.validation.method in ("auto", "forward")):
        messages.append('`validation.horizon` had no effect. It applies to the method "forward".')
    if spec.clusters != _DEFAULTS.clusters and target:
        messages.append('`clusters` had no effect. Remove it, or set `task` to "clustering".')
    return [Finding(code="unused_setting", message=message) for message in messages]


def check_executor(spec: Spec, executor: str) -> None:
    if SOLVERS[spec.solver.method].is_stochastic and executor in ("stream", "dask"):
        raise invalid_spec(
            f"{spec.solver.method!r} draws random batches, so it needs every row in memory and "
            f"cannot run on the executor {executor!r}. Use the solver 'auto', 'lbfgs' or 'gd'."
        )


def _column(columns: Mapping[str, Column], name: str, field: str) -> Column:
    if name not in columns:
        hint = did_you_mean(name, columns) or f" The columns are {listed(columns, 20)}."
        raise InvalidInputError(
            "unknown_column", f"`{field}` names {name!r}, which is not a column.{hint}"
        )
    return columns[name]
