"""WAV recordings. Their numbers are shares of full scale, so the manifest must calibrate them."""

import warnings
from pathlib import Path

import numpy as np

from rnbench.errors import InputError
from rnbench.importers import limits
from rnbench.importers.curves import Curve

FULL_SCALE = "full scale"


def read_wav(path: Path) -> list[Curve]:
    from scipy.io import wavfile

    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        try:
            rate, samples = wavfile.read(path)
        except Exception as error:  # SciPy meets a damaged header with errors of many types
            raise InputError(f"It is damaged or is not an uncompressed WAV file ({error}).") from error
    if any("prematurely" in str(complaint.message) for complaint in complaints) or not samples.size or not rate:
        raise InputError("It is cut short. Copy or export it again.")
    samples = samples.reshape(len(samples), -1)
    limits.check(len(samples), limits.POINTS, "samples")
    limits.check(samples.shape[1], limits.CHANNELS, "channels")
    if samples.dtype.kind != "f":
        full = np.float32(2.0 ** (8 * samples.itemsize - 1))
        samples = np.divide(samples, full, dtype=np.float32) - (samples.dtype.kind == "u")
    return [
        Curve(f"channel {number}", "time", column, rate=float(rate), unit=FULL_SCALE, aliases=(str(number),))
        for number, column in enumerate(samples.T, 1)
    ]
