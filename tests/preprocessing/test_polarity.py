"""Sensors that were remounted the other way round, at import and in `predict`."""

import numpy as np
import pytest

import rnbench
from rnbench.preprocessing.quality.polarity import polarity_findings
from tests.polarity import with_reversed_sensors
from tests.rig import NAMES, Rig

RIG = Rig(seconds=4, top=120)


def rig_with_reversed_signals(builds, reversed_builds, signals):
    """The time signals themselves are negated. Signal 12 is the microphone."""
    signs = np.where(np.isin(np.arange(13), signals), -1, 1)[:, None]
    return RIG.dataset(builds, edit=lambda build, values: signs * values if build in reversed_builds else values)


def polarity_messages(data):
    return rnbench.check_quality(data).findings.query("check == 'polarity'")["message"].tolist()


@pytest.mark.parametrize(
    ("builds", "signals", "expected"),
    [
        ([2], [5], "of FR_z is reversed relative to the other sensors in 1 of 6 runs (2)"),
        ([3, 4, 5], [5], "of FR_z is reversed relative to the other sensors in 3 of 6 runs (3, 4, 5)"),
        ([0], [12], "of seat 0 is reversed relative to the other sensors in 1 of 6 runs (0)"),
    ],
)
def test_the_quality_check_names_the_sensor_and_the_runs(builds, signals, expected):
    (message,) = polarity_messages(rig_with_reversed_signals(range(6), builds, signals))
    assert expected in message


def test_two_axes_of_a_rotated_sensor_are_found():
    data = rnbench.simulate("paths", builds=5)
    (message,) = polarity_messages(with_reversed_sensors(data, [1], [0, 2]))
    assert "in 1 of 5 runs (B02-1)" in message
    assert f"{data.channels[0].name}, {data.channels[2].name} is" in message


def test_clean_or_incoherent_signals_give_no_finding():
    rng = np.random.default_rng(0)
    assert not polarity_messages(RIG.dataset(range(6)))
    assert not polarity_messages(RIG.dataset(range(3), edit=lambda _, values: rng.normal(size=values.shape)))
    assert not polarity_messages(rig_with_reversed_signals(range(4), range(4), [5]))


@pytest.mark.parametrize("name", ["plate", "rotor"])
def test_measured_data_gives_no_false_alarm(shared_data, name):
    data = rnbench.load_dataset(shared_data / "measured" / f"{name}.parquet")
    assert not polarity_findings(data)
    assert polarity_findings(with_reversed_sensors(data, range(5), [1]))


def test_predict_finds_a_reversed_sensor_for_a_plugin(caplog):
    class MeanSpectrum:
        def fit(self, X, y, cross_spectra):
            self.mean = y.mean(axis=0)

        def predict(self, X, cross_spectra):
            return np.tile(self.mean, (len(X), 1))

    rnbench.estimator("mean-spectrum", cross_spectra=True)(MeanSpectrum)
    rnbench.predict(rnbench.fit(RIG.dataset(range(5)), "mean-spectrum"), rig_with_reversed_signals([9], [9], [5]))
    assert f"The polarity of {NAMES[5]} is reversed" in caplog.text


@pytest.mark.parametrize("name", ["auto", "otpa"])
def test_predict_uses_levels_alone_for_the_runs_with_a_reversed_sensor(name, tmp_path, caplog):
    rnbench.fit(RIG.dataset(range(8)), name, out=tmp_path / "model")
    clean = RIG.dataset([8, 9])
    with_phase = rnbench.predict(tmp_path / "model", clean).spectra
    levels_alone = rnbench.predict(tmp_path / "model", clean.rebuild(cross_spectra=None)).spectra
    assert "polarity" not in caplog.text
    assert not np.allclose(with_phase["predicted"], levels_alone["predicted"])

    spectra = rnbench.predict(tmp_path / "model", rig_with_reversed_signals([8, 9], [9], [5])).spectra
    assert f"The polarity of {NAMES[5]} is reversed relative to the other sensors in 1 of 2 runs (1)" in caplog.text
    for column in ("predicted", "high"):
        expected = np.where(spectra["sample"] == "1", levels_alone[column], with_phase[column])
        np.testing.assert_allclose(spectra[column], expected, atol=1e-4)


def test_reversed_training_runs_do_not_spoil_the_model_or_the_paths():
    clean, new = RIG.dataset(range(10)), RIG.dataset(range(10, 16))
    faulty = rig_with_reversed_signals(range(10), [2, 5], [2, 5, 8])

    def error(data):
        spectra = rnbench.predict(rnbench.fit(data), new).spectra
        return np.sqrt(np.mean((spectra["predicted"] - spectra["measured"]) ** 2))

    assert error(faulty) < 1.2 * error(clean)
    with pytest.raises(rnbench.InputError, match="No run of B2"):
        rnbench.paths(faulty, build="B2")
