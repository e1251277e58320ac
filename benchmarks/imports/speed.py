"""Measure the time and peak memory of `rnbench import` on time signals in several file formats.

A run is white noise in 13 channels, 10 s long at 6,400 Hz. It takes 3.3 MB in the temporary folder, or 8 MB as text.
The files have just been written, so they are read from the page cache.

    python benchmarks/imports/speed.py [--runs 60 600] [--formats uff csv mat mat73 tdms lvm]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import hdf5storage
import numpy as np
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.command_cost import command_cost

CHANNELS = 13  # one microphone, then accelerometers
RATE = 6400  # samples per second
SECONDS = 10
RUNS_PER_BUILD = 3
NAMES = [f"P{channel}" for channel in range(CHANNELS)]
MANIFEST = """\
frequencies: {start: 1, stop: 300, step: 1}
runs: {files: "{build}_run{run}.*", unit: m/s2, rate: 6400, channels: [{name: P0, unit: Pa}]}
target: P0
"""


def uff_axis(quantity_code: int, unit: str) -> str:
    """Format the header line that describes one axis. The codes are 17 for time, 15 pressure, 12 acceleration."""
    return f"{quantity_code:10}{0:5}{0:5}{0:5} {'NONE':20} {unit}"


def uff_record(channel: int, signal: np.ndarray) -> bytes:
    """Encode one channel as a Universal File Format record of type 58b: 11 header lines, then binary float32."""
    is_microphone = channel == 0
    header = [
        "    -1",
        f"    58b{1:6}{2:6}{11:12}{signal.nbytes:12}{0:6}{0:6}{0:12}{0:12}",  # little-endian IEEE 754
        *["NONE"] * 5,  # free text
        f"{1:5}{0:10}{0:5}{0:10} P{channel:<9}{channel:10}{0:4} {'NONE':10}{0:10}{0:4}",  # a time signal, and its point
        f"{2:10}{len(signal):10}{1:10}{0:13.5E}{1 / RATE:13.5E}{0:13.5E}",  # real, evenly sampled
        uff_axis(17, "s"),
        uff_axis(15, "Pa") if is_microphone else uff_axis(12, "m/s2"),
        uff_axis(0, "NONE"),  # no denominator
        uff_axis(0, "NONE"),  # no z axis
    ]
    return "\n".join([*header, ""]).encode() + signal.tobytes() + b"    -1\n"


def _write_uff(path: Path, signals: np.ndarray) -> None:
    path.write_bytes(b"".join(uff_record(channel, signal) for channel, signal in enumerate(signals)))


def _write_csv(path: Path, signals: np.ndarray) -> None:
    np.savetxt(path, signals.T, "%.6f", ",", header=",".join(NAMES), comments="")


def _write_mat(path: Path, signals: np.ndarray) -> None:
    savemat(path, dict(zip(NAMES, signals, strict=True)), do_compression=True)


def _write_mat73(path: Path, signals: np.ndarray) -> None:
    hdf5storage.savemat(str(path), dict(zip(NAMES, signals, strict=True)), store_python_metadata=False)


def _write_tdms(path: Path, signals: np.ndarray) -> None:
    channels = [
        ChannelObject("Road", name, signal, {"wf_increment": 1 / RATE})
        for name, signal in zip(NAMES, signals, strict=True)
    ]
    with TdmsWriter(path) as writer:
        writer.write_segment(channels)


def _write_lvm(path: Path, signals: np.ndarray) -> None:
    header_rows = [
        ["LabVIEW Measurement"],
        [],
        ["Channels", CHANNELS, *[""] * CHANNELS],
        ["Delta_X", *[1 / RATE] * CHANNELS],
        ["X_Value", *NAMES],
    ]
    header = "\n".join("\t".join(map(str, row)) for row in header_rows)
    np.savetxt(path, signals.T, "\t%.6f" * CHANNELS, header=header, comments="")


# Each takes a path and the signals of one run, [channels, samples].
WRITERS = {
    "uff": _write_uff,
    "csv": _write_csv,
    "mat": _write_mat,
    "mat73": _write_mat73,
    "tdms": _write_tdms,
    "lvm": _write_lvm,
}


def import_cost(runs: int, file_format: str) -> str:
    """Write so many runs in one format, and describe the time and memory that importing them takes."""
    rng = np.random.default_rng(0)
    extension = file_format.removesuffix("73")
    with tempfile.TemporaryDirectory() as folder:
        for index in range(runs):
            build, run = divmod(index, RUNS_PER_BUILD)
            signals = rng.random((CHANNELS, RATE * SECONDS), dtype=np.float32) - 0.5
            WRITERS[file_format](Path(folder, f"B{build}_run{run}.{extension}"), signals)
        manifest = Path(folder, "campaign.yaml")
        manifest.write_text(MANIFEST)
        return command_cost("import", manifest, "--out", Path(folder, "out.parquet"))


def main() -> None:
    """Print a line for each format and number of runs."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, nargs="+", default=[60, 600])
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=["uff"])
    options = parser.parse_args()
    for file_format in options.formats:
        for runs in options.runs:
            print(f"{file_format}, {runs} runs: {import_cost(runs, file_format)}", flush=True)


if __name__ == "__main__":
    main()
