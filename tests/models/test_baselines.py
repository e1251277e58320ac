import numpy as np
import pytest
from sklearn import cross_decomposition, linear_model, neighbors
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut

import rnbench
from rnbench import registry
from rnbench.benchmark.metrics import rmse
from rnbench.models import baselines, gaussian_process

NAMES = ["mean", "knn", "ridge", "ridge-per-line", "pls", "gp"]


def standardised(data):
    Z = data.X - data.X[:16].mean(axis=0)
    Z /= Z[:16].std(axis=(0, 2), keepdims=True)
    return Z[:16], Z[16:]


def predict(name, X, y, group):
    data = rnbench.Dataset(X, y, np.arange(y.shape[1]), group)
    return registry.get(registry.Model, name).factory(data.take(np.arange(16))).predict(data)[16:]


@pytest.mark.parametrize(
    ("name", "model", "grid"),
    [
        ("ridge", linear_model.Ridge(), {"alpha": 51 * np.logspace(-6, 3, 19)}),
        ("knn", neighbors.KNeighborsRegressor(), {"n_neighbors": [1, 2, 3, 5, 8, 13]}),
        ("pls", cross_decomposition.PLSRegression(scale=False), {"n_components": range(1, 13)}),
    ],
)
def test_agrees_with_scikit_learn_tuned_by_build(small, name, model, grid):
    train, test = (Z.reshape(len(Z), -1) for Z in standardised(small))
    search = GridSearchCV(model, grid, cv=LeaveOneGroupOut(), scoring="neg_mean_squared_error")
    search.fit(train, small.y[:16], groups=small.group[:16])
    np.testing.assert_allclose(predict(name, small.X, small.y, small.group), search.predict(test), atol=2e-3)


@pytest.mark.parametrize("lines", [2, 3, 17])
def test_ridge_tunes_alike_with_more_rows_than_inputs_or_fewer(small, lines):
    X, y = small.X[..., :lines], small.y[:, :lines] + np.random.default_rng(0).normal(size=(20, lines))
    train, test = (Z.reshape(len(Z), -1) for Z in standardised(rnbench.Dataset(X, y, range(lines), small.group)))
    grid = {"alpha": 3 * lines * np.logspace(-6, 3, 19)}
    search = GridSearchCV(linear_model.Ridge(), grid, cv=LeaveOneGroupOut(), scoring="neg_mean_squared_error")
    assert 0 < search.fit(train, y[:16], groups=small.group[:16]).best_index_ < 18
    np.testing.assert_allclose(predict("ridge", X, y, small.group), search.predict(test), atol=1e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("model", [baselines.ridge, baselines.gaussian_process])
def test_the_two_runs_of_one_build_can_be_fitted(small, model):
    build = small.take(np.arange(2))
    np.testing.assert_allclose(model(build).predict(build), build.y, atol=1e-3)


def test_ridge_per_line_finds_each_lines_own_law(small):
    slope = np.linspace(-2, 2, small.y.shape[1])
    y = slope * small.X[:, 0] + 3 * small.X[:, 2]
    np.testing.assert_allclose(predict("ridge-per-line", small.X, y, small.group), y[16:], atol=1e-3)


def test_gp_agrees_with_scikit_learn_at_one_width_and_noise(small, monkeypatch):
    monkeypatch.setattr(gaussian_process, "_WIDTHS", np.array([2.0]))
    monkeypatch.setattr(gaussian_process, "_NOISE_RATIOS", np.array([0.1]))
    train, test = (Z.reshape(len(Z), -1) for Z in standardised(small))
    kernel = kernels.RBF(np.sqrt(51))
    noise = 0.1 * (16 - kernel(train).sum() / 16) / 15
    # A large constant term stands for an unknown mean.
    reference = GaussianProcessRegressor(kernel + kernels.ConstantKernel(1e7), alpha=noise, optimizer=None)
    expected = reference.fit(train, small.y[:16]).predict(test)
    np.testing.assert_allclose(predict("gp", small.X, small.y, small.group), expected, atol=1e-3)


@pytest.mark.parametrize("name", NAMES)
def test_units_do_not_matter(small, name):
    rescaled = predict(name, small.X * 1e9, small.y * 1e-9, small.group) * 1e9
    np.testing.assert_allclose(rescaled, predict(name, small.X, small.y, small.group), atol=1e-3)


@pytest.mark.parametrize("name", NAMES)
def test_constant_inputs_or_targets_give_the_mean(small, name):
    np.testing.assert_allclose(predict(name, small.X, np.full_like(small.y, 5), small.group), 5)
    from_nothing = predict(name, np.ones_like(small.X), small.y, small.group)
    assert rmse(from_nothing, small.y[:16].mean(axis=0)) < (2 if name == "knn" else 1e-6)


@pytest.mark.parametrize(("name", "mean", "ridge"), [("gearbox", 5.74, 1.09), ("rail", 2.96, 1.26)])
def test_public_data_leaving_one_group_out(shared_data, name, mean, ridge):
    data = rnbench.load_dataset(shared_data / name / f"{name}.npz")

    def error(model):
        guess = np.empty_like(data.y)
        for train, test in LeaveOneGroupOut().split(data.X, groups=data.group):
            guess[test] = model(data.take(train)).predict(data.take(test))
        return rmse(data.y, guess)

    assert error(baselines.mean) == pytest.approx(mean, abs=0.01)
    assert error(baselines.ridge) == pytest.approx(ridge, rel=0.05)
