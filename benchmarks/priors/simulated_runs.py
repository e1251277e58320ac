"""Measure what the prior data of `rnbench run --prior` does to each model, on simulated coupled vehicles.

Prior data is that of other vehicles, and a source is one dataset of it. A build is one prototype. Each model is trained
on the first few builds of a vehicle, exactly as `run` trains it: alone, and with each of three sources. Two further
cases have no prior, and serve as references: one has twice the epochs, as many as pre-training and fine-tuning have
together, and one has twice the builds. Every case is tested on the measured spectra of ten further builds.

    python -m benchmarks.priors.simulated_runs
"""

import logging
import time
from collections.abc import Iterator, Sequence

import click
import numpy as np
import pandas as pd

from rnbench.benchmark.metrics import rmse
from rnbench.benchmark.planning.priors import load_sources, usable_sources
from rnbench.data import Dataset
from rnbench.fits.fit import Fit
from rnbench.fits.prior_data import PriorSource
from rnbench.fits.protocols import Split
from rnbench.fits.recipes import make_recipe
from rnbench.fits.suite import Entry, load_suites
from rnbench.models.predictors import predictions
from rnbench.registry import RANKING_PROTOCOL
from rnbench.simulator import CoupledCampaign

NETWORKS = ("lstm", "cnn-lstm", "afw-cnn", "afw-lstm", "cnn", "einn")
# The numbers that identify the test builds. No training set reaches them.
TEST_BUILDS = range(100, 110)
# The sizes of a typical campaign, and of a typical set of finite-element (CAE) results.
SOURCE_BUILDS = 16
CAE_VARIANTS = 40
# Added to a vehicle's seed, this gives the seed of a vehicle that is not in the study.
UNRELATED_SEED_OFFSET = 500
ALONE = "alone"


def sources_for(campaign: CoupledCampaign) -> dict[str, Dataset]:
    """Return the measurements of a close and of an unrelated vehicle, and noise-free results for another close one."""
    return {
        "close": campaign.related().dataset(range(SOURCE_BUILDS)),
        "unrelated": CoupledCampaign(campaign.seed + UNRELATED_SEED_OFFSET).dataset(range(SOURCE_BUILDS)),
        "cae": campaign.related(seed=2).cae(CAE_VARIANTS),
    }


def held_out_error(
    model: str, train: Dataset, test: Dataset, seed: int, epochs: int, priors: Sequence[PriorSource] = ()
) -> float:
    """Train a model with the settings of the suite `standard`, and return its RMSE on the test builds in dB."""
    _, [suite] = load_suites({"extends": "standard", "settings": {"epochs": epochs}})
    recipe = make_recipe(suite, model, {})
    every_build_trains = Split(RANKING_PROTOCOL, 0, seed, holds_out=False)
    fit = Fit(train.fingerprint, recipe, every_build_trains, usable_sources(Entry(model=model), priors))
    [trained] = recipe.learner.fit_to_completion([fit.task(train)])
    return rmse(test.y, predictions(trained.predictor, test)[:, 0])


def vehicle_errors(seed: int, models: Sequence[str], builds: int, epochs: int) -> Iterator[dict[str, object]]:
    """Yield a row for each model on one vehicle, with its RMSE in each case."""
    campaign = CoupledCampaign(seed)
    doubled = campaign.dataset(range(2 * builds))
    train = doubled.take(np.arange(builds))
    test = campaign.dataset(TEST_BUILDS)
    priors = {name: load_sources([source], train) for name, source in sources_for(campaign).items()}
    for model in models:
        errors = {ALONE: held_out_error(model, train, test, seed, epochs)}
        for name, prior in priors.items():
            errors[name] = held_out_error(model, train, test, seed, epochs, prior)
        if model in NETWORKS:
            errors["twice the epochs"] = held_out_error(model, train, test, seed, 2 * epochs)
        errors["twice the builds"] = held_out_error(model, doubled, test, seed, epochs)
        yield {"model": model, **errors}


@click.command()
@click.option("--models", default=",".join([*NETWORKS, "ridge", "auto", "mean"]), help="Names, separated by commas.")
@click.option("--builds", default=4, help="The number of training builds of the new vehicle.")
@click.option("--vehicles", default=10)
@click.option("--first-seed", default=3000)
@click.option("--epochs", default=40, help="The epochs of each stage of a network's training.")
def main(models: str, builds: int, vehicles: int, first_seed: int, epochs: int) -> None:
    """Print each model's mean RMSE over the vehicles, and on how many vehicles each case beats the model alone."""
    logging.disable(logging.WARNING)
    rows: list[dict[str, object]] = []
    for seed in range(first_seed, first_seed + vehicles):
        rows += vehicle_errors(seed, models.split(","), builds, epochs)
        click.echo(f"Vehicle {seed} is done, after {time.process_time():.0f} s of CPU time", err=True)
    errors = pd.DataFrame(rows).set_index("model")
    means = errors.groupby("model", sort=False).mean()
    click.echo(f"Mean RMSE in dB, simulated\n{means.round(2).to_string()}")
    # A difference below 1e-9 dB is a rounding error.
    is_better = errors.drop(columns=ALONE).lt(errors[ALONE] - 1e-9, axis=0)
    wins = is_better.groupby("model", sort=False).sum().astype("Int64").where(means.notna())
    click.echo(f"\nVehicles, of {vehicles}, with a lower RMSE than alone\n{wins.to_string()}")


if __name__ == "__main__":
    main()
