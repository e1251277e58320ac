import numpy as np
import pytest
from sklearn import metrics as reference

from rnbench.results import metrics

TRUE = np.array([[40.0, 50, 40, 40, 40, 40, 40, 80, 40], [20.0, 20, 20, 25, 20, 20, 20, 20, 20]])
ERROR = np.array([[4.0, 1, 0, 0, 0, 0, 0, -4, 0], [0.0, 0, 0, 1, 0, 0, 0, 0, -4]])


def test_pooled_errors_match_scikit_learn():
    true, predicted = TRUE.ravel(), (TRUE + ERROR).ravel()
    assert metrics.rmse(TRUE, TRUE + ERROR) == pytest.approx(reference.root_mean_squared_error(true, predicted))
    assert metrics.mae(TRUE, TRUE + ERROR) == pytest.approx(reference.mean_absolute_error(true, predicted))
    assert metrics.r2(TRUE, TRUE + ERROR) == pytest.approx(reference.r2_score(true, predicted))
    assert metrics.mre(TRUE, TRUE + ERROR) == pytest.approx(
        100 * reference.mean_absolute_percentage_error(true, predicted)
    )


def test_relative_errors_by_hand():
    assert metrics.max_re(TRUE, TRUE + ERROR) == pytest.approx((10 + 20) / 2)
    assert metrics.mpe(TRUE, TRUE + ERROR) == pytest.approx((2 + 5 + 4) / 3)
    assert metrics.max_pe(TRUE, TRUE + ERROR) == pytest.approx((5 + 4) / 2)
    assert metrics.mre(np.array([[0.0, 10]]), np.array([[1.0, 11]])) == pytest.approx(10)


def test_skill_is_the_share_of_the_means_error_removed():
    assert metrics.skill(TRUE, TRUE + 1, TRUE - 4) == pytest.approx(0.75)


def test_level_errors_by_hand():
    freq = np.array([20.0, 40, 100, 200, 1000])
    true = np.full((1, 5), 60.0)
    louder_at_40 = true + np.array([0, 10, 0, 0, 0])
    assert metrics.boom_error(true, louder_at_40, freq, True) == pytest.approx(10 * np.log10(11 / 2))
    assert metrics.rumble_error(true, louder_at_40, freq, True) == 0
    assert metrics.cavity_error(true, true - 2, freq, True) == pytest.approx(2)
    weights = 10 ** (np.array([-50.4, -34.5, -19.1, -10.8, 0]) / 10)
    expected = 10 * np.log10(1 + 9 * weights[1] / weights.sum())
    assert metrics.dba_error(true, louder_at_40, freq, True) == pytest.approx(expected, rel=0.02)
    assert np.isnan(metrics.dba_error(true, louder_at_40, freq, False))
