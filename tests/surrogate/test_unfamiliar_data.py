"""What `predict` says about data that is unlike the training data, and about data that only seems so."""

import numpy as np
import pytest

import rnbench
from rnbench import Channel, Dataset, InputError
from tests.messy import campaign, without

WARNING = "The model does not describe this data"


def flags(prediction, column):
    return prediction.spectra.groupby("sample", sort=False)[column].first().to_numpy()


def speed_sweep(speeds, seed=0):
    """Eight builds. At standstill, every channel is about 38 dB quieter than on the road."""
    rng = np.random.default_rng(seed)
    freq = np.arange(20, 301, 8.0)
    speed = np.ravel(np.broadcast_to(speeds, (8, 4)))
    level = np.where(speed == 0, -38, speed / 20 - 4) + rng.normal(0, 1, 8).repeat(4)
    X = 100 + level[:, None, None] + rng.normal(0, 0.4, (32, 2, len(freq)))
    y = X.mean(axis=1) - 45 + rng.normal(0, 0.3, (32, len(freq)))
    channels = [Channel(f"hub {axis}", "acceleration", "dB re 1 µm/s²") for axis in "xz"]
    builds = [f"V{seed}-{number}" for number in np.arange(8).repeat(4)]
    return Dataset(X, y, freq, builds, channels=channels, target="ear", conditions={"speed [km/h]": speed})


@pytest.fixture(scope="module")
def sweep_model():
    return rnbench.fit(speed_sweep([0, 60, 80, 100]))


@pytest.mark.parametrize("rows", [range(32), [0]])
def test_a_quiet_condition_is_not_taken_as_dead(sweep_model, caplog, rows):
    for seed in (0, 1):
        levels = rnbench.predict(sweep_model, speed_sweep([0, 60, 80, 100], seed).take(np.array(rows))).levels
        assert (levels["predicted"] - levels["measured"]).abs().max() < 1.5
    assert "dead" not in caplog.text


def test_dead_inputs_and_microphones_are_found_at_a_quiet_condition(sweep_model, caplog):
    data = without(without(speed_sweep([0, 60, 80, 100], seed=1), [0], [1], 25.0), [4], [2], -20.0)
    spectra = rnbench.predict(sweep_model, data).spectra
    assert "taken as dead: hub z in run 0; ear in run 4." in caplog.text
    assert spectra.loc[spectra["measured"].isna(), "sample"].unique().tolist() == ["4"]


def test_a_quiet_condition_with_few_or_no_training_runs_is_not_taken_as_dead(caplog):
    speeds = np.tile([60, 60, 80, 100], (8, 1))
    on_the_road = rnbench.fit(speed_sweep(speeds), "ridge-per-line")
    speeds[:2, 0] = 0
    rarely_at_rest = speed_sweep(speeds)
    assert not [text for text in rnbench.fit(rarely_at_rest, "ridge-per-line").about.findings if "dead" in text]
    assert flags(rnbench.predict(on_the_road, rarely_at_rest), "outside_range")[[0, 4]].all()
    assert "dead" not in caplog.text
    rnbench.predict(on_the_road, without(rarely_at_rest, [0], [1], 20.0))
    assert "taken as dead: hub z in run 0." in caplog.text
    with pytest.raises(InputError, match="All inputs of 0 are missing"):
        rnbench.predict(on_the_road, without(rarely_at_rest, [0], [0, 1, 2], -50.0))


def test_another_vehicle_with_the_same_names_and_parts(vehicle_model, cli, caplog):
    training, other = rnbench.simulate(builds=8, runs=1), rnbench.simulate(builds=8, runs=1, seed=1)
    is_part = np.array([channel.is_design for channel in training.channels])
    other = other.rebuild(X=np.where(is_part[:, None], training.X, other.X))
    prediction = rnbench.predict(vehicle_model, other)
    levels = prediction.levels
    outside = (~levels["measured"].between(levels["low"], levels["high"])).sum()
    assert outside > 16
    assert f"{outside} of 32 measured levels" in caplog.text
    assert WARNING in caplog.text
    assert not levels["trained_on"].any()
    assert not rnbench.predict(vehicle_model, other.rebuild(y=None)).levels["trained_on"].any()
    rnbench.save_dataset(other, "other.parquet")
    assert f"{outside} of 32 measured levels" in cli("predict", vehicle_model, "--data", "other.parquet").stdout


def test_another_body_on_the_same_chassis(vehicle_model, caplog):
    training = rnbench.simulate(builds=4, runs=1)
    assert not rnbench.predict(vehicle_model, training.rebuild(y=training.y + 8)).levels["trained_on"].any()
    assert "16 of 16 measured levels" in caplog.text


def test_training_runs_do_not_hide_the_misses_of_one_new_build(vehicle_model, caplog):
    data = rnbench.simulate(builds=21, runs=1)
    y = data.y.copy()
    y[20] += 8
    assert flags(rnbench.predict(vehicle_model, data.rebuild(y=y)), "trained_on").tolist() == [True] * 20 + [False]
    assert "Without the training builds, 4 of 4 measured levels" in caplog.text


def test_new_builds_of_the_same_vehicle_get_a_count_but_no_warning(vehicle_model, caplog):
    prediction = rnbench.predict(vehicle_model, rnbench.simulate(builds=40, runs=1).take(np.arange(20, 40)))
    assert prediction.coverage.measured == 80
    assert WARNING not in caplog.text


@pytest.mark.parametrize(("height", "is_flagged"), [(0.5, False), (4.0, True), (12.0, True)])
def test_a_part_whose_curve_has_a_new_peak_is_flagged(vehicle_model, caplog, height, is_flagged):
    """The part is the softest in training, so that a peak of 4 dB stays inside the range of the training curves."""
    data = rnbench.simulate()
    channel = [item.name for item in data.channels].index("left front strut z")
    softest = data.take(np.array([data.X[:, channel].mean(axis=1).argmin()]))
    X = softest.X.copy()
    X[:, channel] += height * np.exp(-(((data.freq - 66) / 4) ** 2))
    prediction = rnbench.predict(vehicle_model, softest.rebuild(X=X))
    assert prediction.outside["channel"].tolist() == ["left front strut z"] * is_flagged
    assert ("in left front strut z around 66 Hz" in caplog.text) == is_flagged
    assert not prediction.levels["trained_on"].any()


def test_a_response_with_a_new_resonance_is_flagged(vehicle_model):
    run = rnbench.simulate(builds=1, runs=1)
    X = run.X.copy()
    X[:, 0, (run.freq >= 28) & (run.freq <= 32)] += 20
    assert rnbench.predict(vehicle_model, run.rebuild(X=X)).outside["channel"].tolist() == [run.channels[0].name]


@pytest.fixture(scope="module")
def tyre_model():
    return rnbench.fit(campaign(builds=8))


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize("factor", ["Tyre", "Pressure [bar]"])
def test_builds_that_differ_only_in_a_factor_are_new(tyre_model, factor, renamed):
    data = campaign(builds=8)
    values = list(data.factors[factor])
    for row in range(8):  # the first two builds
        values[row] = {"A": "B", "B": "A"}.get(values[row], 2.3)
    group = np.char.add(data.group, "x") if renamed else data.group
    changed = data.rebuild(y=None, group=group, factors=data.factors | {factor: values})
    assert flags(rnbench.predict(tyre_model, changed), "trained_on").tolist() == [False] * 8 + [True] * 24


def test_factors_count_in_a_model_without_parts():
    data = campaign(builds=8)
    data = data.rebuild(X=data.X[:, 3:], channels=data.channels[3:])
    model = rnbench.fit(data, "ridge-per-line")
    assert flags(rnbench.predict(model, data), "trained_on").all()
    changed = data.rebuild(factors=data.factors | {"Tyre": ["C"] * 32})
    assert not flags(rnbench.predict(model, changed), "trained_on").any()


def test_a_training_build_is_recognised_despite_a_missing_table(tyre_model):
    assert flags(rnbench.predict(tyre_model, without(campaign(builds=8), range(4), [0])), "trained_on").all()


def test_a_model_given_as_data_is_named(vehicle_model):
    with pytest.raises(InputError, match="is a saved model, but a dataset"):
        rnbench.predict(vehicle_model, vehicle_model)
