import numpy as np
import pytest
from scipy.special import expit, log_softmax
from sklearn import metrics
from sklearn.calibration import calibration_curve

from slopewise.engine.families.metrics import ScoredRows
from slopewise.engine.inspection.curves import CURVE_POINTS, SCATTER_POINTS, draw_curves
from tests.engine.prediction.built import model_of

TWO = model_of(classes=("fraud", "ok"), positive_class="fraud", threshold=0.5)


def curves_of(model, scores, targets):
    return draw_curves(model, ScoredRows(np.atleast_2d(scores), targets, np.ones(len(targets))))


def test_curves_match_scikit_learn_with_tied_scores():
    rng = np.random.default_rng(0)
    scores = (2 * rng.normal(size=500)).round(1) + 0.01
    is_fraud, chances = rng.random(500) < expit(scores), expit(scores)
    curves = curves_of(TWO, scores, 1 - is_fraud)
    [roc], [precision_recall], [calibration] = (
        curves.roc,
        curves.precision_recall,
        curves.calibration,
    )

    false, true, thresholds = metrics.roc_curve(is_fraud, chances, drop_intermediate=False)
    assert (roc.label, roc.thresholds) == ("fraud", (None, *thresholds[1:]))
    np.testing.assert_allclose([roc.false_positive_rate, roc.true_positive_rate], [false, true])
    precision, recall, _ = metrics.precision_recall_curve(is_fraud, chances)
    np.testing.assert_allclose(precision_recall.precision, precision[-2::-1])
    np.testing.assert_allclose(precision_recall.recall, recall[-2::-1])
    expected = calibration_curve(is_fraud, chances, n_bins=10, strategy="quantile")
    np.testing.assert_allclose([calibration.observed, calibration.predicted], expected)


def test_a_thinned_curve_keeps_the_area_of_a_rare_class():
    rng = np.random.default_rng(0)
    is_fraud = rng.random(50_000) < 0.002
    scores = rng.normal(size=50_000) + 3 * is_fraud
    [roc] = curves_of(TWO, scores, 1 - is_fraud).roc
    assert len(roc.thresholds) <= CURVE_POINTS + 1
    area = np.trapezoid(roc.true_positive_rate, roc.false_positive_rate)
    assert area == pytest.approx(metrics.roc_auc_score(is_fraud, scores), abs=1e-3)


def test_each_of_many_classes_that_occurs_has_a_curve():
    rng = np.random.default_rng(0)
    scores, targets = log_softmax(rng.normal(size=(3, 80)), axis=0), rng.choice([0, 2], 80)
    first, last = curves_of(model_of(base=(0, 0, 0), classes=("a", "b", "c")), scores, targets).roc
    assert (first.label, last.label) == ("a", "c")
    area = np.trapezoid(last.true_positive_rate, last.false_positive_rate)
    assert area == pytest.approx(metrics.roc_auc_score(targets == 2, scores[2]))


def test_residuals_cover_every_row_and_the_scatter_a_sample():
    predicted = np.arange(5_000.0)
    curves = curves_of(model_of(), predicted, predicted + predicted % 5 - 1)
    assert (curves.residuals.edges[0], curves.residuals.edges[-1]) == (-1, 3)
    assert [count for count in curves.residuals.counts if count] == [1_000] * 5
    shown = np.array(curves.predicted_vs_actual.predicted)
    assert len(set(shown)) == SCATTER_POINTS
    assert np.array_equal(curves.predicted_vs_actual.actual, shown + shown % 5 - 1)


def test_lift_and_deciles_rank_rows_by_their_rate_and_count_their_exposure():
    rates, exposures = np.tile([0.1, 0.3], 50), np.tile([9.0, 1.0], 50) * np.repeat([1, 3], 50)
    actual = np.tile([0.1, 0.9], 50) * exposures
    curves = draw_curves(
        model_of(), ScoredRows((rates * exposures)[None], actual, np.ones(100), exposures)
    )
    deciles = curves.actual_vs_expected
    np.testing.assert_allclose([deciles.expected, deciles.actual], [[0.1, 0.3], [0.1, 0.9]])
    assert (deciles.rows, deciles.exposure) == ((50, 50), (900, 100))
    # The riskier tenth of the exposure has half of the claims.
    assert curves.lift.share_of_outcome[10] == pytest.approx(0.5)
    assert (curves.lift.lift[10], curves.lift.lift[-1]) == pytest.approx((5, 1))
