"""scikit-learn's regressors, as they are."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVR

import rnbench
from rnbench import InputError
from rnbench.data.splits import grouped_split
from tests.studies import HERE, held_out

SEARCH = GridSearchCV(Ridge(), {"alpha": [0.1, 10]}, cv=GroupKFold(2))
FOREST = RandomForestRegressor(3, random_state=0)


def ran(small, tmp_path, suite="standard", **options):
    return rnbench.run(suite, **{"data": small, "splits": 1, "resources": HERE} | options, out=tmp_path, progress=False)


def direct(regressor, small, flat=True):
    train, test = grouped_split(small.group, 0, seed=0)
    X = small.X.reshape(len(small), -1) if flat else small.X
    groups = {"groups": small.group[train]} if isinstance(regressor, GridSearchCV) else {}
    return clone(regressor).fit(X[train], small.y[train], **groups).predict(X[test])


@pytest.mark.parametrize("registered", [False, True])
@pytest.mark.parametrize(
    "regressor",
    [Ridge(3), SVR(), make_pipeline(StandardScaler(), Ridge()), SEARCH, FOREST],
    ids=lambda r: type(r).__name__,
)
def test_a_regressor_predicts_what_it_does_alone(small, tmp_path, regressor, registered):
    rnbench.estimator("mine")(lambda: clone(regressor))
    results = ran(small, tmp_path, models=["mine" if registered else regressor])
    expected = direct(MultiOutputRegressor(regressor) if isinstance(regressor, SVR) else regressor, small)
    np.testing.assert_allclose(np.stack(results.predictions["y_pred"]), expected)
    assert not hasattr(regressor, "n_features_in_")


def test_regressors_are_named_keyed_and_recorded_by_their_parameters(small, tmp_path):
    first = ran(small, tmp_path, models=[Ridge(1), Ridge(100), "mean"])
    assert set(first.scores["model"]) == {"Ridge", "Ridge-2", "mean"}
    assert {row.model: row.settings.get("alpha") for row in first.provenance.plan}["Ridge-2"] == 100
    known = set(first.scores["fit_id"])
    assert set(ran(small, tmp_path, models=Ridge(1)).scores["fit_id"]) < known
    for step in (np.abs, np.square):
        fits = set(ran(small, tmp_path, models=[make_pipeline(FunctionTransformer(step), Ridge())]).scores["fit_id"])
        assert not fits & known
        known |= fits


def test_a_suite_may_be_a_dict_with_objects_in_it(small, tmp_path):
    grid = {"alpha": np.array([1e-3, 1e6])}
    suite = {"data": small, "models": ["mean", {"model": Ridge(), "grid": grid}], "learning_curve": ["Ridge"]}
    results = ran(small, tmp_path, suite, data=None, splits=5)
    assert set(results.grid.query("chosen")["alpha"]) == {1e-3}
    curve = results.learning.groupby("train_builds")["rmse"].mean()
    assert curve[8] == pytest.approx(held_out(results).query("model == 'Ridge'")["rmse"].mean()) != curve[4]
    assert suite["data"] is small and len(suite["models"]) == 2


class FirstChannel(BaseEstimator):
    def fit(self, X, y):
        self.offset_ = (y - X[:, 0]).mean(axis=0)
        return self

    def predict(self, X):
        return X[:, 0] + self.offset_


@pytest.mark.parametrize("own", [FirstChannel(), make_pipeline(FunctionTransformer(lambda X: X[:, 1]), Ridge())])
def test_one_that_takes_the_spectra_as_they_are_still_gets_them(small, tmp_path, own):
    rnbench.estimator("mine")(lambda: clone(own))
    predicted = np.stack(ran(small, tmp_path, models=["mine"]).predictions["y_pred"])
    np.testing.assert_allclose(predicted, direct(own, small, flat=False))


@pytest.mark.parametrize("regressor", [Ridge, Ridge(alpha=2), FOREST])
def test_a_registered_regressor_takes_settings_and_can_be_saved(small, tmp_path, regressor):
    rnbench.estimator("mine")(regressor)
    settings = {"max_depth": 2} if regressor is FOREST else {"alpha": 5}
    rnbench.fit(small, "mine", settings=settings, out=tmp_path / "model")
    X = small.X.reshape(len(small), -1)
    expected = clone(Ridge() if regressor is Ridge else regressor).set_params(**settings).fit(X, small.y).predict(X)
    np.testing.assert_allclose(rnbench.load_model(tmp_path / "model").spectra(small)[:, 0], expected)


def test_a_regressor_reaches_rays_workers(small, tmp_path):
    pipeline = make_pipeline(FunctionTransformer(lambda X: 2 * X), Ridge())
    results = ran(small, tmp_path, models=[pipeline], resources=rnbench.Resources(cpus=1, gpus=0))
    np.testing.assert_allclose(np.stack(results.predictions["y_pred"]), direct(pipeline, small))


def test_what_is_no_model_is_explained(small, tmp_path):
    with pytest.raises(InputError, match="not a int"):
        ran(small, tmp_path, models=[3])
    with pytest.raises(InputError, match="needs a name"):
        rnbench.fit(small, Ridge())
    assert "alpha" in ran(small, tmp_path, models=[Ridge(-1)]).failures["status"].item()
