import importlib.metadata
import sys

import numpy as np
import pytest

import rnbench
from tests.studies import held_out, run

EVERY_KIND = """
import numpy as np
import rnbench
import torch
from neighbour import OFFSET

@rnbench.estimator("offset-mean")
class OffsetMean:
    def __init__(self, more=0.0):
        self.more = more
    def fit(self, X, y):
        self.mean = y.mean(axis=0) + OFFSET + self.more
    def predict(self, X):
        return np.tile(self.mean, (len(X), 1))

@rnbench.model("pointwise", lr=0.05, loss="absolute", augmentation="jitter")
def pointwise(channels, lines):
    return torch.nn.Sequential(torch.nn.Conv1d(channels, 1, 1), torch.nn.Flatten())

@rnbench.loss("absolute")
def absolute(prediction, target):
    return (prediction - target).abs().mean()

@rnbench.augmentation("jitter")
def jitter(a, b, rng):
    return a[0] + 0.01 * rng.normal(size=a[0].shape), a[1]

@rnbench.metric("bias")
def bias(y_true, y_pred):
    return (y_pred - y_true).mean()

@rnbench.dataset("ramp")
def ramp(builds=10):
    X = np.random.default_rng(0).normal(size=(builds, 2, 6))
    return rnbench.Dataset(X, X[:, 0], np.arange(6), np.arange(builds))
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    before = set(sys.modules)
    (tmp_path / "neighbour.py").write_text("OFFSET = 100")
    (tmp_path / "mine.py").write_text(EVERY_KIND)
    yield tmp_path / "mine.py"
    for name in set(sys.modules) - before:
        if name == "neighbour" or name.startswith("rnbench_plugin_"):
            del sys.modules[name]


def test_every_kind_of_component_comes_from_a_file(plugin, tmp_path):
    settings = {"epochs": 40, "scaling": "channel"}
    results = run(
        tmp_path, "ramp", overrides={"plugins": [plugin]}, models=["mean"], add_plugins=True, settings=settings
    )
    scores = held_out(results).groupby("model")[["rmse", "bias"]].mean()
    assert scores.loc["offset-mean", "bias"] == pytest.approx(100 + scores.loc["mean", "bias"])
    assert scores.loc["pointwise", "rmse"] < 0.2 * scores.loc["mean", "rmse"]


def test_an_estimators_keyword_arguments_can_be_searched(plugin, tmp_path):
    models = [{"model": "offset-mean", "grid": {"more": [0, -100, -200]}}]
    results = run(tmp_path, "ramp", overrides={"plugins": [plugin]}, models=models)
    assert set(results.grid.query("chosen")["more"]) == {-100}


@pytest.mark.parametrize(("file", "old", "new"), [("mine.py", "+ OFFSET", "- OFFSET"), ("neighbour.py", "100", "-100")])
def test_an_edit_retrains_the_plugin_alone(plugin, tmp_path, file, old, new):
    def scores():
        results = run(tmp_path, "ramp", overrides={"plugins": [plugin], "splits": 1}, models=["mean", "offset-mean"])
        return held_out(results).set_index("model")

    before = scores()
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    after = scores()
    assert after.loc["offset-mean", "bias"] == pytest.approx(before.loc["offset-mean", "bias"] - 200)
    assert after.loc["mean", "finished_at"] == before.loc["mean", "finished_at"]


def test_an_entry_point_is_listed(plugin, tmp_path, cli, monkeypatch):
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info" / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (tmp_path / "mine-1.dist-info" / "entry_points.txt").write_text("[rnbench.plugins]\nmine = mine\n")
    assert "offset-mean" not in cli("list").stdout
    monkeypatch.syspath_prepend(tmp_path)
    assert importlib.metadata.version("mine") == "1"
    assert "offset-mean" in cli("list").stdout
    del sys.modules["mine"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import rnbench\n\n1 / 0", "at line 3: ZeroDivisionError"),
        ("def broken(:", "SyntaxError"),
        ("import rnbench\nrnbench.model('cnn')(len)", "'cnn' is taken by rnbench"),
        ("import rnbench\n@rnbench.model\ndef mine(): ...", "Give the model a name"),
    ],
)
def test_a_plugin_that_cannot_load_exits_2(plugin, cli, source, message):
    plugin.write_text(source)
    result = cli("list", "--plugin", plugin)
    assert result.exit_code == 2 and message in result.stderr


def test_a_plugins_error_is_stored_with_its_fits_and_others_go_on(small, tmp_path):
    import torch

    rnbench.model("wrong-shape")(lambda channels: torch.nn.Conv1d(channels, 1, 1))
    status = held_out(run(tmp_path, small, models=["wrong-shape", "mean"])).groupby("model")["status"].agg(set)
    assert status["mean"] == {"ok"}
    assert status["wrong-shape"] == {"ValueError: it maps a batch of shape (2, 3, 17) to (2, 1, 17), not to (2, 17)"}


def test_a_plugin_that_alters_its_inputs_harms_no_score(small, tmp_path):
    @rnbench.estimator("vandal")
    class Vandal:
        def fit(self, X, y):
            y[:] = 0

        def predict(self, X):
            return np.zeros_like(X[:, 0])

    assert run(tmp_path, small, models=["vandal"]).scores["rmse"].min() > 50
