"""Clipping, dropouts and dead channels are reported at import, and intact signals are not."""

import numpy as np
import pytest
from scipy import signal
from scipy.io import wavfile

from rnbench.io.readers import read_curves
from rnbench.preprocessing.quality.signals import signal_faults
from tests.io.writing import imported, uff58, wide, write

RATE = 1024
TIME = np.arange(8 * RATE) / RATE


def noise(seed=0):
    return np.random.default_rng(seed).normal(0, 0.1, len(TIME))


def write_run(path, ear, hub):
    if path.suffix == ".wav":
        wavfile.write(path, RATE, (np.c_[ear, hub] * 32767).astype(np.int16))
    elif path.suffix == ".uff":
        options = {"function": 1, "start": 0, "step": 1 / RATE}
        write(path, uff58(ear, name="ear", **options) + uff58(hub, name="hub", unit="m/s2", code=12, **options))
    elif path.suffix == ".tdms":
        from nptdms import ChannelObject, TdmsWriter

        with TdmsWriter(path) as writer:
            writer.write_segment([ChannelObject("run", "ear", ear), ChannelObject("run", "hub", hub)])
    elif path.suffix == ".mat":
        from scipy.io import savemat

        savemat(path, {"ear": ear, "hub": hub})
    else:
        write(path, wide({"ear": ear, "hub": hub}, TIME, "Time [s]"))


def findings_with(folder, ear, suffix=".uff"):
    """Import three builds, of which B2 has this microphone signal. Return the messages by check."""
    for build in (1, 2, 3):
        write_run(folder / f"B{build}{suffix}", ear if build == 2 else noise(build), noise(10 + build))
    result = imported(
        folder,
        runs={"files": "{build}" + suffix, "rate": RATE, "calibration": 1},
        target={"name": "ear", "aliases": ["channel 1"], "unit": "Pa"},
        channels=[{"name": "hub", "aliases": ["channel 2"], "unit": "m/s2"}],
    )
    messages = dict(result.quality.findings.to_numpy())
    assert set(messages.values()) <= set(result.dataset.findings)
    return messages


@pytest.mark.parametrize("suffix", [".wav", ".uff", ".csv", ".tdms", ".mat"])
def test_clipping_and_a_dropout_are_reported_with_their_sizes(tmp_path, suffix):
    ear = noise()
    ear[2 * RATE : 3 * RATE] = 0
    ear = np.minimum(ear, np.quantile(ear, 0.95))
    messages = findings_with(tmp_path, ear, suffix)
    assert messages.keys() == {"clipping", "dropout"}
    assert ": ear in run B2 (5.0 % of the samples)." in messages["clipping"]
    assert ": ear in run B2 (1 s of 8 s, first at 2 s)." in messages["dropout"]


@pytest.mark.parametrize("value", [0.0, 0.25])
def test_a_constant_microphone_is_called_dead(tmp_path, value):
    messages = findings_with(tmp_path, np.full(len(TIME), value))
    assert messages.keys() == {"dead"}
    assert messages["dead"].startswith("Dead channel (constant or blank): ear in run B2.")


def with_value(samples, start, stop, value):
    samples[start:stop] = value
    return samples


FAULTY = {
    "zeros at the start": (with_value(noise(), 0, 50, 0), "dropout"),
    "zeros at the end": (with_value(noise(), -50, None, 0), "dropout"),
    "a held value": (with_value(noise(), 500, 550, 0.01), "dropout"),
    "zeros below an offset": (with_value(noise() + 5, 500, 550, 0), "dropout"),
    "a lost block in every second": (noise() * (TIME % 1 > 0.02), "dropout"),
    "stuck at the rail": (with_value(noise(), 500, 900, 1), "clipping"),
    "clipped below": (np.maximum(noise(), -0.27), "clipping"),
    "a clipped sine": (np.clip(np.sin(2 * np.pi * 16 * TIME), -0.8, 0.8), "clipping"),
    "clipped with 8 bits": (np.clip(np.round(500 * noise()), -128, 127), "clipping"),
}


@pytest.mark.parametrize("name", FAULTY)
def test_each_fault_gets_its_name(name):
    samples, check = FAULTY[name]
    assert [fault.check for fault in signal_faults(samples, RATE)] == [check]


def test_sines_and_coarsely_quantised_signals_are_not_faults():
    rng = np.random.default_rng(0)
    lowpass = signal.butter(4, 10, fs=RATE, output="sos")
    for frequency in (0.5, 1, 5, 31.7, 64, 128, 256):
        sine = np.sin(2 * np.pi * frequency * TIME)
        slow = signal.sosfilt(lowpass, rng.normal(size=2 * len(TIME)))[len(TIME) :]
        for samples in (sine, slow / slow.std(), rng.normal(size=len(TIME))):
            for steps in (2, 10, 100, 32767, 1e12):
                assert not list(signal_faults(np.round(steps * samples), RATE)), (frequency, steps)


def test_public_signals_have_no_faults(shared_data):
    patterns = ["gearbox/signals/*", "vendors/*.lvm", "uff/*/Sample_*", "uff/*/binary8byte.uff", "uff/*/*time*"]
    paths = [path for pattern in patterns for path in shared_data.glob(pattern)]
    curves = [curve for path in paths for curve in read_curves(path)]
    assert len(curves) == 88
    assert [curve.name for curve in curves if list(signal_faults(curve.y, RATE))] == []
