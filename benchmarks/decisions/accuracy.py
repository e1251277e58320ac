"""Compare the test RMSE of `auto` with that of the six published networks and the baselines, on simulated vehicles.

For each vehicle, the suite einn.yaml or afw.yaml beside this file is run. "Per line" means that the networks' data is
scaled line by line. "Scatter" is the RMSE between the measured spectra and the simulator's noise-free ones. Running the
script again trains only what is missing.

    python benchmarks/decisions/accuracy.py [--preset einn|afw] [--vehicles 5]
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd

import rnbench
from rnbench.benchmark.metrics import rmse
from rnbench.datasets.simulator import Campaign

NETWORKS = ["lstm", "cnn-lstm", "afw-cnn", "afw-lstm", "cnn", "einn"]


def vehicle_errors(preset: str, seed: int, out: Path) -> dict[str, float]:
    """Run the study on one vehicle, and return its errors in dB and their ratios."""
    dataset = rnbench.simulate(preset, seed=seed)
    results = rnbench.run(
        Path(__file__).with_name(f"{preset}.yaml"),
        data=dataset,
        out=out / f"{preset}-{seed}",
        resources=rnbench.Resources(in_process=True),
        progress=False,
    )
    by_variant = results.scores.query("part == 'test'").groupby(["variant", "model"])["rmse"].mean()
    by_model = by_variant[""]  # the models with their default settings
    simulator = Campaign(preset, seed)
    true_spectra = np.array([simulator.truth(simulator.scales(build)) for build in range(len(dataset.builds))])
    errors = {
        "auto": by_model["auto"],
        "best of six": by_model[NETWORKS].min(),
        "best of six per line": by_variant["per-line"].min() if "per-line" in by_variant else np.nan,
        "best baseline": by_model.drop([*NETWORKS, "auto"]).min(),
        "mean": by_model["mean"],
        "scatter": rmse(dataset.y, true_spectra),
    }
    for rival in ("best of six", "best of six per line"):
        errors[f"auto / {rival}"] = errors["auto"] / errors[rival]
    return errors


@click.command(help=__doc__)
@click.option("--preset", type=click.Choice(["einn", "afw"]), default="einn")
@click.option("--first-seed", default=1000)
@click.option("--vehicles", default=5)
@click.option("--out", type=Path, default="results/advice")
def main(preset: str, first_seed: int, vehicles: int, out: Path) -> None:
    """Print a column for each vehicle, and their mean."""
    seeds = range(first_seed, first_seed + vehicles)
    table = pd.DataFrame({seed: vehicle_errors(preset, seed, out) for seed in seeds})
    print(table.assign(mean=table.mean(axis=1)).round(3).to_string())


if __name__ == "__main__":
    main()
