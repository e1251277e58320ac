"""Measure what a prior adds on real structures: one plate for the other, and one load of the rotor for the other.

    python -m benchmarks.decisions.measured_priors ../shared/data/measured

A configuration of a structure counts as a build. `fit` gets a few random builds of the "new" half of a dataset, alone
and with the whole other half as its prior. Both models then predict the remaining builds from their design factors,
without sensors. `fit` refuses fewer than five builds without a prior, so the baseline is then their mean spectrum under
each condition.
"""

import logging
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import pandas as pd

import rnbench
from benchmarks.decisions.priors import without_sensors
from rnbench.benchmark.metrics import rmse
from rnbench.data import Array
from rnbench.surrogate.history import FEWEST_BUILDS

DIVIDING_FACTORS = {"plate": "plate", "rotor": "Load [lb]"}  # the design factor that divides each dataset in two
BUILD_COUNTS = (1, 2, 4, 6, 10)


def halves(data: rnbench.Dataset, factor: str) -> dict[str, rnbench.Dataset]:
    """Divide the data by a design factor with two values, which neither half keeps."""
    values = np.array(data.factors[factor])
    datasets = {}
    for value in np.unique(values):
        half = without_sensors(data.take(np.flatnonzero(values == value)))
        others = {name: column for name, column in half.factors.items() if name != factor}
        datasets[f"{factor} = {value}"] = half.rebuild(factors=others, name=str(value))
    return datasets


def _judge(model: rnbench.FittedModel, test: rnbench.Dataset) -> tuple[float, float]:
    """Return the RMSE in dB, and the share of measured lines inside their 90 % intervals."""
    lines = rnbench.predict(model, test).spectra
    return rmse(lines["measured"], lines["predicted"]), lines["measured"].between(lines["low"], lines["high"]).mean()


def _rmse_of_mean(data: rnbench.Dataset, is_training: Array) -> float:
    means = pd.DataFrame(data.y[is_training]).groupby(data.setting[is_training]).mean()
    return rmse(data.y[~is_training], means.loc[data.setting[~is_training]].to_numpy())


def rows_of(new: rnbench.Dataset, prior: rnbench.Dataset, repeats: int) -> Iterator[dict[str, float]]:
    """Yield a row for each number of builds and each random choice of them."""
    rng = np.random.default_rng(0)
    for count in (count for count in BUILD_COUNTS if count < len(new.builds)):
        for _ in range(repeats):
            is_training = np.isin(new.group, rng.choice(new.builds, count, replace=False))
            train = new.take(np.flatnonzero(is_training)).rebuild()
            test = new.take(np.flatnonzero(~is_training))
            row = {"builds": count, "mean": _rmse_of_mean(new, is_training)}
            if count >= FEWEST_BUILDS:
                row["alone"], row["covers alone"] = _judge(rnbench.fit(train), test)
            row["with prior"], row["covers with prior"] = _judge(rnbench.fit(train, prior=prior), test)
            yield row


@click.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--repeats", default=10, help="How many random choices of builds to average over.")
def main(folder: Path, repeats: int) -> None:
    """Print the mean RMSE in dB and the mean coverage, with each half of each dataset as the new structure."""
    logging.disable(logging.WARNING)
    for name, factor in DIVIDING_FACTORS.items():
        datasets = halves(rnbench.load_dataset(folder / f"{name}.parquet"), factor)
        for (label, new), prior in zip(datasets.items(), reversed(datasets.values()), strict=True):
            rows = pd.DataFrame(rows_of(new, prior, repeats))
            click.echo(f"\nNew: {name}, {label}\n{rows.groupby('builds').mean().round(2).to_string()}")


if __name__ == "__main__":
    main()
