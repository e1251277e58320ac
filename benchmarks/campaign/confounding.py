"""`whatif` on simulated campaigns in which a part that does nothing changed together with something that does."""

from collections.abc import Callable
from dataclasses import replace

import click
import numpy as np
import pandas as pd

import rnbench
from rnbench import Channel, Dataset
from rnbench.data import Array
from rnbench.datasets.simulator.programme import Drive, Programme
from rnbench.decisions.whatif import CANNOT_TELL

BUILDS, IDLE = 16, "idle damper"
USUAL = Drive()

# From a build's idle setting (-1 to 1), the drives that the preset gives it, and a generator: its drives here.
Plan = Callable[[float, list[Drive], np.random.Generator], list[Drive]]
CONFOUNDED: dict[str, Plan] = {
    "speed, in step": lambda idle, *_: [replace(USUAL, speed=80.0 if idle > 0 else 40.0)],
    "speed, closely": lambda idle, *_: [replace(USUAL, speed=80.0 if idle > 0 else 40.0)],
    "speed, loosely": lambda idle, _, rng: [replace(USUAL, speed=round(60 + 12 * idle + rng.normal(0, 5)))],
    "speed, overlapping": lambda idle, *_: [replace(USUAL, speed=each + 20 * (idle > 0)) for each in (40.0, 60.0)],
    "tyre, in step": lambda idle, *_: [replace(USUAL, tyre="B" if idle > 0 else "C")],
    "tyre, closely": lambda idle, *_: [replace(USUAL, tyre="B" if idle > 0 else "C")],
    "tyre, loosely": lambda idle, _, rng: [replace(USUAL, tyre="B" if idle + rng.normal(0, 0.5) > 0 else "C")],
    "drift": lambda *_: [USUAL],
}
UNCONFOUNDED: dict[str, Plan] = {
    "one condition, one tyre": lambda *_: [USUAL],
    "random speeds": lambda _, __, rng: [replace(USUAL, speed=float(rng.choice([40, 60, 80])))],
    "random tyres": lambda _, own, __: [replace(USUAL, tyre=own[0].tyre)],
    "the whole preset": lambda _, own, __: own,
}


def campaign(programme: Programme, name: str) -> tuple[Dataset, list[Drive]]:
    rng = np.random.default_rng(programme.seed)
    idle = np.sign(np.arange(BUILDS) - 7.5) if name == "drift" else rng.permutation(np.linspace(-1, 1, BUILDS))
    if name.endswith("in step"):  # only a soft and a stiff variant
        idle = np.sign(idle)
    drives = [(CONFOUNDED | UNCONFOUNDED)[name](idle[build], programme.drives(build), rng) for build in range(BUILDS)]
    data = programme.measure_plan(
        [(build, programme.scales(build), each) for build, own in enumerate(drives) for each in own], 2
    )
    build = np.searchsorted(data.builds, data.group)
    table = np.broadcast_to(60 + 4 * idle[build, None, None], (len(data), 1, len(data.freq)))
    drift = 1.5 * build[:, None, None] / (BUILDS - 1) if name == "drift" else 0.0
    channels = [*data.channels, Channel(IDLE, "damping", "dB re 1 N s/m", IDLE)]
    return data.rebuild(X=np.hstack([data.X, table]), y=data.Y + drift, channels=channels), [
        each for own in drives for each in own
    ]


def true_effects(programme: Programme, data: Dataset, drives: list[Drive], table: pd.DataFrame) -> Array:
    """From the average build, averaged over some of the drives."""
    start = np.exp(np.log([programme.scales(build) for build in range(BUILDS)]).mean(axis=0))
    tried = list(dict.fromkeys(drives[index] for index in np.random.default_rng(0).permutation(len(drives))))[:6]

    def levels(scales: Array) -> Array:
        return data.schema.all_levels(np.array([programme.truths(scales, drive) for drive in tried])).mean(axis=0)

    names = [(data.targets[index].name, band.name) for index, band in data.schema.target_bands]
    true, before = np.zeros(len(table)), levels(start)
    for (part, factor), rows in table[table["part"] != IDLE].groupby(["part", "factor"]):
        effects = dict(zip(names, levels(programme.scaled(start, part, factor)) - before, strict=True))
        true[rows.index] = [effects[each] for each in zip(rows["target"], rows["band"], strict=True)]
    return true


def judged(table: pd.DataFrame) -> pd.Series:
    certain, idle = table["verdict"] != CANNOT_TELL, table["part"] == IDLE
    return pd.Series(
        {
            "idle part called": certain[idle].mean(),
            "said to be confounded": table["note"].str.startswith("changed together")[idle].mean(),
            "real effects found": certain[table["true"].abs() > 0.5].mean(),
            "right sign": (table["effect"] * table["true"] > 0)[certain & ~idle].mean(),
        }
    )


@click.command(help=__doc__)
@click.option("--first-seed", default=1000)
@click.option("--vehicles", default=20)
def main(first_seed: int, vehicles: int) -> None:
    tables = []
    for programme in map(Programme, range(first_seed, first_seed + vehicles)):
        for name in CONFOUNDED | UNCONFOUNDED:
            data, drives = campaign(programme, name)
            table = rnbench.whatif(rnbench.fit(data, "mean"))  # so the answers come from the levels alone
            tables.append(table.assign(true=true_effects(programme, data, drives, table), plan=name))
    print(pd.concat(tables).groupby("plan", sort=False).apply(judged, include_groups=False).round(3).to_string())


if __name__ == "__main__":
    main()
