from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rnbench
from rnbench import Channel, Dataset, InputError
from rnbench.data.spectra import power_sum
from rnbench.datasets.simulator import Campaign
from rnbench.surrogate.fitting import fit
from rnbench.surrogate.prediction import predict
from tests.levels import overall_dba


@pytest.fixture(scope="module")
def unseen():
    return Campaign().dataset(range(20, 60))


def without_target(data, **changes):
    return Dataset(**{"X": data.X, "y": None, "freq": data.freq, "channels": data.channels, **changes})


def test_intervals_cover_nine_in_ten_lines_of_unseen_builds(vehicle_model, unseen):
    spectra = predict(vehicle_model, unseen).spectra
    assert 0.85 < spectra["measured"].between(spectra["low"], spectra["high"]).mean() < 0.95


def test_intervals_follow_the_known_scatter_of_each_line():
    rng, freq = np.random.default_rng(0), np.linspace(20, 300, 40)
    scatter = np.linspace(0.5, 3, 40)
    y = 60 + scatter * rng.normal(size=(300, 40)) + rng.normal(size=(300, 1))
    data = Dataset(rng.normal(size=(300, 1, 40)), y, freq, range(300))
    prediction = predict(fit(data, "mean"), data)
    np.testing.assert_allclose(prediction.spectra.eval("high - predicted")[:40], 1.645 * np.hypot(scatter, 1), rtol=0.2)
    boom = prediction.levels.query("band == 'boom'")
    assert boom["measured"].between(boom["low"], boom["high"]).mean() == pytest.approx(0.9, abs=0.04)


def test_levels_are_those_of_the_spectra(vehicle_model, unseen):
    prediction = predict(vehicle_model, without_target(unseen))
    assert "measured" not in prediction.spectra
    spectra = prediction.spectra["predicted"].to_numpy().reshape(unseen.y.shape)
    levels = prediction.levels.groupby("band")["predicted"]
    np.testing.assert_allclose(levels.get_group("rumble"), power_sum(spectra[:, 20:70]))
    np.testing.assert_allclose(levels.get_group("overall dB(A)"), overall_dba(spectra, unseen.freq))


def test_channels_are_matched_by_name_and_spare_channels_and_lines_ignored(vehicle_model, unseen):
    X = np.pad(unseen.X[:, ::-1], [(0, 0), (1, 0), (1, 1)])
    channels = ["spare", *(channel.name for channel in unseen.channels[::-1])]
    shuffled = without_target(unseen, X=X, channels=channels, freq=[18, *unseen.freq, 302])
    expected = predict(vehicle_model, without_target(unseen)).spectra
    pd.testing.assert_frame_equal(predict(vehicle_model, shuffled).spectra, expected)


def test_data_that_does_not_match_is_refused(vehicle_model, unseen):
    first, *others = unseen.channels
    for changes, message in (
        ({"X": unseen.X[:, 1:], "channels": others}, "lacks 1 of the model's 30 channels.*whatif"),
        ({"channels": [replace(first, unit="m/s²"), *others]}, "is in 'm/s²'"),
        ({"channels": [replace(first, unit="dB re 1 m/s²"), *others]}, "is in 'dB re 1 m/s²'"),
        ({"freq": unseen.freq / 2}, "141 lines from 20 to 300 Hz"),
    ):
        with pytest.raises(InputError, match=message):
            predict(vehicle_model, without_target(unseen, **changes))


def test_it_warns_outside_the_training_range(vehicle_model, caplog):
    campaign = Campaign()
    X = [campaign.measure(np.array([1, 1, factor, 1, 1, 1, 1, 1]))[0] for factor in (1.1, 3)]
    data = Dataset(X, None, campaign.freq, channels=campaign.preset.channels, sample=["mild", "wild"])
    prediction = predict(vehicle_model, data)
    assert prediction.levels.groupby("sample")["outside_range"].all().to_dict() == {"mild": False, "wild": True}
    assert "wild is outside the training range in left front strut" in caplog.text


def test_the_command_writes_tables_and_a_plot(cli, vehicle_model, unseen):
    rnbench.save_dataset(without_target(unseen, X=unseen.X[:2], sample=["=1+1", "$\\bad$"]), "new.parquet")
    expected = predict(vehicle_model, "new.parquet")
    result = cli("predict", vehicle_model, "--data", "new.parquet", "--out", "out.csv")
    assert f"{expected.levels['predicted'][0]:.1f} ± " in result.output
    np.testing.assert_allclose(pd.read_csv("out.csv")["high"], expected.spectra["high"])
    assert pd.read_csv("out-levels.csv")["sample"][0] == "'=1+1"
    assert Path("out-plot.png").read_bytes().startswith(b"\x89PNG")
    assert cli("predict", vehicle_model, "--data", "new.parquet", "--out", "out.csv").exit_code == 0
    assert "left alone" in cli("predict", vehicle_model, "--data", "new.parquet", "--out", "new.parquet").stderr


def test_a_target_that_is_not_in_db_has_spectra_but_no_levels(cli, small):
    rnbench.save_dataset(Dataset(small.X, small.y, small.freq, small.group, target=Channel("p", unit="Pa")), "pa.npz")
    assert "Pa" in cli("fit", "--data", "pa.npz", "--model", "ridge", "--out", "model").output
    assert "no band levels" in cli("predict", "model", "--data", "pa.npz", "--out", "out.parquet").output
    assert len(pd.read_parquet("out.parquet")) == small.y.size
    assert "unit is 'Pa'" in cli("whatif", "model").stderr


def test_unnamed_channels_must_be_as_many_as_the_models(small):
    model, X = fit(small, "ridge"), np.concatenate([small.X[:, :1], small.X], axis=1)
    with pytest.raises(InputError, match="4 channels without names, and the model has 3"):
        predict(model, Dataset(X, None, small.freq))


def test_samples_of_training_builds_are_marked_whatever_they_are_called(vehicle_model, small, cli):
    data = rnbench.simulate(builds=23, runs=2).take(np.arange(36, 46))
    renamed = without_target(data, X=data.X.astype(np.float32))
    for each in (data, renamed):
        assert predict(vehicle_model, each).levels["trained_on"][::4].tolist() == [True] * 4 + [False] * 6
    rnbench.save_dataset(data, "data.npz")
    assert cli("predict", vehicle_model, "--data", "data.npz").stdout.count("trained on)") == 4
    unnamed = Dataset(np.stack([small.X[0] + 1, small.X[5]]), None, small.freq)
    assert predict(fit(small, "mean"), unnamed).spectra["trained_on"][::17].tolist() == [False, True]


def test_another_microphone_is_not_shown_as_measured(vehicle_model, unseen, caplog):
    def measured(**target):
        data = without_target(unseen, y=unseen.y, group=unseen.group, target=replace(unseen.target, **target))
        return "measured" in predict(vehicle_model, data).spectra

    assert measured(name="Driver's Ear", unit="dB re 20 uPa") and "left out" not in caplog.text
    assert not measured(name="rear seat") and "they are of 'rear seat'" in caplog.text
    assert not measured(unit="dB(A) re 20 µPa")


def test_channels_match_however_their_names_and_units_are_spelt(vehicle_model, unseen):
    typed = [replace(each, name=each.name.upper(), unit=each.unit.replace("µ", "u")) for each in unseen.channels]
    spectra = [predict(vehicle_model, without_target(unseen, channels=own)).spectra for own in (typed, unseen.channels)]
    pd.testing.assert_frame_equal(*spectra)
