"""Loading prior data: how a source is matched to the new vehicle's data, and which sources are refused."""

import logging
from dataclasses import replace

import numpy as np
import pytest

import rnbench
from rnbench import Channel, Dataset
from rnbench.data.parts import part_levels
from rnbench.data.spectra import a_weighting
from rnbench.fits.prior_data import load_priors
from rnbench.simulator import CoupledCampaign
from rnbench.utils.errors import InputError

FREQ = np.arange(20.0, 100.0, 2.0)
EAR = Channel("ear", unit="dB re 20 µPa")
HUB = Channel("hub z", unit="dB re 1 µm/s²")
MOUNT = [Channel(f"mount {axis}", unit="dB re 1 N/m", part="mount") for axis in "xz"]


def vehicle(seed, channels=(HUB, *MOUNT), target=EAR, freq=FREQ, builds=6, **arguments):
    """Return random spectra. The mount is 20 dB stiffer along z than along x, and gains 1 dB with each build."""
    rng = np.random.default_rng(seed)
    X = rng.normal(100, 1, (builds, len(channels), len(freq)))
    for index, channel in enumerate(channels):
        if channel.is_design:
            X[:, index] = (120 if channel.name.endswith("z") else 100) + np.arange(builds)[:, None]
    y = rng.normal(50, 1, (builds, 1 if isinstance(target, Channel) else len(target), len(freq)))
    arguments = {"name": f"car {seed}", "channels": channels, "target": target, **arguments}
    return Dataset(X if channels else None, y, freq, [f"B{build}" for build in range(builds)], **arguments)


def matched(source, new=None):
    new = vehicle(0) if new is None else new
    [prior] = load_priors(source, new)
    assert prior.dataset.schema is new.schema
    return prior.dataset, " ".join(prior.notes)


def test_a_source_like_the_new_data_is_unchanged(tmp_path):
    old = vehicle(1, channels=(*MOUNT[::-1], replace(HUB, name="Hub_Z")))
    rnbench.save_dataset(old, tmp_path / "old.parquet")
    dataset, notes = matched(tmp_path / "old.parquet", vehicle(0, builds=1))
    np.testing.assert_allclose(dataset.X, old.X[:, ::-1])
    np.testing.assert_allclose(dataset.Y, old.Y)
    assert not notes


def test_unmatched_names_are_missing_and_are_logged_in_both_directions(caplog):
    bush = Channel("bush z", unit="dB re 1 N/m", part="bush")
    new = vehicle(0, target=[EAR, replace(EAR, name="rear")])
    old = vehicle(1, channels=(replace(HUB, name="strut top"), bush), target=[replace(EAR, name="roof"), EAR])
    with caplog.at_level(logging.WARNING):
        dataset, _ = matched(old, new)
    assert np.isnan(dataset.X).all() and np.isnan(dataset.Y[:, 1]).all()
    np.testing.assert_allclose(dataset.Y[:, 0], old.Y[:, 1])
    for name in ("hub z", "strut top", "mount", "bush", "rear", "roof"):
        assert f": {name}." in caplog.text


def test_a_source_may_have_no_inputs():
    assert np.isnan(matched(vehicle(1, channels=()))[0].X).all()


@pytest.mark.parametrize(
    ("unit", "value"),
    [
        ("dB re 20 µPa", lambda freq: 60 + 10 * np.log10(0.5)),
        ("dB(A) re 20 µPa", lambda freq: 60 + 10 * np.log10(0.5) + a_weighting(freq)),
        ("dB re 1 Pa²/Hz", lambda freq: 10 * np.log10(4e-4)),
        ("Pa²/Hz", lambda freq: 4e-4),
        ("Pa", lambda freq: np.sqrt(2e-4)),
    ],
)
def test_power_is_conserved_on_other_lines_and_in_other_units(unit, value):
    """White noise of 60 dB in each hertz, which is 4e-4 Pa²/Hz, has 63 dB in lines of 2 Hz."""
    freq = np.arange(10.0, 200.0, 0.5)
    y = np.broadcast_to(value(freq), (1, len(freq)))
    dataset, notes = matched(Dataset(None, y, freq, ["B1"], target=Channel("ear", unit=unit)))
    np.testing.assert_allclose(dataset.Y, 60 + 10 * np.log10(2))
    assert "other spectral lines" in notes


def test_lines_outside_a_narrower_range_say_nothing_and_parts_keep_their_levels():
    old = vehicle(1, freq=FREQ[10:30])
    dataset, notes = matched(old)
    np.testing.assert_allclose(dataset.Y[..., 10:30], old.Y)
    assert not np.ptp(dataset.Y[..., :10], axis=0).any() and not np.ptp(dataset.X[:, 0, 30:], axis=0).any()
    np.testing.assert_allclose(part_levels(dataset.schema, dataset.X)[:, 0], 110 + np.arange(6))
    assert "covers 40 to 78 Hz" in notes


def test_a_part_is_compared_along_the_axis_that_both_have_in_any_unit():
    old = vehicle(1, channels=[Channel("TM:+Z", unit="N/mm", part="Mount")], builds=2)
    old.X[:, 0] = [[1000], [2000]]  # 120 and 126 dB re 1 N/m
    dataset, notes = matched(old)
    np.testing.assert_allclose(part_levels(dataset.schema, dataset.X)[:, 0], [110, 116.02], atol=0.01)
    assert "other axes" in notes


def test_a_part_without_an_axis_is_compared_by_its_mean():
    dataset, _ = matched(vehicle(1, channels=[Channel("mount", unit="dB re 1 N/m")]))
    np.testing.assert_allclose(part_levels(dataset.schema, dataset.X)[:, 0], 100 + np.arange(6))


def test_channels_in_units_that_cannot_be_converted_are_left_out():
    channels = [replace(HUB, unit="dB re 1 nm/s"), Channel("mount z", "stiffness", "Nm/rad", "mount")]
    dataset, notes = matched(vehicle(1, channels=channels))
    assert np.isnan(dataset.X).all()
    assert "hub z [dB re 1 nm/s]" in notes and "mount z [dB re 1 Nm/rad]" in notes


def test_covariates_are_matched_by_name_unit_and_category():
    new = vehicle(0, builds=2, conditions={"speed [km/h]": [50, 80], "load": [1, 2]}, factors={"tyre": ["B", "C"]})
    old = vehicle(1, builds=2, conditions={"Speed [mph]": [50, 25], "road": ["x", "y"]}, factors={"tyre": ["A", "b"]})
    dataset, notes = matched(old, new)
    np.testing.assert_allclose(dataset.covariates, [[80.4672, np.nan, np.nan], [40.2336, np.nan, 0]])
    for name in ("load", "road", "A", "C"):
        assert f": {name}." in notes


@pytest.fixture(scope="module")
def campaign():
    return CoupledCampaign(seed=1, seats=2)


@pytest.fixture(scope="module")
def new(campaign):
    return campaign.dataset(range(4))


def test_cross_spectra_are_kept_only_if_they_fit(campaign, new):
    old = campaign.related().dataset(range(2))
    dataset, _ = matched(old.of_target(1), new)
    np.testing.assert_array_equal(dataset.cross.with_targets[:, 1], old.cross.with_targets[:, 1])
    assert dataset.cross.heard.tolist() == [[False, True]] * 2
    channels = [replace(old.channels[0], name="other"), *old.channels[1:]]
    dataset, notes = matched(old.rebuild(channels=channels), new)
    assert dataset.cross is None and "cross-spectra" in notes


def power_of_pairs(y):
    return 10 * np.log10((10 ** (y[:, :140] / 10)).reshape(len(y), -1, 2).sum(axis=2))


DISGUISES = {
    "renamed": lambda y, freq: (y, freq),
    "rounded": lambda y, freq: (y.round(1), freq),
    "weighted": lambda y, freq: (y + a_weighting(freq) + 3, freq),
    "cropped": lambda y, freq: (y[:, 30:60], freq[30:60]),
    "five lines": lambda y, freq: (y[:, 30:35], freq[30:35]),
    "every second line": lambda y, freq: (y[:, ::2], freq[::2]),
    "summed lines": lambda y, freq: (power_of_pairs(y), freq[:140:2] + 1),
    "finer lines": lambda y, freq: (y.repeat(2, axis=1) - 3, np.arange(19.5, 301)),
    "shifted lines": lambda y, freq: ((y[:, 1:] + y[:, :-1]) / 2, freq[1:] - 1),
}


@pytest.mark.parametrize("builds", [1, 4])
@pytest.mark.parametrize("disguise", DISGUISES)
def test_one_run_of_the_new_vehicle_among_others_is_refused(campaign, new, disguise, builds):
    y, freq = DISGUISES[disguise](np.vstack([campaign.related().cae(2).Y[:, 0], new.Y[:1, 1]]), new.freq)
    source = Dataset(None, y, freq, ["a", "b", "c"], sample=["a", "b", "c"], target=new.target)
    with pytest.raises(InputError, match=rf"holds runs of the new vehicle \(1 of its 3\).*'c'.*'{new.sample[0]}'"):
        load_priors(source, new.take(np.arange(builds)))


@pytest.mark.parametrize("builds", [1, 4])
def test_the_same_designs_and_names_on_a_very_similar_car_are_accepted(campaign, new, builds):
    twin = campaign.related(0.1).measure({build: campaign.scales(build) for build in range(4)})
    assert len(load_priors([twin, campaign.cae(4)], new.take(np.arange(builds)))) == 2


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        (vehicle(1, target=replace(EAR, name="roof")), r"no microphone in common.*roof.*ear"),
        (vehicle(1, target=replace(EAR, unit="dB re 1 µm/s²")), "no microphone in common"),
        (vehicle(1, freq=FREQ + 200), "frequencies must overlap"),
        (vehicle(1).without_target(), "no microphone spectra"),
        ([vehicle(1), vehicle(1, name="again").take(np.arange(3))], "given twice"),
        ([3], "type int"),
    ],
)
def test_a_useless_source_is_refused(sources, message):
    with pytest.raises(InputError, match=message):
        load_priors(sources, vehicle(0))


def test_sources_with_one_name_get_distinct_names():
    priors = load_priors([vehicle(seed, name="old") for seed in (1, 2, 3)], vehicle(0).without_target())
    assert [prior.dataset.name for prior in priors] == [prior.name for prior in priors] == ["old", "old (2)", "old (3)"]
