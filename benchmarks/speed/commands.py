"""Measure the wall-clock time and peak memory of rnbench's commands on simulated data. It needs Linux.

The commands run one after another in an empty folder: at the usual size, and with ten times the builds, the spectral
lines or the train/test splits.

    python -m benchmarks.speed.commands [--python] [--campaign]

`--python` times the functions behind the commands instead, with their imports already done. `--campaign` uses 192 and
1,920 runs of 42 channels and 4 microphones, with operating conditions and missing data.
"""

import argparse
import contextlib
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.interpolate import make_interp_spline

import rnbench


class Size(NamedTuple):
    """The size of a dataset, and of the study on it."""

    preset: str  # of the simulator
    builds: int
    splits: int
    lines: int | None = None  # only for the preset "einn"


SIZES = {
    "usual": Size("einn", builds=20, splits=2, lines=141),
    "10x builds": Size("einn", builds=200, splits=2, lines=141),
    "10x lines": Size("einn", builds=20, splits=2, lines=1410),
    "10x splits": Size("einn", builds=20, splits=20, lines=141),
}
CAMPAIGN_SIZES = {
    "campaign": Size("campaign", builds=16, splits=2),
    "10x campaign": Size("campaign", builds=160, splits=2),
}
CAMPAIGN_CHANNELS = 42
MODELS = "mean,ridge,ridge-per-line,auto,lstm,einn"
# A user's file with the smallest possible network, for `rnbench check` to try.
PLUGIN = """
import rnbench
from torch import nn
rnbench.model(__name__)(lambda channels: nn.Sequential(nn.Conv1d(channels, 1, 1), nn.Flatten()))
"""


def steps(size):
    """Map each step's name to its command line and to the equivalent Python call, if any, in the order to run them."""
    study = {"data": "data.parquet", "models": MODELS, "splits": size.splits, "epochs": 5, "out": "out"}
    run = "run standard " + " ".join(f"--{name} {value}" for name, value in study.items())
    return {
        "--help": ("--help", None),
        "list": ("list", rnbench.components),
        "simulate": (
            f"simulate --preset {size.preset} --builds {size.builds} --out made.parquet",
            lambda: rnbench.simulate(size.preset, builds=size.builds),
        ),
        "inspect": ("inspect data.parquet", lambda: rnbench.inspect("data.parquet")),
        "check": ("check mine.py --data data.parquet", lambda: rnbench.check("mine.py", "data.parquet")),
        "run --dry-run": (f"{run} --dry-run", lambda: rnbench.dry_run("standard", **study)),
        "run": (run, lambda: rnbench.run("standard", progress=False, **study)),
        "run again": (run, lambda: rnbench.run("standard", **study)),
        "compare": ("compare out", lambda: rnbench.compare("out")),
        "report": ("report out", lambda: rnbench.report("out")),
        "fit": ("fit --data data.parquet --out car.model", lambda: rnbench.fit("data.parquet", out="car.model")),
        "predict": (
            "predict car.model --data data.parquet --out new.csv",
            lambda: rnbench.predict("car.model", "data.parquet"),
        ),
        "whatif": ("whatif car.model", lambda: rnbench.whatif("car.model")),
    }


def interpolated_dataset(builds, lines):
    """Simulate the default preset, and interpolate it linearly to so many lines."""
    dataset = rnbench.simulate(builds=builds, seed=50)
    freq = np.linspace(dataset.freq[0], dataset.freq[-1], lines)
    X = make_interp_spline(dataset.freq, dataset.X, k=1, axis=-1)(freq)
    y = make_interp_spline(dataset.freq, dataset.y, k=1, axis=-1)(freq)
    return rnbench.Dataset(X, y, freq, dataset.group, channels=dataset.channels, simulated=True)


def campaign_dataset(builds):
    """Simulate the preset `campaign`, and add noisy copies of its accelerometers up to `CAMPAIGN_CHANNELS`."""
    dataset = rnbench.simulate("campaign", builds=builds, seed=50)
    count = CAMPAIGN_CHANNELS - len(dataset.channels)
    added = [rnbench.Channel(f"body {index}", "acceleration", dataset.channels[0].unit) for index in range(count)]
    copied = dataset.X[:, 3 : 3 + count]
    levels = copied + np.random.default_rng(0).normal(-10, 0.7, copied.shape)
    return dataset.rebuild(X=np.hstack([dataset.X, levels]), channels=[*dataset.channels, *added])


def run_command(command):
    """Run an rnbench command, and return the peak memory of its process in MiB."""
    process = subprocess.Popen([sys.executable, "-m", "rnbench", *shlex.split(command)], stdout=subprocess.DEVNULL)
    peak_mib = 0
    while process.poll() is None:
        # A child's `ru_maxrss` starts from this process's, so its high-water mark is polled instead.
        with contextlib.suppress(OSError, IndexError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak_kib = int(status.split("VmHWM:")[1].split()[0])
            peak_mib = peak_kib // 1024
        time.sleep(0.01)
    if process.returncode:
        sys.exit(f"rnbench {command} failed")
    return peak_mib


def write_inputs(size):
    """Write the dataset and the plugin file into the current folder."""
    if size.preset == "campaign":
        dataset = campaign_dataset(size.builds)
    else:
        dataset = interpolated_dataset(size.builds, size.lines)
    rnbench.save_dataset(dataset, "data.parquet")
    Path("mine.py").write_text(PLUGIN)


def measure(size, in_python):
    """Return each step's time, and its memory if it ran as a command, as text."""
    costs = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs(size)
        for name, (command, function) in steps(size).items():
            if name == "report":
                Path("out/report.html").unlink()  # or else the page that `run` wrote would be reused
            started = time.perf_counter()
            if not in_python:
                peak_mib = run_command(command)
                costs[name] = f"{time.perf_counter() - started:.1f} s, {peak_mib} MiB"
            elif function:
                function()
                costs[name] = f"{time.perf_counter() - started:.2f} s"
    return costs


def main():
    """Print a table with a row for each step and a column for each size."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", action="store_true")
    parser.add_argument("--campaign", action="store_true")
    options = parser.parse_args()
    sizes = CAMPAIGN_SIZES if options.campaign else SIZES
    for name in rnbench.__all__:
        getattr(rnbench, name)  # does the lazy imports before anything is timed
    print(pd.DataFrame({name: measure(size, options.python) for name, size in sizes.items()}).to_string())


if __name__ == "__main__":
    main()
