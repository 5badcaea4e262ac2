import pytest

from slopewise.engine.model import Input
from slopewise.engine.prediction.predictor import Options, Predictor
from slopewise.errors import InvalidInputError
from tests.engine.prediction.built import CITY, INPUTS, frame_of_rows, group_of, model_of

ORDINARY = {"area": 1, "age": 1, "city": "Paris", "size": "S", "sold": 0}
PREDICTOR = Predictor(
    model_of(
        group_of([1, 2, 6], CITY), inputs=[*INPUTS, Input(name="empty", type="number", used=False)]
    )
)


def answer(gaps=(), options=None, **change):
    """For a changed row that follows an ordinary one."""
    frame = frame_of_rows([ORDINARY, ORDINARY | change])
    first, second = PREDICTOR.predict(frame, options or Options(), gaps).records()
    assert not first["warnings"]
    return second


@pytest.mark.parametrize(
    "change",
    [{"area": 100}, {"area": -100}, {"area": 1.5}, {"age": None}, {"size": None}, {"sold": 4e9}],
)
def test_what_training_would_have_taken_raises_no_alarm(change):
    assert not answer(**change)["warnings"]


@pytest.mark.parametrize(
    ("column", "value", "code", "words"),
    [
        ("area", 100.5, "out_of_range", "100.5, above the highest value in training, 100."),
        ("area", -1e9, "out_of_range", "below the lowest value in training, -100."),
        ("sold", -86_400 * 20_000, "out_of_range", "is 1915-03-31, below"),
        ("area", None, "missing_value", "never was in the rows that were fitted"),
        ("city", None, "missing_value", "never was in the rows that were fitted"),
        ("city", "Oslo", "unseen_category", "'Oslo', which training never saw"),
        ("city", "new_york", "unseen_category", "Did you mean 'New York'?"),
        ("city", "Pariss", "unseen_category", "Did you mean 'Paris'?"),
        ("city", "x" * 10_000, "unseen_category", "x…'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_warning_names_the_value_and_what_training_saw(column, value, code, words):
    (warning,) = answer(**{column: value})["warnings"]
    assert (warning.code, warning.column) == (code, column)
    assert words in warning.message


def test_an_unseen_level_has_the_average_effect():
    assert answer(city="Oslo")["value"] == 3


@pytest.mark.parametrize("column", ["area", "age"])
def test_an_absent_field_warns_once_and_names_a_near_miss(column):
    gaps = [(1, column, "absent", column.title())]
    (warning,) = answer(gaps, **{column: None})["warnings"]
    assert warning.code == "missing_value"
    assert repr(column.title()) in warning.message


def test_stray_text_warns_even_where_training_had_gaps():
    (warning,) = answer([(1, "age", "stray", "<5")], age=None)["warnings"]
    assert warning.code == "missing_value"
    assert "'<5'" in warning.message


def test_strict_turns_a_warning_into_an_error():
    with pytest.raises(InvalidInputError, match="Row 2: 'city' is 'Oslo'") as refusal:
        answer(options=Options(strict=True), city="Oslo")
    assert refusal.value.code == "unseen_category"
