"""Compare `auto` with the six published networks on the coupled car, as RMSE in dB on builds that were held out.

`auto` is rnbench's recommended model, and the coupled car is a simulated one whose parts act on each other. The
settings are those of the suite `einn`, and the protocol `grouped` holds out whole builds. The car has 20 builds, one
run of each, and sensors on the knuckles. No model gets the cross-spectra, because the networks cannot use them. Running
the script again trains only what is missing.

    python benchmarks/paths/networks.py [--vehicles 5] [--splits 2] [--out results/coupled]
"""

import argparse
import json
from pathlib import Path

import pandas as pd

import rnbench

BUILDS = 20
NETWORKS = ["lstm", "cnn-lstm", "afw-cnn", "afw-lstm", "cnn", "einn"]
BASELINES = ["ridge", "ridge-per-line", "gp", "mean"]


def vehicle_errors(seed: int, suite: Path) -> pd.Series:
    """Run the study on one vehicle, and return each model's mean test error."""
    dataset = rnbench.simulator.CoupledCampaign(seed).dataset(range(BUILDS)).without_cross_spectra()
    resources = rnbench.Resources(in_process=True)
    results = rnbench.run(suite, data=dataset, out=suite.with_name(str(seed)), resources=resources, progress=False)
    errors = results.scores.query("part == 'test'").groupby("model")["rmse"].mean()
    errors["best of six"] = errors[NETWORKS].min()
    errors["auto / best of six"] = errors["auto"] / errors["best of six"]
    return errors


def main() -> None:
    """Print a column for each vehicle, and their mean."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first-seed", type=int, default=3000)
    parser.add_argument("--vehicles", type=int, default=5)
    parser.add_argument("--splits", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("results/coupled"))
    options = parser.parse_args()
    settings = {
        "extends": "einn",
        "protocols": {"grouped": options.splits},
        "add_plugins": False,
        "learning_curve": [],  # no further fits on smaller training sets
        "models": ["auto", *NETWORKS, *BASELINES],
    }
    options.out.mkdir(parents=True, exist_ok=True)
    suite = options.out / "coupled.yaml"
    suite.write_text(json.dumps(settings))
    seeds = range(options.first_seed, options.first_seed + options.vehicles)
    table = pd.DataFrame({seed: vehicle_errors(seed, suite) for seed in seeds})
    print(table.assign(mean=table.mean(axis=1)).round(3).to_string())


if __name__ == "__main__":
    main()
