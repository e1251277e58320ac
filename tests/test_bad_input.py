"""Bad input exits 2 with its cause, before Ray starts and before anything is written."""

from pathlib import Path

import numpy as np
import pytest

from rnbench.benchmark.execution.resources import Resources


@pytest.fixture
def refused(cli, monkeypatch):
    monkeypatch.setattr(Resources, "start", lambda *arguments, **options: pytest.fail("workers were started"))

    def check(*arguments):
        result = cli("run", *arguments)
        assert result.exit_code == 2 and not result.stdout
        assert not list(Path().glob("results/*"))
        return result.stderr

    return check


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["quik"], "Did you mean 'quick'?"),
        (["quick", "--models", "mean,lsmt"], "Did you mean 'lstm'?"),
        (["quick", "--models", "LSTM"], "Did you mean 'lstm'?"),
        (["quick", "--data", "sim-enn"], "Did you mean 'sim-einn'?"),
        (["quick", "--data", "absent.npz"], "absent.npz: No such file"),
        (["quick", "--plugin", "absent.py"], "absent.py is not a Python file"),
        (["absent.yaml"], "absent.yaml: No such file"),
        (["standard"], "--data"),
        (["quick", "--data", "sim-afw", "--data", "sim-null"], "--data is given twice"),
        (["quick", "--seed=1", "--seed=2"], "--seed is given twice"),
        (["quick", "--splits", "0"], "--splits"),
        (["quick", "--splits", "10000000"], "the limit is 200,000"),
        (["quick", "--epochs", "100000000000"], "of memory"),
        (["quick", "--out", "/dev/null/out"], "Cannot write to /dev/null/out"),
    ],
)
def test_arguments(refused, arguments, message):
    assert message in refused(*arguments)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("modles: [mean]", "Did you mean 'models'?"),
        ("settings: {epoch: 3}", "Did you mean 'epochs'?"),
        ("settings: {augmentation: mixpu}", "Did you mean 'mixup'?"),
        ("settings: {augmentation: {name: mixup, alfa: 2}}", "Did you mean 'alpha'?"),
        ("settings: {lr: -1}", "lr: Input should be greater than 0"),
        ("protocols: {groupd: 5}", "Did you mean 'grouped'?"),
        ("models: [{model: cnn, gird: {lr: [1]}}]", "Did you mean 'grid'?"),
        ("models: [{model: cnn, grid: {filter: [1, 2]}}]", "Did you mean 'filters'?"),
        ("models: [{model: cnn, settings: {filters: many}}]", "filters is the text 'many'"),
        ("models: [{model: cnn, settings: {filters: -3}}]", "cnn cannot be built"),
        ("models: [{model: ridge, settings: {lr: 0.1}}]", "ridge: Unknown setting 'lr'"),
        ("models: [{model: lstm, settings: {hidden: 1000000}}]", "of memory"),
        ("learning_curve: [rigde]", "Did you mean 'ridge'?"),
        ("models: [mean]\nlearning_curve: [gp]", "Unknown model of this suite 'gp'"),
        ("protocols: {paper: 1}\nlearning_curve: [mean]", "needs the protocol grouped"),
        ("models: [{model: cnn, settings: {lr: 1}, grid: {lr: [2]}}]", "lr in both"),
        ("data: {name: mine.npz, seed: 3}", "takes no seed"),
        ("data: {name: sim-afw, sead: 3}", "Did you mean 'seed'?"),
        ("models: [mean, mean]", "listed twice"),
        ("rows: {train: 1000000000}", "of memory"),
        ("seed: 1\nseed: 2", "given twice"),
        ("seed: 1\nSeed: 2", "'seed' is given twice"),
        ("models: [mean", "not valid YAML"),
    ],
)
def test_suites(refused, text, message):
    Path("mine.yaml").write_text(f"extends: quick\n{text}\n")
    assert message in refused("mine.yaml")


def test_a_suite_that_extends_itself(refused):
    Path("mine.yaml").write_text("extends: mine.yaml")
    assert "extends or includes itself" in refused("mine.yaml")


def with_nan(X):
    X = X.copy()
    X[3, 1, 2] = np.nan
    return X


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: {"X": with_nan(d.X)}, "X[3, 1, 2] is nan: sample '3', channel 'channel 1', 50 Hz"),
        (lambda d: {"y": d.y[:, 1:]}, "y has 16 lines, but X has 17"),
        (lambda d: {"y": d.y[1:]}, "y has 19 samples, but X has 20"),
        (lambda d: {"X": d.X[:, 0]}, "It must be [samples, channels, lines]"),
        (lambda d: {"X": d.X * 1j}, "complex128"),
        (lambda d: {"freq": d.freq[::-1]}, "freq must be finite and increase"),
        (lambda d: {"group": np.arange(20) % 4}, "has 4 builds"),
        (lambda d: {"group": d.group.astype(object)}, ".astype(str)"),
        (lambda d: {"group": np.r_[np.nan, np.arange(19)]}, "group[0] is missing"),
        (lambda d: {"X": d.X[[19, *range(1, 20)]], "y": d.y[[19, *range(1, 20)]]}, "'0' and '19' are identical"),
        (lambda d: {"X": d.X[..., :3], "y": d.y[:, :3], "freq": d.freq[:3]}, "at least 4 lines"),
    ],
)
def test_data(refused, small, change, message):
    np.savez("mine.npz", **{"X": small.X, "y": small.y, "freq": small.freq, "group": small.group} | change(small))
    assert message in refused("quick", "--data", "mine.npz")


@pytest.mark.parametrize("name", ["mine.npz", "mine.parquet"])
def test_a_file_cut_short(refused, cli, name):
    cli("simulate", "--out", name)
    Path(name).write_bytes(Path(name).read_bytes()[:5000])
    assert "damaged" in refused("quick", "--data", name)
