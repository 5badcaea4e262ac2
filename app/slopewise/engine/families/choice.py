"""Which family a job gets, and how much each class counts in its loss."""

import numpy as np

from slopewise.engine.data.table import Floats
from slopewise.engine.data.target import Target
from slopewise.engine.families.classification import (
    Binomial,
    Classification,
    Multinomial,
    OneVsRest,
)
from slopewise.engine.families.family import Family
from slopewise.engine.families.regression import Gaussian
from slopewise.engine.spec import Multiclass, Spec
from slopewise.errors import InvalidInputError

MULTICLASS: dict[Multiclass, type[Classification]] = {
    "softmax": Multinomial,
    "one_vs_rest": OneVsRest,
}


def choose_family(spec: Spec, target: Target, totals: Floats) -> Family:
    """`totals` is each class's weight in the training rows."""
    if not target.classes:
        return Gaussian()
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
    return Binomial(positive=positive, threshold=spec.threshold)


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
