"""Measure how much a campaign from `rnbench plan` improves on random builds, and on changing one part at a time.

A campaign is a list of designs, and a design is one scale factor for each part. Each campaign is built on a simulated
vehicle (workshop.py) and fitted with `auto`. Its error is the RMSE in dB of the spectra of 20 random designs that were
not built, against the simulator's truth. The table has means over vehicles.

    python -m benchmarks.decisions.plans
"""

import logging
import tempfile
from functools import lru_cache
from pathlib import Path

import click
import numpy as np
import pandas as pd

import rnbench
from benchmarks.decisions.unbuilt import PRESETS, SCALE_RANGE, Experiment, plans
from rnbench.data import Array
from rnbench.simulator import CoupledCampaign

NOMINAL_N_PER_MM = 1000  # The plan depends only on the ratio of High to Low, so any nominal stiffness serves.
PREDECESSOR_BUILDS = 16  # of a close relative of the vehicle, which stands for last year's campaign
BASELINES = ("random", "one at a time")  # the campaigns of `unbuilt.plans` that a plan is compared with
BOOTSTRAP_SAMPLES = 10_000


def planned_designs(parts: list[str], builds: int, prior: list[rnbench.Dataset]) -> Array:
    """Return the scale factors that `plan` chooses within the range of the random builds, [builds, parts]."""
    low, high = NOMINAL_N_PER_MM * SCALE_RANGE
    table = pd.DataFrame({"Part": parts, "Low": low, "High": high, "Unit": "N/mm"})
    sheet = rnbench.plan(table, builds, prior=prior).sheet
    return sheet[[f"{part} [N/mm]" for part in parts]].to_numpy() / NOMINAL_N_PER_MM


@lru_cache
def planned_without_prior(parts: tuple[str, ...], builds: int) -> Array:
    """Return the `planned_designs` without earlier data. They are the same for every vehicle of a preset."""
    return planned_designs(list(parts), builds, [])


def errors(experiment: Experiment, builds: int, with_prior: bool) -> dict[str, float]:
    """Return the RMSE of each campaign on one vehicle. Earlier data only informs a plan, and is never fitted."""
    parts = experiment.workshop.parts
    usual_campaigns = plans(experiment, builds)
    campaigns = {name: usual_campaigns[name].designs for name in BASELINES}
    campaigns["planned"] = planned_without_prior(tuple(parts), builds)
    if with_prior and experiment.preset == "coupled":
        predecessor = CoupledCampaign(experiment.seed).related().dataset(range(PREDECESSOR_BUILDS))
        campaigns["planned with a predecessor"] = planned_designs(parts, builds, [predecessor])
    return {name: experiment.test_rmse(experiment.fit(designs)) for name, designs in campaigns.items()}


def summary(rmse: pd.DataFrame) -> pd.DataFrame:
    """Compare the mean of each column of errors, [vehicles, campaigns], with the means of the baselines.

    Each ratio has a 90 % interval from `low` to `high`, from a bootstrap over the vehicles. `better on` counts the
    vehicles on which a campaign beats the baseline.
    """
    samples = np.random.default_rng(0).integers(len(rmse), size=(BOOTSTRAP_SAMPLES, len(rmse)))
    resampled = pd.DataFrame(rmse.to_numpy()[samples].mean(axis=1), columns=rmse.columns)
    columns = {("rmse", "dB"): rmse.mean()}
    for baseline in BASELINES:
        ratios = resampled.div(resampled[baseline], axis=0)
        columns[baseline, "ratio"] = rmse.mean() / rmse[baseline].mean()
        columns[baseline, "low"] = ratios.quantile(0.05)
        columns[baseline, "high"] = ratios.quantile(0.95)
        columns[baseline, "better on"] = rmse.lt(rmse[baseline], axis=0).sum()
    return pd.DataFrame(columns)


@click.command(help=__doc__)
@click.option("--preset", "presets", multiple=True, type=click.Choice(PRESETS), default=("coupled", "einn"))
@click.option("--builds", default=8)
@click.option("--prior/--no-prior", default=True, help="Also plan with the data of a close relative of `coupled`.")
@click.option("--first-seed", default=3000, help="Seeds under 100 were used in development.")
@click.option("--vehicles", default=20)
@click.option("--cache", type=click.Path(path_type=Path), default=Path(tempfile.gettempdir(), "rnbench-unbuilt"))
def main(presets: tuple[str, ...], builds: int, prior: bool, first_seed: int, vehicles: int, cache: Path) -> None:
    """Print a table for each preset."""
    logging.disable(logging.WARNING)
    for preset in presets:
        experiments = (Experiment(preset, seed, cache) for seed in range(first_seed, first_seed + vehicles))
        rmse = pd.DataFrame(errors(experiment, builds, prior) for experiment in experiments)
        click.echo(f"{preset}: {builds} builds, means over {vehicles} simulated vehicles")
        click.echo(summary(rmse).round(3).to_string() + "\n")


if __name__ == "__main__":
    main()
