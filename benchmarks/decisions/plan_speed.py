"""Time `rnbench.plan` and `rnbench.whatif(part=...)` on small and large inputs.

    python -m benchmarks.decisions.plan_speed

The times are CPU seconds, without the import of rnbench. A build is one prototype, and a supplier's table gives one
part's stiffness against frequency.
"""

import logging
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import numpy as np
import pandas as pd

import rnbench
from benchmarks.decisions.real_parts import write_table

PLAN_SIZES = ((7, 8), (15, 32), (50, 60), (50, 200))  # parts and builds. The last is the largest that `plan` accepts.
MODEL_BUILDS = (16, 200)  # The posterior learns from at most 200 builds.
TABLE_ROWS = (10, 100_000)
PART = "rear trailing arm"


@contextmanager
def timed(label: str) -> Iterator[None]:
    """Print the CPU time of a block."""
    start = time.process_time()
    yield
    click.echo(f"{label}: {time.process_time() - start:.2f} s")


def ranges(names: list[str]) -> pd.DataFrame:
    """Return a parts file in which every part has the same range."""
    return pd.DataFrame({"Part": names, "Low": 550, "High": 1800, "Unit": "N/mm"})


def time_whatif(data: rnbench.Dataset, folder: Path) -> None:
    """Time a scale factor, and then tables with another slope and another ratio between their axes."""
    model = folder / f"{len(data)}.model"
    rnbench.fit(data, "ridge-per-line", out=model)
    with timed(f"whatif --scale, {len(data)} builds"):
        rnbench.whatif(model, {PART: 0.8})
    mean_levels = data.X[:, [channel.is_design and channel.part == PART for channel in data.channels]].mean(axis=(0, 2))
    for rows in TABLE_ROWS:
        freq = np.linspace(10, 400, rows)
        stiffness = 10 ** (mean_levels[:, None] / 20) * [[1.2], [1], [0.8]] * (freq / 100) ** 0.2
        write_table(folder / "table.csv", freq, stiffness)
        with timed(f"whatif --part, {len(data)} builds, a table of {rows:,} rows"):
            rnbench.whatif(model, part={PART: folder / "table.csv"})


@click.command(help=__doc__)
def main() -> None:
    """Print a line for each input."""
    logging.disable(logging.WARNING)
    rnbench.plan(ranges(["part"]), 2)  # This imports the modules.
    for parts, builds in PLAN_SIZES:
        with timed(f"plan, {parts} parts, {builds} builds"):
            rnbench.plan(ranges([f"part {number}" for number in range(parts)]), builds)
    with tempfile.TemporaryDirectory() as folder:
        for builds in MODEL_BUILDS:
            data = rnbench.simulate(builds=builds)
            time_whatif(data, Path(folder))
            parts = dict.fromkeys(channel.part for channel in data.channels if channel.is_design)
            with timed(f"plan, {len(parts)} parts, 8 builds, a prior of {builds} builds"):
                rnbench.plan(ranges(list(parts)), 8, prior=data)


if __name__ == "__main__":
    main()
