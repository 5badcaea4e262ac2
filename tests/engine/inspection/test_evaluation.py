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
        ((), {"X": [1, 2], "y": [1, 2]}, "missing_column"),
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


@pytest.mark.parametrize("target", [{}, {"y": [None] * 200}])
def test_a_table_with_no_labels_gives_only_drift(target):
    x = sample((), 200, 1)["x"] + 2
    found = evaluate(fitted(()), table_of({"x": x, **target}))
    assert (found.rows, found.metrics) == (200, None)
    assert min(found.drift[0].psi, found.score_psi) > 1
    assert found.findings[-1].code == "drift"


@pytest.mark.parametrize("labels", [(), ("no", "yes")])
def test_a_weighted_model_scores_its_own_rows_as_training_did(labels):
    columns = sample(labels, 300, 0)
    table = table_of(columns | {"w": np.exp(2 * columns["x"]) * (np.arange(300) % 50 > 0)})
    model = train(Spec(target="y", weight_column="w"), table)
    figures = {"rows", "rmse", "r2", "log_loss", "accuracy", "roc_auc"}
    found = evaluate(model, table).metrics.model_dump(include=figures)
    assert found == pytest.approx(model.metrics.train.model_dump(include=figures))
    assert evaluate(model, table_of(columns)).metrics.rows == 300


@pytest.mark.parametrize("labels", [(), ("no", "yes"), ("a", "b", "c")])
def test_fresh_rows_like_the_training_ones_raise_nothing(labels):
    model = fitted(labels)
    tables = [sample(labels, rows, seed) for seed, rows in enumerate([3, 30, 300, 3_000] * 10, 1)]
    assert [found for t in tables if (found := evaluate(model, table_of(t)).findings)] == []


@pytest.mark.parametrize(
    ("labels", "change", "codes"),
    [
        (
            ("no", "yes"),
            lambda y: ["no" if x == "yes" else "yes" for x in y],
            "degraded miscalibrated",
        ),
        ((), lambda y: y + np.random.default_rng(5).normal(size=len(y)), "degraded"),
        ((), lambda y: y + 2, "degraded miscalibrated"),
    ],
)
def test_a_model_that_no_longer_fits_is_reported(labels, change, codes):
    columns = sample(labels, 500, 1)
    found = evaluate(fitted(labels), table_of(columns | {"y": change(columns["y"])}))
    assert [finding.code for finding in found.findings] == codes.split()


MONDAY = 1_704_067_200  # 2024-01-01


@pytest.mark.parametrize(
    ("cells", "period", "values"),
    [
        (["b", "a", None, "b"], None, ["b", "a", None, "b"]),
        ([True, False, True, True], None, ["true", "false", "true", "true"]),
        ([3, 0.5, 3, None], None, [3, 0.5, 3, None]),
        ([-1, 0, 6.9, 7], None, ["2023-12-31", "2024-01-01", "2024-01-07", "2024-01-08"]),
        ([-1, 0, 6.9, 7], "week", ["2023-12-25", "2024-01-01", "2024-01-01", "2024-01-08"]),
        ([-1, 0, 30, 400], None, ["2023-12", "2024-01", "2024-01", "2025-02"]),
    ],
)
def test_each_slice_is_scored_as_its_rows_alone_are(cells, period, values):
    model, columns = fitted(()), sample((), 40, 1)
    types = {"z": "datetime"} if cells[0] == -1 else {}
    z = [MONDAY + 86_400 * day for day in cells] if types else cells
    slices = evaluate(
        model, table_of(columns | {"z": z * 10}, **types), by="z", period=period
    ).slices
    assert {part.value for part in slices} == set(values)
    for part in slices:
        rows = np.array([value == part.value for value in values * 10])
        alone = evaluate(model, table_of({name: x[rows] for name, x in columns.items()}))
        assert part.rows == rows.sum()
        assert (part.metrics.rmse, part.metrics.r2) == pytest.approx(
            (alone.metrics.rmse, alone.metrics.r2)
        )


def test_many_values_make_few_slices():
    model, columns = fitted(()), sample((), 1_000, 1)
    table = table_of(columns | {"shop": np.arange(1_000).astype(str)})
    assert [part.rows for part in evaluate(model, table, by="x").slices] == [100] * 10
    *shops, others = evaluate(model, table, by="shop").slices
    assert (len(shops), others.value, others.rows) == (200, "(other levels)", 800)
