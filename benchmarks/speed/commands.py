"""Time and peak memory of every command, at the usual size and at ten times the builds, lines and splits.

`python -m benchmarks.speed.commands [--python] [--campaign]`. With `--python` it times the functions behind them,
already imported. `--campaign` takes 192 and 1,920 runs of 42 channels and 4 targets, with conditions and gaps.
"""

import argparse
import contextlib
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.interpolate import make_interp_spline

import rnbench

# Builds, lines and splits.
SIZES = {"usual": (20, 141, 2), "10x builds": (200, 141, 2), "10x lines": (20, 1410, 2), "10x splits": (20, 141, 20)}
CAMPAIGNS = {"campaign": (16, None, 2), "10x campaign": (160, None, 2)}
MODELS = "mean,ridge,ridge-per-line,auto,lstm,einn"
PLUGIN = """
import rnbench
from torch import nn
rnbench.model(__name__)(lambda channels: nn.Sequential(nn.Conv1d(channels, 1, 1), nn.Flatten()))
"""


def jobs(builds, splits, preset):
    """Each command, and the same thing in Python."""
    study = {"data": "data.parquet", "models": MODELS, "splits": splits, "epochs": 5, "out": "out"}
    run = "run standard " + " ".join(f"--{name} {value}" for name, value in study.items())
    return {
        "--help": ("--help", None),
        "list": ("list", rnbench.components),
        "simulate": (
            f"simulate --preset {preset} --builds {builds} --out made.parquet",
            lambda: rnbench.simulate(preset, builds=builds),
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


def write_inputs(builds, lines):
    data = rnbench.simulate(builds=builds, seed=50)
    freq = np.linspace(data.freq[0], data.freq[-1], lines)
    X, y = (make_interp_spline(data.freq, values, k=1, axis=-1)(freq) for values in (data.X, data.y))
    rnbench.save_dataset(
        rnbench.Dataset(X, y, freq, data.group, channels=data.channels, simulated=True), "data.parquet"
    )


def write_campaign(builds):
    """The preset, with accelerometers added up to 42 channels."""
    data = rnbench.simulate("campaign", builds=builds, seed=50)
    added = [
        rnbench.Channel(f"body {index}", "acceleration", data.channels[0].unit)
        for index in range(42 - len(data.channels))
    ]
    levels = data.X[:, 3 : 3 + len(added)]
    X = np.hstack([data.X, levels + np.random.default_rng(0).normal(-10, 0.7, levels.shape)])
    rnbench.save_dataset(data.rebuild(X=X, channels=[*data.channels, *added]), "data.parquet")


def run_command(command):
    """Returns the peak memory of its process, in MiB."""
    process = subprocess.Popen([sys.executable, "-m", "rnbench", *shlex.split(command)], stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        # The kernel's own figure for a child starts from that of this process.
        with contextlib.suppress(OSError, IndexError):
            peak = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
        time.sleep(0.01)
    if process.returncode:
        sys.exit(f"rnbench {command} failed")
    return peak


def measure(builds, lines, splits, in_python):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs(builds, lines) if lines else write_campaign(builds)
        Path("mine.py").write_text(PLUGIN)
        for name, (command, function) in jobs(builds, splits, "einn" if lines else "campaign").items():
            if name == "report":
                Path("out/report.html").unlink()
            started = time.perf_counter()
            if not in_python:
                peak = run_command(command)
                yield name, f"{time.perf_counter() - started:.1f} s, {peak} MiB"
            elif function:
                function()
                yield name, f"{time.perf_counter() - started:.2f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", action="store_true")
    parser.add_argument("--campaign", action="store_true")
    options = parser.parse_args()
    in_python, sizes = options.python, CAMPAIGNS if options.campaign else SIZES
    for name in rnbench.__all__:
        getattr(rnbench, name)
    print(pd.DataFrame({name: dict(measure(*size, in_python)) for name, size in sizes.items()}).to_string())
