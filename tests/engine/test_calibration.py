import numpy as np
import pytest
from scipy.special import expit

from slopewise.engine.families.calibration import in_equal_bins, miscalibration
from slopewise.engine.families.classification import Binomial
from slopewise.engine.families.metrics import ScoredRows
from slopewise.engine.families.regression import Gaussian


def verdict(truth, claimed, seed=0):
    happened = np.random.default_rng(seed).random(len(truth)) < expit(truth)
    kept = ScoredRows(claimed[None], happened.astype(int), np.ones(len(truth)))
    return miscalibration(Binomial(), kept, ("no", "yes"))


@pytest.mark.parametrize("rows", [50, 500, 50_000])
def test_true_probabilities_pass(rows):
    scores = np.random.default_rng(99).normal(-2, 2, rows)
    assert not any(verdict(scores, scores, seed) for seed in range(20))


def test_a_shift_and_overconfidence_are_each_named():
    scores = np.random.default_rng(99).normal(size=3_000)
    assert "averages" in verdict(scores - 3, scores - 2)
    assert "Where the probability of 'yes'" in verdict(scores, 3 * scores)


def test_totals_must_be_off_by_a_tenth():
    actual = np.random.default_rng(0).gamma(5, size=10_000)
    near, far = (ScoredRows(k * actual[None], actual, np.ones(10_000)) for k in (1.05, 1.2))
    assert miscalibration(Gaussian(), near) is None
    assert "outcomes average" in miscalibration(Gaussian(), far)


def test_bins_hold_equal_counts_however_small_the_probabilities():
    chances = np.random.default_rng(0).uniform(0, 0.05, 1_000)
    assert in_equal_bins(chances, chances, np.ones(1_000)).rows.tolist() == [100] * 10
