import numpy as np
import pytest

from tests.engine.fits import PLAIN, fit, synthetic
from tests.engine.frames import table_of


def test_least_squares_follows_its_theory():
    """With p weights, m rows and unit noise, training errs by 1 - p/m, and new rows by about
    1 + p/(m - p - 1). The loss is half of that."""
    random = np.random.default_rng(0)
    inputs = random.normal(size=(4_000, 20))
    columns = {f"x{i}": x for i, x in enumerate(inputs.T)}
    columns["y"] = inputs.sum(axis=1) + random.normal(size=4_000)
    model = fit(columns, learning_curve=True, **PLAIN).model
    assert model.metrics.validation is None
    assert [point.rows for point in model.learning_curve][::7] == pytest.approx([32, 3_200], 0.3)
    for point in model.learning_curve[2:]:
        noise = 3 * np.sqrt(2 / (point.rows - 21))  # Three standard errors of a variance.
        assert 2 * point.train == pytest.approx(1 - 21 / point.rows, rel=noise)
        assert 2 * point.validation == pytest.approx(1 + 21 / (point.rows - 22), rel=noise)


@pytest.mark.parametrize("method", ["holdout", "dataset"])
def test_the_last_point_is_the_models_own_score(method):
    held = table_of(synthetic("binary", seed=1)) if method == "dataset" else None
    validation = {"method": method, "dataset_id": held and "ds_other"}
    model = fit(synthetic("binary"), learning_curve=True, validation=validation, held=held).model
    last, metrics = model.learning_curve[-1], model.metrics
    assert (last.rows, last.train, last.validation) == pytest.approx(
        (model.fit.rows, metrics.train.log_loss, metrics.validation.log_loss), rel=1e-5
    )


def test_it_changes_nothing_else_and_suits_a_tiny_table():
    columns = {"x": np.arange(6.0), "y": np.array(["a", "b", "a", "b", "c", "c"])}
    drawn, plain = (fit(columns, learning_curve=asked) for asked in (True, False))
    assert drawn.weights == plain.weights
    assert (len(drawn.model.learning_curve) > 0, plain.model.learning_curve) == (True, ())
