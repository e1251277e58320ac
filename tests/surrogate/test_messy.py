"""`fit` and `predict` with conditions, factors, several targets and gaps."""

import numpy as np
import pytest

import rnbench
from rnbench import InputError
from tests.messy import campaign, without

HUBS = [3, 4, 5]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("messy") / "model"
    rnbench.fit(without(campaign(), [2], [3, 7]), "ridge-per-line", out=path)
    return rnbench.load_model(path)


def covered(table):
    return table["measured"].between(table["low"], table["high"]).mean()


def test_each_target_is_predicted_in_whatever_order_the_data_has_them(model):
    new = campaign(seed=1)
    turned = new.rebuild(y=new.Y[:, ::-1], target=new.targets[::-1], conditions=dict(reversed(new.conditions.items())))
    spectra = rnbench.predict(model, turned).spectra
    for index, seat in enumerate(["driver", "rear"]):
        own = spectra[spectra["target"] == seat]
        np.testing.assert_array_equal(own["measured"], new.Y[:, index].ravel())
        assert np.sqrt(np.mean((own["predicted"] - own["measured"]) ** 2)) < 0.6
    assert 0.85 < covered(spectra) < 0.98
    assert model.errors.loc[("rear", "spectrum"), "rmse"] < 0.6


@pytest.mark.parametrize(("lacking", "value"), [(HUBS, np.nan), (HUBS, -50.0), ([0], np.nan)])
def test_gaps_widen_the_intervals_until_they_hold_again(model, lacking, value):
    new = campaign(seed=1, builds=30)
    whole, gaps = (rnbench.predict(model, each).spectra for each in (new, without(new, range(60), lacking, value)))
    hit = (gaps["sample"].astype(int) < 60) & (gaps["target"] == "driver")
    assert ((gaps["high"] - gaps["low"])[hit] > 1.5 * (whole["high"] - whole["low"])[hit]).all()
    assert 0.8 < covered(gaps[hit]) < 0.99
    np.testing.assert_allclose(*(each.loc[gaps["sample"].astype(int) >= 60, "high"] for each in (gaps, whole)))


def test_a_new_tyre_or_speed_is_flagged(model):
    new = campaign(seed=1, builds=2)
    tyres, speeds = ["c"] * 4 + ["a "] * 4, [50] * 7 + [130]
    changed = new.rebuild(factors=new.factors | {"Tyre": tyres}, conditions=new.conditions | {"speed [km/h]": speeds})
    prediction = rnbench.predict(model, changed)
    named = prediction.outside.query("channel in ['Tyre', 'speed']")
    assert named[["sample", "channel"]].to_numpy().tolist() == [*([row, "Tyre"] for row in "0123"), ["7", "speed"]]
    width = (prediction.levels["high"] - prediction.levels["low"]).groupby(prediction.levels["sample"]).mean()
    assert width["0"] > 1.5 * width["4"]


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"road": ["rough"] * 8}, "lacks the model's condition 'speed'"),
        ({"road": ["rough"] * 8, "Speed (mph)": [30] * 8}, "given in mph"),
        ({"road": ["rough"] * 8, "speed": ["fast"] * 8}, "given by names"),
    ],
)
def test_conditions_that_do_not_match_are_refused(model, conditions, message):
    with pytest.raises(InputError, match=message):
        rnbench.predict(model, campaign(builds=2).rebuild(conditions=conditions))


@pytest.mark.parametrize("name", ["auto", "lstm", "einn"])
def test_a_saved_model_predicts_gaps_as_before(tmp_path, name):
    data, new = campaign(builds=6), without(campaign(seed=1, builds=2), [0], HUBS)
    fitted = rnbench.fit(data, name, out=tmp_path / "model", settings={} if name == "auto" else {"epochs": 1})
    np.testing.assert_array_equal(*(rnbench.predict(each, new).levels["high"] for each in (fitted, tmp_path / "model")))


def test_the_commands(cli):
    rnbench.save_dataset(without(campaign(), [2], [7]), "data.npz")
    assert (
        "Missing from 1 of 64 runs: rear" in cli("fit", "--data", "data.npz", "--model", "ridge", "--out", "m").output
    )
    assert "0, rear (trained on)" in cli("predict", "m", "--data", "data.npz", "--out", "p.csv").output
    answer = cli("whatif", "m", "--set", "tyre=b", "--at", "speed=80 km/h", "--build", "V0-2").output
    assert "rear, rumble" in answer and "At speed 80" in answer
