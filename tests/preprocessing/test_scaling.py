import numpy as np
import pytest

from rnbench.models.baselines import ridge
from rnbench.preprocessing.scaling import Scaler, training_resolution

X = np.array([[[0.0, 10.0], [7.0, 7.0]], [[2.0, 20.0], [7.0, 7.0 + 1e-15]]])


@pytest.mark.parametrize(("mode", "first"), [("channel", [[0, 0.5], [0.1, 1]]), ("line", [[0, 0], [1, 1]])])
def test_scaling_by_hand(mode, first):
    scaler = Scaler.fit(X, mode)
    np.testing.assert_allclose(scaler.apply(X)[:, 0], first)
    np.testing.assert_allclose(scaler.invert(scaler.apply(X)), X, rtol=1e-6)


@pytest.mark.parametrize("mode", ["channel", "line", "centred"])
def test_what_never_varied_is_ignored(mode):
    assert not Scaler.fit(X, mode).apply(X + 1000)[:, 1].any()


def test_centred_scaling_is_that_of_the_baselines(small):
    scaler, fitted = Scaler.fit(small.X, "centred", training_resolution(small)), ridge(small)
    scaled = scaler.apply(small.X)
    np.testing.assert_allclose(scaled, (small.X - fitted.centre) * fitted.gain, rtol=1e-6)
    np.testing.assert_allclose(scaled.mean(axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(scaled.var(axis=(0, 2)), 1, rtol=1e-5)
    np.testing.assert_allclose(scaler.invert(scaled), small.X, atol=1e-6)
