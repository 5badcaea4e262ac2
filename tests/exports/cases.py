"""Models and rows on which every export must agree with the service."""

from datetime import UTC, datetime
from itertools import product

import numpy as np

from slopewise.engine.model import Input
from slopewise.engine.terms.expressions import Bins, Calendar, Clamp, Fill, Function, Levels, Source
from tests.engine.prediction.built import group_of, model_of, random_model, random_rows
from tests.exports.running import schema_of

TASKS = {
    "regression": (1, {}),
    "two classes": (1, {"classes": ("no", "yes"), "positive_class": "yes", "threshold": 0.3}),
    "first is positive": (1, {"classes": (-1.5, 2.5), "positive_class": -1.5, "threshold": 0.5}),
    "booleans": (1, {"classes": (False, True), "positive_class": True, "threshold": 0.5}),
    "softmax": (3, {"classes": (1, 2, 3), "multiclass": "softmax"}),
    "one against the rest": (3, {"classes": ("a", "b", "c"), "multiclass": "one_vs_rest"}),
    "many classes": (130, {"classes": tuple(range(130)), "multiclass": "softmax"}),
    "clusters": (4, {"task": "clustering", "target": None}),
    "one cluster": (1, {"task": "clustering", "target": None}),
}
AWKWARD = [
    "it's",
    'say "when"',
    "back\\slash\\",
    "\\'; DROP TABLE input; --",
    'line\nbreak"""\n  import os',
    "carriage\rreturn */ /*",
    "東京",
    "Zürich",
    "{braces} %s ? :name $1",
]


def every_term(task):
    """Every kind of key and expression, on gaps, unseen levels and values on bin edges."""
    outputs, fields = TASKS[task]
    rng = np.random.default_rng(len(task))
    kind = {"task": "classification"} if "classes" in fields else {}
    model = random_model(rng, outputs).model_copy(update=kind | fields)
    rows = random_rows(rng, 30 if outputs > 100 else 200)
    for index, row in enumerate(rows):
        row["sold"] = datetime.fromtimestamp(row["sold"], UTC).isoformat()
        if index % 9 == 1:
            row["city"] = "Nice"
        if index % 9 == 2:
            row[list(row)[index % len(row)]] = None
    return model, schema_of(model), rows


def one_column(kind, levels=(), **rule):
    """A regression on the column `x`, whose prediction shows how the cell was read."""
    if kind in ("category", "boolean"):
        key = Levels(name="x", levels=levels)
        groups = [group_of(np.arange(key.size), key, fallback=[-1])]
    else:
        value = Fill(of=Source(name="x"), value=-77)
        groups = [group_of([1], value=value, value_name="x", center=1.7e9 * (kind == "datetime"))]
    if kind == "datetime":
        groups.append(group_of(np.arange(25) / 32, Calendar(column="x", part="hour")))
    model = model_of(*groups, inputs=[Input(name="x", type=kind, levels=levels)])
    return model, schema_of(model, x=rule)


def awkward_text():
    keys = [Levels(name=name, levels=AWKWARD) for name in AWKWARD]
    weights = np.random.default_rng(0).normal(size=(len(keys), len(AWKWARD), 3))
    model = model_of(
        *(group_of(table, key) for table, key in zip(weights, keys, strict=True)),
        base=(0, 0, 0),
        classes=AWKWARD[2:5],
        multiclass="softmax",
        target="\n".join(AWKWARD),
        inputs=[Input(name=name, type="category", levels=AWKWARD) for name in AWKWARD],
    )
    rng = np.random.default_rng(1)
    rows = [dict(zip(AWKWARD, rng.permutation(AWKWARD).tolist(), strict=True)) for _ in range(40)]
    return model, schema_of(model), rows


def edges_everywhere():
    """Long and short edges, on a number and on functions of it, and the floats beside them."""
    rng = np.random.default_rng(0)
    points = np.unique([*rng.lognormal(0, 5, 150), *rng.uniform(0, 50, 150).round(2), 1e-12])
    x = Source(name="x")
    log = Function(op="log", of=x)
    keys = [
        Bins(name="x", of=x, edges=points.tolist()),
        Bins(name="log", of=log, edges=np.log(points).tolist()),
        Bins(name="log1p", of=Function(op="log1p", of=x), edges=np.log1p(points).tolist()),
        Bins(name="root", of=Function(op="sqrt", of=Fill(of=log, value=2)), edges=(0, 1, 1.5)),
        Bins(name="clipped", of=Clamp(of=log, min=0, max=1), edges=(-1, 0, 0.5, 1, 2)),
    ]
    groups = [group_of(rng.normal(size=key.size), key) for key in keys]
    model = model_of(*groups, inputs=[Input(name="x", type="number")])
    points = np.r_[points, 1, np.e, -1]
    values = [*points, *np.nextafter(points, -np.inf), *np.nextafter(points, np.inf), 0, -5]
    return model, schema_of(model), [{"x": x} for x in [*map(float, values), None]]


def very_wide():
    """20,000 levels, a cross of eight keys, thousands of terms and a tall expression."""
    rng = np.random.default_rng(0)
    shop = Levels(name="shop", levels=[f"shop {number}" for number in range(20_000)])
    x = tall = Source(name="x")
    for _ in range(15):
        tall = Fill(of=Clamp(of=Function(op="log1p", of=tall), min=-0.5, max=9), value=1)
    halves = [Bins(name="x", of=x, edges=(edge,)) for edge in range(8)]
    groups = [
        group_of(rng.normal(size=shop.size), shop),
        group_of(rng.normal(size=256), *halves, cells=list(product((0, 1), repeat=8))),
        group_of([3], value=tall, value_name="tall"),
        *(group_of([w], slope="x", center=w) for w in rng.normal(size=3_000).tolist()),
    ]
    inputs = [
        Input(name="shop", type="category", levels=shop.levels),
        Input(name="x", type="number"),
    ]
    model = model_of(*groups, inputs=inputs)
    shops = [f"shop {number}" for number in (0, 19_999, 20_000, *rng.integers(20_000, size=20))]
    rows = [{"shop": shop, "x": rng.uniform(-2, 9)} for shop in [*shops, None]]
    return model, schema_of(model), rows
