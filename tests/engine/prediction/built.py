"""Models written out by hand or drawn at random, so that their right answers are known."""

from itertools import product

import numpy as np

from slopewise.engine.data.table import Frame
from slopewise.engine.families.metrics import Metrics
from slopewise.engine.model import Fit, Input, Model, Scorecard
from slopewise.engine.prediction.predictor import Options, Predictor
from slopewise.engine.terms.expressions import (
    CALENDAR_LABELS,
    Bins,
    Calendar,
    Clamp,
    Difference,
    Fill,
    Function,
    Indicator,
    Levels,
    Product,
    Ramp,
    Ratio,
    Source,
    is_missing,
)
from slopewise.engine.terms.groups import Group
from tests.engine.frames import frame_of

CITY = Levels(name="city", levels=("Lyon", "New York", "Paris"))
SIZE = Levels(name="size", levels=("L", "S"))
INPUTS = (
    Input(name="area", type="number", min=-100, max=100, typical=50),
    Input(name="age", type="number", min=-100, max=100, typical=30, had_missing=True),
    Input(name="city", type="category", levels=CITY.levels, typical="Paris"),
    Input(name="size", type="category", levels=SIZE.levels, typical="S", had_missing=True),
    Input(name="sold", type="datetime", min=-1e9, max=1e9, typical=0),
)
_FIT = Fit(
    solver="newton",
    executor="memory",
    iterations=1,
    cost=0,
    converged=True,
    stopped="exact",
    seconds=0,
    rows=100,
)


def model_of(*groups, base=(0,), **fields):
    """A regression on the INPUTS that the groups read, unless `fields` says otherwise."""
    read = {name for group in groups for name in group.columns}
    defaults = {
        "task": "classification" if "classes" in fields else "regression",
        "target": "y",
        "inputs": [column for column in INPUTS if column.name in read],
        "fit": _FIT,
        "metrics": Scorecard(train=Metrics()),
    }
    return Model(base=base, groups=groups, **defaults | fields)


def explain(model, frame):
    return Predictor(model).predict(frame, Options(explain=True)).explanation


def filled(name, value=0):
    return Fill(of=Source(name=name), value=value)


def group_of(weights, *keys, slope=None, **fields):
    """The weights go to the first cells, which are equally common. `slope` names a column."""
    weights = np.array(weights, float).reshape(len(weights), -1)
    cells = list(product(*(range(key.size) for key in keys)))[: len(weights)]
    average = weights.mean(axis=0).tolist()
    defaults = {
        "cells": cells,
        "fallback": average,
        "mean": [0] * len(average) if slope else average,
        "shares": [1 / len(cells)] * len(cells),
    }
    if slope:
        defaults |= {"value": filled(slope), "value_name": slope}
    return Group(keys=keys, weights=weights.tolist(), **defaults | fields)


def random_model(rng, outputs):
    """Every kind of key and expression, with some cells left out."""
    area, age, sold = Source(name="area"), Source(name="age"), Source(name="sold")
    bins = Bins(name="age", of=age, edges=(-20, 0, 0.1, 30))
    logs = Bins(name="log", of=Function(op="log", of=area), edges=(0, float(np.log(7))))
    parts = [Calendar(column="sold", part=part) for part in CALENDAR_LABELS]
    values = [
        area,
        Clamp(of=age, min=-10, max=40),
        Product(factors=(area, area, age)),
        Ratio(numerator=area, denominator=age),
        Function(op="days", of=sold),
        *(Function(op=op, of=age) for op in ("log", "log1p", "sqrt")),
    ]
    terms = [((), value) for value in values] + [((CITY,), area), ((bins, SIZE), age)]
    terms += [(keys, None) for keys in [(CITY,), (SIZE,), (bins,), (logs,), (bins, CITY, SIZE)]]
    merged = Levels(name="city", levels=CITY.levels, merged=(0, 1, 0))
    terms += [((merged,), None), ((merged, bins), area)]
    terms += [((part,), None) for part in parts]
    groups = [_random_group(rng, keys, value, outputs) for keys, value in terms]
    for rule in _rules():
        group = group_of(rng.normal(size=(1, outputs)), value=rule, value_name="rule", center=0.25)
        groups.append(group)
    return model_of(*groups, base=rng.normal(size=outputs).tolist())


def _rules():
    area, age = filled("area"), filled("age")
    city = Indicator(key=Levels(name="city", levels=CITY.levels[:2]), codes=(0, 1), negated=True)
    size = Indicator(key=Levels(name="size", levels=("S",)), codes=(0, 1))
    weekend = Indicator(key=Calendar(column="sold", part="weekday"), codes=(5, 6))
    gap = Ramp(of=Difference(left=area, right=age), start=30, end=-20)
    young = Indicator(key=Bins(name="age", of=age, edges=(0, 30)), codes=(1,))
    ratio = Ratio(numerator=area, denominator=age)
    low = Indicator(key=Bins(name="area/age", of=ratio, edges=(0.1,)), codes=(0,))
    return [
        young,
        Product(factors=(low, size)),
        Ramp(of=age, start=-20, end=0.1),
        Product(factors=(gap, city, is_missing(Source(name="age"), negated=True))),
        Product(factors=(size, weekend)),
    ]


def _random_group(rng, keys, value, outputs):
    every = list(product(*(range(key.size) for key in keys)))
    cells = every[:1] + [cell for cell in every[1:] if rng.random() < 0.8]
    fields = {"cells": cells, "mean": rng.normal(size=outputs).tolist()}
    if value is not None:
        fields |= {"value": Fill(of=value, value=1.5), "value_name": "x", "center": rng.normal()}
    scale = 1 if value is None else 1e-5
    return group_of(scale * rng.normal(size=(len(cells), outputs)), *keys, **fields)


def random_rows(rng, count):
    """Rows within what INPUTS saw, often on an edge or outside a function's domain."""

    def number(*special):
        return float(rng.choice(special) if rng.random() < 0.5 else rng.uniform(-100, 100))

    return [
        {
            "area": number(0, 1, 7, -1),
            "age": number(-20, 0, -0.0, 0.1, 30, -1) if rng.random() < 0.9 else None,
            "city": CITY.levels[rng.integers(3)],
            "size": ("L", "S", None)[rng.integers(3)],
            "sold": rng.uniform(-1e9, 3e9),
        }
        for _ in range(count)
    ]


def frame_of_rows(rows):
    frame = frame_of({name: [row[name] for row in rows] for name in rows[0]})
    # A category with nothing but gaps looks like a number.
    blank = [name for name in ("city", "size") if name in frame.values.keys() - frame.levels.keys()]
    values = {**frame.values, **{name: np.full(len(rows), -1) for name in blank}}
    return Frame(frame.rows, values, {**frame.levels, **dict.fromkeys(blank, ())})
