"""RMSE in dB on 16 unseen builds, of models with and without cross-spectra.

python benchmarks/paths/accuracy.py [--settings paths hostile null rig] [--first-seed 2000] [--vehicles 10]
python benchmarks/paths/accuracy.py --gearbox FOLDER

`rig` is the made-up machine of tests/rig.py. FOLDER holds the gearbox's signals, such as h30hz0.csv.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import rnbench
from rnbench.benchmark.metrics import rmse
from rnbench.data.splits import grouped_split
from rnbench.models.auto import auto
from rnbench.models.otpa import otpa
from rnbench.models.paths import paths

sys.path.append(str(Path(__file__).parents[2]))
from tests.rig import Rig

MODELS = {"levels": lambda train: auto(train.without_cross_spectra()), "auto": auto, "paths": paths, "otpa": otpa}
SETTINGS = {
    "paths": lambda seed: rnbench.simulate("paths", builds=32, seed=seed),
    "hostile": lambda seed: rnbench.simulate("hostile", builds=32, seed=seed),
    "null": lambda seed: rnbench.simulate("paths", builds=32, seed=seed, null=True),
    "rig": lambda seed: Rig(seed).dataset(range(32)),
}


def errors(train: rnbench.Dataset, test: rnbench.Dataset) -> dict[str, float]:
    """`levels` is `auto` without the cross-spectra."""
    found = {name: rmse(test.y, model(train).predict(test.without_target())) for name, model in MODELS.items()}
    return found | {"auto / levels": found["auto"] / found["levels"]}


def vehicle(data: rnbench.Dataset) -> dict[tuple[object, str], float]:
    test = data.take(np.arange(16, 32))
    row = {(n, name): own for n in (8, 16) for name, own in errors(data.take(np.arange(n)), test).items()}
    return row | {("", "auto 8 / levels 16"): row[8, "auto"] / row[16, "levels"]}


def gearbox(signals: Path) -> list[dict[str, float]]:
    """Leaves out each load in turn. The units and the rate are nominal."""
    runs = {"files": f"{signals.resolve()}/{{run}}30hz{{build}}.csv", "unit": "m/s2", "rate": 1024}
    with tempfile.TemporaryDirectory() as folder:
        manifest = Path(folder, "gearbox.yaml")
        manifest.write_text(
            json.dumps({"frequencies": {"start": 2, "stop": 400, "step": 2}, "target": "a1", "runs": runs})
        )
        data = rnbench.import_campaign(manifest).dataset
    return [errors(*map(data.take, grouped_split(data.block, fold, seed=0, folds=10))) for fold in range(10)]


def show(title: str, table: pd.DataFrame) -> None:
    print(title, pd.concat([table, table.agg(["mean", "max"])]).round(3).to_string(), "", sep="\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--vehicles", type=int, default=10)
    parser.add_argument("--gearbox", type=Path)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.vehicles)
    with threadpool_limits(1):
        if options.gearbox:
            show("gearbox", pd.DataFrame(gearbox(options.gearbox)))
        for setting in [] if options.gearbox else options.settings:
            show(setting, pd.DataFrame({seed: vehicle(SETTINGS[setting](seed)) for seed in seeds}).T)
