import numpy as np
import pytest
from sklearn import metrics as reference

from rnbench import Channel, Dataset, registry
from rnbench.benchmark import metrics
from rnbench.benchmark.metrics import score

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
    freq = np.arange(20.0, 301.0)
    true = np.full((1, len(freq)), 60.0)

    def scores(predicted, unit="dB re 20 µPa"):
        schema = Dataset(true[None], true, freq, ["a"], target=Channel("ear", unit=unit)).schema
        return score(registry.registered(registry.Metric), true, predicted, schema, training_mean=true)

    louder_at_40 = scores(true + 10 * (freq == 40))
    assert louder_at_40["boom_error"] == pytest.approx(10 * np.log10(49 / 40))
    assert louder_at_40["rumble_error"] == 0
    assert 0 < louder_at_40["dba_error"] < 0.01
    assert [scores(true - 2)[name] for name in ("cavity_error", "dba_error")] == pytest.approx([2, 2])
    assert np.isnan(scores(true - 2, "Pa")["dba_error"])
