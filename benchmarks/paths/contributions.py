"""`rnbench paths` against what each part alone makes at the ear, for every build of several vehicles, in per cent.

python benchmarks/paths/contributions.py [--first-seed 2000] [--vehicles 10] [--builds 16]
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import rnbench
from rnbench.datasets.simulator import Recordings
from rnbench.models.paths.contributions import contributions
from rnbench.models.paths.tables import path_tables

sys.path.append(str(Path(__file__).parents[2]))
from tests.rig import Rig


def cases(data: rnbench.Dataset, truths: list[np.ndarray]) -> Iterator[dict[str, object]]:
    """One for each build and band. `truths` are each build's levels `[parts and then wind, lines]`."""
    found, parts = contributions(data), list(dict.fromkeys(own.part for own in data.channels if own.is_design))
    for build, truth in zip(data.group, truths, strict=True):
        tables = path_tables(found, data.schema, {0: data.builds[found[0].build] == build})
        for band, true in zip(data.schema.bands, data.schema.levels(truth[:-1]).T, strict=True):
            own = tables.bands[tables.bands["band"] == band.name].set_index("part").loc[parts]
            off = np.abs(own["level"].to_numpy() - true)[np.argsort(-true)[:3]]
            yield {
                "band": band.name,
                "loudest right, or within 1 dB": true[own["level"].argmax()] > true.max() - 1,
                "each of three within 3 dB": np.mean(off < 3),
                "all three within 3 dB": off.max() < 3,
                "covered": np.mean((own["low"] <= true) & (true <= own["high"])),
                "called inseparable": np.mean(own["note"] != ""),
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--vehicles", type=int, default=10)
    parser.add_argument("--builds", type=int, default=16)
    options = parser.parse_args()
    builds, seeds = range(options.builds), range(options.first_seed, options.first_seed + options.vehicles)
    for name, make in {"paths": lambda seed: Recordings("paths", seed), "rig": Rig}.items():
        rows = [
            row
            for own in map(make, seeds)
            for row in cases(own.dataset(builds), [own.true_contributions(build) for build in builds])
        ]
        table = pd.DataFrame(rows).set_index("band").astype(float) * 100
        summary = pd.concat([table.groupby("band", sort=False).mean(), table.agg(["mean"])])
        print(name, summary.round(1).to_string(), "", sep="\n", flush=True)
