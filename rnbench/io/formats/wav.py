"""Reads WAV recordings, with their variants for large files (RF64 and BW64), through SciPy.

After an opening of 12 bytes, a file is a sequence of chunks. Each has a name and a size of 4 bytes each:

    RIFF <size> WAVE
    fmt  <size> the sample format, the number of channels and the rate
    data <size> the samples

`read_wav` returns a time signal for each channel. Its values are fractions of the recorder's full scale, so the
manifest (the YAML file in which the user describes the measurements) must give a unit and a calibration.

A curve's `aliases` are other names by which the user may select it.
"""

import io
import os
import struct
import warnings
from pathlib import Path

import numpy as np

from rnbench.data import Array
from rnbench.io import size_limits
from rnbench.io.curves import FULL_SCALE, Curve
from rnbench.io.problems import errors_as_damaged_file
from rnbench.utils.errors import InputError


def read_wav(path: Path) -> list[Curve]:
    """Return a time signal for each channel, named `channel 1`, `channel 2` and so on."""
    from scipy.io import wavfile

    with warnings.catch_warnings(record=True) as caught_warnings, errors_as_damaged_file("an uncompressed WAV file"):
        warnings.simplefilter("always")
        rate, samples = wavfile.read(_source_for_scipy(path))
        # SciPy only warns of a file that is shorter than its header says.
        ends_early = any("prematurely" in str(warning.message) for warning in caught_warnings)
        lacks_samples = ends_early and not _holds_all_samples(path)
        if lacks_samples or not samples.size or not rate:
            raise InputError("It is cut short. Copy or export it again.")
    samples = samples.reshape(len(samples), -1)  # [samples, channels]
    size_limits.check(len(samples), size_limits.POINTS, "samples")
    size_limits.check(samples.shape[1], size_limits.CHANNELS, "channels")
    samples = _as_fractions_of_full_scale(samples)
    return [
        Curve(f"channel {number}", "time", signal, rate=float(rate), unit=FULL_SCALE, aliases=(str(number),))
        for number, signal in enumerate(samples.T, 1)
    ]


def _as_fractions_of_full_scale(samples: Array) -> Array:
    """Scale integer samples to the range from -1 to 1. Floating-point samples are already in that scale."""
    if samples.dtype.kind == "f":
        return samples
    # SciPy puts 24-bit samples into the upper bytes of 32-bit integers, so the size of the type gives the full scale.
    bits = 8 * samples.itemsize
    full_scale = np.float32(2.0 ** (bits - 1))
    fractions: Array = np.divide(samples, full_scale, dtype=np.float32)
    if samples.dtype.kind == "u":
        fractions -= 1  # Unsigned samples have their zero in the middle of their range.
    return fractions


def _source_for_scipy(path: Path) -> Path | io.BytesIO:
    """Present a BW64 file (ITU-R BS.2088) as RF64, which has the same layout and another signature."""
    with path.open("rb") as file:
        is_bw64 = file.read(4) == b"BW64"
        return io.BytesIO(b"RF64" + file.read()) if is_bw64 else path


def _holds_all_samples(path: Path) -> bool:
    """Return whether the chunk of samples is complete. Some recorders overstate only the size of the whole file."""
    with path.open("rb") as file:
        is_big_endian = file.read(12).startswith(b"RIFX")
        chunk_header = struct.Struct(">4sI" if is_big_endian else "<4sI")
        while True:
            name, size = chunk_header.unpack(file.read(chunk_header.size))
            if name == b"data":
                return bool(file.tell() + size <= path.stat().st_size)
            padded_size = size + size % 2
            file.seek(padded_size, os.SEEK_CUR)
