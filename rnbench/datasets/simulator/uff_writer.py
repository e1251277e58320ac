"""Writes simulated runs as Universal File Format (UFF) files, in the conventions of an acquisition system.

In UFF, a dataset of type 58 holds one function of time or frequency. One of type 1858 qualifies the next function.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pyuff

from rnbench.data import Array, Channel, Dataset
from rnbench.data.spectra import a_weighting
from rnbench.data.unit_labels import GRAVITY, REFERENCES
from rnbench.datasets.simulator.random_signals import SAMPLE_RATE
from rnbench.io.curves import SIMULATED

# The codes of dataset 58.
_TIME_RESPONSE = 1
_AUTO_SPECTRUM = 2
_ACCELERATION = 12
_PRESSURE = 15
_TIME = 17
_FREQUENCY = 18
# The codes of dataset 1858.
_UNWEIGHTED = 0
_A_WEIGHTED = 1
_HANN_WINDOW = 1
_PEAK_AMPLITUDE = 2
# Every field of a dataset 1858, with zero for those that have no value.
_BLANK_QUALIFIERS = {name: value or 0 for name, value in pyuff.prepare_1858(return_full_dict=True).items()}
_BLANK_QUALIFIERS |= dict.fromkeys(("response_direction", "reference_direction"), "NONE")
# A peak amplitude is sqrt(2) times the RMS, and an amplitude-corrected Hann window gathers the power of 1.5 lines.
_PEAK_OVER_RMS_IN_A_LINE = np.sqrt(2 * 1.5)


def write_run(path: Path, run: Dataset) -> None:
    """Write a dataset of one run as peak amplitude spectra, with accelerations in g and the microphones A-weighted.

    A missing accelerometer is left out of the file, and a missing microphone is written as zeros.

    `run.X` has the levels of the inputs and `run.Y` those of the microphones, in dB, [1, channels, lines]. The design
    channels, which are the parts' stiffnesses, are not measured in a run and are not written.
    """
    spectra = list(zip(run.targets, run.Y[0] + a_weighting(run.freq), strict=True))
    for channel, levels in zip(run.channels, run.X[0], strict=True):
        if not channel.is_design and not np.isnan(levels[0]):
            spectra.append((channel, levels))
    sets = []
    for channel, levels in spectra:
        is_microphone = channel.quantity == "pressure"
        reference, _ = REFERENCES[channel.quantity]  # the value of 0 dB in SI units
        rms = np.nan_to_num(reference * 10 ** (levels / 20) / (1 if is_microphone else GRAVITY))
        qualifiers = {
            "weighting_type": _A_WEIGHTED if is_microphone else _UNWEIGHTED,
            "window_type": _HANN_WINDOW,
            "amplitude_units": _PEAK_AMPLITUDE,
        }
        # UFF numbers the measurement points, which it calls nodes. Each channel gets its own, from 1.
        node = (*run.targets, *run.channels).index(channel) + 1
        sets.append(_BLANK_QUALIFIERS | qualifiers)
        sets.append(_function(channel, node, "Hz", run.freq, rms * _PEAK_OVER_RMS_IN_A_LINE))
    pyuff.UFF(str(path)).write_sets(sets, mode="overwrite")


def write_signals(path: Path, channels: list[Channel], signals: Array) -> None:
    """Write time signals, given in SI units as [channels, samples], in binary form and with accelerations in g."""
    times = np.arange(signals.shape[1]) / SAMPLE_RATE
    sets = []
    for node, (channel, signal) in enumerate(zip(channels, signals, strict=True), start=1):
        values = signal if channel.quantity == "pressure" else signal / GRAVITY
        sets.append(_function(channel, node, "s", times, values) | {"binary": 1})
    # pyuff corrupts binary datasets in its mode "overwrite", so they are added to an empty file.
    path.write_bytes(b"")
    pyuff.UFF(str(path)).write_sets(sets, mode="add")


def _function(channel: Channel, node: int, x_unit: str, x: Array, values: Array) -> dict[str, Any]:
    """Return the fields of a dataset 58, which is a spectrum if `x_unit` is "Hz", and a time signal if it is "s"."""
    is_microphone = channel.quantity == "pressure"
    fields: dict[str, Any] = pyuff.prepare_58(
        id1=channel.name,
        id2=SIMULATED,  # By these words, rnbench's reader marks the data as simulated.
        id3="NONE",
        func_type=_AUTO_SPECTRUM if x_unit == "Hz" else _TIME_RESPONSE,
        rsp_ent_name="NONE",
        rsp_node=node,
        rsp_dir=0,  # A scalar. The axis is part of the channel's name.
        ref_node=0,
        ref_dir=0,
        abscissa_spacing=1,  # evenly spaced
        abscissa_spec_data_type=_FREQUENCY if x_unit == "Hz" else _TIME,
        abscissa_axis_units_lab=x_unit,
        ordinate_spec_data_type=_PRESSURE if is_microphone else _ACCELERATION,
        ordinate_axis_units_lab="Pa" if is_microphone else "g",
        orddenom_spec_data_type=0,
        x=x,
        data=values,
    )
    return fields
