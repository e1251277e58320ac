import numpy as np
import pytest

import rnbench
from rnbench import Channel
from rnbench.benchmark.metrics import rmse
from rnbench.data.splits import grouped_split
from rnbench.models import baselines
from rnbench.models.auto import auto, blending, kernel
from rnbench.models.auto.power import fit_power_sum, path_factors
from rnbench.models.auto.smooth import _LineRegression


def error(model, data, builds):
    return rmse(data.y[builds:], model(data.take(np.arange(builds))).predict(data)[builds:])


def test_it_is_well_ahead_of_the_baselines_on_a_simulated_vehicle():
    data = rnbench.simulate(builds=36)
    own = error(auto, data, 16)
    assert own < 0.45 * error(baselines.mean, data, 16)
    assert own < 0.75 * error(baselines.ridge_per_line, data, 16)


def test_it_finds_nothing_in_null_data():
    data = rnbench.simulate(builds=36, null=True)
    assert error(auto, data, 16) < 1.02 * error(baselines.mean, data, 16)


def test_repeated_runs_do_not_pass_for_new_builds():
    rng = np.random.default_rng(0)
    X, y = (rng.normal(size=shape).repeat(3, axis=0) for shape in ((12, 3, 20), (12, 20)))
    X += 0.01 * rng.normal(size=X.shape)
    apart, together = (auto(rnbench.Dataset(X, y, range(20), np.arange(36) // runs)) for runs in (1, 3))
    assert sum(share for share, _ in apart.terms) > 0.9
    assert sum(share for share, _ in together.terms) < 0.1


@pytest.mark.parametrize("name", ["gearbox", "rail"])
def test_it_keeps_up_with_ridge_on_public_measurements(shared_data, name):
    data = rnbench.load_dataset(shared_data / name / f"{name}.npz")
    splits = [grouped_split(data.group, split, seed=0) for split in range(5)]
    own, *others = (
        sum(rmse(data.y[b], model(data.take(a)).predict(data.take(b))) for a, b in splits)
        for model in (auto, baselines.ridge, baselines.ridge_per_line)
    )
    assert own < 1.05 * min(others)


@pytest.mark.parametrize("size", [1e-9, 1e9])
def test_the_size_of_a_linear_unit_does_not_matter(small, size):
    def predicted(factor):
        channels = [Channel(name, unit="Pa") for name in "abc"]
        data = rnbench.Dataset(small.X / factor, small.y * factor, small.freq, range(20), channels=channels)
        return auto(data.take(np.arange(16))).predict(data)[16:] / factor

    np.testing.assert_allclose(predicted(size), predicted(1), atol=1e-3)


@pytest.mark.parametrize("shape", [(1, 2, 5), (3, 2, 5), (8, 1, 1), (8, 70, 2)])
@pytest.mark.parametrize("constant", ["nothing", "X", "y", "a line"])
def test_awkward_data_gives_finite_predictions(shape, constant):
    X = 1e4 * np.random.default_rng(0).normal(size=shape)
    y = X[:, 0].copy()
    {"nothing": y[:0], "X": X, "y": y, "a line": X[..., 0]}[constant][:] = 0.1
    data = rnbench.Dataset(X, y, range(shape[2]), range(len(X)))
    predicted = auto(data).predict(data.replace(X=X + 1))
    assert predicted.shape == y.shape
    assert np.isfinite(predicted).all()
    if constant in ("X", "y"):
        np.testing.assert_allclose(predicted[0], y.mean(axis=0))


def test_the_power_sum_finds_the_path():
    X = np.random.default_rng(0).normal(0, 4, size=(60, 3, 4))
    y = 10 * np.log10(10 ** ((X[:, 0] + X[:, 2]) / 10) + 0.5 * 10 ** (X[:, 1] / 10))
    factors = path_factors([Channel("front"), Channel("rear"), Channel("bushing", "stiffness")])
    assert (fit_power_sum(X[:30], y[:30], factors)(X[30:]) - y[30:]).std() < 0.2


def test_the_smooth_regression_is_the_gaussian_process_that_it_stands_for():
    rng, lines, rows, correlation = np.random.default_rng(0), 6, 5, np.array([0.5, 0.9])
    features, targets = rng.normal(size=(lines, rows, 2)), rng.normal(size=(lines, rows))
    regression = _LineRegression(correlation, lines)
    apart = np.abs(np.subtract.outer(np.arange(lines), np.arange(lines)))
    covariance = regression.prior.variance * correlation ** apart[..., None]
    between_rows = np.einsum("lrf,lmf,msf->lrms", features, covariance, features).reshape(lines * rows, -1)
    inverse = np.linalg.inv(between_rows + np.diag(regression.noise_variance.repeat(rows)))
    dual = (inverse @ targets.ravel()).reshape(lines, rows)
    expected = np.einsum("lmf,msf,ms->lf", covariance, features, dual)
    np.testing.assert_allclose(regression.posterior(features, targets).mean, expected)

    size = np.einsum("lr,lrf,lf->f", dual, features, expected) * regression.prior.variance
    determined = np.einsum(
        "lrms,lrf,lmf,msf->f", inverse.reshape(lines, rows, lines, rows), features, covariance, features
    )
    regression.update_variances(features, targets)
    np.testing.assert_allclose(regression.prior.variance, (size + regression.initial_variance) / (determined + 1))


def test_a_few_landmarks_stand_for_many_rows(monkeypatch):
    monkeypatch.setattr(kernel, "_MAX_LANDMARKS", 25)
    X = np.random.default_rng(0).uniform(-2, 2, size=(300, 1, 1))
    y = np.sin(2 * X[:, 0])
    folds = [grouped_split(np.arange(300), fold, seed=0) for fold in range(5)]
    (model,), held_out = kernel.kernel_ridge(X, y - y.mean(), folds, np.zeros((1, 1)), widths=[0.5])
    assert len(model.landmarks) == 25
    assert max(rmse(y, held_out + y.mean()), rmse(y, model(X) + y.mean())) < 0.02


def test_one_wild_build_does_not_set_the_shares():
    errors = np.random.default_rng(0).normal(size=(3, 20, 30)) * np.array([1, 3, 10])[:, None, None]
    errors[:, 0] *= np.array([300, 30, 30])[:, None]
    folds = [grouped_split(np.arange(20), fold, seed=0) for fold in range(5)]
    assert blending.blend_shares(errors, folds)[0] > 0.7
