"""Measure how much accuracy is lost when a triaxial sensor is dead in 2 of 32 runs.

On simulated vehicles of 16 builds, each model is fitted with and without the fault. The script prints the ratio of the
two errors on held-out builds.

    python benchmarks/campaign/gaps.py [--vehicles 20]
"""

import click
import numpy as np
import pandas as pd

import rnbench

MODELS = ("auto", "ridge-per-line")
DEAD_RUNS = 2
DEAD_SENSOR_DROP_DB = 60.0  # below its true level


def held_out_rmse(dataset: rnbench.Dataset, model: str) -> float:
    """Return the cross-validated RMSE in dB that `rnbench fit` reports."""
    return rnbench.fit(dataset, model).errors["rmse"].iloc[0]


def error_ratios(seed: int) -> dict[str, float]:
    """Return each model's RMSE with the dead sensor divided by that without, on one vehicle."""
    intact = rnbench.simulate("einn", builds=16, runs=2, seed=seed)
    rng = np.random.default_rng(seed)
    first_channel = 3 * rng.integers(2)  # the first six channels are two triaxial sensors
    dead_runs = rng.permutation(len(intact))[:DEAD_RUNS]
    X = intact.X.copy()
    X[dead_runs, first_channel : first_channel + 3] -= DEAD_SENSOR_DROP_DB
    faulty = intact.rebuild(X=X)
    return {model: held_out_rmse(faulty, model) / held_out_rmse(intact, model) for model in MODELS}


@click.command(help=__doc__)
@click.option("--first-seed", default=1000)
@click.option("--vehicles", default=20)
def main(first_seed: int, vehicles: int) -> None:
    """Print the mean and the largest ratio over the vehicles."""
    ratios = pd.DataFrame(error_ratios(seed) for seed in range(first_seed, first_seed + vehicles))
    print(f"RMSE on held-out builds, with the loss over without\n{ratios.agg(['mean', 'max']).round(3).to_string()}")


if __name__ == "__main__":
    main()
