"""Seconds for each command that answers from a model, at a usual size and at ten times each of its dimensions."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pandas as pd

import rnbench

USUAL = {"builds": 16, "parts": 10, "targets": 4, "lines": 141}
COMMANDS = {
    "whatif": "whatif {model}",
    "with spectra and a limit": "whatif {model} --scale P1=0.7 --spectra {folder}/spectra.csv --limit {limit} --force",
    "page": "whatif {model} --scale P1=0.7 --limit {limit} --out {folder}/page.html --force",
    "suggest": "suggest {model}",
    "to pass": "suggest {model} --limit {limit}",
    "to learn": "suggest {model} --goal learn",
}


def campaign(builds: int, parts: int, targets: int, lines: int) -> rnbench.Dataset:
    """Each target is a sum of the powers that the parts pass from six hubs."""
    rng, freq = np.random.default_rng(0), np.linspace(20, 300, lines)
    tables = 120 + rng.uniform(-5, 5, (builds, parts, 1)).repeat(lines, axis=2)
    hubs = 100 + rng.normal(0, 1, (builds, 6, lines))
    gains = rng.normal(-170, 4, (targets, 1, parts, 1)) + 3 * np.sin(freq / rng.uniform(5, 30, (targets, 1, parts, 1)))
    y = 10 * np.log10(np.sum(10 ** ((gains + tables + hubs[:, np.arange(parts) % 6]) / 10), axis=2)).swapaxes(0, 1)
    channels = [rnbench.Channel(f"P{index}", "stiffness", "dB re 1 N/m") for index in range(parts)]
    channels += [rnbench.Channel(f"hub {index}", "acceleration", "dB re 1 µm/s²") for index in range(6)]
    y += rng.normal(0, 0.3, y.shape)
    return rnbench.Dataset(np.hstack([tables, hubs]), y, freq, range(builds), channels=channels, simulated=True)


def seconds(size: dict[str, int], folder: Path) -> dict[str, float]:
    data, files = campaign(**size), {"model": folder / "model", "limit": folder / "limit.csv", "folder": folder}
    started = time.perf_counter()
    rnbench.fit(data, out=files["model"], force=True)
    times = {"fit": time.perf_counter() - started}
    pd.DataFrame({"Frequency [Hz]": data.freq, "Limit [dB]": data.Y.max(axis=(0, 1))}).to_csv(
        files["limit"], index=False
    )
    for name, command in COMMANDS.items():
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "rnbench", *command.format(**files).split()], check=True, capture_output=True
        )
        times[name] = time.perf_counter() - started
    return times


@click.command(help=__doc__)
@click.argument("larger", nargs=-1, type=click.Choice(["nothing", *USUAL]))
def main(larger: tuple[str, ...]) -> None:
    for name in larger or ("nothing", *USUAL):
        with tempfile.TemporaryDirectory() as folder:
            times = seconds({key: 10 * own if key == name else own for key, own in USUAL.items()}, Path(folder))
        click.echo(f"10 x {name}: " + ", ".join(f"{command} {own:.1f}" for command, own in times.items()))


if __name__ == "__main__":
    main()
