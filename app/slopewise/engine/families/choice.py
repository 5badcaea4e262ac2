"""Which family a job gets, and how much each class counts in its loss."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from slopewise.engine.data.codes import spelt_codes
from slopewise.engine.data.table import (
    Column,
    Floats,
    Frame,
    Mask,
    Table,
    columns_by_name,
    read_blocks,
)
from slopewise.engine.data.target import Target
from slopewise.engine.families.classification import (
    Binomial,
    Classification,
    Multinomial,
    OneVsRest,
)
from slopewise.engine.families.family import Family
from slopewise.engine.families.regression import Quantile, Regression, regression_family
from slopewise.engine.spec import Costs, FamilyName, Multiclass, Spec
from slopewise.errors import InvalidInputError

MULTICLASS: dict[Multiclass, type[Classification]] = {
    "softmax": Multinomial,
    "one_vs_rest": OneVsRest,
}


def choose_family(spec: Spec, target: Target, totals: Floats) -> Family:
    """`totals` is each class's weight in the training rows."""
    if not target.classes:
        return choose_regression(spec, target)
    if np.count_nonzero(totals) < 2:
        raise InvalidInputError(
            "unusable_target",
            f"The training rows have only one class of {target.column.name!r}. Check the "
            "weights, or hold fewer rows out.",
        )
    if len(totals) > 2:
        return MULTICLASS[spec.multiclass](len(totals))
    rarer = int(totals[1] <= totals[0])
    positive = rarer if target.positive is None else target.positive
    # Until rows have chosen a threshold, it is the one that suits true probabilities.
    asked = spec.threshold
    threshold = asked.break_even if isinstance(asked, Costs) else 0.5 if asked == "f1" else asked
    return Binomial(positive=positive, threshold=threshold)


def choose_regression(spec: Spec, target: Target) -> Regression:
    column, name = target.column, spec.family
    if name == "auto":
        with_exposure: FamilyName = "poisson" if target.is_count else "tweedie"
        name = "gaussian" if spec.exposure_column is None else with_exposure
    family = regression_family(name, spec.power, spec.quantile, target.floor)
    if isinstance(family, Quantile) and column.mean is not None:
        # Only a first guess, which `fitting.bandwidth` narrows to suit the residuals.
        reach = min(column.mean - (column.min or 0), (column.max or 0) - column.mean)
        return replace(family, bandwidth=0.05 * reach or 1)
    return family


def check_rows(family: Family, table: Table, target: str, exposure: str | None) -> None:
    """Refuses the first row that the family's loss is not defined for."""
    if not isinstance(family, Regression):
        return
    columns = columns_by_name(table)
    lowest, needs = family.lowest_target, f"The family {family.name!r} needs"
    if (least := columns[target].min) is not None and least < lowest:
        for row, value in _rows_where(
            table, columns[target], target, lambda frame: frame.values[target] < lowest
        ):
            raise InvalidInputError(
                "unusable_target",
                f"Row {row} has {value} for {target!r}. {needs} every target to be "
                f"{family.domain}. Correct the row, or choose another `family`.",
            )
    if exposure is None or (columns[exposure].min or 0) > 0:
        return

    def is_impossible(frame: Frame) -> Mask:
        """A row that was never at risk and had no outcome says nothing, and is only left out."""
        values = frame.values[exposure]
        impossible: Mask = (values < 0) | ((values == 0) & (frame.values[target] > 0))
        return impossible

    for row, value in _rows_where(table, columns[exposure], target, is_impossible):
        raise InvalidInputError(
            "unusable_exposure",
            f"Row {row} has {value} for the exposure {exposure!r}, which must be above 0 unless "
            "it and the outcome are both 0. Correct the row, or leave it out.",
        )


def _rows_where(
    table: Table, column: Column, target: str, test: Callable[[Frame], Mask]
) -> Iterator[tuple[int, str]]:
    """Yields each such row's number, from 1, and value, if it has a target and is no code."""
    for start, frame in read_blocks(table, [column.name, target]):
        values = frame.values[column.name]
        is_amount = ~frame.is_missing(target) & ~np.isin(values, spelt_codes(column))
        for row in np.flatnonzero(test(frame) & is_amount).tolist():
            yield start + row + 1, f"{values[row]:g}"


def choose_class_weights(spec: Spec, target: Target, totals: Floats) -> Floats | None:
    if spec.class_weight is None:
        return None
    if spec.class_weight == "balanced":
        balanced: Floats = totals.mean() / np.where(totals > 0, totals, totals.mean())
        return balanced
    weights = np.ones(len(totals))
    for label, weight in spec.class_weight.items():
        weights[target.index(label, "class_weight")] = weight
    return weights
