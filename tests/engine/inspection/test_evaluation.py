import numpy as np
import pytest
from sklearn import metrics

from slopewise.engine.data.table import BLOCK_ROWS
from slopewise.engine.inspection.evaluation import evaluate
from slopewise.engine.spec import Spec
from slopewise.engine.train import train
from slopewise.errors import InvalidInputError
from tests.engine.frames import table_of


def sample(labels, rows, seed):
    """With no labels, the target is a number."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    y = 3 * x + rng.normal(size=rows)
    if labels:
        y = [labels[index] for index in np.searchsorted([0, 2][: len(labels) - 1], y)]
    return {"x": x, "y": y}


def fitted(labels):
    return train(
        Spec(target="y", task="classification" if labels else "auto"),
        table_of(sample(labels, 300, 0)),
    )


def test_a_regression_is_scored_over_every_block():
    model, other = fitted(()), table_of(sample((), BLOCK_ROWS + 500, 1))
    actual, predicted = other.frame.values["y"], model.scores(other.frame)[:, 0]
    found = evaluate(model, other)
    assert (found.metrics.rows, found.findings) == (other.rows, ())
    assert found.metrics.rmse == pytest.approx(metrics.root_mean_squared_error(actual, predicted))
    assert found.metrics.r2 == pytest.approx(metrics.r2_score(actual, predicted))


@pytest.mark.parametrize("labels", [("no", "yes"), (False, True), (0, 1), (1, 2.5, 7)])
def test_classes_are_scored_whatever_their_type(labels):
    model, columns = fitted(labels), sample(labels, 400, 1)
    other = table_of(columns)
    actual = [labels.index(label) for label in columns["y"]]
    chances = model.probabilities(model.scores(other.frame))
    found = evaluate(model, other).metrics
    assert found.log_loss == pytest.approx(metrics.log_loss(actual, chances))
    assert np.array_equal(found.confusion, metrics.confusion_matrix(actual, chances.argmax(axis=1)))


def test_rows_that_cannot_be_scored_are_left_out_with_a_finding():
    model, columns = fitted(("no", "yes")), sample(("no", "yes"), 100, 1)
    clean = evaluate(model, table_of({name: values[5:] for name, values in columns.items()}))
    columns["y"][:5] = [None, None, "Yes", "Yes", "maybe"]
    found = evaluate(model, table_of(columns))
    assert found.metrics == clean.metrics
    unknown, missing = found.findings
    assert (unknown.code, missing.code) == ("unknown_class", "missing_target")
    assert unknown.message.startswith("3 of 100 rows")
    assert "('Yes' and 'maybe')" in unknown.message
    assert unknown.message.endswith("Did you mean 'yes'?")


@pytest.mark.parametrize(
    ("labels", "columns", "code"),
    [
        (("no", "yes"), {"x": [1, 2], "y": ["no.", "yes."]}, "unknown_class"),
        ((), {"x": [1, 2], "y": [None, None]}, "missing_target"),
        ((), {"X": [1, 2], "y": [1, 2]}, "missing_column"),
        ((), {"x": [1, 2]}, "missing_column"),
        ((), {"x": [1, 1e308], "y": [1, 2]}, "value_too_large"),
        ((), {"x": [1, 2], "y": [1, 1e300]}, "value_too_large"),
    ],
)
def test_a_table_that_cannot_be_scored_is_refused(labels, columns, code):
    with pytest.raises(InvalidInputError) as refusal:
        evaluate(fitted(labels), table_of(columns))
    assert refusal.value.code == code


@pytest.mark.parametrize(
    ("labels", "y"), [((), 4.0), (("no", "yes"), "no"), (("a", "b", "c"), "a")]
)
def test_one_row_is_enough(labels, y):
    found = evaluate(fitted(labels), table_of({"x": [1], "y": [y]}))
    assert (found.metrics.rows, found.metrics.r2, found.metrics.roc_auc) == (1, None, None)
    assert not found.curves.roc
