"""What is to be predicted: the task, the classes and which of them is positive."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slopewise.documents import Finding, normal_text
from slopewise.engine.data.sampling import sample_rows
from slopewise.engine.data.table import (
    BLOCK_ROWS,
    EXACT_INTEGERS,
    Codes,
    Column,
    Frame,
    Table,
    read_blocks,
)
from slopewise.engine.spec import Label, Limits, Spec, invalid_spec
from slopewise.errors import InvalidInputError, did_you_mean
from slopewise.wording import listed

# A number per row for regression; otherwise each row's index into the sorted classes.
Targets = NDArray[Any]

_YES_AND_NO = ({"1", "0"}, {"1", "-1"}, {"true", "false"}, {"yes", "no"}, {"y", "n"}, {"t", "f"})
_YES = {"1", "true", "yes", "y", "t"}
_FLAGS = ((0, 1), (-1, 1))
_FEW_VALUES = 10
_EXTREME = 1e100
_SMALL_COUNT, _SMALL_SHARE = 3, 0.05


@dataclass(frozen=True)
class Target:
    column: Column
    classes: tuple[Label, ...] = ()
    """Sorted. Empty for regression."""
    positive: int | None = None
    """The positive class's index, if the spec or the labels settle it without counting rows."""
    floor: float | None = None
    """What least squares is held at, should it go lower: 0 for a quantity that never does."""
    is_count: bool = False
    """Whether it counts events. This is only asked where there is an exposure or a family."""

    def read(self, frame: Frame) -> Targets:
        """Returns numbers, or class indices. Every row of the frame must have a target value."""
        values = frame.values[self.column.name]
        if not self.classes:
            return values
        if self.column.is_discrete:
            known = {label_text(label): index for index, label in enumerate(self.classes)}
            labels = frame.levels[self.column.name]
            indices: Codes = np.array([known.get(label, -1) for label in labels], np.intp).take(
                values
            )
            if (indices < 0).any():
                raise self._unknown(labels[values[indices.argmin()]])
            return indices
        classes = np.array(self.classes, np.float64)
        indices = classes.searchsorted(values).clip(max=len(classes) - 1)
        if (unknown := classes[indices] != values).any():
            raise self._unknown(label_text(float(values[unknown.argmax()])))
        return indices

    def index(self, label: Label, field: str) -> int:
        """Finds a label from the spec among the classes, however it is typed."""
        texts = [label_text(known) for known in self.classes]
        text = normal_text(label_text(label))
        for spelling in (text, text.removesuffix(".0")):
            if spelling in texts:
                return texts.index(spelling)
        if self.column.type == "boolean" and text.lower() in texts:
            return texts.index(text.lower())
        raise InvalidInputError(
            "unknown_class",
            f"`{field}` names {text!r}, which is not a class of {self.column.name!r}. "
            f"Its classes are {listed(texts)}.{did_you_mean(text, texts)}",
        )

    def _unknown(self, label: str) -> InvalidInputError:
        texts = [label_text(known) for known in self.classes]
        return InvalidInputError(
            "unknown_class",
            f"The validation rows have {label!r} in {self.column.name!r}, but the training classes "
            f"are {listed(texts)}. Spell the labels alike in both.{did_you_mean(label, texts)}",
        )


def choose_target(spec: Spec, column: Column, table: Table, limits: Limits) -> Target:
    _check_usable(spec, column, table.rows)
    is_number = column.type == "number"
    field = _regression_field(spec)
    if field and (spec.task == "classification" or not is_number):
        raise invalid_spec(
            f"`{field}` applies to regression, but {column.name!r} is predicted as a class. "
            "Remove it, or predict a number.",
        )
    if spec.task == "regression" or field or (spec.task == "auto" and _is_quantity(column, table)):
        _refuse_class_options(spec, column)
        may_hold = spec.family == "auto" and not is_textbook(spec) and (column.min or 0) >= 0
        is_count = bool(field) and _is_count(column, table)
        return Target(column, floor=0 if may_hold else None, is_count=is_count)
    if column.distinct > limits.max_classes:
        raise _unusable(
            column,
            f"has {column.distinct:,} classes, over the limit of {limits.max_classes:,} "
            "(SLOPEWISE_MAX_CLASSES). Merge some, or predict it as a number.",
        )
    target = Target(column, _classes(column, table))
    if isinstance(spec.class_weight, dict):
        for label in spec.class_weight:
            target.index(label, "class_weight")
    return Target(column, target.classes, _positive(spec, target))


def is_textbook(spec: Spec) -> bool:
    """Whether the spec fixes the strength or the solver, and so asks for that fit and no other."""
    return spec.fixes_strength or spec.solver.as_run().method != "auto"


def _regression_field(spec: Spec) -> str | None:
    """Returns a field of the spec that only a regression has."""
    return "family" if spec.family != "auto" else spec.exposure_column and "exposure_column"


def _is_count(column: Column, table: Table) -> bool:
    """Counts that are often 0 are often 1, 2 or 3 too. Amounts in whole units jump from 0."""
    if not column.whole or (column.min or 0) > 0 or (column.max or 0) <= _FEW_VALUES:
        return column.whole
    values = sample_rows(table, [column.name], BLOCK_ROWS, seed=0).values[column.name]
    zeros, positive = (values == 0).sum(), values[values > 0]
    small = (positive <= _SMALL_COUNT).sum()
    return bool(small >= _SMALL_SHARE * min(zeros, len(positive)) or zeros < _FEW_VALUES)


def _is_quantity(column: Column, table: Table) -> bool:
    """Whether it is to be regressed. Two values are labels if one repeats, or if they are flags."""
    two_rows = table.rows - column.missing == 2 and (column.min, column.max) not in _FLAGS
    return column.type == "number" and (column.distinct > 2 or two_rows)


def target_findings(spec: Spec, target: Target, rows: int) -> list[Finding]:
    column, findings = target.column, []
    if column.missing:
        message = (
            f"{column.missing:,} of {rows:,} rows have no value for {column.name!r} and were left "
            "out. Fill them in to train on them."
        )
        findings.append(Finding(code="missing_target", message=message, columns=(column.name,)))
    few = column.whole and column.distinct <= min(_FEW_VALUES, (rows - column.missing) / 2)
    if spec.task == "auto" and not (target.classes or _regression_field(spec)) and few:
        message = (
            f"{column.name!r} holds only {column.distinct} different whole numbers and was "
            'predicted as a quantity. If they are labels, set `task` to "classification".'
        )
        findings.append(Finding(code="task_assumed", message=message, columns=(column.name,)))
    return findings


def _check_usable(spec: Spec, column: Column, rows: int) -> None:
    present = rows - column.missing
    if not present:
        raise _unusable(column, "is empty. Choose a column that has values.")
    if column.distinct < 2:
        raise _unusable(column, "has only one value. Training needs at least two different ones.")
    if column.type == "datetime":
        raise _unusable(column, "is a datetime. Predict a number instead, such as a duration.")
    if spec.task == "regression" and column.is_discrete:
        raise _unusable(
            column, f"is a {column.type}, and regression needs numbers. Use classification."
        )
    as_classes = column.is_discrete or spec.task == "classification"
    if as_classes and present > 2 and _is_unique(column, rows):
        remedy = "Choose another target" if column.is_discrete else "Predict it by regression"
        raise _unusable(column, f"is unique in every row, so no class can be learned. {remedy}.")
    size = max(abs(column.min or 0), abs(column.max or 0))
    if not (column.is_discrete or 1 / _EXTREME < size < _EXTREME):
        raise _unusable(column, f"is of size {size:g}, too extreme to square. Change its units.")


def _is_unique(column: Column, rows: int) -> bool:
    # Large counts of distinct values are estimates.
    slack = 0.97 if column.distinct > 1_000 else 1
    return column.distinct >= slack * (rows - column.missing)


def _refuse_class_options(spec: Spec, column: Column) -> None:
    for field in ("positive_class", "class_weight"):
        if getattr(spec, field) is not None:
            raise invalid_spec(
                f"`{field}` applies to classification, but {column.name!r} is predicted as a "
                'number. Remove it, or set `task` to "classification".',
            )


def _classes(column: Column, table: Table) -> tuple[Label, ...]:
    if column.type == "boolean":
        return False, True
    if column.type == "category":
        return table.levels(column.name)
    values = np.array([column.min, column.max], np.float64)
    if column.distinct > 2:
        for _, block in read_blocks(table, [column.name]):
            values = np.union1d(values, block.values[column.name])
    present = values[~np.isnan(values)].tolist()
    return tuple(int(x) if x.is_integer() and abs(x) < EXACT_INTEGERS else x for x in present)


def _positive(spec: Spec, target: Target) -> int | None:
    if len(target.classes) > 2:
        if spec.positive_class is None:
            return None
        raise invalid_spec(
            f"`positive_class` applies to two classes, but {target.column.name!r} has "
            f"{len(target.classes)}. Remove it.",
        )
    if spec.positive_class is not None:
        return target.index(spec.positive_class, "positive_class")
    labels = [label_text(label).casefold() for label in target.classes]
    return int(labels[1] in _YES) if set(labels) in _YES_AND_NO else None


def _unusable(column: Column, problem: str) -> InvalidInputError:
    return InvalidInputError("unusable_target", f"The target {column.name!r} {problem}")


def label_text(label: Label) -> str:
    """Returns a class label as it is spelt in a JSON key or a category: `true`, `1`, `yes`."""
    if isinstance(label, bool):
        return "true" if label else "false"
    return label if isinstance(label, str) else repr(label).removesuffix(".0")
