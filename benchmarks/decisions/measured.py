"""Measure how often the intervals of `whatif` contain the change that was measured on a real structure.

Each configuration of a dataset is left out in turn. `whatif` starts from the nearest remaining one, sets the design
factors of the one that was left out, and is compared with the difference of their measured band levels.

    python -m benchmarks.decisions.measured ../shared/data/measured/plate.parquet ../shared/data/measured/rotor.parquet

The measured difference has noise of its own. For the column "covers, with noise", each side of the interval is widened
in quadrature by the 90 % range of that noise. It is estimated from the runs of each configuration, after the mean under
each condition is removed.
"""

import logging
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.special import ndtri

import rnbench
from rnbench.decisions.whatif import CANNOT_TELL


def _nearest_other(factors: pd.DataFrame, build: str) -> str:
    """Return the configuration whose design factors differ least. Another category counts as far."""
    numbers = factors.select_dtypes("number")
    categories = factors.drop(columns=numbers.columns)
    distance = ((numbers - numbers.loc[build]) / (numbers.max() - numbers.min())).abs().sum(axis=1)
    distance += 2 * (categories != categories.loc[build]).sum(axis=1)
    return distance[distance > 0].idxmin()


def answers(data: rnbench.Dataset) -> Iterator[pd.DataFrame]:
    """Yield the table of `whatif` for each configuration, with the `measured` change and the `noise` in it, in dB."""
    names = [data.schema.covariates[index].name for index in data.schema.factors]
    factors = pd.DataFrame(dict(zip(names, data.factors.values(), strict=True))).groupby(data.group).first()
    levels = pd.DataFrame(data.schema.all_levels(data.Y))
    levels -= levels.groupby(data.setting).transform("mean")
    by_build = levels.groupby(data.group)
    degrees_of_freedom = len(data) - len(data.builds) - (len(np.unique(data.setting)) - 1)
    run_variance = ((levels - by_build.transform("mean")) ** 2).sum().to_numpy() / degrees_of_freedom
    for build in data.builds:
        start = _nearest_other(factors, build)
        changes = factors.loc[build][factors.loc[build] != factors.loc[start]].to_dict()
        # Without parts, the posterior does not use the fitted model, so the quickest one serves.
        model = rnbench.fit(data.take(np.flatnonzero(data.group != build)).rebuild(), "mean")
        yield rnbench.whatif(model, build=start, set=changes).assign(
            measured=(by_build.mean().loc[build] - by_build.mean().loc[start]).to_numpy(),
            noise=np.sqrt(run_variance * (1 / by_build.size()[[build, start]]).sum()),
        )


def summary(table: pd.DataFrame) -> dict[str, float]:
    """Return the shares of answers that were given, that cover the measured change, and that are firm or wrong."""
    answered = table.dropna(subset="effect")
    noise = ndtri(0.95) * answered["noise"]
    low = answered["effect"] - np.hypot(answered["effect"] - answered["low"], noise)
    high = answered["effect"] + np.hypot(answered["high"] - answered["effect"], noise)
    firm = answered[answered["verdict"] != CANNOT_TELL]
    return {
        "asked": len(table),
        "answered": len(answered),
        "covers": answered["measured"].between(answered["low"], answered["high"]).mean(),
        "covers, with noise": answered["measured"].between(low, high).mean(),
        "firm": len(firm),
        "firm but wrong": (firm["effect"] * firm["measured"] < 0).sum(),
    }


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(files: tuple[Path, ...]) -> None:
    """Print one row for each dataset file."""
    logging.disable(logging.WARNING)
    rows = {file.stem: summary(pd.concat(answers(rnbench.load_dataset(file)))) for file in files}
    click.echo(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
