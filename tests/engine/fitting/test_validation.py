import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge

from slopewise.engine.data.splits import HELD_OUT
from slopewise.engine.data.splitting import split_rows
from slopewise.engine.plan import plan_training
from slopewise.engine.spec import Spec
from slopewise.engine.train import train
from slopewise.errors import InvalidInputError
from tests.engine.fits import Recorder, fit, standard_matrix, synthetic
from tests.engine.frames import table_of


def folds_of(columns, **spec):
    table, spec = table_of(columns), Spec(target="y", **spec)
    return split_rows(spec, table, plan_training(spec, table).roles).assigner.assigned


def test_cv_reports_out_of_fold_errors():
    columns = synthetic("regression")
    x, y, folds = standard_matrix(columns), columns["y"], folds_of(columns)
    predicted = np.zeros(len(y))
    for held in (folds == fold for fold in range(5)):
        predicted[held] = Ridge(0.1 * (~held).sum()).fit(x[~held], y[~held]).predict(x[held])

    scores = fit(columns, penalty={"strength": 0.1}).model.metrics

    assert (scores.validation.method, scores.validation.folds) == ("cv", 5)
    assert scores.validation.r2 == pytest.approx(metrics.r2_score(y, predicted))
    assert scores.validation.mae == pytest.approx(metrics.mean_absolute_error(y, predicted))
    assert scores.baseline.rmse == pytest.approx(y.std())


def test_folds_are_stratified_and_follow_the_seed():
    columns = {"x": np.arange(100.0), "y": ["a"] * 90 + ["b"] * 10}
    assert np.bincount(folds_of(columns)[90:]).tolist() == [2] * 5
    assert (folds_of(columns) != folds_of(columns, seed=1)).any()


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_class_metrics_match_scikit_learn(task):
    columns = synthetic(task) | {"w": np.random.default_rng(0).uniform(0.1, 3, 300)}
    result = fit(columns, weight_column="w", threshold=0.3, penalty={"strength": 0.01})
    chances, y, weighed = (
        result.probabilities(columns),
        columns["y"],
        {"sample_weight": columns["w"]},
    )
    if task == "binary":
        chosen, average, ranked = (chances[:, 1] >= 0.3) * 1.0, "binary", chances[:, 1]
    else:
        chosen, average, ranked = np.unique(y)[chances.argmax(1)], "macro", chances
    ours = result.model.metrics.train
    expected = metrics.precision_recall_fscore_support(
        y, chosen, average=average, zero_division=0, **weighed
    )[:3]
    assert (ours.precision, ours.recall, ours.f1) == pytest.approx(expected)
    assert ours.log_loss == pytest.approx(metrics.log_loss(y, chances, **weighed))
    assert ours.roc_auc == pytest.approx(
        metrics.roc_auc_score(y, ranked, multi_class="ovr", **weighed)
    )
    assert np.allclose(ours.confusion, metrics.confusion_matrix(y, chosen, **weighed))


@pytest.mark.parametrize("class_weight", ["balanced", {"1": 4}])
def test_class_weights_match_scikit_learn(class_weight):
    columns = synthetic("binary")
    x, y = standard_matrix(columns), columns["y"].astype(int)
    theirs, total = ("balanced", 300) if class_weight == "balanced" else ({1: 4}, 300 + 3 * y.sum())
    peer = LogisticRegression(C=10 / total, class_weight=theirs, solver="newton-cg", tol=1e-10)
    result = fit(columns, class_weight=class_weight, penalty={"strength": 0.1})
    assert result.scores(columns) == pytest.approx(peer.fit(x, y).decision_function(x), abs=1e-6)


def test_held_out_rows_teach_the_model_nothing():
    columns = synthetic("regression")
    spec = {
        "penalty": {"strength": 0.01},
        "features": {"steps": [{"op": "bin", "column": "a"}, {"op": "clip", "column": "c"}]},
    }
    held = folds_of(columns, validation={"method": "holdout"}) == HELD_OUT
    columns["kind"][held.argmax()] = "z"
    kept, rest = ({name: x[rows] for name, x in columns.items()} for rows in (~held, held))

    result = fit(columns, validation={"method": "holdout"}, **spec)

    assert held.sum() == result.model.metrics.validation.rows == 60
    assert result.weights == pytest.approx(fit(kept, **spec).weights)
    error = np.mean((result.scores(rest) - rest["y"]) ** 2)
    assert result.model.metrics.validation.rmse**2 == pytest.approx(error)
    assert result.history[-1].validation_cost == pytest.approx(error / 2)


@pytest.mark.parametrize("rows", [100, 260_000])
def test_order_by_holds_out_the_latest_rows(rows):
    day = np.random.default_rng(0).permutation(rows).astype(float)
    model = fit(
        {"day": day, "y": np.sin(day)}, validation={"order_by": "day", "fraction": 0.3}
    ).model
    assert model.inputs[0].max == pytest.approx(0.7 * rows - 1, rel=0.002)


@pytest.mark.parametrize("task", ["regression", "binary"])
def test_a_very_large_table_is_scored_on_one_split_and_fitted_on_all(task):
    model = fit(synthetic(task, 260_000)).model
    assert model.fit.passes < 45
    assert model.penalty.strength <= 1e-3
    assert model.metrics.validation.method == "holdout"
    assert model.metrics.validation.rows == pytest.approx(52_000, rel=0.02)
    assert model.fit.rows == 260_000


def test_a_validation_label_that_training_lacks_is_named():
    held = synthetic("multiclass", seed=1)
    held["y"] = np.char.add(held["y"], ".")
    with pytest.raises(InvalidInputError, match="Did you mean"):
        fit(synthetic("multiclass"), held=table_of(held), validation={"dataset_id": "other"})


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("rows", [2, 3, 4])
def test_a_tiny_exact_line_is_barely_shrunk(rows, l1_ratio):
    x = np.arange(1.0, rows + 1)
    result = fit({"x": x, "y": 2 * x + 1}, task="regression", penalty={"l1_ratio": l1_ratio})
    assert result.scores({"x": [100]}) == pytest.approx(201, rel=1e-3)
    assert result.codes == []


@pytest.mark.parametrize("task", ["regression", "binary"])
def test_the_lasso_path_starts_empty_and_holds_the_choice(task):
    model = fit(synthetic(task), penalty={"l1_ratio": 1}, validation={"method": "none"}).model
    points = model.path.points
    assert model.metrics.validation is None
    assert (points[0].nonzero, points[1].nonzero > 0) == (0, True)
    losses = {point.strength: point.validation_loss for point in points}
    assert losses[model.penalty.strength] == pytest.approx(min(losses.values()), rel=1e-4)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_more_columns_than_rows(l1_ratio):
    x = np.random.default_rng(0).normal(size=(60, 40))
    columns = {f"x{index}": row for index, row in enumerate(x)} | {"y": 5 * x[0] - 3 * x[1]}
    weights = fit(columns, penalty={"l1_ratio": l1_ratio}).weights
    assert sorted(weights, key=lambda term: -abs(weights[term]))[:2] == ["x0", "x1"]


def test_progress_only_moves_forward():
    recorder = Recorder()
    train(Spec(target="y"), table_of(synthetic("binary")), monitor=recorder)
    stages, fractions = zip(*recorder.stages, strict=True)
    assert list(dict.fromkeys(stages)) == ["preparing", "validating", "fitting", "scoring"]
    assert np.diff(fractions).min() > -1e-12
