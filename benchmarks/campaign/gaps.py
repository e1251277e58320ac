"""What a triaxial sensor that is dead in 2 of 32 runs costs, on simulated vehicles of 16 builds."""

import click
import numpy as np
import pandas as pd

import rnbench

MODELS, DEAD = ("auto", "ridge-per-line"), 60.0  # dB


def vehicle(seed: int) -> dict[str, float]:
    whole, rng = rnbench.simulate("einn", builds=16, runs=2, seed=seed), np.random.default_rng(seed)
    X, sensor = whole.X.copy(), 3 * rng.integers(2)
    X[rng.permutation(len(X))[:2], sensor : sensor + 3] -= DEAD
    errors = {
        name: [rnbench.fit(data, name).errors["rmse"].iloc[0] for data in (whole, whole.rebuild(X=X))]
        for name in MODELS
    }
    return {name: lost / kept for name, (kept, lost) in errors.items()}


@click.command(help=__doc__)
@click.option("--first-seed", default=1000)
@click.option("--vehicles", default=20)
def main(first_seed: int, vehicles: int) -> None:
    ratios = pd.DataFrame(map(vehicle, range(first_seed, first_seed + vehicles)))
    print(f"RMSE on held-out builds, with the loss over without\n{ratios.agg(['mean', 'max']).round(3).to_string()}")


if __name__ == "__main__":
    main()
