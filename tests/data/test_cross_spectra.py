import pickle

import numpy as np
import pytest

import rnbench
from rnbench.data.measurement_points import parse_direction, point_name
from rnbench.preprocessing.augmentation import Augmenter, mixup
from rnbench.preprocessing.imputation import mask_dead_sensors
from tests.rig import Rig

RIG, HUBS = Rig(seconds=4, top=50, seats=2), np.arange(12)


@pytest.fixture(scope="module")
def data():
    return RIG.dataset(range(6))


def scipy_coherency(build):
    cross = np.moveaxis(RIG.cross(RIG.signals(build)), 2, 0)
    size = np.sqrt(np.einsum("laa->la", cross).real)
    return cross / size[:, None] / size[..., None]


def test_coherencies_follow_their_rows_channels_and_targets(data):
    own, order, expected = data.take(np.array([4, 1])).of_target(1).cross, np.array([7, 0, 3]), scipy_coherency(1)
    np.testing.assert_allclose(own.coherency_matrix(1, order), expected[:, order][:, :, order], atol=1e-6)
    np.testing.assert_allclose(own.target_coherency(1, order), expected[:, order, 13], atol=1e-6)
    renumbered = own.of_inputs(np.array([14, *order]), np.arange(2, 5))
    np.testing.assert_array_equal(renumbered.coherency_matrix(1, np.arange(1, 4)), own.coherency_matrix(1, order)[2:5])


def test_nothing_of_the_target_is_left_without_it(data):
    def other_seats(build, signals):
        return np.vstack([signals[:12], signals[12:, ::-1]])

    other = RIG.dataset(range(6), edit=other_seats)
    assert other.fingerprint != data.fingerprint
    for hidden in (data.without_target(), data.replace(Y=None)):
        assert pickle.dumps(hidden.cross) == pickle.dumps(other.without_target().cross)
        assert hidden.cross.with_targets.base is None or not hidden.cross.with_targets.base.size


def test_phase_alone_changes_the_fingerprint(data):
    reversed_ = RIG.dataset(range(6), edit=lambda build, signals: signals * np.r_[-1, np.ones(13)][:, None])
    assert reversed_.spectra_digest == data.spectra_digest and reversed_.fingerprint != data.fingerprint
    assert data.without_cross_spectra().fingerprint != data.fingerprint


@pytest.mark.parametrize("suffix", ["parquet", "npz"])
def test_files_keep_them(data, tmp_path, suffix):
    rnbench.save_dataset(data, tmp_path / f"a.{suffix}")
    assert rnbench.load_dataset(tmp_path / f"a.{suffix}").fingerprint == data.fingerprint
    rnbench.save_dataset(data.without_target(), tmp_path / f"b.{suffix}")
    assert rnbench.load_dataset(tmp_path / f"b.{suffix}").cross.digest == data.without_target().cross.digest


def test_plain_arrays_may_have_them(data, tmp_path):
    cross = np.array([RIG.cross(RIG.signals(build)) for build in range(6)])
    arrays = {"X": data.X[:, :12], "y": data.y, "freq": data.freq, "group": data.group, "cross_spectra": cross}
    np.savez(tmp_path / "a.npz", **arrays)
    assert rnbench.load_dataset(tmp_path / "a.npz").cross.digest == data.cross.digest
    with pytest.raises(rnbench.InputError, match="need levels in dB"):
        rnbench.Dataset(**arrays | {"X": 10 ** (data.X[:, :12] / 20)})


def test_a_dead_sensor_has_none():
    def loose(build, signals):
        signals[[2, 13]] *= 1e-4 if build == 3 else 1
        return signals

    cross = mask_dead_sensors(RIG.dataset(range(6), edit=loose)).cross
    assert np.argwhere(~cross.recorded).tolist() == [[3, 2]] and np.argwhere(~cross.heard).tolist() == [[3, 1]]


def test_blended_rows_have_none(data):
    made = Augmenter(mixup).augment(data, 10, seed=0)
    assert made.cross.complete_rows(HUBS).tolist() == list(range(6)) and not made.cross.heard[6:].any()
    assert data.cross.recorded.all() and data.cross.heard.all()


def test_a_missing_channel_follows_the_others_as_usual(data):
    lacking = data.cross.mark_missing(np.tile(np.arange(17) == 1, (6, 1)), np.zeros((6, 2), dtype=bool))
    filled, true = (
        lacking.coherency_matrix(0, HUBS, data.cross.mean_coherency(np.arange(1, 6), HUBS)),
        data.cross.coherency_matrix(0, HUBS),
    )
    assert np.abs(filled - true)[:, 1, [0, 2]].mean() < 0.4 * np.abs(true[:, 1, [0, 2]]).mean()
    assert np.linalg.eigvalsh(filled).min() > -1e-3


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (np.abs, "must be complex"),
        (lambda cross: cross[:, :12, :12], r"\(1, 14, 14, 16\)"),
        (lambda cross: cross * (1 + 3 * (1 - np.eye(14)))[..., None], "not that of any signals"),
        (lambda cross: cross * np.tri(14)[..., None], "Hermitian"),
    ],
)
def test_bad_cross_spectra_are_refused(data, spoil, message):
    with pytest.raises(rnbench.InputError, match=message):
        data.take(np.arange(1)).rebuild(cross_spectra=spoil(RIG.cross(RIG.signals(0))[None]))


def test_a_misspelt_point_is_refused(data):
    part = rnbench.Channel("beam", "stiffness", "N/mm", at="RLL")
    with pytest.raises(rnbench.InputError, match=r"`at` of beam.*'RLL'"):
        data.rebuild(channels=[*data.channels[:-1], part])


@pytest.mark.parametrize(
    ("name", "point", "axis", "sign"),
    [
        ("FL_z", "FL", "z", 1),
        ("Hub 01:-X", "Hub 01", "x", -1),
        ("Hub-Z", "Hub", "z", 1),
        ("Hub Y-", "Hub", "y", -1),
        ("body", "body", "", 1),
    ],
)
def test_points_and_directions(name, point, axis, sign):
    assert (point_name(name), *parse_direction(name)[1:]) == (point, axis, sign)
