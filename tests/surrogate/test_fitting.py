import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from sklearn.tree import ExtraTreeRegressor

import rnbench
from rnbench import Dataset, InputError, save_dataset
from rnbench.data.splits import grouped_split
from rnbench.surrogate.fitted_model import load_model
from rnbench.surrogate.fitting import fit

ESTIMATORS = ["auto", "mean", "knn", "ridge", "ridge-per-line", "pls", "gp"]
PLUGIN = """
import rnbench

@rnbench.estimator("offset")
class Offset:
    def fit(self, X, y):
        self.offset = (y - X[:, 0]).mean(axis=0)

    def predict(self, X):
        return X[:, 0] + self.offset
"""


class Tree:
    def __init__(self, seed=None):
        self.tree = ExtraTreeRegressor(max_depth=1, random_state=seed or np.random.default_rng().integers(2**31))

    def fit(self, X, y):
        self.tree.fit(X[:, 0], y)

    def predict(self, X):
        return self.tree.predict(X[:, 0])


def test_saved_models_predict_the_same_in_a_new_process(small, tmp_path):
    new = small.rebuild(X=small.X + 0.3)
    save_dataset(new, tmp_path / "new.npz")
    models = dict.fromkeys(ESTIMATORS) | {"afw-lstm": {"epochs": 1}, "einn": {"epochs": 1, "filters": 8}}
    expected = [fit(small, name, settings=own, out=tmp_path / name).spectra(new) for name, own in models.items()]
    script = (
        "import numpy, sys; from rnbench import load_dataset, load_model\n"
        "numpy.save('again', [load_model(name).spectra(load_dataset('new.npz')) for name in sys.argv[1:]])"
    )
    subprocess.run([sys.executable, "-c", script, *models], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "again.npy"), expected, rtol=1e-6)
    assert not any("0/rows/X" in load_model(tmp_path / name).state for name in models)


def test_the_model_is_fitted_on_all_builds_and_judged_on_held_out_ones(small):
    model = fit(small, "mean")
    np.testing.assert_allclose(model.spectra(small)[0, 0], small.y.mean(axis=0))
    splits = [grouped_split(small.group, split, seed=0) for split in range(5)]
    errors = [small.y[train].mean(axis=0) - small.y[test] for train, test in splits]
    assert model.errors.loc["spectrum"].tolist() == pytest.approx([np.sqrt(np.mean(np.square(errors)))] * 2)


def test_one_fold_is_enough_of_many_builds():
    X = np.random.default_rng(0).normal(size=(600, 1, 3))
    assert len(fit(Dataset(X, X[:, 0], [1, 2, 3], range(600)), "mean").driven.held_out.spectra) == 120


def test_an_estimator_that_keeps_objects_is_fitted_again_from_its_rows(small, tmp_path):
    rnbench.estimator("tree")(Tree)
    fit(small, "tree", out=tmp_path / "model")
    model = load_model(tmp_path / "model")
    direct = Tree(model.about.seed % 2**32)
    direct.fit(small.X, small.y)
    np.testing.assert_allclose(model.spectra(small)[:, 0], direct.predict(small.X))


def test_an_estimator_that_can_be_neither_stored_nor_repeated_is_refused(small):
    class Closure:
        def fit(self, X, y):
            level = np.random.default_rng().normal(size=y.shape[1])
            self.predict = lambda X: X[:, 0] + level

    rnbench.estimator("closure")(Closure)
    with pytest.raises(InputError, match="cannot be saved"):
        fit(small, "closure")


def test_a_plugin_must_be_present_and_unchanged(small, tmp_path, monkeypatch):
    plugin, built_in = tmp_path / "mine.py", dict(rnbench.registry._components)
    plugin.write_text(PLUGIN)
    fit(small, "offset", plugins=[plugin], out=tmp_path / "model")
    monkeypatch.setattr(rnbench.registry, "_components", built_in)
    with pytest.raises(InputError, match="--plugin"):
        load_model(tmp_path / "model").spectra(small)[:, 0]
    expected = small.X[:, 0] + (small.y - small.X[:, 0]).mean(axis=0)
    np.testing.assert_allclose(load_model(tmp_path / "model", [plugin]).spectra(small)[:, 0], expected)
    plugin.write_text(PLUGIN.replace("+ self.offset", "- self.offset"))
    with pytest.raises(InputError, match="has changed"):
        load_model(tmp_path / "model", [plugin]).spectra(small)[:, 0]


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-9], lambda b: b[:-1] + bytes([b[-1] ^ 1]), lambda b: b.replace(b"B07", b"B70")],
)
def test_a_damaged_file_is_refused(vehicle_model, tmp_path, damage):
    (tmp_path / "model").write_bytes(damage(vehicle_model.read_bytes()))
    with pytest.raises(InputError, match="is damaged"):
        load_model(tmp_path / "model")


def test_a_newer_format_is_refused(tmp_path):
    safetensors.numpy.save_file({}, tmp_path / "model", {"rnbench": json.dumps({"format": "model", "version": 99})})
    with pytest.raises(InputError, match="Upgrade"):
        load_model(tmp_path / "model")


def test_the_command_replaces_its_own_file_and_says_when_nothing_was_learnt(cli, small):
    rnbench.save_dataset(small, "data.npz")
    for model, poor in (("mean", True), ("ridge-per-line", False)):
        result = cli("fit", "--data", "data.npz", "--model", model, "--out", "model")
        assert result.exit_code == 0
        assert ("hardly better" in result.output) == poor
        assert load_model("model").about.model == model


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data", "new.npz"], "has no target"),
        (["--model", "atuo"], "Did you mean 'auto'"),
        (["--workers", "2"], "auto is not one"),
        (["--out", "data.npz"], "left alone"),
        (["--out", "."], "left alone"),
        (["--model", "cnn", "--epochs", "2", "--set", "epochs=3"], "epochs is given twice"),
        (["--set", "lr"], "KEY=VALUE"),
        (["--model", "cnn", "--set", "lr=-1"], "greater than 0"),
        (["--model", "afw-cnn", "--epochs", "1", "--set", "lr=1e30"], "not finite"),
    ],
)
def test_bad_input_is_explained(cli, small, arguments, message):
    rnbench.save_dataset(small, "data.npz")
    np.savez("new.npz", X=small.X, freq=small.freq)
    usual = [word for pair in (("--data", "data.npz"), ("--out", "model")) if pair[0] not in arguments for word in pair]
    result = cli("fit", *usual, *arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert rnbench.load_dataset("data.npz").fingerprint == small.fingerprint


class Broken:
    def fit(self, X, y):
        pass

    def predict(self, X):
        raise KeyError("a slip in the plugin")


def test_only_a_failure_of_the_users_code_is_reported_as_bad_input(small, monkeypatch):
    def fail(*arguments, **options):
        raise ZeroDivisionError("a fault in rnbench")

    rnbench.estimator("broken")(Broken)
    with pytest.raises(InputError, match="broken failed: KeyError"):
        fit(small, "broken")
    with pytest.raises(InputError, match="cnn"):
        fit(small, "cnn", settings={"filters": -1})

    monkeypatch.setattr("rnbench.models.auto.blend_shares", fail)
    with pytest.raises(ZeroDivisionError):
        fit(small)

    rnbench.estimator("tree")(Tree)
    monkeypatch.setattr("rnbench.surrogate.fitting.History.of", fail)
    with pytest.raises(ZeroDivisionError):
        fit(small, "tree")
