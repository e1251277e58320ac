"""Studies of a campaign with conditions, factors, several targets and gaps."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge

import rnbench
from rnbench import registry
from rnbench.preprocessing.augmentation import Augmenter, mixup
from rnbench.preprocessing.imputation import mask_dead_sensors
from tests.messy import FREQ, campaign, without
from tests.studies import held_out, run

FIVE = {"protocols": {"grouped": 5}}
HUBS, REAR = [3, 4, 5], 7


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    data = without(without(without(campaign(), [0, 9], HUBS, -80.0), [20], [REAR]), range(4, 8), [1])
    return run(tmp_path_factory.mktemp("messy"), data, models=["mean", "ridge-per-line", "auto"], **FIVE)


def test_the_mean_knows_the_conditions_so_skill_is_not_flattered(study):
    rows = study.predictions.query("model == 'mean' and split == 0 and target == 'driver'")
    data = campaign()
    trained = ~np.isin(data.group, rows["group"])
    for row in rows.to_dict("records"):
        alike = trained & (np.array(data.conditions["speed [km/h]"]) == row["speed"])
        alike &= np.array(data.conditions["road"]) == row["road"]
        assert np.abs(row["y_pred"] - data.Y[alike, 0].mean(axis=0)).mean() < 0.2
    board = study.leaderboard().set_index("model")
    assert board.loc["mean", "skill"] == pytest.approx(0, abs=0.005)
    assert board.loc["ridge-per-line", "rmse"] < 0.8 < 2 < board.loc["mean", "rmse"] < 3


def test_scores_pool_the_measured_targets_and_the_breakdown_parts_them(study):
    rows = study.predictions.query("model == 'auto'")
    assert len(rows) == 2 * 64 - 1
    rows = rows.assign(square=np.mean((np.stack(rows["y_pred"]) - np.stack(rows["y_true"])) ** 2, axis=1))
    scores = held_out(study).query("model == 'auto'").set_index("split")["rmse"]
    np.testing.assert_allclose(rows.groupby("split")["square"].mean() ** 0.5, scores.sort_index())
    errors = study.errors_by().query("model == 'auto'").set_index(["by", "value"])["rmse"]
    assert len(errors) == 6
    for column, value, shown in (("target", "rear", "rear"), ("speed", 80, "80 km/h"), ("road", "rough", "rough")):
        mse_by_build = rows[rows[column] == value].groupby("group")["square"].mean()
        assert errors[column, shown] == pytest.approx(np.sqrt(mse_by_build.mean()))


def test_gaps_and_dead_sensors_are_named_in_the_terminal_and_the_report(study, cli):
    for text in (cli("compare", study.folder).output, rnbench.report(study.folder).read_text()):
        assert "taken as dead: hub x, hub y, hub z in run 0" in text
        assert "Missing from 1 of 64 runs: rear" in text and "Missing from 4 of 64 runs: mount" in text
        assert "80 km/h" in text


def test_arrays_get_the_quality_checks_too(tmp_path):
    data = campaign(speeds=(50, 50, 80, 80))
    Y = data.Y.copy()
    Y[5, 0, FREQ < 100] += 15
    clean, faulty = (run(tmp_path, each, out, models=["mean"]) for out, each in (("a", data), ("b", data.rebuild(y=Y))))
    assert clean.provenance.datasets["messy"].findings == []
    (finding,) = faulty.provenance.datasets["messy"].findings
    assert "Run 5 is" in finding and "driver, from 20 to 90 Hz" in finding


@pytest.mark.parametrize("value", [np.nan, -60.0])
def test_a_lost_triaxial_sensor_costs_little(tmp_path, value):
    """The hubs alone show the scatter of a run, so those two runs must err by it: 1.1 dB beside the others' 0.5."""
    data = campaign(roads=["rough"])
    whole, lost = (
        run(tmp_path, each, out, models=["auto", "ridge-per-line"], **FIVE).leaderboard().set_index("model")["rmse"]
        for out, each in (("whole", data), ("lost", without(data, [3, 20], HUBS, value)))
    )
    assert (lost**2 - whole**2 < 1.5 * 2 / 32 * 1.25).all()


def test_every_model_takes_it_all(tmp_path):
    rnbench.estimator("regressor")(Ridge)
    rnbench.model("single")(lambda channels: torch.nn.Sequential(torch.nn.Conv1d(channels, 1, 1), torch.nn.Flatten()))
    rnbench.model("joint")(
        lambda channels, targets: torch.nn.Sequential(torch.nn.Conv1d(channels, targets, 1), torch.nn.Flatten())
    )
    rnbench.loss("worst")(lambda y_pred, y_true: (y_pred - y_true).abs().view(-1, len(FREQ)).amax(1))
    models = [*(model.name for model in registry.registered(registry.Model))]
    models.append({"model": "joint", "variant": "own loss", "settings": {"loss": "worst"}})
    data = without(without(campaign(builds=8), [0], HUBS), [5], [REAR])
    results = run(tmp_path, data, models=models, protocols={"grouped": 2, "paper": 1}, settings={"epochs": 1})
    assert set(results.scores["status"]) == {"ok"}
    # Six channels; speed, two roads, two tyres and pressure; and a bias.
    weights = held_out(results).groupby("model")["parameters"].first()
    assert weights["single"] == weights["joint"] == 2 * (6 + 6 + 1)


def test_a_network_learns_each_target_and_the_factors(tmp_path):
    rnbench.model("joint")(
        lambda channels, targets: torch.nn.Sequential(torch.nn.Conv1d(channels, targets, 1), torch.nn.Flatten())
    )
    settings = {"epochs": 150, "lr": 0.02, "scaling": "line"}
    results = run(tmp_path, campaign(), models=["joint"], protocols={"grouped": 1}, settings=settings)
    assert results.errors_by().query("by == 'target'")["skill"].min() > 0.6


def test_a_factor_that_only_names_the_build_does_no_harm(tmp_path):
    data = campaign()
    named = data.rebuild(factors=data.factors | {"VIN": data.group})
    without_it, with_it = (
        run(tmp_path, each, str(len(each.factors)), models=["ridge-per-line"]) for each in (data, named)
    )
    np.testing.assert_allclose(held_out(with_it)["rmse"], held_out(without_it)["rmse"])


def test_augmentation_never_blends_categories():
    data = campaign()
    made = Augmenter(mixup).augment(data, 400, seed=0)
    for kind, name in (("conditions", "road"), ("factors", "Tyre")):
        parents = np.array(getattr(data, kind)[name])[made.parents]
        assert (parents == np.array(getattr(made, kind)[name])[:, None]).all()
    share = (made.X[:, 0, 0] - data.X[made.parents[:, 0], 0, 0]) / np.diff(data.X[made.parents, 0, 0] + [0, 1e-12])[
        :, 0
    ]
    speeds = np.array(data.conditions["speed [km/h]"])[made.parents]
    apart = data.group[made.parents[:, 0]] != data.group[made.parents[:, 1]]
    expected = speeds[:, 0] + share * np.diff(speeds)[:, 0]
    np.testing.assert_allclose(np.array(made.conditions["speed [km/h]"])[apart], expected[apart])


def test_own_bands_replace_the_default_three(tmp_path):
    results = run(tmp_path, campaign(), models=["mean"], bands={"drum": [25, 65]}, protocols={"grouped": 1})
    levels = [
        10 * np.log10((10 ** (np.stack(results.predictions[y])[:, 1:5] / 10)).sum(1)) for y in ("y_true", "y_pred")
    ]
    scores = held_out(results).iloc[0]
    assert scores["drum_error"] == pytest.approx(np.abs(levels[0] - levels[1]).mean())
    assert pd.isna(scores["boom_error"]) and "Drum" in rnbench.report(results.folder).read_text()
    with pytest.raises(rnbench.InputError, match="cannot give the band"):
        run(tmp_path, campaign(), "fine", models=["mean"], bands={"drum": [31, 34]})


def test_a_channel_that_most_runs_lack_is_refused(tmp_path):
    with pytest.raises(rnbench.InputError, match="'hub x' is missing from 40 of the 64 runs"):
        run(tmp_path, without(campaign(), range(40), [3]), models=["mean"])


def test_wide_or_tabled_values_are_not_taken_for_dead_sensors():
    rng = np.random.default_rng(0)
    table = np.where(np.arange(20) < 2, 50.0, 120.0)
    X = np.stack([table, np.linspace(20, 130, 20)], axis=1)[..., None].repeat(len(FREQ), axis=2)
    data = rnbench.Dataset(X, 40 + X[:, 1] / 2 + rng.normal(size=(20, len(FREQ))), FREQ, range(20))
    assert not mask_dead_sensors(data).missing.any()


@pytest.mark.parametrize("suffix", [".parquet", ".npz"])
def test_a_file_keeps_everything(tmp_path, suffix):
    extras = {
        "date": ["2026-03-01"] * 64,
        "family": ["red car"] * 64,
        "bands": {"drum": (25, 65)},
        "findings": ["Hum."],
    }
    data = without(campaign(), [1], [0, REAR]).rebuild(**extras)
    rnbench.save_dataset(data, tmp_path / f"data{suffix}")
    again = rnbench.load_dataset(tmp_path / f"data{suffix}")
    assert (again.fingerprint, again.findings, again.factors) == (data.fingerprint, ("Hum.",), data.factors)
