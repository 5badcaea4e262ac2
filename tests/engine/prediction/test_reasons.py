import numpy as np
import pytest

from slopewise.engine.prediction.predictor import Options, Predictor
from tests.engine.prediction.built import (
    CITY,
    frame_of_rows,
    group_of,
    model_of,
    random_model,
    random_rows,
)


def test_a_cross_is_shared_and_the_largest_come_first():
    groups = group_of([1], slope="area"), group_of([1, -2, 3], CITY, slope="age")
    frame = frame_of_rows([{"area": 4, "age": 10, "city": "New York"}])
    answers = Predictor(model_of(*groups)).predict(frame, Options(reasons=2))
    assert answers.records()[0]["reasons"] == [
        {"column": "age", "value": 10, "contribution": -10},
        {"column": "city", "value": "New York", "contribution": -10},
    ]
    names, [code] = answers.columns(as_text=True)["reason_2"]
    assert names[code] == "city"


def test_a_direction_leaves_a_row_with_only_the_reasons_that_it_has():
    groups = group_of([1], slope="area"), group_of([-2], slope="age")
    frame = frame_of_rows([{"area": 4, "age": 10}, {"area": 4, "age": -10}, {"area": 0, "age": 1}])
    predictor = Predictor(model_of(*groups))

    def reasons(direction):
        return predictor.predict(frame, Options(reasons=2, reasons_direction=direction)).reasons

    def named(direction):
        return [[reason["column"] for reason in row] for row in reasons(direction).records()]

    assert named("up") == [["area"], ["age", "area"], []]
    assert named("down") == [["age"], [], ["age"]]
    names, codes = (columns := reasons("up").columns())["reason_2"]
    assert [names[code] for code in codes] == [None, "area", None]
    np.testing.assert_array_equal(columns["reason_2_contribution"], [np.nan, 4, np.nan])


@pytest.mark.parametrize("outputs", [1, 3])
def test_all_the_reasons_add_up_to_the_winning_score_less_the_base(outputs):
    random = np.random.default_rng(0)
    model, rows = random_model(random, outputs), random_rows(random, 50)
    frame = frame_of_rows(rows)
    answers, scores = (
        Predictor(model).predict(frame, Options(True, reasons=99)),
        model.scores(frame),
    )
    for row, own, reasons in zip(rows, scores, answers.reasons.records(), strict=True):
        total = sum(reason["contribution"] for reason in reasons)
        assert total == pytest.approx(own.max() - answers.explanation.base[own.argmax()])
        values = {reason["column"]: reason["value"] for reason in reasons}
        assert values == row | {"sold": str(np.datetime64(int(row["sold"] // 1), "s"))}
