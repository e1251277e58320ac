"""Files that a released rnbench wrote, which must always open. Never regenerate them; add a folder a version."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rnbench
from rnbench.benchmark.results.store import Store
from tests.studies import run

V1, V2 = (Path(__file__).parent / "stored" / version for version in ("v1", "v2"))
PREDICTED = json.loads((V1 / "predicted.json").read_text())


def assert_agrees_with(earlier_effects, table):
    """What-if answers are computed when they are asked for, so they follow today's method and not the stored one."""
    np.testing.assert_allclose(table["effect"], earlier_effects, atol=0.7)
    assert ((table["low"] < earlier_effects) & (earlier_effects < table["high"])).all()


@pytest.mark.parametrize("name", ["dataset.parquet", "dataset.npz"])
def test_datasets(name):
    data = rnbench.load_dataset(V1 / name)
    assert data.X.shape == (8, 3, 12) and data.simulated
    assert (data.X.sum(), data.y.sum(), data.freq[-1]) == pytest.approx((34643.355, 5137.157, 284))
    assert (data.sample[-1], data.group[-1], data.target.unit) == ("B08-1", "B08", "dB re 20 µPa")
    assert data.channels[2] == rnbench.Channel("left front strut z", "stiffness", "dB re 1 N/m", "front strut")


def test_results(tmp_path):
    folder = shutil.copytree(V1 / "results", tmp_path / "results")
    results = rnbench.Results(folder)
    rows = {"scores": 20, "predictions": 16, "grid": 20, "curves": 5, "learning": 15, "comparisons": 12}
    assert {name: len(getattr(results, name)) for name in rows} == rows
    assert results.scores["rmse"].sum() == pytest.approx(37.373305)
    assert results.dataset("dataset").X.shape == (8, 3, 12)
    assert len(Store(folder).records) == 45
    assert "cnn" in rnbench.report(folder).read_text()


@pytest.mark.parametrize(
    ("name", "predicted", "high"),
    [("auto", 53.51205, 56.48083), ("ridge", 53.51205, 55.69966), ("afw-lstm", 51.65947, 57.47203)],
)
def test_models(name, predicted, high):
    spectra = rnbench.predict(V1 / f"{name}.model", V1 / "dataset.parquet").spectra
    assert (spectra["predicted"].mean(), spectra["high"].mean()) == pytest.approx((predicted, high), abs=1e-3)
    effects = rnbench.whatif(V1 / f"{name}.model", {"front strut": 0.7}).set_index("band")
    assert effects.loc["rumble", "low"] < -1.82 < effects.loc["rumble", "high"]


@pytest.mark.parametrize("name", sorted(PREDICTED.keys() - {"weighted"}))
def test_version_1_models_predict_what_they_did(name):
    """predicted.json holds what version 0.1.0 made of these inputs."""
    data = rnbench.load_dataset(V1 / "dataset.parquet")
    new = rnbench.Dataset(data.X[:2] + np.sin(np.arange(12)), None, data.freq, channels=data.channels)
    prediction = rnbench.predict(V1 / f"{name}.model", new, plugins=[V1 / "plugin.py"])
    found = {
        "predicted": prediction.spectra["predicted"],
        "high": prediction.spectra["high"],
        "levels": prediction.levels["high"],
    }
    for figure, values in found.items():
        np.testing.assert_allclose(values, PREDICTED[name][figure], atol=2e-4)
    assert_agrees_with(PREDICTED[name]["effects"], rnbench.whatif(V1 / f"{name}.model", {"front strut": 0.7}))


def test_a_weighted_target_of_version_1_is_no_longer_weighted_twice():
    data = rnbench.load_dataset(V1 / "dataset.parquet")
    new = rnbench.Dataset(data.X[:2] + np.sin(np.arange(12)), None, data.freq, channels=data.channels)
    weighted, plain = (rnbench.predict(V1 / f"{name}.model", new) for name in ("weighted", "ridge"))
    np.testing.assert_allclose(weighted.spectra["predicted"], PREDICTED["weighted"]["predicted"], atol=2e-4)
    np.testing.assert_allclose(weighted.levels["predicted"], plain.levels["predicted"], atol=1e-6)
    with pytest.raises(rnbench.InputError, match="Fit it again"):
        rnbench.whatif(V1 / "weighted.model")


@pytest.mark.parametrize("passed_on", [False, True])
def test_a_version_1_folder_takes_its_own_data_again_and_no_other(tmp_path, small, passed_on):
    left_out = shutil.ignore_patterns("data", "fits") if passed_on else None
    folder = shutil.copytree(V1 / "results", tmp_path / "out", ignore=left_out)
    with pytest.raises(rnbench.InputError, match="other data"):
        run(tmp_path, small, models=["mean"])
    before = rnbench.Results(folder).scores.query("model == 'mean'")["rmse"].tolist()
    again = run(tmp_path, V1 / "dataset.npz", overrides={"force": passed_on}, models=["mean"])
    assert again.scores["rmse"].tolist() == pytest.approx(before)
    assert len(rnbench.Results(folder / "earlier" / "1").scores) == 20
    assert len(Store(folder).records) == (5 if passed_on else 50)


def test_a_version_1_model_suggests_but_has_no_unbuilt_spectra():
    assert rnbench.suggest(V1 / "auto.model")["effect"][0] < 0
    with pytest.raises(rnbench.InputError, match="Fit it again"):
        rnbench.Variant(V1 / "auto.model").spectra()


@pytest.mark.parametrize("name", ["dataset.parquet", "dataset.npz", "campaign/manifest.yaml"])
def test_version_2_datasets_and_their_manifest(name):
    data = rnbench.import_campaign(V2 / name).dataset if name.endswith(".yaml") else rnbench.load_dataset(V2 / name)
    assert (data.X.shape, data.y.shape) == ((16, 4, 7), (16, 2, 7)) and data.simulated
    assert (data.X.sum(), data.y.sum()) == pytest.approx((51055.349, 15417.462))
    assert (data.conditions["speed [km/h]"][-1], data.factors["Tyre"][-1], data.family[-1]) == (80, "A", "car 1")
    assert data.date[-1] == np.datetime64("2026-03-24") and data.channels[2].at == ("Front hub",)
    assert data.cross.pairs[0, 0, 0] == pytest.approx(0.03896 - 0.01684j, abs=1e-4)
    assert list(data.user_bands) == ["low", "high"]


def test_version_2_results(tmp_path):
    folder = shutil.copytree(V2 / "results", tmp_path / "results")
    results = rnbench.Results(folder)
    rows = {"scores": 30, "predictions": 108, "breakdown": 60, "comparisons": 33, "build_scores": 21}
    assert {name: len(getattr(results, name)) for name in rows} == rows
    assert results.scores["rmse"].sum() == pytest.approx(74.18517)
    assert len(Store(folder).records) == 15
    assert "otpa" in rnbench.report(folder).read_text()


@pytest.mark.parametrize("name", ["auto", "paths", "otpa", "cnn"])
def test_version_2_models_answer_what_they_did(name):
    model = rnbench.load_model(V2 / f"{name}.model")
    prediction = rnbench.predict(model, V2 / "dataset.parquet")
    found = {
        "predicted": prediction.spectra["predicted"][:14],
        "high": prediction.spectra["high"][:14],
        "levels": prediction.levels["high"][:6],
    }
    stored = json.loads((V2 / "predicted.json").read_text())
    for figure, values in found.items():
        np.testing.assert_allclose(values, stored[name][figure], atol=1e-3)
    # All four models have the same data. Version 2 answered best with `auto`, so all are compared with that.
    assert_agrees_with(stored["auto"]["effects"], rnbench.whatif(model, {"Front": 0.7}))
    variant = rnbench.Variant(model, {"Front": 0.7}, build="B2")
    assert (variant.spectra()["low"] < stored["auto"]["unbuilt"]).all()
    assert variant.against({"low": 200})["probability"].min() == 1 and len(rnbench.suggest(model))


def test_a_version_2_model_answers_as_a_new_fit_of_its_data_does():
    old, new = (rnbench.whatif(model) for model in (V2 / "auto.model", rnbench.fit(V2 / "dataset.parquet")))
    old, new = (table.sort_values(["target", "band", "part", "factor"]) for table in (old, new))
    np.testing.assert_allclose(old["effect"], new["effect"], atol=0.1)


def test_a_version_2_model_keeps_its_contributions():
    loudest = rnbench.paths(V2 / "auto.model").bands.query("band == 'low'").groupby("target").head(1)
    assert loudest["part"].tolist() == ["Front", "Rear"]
    assert loudest["level"].tolist() == pytest.approx([75.1, 75.9], abs=0.06)
