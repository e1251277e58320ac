"""Measure when cross-spectra improve the prediction of new builds on the coupled car, as RMSE in dB.

Each model is trained on 8 and on 16 builds, and predicts 8 others from their measured accelerations. "levels" is `auto`
without cross-spectra. "scatter" is the RMSE between a measured spectrum and the one expected from its parts' stiffness.
`vehicles.py` describes the sets of sensors, and `phase_models.py` the experiments. An experiment that ends in "+ auto"
is the mean of its prediction and that of `auto`.

`auto` is the recommended model. `paths` is transfer path analysis with the parts' stiffnesses, and `otpa` is
operational transfer path analysis, which ignores them. A build is one choice of the car's parts.

    python benchmarks/paths/phase.py [--settings ...] [--vehicles 20] [--experiments] [--cache FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from phase_models import gaussian_process_otpa, series_paths, virtual_sources
from threadpoolctl import threadpool_limits
from vehicles import TRAINING_BUILDS, VEHICLES, cached, measured_builds

from rnbench import Dataset
from rnbench.benchmark.metrics import rmse
from rnbench.models.auto import auto
from rnbench.models.otpa import otpa
from rnbench.models.paths import paths
from rnbench.simulator import CoupledCampaign

EXPERIMENTS = {"series": series_paths, "virtual sources": virtual_sources, "GP": gaussian_process_otpa}


def model_errors(train: Dataset, test: Dataset, with_experiments: bool) -> dict[str, float]:
    """Return each model's RMSE in dB."""
    inputs = test.without_target()
    predictions = {"levels": auto(train.without_cross_spectra()).predict(inputs)}
    for model in (auto, paths, otpa):
        predictions[model.__name__] = model(train).predict(inputs)
    if with_experiments:
        for name, experiment in EXPERIMENTS.items():
            predictions[name] = experiment(train, inputs)
            predictions[f"{name} + auto"] = (predictions[name] + predictions["auto"]) / 2
    return {name: rmse(test.y, prediction) for name, prediction in predictions.items()}


def vehicle_errors(setting: str, seed: int, with_experiments: bool, cache: Path | None) -> pd.DataFrame:
    """Return the errors on one vehicle, with a row for each number of training builds."""
    dataset = measured_builds(setting, seed, cache)
    test_builds = np.arange(TRAINING_BUILDS, len(dataset))
    test = dataset.take(test_builds)

    def expected_spectra() -> np.ndarray:
        campaign = CoupledCampaign(seed)
        return np.array([campaign.truth(campaign.scales(build)) for build in test_builds.tolist()])

    scatter = rmse(test.y, cached(cache, f"coupled-spectra-{seed}", expected_spectra))
    errors = {builds: model_errors(dataset.take(np.arange(builds)), test, with_experiments) for builds in (8, 16)}
    return pd.DataFrame(errors).T.assign(scatter=scatter)


def main() -> None:
    """Print the mean errors for each set of sensors, and how each model's error compares with `auto`'s."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    settings = [name for name in VEHICLES if name not in ("paths", "rig")]
    parser.add_argument("--settings", nargs="+", choices=settings, default=["coupled", "subframes"])
    parser.add_argument("--first-seed", type=int, default=3000)
    parser.add_argument("--vehicles", type=int, default=20)
    parser.add_argument("--experiments", action="store_true", help="Also run the experimental models.")
    parser.add_argument("--cache", type=Path, help="A folder in which to keep the simulated data.")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.vehicles)
    with threadpool_limits(1):
        for setting in options.settings:
            errors = pd.concat(vehicle_errors(setting, seed, options.experiments, options.cache) for seed in seeds)
            ratios = errors.div(errors["auto"], axis=0).groupby(level=0)
            tables = {
                "RMSE": errors.groupby(level=0).mean(),
                "over auto": ratios.mean(),
                "lowest": ratios.min(),
                "highest": ratios.max(),
            }
            print(f"{setting}\n{pd.concat(tables).T.round(2).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
