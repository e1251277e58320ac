import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import rnbench
from rnbench import registry
from rnbench.data.splits import grouped_split
from rnbench.registry import catalogue
from tests.studies import held_out, run, write_suite


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def test_the_tables_open_in_plain_pandas_and_agree(small, tmp_path):
    rows = {"train": 24, "test": 6, "validation": 2}
    run(tmp_path, small, models=["mean", "cnn"], protocols={"grouped": 2, "paper": 1}, rows=rows)
    scores, predictions = (pd.read_parquet(tmp_path / "out" / f"{name}.parquet") for name in ("scores", "predictions"))
    assert scores.groupby("protocol")["part"].agg(set).to_dict() == {
        "grouped": {"train", "test"},
        "paper": {"train", "test", "validation"},
    }
    assert set(scores.query("model == 'cnn'")[["status", "train_rows", "steps"]].itertuples(False)) == {("ok", 24, 6)}
    for (protocol, model, split), own in predictions.groupby(["protocol", "model", "split"]):
        stored = scores.set_index(["protocol", "model", "split", "part"]).loc[protocol, model, split, "test"]
        error = np.stack(own["y_pred"]) - np.stack(own["y_true"])
        assert stored["rmse"] == pytest.approx(np.sqrt(np.mean(error**2)))
    train, test = grouped_split(small.group, 1, seed=0)
    own = predictions.query("model == 'mean' and protocol == 'grouped' and split == 1")
    assert own["sample"].tolist() == small.sample[test].tolist()
    np.testing.assert_allclose(own["y_pred"].iloc[0], small.y[train].mean(axis=0))


def test_running_again_does_only_what_is_missing(small, tmp_path):
    first = run(tmp_path, small, models=["ridge", "lstm"], overrides={"splits": 2}).scores
    before = snapshot(tmp_path / "out")
    run(tmp_path, small, models=["ridge", "lstm"], overrides={"splits": 2})
    assert snapshot(tmp_path / "out") == before
    more = run(tmp_path, small, models=["ridge", "lstm"]).scores
    pd.testing.assert_frame_equal(more.query("split < 2").reset_index(drop=True), first)
    fresh = run(tmp_path, small, "fresh", models=["ridge", "lstm"]).scores
    np.testing.assert_allclose(more["rmse"], fresh["rmse"], rtol=1e-5)


def test_tables_show_the_latest_plan_and_superseded_fits_stay(small, tmp_path):
    first = run(tmp_path, small, models=["cnn"]).scores
    longer = run(tmp_path, small, models=["cnn"], overrides={"epochs": 3}).scores
    assert set(longer["steps"]) == {9} and not set(longer["fit_id"]) & set(first["fit_id"])
    pd.testing.assert_frame_equal(run(tmp_path, small, models=["cnn"]).scores, first)


def test_other_data_is_refused_and_the_same_data_in_another_file_is_not(small, tmp_path):
    first = run(tmp_path, small, models=["mean"]).scores
    rnbench.save_dataset(small, tmp_path / "copy.npz")
    assert run(tmp_path, tmp_path / "copy.npz", models=["mean"]).scores["finished_at"].equals(first["finished_at"])
    with pytest.raises(rnbench.InputError, match="other data"):
        run(tmp_path, rnbench.Dataset(small.X, small.y + 1, small.freq, small.group, name="small"), models=["mean"])


def test_a_diverging_fit_is_shown_and_exits_1(small, tmp_path, cli):
    rnbench.save_dataset(small, "small.parquet")
    wild = {"model": "afw-cnn", "variant": "wild", "settings": {"lr": 1e20}}
    result = cli("run", write_suite(tmp_path, models=["afw-cnn", wild]), "--data", "small.parquet", "--in-process")
    assert result.exit_code == 1 and "diverged" in result.stdout
    status = held_out(rnbench.Results("results/tiny-small")).groupby("variant")["status"].agg(set)
    assert status[""] == {"ok"} and all(text.startswith("diverged") for text in status["wild"])


def test_a_dry_run_prints_the_plan_and_writes_nothing(cli, tmp_path):
    result = cli("run", "einn-grid", "--dry-run", "--protocol", "grouped")
    assert result.exit_code == 0 and f"{5 * (12 * 3 + 1 + 2)} fits to train" in result.stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("verb", ["--help", "list"])
def test_help_and_list_load_nothing_heavy(verb):
    result = subprocess.run([sys.executable, "-X", "importtime", "-m", "rnbench", verb], capture_output=True, text=True)
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0 and "click" in loaded and not loaded & {"torch", "ray", "pandas", "numpy"}


# Test RMSE of one tiny fit, with the versions that gave it. When a figure changes, raise the version of the
# component in rnbench/catalogue.py (or ENGINE_VERSION), so that users' stored fits are not mixed with new ones.
PINNED = {
    "auto": (3, 1, 1, 1, 0.13379, 0.09851),
    "lstm": (3, 1, 1, 1, 1.86956, 2.08906),
    "cnn-lstm": (3, 1, 1, 1, 1.13256, 2.07668),
    "afw-cnn": (3, 1, 1, 1, 4.1296, 4.19383),
    "afw-lstm": (3, 1, 1, 1, 3.32093, 2.27318),
    "cnn": (3, 1, 1, 1, 1.98157, 1.83812),
    "einn": (3, 1, 1, 1, 2.92136, 3.81513),
    "einn-fixed": (3, 1, 1, 1, 1.39713, 1.89578),
    "mean": (3, 1, 1, 1, 0.83122, 1.40686),
    "knn": (3, 1, 1, 1, 0.83458, 0.60299),
    "ridge": (3, 1, 1, 1, 0.46115, 0.21725),
    "ridge-per-line": (3, 1, 1, 1, 0.13329, 0.10105),
    "pls": (3, 1, 1, 1, 0.47018, 0.38469),
    "gp": (3, 1, 1, 1, 0.46743, 0.21634),
    "cnn none": (3, 1, 1, 1, 5.59814, 3.57488),
    "cnn cutmix": (3, 1, 1, 1, 4.09914, 4.57271),
    "cnn cutmix-afw": (3, 1, 1, 1, 4.23279, 4.71273),
}


def test_results_change_only_with_their_versions(small, tmp_path):
    entries = [{"model": model.name} for model in registry.registered(registry.Model)] + [
        {"model": "cnn", "variant": name, "settings": {"augmentation": name, "scaling": "channel"}}
        for name in ("none", "cutmix", "cutmix-afw")
    ]
    results = run(tmp_path, small, models=entries, protocols={"grouped": 1, "paper": 1}, settings={"epochs": 6})
    found = {}
    for (model, variant), rows in held_out(results).groupby(["model", "variant"], sort=False):
        loss = registry.get(registry.Model, model).defaults.get("loss", "mse")
        used = [(registry.Model, model), (registry.Loss, loss), (registry.Augmentation, variant or "mixup")]
        versions = (catalogue.ENGINE_VERSION, *(registry.get(*component).version for component in used))
        found[f"{model} {variant}".strip()] = (*versions, *rows["rmse"].round(5))
    assert found == {name: pytest.approx(pinned, rel=1e-3, abs=1e-5) for name, pinned in PINNED.items()}


def test_an_interrupted_run_leaves_no_stale_verdict(small, tmp_path):
    @rnbench.estimator("interrupted")
    def interrupted():
        raise KeyboardInterrupt

    run(tmp_path, small, models=["mean", "ridge"])
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, small, models=["mean", "interrupted"])
    assert not {"report.html", "comparisons.parquet"} & {path.name for path in (tmp_path / "out").iterdir()}
