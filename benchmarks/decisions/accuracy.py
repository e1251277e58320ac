"""auto against the six networks, on simulated vehicles. Running again trains only what is missing."""

from pathlib import Path

import click
import numpy as np
import pandas as pd

import rnbench
from rnbench.benchmark.metrics import rmse
from rnbench.datasets.simulator import Campaign

SIX = ["lstm", "cnn-lstm", "afw-cnn", "afw-lstm", "cnn", "einn"]


def vehicle(preset: str, seed: int, out: Path) -> dict[str, float]:
    campaign, dataset = Campaign(preset, seed), rnbench.simulate(preset, seed=seed)
    results = rnbench.run(
        Path(__file__).with_name(f"{preset}.yaml"),
        data=dataset,
        out=out / f"{preset}-{seed}",
        resources=rnbench.Resources(in_process=True),
        progress=False,
    )
    errors = results.scores.query("part == 'test'").groupby(["variant", "model"])["rmse"].mean()
    truth = np.array([campaign.truth(campaign.scales(build)) for build in range(len(dataset.builds))])
    row = {
        "auto": errors["", "auto"],
        "best of six": errors[""][SIX].min(),
        "best of six per line": errors["per-line"].min() if "per-line" in errors else np.nan,
        "best baseline": errors[""].drop([*SIX, "auto"]).min(),
        "mean": errors["", "mean"],
        "scatter": rmse(dataset.y, truth),
    }
    return row | {f"auto / {name}": row["auto"] / row[name] for name in ("best of six", "best of six per line")}


@click.command(help=__doc__)
@click.option("--preset", type=click.Choice(["einn", "afw"]), default="einn")
@click.option("--first-seed", default=1000)
@click.option("--vehicles", default=5)
@click.option("--out", type=Path, default="results/advice")
def main(preset: str, first_seed: int, vehicles: int, out: Path) -> None:
    table = pd.DataFrame({seed: vehicle(preset, seed, out) for seed in range(first_seed, first_seed + vehicles)})
    print(table.assign(mean=table.mean(axis=1)).round(3).to_string())


if __name__ == "__main__":
    main()
