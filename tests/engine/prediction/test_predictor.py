import math

import numpy as np
import pytest

from slopewise.engine.model import Centroid
from slopewise.engine.prediction.predictor import Options, Predictor
from slopewise.engine.terms.expressions import Product
from slopewise.errors import InvalidInputError
from tests.engine.frames import frame_of
from tests.engine.prediction.built import (
    filled,
    frame_of_rows,
    group_of,
    model_of,
    random_model,
    random_rows,
)

TWO = {"task": "classification", "classes": ("no", "yes"), "positive_class": "yes"}
THREE = {"task": "classification", "classes": (1, 2, 3)}
TASKS = {
    "regression": (1, {}),
    "two classes": (1, TWO | {"threshold": 0.3}),
    "softmax": (3, THREE | {"multiclass": "softmax"}),
    "one vs rest": (3, THREE | {"multiclass": "one_vs_rest"}),
    "clustering": (4, {"task": "clustering"}),
}


def predict(model, **columns):
    return Predictor(model).predict(frame_of(columns), Options()).records()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("task", TASKS)
def test_one_row_and_a_batch_agree_to_the_last_bit(task, seed):
    rng = np.random.default_rng(seed)
    outputs, fields = TASKS[task]
    predictor = Predictor(random_model(rng, outputs).model_copy(update=fields))
    rows = random_rows(rng, 150)
    for options in (Options(), Options(explain=True, reasons=4)):
        batch = predictor.predict(frame_of_rows(rows), options).records()
        assert predictor.is_familiar(rows, options)
        assert [predictor.answer([row], options).records()[0] for row in rows] == batch
        assert predictor.answer(rows[:3], options).records() == batch[:3]
        assert predictor.predict(frame_of_rows(rows[:1]), options).records() == batch[:1]


def test_rules_that_are_scored_together_give_the_sum_of_their_groups():
    rng = np.random.default_rng(0)
    model, frame = random_model(rng, 3), frame_of_rows(random_rows(rng, 150))
    assert model.decomposition.subjects
    for groups in (model.groups, model.groups[-2:]):
        expected = model.base + sum(group.contribution(frame) for group in groups)
        scores = model.model_copy(update={"groups": groups}).scores(frame)
        np.testing.assert_allclose(scores, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    "change",
    [{"area": 101.0}, {"area": None}, {"city": "Rome"}, {"city": None}, {"sold": -2e9}],
)
def test_one_row_gets_every_warning_that_a_batch_does(change):
    rng = np.random.default_rng(0)
    predictor = Predictor(random_model(rng, 1))
    row = random_rows(rng, 1)[0] | change
    batch = predictor.predict(frame_of_rows([row]), Options())
    assert batch.warnings
    assert predictor.answer([row], Options()).records() == batch.records()


def test_a_regression_gives_its_raw_score():
    model = model_of(group_of([2], slope="area", center=10), base=[21])
    assert predict(model, area=[100]) == [{"value": 201, "warnings": ()}]


@pytest.mark.parametrize(("positive", "other"), [(True, False), (False, True)])
def test_the_positive_class_wins_from_the_threshold_up(positive, other):
    model = model_of(
        group_of([1], slope="area"), classes=(False, True), positive_class=positive, threshold=0.5
    )
    below, at, above = predict(model, area=[-1e-9, 0, math.log(3)])
    assert (below["value"], at["value"], above["value"]) == (other, positive, positive)
    assert list(above["probabilities"]) == ["false", "true"]
    assert above["probabilities"][str(positive).lower()] == pytest.approx(0.75)


def test_a_clustering_gives_the_number_of_the_nearest_centroid():
    centroids = [Centroid(cluster=k, size=1, center={"area": at}) for k, at in enumerate([0, 10])]
    model = model_of(
        group_of([[0, 10]], slope="area"), base=[0, -50], task="clustering", centroids=centroids
    )
    assert [answer["value"] for answer in predict(model, area=[4.9, 5.1])] == [0, 1]


@pytest.mark.parametrize("task", ["two classes", "softmax", "one vs rest"])
def test_probabilities_sum_to_one_for_absurd_inputs(task):
    outputs, fields = TASKS[task]
    model = model_of(group_of([[1, -1, 0.5][:outputs]], slope="area"), base=[0] * outputs, **fields)
    for answer in predict(model, area=[1e8, -1e8, 1.7e308, -1.7e308]):
        assert sum(answer["probabilities"].values()) == pytest.approx(1)
        assert [warning.code for warning in answer["warnings"]] == ["out_of_range"]


def test_an_overflow_is_refused_with_its_row_and_column():
    square = Product(factors=(filled("area"), filled("area")))
    model = model_of(group_of([1], slope="age"), group_of([0], value=square))
    with pytest.raises(InvalidInputError, match=r"Row 2 .* 'area' \(1e\+200\)"):
        predict(model, age=[1, 1], area=[1, 1e200])
