"""Time `rnbench fit`, `whatif` and `suggest` on made-up data, in wall-clock seconds.

The usual size is 16 builds, 10 parts, 4 microphones ("targets") and 141 lines. Each argument names a dimension to make
ten times as large, and "nothing" is the usual size. By default all are timed.

    python -m benchmarks.decisions.answers [nothing|builds|parts|targets|lines]...
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pandas as pd

import rnbench

USUAL_SIZE = {"builds": 16, "parts": 10, "targets": 4, "lines": 141}
HUBS = 6  # acceleration channels
COMMANDS = {
    "whatif": "whatif {model}",
    "with spectra and a limit": "whatif {model} --scale P1=0.7 --spectra {folder}/spectra.csv --limit {limit} --force",
    "page": "whatif {model} --scale P1=0.7 --limit {limit} --out {folder}/page.html --force",
    "suggest": "suggest {model}",
    "to pass": "suggest {model} --limit {limit}",
    "to learn": "suggest {model} --goal learn",
}


def campaign(builds: int, parts: int, targets: int, lines: int) -> rnbench.Dataset:
    """Make a dataset in which each microphone hears the sum of the powers that the parts transmit from the hubs."""
    rng = np.random.default_rng(0)
    freq = np.linspace(20, 300, lines)
    stiffness = 120 + rng.uniform(-5, 5, (builds, parts, 1)).repeat(lines, axis=2)
    hubs = 100 + rng.normal(0, 1, (builds, HUBS, lines))
    mean_gains = rng.normal(-170, 4, (targets, 1, parts, 1))
    ripple = 3 * np.sin(freq / rng.uniform(5, 30, (targets, 1, parts, 1)))
    hub_of_part = np.arange(parts) % HUBS
    path_levels = mean_gains + ripple + stiffness + hubs[:, hub_of_part]  # dB, [targets, builds, parts, lines]
    y = 10 * np.log10(np.sum(10 ** (path_levels / 10), axis=2)).swapaxes(0, 1)
    y += rng.normal(0, 0.3, y.shape)

    channels = [rnbench.Channel(f"P{index}", "stiffness", "dB re 1 N/m") for index in range(parts)]
    channels += [rnbench.Channel(f"hub {index}", "acceleration", "dB re 1 µm/s²") for index in range(HUBS)]
    return rnbench.Dataset(np.hstack([stiffness, hubs]), y, freq, range(builds), channels=channels, simulated=True)


def time_steps(dataset: rnbench.Dataset, folder: Path) -> dict[str, float]:
    """Return the seconds for fitting `auto` in this process, and for each of the `COMMANDS` in a new process."""
    model_file = folder / "model"
    limit_file = folder / "limit.csv"
    started = time.perf_counter()
    rnbench.fit(dataset, out=model_file, force=True)
    seconds = {"fit": time.perf_counter() - started}

    limit_curve = pd.DataFrame({"Frequency [Hz]": dataset.freq, "Limit [dB]": dataset.Y.max(axis=(0, 1))})
    limit_curve.to_csv(limit_file, index=False)
    for name, template in COMMANDS.items():
        arguments = template.format(model=model_file, limit=limit_file, folder=folder).split()
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "rnbench", *arguments], check=True, capture_output=True)
        seconds[name] = time.perf_counter() - started
    return seconds


@click.command(help=__doc__)
@click.argument("larger", nargs=-1, type=click.Choice(["nothing", *USUAL_SIZE]))
def main(larger: tuple[str, ...]) -> None:
    """Print a line of times for each size."""
    for dimension in larger or ("nothing", *USUAL_SIZE):
        size = dict(USUAL_SIZE)
        if dimension != "nothing":
            size[dimension] *= 10
        with tempfile.TemporaryDirectory() as folder:
            times = time_steps(campaign(**size), Path(folder))
        click.echo(f"10 x {dimension}: " + ", ".join(f"{step} {seconds:.1f}" for step, seconds in times.items()))


if __name__ == "__main__":
    main()
