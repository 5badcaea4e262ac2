import numpy as np
import pytest

from slopewise.engine.inspection.integrity import MAX_DEPTH, check_integrity
from slopewise.engine.model import ExactSpread, Inference, Input, Model, ResidualSpread
from slopewise.engine.spec import Limits, Spec
from slopewise.engine.terms.expressions import Calendar, Clamp, Function, Levels, Source
from slopewise.engine.train import train
from slopewise.errors import InvalidInputError
from slopewise.exports.report import illustrated, to_report
from tests.engine.frames import table_of
from tests.engine.prediction.built import CITY, INPUTS, filled, group_of, model_of, random_model

TWO = {"classes": ("no", "yes"), "positive_class": "yes", "threshold": 0.5}


def nested(depth):
    return filled("area") if depth == 2 else Clamp(of=nested(depth - 1), min=0, max=1)


def city(**changes):
    return model_of(group_of([1, 2, 3], CITY).model_copy(update=changes))


def exact(*factor):
    return ExactSpread(sigma=1, degrees_of_freedom=5, factor=factor)


def learned(**changes):
    plain = {"unit": 1, "power": 0, "factors": [], "shapes": {}, "probabilities": [0.5]}
    return model_of(spread={"kind": "learned", "quantiles": [[0], [0]]} | plain | changes)


WIDE_KEY = Levels(name="city", levels=tuple(map(str, range(999))))
DAMAGED = {
    "`base` has length 2 where 1": model_of(base=[0, 0]),
    "`base` has length 1 where 3": model_of(classes=(1, 2, 3)),
    "`classes` must be given": model_of(task="classification"),
    "`classes` must have no repeats": model_of(**TWO | {"classes": (1, "1")}),
    "`positive_class` must be one of": model_of(**TWO | {"positive_class": "maybe"}),
    "`threshold` must lie between": model_of(**TWO | {"threshold": 2}),
    "`centroids` must be given": model_of(task="clustering", target=None),
    "`inputs` must have no repeats": model_of(inputs=INPUTS * 2),
    "`inputs[0]` needs a `min`": model_of(inputs=[Input(name="x", type="number", typical=1)]),
    "range from -1e+12 to 1e+12": model_of(inputs=[INPUTS[-1].model_copy(update={"max": 1e20})]),
    "reads 'city', which is not": model_of(group_of([1], CITY), inputs=[]),
    "not a number or datetime input": model_of(group_of([1], slope="city")),
    "not a datetime input": model_of(group_of([1], Calendar(column="area", part="month"))),
    "must fill in missing": model_of(group_of([1], value=Source(name="area"))),
    "value` must fill in": model_of(group_of([1], value=Function(op="log", of=filled("area")))),
    "is nested more than": model_of(group_of([1], value=nested(MAX_DEPTH + 1))),
    "needs keys or a value": model_of(group_of([1])),
    "cross too many levels": city(keys=(WIDE_KEY,) * 7),
    "a level that its column does not": city(keys=(Levels(name="city", levels=("a", "b")),)),
    "a code that its key does not have": city(cells=((0,), (1,), (4,))),
    "cells` must be in increasing order": city(cells=((0,), (2,), (1,))),
    "cells` has length 2 where 1": city(cells=((0,), (1,), (2, 0))),
    "weights` has length 2 where 3": city(weights=((1,), (2,))),
    "holds a figure outside the range": city(weights=((1,), (2,), (1e300,))),
    "reference` must hold indices": city(reference=(3,)),
    "must be zero in reference cells": city(reference=(0,)),
    "std_errors` has length 1": city(std_errors=(1,)),
    "shares` must lie between": city(shares=(1, -1, 1)),
    "`spread.factor` has length 2 where 1": model_of(spread=exact([1], [1])),
    "`spread` is only for a regression": model_of(**TWO, spread=exact([1])),
    "`spread.quantiles` has length 1 where 2": learned(quantiles=[[0]]),
    "`spread.power` holds": learned(power=0.5),
    "`spread.factors` reads 'city'": learned(factors=[{"key": CITY, "values": [1] * 5}]),
    "`spread.shapes` must be a small table": learned(shapes={"keys": [WIDE_KEY] * 3}),
    "`power` must be given": model_of(family="tweedie"),
    "`family` is for a regression": model_of(**TWO, family="poisson"),
    "`floor` is only for least squares": model_of(family="poisson", floor=0),
    "`exposure_column` needs a log link": model_of(exposure_column="area"),
    "must end with the logarithm": model_of(family="poisson", exposure_column="area"),
    "rows` has length 1 where 3": city(rows=(1,)),
    "`spread.half_widths` has length 1": model_of(
        spread=ResidualSpread(coverage=(0.5, 0.9), half_widths=(1,))
    ),
    "`inference.degrees_of_freedom`": model_of(
        inference=Inference(intercept_std_error=1, degrees_of_freedom=0)
    ),
}


def test_sound_models_pass():
    check_integrity(random_model(np.random.default_rng(0), 1))
    check_integrity(model_of(group_of([1], value=nested(MAX_DEPTH)), **TWO))


def awkward_table():
    rng = np.random.default_rng(0)
    x, shop = rng.uniform(-1, 9, 300), rng.integers(4, size=300)
    columns = {
        "x": x,
        "gappy": np.where(x > 8, np.nan, rng.normal(1e9, 1, 300)),
        "day": rng.uniform(0, 1e8, 300),
        "shop": [("a", "b", "c", None)[code] for code in shop],
        "open": list(rng.random(300) < 0.5),
        "constant": np.ones(300),
        "empty": [None] * 300,
        "count": rng.integers(4, size=300),
        "y": np.sin(x) * shop + rng.normal(0, 0.1, 300),
    }
    return table_of(columns, day="datetime")


STEPS = [
    {"op": "polynomial", "columns": ["x", "gappy"], "degree": 3},
    {"op": "log", "column": "x", "as": "log_x"},
    {"op": "ratio", "columns": ["log_x", "count"]},
    {"op": "clip", "column": "gappy", "min": 0},
    {"op": "bin", "column": "day", "bins": 3},
    {"op": "curve", "column": "x", "minus": "count", "knots": [0, 3], "by": "open"},
    {"op": "cross", "columns": ["shop", "open", "x"]},
    {"op": "cross", "columns": ["shop", "gappy"], "edges": {"gappy": [1e9]}},
]
SPECS = {
    "steps": {"target": "y", "features": {"steps": STEPS}},
    "unpenalised": {"target": "y", "penalty": {"strength": 0}, "weight_column": "count"},
    "search": {"target": "y", "features": {"search": True}},
    "lasso": {"target": "y", "features": {"columns": ["x"]}, "penalty": {"l1_ratio": 1}},
    "two classes": {"target": "open", "intercept": False, "validation": {"method": "holdout"}},
    "one vs rest": {"target": "shop", "multiclass": "one_vs_rest", "penalty": {"strength": 1}},
    "one cluster": {"task": "clustering", "clusters": {"k": 1}},
    "clusters": {"task": "clustering", "clusters": {"k": 2}},
}


@pytest.mark.parametrize("spec", SPECS)
def test_whatever_training_makes_can_be_imported_and_reported(spec):
    model = train(Spec.model_validate(SPECS[spec]), awkward_table())
    check_integrity(Model.model_validate_json(model.model_dump_json()))
    shown = illustrated(model, None, limit=3, offset=0).items
    assert all(effect.html in to_report(model) for effect in shown if effect.line_count <= 20)


@pytest.mark.parametrize("words", DAMAGED)
def test_damage_is_named(words):
    with pytest.raises(InvalidInputError) as refusal:
        check_integrity(DAMAGED[words])
    assert words in refusal.value.detail


@pytest.mark.parametrize("limit", ["max_width", "max_classes"])
def test_the_limits_on_training_hold_for_an_import(limit):
    model = model_of(group_of(np.eye(3), CITY), base=[0, 0, 0], classes=(1, 2, 3))
    with pytest.raises(InvalidInputError, match=limit):
        check_integrity(model, Limits(**{limit: 2}))
