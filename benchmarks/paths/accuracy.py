"""Measure how much cross-spectra improve the prediction of unseen builds, as RMSE in dB.

Each model is trained on 8 and on 16 builds of a vehicle, and tested on 16 others. A build is one choice of its parts.
`auto` is the recommended model, and "levels" is `auto` without the cross-spectra. `paths` is transfer path analysis
with the parts' stiffnesses, and `otpa` is operational transfer path analysis, which ignores them.

The settings `paths`, `hostile` and `null` are simulated; in `null` the inputs say nothing about the microphone. `rig`
is the made-up machine of tests/rig.py.

    python benchmarks/paths/accuracy.py [--settings paths hostile null rig] [--first-seed 2000] [--vehicles 10]
    python benchmarks/paths/accuracy.py --gearbox FOLDER

The second form uses measurements of a gearbox instead. FOLDER holds their signals, such as h30hz0.csv.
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

BUILDS = 32  # the first half is for training, and the second for testing
GEARBOX_LOADS = 10
# Each fits a model to a training set.
MODELS = {"levels": lambda train: auto(train.without_cross_spectra()), "auto": auto, "paths": paths, "otpa": otpa}
# Each makes one vehicle's dataset, with one run of each build.
SETTINGS = {
    "paths": lambda seed: rnbench.simulate("paths", builds=BUILDS, seed=seed),
    "hostile": lambda seed: rnbench.simulate("hostile", builds=BUILDS, seed=seed),
    "null": lambda seed: rnbench.simulate("paths", builds=BUILDS, seed=seed, null=True),
    "rig": lambda seed: Rig(seed).dataset(range(BUILDS)),
}


def model_errors(train: rnbench.Dataset, test: rnbench.Dataset) -> dict[str, float]:
    """Return each model's test RMSE in dB, and the ratio of `auto`'s with and without cross-spectra."""
    errors = {}
    for name, fit_model in MODELS.items():
        errors[name] = rmse(test.y, fit_model(train).predict(test.without_target()))
    errors["auto / levels"] = errors["auto"] / errors["levels"]
    return errors


def vehicle_errors(dataset: rnbench.Dataset) -> dict[tuple[object, str], float]:
    """Return the errors on one vehicle, by number of training builds and model."""
    test = dataset.take(np.arange(BUILDS // 2, BUILDS))
    errors = {}
    for builds in (8, 16):
        train = dataset.take(np.arange(builds))
        for name, error in model_errors(train, test).items():
            errors[builds, name] = error
    errors["", "auto 8 / levels 16"] = errors[8, "auto"] / errors[16, "levels"]
    return errors


def gearbox_errors(signal_folder: Path) -> list[dict[str, float]]:
    """Return the errors on the gearbox, leaving out each load in turn. The units and the sample rate are nominal."""
    # In h30hz10.csv, the number 10 is the load, which stands for the build. The letter, h or b, becomes the run.
    manifest = {
        "frequencies": {"start": 2, "stop": 400, "step": 2},
        "target": "a1",
        "runs": {"files": f"{signal_folder.resolve()}/{{run}}30hz{{build}}.csv", "unit": "m/s2", "rate": 1024},
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "gearbox.yaml")
        path.write_text(json.dumps(manifest))
        dataset = rnbench.import_campaign(path).dataset
    errors = []
    for fold in range(GEARBOX_LOADS):
        train_rows, test_rows = grouped_split(dataset.block, fold, seed=0, folds=GEARBOX_LOADS)
        errors.append(model_errors(dataset.take(train_rows), dataset.take(test_rows)))
    return errors


def print_table(title: str, table: pd.DataFrame) -> None:
    """Print a table, followed by the mean and the maximum of each column."""
    with_summary = pd.concat([table, table.agg(["mean", "max"])])
    print(f"{title}\n{with_summary.round(3).to_string()}\n", flush=True)


def main() -> None:
    """Print a table for each setting, or one for the gearbox."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--vehicles", type=int, default=10)
    parser.add_argument("--gearbox", type=Path)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.vehicles)
    with threadpool_limits(1):
        if options.gearbox:
            print_table("gearbox", pd.DataFrame(gearbox_errors(options.gearbox)))
            return
        for setting in options.settings:
            errors_by_seed = {seed: vehicle_errors(SETTINGS[setting](seed)) for seed in seeds}
            print_table(setting, pd.DataFrame(errors_by_seed).T)


if __name__ == "__main__":
    main()
