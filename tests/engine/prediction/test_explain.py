import numpy as np
import pytest

from slopewise.engine.model import Input
from slopewise.engine.steps import Cross, Transform
from slopewise.engine.terms.expressions import Bins, Levels, Source
from slopewise.engine.terms.names import effect_names
from tests.engine.frames import frame_of
from tests.engine.prediction.built import (
    CITY,
    INPUTS,
    SIZE,
    explain,
    frame_of_rows,
    group_of,
    model_of,
    random_model,
    random_rows,
)


def test_groups_of_one_column_share_a_contribution_centred_on_training():
    bins = Bins(name="area", of=Source(name="area"), edges=(50,))
    model = model_of(
        group_of([2], slope="area", center=40),
        group_of([0, 10], bins),
        group_of([1, 2, 6], CITY),
        base=[100],
    )
    records = explain(model, frame_of({"area": [60, 40], "city": ["Paris", "Oslo"]})).records()
    assert records == [
        {"base": 108, "contributions": {"area": 45, "city": 3}},
        {"base": 108, "contributions": {"area": -5, "city": 0}},
    ]


def test_with_many_classes_each_class_sums_to_its_own_score():
    rng = np.random.default_rng(0)
    model = random_model(rng, 3).model_copy(update={"classes": (1.5, 2.0, 3)})
    frame = frame_of_rows(random_rows(rng, 20))
    for record, scores in zip(explain(model, frame).records(), model.scores(frame), strict=True):
        totals = {
            label: base + sum(record["contributions"][label].values())
            for label, base in record["base"].items()
        }
        assert totals == pytest.approx(dict(zip(["1.5", "2", "3"], scores, strict=True)))


def test_a_cross_keeps_the_order_in_which_it_was_written():
    steps = [Transform(op="log", column="area", name="big"), Cross(columns=("size", "big"))]
    model = model_of(group_of([1, 2], SIZE, slope="area"), steps=steps)
    assert list(effect_names(model.decomposition, steps)) == ["size × area"]


def test_a_cross_and_a_column_that_read_alike_stay_apart():
    twin = Levels(name="city × size", levels=("a",))
    inputs = [*INPUTS, Input(name=twin.name, type="category", levels=twin.levels)]
    model = model_of(group_of([1, 2], CITY, SIZE), group_of([1, 2], twin), inputs=inputs)
    assert list(effect_names(model.decomposition, ())) == ["city × size (2)", "city × size"]
