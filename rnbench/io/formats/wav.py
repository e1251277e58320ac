"""WAV recordings. Their numbers are shares of full scale, so the manifest must calibrate them."""

import io
import struct
import warnings
from pathlib import Path

import numpy as np

from rnbench.io import size_limits
from rnbench.io.curves import FULL_SCALE, Curve
from rnbench.io.problems import blaming_the_file
from rnbench.utils.errors import InputError


def read_wav(path: Path) -> list[Curve]:
    """A signal for each channel, named `channel 1`, `channel 2` and so on."""
    from scipy.io import wavfile

    with warnings.catch_warnings(record=True) as complaints, blaming_the_file("an uncompressed WAV file"):
        warnings.simplefilter("always")
        rate, samples = wavfile.read(_source_for_scipy(path))
        ends_early = any("prematurely" in str(complaint.message) for complaint in complaints)
        if (ends_early and not _holds_all_samples(path)) or not samples.size or not rate:
            raise InputError("It is cut short. Copy or export it again.")
    samples = samples.reshape(len(samples), -1)
    size_limits.check(len(samples), size_limits.POINTS, "samples")
    size_limits.check(samples.shape[1], size_limits.CHANNELS, "channels")
    if samples.dtype.kind != "f":
        full = np.float32(2.0 ** (8 * samples.itemsize - 1))
        samples = np.divide(samples, full, dtype=np.float32) - (samples.dtype.kind == "u")
    return [
        Curve(f"channel {number}", "time", column, rate=float(rate), unit=FULL_SCALE, aliases=(str(number),))
        for number, column in enumerate(samples.T, 1)
    ]


def _source_for_scipy(path: Path) -> Path | io.BytesIO:
    """Present a BW64 file (ITU-R BS.2088) as RF64, which has the same layout and another signature."""
    with path.open("rb") as file:
        is_bw64 = file.read(4) == b"BW64"
        return io.BytesIO(b"RF64" + file.read()) if is_bw64 else path


def _holds_all_samples(path: Path) -> bool:
    """Whether the chunk of samples is whole. Some recorders overstate only the size of the file around it."""
    with path.open("rb") as file:
        layout = ">4sI" if file.read(12).startswith(b"RIFX") else "<4sI"
        while True:
            name, size = struct.unpack(layout, file.read(8))
            if name == b"data":
                return bool(file.tell() + size <= path.stat().st_size)
            file.seek(size + size % 2, 1)
